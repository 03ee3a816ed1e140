//! One run of a command in the sandbox, seen from outside.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    io::{BufRead, BufReader, IsTerminal, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::ExitStatus,
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use tokio::{
    net::{TcpListener, UnixListener},
    process::Child,
    signal::unix::{SignalKind, signal},
};

use super::{
    Plan, Ports, bubblewrap,
    channel::{self, GO, Report, SOCKET, Start},
    streams,
    terminal::{Relay, standard_streams},
    trust_stores,
    watch::{Reports, Watch},
};
use crate::system::files::short_socket_path;

type Variables = BTreeMap<OsString, OsString>;

/// A sandbox that has no command in it yet.
pub(crate) struct Sandbox {
    bubblewrap: Child,
    init: UnixStream,
    watch: Watch,
    /// What to tell the person before the command starts.
    pub(crate) warnings: Vec<String>,
}

/// What `init` hands out once it has set the sandbox up.
struct Handed {
    terminal: OwnedFd,
    proxy: Vec<TcpListener>,
    reports: BufReader<UnixStream>,
    can_mount: bool,
}

impl Sandbox {
    pub(crate) async fn start(plan: &Plan<'_>) -> Result<Self> {
        let mut watch = plan.prepare().await?;
        let for_chromium = trust_stores::give(&mut watch.layout, plan.trust)?;
        let (_folder, socket) = short_socket_path(&watch.layout.given(), SOCKET)?;
        let listener = UnixListener::bind(&socket).context("cannot make a socket in the state folder")?;
        let view = &watch.layout.view;
        let mut bubblewrap = bubblewrap::start(&view.mounts, &view.writable, &plan.project.working_folder)?;
        trust_stores::write_for_chromium(&for_chromium, plan.trust).await?;
        // Only `init` can be the first to connect, because the command has not started.
        let init = tokio::select! {
            accepted = listener.accept() => accepted?.0.into_std()?,
            _ = bubblewrap.wait() => return Err(bubblewrap::why_it_ended(&mut bubblewrap).await),
        };
        fs::remove_file(socket)?;
        init.set_nonblocking(false)?;
        let warnings = std::mem::take(&mut watch.layout.warnings);
        Ok(Self { bubblewrap, init, watch, warnings })
    }

    /// `serve` gets the listeners at the sandbox's proxy port. It is called just before the command starts.
    pub(crate) async fn run(
        &mut self,
        command: Vec<OsString>,
        variables: Variables,
        ports: Ports,
        serve: impl FnOnce(Vec<TcpListener>),
    ) -> Result<ExitStatus> {
        let streams = standard_streams()?;
        let start = Start {
            command,
            variables: self.with_own(variables).into_iter().collect(),
            is_terminal: streams.each_ref().map(IsTerminal::is_terminal),
            listening_ports: ports.listening_inside(),
            published_ports: ports.published_inside(),
            guarded: self.watch.layout.guarded.iter().map(|(path, it)| (path.into(), it.clone())).collect(),
            git_folders: self.watch.repositories.writable_git_folders().iter().map(OsString::from).collect(),
        };
        let (given, writers) = streams::for_command(streams)?;
        let Ok(Handed { terminal, proxy, reports: from_init, can_mount }) = self.set_up(&start, given, ports) else {
            return Err(bubblewrap::why_it_ended(&mut self.bubblewrap).await);
        };
        if !can_mount {
            let note =
                "this system lets nothing mount inside the sandbox, so git could not save upstreams or remotes there";
            self.watch.notes.insert(note.to_owned());
        }
        self.watch.beside.remember();
        serve(proxy);

        let reports = Arc::new(Reports::default());
        let (reader, relay) = (reports.read_from(from_init), Relay::start(terminal)?);
        let outcome = self.supervise(&reports, relay.as_ref()).await;
        self.end().await;
        if let Some(relay) = relay {
            relay.finish();
        }
        for thread in writers.into_iter().chain([reader]) {
            let _ = thread.join();
        }
        // `init` reports what is exposed just before it ends.
        let last = self.watch.act_on(&reports).await;
        outcome.and_then(|status| last.map(|()| status))
    }

    /// Once the command has ended, undoes or names what it has left.
    pub(crate) async fn finish(mut self) -> Vec<String> {
        self.end().await;
        self.watch.finish().await
    }

    /// `init` ends when its socket does, and bubblewrap only once every process inside has.
    async fn end(&mut self) {
        let _ = self.init.shutdown(std::net::Shutdown::Write);
        let _ = self.bubblewrap.wait().await;
    }

    /// What the person or the space has set goes before the sandbox's own, and git gets the settings of both.
    fn with_own(&self, given: Variables) -> Variables {
        let mut variables = self.watch.layout.variables.clone();
        variables.extend(given);
        let count = variables.get(&OsString::from("GIT_CONFIG_COUNT")).and_then(|count| count.to_str()?.parse().ok());
        for (number, (key, value)) in (count.unwrap_or(0usize)..).zip(&self.watch.layout.git_overrides) {
            variables.insert(format!("GIT_CONFIG_KEY_{number}").into(), key.into());
            variables.insert(format!("GIT_CONFIG_VALUE_{number}").into(), value.into());
            variables.insert("GIT_CONFIG_COUNT".into(), (number + 1).to_string().into());
        }
        variables
    }

    fn set_up(&self, start: &Start, streams: Vec<OwnedFd>, ports: Ports) -> Result<Handed> {
        channel::send_descriptors(&self.init, &streams.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
        drop(streams);
        channel::send_line(&self.init, start)?;
        let terminal = channel::receive_descriptors(&self.init)?.pop().context("no terminal")?;
        let proxy = ports.open(&self.init)?;
        let (mut reports, mut line) = (BufReader::new(self.init.try_clone()?), String::new());
        reports.read_line(&mut line)?;
        let Report::Ready { can_mount } = serde_json::from_str(&line)? else { bail!("it is not ready") };
        Ok(Handed { terminal, proxy, reports, can_mount })
    }

    async fn supervise(&mut self, reports: &Reports, relay: Option<&Relay>) -> Result<ExitStatus> {
        let (mut interrupt, mut quit) = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
        let (mut terminate, mut hangup) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
        let mut resized = signal(SignalKind::window_change())?;
        let _ = self.init.write_all(&[GO]);
        loop {
            let kind = tokio::select! {
                status = self.bubblewrap.wait() => return Ok(status?),
                () = reports.arrived.notified() => {
                    self.watch.act_on(reports).await?;
                    continue;
                }
                _ = resized.recv() => {
                    relay.inspect(|relay| relay.resize());
                    continue;
                }
                _ = interrupt.recv() => SignalKind::interrupt(),
                _ = quit.recv() => SignalKind::quit(),
                _ = terminate.recv() => SignalKind::terminate(),
                _ = hangup.recv() => SignalKind::hangup(),
            };
            let _ = self.init.write_all(&[kind.as_raw_value() as u8]);
        }
    }
}
