//! `moatgate ai`.

use anyhow::{Result, bail};
use http::Method;
use serde_json::{Value, json};

use super::{describe, input::KeyInput};
use crate::{
    admin::{key_views::Profile, team_keys::Profiles},
    cli::{
        client::{Client, escape},
        in_team::InTeam,
        output::listed,
    },
    services::UsageFormat,
};

/// Connect the keys of AI providers and custom APIs, in profiles that environments choose from
#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    common: InTeam,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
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
struct InProfile {
    /// The profile [default: the team's default; a team with no profile gets `main`]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

#[derive(clap::Args, serde::Serialize)]
#[group(skip)]
struct CustomApi {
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

pub(in crate::cli) async fn execute(
    Args { common: InTeam { team, output }, command }: Args,
    client: &Client,
) -> Result<()> {
    let all = format!("{}/ai-profiles", client.team_path(team).await?);
    let (profiles, at) = (client.get::<Profiles>(&all).await?, |profile: &str| format!("{all}/{}", escape(profile)));
    let connect = async |chosen: InProfile, place: String, body: Value| {
        let profile = at(&chosen.name_among(&profiles)?);
        if profiles.profiles.is_empty() {
            client.send::<Profile>(Method::PUT, &profile, json!({"default": true})).await?;
        }
        output.show(&client.send(Method::PUT, &format!("{profile}/{place}"), body).await?, describe::connected)
    };
    match command {
        Command::List => output.show(&profiles, describe_profiles),
        Command::Connect { provider, input, profile } => {
            connect(profile, format!("keys/{}", escape(&provider)), input.entry(&provider)?).await
        }
        Command::CustomApi { name, api, input, profile } => {
            let mut body = json!(api);
            body["key"] = input.key(&name)?.into();
            connect(profile, format!("custom-apis/{}", escape(&name)), body).await
        }
        Command::Disconnect { name, profile } => {
            let profile = profile.name_among(&profiles)?;
            let mut apis = profiles.profiles.iter().filter(|one| *one.name == profile).flat_map(|one| &one.custom_apis);
            let list = if apis.any(|api| *api.name == name) { "custom-apis" } else { "keys" };
            client
                .send::<()>(Method::DELETE, &format!("{}/{list}/{}", at(&profile), escape(&name)), Value::Null)
                .await?;
            output.done(format!("disconnected {name} from {profile}"))
        }
        Command::Create { profile } => {
            let made: Profile = client
                .send(Method::PUT, &at(&profile), json!({"default": profiles.profiles.is_empty().then_some(true)}))
                .await?;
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
            let changed: Profile = client.send(Method::PUT, &at(&profile), json!({"default": true})).await?;
            output.show(&changed, |_| format!("{profile} is the default profile"))
        }
        Command::Delete { profile } => {
            client.send::<()>(Method::DELETE, &at(&profile), Value::Null).await?;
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
