//! The stage that holds an AI call to its budgets, and starts to meter it.

use bytes::Bytes;
use http::header::CONTENT_LENGTH;

use super::stages::{Budgeted, Permitted, Upload};
use crate::{
    policy::{ModelCall, Refusal, Spending},
    usage::ExchangeUsage,
};

pub(super) async fn meter(mut request: Permitted) -> Result<Budgeted, Refusal> {
    let permit = request.permit.clone();
    match (permit.spending(), permit.service()) {
        (Spending::Metered(call), Some(service)) => {
            let meter = Box::pin(request.in_flight.admit_call(service, call)).await?;
            // The call may have waited, and its key may have changed meanwhile.
            request.space = request.in_flight.hold_permit(&permit, &request.space)?;
            request.in_flight.record.start_metering(ExchangeUsage::of_request(meter));
            ask_for_usage(&mut request, call);
        }
        (Spending::MeteredSocket, _) => request.in_flight.record.start_metering(ExchangeUsage::default()),
        _ => {}
    }
    Ok(Budgeted(request))
}

fn ask_for_usage(Permitted { head, body, .. }: &mut Permitted, call: &ModelCall) {
    let (Some((range, text)), Upload::Buffered(buffered)) = (&call.usage_request, body) else { return };
    let Some(body) = buffered.whole_mut() else { return };
    *body = Bytes::from([&body[..range.start], text.as_bytes(), &body[range.end..]].concat());
    if let Some(length) = head.headers.get_mut(CONTENT_LENGTH) {
        *length = body.len().into();
    }
    for digest in ["content-md5", "content-digest", "repr-digest", "x-amz-content-sha256"] {
        head.headers.remove(digest);
    }
}
