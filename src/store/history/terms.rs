//! An inverted index of history. A term is a field with its value, such as `host=example.com`. For each block of 2,048
//! IDs, one row lists the positions of a team's lines that have the term.
//!
//! A search intersects those lists, so it is quick even when each filter matches millions of lines and none matches
//! all. An index on each column cannot do that, and costs more to write.

use std::collections::HashMap;

use super::line::Line;

pub(super) const BLOCK: i64 = 2048;
/// The term that every line has.
pub(super) const EVERY_LINE: (&str, &str) = ("", "");
const BYTES_PER_ROW: usize = 50;

/// What a batch of lines adds to the index.
#[derive(Default)]
pub(super) struct Additions<'a>(HashMap<IndexKey<'a>, Positions, foldhash::fast::RandomState>);

#[derive(PartialEq, Eq, Hash)]
pub(super) struct IndexKey<'a> {
    pub(super) block: i64,
    pub(super) team: &'a str,
    pub(super) field: (&'a str, &'a str),
}

/// Each position is one character, so that both databases can append with `||`.
#[derive(Default)]
pub(super) struct Positions {
    pub(super) text: String,
    pub(super) last_id: i64,
}

pub(super) fn term((field, value): (&str, &str)) -> String {
    format!("{field}={value}")
}

impl<'a> Additions<'a> {
    /// Returns about how many bytes the index grows by.
    pub(super) fn add(&mut self, id: i64, line: &'a Line<'_>) -> usize {
        // Characters begin at 1, because PostgreSQL's text cannot hold a NUL.
        let (position, mut bytes) = (char::from_u32((id % BLOCK) as u32 + 1).unwrap_or_default(), 0);
        for field in line.searchable().chain([EVERY_LINE]) {
            let positions =
                self.0.entry(IndexKey { block: id / BLOCK, team: line.team(), field }).or_insert_with(|| {
                    bytes += BYTES_PER_ROW + 2 * (line.team().len() + field.0.len() + field.1.len());
                    Positions::default()
                });
            positions.text.push(position);
            positions.last_id = id;
            bytes += position.len_utf8();
        }
        bytes
    }

    pub(super) fn into_rows(self) -> Vec<(IndexKey<'a>, Positions)> {
        self.0.into_iter().collect()
    }
}

/// The IDs that all of a block's lists have, highest first.
pub(super) fn common_ids<'a>(block: i64, lists: impl ExactSizeIterator<Item = &'a str>) -> impl Iterator<Item = i64> {
    let (mut counts, wanted) = ([0_u8; BLOCK as usize], lists.len());
    for position in lists.flat_map(str::chars) {
        if let Some(count) = counts.get_mut((position as usize).wrapping_sub(1)) {
            *count = count.saturating_add(1);
        }
    }
    let positions = (0..BLOCK).rev().filter(move |position| usize::from(counts[*position as usize]) == wanted);
    positions.map(move |position| block * BLOCK + position)
}
