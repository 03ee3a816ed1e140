//! `moatgate environment`.

mod access;
mod describe;
mod editor;
mod edits;
mod network;
mod save;

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::{
    client::{Client, escape},
    in_team::InTeam,
    output::{listed, tell},
};
use crate::{
    admin::{
        history::Hosts,
        requests::{DryRun, EnvironmentEdit, NewEnvironment, Revocation, Upgrade},
        views::{Environment, Environments, Versions},
    },
    model::{Moment, given_for},
};
use {
    editor::Edited,
    network::NetworkEdit,
    save::{Opened, SaveFlags},
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the team's environments
    List,
    /// Make an environment
    Create {
        /// The environment
        name: String,
        /// Start from this environment's settings, hidden values included
        #[arg(long, value_name = "NAME")]
        copy_from: Option<String>,
    },
    /// Show a version's settings, without their secrets
    Show {
        /// The environment
        name: String,
        /// The version [default: the newest]
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
    /// Sum up what a new space gets
    Summary {
        /// The environment
        name: String,
        /// The version [default: the newest]
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
    /// Save the next version; whatever is not named stays as it is
    #[command(after_help = "\
Examples:
  moatgate environment save web --repository acme/app@main --integrations github,stripe
  moatgate environment save web --variable MODE=test --secret-file app/.env=./test.env --upgrade")]
    #[command(override_usage = "moatgate environment save <NAME> <OPTIONS>")]
    Save {
        /// The environment
        name: String,
        #[command(flatten)]
        edits: Box<edits::EditFlags>,
        #[command(flatten)]
        flags: SaveFlags,
    },
    /// Save the next version with a .env file's variables added, hidden; `$NAME` is never expanded
    Import {
        /// The environment
        name: String,
        #[command(flatten)]
        import: edits::Import,
        #[command(flatten)]
        flags: SaveFlags,
    },
    /// Save the next version with one service's or host's access rules changed
    #[command(after_help = "\
Examples:
  moatgate environment access web stripe read
  moatgate environment access web github read --allow 'push acme/app agents/{space}/**' --allow @pull-requests
  moatgate environment access web packages.example.com read --upgrade")]
    Access {
        /// The environment
        name: String,
        #[command(flatten)]
        edit: access::AccessEdit,
        #[command(flatten)]
        flags: SaveFlags,
    },
    /// Save the next version with its allowlist or other network rules changed
    Network {
        /// The environment
        name: String,
        #[command(flatten)]
        edit: NetworkEdit,
        #[command(flatten)]
        flags: SaveFlags,
    },
    /// Change the settings in $EDITOR, and save them as the next version
    Edit {
        /// The environment
        name: String,
        #[command(flatten)]
        flags: SaveFlags,
    },
    /// List the hosts that its spaces went to, or tried to
    Hosts {
        /// The environment
        name: String,
        /// From this time on: an age such as 2h, a date, or RFC 3339
        #[arg(long, value_name = "TIME")]
        since: Option<Moment>,
        /// Save the next version with those that were reached in its allowlist, and none that was refused. Read the list first: the spaces chose it
        #[arg(long)]
        allow: bool,
        #[command(flatten)]
        flags: SaveFlags,
    },
    /// List the versions, with who saved them and how many spaces run them
    Versions {
        /// The environment
        name: String,
    },
    /// Compare two versions
    Diff {
        /// The environment
        name: String,
        /// The older version [default: the one before --to]
        #[arg(long, value_name = "N")]
        from: Option<u32>,
        /// The version [default: the newest]
        #[arg(long, value_name = "N")]
        to: Option<u32>,
    },
    /// Move spaces to the newest version
    Upgrade {
        /// The environment
        name: String,
        /// The spaces to move [default: all of them]
        spaces: Vec<String>,
        /// Show what would change for the spaces on each version, and move none
        #[arg(long)]
        dry_run: bool,
    },
    /// Save an older version's settings as the next version
    Restore {
        /// The environment
        name: String,
        /// The version to bring back
        version: u32,
        #[command(flatten)]
        flags: SaveFlags,
    },
    /// Rename an environment
    Rename {
        /// The environment
        name: String,
        /// Its new name
        new_name: String,
    },
    /// Make it the environment that new spaces start on
    Default {
        /// The environment
        name: String,
    },
    /// Hide it from new spaces for good; its spaces keep their versions
    Delete {
        /// The environment
        name: String,
    },
    /// Revoke a legacy key in every version and copy, for good
    RevokeLegacy {
        /// The environment
        name: String,
        /// The provider or custom API
        key: String,
        /// A version that has the key [default: the newest]
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
}

pub(super) async fn execute(command: Command, InTeam { team, output }: InTeam, client: &Client) -> Result<()> {
    let all = format!("{}/environments", client.team_path(team).await?);
    let at = |name: &str, rest: &str| format!("{all}/{}{rest}", escape(name));
    let number = |given: Option<u32>| given.map(|number| number.to_string()).unwrap_or_default();
    let show =
        |environment: Environment| output.show(&environment, |one| describe::environments(std::slice::from_ref(one)));
    let open = |name: &str| Opened::at(client, output, at(name, ""));
    match command {
        Command::List => {
            output.show(&client.list(&all).await?, |all: &Environments| describe::environments(&all.environments))
        }
        Command::Create { name, copy_from } => show(client.send(&all, NewEnvironment { name, copy_from }).await?),
        Command::Show { name, version } => {
            let path = at(&name, &version.map(|number| format!("/versions/{number}")).unwrap_or_default());
            output.show(&client.get::<Value>(&path).await?, |reply| describe::settings(&name, reply))
        }
        Command::Summary { name, version } => output
            .show(&client.get(&at(&name, &format!("/summary?version={}", number(version)))).await?, describe::summary),
        Command::Save { name, edits, flags } => open(&name).await?.change(flags, |form| edits.apply(form)).await,
        Command::Import { name, import, flags } => open(&name).await?.change(flags, |form| import.apply(form)).await,
        Command::Access { name, edit, flags } => open(&name).await?.change(flags, |form| edit.apply(form)).await,
        Command::Network { name, edit, flags } => open(&name).await?.change(flags, |form| edit.apply(form)).await,
        Command::Edit { name, flags } => {
            let opened = open(&name).await?;
            let Some(edited) = Edited::from(&opened.settings)? else {
                return output.done("nothing was changed".to_owned());
            };
            let saved = async { opened.save(edited.edits()?, flags).await }.await;
            saved.map_err(|error| {
                anyhow!(
                    "{error:#}\nYour text is kept. Correct it, then: moatgate environment save {name} --file {}",
                    edited.path.display()
                )
            })?;
            Ok(std::fs::remove_file(&edited.path)?)
        }
        Command::Hosts { name, since, allow, flags } => {
            let (opened, since) = (open(&name).await?, since.map(|since| since.to_string()).unwrap_or_default());
            let hosts: Hosts = client.get(&at(&name, &format!("/hosts?since={since}"))).await?;
            if !allow {
                return output.show(&hosts, network::describe);
            }
            if let Some(note) = network::left_out(&name, &hosts.hosts) {
                tell(note);
            }
            match NetworkEdit::allowing(&hosts.hosts, &opened.settings.network) {
                edit if edit.adds_hosts() => opened.change(flags, |form| edit.apply(form)).await,
                _ => output.done("no host needs a new entry, so nothing was saved".to_owned()),
            }
        }
        Command::Versions { name } => output
            .show(&client.list(&at(&name, "/versions")).await?, |all: &Versions| describe::versions(&all.versions)),
        Command::Diff { name, from, to } => {
            let path = at(&name, &format!("/diff?from={}&to={}", number(from), number(to)));
            output.show(&client.get(&path).await?, describe::diff)
        }
        Command::Upgrade { name, spaces, dry_run } => {
            let upgrade =
                Upgrade { spaces: if spaces.is_empty() { None } else { given_for("spaces", spaces)? }, from: None };
            if dry_run {
                let preview = client.send(&at(&name, "/upgrade/preview"), DryRun(&upgrade)).await?;
                return output.show(&preview, describe::upgrade_preview);
            }
            let moved = client.send(&at(&name, "/upgrade"), upgrade).await?;
            output.show(&moved, |moved| format!("upgraded: {}", listed(&moved.upgraded)))
        }
        Command::Restore { name, version, flags } => open(&name).await?.restore(version, flags).await,
        Command::Rename { name, new_name } => {
            show(client.send(&at(&name, ""), EnvironmentEdit { name: Some(new_name), default: None }).await?)
        }
        Command::Default { name } => {
            show(client.send(&at(&name, ""), EnvironmentEdit { name: None, default: Some(true) }).await?)
        }
        Command::Delete { name } => {
            client.delete(&at(&name, "")).await?;
            output.done(format!("deleted the environment {name}; its spaces keep their versions"))
        }
        Command::RevokeLegacy { name, key, version } => {
            client.send(&at(&name, "/revoke-legacy"), Revocation { name: given_for("name", &*key)?, version }).await?;
            output.done(format!("revoked {key}'s legacy key in every version and copy"))
        }
    }
}
