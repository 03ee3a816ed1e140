//! The config file as the store's second writer.

use serde_json::{Value, json};

use crate::lab::*;

async fn rejected(lab: &Lab) -> String {
    lab.write_config();
    assert_has(&lab.cli(&["check"]).await.failure(), &["moatgate.toml:"]);
    lab.cli(&["reload"]).await.failure()
}

#[tokio::test]
async fn declared_spaces_follow_unless_pinned_and_the_report_says_who_stays() {
    let mut lab = Lab::with_web().await;
    lab.new_space("by-api", "base").await;
    lab.change("spaces/dev2/version", json!(1)).await;
    lab.restart().await;
    assert_eq!(lab.place_of("dev").await, "base 1");

    lab.set(&format!("{BASE}/integrations"), json!([]));
    lab.write_config();
    assert_has(&lab.cli(&["check"]).await.success(), &["would write", "saved as version 2 (integrations)"]);
    assert_eq!(lab.place_of("dev").await, "base 1");
    assert_has(&lab.reload().await, &["saved as version 2", "older ones: by-api (version 1), dev2 (version 1)"]);
    assert_eq!([lab.place_of("dev").await, lab.place_of("dev2").await], ["base 2", "base 1"]);

    let upgrade = format!("{ENVIRONMENTS}/base/upgrade");
    lab.api("POST", &upgrade, json!({"spaces": ["dev2"]})).await.problem(409, "pins dev2");
    assert_eq!(lab.ask("POST", &upgrade, json!({})).await["upgraded"], json!(["by-api"]));
    lab.change(&format!("{BASE}/auto_upgrade"), json!(true)).await;
    assert_eq!([lab.place_of("by-api").await, lab.place_of("dev2").await], ["base 3", "base 1"]);
    lab.set("spaces/dev2/version", json!(4));
    assert_has(&rejected(&lab).await, &["spaces.dev2.version", "newest is 3"]);
}

#[tokio::test]
async fn neither_writer_edits_what_the_other_owns() {
    let mut lab = Lab::with_web().await;
    let ci = format!("{ENVIRONMENTS}/ci");
    for (method, path, body) in [
        ("PUT", &*ci, json!({})),
        ("PATCH", &ci, json!({"name": "x"})),
        ("DELETE", &ci, Value::Null),
        ("POST", &format!("{ci}/restore"), json!({"version": 1})),
        ("PATCH", WEB, json!({"default": true})),
        ("PUT", "/spaces/dev/environment", json!({"environment": "web"})),
        ("PATCH", "/spaces/dev", json!({"addresses": []})),
        ("DELETE", "/spaces/dev", Value::Null),
    ] {
        lab.api(method, path, body).await.problem(409, "config file");
    }
    lab.new_space("one", "web").await;
    lab.set(&format!("{BASE}/integrations"), json!([]));
    for (path, value) in [("teams/acme/environments/web", json!({})), ("spaces/one", json!({"team": "acme"}))] {
        lab.set(path, value);
        assert_has(&rejected(&lab).await, &[&path.replace('/', "."), "the admin API owns"]);
        lab.set(path, Value::Null);
    }
    assert_eq!(lab.read(&format!("{ENVIRONMENTS}/base")).await["version"], 1);
}

#[tokio::test]
async fn a_declared_space_may_run_the_apis_environment() {
    let mut lab = Lab::with_web().await;
    lab.change("spaces/dev/environment", json!("web")).await;
    lab.save(json!({})).await;
    assert_eq!(lab.place_of("dev").await, "web 2");
    lab.api("DELETE", WEB, Value::Null).await.problem(409, "puts the space dev");
    lab.api("PATCH", WEB, json!({"name": "x"})).await.problem(409, "puts the space dev");
    lab.change("spaces/dev/environment", Value::Null).await;
    assert_eq!(lab.place_of("dev").await, "base 1");
}

#[tokio::test]
async fn a_spaces_default_is_resolved_once() {
    let mut lab = Lab::start_with(|lab| lab.set("spaces/early", json!({"team": "acme"}))).await;
    lab.set(&format!("{BASE}/default"), Value::Null);
    lab.set("teams/acme/environments/ci/default", json!(true));
    assert_has(&lab.change("spaces/late", json!({"team": "acme"})).await, &["acme/ci: now the default"]);
    assert_eq!([lab.place_of("early").await, lab.place_of("late").await], ["base 1", "ci 1"]);
}

#[tokio::test]
async fn what_the_file_drops_stops_at_once_and_comes_back_as_it_was() {
    let mut lab = Lab::with_web().await;
    lab.change("teams/acme/environments/ci/variables", json!({"A": "1"})).await;
    let (ci, one) = (lab.space("ci").await, lab.new_space("one", "ci").await);
    let (whole, before) = (lab.config.clone(), lab.read(ENVIRONMENTS).await);

    lab.set("spaces/ci", Value::Null);
    lab.change("teams/acme/environments/ci", Value::Null).await;
    assert_has(&ci.try_tunnel("api.stripe.com:443").await.0, &["407"]);
    one.call_stripe().await.ok();
    lab.api("POST", SPACES, json!({"name": "two", "environment": "ci"})).await.problem(422, "unknown environment");
    lab.api("POST", SPACES, json!({"name": "ci"})).await.problem(409, "once declared");
    lab.api("POST", ENVIRONMENTS, json!({"name": "ci"})).await.problem(409, "once declared");

    lab.set("spaces", Value::Null);
    lab.change("teams/acme", Value::Null).await;
    assert_has(&one.try_tunnel("api.stripe.com:443").await.0, &["407"]);
    lab.api("GET", "/spaces/one", Value::Null).await.problem(404, "no space");

    lab.config = whole;
    lab.reload().await;
    assert_eq!(lab.read(ENVIRONMENTS).await, before);
    ci.call_stripe().await.ok();
    one.call_stripe().await.ok();
}

#[tokio::test]
async fn only_an_explicit_delete_is_final() {
    let mut lab = Lab::start().await;
    let (whole, guest) = (lab.config.clone(), lab.space("guest").await);
    lab.change("teams/acme/environments/shared/setup_script", json!("make")).await;
    lab.set("spaces/guest", Value::Null);
    lab.change("teams/acme/environments/shared", Value::Null).await;
    lab.cli(&["space", "delete", "guest"]).await.success();
    lab.cli(&["environment", "delete", "shared"]).await.success();
    lab.config = whole;
    lab.reload().await;
    assert_eq!(lab.place_of("guest").await, "shared 1");
    assert_has(&guest.try_tunnel("api.stripe.com:443").await.0, &["407"]);
}

#[tokio::test]
async fn hidden_values_and_files_come_from_sources_and_a_new_value_is_a_new_version() {
    let mut lab = Lab::start().await;
    std::fs::write(lab.path("db"), "first-value\r\n").unwrap();
    std::fs::write(lab.path("pem"), "BEGIN\nEND\n").unwrap();
    lab.set(
        &format!("{BASE}/secret_files"),
        json!({"key": {"contents": {"file": "pem"}}, "line": {"contents": {"file": "db"}}}),
    );
    let variables = json!({"DB": {"value": {"file": "db"}}, "ABSENT": {"value": {"file": "none", "optional": true}}});
    lab.change(&format!("{BASE}/variables"), variables).await;
    assert_eq!(
        lab.read(&format!("{ENVIRONMENTS}/base")).await["settings"]["variables"],
        json!({"DB": {"hidden": true, "last_four": "alue"}})
    );
    assert_eq!(
        lab.read("/spaces/dev/manifest").await["secret_files"],
        json!({"key": {"contents": "BEGIN\nEND\n"}, "line": {"contents": "first-value"}})
    );
    assert_has(&lab.reload().await, &["nothing changed"]);
    std::fs::write(lab.path("db"), "second-value").unwrap();
    assert_has(&lab.reload().await, &["saved as version 3 (secret_files, variables)"]);
    assert_eq!(lab.space("dev").await["DB"], "second-value");
    lab.set(&format!("{BASE}/variables/DB/hidden"), json!(false));
    assert_has(&rejected(&lab).await, &["variables.DB.hidden", "always hidden"]);
}

#[tokio::test]
async fn a_new_order_of_keys_and_tables_changes_nothing() {
    fn reversed(value: toml::Value) -> toml::Value {
        let toml::Value::Table(table) = value else { return value };
        toml::Value::Table(table.into_iter().rev().map(|(key, value)| (key, reversed(value))).collect())
    }
    let lab = Lab::start_with(|lab| lab.set(&format!("{BASE}/variables"), json!({"A": "1", "B": "2"}))).await;
    let before = std::fs::read_to_string(lab.path("moatgate.toml")).unwrap();
    let after = toml::to_string(&reversed(toml::from_str(&before).unwrap())).unwrap();
    assert_ne!(before, after);
    std::fs::write(lab.path("moatgate.toml"), after).unwrap();
    assert_has(&lab.cli(&["reload"]).await.success(), &["nothing changed"]);
}

#[tokio::test]
async fn a_new_order_of_repositories_is_a_new_version() {
    let mut lab = Lab::start().await;
    let reordered = json!(["oss/lib", {"name": "acme/app", "branch": "main"}]);
    assert_has(&lab.change(&format!("{BASE}/repositories"), reordered).await, &["version 2 (repositories)"]);
}

#[tokio::test]
async fn a_teams_only_environment_is_its_default_again_when_it_returns() {
    let mut lab = Lab::with_web().await;
    let only = "teams/other/environments/only";
    lab.change(only, json!({})).await;
    lab.change(only, Value::Null).await;
    assert_eq!(each(&lab.read("/teams/other/environments").await["environments"], "name"), json!(["base"]));
    lab.change(only, json!({})).await;
    assert_eq!(lab.read("/teams/other/environments/only").await["default"], true);
}

#[tokio::test]
async fn the_operator_can_free_an_address_of_a_removed_teams_space() {
    let mut lab = Lab::with_web().await;
    let addresses = json!(["10.0.0.1"]);
    lab.ask("POST", "/teams/other/spaces", json!({"name": "asleep", "addresses": addresses})).await;
    lab.change("teams/other", Value::Null).await;
    lab.ask("POST", SPACES, json!({"name": "awake", "addresses": addresses})).await;
    lab.set("teams/other", json!({}));
    lab.write_config();
    assert_has(&lab.cli(&["reload"]).await.failure(), &["overlaps"]);
    lab.ask("PATCH", "/spaces/asleep", json!({"addresses": []})).await;
    assert_has(&lab.reload().await, &["space asleep: added"]);
}

#[tokio::test]
async fn an_environment_that_is_no_longer_declared_takes_no_fork() {
    let mut lab = Lab::start_with(|lab| lab.set("teams/acme/environments/old", json!({}))).await;
    lab.new_space("parent", "old").await;
    lab.ask("POST", SPACES, json!({"name": "first", "fork_of": "parent"})).await;
    lab.change("teams/acme/environments/old", json!(null)).await;
    let reply = lab.api("POST", SPACES, json!({"name": "second", "fork_of": "parent"})).await;
    assert_eq!(reply.problem(422, "no longer declares"), "fork_of");
}
