//! Counting the admin port's connections, so that peers without a token cannot crowd out those with one.

use std::{net::IpAddr, sync::Arc};

use futures_util::future::AbortHandle;
use parking_lot::Mutex;

use crate::unidentified::{ConnectionId, UnidentifiedConnections};

#[derive(Clone, Default)]
pub(super) struct Connections(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    unidentified: UnidentifiedConnections,
    identified: usize,
}

/// One open connection. Each of its requests carries this as an extension.
pub(super) struct Connection {
    all: Connections,
    /// The connection's entry among the unidentified ones. `None` once its caller is identified.
    id: Mutex<Option<ConnectionId>>,
}

impl Connections {
    /// `closer` ends the connection if it must make room. `None` if identified callers fill the port.
    pub(super) fn admit(&self, peer: IpAddr, closer: AbortHandle, limit: usize) -> Option<Arc<Connection>> {
        let mut counts = self.0.lock();
        if counts.identified + counts.unidentified.count() >= limit {
            counts.unidentified.make_room()?;
        }
        let id = counts.unidentified.insert(peer, closer);
        Some(Arc::new(Connection { all: self.clone(), id: Mutex::new(Some(id)) }))
    }
}

impl Connection {
    /// A person or the operator has shown a valid token, so the connection will not be closed to make room.
    pub(super) fn note_identified(&self) {
        if let Some(id) = self.id.lock().take() {
            let mut counts = self.all.0.lock();
            counts.unidentified.remove(id);
            counts.identified += 1;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut counts = self.all.0.lock();
        match *self.id.get_mut() {
            Some(id) => drop(counts.unidentified.remove(id)),
            None => counts.identified -= 1,
        }
    }
}
