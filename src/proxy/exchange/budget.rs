//! Letting an AI call start, once its budgets have room.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::Exchange;
use crate::{
    policy::{ModelCall, Reason, Refusal},
    usage::{Meter, NotAdmitted},
};

/// A budget can also be raised, reset or spent on another gateway, and none of those wakes a waiting call.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

impl Exchange {
    /// Waits while only other calls' reservations are in the way.
    pub(crate) async fn admit_call(&self, call: &Arc<ModelCall>) -> Result<Meter, Refusal> {
        let (proxy, deadline) = (self.proxy(), Instant::now() + LONGEST_WAIT);
        while Instant::now() < deadline {
            let prices = proxy.live.current().prices.clone();
            let payer = self.space_now()?.payer();
            proxy.ledger.catch_up_for(&payer).await;
            let released = match Meter::admit(&proxy.ledger, &prices, payer, call) {
                Ok(meter) if self.unless_cut(meter.is_confirmed()).await? => return Ok(meter),
                Ok(_) => Arc::new(Notify::new()).notified_owned(),
                Err(NotAdmitted::Refused(refusal)) => return Err(refusal),
                Err(NotAdmitted::Wait(released)) => released,
            };
            let _ = self.unless_cut(timeout(LOOK_AGAIN_AFTER, released)).await?;
        }
        let why = "calls that are still running have reserved the rest of the budget for five minutes. Try again when they end";
        Err(Refusal::new(Reason::LimitExceeded, why))
    }
}
