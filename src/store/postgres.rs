//! The store in PostgreSQL, which several gateways can share.

use std::{str::FromStr, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use sqlx::{
    ConnectOptions, Connection,
    any::AnyPoolOptions,
    postgres::{PgConnectOptions, PgListener},
};
use tokio::{sync::Notify, time::timeout};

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
                listener.listen(CHANNEL).await?;
                loop {
                    changed.notify_one();
                    listener.try_recv().await?;
                }
            };
            let Err(error): sqlx::Result<std::convert::Infallible> = listening.await;
            tracing::debug!(%error, "cannot listen for changes");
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
    let host = options.get_host().trim_matches(['[', ']']);
    let is_loopback = host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback());
    let is_local = options.get_socket().is_some() || host.starts_with('/') || host == "localhost" || is_loopback;
    if is_local || text.contains("sslmode=") || text.contains("ssl-mode=") {
        return Ok((url.clone(), options));
    }
    with_safe_tls(&Secret::new(format!("{text}{}sslmode=verify-full", if text.contains('?') { '&' } else { '?' })))
        .and_then(|(url, options)| {
            matches!(options.get_ssl_mode(), sqlx::postgres::PgSslMode::VerifyFull)
                .then_some((url, options))
                .context("store: set sslmode in the URL")
        })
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
        ] {
            assert_eq!(format!("{:?}", with_safe_tls(&Secret::new(url)).unwrap().1.get_ssl_mode()), expected);
        }
        assert!(!with_safe_tls(&Secret::new("mysql://a:hunter2@b")).unwrap_err().to_string().contains("hunter2"));
    }
}
