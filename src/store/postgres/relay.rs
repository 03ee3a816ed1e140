//! The way to the database. The driver connects to a socket of this process's, and this file does the dialling and TLS.
//!
//! The driver's own TLS trusts every public CA beside the one that `sslrootcert` names. And it always sends
//! `extra_float_digits`, for which PgBouncer refuses the connection.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use sqlx::{ConnectOptions, postgres::PgConnectOptions};
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional_with_sizes},
    net::{TcpStream, UnixListener, UnixStream},
    time::timeout,
};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::url::{Database, Tls};
use crate::{
    model::Secret,
    net::sockets::ACCEPT_BACKOFF,
    system::files,
    tls::{self, Check, Roots},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const BUFFER: usize = 32 << 10;
const ASK_FOR_TLS: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
const UNWANTED: &[u8] = b"\0extra_float_digits\x002";

pub(in crate::store) struct Relay {
    /// For the driver.
    pub(in crate::store) url: Secret,
    _accepting: AbortOnDropHandle<()>,
    _folder: TempDir,
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

impl Relay {
    pub(super) fn start(database: Database) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("moatgate-").tempdir().context("cannot make a temporary folder")?;
        let (_open, path) = files::short_socket_path(folder.path(), &format!(".s.PGSQL.{}", database.port))?;
        let (listener, url) = (UnixListener::bind(path)?, url_for_driver(&database, folder.path())?);
        let database = Arc::new(database);
        let accepting = tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    // Whoever gets through has this process's certificate, or at a socket its user's name.
                    Ok((driver, _)) if is_this_process(&driver) => drop(tokio::spawn(relay(driver, database.clone()))),
                    _ => tokio::time::sleep(ACCEPT_BACKOFF).await,
                }
            }
        });
        Ok(Self { url, _accepting: AbortOnDropHandle::new(accepting), _folder: folder })
    }
}

fn is_this_process(peer: &UnixStream) -> bool {
    peer.peer_cred().is_ok_and(|peer| peer.pid() == Some(std::process::id().cast_signed()))
}

fn url_for_driver(database: &Database, folder: &Path) -> Result<Secret> {
    let with_host = |host: &str| -> Result<Url> {
        let mut url = Url::parse("postgres:///?sslmode=disable")?;
        let login = database.login.iter().map(|(name, value)| (name, value.expose()));
        let port = database.port.to_string();
        url.query_pairs_mut().append_pair("host", host).append_pair("port", &port).extend_pairs(login);
        Ok(url)
    };
    let mut url = with_host(&folder.to_string_lossy())?;
    // The driver looks in ~/.pgpass by the host's name, which it does not get.
    if !database.login.iter().any(|(name, _)| *name == "password") {
        let host =
            if database.host.starts_with('/') || database.host.contains(':') { "localhost" } else { &database.host };
        let found =
            PgConnectOptions::from_url(&with_host(host)?).ok().context("the URL's host is invalid")?.to_url_lossy();
        let password = found.password().map(|text| percent_encoding::percent_decode_str(text).decode_utf8_lossy());
        url.query_pairs_mut().extend_pairs(password.map(|password| ("password", password)));
    }
    Ok(Secret::new(url.as_str()))
}

async fn relay(mut driver: UnixStream, database: Arc<Database>) -> std::io::Result<()> {
    let mut startup = vec![0; driver.read_u32().await?.saturating_sub(4) as usize];
    driver.read_exact(&mut startup).await?;
    if let Some(start) = memchr::memmem::find(&startup, UNWANTED) {
        startup.drain(start..start + UNWANTED.len());
    }
    match timeout(CONNECT_TIMEOUT, dial(&database)).await.unwrap_or(Err(anyhow!("connecting timed out"))) {
        Ok(mut server) => {
            server.write_all(&with_length(&startup)).await?;
            copy_bidirectional_with_sizes(&mut driver, &mut server, BUFFER, BUFFER).await.map(drop)
        }
        // The driver reports it as the server's own error.
        Err(error) => {
            let fields = format!("SFATAL\0VFATAL\0C08001\0M{error:#}\0\0");
            driver.write_all(&[b"E", &*with_length(fields.as_bytes())].concat()).await
        }
    }
}

fn with_length(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32 + 4).to_be_bytes(), message].concat()
}

async fn dial(Database { host, address, port, tls, .. }: &Database) -> Result<Box<dyn Stream>> {
    let mut tcp = match address {
        Some(address) => TcpStream::connect((*address, *port)).await?,
        None if host.starts_with('/') => {
            return Ok(Box::new(UnixStream::connect(format!("{host}/.s.PGSQL.{port}")).await?));
        }
        None => TcpStream::connect((&**host, *port)).await?,
    };
    tcp.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Box::new(tcp)) };
    tcp.write_all(&ASK_FOR_TLS).await?;
    match tcp.read_u8().await? {
        b'S' => {}
        b'N' if !tls.is_required => return Ok(Box::new(tcp)),
        _ => bail!("the server does not offer TLS. On a network that you trust, set sslmode=disable"),
    }
    let name = ServerName::try_from(host.clone()).context("the host has no name that a certificate could have")?;
    let connected = connector(tls)?.connect(name, tcp).await;
    Ok(Box::new(connected.context("TLS failed; sslrootcert names a private CA")?))
}

/// The files are read for each connection, so that they can be renewed.
fn connector(Tls { check, roots: file, identity, .. }: &Tls) -> Result<TlsConnector> {
    let mut roots =
        if file.is_none() && *check != Check::AnyCertificate { Roots::of_system() } else { Roots::default() };
    if let Some(file) = file {
        roots.add_file(file)?;
        roots.keep_whole_chains();
        ensure!(!roots.is_empty(), "sslrootcert has no root certificate that is valid now");
    }
    let mut config = roots.config(*check);
    if let Some([certificate, key]) = identity {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(files::read(certificate)?.as_bytes()).flatten().collect();
        ensure!(!chain.is_empty(), "sslcert holds no PEM certificate");
        let key =
            PrivateKeyDer::from_pem_slice(files::read(key)?.as_bytes()).ok().context("sslkey holds no PEM key")?;
        config.client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(CertifiedKey::from_der(chain, key, &tls::provider())?));
    }
    Ok(Arc::new(config).into())
}
