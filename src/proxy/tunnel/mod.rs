//! Connections that the gateway relays as bytes: those that it does not decrypt, and WebSockets.

pub(crate) mod frames;
pub(super) mod passthrough;
mod relay;
pub(super) mod websocket;
