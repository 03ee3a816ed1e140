//! A WebSocket after its handshake. Without a key it is only relayed.

use std::{borrow::Cow, io, sync::Arc, time::Duration};

use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::{
    frames::{CLOSE, Piece, Reader, TEXT},
    model_calls,
    relay::{self, Filter},
};
use crate::{
    credentials::{AppliedKey, Token, random_bytes},
    mask::Masker,
    policy::{Permit, PlaceholderOwner, Reason, Refusal},
    proxy::{
        exchange::{Exchange, Record},
        failure,
    },
    services::{Service, is_placeholder},
    vendors::{self, FrameProtocol},
};

/// A close frame's payload is at most 125 bytes, and two of them are its code.
const LONGEST_CLOSE_REASON: usize = 123;
const POLICY_VIOLATION: u16 = 1008;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) async fn relay(
    exchange: Arc<Exchange>,
    permit: Arc<Permit>,
    key: Option<AppliedKey>,
    space_side: OnUpgrade,
    upstream_side: OnUpgrade,
) {
    let Ok((space, upstream)) = tokio::try_join!(space_side, upstream_side) else { return };
    let (space, upstream) = (TokioIo::new(space), TokioIo::new(upstream));
    match key {
        Some(key) => relay_with_key(&exchange, &permit, key, space, upstream).await,
        None => relay::run(&exchange, space, upstream).await,
    }
    exchange.end();
}

async fn relay_with_key(
    exchange: &Exchange,
    permit: &Permit,
    AppliedKey { mask, token, .. }: AppliedKey,
    mut space: TokioIo<Upgraded>,
    upstream: TokioIo<Upgraded>,
) {
    let mut masking = Masking { record: &exchange.record, reader: Reader::default(), masker: Masker::new(mask) };
    if let Some(socket) = permit.model_socket() {
        let (from_space, mut to_space) = tokio::io::split(space);
        let refused = Mutex::new(None);
        let calls = model_calls::judged(exchange, permit, from_space, socket.each_call_names_its_model, &refused);
        relay::run_filtered(exchange, tokio::io::join(calls, &mut to_space), upstream, None, Some(&mut masking)).await;
        let Some(call) = refused.into_inner() else { return };
        let event = call.event(&failure::message(exchange.record.notes().space.as_deref(), &call.refusal));
        return close(exchange, to_space, Some(event), POLICY_VIOLATION, &call.refusal).await;
    }
    let Some(swap) = token.and_then(|token| KeySwap::for_permit(exchange, permit, token)) else {
        return relay::run_filtered(exchange, space, upstream, None, Some(&mut masking)).await;
    };
    let mut swapping = Swapping { reader: Reader::default(), swap, refusal: None };
    relay::run_filtered(exchange, &mut space, upstream, Some(&mut swapping), Some(&mut masking)).await;
    if let Some(refusal) = swapping.refusal {
        close(exchange, space, None, swapping.swap.protocol.refusal_code(), &refusal).await;
    }
}

/// Ends the socket with a refusal, after a last message for clients that show no close frame.
async fn close(
    exchange: &Exchange,
    mut space: impl AsyncWrite + Unpin,
    last: Option<String>,
    code: u16,
    refusal: &Refusal,
) {
    exchange.record.note_cut(refusal);
    let reason = format!("moatgate: {}: {}", refusal.reason.code(), refusal.message);
    let reason = &reason[..reason.floor_char_boundary(LONGEST_CLOSE_REASON)];
    let mut frame = Vec::new();
    if let Some(text) = last {
        Piece { opcode: TEXT, is_last: true, payload: text.into() }.write(None, &mut frame);
    }
    Piece { opcode: CLOSE, is_last: true, payload: [&code.to_be_bytes(), reason.as_bytes()].concat() }
        .write(None, &mut frame);
    let closing = async { space.write_all(&frame).await.and(space.shutdown().await) };
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, closing).await;
}

/// Blanks the key in the upstream's messages, and shows them to the meter if there is one.
struct Masking<'a> {
    record: &'a Record,
    reader: Reader,
    masker: Masker,
}

impl Filter for Masking<'_> {
    fn pass<'a>(&mut self, input: &'a [u8]) -> io::Result<Cow<'a, [u8]>> {
        let mut output = Vec::new();
        self.reader.read(input, |mut piece| {
            if !piece.is_control() {
                self.record.with_usage(|usage| {
                    usage.push(&piece.payload);
                    if piece.is_last {
                        usage.end_message();
                    }
                });
            }
            if piece.is_control() || piece.opcode != 0 && piece.is_last {
                self.masker.mask().blank(&mut piece.payload);
            } else {
                let finished = piece.is_last.then_some(piece.payload.len());
                piece.payload = self.masker.push(piece.payload.into(), finished).concat();
            }
            piece.write(None, &mut output);
            Ok(())
        })?;
        Ok(output.into())
    }

    fn held(&self) -> usize {
        self.reader.held()
    }
}

/// Puts the key in the space's messages, and keeps the refusal that ended them.
struct Swapping<'a> {
    reader: Reader,
    swap: KeySwap<'a>,
    refusal: Option<Refusal>,
}

impl Filter for Swapping<'_> {
    fn pass<'a>(&mut self, input: &'a [u8]) -> io::Result<Cow<'a, [u8]>> {
        let mut output = Vec::new();
        self.reader.read(input, |mut piece| {
            if !piece.is_control()
                && let Err(refusal) = self.swap.apply(&mut piece)
            {
                self.refusal = Some(refusal);
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            piece.write(Some(random_bytes()), &mut output);
            Ok(())
        })?;
        Ok(output.into())
    }

    fn held(&self) -> usize {
        self.reader.held()
    }
}

struct KeySwap<'a> {
    exchange: &'a Exchange,
    service: &'a Service,
    protocol: &'static dyn FrameProtocol,
    token: Arc<Token>,
}

impl<'a> KeySwap<'a> {
    /// The key swap that a permit calls for. `None` if the key went in the handshake.
    fn for_permit(exchange: &'a Exchange, permit: &'a Permit, token: Arc<Token>) -> Option<Self> {
        let service = permit.service().filter(|_| permit.is_for_frames())?;
        Some(Self { exchange, service, protocol: vendors::of(service).frame_protocol()?, token })
    }

    fn apply(&self, piece: &mut Piece) -> Result<(), Refusal> {
        let is_whole_message = piece.opcode != 0 && piece.is_last;
        if !is_whole_message {
            // A part of a message cannot be read, so it could hold anyone's key.
            return self.exchange.note_own_key();
        }
        self.protocol.swap_key(&mut piece.payload, &|presented| self.real_key_for(presented))
    }

    fn real_key_for(&self, presented: Option<&str>) -> Result<Option<&str>, Refusal> {
        let Some(placeholder) = presented.filter(|text| is_placeholder(text)) else {
            return self.exchange.note_own_key().map(|()| None);
        };
        if !self.exchange.space_now()?.holds(self.service, placeholder) {
            let variable = self.service.key_variables.first().map_or("placeholder", |name| name);
            return Err(Refusal::new(Reason::WrongPlaceholder, format!("use this space's {variable}")));
        }
        Ok(Some(self.token.expose()))
    }
}
