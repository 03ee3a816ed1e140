//! The bodies of one request or tunnel, and what the audit log, the metrics and the ledger will be told about it.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use http::{Method, StatusCode, uri::PathAndQuery};
use parking_lot::{Mutex, MutexGuard};

use super::flow::{Direction, Flow};
use crate::{
    audit::{Decision, Line, metrics::RequestLabels},
    credentials::random_hex,
    model::{Name, Target},
    policy::{Permit, Reason, Refusal, Ruling},
    proxy::client::ClientConnection,
    redact::{Redactor, without_base_url_token},
    services::{ErrorShape, Service},
    snapshot::Space,
    usage::{Charge, Ending, ExchangeUsage},
};

const LONGEST_LOGGED_PATH: usize = 2048;
const LONGEST_LOGGED_METHOD: usize = 32;

pub(crate) struct Record {
    pub(in crate::proxy) client: Arc<ClientConnection>,
    pub(crate) method: Method,
    pub(crate) up: Flow,
    pub(crate) down: Flow,
    number: u64,
    time: SystemTime,
    started: Instant,
    notes: Mutex<Notes>,
}

/// As much as the gateway has learned of who asked for what, and how it went. Nothing is decided on these.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) space: Option<Arc<Space>>,
    /// An existing space that the caller named, with credentials that were not accepted.
    pub(crate) claimed_space: Option<Name>,
    /// That space's team, if the credentials are or were its own.
    pub(crate) claimed_team: Option<Name>,
    pub(crate) target: Option<Target>,
    /// The request's path. A tunnel has none.
    pub(crate) path: Option<PathAndQuery>,
    /// The ID of the approval that the request was held for.
    pub(crate) approval: Option<Arc<str>>,
    /// The rule that the request was last held by.
    pub(crate) held_by: Option<Box<Ruling>>,
    /// The form of error that the client reads, where the request and not its host says so.
    pub(crate) error_shape: Option<ErrorShape>,
    /// `None` until the request is permitted, and again once it is refused.
    pub(crate) decision: Option<Decision>,
    pub(crate) was_sent: bool,
    /// The exchange's AI calls, until they are charged.
    pub(crate) usage: Option<Box<ExchangeUsage>>,
    charge: Option<Box<Charge>>,
    /// What access rules made of a refused request. An allowed one has that in its permit.
    ruling: Option<Box<Ruling>>,
    reason: Option<Reason>,
    status: Option<StatusCode>,
    until_answer: Option<Duration>,
    is_written: bool,
}

impl Record {
    pub(in crate::proxy) fn begin(client: Arc<ClientConnection>, method: &Method) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        client.requests_begun.fetch_add(1, Relaxed);
        Self {
            client,
            method: method.clone(),
            up: Flow::default(),
            down: Flow::default(),
            number: COUNT.fetch_add(1, Relaxed),
            time: SystemTime::now(),
            started: Instant::now(),
            notes: Mutex::default(),
        }
    }

    pub(crate) fn flow(&self, direction: Direction) -> &Flow {
        match direction {
            Direction::Up => &self.up,
            Direction::Down => &self.down,
        }
    }

    pub(crate) fn id(&self) -> String {
        static PROCESS: LazyLock<String> = LazyLock::new(random_hex::<6>);
        [&PROCESS, "-", itoa::Buffer::new().format(self.number)].concat()
    }

    pub(crate) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock()
    }

    pub(crate) fn note_destination(&self, target: &Target, path: Option<&PathAndQuery>) {
        let mut notes = self.notes();
        notes.target = Some(target.clone());
        notes.path = path.cloned();
    }

    pub(crate) fn note_answer(&self, status: StatusCode) {
        let mut notes = self.notes();
        notes.status = Some(status);
        notes.until_answer = Some(self.started.elapsed());
    }

    /// `status` is `None` where there is no HTTP to refuse in.
    pub(crate) fn note_refusal(&self, refusal: &Refusal, status: Option<StatusCode>) {
        let mut notes = self.notes();
        // Once a key may have been sent, the decision stays `Injected`, so that the audit log shows it.
        if !(notes.was_sent && notes.decision == Some(Decision::Injected)) {
            notes.decision = None;
        }
        notes.reason = Some(refusal.reason);
        notes.ruling.clone_from(&refusal.ruling);
        notes.status = status;
    }

    /// Notes why an exchange that was allowed ended early.
    pub(crate) fn note_cut(&self, refusal: &Refusal) {
        let mut notes = self.notes();
        if notes.reason.is_none() {
            notes.reason = Some(refusal.reason);
            notes.ruling.clone_from(&refusal.ruling);
        }
    }

    /// `None` if the exchange is not metered, or has been charged.
    pub(crate) fn with_usage<T>(&self, work: impl FnOnce(&mut ExchangeUsage) -> T) -> Option<T> {
        self.notes().usage.as_deref_mut().map(work)
    }

    /// Charges the exchange's AI calls, once.
    pub(super) fn charge(&self) {
        let mut notes = self.notes();
        let Some(usage) = notes.usage.take() else { return };
        let ending = match notes.reason {
            _ if !notes.was_sent => Ending::NeverSent,
            Some(Reason::UpstreamFailed) => Ending::UpstreamFailed,
            None if self.down.is_finished() => Ending::Complete,
            _ if self.down.has_failed() => Ending::UpstreamFailed,
            _ => Ending::Cut,
        };
        notes.charge = usage.finish(ending).map(Box::new);
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.notes().status.is_some()
    }

    pub(crate) fn leave_out_of_audit(&self) {
        self.notes().is_written = true;
    }

    /// Writes the line and counts the request, once.
    pub(super) fn write(&self, permit: Option<&Permit>) {
        let mut notes = self.notes();
        if std::mem::replace(&mut notes.is_written, true) {
            return;
        }
        let Notes { reason, status, until_answer, .. } = *notes;
        let (decision, charge) = (notes.decision.unwrap_or(Decision::Refused), notes.charge.as_deref());
        let (bytes_up, bytes_down) = (self.up.bytes(), self.down.bytes());
        let (space, target, service) = (notes.space.as_ref(), notes.target.as_ref(), notes.service(permit));
        let version = space.map(|space| &space.version);
        let path = notes.path.as_ref().map(|path| without_base_url_token(path.path()));
        // A program whose credentials are stale still holds its space's hidden values.
        let claimed = notes.claimed_space.as_ref().and_then(|name| self.client.proxy.live.current().spaces.named(name));
        let hidden = space.or(claimed.as_ref()).map(|space| space.version.hidden_values());
        let whole_path = notes.path.as_ref().map_or("", PathAndQuery::path);
        let redactor = target.map(|target| Redactor::new(target.host(), whole_path, hidden));
        let redacted = |text| Some(redactor.as_ref()?.path(text));
        // A client that leaves while it is held gets no refusal, so its reason is worked out here.
        let held_by = notes.held_by.as_deref().filter(|_| permit.is_none() && reason.is_none());
        let unstated = || permit.map_or(held_by.map(|_| Reason::ApprovalPending), Permit::would_be_refused_for);
        let reason = reason.or_else(unstated).map(Reason::code);
        let ruling = notes.ruling.as_deref().or(held_by).or_else(|| permit?.ruling());
        if let (Decision::Injected, Some(space), Some(permit)) = (decision, space, permit) {
            note_key_use(space, permit, status, reason);
        }
        let labels = RequestLabels {
            service: service.map_or("none", |service| service.label()),
            decision: decision.word(),
            reason: reason.unwrap_or("none"),
        };
        let proxy = &self.client.proxy;
        proxy.metrics.count_request(&labels, until_answer, [bytes_up, bytes_down]);
        if let Some(charge) = charge {
            proxy.metrics.count_usage(
                labels.service,
                [charge.tokens.input(), charge.tokens.output()],
                charge.cost.unwrap_or_default(),
            );
        }
        if space.is_none() && !proxy.unidentified_lines.admits(self.client.peer.ip()) {
            return;
        }
        let environment = version.map(|version| version.environment());
        proxy.audit.record_traffic(
            &Line {
                time: self.time,
                request_id: &self.id(),
                peer: self.client.peer.ip().to_canonical(),
                space: space.map(|space| &*space.identity.name),
                claimed_space: notes.claimed_space.as_deref(),
                claimed_team: notes.claimed_team.as_deref(),
                team: version.map(|version| &*version.team),
                environment: environment.as_deref(),
                filed_as: version
                    .map(|version| &*version.filed_as)
                    .filter(|name| Some(*name) != environment.as_deref()),
                version: version.map(|version| version.number),
                method: shortened(self.method.as_str(), LONGEST_LOGGED_METHOD),
                host: target.map(Target::host),
                port: target.map(|target| target.endpoint.port),
                path: path.and_then(redacted).as_ref().map(|path| shortened(path, LONGEST_LOGGED_PATH)),
                service: service.map(|service| &*service.name),
                decision: decision.word(),
                reason,
                status: status.map(|status| status.as_u16()),
                bytes_up,
                bytes_down,
                duration_ms: self.started.elapsed().as_millis() as u64,
                complete: self.down.is_finished(),
                operation: ruling.and_then(|ruling| redacted(&ruling.operation)).as_deref(),
                rule: ruling.map(Ruling::rule),
                approval: notes.approval.as_ref().or_else(|| permit?.approval()).map(|id| &**id),
                charge,
            },
            permit,
            |weight, bytes| {
                space.is_none_or(|space| {
                    proxy.space_lines.admits(&space.version.team, &space.identity.name, weight, bytes)
                })
            },
        );
    }
}

/// A record that never became an [`Exchange`](super::Exchange) has no permit and nothing to charge.
impl Drop for Record {
    fn drop(&mut self) {
        self.client.requests_ended.fetch_add(1, Relaxed);
        self.write(None);
        self.up.discard();
    }
}

fn note_key_use(space: &Space, permit: &Permit, status: Option<StatusCode>, reason: Option<&str>) {
    let Some(health) = permit.key().and_then(|(key, _)| space.version.keyring.health(&key.id)) else { return };
    // For git, the gateway has replaced the vendor's 401 with a refusal.
    let is_rejected = status == Some(StatusCode::UNAUTHORIZED) || reason == Some(Reason::CredentialUnavailable.code());
    let is_accepted = status.is_some_and(|status| status.is_success());
    health.note_reply((is_rejected || is_accepted).then_some(!is_rejected));
}

impl Notes {
    fn service<'a>(&'a self, permit: Option<&'a Permit>) -> Option<&'a Arc<Service>> {
        if let Some(permit) = permit {
            return permit.service();
        }
        let path = self.path.as_ref().map_or("", PathAndQuery::path);
        self.space.as_ref()?.version.grant.service_at(self.target.as_ref()?, path)
    }
}

fn shortened(text: &str, longest: usize) -> &str {
    &text[..text.floor_char_boundary(longest)]
}
