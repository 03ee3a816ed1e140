//! The first process inside the sandbox. When it ends, the kernel ends every other.

use std::{
    env,
    fs::File,
    io::{BufRead, BufReader, ErrorKind, Write},
    net::{Ipv4Addr, TcpListener},
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
    process::{self, Command, ExitCode},
    thread,
};

use anyhow::{Context, Result};
use rustix::{
    process::{Pid, Signal, WaitOptions, ioctl_tiocsctty, kill_current_process_group, kill_process, wait},
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
};

use super::channel::{self, FOLDER, INIT, PROXY_PORT, SOCKET, Start};

pub(crate) fn is_init() -> bool {
    env::args_os().next().is_some_and(|name| name == INIT)
}

pub(crate) fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "{error:#}");
        1
    }))
}

fn run() -> Result<u8> {
    let socket = UnixStream::connect(Path::new(FOLDER).join(SOCKET)).context("cannot reach `moatgate run`")?;
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let (listener, terminal) = (TcpListener::bind((Ipv4Addr::LOCALHOST, PROXY_PORT))?, openpt(flags)?);
    unlockpt(&terminal)?;
    let own_side = ioctl_tiocgptpeer(&terminal, flags)?;
    channel::send_descriptors(&socket, &[listener.as_fd(), terminal.as_fd()])?;
    drop((listener, terminal));

    let mut given = channel::receive_descriptors(&socket)?.into_iter();
    let (mut socket, mut line) = (BufReader::new(socket), String::new());
    socket.read_line(&mut line)?;
    let Start { command: words, variables, is_terminal } = serde_json::from_str(&line)?;
    if is_terminal.contains(&true) {
        ioctl_tiocsctty(&own_side).context("cannot take the terminal")?;
    }
    let mut stream = |index: usize| {
        if is_terminal[index] { own_side.try_clone().ok() } else { given.next() }.context("a stream is missing")
    };
    let (input, output, errors) = (stream(0)?, stream(1)?, stream(2)?);
    let mut messages = File::from(errors.try_clone()?);
    let program = words.first().context("there is no command")?;
    let spawned = Command::new(program)
        .args(&words[1..])
        .env_clear()
        .envs(variables)
        .stdin(input)
        .stdout(output)
        .stderr(errors)
        .spawn();
    let child = match spawned {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            let is_missing = error.kind() == ErrorKind::NotFound;
            let hint = if is_missing { ". If it is installed, share it and its interpreter with --read" } else { "" };
            let _ = writeln!(messages, "moatgate: cannot run {} in the sandbox: {error}{hint}", program.display());
            return Ok(if is_missing { 127 } else { 126 });
        }
    };
    drop(messages);
    thread::spawn(move || pass_on_signals(socket, child));
    reap_until_end_of(child)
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
