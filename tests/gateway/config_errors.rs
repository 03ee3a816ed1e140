//! Config files as people write them, rightly and wrongly.

use std::fs;

use crate::lab::*;

async fn check(lab: &Lab, text: &str) -> Ran {
    fs::write(lab.path("moatgate.toml"), text).unwrap();
    lab.cli(&["check"]).await
}

#[tokio::test]
async fn an_error_is_one_line_with_the_file_line_key_and_near_miss() {
    let lab = Lab::prepare().await;
    fs::write(lab.path("two-lines"), "a\nb").unwrap();
    fs::write(lab.path("empty"), " \n").unwrap();
    let environment = |line| format!("[teams.t.environments.e]\n{line}");
    let key = |source| format!("[teams.t.integrations]\nstripe.key = {source}");
    let api = |line| format!("[teams.t.ai_profiles.p.custom_apis.x]\n{line}\nkey.file = 'stripe.secret'");
    let api_with = |line| api(format!("{line}\nbase_url = 'https://x.test'"));
    for (text, expected) in [
        ("[proxy]\nlisen = ''".to_owned(), "proxy.lisen: unknown key; did you mean `listen`?"),
        ("\n[Proxy]".to_owned(), "Proxy: unknown key; did you mean `proxy`?"),
        ("[proxy]\nlisten = 3128".to_owned(), "proxy.listen: expected a string, found a number"),
        ("[proxy]\nlisten = ':3128'".to_owned(), "proxy.listen: expected an IP address and a port"),
        ("[proxy]\ndrain_timeout = '30'".to_owned(), "proxy.drain_timeout: expected a duration"),
        ("[admin]\nlisten = '127.0.0.1:3128'".to_owned(), "admin.listen: proxy.listen has the same address"),
        ("[proxy]\nworkers = two".to_owned(), "workers: not valid TOML"),
        ("[upstream]\nextra_roots = ['empty']".to_owned(), "does not hold PEM certificates"),
        ("[upstream]\nallow_private = ['10.0.0.0/33']".to_owned(), "upstream.allow_private.0: expected an IP address"),
        ("[upstream.connect_to]\n'a.test' = 'b.test:1'".to_owned(), "connect_to.\"a.test\": expected HOST:PORT"),
        ("\n[teams.t.members.gateway]\nrole = 'member'\ntoken.file = 'stripe.secret'".to_owned(), "in the audit log"),
        ("\n[teams.Acme]".to_owned(), "lower case"),
        ("[teams.t.ai_profiles.main]\n[teams.t.ai_profiles.none]".to_owned(), "cannot name a profile"),
        ("[teams.t]\ndefault_ai_profile = 'man'\nai_profiles.main = {}".to_owned(), "did you mean `main`?"),
        (
            "[spaces.s]\nteam = 'acne'\n[teams.acme]".to_owned(),
            "spaces.s.team: unknown team `acne`; did you mean `acme`?",
        ),
        ("[teams.t]\n[spaces.s]".to_owned(), "spaces.s: the key `team` is missing"),
        ("[spaces.s]\nenvironment = 'bass'\nteam = 't'\n[teams.t]".to_owned(), "did you mean `base`?"),
        ("teams.t.environments.a.default = true\nteams.t.environments.b.default = true".to_owned(), "`a` and `b`"),
        (
            environment("integrations = ['strype']"),
            "integrations.0: unknown integration `strype`; did you mean `stripe`?",
        ),
        (environment("integrations = 'stripe'"), "expected \"all\" or a list"),
        (environment("safe_for_third_party = true"), "did you mean `safe_for_third_parties`?"),
        (environment("ai_profile = 'missing'"), "ai_profile: unknown AI profile `missing`"),
        (
            environment("repositories = [{ name = 'a/b', brnch = 'x' }]"),
            "repositories.0.brnch: unknown key; did you mean `branch`?",
        ),
        (environment("repositories = ['a/app', 'b/App']"), "b/App and a/app would clone into the same folder"),
        (key("{ env = 'UNSET' }"), "stripe.key: the variable UNSET is not set"),
        (key("{ file = 'empty' }"), "is empty"),
        (key("{ file = '.', optional = true }"), "cannot read the file"),
        (key("{ file = '/dev/zero' }"), "larger than 64 KiB"),
        (key("{ file = 'two-lines' }"), "one line"),
        (key("{ command = ['false'] }"), "the command `false`: it failed"),
        (key("{ env = 'A', file = 'b' }"), "exactly one of"),
        (api("base_url = 'http://x.test'".to_owned()), "base_url: this must be an https:// URL"),
        (api_with("header = 'Host'"), "header: expected the name of an end-to-end HTTP header"),
        (api_with("prefix = \"a\\r\\nb: \""), "prefix: expected printable ASCII"),
        (api_with("key_variable = 'PATH'"), "key_variable: the variable PATH is reserved"),
    ] {
        let error = check(&lab, &text).await.failure();
        assert_has(&error, &["moatgate.toml:2: ", expected]);
        assert_eq!(error.lines().count(), 1, "{error}");
    }
}

#[tokio::test]
async fn a_key_pasted_anywhere_is_never_repeated() {
    let lab = Lab::prepare().await;
    for key in [lab.real["stripe"].as_str(), "sk_live_4eC39HqLyjWDarjtT1zdp7dc", "AKIAIOSFODNN7EXAMPLE"] {
        for line in [
            "integrations.stripe = '{}'",
            "integrations.stripe.key = '{}'",
            "integrations.stripe.key = {}",
            "integrations.stripe.key = \"{}",
            "integrations.stripe.key.env = '{}'",
            "integrations.stripe.key.file = '{}'",
            "integrations.stripe.key.value = '{}'",
            "integrations.stripe.key.command = '{}'",
            "integrations.stripe.key.command = ['sh', '-c', 'echo {} >&2; echo {}; exit 1']",
            "integrations.stripe.key.{} = 1",
            "integrations.{}.key.env = 'A'",
            "environments.e.integrations = ['{}']",
            "ai_profiles.p.custom_apis.x = { base_url = 'https://u:{}@x.test', key.env = 'A' }",
            "{}",
        ] {
            let error = check(&lab, &format!("[teams.t]\n{}", line.replace("{}", key))).await.failure();
            assert!(!error.contains(&key[8..]) && error.contains("moatgate.toml:2"), "{error}");
        }
    }
    for key in ["0b6f3c1e-9d2a-4f7b-8c55-1a2b3c4d5e6f", "x7Kq2mZp9aBc", "ab/Cd+eF12/gH34=="] {
        for line in ["key.env = '{}'", "key.file = '{}'", "key.command = ['TOKEN={}', 'x']", "key.env = 'A'\n{}"] {
            let error =
                check(&lab, &format!("[teams.t.integrations.stripe]\n{}", line.replace("{}", key))).await.failure();
            assert!(!error.contains(&key[3..11]), "{error}");
        }
    }
    let error = check(&lab, "teams.t.integrations.stripe.key = 'hunter2'").await.failure();
    assert!(!error.contains("hunter2") && error.contains("never goes in this file"), "{error}");
}

#[tokio::test]
async fn a_bom_crlf_stray_spaces_and_letter_case_change_nothing() {
    let lab = Lab::prepare().await;
    let clean = "[teams.t]\nintegrations.stripe.key.file = 'stripe.secret'\nai_profiles.p.keys.openai.key.file = 'openai.secret'\n\
                 environments.a = { integrations = ['stripe'], ai_profile = 'p' }\nenvironments.b.integrations = 'all'\n";
    let expected = check(&lab, clean).await.success();
    assert_has(&expected, &["t/a: openai, stripe", "t/b: stripe"]);
    let untidy = clean.replace('\n', "  \r\n").replace("['stripe']", "[' Stripe ']").replace("'all'", "'ALL '");
    let untidy = untidy.replace("keys.openai", "keys.OpenAI").replace("'p'", "' P'").replace(".secret'", ".secret '");
    assert_eq!(check(&lab, &format!("\u{feff}{untidy}")).await.success(), expected);
}
