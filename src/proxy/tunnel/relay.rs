//! Copying bytes both ways, for tunnels and WebSockets.

use std::{borrow::Cow, io, pin::pin, time::Duration};

use futures_util::{
    FutureExt,
    future::{Either, select},
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{
    policy::{Reason, Refusal},
    proxy::{
        exchange::{Direction, Exchange, Flow, Record},
        limits::Reservation,
    },
    snapshot::Limits,
};

const SMALLEST_BUFFER: usize = 2 << 10;
const LARGEST_BUFFER: usize = 64 << 10;

/// Checks or rewrites one direction.
pub(super) trait Filter: Send {
    fn pass<'a>(&mut self, input: &'a [u8]) -> io::Result<Cow<'a, [u8]>>;
    /// How many bytes the filter is holding back.
    fn held(&self) -> usize;
}

type MaybeFilter<'a> = Option<&'a mut dyn Filter>;

pub(super) async fn run(
    exchange: &Exchange,
    space: impl AsyncRead + AsyncWrite,
    upstream: impl AsyncRead + AsyncWrite,
) {
    run_filtered(exchange, space, upstream, None, None).await;
}

pub(super) async fn run_filtered(
    exchange: &Exchange,
    space: impl AsyncRead + AsyncWrite,
    upstream: impl AsyncRead + AsyncWrite,
    up_filter: MaybeFilter<'_>,
    down_filter: MaybeFilter<'_>,
) {
    let Limits { tunnel_idle_timeout, half_closed_timeout, .. } = exchange.limits();
    let patience = [tunnel_idle_timeout.0, half_closed_timeout.0];
    let Record { up, down, .. } = &exchange.record;
    let copying = both_ways(space, upstream, (up, up_filter), (down, down_filter), exchange.memory(), patience);
    if let Ok(Err(error)) = exchange.unless_cut(copying).await
        && error.kind() == io::ErrorKind::QuotaExceeded
    {
        exchange
            .record
            .note_cut(&Refusal::new(Reason::LimitExceeded, "the space has no memory left for the connection"));
    }
}

async fn both_ways(
    space: impl AsyncRead + AsyncWrite,
    upstream: impl AsyncRead + AsyncWrite,
    (up, up_filter): (&Flow, MaybeFilter<'_>),
    (down, down_filter): (&Flow, MaybeFilter<'_>),
    memory: &Reservation,
    [while_open, once_half_closed]: [Duration; 2],
) -> io::Result<()> {
    let (from_space, to_space) = tokio::io::split(space);
    let (from_upstream, to_upstream) = tokio::io::split(upstream);
    let mut going_up = pin!(copy(from_space, to_upstream, up, up_filter, memory));
    let mut going_down = pin!(copy(from_upstream, to_space, down, down_filter, memory));
    let moved = || up.bytes() + down.bytes();
    let first_to_end = select(&mut going_up, &mut going_down).map(|either| match either {
        Either::Left((ended, _)) => ended.map(|()| Direction::Up),
        Either::Right((ended, _)) => ended.map(|()| Direction::Down),
    });
    match while_moving(first_to_end, while_open, moved).await? {
        Direction::Up => while_moving(going_down, once_half_closed, moved).await,
        Direction::Down => while_moving(going_up, once_half_closed, moved).await,
    }
}

/// Gives up after a whole period in which nothing moved, so no timer is reset for each read.
async fn while_moving<T>(
    mut copying: impl Future<Output = io::Result<T>> + Unpin,
    period: Duration,
    moved: impl Fn() -> u64,
) -> io::Result<T> {
    loop {
        let before = moved();
        match tokio::time::timeout(period, &mut copying).await {
            Err(_) if moved() > before => {}
            ended => return ended?,
        }
    }
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    flow: &Flow,
    mut filter: MaybeFilter<'_>,
    memory: &Reservation,
) -> io::Result<()> {
    let no_room = |_| io::Error::from(io::ErrorKind::QuotaExceeded);
    let mut for_buffer = memory.another(SMALLEST_BUFFER).map_err(no_room)?;
    let mut for_filter = memory.empty();
    let mut buffer = vec![0; SMALLEST_BUFFER];
    loop {
        let length = from.read(&mut buffer).await?;
        if length == 0 {
            flow.finish();
            // The other side may have closed already.
            let _ = to.shutdown().await;
            return Ok(());
        }
        match &mut filter {
            Some(filter) => {
                let output = filter.pass(&buffer[..length])?;
                let copied = if let Cow::Owned(copy) = &output { copy.len() } else { 0 };
                for_filter.resize(filter.held() + copied).map_err(no_room)?;
                to.write_all(&output).await?;
                for_filter.shrink_to(filter.held());
            }
            None => to.write_all(&buffer[..length]).await?,
        }
        // TLS holds back the end of a write until it is flushed.
        to.flush().await?;
        flow.count(length);
        // A larger buffer is only faster, so a space with no room goes on with the one that it has.
        if length == buffer.len() && length < LARGEST_BUFFER && for_buffer.resize(length * 2).is_ok() {
            buffer.resize(length * 2, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::duplex;

    use super::*;
    use crate::proxy::limits::{Quota, Resource};

    fn memory() -> Reservation {
        std::sync::Arc::<Quota>::default().take(Resource::Memory, 0, &Limits::default()).unwrap()
    }

    const MINUTE: Duration = Duration::from_secs(60);
    const DAY: Duration = Duration::from_secs(86_400);

    #[tokio::test(start_paused = true)]
    async fn a_half_closed_tunnel_lasts_while_it_moves_and_ends_in_silence() {
        let ((mut space, space_side), (mut upstream, upstream_side)) = (duplex(64), duplex(64));
        let (up, down, memory) = (Flow::default(), Flow::default(), memory());
        let peers = async {
            space.shutdown().await.unwrap();
            for _ in 0..5 {
                tokio::time::sleep(MINUTE / 2).await;
                upstream.write_all(b"x").await.unwrap();
            }
        };
        let (ended, ()) = tokio::join!(
            both_ways(space_side, upstream_side, (&up, None), (&down, None), &memory, [DAY, MINUTE]),
            peers
        );
        assert_eq!((ended.unwrap_err().kind(), down.bytes()), (io::ErrorKind::TimedOut, 5));
    }

    #[tokio::test(start_paused = true)]
    async fn an_open_tunnel_idles_until_its_own_deadline() {
        let ((_space, space_side), (_upstream, upstream_side)) = (duplex(64), duplex(64));
        let (up, down, memory) = (Flow::default(), Flow::default(), memory());
        let start = tokio::time::Instant::now();
        both_ways(space_side, upstream_side, (&up, None), (&down, None), &memory, [DAY, MINUTE]).await.unwrap_err();
        assert_eq!(start.elapsed().as_secs(), DAY.as_secs());
    }
}
