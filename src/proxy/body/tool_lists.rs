//! Leaves out of an MCP server's replies the tools that the space could not call, so that an agent does not try them.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    header::{CONTENT_LENGTH, CONTENT_TYPE},
    response::Parts,
};

use super::{events::Events, filtered::filtered};
use crate::{
    credentials::BodyFilter,
    policy::{Permit, Refusal, access::without_tools},
    proxy::exchange::Exchange,
    snapshot::Space,
    upstream::Body,
};

/// A larger reply or event goes on as it is. Calls are judged whatever a list shows.
const LARGEST_FILTERED: usize = 4 << 20;

/// The body must already be decoded.
pub(crate) fn without_refused_tools(
    exchange: &Arc<Exchange>,
    permit: Arc<Permit>,
    head: &mut Parts,
    body: Body,
) -> Result<Body, Refusal> {
    let has_mcp = permit.service().is_some_and(|service| !service.conventions.mcp.is_empty());
    if !has_mcp || !head.status.is_success() {
        return Ok(body);
    }
    let space = exchange.space_now()?;
    if !permit.may_list_tools(&space.version.grant) {
        return Ok(body);
    }
    head.headers.remove(CONTENT_LENGTH);
    let is_events = head
        .headers
        .get(CONTENT_TYPE)
        .is_some_and(|label| label.as_bytes().to_ascii_lowercase().starts_with(b"text/event-stream"));
    let filter =
        ToolFilter { events: Events::new(is_events, LARGEST_FILTERED), lists: Lists { space, permit, is_events } };
    filtered(exchange, body, Box::new(filter))
}

struct ToolFilter {
    events: Events,
    lists: Lists,
}

struct Lists {
    space: Arc<Space>,
    permit: Arc<Permit>,
    is_events: bool,
}

impl Lists {
    /// The reply or the event without the refused tools. `None` if it lists none.
    fn shortened(&self, whole: &[u8]) -> Option<Vec<u8>> {
        let is_shown = |name: &str| self.permit.shows_tool(&self.space.version.grant, name);
        let text = String::from_utf8_lossy(whole);
        let text = text.trim_start_matches('\u{feff}');
        if !self.is_events {
            return without_tools(text, &is_shown).map(String::into_bytes);
        }
        let lines = || text.split(['\r', '\n']).filter(|line| !line.is_empty());
        let data: Vec<_> = lines().filter_map(|line| line.strip_prefix("data:")).collect();
        // Within JSON, a line break can only be white space.
        let data = without_tools(data.join(" ").trim_start(), &is_shown)?;
        let other_fields: String =
            lines().filter(|line| !line.starts_with("data:")).map(|line| format!("{line}\n")).collect();
        Some(format!("{other_fields}data: {data}\n\n").into_bytes())
    }
}

impl BodyFilter for ToolFilter {
    fn push(&mut self, bytes: Bytes) -> Result<Bytes, &'static str> {
        Ok(self.events.push(&bytes, |event| self.lists.shortened(event)))
    }

    fn pending(&self) -> usize {
        self.events.pending()
    }

    fn finish(&mut self) -> Result<Bytes, &'static str> {
        Ok(self.events.release(|rest| self.lists.shortened(rest)).into())
    }
}
