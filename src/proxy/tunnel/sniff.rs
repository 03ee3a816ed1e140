//! Telling from a connection's first bytes what it speaks, without using them up.
//!
//! hyper-util's detection would not serve here: it tells only HTTP/1 from HTTP/2, and waits for the client to speak.

use std::{io, time::Duration};

use rustls::server::Acceptor;
use tokio::io::AsyncRead;

use crate::{model::Host, net::ReadAhead};

const TLS_HANDSHAKE_RECORD: u8 = 0x16;
/// A client that is silent this long is taken to be waiting for the server, as with SMTP and MySQL.
const SERVER_FIRST_AFTER: Duration = Duration::from_millis(300);
/// A first line that is not over by then counts as HTTP, which has its own limit.
const LONGEST_LINE: usize = 4096;

#[derive(Debug, PartialEq)]
pub(crate) enum Protocol {
    Tls,
    Http,
    Other,
}

/// The protocol that a connection's first bytes show. `None` if it is too early to say.
pub(crate) fn protocol(start: &[u8]) -> Option<Protocol> {
    let start = &start[..start.len().min(LONGEST_LINE)];
    if *start.first()? == TLS_HANDSHAKE_RECORD {
        return Some(Protocol::Tls);
    }
    let text = start.trim_ascii_start();
    let line = text.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let method = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    if !method.iter().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte)) {
        return Some(Protocol::Other);
    }
    if line.len() == text.len() {
        return (start.len() == LONGEST_LINE).then_some(Protocol::Http);
    }
    let is_http = line.windows(7).any(|word| word.eq_ignore_ascii_case(b"HTTP/1."));
    Some(if is_http { Protocol::Http } else { Protocol::Other })
}

impl<S: AsyncRead + Unpin> ReadAhead<S> {
    /// Where only HTTP(S) is expected, a silent client is waited for, and nothing counts as another protocol.
    pub(crate) async fn protocol(&mut self, expects_http: bool) -> io::Result<Protocol> {
        loop {
            match protocol(self.peeked()) {
                Some(Protocol::Tls) => return Ok(Protocol::Tls),
                _ if expects_http && !self.peeked().is_empty() => return Ok(Protocol::Http),
                Some(protocol) => return Ok(protocol),
                None if expects_http => self.peek_more().await?,
                None => match tokio::time::timeout(SERVER_FIRST_AFTER, self.peek_more()).await {
                    Ok(Ok(())) => {}
                    _ => return Ok(Protocol::Other),
                },
            }
        }
    }

    /// Waits for the client to speak, however long that takes. `None` if what it says could still be anything.
    pub(crate) async fn first_protocol(&mut self) -> Option<Protocol> {
        if self.peeked().is_empty() {
            self.peek_more().await.ok()?;
        }
        protocol(self.peeked())
    }

    /// The name in the ClientHello, however many packets and records that is split over. rustls bounds its size.
    pub(crate) async fn server_name(&mut self) -> io::Result<Option<Host>> {
        let (mut acceptor, mut offered) = (Acceptor::default(), 0);
        loop {
            if offered == self.peeked().len() {
                self.peek_more().await?;
            }
            offered += match acceptor.read_tls(&mut &self.peeked()[offered..]) {
                Ok(length @ 1..) => length,
                _ => return Ok(None),
            };
            match acceptor.accept() {
                Ok(None) => {}
                Ok(Some(accepted)) => {
                    return Ok(accepted.client_hello().server_name().and_then(|name| name.parse().ok()));
                }
                Err(_) => return Ok(None),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_line_counts_as_http() {
        for (start, expected) in [
            ("GET / HTTP/1.1\r\n", Some(Protocol::Http)),
            ("\r\nget\t/ http/1.0\n", Some(Protocol::Http)),
            ("GET / HT", None),
            ("GET key\r\n", Some(Protocol::Other)),
            ("SSH-2.0", Some(Protocol::Other)),
            ("PRI * HTTP/2.0\r\n", Some(Protocol::Other)),
            ("\0\0\0\x08", Some(Protocol::Other)),
        ] {
            assert_eq!(protocol(start.as_bytes()), expected, "{start:?}");
        }
    }
}
