use std::{collections::BTreeMap, sync::Arc};

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::{header::AUTHORIZATION, request::Parts};

use super::{ChunkSigner, Token, aws::AwsKey, github_app::GithubApp, gmail::Gmail};
use crate::{
    mask::Mask,
    model::{Repository, Secret, Target},
    policy::{KeyId, Permit, Reason, Refusal},
    services::KeySlot,
    upstream::Upstream,
};

pub(crate) enum Credential {
    Key(Arc<Token>),
    Aws(AwsKey),
    Gmail(Arc<Gmail>),
    GithubApp(Arc<GithubApp>),
}

impl Credential {
    pub(crate) fn key(secret: Secret) -> Self {
        Self::Key(Token::new(secret))
    }

    pub(crate) fn aws(id: Secret, secret: Secret, session_token: Option<Secret>) -> Self {
        Self::Aws(AwsKey::new(id, secret, session_token))
    }

    fn secrets(&self) -> Vec<&Secret> {
        match self {
            Self::Key(token) => vec![&token.secret],
            Self::Aws(key) => key.secrets().collect(),
            Self::Gmail(gmail) => vec![&gmail.client_secret, &gmail.refresh_token],
            Self::GithubApp(app) => vec![&app.private_key],
        }
    }
}

impl PartialEq for Credential {
    fn eq(&self, other: &Self) -> bool {
        self.secrets() == other.secrets()
            && match (self, other) {
                (Self::Gmail(own), Self::Gmail(others)) => own.client_id == others.client_id,
                (Self::GithubApp(own), Self::GithubApp(others)) => own.ids == others.ids,
                _ => true,
            }
    }
}

/// Swapped when its source is refreshed.
pub(super) type SharedCredential = Arc<ArcSwap<Credential>>;

/// A team's real keys. Only a [`Permit`] gets one out. A reload makes a new keyring, so no minted token outlives one.
#[derive(Clone, Default)]
pub(crate) struct Keyring(BTreeMap<KeyId, SharedCredential>);

/// A permitted request, and what it takes to mint a token for it.
pub(crate) struct Outgoing<'a> {
    pub(crate) target: &'a Target,
    pub(crate) request: &'a mut Parts,
    /// If policy had it read whole.
    pub(crate) body: Option<&'a mut Bytes>,
    pub(crate) upstream: &'a Arc<Upstream>,
    /// The first that the space's version lists.
    pub(crate) home_repository: Option<&'a Repository>,
}

/// A key went on the request, or is ready for its frames.
pub(crate) struct AppliedKey {
    pub(crate) mask: Mask,
    pub(crate) token: Option<Arc<Token>>,
    pub(crate) signature: Option<crate::vendors::aws::signature::Signature>,
    /// The body must go through this.
    pub(crate) chunk_signer: Option<Box<ChunkSigner>>,
}

impl Keyring {
    pub(crate) fn insert(&mut self, id: KeyId, credential: Credential) -> SharedCredential {
        let slot = SharedCredential::new(ArcSwap::from_pointee(credential));
        self.0.insert(id, slot.clone());
        slot
    }

    /// `None` if the permit has no key, or is for a repository where the team's GitHub App is not installed.
    pub(crate) async fn apply(&self, permit: &Permit, outgoing: Outgoing<'_>) -> Result<Option<AppliedKey>, Refusal> {
        let Some((key, slots)) = permit.key() else { return Ok(None) };
        let unavailable = |why: &str| {
            Refusal::new(Reason::CredentialUnavailable, format!("there is no key for {}: {why}", key.service.name))
        };
        let credential = self.0.get(&key.id).ok_or_else(|| unavailable("it was disconnected"))?.load_full();
        let token = match (&*credential, slots) {
            (Credential::Key(token), _) => Ok(Some(token.clone())),
            (Credential::Aws(aws), [KeySlot::Signature]) => return aws.sign(outgoing).map(Some),
            (Credential::Aws(_), _) => Err("it only signs".into()),
            // Boxed, so that other requests do not carry room for a call of the gateway's own.
            (Credential::Gmail(gmail), _) => Box::pin(gmail.token(outgoing.upstream)).await.map(Some),
            (Credential::GithubApp(app), _) => Box::pin(app.token(permit, &outgoing)).await,
        };
        let Some(token) = token.map_err(|why| unavailable(&why))? else {
            outgoing.request.headers.remove(AUTHORIZATION);
            return Ok(None);
        };
        token
            .put(slots, outgoing.request, outgoing.body)
            .ok_or_else(|| unavailable("it does not fit this request. Shorten its URL"))?;
        Ok(Some(AppliedKey { mask: token.mask(slots), token: Some(token), signature: None, chunk_signer: None }))
    }

    pub(crate) fn occurs_in(&self, text: &str) -> bool {
        self.0.values().any(|slot| slot.load().secrets().iter().any(|secret| secret.occurs_in(text)))
    }

    /// What became of each key that differs in `newer`.
    pub(crate) fn changes<'a>(&'a self, newer: &'a Self) -> impl Iterator<Item = (&'a KeyId, &'static str)> {
        let gone = self.0.keys().filter(|id| !newer.0.contains_key(id)).map(|id| (id, "disconnected"));
        let rest = newer.0.iter().filter_map(|(id, slot)| match self.0.get(id) {
            None => Some((id, "connected")),
            Some(old) => (**old.load() != **slot.load()).then_some((id, "rotated")),
        });
        gone.chain(rest)
    }
}
