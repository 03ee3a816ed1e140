//! A request or tunnel of a known space. It is judged again on every change to that space, and may be cut.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, Weak},
    task::Poll,
};

use http::{StatusCode, request::Parts};
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};

use super::Record;
use crate::{
    audit::Decision,
    model::Target,
    policy::{Content, Halt, Permit, Reason, Refusal, RequestView, ServerName},
    proxy::{
        client::Caller,
        failure::upstream_failure,
        limits::{Quota, Reservation, Resource},
        state::Proxy,
    },
    snapshot::{Limits, Snapshot, Space, Watch, Watcher},
    upstream::{Failure, Route, UpstreamAddress},
};

pub(crate) struct Exchange {
    pub(crate) record: Record,
    pub(crate) target: Target,
    claim: Claim,
    state: Mutex<DecisionState>,
    cut: SetOnce<Refusal>,
    /// Wakes a request that is held for a person.
    changed: Notify,
    _watch: Watch,
}

/// A request's share of its space's limits.
pub(crate) struct Claim {
    caller: Caller,
    open_request: Reservation,
    /// The memory reserved for the request's head.
    memory: Reservation,
}

impl Claim {
    pub(in crate::proxy) fn new(
        record: &Record,
        caller: Caller,
        head_size: usize,
        limits: &Limits,
    ) -> Result<Self, Refusal> {
        let open_request = record.client.slot.claim(&caller.identity, limits)?.start_request(limits)?;
        let memory = open_request.quota.take(Resource::Memory, head_size, limits)?;
        Ok(Self { caller, open_request, memory })
    }
}

/// What a change to the space is judged against.
enum DecisionState {
    Undecided,
    AwaitingBody(Arc<Parts>),
    Permitted {
        permit: Arc<Permit>,
        /// Set just before anything is sent there.
        address: Option<UpstreamAddress>,
        /// The memory reserved for the permit, which also bounds the work of checking the space's requests again.
        _memory: Option<Reservation>,
    },
}

impl Exchange {
    /// Starts to watch the request.
    pub(crate) fn begin(record: Record, claim: Claim, target: Target) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            _watch: record.client.proxy.live.watch(&claim.caller.identity.name, this.clone()),
            record,
            target,
            claim,
            state: Mutex::new(DecisionState::Undecided),
            cut: SetOnce::new(),
            changed: Notify::new(),
        })
    }

    /// Charges the exchange and logs it. Call it when the last of the answer is handed over, so that a client
    /// which has its answer finds the call charged. An upload that is still under way is logged when it ends.
    pub(crate) fn end(&self) {
        self.record.charge();
        if !self.record.up.is_open() {
            self.record.write(self.permit().as_deref());
        }
    }

    pub(crate) fn proxy(&self) -> &Arc<Proxy> {
        &self.record.client.proxy
    }

    pub(crate) fn quota(&self) -> &Arc<Quota> {
        &self.claim.open_request.quota
    }

    /// The space's memory, from which to reserve more.
    pub(crate) fn memory(&self) -> &Reservation {
        &self.claim.memory
    }

    pub(crate) fn limits(&self) -> Limits {
        self.proxy().live.current().limits
    }

    /// The caller's space on the newest snapshot. The audit line will name the version that it runs.
    pub(crate) fn space_now(&self) -> Result<Arc<Space>, Refusal> {
        let space = self.claim.caller.space_in(&self.proxy().live.current())?;
        self.record.notes().space = Some(space.clone());
        Ok(space)
    }

    /// Ends once the caller's space is no longer this one.
    pub(super) async fn until_changed(&self, space: &Arc<Space>) {
        while self.space_now().is_ok_and(|newest| Arc::ptr_eq(&newest, space)) {
            self.changed.notified().await;
        }
    }

    /// Notes that the body is awaited. From here on, a change cuts the request if no body could make it allowed.
    /// `space` is the one that has found the head not to be refused.
    pub(crate) fn await_body(&self, head: Arc<Parts>, space: &Arc<Space>) -> Result<(), Refusal> {
        // The head is stored before the snapshot is read, so either this check or the publisher's sees a change.
        *self.state.lock() = DecisionState::AwaitingBody(head);
        if Arc::ptr_eq(&self.space_now()?, space) { Ok(()) } else { self.check(&self.proxy().live.current()) }
    }

    /// From here on, a change that takes the permit away cuts the request. `space` is the one that the permit was
    /// decided on, and the result is the newest.
    pub(crate) fn hold_permit(&self, permit: &Arc<Permit>, space: &Arc<Space>) -> Result<Arc<Space>, Refusal> {
        let _memory = if permit.size() > 0 { Some(self.memory().another(permit.size())?) } else { None };
        // The permit is stored before the snapshot is read, so either this check or the publisher's sees a change.
        *self.state.lock() = DecisionState::Permitted { permit: permit.clone(), address: None, _memory };
        let newest = self.space_now()?;
        if !Arc::ptr_eq(&newest, space) {
            newest.recheck(permit).map_err(Halt::into_refusal)?;
        }
        self.check_not_stale(permit)?;
        let decision = Decision::under(permit);
        tracing::debug!(decision = decision.word(), "permitted");
        self.record.notes().decision = Some(decision);
        Ok(newest)
    }

    /// Notes that a WebSocket has sent a key other than its placeholder, and checks that the rules allow it.
    pub(crate) fn note_own_key(&self) -> Result<(), Refusal> {
        self.amend_permit(Permit::with_own_key)
    }

    /// A tunnel has asked its server for a site, which the rules may not allow.
    pub(crate) fn note_server_name(&self, name: ServerName) -> Result<(), Refusal> {
        self.amend_permit(|permit| permit.with_server_name(name))
    }

    pub(crate) fn permit(&self) -> Option<Arc<Permit>> {
        if let DecisionState::Permitted { permit, .. } = &*self.state.lock() { Some(permit.clone()) } else { None }
    }

    pub(crate) fn amend_permit(&self, amend: impl FnOnce(&Permit) -> Permit) -> Result<(), Refusal> {
        if let DecisionState::Permitted { permit, .. } = &mut *self.state.lock() {
            *permit = Arc::new(amend(permit));
        }
        self.check(&self.proxy().live.current())
    }

    /// Checks the address against the current rules, which may have changed while it was dialled.
    pub(crate) fn note_connected(&self, to: UpstreamAddress) -> Result<(), Refusal> {
        if let DecisionState::Permitted { permit, address, .. } = &mut *self.state.lock() {
            *address = Some(to);
            self.check_address(&self.proxy().live.current(), permit, to)?;
        }
        self.record.notes().was_sent = true;
        Ok(())
    }

    /// Runs the work until it ends or the request is cut.
    pub(crate) async fn unless_cut<T>(&self, work: impl Future<Output = T>) -> Result<T, Refusal> {
        let (mut work, mut cut) = (pin!(work), pin!(self.cut.wait()));
        poll_fn(|context| {
            // Most work is ready at once, and then there is no need to queue for the cut.
            if self.cut.get().is_none()
                && let Poll::Ready(done) = work.as_mut().poll(context)
            {
                return Poll::Ready(self.cut.get().cloned().map_or(Ok(done), Err));
            }
            cut.as_mut().poll(context).map(|refusal| Err(refusal.clone()))
        })
        .await
    }

    /// Ends the request and drops its bodies. False if it had ended already.
    pub(crate) fn cut(&self, refusal: Refusal) -> bool {
        let Record { up, down, .. } = &self.record;
        if up.is_finished() && down.is_finished() {
            return false;
        }
        // The reason is noted first, because a relay that the cut wakes logs the exchange at once.
        self.record.note_cut(&refusal);
        if self.cut.set(refusal).is_err() {
            return false;
        }
        up.discard();
        down.abort();
        // An answered request is logged here, so that a client that has stopped reading cannot delay the audit line. An
        // unanswered request is logged after its refusal.
        if self.record.is_answered() {
            self.end();
        }
        true
    }

    pub(crate) fn space_name(&self) -> &crate::model::Name {
        &self.claim.caller.identity.name
    }

    fn check(&self, snapshot: &Snapshot) -> Result<(), Refusal> {
        let space = self.claim.caller.space_in(snapshot)?;
        // The lock is let go before anything is judged.
        let (head, permitted) = match &*self.state.lock() {
            DecisionState::Undecided => (None, None),
            DecisionState::AwaitingBody(head) => (Some(head.clone()), None),
            DecisionState::Permitted { permit, address, .. } => (None, Some((permit.clone(), *address))),
        };
        if let Some(head) = head
            && let Err(Halt::Refused(refusal)) = space.decide(&RequestView::new(&self.target, &head, Content::Unread))
        {
            return Err(refusal);
        }
        let Some((permit, address)) = permitted else { return Ok(()) };
        space.recheck(&permit).map_err(Halt::into_refusal)?;
        self.check_not_stale(&permit)?;
        address.map_or(Ok(()), |address| self.check_address(snapshot, &permit, address))
    }

    /// Another gateway may have withdrawn what only this space has: its keys, its approvals, and the gateway's own answers.
    fn check_not_stale(&self, permit: &Permit) -> Result<(), Refusal> {
        let is_its_own = || {
            matches!(Decision::under(permit), Decision::Injected | Decision::Answered) || permit.approval().is_some()
        };
        if self.proxy().live.is_stale() && is_its_own() {
            let why = "the gateway has lost its store, so it cannot tell whether the space is still granted this. \
                       Try again shortly";
            return Err(Refusal::new(Reason::CredentialUnavailable, why).with_status(StatusCode::SERVICE_UNAVAILABLE));
        }
        Ok(())
    }

    fn check_address(&self, snapshot: &Snapshot, permit: &Permit, address: UpstreamAddress) -> Result<(), Refusal> {
        let route = Route { may_be_private: permit.may_be_private(), ..Route::keyless(self.target.clone()) };
        if !snapshot.upstream.allows(&route, address) {
            return Err(upstream_failure(&self.target, &Failure::PrivateAddress));
        }
        Ok(())
    }
}

impl Watcher for Exchange {
    fn end_if_revoked(&self, snapshot: &Snapshot) -> bool {
        self.changed.notify_one();
        self.check(snapshot).is_err_and(|refusal| self.cut(refusal))
    }
}

/// This covers an exchange that is abandoned, as when the client hangs up.
impl Drop for Exchange {
    fn drop(&mut self) {
        self.record.up.discard();
        self.end();
    }
}
