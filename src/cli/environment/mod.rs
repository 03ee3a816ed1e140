//! `moatgate environment`.

mod access;
mod describe;
mod edits;

use std::collections::BTreeMap;

use anyhow::Result;
use http::Method;
use serde_json::{Map, Value, json};

use super::{
    client::{Client, escape},
    output::{Output, listed},
};
use crate::admin::views::{Environment, Upgraded, Version};

/// Make and edit environments, compare their versions, and upgrade their spaces
#[derive(clap::Args)]
pub(super) struct Args {
    /// The team [default: the only one]
    #[arg(long, global = true, env = "MOATGATE_TEAM", display_order = 98)]
    team: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the team's environments
    List,
    /// Make an environment
    Create {
        name: String,
        /// Start from this environment's settings, hidden values included
        #[arg(long, value_name = "NAME")]
        copy_from: Option<String>,
    },
    /// Show a version's settings, without their secrets
    Show {
        name: String,
        /// [default: the newest]
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
    /// Sum up what a new space gets
    Summary {
        name: String,
        /// [default: the newest]
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
    /// Save the next version; whatever is not named stays as it is
    #[command(after_help = "\
Examples:
  moatgate environment save web --repository acme/app@main --integrations github,stripe
  moatgate environment save web --variable MODE=test --secret-file app/.env=./test.env --upgrade")]
    Save {
        name: String,
        #[command(flatten)]
        edits: Box<edits::Edits>,
        /// Then move the environment's spaces to the new version
        #[arg(long)]
        upgrade: bool,
    },
    /// Save the next version with a .env file's variables added, hidden; `$NAME` is never expanded
    Import {
        name: String,
        #[command(flatten)]
        import: edits::Import,
        /// Then move the environment's spaces to the new version
        #[arg(long)]
        upgrade: bool,
    },
    /// Save the next version with one service's or host's access rules changed
    #[command(after_help = "\
Examples:
  moatgate environment access web stripe read
  moatgate environment access web github read --allow 'push acme/app agents/{space}/**' --allow @pull-requests
  moatgate environment access web registry.npmjs.org read --upgrade")]
    Access {
        /// The environment
        name: String,
        #[command(flatten)]
        edit: access::AccessEdit,
        /// Then move the environment's spaces to the new version
        #[arg(long)]
        upgrade: bool,
    },
    /// List the versions, with who saved them and how many spaces run them
    Versions { name: String },
    /// Compare two versions
    Diff {
        name: String,
        /// [default: the one before --to]
        #[arg(long, value_name = "N")]
        from: Option<u32>,
        /// [default: the newest]
        #[arg(long, value_name = "N")]
        to: Option<u32>,
    },
    /// Move spaces to the newest version
    Upgrade {
        name: String,
        /// [default: all of them]
        spaces: Vec<String>,
    },
    /// Save an older version's settings as the next version
    Restore { name: String, version: u32 },
    /// Rename an environment
    Rename { name: String, new_name: String },
    /// Make it the environment that new spaces start on
    Default { name: String },
    /// Hide it from new spaces for good; its spaces keep their versions
    Delete { name: String },
    /// Revoke a legacy key in every version and copy, for good
    RevokeLegacy {
        name: String,
        /// The provider or custom API
        key: String,
        /// A version that has the key [default: the newest]
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
}

pub(super) async fn execute(Args { team, output, command }: Args, client: &Client) -> Result<()> {
    let all = format!("{}/environments", client.team_path(team).await?);
    let at = |name: &str, rest: &str| format!("{all}/{}{rest}", escape(name));
    let number = |given: Option<u32>| given.map(|number| number.to_string()).unwrap_or_default();
    let show =
        |environment: Environment| output.show(&environment, |one| describe::environments(std::slice::from_ref(one)));
    match command {
        Command::List => {
            let environments: Vec<Environment> = client.list(&all, "environments").await?;
            output.show(&BTreeMap::from([("environments", &environments)]), |_| describe::environments(&environments))
        }
        Command::Create { name, copy_from } => {
            show(client.send(Method::POST, &all, json!({"name": name, "copy_from": copy_from})).await?)
        }
        Command::Show { name, version } => {
            let path = at(&name, &version.map(|number| format!("/versions/{number}")).unwrap_or_default());
            output.show(&client.get::<Value>(&path).await?, |reply| describe::settings(&name, reply))
        }
        Command::Summary { name, version } => output
            .show(&client.get(&at(&name, &format!("/summary?version={}", number(version)))).await?, describe::summary),
        Command::Save { name, edits, upgrade } => {
            let saved = save(client, &at(&name, ""), |settings| edits.apply(settings)).await?;
            report_saved(client, output, &at(&name, ""), saved, upgrade).await
        }
        Command::Import { name, import, upgrade } => {
            let saved = save(client, &at(&name, ""), |settings| import.apply(settings)).await?;
            report_saved(client, output, &at(&name, ""), saved, upgrade).await
        }
        Command::Access { name, edit, upgrade } => {
            let saved = save(client, &at(&name, ""), |settings| edit.apply(settings)).await?;
            report_saved(client, output, &at(&name, ""), saved, upgrade).await
        }
        Command::Versions { name } => {
            let versions: Vec<Version> = client.list(&at(&name, "/versions"), "versions").await?;
            output.show(&BTreeMap::from([("versions", &versions)]), |_| describe::versions(&versions))
        }
        Command::Diff { name, from, to } => {
            let path = at(&name, &format!("/diff?from={}&to={}", number(from), number(to)));
            output.show(&client.get(&path).await?, describe::diff)
        }
        Command::Upgrade { name, spaces } => {
            let body = json!({"spaces": Some(spaces).filter(|spaces| !spaces.is_empty())});
            let moved: Upgraded = client.send(Method::POST, &at(&name, "/upgrade"), body).await?;
            output.show(&moved, |moved| format!("upgraded: {}", listed(&moved.upgraded)))
        }
        Command::Restore { name, version } => {
            let saved = client.send(Method::POST, &at(&name, "/restore"), json!({"version": version})).await?;
            report_saved(client, output, &at(&name, ""), saved, false).await
        }
        Command::Rename { name, new_name } => {
            show(client.send(Method::PATCH, &at(&name, ""), json!({"name": new_name})).await?)
        }
        Command::Default { name } => show(client.send(Method::PATCH, &at(&name, ""), json!({"default": true})).await?),
        Command::Delete { name } => {
            client.send::<()>(Method::DELETE, &at(&name, ""), Value::Null).await?;
            output.done(format!("deleted the environment {name}; its spaces keep their versions"))
        }
        Command::RevokeLegacy { name, key, version } => {
            client
                .send::<()>(Method::POST, &at(&name, "/revoke-legacy"), json!({"name": key, "version": version}))
                .await?;
            output.done(format!("revoked {key}'s legacy key in every version and copy"))
        }
    }
}

/// Fails rather than overwrite a save that came in between.
async fn save(
    client: &Client,
    path: &str,
    edit: impl FnOnce(&Value) -> Result<Map<String, Value>>,
) -> Result<Environment> {
    let (current, tag): (Value, _) = client.exchange(Method::GET, path, &Value::Null, None).await?;
    Ok(client.exchange(Method::PUT, path, &edit(&current["settings"])?.into(), tag).await?.0)
}

async fn report_saved(
    client: &Client,
    output: Output,
    path: &str,
    mut saved: Environment,
    upgrade: bool,
) -> Result<()> {
    let diff = client.get(&format!("{path}/diff?to={}", saved.version)).await?;
    if upgrade {
        client.send::<Upgraded>(Method::POST, &format!("{path}/upgrade"), json!({})).await?;
        saved = Environment { notes: saved.notes, ..client.get(path).await? };
    }
    output.show(&saved, |saved| describe::saved(saved, &diff))
}
