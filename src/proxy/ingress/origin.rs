//! Where a connection really comes from, and where it was going.

use std::{io, net::SocketAddr};

use ppp::v2::{Addresses, Header};
use socket2::SockRef;
use tokio::{io::AsyncReadExt, net::TcpStream};

const FIXED_HEADER: usize = 16;

/// The source and destination in a load balancer's PROXY v2 header. `None` for its own health checks.
pub(super) async fn read_proxy_header(stream: &mut TcpStream) -> io::Result<Option<(SocketAddr, SocketAddr)>> {
    let invalid = || io::Error::new(io::ErrorKind::InvalidData, "expected a PROXY protocol v2 header");
    let mut bytes = vec![0; FIXED_HEADER];
    stream.read_exact(&mut bytes).await?;
    if !bytes.starts_with(ppp::v2::PROTOCOL_PREFIX) {
        return Err(invalid());
    }
    bytes.resize(FIXED_HEADER + usize::from(u16::from_be_bytes([bytes[14], bytes[15]])), 0);
    stream.read_exact(&mut bytes[FIXED_HEADER..]).await?;
    // Version 2's LOCAL command. Its family and addresses are to be ignored, whatever they are.
    if bytes[12] == 0x20 {
        return Ok(None);
    }
    let header = Header::try_from(&bytes[..]).map_err(|_| invalid())?;
    Ok(match header.addresses {
        Addresses::IPv4(ends) => Some((
            (ends.source_address, ends.source_port).into(),
            (ends.destination_address, ends.destination_port).into(),
        )),
        Addresses::IPv6(ends) => Some((
            (ends.source_address, ends.source_port).into(),
            (ends.destination_address, ends.destination_port).into(),
        )),
        Addresses::Unspecified | Addresses::Unix(_) => None,
    })
}

/// Where the client was connecting to. `None` if it dialled the gateway itself, as it does when DNS points there.
pub(super) fn original_destination(stream: &TcpStream, listener_port: u16) -> Option<SocketAddr> {
    let local = stream.local_addr().ok()?;
    let local = SocketAddr::new(local.ip().to_canonical(), local.port());
    match before_redirect(stream, local)
        .filter(|original| (original.ip(), original.port()) != (local.ip(), local.port()))
    {
        Some(original) => (original.ip() != local.ip()).then_some(original),
        // TPROXY leaves the destination as the socket's own address.
        None => (local.port() != listener_port).then_some(local),
    }
}

fn before_redirect(stream: &TcpStream, local: SocketAddr) -> Option<SocketAddr> {
    let socket = SockRef::from(stream);
    if local.is_ipv4() { socket.original_dst_v4() } else { socket.original_dst_v6() }.ok()?.as_socket()
}

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncWriteExt, net::TcpListener};

    use super::*;

    #[tokio::test]
    async fn a_local_headers_family_is_ignored() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        for family in [0x00, 0x11, 0xff] {
            let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            client.write_all(&[ppp::v2::PROTOCOL_PREFIX, &[0x20, family, 0, 0]].concat()).await.unwrap();
            assert_eq!(read_proxy_header(&mut listener.accept().await.unwrap().0).await.unwrap(), None);
        }
    }
}
