//! One request or tunnel from its first byte to its audit line.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc, LazyLock, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    task::Poll,
    time::{Duration, Instant, SystemTime},
};

use http::{Method, StatusCode, uri::PathAndQuery};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::{
    ClientConnection,
    admit::{self, IdentifiedBy},
    body::Flow,
    limits::{Quota, Reservation},
};
use crate::{
    audit::{Decision, Line},
    credentials::random_hex,
    metrics,
    model::Target,
    policy::{Permit, Reason, Refusal},
    services::ErrorShape,
    snapshot::{Limits, Reading, Snapshot, Space, Watch, Watcher},
    upstream::{Failure, Route, UpstreamAddress},
};

const LONGEST_LOGGED_PATH: usize = 2048;

pub(super) struct Exchange {
    pub(super) client: Arc<ClientConnection>,
    pub(super) up: Flow,
    pub(super) down: Flow,
    number: u64,
    time: SystemTime,
    started: Instant,
    pub(super) method: Method,
    space: OnceLock<(Arc<Space>, IdentifiedBy)>,
    destination: OnceLock<(Target, Option<PathAndQuery>)>,
    permit: OnceLock<Permit>,
    /// Set just before anything is sent.
    address: Mutex<Option<UpstreamAddress>>,
    share: OnceLock<Reservation>,
    /// Where the request itself, and not its host, says which form of error its client reads.
    pub(super) error_shape: OnceLock<ErrorShape>,
    watch: OnceLock<Watch>,
    cut: SetOnce<Refusal>,
    outcome: Mutex<Outcome>,
    until_answer: OnceLock<Duration>,
    audited: AtomicBool,
    has_own_key: AtomicBool,
}

#[derive(Clone, Copy)]
struct Outcome {
    decision: Decision,
    reason: Option<Reason>,
    status: Option<StatusCode>,
}

impl Exchange {
    pub(super) fn begin(client: Arc<ClientConnection>, method: &Method) -> Arc<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        client.begun.fetch_add(1, Relaxed);
        Arc::new(Self {
            client,
            up: Flow::default(),
            down: Flow::default(),
            number: COUNT.fetch_add(1, Relaxed),
            time: SystemTime::now(),
            started: Instant::now(),
            method: method.clone(),
            space: OnceLock::new(),
            destination: OnceLock::new(),
            permit: OnceLock::new(),
            address: Mutex::new(None),
            share: OnceLock::new(),
            error_shape: OnceLock::new(),
            watch: OnceLock::new(),
            cut: SetOnce::new(),
            outcome: Mutex::new(Outcome { decision: Decision::Refused, reason: None, status: None }),
            until_answer: OnceLock::new(),
            has_own_key: AtomicBool::new(false),
            audited: AtomicBool::new(false),
        })
    }

    pub(super) fn belongs_to(&self, space: Arc<Space>, proof: IdentifiedBy) -> &Arc<Space> {
        &self.space.get_or_init(|| (space, proof)).0
    }

    pub(super) fn proof(&self) -> IdentifiedBy {
        self.space.get().map_or(IdentifiedBy::Address, |(_, proof)| *proof)
    }

    pub(super) fn aim_at(&self, target: Target, path: Option<PathAndQuery>) -> &Target {
        &self.destination.get_or_init(|| (target, path)).0
    }

    pub(super) fn space(&self) -> Option<&Space> {
        self.space.get().map(|(space, _)| &**space)
    }

    pub(super) fn shared_space(&self) -> Arc<Space> {
        self.space.get().expect("admission settles it before any later stage runs").0.clone()
    }

    /// The target and the path, which a tunnel does not have.
    pub(super) fn destination(&self) -> Option<(&Target, Option<&str>)> {
        self.destination.get().map(|(target, path)| (target, path.as_ref().map(PathAndQuery::path)))
    }

    pub(super) fn admitted(&self) -> (&Space, &Target) {
        let target = self.destination().map(|(target, _)| target);
        self.space().zip(target).expect("admission settles both before any later stage runs")
    }

    pub(super) fn count_against_space(&self, limits: &Limits) -> Result<&Arc<Quota>, Refusal> {
        let share = self.client.slot.claim(&self.admitted().0.identity, limits)?.start_request(limits)?;
        Ok(&self.share.get_or_init(|| share).quota)
    }

    pub(super) fn quota(&self) -> &Arc<Quota> {
        &self.share.get().expect("admission counts the request before any later stage runs").quota
    }

    /// From here on, a change that takes the permit away cuts the exchange.
    pub(super) fn permit(self: &Arc<Self>, permit: Permit, decision: Decision, reading: &Reading) -> &Permit {
        let permit = self.permit.get_or_init(|| permit);
        self.decided(decision);
        self.watch.get_or_init(|| self.client.proxy.live.watch(&self.admitted().0.identity.name, self, reading));
        permit
    }

    pub(super) fn permitted(&self) -> Option<&Permit> {
        self.permit.get()
    }

    pub(super) fn decided(&self, decision: Decision) {
        self.outcome.lock().decision = decision;
    }

    /// A WebSocket has sent a key that is not its placeholder, which the rules may not allow.
    pub(super) fn showed_own_key(&self) -> Result<(), Refusal> {
        self.has_own_key.store(true, Relaxed);
        self.check(&self.client.proxy.live.snapshot())
    }

    /// Checks the address against the current rules, which may have changed while it was dialled.
    pub(super) fn connected_to(&self, address: UpstreamAddress) -> Result<(), Refusal> {
        *self.address.lock() = Some(address);
        self.check_address(&self.client.proxy.live.snapshot())
    }

    pub(super) async fn unless_cut<T>(&self, work: impl Future<Output = T>) -> Result<T, Refusal> {
        let (mut work, mut cut) = (pin!(work), pin!(self.cut.wait()));
        poll_fn(|context| {
            // Most work is ready at once, and then there is no need to queue for the cut.
            if self.cut.get().is_none()
                && let Poll::Ready(done) = work.as_mut().poll(context)
            {
                return Poll::Ready(self.cut.get().map_or(Ok(done), |refusal| Err(refusal.clone())));
            }
            cut.as_mut().poll(context).map(|refusal| Err(refusal.clone()))
        })
        .await
    }

    pub(super) fn answered(&self, status: StatusCode) {
        self.outcome.lock().status = Some(status);
        self.until_answer.get_or_init(|| self.started.elapsed());
    }

    pub(super) fn refused(&self, reason: Reason, status: StatusCode, body_length: usize) {
        let mut outcome = self.outcome.lock();
        // Once a key may have left, the audit log keeps saying so.
        let was_sent = self.address.lock().is_some();
        let decision =
            if was_sent && outcome.decision == Decision::Injected { outcome.decision } else { Decision::Refused };
        *outcome = Outcome { decision, reason: Some(reason), status: Some(status) };
        self.down.count(body_length);
        self.down.finish();
    }

    pub(super) fn failed(&self, reason: Reason) {
        self.outcome.lock().reason = Some(reason);
    }

    /// Refused where there is no HTTP to say so in.
    pub(super) fn dropped(&self, reason: Reason) {
        *self.outcome.lock() = Outcome { decision: Decision::Refused, reason: Some(reason), status: None };
    }

    pub(super) fn leave_out_of_audit(&self) {
        self.audited.store(true, Relaxed);
    }

    pub(super) fn id(&self) -> String {
        static PROCESS: LazyLock<String> = LazyLock::new(random_hex::<6>);
        [&PROCESS, "-", itoa::Buffer::new().format(self.number)].concat()
    }

    fn check(&self, snapshot: &Snapshot) -> Result<(), Refusal> {
        let (space, _) = self.admitted();
        let space = admit::as_it_is_now(snapshot, &space.identity, self.proof(), self.client.peer.ip())?;
        match self.permit.get() {
            Some(permit) if self.has_own_key.load(Relaxed) => permit.with_own_key().recheck(&space.version.grant)?,
            Some(permit) => permit.recheck(&space.version.grant)?,
            None => {}
        }
        self.check_address(snapshot)
    }

    fn check_address(&self, snapshot: &Snapshot) -> Result<(), Refusal> {
        let (Some(address), Some(permit)) = (*self.address.lock(), self.permit.get()) else { return Ok(()) };
        let route = Route { may_be_private: permit.may_be_private(), ..Route::keyless(self.admitted().1.clone()) };
        match snapshot.upstream.allows(&route, address) {
            true => Ok(()),
            false => Err(super::failure::upstream_failure(&route.target, &Failure::PrivateAddress)),
        }
    }

    fn audit(&self) {
        if self.audited.swap(true, Relaxed) {
            return;
        }
        let Outcome { decision, reason, status } = *self.outcome.lock();
        let (space, destination) = (self.space(), self.destination());
        let version = space.map(|space| &space.version);
        let service = match (self.permit.get(), version, destination) {
            (Some(permit), ..) => permit.service(),
            (None, Some(version), Some((target, path))) => version.grant.service_at(target, path.unwrap_or_default()),
            _ => None,
        };
        let path = destination.and_then(|(_, path)| path).map(super::base_url::without_base_url_token);
        let reason = reason.or_else(|| self.permit.get()?.would_be_refused_for()).map(Reason::code);
        let labels = metrics::RequestLabels {
            service: service.map_or("none", |service| service.label()),
            decision: decision.word(),
            reason: reason.unwrap_or("none"),
        };
        self.client.proxy.metrics.count_request(
            &labels,
            self.until_answer.get().copied(),
            [self.up.bytes(), self.down.bytes()],
        );
        self.client.proxy.audit.record_traffic(&Line {
            time: self.time,
            request_id: &self.id(),
            peer: self.client.peer.ip().to_canonical(),
            space: space.map(|space| &*space.identity.name),
            team: version.map(|version| &*version.team),
            environment: version.map(|version| &*version.environment),
            version: version.map(|version| version.number),
            method: self.method.as_str().get(..32).unwrap_or(self.method.as_str()),
            host: destination.map(|(target, _)| target.host()),
            port: destination.map(|(target, _)| target.endpoint.port),
            path: path.map(|path| &path[..path.floor_char_boundary(LONGEST_LOGGED_PATH)]),
            service: service.map(|service| &*service.name),
            decision: decision.word(),
            reason,
            status: status.map(|status| status.as_u16()),
            bytes_up: self.up.bytes(),
            bytes_down: self.down.bytes(),
            duration_ms: self.started.elapsed().as_millis() as u64,
            complete: self.down.is_finished(),
        });
    }
}

impl Watcher for Exchange {
    fn end_if_revoked(&self, snapshot: &Snapshot) -> bool {
        self.check(snapshot).is_err_and(|refusal| self.cut(refusal))
    }
}

impl Exchange {
    /// False if it had ended already.
    pub(super) fn cut(&self, refusal: Refusal) -> bool {
        let reason = refusal.reason;
        if self.up.is_finished() && self.down.is_finished() || self.cut.set(refusal).is_err() {
            return false;
        }
        let is_answered = {
            let mut outcome = self.outcome.lock();
            outcome.reason.get_or_insert(reason);
            outcome.status.is_some()
        };
        self.up.discard();
        self.down.abort();
        // A client that has stopped reading must not delay the line. One still waiting gets a refusal first.
        if is_answered {
            self.audit();
        }
        true
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.client.ended.fetch_add(1, Relaxed);
        self.up.discard();
        self.audit();
    }
}
