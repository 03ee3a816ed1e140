//! Copying between the person's terminal and the sandbox's. The command never holds the first, so it cannot type into it.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    os::fd::{AsFd, OwnedFd},
    thread::{self, JoinHandle},
};

use rustix::{
    process::getpgrp,
    termios::{self, OptionalActions, QueueSelector, Termios},
};

pub(super) fn standard_streams() -> io::Result<[OwnedFd; 3]> {
    Ok([
        io::stdin().as_fd().try_clone_to_owned()?,
        io::stdout().as_fd().try_clone_to_owned()?,
        io::stderr().as_fd().try_clone_to_owned()?,
    ])
}

/// Dropping it puts the person's terminal back as it was.
pub(super) struct Relay {
    outer: File,
    inner: File,
    /// Set while keys are passed on.
    usual: Option<Termios>,
    output: Option<JoinHandle<()>>,
}

impl Relay {
    /// `None` if no standard stream is a terminal.
    pub(super) fn start(inner: OwnedFd) -> io::Result<Option<Self>> {
        let Some(outer) = standard_streams()?.into_iter().rev().find(IsTerminal::is_terminal) else { return Ok(None) };
        let mut relay = Self { outer: outer.into(), inner: inner.into(), usual: None, output: None };
        let usual = termios::tcgetattr(&relay.outer)?;
        termios::tcsetattr(&relay.inner, OptionalActions::Now, &usual)?;
        relay.resize();
        // A job in the background would be stopped for reading the terminal.
        if io::stdin().is_terminal() && !termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != getpgrp()) {
            let mut raw = usual.clone();
            raw.make_raw();
            // The other programs of a pipeline write to the terminal too, and need their line ends translated.
            if !io::stdout().is_terminal() || !io::stderr().is_terminal() {
                raw.output_modes = usual.output_modes;
            }
            termios::tcsetattr(&relay.outer, OptionalActions::Now, &raw)?;
            relay.usual = Some(usual);
            let inner = relay.inner.try_clone()?;
            thread::spawn(move || copy(io::stdin(), inner));
        }
        let (inner, outer) = (relay.inner.try_clone()?, relay.outer.try_clone()?);
        relay.output = Some(thread::spawn(move || copy(inner, outer)));
        Ok(Some(relay))
    }

    pub(super) fn resize(&self) {
        if let Ok(size) = termios::tcgetwinsize(&self.outer) {
            let _ = termios::tcsetwinsize(&self.inner, size);
        }
    }

    /// Call it once the sandbox has ended, which ends its output.
    pub(super) fn finish(mut self) {
        let _ = self.output.take().map(JoinHandle::join);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(usual) = &self.usual {
            let _ = termios::tcsetattr(&self.outer, OptionalActions::Drain, usual);
            // The terminal's answers to the command's last queries must not reach the shell as typing.
            let _ = termios::tcflush(&self.outer, QueueSelector::IFlush);
        }
    }
}

/// It reads on after a failed write, or the command would block on a terminal that has gone.
fn copy(mut from: impl Read, mut to: File) {
    let mut buffer = [0; 16 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(length @ 1..) => drop(to.write_all(&buffer[..length])),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}
