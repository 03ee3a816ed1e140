//! The admin API's own rules: roles, teams, problems, tags, pages and its description.

use serde_json::{Value, json};

use crate::lab::*;

#[tokio::test]
async fn nothing_of_another_team_can_be_named_or_guessed() {
    let lab = Lab::with_web().await;
    let id = lab.read(WEB).await["id"].as_str().unwrap().to_owned();
    let stranger = lab.api_with(&lab.real["stranger"]);
    stranger.call("POST", "/teams/other/spaces", json!({"name": "mine"})).await.ok();
    stranger.call("GET", &format!("/teams/other/environments/{id}"), Value::Null).await.problem(404, "unknown");
    stranger
        .call("POST", "/teams/other/environments", json!({"name": "x", "copy_from": id}))
        .await
        .problem(422, "unknown");
    stranger.call("PUT", "/spaces/mine/environment", json!({"environment": id})).await.problem(422, "unknown");
    stranger
        .call("POST", "/teams/other/environments/base/upgrade", json!({"spaces": ["dev"]}))
        .await
        .problem(422, "no space");
    for (path, near) in [("/spaces/gust", "guest"), ("/teams/acne/spaces", "acme")] {
        assert!(!stranger.call("GET", path, Value::Null).await.text().contains(near));
        lab.api("GET", path, Value::Null).await.problem(404, near);
    }
    assert_eq!(each(&stranger.call("GET", "/teams", Value::Null).await.json()["teams"], "name"), json!(["other"]));
}

#[tokio::test]
async fn tokens_follow_a_reload_and_must_tell_people_apart() {
    let mut lab = Lab::with_web().await;
    let old = lab.api_with(&lab.real["ada"]);
    lab.rotate("ada");
    assert_has(
        &lab.change("teams/other/members/ada", json!({"role": "Member", "token": {"file": "ada.secret"}})).await,
        &["members"],
    );
    old.call("GET", WEB, Value::Null).await.problem(401, "token");
    let ada = lab.api_with(&lab.real["ada"]);
    ada.call("PUT", WEB, json!({})).await.ok();
    ada.call("POST", "/teams/other/spaces", json!({"name": "x"})).await.problem(403, "owners and admins");

    std::fs::write(lab.path("short.secret"), "x".repeat(15)).unwrap();
    for (name, file, words) in
        [("eve", "ada", "same token"), ("eve", "short", "16 characters"), ("config", "max", "another name")]
    {
        lab.set("teams/third/members", json!({name: {"role": "owner", "token": {"file": format!("{file}.secret")}}}));
        lab.write_config();
        assert_has(&lab.cli(&["reload"]).await.failure(), &[words]);
    }
}

#[tokio::test]
async fn each_change_is_audited_with_who_made_it() {
    let lab = Lab::with_web().await;
    let ada = lab.api_with(&lab.real["ada"]);
    for (method, path, body, event) in [
        (
            "POST",
            SPACES.to_owned(),
            json!({"name": "one", "environment": "web"}),
            json!({"event": "space.created", "space": "one"}),
        ),
        (
            "PUT",
            WEB.into(),
            json!({"integrations": []}),
            json!({"event": "environment.saved", "version": 2, "detail": "integrations"}),
        ),
        (
            "POST",
            format!("{WEB}/upgrade"),
            json!({}),
            json!({"event": "environment.upgraded", "spaces": ["one"], "count": 1}),
        ),
        (
            "POST",
            format!("{WEB}/restore"),
            json!({"version": 1}),
            json!({"event": "environment.restored", "version": 1}),
        ),
        (
            "POST",
            ENVIRONMENTS.into(),
            json!({"name": "x", "copy_from": "web"}),
            json!({"event": "environment.created", "detail": "copy of web"}),
        ),
        (
            "PATCH",
            format!("{ENVIRONMENTS}/x"),
            json!({"name": "y"}),
            json!({"event": "environment.renamed", "environment": "y"}),
        ),
        (
            "PUT",
            "/spaces/one/environment".into(),
            json!({"environment": "y"}),
            json!({"event": "space.moved", "environment": "y"}),
        ),
        ("POST", "/spaces/one/rotate".into(), Value::Null, json!({"event": "space.rotated"})),
        ("DELETE", "/spaces/one".into(), Value::Null, json!({"event": "space.deleted"})),
        ("DELETE", format!("{ENVIRONMENTS}/y"), Value::Null, json!({"event": "environment.deleted"})),
    ] {
        ada.call(method, &path, body).await.ok();
        let line = lab.audited(event).await;
        assert_eq!([&line["actor"], &line["team"]], ["ada", "acme"]);
    }
    assert_eq!(each(&lab.read(WEB).await["versions"], "saved_by"), json!(["ada", "ada", "operator"]));
    lab.reload().await;
    lab.audited(json!({"event": "config.reloaded", "actor": "operator"})).await;
    lab.audited(json!({"event": "environment.created", "actor": "config", "environment": "base"})).await;
}

#[tokio::test]
async fn of_two_edits_of_the_same_reading_only_the_first_counts() {
    let lab = Lab::with_web().await;
    let tag = lab.api("GET", WEB, Value::Null).await.headers["etag"].to_str().unwrap().to_owned();
    let edit = async |method, path: &str, body, tag: &str| {
        lab.operator().try_call(method, path, &body, &[("if-match", tag)]).await.unwrap()
    };
    let saved = edit("PUT", WEB, json!({}), &format!("\"other\", {tag}")).await.ok();
    for (method, path) in [
        ("PUT", WEB),
        ("PATCH", WEB),
        ("DELETE", WEB),
        ("POST", &format!("{WEB}/restore")),
        ("POST", &format!("{WEB}/upgrade")),
    ] {
        edit(method, path, json!({}), &tag).await.problem(412, "version 2");
    }
    lab.new_space("one", "web").await;
    edit("PUT", WEB, json!({}), saved.headers["etag"].to_str().unwrap()).await.ok();
    assert_eq!(edit("PUT", WEB, json!({}), "*").await.json()["version"], 4);
}

#[tokio::test]
async fn long_lists_are_paged() {
    let lab =
        Lab::start_with(|lab| (0..1000).for_each(|i| lab.set(&format!("spaces/s{i:04}"), json!({"team": "acme"}))))
            .await;
    let first = lab.read(SPACES).await;
    assert_eq!((first["spaces"].as_array().unwrap().len(), &first["next"]), (1000, &json!("s0995")));
    assert_eq!(lab.read(&format!("{SPACES}?after=s0998&limit=1")).await.get("next"), None);
    let base = lab.read(&format!("{ENVIRONMENTS}/base")).await;
    assert_eq!((&base["spaces_next"], &base["versions"][0]["spaces"]), (&json!("s0997"), &json!(1002)));
    assert_eq!(
        each(&lab.read(&format!("{ENVIRONMENTS}/base/spaces?after=s0997")).await["spaces"], "name"),
        json!(["s0998", "s0999"])
    );
    assert_eq!(lab.cli(&["space", "list"]).await.success().lines().count(), 1005);
    assert_eq!(
        each(&lab.read(&format!("{ENVIRONMENTS}?after=base&limit=1")).await["environments"], "name"),
        json!(["ci"])
    );

    lab.ask("POST", ENVIRONMENTS, json!({"name": "web"})).await;
    for _ in 0..3 {
        lab.save(json!({})).await;
    }
    let page = lab.read(&format!("{WEB}/versions?limit=2&after=4")).await;
    assert_eq!((each(&page["versions"], "version"), &page["next"]), (json!([3, 2]), &json!("2")));
    for query in ["limit=0", "limit=10001", "limit=x", "limt=1", "after=x"] {
        assert!(query.starts_with(
            &(lab.api("GET", &format!("{WEB}/versions?{query}"), Value::Null).await.problem(422, "") + "=")
        ));
    }
}

#[tokio::test]
async fn malformed_requests_get_problem_documents() {
    let lab = Lab::with_web().await;
    let token = std::fs::read_to_string(lab.path("state/admin.token")).unwrap();
    let raw = async |body: &str| {
        lab.admin(request("PUT", &format!("/api/v1{WEB}"), full(body.to_owned())).bearer(token.trim())).await
    };
    for body in ["", "{", "{'a': 1}", &"[".repeat(100_000)] {
        raw(body).await.problem(400, "not JSON");
    }
    raw("[]").await.problem(422, "JSON object");
    raw("\u{feff}{}\r\n").await.ok();
    lab.api("POST", WEB, json!({})).await.problem(405, "other methods");
    for path in ["/nothing", "/spaces/%ff", "/spaces/%00", "/teams/acme/environments/%00", &format!("{WEB}/versions/x")]
    {
        lab.api("GET", path, Value::Null).await.problem(404, "");
    }
}

#[tokio::test]
async fn the_openapi_document_is_whole() {
    let lab = Lab::with_web().await;
    let document = lab.read("/openapi.json").await;
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(document.pointer(reference.split('"').next().unwrap()).is_some(), "{reference:.60}");
    }
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let web = lab.read(WEB).await;
    for (schema, value) in
        [("Environment", &web), ("Settings", &web["settings"]), ("Space", &lab.read("/spaces/dev").await)]
    {
        assert_eq!(keys(&document["components"]["schemas"][schema]["properties"]), keys(value));
    }
}
