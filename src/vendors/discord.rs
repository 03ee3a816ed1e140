//! Discord's gateway takes the bot's token in a WebSocket's messages.

use serde_json::Value;

use super::{FrameProtocol, RealKeyFor, Vendor};
use crate::policy::{Refusal, VendorRules};

const AUTHENTICATION_FAILED: u16 = 4004;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;

pub(super) struct Discord;

impl VendorRules for Discord {}

impl Vendor for Discord {
    fn frame_protocol(&self) -> Option<&'static dyn FrameProtocol> {
        Some(&Self)
    }
}

impl FrameProtocol for Discord {
    /// Puts the token in identify and resume messages, and nowhere else.
    fn swap_key(&self, bytes: &mut Vec<u8>, real_key_for: RealKeyFor<'_>) -> Result<(), Refusal> {
        // A message that is not JSON, such as one in ETF, could hold anyone's token.
        let Ok(mut message) = serde_json::from_slice::<Value>(bytes) else { return real_key_for(None).map(drop) };
        let takes_token = matches!(message["op"].as_u64(), Some(IDENTIFY | RESUME));
        if let Some(field) = message.pointer_mut("/d/token") {
            let written = field.as_str().unwrap_or_default();
            let presented = written.strip_prefix("Bot ").unwrap_or(written);
            if let Some(token) = real_key_for(Some(presented))?.filter(|_| takes_token) {
                *field = written.replace(presented, token).into();
            }
        }
        // The message is always written anew, so that Discord cannot read a repeated key differently.
        *bytes = message.to_string().into_bytes();
        Ok(())
    }

    fn refusal_code(&self) -> u16 {
        AUTHENTICATION_FAILED
    }
}
