//! The messages of a metered WebSocket.

use std::sync::Arc;

use super::ModelCall;
use crate::policy::{json, models::Models};

/// A message in a metered WebSocket that may spend.
pub(crate) enum SocketCall {
    Create {
        call: Arc<ModelCall>,
        stream_id: String,
        is_warm_up: bool,
    },
    /// The message only stops a call.
    Cancel,
    /// Any other message, such as `response.steer`, may start a further answer to an earlier call.
    Other,
}

impl SocketCall {
    /// `opening` is what the request that opened the socket showed.
    pub(crate) fn read(opening: &ModelCall, message: &json::Object<'_>, models: &Models) -> Self {
        let members = message.members(["type", "stream_id", "generate"]);
        let [kind, stream_id, generate] = members.unwrap_or_default();
        match kind.and_then(json::string).as_deref() {
            Some("response.cancel") => Self::Cancel,
            Some(kind) if !kind.trim().eq_ignore_ascii_case("response.create") => Self::Other,
            _ => Self::Create {
                call: opening.clone().with_body(models, members.map(|_| message)).into(),
                stream_id: stream_id.and_then(json::string).filter(|id| id.len() <= 300).unwrap_or_default(),
                is_warm_up: generate.is_some_and(|value| value == b"false"),
            },
        }
    }
}
