//! `run --isolate`: the command's variables, and its one way out.

use std::{collections::BTreeMap, env, ffi::OsString, process::ExitStatus, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsConnector;

use super::gateways::Provision;
use crate::{
    cli::{location::TOKEN_VARIABLE, output::tell},
    config::Config,
    model::{INTERNAL_HOST, Target, VariableName},
    sandbox::{CA_BUNDLE, PROXY_PORT, Sandbox},
    services::{PROXY_CA_VARIABLE, repoint_ca_variables},
    sockets::ACCEPT_BACKOFF,
    tls::Roots,
};

/// With every `LC_` variable.
const HARMLESS: [&str; 13] = [
    "PATH",
    "TERM",
    "COLORTERM",
    "TERM_PROGRAM",
    "LANG",
    "LANGUAGE",
    "TZ",
    "USER",
    "LOGNAME",
    "SHELL",
    "NO_COLOR",
    "EDITOR",
    "PAGER",
];
const BUFFER: usize = 32 << 10;
/// Each takes four descriptors with a private gateway, of the 1,024 that a shell usually allows. More wait.
const MOST_CONNECTIONS: usize = 200;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

type Variables = Vec<(OsString, OsString)>;

/// What the command gets of the shell's variables. `config` knows the real keys, which it never gets.
pub(super) fn inherited(asked: &[VariableName], config: Option<&Config>) -> Result<Variables> {
    let is_harmless =
        |name: &OsString| name.to_str().is_some_and(|name| HARMLESS.contains(&name) || name.starts_with("LC_"));
    let has_key = |value: &OsString| {
        config.is_some_and(|config| config.teams.values().any(|team| team.has_key_in(&value.to_string_lossy())))
    };
    let mut variables: Variables =
        env::vars_os().filter(|(name, value)| is_harmless(name) && !has_key(value)).collect();
    for name in asked {
        let value = env::var_os(&**name).with_context(|| format!("--env {name}: this variable is not set"))?;
        let is_gateways =
            **name == *TOKEN_VARIABLE || config.is_some_and(|config| config.sources.variables.contains(name));
        ensure!(
            !is_gateways && !has_key(&value),
            "--env {name}: it holds one of the gateway's secrets. The command gets a placeholder for each key"
        );
        variables.push((name.to_string().into(), value));
    }
    Ok(variables)
}

pub(super) async fn run(
    mut sandbox: Sandbox,
    command: Vec<OsString>,
    mut variables: Variables,
    provision: Provision,
) -> Result<ExitStatus> {
    let Provision { variables: mut of_space, ca_bundle, .. } = provision;
    let proxy = Arc::new(Proxy::of(&of_space, &ca_bundle)?);
    let unreachable = || {
        format!(
            "cannot reach the gateway's proxy at {}; its operator sets that address as proxy.advertise",
            proxy.target
        )
    };
    drop(proxy.connect().await.with_context(unreachable)?);
    proxy.repoint(&mut of_space);
    variables.extend(of_space.into_iter().map(|(name, value)| (name.into(), value.into())));
    if let Some(hint) = &sandbox.hint {
        tell(format!("moatgate: {hint}"));
    }
    let status =
        sandbox.run(command, variables, &ca_bundle, |listener| drop(tokio::spawn(relay(listener, proxy)))).await;
    for note in sandbox.finish().await {
        tell(format!("moatgate: {note}"));
    }
    status
}

/// The gateway's proxy listener, as this machine reaches it.
struct Proxy {
    target: Target,
    tls: Option<TlsConnector>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Proxy {
    fn of(variables: &BTreeMap<String, String>, ca_bundle: &str) -> Result<Self> {
        let url =
            variables.get("HTTPS_PROXY").and_then(|url| Some((url.split_once("://")?.0, url.rsplit_once('@')?.1)));
        let (scheme, address) = url.context("the space has no proxy")?;
        let target = Target::of_url(&format!("{scheme}://{address}").parse()?)
            .map_err(|why| anyhow!("the space's proxy: {why}"))?;
        let tls = target
            .tls
            .then(|| Roots::of_pem(ca_bundle))
            .transpose()?
            .map(|roots| Arc::new(roots.client_config()).into());
        Ok(Self { target, tls })
    }

    async fn connect(&self) -> Result<Box<dyn Stream>> {
        let host = self.target.host().bare();
        let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect((&*host, self.target.endpoint.port))).await??;
        stream.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Box::new(stream)) };
        Ok(Box::new(timeout(CONNECT_TIMEOUT, tls.connect(ServerName::try_from(host)?, stream)).await??))
    }

    /// Inside, the proxy is on loopback and without TLS, and the bundle is the sandbox's own copy.
    fn repoint(&self, variables: &mut BTreeMap<String, String>) {
        let (inside, base_url) = (format!("127.0.0.1:{PROXY_PORT}"), format!("{}/", self.target));
        let proxy_url = variables.get("HTTPS_PROXY").cloned().unwrap_or_default();
        let login =
            proxy_url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')).map_or("", |(login, _)| login);
        for (name, value) in variables.iter_mut() {
            if *value == proxy_url {
                *value = format!("http://{login}@{inside}");
            } else if let Some(path) = value.strip_prefix(&base_url) {
                *value = format!("http://{inside}/{path}");
            } else if name.eq_ignore_ascii_case("NO_PROXY") {
                "localhost,127.0.0.1,::1".clone_into(value);
            } else if name == "MOATBOX_API" {
                *value = format!("http://{INTERNAL_HOST}");
            }
        }
        variables.remove(PROXY_CA_VARIABLE);
        repoint_ca_variables(variables, CA_BUNDLE);
    }
}

/// Whatever the sandbox sends goes to the proxy, so there is no address for it to choose.
async fn relay(listener: TcpListener, proxy: Arc<Proxy>) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((mut inside, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        let proxy = proxy.clone();
        tokio::spawn(async move {
            let _slot = slot;
            inside.set_nodelay(true)?;
            anyhow::Ok(copy_bidirectional_with_sizes(&mut inside, &mut proxy.connect().await?, BUFFER, BUFFER).await?)
        });
    }
}
