//! `moatgate ai`.

use anyhow::{Result, bail};

use super::{describe, input::KeyInput};
use crate::{
    admin::{key_views::Profiles, requests::ProfileEdit},
    cli::{
        client::{Client, escape},
        in_team::InTeam,
        output::listed,
    },
    model::given_for,
    services::{self, UsageFormat},
};

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Command {
    /// List the profiles, and the state of their keys
    List,
    /// Connect a provider, or replace its key; the key comes from a hidden prompt or standard input
    #[command(visible_alias = "rotate")]
    Connect {
        /// anthropic, openai, gemini or openrouter
        provider: String,
        #[command(flatten)]
        input: KeyInput,
        #[command(flatten)]
        profile: InProfile,
    },
    /// Connect an API of your own; the key comes from a hidden prompt or standard input
    CustomApi {
        /// A name for it, from which its variables get theirs
        name: String,
        #[command(flatten)]
        api: Box<CustomApi>,
        #[command(flatten)]
        input: KeyInput,
        #[command(flatten)]
        profile: InProfile,
    },
    /// Remove a provider's key, or a custom API
    Disconnect {
        /// The provider or custom API
        name: String,
        #[command(flatten)]
        profile: InProfile,
    },
    /// Make a profile
    Create {
        /// The new profile's name
        profile: String,
    },
    /// Give a profile to the environments that name none
    Default {
        /// The profile
        profile: String,
    },
    /// Delete a profile with its keys
    Delete {
        /// The profile
        profile: String,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct InProfile {
    /// The profile [default: the team's default; a team with no profile gets `main`]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

#[derive(clap::Args)]
#[group(skip)]
pub(in crate::cli) struct CustomApi {
    /// An https:// URL; the key goes only to this host, under this path
    #[arg(long, value_name = "URL")]
    base_url: String,
    /// The header that takes the key [default: Authorization, after `Bearer `]
    #[arg(long, value_name = "NAME")]
    header: Option<String>,
    /// What comes before the key in the header
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// A query parameter that takes the key, in place of a header
    #[arg(long, value_name = "NAME")]
    query: Option<String>,
    /// The variable for the placeholder [default: NAME_API_KEY]
    #[arg(long, value_name = "NAME")]
    key_variable: Option<String>,
    /// The variable for the base URL [default: NAME_BASE_URL]
    #[arg(long, value_name = "NAME")]
    url_variable: Option<String>,
    /// Meter it in this vendor's format: openai or anthropic
    #[arg(long, value_name = "FORMAT")]
    usage: Option<UsageFormat>,
}

pub(in crate::cli) async fn execute(command: Command, InTeam { team, output }: InTeam, client: &Client) -> Result<()> {
    let all = format!("{}/ai-profiles", client.team_path(team).await?);
    let (profiles, at) = (client.get::<Profiles>(&all).await?, |profile: &str| format!("{all}/{}", escape(profile)));
    // A team's first profile is made on the way.
    let path_of = async |chosen: InProfile| {
        let profile = at(&chosen.name_among(&profiles)?);
        if profiles.profiles.is_empty() {
            client.send(&profile, ProfileEdit { default: Some(true) }).await?;
        }
        anyhow::Ok(profile)
    };
    match command {
        Command::List => output.show(&profiles, describe_profiles),
        Command::Connect { provider, input, profile } => {
            let key = input.entry(&provider)?;
            let path = format!("{}/keys/{}", path_of(profile).await?, escape(&provider));
            output.show(&client.send(&path, key).await?, describe::connected)
        }
        Command::CustomApi { name, api, input, profile } => {
            let CustomApi { base_url, header, prefix, query, key_variable, url_variable, usage } = *api;
            let key_variable = given_for("key_variable", key_variable)?;
            let url_variable = given_for("url_variable", url_variable)?;
            let key = given_for("key", input.key(&name)?)?;
            let api = services::CustomApi { base_url, header, query, prefix, key, key_variable, url_variable, usage };
            let path = format!("{}/custom-apis/{}", path_of(profile).await?, escape(&name));
            output.show(&client.send(&path, api).await?, describe::connected)
        }
        Command::Disconnect { name, profile } => {
            let profile = profile.name_among(&profiles)?;
            let mut apis = profiles.profiles.iter().filter(|one| *one.name == profile).flat_map(|one| &one.custom_apis);
            let list = if apis.any(|api| *api.name == name) { "custom-apis" } else { "keys" };
            client.delete(&format!("{}/{list}/{}", at(&profile), escape(&name))).await?;
            output.done(format!("disconnected {name} from {profile}"))
        }
        Command::Create { profile } => {
            let default = profiles.profiles.is_empty().then_some(true);
            let made = client.send(&at(&profile), ProfileEdit { default }).await?;
            output.show(&made, |_| {
                format!("made the profile {profile}. Next:\n  moatgate ai connect anthropic --profile {profile}")
            })
        }
        Command::Default { profile } => {
            if !profiles.profiles.iter().any(|one| *one.name == profile) {
                bail!(
                    "there is no profile `{profile}`; the team has {}",
                    listed(profiles.profiles.iter().map(|one| &one.name))
                );
            }
            let changed = client.send(&at(&profile), ProfileEdit { default: Some(true) }).await?;
            output.show(&changed, |_| format!("{profile} is the default profile"))
        }
        Command::Delete { profile } => {
            client.delete(&at(&profile)).await?;
            output.done(format!("deleted the profile {profile} with its keys"))
        }
    }
}

impl InProfile {
    fn name_among(self, Profiles { profiles }: &Profiles) -> Result<String> {
        match (self.profile, profiles.iter().find(|profile| profile.default)) {
            (Some(named), _) => Ok(named),
            (None, Some(default)) => Ok(default.name.to_string()),
            (None, None) if profiles.is_empty() => Ok("main".to_owned()),
            (None, None) => {
                bail!("name a profile with --profile: {}", listed(profiles.iter().map(|profile| &profile.name)))
            }
        }
    }
}

fn describe_profiles(Profiles { profiles }: &Profiles) -> String {
    let names =
        profiles.iter().map(|profile| format!("{}{}", profile.name, if profile.default { " (default)" } else { "" }));
    let keys = profiles.iter().flat_map(|profile| {
        profile.keys.iter().chain(&profile.custom_apis).map(|key| (format!("{}/{}", profile.name, key.name), key))
    });
    format!("Profiles: {}\n{}", listed(names), describe::keys(keys))
}
