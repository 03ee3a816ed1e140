//! Paths as servers might read them.

use crate::model::is_visible;
use icu_normalizer::ComposingNormalizerBorrowed;
use percent_encoding::percent_decode;

/// More layers of escaping than this count as an attempt to hide something.
const MOST_DECODINGS: usize = 4;

/// Whether any server could resolve part of the path to its parent. Escapes that cannot, as in
/// `/@scope%2fpkg`, are fine.
pub(crate) fn may_climb(path: &str) -> bool {
    if is_plain(path) && !path.contains('.') {
        return false;
    }
    decoded(path).is_none_or(|path| whole_segments(&path).chain(segments(&path)).any(may_be_parent))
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
    path.is_ascii()
        && !path.bytes().any(|byte| b"%\\;#".contains(&byte))
        && !path.as_bytes().windows(2).any(|pair| pair == b"/.")
}

/// Whether all servers take a segment, once decoded, as it stands.
pub(super) fn is_read_alike(segment: &str) -> bool {
    let is_simple = |byte: u8| byte.is_ascii_graphic() && !b"%\\;?#/".contains(&byte);
    if segment.bytes().all(is_simple) {
        return !matches!(segment, "" | "." | "..");
    }
    decoded(segment).is_some_and(|bytes| bytes == segment.as_bytes())
        && !segment.contains(['\\', ';', '?', '#', '\0', char::REPLACEMENT_CHARACTER])
        && segment.split('/').all(|part| part == part.trim() && !matches!(part, "" | "." | ".."))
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

/// The path after every rewriting that some server does, repeated because servers stand behind other proxies.
/// `None` if there is no telling what it would become.
fn decoded(path: &str) -> Option<Vec<u8>> {
    let mut path = path.as_bytes().to_vec();
    for _ in 0..=MOST_DECODINGS {
        // IIS reads `%u002e` as a dot.
        if path.windows(6).any(|six| six[..2].eq_ignore_ascii_case(b"%u") && six[2..].iter().all(u8::is_ascii_hexdigit))
        {
            return None;
        }
        let next = simplified(percent_decode(&path).collect())?;
        if next == path {
            return Some(path);
        }
        path = next;
    }
    None
}

/// Folds look-alikes such as `．` into ASCII, and drops what a server may drop, as URL parsers do with tabs.
fn simplified(mut bytes: Vec<u8>) -> Option<Vec<u8>> {
    if !bytes.is_ascii() {
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            // A stray continuation byte is part of an overlong form, which a lax decoder turns into ASCII.
            if chunk.invalid().iter().any(|byte| (0x80..0xc0).contains(byte)) {
                return None;
            }
            text.extend(chunk.valid().chars().filter(|c| c.is_ascii() || is_visible(*c)));
        }
        // Windows maps these to slashes, though Unicode's own folding does not.
        let folded = ComposingNormalizerBorrowed::new_nfkc().normalize(&text).replace(['∕', '⁄', '∖', '¥', '₩'], "/");
        bytes = folded.replace('。', ".").into_bytes();
    }
    bytes.retain(|byte| *byte == 0 || !byte.is_ascii_control());
    Some(bytes)
}

/// Windows servers split at `\` too.
fn whole_segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|b| b"/\\".contains(b))
}

/// Some servers cut a segment at `;`, or a decoded path at `?`, `#` or NUL.
fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    whole_segments(path).filter_map(|segment| segment.split(|b| b";?#\0".contains(b)).next())
}

/// A segment is known to be a name if it has a letter or a digit, or fewer than two dots. Servers trim the rest.
fn may_be_parent(segment: &[u8]) -> bool {
    segment.iter().filter(|byte| **byte == b'.').count() >= 2
        && !String::from_utf8_lossy(segment).chars().any(char::is_alphanumeric)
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
            "/v1/.%09./x",
            "/v1/%20../x",
            "/v1/%u002e%u002e/x",
            "/v1/%c0%ae%c0%ae/x",
            "/v1/‥/x",
            "/v1/..%ef%bc%8fx",
            "/v1/.%e2%80%8b./x",
        ] {
            assert!(may_climb(path), "{path}");
        }
    }

    #[test]
    fn harmless_escapes_and_dots_do_not_climb() {
        for path in [
            "/v1/@scope%2fpkg",
            "/v1/a..b",
            "/v1/..a",
            "/v1//x",
            "/v1/./x",
            "/v1/100%25",
            "/v1/%zz",
            "/v1/caf%E9.tar.gz",
            "/v1/👍",
            "/v1/日.本.語",
        ] {
            assert!(!may_climb(path), "{path}");
        }
    }
}
