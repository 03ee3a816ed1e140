//! Reading and following history through the API.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use crate::{
    admin::history::Lines,
    cli::client::{Client, escape},
};

/// One team's history, or the gateway's own.
pub(super) struct Source {
    path: String,
    /// The newest line that has been read.
    newest: Option<String>,
    pub(super) missing: i64,
}

impl Source {
    pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(500);

    /// The named team's, or else all that the caller may read.
    pub(super) async fn all(client: &Client, team: Option<&str>) -> Result<Vec<Self>> {
        let teams = if let Some(team) = team { vec![team.to_owned()] } else { client.teams().await? };
        let mut paths: Vec<_> = teams.iter().map(|team| format!("/teams/{}/history", escape(team))).collect();
        if team.is_none() && client.get::<Lines>("/history?limit=1").await.is_ok() {
            paths.push("/history".to_owned());
        }
        Ok(paths.into_iter().map(|path| Self { path, newest: None, missing: 0 }).collect())
    }

    /// The last `most` lines of those that have come since the last call, oldest first.
    pub(super) async fn read(&mut self, client: &Client, query: &str, most: usize) -> Result<Vec<Value>> {
        let (mut texts, mut after) = (Vec::new(), Some(String::new()));
        // One line is read even if none is wanted, to know where to follow from.
        while let Some(cursor) = after.filter(|_| texts.len() < most.max(1)) {
            let limit =
                if self.newest.is_some() && texts.is_empty() { 50 } else { (most.max(1) - texts.len()).min(1000) };
            let page: Lines = client.get(&format!("{}?{query}&limit={limit}&after={cursor}", self.path)).await?;
            let known = page.lines.iter().position(|line| Some(line.get()) == self.newest.as_deref());
            texts.extend(page.lines.iter().take(known.unwrap_or(usize::MAX)).map(|line| line.get().to_owned()));
            (after, self.missing) = (page.next.filter(|_| known.is_none()), page.missing);
        }
        self.newest = texts.first().cloned().or(self.newest.take());
        texts.iter().take(most).rev().map(|text| Ok(serde_json::from_str(text)?)).collect()
    }
}
