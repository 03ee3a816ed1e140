//! The names in a GraphQL request. A field cannot be selected without its name, whatever aliases and fragments do.

use std::borrow::Cow;

use http::header::CONTENT_TYPE;
use serde::Deserialize;

use super::{Halt, RequestView, view::unreadable_body};

pub(super) fn documents<'a>(view: &RequestView<'a>) -> Result<Vec<Cow<'a, str>>, Halt> {
    /// serde refuses a repeated `query`, on which parsers differ.
    #[derive(Deserialize)]
    struct Call {
        query: String,
    }
    let in_form = |form| form_urlencoded::parse(form).filter(|(name, _)| name == "query").map(|(_, value)| value);
    let mut documents: Vec<_> = in_form(view.query.unwrap_or_default().as_bytes()).collect();
    let body = view.text()?;
    let calls = match body.trim_ascii_start().first() {
        None => Ok(Vec::new()),
        Some(b'[') => serde_json::from_slice(body),
        Some(_) => serde_json::from_slice(body).map(|call: Call| vec![call]),
    };
    documents.extend(calls.map_err(|_| unreadable_body())?.into_iter().map(|call| call.query.into()));
    // `curl -d` labels JSON as a form, and a server may take the label's word for it.
    match view.headers.get(CONTENT_TYPE).map(|value| value.as_bytes().to_ascii_lowercase()) {
        Some(label) if label.starts_with(b"multipart/") => return Err(unreadable_body().into()),
        Some(label) if label.starts_with(b"application/json") => {}
        _ => documents.extend(in_form(body)),
    }
    // Lexers differ on whether a lone carriage return ends a comment.
    if documents.iter().any(|document| document.split('\r').skip(1).any(|rest| !rest.starts_with('\n'))) {
        return Err(unreadable_body().into());
    }
    Ok(documents)
}

/// Every name outside strings and comments.
pub(super) fn names(mut rest: &str) -> impl Iterator<Item = &str> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    std::iter::from_fn(move || {
        loop {
            // Digits are skipped, because old lexers read `1name` as two tokens.
            rest = &rest[rest.find(|c: char| c.is_ascii_alphabetic() || "_#\"".contains(c))?..];
            if let Some(block) = rest.strip_prefix("\"\"\"") {
                rest = after_block_string(block);
            } else if let Some(string) = rest.strip_prefix('"') {
                rest = after_string(string);
            } else if rest.starts_with('#') {
                rest = &rest[rest.find(['\n', '\r'])?..];
            } else {
                let (name, after) = rest.split_at(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()));
                rest = after;
                return Some(name);
            }
        }
    })
}

fn after_string(text: &str) -> &str {
    let mut is_escaped = false;
    let end = text.bytes().position(|byte| {
        let was_escaped = is_escaped;
        is_escaped = byte == b'\\' && !was_escaped;
        byte == b'"' && !was_escaped
    });
    end.map_or("", |end| &text[end + 1..])
}

fn after_block_string(mut text: &str) -> &str {
    while let Some((inside, rest)) = text.split_once("\"\"\"") {
        if !inside.ends_with('\\') {
            return rest;
        }
        text = rest;
    }
    ""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_and_comments_hide_no_field_and_name_none() {
        let document = "{ a(x: \"b \\\" c \\\\\") d # e \"\r f: g(y: \"\"\"h \" \\\"\"\" i\"\"\", z: 1j) k }";
        assert_eq!(names(document).collect::<Vec<_>>(), ["a", "x", "d", "f", "g", "y", "z", "j", "k"]);
    }
}
