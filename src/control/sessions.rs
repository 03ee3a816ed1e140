//! Sign-ins to the dashboard. A session stands for a token, and gives what that token gives at the time.

use anyhow::Result;

use super::Control;
use crate::{
    audit::Event,
    config::{Member, hash_token},
    credentials::{MasterKey, random_hex},
    model::{Lifetime, Secret},
    store::SessionRow,
};

pub(crate) const LINK_LIFETIME: Lifetime = Lifetime::minutes(5);
pub(crate) const SESSION_LIFETIME: Lifetime = Lifetime::hours(12);

/// Whose token a session stands for.
#[derive(Clone)]
pub(crate) enum Person {
    Operator,
    Member { token_hash: String },
}

impl Control {
    /// `None` for anything but the token of a member or of the operator.
    pub(crate) fn person_with(&self, token: &str) -> Option<Person> {
        if self.admin_token.matches(token) {
            return Some(Person::Operator);
        }
        let token_hash = hash_token(token);
        (!self.directory().members.with_hash(&token_hash).is_empty()).then_some(Person::Member { token_hash })
    }

    /// Returns the link's code.
    pub(crate) async fn make_sign_in_link(&self, person: &Person) -> Result<Secret> {
        let (code, mut store) = (random_hex::<24>(), self.store.write_rows().await?);
        store.add_session(&hash_token(&code), true, &self.row_of(person), LINK_LIFETIME.ahead()).await?;
        store.commit().await?;
        Ok(Secret::new(code))
    }

    /// Returns the session's cookie.
    pub(crate) async fn sign_in(&self, person: &Person) -> Result<Option<Secret>> {
        self.open_session(self.row_of(person), None).await
    }

    /// `None` if the link is unknown, used or too old.
    pub(crate) async fn sign_in_by_link(&self, code: &str) -> Result<Option<Secret>> {
        // A read comes first, so that a stranger's guesses take no write lock.
        let id = hash_token(code);
        let Some(row) = self.session(&id, true).await? else { return Ok(None) };
        self.open_session(row, Some(&id)).await
    }

    async fn open_session(&self, row: SessionRow, link: Option<&str>) -> Result<Option<Secret>> {
        let events: Vec<_> = if row.operator_of.is_empty() {
            let memberships = self.directory().members.with_hash(&row.token_hash);
            let event_of = |member: &Member| Event::new("dashboard.signed_in", &member.name).in_team(&member.team);
            memberships.iter().map(event_of).collect()
        } else {
            vec![Event::new("dashboard.signed_in", "operator")]
        };
        let (cookie, mut store) = (random_hex::<32>(), self.store.write_rows().await?);
        let is_link_spent = if let Some(id) = link { !store.delete_session(id).await? } else { false };
        if is_link_spent || events.is_empty() {
            return Ok(None);
        }
        store.add_session(&hash_token(&cookie), false, &row, SESSION_LIFETIME.ahead()).await?;
        self.outbox.commit(store, &events).await?;
        Ok(Some(Secret::new(cookie)))
    }

    pub(crate) async fn signed_in(&self, cookie: &str) -> Result<Option<Person>> {
        Ok(self.session(&hash_token(cookie), false).await?.map(|SessionRow { token_hash, operator_of }| {
            if operator_of.is_empty() { Person::Member { token_hash } } else { Person::Operator }
        }))
    }

    /// An operator's link or session counts only where the token that it stands for is the operator's.
    async fn session(&self, id: &str, is_link: bool) -> Result<Option<SessionRow>> {
        let row = self.read().await?.store.session(id, is_link).await?;
        Ok(row.filter(|row| row.operator_of.is_empty() || row.token_hash == hash_token(self.admin_token.expose())))
    }

    pub(crate) async fn sign_out(&self, cookie: &str) -> Result<()> {
        let mut store = self.store.write_rows().await?;
        store.delete_session(&hash_token(cookie)).await?;
        store.commit().await
    }

    /// For what the dashboard hands to a browser and must get back unread and unchanged.
    pub(crate) fn master_key(&self) -> &MasterKey {
        self.store.master()
    }

    fn row_of(&self, person: &Person) -> SessionRow {
        match person {
            Person::Operator => SessionRow {
                token_hash: hash_token(self.admin_token.expose()),
                operator_of: self.outbox.gateway().to_owned(),
            },
            Person::Member { token_hash } => SessionRow { token_hash: token_hash.clone(), operator_of: String::new() },
        }
    }
}
