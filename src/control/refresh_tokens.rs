//! Renewing with a refresh token that works only once: in turns across all gateways, and with its successor stored
//! before anything else happens.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokio::{
    runtime::Handle,
    time::{Instant, sleep, timeout},
};

use super::Control;
use crate::{
    credentials::{Granted, Granting, NextToken, Renewal, RenewalFailure, TokenKeeper, random_hex},
    model::{Moment, Name, Secret},
    store::TokenRow,
};

/// A holder extends its turn while it waits for the server, so only one that has crashed lets it run out.
const TURN: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(70);
const STORE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct StoredTokens {
    control: Arc<Control>,
    /// A renewal runs here, because the workers stop before control does.
    runtime: Handle,
}

/// What a row holds, before it is sealed.
#[derive(Serialize, Deserialize)]
struct Kept {
    refresh_token: String,
    /// It is shared, because some servers end an access token when they issue the next.
    access_token: String,
    issued_for: String,
    /// Milliseconds since 1970.
    shared_until: i64,
    expires_at: i64,
}

/// One attempt to renew.
struct Turn<'a> {
    control: &'a Control,
    id: String,
    team: Name,
    holder: String,
    /// That of the stored tokens.
    generation: i64,
}

impl StoredTokens {
    pub(crate) fn new(control: Arc<Control>) -> Arc<Self> {
        Arc::new(Self { control, runtime: Handle::current() })
    }
}

impl TokenKeeper for StoredTokens {
    fn renew(&self, team: Name, renewal: Renewal) -> Granting {
        let control = self.control.clone();
        let renewing = async move {
            let id = control.store.master().fingerprint(&renewal.issuer, renewal.first_token.expose());
            Turn { control: &control, id, team, holder: random_hex::<8>(), generation: 0 }.renew(renewal).await
        };
        let task = self.control.renewals.spawn_on(renewing, &self.runtime);
        Box::pin(async { task.await.unwrap_or_else(|_| Err("the gateway is stopping".into())) })
    }
}

impl Turn<'_> {
    async fn renew(mut self, renewal: Renewal) -> Result<Granted, RenewalFailure> {
        let Renewal { first_token, client_secret_and_scopes, last, ask, .. } = renewal;
        let issued_for = self.control.store.master().fingerprint("client", client_secret_and_scopes.expose());
        let granted = match (self.begin().await, last) {
            (Ok(Some(kept)), last) if kept.can_follow(last.as_ref(), &issued_for) => {
                self.end().await;
                return Ok(kept.into_granted());
            }
            (Ok(kept), _) => {
                let asking = ask(kept.map_or(first_token, |kept| Secret::new(kept.refresh_token)));
                tokio::select! { granted = asking => granted, never = self.keep_extending() => match never {} }
            }
            // This server does not replace its refresh tokens, so its service can go on without the store.
            (Err(_), Some(Granted { refresh_token: Some(NextToken::Same(token)), .. })) => ask(token).await,
            (Err(error), _) => return Err(not_stored("its refresh token may work only once", &error)),
        };
        match &granted {
            Ok(granted @ Granted { refresh_token: Some(NextToken::Replaced(next)), .. }) => {
                let saved = self.end_with(&Kept::new(granted, next, issued_for)).await;
                saved.map_err(|error| not_stored("its new refresh token must be stored first", &error))?;
            }
            _ => self.end().await,
        }
        granted
    }

    /// Waits for the turn. `None` if the first refresh token is still the newest.
    async fn begin(&mut self) -> Result<Option<Kept>> {
        self.control.save_refresh_tokens().await?;
        let deadline = Instant::now() + LONGEST_WAIT;
        while Instant::now() < deadline {
            match self.hold().await? {
                None => sleep(Duration::from_millis(100)).await,
                Some((sealed, _)) if sealed.is_empty() => return Ok(None),
                Some((sealed, generation)) => {
                    self.generation = generation;
                    let text = self.control.store.master().open(&self.place(), &sealed);
                    let kept = text.and_then(|text| serde_json::from_str(text.expose()).ok());
                    return kept.context("its row is damaged");
                }
            }
        }
        bail!("another gateway has been renewing it for over a minute")
    }

    async fn hold(&self) -> Result<Option<(String, i64)>> {
        self.control.check_reachable()?;
        let holding = async {
            let mut store = self.control.store.write_rows().await?;
            let until = Moment(Moment::now().0 + TURN.as_millis() as i64);
            let sealed = store.hold_refresh_token(&self.id, &self.team, &self.holder, until).await?;
            store.commit().await.map(|()| sealed)
        };
        timeout(STORE_TIMEOUT, holding).await?
    }

    async fn keep_extending(&self) -> Infallible {
        loop {
            sleep(TURN / 5).await;
            let _ = self.hold().await;
        }
    }

    /// If this fails, the turn runs out by itself.
    async fn end(&self) {
        let releasing = async {
            self.control.check_reachable()?;
            let mut store = self.control.store.write_rows().await?;
            store.release_refresh_token(&self.id, &self.holder).await?;
            store.commit().await
        };
        let _ = timeout(STORE_TIMEOUT, releasing).await;
    }

    async fn end_with(&self, kept: &Kept) -> Result<()> {
        let sealed = self.control.store.master().seal(&self.place(), &Secret::new(serde_json::to_string(kept)?))?;
        // The time serves where the store could not be asked.
        let generation = Moment::now().0.max(self.generation + 1);
        let (id, team, holder) = (self.id.clone(), self.team.to_string(), self.holder.clone());
        self.control.unsaved_tokens.lock().push(TokenRow { id, team, sealed, generation, holder });
        self.control.save_refresh_tokens().await
    }

    fn place(&self) -> String {
        format!("refresh token {}", self.id)
    }
}

/// The cause goes only to the log, because the space gets the message.
fn not_stored(why: &str, error: &anyhow::Error) -> RenewalFailure {
    tracing::error!("cannot keep an OAuth refresh token in the store: {error:#}");
    format!("{why}, and the gateway's store cannot be written. Try again shortly").into()
}

impl Kept {
    fn new(granted: &Granted, refresh_token: &Secret, issued_for: String) -> Self {
        let (now, lifetime) = (Moment::now().0, granted.lifetime.as_millis() as i64);
        Self {
            refresh_token: refresh_token.expose().to_owned(),
            access_token: granted.access_token.expose().to_owned(),
            issued_for,
            shared_until: now + lifetime - (lifetime / 2).min(300_000),
            expires_at: now + lifetime,
        }
    }

    fn can_follow(&self, last: Option<&Granted>, issued_for: &str) -> bool {
        self.issued_for == issued_for
            && !Moment(self.shared_until).has_passed()
            && last.is_none_or(|last| last.access_token.expose() != self.access_token)
    }

    fn into_granted(self) -> Granted {
        Granted {
            access_token: Secret::new(self.access_token),
            lifetime: Duration::from_millis((self.expires_at - Moment::now().0).max(0).unsigned_abs()),
            refresh_token: Some(NextToken::Replaced(Secret::new(self.refresh_token))),
        }
    }
}

impl Control {
    /// What it cannot save stays for the next try.
    pub(super) async fn save_refresh_tokens(&self) -> Result<()> {
        let saving = async {
            let unsaved = self.unsaved_tokens.lock().clone();
            if unsaved.is_empty() {
                return Ok(());
            }
            let mut store = self.store.write_rows().await?;
            for row in &unsaved {
                store.put_refresh_token(row).await?;
            }
            store.commit().await?;
            self.unsaved_tokens.lock().retain(|row| !unsaved.contains(row));
            Ok(())
        };
        timeout(STORE_TIMEOUT, saving).await?
    }
}
