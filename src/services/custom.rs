//! An operator's own API, described in the config and turned into a [`Service`].

use http::{HeaderName, HeaderValue, Uri, header};

use super::{BaseUrl, ErrorShape, KeyPlace, Kind, PlaceholderShape, Service, is_system_variable};
use crate::model::{HostPattern, Invalid, Name, Target, VariableName};

// Configs and stored versions rely on every other name and variable staying free, so these two lists never grow.
// A custom API keeps working when a later release builds in a service of its name.
const RESERVED_NAMES: &str =
    "anthropic openai gemini openrouter aws cloudflare discord github gmail hetzner linear notion slack stripe";
const RESERVED_VARIABLES: &str = "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY CLOUDFLARE_API_TOKEN DISCORD_BOT_TOKEN \
    GH_TOKEN GITHUB_TOKEN GMAIL_ACCESS_TOKEN GMAIL_CLIENT_ID GMAIL_CLIENT_SECRET GMAIL_REFRESH_TOKEN HCLOUD_TOKEN \
    LINEAR_API_KEY NOTION_TOKEN SLACK_BOT_TOKEN STRIPE_API_KEY STRIPE_SECRET_KEY";

/// A custom API as its operator describes it. `K` is its key, or where to get it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CustomApi<K> {
    pub(crate) base_url: String,
    pub(crate) header: Option<String>,
    pub(crate) query: Option<String>,
    pub(crate) prefix: Option<String>,
    pub(crate) key: K,
    pub(crate) key_variable: Option<VariableName>,
    pub(crate) url_variable: Option<VariableName>,
}

impl<K> CustomApi<K> {
    pub(crate) fn with_key<L>(&self, key: L) -> CustomApi<L> {
        CustomApi {
            base_url: self.base_url.clone(),
            header: self.header.clone(),
            query: self.query.clone(),
            prefix: self.prefix.clone(),
            key,
            key_variable: self.key_variable.clone(),
            url_variable: self.url_variable.clone(),
        }
    }

    pub(crate) fn service(&self, name: &Name) -> Result<Service, Invalid> {
        if RESERVED_NAMES.split(' ').any(|reserved| *reserved == **name) {
            return Err(Invalid::new(format!("`{name}` is a built-in service; pick another name")));
        }
        let (target, path) = self.location().map_err(|why| Invalid::at(&["base_url"], why))?;
        let key_variable = variable(name, "key_variable", &self.key_variable, "API_KEY")?;
        let url_variable = variable(name, "url_variable", &self.url_variable, "BASE_URL")?;
        if key_variable == url_variable {
            return Err(Invalid::at(&["url_variable"], "this must differ from key_variable"));
        }
        Ok(Service {
            name: name.clone(),
            kind: Kind::CustomApi,
            only_under: (!path.is_empty()).then(|| (target.host().clone(), vec![path.clone()])).into_iter().collect(),
            hosts: vec![HostPattern::Exact(target.endpoint.host)],
            wildcards: None,
            key_in_frames_at: None,
            git: None,
            port: target.endpoint.port,
            keys_in_bodies_under: Vec::new(),
            token_paths: Vec::new(),
            minting: Vec::new(),
            key_places: self.key_places()?,
            own_key_places: Vec::new(),
            own_key_routes: Vec::new(),
            own_key_hosts: Vec::new(),
            keyless_reads: Vec::new(),
            key_variables: vec![key_variable],
            other_key_variables: Vec::new(),
            client_variables: Default::default(),
            base_url: Some(BaseUrl { variable: url_variable, path }),
            placeholder: PlaceholderShape { prefix: String::new(), length: 48 },
            // Most custom APIs are called through OpenAI's SDKs.
            error_shape: ErrorShape::Openai,
        })
    }

    fn location(&self) -> Result<(Target, String), &'static str> {
        let text = self.base_url.trim();
        let url: Uri = text.parse().map_err(|_| "expected a URL such as https://api.example.com/v1")?;
        let target = Target::of_url(&url)?;
        if !target.tls {
            return Err("this must be an https:// URL: keys travel only over verified TLS");
        }
        if text.contains(['?', '#']) {
            return Err("a base URL has no query or fragment");
        }
        let path = url.path().trim_end_matches('/');
        if path.split('/').skip(1).any(|segment| matches!(segment, "" | "." | "..")) {
            return Err("a base URL has no empty, `.` or `..` segment");
        }
        Ok((target, path.to_owned()))
    }

    fn key_places(&self) -> Result<Vec<KeyPlace>, Invalid> {
        match (self.header.as_deref().map(str::trim), self.query.as_deref().map(str::trim)) {
            (Some(_), Some(_)) => Err(Invalid::at(&["query"], "set header or query, not both")),
            (None, Some("")) => Err(Invalid::at(&["query"], "expected the name of a query parameter")),
            (None, Some(_)) if self.prefix.is_some() => {
                Err(Invalid::at(&["prefix"], "a prefix goes with header, not with query"))
            }
            (None, Some(name)) => Ok(vec![KeyPlace::Query(name.to_owned())]),
            (Some(name), None) => header_places(name, self.prefix.as_deref().unwrap_or_default()),
            (None, None) => header_places("authorization", self.prefix.as_deref().unwrap_or("Bearer ")),
        }
    }
}

fn header_places(name: &str, prefix: &str) -> Result<Vec<KeyPlace>, Invalid> {
    const NOT_FORWARDED: [&str; 9] = [
        "host",
        "connection",
        "content-length",
        "transfer-encoding",
        "te",
        "upgrade",
        "expect",
        "keep-alive",
        "proxy-authorization",
    ];
    let name = name.parse::<HeaderName>().ok().filter(|name| !NOT_FORWARDED.contains(&name.as_str()));
    let name = name.ok_or_else(|| Invalid::at(&["header"], "expected the name of an end-to-end HTTP header"))?;
    if !prefix.is_ascii() || HeaderValue::from_str(prefix).is_err() {
        return Err(Invalid::at(&["prefix"], "expected printable ASCII text"));
    }
    let mut prefix = prefix.trim_start().to_owned();
    let is_authorization = name == header::AUTHORIZATION;
    // A scheme such as "Bearer" needs a space before the key, so a missing one is added.
    if is_authorization && prefix.ends_with(|c: char| c.is_ascii_alphabetic()) {
        prefix.push(' ');
    }
    let basic = (is_authorization && prefix.eq_ignore_ascii_case("basic ")).then_some(KeyPlace::Basic);
    Ok([KeyPlace::Header { name, prefix }].into_iter().chain(basic).collect())
}

fn variable(api: &Name, key: &str, chosen: &Option<VariableName>, suffix: &str) -> Result<VariableName, Invalid> {
    let default = || format!("{}_{suffix}", api.to_uppercase().replace('-', "_")).parse();
    let name: VariableName = match chosen {
        Some(name) => name.clone(),
        None => default().map_err(|_| Invalid::new(format!("set {key}: a variable cannot start with a digit")))?,
    };
    if is_system_variable(&name) || RESERVED_VARIABLES.split(' ').any(|reserved| *reserved == *name) {
        return Err(Invalid::at(&[key], format!("the variable {name} is reserved")));
    }
    Ok(name)
}
