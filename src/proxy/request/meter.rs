//! The stage that holds an AI call to its budgets, and starts to meter it.

use super::stages::{Budgeted, Permitted};
use crate::{
    policy::{Refusal, Spending},
    usage::ExchangeUsage,
};

pub(super) async fn meter(mut request: Permitted) -> Result<Budgeted, Refusal> {
    let permit = request.permit.clone();
    let usage = match permit.spending() {
        Spending::Metered(call) => {
            let meter = Box::pin(request.exchange.admit_call(call)).await?;
            // The call may have waited, and its key may have changed meanwhile.
            request.space = request.exchange.hold_permit(&permit, &request.space)?;
            ExchangeUsage::of_request(meter)
        }
        Spending::MeteredSocket(_) => ExchangeUsage::default(),
        _ => return Ok(Budgeted(request)),
    };
    request.exchange.record.notes().usage = Some(usage.into());
    Ok(Budgeted(request))
}
