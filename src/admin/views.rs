//! What the API's replies hold.

use std::collections::{HashMap, hash_map::Entry};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use utoipa::ToSchema;

use crate::{
    approvals::RequestPreview,
    config::{Config, Role},
    control::Draft,
    directory,
    model::{AddressRange, Moment, Name},
    settings::{Budget, Difference, Form, Scope, Settings},
    store::{ApprovalState, EnvironmentDetails, EnvironmentRow, Owner, Page, SpaceRow, VersionRow},
};

pub(super) const PAGE_SIZE: u32 = 1000;
const EMBEDDED_VERSIONS: u32 = 100;

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Environment {
    pub(crate) id: String,
    pub(crate) name: Name,
    pub(crate) default: bool,
    /// The newest one.
    pub(crate) version: u32,
    /// The config file declares it, so the API cannot edit it.
    pub(crate) declared: bool,
    pub(crate) settings: Form,
    /// Why this gateway cannot read the newest version. `settings` then shows what it grants here: nothing.
    pub(crate) unreadable: Option<String>,
    /// In the reply to a save: where its access rules do less, or more, than they seem to.
    #[serde(default)]
    pub(crate) notes: Vec<String>,
    /// The newest 100.
    pub(crate) versions: Vec<Version>,
    /// The `after` for the rest of the versions.
    pub(crate) versions_next: Option<String>,
    /// The first 1,000.
    pub(crate) spaces: Vec<SpaceVersion>,
    /// The `after` for the rest of the spaces.
    pub(crate) spaces_next: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Version {
    pub(crate) version: u32,
    /// A member's name, `operator` or `config`.
    pub(crate) saved_by: String,
    #[schema(format = DateTime)]
    pub(crate) saved_at: String,
    /// How many run it.
    pub(crate) spaces: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct SpaceVersion {
    pub(crate) name: Name,
    pub(crate) version: u32,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Space {
    pub(crate) name: Name,
    pub(crate) team: Name,
    pub(crate) environment: Name,
    pub(crate) version: u32,
    pub(crate) addresses: Vec<AddressRange>,
    /// The config file declares it, so the API cannot edit it.
    pub(crate) declared: bool,
    /// The config file keeps it on its version, so it cannot be upgraded.
    pub(crate) pinned: bool,
    /// The member whose space it is.
    pub(crate) owner: Option<Name>,
    pub(crate) paused: bool,
    pub(crate) paused_by: Option<Name>,
    /// Null for a space that is older than this field.
    pub(crate) created_at: Option<Moment>,
    /// Up to a minute behind.
    pub(crate) last_used_at: Option<Moment>,
    /// When it is deleted.
    pub(crate) expires_at: Option<Moment>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Diff {
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) changes: Vec<Difference>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Upgraded {
    /// The spaces that moved.
    pub(crate) upgraded: Vec<Name>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Team {
    pub(crate) name: Name,
    /// The config file declares it.
    pub(crate) declared: bool,
    pub(crate) budget: Option<Budget>,
    pub(crate) self_service: bool,
    /// Whether it has a webhook.
    pub(crate) notifies: bool,
}

pub(super) fn team(config: &Config, name: &Name, team: &directory::Team) -> Team {
    Team {
        name: name.clone(),
        declared: config.teams.contains_key(name),
        budget: team.keys.budget,
        self_service: team.self_service,
        notifies: team.notify.is_some(),
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Approval {
    pub(crate) id: String,
    pub(crate) space: Name,
    pub(crate) environment: Name,
    pub(crate) host: String,
    /// The service whose key the request would get.
    pub(crate) service: Option<Name>,
    /// In a rule's words.
    pub(crate) operation: String,
    /// The `ask` rule, or `network.unlisted`.
    pub(crate) rule: String,
    /// What allowing it for a while would cover.
    pub(crate) covers: Vec<String>,
    pub(crate) state: ApprovalState,
    pub(crate) asked_at: Moment,
    pub(crate) decided_by: Option<String>,
    /// The end of a standing approval.
    pub(crate) until: Option<Moment>,
    /// Until when it can be decided or used. Null once it is used up or has ended.
    pub(crate) open_until: Option<Moment>,
    /// Only for those who may decide.
    pub(crate) request: Option<RequestPreview>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Member {
    pub(crate) name: Name,
    pub(crate) role: Role,
    /// When they are removed.
    pub(crate) expires_at: Option<Moment>,
    /// The config file declares them, so the API cannot edit them.
    pub(crate) declared: bool,
    /// Only in the reply that adds the member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) token: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Removal {
    /// The member's spaces, which are now paused.
    pub(crate) paused: Vec<Name>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Key)]
pub(crate) struct ListedKey {
    pub(crate) id: String,
    pub(crate) space: Name,
    pub(crate) scopes: Vec<Scope>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Preview {
    #[serde(flatten)]
    pub(crate) diff: Diff,
    /// Where its settings do less, or more, than they seem to.
    pub(crate) notes: Vec<String>,
    /// The spaces that would move to the new version at once.
    pub(crate) moves: Vec<VersionMove>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct UpgradePreview {
    pub(crate) to: u32,
    pub(crate) moves: Vec<VersionMove>,
}

/// The spaces that would leave one version, and what would change for them.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct VersionMove {
    pub(crate) from: u32,
    pub(crate) spaces: u64,
    /// Null if this gateway cannot read that version, and for all but the 50 oldest versions.
    pub(crate) changes: Option<Vec<Difference>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Placement {
    pub(crate) environment: Name,
    pub(crate) version: u32,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct VersionSettings {
    pub(crate) version: u32,
    pub(crate) settings: Form,
}

/// One page of a list.
pub(crate) trait Paged: DeserializeOwned {
    /// Present while there is more.
    fn next(&self) -> Option<&str>;
    fn append(&mut self, next_page: Self);
}

macro_rules! page {
    ($page:ident { $key:ident: $item:ty }) => {
        page!($page { $key: $item }, #[serde(skip_serializing_if = "Option::is_none")]);
    };
    ($page:ident { $key:ident: $item:ty }, $(#[$next:meta])?) => {
        #[derive(Serialize, Deserialize, ToSchema)]
        pub(crate) struct $page {
            pub(crate) $key: Vec<$item>,
            /// Present while there is more; pass it as `after`.
            $(#[$next])?
            pub(crate) next: Option<String>,
        }

        impl Paged for $page {
            fn next(&self) -> Option<&str> {
                self.next.as_deref()
            }

            fn append(&mut self, next_page: Self) {
                self.$key.extend(next_page.$key);
                self.next = next_page.next;
            }
        }
    };
}
page!(Approvals { approvals: Approval });
page!(Members { members: Member });
// This list's last page has a `next` of null, which programs may rely on.
page!(Keys { keys: ListedKey },);
page!(Teams { teams: Team });
page!(Environments { environments: Environment });
page!(Versions { versions: Version });
page!(SpaceVersions { spaces: SpaceVersion });
page!(Spaces { spaces: Space });

/// Asks for one row more than the page holds, which tells whether there is a next one.
pub(super) fn one_more(page: Page<'_>) -> Page<'_> {
    Page { limit: page.limit + 1, ..page }
}

pub(super) fn cut<T>(rows: &mut Vec<T>, limit: u32, cursor: impl Fn(&T) -> String) -> Option<String> {
    let has_more = rows.len() > limit as usize;
    rows.truncate(limit as usize);
    rows.last().filter(|_| has_more).map(cursor)
}

/// An environment's `ETag`. It covers only what an edit could overwrite, so it leaves out the spaces.
pub(super) fn entity_tag(row: &EnvironmentRow) -> String {
    format!("\"{}.{}.{}.{}\"", row.id, row.version, row.name, u8::from(row.is_default))
}

pub(super) async fn environment(draft: &mut Draft, row: &EnvironmentRow) -> Result<Environment> {
    environments(draft, std::slice::from_ref(row)).await?.pop().context("an environment has no view")
}

/// The rows are one team's, in order of name.
pub(super) async fn environments(draft: &mut Draft, rows: &[EnvironmentRow]) -> Result<Vec<Environment>> {
    let mut details = draft.store.details_of(rows, EMBEDDED_VERSIONS + 1, PAGE_SIZE + 1).await?;
    let mut views = Vec::new();
    for row in rows {
        views.push(with_details(draft, row, details.remove(&row.id).unwrap_or_default()).await?);
    }
    Ok(views)
}

async fn with_details(draft: &mut Draft, row: &EnvironmentRow, details: EnvironmentDetails) -> Result<Environment> {
    let versions = page_of_versions(details.versions, EMBEDDED_VERSIONS);
    let mut spaces: Vec<_> = details.spaces.into_iter().map(|(name, version)| SpaceVersion { name, version }).collect();
    let spaces_next = cut(&mut spaces, PAGE_SIZE, |space| space.name.to_string());
    let (settings, unreadable) = match draft.store.settings(row, row.version).await? {
        Ok(settings) => (settings, None),
        Err(why) => (Settings::granting_nothing(), Some(why.to_string())),
    };
    Ok(Environment {
        id: row.id.clone(),
        name: row.name.clone(),
        default: row.is_default,
        version: row.version,
        declared: row.owner == Owner::Config,
        settings: Form::redacted(&settings),
        unreadable,
        notes: Vec::new(),
        versions: versions.versions,
        versions_next: versions.next,
        spaces,
        spaces_next,
    })
}

pub(super) async fn versions(draft: &mut Draft, row: &EnvironmentRow, below: u32, limit: u32) -> Result<Versions> {
    Ok(page_of_versions(draft.store.versions(&row.id, below, limit + 1).await?, limit))
}

fn page_of_versions(mut rows: Vec<VersionRow>, limit: u32) -> Versions {
    let next = cut(&mut rows, limit, |row| row.number.to_string());
    let view =
        |VersionRow { number, saved_by, saved_at, spaces }| Version { version: number, saved_by, saved_at, spaces };
    Versions { versions: rows.into_iter().map(view).collect(), next }
}

pub(super) async fn spaces_on(draft: &mut Draft, row: &EnvironmentRow, page: Page<'_>) -> Result<SpaceVersions> {
    let mut rows = draft.store.spaces_on(&row.id, one_more(page)).await?;
    let next = cut(&mut rows, page.limit, |row| row.name.to_string());
    let spaces = rows.into_iter().map(|row| SpaceVersion { name: row.name, version: row.version }).collect();
    Ok(SpaceVersions { spaces, next })
}

pub(super) async fn spaces(draft: &mut Draft, rows: Vec<SpaceRow>) -> Result<Vec<Space>> {
    let last_use = draft.store.space_use(&rows).await?;
    let (mut names, mut views) = (HashMap::<String, Name>::new(), Vec::new());
    for row in rows {
        let environment = match names.entry(row.environment) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let name = draft.store.environment_by_id(new.key()).await?.name;
                new.insert(name).clone()
            }
        };
        views.push(Space {
            // An earlier use is that of a deleted space with the same name.
            last_used_at: last_use.get(&*row.name).copied().filter(|used| Some(*used) >= row.created_at),
            name: row.name,
            team: row.team,
            environment,
            version: row.version,
            addresses: row.addresses,
            declared: row.owner == Owner::Config,
            pinned: row.pin.names_version(),
            owner: row.member,
            paused: row.paused_by.is_some(),
            paused_by: row.paused_by,
            created_at: row.created_at,
            expires_at: row.expires_at,
        });
    }
    Ok(views)
}

pub(super) async fn space(draft: &mut Draft, row: SpaceRow) -> Result<Space> {
    spaces(draft, vec![row]).await?.pop().context("a space has no view")
}
