//! The headers that the gateway changes on any request or reply, whatever its service.

use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Version,
    header::{
        ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, EXPECT, HOST, RANGE, TE, TRAILER, TRANSFER_ENCODING, UPGRADE,
    },
    request, response,
};

use crate::{
    policy::{Reason, Refusal},
    proxy::body::{memory_of_headers, size_of_headers},
    upstream::Failure,
};

/// HTTP/1's parser needs a count. It is given a higher one, because it refuses without saying why.
pub(in crate::proxy) const MOST_FIELDS: usize = 400;

/// Refuses a head that is too large, and returns the memory that it takes.
pub(super) fn size_within(request: &request::Parts, limit: usize) -> Result<usize, Refusal> {
    let url = request.uri.path_and_query().map_or(0, |path| path.as_str().len());
    let size = url + size_of_headers(&request.headers);
    if size <= limit && (request.headers.len() <= MOST_FIELDS || request.version == Version::HTTP_2) {
        return Ok(url + memory_of_headers(&request.headers));
    }
    let why = if size <= limit {
        format!("the request has over {MOST_FIELDS} header fields. Send fewer")
    } else {
        format!(
            "the URL and headers are over {limit} bytes. Send less; the gateway's operator can raise limits.request_headers"
        )
    };
    Err(Refusal::new(Reason::LimitExceeded, why).with_status(http::StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE))
}

/// Reduces the headers to what the upstream will get, so that policy decides on exactly that.
pub(super) fn prepare_request(request: &mut request::Parts) -> Result<(), Refusal> {
    let headers = &mut request.headers;
    // WebSocket is the only upgrade kept. Any other, such as h2c, would carry requests that policy never sees.
    let is_websocket =
        request.version == Version::HTTP_11 && request.method == Method::GET && lists(headers, UPGRADE, "websocket");
    let takes_trailers = lists(headers, TE, "trailers");
    if !strip_hop(headers) {
        return Err(Refusal::new(Reason::BadRequest, "only `Transfer-Encoding: chunked` is supported"));
    }
    // `Expect` is not forwarded, because hyper sends 100 Continue itself when the body is first read.
    headers.remove(EXPECT);
    if is_websocket {
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    } else if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    Ok(())
}

/// Withdraws the client's offers of compression that would hide a key from the search, or make it costly.
pub(super) fn keep_reply_searchable(headers: &mut HeaderMap) {
    let is_offer = |name: &&HeaderName| {
        matches!(name.as_str(), "sec-websocket-extensions" | "grpc-accept-encoding" | "connect-accept-encoding")
    };
    while let Some(name) = headers.keys().find(is_offer).cloned() {
        headers.remove(name);
    }
    // A part of a compressed body cannot be decoded.
    let is_ranged = headers.contains_key(RANGE);
    let offers = || tokens(headers, ACCEPT_ENCODING);
    if offers().any(|offer| is_ranged || !is_cheap_to_decode(offer)) {
        let kept: Vec<&str> = offers().filter(|offer| !is_ranged && is_cheap_to_decode(offer)).collect();
        let kept = HeaderValue::from_str(&kept.join(", ")).ok().filter(|kept| !kept.is_empty());
        headers.insert(ACCEPT_ENCODING, kept.unwrap_or(HeaderValue::from_static("identity")));
    }
}

/// A decoder for brotli or zstd takes megabytes, so a space could have only a few such replies open.
fn is_cheap_to_decode(offer: &str) -> bool {
    let coding = offer.split(';').next().unwrap_or_default().trim();
    ["gzip", "x-gzip", "deflate", "identity"].iter().any(|cheap| coding.eq_ignore_ascii_case(cheap))
}

pub(super) fn prepare_response(response: &mut response::Parts, has_body: bool) -> Result<(), Failure> {
    // hyper lowers the version again for a client that spoke HTTP/1.0.
    response.version = Version::HTTP_11;
    let headers = &mut response.headers;
    if !strip_hop(headers) {
        return Err(Failure::BadResponse("has a Transfer-Encoding other than chunked"));
    }
    if response.status == http::StatusCode::SWITCHING_PROTOCOLS {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    }
    // HTTP/1.1 carries trailers only in a chunked body, which has no `Content-Length`.
    if has_body && headers.contains_key(TRAILER) {
        headers.remove(CONTENT_LENGTH);
    }
    Ok(())
}

pub(super) fn set_host(headers: &mut HeaderMap, authority: &str) -> Result<(), Refusal> {
    let value =
        HeaderValue::from_str(authority).map_err(|_| Refusal::new(Reason::BadRequest, "the host is invalid"))?;
    headers.insert(HOST, value);
    Ok(())
}

/// Whether the request uses a scheme that authenticates the whole connection.
pub(super) fn authenticates_connection(headers: &HeaderMap) -> bool {
    let mut schemes = headers
        .get_all(http::header::AUTHORIZATION)
        .iter()
        .filter_map(|value| value.as_bytes().split(|b| *b == b' ').next());
    schemes
        .any(|scheme| [&b"ntlm"[..], b"negotiate", b"kerberos"].iter().any(|known| scheme.eq_ignore_ascii_case(known)))
}

pub(super) fn lists(headers: &HeaderMap, name: HeaderName, token: &str) -> bool {
    tokens(headers, name).any(|listed| listed.eq_ignore_ascii_case(token))
}

/// Removes the hop-by-hop headers. False if the body has a transfer coding that the next hop would not know to undo.
fn strip_hop(headers: &mut HeaderMap) -> bool {
    if headers.contains_key(TRANSFER_ENCODING) {
        let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
        if !codings.next().is_some_and(|only| only.as_bytes().eq_ignore_ascii_case(b"chunked"))
            || codings.next().is_some()
        {
            return false;
        }
        headers.remove(CONTENT_LENGTH);
    }
    let is_hop = |name: &&HeaderName| {
        matches!(
            name.as_str(),
            "connection"
                | "keep-alive"
                | "proxy-connection"
                | "proxy-authorization"
                | "proxy-authenticate"
                | "te"
                | "transfer-encoding"
                | "upgrade"
        )
    };
    let named = tokens(headers, CONNECTION)
        .filter(|name| headers.contains_key(*name))
        .filter_map(|name| name.parse::<HeaderName>().ok());
    let named = named.filter(|name| name != HOST && name != CONTENT_LENGTH);
    for name in headers.keys().filter(is_hop).cloned().chain(named).collect::<Vec<HeaderName>>() {
        headers.remove(name);
    }
    true
}

fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','))
        .map(str::trim)
}
