//! Real clients under `run --isolate`.

use std::{fs, os::unix::fs::symlink, path::Path};

use crate::{clients::installed, lab::*};

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn git_clones_commits_under_the_persons_name_and_pushes() {
    let laptop = Laptop::new().await;
    laptop.lab.upstream.github().create("acme/app", "").await;
    laptop.write(
        ".gitconfig",
        "[user]\nname = Ada \\\"L\\\" King\nemail = ada@example.test\n[github]\ntoken = a-private-token\n",
    );
    laptop.write(".config/git/ignore", "notes\n");
    assert_eq!(laptop.inside(&[], "git clone -q git@github.com:acme/app.git .").await.stderr, "");
    let script = "git switch -qc work; echo more >>README; git commit -qam more; git push -q origin work
        git log -1 --format='%an <%ae>'; touch notes; git status -s; git config --list | grep private";
    assert_eq!(laptop.inside(&[], script).await.stdout, "Ada \"L\" King <ada@example.test>\n");
    assert_has(&laptop.lab.upstream.github().refs("acme/app").await, &["refs/heads/work"]);
}

#[tokio::test]
#[ignore = "needs bubblewrap and the client tier"]
async fn sdks_for_python_and_node_work_from_wherever_they_are_installed() {
    let laptop = Laptop::new().await;
    laptop.lab.serve_models(None);
    for name in ["stream_reply.py", "stream_reply.cjs"] {
        fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients").join(name), laptop.work.join(name))
            .unwrap();
    }
    // A link in the home folder is how pipx, uv and version managers install a program.
    fs::create_dir_all(laptop.home.join(".local/bin")).unwrap();
    for name in ["python3", "node"] {
        symlink(installed("bin").join(name), laptop.home.join(".local/bin").join(name)).unwrap();
    }
    let modules = installed("node/node_modules").display().to_string();
    for folder in [installed("bin"), laptop.home.join(".local/bin")] {
        for words in [["python3", "stream_reply.py", "anthropic"], ["node", "stream_reply.cjs", "anthropic"]] {
            let mut command = laptop.isolate(&["--read", &modules, "--env", "NODE_PATH"]);
            command.env("PATH", format!("{}:/usr/bin:/bin", folder.display())).env("NODE_PATH", &modules);
            assert_has(&run(command.args(words)).await.success(), &[ANSWER]);
            assert_has(&laptop.lab.upstream.last().everything(), &[&laptop.lab.real["anthropic"]]);
        }
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and the client tier"]
async fn a_virtual_environment_in_the_project_works() {
    let laptop = Laptop::new().await;
    laptop.outside(&format!("{} -m venv --without-pip .venv", installed("bin/python3").display())).await;
    let program =
        "import sys, urllib.request; print(sys.prefix, urllib.request.urlopen('https://a.example.test').status)";
    let mut command = laptop.isolate(&[]);
    command.env("PATH", format!("{}/.venv/bin:/usr/bin:/bin", laptop.work.display())).args(["python", "-c", program]);
    assert_eq!(run(&mut command).await.success(), format!("{}/.venv 200\n", laptop.work.display()));
}
