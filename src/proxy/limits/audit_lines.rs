//! How many audit lines unidentified peers may cause. Without a bound, anybody could fill the log's disk.

use std::{collections::HashMap, net::IpAddr, num::NonZeroU32, time::Duration};

use parking_lot::Mutex;

use super::rate::RateLimiter;
use crate::unidentified::network_of;

const MINUTE: Duration = Duration::from_secs(60);
const PER_PEER: NonZeroU32 = NonZeroU32::new(600).expect("it is not zero");
const IN_ALL: NonZeroU32 = NonZeroU32::new(6000).expect("it is not zero");

#[derive(Default)]
pub(crate) struct UnidentifiedLines(Mutex<Rates>);

#[derive(Default)]
struct Rates {
    by_network: HashMap<IpAddr, RateLimiter>,
    in_all: RateLimiter,
    suppressed: usize,
}

impl UnidentifiedLines {
    pub(crate) fn admits(&self, peer: IpAddr) -> bool {
        let Rates { by_network, in_all, suppressed } = &mut *self.0.lock();
        let network = network_of(peer);
        let is_admitted = match by_network.get(&network) {
            // The peer's own rate comes first, so that one peer cannot use up everybody's.
            Some(own) => own.admits(PER_PEER, MINUTE) && in_all.admits(IN_ALL, MINUTE),
            // The shared rate comes first, so that it also bounds the size of the map.
            None => in_all.admits(IN_ALL, MINUTE) && by_network.entry(network).or_default().admits(PER_PEER, MINUTE),
        };
        *suppressed += usize::from(!is_admitted);
        is_admitted
    }

    /// Forgets the peers that have gone quiet, and returns how many lines were left out since the last call.
    pub(crate) fn sweep(&self) -> usize {
        let mut rates = self.0.lock();
        rates.by_network.retain(|_, rate| !rate.is_refilled());
        std::mem::take(&mut rates.suppressed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_peer_gets_its_share_and_all_together_get_the_total() {
        let lines = UnidentifiedLines::default();
        let admitted = |peer: u8| (0..1000).filter(|_| lines.admits([192, 0, 2, peer].into())).count();
        assert_eq!([admitted(0), admitted(0), admitted(1)], [600, 0, 600]);
        assert_eq!((2..20).map(admitted).sum::<usize>(), 4800);
        assert_eq!(lines.sweep(), 21_000 - 6000);
        tokio::time::sleep(MINUTE).await;
        assert_eq!((lines.sweep(), admitted(0)), (0, 600));
    }
}
