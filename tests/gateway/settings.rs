//! The rules and limits of a version's settings.

use serde_json::{Value, json};

use crate::lab::*;

fn entries(count: usize, entry: impl Fn(usize) -> (String, Value)) -> Value {
    Value::Object((0..count).map(entry).collect())
}

#[tokio::test]
async fn each_limit_takes_its_value_and_refuses_one_more() {
    let lab = Lab::with_web().await;
    let file = |bytes: usize| json!({"contents": "x".repeat(bytes)});
    type Build<'a> = &'a dyn Fn(usize) -> Value;
    let limits: [(usize, &str, &str, Build); 10] = [
        (20, "repositories", "20", &|n| json!({"repositories": (0..n).map(|i| format!("a/r{i}")).collect::<Vec<_>>()})),
        (200, "variables", "200", &|n| json!({"variables": entries(n, |i| (format!("V{i}"), json!("x")))})),
        (128, "variables.", "128", &|n| json!({"variables": {"A".repeat(n): "x"}})),
        (32 << 10, "variables.V", "32 KiB", &|n| json!({"variables": {"V": "é".repeat(8) + &"x".repeat(n - 16)}})),
        (50, "secret_files", "50", &|n| json!({"secret_files": entries(n, |i| (format!("f{i}"), file(1)))})),
        (64 << 10, "secret_files.f", "64 KiB", &|n| json!({"secret_files": {"f": file(n)}})),
        (
            256 << 10,
            "secret_files",
            "256 KiB",
            &|n| json!({"secret_files": entries(5, |i| (format!("f{i}"), file(if i == 0 { n - 200_000 } else { 50_000 })))}),
        ),
        (64 << 10, "setup_script", "64 KiB", &|n| json!({"setup_script": "x".repeat(n)})),
        (1000, "network.allow", "1000", &|n| json!({"network": {"allow": vec!["a.test"; n]}})),
        (1000, "network.passthrough", "1000", &|n| json!({"network": {"passthrough": vec!["a.test"; n]}})),
    ];
    for (limit, field, words, build) in limits {
        let version = lab.save(build(limit)).await["version"].clone();
        assert!(lab.api("PUT", WEB, build(limit + 1)).await.problem(422, words).starts_with(field), "{field}");
        assert_eq!(lab.read(WEB).await["version"], version);
    }
}

#[tokio::test]
async fn one_save_has_at_most_a_mebibyte() {
    let lab = Lab::with_web().await;
    let of_size = |bytes: usize| {
        let mut body =
            json!({"variables": entries(32, |i| (format!("V{i}"), json!("x".repeat(32_000)))), "setup_script": ""});
        body["setup_script"] = "x".repeat(bytes - body.to_string().len()).into();
        body
    };
    assert_eq!(lab.save(of_size(1 << 20)).await["version"], 2);
    lab.api("PUT", WEB, of_size((1 << 20) + 1)).await.problem(413, "1 MiB");
    lab.api("PUT", WEB, json!({"setup_script": "x".repeat(20 << 20)})).await.problem(413, "1 MiB");
}

#[tokio::test]
async fn an_environments_name_follows_the_rule() {
    let lab = Lab::with_web().await;
    for name in ["0", "a-b_c", &"w".repeat(40)] {
        assert_eq!(lab.api("POST", ENVIRONMENTS, json!({"name": name})).await.status, 201);
    }
    for name in ["", "Web", "-web", "_web", "a.b", &"w".repeat(41)] {
        assert_eq!(lab.api("POST", ENVIRONMENTS, json!({"name": name})).await.problem(422, "1 to 40"), "name");
        lab.api("PATCH", WEB, json!({"name": name})).await.problem(422, "1 to 40");
    }
    lab.api("POST", ENVIRONMENTS, json!({"name": "web"})).await.problem(409, "already exists");
}

#[tokio::test]
async fn what_the_gateway_sets_is_reserved_except_base_urls_custom_apis_and_one_clients_settings() {
    let lab = Lab::with_web().await;
    let set_by_gateway = lab.space("dev").await.variables.into_keys();
    let (free, mut reserved): (Vec<_>, Vec<_>) = set_by_gateway.partition(|name| {
        name.ends_with("_BASE_URL") || ["SEARCH", "YARN_", "GEMINI_CLI_"].iter().any(|start| name.starts_with(start))
    });
    reserved.extend(
        "PATH HOME SHELL MOATBOX_X GIT_CONFIG GIT_CONFIG_COUNT AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN GMAIL_REFRESH_TOKEN"
            .split(' ')
            .map(String::from),
    );
    for name in reserved {
        assert_eq!(
            lab.api("PUT", WEB, json!({"variables": {&name: "x"}})).await.problem(422, "reserved"),
            format!("variables.{name}")
        );
    }
    lab.save(json!({"variables": entries(free.len(), |i| (free[i].clone(), json!("mine")))})).await;
    assert_eq!(lab.new_space("one", "web").await["SEARCH_API_KEY"], "mine");
    assert_has(
        &lab.read(&format!("{WEB}/summary")).await["notes"].to_string(),
        &["SEARCH_API_KEY has the environment's value"],
    );
}

#[tokio::test]
async fn a_broken_rule_names_its_field_and_saves_nothing() {
    let lab = Lab::with_web().await;
    let file = |path: &str| json!({"secret_files": {path: {"contents": "x"}}});
    for (settings, field, words) in [
        (json!({"variables": {"1X": "x"}}), "variables.1X", "matches"),
        (json!({"variables": {"A": "a\0b"}}), "variables.A", "NUL"),
        (json!({"variables": {"A": 1}}), "variables.A", "a string"),
        (json!({"variables": {"A": {"hidden": true}}}), "variables.A", "`value` is missing"),
        (json!({"variables": {"A": "1", "A ": "2"}}), "variables", "different spelling"),
        (
            json!({"variables": {"A": {"value": {"env": "HOME"}, "hidden": true}}}),
            "variables.A.value",
            "only the config file",
        ),
        (
            json!({"secret_files": {"f": {"contents": {"file": "stripe.secret"}}}}),
            "secret_files.f.contents",
            "only the config file",
        ),
        (file("/etc/x"), "secret_files", "relative"),
        (file("~/.ssh/key"), "secret_files", "relative"),
        (file("a/../../x"), "secret_files", "`..`"),
        (file("./.Moatgate/env"), "secret_files", "own folder"),
        (file("a/"), "secret_files", "file's name"),
        (file("a\nb"), "secret_files", "control"),
        (json!({"secret_files": {"a": {"contents": ""}, "a/b": {"contents": ""}}}), "secret_files.a", "folder of a/b"),
        (
            json!({"secret_files": {"a": {"contents": ""}, "./a": {"contents": ""}}}),
            "secret_files.a",
            "different spelling",
        ),
        (
            json!({"secret_files": {"app": {"contents": ""}}, "repositories": ["a/app"]}),
            "secret_files.app",
            "clones into",
        ),
        (json!({"repositories": ["a/app", "https://github.com/b/App.git"]}), "repositories.1", "same folder"),
        (json!({"repositories": ["a/.moatgate"]}), "repositories.0", "own folder"),
        (
            json!({"repositories": [{"name": "a/b", "branch": "--upload-pack=x"}]}),
            "repositories.0.branch",
            "branch name",
        ),
        (json!({"integrations": ["strype"]}), "integrations.0", "did you mean `stripe`"),
        (json!({"ai_profile": "gusts"}), "ai_profile", "did you mean `guests`"),
        (json!({"space_key": {"scopes": ["root"]}}), "space_key.scopes.0", "unknown scope"),
        (json!({"network": {"allow": ["https://a.test"]}}), "network.allow.0", "expected a host"),
        (json!({"network": {"passthrough": ["*.stripe.com"]}}), "network.passthrough.0", "a host of stripe"),
        (json!({"default": true}), "default", "PATCH"),
    ] {
        let found = lab.api("PUT", WEB, settings.clone()).await.problem(422, words);
        assert!(found.starts_with(field), "{settings}: {found}");
    }
    assert_eq!(lab.read(WEB).await["version"], 1);
}

#[tokio::test]
async fn settings_are_kept_in_one_spelling() {
    let lab = Lab::with_web().await;
    let written = json!({
        "repositories": ["https://github.com/acme/app.git", {"name": " acme/lib ", "branch": "next"}],
        "secret_files": {"./conf//key": {"contents": "a\r\n"}},
        "setup_script": "\u{feff}make\r\nmake test\r\n",
        "integrations": ["Stripe", "slack", "stripe"],
        "space_key": {"enabled": true},
    });
    let settings = lab.save(written).await["settings"].clone();
    assert_eq!(settings["integrations"], json!(["slack", "stripe"]));
    assert_eq!(settings["space_key"]["scopes"], json!(["space.read", "file.read", "run"]));
    lab.new_space("one", "web").await;
    let manifest = lab.read("/spaces/one/manifest").await;
    assert_eq!(manifest["repositories"], json!([{"name": "acme/app"}, {"name": "acme/lib", "branch": "next"}]));
    assert_eq!(manifest["secret_files"], json!({"conf/key": {"contents": "a\r\n"}}));
    assert_eq!(manifest["setup_script"], "make\nmake test\n");
}

#[tokio::test]
async fn hidden_values_reach_spaces_and_copies_and_no_reply_log_or_file() {
    let lab = Lab::with_web().await;
    let hidden = |value: &str| json!({"value": value, "hidden": true});
    let variables = json!({"DB": hidden("hush-hush-wxyé"), "EIGHT": hidden("12345678"), "SEVEN": hidden("1234567"), "PLAIN": "it's\n$HOME"});
    let read = lab.save(json!({"variables": variables, "secret_files": {"f": {"contents": "hush-hush-file"}}})).await;
    let shown = &read["settings"]["variables"];
    assert_eq!(shown["DB"], json!({"hidden": true, "last_four": "wxyé"}));
    assert_eq!(
        [&shown["EIGHT"]["last_four"], &shown["SEVEN"]["last_four"], &shown["PLAIN"]],
        ["5678", "", "it's\n$HOME"]
    );
    lab.api("PUT", WEB, json!({"variables": {"DB": {"hidden": false}}})).await.problem(422, "`value` is missing");

    lab.save(read["settings"].clone()).await;
    let copy = lab.ask("POST", ENVIRONMENTS, json!({"name": "copy", "copy_from": "web"})).await;
    assert_eq!((&copy["version"], &copy["settings"]), (&json!(1), &read["settings"]));
    assert_eq!(lab.new_space("one", "copy").await["DB"], "hush-hush-wxyé");
    assert_eq!(lab.read("/spaces/one/manifest").await["secret_files"]["f"]["contents"], "hush-hush-file");

    lab.audited(json!({"event": "space.created"})).await;
    assert!(!format!("{read}{}", lab.read(ENVIRONMENTS).await).contains("hush"));
    let search = run(clean_command("grep", &lab.path("")).args(["-rl", "hush-hush", "."])).await;
    assert_eq!((search.code, &*search.stdout), (Some(1), ""));
}

#[tokio::test]
async fn safe_mode_leaves_only_a_picked_profile_and_what_needs_no_key() {
    let lab = Lab::with_web().await;
    let settings = json!({"safe_for_third_parties": true, "auto_upgrade": true, "space_key": {"enabled": true},
        "variables": {"A": "1"}, "setup_script": "make", "repositories": ["acme/app"], "secret_files": {"f": {"contents": "x"}}});
    assert_eq!(lab.save(settings).await["settings"]["ai_profile"], "none");
    let summary = lab.read(&format!("{WEB}/summary")).await;
    assert_eq!(
        [&summary["ai"], &summary["integrations"], &summary["space_key"]],
        [&json!([]), &json!([]), &Value::Null]
    );
    assert_eq!(
        [&summary["variables"], &summary["secret_files"], &summary["setup_script"]],
        [&json!(["A"]), &json!(["f"]), &json!(true)]
    );
    assert_eq!(summary["notes"], json!(["only public repositories can be cloned"]));
    lab.save(json!({"ai_profile": "guests"})).await;
    assert_eq!(lab.read(&format!("{WEB}/summary")).await["ai"], json!(["anthropic"]));
}

#[tokio::test]
async fn a_hidden_value_stays_hidden_when_edited_and_in_the_diff() {
    let lab = Lab::with_web().await;
    lab.save(json!({"variables": {"A": "was-readable"}})).await;
    lab.save(json!({"variables": {"A": {"value": "was-readable", "hidden": true}}})).await;
    assert!(!lab.read(&format!("{WEB}/diff")).await.to_string().contains("was-readable"));
    let saved = lab.save(json!({"variables": {"A": {"value": "a-new-value"}}})).await;
    assert_eq!(saved["settings"]["variables"]["A"], json!({"hidden": true, "last_four": "alue"}));
}

#[tokio::test]
async fn a_list_is_no_table() {
    let lab = Lab::with_web().await;
    for key in ["network", "space_key"] {
        assert_eq!(lab.api("PUT", WEB, json!({key: []})).await.problem(422, "a table"), key);
    }
}

#[tokio::test]
async fn a_restore_or_copy_cannot_pass_through_a_host_that_has_since_been_granted() {
    let mut lab = Lab::with_web().await;
    lab.change("teams/acme/integrations/notion", Value::Null).await;
    lab.save(json!({"network": {"passthrough": ["api.notion.com"]}})).await;
    lab.change("teams/acme/integrations/notion/key", json!({"file": "notion.secret"})).await;
    lab.api("POST", &format!("{WEB}/restore"), json!({"version": 2})).await.problem(422, "must be decrypted");
    lab.api("POST", ENVIRONMENTS, json!({"name": "copy", "copy_from": "web"})).await.problem(422, "must be decrypted");
}

#[tokio::test]
async fn a_value_that_is_made_hidden_is_hidden_in_every_older_version() {
    let lab = Lab::with_web().await;
    lab.save(json!({"variables": {"SAME": "was-readable-1", "RENAMED": "was-readable-2", "ROTATED": "was-readable-3", "OPEN": "plain"}})).await;
    let hidden = |value| json!({"value": value, "hidden": true});
    lab.save(
        json!({"variables": {"SAME": {"hidden": true}, "NEW": hidden("was-readable-2"), "ROTATED": hidden("other")}}),
    )
    .await;
    lab.save(json!({"variables": {}})).await;
    lab.ask("POST", &format!("{WEB}/restore"), json!({"version": 2})).await;
    for path in ["", "/versions/2", "/diff?from=1&to=2", "/diff?from=2&to=3", "/diff?from=4&to=2", "/diff"] {
        let reply = lab.read(&format!("{WEB}{path}")).await.to_string();
        assert!(!reply.contains("was-readable") && reply.contains("plain"), "{path}: {reply}");
    }
    assert_eq!(lab.new_space("one", "web").await["RENAMED"], "was-readable-2");
}
