//! `moatgate allow`: opening a host for a project's live runs, and for its later ones.

use std::io::{self, BufRead, Write};

use anyhow::{Result, ensure};

use super::{
    closing::counted,
    live::{self, Opening},
    refused_hosts::{RefusedHost, RefusedHosts},
};
use crate::{
    cli::{
        location::Location,
        output::{print, tell},
    },
    config::{Origin, save_run_option},
    sandbox::{Project, ProjectState, is_inside},
    settings::Hosts,
};

/// Open a host for this project's isolated runs, without a restart
///
/// Type it in the project, in another terminal. With no host, it asks about each one that the runs were refused.
#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Allow only reading, as for a package registry
    #[arg(long)]
    download: bool,
    /// Keep it for this project's later runs too, under [run.projects] in your config
    #[arg(long)]
    save: bool,
    /// A host, a pattern such as '*.example.com', or '*' for every public host
    #[arg(value_name = "HOST", value_delimiter = ',')]
    hosts: Vec<Hosts>,
}

struct Allower<'a> {
    project: Project,
    state: ProjectState,
    refused: RefusedHosts,
    /// The config to save in.
    saves_in: Option<&'a Origin>,
}

pub(in crate::cli) async fn execute(args: Args, origin: &Origin) -> Result<()> {
    ensure!(!is_inside(), "`moatgate allow` does not work inside a sandbox. The user can type it in another terminal");
    let project = Project::of_working_folder()?;
    let state = ProjectState::of(&project, &Origin::users_state()?);
    let allower = Allower { project, refused: RefusedHosts::of(&state), state, saves_in: args.save.then_some(origin) };
    if args.hosts.is_empty() {
        return allower.ask_about_each(args.download).await;
    }
    for hosts in args.hosts {
        allower.open(Opening { hosts, only_downloads: args.download }).await?;
    }
    Ok(())
}

impl Allower<'_> {
    async fn ask_about_each(&self, only_downloads: bool) -> Result<()> {
        let mut refused = self.refused.list();
        refused.retain(|host| self.saves_in.is_some() || !host.was_opened);
        if refused.is_empty() {
            return print(format!("The runs in {} have no refused host to ask about.", self.project.root.display()));
        }
        let lines = refused.iter().map(|it| format!("{}{}", it.host, if it.only_reads { " (only reads)" } else { "" }));
        print(format!("Refused:\n  {}", lines.collect::<Vec<_>>().join("\n  ")))?;
        if self.saves_in.is_none() && self.state.live_runs().is_empty() {
            tell("No run is live here. `moatgate allow --save` asks about each, for later runs.");
            return Ok(());
        }
        for RefusedHost { host, only_reads, .. } in refused {
            let only_downloads = only_downloads || only_reads;
            let question = if only_downloads {
                format!("Open {host} with --download, for reading only? [y]es, [a]llow everything, [N]o: ")
            } else {
                format!("Open {host}? The command can then send it anything. [y]es, [d]ownloads only, [N]o: ")
            };
            let only_downloads = match answer_to(&question)?.as_deref() {
                None => break,
                Some("y" | "yes") => only_downloads,
                Some("a" | "all" | "allow") => false,
                Some("d" | "download" | "downloads") => true,
                Some("n" | "no") => {
                    self.refused.remove(&host)?;
                    continue;
                }
                Some(_) => continue,
            };
            self.open(Opening { hosts: Hosts::Matching(host), only_downloads }).await?;
        }
        Ok(())
    }

    async fn open(&self, opening: Opening) -> Result<()> {
        let mut runs = 0;
        for run in self.state.live_runs() {
            runs += u64::from(live::ask(&run, &opening).await?);
        }
        let (Opening { hosts, only_downloads }, root) = (opening, &self.project.root);
        let mut places = Vec::from_iter((runs > 0).then(|| format!("in {}", counted(runs, "live run"))));
        if let Some(origin) = self.saves_in {
            let file =
                save_run_option(origin, root, if only_downloads { "download" } else { "allow" }, &hosts.to_string())?;
            let which = if Location::is_remote() { " without MOATGATE_URL" } else { "" };
            places.push(format!("in later runs{which}, by {}", file.display()));
        }
        let root = root.display();
        ensure!(!places.is_empty(), "no isolated run is live in {root}. Add --save to open {hosts} for later runs");
        if let Some(rule) = hosts.rule().filter(|_| self.state.folder.exists()) {
            if self.saves_in.is_some() { self.refused.remove(rule)? } else { self.refused.mark_as_opened(rule)? }
        }
        let extent = if only_downloads { " for downloads" } else { "" };
        print(format!("{hosts} is open{extent} {}.", places.join(", and ")))
    }
}

/// `None` at the end of the input.
fn answer_to(question: &str) -> Result<Option<String>> {
    write!(io::stderr(), "{question}")?;
    let answer = io::stdin().lock().lines().next().transpose()?;
    if answer.is_none() {
        tell("");
    }
    Ok(answer.map(|answer| answer.trim().to_lowercase()))
}
