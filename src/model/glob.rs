//! Patterns of segments, in which `*` stays within a segment and `**` crosses them.

use std::borrow::Cow;

/// Stands for the calling space's name.
pub(crate) const SPACE_VARIABLE: &str = "{space}";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Glob {
    parts: Vec<String>,
    literals: SegmentSet,
    /// The pattern ends in `/**`, so it is about what lies below the rest.
    is_below: bool,
}

/// A Bloom filter of segments, in any case. With it, most patterns are ruled out in one instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct SegmentSet(u128);

impl SegmentSet {
    pub(crate) const EVERY: Self = Self(u128::MAX);

    pub(crate) fn of<'a>(segments: impl Iterator<Item = &'a str>) -> Self {
        let bits = |segment: &str| {
            let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte | 0x20)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let hash = segment.bytes().fold(1, mix);
            1 << (hash >> 57) | 1 << (hash >> 50 & 127)
        };
        Self(segments.map(bits).fold(0, |all, one: u128| all | one))
    }

    /// False only if some segment of `other` is certainly missing.
    pub(crate) fn may_hold(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Glob {
    pub(crate) fn of_segments<S: AsRef<str>>(segments: impl IntoIterator<Item = S>) -> Result<Self, &'static str> {
        let (mut parts, mut is_below) = (Vec::new(), false);
        for segment in segments {
            let segment = segment.as_ref();
            is_below = segment == "**";
            match segment.split("**").collect::<Vec<_>>()[..] {
                [_] | ["", ""] => parts.push(segment.to_owned()),
                [start, ""] => parts.extend([format!("{start}*"), "**".to_owned()]),
                ["", end] => parts.extend(["**".to_owned(), format!("*{}", end.trim_start_matches('*'))]),
                _ => return Err("`**` cannot stand inside a segment; write `a*/**/*b` for `a**b`"),
            }
        }
        Ok(Self::new(parts, is_below))
    }

    /// The pattern of a name, which is one segment whatever it holds.
    pub(crate) fn of_name(name: &str) -> Self {
        Self::new(vec![if name == "**" { "*" } else { name }.to_owned()], false)
    }

    fn new(parts: Vec<String>, is_below: bool) -> Self {
        let literals = SegmentSet::of(parts.iter().map(String::as_str).filter(|part| !part.contains(['*', '{'])));
        Self { is_below: is_below && parts.len() > 1, parts, literals }
    }

    pub(crate) fn parts(&self) -> &[String] {
        &self.parts
    }

    pub(crate) fn is_below(&self) -> bool {
        self.is_below
    }

    pub(crate) fn ends_open(&self) -> bool {
        self.parts.last().is_some_and(|part| part == "**")
    }

    /// False only if no text with these segments can match.
    pub(crate) fn could_match(&self, segments: SegmentSet) -> bool {
        segments.may_hold(self.literals)
    }

    /// The segments that a text needs to match either pattern.
    pub(crate) fn literals_shared_with(&self, other: &Self) -> SegmentSet {
        SegmentSet(self.literals.0 & other.literals.0)
    }

    /// Here a last `**` also matches nothing.
    pub(crate) fn matches<T>(&self, segments: &[T], fits: impl Fn(&str, &T) -> bool) -> bool {
        matches_wildcards(&self.parts, segments, |part| part == "**", |part, segment| fits(part, segment))
    }

    /// Whether the segments, or some longer list that begins with them, would match.
    pub(crate) fn matches_start<T>(&self, segments: &[T], fits: impl Fn(&str, &T) -> bool) -> bool {
        let fixed = self.parts.iter().take_while(|part| *part != "**");
        let has_room = self.parts.len() >= segments.len() || self.parts.iter().any(|part| part == "**");
        has_room && fixed.zip(segments).all(|(part, segment)| fits(part, segment))
    }
}

/// Whether one segment fits one part of a pattern.
pub(crate) fn fits_part(part: &str, segment: &str, space: &str, ignores_case: bool) -> bool {
    let part: Cow<'_, str> =
        if part.as_bytes().contains(&b'{') { part.replace(SPACE_VARIABLE, space).into() } else { part.into() };
    let is_same = |a: &u8, b: &u8| a == b || ignores_case && a.eq_ignore_ascii_case(b);
    matches_wildcards(part.as_bytes(), segment.as_bytes(), |byte| *byte == b'*', is_same)
}

/// Matches text against a wildcard pattern, in time at most proportional to the product of their lengths.
pub(crate) fn matches_wildcards<P, T>(
    pattern: &[P],
    text: &[T],
    is_wild: impl Fn(&P) -> bool,
    fits: impl Fn(&P, &T) -> bool,
) -> bool {
    let (mut part, mut position, mut last_wildcard) = (0, 0, None);
    while let Some(item) = text.get(position) {
        match (pattern.get(part), last_wildcard) {
            (Some(wanted), _) if is_wild(wanted) => (last_wildcard, part) = (Some((part + 1, position)), part + 1),
            (Some(wanted), _) if fits(wanted, item) => (part, position) = (part + 1, position + 1),
            (_, Some((after, from))) => (last_wildcard, part, position) = (Some((after, from + 1)), after, from + 1),
            (_, None) => return false,
        }
    }
    pattern[part..].iter().all(is_wild)
}
