//! `moatgate space`: manages spaces, and prints what goes into one.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use http::Method;
use serde_json::{Value, json};

use super::{
    client::{Client, escape},
    location::Location,
    output::{Output, listed, print_for_program, print_json, table, tell, when},
};
use crate::text::dotenv;
use crate::text::shell::Assignments;
use crate::{
    admin::{
        requests::{Move, NewSpace, SpaceEdit, Upgrade},
        views::{Keys, Paged, Space, Spaces},
    },
    config::Origin,
    control::Setup,
    model::{Lifetime, given_for},
    services::repoint_ca_variables,
    snapshot::Manifest,
    system::files,
};

/// Make, move and delete spaces, and print what goes into one
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    output: Output,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List spaces with the versions that they run
    List {
        /// Only this team's
        #[arg(long, env = "MOATGATE_TEAM")]
        team: Option<String>,
    },
    /// Make a space
    Create {
        /// The space
        name: String,
        /// The team [default: the only one]
        #[arg(long, env = "MOATGATE_TEAM")]
        team: Option<String>,
        /// The environment [default: the team's default]
        #[arg(long, value_name = "NAME", conflicts_with = "fork_of")]
        environment: Option<String>,
        /// Take this space's environment and version
        #[arg(long, value_name = "SPACE")]
        fork_of: Option<String>,
        /// An address or range that the space calls from; repeat it for more
        #[arg(long)]
        address: Vec<String>,
        /// The member whose space it is [default: you]
        #[arg(long, value_name = "MEMBER")]
        owner: Option<String>,
        /// Delete it after this long, such as `8h`
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<Lifetime>,
    },
    /// Show one space
    Show(Named),
    /// Print a space's variables: its environment's, proxy settings, CA bundle, placeholders and base URLs
    #[command(after_help = "Example:\n  eval \"$(moatgate space env dev)\"")]
    Env {
        /// The space
        name: String,
        /// How to print them
        #[arg(long, value_enum, default_value_t = Format::Shell)]
        format: Format,
        /// Where the space will find its copy of the CA bundle [default: the gateway's own copy]
        #[arg(long, value_name = "PATH")]
        ca_bundle: Option<String>,
    },
    /// Print everything that goes into a space as JSON, secret files included
    Manifest(Named),
    /// Move a space to its environment's newest version
    Upgrade(Named),
    /// Put a space back a version
    Rollback {
        /// The space
        name: String,
        /// The version [default: the one before its own]
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
    /// End a space's streams, and refuse its requests until it is resumed
    Pause(Named),
    /// Let a paused space go on
    Resume(Named),
    /// Put a space on another environment's newest version
    Move {
        /// The space
        name: String,
        /// The environment
        environment: String,
    },
    /// Set the addresses that a space calls from; none clears them
    Addresses {
        /// The space
        name: String,
        /// Addresses, or ranges such as 10.1.0.0/24
        addresses: Vec<String>,
    },
    /// Give a space new proxy credentials, base URLs and placeholders; the old ones stop
    Rotate(Named),
    /// Show how a space's set-up went, and the end of its output
    Setup {
        /// The space
        name: String,
        /// Show all of the stored output
        #[arg(long)]
        full: bool,
        /// Forget it, so that the next `moatgate apply` in the space runs it again
        #[arg(long, conflicts_with = "full")]
        reset: bool,
    },
    /// List the active space keys
    Keys {
        /// The team [default: the only one]
        #[arg(long, env = "MOATGATE_TEAM")]
        team: Option<String>,
    },
    /// Revoke a space's key; `rotate` issues a new one
    RevokeKey(Named),
    /// Delete a space for good
    Delete(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The space
    name: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// `export` lines, for eval or source
    Shell,
    /// NAME=value lines, quoted only where they must be
    Dotenv,
    /// NAME=value lines with no quotes, for docker run --env-file
    Docker,
    /// One flat object
    Json,
}

pub(super) async fn execute(Args { output, command }: Args, client: &Client) -> Result<()> {
    let at = |name: &str, rest: &str| format!("/spaces/{}{rest}", escape(name));
    let show = |space: Space| output.show(&space, |space| describe(std::slice::from_ref(space)));
    match command {
        Command::List { team } => {
            let mut all = Spaces { spaces: Vec::new(), next: None };
            for team in if let Some(team) = team { vec![team] } else { client.teams().await? } {
                all.append(client.list(&format!("/teams/{}/spaces", escape(&team))).await?);
            }
            output.show(&all, |all| describe(&all.spaces))
        }
        Command::Create { name, team, environment, fork_of, address, owner, expires_in } => {
            let space = NewSpace {
                name: given_for("name", name)?,
                environment,
                addresses: given_for("addresses", address)?,
                fork_of: given_for("fork_of", fork_of)?,
                owner: given_for("owner", owner)?,
                expires_in,
            };
            show(client.send(&format!("{}/spaces", client.team_path(team).await?), space).await?)
        }
        Command::Show(Named { name }) => show(client.get(&at(&name, "")).await?),
        Command::Env { name, format, ca_bundle } => {
            let Manifest { mut variables, ca_bundle: text, .. } = client.get(&at(&name, "/manifest")).await?;
            let holds_bundle = |path: &String| files::read(Path::new(path)).is_ok_and(|own| own == text);
            let is_elsewhere = Location::is_remote() && !variables.get("SSL_CERT_FILE").is_some_and(holds_bundle);
            let path = if ca_bundle.is_none() && is_elsewhere { Some(keep_ca_bundle(&text)?) } else { ca_bundle };
            if let Some(path) = path {
                repoint_ca_variables(&mut variables, &path);
            }
            print_variables(&variables, if output.json { Format::Json } else { format })
        }
        Command::Manifest(Named { name }) => print_json(&client.get::<Value>(&at(&name, "/manifest")).await?),
        Command::Upgrade(Named { name }) => {
            let space: Space = client.get(&at(&name, "")).await?;
            let path = format!("/teams/{}/environments/{}/upgrade", space.team, space.environment);
            client.send(&path, Upgrade { spaces: Some(vec![space.name]), from: None }).await?;
            show(client.get(&at(&name, "")).await?)
        }
        Command::Rollback { name, version } => {
            let space: Space = client.get(&at(&name, "")).await?;
            ensure!(version.is_some() || space.version > 1, "{name} runs the first version of {}", space.environment);
            let (environment, version) = (space.environment.to_string(), version.or(Some(space.version - 1)));
            client.send(&at(&name, "/environment"), Move { environment, version }).await?;
            show(client.get(&at(&name, "")).await?)
        }
        Command::Pause(Named { name }) => show(client.call(Method::POST, &at(&name, "/pause")).await?),
        Command::Resume(Named { name }) => show(client.call(Method::POST, &at(&name, "/resume")).await?),
        Command::Move { name, environment } => {
            client.send(&at(&name, "/environment"), Move { environment, version: None }).await?;
            show(client.get(&at(&name, "")).await?)
        }
        Command::Addresses { name, addresses } => {
            show(client.send(&at(&name, ""), SpaceEdit { addresses: given_for("addresses", addresses)? }).await?)
        }
        Command::Rotate(Named { name }) => {
            let space: Space = client.call(Method::POST, &at(&name, "/rotate")).await?;
            output.show(&space, |_| format!("{name} has new credentials; `moatgate space env {name}` prints them"))
        }
        Command::Setup { name, reset: true, .. } => {
            client.delete(&at(&name, "/setup")).await?;
            output.done(format!("the next `moatgate apply` in {name} runs its set-up"))
        }
        Command::Setup { name, full, .. } => {
            output.show(&client.get(&at(&name, &format!("/setup?full={full}"))).await?, describe_setup)
        }
        Command::Keys { team } => {
            let all: Keys = client.list(&format!("{}/keys", client.team_path(team).await?)).await?;
            let rows = all.keys.iter().map(|key| [key.id.clone(), key.space.to_string(), listed(&key.scopes)]);
            output.show(&BTreeMap::from([("keys", &all.keys)]), |_| table(Some(["ID", "SPACE", "SCOPES"]), rows))
        }
        Command::RevokeKey(Named { name }) => {
            let space: Space = client.get(&at(&name, "")).await?;
            let path = format!("/teams/{}/keys", space.team);
            let key = client.list::<Keys>(&path).await?.keys.into_iter().find(|key| key.space == space.name);
            let id = key.with_context(|| format!("{name} has no active key"))?.id;
            client.delete(&format!("{path}/{id}")).await?;
            output.done(format!("revoked the key {id}"))
        }
        Command::Delete(Named { name }) => {
            client.delete(&at(&name, "")).await?;
            output.done(format!("deleted the space {name}"))
        }
    }
}

/// A remote gateway's own copy of the bundle is not on this machine. Returns the path of one that is.
fn keep_ca_bundle(text: &str) -> Result<String> {
    let folder = Origin::users_cache()?;
    files::create_private_folder(&folder)?;
    let path = folder.join(format!("ca-bundle-{}.pem", hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..8])));
    files::write(&path, text, files::PUBLIC)?;
    Ok(path.display().to_string())
}

fn describe(spaces: &[Space]) -> String {
    let row = |space: &Space| {
        let Space { name, team, environment, version, addresses, declared, .. } = space;
        let writer = if *declared { "config file" } else { "API" };
        let paused = space.paused_by.as_ref().map(|by| format!("paused by {by}"));
        let expires = space.expires_at.map(|at| format!("expires {}", when(Some(at))));
        [
            name.to_string(),
            team.to_string(),
            environment.to_string(),
            version.to_string(),
            listed(addresses),
            writer.into(),
            space.owner.as_deref().unwrap_or_default().to_owned(),
            when(space.last_used_at),
            paused.or(expires).unwrap_or_default(),
        ]
    };
    let header = ["NAME", "TEAM", "ENVIRONMENT", "VERSION", "ADDRESSES", "EDITED BY", "OWNER", "LAST USED (UTC)", ""];
    table(Some(header), spaces.iter().map(row))
}

fn describe_setup(setup: &Setup) -> String {
    let state = json!(setup.state).as_str().unwrap_or("nothing to set up").to_owned();
    let code = setup.exit_code.filter(|code| *code != 0).map(|code| format!(" with exit code {code}"));
    format!("{state}{}\n{}", code.unwrap_or_default(), setup.as_a_terminal_ends_up()).trim_end().to_owned()
}

fn print_variables(variables: &BTreeMap<String, String>, format: Format) -> Result<()> {
    let assignments = match format {
        Format::Shell => Assignments::exports(variables),
        Format::Dotenv => dotenv::lines(variables),
        Format::Docker => dotenv::lines_for_docker(variables),
        Format::Json => return print_json(variables),
    };
    if let Some(warning) = assignments.warning() {
        tell(format!("moatgate: {warning}"));
    }
    print_for_program(&assignments.lines.join("\n"))
}
