//! The first process inside the sandbox. When it ends, the kernel ends every other.

use std::{
    env,
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream},
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
    process::{self, Command, ExitCode},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use rustix::{
    process::{
        DumpableBehavior, Pid, Signal, WaitOptions, ioctl_tiocsctty, kill_current_process_group, kill_process,
        set_dumpable_behavior, wait,
    },
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
};

use super::{confine, guard::Guard, worktrees};
use crate::sandbox::channel::{self, FOLDER, INIT, Report, SOCKET, Start};

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn is_init() -> bool {
    env::args_os().next().is_some_and(|name| name == INIT)
}

pub(crate) fn is_inside() -> bool {
    Path::new(INIT).exists()
}

pub(crate) fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "{error:#}");
        1
    }))
}

fn run() -> Result<u8> {
    // This process can mount, so the command must not be able to trace it or take its descriptors.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let socket = UnixStream::connect(Path::new(FOLDER).join(SOCKET)).context("cannot reach `moatgate run`")?;
    let mut given = channel::receive_descriptors(&socket)?.into_iter();
    let (mut from_run, mut line) = (BufReader::new(socket.try_clone()?), String::new());
    from_run.read_line(&mut line)?;
    let Start { command: words, variables, is_terminal, listening_ports, published_ports, guarded, git_folders } =
        serde_json::from_str(&line)?;
    let guard = Guard::begin(guarded)?;

    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal = openpt(flags)?;
    unlockpt(&terminal)?;
    let own_side = ioctl_tiocgptpeer(&terminal, flags)?;
    channel::send_descriptors(&socket, &[terminal.as_fd()])?;
    drop(terminal);
    hand_out_ports(&socket, &listening_ports, &published_ports)?;
    channel::send_line(&socket, &Report::Ready { can_mount: guard.can_mount })?;
    thread::spawn(move || {
        if let Ok(last) = guard.keep_watch(|report| drop(channel::send_line(&socket, report))) {
            let _ = channel::send_line(&socket, &last);
        }
        process::exit(1);
    });
    thread::spawn(move || worktrees::keep_watch(&git_folders));

    from_run.read_exact(&mut [0])?;
    if is_terminal.contains(&true) {
        ioctl_tiocsctty(&own_side).context("cannot take the terminal")?;
    }
    let mut stream = |index: usize| {
        if is_terminal[index] { own_side.try_clone().ok() } else { given.next() }.context("a stream is missing")
    };
    let (input, output, errors) = (stream(0)?, stream(1)?, stream(2)?);
    let mut messages = File::from(errors.try_clone()?);
    let program = words.first().context("there is no command")?;
    let mut command = Command::new(program);
    command.args(&words[1..]).env_clear().envs(variables).stdin(input).stdout(output).stderr(errors);
    // A thread of its own gives up the capability that the guard still needs.
    let starting = thread::spawn(move || {
        confine::this_thread().map_err(|error| io::Error::other(format!("{error:#}")))?;
        command.spawn()
    });
    let child = match starting.join().map_err(|_| anyhow!("cannot start the command"))? {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            let is_missing = error.kind() == ErrorKind::NotFound;
            let hint = if is_missing { ". If it is installed, share it and its interpreter with --read" } else { "" };
            let _ = writeln!(messages, "moatgate: cannot run {} in the sandbox: {error}{hint}", program.display());
            return Ok(if is_missing { 127 } else { 126 });
        }
    };
    drop(messages);
    thread::spawn(move || pass_on_signals(from_run, child));
    reap_until_end_of(child)
}

/// A socket belongs to the network where it was made, so `run` gets sockets that were made here.
fn hand_out_ports(socket: &UnixStream, listening: &[u16], published: &[u16]) -> io::Result<()> {
    for port in listening {
        let [first, second] = LOOPBACK.map(|address| TcpListener::bind((address, *port)));
        let listeners: Vec<_> = [first?].into_iter().chain(second).collect();
        channel::send_descriptors(socket, &listeners.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    }
    for &port in published {
        let (own_end, runs_end) = UnixStream::pair()?;
        channel::send_descriptors(socket, &[runs_end.as_fd()])?;
        thread::spawn(move || connect_when_asked(own_end, port));
    }
    Ok(())
}

/// Answers each byte with a connection to the port, or with none.
fn connect_when_asked(mut asker: UnixStream, port: u16) -> io::Result<()> {
    loop {
        asker.read_exact(&mut [0])?;
        let connect = |address| TcpStream::connect_timeout(&(address, port).into(), CONNECT_TIMEOUT).ok();
        let server = LOOPBACK.into_iter().find_map(connect);
        channel::send_descriptors(&asker, server.as_ref().map(AsFd::as_fd).as_slice())?;
    }
}

fn pass_on_signals(socket: impl BufRead, child: Pid) {
    for signal in socket.bytes().map_while(Result::ok).filter_map(|number| Signal::from_named_raw(number.into())) {
        // A terminal sends these two to the whole job. The first process of a namespace does not get them itself.
        let _ = if [Signal::INT, Signal::QUIT].contains(&signal) {
            kill_current_process_group(signal)
        } else {
            kill_process(child, signal)
        };
    }
    // `run` has gone, and nothing may outlive it.
    process::exit(1);
}

fn reap_until_end_of(child: Pid) -> Result<u8> {
    loop {
        let Some((_, status)) = wait(WaitOptions::UNTRACED)?.filter(|(pid, _)| *pid == child) else { continue };
        match status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)) {
            Some(code) => return Ok(code as u8),
            // No shell is here to bring a stopped command back.
            None => kill_current_process_group(Signal::CONT)?,
        }
    }
}
