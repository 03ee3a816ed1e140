//! Choosing the lines that history keeps, within a rate, without ever making traffic wait.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;

/// History keeps this many lines about traffic each second.
pub(crate) const LINES_PER_SECOND: usize = 1000;
/// Changes are kept at any rate, unless this many are waiting for a history that has stalled.
const MOST_WAITING_CHANGES: usize = 50_000;

#[derive(Default)]
pub(crate) struct Intake(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    changes: Vec<Vec<u8>>,
    missed_changes: u64,
    /// Callers that are no space share the empty name.
    spaces: HashMap<Box<str>, OfSpace, foldhash::fast::RandomState>,
    count: usize,
}

#[derive(Default)]
struct OfSpace {
    team: Box<str>,
    /// Refusals, and the rest. Each line has its place among all that came.
    lines: [Vec<(usize, Vec<u8>)>; 2],
    missed: u64,
}

#[derive(Default)]
pub(crate) struct Taken {
    pub(crate) lines: Vec<Vec<u8>>,
    /// How many of the lines are about traffic.
    pub(crate) traffic: usize,
    /// How many lines were left out, by team.
    pub(crate) missed: BTreeMap<Box<str>, u64>,
    /// Every space that had a line, kept or not.
    pub(crate) spaces: Vec<Box<str>>,
}

impl Intake {
    pub(super) fn add_change(&self, line: Vec<u8>) {
        let mut waiting = self.0.lock();
        if waiting.changes.len() < MOST_WAITING_CHANGES {
            waiting.changes.push(line)
        } else {
            waiting.missed_changes += 1
        }
    }

    /// Once a second's worth is waiting, a space can add only up to its share.
    pub(super) fn add_traffic(&self, team: &str, space: &str, is_refusal: bool, line: Vec<u8>) {
        let Waiting { spaces, count, .. } = &mut *self.0.lock();
        let share = LINES_PER_SECOND.div_ceil(spaces.len().max(1));
        let own = match spaces.get_mut(space) {
            Some(own) => own,
            None => spaces.entry(space.into()).or_insert(OfSpace { team: team.into(), ..OfSpace::default() }),
        };
        let lines = &mut own.lines[usize::from(!is_refusal)];
        if *count < LINES_PER_SECOND || lines.len() < share {
            lines.push((*count, line));
            *count += 1;
        } else {
            own.missed += 1;
        }
    }

    /// Takes every change, and up to `most` lines about traffic: from each space in turn, its refusals first.
    pub(crate) fn take(&self, most: usize) -> Taken {
        let Waiting { changes, missed_changes, spaces, count } = std::mem::take(&mut *self.0.lock());
        let (mut taken, mut ranked) = (Taken::default(), Vec::with_capacity(count));
        let mut miss = |team: &str, lines: u64| {
            if lines > 0 {
                *taken.missed.entry(team.into()).or_default() += lines;
            }
        };
        miss("", missed_changes);
        let mut teams = Vec::new();
        for (name, OfSpace { team, lines: [refusals, rest], missed }) in spaces {
            miss(&team, missed);
            let refused = refusals.len();
            let in_turn = refusals.into_iter().chain(rest).enumerate();
            ranked.extend(in_turn.map(|(turn, (place, line))| ((turn, turn >= refused), place, teams.len(), line)));
            teams.push(team);
            taken.spaces.push(name);
        }
        ranked.sort_unstable_by_key(|(rank, ..)| *rank);
        for (_, _, team, _) in ranked.drain(most.min(ranked.len())..) {
            miss(&teams[team], 1);
        }
        ranked.sort_unstable_by_key(|(_, place, ..)| *place);
        taken.traffic = ranked.len();
        taken.lines = ranked.into_iter().map(|(.., line)| line).chain(changes).collect();
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_pushes_out_only_its_own_lines_and_its_refusals_last() {
        let intake = Intake::default();
        for _ in 0..50_000 {
            intake.add_traffic("loud", "flood", false, b"flood".into());
        }
        for _ in 0..5 {
            intake.add_traffic("loud", "flood", true, b"refusal".into());
            intake.add_traffic("calm", "quiet", false, b"quiet".into());
            intake.add_change(b"change".into());
        }
        assert_eq!(intake.0.lock().count, LINES_PER_SECOND + 10);
        let taken = intake.take(100);
        let count = |text: &str| taken.lines.iter().filter(|line| *line == text.as_bytes()).count();
        assert_eq!(["flood", "refusal", "quiet", "change"].map(count), [90, 5, 5, 5]);
        assert_eq!(taken.missed, BTreeMap::from([("loud".into(), 49_910)]));
    }
}
