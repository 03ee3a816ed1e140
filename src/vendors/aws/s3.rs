//! S3, whose bucket may be in the host, and whose requests can reach objects that their path does not name.

use crate::{
    model::Host,
    policy::{
        access::{Effect, Operation, RequestLine, Subject, operations::Located},
        form,
        path::may_climb,
    },
};

/// The host says which service answers. The signature's scope is only the space's word.
pub(super) fn is_s3_host(host: &Host) -> bool {
    split(host).is_some()
}

pub(super) fn bucket_in(host: &Host) -> Option<String> {
    split(host).filter(|bucket| !bucket.is_empty())
}

/// The labels before S3's own, if the host is S3's.
fn split(host: &Host) -> Option<String> {
    let is_region =
        |label: &str| !label.starts_with("s3") && label.contains('-') && label.ends_with(|c: char| c.is_ascii_digit());
    let is_suffix = |label: &&str| {
        is_region(label)
            || ["com", "cn", "eu", "amazonaws", "dualstack", "fips", "global", "us-gov", "api", "aws"].contains(label)
    };
    let name = host.bare();
    let mut labels = name.rsplit('.').skip_while(is_suffix);
    let service = labels.next()?.replace("-fips", "");
    let is_s3 = service.strip_prefix("s3-").is_some_and(is_region)
        || service.starts_with("s3express-") && !service.starts_with("s3express-control")
        || matches!(service.as_str(), "s3" | "s3-accelerate" | "s3-accesspoint");
    let mut bucket: Vec<_> = labels.collect();
    bucket.reverse();
    is_s3.then(|| bucket.join("."))
}

pub(super) fn operations(request: &Located<'_>) -> Vec<Operation> {
    let view = request.view;
    let has = |wanted: &str| form::pairs(view.query.unwrap_or_default().as_bytes()).any(|(name, _)| name == wanted);
    // `?session` hands out a credential for a directory bucket.
    let mut own = Operation::of_request(request.is_read() && !has("session"));
    let [bucket] = request.certain.start().unwrap_or_default();
    let of_bucket = if bucket.is_empty() { String::new() } else { format!("/{bucket}") };
    // A POST to a bucket deletes the keys that its body lists, or uploads under a key in its form.
    if !request.line.is_safe() && has("delete") {
        own.may_be.push(Subject::Below { method: Some("DELETE"), path: of_bucket.clone() });
    } else if request.line.method == "POST" && request.certain.start::<2>().is_none() {
        own.may_be.push(Subject::Below { method: Some("PUT"), path: of_bucket.clone() });
    } else if request.line.method == "POST" {
        own.may_be.push(Subject::Inner(RequestLine::new(
            if has("select") { "GET" } else { "PUT" },
            request.line.path.to_string(),
        )));
    }
    let mut operations = vec![own];
    let in_query = form_urlencoded::parse(view.query.unwrap_or_default().as_bytes())
        .map(|(name, value)| (name.to_lowercase(), value));
    let in_headers =
        view.headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes())));
    for (name, source) in in_headers.chain(in_query) {
        let path = format!("/{}", source.split('?').next().unwrap_or_default().trim_start_matches('/'));
        match name.as_str() {
            "x-amz-copy-source" => {
                // An access point's ARN hides the bucket.
                let is_hidden = path.starts_with("/arn") && path.contains([':', '%']) || may_climb(&path);
                let may_be = is_hidden
                    .then(|| Subject::Below { method: Some("GET"), path: String::new() })
                    .into_iter()
                    .collect();
                operations.push(Operation {
                    may_be,
                    ..Operation::new(Subject::Inner(RequestLine::new("GET", path)), Effect::Read)
                });
            }
            // Whether the source begins with its bucket is not documented, so a rename needs leave to delete in the bucket at large.
            "x-amz-rename-source" => {
                let may_be = vec![Subject::Below { method: Some("DELETE"), path: of_bucket.clone() }];
                let anywhere = Subject::Inner(RequestLine::new("DELETE", format!("{of_bucket}/**")));
                operations.push(Operation { may_be, ..Operation::new(anywhere, Effect::Write) });
            }
            _ => {}
        }
    }
    operations
}
