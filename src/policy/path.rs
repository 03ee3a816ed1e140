//! Paths as servers might read them.

use percent_encoding::percent_decode;

/// More layers of escaping than this count as an attempt to hide something.
const MOST_DECODINGS: usize = 4;

/// Whether any server could resolve part of the path to its parent. Escapes that cannot, as in
/// `/@scope%2fpkg`, are fine.
pub(crate) fn may_climb(path: &str) -> bool {
    decoded(path).is_none_or(|path| segments(&path).any(|segment| segment.starts_with(b"..") && is_dots(segment)))
}

/// The path as the most lenient server would route it: decoded, in lower case, dots resolved.
pub(crate) fn lenient(path: &str) -> Option<String> {
    let path = decoded(path)?;
    let mut kept: Vec<&[u8]> = Vec::new();
    for segment in segments(&path) {
        match segment {
            b"" | b"." => {}
            b".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    Some(format!("/{}", String::from_utf8_lossy(&kept.join(&b'/')).to_ascii_lowercase()))
}

/// The path's decoded segments, with no dot segment resolved.
pub(crate) fn every_segment(path: &str) -> Option<Vec<String>> {
    Some(segments(&decoded(path)?).map(|segment| String::from_utf8_lossy(segment).trim().to_owned()).collect())
}

/// Whether all servers read the path alike, apart from letter case.
pub(crate) fn is_plain(path: &str) -> bool {
    !path.bytes().any(|byte| b"%\\;#".contains(&byte)) && !path.as_bytes().windows(2).any(|pair| pair == b"/.")
}

/// The segments as a server sees them if it splits the path before decoding it.
pub(crate) fn decoded_segments(path: &str) -> Vec<String> {
    let decode = |segment| {
        decoded(segment).and_then(|bytes| {
            let end = bytes.iter().position(|b| b";?#\0".contains(b)).unwrap_or(bytes.len());
            Some(String::from_utf8_lossy(&bytes[..end]).trim().to_owned()).filter(|text| !matches!(&**text, "" | "."))
        })
    };
    path.split('/').filter_map(decode).collect()
}

/// Percent-decodes the path repeatedly, because servers behind other proxies decode more than once.
fn decoded(path: &str) -> Option<Vec<u8>> {
    let mut path = path.as_bytes().to_vec();
    for _ in 0..=MOST_DECODINGS {
        let next: Vec<u8> = percent_decode(&path).collect();
        if next == path {
            return Some(path);
        }
        path = next;
    }
    None
}

/// Windows servers split at `\`; others cut a segment at `;`, or a decoded path at `?`, `#` or NUL.
fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|b| b"/\\".contains(b)).filter_map(|segment| segment.split(|b| b";?#\0".contains(b)).next())
}

/// Some servers trim trailing dots and white space.
fn is_dots(segment: &[u8]) -> bool {
    segment.iter().all(|b| *b == b'.' || *b == b'+' || b.is_ascii_whitespace())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_parent_segment_climbs() {
        for path in [
            "/v1/..",
            "/v1/../x",
            "/v1/%2e%2E/x",
            "/v1/.%2e/x",
            "/v1/..%2fx",
            "/v1/a%2f..%2f..%2fx",
            "/v1/..\\x",
            "/v1/..;a/x",
            "/v1/%252e%252e/x",
            "/v1/..%20/x",
            "/v1/..%00/x",
            "/v1/%25252525252e",
        ] {
            assert!(may_climb(path), "{path}");
        }
    }

    #[test]
    fn harmless_escapes_and_dots_do_not_climb() {
        for path in ["/v1/@scope%2fpkg", "/v1/a..b", "/v1/..a", "/v1//x", "/v1/./x", "/v1/100%25", "/v1/%zz"] {
            assert!(!may_climb(path), "{path}");
        }
    }
}
