//! `moatgate.internal`, and the space key.

use serde_json::{Value, json};

use crate::lab::*;

const KEYS: &str = "/teams/acme/keys";

async fn with_keys() -> (Lab, Space, Space) {
    let lab = Lab::with_web().await;
    lab.save(json!({"space_key": {"enabled": true}, "auto_upgrade": true})).await;
    let (one, two) = (lab.new_space("one", "web").await, lab.new_space("two", "web").await);
    (lab, one, two)
}

async fn is_active(lab: &Lab, key: &str) -> bool {
    lab.ask("POST", "/keys/introspect", json!({"key": key})).await["active"] == true
}

async fn key_of_one(lab: &Lab) -> Option<String> {
    lab.space("one").await.variables.get("MOATBOX_SPACE_KEY").cloned()
}

#[tokio::test]
async fn it_answers_for_the_calling_space_alone_whatever_the_allowlist() {
    let mut lab = Lab::start().await;
    lab.change("teams/acme/environments/ci/network", json!({"allow": ["*.example.test"]})).await;
    let ci = lab.space("ci").await;
    assert_has(&ci.call(get("https://a.other.test/")).await.text(), &["http://moatgate.internal"]);
    for scheme in ["http", "https"] {
        let access = ci.sh(&format!("curl -fsS {scheme}://moatgate.internal")).await.success();
        assert_has(
            &access,
            &["space ci", "stripe: $STRIPE_API_KEY", "acme/app: read\n", "others: none", "  *.example.test"],
        );
        assert!(!access.contains("slack"));
    }
    let manifest = ci.call(get("http://moatgate.internal/manifest")).await.ok();
    assert_eq!(manifest.json(), lab.read("/spaces/ci/manifest").await);
    assert_eq!(ci.call(get("http://moatgate.internal/ca.pem")).await.text(), manifest.json()["ca_certificate"]);
    lab.audited(json!({"host": "moatgate.internal", "decision": "answered", "status": 200})).await;
    let stranger =
        Connection::plain(&ci.proxy).await.in_absolute_form().call(get("http://moatgate.internal/manifest")).await;
    stranger.refused(407, "identity_required");
    let mut connection = ci.connect("moatgate.internal", http::Version::HTTP_11).await;
    let mut statuses = Vec::new();
    while statuses.last() != Some(&429) {
        statuses.push(connection.call(get("https://moatgate.internal/")).await.status.as_u16());
        assert!(statuses.len() < 2000, "it has no limit");
    }
}

#[tokio::test]
async fn a_space_key_reads_its_own_space_and_changes_nothing() {
    let (lab, one, two) = with_keys().await;
    let key = &one["MOATBOX_SPACE_KEY"];
    assert_eq!([&one["MOATBOX_SPACE"], &one["MOATBOX_API"]], ["one", "http://moatgate.internal"]);
    let inside = async |token: &str, method, path: &str| {
        let call = request(method, &format!("{}/api/v1{path}", one["MOATBOX_API"]), full("{}"));
        one.call(call.bearer(token.trim())).await.status.as_u16()
    };
    lab.save(json!({"space_key": {"enabled": true, "scopes": ["space.read", "space.update", "deploy"]}})).await;
    for (method, path, expected) in [
        ("GET", "/spaces/one", 200),
        ("GET", "/spaces/one/environment", 200),
        ("GET", "/spaces/two", 404),
        ("GET", "/spaces/one/manifest", 403),
        ("PUT", "/spaces/one/environment", 403),
        ("PATCH", "/spaces/one", 403),
        ("DELETE", "/spaces/one/setup", 403),
        ("POST", "/spaces/one/rotate", 403),
        ("GET", WEB, 403),
        ("POST", &format!("{WEB}/upgrade"), 403),
        ("GET", SPACES, 403),
        ("POST", "/reload", 403),
    ] {
        let outside = lab.api_with(key).call(method, path, json!({})).await.status.as_u16();
        assert_eq!([inside(key, method, path).await, outside], [expected; 2], "{method} {path}");
    }
    for token in [
        &two["MOATBOX_SPACE_KEY"],
        &lab.real["olive"],
        &std::fs::read_to_string(lab.path("state/admin.token")).unwrap(),
    ] {
        assert_eq!(inside(token, "GET", "/spaces/two").await, 401);
    }
    lab.save(json!({"space_key": {"enabled": true, "scopes": ["run"]}})).await;
    assert_eq!(inside(key, "GET", "/spaces/one").await, 403);
    let found = lab.ask("POST", "/keys/introspect", json!({"key": key})).await;
    assert_eq!(found, json!({"active": true, "team": "acme", "space": "one", "scopes": ["run"]}));
    let by_stranger = lab.api_with(&lab.real["stranger"]).call("POST", "/keys/introspect", json!({"key": key})).await;
    assert_eq!(by_stranger.json()["active"], false);
}

#[tokio::test]
async fn a_key_that_was_revoked_or_turned_off_never_works_again() {
    let (mut lab, one, two) = with_keys().await;
    let listed = lab.read(KEYS).await;
    assert!(each(&listed["keys"], "space") == json!(["one", "two"]) && !listed.to_string().contains("mgk_"));
    let id = listed["keys"][0]["id"].as_str().unwrap();
    lab.api_with(&lab.real["stranger"])
        .call("DELETE", &format!("/teams/other/keys/{id}"), Value::Null)
        .await
        .problem(404, "no active key");
    lab.cli(&["space", "revoke-key", "one"]).await.success();
    lab.save(json!({"variables": {"A": "1"}})).await;
    lab.restart().await;
    assert_eq!((key_of_one(&lab).await, is_active(&lab, &two["MOATBOX_SPACE_KEY"]).await), (None, true));
    assert!(!lab.cli(&["space", "keys", "--team", "acme"]).await.success().contains(id));

    let mut old = vec![one["MOATBOX_SPACE_KEY"].clone()];
    lab.ask("POST", "/spaces/one/rotate", Value::Null).await;
    for off in [json!({"space_key": {"enabled": false}}), json!({"safe_for_third_parties": true})] {
        old.push(key_of_one(&lab).await.unwrap());
        assert!(is_active(&lab, old.last().unwrap()).await);
        lab.save(off).await;
        assert_eq!((key_of_one(&lab).await, &lab.read(KEYS).await["keys"]), (None, &json!([])));
        lab.save(json!({"space_key": {"enabled": true}, "safe_for_third_parties": false})).await;
    }
    for key in old {
        assert!(!is_active(&lab, &key).await);
    }
}

#[tokio::test]
async fn a_declared_spaces_key_survives_reloads_and_names_the_advertised_api() {
    let mut lab = Lab::start_with(|lab| lab.set(&format!("{BASE}/space_key/enabled"), json!(true))).await;
    let before = lab.space("dev").await;
    lab.change("admin/advertise", json!("https://api.example.test/")).await;
    let after = lab.space("dev").await;
    assert_eq!(
        [&after["MOATBOX_SPACE_KEY"], &after["MOATBOX_API"]],
        [&before["MOATBOX_SPACE_KEY"], "https://api.example.test"]
    );
}

#[tokio::test]
async fn of_all_the_apis_routes_a_space_key_opens_only_the_listed_few() {
    let lab = Lab::with_web().await;
    lab.save(json!({"space_key": {"enabled": true}})).await;
    let one = lab.new_space("one", "web").await;
    let (document, mut opened) = (lab.read("/openapi.json").await, Vec::new());
    for (template, item) in document["paths"].as_object().unwrap() {
        let values = [
            ("{space}", "one"),
            ("{team}", "acme"),
            ("{environment}", "web"),
            ("{version}", "1"),
            ("{id}", "a"),
            ("{approval}", "a"),
            ("{member}", "a"),
            ("{profile}", "a"),
            ("{name}", "a"),
        ];
        let path = values.iter().fold(template.clone(), |path, (name, value)| path.replace(name, value));
        for method in item.as_object().unwrap().keys().filter(|key| *key != "parameters") {
            let method = method.to_uppercase();
            let call = |url: &str| request(&method, url, Body::default()).bearer(&one["MOATBOX_SPACE_KEY"]);
            let inside = one.call(call(&format!("http://moatgate.internal{path}"))).await;
            assert_eq!(lab.admin(call(&path)).await.status, inside.status, "{method} {path}");
            if inside.status != 403 {
                opened.push(format!("{method} {}", path.trim_start_matches("/api/v1")));
            }
        }
    }
    opened.sort();
    let expected = "GET /openapi.json, GET /spaces/one, GET /spaces/one/environment, GET /spaces/one/explain, GET /spaces/one/usage, \
                    GET /teams, POST /keys/introspect";
    assert_eq!(opened.join(", "), expected);
}
