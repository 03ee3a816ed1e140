//! What `run` and `init` say to each other: first descriptors and the start, and then one byte for each signal.

use std::{
    ffi::OsString,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

/// The sandbox's folder for what `run` gives it.
pub(super) const FOLDER: &str = "/run/moatgate";
pub(super) const SOCKET: &str = "socket";
pub(super) const INIT: &str = "/run/moatgate-init";
pub(crate) const PROXY_PORT: u16 = 31280;

/// It goes over the socket, because arguments are public, and a variable such as `LD_PRELOAD` would act on bubblewrap.
#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) command: Vec<OsString>,
    pub(super) variables: Vec<(OsString, OsString)>,
    /// Which of the three standard streams are the terminal. The others come as descriptors, in order.
    pub(super) is_terminal: [bool; 3],
}

pub(super) fn send_descriptors(socket: &UnixStream, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut attached = SendAncillaryBuffer::new(&mut room);
    if !descriptors.is_empty() {
        attached.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    Ok(sendmsg(socket, &[IoSlice::new(&[0])], &mut attached, SendFlags::NOSIGNAL).map(drop)?)
}

pub(super) fn receive_descriptors(socket: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut attached = RecvAncillaryBuffer::new(&mut room);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::CMSG_CLOEXEC)?;
    let Some(RecvAncillaryMessage::ScmRights(descriptors)) = attached.drain().next() else { return Ok(Vec::new()) };
    Ok(descriptors.collect())
}
