//! A WebSocket after its handshake. Without a key it is only relayed.

pub(crate) mod frames;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use frames::{CLOSE, Piece, Reader};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;

use super::exchange::Exchange;
use super::relay::{self, Filter};
use crate::credentials::{AppliedKey, Token, random_bytes};
use crate::mask::Masker;
use crate::policy::{PlaceholderOwner, Reason, Refusal};
use crate::services::is_placeholder;
use crate::vendors::{self, FrameProtocol};

pub(super) async fn relay(
    exchange: Arc<Exchange>,
    applied: Option<AppliedKey>,
    space_side: OnUpgrade,
    upstream_side: OnUpgrade,
) {
    let Ok((space, upstream)) = tokio::try_join!(space_side, upstream_side) else { return };
    let (mut space, upstream) = (TokioIo::new(space), TokioIo::new(upstream));
    let Some(AppliedKey { mask, token, .. }) = applied else { return relay::run(&exchange, space, upstream).await };
    let mut masking = Masking { reader: Reader::default(), masker: Masker::new(mask) };
    let protocol = exchange
        .permitted()
        .filter(|permit| permit.is_for_frames())
        .and_then(|permit| vendors::of(permit.service()?).frame_protocol());
    let mut identifying = token.zip(protocol).map(|(token, protocol)| Identifying {
        protocol,
        exchange: &exchange,
        reader: Reader::default(),
        token,
        refusal: None,
    });
    let up = identifying.as_mut().map(|filter| filter as &mut dyn Filter);
    relay::run_filtered(&exchange, &mut space, upstream, up, Some(&mut masking)).await;

    if let Some((refusal, protocol)) = identifying.and_then(|filter| filter.refusal).zip(protocol) {
        exchange.failed(refusal.reason);
        let reason = format!("moatgate: {}: {}", refusal.reason.code(), refusal.message);
        let payload =
            [&protocol.refusal_code().to_be_bytes(), &reason.as_bytes()[..reason.floor_char_boundary(123)]].concat();
        let mut frame = Vec::new();
        Piece { opcode: CLOSE, is_last: true, payload }.write(None, &mut frame);
        let farewell = async { space.write_all(&frame).await.and(space.shutdown().await) };
        let _ = tokio::time::timeout(Duration::from_secs(1), farewell).await;
    }
}

struct Masking {
    reader: Reader,
    masker: Masker,
}

impl Filter for Masking {
    fn pass(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        self.reader.read(input, |mut piece| {
            if piece.is_control() || piece.opcode != 0 && piece.is_last {
                self.masker.mask().blank(&mut piece.payload);
            } else {
                let finished = piece.is_last.then_some(piece.payload.len());
                piece.payload = self.masker.push(piece.payload.into(), finished).concat();
            }
            piece.write(None, output);
            Ok(())
        })
    }
}

/// Puts the key in the messages that the vendor takes it in.
struct Identifying<'a> {
    exchange: &'a Exchange,
    protocol: &'static dyn FrameProtocol,
    reader: Reader,
    token: Arc<Token>,
    refusal: Option<Refusal>,
}

impl Filter for Identifying<'_> {
    fn pass(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        self.reader.read(input, |mut piece| {
            if !piece.is_control()
                && let Err(refusal) = identify(self.exchange, self.protocol, &self.token, &mut piece)
            {
                self.refusal = Some(refusal);
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            piece.write(Some(random_bytes()), output);
            Ok(())
        })
    }
}

fn identify(
    exchange: &Exchange,
    protocol: &dyn FrameProtocol,
    token: &Token,
    piece: &mut Piece,
) -> Result<(), Refusal> {
    let real_key_for = |presented: Option<&str>| {
        let Some(placeholder) = presented.filter(|text| is_placeholder(text)) else {
            return exchange.showed_own_key().map(|()| None);
        };
        let service = exchange.permitted().and_then(|permit| permit.service());
        if !service.is_some_and(|service| exchange.admitted().0.holds(service, placeholder)) {
            return Err(Refusal::new(Reason::WrongPlaceholder, "use this space's placeholder"));
        }
        Ok(Some(token.expose()))
    };
    let is_whole = piece.opcode != 0 && piece.is_last;
    if is_whole { protocol.swap_key(&mut piece.payload, &real_key_for) } else { exchange.showed_own_key() }
}
