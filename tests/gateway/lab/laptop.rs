//! A person's machine, for `run --isolate`: a home folder, a project in it, and a terminal.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tokio::process::Command;

use super::{Lab, Ran, clean_command, eventually, run};

pub(crate) struct Laptop {
    pub(crate) lab: Lab,
    pub(crate) home: PathBuf,
    pub(crate) work: PathBuf,
}

impl Laptop {
    pub(crate) async fn new() -> Self {
        Self::of(Lab::prepare().await)
    }

    pub(crate) fn of(lab: Lab) -> Self {
        let (home, work) = (lab.path("home"), lab.path("home/work"));
        fs::create_dir_all(&work).unwrap();
        lab.write_config();
        Self { lab, home, work }
    }

    /// Makes a file under the home folder, which can be run.
    pub(crate) fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    /// `moatgate run --isolate` in the project, up to and with `--`.
    pub(crate) fn isolate(&self, flags: &[&str]) -> Command {
        let mut command = self.lab.moatgate();
        command.env("HOME", &self.home).current_dir(&self.work);
        command.args(["run", "--isolate", "-c"]).arg(self.lab.path("moatgate.toml")).args(flags).arg("--");
        command
    }

    pub(crate) async fn inside(&self, flags: &[&str], script: &str) -> Ran {
        let ran = run(self.isolate(flags).args(["bash", "-c", script])).await;
        self.lab.assert_no_key(&format!("{}{}", ran.stdout, ran.stderr));
        ran
    }

    /// Runs a script as the person, in the project.
    pub(crate) async fn outside(&self, script: &str) -> String {
        run(clean_command("bash", &self.home).current_dir(&self.work).args(["-ec", script])).await.success()
    }

    /// In the script, `isolate` is the command up to `--`.
    pub(crate) async fn terminal(&self, script: &str) -> Terminal {
        let (program, config) = (self.lab.moatgate().as_std().get_program().to_owned(), self.lab.path("moatgate.toml"));
        let script = format!(
            "cd work; isolate() {{ {} run --isolate -c {} -- \"$@\"; }}\n{script}\nsleep 60",
            program.display(),
            config.display()
        );
        let terminal = Terminal(self.home.clone());
        let script = format!("bash {}", self.write("typed", &script).display());
        terminal.tmux(&["new-session", "-d", "-x", "100", "-y", "40", &script]).await;
        terminal
    }
}

pub(crate) struct Terminal(PathBuf);

impl Terminal {
    pub(crate) async fn tmux(&self, arguments: &[&str]) -> String {
        run(tmux_in(&self.0).args(arguments)).await.success()
    }

    /// Waits for these words, and returns the screen.
    pub(crate) async fn showing(&self, words: &str) -> String {
        let screen = async || self.tmux(&["capture-pane", "-p"]).await;
        eventually(&format!("the terminal shows {words:?}"), async || screen().await.contains(words)).await;
        screen().await
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = tmux_in(&self.0).into_std().arg("kill-server").output();
    }
}

fn tmux_in(home: &Path) -> Command {
    let mut tmux = clean_command("tmux", home);
    tmux.arg("-S").arg(home.join("tmux"));
    tmux
}
