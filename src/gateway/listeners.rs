//! The listening sockets: bound anew, or taken over from the gateway that this one replaces.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Context, Result};
use socket2::{Domain, Socket, Type};

use crate::{config::FixedSettings, control::ListenAddresses};

#[derive(Default)]
pub(super) struct Inherited {
    pub(super) proxy: Option<TcpListener>,
    pub(super) transparent: Option<TcpListener>,
    pub(super) admin: Option<TcpListener>,
}

pub(super) struct Listeners {
    pub(super) proxy: TcpListener,
    pub(super) transparent: Option<TcpListener>,
    pub(super) admin: TcpListener,
}

impl Listeners {
    pub(super) fn open(fixed: &FixedSettings, inherited: Inherited) -> Result<Self> {
        let open = |inherited: Option<TcpListener>, wanted: SocketAddr, key: &str| {
            let fits = |had: SocketAddr| had.ip() == wanted.ip() && [0, had.port()].contains(&wanted.port());
            match inherited.filter(|listener| listener.local_addr().is_ok_and(fits)) {
                Some(listener) => Ok(listener),
                None => listen(wanted, key, key == "proxy.transparent"),
            }
        };
        let open_transparent = |address| open(inherited.transparent, address, "proxy.transparent");
        Ok(Self {
            proxy: open(inherited.proxy, fixed.proxy, "proxy.listen")?,
            transparent: fixed.transparent.map(open_transparent).transpose()?,
            admin: open(inherited.admin, fixed.admin, "admin.listen")?,
        })
    }

    pub(super) fn addresses(&self) -> std::io::Result<ListenAddresses> {
        Ok(ListenAddresses {
            proxy: self.proxy.local_addr()?,
            transparent: self.transparent.as_ref().map(TcpListener::local_addr).transpose()?,
            admin: self.admin.local_addr()?,
        })
    }

    /// Second handles on the same sockets, for a successor.
    pub(super) fn to_inherit(&self) -> std::io::Result<Inherited> {
        Ok(Inherited {
            proxy: Some(self.proxy.try_clone()?),
            transparent: self.transparent.as_ref().map(TcpListener::try_clone).transpose()?,
            admin: Some(self.admin.try_clone()?),
        })
    }
}

fn listen(address: SocketAddr, key: &str, is_transparent: bool) -> Result<TcpListener> {
    let attempt = || {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        socket.set_reuse_address(true)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.bind(&address.into())?;
        // Only TPROXY needs this option, which takes CAP_NET_ADMIN. It is set after the bind, because it would let the
        // bind accept an address that is not this machine's.
        if is_transparent && let Err(error) = socket.set_ip_transparent_v4(true) {
            tracing::debug!(%error, "TPROXY is unavailable");
        }
        socket.listen(4096)?;
        std::io::Result::Ok(socket.into())
    };
    attempt().with_context(|| format!("cannot listen on {address} ({key})"))
}
