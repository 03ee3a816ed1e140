//! Telling a team's webhook of new approvals and budget warnings. Nothing waits for it.

use std::{sync::Arc, time::Duration};

use http::{Request, StatusCode, header::CONTENT_TYPE};
use serde_json::json;
use tokio::sync::mpsc::{self, Receiver};

use super::Control;
use crate::{
    audit::Event,
    model::{Name, printable},
    store::ApprovalRow,
    upstream::Failure,
};

/// For each team. Notices past this are dropped, and their approvals are listed all the same.
const MOST_WAITING: usize = 256;
/// The pause before each attempt.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(2), Duration::from_secs(10)];
const LONGEST_QUOTE: usize = 600;

impl Control {
    pub(super) fn notify(self: &Arc<Self>, team: &Name, text: String) {
        if self.directory().teams.get(team).is_none_or(|team| team.notify.is_none()) {
            return;
        }
        let mut queues = self.notices.lock();
        let queue = queues.entry(team.clone()).or_insert_with(|| {
            let (sender, receiver) = mpsc::channel(MOST_WAITING);
            tokio::spawn(self.clone().keep_posting(team.clone(), receiver));
            sender
        });
        if queue.try_send(text).is_err() {
            tracing::warn!(%team, "a notice is dropped, because {MOST_WAITING} are waiting for the team's webhook");
        }
    }

    async fn keep_posting(self: Arc<Self>, team: Name, mut notices: Receiver<String>) {
        while let Some(text) = notices.recv().await {
            if let Err(why) = self.post(&team, &text).await {
                tracing::warn!(%team, "the team's webhook did not take a notice: {why}");
            }
        }
    }

    async fn post(&self, team: &Name, text: &str) -> Result<(), String> {
        // A preview would have Slack fetch a host that the space may not reach.
        let body = json!({"text": text, "parse": "none", "unfurl_links": false, "unfurl_media": false}).to_string();
        let mut failure = String::new();
        for pause in PAUSES {
            tokio::time::sleep(pause).await;
            let Some(hook) = self.directory().teams.get(team).and_then(|team| team.notify.clone()) else {
                return Ok(());
            };
            let (request, upstream) = (Request::post(hook.url.expose()), self.live.snapshot().upstream.clone());
            let reply =
                upstream.fetch(request.header(CONTENT_TYPE, "application/json"), body.clone(), hook.is_operators);
            failure = match reply.await.map(|(head, _)| head.status) {
                Ok(status) if status.is_success() => return Ok(()),
                Ok(status) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => status.to_string(),
                Ok(status) => return Err(status.to_string()),
                Err(error @ Failure::PrivateAddress) => return Err(error.to_string()),
                Err(error) => error.to_string(),
            };
        }
        Err(failure)
    }
}

/// The query and the body are left out, because more people read a chat than may decide.
pub(super) fn about_approval(ApprovalRow { id, team, space, details, .. }: &ApprovalRow) -> String {
    format!(
        "The space {} of {team} asks to do {} at {}, under {}.\nSee it with `moatgate approval show {id} --team {team}`.",
        quoted(space),
        quoted(&details.operation),
        quoted(&details.host),
        quoted(&details.rule)
    )
}

pub(super) fn about_budget(event: &Event, percent: u8, space: Option<&Name>, team: &Name) -> String {
    let whose = space.map_or(format!("The team {team}"), |space| format!("The space {} of {team}", quoted(space)));
    format!("{whose} has reached {percent}% of its AI budget: {}.", event.detail.as_deref().unwrap_or_default())
}

/// Text as one line of code in Slack's markup, where it can neither mention, link nor format.
fn quoted(text: &str) -> String {
    let cut = &text[..text.floor_char_boundary(LONGEST_QUOTE)];
    let mut quoted = String::from("`");
    for c in printable(cut).chars() {
        match c {
            '&' => quoted.push_str("&amp;"),
            '<' => quoted.push_str("&lt;"),
            '>' => quoted.push_str("&gt;"),
            // Other chats that take Slack's format act on a bare `@channel`.
            '@' => quoted.push_str("@\u{200b}"),
            '`' => quoted.push('\''),
            '\n' | '\t' => quoted.push(' '),
            other => quoted.push(other),
        }
    }
    quoted + if cut.len() < text.len() { "…`" } else { "`" }
}
