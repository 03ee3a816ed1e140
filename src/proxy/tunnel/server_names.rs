//! Reading which site an untouched tunnel asks for, as its bytes go by.
//!
//! Nothing is held back. A server cannot act on a ClientHello or a request line before its last byte, and the name
//! is judged before that byte is passed on.

use memchr::memmem;
use rustls::server::Acceptor;

use super::sniff::{self, Protocol};
use crate::policy::ServerName;

/// A ClientHello may follow other messages, as with STARTTLS, or come a second time. It does so within this much.
const SEARCHED: usize = 128 << 10;
/// The record's type, version and length, and then the message's type.
const HELLO_PREFIX: usize = 6;

#[derive(Default)]
pub(super) struct ServerNames {
    /// The bytes that may still turn out to begin a ClientHello or a request.
    pending: Vec<u8>,
    /// Reads the ClientHello at the start of `pending`, with the number of bytes that it has had.
    hello: Option<(Box<Acceptor>, usize)>,
    is_past_start: bool,
    seen: usize,
}

impl ServerNames {
    /// The names that are complete with these bytes.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Vec<ServerName> {
        let mut names = Vec::new();
        if self.seen > SEARCHED && self.hello.is_none() {
            return names;
        }
        self.seen += bytes.len();
        self.pending.extend_from_slice(bytes);
        if !self.is_past_start && self.hello.is_none() {
            match sniff::protocol(&self.pending) {
                None => return names,
                Some(Protocol::Tls) => self.hello = Some(Default::default()),
                Some(Protocol::Http) => names.push(ServerName::Unknown),
                Some(Protocol::Other) => {}
            }
            self.is_past_start = self.hello.is_none();
        }
        while self.hello.is_some() || self.skip_to_hello() {
            let Some(name) = self.read_hello() else { break };
            // Other protocols' bytes can look like the start of a ClientHello, and many of their clients send no name.
            if !self.is_past_start || matches!(name, ServerName::Named(_)) {
                names.push(name);
            }
            (self.hello, self.is_past_start) = (None, true);
            self.pending.remove(0);
        }
        names
    }

    pub(super) fn held(&self) -> usize {
        2 * self.pending.len()
    }

    fn skip_to_hello(&mut self) -> bool {
        let is_hello = |start: &usize| self.pending.get(start + HELLO_PREFIX - 1) == Some(&1);
        let found = memmem::find_iter(&self.pending, &[0x16, 3]).find(is_hello);
        self.pending = self.pending[found.unwrap_or(self.pending.len().saturating_sub(HELLO_PREFIX - 1))..].to_vec();
        self.hello = found.map(|_| Default::default());
        found.is_some()
    }

    /// `None` while the ClientHello is incomplete. rustls bounds its size.
    fn read_hello(&mut self) -> Option<ServerName> {
        let (acceptor, offered) = self.hello.as_mut()?;
        while *offered < self.pending.len() {
            let Ok(length @ 1..) = acceptor.read_tls(&mut &self.pending[*offered..]) else {
                return Some(ServerName::Unknown);
            };
            *offered += length;
            match acceptor.accept() {
                Ok(None) => {}
                Ok(Some(accepted)) => {
                    return Some(match accepted.client_hello().server_name() {
                        Some(name) => name.parse().map_or(ServerName::Unknown, ServerName::Named),
                        None => ServerName::Absent,
                    });
                }
                Err(_) => return Some(ServerName::Unknown),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::{prelude::*, sample::select};

    use super::*;

    /// A ClientHello, in records of at most this size.
    fn hello(name: &'static str, record_size: usize) -> Vec<u8> {
        let builder =
            rustls::ClientConfig::builder_with_provider(crate::tls::provider()).with_safe_default_protocol_versions();
        let config = builder.unwrap().with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth();
        let mut whole = Vec::new();
        rustls::ClientConnection::new(Arc::new(config), name.try_into().unwrap())
            .unwrap()
            .write_tls(&mut whole)
            .unwrap();
        let record = |part: &[u8]| [&whole[..3], &(part.len() as u16).to_be_bytes(), part].concat();
        whole[5..].chunks(record_size).flat_map(record).collect()
    }

    fn names(bytes: &[u8], size: usize) -> Vec<ServerName> {
        let mut reader = ServerNames::default();
        bytes.chunks(size).flat_map(|chunk| reader.push(chunk)).collect()
    }

    #[test]
    fn an_opening_without_a_readable_name_says_so_and_other_protocols_say_nothing() {
        assert_eq!(names(&hello("127.0.0.1", 4000), 9), [ServerName::Absent]);
        assert_eq!(names(b"GET / HTTP/1.1\r\n", 1), [ServerName::Unknown]);
        assert_eq!(names(b"\x16\x03\x01\0\x04\x01\0\0\0", 1), [ServerName::Unknown]);
        assert_eq!(names(b"SSH-2.0\r\n\x16\x03\x01\0\x04\x01\0\0\0", 1), []);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, ..crate::seeded() })]

        #[test]
        fn a_name_is_found_however_it_is_framed_and_whatever_comes_first(
            before in select(vec![Vec::new(), b"STARTTLS\r\n".to_vec(), b"\0\0\0\x08\x04\xd2\x16/".to_vec(), hello("first.test", 4000)]),
            record_size in prop_oneof![4..40_usize, 40..3000_usize],
            read_size in prop_oneof![1..9_usize, 9..5000_usize],
        ) {
            let found = names(&[before, hello("Other.TEST", record_size)].concat(), read_size);
            prop_assert_eq!(found.last(), Some(&ServerName::Named("other.test".parse().unwrap())));
        }
    }
}
