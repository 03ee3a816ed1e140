//! `moatgate environment` and `moatgate space`, as an operator types them.

use std::fs;

use serde_json::{Value, json};

use crate::lab::*;

/// With runs of spaces made one, so that columns may move.
async fn say(lab: &Lab, line: &str) -> String {
    let output = lab.cli(&line.split(' ').collect::<Vec<_>>()).await.success();
    output.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn an_environment_goes_from_nothing_to_upgraded_spaces_and_back() {
    let lab = Lab::start().await;
    fs::write(lab.path("setup.sh"), "make\r\necho \x1b[2J\r\n").unwrap();
    fs::write(lab.path("network.toml"), "\u{feff}[network]\r\nallow = ['a.test']\r\n").unwrap();
    say(&lab, "environment create web").await;
    assert_has(&say(&lab, "space create one --environment web").await, &["one acme web 1 none API"]);
    let flags = "--repository git@github.com:acme/app.git@next --variable A=b=c --secret-file ./app/.env=setup.sh \
        --setup-script setup.sh --integrations stripe,Slack --space-key true --file network.toml";
    assert_has(
        &say(&lab, &format!("environment save web {flags}")).await,
        &[
            "saved web as version 2",
            "integrations (live)\n every connected integration → listed integrations only\n + slack\n + stripe",
            "repositories (access: live; cloning: new spaces)\n + acme/app: branch next\n ! acme/app: this widens access",
            "+ app/.env: (17 bytes)",
            "setup_script (new spaces)",
            "+ make\n + \"echo \\u001b[2J\"",
            "+ A: \"b=c\"",
            "Spaces on older versions: 1.",
        ],
    );
    assert_has(
        &say(&lab, "environment summary web").await,
        &["Integrations slack, stripe", "AI anthropic,", "granted services and a.test"],
    );
    assert_has(
        &say(&lab, "environment show web").await,
        &["variables A = \"b=c\"", "legacy_keys none", "repositories acme/app@next"],
    );
    assert_has(
        &say(&lab, "environment upgrade web --dry-run").await,
        &["Spaces that would leave version 1: 1", "+ A: ", "Nothing was moved"],
    );
    assert_has(&say(&lab, "environment upgrade web").await, &["upgraded: one"]);
    say(
        &lab,
        "environment save web --remove-repository Acme/App --remove-variable A --remove-secret-file app/.env --upgrade",
    )
    .await;
    assert_has(&say(&lab, "environment diff web").await, &["version 2 to 3", "- acme/app: branch next", "- A: "]);
    assert_has(&say(&lab, "environment restore web 2 --dry-run").await, &["would save version 4", "+ A: "]);
    assert_has(&say(&lab, "environment restore web 2").await, &["version 4", "+ A: "]);
    assert_has(&say(&lab, "environment versions web").await, &["\n3 operator 20"]);
    assert_has(&say(&lab, "space upgrade one").await, &["one acme web 4"]);
    say(&lab, "environment rename web site").await;
    assert_has(
        &say(&lab, "environment list").await,
        &["base 1 2 default, in the config file", "shared 1 1 safe for third parties", "site 4 1"],
    );

    assert_has(&say(&lab, "space create two --fork-of one --address 10.0.0.2").await, &["two acme site 4 10.0.0.2"]);
    assert_has(&say(&lab, "space move two ci").await, &["two acme ci 1"]);
    assert_has(&say(&lab, "space addresses two").await, &["ci 1 none"]);
    assert_has(&say(&lab, "space rotate two").await, &["new credentials"]);
    assert_has(&say(&lab, "space manifest one").await, &["\"app/.env\""]);
    say(&lab, "space delete two").await;
    say(&lab, "environment delete site").await;
    let listed: Value = serde_json::from_str(&say(&lab, "space list --json").await).unwrap();
    assert_eq!(listed, lab.read(SPACES).await);
}

#[tokio::test]
async fn a_dotenv_file_is_imported_hidden_and_unexpanded() {
    let lab = Lab::with_web().await;
    lab.save(json!({"variables": {"KEPT": {"value": "kept-value", "hidden": true}}})).await;
    let text = "\u{feff}# ours\r\nexport URL=postgres://x/$HOME # why\r\nPEM=\"one\r\ntwo\"\r\nOPENAI_API_KEY=sk-1\r\n";
    fs::write(lab.path(".env"), text).unwrap();
    assert_has(&lab.cli(&["environment", "import", "web", ".env"]).await.failure(), &["--team: acme, other"]);
    let import = ["environment", "import", "web", ".env", "--team", "acme"];
    assert_has(&lab.cli(&import).await.failure(), &["reserved names: OPENAI_API_KEY", "--skip-reserved"]);
    let output = lab.cli(&[&import[..], &["--skip-reserved"]].concat()).await.success();
    assert!(output.contains("+ URL: (hidden, ends in HOME)") && !output.contains("postgres"), "{output}");
    let one = lab.new_space("one", "web").await;
    assert_eq!([&one["URL"], &one["PEM"], &one["KEPT"]], ["postgres://x/$HOME", "one\ntwo", "kept-value"]);

    fs::write(lab.path(".env"), "A=1\nB='open\n").unwrap();
    assert_has(&lab.cli(&import).await.failure(), &[".env: line 2: the quote is never closed"]);
    assert_eq!(lab.read(WEB).await["version"], 3);
}

#[tokio::test]
async fn a_dotenv_file_that_powershell_saved_is_imported() {
    let lab = Lab::with_web().await;
    let bytes: Vec<u8> = "\u{feff}A=é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(lab.path("app.env"), bytes).unwrap();
    lab.cli(&["environment", "import", "web", "app.env", "--team", "acme"]).await.success();
    assert_eq!(lab.new_space("one", "web").await["A"], "é");
}
