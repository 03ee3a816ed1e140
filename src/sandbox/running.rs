//! One run of a command in the sandbox, seen from outside.

use std::{
    env,
    ffi::OsString,
    fs,
    io::{IsTerminal, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    path::PathBuf,
    process::ExitStatus,
};

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, UnixListener},
    process::Child,
    signal::unix::{SignalKind, signal},
};

use super::{
    bubblewrap,
    channel::{self, FOLDER, INIT, SOCKET, Start},
    git,
    mounts::Kind,
    terminal::{Relay, standard_streams},
    view::{Sharing, View},
};

/// Where the command finds the roots that it should trust.
pub(crate) const CA_BUNDLE: &str = "/run/moatgate/ca-bundle.pem";

/// A sandbox that is being made, and has no command in it yet.
pub(crate) struct Sandbox {
    bubblewrap: Child,
    socket: UnixListener,
    folder: TempDir,
    home: PathBuf,
    repositories: Vec<git::Repository>,
}

pub(crate) struct Ended {
    pub(crate) status: ExitStatus,
    /// Files that the command left for git to obey, and that have been removed.
    pub(crate) removed: Vec<PathBuf>,
}

impl Sandbox {
    /// Returns at once, so that the gateway can start meanwhile.
    pub(crate) fn prepare(mut sharing: Sharing, program: &OsString) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("moatgate-").tempdir().context("cannot make a temporary folder")?;
        sharing.secrets.push(folder.path().to_owned());
        let View { mut mounts, working_folder, home, repositories } = View::plan(&sharing, program)?;
        let socket = UnixListener::bind(folder.path().join(SOCKET))
            .context("cannot make a socket in the temporary folder; set TMPDIR to a short path")?;
        fs::write(folder.path().join("gitconfig"), git::settings(&mounts))?;
        mounts.add(FOLDER, Kind::ReadOnly(folder.path().to_owned()));
        mounts.add(INIT, Kind::ReadOnly(env::current_exe()?));
        Ok(Self { bubblewrap: bubblewrap::start(mounts, &working_folder)?, socket, folder, home, repositories })
    }

    /// `serve` gets the listener at the sandbox's proxy port, which is its only way out.
    pub(crate) async fn run(
        mut self,
        command: Vec<OsString>,
        variables: Vec<(OsString, OsString)>,
        ca_bundle: &str,
        serve: impl FnOnce(TcpListener),
    ) -> Result<Ended> {
        fs::write(self.folder.path().join("ca-bundle.pem"), ca_bundle)?;
        let mut socket = self.until_ready().await?;
        let [listener, terminal] = channel::receive_descriptors(&socket)?
            .try_into()
            .map_err(|_| anyhow!("the sandbox ended as it started"))?;
        let listener = std::net::TcpListener::from(listener);
        listener.set_nonblocking(true)?;
        serve(TcpListener::from_std(listener)?);

        let (mut interrupt, mut quit) = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
        let (mut terminate, mut hangup) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
        let (mut resized, relay) = (signal(SignalKind::window_change())?, Relay::start(terminal)?);
        let streams = standard_streams()?;
        let others: Vec<_> = streams.iter().filter(|stream| !stream.is_terminal()).map(AsFd::as_fd).collect();
        channel::send_descriptors(&socket, &others)?;
        let own = [
            ("HOME".into(), self.home.clone().into()),
            ("GIT_CONFIG_SYSTEM".into(), format!("{FOLDER}/gitconfig").into()),
        ];
        let start = Start {
            command,
            variables: own.into_iter().chain(variables).collect(),
            is_terminal: streams.each_ref().map(IsTerminal::is_terminal),
        };
        writeln!(socket, "{}", serde_json::to_string(&start)?)?;

        let status = loop {
            let kind = tokio::select! {
                status = self.bubblewrap.wait() => break status?,
                _ = resized.recv() => {
                    if let Some(relay) = &relay { relay.resize() }
                    continue;
                }
                _ = interrupt.recv() => SignalKind::interrupt(),
                _ = quit.recv() => SignalKind::quit(),
                _ = terminate.recv() => SignalKind::terminate(),
                _ = hangup.recv() => SignalKind::hangup(),
            };
            let _ = socket.write_all(&[kind.as_raw_value() as u8]);
        };
        drop(socket);
        if let Some(relay) = relay {
            relay.finish();
        }
        let removed = self.repositories.iter().filter_map(|repository| repository.remove_redirect().transpose());
        Ok(Ended { status, removed: removed.collect::<Result<_>>()? })
    }

    /// Only `init` can be the first to connect, because the command has not started.
    async fn until_ready(&mut self) -> Result<UnixStream> {
        tokio::select! {
            accepted = self.socket.accept() => {
                fs::remove_file(self.folder.path().join(SOCKET))?;
                let socket = accepted?.0.into_std()?;
                socket.set_nonblocking(false)?;
                Ok(socket)
            }
            _ = self.bubblewrap.wait() => {
                let mut said = String::new();
                if let Some(errors) = &mut self.bubblewrap.stderr {
                    errors.read_to_string(&mut said).await?;
                }
                Err(bubblewrap::failure(&said))
            }
        }
    }
}
