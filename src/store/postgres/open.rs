//! Opening the store in PostgreSQL, and hearing of other gateways' changes.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use sqlx::{Connection, PgConnection, Row, any::AnyPoolOptions, postgres::PgListener, raw_sql};
use tokio::{sync::Notify, time::timeout};

use super::{Relay, url::Database};
use crate::{
    credentials::MasterKey,
    model::Secret,
    store::{Store, transaction::without_cause_chain},
};

pub(in crate::store) const CHANNEL: &str = "moatgate";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A pooler in session mode has few connections to lend.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

impl Store {
    pub(crate) async fn in_postgres(url: &Secret, master: Arc<MasterKey>) -> Result<Self> {
        // Like libpq, `home_dir` asks the user database if the variable is not set.
        let home = || std::env::home_dir()?.into_os_string().into_string().ok();
        let variable = |name: &str| if name == "HOME" { home() } else { std::env::var(name).ok() };
        let database = Database::of(url, variable).context("store")?;
        let label = format!("in PostgreSQL at {}:{}", database.host, database.port);
        let relay = Relay::start(database)?;
        // The first connections bypass the pool, which would retry until its time-out and then hide the cause.
        let checked = timeout(2 * CONNECT_TIMEOUT, check_sessions_are_kept(&relay.url)).await;
        let timed_out = "connecting timed out. Behind a pooler, each gateway needs up to 13 of its connections";
        checked.unwrap_or(Err(anyhow!(timed_out))).with_context(|| format!("cannot open the store {label}"))?;
        sqlx::any::install_default_drivers();
        let options = AnyPoolOptions::new().acquire_timeout(CONNECT_TIMEOUT).idle_timeout(IDLE_TIMEOUT);
        let pool = |size| options.clone().max_connections(size).connect_lazy(relay.url.expose());
        let (writers, readers, follower) = (pool(2)?, pool(5)?, pool(1)?);
        Ok(Self { writers, readers, follower, master, label, postgres: Some(relay.into()) })
    }

    /// Notifies whenever any gateway has committed a change, as long as the connection holds. It never returns.
    pub(crate) async fn listen(&self, changed: &Notify) {
        let Some(Relay { url, .. }) = self.postgres.as_deref() else { return std::future::pending().await };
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

/// Prepared statements and `LISTEN` belong to a session. A pooler in transaction mode lends an idle client's to others.
async fn check_sessions_are_kept(url: &Secret) -> Result<()> {
    let connect = async || PgConnection::connect(url.expose()).await.map_err(without_cause_chain);
    let process_of = async |connection: &mut PgConnection| -> Result<i32> {
        Ok(raw_sql("SELECT pg_backend_pid()").fetch_one(connection).await.map_err(without_cause_chain)?.try_get(0)?)
    };
    let (mut idle, mut busy) = (connect().await?, connect().await?);
    // Asking twice finds a pooler that lends its connections in rotation.
    let (first, second) = (process_of(&mut idle).await?, process_of(&mut idle).await?);
    raw_sql("BEGIN").execute(&mut busy).await.map_err(without_cause_chain)?;
    let is_kept = first == second && process_of(&mut busy).await? != first && process_of(&mut idle).await? == first;
    ensure!(
        is_kept,
        "a pooler such as PgBouncer is in transaction mode there. Set pool_mode = session for this database, or connect directly"
    );
    raw_sql("ROLLBACK").execute(&mut busy).await?;
    idle.close().await?;
    Ok(busy.close().await?)
}
