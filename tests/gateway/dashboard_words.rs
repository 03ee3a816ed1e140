//! What the dashboard's pages say and offer, in cases that need a config file or a stand-in of their own.

use serde_json::json;

use crate::lab::*;

async fn page(lab: &Lab, path: &str) -> String {
    once_it_shows(lab, path, "</main>").await
}

/// A page of the team, as the operator sees it.
async fn once_it_shows(lab: &Lab, path: &str, words: &str) -> String {
    let token = std::fs::read_to_string(lab.path("state/admin.token")).unwrap();
    let operator = Visitor::with(lab, token.trim()).await;
    let open = async || operator.open(lab, &format!("/teams/acme{path}")).await.ok().text();
    eventually(words, async || open().await.contains(words)).await;
    open().await
}

#[tokio::test]
async fn what_the_config_file_decides_is_not_offered() {
    let mut lab = Lab::with_web().await;
    lab.change("spaces/dev2/version", json!(1)).await;
    lab.change("teams/acme/environments/base/integrations", json!([])).await;
    for path in ["/environments/base/spaces", "/spaces/dev2"] {
        let text = page(&lab, path).await;
        assert!(text.contains("pinned by the config file") && !text.contains("/upgrade"), "{text}");
    }
    for path in ["/environments/web", "/ai"] {
        assert!(!page(&lab, path).await.contains("Make default"), "{path}");
    }
    let safe = page(&lab, "/environments/shared").await;
    assert!(safe.contains("None, because") && !safe.contains("Every connected integration"), "{safe}");
}

#[tokio::test]
async fn only_those_who_may_decide_are_asked_to_review() {
    let ruled = Ruled::asking("1s").await;
    ruled.one.call(refund_of(&ruled.one, "amount=1")).await;
    assert_has(&page(&ruled.lab, "").await, &["asks to", ">Review<"]);
    let member = ruled.lab.ask("POST", "/teams/acme/members", json!({"name": "kim", "role": "member"})).await;
    let member = Visitor::with(&ruled.lab, member["token"].as_str().unwrap()).await;
    let text = member.open(&ruled.lab, "/teams/acme").await.text();
    assert!(text.contains("asks to") && !text.contains(">Review<"), "{text}");
    assert_has(&once_it_shows(&ruled.lab, "/approvals", "A client stopped waiting").await, &["undecided"]);
}

#[tokio::test]
async fn a_push_shows_its_branches() {
    let ruled = Ruled::start().await;
    ruled.lab.upstream.github().create("acme/app", "").await;
    ruled.set(json!({"github": {"default": "read", "allow": ["push acme/app *"]}})).await;
    ruled
        .one
        .sh("git clone -q https://github.com/acme/app; cd app; git push origin HEAD:refs/heads/fix")
        .await
        .success();
    once_it_shows(&ruled.lab, "/activity", "push acme/app fix").await;
    assert_has(&ruled.lab.cli(&["audit", "--no-follow"]).await.success(), &["git-receive-pack push acme/app fix"]);
}

#[tokio::test]
async fn a_request_whose_key_is_rejected_is_no_first_request() {
    let lab = Lab::with_web().await;
    lab.upstream.imitate(|seen| (seen.target == "/rejects").then(|| respond_json(401, json!({}))));
    let dev = lab.space("dev").await;
    dev.call(get("https://api.stripe.com/rejects").bearer(&dev["STRIPE_API_KEY"])).await;
    once_it_shows(&lab, "/activity", "/rejects").await;
    assert_has(&page(&lab, "").await, &["Get to a first request"]);
    dev.call_stripe().await.ok();
    once_it_shows(&lab, "", "Needs you").await;
}

#[tokio::test]
async fn a_call_without_a_price_is_not_shown_as_free() {
    let Ruled { lab, one } = Ruled::metered(async |lab| lab.set("prices", json!({}))).await;
    one.spend_a_dollar().await.ok();
    let text = once_it_shows(&lab, "", "1 call had no price").await;
    assert_has(&text, &["<strong>no price</strong>"]);
}

#[tokio::test]
async fn a_spent_budget_says_so_and_its_meter_stands_only_beside_the_present() {
    let Ruled { lab, one } = Ruled::metered(async |_| {}).await;
    one.spend_a_dollar().await.ok();
    lab.ask("PATCH", "/teams/acme", json!({"budget": {"usd": 1, "per": "total"}})).await;
    once_it_shows(&lab, "", "AI budget is spent").await;
    assert_has(&once_it_shows(&lab, "/usage", "By space").await, &["100% of $1.00"]);
    lab.execute("UPDATE usage SET period = '2020-01-15' WHERE level <> 'span'").await;
    let past = page(&lab, "/usage?from=2020-01-15&to=2020-01-15").await;
    assert!(past.contains("$1.00") && !past.contains("100% of"), "{past}");
}
