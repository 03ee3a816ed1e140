//! Example and property tests of the policy's decisions.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{Request, request::Parts};
use proptest::{
    prelude::*,
    sample::{select, subsequence},
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use serde_json::json;

use super::*;
use crate::{
    model::{Name, Target},
    services::{CustomApi, Kind, Service, catalogue},
    settings::{AiProfile, Integrations, Settings},
    vendors,
};

/// A stand-in for a space's credentials: the number tells spaces apart.
pub(super) struct Caller(u8);

impl Caller {
    pub(super) fn placeholder(&self, service: &Service) -> String {
        let digest =
            aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, format!("{}{}", self.0, service.name).as_bytes());
        service.placeholder.fill(digest.as_ref())
    }
}

impl PlaceholderOwner for Caller {
    fn holds(&self, service: &Service, placeholder: &str) -> bool {
        self.placeholder(service) == placeholder
    }
}

pub(super) const SPACE: Caller = Caller(1);

/// Each service's host is repeated here, so that the property does not depend on the catalogue being right.
pub(super) const HOMES: [(&str, &str); 15] = [
    ("anthropic", "api.anthropic.com"),
    ("openai", "api.openai.com"),
    ("gemini", "generativelanguage.googleapis.com"),
    ("openrouter", "openrouter.ai"),
    ("search", "search.test"),
    ("aws", "sqs.eu-west-1.amazonaws.com"),
    ("gmail", "gmail.googleapis.com"),
    ("cloudflare", "api.cloudflare.com"),
    ("discord", "discord.com"),
    ("github", "api.github.com"),
    ("hetzner", "api.hetzner.cloud"),
    ("linear", "api.linear.app"),
    ("notion", "api.notion.com"),
    ("slack", "slack.com"),
    ("stripe", "api.stripe.com"),
];

fn custom(name: &str, definition: serde_json::Value) -> Arc<Service> {
    let api: CustomApi<Option<()>> = serde_json::from_value(definition).unwrap();
    Arc::new(api.service(&name.parse().unwrap()).unwrap())
}

pub(super) fn service(name: &str) -> Arc<Service> {
    let built_in = catalogue().iter().find(|service| &*service.name == name).cloned();
    built_in.unwrap_or_else(|| custom(name, json!({"base_url": "https://search.test/v1", "key": null})))
}

/// Profile `main` is the default and has the connected AI services; `guests` has only Anthropic.
pub(super) fn team(connected: &[&str]) -> TeamKeys {
    let key = |place, name: &str| ServiceKey::new(service(name), KeyId::new(&[place, name]));
    let (integrations, ai): (Vec<&str>, _) = connected.iter().partition(|name| service(name).kind == Kind::Integration);
    TeamKeys {
        budget: None,
        default_ai_profile: Some(Name::built_in("main")),
        ai_profiles: BTreeMap::from([
            (Name::built_in("main"), ai.iter().map(|name| key("main", name)).collect()),
            (Name::built_in("guests"), vec![key("guests", "anthropic")]),
        ]),
        integrations: integrations.iter().map(|name| key("team", name)).collect(),
    }
}

fn settings(integrations: Option<&[&'static str]>, profile: &str, safe: bool) -> Settings {
    let only = |names: &[&'static str]| Integrations::Only(names.iter().copied().map(Name::built_in).collect());
    Settings {
        repositories: serde_json::from_value(json!(["acme/app"])).unwrap(),
        ai_profile: profile.parse().unwrap(),
        integrations: integrations.map(only).unwrap_or_default(),
        safe_for_third_parties: safe,
        ..Settings::default()
    }
}

pub(super) fn request(method: &str, url: &str, headers: &[(&str, &str)]) -> Parts {
    let builder = Request::builder().method(method).uri(url);
    headers
        .iter()
        .fold(builder, |builder, (name, value)| builder.header(*name, *value))
        .body(())
        .unwrap()
        .into_parts()
        .0
}

fn ask(grant: &Grant, request: &Parts) -> Result<Permit, Refusal> {
    let target = Target::of_url(&request.uri).unwrap();
    let intent = read(
        grant,
        vendors::rules_of,
        &crate::model::Name::built_in("dev"),
        &SPACE,
        &RequestView::new(&target, request, Content::Whole(&[])),
    );
    intent.and_then(|intent| decide(grant, &[], intent)).map_err(Halt::into_refusal)
}

/// The key's id, `none`, or the refusal's code.
fn outcome(grant: &Grant, method: &str, url: &str, headers: &[(&str, &str)]) -> String {
    match ask(grant, &request(method, url, headers)) {
        Ok(permit) => permit.key().map_or("none".to_owned(), |(key, _)| key.id.to_string()),
        Err(refusal) => refusal.reason.code().to_owned(),
    }
}

#[derive(Debug)]
struct Case {
    connected: Vec<&'static str>,
    listed: Option<Vec<&'static str>>,
    profile: &'static str,
    safe: bool,
    method: &'static str,
    origin: String,
    path: &'static str,
    /// The placeholder that the request presents: whose it is, for which service, and in which place.
    shown: Option<(u8, &'static str, u8)>,
}

fn cases() -> impl Strategy<Value = Case> {
    let names = HOMES.map(|(name, _)| name).to_vec();
    let team = (
        subsequence(names.clone(), 6..=15),
        proptest::option::of(subsequence(names[5..].to_vec(), 0..=10)),
        select(&["default", "none", "main", "guests", "deleted"][..]),
        proptest::bool::weighted(0.25),
    );
    let origins = &[
        "https://{}",
        "https://{}",
        "https://{}",
        "https://{}.:443",
        "http://{}",
        "http://{}:443",
        "https://{}:8443",
        "https://{}.evil.test",
        "https://x{}",
        "https://a.{}",
        "https://github.com",
        "https://github.com",
    ][..];
    let paths = &[
        "/v1/x",
        "/v1",
        "/v1-admin",
        "/",
        "/v1/../admin",
        "/v1/%2e%2e/admin",
        "/acme/app/git-upload-pack",
        "/Acme/App.git/info/refs?service=git-upload-pack",
        "/acme/app/info/refs?service=git-receive-pack",
        "/acme/app/git-receive-pack",
        "/acme/other/git-upload-pack",
        "/acme/app/../other/git-upload-pack",
    ][..];
    let shown = proptest::option::weighted(
        0.7,
        (select(&[1, 1, 1, 2][..]), proptest::option::weighted(0.2, select(names)), 0..9_u8),
    );
    let call = (select(HOMES.to_vec()), select(origins), select(paths), select(&["GET", "POST"][..]), shown);
    (team, call).prop_map(|((connected, listed, profile, safe), ((name, home), origin, path, method, shown))| {
        let shown = shown.map(|(space, other, place)| (space, other.unwrap_or(name), place));
        Case { connected, listed, profile, safe, method, origin: origin.replace("{}", home), path, shown }
    })
}

impl Case {
    fn request(&self) -> Parts {
        let url = format!("{}{}", self.origin, self.path);
        let Some((space, name, place)) = self.shown else { return request(self.method, &url, &[]) };
        let text = Caller(space).placeholder(&service(name));
        let (header, value) = match place {
            0 => ("x-api-key", text),
            1 => ("authorization", format!("Bot {text}")),
            2 => ("authorization", format!("Basic {}", STANDARD.encode(text + ":"))),
            3 => ("user-agent", text),
            4 => {
                return request(
                    self.method,
                    &format!("{url}{}key={text}", if url.contains('?') { '&' } else { '?' }),
                    &[],
                );
            }
            5 => ("authorization", format!("AWS4-HMAC-SHA256 Credential={text}/20260101/eu-west-1/sqs/aws4_request")),
            _ => ("authorization", format!("Bearer {text}")),
        };
        request(self.method, &url, &[(header, &value)])
    }

    /// Whether the settings grant this key, worked out independently of the code under test.
    fn may_use(&self, id: &str) -> bool {
        let (place, name) = id.split_once('.').unwrap();
        let granted = match place {
            "team" => !self.safe && self.listed.as_ref().is_none_or(|listed| listed.contains(&name)),
            profile => self.profile == profile || profile == "main" && self.profile == "default" && !self.safe,
        };
        let host = self.origin.trim_end_matches(".:443").strip_prefix("https://").unwrap_or("plain HTTP");
        let on_github = name == "github" && host == "github.com";
        let is_listed_read = matches!(
            (self.method, self.path),
            ("POST", "/acme/app/git-upload-pack") | ("GET", "/Acme/App.git/info/refs?service=git-upload-pack")
        );
        let shows_own = self.shown.is_some_and(|(space, shown, place)| space == 1 && shown == name && place != 3);
        let is_git = on_github && self.path.contains("git-") && !self.path.contains("..");
        let in_prefix = name != "search" || matches!(self.path, "/v1" | "/v1/x");
        let by_placeholder = granted
            && shows_own
            && in_prefix
            && (on_github || HOMES.contains(&(name, host)) || name == "aws" && host == "xsqs.eu-west-1.amazonaws.com");
        by_placeholder || is_git && (granted || is_listed_read && !self.safe)
    }
}

#[test]
fn no_key_is_permitted_without_its_grant_or_away_from_its_host() {
    let config = Config { cases: 20_000, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let used = std::cell::RefCell::new(std::collections::BTreeSet::new());
    let result = runner.run(&cases(), |case| {
        let grant =
            Grant::compile(&team(&case.connected), &settings(case.listed.as_deref(), case.profile, case.safe), &[]);
        if let Ok(permit) = ask(&grant, &case.request())
            && let Some((key, _)) = permit.key()
        {
            prop_assert!(case.may_use(&key.id.to_string()), "{} was permitted", key.id);
            prop_assert_eq!(permit.recheck(&grant, &[]).map_err(Halt::into_refusal), Ok(()));
            used.borrow_mut().insert(key.id.clone());
        }
        Ok(())
    });
    result.unwrap();
    assert_eq!(used.borrow().len(), HOMES.len() + 1, "the cases must reach every key: {used:?}");
}

#[test]
fn git_follows_the_table() {
    let team = team(&["github"]);
    let token = "team.github";
    for (settings, expected) in [
        (settings(None, "none", false), [token, token, token]),
        (settings(Some(&[]), "none", false), [token, "none", "none"]),
        (settings(None, "none", true), ["none", "none", "none"]),
    ] {
        let grant = Grant::compile(&team, &settings, &[]);
        let paths = ["acme/app/git-upload-pack", "acme/other/git-upload-pack", "acme/app/git-receive-pack"];
        assert_eq!(paths.map(|path| outcome(&grant, "POST", &format!("https://github.com/{path}"), &[])), expected);
    }
}

#[test]
fn only_the_exact_reads_get_a_listed_repositorys_token() {
    let grant = Grant::compile(&team(&["github"]), &settings(Some(&[]), "none", false), &[]);
    for (method, path, expected) in [
        ("GET", "/ACME/App.git/info/refs?service=git-upload-pack", "team.github"),
        ("GET", "/acme/app/info/refs", "none"),
        ("GET", "/acme/app/info/refs?service=git-upload-pack&service=git-receive-pack", "none"),
        ("GET", "/acme/app/info/refs?service=git-upload-pack&x", "none"),
        ("POST", "/acme/app/info/refs?service=git-upload-pack", "none"),
        ("POST", "/acme/app/git-upload-pack?service=git-receive-pack", "none"),
        ("POST", "/acme/app-secret/git-upload-pack", "none"),
        ("POST", "/acme/app.wiki.git/git-upload-pack", "none"),
        ("GET", "/acme/app/archive/main.zip", "none"),
        ("GET", "/acme/app/blob/main/info/refs?service=git-upload-pack", "none"),
        ("POST", "/acme/app/../other/git-upload-pack", "ambiguous_path"),
        ("POST", "/acme/app/info/lfs/../../../other/git-upload-pack", "ambiguous_path"),
        ("POST", "/acme/app%2f..%2fother/git-upload-pack", "ambiguous_path"),
        ("POST", "/acme/%61pp/git-upload-pack", "ambiguous_path"),
        ("POST", "//acme/app/git-upload-pack", "ambiguous_path"),
    ] {
        assert_eq!(outcome(&grant, method, &format!("https://github.com{path}"), &[]), expected, "{method} {path}");
    }
    let read = "github.com/acme/app/git-upload-pack";
    assert_eq!(outcome(&grant, "POST", &format!("http://{read}"), &[]), "none");
    assert_eq!(outcome(&grant, "POST", &format!("https://{read}"), &[("authorization", "Basic bWU6bWluZQ==")]), "none");
}

#[test]
fn services_on_one_host_each_get_their_own_key() {
    let mut team = team(&["openai"]);
    let batch = custom("batch", json!({"base_url": "https://api.openai.com/v1/batches", "key": null}));
    team.ai_profiles.get_mut("main").unwrap().push(ServiceKey::new(batch.clone(), KeyId::new(&["main.batch"])));
    let grant = Grant::compile(&team, &Settings::default(), &[]);
    let call = |service: &Service, path| {
        let bearer = format!("Bearer {}", SPACE.placeholder(service));
        outcome(&grant, "GET", &format!("https://api.openai.com{path}"), &[("authorization", &bearer)])
    };
    assert_eq!(call(&batch, "/v1/batches/1"), "main.batch");
    assert_eq!(call(&service("openai"), "/v1/batches/1"), "main.openai");
    assert_eq!(call(&batch, "/v1/models"), "not_granted");
}

#[test]
fn a_stream_loses_its_permit_when_its_key_becomes_another_profiles() {
    let team = team(&["anthropic"]);
    let grant = |profile| Grant::compile(&team, &settings(None, profile, false), &[]);
    let key = SPACE.placeholder(&service("anthropic"));
    let permit =
        ask(&grant("default"), &request("POST", "https://api.anthropic.com/v1/messages", &[("x-api-key", &key)]))
            .unwrap();
    assert_eq!(permit.recheck(&grant("main"), &[]).map_err(Halt::into_refusal), Ok(()));
    assert_eq!(
        permit.recheck(&grant("guests"), &[]).map_err(Halt::into_refusal).unwrap_err().reason,
        Reason::NotGranted
    );
}

/// The first decision and the re-check are one function, so neither may be kinder than the other.
#[test]
fn an_open_request_goes_on_exactly_if_a_new_one_would_get_the_same_key() {
    proptest!(crate::seeded(), |(case in cases(), later in cases())| {
        let [old, new] = [&case, &later].map(|settled| {
            let settings = settings(settled.listed.as_deref(), settled.profile, settled.safe);
            Grant::compile(&team(&settled.connected), &settings, &[])
        });
        let key_of = |permit: &Permit| permit.key().map(|(key, _)| key.id.clone());
        if let Some(permit) = ask(&old, &case.request()).ok().filter(|permit| permit.key().is_some()) {
            let gets_same_key = ask(&new, &case.request()).is_ok_and(|anew| key_of(&anew) == key_of(&permit));
            prop_assert_eq!(permit.recheck(&new, &[]).map_err(Halt::into_refusal).is_ok(), gets_same_key);
        }
    });
}

#[test]
fn an_open_minting_call_loses_its_permit_with_allow_minting() {
    let grant = |allowed: &[&str]| {
        let mut team = team(&["stripe", "linear"]);
        for key in &mut team.integrations {
            let allow_minting = allowed.iter().map(|name| name.to_string()).collect();
            key.options = Arc::new(KeyOptions { allow_minting, ..KeyOptions::default() });
        }
        Grant::compile(&team, &Settings::default(), &[])
    };
    let everything = grant(&["ephemeral_keys", "oauth", "api_keys", "webhook_secrets", "invitations"]);
    // With every call allowed, nobody read the GraphQL body, so it could have been any of them.
    for (name, url, reason) in [
        ("stripe", "https://api.stripe.com/v1/ephemeral_keys", Reason::MintsCredential),
        ("linear", "https://api.linear.app/graphql", Reason::NotGranted),
    ] {
        let request =
            request("POST", url, &[("authorization", &format!("Bearer {}", SPACE.placeholder(&service(name))))]);
        let target = Target::of_url(&request.uri).unwrap();
        let intent = read(
            &everything,
            vendors::rules_of,
            &crate::model::Name::built_in("dev"),
            &SPACE,
            &RequestView::new(&target, &request, Content::Unread),
        );
        let permit = decide(&everything, &[], intent.unwrap()).unwrap();
        assert_eq!(permit.recheck(&everything, &[]).map_err(Halt::into_refusal), Ok(()));
        assert_eq!(permit.recheck(&grant(&["oauth"]), &[]).map_err(Halt::into_refusal).unwrap_err().reason, reason);
    }
}

#[test]
fn a_missing_profile_grants_no_ai() {
    let settings = settings(None, "deleted", false);
    assert!(matches!(settings.ai_profile, AiProfile::Named(_)));
    assert_eq!(Grant::compile(&team(&["anthropic"]), &settings, &[]).granted(), []);
}
