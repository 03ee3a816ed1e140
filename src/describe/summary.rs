//! What a new space gets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    model::{Checkout, Name, NameKind, Selector},
    policy::access::why_it_cannot_match,
    services::Kind,
    settings::{
        AccessEntry, AiProfile, Budget, Governed, Integrations, Level, Network, Repositories, Scope, Settings, User,
    },
    snapshot::Version,
};

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Summary {
    pub(crate) environment: String,
    pub(crate) version: u32,
    pub(crate) repositories: Vec<Checkout>,
    /// Names only.
    pub(crate) variables: Vec<String>,
    /// Paths only.
    pub(crate) secret_files: Vec<String>,
    pub(crate) setup_script: bool,
    /// The AI providers and custom APIs that are granted and connected.
    pub(crate) ai: Vec<String>,
    /// The integrations that are granted and connected.
    pub(crate) integrations: Vec<String>,
    /// The scopes of the space key, or null if there is none.
    pub(crate) space_key: Option<Vec<Scope>>,
    pub(crate) safe_for_third_parties: bool,
    pub(crate) network: Network,
    /// What becomes of keys of the space's own, such as `refused at github`.
    #[serde(default)]
    pub(crate) own_keys: String,
    pub(crate) budget: Option<Budget>,
    pub(crate) team_budget: Option<Budget>,
    #[serde(default)]
    pub(crate) access: BTreeMap<String, AccessEntry>,
    /// Where the result differs from what the settings suggest.
    pub(crate) notes: Vec<String>,
}

impl Version {
    pub(crate) fn summary(&self, profile_exists: impl Fn(&str) -> bool, is_member: impl Fn(&Name) -> bool) -> Summary {
        // What is added here needs a row in `cli/environment/describe.rs` and in the dashboard's `summary.rs`, and a line in
        // `access.rs` if a space should know of it.
        let Settings {
            repositories,
            variables,
            secret_files,
            setup_script,
            safe_for_third_parties,
            network,
            access,
            budget,
            // The summary has what these come to.
            ai_profile: _,
            integrations: _,
            space_key: _,
            legacy_keys: _,
            legacy_custom_apis: _,
            // These change nothing about a new space.
            auto_upgrade: _,
            usable_by: _,
        } = &self.settings;
        let services = |integrations: bool| {
            let services = self.grant.granted().iter().map(|key| &key.service);
            services
                .filter(|service| (service.kind == Kind::Integration) == integrations)
                .map(|service| service.name.to_string())
                .collect()
        };
        Summary {
            environment: self.environment().to_string(),
            version: self.number,
            repositories: repositories.clone(),
            variables: variables.keys().map(ToString::to_string).collect(),
            secret_files: secret_files.keys().map(ToString::to_string).collect(),
            setup_script: setup_script.is_some(),
            ai: services(false),
            integrations: services(true),
            space_key: self.settings.space_key_scopes(),
            safe_for_third_parties: *safe_for_third_parties,
            network: network.clone(),
            own_keys: self.grant.own_keys_refused.to_string(),
            budget: *budget,
            team_budget: self.grant.team_budget,
            access: access.iter().map(|(governed, entry)| (governed.to_string(), entry.clone())).collect(),
            notes: [self.notes(profile_exists), self.access_notes(is_member)].concat(),
        }
    }

    fn notes(&self, profile_exists: impl Fn(&str) -> bool) -> Vec<String> {
        let (settings, mut notes) = (&self.settings, Vec::new());
        let services = || self.grant.granted().iter().map(|key| &key.service);
        for service in services() {
            for name in service.variables().filter(|name| settings.variables.contains_key(*name)) {
                notes.push(format!("{name} has the environment's value, not the one for {}", service.name));
            }
        }
        if let AiProfile::Named(name) = &settings.ai_profile
            && !profile_exists(name)
        {
            notes.push(format!("the AI profile {name} no longer exists, so no AI is granted"));
        }
        if let Integrations::Only(names) = &settings.integrations
            && !settings.safe_for_third_parties
        {
            let missing = names.iter().filter(|name| !services().any(|service| service.name == **name));
            notes.extend(missing.map(|name| format!("{name} is listed, but the team has not connected it")));
        }
        if !settings.repositories.is_empty() && !self.grant.reads_private_repositories() {
            notes.push("only public repositories can be cloned".to_owned());
        }
        if self.grant.has_budget() {
            let unmetered =
                services().filter(|service| service.kind == Kind::CustomApi && service.conventions.metered.is_empty());
            notes.extend(
                unmetered.map(|service| format!("{} has no `usage`, so no budget counts its calls", service.name)),
            );
        }
        notes
    }

    /// Where the access rules and `usable_by` do less, or more, than they seem to.
    pub(crate) fn access_notes(&self, is_member: impl Fn(&Name) -> bool) -> Vec<String> {
        let mut notes = Vec::new();
        if self.settings.network.allow.is_some() && !self.settings.network.enforce {
            notes.push("network.enforce is false, so hosts that are not listed are only logged".to_owned());
        }
        for user in self.settings.usable_by.iter().flatten() {
            if let User::Member(name) = user
                && !is_member(name)
            {
                notes.push(format!("usable_by names {name}, who is not a member of the team"));
            }
        }
        for (governed, entry) in &self.settings.access {
            let Governed::Service(name) = governed else { continue };
            let Some(key) = self.grant.granted().iter().find(|key| key.service.name == *name) else {
                if &**name != "github" || !self.grant.reads_private_repositories() {
                    notes.push(format!("{name} has access rules but is not granted, and rules grant nothing"));
                }
                continue;
            };
            let restrictions = entry.deny.iter().chain(&entry.ask);
            for rule in restrictions.filter(|rule| why_it_cannot_match(rule, Some(&key.service)).is_some()) {
                notes.push(format!("the rule `{rule}` can no longer match, so every call to {name} is refused"));
            }
            if entry.repositories != Some(Repositories::Listed) || key.options.narrows_tokens {
                continue;
            }
            let allows_graphql = entry.allow.iter().chain(&entry.ask).any(|rule| {
                matches!(rule.selector, Selector::Bundle(_) | Selector::Named(NameKind::Query | NameKind::Mutation, _))
                    || rule.words.contains("graphql")
            });
            if allows_graphql {
                notes.push("the GraphQL calls that github's rules allow reach every repository of the team's token; only a GitHub App's token can be held to the listed ones".to_owned());
            } else if entry.default != Level::None {
                notes.push("GraphQL, which `gh` needs, is refused, because only a GitHub App's token can be held to the listed repositories there".to_owned());
            }
        }
        notes
    }
}
