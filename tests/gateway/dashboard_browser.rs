//! The dashboard in a real browser. The steps and their checks are in `tests/browser`. Part of the client tier.

use std::path::Path;

use serde_json::json;

use crate::{clients::installed, lab::*};

async fn in_browser(script: &str) {
    let Ruled { lab, .. } = Ruled::metered(async |_| {}).await;
    lab.upstream.imitate(|seen| {
        let key = seen.credential();
        seen.target.ends_with("/whose").then(|| respond_json(200, json!(key[key.len().saturating_sub(4)..])))
    });
    let mut node = clean_command(installed("bin/node"), &lab.path(""));
    node.arg("--test-reporter=spec").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/browser").join(script));
    node.env("NODE_PATH", installed("node/node_modules"))
        .env("MOATGATE_URL", format!("http://{}", lab.admin_address()));
    node.env("MOATGATE_TOKEN", std::fs::read_to_string(lab.path("state/admin.token")).unwrap().trim());
    node.env("MOATGATE_FOLDER", Path::new(env!("CARGO_BIN_EXE_moatgate")).parent().unwrap());
    let output = node.output().await.unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

#[tokio::test]
#[ignore = "needs the client tier and Chromium"]
async fn environments_are_edited() {
    in_browser("environments.cjs").await;
}

#[tokio::test]
#[ignore = "needs the client tier and Chromium"]
async fn a_preview_is_the_change() {
    in_browser("previews.cjs").await;
}

#[tokio::test]
#[ignore = "needs the client tier and Chromium"]
async fn a_form_saves_what_is_on_screen() {
    in_browser("forms.cjs").await;
}

#[tokio::test]
#[ignore = "needs the client tier and Chromium"]
async fn history_and_figures_agree() {
    in_browser("history.cjs").await;
}

#[tokio::test]
#[ignore = "needs the client tier and Chromium"]
async fn a_team_is_run() {
    in_browser("team.cjs").await;
}

#[tokio::test]
#[ignore = "needs the client tier and Chromium"]
async fn every_page_is_accessible() {
    in_browser("every_page.cjs").await;
}
