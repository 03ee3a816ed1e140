//! Saving an edit as an environment's next version, or only showing what it would change.

use anyhow::Result;
use http::{HeaderValue, Method};
use serde_json::{Map, Value, json};

use super::describe;
use crate::{
    admin::{
        Preview,
        views::{Environment, Upgraded},
    },
    cli::{client::Client, output::Output},
};

#[derive(Clone, Copy, Default, clap::Args)]
pub(super) struct SaveFlags {
    /// Then move the environment's spaces to the new version
    #[arg(long)]
    upgrade: bool,
    /// Show what would change, and save nothing
    #[arg(long)]
    dry_run: bool,
}

/// An environment as it was read. Saving fails rather than overwrite a save that came in between.
pub(super) struct Opened<'a> {
    client: &'a Client,
    output: Output,
    path: String,
    tag: Option<HeaderValue>,
    pub(super) settings: Value,
}

impl<'a> Opened<'a> {
    pub(super) async fn at(client: &'a Client, output: Output, path: String) -> Result<Self> {
        let (mut current, tag): (Value, _) = client.exchange(Method::GET, &path, &Value::Null, None).await?;
        Ok(Self {
            client,
            output,
            path,
            tag,
            settings: current.get_mut("settings").map(Value::take).unwrap_or_default(),
        })
    }

    pub(super) async fn save(&self, sections: Map<String, Value>, flags: SaveFlags) -> Result<()> {
        if flags.dry_run {
            let preview: Preview =
                self.client.send(Method::POST, &format!("{}/preview", self.path), sections.into()).await?;
            return self.output.show(&preview, describe::preview);
        }
        let (saved, _) = self.client.exchange(Method::PUT, &self.path, &sections.into(), self.tag.clone()).await?;
        report_saved(self.client, self.output, &self.path, saved, flags).await
    }
}

pub(super) async fn report_saved(
    client: &Client,
    output: Output,
    path: &str,
    mut saved: Environment,
    flags: SaveFlags,
) -> Result<()> {
    let diff = client.get(&format!("{path}/diff?to={}", saved.version)).await?;
    if flags.upgrade {
        client.send::<Upgraded>(Method::POST, &format!("{path}/upgrade"), json!({})).await?;
        saved = Environment { notes: saved.notes, ..client.get(path).await? };
    }
    output.show(&saved, |saved| describe::saved(saved, &diff))
}
