//! The dashboard without a browser: who is signed in, what another site can do, and what stays out of its pages.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::lab::*;

const MARKUP: &str = "<planted>";

/// Every page that links lead to, by its address.
async fn crawl(visitor: &Visitor, lab: &Lab) -> BTreeMap<String, String> {
    let (mut pages, mut queue) = (BTreeMap::new(), vec!["/teams/acme".to_owned()]);
    while let Some(url) = queue.pop() {
        if pages.contains_key(&url) || !url.starts_with("/teams/acme") {
            continue;
        }
        let reply = visitor.open(lab, &url).await;
        assert_eq!(reply.status, 200, "{url}");
        assert_has(
            reply.headers["content-security-policy"].to_str().unwrap(),
            &["default-src 'none'", "frame-ancestors 'none'"],
        );
        let text = reply.text();
        queue.extend(
            text.split("href=\"")
                .skip(1)
                .filter_map(|rest| rest.split(['"', '#']).next())
                .map(|url| url.replace("&amp;", "&")),
        );
        pages.insert(url, text);
    }
    pages
}

#[tokio::test]
async fn a_link_signs_in_once_and_a_sign_in_ends_with_sign_out_its_time_or_its_token() {
    let mut lab = Lab::with_web().await;
    let link = lab.cli(&["dashboard"]).await.success();
    let (path, code) = (&link[link.find("/sign-in").unwrap()..], link.trim().rsplit('=').next().unwrap());
    let nobody = Visitor::default();
    nobody.open(&lab, path.trim()).await.ok();
    assert_eq!(
        nobody.open(&lab, "/teams/acme/usage").await.headers["location"],
        "/sign-in?next=%2Fteams%2Facme%2Fusage"
    );
    let reply = nobody.post(&lab, "/sign-in", &[("code", code), ("next", "//elsewhere.test")]).await;
    assert_has(reply.headers["set-cookie"].to_str().unwrap(), &["HttpOnly", "SameSite=Lax"]);
    assert_eq!(reply.headers["location"], "/");
    assert_has(&nobody.post(&lab, "/sign-in", &[("code", code)]).await.text(), &["has been used"]);

    let operator = Visitor::of(&reply);
    let [ada, max, olive] = ["ada", "max", "olive"].map(|name| lab.real[name].clone());
    let (ada, max, olive) =
        (Visitor::with(&lab, &ada).await, Visitor::with(&lab, &max).await, Visitor::with(&lab, &olive).await);
    lab.audited(json!({"event": "dashboard.signed_in", "actor": "ada", "team": "acme"})).await;
    assert_eq!(ada.open(&lab, "/teams/other").await.status, 404);
    assert_eq!(ada.open(&lab, "/api/v1/teams").await.status, 401);
    ada.post(&lab, "/sign-out", &[]).await;
    lab.rotate("max");
    lab.kill().await;
    std::fs::remove_file(lab.path("state/admin.token")).unwrap();
    lab.serve(&[]).await;
    for (visitor, status) in [(&ada, 303), (&max, 303), (&operator, 303), (&olive, 200)] {
        assert_eq!(visitor.open(&lab, "/teams/acme").await.status, status);
    }
    let late = lab.ask("POST", "/sign-in-links", Value::Null).await;
    lab.execute("UPDATE sessions SET expires_at = 1").await;
    assert_eq!(olive.open(&lab, "/teams/acme").await.status, 303);
    let code = late["path"].as_str().unwrap().rsplit('=').next().unwrap();
    assert_has(&nobody.post(&lab, "/sign-in", &[("code", code)]).await.text(), &["five minutes old"]);
}

#[tokio::test]
async fn only_a_form_of_its_own_origin_changes_anything_and_a_space_gets_no_dashboard() {
    let lab = Lab::with_web().await;
    lab.save(json!({"space_key": {"enabled": true}})).await;
    let (one, ada) = (lab.new_space("one", "web").await, Visitor::with(&lab, &lab.real["ada"]).await);
    let (pause, own) = ("/teams/acme/spaces/one/pause", format!("http://{}", lab.admin_address()));
    for headers in [
        &[][..],
        &[("origin", "http://127.0.0.1:1")],
        &[("origin", "null")],
        &[("origin", &own), ("sec-fetch-site", "same-site")],
    ] {
        assert_eq!(ada.send(&lab, "POST", pause, headers, String::new()).await.status, 403, "{headers:?}");
    }
    ada.open(&lab, pause).await.ok();
    one.call_stripe().await.ok();

    let key = &one["MOATBOX_SPACE_KEY"];
    assert_has(
        &Visitor::default().post(&lab, "/sign-in", &[("token", key)]).await.text(),
        &["does not know that token"],
    );
    assert_eq!(lab.api_with(key).call("POST", "/sign-in-links", Value::Null).await.status, 403);
    for url in ["http://moatgate.internal/teams/acme", "http://moatgate.internal/sign-in", &format!("{own}/sign-in")] {
        assert!(!one.call(get(url).with("cookie", &ada.cookie)).await.text().contains("<html"), "{url}");
    }
    assert_eq!(ada.send(&lab, "POST", pause, &[("origin", &own)], String::new()).await.status, 303);
    one.call_stripe().await.refused(403, "space_paused");
}

#[tokio::test]
async fn no_page_holds_a_secret_or_a_spaces_markup_and_a_member_is_offered_no_change() {
    let mut lab = Lab::with_web().await;
    lab.change("limits/ask_timeout", json!("100ms")).await;
    let (hidden, script) = ("a-hidden-value-0123456789", format!("echo '</pre>{MARKUP}'; exit 3"));
    let access = json!({"stripe": {"default": "none", "ask": ["POST /v1/refunds"]}});
    let secrets =
        (json!({"DB": {"value": hidden, "hidden": true}, "NOTE": MARKUP}), json!({".env": {"contents": hidden}}));
    lab.save(json!({"variables": secrets.0, "secret_files": secrets.1, "setup_script": script, "access": access}))
        .await;
    let one = lab.new_space("one", "web").await;
    lab.save(json!({"network": {"allow": []}})).await;
    let program = lab.moatgate().as_std().get_program().to_owned();
    run(one.command(program).arg("apply").arg("--workspace").arg(lab.path("workspace"))).await.failure();
    one.call(refund_of(&one, &format!("{MARKUP}\u{202e}")).with("x-note", MARKUP)).await;
    one.call(get("https://api.stripe.com/\"'onload=a").bearer(&one["STRIPE_API_KEY"])).await;
    let refusals = async || lab.read("/teams/acme/history?decision=refused").await["lines"].as_array().unwrap().len();
    eventually("history has the refusals", async || refusals().await == 2).await;

    let (owner, member) = (Visitor::with(&lab, &lab.real["olive"]).await, Visitor::with(&lab, &lab.real["max"]).await);
    let pages = crawl(&owner, &lab).await;
    for (url, text) in &pages {
        lab.assert_no_key(text);
        assert!(
            !text.contains(hidden)
                && !text.contains(MARKUP)
                && !text.contains("\"'onload")
                && !text.contains('\u{202e}'),
            "{url}"
        );
    }
    assert_has(&pages["/teams/acme"], &["The set-up of one failed", "one asks to"]);
    assert_has(&pages["/teams/acme/spaces/one"], &["failed with exit code 3", "&lt;/pre&gt;&lt;planted&gt;"]);
    for (url, text) in crawl(&member, &lab).await {
        assert!(text.matches("method=\"post\"").count() == 1 && !text.contains("data-dialog"), "{url}");
    }
    let state = async || {
        (lab.read(ENVIRONMENTS).await, each(&lab.read(SPACES).await["spaces"], "paused"), lab.read(APPROVALS).await)
    };
    let before = state().await;
    for (url, _) in pages.iter().filter(|(_, text)| text.matches("method=\"post\"").count() > 1) {
        let status = member.post(&lab, url, &[("name", "new"), ("choice", "once")]).await.status;
        assert!(status.is_client_error(), "{url}: {status}");
    }
    assert_eq!(state().await, before);
}

#[tokio::test]
async fn lists_page_and_search_and_the_assets_are_small() {
    let lab = Lab::with_web().await;
    for number in 0..60 {
        lab.ask("POST", SPACES, json!({"name": format!("job_{number:02}"), "environment": "web"})).await;
    }
    let max = Visitor::with(&lab, &lab.real["max"]).await;
    for list in ["spaces", "environments/web/spaces"] {
        for (query, count) in [
            ("q=JOB", 50),
            ("q=job&after=job_49", 10),
            ("q=_5", 10),
            ("q=j_b", 0),
            ("q=%25", 0),
            ("q=%00&after=%00", 0),
        ] {
            let text = max.open(&lab, &format!("/teams/acme/{list}?{query}")).await.ok().text();
            assert_eq!(
                (text.matches(">job_").count(), text.contains("Next page")),
                (count, count == 50),
                "{list}?{query}"
            );
        }
    }
    let mut bytes = 0;
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/admin/ui/assets")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        if name != "tsconfig.json" {
            bytes += max.open(&lab, &format!("/assets/any/{name}")).await.ok().body.len();
        }
    }
    assert!(bytes < 100 << 10);
}

fn hidden_field<'a>(page: &'a str, name: &str) -> &'a str {
    page.split(&format!("name=\"{name}\" value=\"")).nth(1).and_then(|rest| rest.split('"').next()).unwrap_or_default()
}

#[tokio::test]
async fn a_typed_secret_comes_back_only_to_its_field_and_person_and_no_link_fills_one_in() {
    let lab = Lab::with_web().await;
    let (ada, olive) = (Visitor::with(&lab, &lab.real["ada"]).await, Visitor::with(&lab, &lab.real["olive"]).await);
    let (aws, secret) = ("/teams/acme/integrations/aws", "the-secret-half-of-a-key");
    let failed = ada.post(&lab, aws, &[("secret_access_key", secret)]).await.text();
    let sealed = hidden_field(&failed, "secret_access_key~");
    assert!(!sealed.is_empty() && !failed.contains(secret));
    assert!(!ada.post(&lab, aws, &[("region", ""), ("region~", sealed)]).await.text().contains(secret));
    let rest = [("access_key_id", "AKIAIOSFODNN7EXAMPLE"), ("secret_access_key", ""), ("secret_access_key~", sealed)];
    assert_eq!([olive.post(&lab, aws, &rest).await.status, ada.post(&lab, aws, &rest).await.status], [422, 303]);
    assert!(!ada.open(&lab, &format!("{aws}?secret_access_key=planted")).await.text().contains("secret_access_key~"));

    let large = "a".repeat(200 << 10);
    assert_has(&Visitor::default().post(&lab, aws, &[("a", &large)]).await.text(), &["in another tab"]);
    assert_eq!(ada.open(&lab, "/teams/%ff/spaces").await.status, 404);
}

#[tokio::test]
async fn a_dialog_overwrites_nothing_that_changed_since_it_opened_or_that_it_does_not_show() {
    let lab = Lab::with_web().await;
    let olive = Visitor::with(&lab, &lab.real["olive"]).await;
    lab.ask("POST", "/teams/acme/members", json!({"name": "kim", "role": "owner"})).await;
    let page = olive.open(&lab, "/teams/acme/members/kim").await.text();
    lab.ask("PATCH", "/teams/acme/members/kim", json!({"role": "member"})).await;
    let fields = [("role", "owner"), ("expires_in", "1d"), ("rests_on", hidden_field(&page, "rests_on"))];
    assert_has(
        &olive.post(&lab, "/teams/acme/members/kim", &fields).await.text(),
        &["Someone else changed this first"],
    );
    assert_eq!(olive.post(&lab, "/teams/acme/ai/gone/make-default", &[]).await.status, 404);

    let url = "https://bare.example.test/v1";
    lab.ask(
        "PUT",
        "/teams/acme/ai-profiles/main/custom-apis/bare",
        json!({"base_url": url, "prefix": "", "key": "old-key"}),
    )
    .await;
    olive
        .post(&lab, "/teams/acme/ai/main/custom-apis/bare", &[("base_url", url), ("prefix", ""), ("key", "new-key")])
        .await;
    let dev = lab.space("dev").await;
    dev.call(get(url).with("authorization", &dev["BARE_API_KEY"])).await.ok();
    assert_eq!(lab.upstream.last().header("authorization"), "new-key");
}

#[tokio::test]
async fn a_long_list_of_bad_hosts_hides_no_other_error_and_no_error_repeats_a_key() {
    let lab = Lab::with_web().await;
    let ada = Visitor::with(&lab, &lab.real["ada"]).await;
    let key = format!("sk-ant-api03-{}", "Ab1".repeat(24));
    let hosts = "https://a.example/path\n".repeat(30);
    let fields = [
        ("network.restricted", "on"),
        ("network.allow", &hosts),
        ("usable_by.chosen", "on"),
        ("usable_by.names", &key),
        ("budget.usd", "many"),
    ];
    let page = ada.post(&lab, "/teams/acme/environments/web", &fields).await.text();
    assert_has(&page, &["network.allow-error", "usable_by.names-error", "budget.usd-error"]);
    assert_eq!(page.matches(&key).count(), 1, "only its own field has it");
}
