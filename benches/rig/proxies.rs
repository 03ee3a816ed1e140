//! Each proxy with one worker: it ends TLS, swaps the key, verifies the origin and logs to a file.

use std::{fs, net::SocketAddr, os::unix::fs::PermissionsExt, process::Stdio};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa};
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
};

use super::{Client, HOST, KEY, lab::*};

pub(crate) struct Proxy {
    pub(crate) client: Client,
    pub(crate) pid: u32,
    pub(crate) lab: Option<Lab>,
    _peer: Option<(Child, TempDir)>,
}

impl Proxy {
    pub(crate) async fn start(name: &str, origin: SocketAddr, core: usize) -> Self {
        match name {
            "moatgate" => Self::moatgate(prepare_lab(origin).await, core).await,
            "baseline" => Self::build_at(&baseline().unwrap(), prepare_lab(origin).await, core).await,
            _ => Self::peer(name, origin, core).await,
        }
    }

    pub(crate) async fn moatgate(lab: Lab, core: usize) -> Self {
        Self::build_at(env!("CARGO_BIN_EXE_moatgate"), lab, core).await
    }

    async fn build_at(program: &str, mut lab: Lab, core: usize) -> Self {
        let mut serve = pinned(core, program, &lab.path(""));
        serve.args(["serve", "-c", "moatgate.toml"]).env("SSL_CERT_FILE", lab.path("root.pem"));
        lab.serve_by(serve).await;
        Self { client: Client::of(&lab.space("dev").await), pid: lab.pid(), lab: Some(lab), _peer: None }
    }

    async fn peer(name: &str, origin: SocketAddr, core: usize) -> Self {
        let folder = TempDir::with_prefix("peer-").unwrap();
        // Squid gives up root.
        fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let (root, identity) = certificates();
        let (template, arguments) = match name {
            "nginx" => (include_str!("nginx.conf"), "-e stderr -p FOLDER -c FOLDER/config"),
            "haproxy" => (include_str!("haproxy.cfg"), "-f config"),
            _ => (include_str!("squid.conf"), "-N -n bench -f FOLDER/config"),
        };
        let here = folder.path().display().to_string();
        let values = [
            ("FOLDER", here),
            ("LISTEN", address.to_string()),
            ("ORIGIN", origin.to_string()),
            ("HOST", HOST.into()),
            ("KEY", KEY.into()),
        ];
        let fill = |text: &str| values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value));
        let hosts = format!("127.0.0.1 {HOST}\n");
        for (file, text) in [
            ("config", fill(template)),
            ("identity.pem", identity),
            ("origin.pem", StandIn::root_pem()),
            ("hosts", hosts),
        ] {
            fs::write(folder.path().join(file), text).unwrap();
        }
        let mut command = pinned(core, &format!("/usr/sbin/{name}"), folder.path());
        let log = fs::File::create(folder.path().join("output.log")).unwrap();
        let mut child = command.args(fill(arguments).split(' ')).stdout(log).stderr(Stdio::inherit()).spawn().unwrap();
        eventually("the peer listens", async || {
            assert!(
                child.try_wait().unwrap().is_none(),
                "{name} did not start: apt-get install nginx haproxy squid-openssl"
            );
            TcpStream::connect(address).await.is_ok()
        })
        .await;
        let mut client = Client::new(address, &root, "placeholder");
        if name == "squid" {
            (client.login, client.port) = (Some(basic("a", "b")), origin.port());
        }
        Self { client, pid: child.id().unwrap(), lab: None, _peer: Some((child, folder)) }
    }

    /// The CPU seconds that all of its threads spend meanwhile, in the kernel too.
    pub(crate) async fn cpu_during(&self, work: impl Future) -> f64 {
        let used = || -> f64 {
            let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap();
            let lines = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
            lines.map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
        };
        let before = used();
        work.await;
        // For closing connections and writing the log.
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        used() - before
    }

    pub(crate) fn memory(&self, field: &str) -> u64 {
        memory_of(self.pid, field)
    }
}

/// The path of another build of moatgate, to measure in the same run.
pub(crate) fn baseline() -> Option<String> {
    std::env::var("MOATGATE_BASELINE").ok()
}

pub(crate) async fn prepare_lab(origin: SocketAddr) -> Lab {
    let mut lab = Lab::prepare().await;
    fs::write(lab.path("openai.secret"), KEY).unwrap();
    lab.set("proxy/workers", json!(1));
    for host in [HOST, "*.example.test"] {
        lab.set(&format!("upstream/connect_to/{host}:443"), json!(origin));
    }
    lab
}

fn pinned(core: usize, program: &str, folder: &std::path::Path) -> Command {
    let mut command = clean_command("taskset", folder);
    command.args(["-c", &core.to_string(), program]);
    command
}

/// A root, and a leaf with its chain and key: P-256, like moatgate's.
fn certificates() -> (String, String) {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "peer root");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (root, key) = (CertifiedIssuer::self_signed(params, p256_key()).unwrap(), p256_key());
    let leaf = CertificateParams::new([HOST.to_owned()]).unwrap().signed_by(&key, &root).unwrap();
    (root.pem(), leaf.pem() + &root.pem() + &key.serialize_pem())
}
