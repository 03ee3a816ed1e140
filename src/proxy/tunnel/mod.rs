//! Connections that the gateway relays as bytes: those that it does not decrypt, and WebSockets.

pub(crate) mod frames;
mod model_calls;
pub(super) mod passthrough;
mod relay;
mod server_names;
pub(crate) mod sniff;
pub(super) mod websocket;
