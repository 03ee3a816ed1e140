//! Signing a request again with the real key. The time is always the gateway's, so a space cannot
//! obtain a signature for later.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_lc_rs::digest::{SHA256, digest};
use aws_sigv4::http_request::{
    PercentEncodingMode, SignableBody, SignableRequest, SignatureLocation, SigningSettings, UriPathNormalizationMode,
    sign,
};
use aws_sigv4::sign::v4;
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderName, HeaderValue};
use percent_encoding::{percent_decode_str, utf8_percent_encode};

use super::chunks::ChunkSigner;
use super::signature::{PAYLOAD_HASH, Signature};
use crate::credentials::{AppliedKey, Credential, Key, KeyRequest, Unlocking};
use crate::mask::{ESCAPED_IN_QUERY, Mask};
use crate::model::Secret;
use crate::policy::{Reason, Refusal};
use crate::services::{KeyFields, KeySlot};

const SIGNATURE_PARAMETERS: [&str; 7] =
    ["algorithm", "credential", "date", "expires", "signedheaders", "signature", "security-token"];
/// The URL is used at once, and AWS checks its age only when the request begins.
const PRESIGNED_FOR: Duration = Duration::from_secs(300);

const MOST_NAME_BYTES: usize = 2048;

pub(crate) struct AwsKey {
    id: Secret,
    secret: Secret,
    session_token: Option<Secret>,
    mask: Mask,
}

impl AwsKey {
    pub(crate) fn new(id: Secret, secret: Secret, session_token: Option<Secret>) -> Self {
        let mask = Mask::of(&[&id, &secret].into_iter().chain(&session_token).map(Secret::expose).collect::<Vec<_>>());
        Self { id, secret, session_token, mask }
    }

    fn sign_at(
        &self,
        time: SystemTime,
        signature: &Signature,
        request: &mut Parts,
        body: Option<&[u8]>,
    ) -> Option<AppliedKey> {
        // The names of signed headers become part of the query, which the signer needs to be short.
        let name_bytes = || request.headers.keys().map(|name| name.as_str().len()).sum::<usize>();
        if signature.is_presigned && name_bytes() > MOST_NAME_BYTES {
            return None;
        }
        for name in [AUTHORIZATION.as_str(), "x-amz-date", "x-amz-security-token"] {
            request.headers.remove(name);
        }
        let mut settings = SigningSettings::default();
        if signature.is_for_s3() {
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        }
        if signature.is_presigned {
            settings.signature_location = SignatureLocation::QueryParams;
            settings.expires_in = Some(PRESIGNED_FOR);
            set_query(request, &[])?;
        }
        let declared = request.headers.get(PAYLOAD_HASH).map(HeaderValue::to_str).transpose().ok()?.map(str::to_owned);
        let payload = match (&declared, body) {
            _ if signature.is_presigned && signature.is_for_s3() => SignableBody::UnsignedPayload,
            (Some(hash), _) => SignableBody::Precomputed(hash.clone()),
            (None, body) => SignableBody::Precomputed(hex::encode(digest(&SHA256, body?))),
        };
        let is_signed = |name: &HeaderName| {
            name == "host"
                || name.as_str().starts_with("x-amz-")
                || signature.signed_headers.split(';').any(|signed| name == signed)
        };
        let headers = request.headers.iter().filter(|(name, _)| is_signed(name));
        let headers: Option<Vec<_>> =
            headers.map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?))).collect();
        let signable =
            SignableRequest::new(request.method.as_str(), request.uri.to_string(), headers?.into_iter(), payload)
                .ok()?;

        let token = self.session_token.as_ref().map(|token| token.expose().to_owned());
        let identity = Credentials::new(self.id.expose(), self.secret.expose(), token, None, "moatgate").into();
        let parameters =
            v4::SigningParams::builder().identity(&identity).region(&signature.region).name(&signature.service);
        let (instructions, seed) =
            sign(signable, &parameters.time(time).settings(settings).build().ok()?.into()).ok()?.into_parts();
        let (headers, query) = instructions.into_parts();
        for header in headers {
            let mut value = HeaderValue::from_str(header.value()).ok()?;
            value.set_sensitive(true);
            request.headers.insert(header.name(), value);
        }
        if signature.is_presigned {
            set_query(request, &query.iter().map(|(name, value)| (*name, &**value)).collect::<Vec<_>>())?;
        }
        let signs_chunks = declared.is_some_and(|hash| hash.starts_with("STREAMING-AWS4-HMAC-SHA256-PAYLOAD"));
        let body_filter =
            signs_chunks.then(|| Box::new(ChunkSigner::new(&self.secret, time, signature, seed.clone())) as _);
        Some(AppliedKey { mask: self.mask.and(&seed), token: None, body_filter })
    }
}

impl Credential for AwsKey {
    fn secrets(&self) -> Vec<&Secret> {
        [&self.id, &self.secret].into_iter().chain(&self.session_token).collect()
    }

    fn unlock(self: Arc<Self>, _: KeyRequest<'_>) -> Unlocking<'_> {
        Box::pin(async { Ok(self as Arc<dyn Key>) })
    }
}

impl Key for AwsKey {
    fn put(
        self: Arc<Self>,
        _: &[KeySlot],
        request: &mut Parts,
        body: Option<&mut Bytes>,
    ) -> Result<AppliedKey, Refusal> {
        let fields = KeyFields { headers: &request.headers, query: request.uri.query().unwrap_or_default(), body: &[] };
        let signature = Signature::only_one_in(&fields).ok_or_else(unsignable)?;
        let now = SystemTime::now();
        if signature.is_presigned {
            check_not_expired(fields.query, now)?;
        }
        self.sign_at(now, &signature, request, body.map(|body| &body[..])).ok_or_else(unsignable)
    }
}

fn unsignable() -> Refusal {
    Refusal::new(Reason::BadRequest, "the request cannot be signed. Send its URL and headers as an AWS SDK does")
}

/// Replaces the signature's parameters, and leaves the others as the client wrote them.
fn set_query(request: &mut Parts, signature: &[(&str, &str)]) -> Option<()> {
    let is_kept = |pair: &&str| {
        let name =
            percent_decode_str(pair.split('=').next().unwrap_or_default()).decode_utf8_lossy().to_ascii_lowercase();
        !pair.is_empty() && !name.strip_prefix("x-amz-").is_some_and(|name| SIGNATURE_PARAMETERS.contains(&name))
    };
    let kept = request.uri.query().unwrap_or_default().split('&').filter(is_kept).map(str::to_owned);
    let added =
        signature.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED_IN_QUERY)));
    request.uri = format!("{}?{}", request.uri.path(), kept.chain(added).collect::<Vec<_>>().join("&")).parse().ok()?;
    Some(())
}

/// Refuses an expired presigned URL, which signing again would otherwise revive.
fn check_not_expired(query: &str, now: SystemTime) -> Result<(), Refusal> {
    let parameter =
        |wanted| form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == wanted).map(|(_, value)| value);
    let expiry = || {
        let date = parameter("X-Amz-Date")?;
        let [year, month, day, minute, second] = [0..4, 4..6, 6..11, 11..13, 13..16].map(|range| date.get(range));
        let signed =
            humantime::parse_rfc3339(&format!("{}-{}-{}:{}:{}", year?, month?, day?, minute?, second?)).ok()?;
        signed.checked_add(Duration::from_secs(parameter("X-Amz-Expires")?.parse().ok()?))
    };
    if expiry().is_some_and(|expiry| expiry > now) {
        return Ok(());
    }
    Err(Refusal::new(Reason::NotGranted, "the presigned URL has expired, or has no valid date. Make a new one"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example in S3's API reference, "Signature Calculations for the Authorization Header:
    /// Transferring Payload in Multiple Chunks".
    #[test]
    fn amazons_example_of_signed_chunks_gets_its_signatures() {
        let signed = "content-encoding;content-length;host;x-amz-content-sha256;x-amz-date;x-amz-decoded-content-length;x-amz-storage-class";
        let (mut request, ()) = http::Request::put("/examplebucket/chunkObject.txt")
            .header("host", "s3.amazonaws.com")
            .header("x-amz-storage-class", "REDUCED_REDUNDANCY")
            .header(PAYLOAD_HASH, "STREAMING-AWS4-HMAC-SHA256-PAYLOAD")
            .header("content-encoding", "aws-chunked")
            .header("x-amz-decoded-content-length", "66560")
            .header("content-length", "66824")
            .header(AUTHORIZATION, format!("AWS4-HMAC-SHA256 Credential=x/20130524/us-east-1/s3/aws4_request,SignedHeaders={signed},Signature=0"))
            .body(())
            .unwrap()
            .into_parts();
        let signature =
            Signature::all_in(&KeyFields { headers: &request.headers, query: "", body: &[] }).next().unwrap();
        let key = AwsKey::new(
            Secret::new("AKIAIOSFODNN7EXAMPLE"),
            Secret::new("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
            None,
        );
        let time = humantime::parse_rfc3339("2013-05-24T00:00:00Z").unwrap();
        let mut signer = key.sign_at(time, &signature, &mut request, None).unwrap().body_filter.unwrap();
        assert!(
            request.headers[AUTHORIZATION]
                .as_bytes()
                .ends_with(b"4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9")
        );

        let chunk =
            |length: usize| format!("{length:x};chunk-signature={}\r\n{}\r\n", "0".repeat(64), "a".repeat(length));
        let output = signer.push([65536, 1024, 0].map(chunk).concat().into()).unwrap();
        let signatures: Vec<_> = str::from_utf8(&output).unwrap().split('=').skip(1).map(|rest| &rest[..16]).collect();
        assert_eq!(
            (signatures, output.len()),
            (vec!["ad80c730a21e5b8d", "0055627c9e194cb4", "b6c6ea8a5354eaf1"], 66824)
        );
    }
}
