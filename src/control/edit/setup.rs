//! The one run of a space's clones and script, as the space reports it.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    audit::Event,
    control::{Control, Draft, Rejection, rejection::Result},
    model::{Invalid, Moment, Name},
    snapshot::{Identity, Space},
    store::{SetupRow, SetupState},
};

pub(crate) const MOST_OUTPUT: usize = 1 << 20;
/// A run reports about once a second for 30 minutes at most.
const MOST_PIECES: i64 = 4096;
/// A run that is silent for longer counts as interrupted, until it reports again.
const SILENT_SECONDS: i64 = 60;
/// A report that only says "still running" is stored no more often than this.
const HEARTBEAT_SECONDS: i64 = 10;

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Setup {
    /// Null while the space has had no repositories or script.
    pub(crate) state: Option<SetupState>,
    pub(crate) exit_code: Option<i32>,
    pub(crate) output: String,
}

impl Setup {
    /// The output without a progress meter's earlier states, each of which it writes over the one before.
    pub(crate) fn as_a_terminal_ends_up(&self) -> String {
        let lines = self.output.lines().map(|line| line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default());
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// One report from a space. The first claims the set-up, and each can be sent again.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SetupProgress {
    pub(crate) attempt: Name,
    pub(crate) is_claim: bool,
    pub(crate) state: SetupState,
    pub(crate) exit_code: Option<i32>,
    /// Where in the whole output this part of it starts.
    pub(crate) start: usize,
    /// This part of the output, in Base64.
    pub(crate) output: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// Whether the set-up is this attempt's.
    pub(crate) is_yours: bool,
    pub(crate) state: Option<SetupState>,
    pub(crate) exit_code: Option<i32>,
    pub(crate) output_length: usize,
}

/// With this header, a wait for the manifest also ends once the space's set-up is queued.
pub(crate) const UNLESS_QUEUED: &str = "moatgate-unless-queued";

impl Control {
    /// False also if the store does not answer.
    pub(crate) async fn is_setup_queued(&self, space: &Space) -> bool {
        let stored = async { anyhow::Ok(self.store.read().await?.setup(&space.identity.name).await?) };
        let is_queued = |stored: Option<&SetupRow>| state(space, stored) == Some(SetupState::Queued);
        is_queued(None) && stored.await.is_ok_and(|stored| is_queued(stored.as_ref()))
    }

    /// Notes what a space says of its set-up. `None` if the space is gone or has new credentials.
    ///
    /// No snapshot depends on a set-up, so this does without the lock that all gateways' changes share.
    pub(crate) async fn report_setup(&self, caller: &Identity, progress: SetupProgress) -> Result<Option<Receipt>> {
        if progress.is_claim {
            // The space may have got its manifest from a gateway that is ahead of this one.
            self.sync_if_reachable().await;
        }
        let _turn = self.reporting.lock().await;
        let Some(space) = self.live.snapshot().spaces.with_identity(caller) else { return Ok(None) };
        let stored = self.read().await?.store.setup(&caller.name).await?;
        if !progress.is_news(&space, stored.as_ref()) {
            return Ok(Some(progress.receipt(&space, stored.as_ref())));
        }

        let mut draft = Draft::new(self.store.write_rows().await?, self.config(), self.directory(), "space");
        draft.store.lock_setup(&caller.name).await?;
        if draft.store.space(&caller.name).await?.is_none_or(|row| draft.identity_of(&row) != *caller) {
            return Ok(None);
        }
        let receipt = draft.note_progress(&space, progress).await?;
        self.outbox.commit(draft.store, &draft.events).await?;
        Ok(Some(receipt))
    }
}

impl SetupProgress {
    /// Whether the report would change what the store holds.
    fn is_news(&self, space: &Space, stored: Option<&SetupRow>) -> bool {
        let Some(row) = stored else { return self.is_claim && state(space, None) == Some(SetupState::Queued) };
        let is_running = row.attempt == *self.attempt && row.state == SetupState::Running;
        let has_output = !self.output.is_empty() && row.output_length < MOST_OUTPUT;
        is_running && (self.state != row.state || has_output || now() - row.heard_at >= HEARTBEAT_SECONDS)
    }

    fn receipt(&self, space: &Space, stored: Option<&SetupRow>) -> Receipt {
        Receipt {
            is_yours: stored.is_some_and(|row| row.attempt == *self.attempt),
            state: state(space, stored),
            exit_code: stored.and_then(|row| row.exit_code),
            output_length: stored.map_or(0, |row| row.output_length),
        }
    }
}

impl Draft {
    /// A space's set-up, with the last `length` bytes of its output.
    pub(crate) async fn setup(&mut self, space: &Space, length: usize) -> Result<Setup> {
        let row = self.store.setup(&space.identity.name).await?;
        let output = self.store.output(&space.identity.name).await?;
        let output = String::from_utf8_lossy(&output[output.len().saturating_sub(length)..]).into_owned();
        Ok(Setup { state: state(space, row.as_ref()), exit_code: row.and_then(|row| row.exit_code), output })
    }

    async fn note_progress(&mut self, space: &Space, progress: SetupProgress) -> Result<Receipt> {
        let name = &space.identity.name;
        let mut found = self.store.setup(name).await?;
        if progress.is_claim && state(space, found.as_ref()) == Some(SetupState::Queued) {
            let attempt = progress.attempt.to_string();
            let row =
                SetupRow { attempt, state: SetupState::Running, exit_code: None, heard_at: now(), output_length: 0 };
            self.store.put_setup(name, found.insert(row)).await?;
            self.record_setup("setup.started", space);
        }
        let is_yours = found.as_ref().is_some_and(|row| row.attempt == *progress.attempt);
        if let Some(row) = found.as_mut().filter(|row| is_yours && row.state == SetupState::Running) {
            self.extend_output(name, row, &progress).await?;
            row.state = progress.state;
            row.exit_code = progress.exit_code;
            row.heard_at = now();
            self.store.put_setup(name, row).await?;
            match row.state {
                SetupState::Queued => return Err(Invalid::at(&["state"], "a set-up never goes back to queued").into()),
                SetupState::Running => {}
                SetupState::Ok => self.record_setup("setup.succeeded", space),
                SetupState::Failed => self.record_setup("setup.failed", space),
                SetupState::Interrupted => self.record_setup("setup.interrupted", space),
            }
        }
        Ok(progress.receipt(space, found.as_ref()))
    }

    async fn extend_output(&mut self, space: &Name, row: &mut SetupRow, progress: &SetupProgress) -> Result<()> {
        let bytes = STANDARD.decode(&progress.output).map_err(|_| Invalid::at(&["output"], "expected Base64"))?;
        let new =
            row.output_length.checked_sub(progress.start).and_then(|known| bytes.get(known..)).unwrap_or_default();
        let new = &new[..new.len().min(MOST_OUTPUT - row.output_length)];
        if !new.is_empty() && self.store.count_output_pieces(space).await? < MOST_PIECES {
            self.store.add_output(space, row.output_length, new).await?;
            row.output_length += new.len();
        }
        Ok(())
    }

    /// Forgets a space's set-up, so that the next `apply` runs it again.
    pub(crate) async fn reset_setup(&mut self, space: &Space) -> Result<()> {
        let name = &space.identity.name;
        self.store.lock_setup(name).await?;
        if state(space, self.store.setup(name).await?.as_ref()) == Some(SetupState::Running) {
            let why = format!("the set-up of {name} is running; stop it in the space first");
            return Err(Rejection::conflict(&[], why));
        }
        self.store.delete_setup(name).await?;
        self.record_setup("setup.reset", space);
        Ok(())
    }

    fn record_setup(&mut self, kind: &'static str, space: &Space) {
        self.events.push_mut(Event::new(kind, &self.actor).in_team(&space.version.team)).of_space(&space.identity.name);
    }
}

fn state(space: &Space, row: Option<&SetupRow>) -> Option<SetupState> {
    let settings = &space.version.settings;
    match row {
        Some(row) if row.state == SetupState::Running && now() - row.heard_at > SILENT_SECONDS => {
            Some(SetupState::Interrupted)
        }
        Some(row) => Some(row.state),
        None => (!settings.repositories.is_empty() || settings.setup_script.is_some()).then_some(SetupState::Queued),
    }
}

fn now() -> i64 {
    Moment::now().0 / 1000
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_progress_meter_shows_its_last_state_even_if_it_was_interrupted() {
        let setup = super::Setup { state: None, exit_code: None, output: "1%\r100%\r\nnext\n1%\r2%\r".into() };
        assert_eq!(setup.as_a_terminal_ends_up(), "100%\nnext\n2%");
    }
}
