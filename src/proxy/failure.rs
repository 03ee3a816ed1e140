//! Telling a space why it was refused, or why its upstream gave no answer.

use std::io::ErrorKind;

use http::StatusCode;

use crate::{
    model::Target,
    policy::{Reason, Refusal},
    snapshot::Space,
    upstream::Failure,
};

pub(super) fn upstream_failure(target: &Target, failure: &Failure) -> Refusal {
    let endpoint = &target.endpoint;
    let error_type = match failure {
        Failure::PrivateAddress => {
            let why = format!(
                "{endpoint} is off limits: {failure}. The gateway's operator can allow a range in upstream.allow_private"
            );
            return Refusal { error_type: "destination_ip_prohibited", ..Refusal::new(Reason::PrivateAddress, why) };
        }
        Failure::Dns(error) if error.kind() == ErrorKind::TimedOut => "dns_timeout",
        Failure::Dns(_) => "dns_error",
        Failure::Connect(error) if error.kind() == ErrorKind::ConnectionRefused => "connection_refused",
        Failure::Connect(_) | Failure::Parent(_) => "destination_unavailable",
        Failure::Tls(error) => match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => "tls_certificate_error",
            Some(rustls::Error::AlertReceived(_)) => "tls_alert_received",
            _ => "tls_protocol_error",
        },
        Failure::ConnectTimeout => "connection_timeout",
        Failure::ResponseTimeout => "http_response_timeout",
        Failure::Http(_) => "connection_terminated",
        Failure::BadResponse(_) => "http_protocol_error",
    };
    let refusal =
        Refusal { error_type, ..Refusal::new(Reason::UpstreamFailed, format!("no answer from {endpoint}: {failure}")) };
    match failure {
        Failure::ConnectTimeout | Failure::ResponseTimeout => refusal.with_status(StatusCode::GATEWAY_TIMEOUT),
        _ => refusal,
    }
}

/// A refusal as the space reads it.
pub(super) fn message(space: Option<&Space>, refusal: &Refusal) -> String {
    let Some(Space { identity, version, .. }) = space else { return format!("moatgate: {}.", refusal.message) };
    format!(
        "moatgate: space {} (environment {}, version {}): {}.",
        identity.name,
        version.environment(),
        version.number,
        refusal.message
    )
}
