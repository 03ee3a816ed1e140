//! Running the set-up once, and telling the gateway. The gateway's store decides who runs it; a record in the
//! workspace lets the next run finish a report that this one could not.

use std::{fs::File, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    Agent,
    say::say,
    secret_files,
    setup_log::{LOG, read_from, show},
    setup_result::SetupResult,
    steps,
};
use crate::{
    control::{MOST_OUTPUT, Receipt, SetupProgress},
    credentials::random_hex,
    model::Name,
    snapshot::Manifest,
    store::SetupState,
};

const RECORD: &str = "setup.json";
const LARGEST_REPORT: usize = 256 << 10;
const HEARTBEAT: Duration = Duration::from_secs(15);
/// How long the final report is retried, which is enough to outlast a restart of the gateway.
const FINAL_REPORT_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
struct Record {
    attempt: Name,
    /// `None` until the first step starts.
    outcome: Option<SetupResult>,
}

/// Runs the set-up unless it has run before. The secret files are written after any clone, even if the set-up fails.
pub(super) async fn run_once(agent: &Agent, manifest: &Manifest) -> Result<SetupResult> {
    let has_work = !manifest.repositories.is_empty() || manifest.setup_script.is_some();
    let result = if has_work || agent.workspace.read_record::<Record>(RECORD).is_some() {
        claim_and_run(agent, manifest).await
    } else {
        Ok((SetupResult { state: None, exit_code: None }, false))
    };
    // A successful set-up has just written the secret files, and its script may have edited them since.
    let written = if matches!(result, Ok((SetupResult::OK, true))) {
        Ok(())
    } else {
        secret_files::write(&agent.workspace, manifest)
    };
    result.and_then(|(outcome, _)| written.map(|()| outcome))
}

/// Claims the set-up and, if the claim wins, runs it. Returns the result, and whether this call ran it.
async fn claim_and_run(agent: &Agent, manifest: &Manifest) -> Result<(SetupResult, bool)> {
    let workspace = &agent.workspace;
    let mut record = workspace.read_record::<Record>(RECORD);
    if let Some(Record { attempt, outcome: Some(outcome) }) = &record {
        let outcome = if *outcome == SetupResult::RUNNING { SetupResult::INTERRUPTED } else { *outcome };
        let log = workspace.open_own(LOG, OFlags::RDONLY | OFlags::CREATE)?;
        Reporter { agent, attempt, log: &log, sent: 0 }.send_all(outcome).await?;
        record = None;
    }
    // The attempt's ID is saved before the claim, so that a claim whose answer is lost can be made again.
    let attempt = match record {
        Some(record) => record.attempt,
        None => random_hex::<12>().parse().map_err(anyhow::Error::msg)?,
    };
    let save = |outcome| workspace.write_record(RECORD, &Record { attempt: attempt.clone(), outcome });
    save(None)?;
    let receipt =
        agent.gateway.report(&SetupProgress { is_claim: true, ..progress(&attempt, SetupResult::RUNNING) }).await?;
    let mut outcome = SetupResult { state: receipt.state, exit_code: receipt.exit_code };

    if receipt.is_yours && outcome == SetupResult::RUNNING {
        let log = workspace.open_own(LOG, OFlags::RDWR | OFlags::CREATE | OFlags::APPEND)?;
        // The steps inherit the lock, so it outlasts an `apply` that is killed.
        ensure!(
            log.try_lock().is_ok(),
            "an earlier set-up is still running here; end the processes that have {} open",
            workspace.own_path(LOG)
        );
        log.set_len(0)?;
        save(Some(SetupResult::RUNNING))?;
        let (mut reporter, ended) =
            (Reporter { agent, attempt: &attempt, log: &log, sent: 0 }, CancellationToken::new());
        // The output is shown from another thread, so that a blocked standard output cannot delay the deadline.
        let showing = spawn_blocking({
            let (log, ended) = (log.try_clone()?, ended.clone());
            move || show(&log, &ended)
        });
        outcome = tokio::select! {
            outcome = steps::run(agent, manifest, log.try_clone()?) => outcome,
            never = reporter.keep_sending() => never,
        };
        ended.cancel();
        let saved = save(Some(outcome)).and(log.unlock().map_err(Into::into));
        let reported = reporter.send_with_retries(outcome).await;
        agent.stop.run_until_cancelled(showing).await;
        reported.context("the set-up has ended, and the next apply will report it").and(saved)?;
    } else if outcome == SetupResult::RUNNING {
        say("the set-up is running in another workspace of this space");
    }
    workspace.forget(RECORD)?;
    Ok((outcome, receipt.is_yours))
}

fn progress(attempt: &Name, outcome: SetupResult) -> SetupProgress {
    let state = outcome.state.unwrap_or(SetupState::Interrupted);
    SetupProgress {
        attempt: attempt.clone(),
        is_claim: false,
        state,
        exit_code: outcome.exit_code,
        start: 0,
        output: String::new(),
    }
}

struct Reporter<'a> {
    agent: &'a Agent,
    attempt: &'a Name,
    log: &'a File,
    sent: usize,
}

impl Reporter<'_> {
    fn unsent(&self) -> Vec<u8> {
        read_from(self.log, self.sent, LARGEST_REPORT.min(MOST_OUTPUT.saturating_sub(self.sent)))
    }

    async fn send(&mut self, outcome: SetupResult) -> Result<Receipt> {
        let output = STANDARD.encode(self.unsent());
        let report = SetupProgress { start: self.sent, output, ..progress(self.attempt, outcome) };
        self.agent.gateway.report(&report).await.inspect(|receipt| self.sent = receipt.output_length)
    }

    /// Reports progress until dropped. Failed reports are ignored, because the gateway may be restarting.
    async fn keep_sending(&mut self) -> SetupResult {
        let mut last = Instant::now();
        loop {
            sleep(Duration::from_secs(1)).await;
            if (last.elapsed() > HEARTBEAT || !self.unsent().is_empty())
                && self.send(SetupResult::RUNNING).await.is_ok()
            {
                last = Instant::now();
            }
        }
    }

    async fn send_all(&mut self, outcome: SetupResult) -> Result<()> {
        while self.unsent().len() == LARGEST_REPORT {
            let before = self.sent;
            if !self.send(SetupResult::RUNNING).await?.is_yours || self.sent <= before {
                break;
            }
        }
        self.send(outcome).await.map(drop)
    }

    async fn send_with_retries(&mut self, outcome: SetupResult) -> Result<()> {
        let start = Instant::now();
        loop {
            match self.send_all(outcome).await {
                Err(_) if start.elapsed() < FINAL_REPORT_PATIENCE && !self.agent.stop.is_cancelled() => {
                    sleep(Duration::from_millis(500)).await
                }
                result => return result,
            }
        }
    }
}
