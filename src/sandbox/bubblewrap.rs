//! Starting bubblewrap, and saying why it could not make the sandbox.

use std::{fs, os::unix::fs::MetadataExt, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Error, Result, anyhow};
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
    time::timeout,
};

use super::{channel::INIT, mounts::Mounts, paths::Writable, programs};

const ISOLATION: [&str; 11] = [
    "--unshare-all",
    // `--unshare-all` only tries this one.
    "--unshare-user",
    "--cap-drop",
    "ALL",
    "--die-with-parent",
    "--new-session",
    "--as-pid-1",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
];

/// `init` mounts with the first, and with the second takes both from the command for good.
const FOR_INIT: [&str; 4] = ["--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP"];

pub(super) fn start(mounts: &Mounts, writable: &Writable, working_folder: &Path) -> Result<Child> {
    let program = programs::find_trusted("bwrap", writable).context(
        "--isolate needs bubblewrap, and there is no bwrap on PATH. Install it, as with `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`",
    )?;
    // A descriptor that the shell left open could be a way out.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let mut command = Command::new(&program);
    command.args(mounts.to_arguments()?).args(ISOLATION).args(["--remount-ro", "/"]);
    // A setuid bubblewrap refuses to give capabilities.
    if program.metadata().is_ok_and(|program| program.mode() & libc::S_ISUID == 0) {
        command.args(FOR_INIT);
    }
    command.arg("--chdir").arg(working_folder).arg(INIT);
    // In a group of its own, it does not get the terminal's Ctrl-C, which would end it before the command.
    command.env_clear().process_group(0).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    command.spawn().with_context(|| format!("cannot run {}", program.display()))
}

pub(super) async fn why_it_ended(bubblewrap: &mut Child) -> Error {
    let mut said = String::new();
    if let Some(errors) = &mut bubblewrap.stderr {
        let _ = timeout(Duration::from_secs(2), errors.read_to_string(&mut said)).await;
    }
    let setting =
        |name: &str| fs::read_to_string(Path::new("/proc/sys").join(name)).unwrap_or_default().trim().to_owned();
    let is_in_container = ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists());
    let failure = format!("cannot set up the sandbox, so the command was not started: {}", said.trim());
    if !said.starts_with("bwrap:") {
        return anyhow!(failure);
    }
    anyhow!("{failure}\n{}", remedy(&said, setting, is_in_container))
}

fn remedy(said: &str, setting: impl Fn(&str) -> String, is_in_container: bool) -> &'static str {
    let is_about_namespaces =
        ["namespace", "uid map", "loopback", "mount proc", "not permitted"].iter().any(|words| said.contains(words));
    if !is_about_namespaces {
        "See that the paths in this message exist and can be read, and that bubblewrap is 0.4 or later."
    } else if setting("user/max_user_namespaces") == "0" {
        "User namespaces are off. Turn them on with `sudo sysctl user.max_user_namespaces=15000`."
    } else if setting("kernel/unprivileged_userns_clone") == "0" {
        "User namespaces are only for root here. Allow them with `sudo sysctl kernel.unprivileged_userns_clone=1`."
    } else if is_in_container {
        "This is a container, which forbids user namespaces. Run on the host, or make the container itself the space, with the gateway as its only way out."
    } else if setting("kernel/apparmor_restrict_unprivileged_userns") == "1" {
        "AppArmor keeps user namespaces from bwrap. Give it a profile with `userns,` such as bwrap-userns-restrict from the apparmor-profiles package, \
         or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
    } else {
        "This system forbids user namespaces, as a container or a security module can. Allow them for bwrap, or run on a host that does."
    }
}

#[cfg(test)]
mod tests {
    use super::remedy;

    #[test]
    fn each_known_cause_has_its_remedy() {
        let said = "bwrap: setting up uid map: Permission denied";
        for (name, value, is_in_container, words) in [
            ("user/max_user_namespaces", "0", true, "max_user_namespaces=15000"),
            ("kernel/unprivileged_userns_clone", "0", false, "userns_clone=1"),
            ("kernel/apparmor_restrict_unprivileged_userns", "1", false, "AppArmor"),
            ("kernel/apparmor_restrict_unprivileged_userns", "1", true, "container"),
        ] {
            let setting = |asked: &str| if asked == name { value.to_owned() } else { String::new() };
            assert!(remedy(said, setting, is_in_container).contains(words), "{name}");
            assert!(remedy("bwrap: Can't find source path /a", setting, is_in_container).contains("paths"));
        }
    }
}
