//! Each proxy with one worker: it ends TLS, swaps the key, verifies the origin and logs to a file.

use std::{fs, net::SocketAddr};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa};
use serde_json::json;

use super::{Client, HOST, KEY, Server, lab::*, pinned};

const PROGRAM: &str = env!("CARGO_BIN_EXE_moatgate");

pub(crate) struct Proxy {
    pub(crate) client: Client,
    pub(crate) pid: u32,
    pub(crate) lab: Option<Lab>,
    _peer: Option<Server>,
}

impl Proxy {
    pub(crate) async fn start(name: &str, origin: SocketAddr, core: usize) -> Self {
        Self::start_with(name, origin, core, |_| {}).await
    }

    /// `name` is a proxy's, or the path of another build of moatgate. `configure` applies only to builds of moatgate.
    pub(crate) async fn start_with(
        name: &str,
        origin: SocketAddr,
        core: usize,
        configure: impl FnOnce(&mut Lab),
    ) -> Self {
        let program = match name {
            "moatgate" => PROGRAM.into(),
            "nginx" | "haproxy" | "squid" => return Self::peer(name, origin, core).await,
            path => fs::canonicalize(path).unwrap().display().to_string(),
        };
        let mut lab = prepare_lab(origin).await;
        configure(&mut lab);
        Self::build_at(&program, lab, &core.to_string()).await
    }

    /// `cores` is one core, or a list as taskset reads it.
    pub(crate) async fn moatgate(lab: Lab, cores: impl ToString) -> Self {
        Self::build_at(PROGRAM, lab, &cores.to_string()).await
    }

    async fn build_at(program: &str, mut lab: Lab, cores: &str) -> Self {
        let mut serve = pinned(cores, program, &lab.path(""));
        serve.args(["serve", "-c", "moatgate.toml"]).env("SSL_CERT_FILE", lab.path("root.pem"));
        lab.serve_by(serve).await;
        Self { client: Client::of(&lab.space("dev").await), pid: lab.pid(), lab: Some(lab), _peer: None }
    }

    async fn peer(name: &str, origin: SocketAddr, core: usize) -> Self {
        let (root, identity) = certificates();
        let template = match name {
            "nginx" => include_str!("nginx.conf"),
            "haproxy" => include_str!("haproxy.cfg"),
            _ => include_str!("squid.conf"),
        };
        let server = Server::start(name, &template.replace("ORIGIN", &origin.to_string()), &identity, core).await;
        let mut client = Client::new(server.address, &root, "placeholder");
        if name == "squid" {
            (client.login, client.port) = (Some(basic("a", "b")), origin.port());
        }
        Self { client, pid: server.process.id().unwrap(), lab: None, _peer: Some(server) }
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

pub(crate) async fn prepare_lab(origin: SocketAddr) -> Lab {
    let mut lab = Lab::prepare().await;
    fs::write(lab.path("openai.secret"), KEY).unwrap();
    lab.set("proxy/workers", json!(1));
    for host in [HOST, "*.example.test"] {
        lab.set(&format!("upstream/connect_to/{host}:443"), json!(origin));
    }
    lab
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
