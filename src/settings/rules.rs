//! What a new version must satisfy. Stored versions are never checked again, so a stricter rule locks nobody out.

use super::{AiProfile, Governed, Network, Section, Settings};
use crate::{
    model::{Checkout, Invalid, Within},
    services::{Kind, is_system_variable, of_kind},
};

pub(crate) const MOST_CUSTOM_APIS: usize = 20;
const MOST_REPOSITORIES: usize = 20;
const MOST_VARIABLES: usize = 200;
const MOST_SECRET_FILES: usize = 50;
const MOST_HOST_PATTERNS: usize = 1000;
const MOST_ACCESS_ENTRIES: usize = 100;
const MOST_RULES: usize = 200;
const MOST_USERS: usize = 1000;
const VALUE_KIB: usize = 32;
const FILE_KIB: usize = 64;
const ALL_FILES_KIB: usize = 256;
const SCRIPT_KIB: usize = 64;

/// Stored versions rely on every other name staying free, so this list never grows.
pub(crate) fn is_reserved_variable(name: &str) -> bool {
    const KEY_NAMES: &str = "ANTHROPIC_API_KEY OPENAI_API_KEY CODEX_API_KEY GEMINI_API_KEY OPENROUTER_API_KEY \
        AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN CLOUDFLARE_API_TOKEN DISCORD_BOT_TOKEN GH_TOKEN \
        GITHUB_TOKEN GMAIL_ACCESS_TOKEN GMAIL_CLIENT_ID GMAIL_CLIENT_SECRET GMAIL_REFRESH_TOKEN HCLOUD_TOKEN \
        LINEAR_API_KEY NOTION_TOKEN SLACK_BOT_TOKEN STRIPE_API_KEY STRIPE_SECRET_KEY";
    is_system_variable(name) || KEY_NAMES.split(' ').any(|reserved| reserved == name)
}

impl Settings {
    /// Checks the rules and applies safe mode, giving the settings as a version keeps them.
    pub(crate) fn prepared(mut self) -> Result<Self, Invalid> {
        // bash would read a carriage return or byte-order mark as part of a command.
        let script = self.setup_script.map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
        self.setup_script = script.filter(|text| !text.trim().is_empty());
        self.integrations.sort();
        for &section in Section::ALL {
            self.check(section).within(&[section.word()])?;
        }
        if self.safe_for_third_parties {
            self.legacy_keys.clear();
            if self.ai_profile == AiProfile::TeamDefault {
                self.ai_profile = AiProfile::None;
            }
        }
        Ok(self)
    }

    fn check(&self, section: Section) -> Result<(), Invalid> {
        match section {
            Section::Repositories => self.check_repositories(),
            Section::Variables => self.check_variables(),
            Section::SecretFiles => self.check_secret_files(),
            Section::SetupScript => self.setup_script.iter().try_for_each(|text| check_text(text, SCRIPT_KIB)),
            Section::UsableBy => check_count(self.usable_by.as_ref().map_or(0, Vec::len), MOST_USERS),
            Section::Network => {
                let Network { allow, passthrough, own_keys: _, enforce: _, unlisted: _ } = &self.network;
                check_count(allow.as_ref().map_or(0, Vec::len), MOST_HOST_PATTERNS).within(&["allow"])?;
                check_count(passthrough.len(), MOST_HOST_PATTERNS).within(&["passthrough"])
            }
            Section::Access => self.check_access(),
            Section::LegacyCustomApis => self.check_legacy_custom_apis(),
            // Every value of these types is valid and small, or is checked against what the team has.
            Section::AiProfile | Section::Integrations | Section::SpaceKey | Section::LegacyKeys => Ok(()),
            Section::SafeForThirdParties | Section::AutoUpgrade | Section::Budget => Ok(()),
        }
    }

    fn check_repositories(&self) -> Result<(), Invalid> {
        check_count(self.repositories.len(), MOST_REPOSITORIES)?;
        for (index, Checkout { name, .. }) in self.repositories.iter().enumerate() {
            let here = |why| Err(Invalid::at(&[&index.to_string()], why));
            let same_folder = |other: &&Checkout| other.name.name().eq_ignore_ascii_case(name.name());
            if let Some(other) = self.repositories[..index].iter().find(same_folder) {
                return here(format!("{name} and {} would clone into the same folder", other.name));
            }
            if name.name().parse::<crate::model::WorkspacePath>().is_err() {
                return here(format!("{name} would clone into the gateway's own folder"));
            }
        }
        Ok(())
    }

    fn check_variables(&self) -> Result<(), Invalid> {
        check_count(self.variables.len(), MOST_VARIABLES)?;
        for (name, variable) in &self.variables {
            if is_reserved_variable(name) {
                let remedy =
                    if is_system_variable(name) { "" } else { "; put the key on an AI profile or integration" };
                return Err(Invalid::at(&[name], format!("this name is reserved{remedy}")));
            }
            check_text(variable.value.expose(), VALUE_KIB).within(&[name])?;
        }
        Ok(())
    }

    fn check_secret_files(&self) -> Result<(), Invalid> {
        check_count(self.secret_files.len(), MOST_SECRET_FILES)?;
        for (path, contents) in &self.secret_files {
            check_size(contents.expose().len(), FILE_KIB).within(&[path])?;
            if let Some(inner) = self.secret_files.keys().find(|other| other.is_inside(path)) {
                return Err(Invalid::at(&[path], format!("this is also the folder of {inner}")));
            }
            if let Some(checkout) = self.repositories.iter().find(|checkout| checkout.name.name() == &**path) {
                return Err(Invalid::at(
                    &[path],
                    format!("this is also the folder that {} clones into", checkout.name),
                ));
            }
        }
        let total = self.secret_files.values().map(|contents| contents.expose().len()).sum();
        check_size(total, ALL_FILES_KIB).map_err(|invalid| Invalid::new(format!("in total, {invalid}")))
    }

    fn check_access(&self) -> Result<(), Invalid> {
        check_count(self.access.len(), MOST_ACCESS_ENTRIES)?;
        for (governed, entry) in &self.access {
            let key = governed.to_string();
            check_count(entry.lists().iter().map(|(_, rules)| rules.len()).sum(), MOST_RULES).within(&[&key])?;
            if let Governed::Hosts(hosts) = governed
                && let Some(passed) = self.network.passthrough.iter().find(|passed| passed.overlaps(hosts))
            {
                return Err(Invalid::at(
                    &[&key],
                    format!("rules need this host decrypted, and network.passthrough has {passed}"),
                ));
            }
        }
        Ok(())
    }

    fn check_legacy_custom_apis(&self) -> Result<(), Invalid> {
        check_count(self.legacy_custom_apis.len(), MOST_CUSTOM_APIS)?;
        let providers = of_kind(Kind::AiProvider).filter(|service| self.legacy_keys.contains_key(&service.name));
        let mut services: Vec<_> = providers.cloned().collect();
        for (name, api) in &self.legacy_custom_apis {
            let service = api.service(name).within(&[name])?;
            services.iter().try_for_each(|other| service.check_apart_from(other)).within(&[name])?;
            services.push(service.into());
        }
        Ok(())
    }
}

fn check_count(count: usize, most: usize) -> Result<(), Invalid> {
    if count > most { Err(Invalid::new(format!("at most {most} are allowed, and there are {count}"))) } else { Ok(()) }
}

fn check_size(bytes: usize, most_kib: usize) -> Result<(), Invalid> {
    if bytes > most_kib << 10 {
        return Err(Invalid::new(format!("at most {most_kib} KiB are allowed, and there are {bytes} bytes")));
    }
    Ok(())
}

fn check_text(text: &str, most_kib: usize) -> Result<(), Invalid> {
    if text.contains('\0') {
        return Err(Invalid::new("a shell cannot hold the NUL character"));
    }
    check_size(text.len(), most_kib)
}
