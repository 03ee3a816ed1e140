//! What is said at the end of a run: its cost, what was written with a key, and what was refused.

use std::time::Duration;

use super::{gateways::Context, remedies, tally::Tally};

const MOST_LISTED: usize = 15;

/// `None` if the command neither spent, wrote nor was refused anything.
pub(super) fn describe(tally: &Tally, context: &Context, lasted: Duration) -> Option<String> {
    if tally.ai_calls == 0 && tally.writes.is_empty() && tally.refusals.is_empty() {
        return None;
    }
    let mut text = format!("moatgate: {}, {}.", length(lasted), spending(tally));
    let mut refusals: Vec<_> = tally.refusals.iter().collect();
    refusals.sort_by_key(|(_, refused)| std::cmp::Reverse(refused.count));
    if !refusals.is_empty() {
        let name = |name: &str, reason: &str| match reason {
            "host_not_allowed" | "rule_refused" => name.to_owned(),
            "" => format!("{name} [the client left]"),
            _ => format!("{name} [{reason}]").trim().to_owned(),
        };
        let counted = refusals.iter().map(|((what, reason), refused)| (name(what, reason), refused.count));
        text += &format!(" Refused: {}", listed(counted));
    }
    if !tally.writes.is_empty() {
        let counted = tally.writes.iter().map(|(name, count)| (name.clone(), *count));
        text += &format!("\n  Written with a key: {}", listed(counted));
    }
    if tally.is_partial {
        text += "\n  That is not all of it. `moatgate audit` has every request";
    }
    for remedy in remedies::for_all(refusals.iter().take(MOST_LISTED).map(|(_, refused)| *refused), context) {
        text += &format!("\n  {remedy}");
    }
    Some(text)
}

fn length(lasted: Duration) -> String {
    match lasted.as_secs_f64().round() as u64 {
        seconds @ 0..120 => counted(seconds.max(1), "second"),
        seconds @ 120..7200 => counted(seconds / 60, "minute"),
        seconds => format!("{} {}", counted(seconds / 3600, "hour"), counted(seconds % 3600 / 60, "minute")),
    }
}

fn spending(Tally { ai_calls, unpriced_calls, cost, .. }: &Tally) -> String {
    let calls = counted(*ai_calls, "AI call");
    match unpriced_calls {
        _ if *ai_calls == 0 => "no AI calls".to_owned(),
        0 => format!("{cost} on {calls}"),
        _ if unpriced_calls == ai_calls => format!("{calls} with no known price"),
        _ => format!("{cost} on {calls}, of which {unpriced_calls} had no known price"),
    }
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn listed(items: impl ExactSizeIterator<Item = (String, u64)>) -> String {
    let more = items.len().saturating_sub(MOST_LISTED);
    let named =
        items.take(MOST_LISTED).map(|(name, count)| if count > 1 { format!("{name} ({count} times)") } else { name });
    named.chain((more > 0).then(|| format!("and {more} more"))).collect::<Vec<_>>().join(", ")
}
