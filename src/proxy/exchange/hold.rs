//! Keeping a request while a person decides. Nothing polls: a decision is a change to the space, which wakes it.

use std::{sync::Arc, time::Duration};

use http::StatusCode;
use tokio::time::{Instant, timeout_at};

use super::Exchange;
use crate::{
    approvals::{Answer, HeldRequest, MOST_PENDING, Submission},
    policy::{Consent, Halt, Question, Reason, Refusal},
    proxy::failure::upstream_failure,
    snapshot::Space,
    upstream::{Failure, Route},
};

/// An answer that is on its way at the deadline may have used up an approval, so it gets this much longer.
const STORE_GRACE: Duration = Duration::from_secs(3);

/// What is decided on: a request, a tunnel or a WebSocket's message.
pub(crate) trait Decidable {
    type Allowed;

    /// Decides under this version of the space, with a person's consent if one has given it.
    async fn decide(
        &mut self,
        exchange: &Exchange,
        space: &Arc<Space>,
        consent: Option<Consent>,
    ) -> Result<Attempt<Self::Allowed>, Refusal>;
}

pub(crate) enum Attempt<T> {
    Allowed(T),
    NeedsApproval(Box<Question>, Box<HeldRequest>),
}

impl Exchange {
    /// Decides on the newest snapshot, and again after each wait for a person. Returns the space that it ends on, too.
    pub(crate) async fn decide_or_hold<D: Decidable>(&self, what: &mut D) -> Result<(D::Allowed, Arc<Space>), Refusal> {
        let (mut hold, mut consent) = (Hold::new(self), None);
        loop {
            let space = self.space_now()?;
            match what.decide(self, &space, consent).await? {
                Attempt::Allowed(allowed) => return Ok((allowed, space)),
                Attempt::NeedsApproval(question, request) => consent = hold.wait(&space, &question, *request).await?,
            }
        }
    }
}

struct Hold<'a> {
    exchange: &'a Exchange,
    deadline: Instant,
    joined: Option<Arc<str>>,
    has_consent: bool,
    can_be_retried: bool,
}

impl<'a> Hold<'a> {
    fn new(exchange: &'a Exchange) -> Self {
        Self {
            exchange,
            deadline: Instant::now() + exchange.limits().ask_timeout.0,
            joined: None,
            has_consent: false,
            can_be_retried: true,
        }
    }

    /// Returns when the request must be decided again: with a person's consent, or because its space has changed.
    async fn wait(
        &mut self,
        space: &Arc<Space>,
        question: &Question,
        request: HeldRequest,
    ) -> Result<Option<Consent>, Refusal> {
        if self.has_consent {
            return Err(Halt::NeedsApproval(question.clone().into()).into_refusal());
        }
        let route = Route::keyless(self.exchange.target.clone());
        if question.service.is_none() && self.exchange.proxy().live.current().upstream.refuses_outright(&route) {
            return Err(upstream_failure(&route.target, &Failure::PrivateAddress));
        }
        self.exchange.record.notes().held_by = Some(question.ruling.clone().into());
        self.can_be_retried = request.preview.can_be_retried;
        let memory = self.exchange.memory().another(request.preview.size())?;
        let consent = self.look_for_consent(space, question, request).await?;
        drop(memory);
        self.has_consent = consent.is_some();
        if self.has_consent {
            return Ok(consent);
        }
        let changing = timeout_at(self.deadline, self.exchange.until_changed(space));
        // A held request must not hold up a shutdown, and its approval outlives this process.
        match self.exchange.unless_cut(self.exchange.proxy().draining.run_until_cancelled(changing)).await? {
            Some(Ok(())) => Ok(None),
            _ => Err(self.still_pending(question)),
        }
    }

    async fn look_for_consent(
        &mut self,
        space: &Arc<Space>,
        question: &Question,
        request: HeldRequest,
    ) -> Result<Option<Consent>, Refusal> {
        let mut standing = space.standing.iter().filter(|standing| !standing.until.has_passed());
        if let Some(standing) = standing.find(|standing| standing.fingerprint == request.fingerprint) {
            return Ok(Some(Consent::Standing(standing.id.clone())));
        }
        if self.joined.is_none() {
            self.exchange.quota().count_ask()?;
        }
        let (host, joined) = (self.exchange.target.host().clone(), self.joined.clone());
        let asked = Submission { space: space.clone(), host, question: question.clone(), request, joined };
        let (id, outcome) = match self.exchange.unless_cut(self.ask(asked)).await? {
            Some(Answer::Pending(id)) => (id, Ok(None)),
            Some(Answer::AllowedOnce(id)) => {
                let environment_id = space.version.grant.environment_id.clone();
                (id.clone(), Ok(Some(Consent::Once { id, environment_id })))
            }
            Some(Answer::Denied(id)) => {
                let outcome = format!(", and it was denied (approval {id}). Do not try to do this in another way");
                (id, Err(question.refusal(Reason::ApprovalDenied, &outcome)))
            }
            Some(Answer::TooManyPending) => {
                let outcome =
                    format!(", and the space has {MOST_PENDING} pending already. Wait until those are decided");
                return Err(question.refusal(Reason::LimitExceeded, &outcome));
            }
            Some(Answer::TooMuchWaiting) => {
                let outcome = ", and too many long requests are waiting already. Wait until those are decided";
                return Err(question.refusal(Reason::LimitExceeded, outcome));
            }
            None => return Err(self.still_pending(question)),
        };
        self.exchange.record.notes().approval = Some(id.clone());
        self.joined = Some(id);
        outcome
    }

    /// A space's requests are submitted one at a time, so that a flood is never ahead of another space.
    async fn ask(&self, asked: Submission) -> Option<Answer> {
        let _turn = timeout_at(self.deadline, self.exchange.quota().asking.lock()).await.ok()?;
        timeout_at(self.deadline + STORE_GRACE, self.exchange.proxy().approvals.clone().ask(asked)).await.ok()?.ok()
    }

    fn still_pending(&self, question: &Question) -> Refusal {
        let Some(id) = &self.joined else {
            let refusal =
                question.refusal(Reason::ApprovalPending, ", and the gateway cannot ask just now. Try again shortly");
            return refusal.with_status(StatusCode::SERVICE_UNAVAILABLE);
        };
        let advice = if self.can_be_retried {
            "Try the same request again later"
        } else {
            "Its body is too large to be known again, so try again later only if an admin allows it for a while"
        };
        let outcome = format!(
            ", and nobody has decided yet (approval {id}). {advice}. An admin decides in `moatgate approval watch`"
        );
        question.refusal(Reason::ApprovalPending, &outcome)
    }
}
