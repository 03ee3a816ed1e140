//! One access rule, such as `GET /v1/charges/**` or `push acme/app agents/{space}/**`.

use std::{fmt, str::FromStr, sync::Arc};

use percent_encoding::percent_decode_str;

use super::{
    did_you_mean,
    glob::{Glob, SPACE_VARIABLE},
    is_visible, serde_as_text, word_enum,
};

const LONGEST_RULE: usize = 512;
pub(crate) const METHODS: [&str; 17] = [
    "GET",
    "HEAD",
    "POST",
    "PUT",
    "PATCH",
    "DELETE",
    "OPTIONS",
    "QUERY",
    "PROPFIND",
    "PROPPATCH",
    "MKCOL",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
    "REPORT",
    "PURGE",
];
const FORMS: &str = "a rule is `METHOD /path`, `push OWNER/REPO BRANCH`, `delete-ref OWNER/REPO BRANCH`, \
    `query FIELD`, `mutation FIELD`, `action SERVICE:NAME`, `tool NAME`, `model NAME` or `@bundle`";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    /// The rule in its usual spelling.
    pub(crate) words: Arc<str>,
    pub(crate) selector: Selector,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Selector {
    /// A method of `None` is any.
    Route {
        method: Option<&'static str>,
        path: PathGlob,
    },
    /// `name` is the whole ref, as in `refs/heads/main`.
    Ref {
        change: RefChange,
        repository: Glob,
        name: Glob,
    },
    Named(NameKind, Glob),
    Bundle(String),
}

/// Servers differ on whether `%2F` separates segments, so a path has a pattern for each way.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PathGlob {
    pub(crate) split_first: Glob,
    /// `None` where it would be the same.
    pub(crate) decoded_first: Option<Box<Glob>>,
}

word_enum! {
    RefChange { Push = "push", Delete = "delete-ref" }
}

word_enum! {
    NameKind { Query = "query", Mutation = "mutation", Action = "action", Tool = "tool", Model = "model" }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST_RULE {
            return Err(format!("a rule has at most {LONGEST_RULE} bytes"));
        }
        let words: Vec<&str> = text.split_whitespace().collect();
        if !words.iter().all(|word| word.chars().all(is_visible)) {
            return Err("this rule has a character that cannot be seen; type it again".to_owned());
        }
        if text.replace(SPACE_VARIABLE, "").contains(['{', '}']) {
            return Err(format!(
                "the only variable is {SPACE_VARIABLE}; write `*` for any other text, and a rule for each choice"
            ));
        }
        let Some((first, rest)) = words.split_first() else { return Err(format!("this is empty; {FORMS}")) };
        let keyword = first.to_ascii_lowercase();
        let method = METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(first));
        // HTTP has a method QUERY too, and only a path tells it from GraphQL's.
        let is_path = rest.first().is_some_and(|word| word.starts_with('/'));
        let kind = NameKind::ALL.iter().copied().find(|kind| kind.word() == keyword && !(is_path && method.is_some()));
        let (first, selector) = if let Some(kind) = kind {
            (kind.word(), named(kind, &rest.join(" "))?)
        } else if let Some(change) = RefChange::ALL.iter().copied().find(|change| change.word() == keyword) {
            (change.word(), reference(change, rest)?)
        } else if let (Some(name), []) = (keyword.strip_prefix('@'), rest) {
            (&*keyword, Selector::Bundle(name.to_owned()))
        } else if method.is_some() || *first == "*" {
            let first = method.unwrap_or("*");
            (first, Selector::Route { method, path: path(first, rest)? })
        } else {
            return Err(unknown_keyword(first));
        };
        Ok(Self { words: [&[first], rest].concat().join(" ").into(), selector })
    }
}

fn unknown_keyword(word: &str) -> String {
    if word.starts_with('/') {
        return format!("a path needs a method; did you mean `* {word}`?");
    }
    if ["all", "read", "none"].contains(&word) {
        return format!("`{word}` is no rule; did you mean `default = \"{word}\"`?");
    }
    let methods = METHODS.map(str::to_ascii_lowercase);
    let keywords =
        NameKind::ALL.iter().map(|kind| kind.word()).chain(RefChange::ALL.iter().map(|change| change.word()));
    match did_you_mean(word, keywords.map(|word| -> &str { word }).chain(methods.iter().map(String::as_str))) {
        hint if hint.is_empty() => FORMS.to_owned(),
        hint => format!("no rule begins with `{word}`{hint}"),
    }
}

fn path(method: &str, words: &[&str]) -> Result<PathGlob, String> {
    let [path] = words else { return Err(format!("expected one path, as in `{method} /v1/**`; write a space as %20")) };
    let instead = |why: &str, path: &str| Err(format!("{why}; did you mean `{method} {path}`?"));
    if let Some((_, rest)) = path.split_once("://") {
        return instead(
            "the entry names the host, and a rule only the path",
            rest.find('/').map_or("/**", |start| &rest[start..]),
        );
    }
    if !path.starts_with('/') {
        let rest = if *path == "*" { "**" } else { path };
        return instead("a path begins with `/`", &format!("/{rest}"));
    }
    if let Some((start, _)) = path.split_once(['?', '#']) {
        return instead("a rule sees the path without its query", start);
    }
    if path.to_ascii_lowercase().contains("%2a") {
        return Err("a rule cannot name a `*` itself; write `*`, which matches it too".to_owned());
    }
    let split_first: Vec<_> =
        path.split_terminator('/').skip(1).map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
    let decoded_first: Vec<_> = split_first.iter().flat_map(|segment| segment.split('/')).collect();
    if decoded_first.iter().any(|segment| matches!(*segment, "" | "." | "..")) {
        return Err("a path has no empty, `.` or `..` segment".to_owned());
    }
    let differs = decoded_first.len() != split_first.len();
    let decoded_first = differs.then(|| Glob::of_segments(decoded_first)).transpose()?.map(Box::new);
    Ok(PathGlob { split_first: Glob::of_segments(&split_first)?, decoded_first })
}

fn reference(change: RefChange, words: &[&str]) -> Result<Selector, String> {
    let word = change.word();
    let [repository, name] = words else {
        return Err(format!("expected a repository and a branch, as in `{word} acme/app agents/**`"));
    };
    let repository = repository.strip_suffix(".git").unwrap_or(repository);
    if repository.contains([':', '@'])
        || repository.starts_with("github.com/")
        || repository.split('/').any(str::is_empty)
    {
        return Err(format!("expected the repository's path without its host, as in `{word} acme/app {name}`"));
    }
    let whole = if name.starts_with("refs/") { name.to_string() } else { format!("refs/heads/{name}") };
    if !is_ref_name(&whole.replace('*', "x").replace(SPACE_VARIABLE, "x")) {
        return Err(format!(
            "git has no branch of this shape; expected one such as main or agents/{SPACE_VARIABLE}/**"
        ));
    }
    Ok(Selector::Ref {
        change,
        repository: Glob::of_segments(repository.split('/'))?,
        name: Glob::of_segments(whole.split('/'))?,
    })
}

/// Whether git takes the text for the whole name of one ref, as `git check-ref-format` decides.
pub(crate) fn is_ref_name(name: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.starts_with("refs/")
        && name.split('/').all(is_part)
        && !name.ends_with('.')
        && !name.contains("..")
        && !name.contains("@{")
        && !name.contains(|c: char| !is_visible(c) || " ~^:?*[\\".contains(c))
}

fn named(kind: NameKind, name: &str) -> Result<Selector, String> {
    let is_word = |text: &str, others: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    let (is_valid, example) = match kind {
        NameKind::Query => (is_word(name, "_*"), "viewer"),
        NameKind::Mutation => (is_word(name, "_*"), "addComment"),
        NameKind::Action => {
            let parts = name.split_once(':');
            (
                name == "*" || parts.is_some_and(|(service, name)| is_word(service, "-*") && is_word(name, "*")),
                "dynamodb:PutItem",
            )
        }
        NameKind::Tool => (!name.is_empty() && !name.contains(','), "get_*"),
        NameKind::Model => (!name.is_empty() && !name.contains([' ', ',']), "claude-haiku-*"),
    };
    if !is_valid {
        return Err(format!("expected one name, as in `{} {example}`", kind.word()));
    }
    Ok(Selector::Named(kind, Glob::of_name(name)))
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

serde_as_text!(Rule);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_as_people_type_it_gets_its_usual_spelling() {
        for (typed, usual) in [
            ("  get   /v1/Charges ", "GET /v1/Charges"),
            ("PUSH acme/app\tagents/{space}/**", "push acme/app agents/{space}/**"),
            ("@Pull-Requests", "@pull-requests"),
            ("QUERY viewer", "query viewer"),
            ("query /search", "QUERY /search"),
        ] {
            assert_eq!(typed.parse::<Rule>().unwrap(), usual.parse().unwrap());
            assert_eq!(typed.parse::<Rule>().unwrap().to_string(), usual);
        }
    }

    #[test]
    fn a_rule_that_cannot_be_parsed_gets_a_suggestion() {
        for (typed, suggestion) in [
            ("GET v1", "`GET /v1`"),
            ("GET *", "`GET /**`"),
            ("GTE /v1", "`get`"),
            ("read", "`default = \"read\"`"),
            ("/v1/charges", "`* /v1/charges`"),
            ("POST https://api.stripe.com/v1/refunds", "`POST /v1/refunds`"),
            ("GET /v1/charges?limit=1", "`GET /v1/charges`"),
            ("GET /repos/{owner}/app", "`*`"),
            ("GET /a/../b", "`..`"),
            ("GET /a**b", "`a*/**/*b`"),
            ("push main", "`push acme/app agents/**`"),
            ("push https://github.com/acme/app main", "`push acme/app main`"),
            ("push acme/app a..b", "no branch of this shape"),
            ("mutaton addStar", "`mutation`"),
            ("mutation repository.issue", "`mutation addComment`"),
            ("action PutItem", "dynamodb:PutItem"),
            ("model a, b", "one name"),
            ("tool get\u{200b}", "cannot be seen"),
            ("", "`@bundle`"),
        ] {
            let error = typed.parse::<Rule>().unwrap_err();
            assert!(error.contains(suggestion), "{typed}: {error}");
        }
    }
}
