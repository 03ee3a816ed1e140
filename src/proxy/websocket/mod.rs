//! A WebSocket after its handshake. Without a key it is only relayed.

pub(crate) mod frames;

use std::{io, sync::Arc, time::Duration};

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::AsyncWriteExt;

use super::{
    exchange::Exchange,
    relay::{self, Filter},
};
use crate::{
    credentials::{AppliedKey, Token, random_bytes},
    mask::Masker,
    policy::{PlaceholderOwner, Reason, Refusal},
    services::is_placeholder,
};
use frames::{CLOSE, Piece, Reader};

/// Discord's code for a rejected token, on which clients stop reconnecting.
const AUTHENTICATION_FAILED: u16 = 4004;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;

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
    let token = token.filter(|_| exchange.permitted().is_some_and(|permit| permit.is_for_frames()));
    let mut identifying =
        token.map(|token| Identifying { exchange: &exchange, reader: Reader::default(), token, refusal: None });
    let up = identifying.as_mut().map(|filter| filter as &mut dyn Filter);
    relay::run_filtered(&exchange, &mut space, upstream, up, Some(&mut masking)).await;

    if let Some(refusal) = identifying.and_then(|filter| filter.refusal) {
        exchange.failed(refusal.reason);
        let reason = format!("moatgate: {}: {}", refusal.reason.code(), refusal.message);
        let payload =
            [&AUTHENTICATION_FAILED.to_be_bytes(), &reason.as_bytes()[..reason.floor_char_boundary(123)]].concat();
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

/// Puts the bot's token in Discord's identify and resume messages, and nowhere else.
struct Identifying<'a> {
    exchange: &'a Exchange,
    reader: Reader,
    token: Arc<Token>,
    refusal: Option<Refusal>,
}

impl Filter for Identifying<'_> {
    fn pass(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        self.reader.read(input, |mut piece| {
            if !piece.is_control()
                && let Err(refusal) = identify(self.exchange, &self.token, &mut piece)
            {
                self.refusal = Some(refusal);
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            piece.write(Some(random_bytes()), output);
            Ok(())
        })
    }
}

fn identify(exchange: &Exchange, token: &Token, piece: &mut Piece) -> Result<(), Refusal> {
    let is_whole = piece.opcode != 0 && piece.is_last;
    // A message that cannot be read, such as one in ETF, could hold anyone's token.
    let Some(mut message) = serde_json::from_slice::<Value>(&piece.payload).ok().filter(|_| is_whole) else {
        return exchange.showed_own_key();
    };
    let takes_token = matches!(message["op"].as_u64(), Some(IDENTIFY | RESUME));
    if let Some(field) = message.pointer_mut("/d/token") {
        let written = field.as_str().unwrap_or_default();
        let shown = written.strip_prefix("Bot ").unwrap_or(written);
        let service = exchange.permitted().and_then(|permit| permit.service());
        if !is_placeholder(shown) {
            exchange.showed_own_key()?;
        } else if !service.is_some_and(|service| exchange.admitted().0.holds(service, shown)) {
            return Err(Refusal::new(Reason::WrongPlaceholder, "use this space's DISCORD_BOT_TOKEN"));
        } else if takes_token {
            *field = written.replace(shown, token.expose()).into();
        }
    }
    // Always written anew, so that Discord cannot read a repeated key differently.
    piece.payload = message.to_string().into_bytes();
    Ok(())
}
