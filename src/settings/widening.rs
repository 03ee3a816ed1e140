//! Which changes of the settings could let a space, or a member, do or spend more. Where that depends on the team's keys or
//! on what a rule matches, the answer is yes.

use super::{
    AccessEntry, AiProfile, Budget, Integrations, Level, Network, OwnKeys, Repositories, Section, Settings, Unlisted,
    User,
};

impl Settings {
    /// `name` is the entry that differs, in a section that has entries.
    pub(super) fn is_widened_by(&self, new: &Self, section: Section, name: &str) -> bool {
        match section {
            Section::Repositories => {
                let lists = |settings: &Self| settings.repositories.iter().any(|one| one.name.to_string() == name);
                lists(new) && !lists(self)
            }
            Section::AiProfile => new.ai_profile != AiProfile::None,
            Section::Integrations => match &new.integrations {
                Integrations::All => true,
                Integrations::Only(names) => names.iter().any(|name| !self.integrations.includes(name)),
            },
            Section::SpaceKey if name == "enabled" => new.space_key.enabled,
            Section::SpaceKey => !new.space_key.scopes.is_subset(&self.space_key.scopes),
            Section::SafeForThirdParties => !new.safe_for_third_parties,
            Section::UsableBy => match (&self.usable_by, &new.usable_by) {
                (Some(old), _) if old.contains(&User::EveryMember) => false,
                (old, Some(new)) => gains(old.as_deref().unwrap_or_default(), new),
                (_, None) => true,
            },
            Section::Network => widens_network(&self.network, &new.network, name),
            Section::Access => {
                let [old, new] =
                    [self, new].map(|settings| settings.access.iter().find(|(key, _)| key.to_string() == name));
                old.is_some_and(|(_, old)| new.is_none_or(|(_, new)| widens_entry(old, new)))
            }
            Section::Budget => self.budget.is_some_and(|old| new.budget.is_none_or(|new| widens_budget(old, new))),
            Section::LegacyKeys | Section::LegacyCustomApis => new.legacy_key(name).is_some(),
            Section::Variables | Section::SecretFiles | Section::SetupScript | Section::AutoUpgrade => false,
        }
    }
}

fn gains<T: PartialEq>(old: &[T], new: &[T]) -> bool {
    new.iter().any(|item| !old.contains(item))
}

fn widens_network(
    old: &Network,
    Network { allow, passthrough, own_keys, enforce, unlisted }: &Network,
    key: &str,
) -> bool {
    match key {
        "allow" => old.allow.as_ref().is_some_and(|old| allow.as_ref().is_none_or(|new| gains(old, new))),
        // What is not decrypted is not checked for keys of the space's own.
        "passthrough" => gains(&old.passthrough, passthrough),
        "own_keys" => *own_keys == Some(OwnKeys::Allow) || old.own_keys == Some(OwnKeys::Refuse),
        "enforce" => !enforce,
        "unlisted" => *unlisted == Unlisted::Ask,
        _ => true,
    }
}

fn widens_entry(old: &AccessEntry, AccessEntry { default, allow, ask, deny, repositories }: &AccessEntry) -> bool {
    // An `ask` comes before the default, so it can put to a person what was refused.
    let asks_more = old.default != Level::All && gains(&[&old.ask[..], &old.allow].concat(), ask);
    // The levels are declared from the widest to the narrowest.
    *default < old.default
        || gains(&old.allow, allow)
        || gains(deny, &old.deny)
        || gains(&[&ask[..], deny].concat(), &old.ask)
        || asks_more
        || old.repositories == Some(Repositories::Listed) && *repositories != old.repositories
}

fn widens_budget(old: Budget, Budget { usd, tokens, per }: Budget) -> bool {
    fn is_raised<T: Ord>(old: Option<T>, new: Option<T>) -> bool {
        old.is_some_and(|old| new.is_none_or(|new| new > old))
    }
    // The periods are declared from the shortest to the longest.
    is_raised(old.usd, usd) || is_raised(old.tokens, tokens) || per < old.per
}
