//! Reading which site an untouched tunnel asks for, as its bytes go by.
//!
//! Nothing is held back. A server cannot act on a ClientHello or a request line before its last byte, and the name
//! is judged before that byte is passed on.

use memchr::memmem;
use rustls::server::Acceptor;

use super::sniff::{self, Protocol};
use crate::policy::ServerName;

/// The record's type, version and length, and then the message's type.
const HELLO_PREFIX: usize = 6;
/// How many ClientHellos may seem to begin inside each other, or in one read. More than that is no accident.
const MOST_HELLOS: usize = 32;

/// A ClientHello may follow other messages, as with STARTTLS, or come a second time, so the search never ends.
#[derive(Default)]
pub(super) struct ServerNames {
    /// The bytes that may still turn out to begin a ClientHello or a request.
    pending: Vec<u8>,
    /// Each place where a ClientHello seems to begin is read on its own, so that a false one hides no other.
    hellos: Vec<Hello>,
    is_past_start: bool,
    has_given_up: bool,
}

impl ServerNames {
    /// The names that are complete with these bytes.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Vec<ServerName> {
        let mut names = Vec::new();
        if self.has_given_up {
            return names;
        }
        self.hellos.retain_mut(|hello| hello.read(bytes, &mut names));
        let window = [&self.pending, bytes].concat();
        if !self.is_past_start {
            match sniff::protocol(&window) {
                None => {
                    self.pending = window;
                    return names;
                }
                Some(Protocol::Tls) => self.begin_hello(&window, true, &mut names),
                Some(Protocol::Http) => names.push(ServerName::Unknown),
                Some(Protocol::Other) => {}
            }
            self.is_past_start = true;
        }
        let is_hello = |start: &usize| window.get(start + HELLO_PREFIX - 1) == Some(&1);
        for (count, start) in memmem::find_iter(&window, &[0x16, 3]).filter(is_hello).enumerate() {
            if count.max(self.hellos.len()) >= MOST_HELLOS {
                *self = Self { has_given_up: true, ..Self::default() };
                names.push(ServerName::Unknown);
                return names;
            }
            self.begin_hello(&window[start..], false, &mut names);
        }
        self.pending = window[window.len().saturating_sub(HELLO_PREFIX - 1)..].to_vec();
        names
    }

    pub(super) fn held(&self) -> usize {
        self.pending.len() + self.hellos.iter().map(|hello| 2 * hello.length).sum::<usize>()
    }

    fn begin_hello(&mut self, bytes: &[u8], opens_tunnel: bool, names: &mut Vec<ServerName>) {
        let mut hello = Hello { acceptor: Acceptor::default(), length: 0, opens_tunnel };
        if hello.read(bytes, names) {
            self.hellos.push(hello);
        }
    }
}

struct Hello {
    /// rustls bounds the size of what this holds.
    acceptor: Acceptor,
    length: usize,
    opens_tunnel: bool,
}

impl Hello {
    /// True while the ClientHello is incomplete.
    fn read(&mut self, bytes: &[u8], names: &mut Vec<ServerName>) -> bool {
        self.length += bytes.len();
        let Some(name) = self.name_after(bytes) else { return true };
        // Other protocols' bytes can look like the start of a ClientHello, and many of their clients send no name.
        if self.opens_tunnel || matches!(name, ServerName::Named(_)) {
            names.push(name);
        }
        false
    }

    fn name_after(&mut self, mut bytes: &[u8]) -> Option<ServerName> {
        while !bytes.is_empty() {
            let Ok(1..) = self.acceptor.read_tls(&mut bytes) else { return Some(ServerName::Unknown) };
            match self.acceptor.accept() {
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
        assert_eq!(names(&b"NOOP \x16\x03\x01\x3f\0\x01\r\n".repeat(99), 7), [ServerName::Unknown]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, ..crate::seeded() })]

        #[test]
        fn a_name_is_found_however_it_is_framed_and_whatever_comes_first(
            before in select(vec![Vec::new(), b"STARTTLS\r\n".to_vec(), b"\0\0\0\x08\x04\xd2\x16/".to_vec(), hello("first.test", 4000),
                b"NOOP \x16\x03\x01\x3f\0\x01\r\n".to_vec(), b"NOOP\r\n".repeat(23_000)]),
            record_size in prop_oneof![4..40_usize, 40..3000_usize],
            read_size in prop_oneof![1..9_usize, 9..5000_usize],
        ) {
            let found = names(&[before, hello("Other.TEST", record_size)].concat(), read_size);
            prop_assert_eq!(found.last(), Some(&ServerName::Named("other.test".parse().unwrap())));
        }
    }
}
