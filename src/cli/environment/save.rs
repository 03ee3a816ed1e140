//! Saving an edit as an environment's next version, or only showing what it would change.

use anyhow::Result;
use http::{HeaderValue, Method};

use super::describe;
use crate::{
    admin::{
        requests::{DryRun, Request, Restore, Upgrade},
        views::{Environment, Preview},
    },
    cli::{client::Client, output::Output},
    settings::{Edits, Form},
};

#[derive(Clone, Copy, Default, clap::Args)]
pub(in crate::cli) struct SaveFlags {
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
    pub(super) settings: Form,
}

impl<'a> Opened<'a> {
    pub(super) async fn at(client: &'a Client, output: Output, path: String) -> Result<Self> {
        let (Environment { settings, .. }, tag) = client.exchange(Method::GET, &path, None::<()>, None).await?;
        Ok(Self { client, output, path, tag, settings })
    }

    /// Saves the sections that `edit` changes.
    pub(super) async fn change(&self, flags: SaveFlags, edit: impl FnOnce(&mut Form) -> Result<()>) -> Result<()> {
        let mut settings = self.settings.clone();
        edit(&mut settings)?;
        self.save(settings.edits_since(&self.settings), flags).await
    }

    pub(super) async fn save(&self, edits: Edits, flags: SaveFlags) -> Result<()> {
        if flags.dry_run {
            let preview = self.client.send(&format!("{}/preview", self.path), DryRun(&edits)).await?;
            return self.show_preview(preview, flags);
        }
        self.add_version("", edits, flags).await
    }

    pub(super) async fn restore(&self, version: u32, flags: SaveFlags) -> Result<()> {
        let restore = Restore { version };
        if flags.dry_run {
            let preview = self.client.send(&format!("{}/restore/preview", self.path), DryRun(&restore)).await?;
            return self.show_preview(preview, flags);
        }
        self.add_version("/restore", restore, flags).await
    }

    fn show_preview(&self, mut preview: Preview, flags: SaveFlags) -> Result<()> {
        if flags.upgrade {
            let note = "--upgrade also gives spaces on older versions what `environment upgrade --dry-run` shows";
            preview.notes.push(note.to_owned());
        }
        self.output.show(&preview, describe::preview)
    }

    async fn add_version<R: Request<Reply = Environment>>(&self, route: &str, body: R, flags: SaveFlags) -> Result<()> {
        let Self { client, output, path, tag, .. } = self;
        let route = format!("{path}{route}");
        let (mut saved, _): (Environment, _) = client.exchange(R::METHOD, &route, Some(body), tag.clone()).await?;
        let diff = client.get(&format!("{path}/diff?to={}", saved.version)).await?;
        if flags.upgrade {
            client.send(&format!("{path}/upgrade"), Upgrade::default()).await?;
            saved = Environment { notes: saved.notes, ..client.get(path).await? };
        }
        output.show(&saved, |saved| describe::saved(saved, &diff))
    }
}
