//! The clones, the secret files and the script, in that order.

use std::{env, fs::File, io::Write, os::unix::process::ExitStatusExt, process::Stdio, time::Duration};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{process::Command, time::Instant};

use super::{Agent, say::say, secret_files, setup_result::SetupResult};
use crate::{
    services::{PROXY_CA_VARIABLE, is_system_variable},
    snapshot::Manifest,
    system::files,
};

/// How long a step has to exit before it is killed, which is enough for git to remove a partial clone.
const GRACE: Duration = Duration::from_secs(3);
/// The exit code of a step that ran out of time, the same as the `timeout` command's.
const TIMED_OUT: i32 = 124;

/// Output goes to a file rather than a pipe, so that a server which the script starts can outlive this process.
pub(super) async fn run(agent: &Agent, manifest: &Manifest, log: File) -> SetupResult {
    let steps = Steps { agent, manifest, log, deadline: Instant::now() + agent.timeout };
    steps.all().await.unwrap_or_else(|error| {
        steps.note(&format!("{error:#}"));
        SetupResult::failed(1)
    })
}

struct Steps<'a> {
    agent: &'a Agent,
    manifest: &'a Manifest,
    log: File,
    deadline: Instant,
}

impl Steps<'_> {
    async fn all(&self) -> Result<SetupResult> {
        let workspace = &self.agent.workspace;
        for checkout in &self.manifest.repositories {
            let folder = checkout.name.name();
            secret_files::remove_if_only_secret_files(workspace, folder)?;
            if workspace.has(folder) {
                self.note(&format!("{folder} exists, so {} is not cloned", checkout.name));
                continue;
            }
            let mut git = self.git();
            git.args(["clone", "--progress"]).args(checkout.branch.as_ref().map(|branch| format!("--branch={branch}")));
            git.arg("--").arg(format!("https://github.com/{}.git", checkout.name)).arg(workspace.path.join(folder));
            let outcome = self.finish(git.env("GIT_TERMINAL_PROMPT", "0")).await?;
            if outcome != SetupResult::OK {
                self.note(&format!("cannot clone {}, so the set-up stops here", checkout.name));
                return Ok(outcome);
            }
        }
        secret_files::write(workspace, self.manifest)?;
        let Some(script) = &self.manifest.setup_script else { return Ok(SetupResult::OK) };
        workspace.write_own("setup.sh", script, files::PRIVATE)?;
        self.finish(Command::new("bash").arg(workspace.own_path("setup.sh")).envs(&self.manifest.variables)).await
    }

    /// git gets only the variables that no team can set. Even inherited ones may be the team's, from an env file.
    fn git(&self) -> Command {
        let inherited = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_system_variable));
        let of_gateway = self.manifest.variables.iter().filter(|(name, _)| is_system_variable(name));
        let mut git = Command::new("git");
        git.env_clear().envs(inherited).envs(of_gateway);
        git.envs(self.manifest.variables.get("GIT_SSL_CAINFO").map(|bundle| (PROXY_CA_VARIABLE, bundle)));
        git
    }

    async fn finish(&self, command: &mut Command) -> Result<SetupResult> {
        command.current_dir(&self.agent.workspace.path).process_group(0);
        command.stdin(Stdio::null()).stdout(self.log.try_clone()?).stderr(self.log.try_clone()?);
        let mut child =
            command.spawn().with_context(|| format!("cannot run {}", command.as_std().get_program().display()))?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).context("the child has no ID")?;
        let outcome = tokio::select! {
            status = child.wait() => {
                let status = status?;
                let code = status.code().unwrap_or(128 + status.signal().unwrap_or_default());
                return Ok(if code == 0 { SetupResult::OK } else { SetupResult::failed(code) });
            }
            () = tokio::time::sleep_until(self.deadline) => {
                self.note(&format!("the set-up took over {}", humantime::format_duration(self.agent.timeout)));
                SetupResult::failed(TIMED_OUT)
            }
            () = self.agent.stop.cancelled() => SetupResult::INTERRUPTED,
        };
        let _ = kill_process_group(group, Signal::TERM);
        let _ = tokio::time::timeout(GRACE, child.wait()).await;
        let _ = kill_process_group(group, Signal::KILL);
        Ok(outcome)
    }

    /// Writes a message to the set-up's log. If that fails, as on a full disk, it prints the message instead.
    fn note(&self, text: &str) {
        writeln!(&self.log, "moatgate: {text}").unwrap_or_else(|_| say(text));
    }
}
