//! `moatgate apply`, as a space runs it.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    process::Stdio,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::lab::*;

const SETUP: &str = "/spaces/one/setup";
/// Counts its runs, and waits for the test.
const WAITING: &str = "echo ran >>runs; echo early; until test -e ../go; do sleep 0.05; done; echo late";

async fn start(mut settings: Value) -> (Lab, Space) {
    let lab = Lab::with_web().await;
    settings["auto_upgrade"] = json!(true);
    lab.save(settings).await;
    let one = lab.new_space("one", "web").await;
    (lab, one)
}

fn apply(lab: &Lab, space: &Space) -> Command {
    let mut command = lab.moatgate();
    command.env_remove("SSL_CERT_FILE").args(["apply", "--proxy", &space["HTTPS_PROXY"], "--workspace", "work space"]);
    command
}

fn background(command: &mut Command) -> Child {
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn file(lab: &Lab, name: &str) -> Option<String> {
    fs::read_to_string(lab.path("work space").join(name)).ok()
}

fn files(contents: &[(&str, &str)]) -> Value {
    json!({"secret_files": Value::Object(contents.iter().map(|(path, text)| (path.to_string(), json!({"contents": text}))).collect())})
}

async fn until_it_has_printed(lab: &Lab) {
    eventually("the first output is stored", async || lab.read(SETUP).await["output"] == "early\n").await;
}

async fn state(lab: &Lab) -> String {
    let setup = lab.read(SETUP).await;
    format!("{} {}", setup["state"].as_str().unwrap_or("none"), setup["exit_code"])
}

#[tokio::test]
async fn it_clones_writes_files_and_runs_the_script_once_when_a_version_first_brings_them() {
    let (lab, one) = start(json!({"integrations": []})).await;
    lab.upstream.github().create("acme/app", "git branch '$(touch${IFS}x)'").await;
    lab.upstream.github().create("acme/-u", "").await;
    run(&mut apply(&lab, &one)).await.success();
    assert_eq!(state(&lab).await, "none null");

    fs::create_dir(lab.path("work space/there")).unwrap();
    let hostile = "it's \"$HOME\" `touch x`\n$(touch x) \\";
    let repositories = json!([{"name": "acme/app", "branch": "$(touch${IFS}x)"}, "acme/-u", "acme/there"]);
    let script = "cat app/.env -- ./-u/README; printf %s \"$V\" >seen; echo ran >>runs";
    lab.save(json!({"repositories": repositories, "variables": {"V": hostile}, "setup_script": script})).await;
    lab.save(files(&[("app/.env", "A=1\n")])).await;
    assert_eq!(state(&lab).await, "queued null");
    assert_has(
        &run(&mut apply(&lab, &one)).await.success(),
        &["Cloning into", "objects: 100%", "there exists", "A=1\nacme/-u"],
    );
    assert_eq!(
        (state(&lab).await, file(&lab, "seen").unwrap(), file(&lab, "x")),
        ("ok 0".into(), hostile.into(), None)
    );
    assert_has(&lab.cli(&["space", "setup", "one"]).await.success(), &["ok\n", "A=1"]);

    lab.save(json!({"repositories": ["acme/later"], "setup_script": "echo again >>runs"})).await;
    fs::remove_dir_all(lab.path("work space/.moatgate")).unwrap();
    run(&mut apply(&lab, &one)).await.success();
    assert_eq!((file(&lab, "runs").unwrap(), lab.path("work space/later").exists()), ("ran\n".into(), false));
    let sourced = ". 'work space/.moatgate/env'; curl -fsS -o /dev/null https://api.openai.com/; printf %s \"$V\"";
    assert_eq!(run(clean_command("sh", &lab.path("")).args(["-ec", sourced])).await.success(), hostile);
    assert_eq!(fs::metadata(lab.path("work space/.moatgate/env")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn a_failed_clone_stops_it_until_an_admin_resets_it() {
    let (lab, one) = start(json!({"repositories": ["acme/app"], "setup_script": "test -f app/README && exit 7"})).await;
    lab.save(files(&[("app/.env", "a"), ("top", "b")])).await;
    for _ in 0..2 {
        assert_has(&run(&mut apply(&lab, &one)).await.failure(), &["failed with exit code 128", "--reset"]);
    }
    assert_eq!(["top", "app/.env"].map(|name| file(&lab, name).unwrap()), ["b", "a"]);
    lab.upstream.github().create("acme/app", "").await;
    lab.cli(&["space", "setup", "one", "--reset"]).await.success();
    run(&mut apply(&lab, &one)).await.failure();
    assert_eq!(state(&lab).await, "failed 7");
}

#[tokio::test]
async fn secret_files_are_rewritten_and_dropped_ones_go_unless_edited() {
    let (lab, one) = start(files(&[("kept", "1"), ("a/dropped", "2"), ("edited", "3"), ("b", "4")])).await;
    run(&mut apply(&lab, &one)).await.success();
    assert_eq!(fs::metadata(lab.path("work space/a/dropped")).unwrap().permissions().mode() & 0o777, 0o600);
    one.sh("cd 'work space'; echo mine | tee kept edited; chmod 644 kept").await.success();
    lab.save(files(&[("kept", "1"), ("a", "5"), ("b/c", "6")])).await;
    run(&mut apply(&lab, &one)).await.success();
    assert_eq!(["kept", "edited", "a", "b/c"].map(|name| file(&lab, name).unwrap()), ["1", "mine\n", "5", "6"]);
    assert_eq!(fs::metadata(lab.path("work space/kept")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn nothing_is_written_or_deleted_through_a_link() {
    let (lab, one) = start(files(&[("gone/file", "outside")])).await;
    run(&mut apply(&lab, &one)).await.success();
    one.sh("mv 'work space/gone' out").await.success();
    for (target, link) in [("out", "gone"), ("out", "folder"), ("out/file", "link")] {
        symlink(lab.path(target), lab.path("work space").join(link)).unwrap();
    }
    lab.save(files(&[("folder/file", "1"), ("link", "2")])).await;
    assert_has(&run(&mut apply(&lab, &one)).await.failure(), &["folder is a symbolic link"]);
    assert_eq!([file(&lab, "../out/file").unwrap(), file(&lab, "link").unwrap()], ["outside", "2"]);
}

#[tokio::test]
async fn a_write_that_fails_or_a_gateway_that_is_gone_leaves_earlier_files_whole() {
    let (mut lab, one) = start(files(&[("file", "old")])).await;
    run(&mut apply(&lab, &one)).await.success();
    lab.save(files(&[("file", &"n".repeat(60_000))])).await;
    // Past this limit a write fails, as on a full disk.
    let limited =
        format!("trap '' XFSZ; ulimit -f 40; exec {} apply --workspace 'work space'", env!("CARGO_BIN_EXE_moatgate"));
    assert_has(&one.sh(&limited).await.failure(), &["cannot write", "work space/file: File too large"]);
    lab.kill().await;
    let error = run(&mut apply(&lab, &one)).await.failure();
    assert!(error.contains("cannot reach the gateway") && !error.contains(&one["HTTPS_PROXY"]), "{error}");
    assert_eq!((file(&lab, "file").unwrap(), fs::read_dir(lab.path("work space")).unwrap().count()), ("old".into(), 2));
}

#[tokio::test]
async fn the_deadline_ends_the_whole_process_group() {
    let (lab, one) =
        start(json!({"setup_script": "(trap '' TERM; exec sleep 100) & echo $! >pid; seq 50000; wait"})).await;
    let _unread = apply(&lab, &one).args(["--timeout", "2s"]).stdout(Stdio::piped()).spawn().unwrap();
    eventually("it times out", async || state(&lab).await == "failed 124").await;
    let stat = format!("/proc/{}/stat", file(&lab, "pid").unwrap().trim());
    eventually("its child is dead", async || !fs::read_to_string(&stat).is_ok_and(|text| !text.contains(") Z "))).await;
}

#[tokio::test]
async fn the_first_mebibyte_of_output_is_kept_encrypted() {
    let (lab, one) = start(json!({"setup_script": "echo first-line; printf '\\0\\377'; seq 400000; sleep 3 &"})).await;
    run(&mut apply(&lab, &one)).await.success();
    let output = async |query| lab.read(&format!("{SETUP}{query}")).await["output"].as_str().unwrap().to_owned();
    let (end, all) = (output("").await, output("?full=true").await);
    assert_eq!(
        (end.len(), all.chars().count(), all.starts_with("first-line\n\0\u{fffd}1\n"), all.ends_with(&end)),
        (64 << 10, 1 << 20, true, true)
    );
    one.sh("! grep -rq 165000 state").await.success();
}

#[tokio::test]
async fn once_holds_for_applies_at_the_same_time_and_across_a_restart_of_the_gateway() {
    let (mut lab, one) = start(json!({"setup_script": WAITING})).await;
    let mut first = background(&mut apply(&lab, &one));
    until_it_has_printed(&lab).await;
    let mut second = background(&mut apply(&lab, &one));
    let elsewhere = run(lab.moatgate().args(["apply", "--proxy", &one["HTTPS_PROXY"], "--workspace", "other"])).await;
    assert_has(&elsewhere.stderr, &["running in another workspace"]);
    lab.api("DELETE", SETUP, Value::Null).await.problem(409, "is running");
    lab.restart().await;
    fs::write(lab.path("go"), "").unwrap();
    assert!(soon(first.wait()).await.unwrap().success() && soon(second.wait()).await.unwrap().success());
    assert_eq!(lab.read(SETUP).await, json!({"state": "ok", "exit_code": 0, "output": "early\nlate\n"}));
    assert_eq!((file(&lab, "runs").unwrap(), lab.path("other/runs").exists()), ("ran\n".into(), false));
}

#[tokio::test]
async fn a_run_that_is_stopped_or_killed_counts_as_interrupted_and_is_not_repeated() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (lab, one) = start(json!({"setup_script": WAITING.replace("test -e ../go", "! kill -0 $PPID 2>&-")})).await;
        let mut running = background(&mut apply(&lab, &one));
        until_it_has_printed(&lab).await;
        kill_process(Pid::from_raw(running.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
        assert!(!soon(running.wait()).await.unwrap().success());
        assert_has(&run(&mut apply(&lab, &one)).await.failure(), &["was interrupted"]);
        assert_eq!((state(&lab).await, file(&lab, "runs").unwrap()), ("interrupted null".into(), "ran\n".into()));

        lab.ask("DELETE", "/spaces/one", Value::Null).await;
        lab.new_space("one", "web").await;
        assert_eq!(state(&lab).await, "queued null");
    }
}

#[tokio::test]
async fn a_reset_does_not_start_a_second_run_beside_one_that_outlived_its_apply() {
    let (lab, one) =
        start(json!({"setup_script": WAITING.replace("test -e ../go", "test -e ../go -o ! -e runs")})).await;
    let mut running = background(&mut apply(&lab, &one));
    until_it_has_printed(&lab).await;
    running.kill().await.unwrap();
    run(&mut apply(&lab, &one)).await.failure();
    lab.ask("DELETE", SETUP, Value::Null).await;
    assert_has(&run(&mut apply(&lab, &one)).await.failure(), &["still running here"]);
    fs::write(lab.path("go"), "").unwrap();
    eventually("it runs again", async || run(&mut apply(&lab, &one)).await.code == Some(0)).await;
    assert_eq!(file(&lab, "runs").unwrap(), "ran\nran\n");
}

#[tokio::test]
async fn a_declared_space_that_changes_teams_leaves_its_set_up_behind() {
    let mut lab = Lab::start_with(|lab| lab.set(&format!("{BASE}/repositories"), json!([]))).await;
    lab.change(&format!("{BASE}/setup_script"), json!("echo private")).await;
    run(&mut apply(&lab, &lab.space("dev").await)).await.success();
    lab.set("teams/other", json!({}));
    lab.change("spaces/dev", json!({"team": "other"})).await;
    assert_eq!(lab.read("/spaces/dev/setup").await["output"], "");
}

#[tokio::test]
async fn watch_applies_upgrades_and_catches_up_after_an_outage() {
    let (mut lab, one) = start(files(&[("file", "1")])).await;
    let _watching = background(apply(&lab, &one).arg("--watch"));
    for text in ["1", "2", "3"] {
        if text == "3" {
            lab.restart().await;
        }
        lab.save(files(&[("file", text)])).await;
        eventually("the file follows", async || file(&lab, "file").as_deref() == Some(text)).await;
    }
    lab.save(json!({"setup_script": "touch ran"})).await;
    eventually("the set-up runs", async || state(&lab).await == "ok 0").await;
}

#[tokio::test]
async fn a_space_known_by_its_address_needs_no_password_and_keeps_its_own_way_to_the_gateway() {
    let (mut lab, one) = start(json!({})).await;
    lab.change("proxy/advertise", json!("http://unreachable.test:1")).await;
    let mut command = lab.moatgate();
    command.args(["apply", "--proxy", &format!("http://{}", one.proxy), "--workspace", "work space"]);
    assert_has(&run(&mut command).await.failure(), &["credentials are missing or wrong"]);
    lab.ask("PATCH", "/spaces/one", json!({"addresses": ["127.0.0.1"]})).await;
    run(&mut command).await.success();
    assert_has(&file(&lab, ".moatgate/env").unwrap(), &[&one["HTTPS_PROXY"], &one["OPENAI_BASE_URL"]]);
}

#[tokio::test]
async fn watch_runs_the_setup_again_after_a_reset_and_takes_up_new_credentials() {
    let (lab, one) = start(json!({"setup_script": "echo ran >>runs"})).await;
    let watching = background(apply(&lab, &one).arg("--watch"));
    eventually("the set-up runs", async || state(&lab).await == "ok 0").await;
    lab.ask("DELETE", SETUP, Value::Null).await;
    eventually("it runs again", async || file(&lab, "runs").as_deref() == Some("ran\nran\n")).await;

    lab.ask("POST", "/spaces/one/rotate", Value::Null).await;
    let url = lab.space("one").await["HTTPS_PROXY"].clone();
    fs::write(lab.path("work space/.moatgate/proxy-url"), format!("{url}\n")).unwrap();
    eventually("the variables follow", async || file(&lab, ".moatgate/env").unwrap().contains(&url)).await;

    drop(watching);
    fs::remove_file(lab.path("work space/.moatgate/env")).unwrap();
    let _with_the_old_url = background(apply(&lab, &one).arg("--watch"));
    eventually("a restart takes them up too", async || file(&lab, ".moatgate/env").is_some()).await;
}

#[tokio::test]
async fn a_long_log_keeps_its_start_and_its_end() {
    let (lab, one) = start(json!({"setup_script": "echo first; yes | head -c 20000000; sleep 0.6; echo last"})).await;
    assert!(soon(background(&mut apply(&lab, &one)).wait()).await.unwrap().success());
    let log = file(&lab, ".moatgate/setup.log").unwrap();
    assert!(log.len() <= 8 << 20 && log.starts_with("first\n") && log.ends_with("last\n") && log.contains("left out"));
}
