//! Bad input, reported by key and without repeating anything that could be a secret.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Invalid {
    /// Keys and list positions, outermost first.
    pub(crate) path: Vec<String>,
    pub(crate) message: String,
}

impl Invalid {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { path: Vec::new(), message: redact(&message.to_string()) }
    }

    pub(crate) fn at(path: &[&str], message: impl fmt::Display) -> Self {
        Self::new(message).within(path)
    }

    /// Restates one of serde's errors, which would quote the offending value.
    pub(crate) fn from_serde(path: &Path, message: &str) -> Self {
        let segment = |segment: &Segment| match segment {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
            Segment::Unknown => None,
        };
        Self { path: path.iter().filter_map(segment).collect(), ..Self::new(restate(message)) }
    }

    /// The dotted key, as in `teams.acme.integrations`.
    pub(crate) fn key(&self) -> String {
        let quote = |key: &String| {
            let is_bare = |b: u8| b.is_ascii_alphanumeric() || b == b'-' || b == b'_';
            let bare = !key.is_empty() && key.bytes().all(is_bare);
            if bare { key.clone() } else { format!("{key:?}") }
        };
        redact(&self.path.iter().map(quote).collect::<Vec<_>>().join("."))
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() { f.write_str(&self.message) } else { write!(f, "{}: {}", self.key(), self.message) }
    }
}

impl std::error::Error for Invalid {}

pub(crate) fn from_json<T: DeserializeOwned>(value: impl Into<Value>) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(value.into())
        .map_err(|error| Invalid::from_serde(error.path(), &error.inner().to_string()))
}

/// Reads what a person gave for one of the API's keys, with the error that the API would give.
pub(crate) fn given_for<T: DeserializeOwned>(key: &str, value: impl Into<Value>) -> Result<T, Invalid> {
    from_json(value).within(&[key])
}

/// Says which enclosing keys an error belongs to.
pub(crate) trait Within {
    fn within(self, path: &[&str]) -> Self;
}

impl Within for Invalid {
    fn within(mut self, path: &[&str]) -> Self {
        self.path.splice(..0, path.iter().map(|key| key.to_string()));
        self
    }
}

impl<T> Within for Result<T, Invalid> {
    fn within(self, path: &[&str]) -> Self {
        self.map_err(|invalid| invalid.within(path))
    }
}

fn restate(message: &str) -> String {
    let (found, expected) = message.rsplit_once(", expected ").unwrap_or((message, ""));
    let known = || expected.split('`').skip(1).step_by(2);
    if let Some(key) = found.strip_prefix("unknown field `") {
        return format!("unknown key{}", did_you_mean(key.trim_end_matches('`'), known()));
    }
    if let Some(value) = found.strip_prefix("unknown variant `") {
        return format!("unknown value{}", did_you_mean(value.trim_end_matches('`'), known()));
    }
    if let Some(key) = message.strip_prefix("missing field ") {
        return format!("the key {key} is missing");
    }
    let Some(value) = found.strip_prefix("invalid type: ").or(found.strip_prefix("invalid value: ")) else {
        return message.to_owned();
    };
    let expected = match expected {
        "a map" => "a table",
        "a sequence" => "a list",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number from 0",
        "i32" | "i64" => "a whole number",
        "f64" => "a number",
        other if other.starts_with("struct ") => "a table",
        other => other,
    };
    let kind = match value.split(' ').next() {
        _ if found.starts_with("invalid value") => return format!("expected {expected}"),
        Some("string") => "a string",
        Some("boolean") => "a boolean",
        Some("integer" | "floating") => "a number",
        Some("sequence") => "a list",
        Some("map") => "a table",
        _ => "something else",
    };
    format!("expected {expected}, found {kind}")
}

/// The end of a sentence about an unknown word: the nearest known one, or else the choices.
pub(crate) fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_CHOICES: usize = 12;
    let word: String = word.trim().to_lowercase().chars().take(64).collect();
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |candidate: &str| strsim::damerau_levenshtein(&word, candidate);
    match known.iter().min_by_key(|candidate| distance(candidate)) {
        Some(near) if distance(near) <= (near.len() / 3).max(1) => format!("; did you mean `{near}`?"),
        Some(_) if known.len() <= MOST_CHOICES => format!("; the choices are {}", known.join(", ")),
        _ => String::new(),
    }
}

/// Hides words that look like keys, which people paste where a name belongs, and control characters.
pub(crate) fn redact(text: &str) -> String {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let mut shown = String::with_capacity(text.len());
    for piece in text.split_inclusive(|c| !in_word(c)) {
        let word = piece.trim_end_matches(|c| !in_word(c));
        shown.push_str(if looks_like_key(word) { "<hidden>" } else { word });
        shown.extend(piece[word.len()..].chars().map(|c| if c.is_control() { ' ' } else { c }));
    }
    shown
}

fn looks_like_key(word: &str) -> bool {
    const PREFIXES: [&str; 12] =
        ["sk-", "sk_", "rk_", "ghp_", "gho_", "ghs_", "github_pat_", "xox", "AIza", "AKIA", "lin_api_", "ntn_"];
    let is_random = |run: &str| {
        let has = |class: fn(&u8) -> bool| run.as_bytes().iter().any(class);
        let mixed_case = has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase);
        run.len() >= 24 || run.len() >= 14 && (has(u8::is_ascii_digit) || mixed_case)
    };
    let has_prefix = word.len() >= 12 && PREFIXES.iter().any(|prefix| word.starts_with(prefix));
    let has_uuid =
        word.split(['-', '_']).map(str::len).collect::<Vec<_>>().windows(5).any(|runs| runs == [8, 4, 4, 4, 12]);
    has_prefix || has_uuid || word.split(['-', '_']).any(is_random) && !names_a_call(word)
}

/// Such as `DeleteObjectVersion`: a verb, and then only capitalised words.
fn names_a_call(word: &str) -> bool {
    const VERBS: [&str; 12] =
        ["Batch", "Create", "Delete", "Describe", "Get", "List", "Modify", "Put", "Send", "Start", "Stop", "Update"];
    let is_rest_of_word = |rest: &str| rest.len() > 1 && rest.bytes().all(|byte| byte.is_ascii_lowercase());
    VERBS.iter().any(|verb| word.starts_with(verb))
        && word.split(|c: char| c.is_ascii_uppercase()).skip(1).all(is_rest_of_word)
}

/// Stricter than [`redact`], for places where a pasted key is likely: every part must read as a word.
pub(crate) fn reads_as_words(text: &str) -> bool {
    text.split(|c: char| "-_./ \"'~".contains(c)).all(|part| {
        let word = part.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_one_case = word.chars().skip(1).all(char::is_lowercase) || word.chars().all(char::is_uppercase);
        word.chars().all(char::is_alphabetic) && is_one_case && word.len() <= 14 && part.len() - word.len() <= 4
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_the_wrong_type_is_described_and_not_quoted() {
        let message = restate(r#"invalid type: string "hunter2, expected x", expected a boolean"#);
        assert_eq!(message, "expected a boolean, found a string");
        assert_eq!(
            restate(r#"invalid type: string "x", expected u64"#),
            "expected a whole number from 0, found a string"
        );
    }

    #[test]
    fn a_near_miss_is_suggested_and_a_far_one_gets_the_choices() {
        assert_eq!(did_you_mean("Strype", ["slack", "stripe"]), "; did you mean `stripe`?");
        assert_eq!(did_you_mean("jira", ["slack", "stripe"]), "; the choices are slack, stripe");
    }

    #[test]
    fn keys_are_hidden_and_names_are_not() {
        assert_eq!(redact("`sk_live_abcdef` is unset"), "`<hidden>` is unset");
        assert_eq!(redact("x/0123456789abcdef0123\n"), "x/<hidden> ");
        let names = "STRIPE_SECRET_KEY s3:DeleteObjectVersion safe_for_third_parties /etc/moatgate/secrets/é";
        assert_eq!(redact(names), names);
    }
}
