//! Leaving GitHub alone for as long as it asks. Its limits are the App's, so one pause holds for every call.

use std::time::{Duration, Instant, SystemTime};

use http::response::Parts;
use parking_lot::Mutex;

use crate::credentials::RenewalFailure;

/// GitHub's own advice, where a reply gives no time.
const USUAL_PAUSE: u64 = 60;
const LONGEST_PAUSE: u64 = 3600;

#[derive(Default)]
pub(super) struct RateLimit(Mutex<Option<Instant>>);

impl RateLimit {
    pub(super) fn check(&self) -> Result<(), RenewalFailure> {
        let Some(pause) = self.0.lock().and_then(|end| end.checked_duration_since(Instant::now())) else {
            return Ok(());
        };
        let end = humantime::format_rfc3339_seconds(SystemTime::now() + pause);
        Err(RenewalFailure { why: format!("the App is over GitHub's rate limit. Try again at {end}"), pause })
    }

    pub(super) fn note(&self, reply: &Parts) {
        let number = |name| reply.headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let seconds =
            match (reply.status.as_u16(), number("retry-after").or(reset.map(|time| time.saturating_sub(now)))) {
                (403 | 429, Some(seconds)) => seconds.clamp(1, LONGEST_PAUSE),
                (429, None) => USUAL_PAUSE,
                _ => return,
            };
        *self.0.lock() = Some(Instant::now() + Duration::from_secs(seconds));
    }
}
