//! Cutting a config file with very many spaces into pieces, each of which is TOML by itself.
//!
//! The parser holds a whole text's tokens and tables at once, which takes 2 KiB for each space.

use std::ops::Range;

use toml_parser::{Source, lexer::TokenKind};

/// Some of a file's lines, in their order.
#[derive(Default)]
pub(super) struct Piece(Vec<Range<usize>>);

impl Piece {
    pub(super) fn text(&self, file: &str) -> String {
        self.0.iter().map(|range| &file[range.clone()]).collect()
    }

    /// Where a place in the piece's text is in the file.
    pub(super) fn offset_in_file(&self, mut offset: usize) -> usize {
        for range in &self.0 {
            if offset < range.len() {
                return range.start + offset;
            }
            offset -= range.len();
        }
        self.0.last().map_or(0, |range| range.end)
    }

    fn add(&mut self, lines: Range<usize>) {
        match self.0.last_mut() {
            Some(last) if last.end == lines.start => last.end = lines.end,
            _ => self.0.push(lines),
        }
    }
}

enum Section {
    /// `[spaces]`, with the place of that header.
    AllSpaces(Range<usize>),
    /// `[spaces.NAME]`, with the number of its piece.
    OneSpace(usize),
    Other,
}

/// The first piece has the first spaces and everything that is not a space. The others have only spaces.
pub(super) fn cut(file: &str, spaces_per_piece: usize) -> Vec<Piece> {
    let (mut pieces, mut section, mut spaces) = (vec![Piece::default()], Section::Other, 0);
    let mut next_space = || {
        spaces += 1;
        (spaces - 1) / spaces_per_piece
    };
    let mut piece_with_header = 0;
    for (lines, tokens) in statements(file) {
        match tokens {
            ["[", "spaces", "]", ..] => section = Section::AllSpaces(lines.clone()),
            ["[", "spaces", ".", _, "]"] => section = Section::OneSpace(next_space()),
            ["[", ..] => section = Section::Other,
            _ => {}
        }
        let number = match (&section, tokens) {
            (Section::OneSpace(number), _) => *number,
            (Section::AllSpaces(_), [_, "=", ..]) => next_space(),
            _ => 0,
        };
        if number == pieces.len() {
            pieces.push(Piece::default());
        }
        if let Section::AllSpaces(header) = &section
            && number > piece_with_header
        {
            pieces[number].add(header.clone());
            piece_with_header = number;
        }
        pieces[number].add(lines);
    }
    pieces
}

/// Each header, or key with its value, or other line: its place, and its first tokens other than blanks.
fn statements(file: &str) -> impl Iterator<Item = (Range<usize>, [&str; 5])> {
    let (mut lexer, mut end) = (Source::new(file).lex(), 0);
    std::iter::from_fn(move || {
        let (start, mut tokens, mut count, mut depth) = (end, [""; 5], 0, 0);
        for token in lexer.by_ref() {
            end = token.span().end();
            match token.kind() {
                TokenKind::Whitespace => continue,
                TokenKind::Newline if depth <= 0 => break,
                TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => depth += 1,
                TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => depth -= 1,
                _ => {}
            }
            if let Some(slot) = tokens.get_mut(count) {
                *slot = &file[token.span().start()..end];
            }
            count += 1;
        }
        (end > start).then_some((start..end, tokens))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"
state_dir = "state"
[spaces.a]
team = "acme"
[teams.acme.environments.base]
setup = """
[spaces.in-a-string]
"""
[ spaces . "b" ] # [spaces.in-a-comment]
team = "acme"
addresses = [
  "10.0.0.1", # ]
]
[spaces]
c = { team = "acme" }
dotted.team = "acme"
d = {
  team = "acme",
}
dotted.version = 2
e = { team = "acme" }
[limits]
connections = 5
[spaces.f]
team = "acme""#;

    #[test]
    fn the_pieces_together_say_what_the_file_says() {
        for (size, count) in [(1, 6), (2, 3), (3, 2), (4, 2), (6, 1)] {
            let pieces = cut(FILE, size);
            assert_eq!(pieces.len(), count);
            let mut tables = pieces.iter().map(|piece| piece.text(FILE).parse::<toml::Table>().unwrap());
            let mut joined = tables.next().unwrap();
            for table in tables {
                assert_eq!(table.len(), 1);
                joined["spaces"].as_table_mut().unwrap().extend(table["spaces"].as_table().unwrap().clone());
            }
            assert_eq!(joined, FILE.parse().unwrap());
        }
    }

    #[test]
    fn every_place_in_a_piece_is_found_in_the_file() {
        for piece in cut(FILE, 2) {
            for (offset, byte) in piece.text(FILE).bytes().enumerate() {
                assert_eq!(FILE.as_bytes()[piece.offset_in_file(offset)], byte);
            }
        }
    }
}
