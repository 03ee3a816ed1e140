//! The store in PostgreSQL, which several gateways can share.

use std::{net::IpAddr, str::FromStr, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use sqlx::{
    ConnectOptions, Connection,
    any::AnyPoolOptions,
    postgres::{PgConnectOptions, PgListener, PgSslMode},
};
use tokio::{sync::Notify, time::timeout};
use url::Url;

use super::{Store, transaction::without_cause_chain};
use crate::{credentials::MasterKey, model::Secret};

pub(super) const CHANNEL: &str = "moatgate";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

impl Store {
    pub(crate) async fn in_postgres(url: &Secret, master: Arc<MasterKey>) -> Result<Self> {
        let (url, options) = with_safe_tls(url)?;
        let label = format!("in PostgreSQL at {}:{}", options.get_host(), options.get_port());
        // The first connection bypasses the pool, which would retry until its time-out and then hide the cause.
        let first = timeout(CONNECT_TIMEOUT, options.connect()).await.map_err(|_| anyhow!("connecting timed out"));
        first
            .and_then(|first| first.map_err(without_cause_chain))
            .with_context(|| format!("cannot open the store {label}"))?
            .close()
            .await?;
        sqlx::any::install_default_drivers();
        let pool = |size| {
            AnyPoolOptions::new().max_connections(size).acquire_timeout(CONNECT_TIMEOUT).connect_lazy(url.expose())
        };
        Ok(Self { writers: pool(2)?, readers: pool(6)?, master, label, postgres_url: Some(url) })
    }

    /// Notifies whenever any gateway has committed a change, as long as the connection holds. It never returns.
    pub(crate) async fn listen(&self, changed: &Notify) {
        let Some(url) = &self.postgres_url else { return std::future::pending().await };
        loop {
            let listening = async {
                let mut listener = PgListener::connect(url.expose()).await?;
                // Left to itself, the driver connects again at once, however often that fails.
                listener.eager_reconnect(false);
                listener.listen(CHANNEL).await?;
                changed.notify_one();
                while listener.try_recv().await?.is_some() {
                    changed.notify_one();
                }
                Ok::<_, sqlx::Error>(())
            };
            if let Err(error) = listening.await {
                tracing::debug!(%error, "cannot listen for changes");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

/// Parses the URL and picks a safe TLS mode, because the driver's default accepts any certificate, or none.
fn with_safe_tls(url: &Secret) -> Result<(Secret, PgConnectOptions)> {
    let text = url.expose();
    let is_postgres = ["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme));
    // The parser's own error could quote the password.
    let options = PgConnectOptions::from_str(text).ok().filter(|_| is_postgres);
    let options = options.context("store: expected a URL such as postgres://USER:PASSWORD@HOST/DATABASE")?;
    // The driver's own URL has every setting that it will use, those from `PG…` variables too.
    let hostaddr =
        options.to_url_lossy().query_pairs().find(|(name, _)| name == "hostaddr").map(|(_, value)| value.into_owned());
    let is_local = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    };
    let has_socket = options.get_socket().is_some() || options.get_host().starts_with('/');
    let stays_here = hostaddr.map_or(has_socket || is_local(options.get_host()), |address| is_local(&address));
    let mut parsed = Url::parse(text).ok().context("store: expected a URL")?;
    if stays_here || parsed.query_pairs().any(|(name, _)| name == "sslmode" || name == "ssl-mode") {
        return Ok((url.clone(), options));
    }
    parsed.query_pairs_mut().append_pair("sslmode", "verify-full");
    Ok((Secret::new(parsed.as_str()), options.ssl_mode(PgSslMode::VerifyFull)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_machine_is_verified_unless_the_url_says_otherwise() {
        for (url, expected) in [
            ("postgres://db.test/a", "VerifyFull"),
            ("postgresql://db.test/a?application_name=b", "VerifyFull"),
            ("postgres://db.test/a?sslmode=disable", "Disable"),
            ("postgres://127.0.0.1/a", "Prefer"),
            ("postgres:///a?host=/run/postgresql", "Prefer"),
            ("postgres://localhost/a?hostaddr=192.0.2.1", "VerifyFull"),
            ("postgres:///a?host=/run/postgresql&host%61ddr=192.0.2.1", "VerifyFull"),
            ("postgres://localhost/a?host=db.test", "VerifyFull"),
            ("postgres://u:sslmode=@db.test/a?application_name=sslmode=#sslmode=", "VerifyFull"),
        ] {
            assert_eq!(
                format!(
                    "{:?}",
                    PgConnectOptions::from_str(with_safe_tls(&Secret::new(url)).unwrap().0.expose())
                        .unwrap()
                        .get_ssl_mode()
                ),
                expected
            );
        }
        assert!(!with_safe_tls(&Secret::new("mysql://a:hunter2@b")).unwrap_err().to_string().contains("hunter2"));
    }
}
