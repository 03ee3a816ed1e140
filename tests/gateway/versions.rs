//! Versions, upgrades, and the life of environments and spaces.

use serde_json::{Value, json};

use crate::lab::*;

#[tokio::test]
async fn a_space_is_held_to_its_version_until_it_is_upgraded() {
    let lab = Lab::with_web().await;
    let (one, two) = (lab.new_space("one", "web").await, lab.new_space("two", "web").await);
    assert_eq!(lab.save(json!({"integrations": ["slack"]})).await["version"], 2);
    one.call_stripe().await.ok();
    assert!(!lab.new_space("three", "web").await.variables.contains_key("STRIPE_API_KEY"));

    let upgrade = async |body| lab.ask("POST", &format!("{WEB}/upgrade"), body).await["upgraded"].clone();
    assert_eq!(upgrade(json!({"spaces": ["one", "one", "three"]})).await, json!(["one"]));
    assert_has(&one.call_stripe().await.refused(403, "not_granted").text(), &["environment web, version 2"]);
    two.call_stripe().await.ok();
    let web = lab.read(WEB).await;
    assert_eq!((each(&web["versions"], "spaces"), each(&web["spaces"], "version")), (json!([2, 1]), json!([2, 2, 1])));

    assert_eq!(upgrade(json!({"spaces": []})).await, json!([]));
    let partly_wrong = json!({"spaces": ["two", "dev"]});
    assert_eq!(
        lab.api("POST", &format!("{WEB}/upgrade"), partly_wrong).await.problem(422, "no space `dev`"),
        "spaces.1"
    );
    assert_eq!(upgrade(json!({})).await, json!(["two"]));
    two.call_stripe().await.refused(403, "not_granted");
}

#[tokio::test]
async fn auto_upgrade_moves_every_space_on_each_save_while_it_is_on() {
    let lab = Lab::with_web().await;
    lab.new_space("one", "web").await;
    lab.save(json!({"auto_upgrade": true})).await;
    lab.save(json!({"variables": {"A": "1"}})).await;
    assert_eq!(lab.space("one").await["A"], "1");
    lab.save(json!({"auto_upgrade": false})).await;
    assert_eq!(lab.place_of("one").await, "web 3");
}

#[tokio::test]
async fn a_change_to_one_space_ends_its_streams_and_no_others() {
    let lab = Lab::with_web().await;
    let mut inbox = lab.upstream.inbox("/charges");
    let mut streams = Vec::new();
    for name in ["upgraded", "moved", "rotated", "deleted", "bystander"] {
        let space = lab.new_space(name, "web").await;
        let (response, feed) = tokio::join!(space.send(get(STRIPE).bearer(&space["STRIPE_API_KEY"])), inbox.stream());
        streams.push((response.into_body(), feed));
    }
    lab.save(json!({"integrations": []})).await;
    let changes = [
        ("POST", format!("{WEB}/upgrade"), json!({"spaces": ["upgraded"]})),
        ("PUT", "/spaces/moved/environment".into(), json!({"environment": "shared"})),
        ("POST", "/spaces/rotated/rotate".into(), Value::Null),
        ("DELETE", "/spaces/deleted".into(), Value::Null),
    ];
    for (method, path, body) in changes {
        lab.ask(method, &path, body).await;
        assert!(next_chunk(&mut streams.remove(0).0).await.is_err(), "{path}");
        for (body, feed) in &mut streams {
            feed.send("more\n").await;
            assert_eq!(next_chunk(body).await.unwrap().unwrap(), "more\n");
        }
    }
}

#[tokio::test]
async fn a_save_replaces_what_it_names_keeps_the_rest_and_resets_by_null() {
    let lab = Lab::with_web().await;
    let empty = lab.read(WEB).await["settings"].clone();
    lab.save(json!({"variables": {"A": "1", "B": "2"}, "integrations": ["slack"], "setup_script": "make"})).await;
    let settings = lab.save(json!({"variables": {"C": "3"}, "integrations": null})).await["settings"].clone();
    assert_eq!(
        [&settings["variables"], &settings["integrations"], &settings["setup_script"]],
        [&json!({"C": "3"}), &json!("all"), &json!("make")]
    );
    assert_eq!(lab.save(json!({"variables": null, "setup_script": null})).await["settings"], empty);
    assert_eq!(
        lab.api("PUT", WEB, json!({"variabls": null})).await.problem(422, "did you mean `variables`"),
        "variabls"
    );
}

#[tokio::test]
async fn restoring_saves_an_old_version_as_the_next() {
    let lab = Lab::with_web().await;
    lab.save(json!({"variables": {"A": {"value": "the first value", "hidden": true}}})).await;
    lab.save(json!({"variables": {}})).await;
    assert_eq!(lab.ask("POST", &format!("{WEB}/restore"), json!({"version": 2})).await["version"], 4);
    assert_eq!(lab.new_space("one", "web").await["A"], "the first value");
    assert_eq!(lab.read(&format!("{WEB}/versions/3")).await["settings"]["variables"], json!({}));
    for missing in [0, 5] {
        assert_eq!(
            lab.api("POST", &format!("{WEB}/restore"), json!({"version": missing})).await.problem(422, "newest is 4"),
            "version"
        );
    }
}

#[tokio::test]
async fn the_diff_says_what_is_live_and_shows_no_secret() {
    let lab = Lab::with_web().await;
    let with = |text: &str| json!({"variables": {"A": {"value": format!("{text}-wxyz"), "hidden": true}}, "secret_files": {"f": {"contents": text}}});
    lab.save(with("secret-one")).await;
    lab.save(with("secret-two")).await;
    lab.save(json!({"repositories": ["acme/app"], "setup_script": "make", "ai_profile": "none", "space_key": {"enabled": true}, "integrations": []})).await;
    let diff = lab.read(&format!("{WEB}/diff?from=2&to=4")).await;
    let line = |change: &Value| ["section", "applies", "change"].map(|key| change[key].as_str().unwrap()).join(" ");
    assert_eq!(
        diff["changes"].as_array().unwrap().iter().map(line).collect::<Vec<_>>(),
        [
            "ai_profile live changed",
            "integrations live changed",
            "repositories live added",
            "repositories new_spaces added",
            "secret_files live changed",
            "setup_script new_spaces added",
            "space_key live changed",
            "variables live changed"
        ]
    );
    assert!(!diff.to_string().contains("secret-"), "{diff}");
    assert_eq!(lab.read(&format!("{WEB}/diff")).await["from"], 3);
    assert_eq!(lab.api("GET", &format!("{WEB}/diff?from=9"), Value::Null).await.problem(422, "no version 9"), "from");
}

#[tokio::test]
async fn a_team_gets_base_when_it_first_lists_or_makes_a_space_and_the_default_can_move() {
    let mut lab = Lab::with_web().await;
    lab.change("teams/third", json!({})).await;
    assert_eq!(lab.ask("POST", "/teams/third/spaces", json!({"name": "first"})).await["environment"], "base");
    let all = "/teams/other/environments";
    let listed = lab.read(all).await["environments"].clone();
    assert_eq!((each(&listed, "name"), each(&listed, "default")), (json!(["base"]), json!([true])));
    let base = format!("{all}/{}", listed[0]["id"].as_str().unwrap());
    lab.api("DELETE", &base, Value::Null).await.problem(409, "default");
    lab.api("PATCH", &base, json!({"default": false})).await.problem(409, "another");

    lab.ask("POST", "/teams/other/spaces", json!({"name": "early"})).await;
    lab.ask("POST", all, json!({"name": "next"})).await;
    lab.ask("PATCH", &format!("{all}/next"), json!({"default": true})).await;
    lab.ask("POST", "/teams/other/spaces", json!({"name": "late"})).await;
    assert_eq!([lab.place_of("early").await, lab.place_of("late").await], ["base 1", "next 1"]);
    lab.ask("DELETE", &base, Value::Null).await;
}

#[tokio::test]
async fn a_deleted_environment_takes_no_new_spaces_and_its_own_keep_their_version() {
    let mut lab = Lab::with_web().await;
    let one = lab.new_space("one", "web").await;
    lab.ask("DELETE", WEB, Value::Null).await;
    lab.api("GET", WEB, Value::Null).await.problem(404, "unknown environment");
    assert_eq!(
        lab.api("POST", SPACES, json!({"name": "two", "environment": "web"})).await.problem(422, "unknown"),
        "environment"
    );

    lab.ask("POST", ENVIRONMENTS, json!({"name": "web"})).await;
    assert_eq!(lab.save(json!({"integrations": [], "auto_upgrade": true})).await["spaces"], json!([]));
    lab.restart().await;
    one.call_stripe().await.ok();
}

#[tokio::test]
async fn a_rename_keeps_the_id_the_versions_and_the_spaces() {
    let lab = Lab::with_web().await;
    let one = lab.new_space("one", "web").await;
    let id = lab.save(json!({})).await["id"].clone();
    lab.api("PATCH", WEB, json!({"name": "ci"})).await.problem(409, "already exists");
    let renamed = lab.ask("PATCH", WEB, json!({"name": "site"})).await;
    assert_eq!((&renamed["id"], &renamed["version"]), (&id, &json!(2)));
    one.call_stripe().await.ok();
    lab.audited(json!({"space": "one", "environment": "site", "version": 1, "decision": "injected"})).await;

    // A change to the team makes the gateway compile versions afresh, and the older ones must still follow.
    lab.ask("PATCH", "/teams/acme", json!({"self_service": true})).await;
    let two = lab.new_space("two", "site").await;
    lab.ask("PATCH", &format!("{ENVIRONMENTS}/site"), json!({"name": "shop"})).await;
    for (name, space) in [("one", one), ("two", two)] {
        space.call_stripe().await.ok();
        lab.audited(json!({"space": name, "environment": "shop", "decision": "injected"})).await;
    }
}

#[tokio::test]
async fn a_fork_keeps_its_parents_version_and_a_move_takes_the_newest() {
    let lab = Lab::with_web().await;
    let parent = lab.new_space("parent", "web").await;
    lab.save(json!({})).await;
    lab.ask("POST", SPACES, json!({"name": "child", "fork_of": "parent"})).await;
    assert_eq!(lab.place_of("child").await, "web 1");
    lab.space("child")
        .await
        .call(get(STRIPE).bearer(&parent["STRIPE_API_KEY"]))
        .await
        .refused(403, "wrong_placeholder");
    lab.api("POST", SPACES, json!({"name": "x", "fork_of": "parent", "environment": "ci"}))
        .await
        .problem(422, "a fork keeps");
    lab.api("POST", "/teams/other/spaces", json!({"name": "x", "fork_of": "parent"})).await.problem(422, "no space");

    for (environment, place) in [("ci", "ci 1"), ("web", "web 2")] {
        lab.ask("PUT", "/spaces/parent/environment", json!({"environment": environment})).await;
        assert_eq!(lab.place_of("parent").await, place);
        parent.call_stripe().await.ok();
    }
}

#[tokio::test]
async fn old_credentials_die_with_a_rotation_or_a_deletion_even_if_the_name_returns() {
    let lab = Lab::with_web().await;
    let first = lab.new_space("one", "web").await;
    lab.api("POST", "/teams/other/spaces", json!({"name": "one"})).await.problem(409, "already exists");
    lab.ask("POST", "/spaces/one/rotate", Value::Null).await;
    let second = lab.space("one").await;
    lab.ask("DELETE", "/spaces/one", Value::Null).await;
    let third = lab.new_space("one", "web").await;
    for old in [first, second] {
        assert_has(&old.try_tunnel("api.stripe.com:443").await.0, &["407"]);
        Connection::plain(&old.proxy).await.call(get(&old["OPENAI_BASE_URL"])).await.refused(403, "identity_required");
        third.call(get(STRIPE).bearer(&old["STRIPE_API_KEY"])).await.refused(403, "wrong_placeholder");
    }
    third.call_stripe().await.ok();
}

#[tokio::test]
async fn keys_belong_to_the_team_and_a_missing_profile_grants_no_ai() {
    let mut lab = Lab::with_web().await;
    lab.save(json!({"ai_profile": "guests"})).await;
    let one = lab.new_space("one", "web").await;
    lab.save(json!({})).await;
    lab.rotate("stripe");
    lab.change("teams/acme/ai_profiles/guests", Value::Null).await;
    one.call_stripe().await.ok();
    assert_eq!(lab.upstream.last().credential(), format!("Bearer {}", lab.real["stripe"]));
    one.call(get("https://api.anthropic.com/v1/models").bearer(&one["ANTHROPIC_API_KEY"]))
        .await
        .refused(403, "not_granted");
    lab.save(json!({"integrations": []})).await;
    assert_has(&lab.read(&format!("{WEB}/summary")).await["notes"].to_string(), &["guests no longer exists"]);
}
