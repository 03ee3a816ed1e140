//! Writing a refusal in the error format that a vendor's clients understand.

use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

/// The form of error body that a vendor's clients show to their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ErrorShape {
    Anthropic,
    Openai,
    Openrouter,
    Google,
    OauthToken,
    AwsJson,
    AwsQuery,
    AwsEc2,
    AwsS3,
    Cloudflare,
    Discord,
    Github,
    GitLfs,
    Hetzner,
    Linear,
    Notion,
    Slack,
    Stripe,
    /// Plain text, for people and for git, which prints nothing else.
    Text,
}

pub(crate) struct ErrorReply {
    pub(crate) status: StatusCode,
    pub(crate) content_type: &'static str,
    pub(crate) body: String,
}

impl ErrorShape {
    /// The status and body on which each AI vendor's clients stop at once, and show the message.
    pub(crate) fn render_out_of_budget(self, message: &str) -> ErrorReply {
        let (status, body) = match self {
            Self::Anthropic => (
                StatusCode::TOO_MANY_REQUESTS,
                json!({"type": "error", "error": {"type": "billing_error", "message": message}}),
            ),
            Self::Openrouter => (StatusCode::PAYMENT_REQUIRED, json!({"error": {"code": 402, "message": message}})),
            Self::Google => return self.render(StatusCode::FORBIDDEN, "", message),
            Self::AwsJson | Self::AwsQuery => {
                (StatusCode::BAD_REQUEST, json!({"__type": "ServiceQuotaExceededException", "message": message}))
            }
            _ => {
                let error = json!({"type": "insufficient_quota", "code": "insufficient_quota", "message": message, "param": null});
                (StatusCode::TOO_MANY_REQUESTS, json!({"error": error}))
            }
        };
        ErrorReply { status, content_type: "application/json", body: body.to_string() }
    }

    pub(crate) fn render(self, status: StatusCode, code: &str, message: &str) -> ErrorReply {
        let pick = |if_denied, if_malformed, if_failed| match status.as_u16() {
            403 => if_denied,
            ..500 => if_malformed,
            _ => if_failed,
        };
        let xml = |before: &str, after: &str| {
            let message = message.replace('&', "&amp;").replace('<', "&lt;");
            let code = pick("AccessDenied", "InvalidRequest", "ServiceUnavailable");
            let body = format!("{before}<Error><Code>{code}</Code><Message>{message}</Message></Error>{after}");
            ErrorReply { status, content_type: "application/xml", body }
        };
        let body = match self {
            Self::AwsS3 => return xml("", ""),
            Self::AwsQuery => return xml("<ErrorResponse>", "</ErrorResponse>"),
            Self::AwsEc2 => return xml("<Response><Errors>", "</Errors><RequestID>moatgate</RequestID></Response>"),
            Self::AwsJson => json!({"message": message,
                "__type": pick("AccessDeniedException", "ValidationException", "ServiceUnavailableException")}),
            Self::OauthToken => json!({"error": "invalid_grant", "error_description": message}),
            Self::Text => {
                return ErrorReply { status, content_type: "text/plain; charset=utf-8", body: format!("{message}\n") };
            }
            Self::Anthropic => json!({"type": "error", "error": {
                "type": pick("permission_error", "invalid_request_error", "api_error"), "message": message}}),
            Self::Openai | Self::Openrouter => json!({"error": {
                "message": message, "type": "invalid_request_error", "code": code, "param": null}}),
            Self::Google => json!({"error": {"code": status.as_u16(), "message": message,
                "status": pick("PERMISSION_DENIED", "INVALID_ARGUMENT", "UNAVAILABLE")}}),
            Self::Cloudflare => json!({"success": false,
                "errors": [{"code": 10000, "message": message}], "messages": [], "result": null}),
            Self::Discord => json!({"code": 0, "message": message}),
            Self::Github | Self::GitLfs => json!({"message": message}),
            Self::Hetzner => json!({"error": {
                "code": pick("forbidden", "invalid_input", "unavailable"), "message": message, "details": {}}}),
            Self::Linear => json!({"errors": [{"message": message,
                "extensions": {"type": "forbidden", "userPresentableMessage": message}}]}),
            // Notion's SDKs hide the message unless they know the code.
            Self::Notion => json!({"object": "error", "status": status.as_u16(), "message": message,
                "code": pick("restricted_resource", "invalid_request", "service_unavailable")}),
            Self::Slack => json!({"ok": false, "error": message}),
            Self::Stripe => json!({"error": {"type": "invalid_request_error", "message": message}}),
        };
        ErrorReply {
            // Slack's SDK for Node shows the error only on a 200.
            status: if self == Self::Slack { StatusCode::OK } else { status },
            // The type has no charset, because discord.py compares the whole value.
            content_type: if self == Self::GitLfs { "application/vnd.git-lfs+json" } else { "application/json" },
            body: body.to_string(),
        }
    }
}
