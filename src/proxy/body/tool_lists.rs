//! Leaves out of an MCP server's replies the tools that the space could not call, so that an agent does not try them.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    header::{CONTENT_LENGTH, CONTENT_TYPE},
    response::Parts,
};

use super::filtered::filtered;
use crate::{
    credentials::BodyFilter,
    policy::{Permit, Refusal, access::without_tools},
    proxy::exchange::InFlight,
    snapshot::Space,
    upstream::Body,
};

/// A larger reply or event goes on as it is. Calls are judged whatever a list shows.
const LARGEST_FILTERED: usize = 4 << 20;

/// The body must already be decoded.
pub(crate) fn without_refused_tools(
    in_flight: &Arc<InFlight>,
    permit: Arc<Permit>,
    head: &mut Parts,
    body: Body,
) -> Result<Body, Refusal> {
    let has_mcp = permit.service().is_some_and(|service| !service.conventions.mcp.is_empty());
    if !has_mcp || !head.status.is_success() {
        return Ok(body);
    }
    let space = in_flight.space_now()?;
    if !permit.may_list_tools(&space.version.grant) {
        return Ok(body);
    }
    head.headers.remove(CONTENT_LENGTH);
    let is_events = head
        .headers
        .get(CONTENT_TYPE)
        .is_some_and(|label| label.as_bytes().to_ascii_lowercase().starts_with(b"text/event-stream"));
    filtered(
        in_flight,
        body,
        Box::new(ToolFilter { space, permit, is_events, held: Vec::new(), is_line_start: true, is_too_large: false }),
    )
}

struct ToolFilter {
    space: Arc<Space>,
    permit: Arc<Permit>,
    is_events: bool,
    /// The reply, or its current event, so far.
    held: Vec<u8>,
    is_line_start: bool,
    is_too_large: bool,
}

impl ToolFilter {
    fn release(&mut self) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        let text = str::from_utf8(&held).ok().filter(|text| !self.is_too_large && text.contains("\"tools\""));
        self.is_too_large = false;
        text.and_then(|text| self.rewritten(text)).map_or(held, String::into_bytes)
    }

    fn rewritten(&self, text: &str) -> Option<String> {
        let is_shown = |name: &str| self.permit.shows_tool(&self.space.version.grant, name);
        if !self.is_events {
            return without_tools(text, &is_shown);
        }
        let data: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("data:")).collect();
        // Within JSON, a line break can only be white space.
        let data = without_tools(data.join(" ").trim_start(), &is_shown)?;
        let other_fields = text.lines().filter(|line| !line.is_empty() && !line.starts_with("data:"));
        Some(other_fields.map(|line| format!("{line}\n")).chain([format!("data: {data}\n\n")]).collect())
    }
}

impl BodyFilter for ToolFilter {
    fn push(&mut self, bytes: Bytes) -> Result<Bytes, &'static str> {
        let mut ready = Vec::new();
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.held.extend_from_slice(part);
            let is_blank = self.is_line_start && matches!(part, b"\n" | b"\r\n" | b"\r");
            self.is_line_start = is_blank || part.ends_with(b"\n");
            if self.is_events && is_blank && part.ends_with(b"\n") {
                ready.append(&mut self.release());
            } else if self.is_too_large || self.held.len() > LARGEST_FILTERED {
                self.is_too_large = true;
                ready.append(&mut self.held);
            }
        }
        Ok(ready.into())
    }

    fn pending(&self) -> usize {
        self.held.len()
    }

    fn finish(&mut self) -> Result<Bytes, &'static str> {
        Ok(self.release().into())
    }
}
