//! What the API's requests hold. Its routes read these types, and the commands and the dashboard send them.

use http::Method;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{key_views, views};
use crate::{
    config::Role,
    model::{AddressRange, GivenSecret, Lifetime, Name, word_enum},
    services::CustomApi,
    settings::{Budget, Edits},
};

/// A request's body, with the method that it goes by and the reply that it gets.
pub(crate) trait Request: Serialize {
    const METHOD: Method;
    type Reply: DeserializeOwned;
}

macro_rules! requests {
    ($($method:ident $body:ty => $reply:ty;)*) => {
        $(impl Request for $body {
            const METHOD: Method = Method::$method;
            type Reply = $reply;
        })*
    };
}

requests! {
    POST NewTeam => views::Team;
    PATCH TeamEdit => views::Team;
    POST NewMember => views::Member;
    PATCH MemberEdit => views::Member;
    PUT ProfileEdit => key_views::Profile;
    PUT NewKey => key_views::Connected;
    PUT CustomApi<Option<GivenSecret>> => key_views::Connected;
    POST NewEnvironment => views::Environment;
    PATCH EnvironmentEdit => views::Environment;
    PUT Edits => views::Environment;
    POST DryRun<'_, Edits> => views::Preview;
    POST Restore => views::Environment;
    POST DryRun<'_, Restore> => views::Preview;
    POST Upgrade => views::Upgraded;
    POST DryRun<'_, Upgrade> => views::UpgradePreview;
    POST Revocation => ();
    POST NewSpace => views::Space;
    PATCH SpaceEdit => views::Space;
    PUT Move => views::Placement;
    POST ApprovalDecision => views::Approval;
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewTeam {
    pub(crate) name: Name,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TeamEdit {
    /// For the operator only. Null removes it.
    #[serde(default, deserialize_with = "even_if_null", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Budget>)]
    pub(crate) budget: Option<Option<Budget>>,
    /// Whether members may make spaces of their own.
    pub(crate) self_service: Option<bool>,
    /// A webhook for new approvals and budget warnings. It is never shown again, and null removes it.
    #[serde(default, deserialize_with = "even_if_null", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Notify>)]
    pub(crate) notify: Option<Option<Notify>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Notify {
    pub(crate) url: GivenSecret,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewMember {
    pub(crate) name: Name,
    pub(crate) role: Role,
    /// A duration such as `90d`, after which they are removed.
    pub(crate) expires_in: Option<Lifetime>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MemberEdit {
    pub(crate) role: Option<Role>,
    /// From now. With null they stay until they are removed.
    #[serde(default, deserialize_with = "even_if_null", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub(crate) expires_in: Option<Option<Lifetime>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProfileEdit {
    /// Whether environments that name no profile get this one.
    pub(crate) default: Option<bool>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewEnvironment {
    pub(crate) name: String,
    /// The name or ID of the environment whose newest settings it starts with, secrets included.
    pub(crate) copy_from: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EnvironmentEdit {
    pub(crate) name: Option<String>,
    pub(crate) default: Option<bool>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Restore {
    pub(crate) version: u32,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Upgrade {
    /// Without it, every space that the config file does not pin.
    pub(crate) spaces: Option<Vec<Name>>,
    /// The `from` of each move in a preview. The upgrade is refused if a space would now leave another version.
    pub(crate) from: Option<Vec<u32>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Revocation {
    /// An entry of `legacy_keys` or `legacy_custom_apis`.
    pub(crate) name: Name,
    /// A version that has it; the newest by default.
    pub(crate) version: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewSpace {
    /// Unique across teams.
    pub(crate) name: Name,
    /// A name or ID; the team's default environment by default.
    pub(crate) environment: Option<String>,
    /// For the operator only.
    pub(crate) addresses: Option<Vec<AddressRange>>,
    /// A space whose environment and version it takes, and whose budget it shares.
    pub(crate) fork_of: Option<Name>,
    /// A member of the team; the caller by default.
    pub(crate) owner: Option<Name>,
    /// A duration such as `8h`, after which the space is deleted.
    pub(crate) expires_in: Option<Lifetime>,
}

impl NewSpace {
    pub(crate) fn named(name: Name) -> Self {
        Self { name, environment: None, addresses: None, fork_of: None, owner: None, expires_in: None }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SpaceEdit {
    pub(crate) addresses: Vec<AddressRange>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Move {
    /// A name or ID.
    pub(crate) environment: String,
    /// The newest by default.
    pub(crate) version: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ApprovalDecision {
    /// `allow` or `deny`.
    pub(crate) decision: Choice,
    /// A duration such as `1h`, for which the space may do all that the approval covers. Without it, only the request
    /// that was shown goes through, once.
    #[serde(rename = "for")]
    pub(crate) lifetime: Option<Lifetime>,
}

word_enum! { Choice { Allow = "allow", Deny = "deny" } }

/// A key with the parts that its vendor's entry has in the config file.
#[derive(Serialize, Deserialize)]
pub(crate) struct NewKey(pub(crate) Map<String, Value>);

/// A request that goes to its route's `/preview`, and changes nothing.
#[derive(Serialize)]
pub(crate) struct DryRun<'a, R>(pub(crate) &'a R);

/// Tells a key that is null from one that is absent.
fn even_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}
