//! The space's side of a WebSocket whose messages call AI models. Each message is judged whole, and held to the budgets, before any of it is sent.

use std::{io, sync::Arc};

use bytes::Bytes;
use futures_util::stream;
use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::StreamReader;

use super::frames::{Piece, Reader};
use crate::{
    approvals::HeldRequest,
    credentials::random_bytes,
    policy::{
        Consent, Halt, Permit, Reason, Refusal, SocketCall, Spending,
        access::{Operation, models},
        json,
        models::Models,
    },
    proxy::{
        exchange::{Attempt, Decidable, Exchange},
        limits::Reservation,
    },
    snapshot::Space,
    usage::{ExchangeUsage, today},
};

const BUFFER: usize = 8 << 10;
const LARGEST_ON_WORKER: usize = 16 << 10;

/// Why a message was not sent on, and which of the socket's calls it was.
pub(super) struct RefusedCall {
    pub(super) refusal: Refusal,
    stream_id: Option<String>,
}

impl RefusedCall {
    /// The event that the API's clients take for an HTTP error.
    pub(super) fn event(&self, message: &str) -> String {
        let reason = self.refusal.reason;
        let (kind, code) = if reason.is_about_budget() {
            ("insufficient_quota", "insufficient_quota")
        } else {
            ("invalid_request_error", reason.code())
        };
        let error = json!({"type": kind, "code": code, "message": message});
        let mut event = json!({"type": "error", "status": self.refusal.status.as_u16(), "error": error});
        if let Some(id) = &self.stream_id {
            event["stream_id"] = json!(id);
        }
        event.to_string()
    }
}

/// Reads as the frames that may go upstream. A refusal ends it with an error, and is left in `refused`.
pub(super) fn judged<'a>(
    exchange: &'a Exchange,
    permit: &'a Permit,
    space: impl AsyncRead + Unpin + 'a,
    each_call_names_its_model: bool,
    refused: &'a Mutex<Option<RefusedCall>>,
) -> impl AsyncRead + 'a {
    let memory = exchange.memory().empty();
    let calls = Calls {
        exchange,
        permit,
        space,
        each_call_names_its_model,
        refused,
        reader: Reader::default(),
        message: None,
        memory,
    };
    StreamReader::new(Box::pin(stream::try_unfold(calls, async |mut calls| {
        Ok::<_, io::Error>(calls.next().await?.map(|frames| (frames, calls)))
    })))
}

struct Calls<'a, S> {
    exchange: &'a Exchange,
    permit: &'a Permit,
    space: S,
    each_call_names_its_model: bool,
    refused: &'a Mutex<Option<RefusedCall>>,
    reader: Reader,
    message: Option<Piece>,
    memory: Reservation,
}

impl<S: AsyncRead + Unpin> Calls<'_, S> {
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        let (mut input, mut pieces, mut output) = (vec![0; BUFFER], Vec::new(), Vec::new());
        let length = self.space.read(&mut input).await?;
        self.reader.read(&input[..length], |piece| {
            pieces.push(piece);
            Ok(())
        })?;
        for piece in pieces {
            let whole = if piece.is_control() { Some(piece) } else { self.take_in(piece).await? };
            if let Some(piece) = whole {
                piece.write(Some(random_bytes()), &mut output);
            }
        }
        let held = self.reader.held() + self.message.as_ref().map_or(0, |message| message.payload.len());
        self.memory.resize(BUFFER + held + output.len()).map_err(|refusal| self.refuse(refusal, None))?;
        Ok((length > 0).then(|| self.memory.split_off(output.len()).attach_to(output.into())))
    }

    /// Returns the message once it is whole and allowed.
    async fn take_in(&mut self, mut piece: Piece) -> io::Result<Option<Piece>> {
        if let Some(mut start) = self.message.take() {
            start.payload.append(&mut piece.payload);
            piece = Piece { is_last: piece.is_last, ..start };
        }
        let limit = self.exchange.limits().buffered_body.0;
        if piece.payload.len() > limit {
            let why = format!(
                "a message is over {limit} bytes. Send less; the gateway's operator can raise limits.buffered_body"
            );
            return Err(self.refuse(Refusal::new(Reason::LimitExceeded, why), None));
        }
        if !piece.is_last {
            self.message = Some(piece);
            return Ok(None);
        }
        let (needs_main, is_slow) = (self.each_call_names_its_model, piece.payload.len() > LARGEST_ON_WORKER);
        let opening =
            if let Spending::MeteredSocket(call) = self.permit.spending() { Some(call.clone()) } else { None };
        let read = move || {
            let message = json::Object::new(&piece.payload);
            let named = Models::default().with_json(&message);
            let call = opening.map(|opening| SocketCall::read(&opening, &message, &named));
            (models::in_message(&message, named, needs_main), call, piece)
        };
        let read = if is_slow { self.exchange.quota().blocking.run(read).await } else { Ok(read()) };
        let (operations, call, piece) = read.map_err(|refusal| self.refuse(refusal, None))?;
        if !operations.is_empty() {
            let mut message = Message { operations: &operations, payload: &piece.payload };
            let permitted = self.exchange.decide_or_hold(&mut message).await;
            permitted.map_err(|refusal| self.refuse(refusal, Some(&piece)))?;
        }
        if let Some(call) = call {
            self.admit(call).await.map_err(|refusal| self.refuse(refusal, Some(&piece)))?;
        }
        Ok(Some(piece))
    }

    async fn admit(&mut self, call: SocketCall) -> Result<(), Refusal> {
        let record = &self.exchange.record;
        let SocketCall::Create { call, stream_id, is_warm_up } = call else {
            record.with_usage(ExchangeUsage::note_other_message);
            if matches!(call, SocketCall::Cancel) {
                return Ok(());
            }
            return self.exchange.proxy().ledger.check(&self.exchange.space_now()?.payer(), today());
        };
        let most = ExchangeUsage::MOST_OPEN_CALLS;
        if record.with_usage(|usage| usage.open_calls()) >= Some(most) {
            return Err(Refusal::new(
                Reason::LimitExceeded,
                format!("a WebSocket has at most {most} calls under way. Wait for one to end"),
            ));
        }
        let meter = self.exchange.admit_call(&call).await?;
        record.with_usage(|usage| usage.add_socket_call(meter, stream_id, is_warm_up));
        Ok(())
    }

    fn refuse(&self, refusal: Refusal, message: Option<&Piece>) -> io::Error {
        let stream_id = message.and_then(|message| json::string(json::members(&message.payload, ["stream_id"])?[0]?));
        *self.refused.lock() = Some(RefusedCall { refusal, stream_id });
        io::ErrorKind::PermissionDenied.into()
    }
}

/// A message, and the operations in it that the rules may refuse or put to a person.
struct Message<'a> {
    operations: &'a [Operation],
    payload: &'a [u8],
}

impl Decidable for Message<'_> {
    type Allowed = ();

    async fn decide(
        &mut self,
        exchange: &Exchange,
        space: &Arc<Space>,
        consent: Option<Consent>,
    ) -> Result<Attempt<()>, Refusal> {
        let amend = |permit: &Permit| permit.with_operations(self.operations, consent.as_ref());
        let Some(Err(Halt::NeedsApproval(question))) = exchange.permit().map(|permit| space.recheck(&amend(&permit)))
        else {
            return exchange.amend_permit(amend).map(Attempt::Allowed);
        };
        let url = exchange.record.notes().path.as_ref().map(ToString::to_string).unwrap_or_default();
        let _for_the_copy = exchange.memory().another(self.payload.len())?;
        let (version, target, payload) = (space.version.clone(), exchange.target.clone(), self.payload.to_vec());
        let describing = move || {
            let request = HeldRequest::message(&version, &question, &target, &url, &payload);
            Attempt::NeedsApproval(question, request.into())
        };
        exchange.quota().blocking.run(describing).await
    }
}
