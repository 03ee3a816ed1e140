//! The signatures in the requests of AWS's clients.

use std::borrow::Cow;

use http::HeaderMap;
use http::header::AUTHORIZATION;

use crate::services::KeyFields;

const SIGV4: &str = "AWS4-HMAC-SHA256";
pub(crate) const PAYLOAD_HASH: &str = "x-amz-content-sha256";

/// What a client says about its signature. The signature itself is worthless: a placeholder made it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Signature {
    pub(crate) key_id: String,
    pub(crate) version: Version,
    pub(crate) is_presigned: bool,
    pub(crate) region: String,
    pub(crate) service: String,
    /// The names of the signed headers, joined by `;`.
    pub(crate) signed_headers: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Version {
    V2,
    V4,
    V4a,
}

impl Signature {
    pub(crate) fn all_in<'a>(fields: &KeyFields<'a>) -> impl Iterator<Item = Self> + 'a {
        let KeyFields { headers, query, .. } = *fields;
        let in_headers = headers.get_all(AUTHORIZATION).into_iter();
        let in_headers = in_headers.filter_map(|value| Self::in_header(value.to_str().ok()?));
        let pairs = form_urlencoded::parse(query.as_bytes());
        let parameter = move |wanted| pairs.into_iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
        let [algorithm, signed_headers] =
            ["X-Amz-Algorithm", "X-Amz-SignedHeaders"].map(|name| parameter(name).unwrap_or_default());
        in_headers.chain(pairs.filter_map(move |(name, value)| match &*name {
            "X-Amz-Credential" => Some(Self::scoped(&algorithm, &value, &signed_headers, true)),
            "AWSAccessKeyId" => Some(Self::version_2(value, true)),
            _ => None,
        }))
    }

    pub(crate) fn only_one_in(fields: &KeyFields<'_>) -> Option<Self> {
        let mut signatures = Self::all_in(fields);
        signatures.next().filter(|_| signatures.next().is_none())
    }

    pub(crate) fn in_header(value: &str) -> Option<Self> {
        let (algorithm, rest) = value.split_once(' ')?;
        if algorithm == "AWS" {
            return Some(Self::version_2(rest.split(':').next()?.trim().into(), false));
        }
        let field = |name| rest.split(',').find_map(|field| field.trim().strip_prefix(name));
        let credential = field("Credential=").filter(|_| algorithm.starts_with("AWS4-"))?;
        Some(Self::scoped(algorithm, credential, field("SignedHeaders=").unwrap_or_default(), false))
    }

    fn scoped(algorithm: &str, credential: &str, signed_headers: &str, is_presigned: bool) -> Self {
        let parts: Vec<&str> = credential.split('/').collect();
        let (region, service) = match parts[..] {
            [_, _, region, service, "aws4_request"] => (region, service),
            [_, _, service, "aws4_request"] => ("", service),
            _ => ("", ""),
        };
        Self {
            key_id: parts[0].to_owned(),
            version: if algorithm == SIGV4 { Version::V4 } else { Version::V4a },
            is_presigned,
            region: region.to_owned(),
            service: service.to_owned(),
            signed_headers: signed_headers.to_owned(),
        }
    }

    fn version_2(key_id: Cow<'_, str>, is_presigned: bool) -> Self {
        let (region, service, signed_headers) = Default::default();
        Self { key_id: key_id.into_owned(), version: Version::V2, is_presigned, region, service, signed_headers }
    }

    /// Whether signing takes the body's hash, which the request does not state.
    pub(crate) fn covers_body(&self, headers: &HeaderMap) -> bool {
        !(headers.contains_key(PAYLOAD_HASH) || self.is_presigned && self.is_for_s3())
    }

    /// Whether the service is S3 or a variant. Those sign the path as it is, and state the body's hash in a header.
    pub(crate) fn is_for_s3(&self) -> bool {
        matches!(&*self.service, "s3" | "s3express" | "s3-outposts" | "s3-object-lambda")
    }
}
