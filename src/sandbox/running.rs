//! One run of a command in the sandbox, seen from outside.

use std::{
    env,
    ffi::OsString,
    fs,
    io::{IsTerminal, Write},
    os::{
        fd::AsFd,
        unix::{fs::MetadataExt, net::UnixStream},
    },
    path::{Path, PathBuf},
    process::ExitStatus,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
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
    git::{self, Git, GitFolders, Survey},
    mounts::Kind,
    streams,
    terminal::{Relay, standard_streams},
    view::{Sharing, View},
};

/// Where the command finds the roots that it should trust.
pub(crate) const CA_BUNDLE: &str = "/run/moatgate/ca-bundle.pem";

const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// A sandbox that is being made, and has no command in it yet.
pub(crate) struct Sandbox {
    bubblewrap: Child,
    socket: UnixListener,
    folder: TempDir,
    home: PathBuf,
    working_folder: PathBuf,
    /// Each with its inode.
    covered_secrets: Vec<(PathBuf, Option<u64>)>,
    git: Git,
    git_folders: GitFolders,
    survey: Survey,
    /// What to tell the person before the command starts.
    pub(crate) hint: Option<String>,
}

impl Sandbox {
    /// Returns before bubblewrap is ready, so that the gateway can start meanwhile.
    pub(crate) async fn prepare(mut sharing: Sharing, program: &OsString) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("moatgate-").tempdir().context("cannot make a temporary folder")?;
        sharing.secrets.push(folder.path().to_owned());
        let View { mut mounts, writable, working_folder, home, covered_secrets } = View::plan(&sharing, program)?;
        let git = Git::find(&writable);
        let (survey, ()) =
            tokio::try_join!(Survey::of(&git, &working_folder), git.write_settings(&working_folder, folder.path()))?;
        let git_folders = git::lock(&mut mounts, &writable, &survey.obeyed)?;
        let unshared =
            survey.git_folder.as_ref().and_then(|git| git.canonicalize().ok()).filter(|git| !mounts.shows(git));
        let hint = unshared.map(|git| {
            format!("git will not work inside. Run at the top of the repository, or add --write {}", git.display())
        });

        let socket = UnixListener::bind(folder.path().join(SOCKET))
            .context("cannot make a socket in the temporary folder; set TMPDIR to a short path")?;
        mounts.add(FOLDER, Kind::From(folder.path().to_owned()));
        mounts.add(INIT, Kind::From(env::current_exe()?));
        let covered_secrets = covered_secrets.iter().map(|path| (path.clone(), inode_of(path))).collect();
        let bubblewrap = bubblewrap::start(mounts, &writable, &working_folder)?;
        Ok(Self { bubblewrap, socket, folder, home, working_folder, covered_secrets, git, git_folders, survey, hint })
    }

    /// Once the command has ended, undoes or names what it left for the person's git.
    pub(crate) async fn finish(self) -> Vec<String> {
        let mut notes = self.git_folders.remove_redirects();
        match Survey::of(&self.git, &self.working_folder).await {
            Ok(after) => notes.extend(after.news_since(&self.survey)),
            Err(error) => notes.push(format!("cannot tell what the command left for your git: {error:#}")),
        }
        notes
    }

    /// `serve` gets the listener at the sandbox's proxy port, which is its only way out.
    pub(crate) async fn run(
        &mut self,
        command: Vec<OsString>,
        variables: Vec<(OsString, OsString)>,
        ca_bundle: &str,
        serve: impl FnOnce(TcpListener),
    ) -> Result<ExitStatus> {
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
        let is_terminal = streams.each_ref().map(IsTerminal::is_terminal);
        let (given, writers) = streams::for_command(streams)?;
        channel::send_descriptors(&socket, &given.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
        drop(given);
        let own = [
            ("HOME".into(), self.home.clone().into()),
            ("GIT_CONFIG_SYSTEM".into(), format!("{FOLDER}/gitconfig").into()),
        ];
        let start = Start { command, variables: own.into_iter().chain(variables).collect(), is_terminal };
        writeln!(socket, "{}", serde_json::to_string(&start)?)?;

        let status = loop {
            let kind = tokio::select! {
                status = self.bubblewrap.wait() => break status?,
                path = until_replaced(&self.covered_secrets) => {
                    self.bubblewrap.kill().await?;
                    bail!(
                        "{} was saved anew, which uncovers it, so the command was stopped. If the command cannot be trusted, \
                         replace the keys in it. Keep it outside the shared folders",
                        path.display()
                    );
                }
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
        for writer in writers {
            let _ = writer.join();
        }
        Ok(status)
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

fn inode_of(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|metadata| metadata.ino())
}

/// When an editor renames a new file over an old one, the kernel drops the mounts on it.
async fn until_replaced(files: &[(PathBuf, Option<u64>)]) -> &Path {
    while !files.is_empty() {
        tokio::time::sleep(CHECK_INTERVAL).await;
        if let Some((path, _)) =
            files.iter().find(|(path, inode)| inode_of(path).is_some_and(|now| Some(now) != *inode))
        {
            return path;
        }
    }
    std::future::pending().await
}
