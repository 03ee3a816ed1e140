//! `.env` files. Nothing in them is expanded, or the gateway's own secrets could end up in a team's variables.

use std::collections::BTreeMap;

use crate::model::{VariableName, redact};
use crate::text::shell::Assignments;

/// A later line wins. An error gives the line's number and never its text, which may be a secret.
pub(crate) fn parse(text: &str) -> Result<BTreeMap<VariableName, String>, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut rest, mut variables) = (text.trim_start(), BTreeMap::new());
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        if rest.starts_with('#') {
            take_line(&mut rest);
        } else {
            let at_line = |why| format!("line {}: {why}", text[..start].matches('\n').count() + 1);
            let (name, value) = take_assignment(&mut rest).map_err(at_line)?;
            variables.insert(name, value);
        }
        rest = rest.trim_start();
    }
    Ok(variables)
}

fn take_line<'a>(rest: &mut &'a str) -> &'a str {
    let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
    *rest = after;
    line
}

fn take_assignment(rest: &mut &str) -> Result<(VariableName, String), &'static str> {
    let (before, after) = rest.split_once('=').filter(|(name, _)| !name.contains('\n')).ok_or("expected NAME=value")?;
    let name: VariableName = match before.trim().split_once(char::is_whitespace) {
        Some((first, name)) if first.eq_ignore_ascii_case("export") => name.trim().parse()?,
        _ => before.trim().parse()?,
    };
    *rest = after.trim_start_matches(|c: char| c != '\n' && c.is_whitespace());
    let Some(quote) = rest.chars().next().filter(|c| "'\"`".contains(*c)) else {
        *rest = after;
        let line = take_line(rest);
        // A `#` inside a word, as in a colour or a URL, starts no comment.
        let comment = line.match_indices('#').find(|(index, _)| line[..*index].ends_with(char::is_whitespace));
        let value = line[..comment.map_or(line.len(), |(index, _)| index)].trim();
        let is_assignment =
            |word: &str| word.split_once('=').is_some_and(|(name, _)| name.parse::<VariableName>().is_ok());
        if before.trim().contains(char::is_whitespace) && value.split_whitespace().skip(1).any(is_assignment) {
            return Err("write one variable on each line, or quote the value");
        }
        // The last line of base64 would otherwise become a name, which every member can read.
        if value.bytes().all(|b| b == b'=') && redact(&name) != *name {
            return Err("this looks like the end of a value; quote a value that spans lines");
        }
        return Ok((name, value.to_owned()));
    };
    let value = take_quoted(rest, quote)?;
    match take_line(rest).trim_start().chars().next() {
        None | Some('#') => Ok((name, value)),
        Some(_) => Err("there is text after the closing quote, or a quote is missing"),
    }
}

fn take_quoted(rest: &mut &str, quote: char) -> Result<String, &'static str> {
    const UNCLOSED: &str = "the quote is never closed";
    let (mut characters, mut value) = (rest[1..].chars(), String::new());
    loop {
        match characters.next().ok_or(UNCLOSED)? {
            // `'\''` is how a shell writes a single quote inside single quotes.
            '\'' if quote == '\'' && characters.as_str().starts_with(r"\''") => {
                characters.nth(2);
                value.push('\'');
            }
            end if end == quote => break,
            '\\' if quote == '"' => match characters.next().ok_or(UNCLOSED)? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                't' => value.push('\t'),
                literal @ ('"' | '\\' | '$' | '`') => value.push(literal),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
    *rest = characters.as_str();
    Ok(value)
}

/// A shell stops at this line with a syntax error. Other readers gain no variable by it, because a later line sets
/// this name again, and git only warns of a wrong value.
const NOT_FOR_A_SHELL: &str = "GIT_HTTP_PROXY_AUTHMETHOD=) a shell needs --format shell";

/// The lines of a `.env` file.
pub(crate) fn lines(variables: &BTreeMap<String, String>) -> Assignments<'_> {
    kept_from_shells(Assignments::of(variables, |name, value| Some(format!("{name}={}", quote(value)?))))
}

/// The lines for Docker's `--env-file`, which knows no quotes or escapes.
pub(crate) fn lines_for_docker(variables: &BTreeMap<String, String>) -> Assignments<'_> {
    let is_one_line = |value: &str| !value.contains(|c| has_no_escape(c) || "\n\r".contains(c));
    kept_from_shells(Assignments::of(variables, |name, value| is_one_line(value).then(|| format!("{name}={value}"))))
}

/// People also `source` these files. That goes on working where each value is known to be only text to a shell.
fn kept_from_shells(mut assignments: Assignments<'_>) -> Assignments<'_> {
    let is_text = |line: &String| {
        let (_, value) = line.split_once('=').unwrap_or_default();
        match value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
            // For a name that is declared an integer, a shell evaluates `a[$(command)]` even in quotes.
            Some(quoted) => !quoted.contains(['\'', '[']),
            None => value.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_./:@,+=?%*".contains(&b)),
        }
    };
    if !assignments.lines.iter().all(is_text) {
        assignments.lines.insert(0, NOT_FOR_A_SHELL.to_owned());
    }
    assignments
}

/// Some readers take these for a line's end.
fn has_no_escape(c: char) -> bool {
    c.is_control() && !"\t\n\r".contains(c) || ['\u{2028}', '\u{2029}'].contains(&c)
}

/// A value on one line, so that a reader that goes by lines finds no other variable in it. Docker keeps quotes, so a
/// value gets them only if libraries would misread it without.
fn quote(value: &str) -> Option<String> {
    if value.contains(has_no_escape) {
        return None;
    }
    if value == value.trim() && !value.contains(|c| "'\"`$#\\\t\n\r".contains(c)) {
        return Some(value.to_owned());
    }
    // Single quotes are literal in every dialect, except that some read `\'` as an escape.
    if !value.contains(['\'', '\n', '\r']) && !value.ends_with('\\') {
        return Some(format!("'{value}'"));
    }
    let escape = |c: char| "\\\"$`".contains(c).then_some('\\').into_iter().chain([c]);
    let escaped: String = value.chars().flat_map(escape).collect();
    Some(format!("\"{}\"", escaped.replace('\n', "\\n").replace('\r', "\\r")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value(text: &str) -> String {
        parse(text).unwrap().remove("A").unwrap()
    }

    #[test]
    fn values_read_as_people_write_them() {
        for (text, expected) in [
            ("A=1", "1"),
            ("  export   A = two words  # why\r\nB=2", "two words"),
            ("# A=old\n\nA=\nB=2", ""),
            ("A= # nothing", ""),
            ("A=#fff", "#fff"),
            ("A=https://x/#top?a=b", "https://x/#top?a=b"),
            ("A='$HOME \\n # \"'", "$HOME \\n # \""),
            ("A=\"${HOME} $(id) \\n\\\"\\d\" # why", "${HOME} $(id) \n\"\\d"),
            ("A=\"one\r\n  two\r\n\"\r\nB=2", "one\n  two\n"),
            ("A=`it's \"both\"`", "it's \"both\""),
            (r"export A='it'\''s'", "it's"),
            ("A=1\nA=2", "2"),
        ] {
            assert_eq!(value(text), expected, "{text}");
        }
    }

    #[test]
    fn an_error_gives_the_line_and_not_its_text() {
        for (text, expected) in [
            ("A=1\nhunter2\nB=2", "line 2: expected NAME=value"),
            ("A='1\n1'\n\nB=\"hunter2", "line 4: the quote is never closed"),
            ("A=\"hunter2\nB=\"2\"", "line 1: there is text after"),
            ("A=c2VjcmV0\nhunter2c2VjcmV0c2Vj==", "line 2: this looks like the end of a value"),
            ("export A=hunter2 B=2", "line 1: write one variable on each line"),
            ("hunter 2=1", "line 1: a variable name matches"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.starts_with(expected) && !error.contains("hunter"), "{error}");
        }
    }

    #[test]
    fn a_shell_reads_every_value_back_or_none() {
        let folder = tempfile::tempdir().unwrap();
        let values = [
            "",
            "https://a/?b=c",
            "$(>ran)",
            "a >ran",
            "a&>ran",
            "'$(>ran)'",
            "a[$(>ran)]",
            "'中$(>ran)",
            "~",
            "a;>ran",
        ];
        for (index, value) in values.into_iter().enumerate() {
            let variables = BTreeMap::from([("A".to_owned(), value.to_owned())]);
            for (format, written) in [("dotenv", lines(&variables)), ("docker", lines_for_docker(&variables))] {
                std::fs::write(folder.path().join("env"), written.lines.join("\n")).unwrap();
                for (shell, script) in
                    [("sh", ". ./env && echo \"=$A\""), ("bash", "declare -i A; . ./env; eval \"$(cat env)\"")]
                {
                    let output = std::process::Command::new(shell).args(["-c", script]).current_dir(&folder).output();
                    let is_read = shell == "sh" && index < if format == "dotenv" { 3 } else { 2 };
                    let read = String::from_utf8(output.unwrap().stdout).unwrap();
                    // To Docker's format, a value's own quotes are text, and it makes no promise to a shell.
                    if !(format == "docker" && value == "'$(>ran)'") {
                        assert_eq!(
                            read,
                            if is_read { format!("={value}\n") } else { String::new() },
                            "{format}: {value}"
                        );
                    }
                    assert!(!folder.path().join("ran").exists(), "{format}: {value}");
                }
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_value_spans_lines(text in r"[a='\\\n\r\x0b\x0c\x1c\x{85}\x{2028}]{0,4}") {
            let ends_a_line = ['\n', '\r', '\x0b', '\x0c', '\x1c', '\u{85}', '\u{2028}'];
            prop_assert!(quote(&text).is_none_or(|quoted| !quoted.contains(ends_a_line)));
        }

        #[test]
        fn what_is_printed_reads_back(text in "[a é'\"`$#=\\\\n\n]{0,12}") {
            prop_assert_eq!(value(&format!("A={}\nB=1", quote(&text).unwrap())), &*text);
            prop_assert_eq!(value(&format!("A={}", quote(&format!("{text}\r")).unwrap())), format!("{text}\r"));
            prop_assert_eq!(value(&format!("export A={}\nB=1", crate::text::shell::quote(&text))), text);
        }
    }
}
