//! The database. All SQL is in this module, each statement written once for both dialects.
//!
//! Reads use a pool. Writes come only from the writer, on one connection.

mod alerts;
mod audit;
mod backfills;
mod batch;
mod copying;
mod dialect;
#[cfg(test)]
pub mod effort;
mod identity;
mod inputs;
mod keys;
mod known_tokens;
mod lease;
mod made_good;
mod onboarding;
mod owed_logs;
mod pen;
mod piles;
mod projects;
mod retention;
mod run_lists;
mod runs;
mod schema;
mod snapshot;
mod statement;
mod summaries;
mod usage;

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyPoolOptions, AnyRow};
use sqlx::{AnyConnection, AnyPool, Connection, Row};
use tokio::sync::{Mutex, watch};

pub use batch::{Batch, Kept};
pub use copying::{Database, Filling};
use dialect::Dialect;
pub use dialect::check_database_url;
#[cfg(test)]
pub use dialect::sqlite_url;
pub use dialect::{complaint, is_transient};
pub use inputs::Source;
pub use keys::SideDoor;
pub use lease::{Candidate, LEASE, Lead, Term};
use pen::{Pen, Writes};
pub use piles::{Key, Pile};
pub use projects::StoredProject;
pub use retention::Positioned;
pub use run_lists::{FlowDates, RunFilter};
pub use runs::StoredRun;
pub use schema::{
    Table, check_version, database_url, is_unused, peek_at_version, refuse_newer, tables,
};
pub use snapshot::Snapshot;
use statement::{Statement, sql};
pub use usage::Used;

pub use crate::audit::Event;

/// Past this, a connection is taken to lead nowhere.
const LONGEST_STATEMENT: Duration = Duration::from_secs(60);

/// One page of a list: what follows `after`, at most `limit` rows.
#[derive(Debug, Clone)]
pub struct Window<Key> {
    pub after: Option<Key>,
    pub limit: usize,
}

pub struct Store {
    url: String,
    dialect: Dialect,
    readers: AnyPool,
    summaries: summaries::Summaries,
    /// `None` after a failure, until [`Store::reconnect`].
    writer: Mutex<Option<Pen>>,
    lease_keeper: Mutex<Option<AnyConnection>>,
    lead: watch::Sender<Option<Lead>>,
    renewed_at: watch::Sender<Instant>,
    /// The term that should be given back, and why.
    resignation: watch::Sender<Option<(Term, String)>>,
    last_audit_id: AtomicI64,
    alerts_added: tokio::sync::Notify,
    tokens: known_tokens::KnownTokens,
}

/// Leaves out the line of PostgreSQL's own source, which would read as one of a config file.
fn cannot_open(error: sqlx::Error) -> anyhow::Error {
    let cause = match error.as_database_error() {
        Some(refusal) => anyhow::anyhow!("{}", refusal.message()),
        None => error.into(),
    };
    cause.context("cannot open the database")
}

impl Store {
    /// Connects, and leads from now on.
    #[cfg(test)]
    pub async fn open(url: &str) -> anyhow::Result<Self> {
        let store = Self::connect(url).await?;
        store.seize_lead().await?;
        store.reconnect().await?;
        Ok(store)
    }

    /// Connects and brings the schema up to date. Writing takes the lease as well.
    pub async fn connect(url: &str) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let dialect = Dialect::of(url)?;
        let url = dialect.complete(url);
        let readers = AnyPoolOptions::new()
            .max_connections(4)
            .acquire_timeout(Duration::from_secs(10))
            .test_before_acquire(dialect == Dialect::Postgres)
            .connect_lazy(&url)
            .context("the database URL is not valid")?;
        let store = Self {
            url,
            dialect,
            readers,
            summaries: Default::default(),
            writer: Mutex::default(),
            lease_keeper: Mutex::default(),
            lead: watch::Sender::new(None),
            renewed_at: watch::Sender::new(Instant::now()),
            resignation: watch::Sender::new(None),
            last_audit_id: 0.into(),
            alerts_added: Default::default(),
            tokens: Default::default(),
        };
        let mut keeper = store.connect_lease_keeper().await.map_err(cannot_open)?;
        schema::migrate(dialect, &mut keeper, schema::SCHEMA_VERSION).await?;
        *store.lease_keeper.lock().await = Some(keeper);
        Ok(store)
    }

    async fn connect_writer(&self, term: Term) -> sqlx::Result<Pen> {
        // A write, so that a full disk shows here and not after everything has been loaded.
        let renewal = Writes { in_order: vec![self.renewal(&term).into()], ..Writes::default() };
        let pen = Pen::open(self.dialect, &self.url, term).await?.commit(renewal).await?;
        let last = "SELECT coalesce(max((SELECT max(id) FROM audit WHERE team = teams.name)), 0) \
                    FROM (SELECT name FROM teams UNION ALL SELECT '') AS teams";
        self.last_audit_id.fetch_max(self.number(sql!(last)).await?, Ordering::Relaxed);
        // A commit that seemed to fail may have landed.
        self.alerts_added.notify_one();
        self.forget_reads();
        Ok(pen)
    }

    /// For when the database may have changed unseen: under another leader, or by a failover.
    fn forget_reads(&self) {
        self.tokens.forget();
        self.summaries.forget();
    }

    /// Regains the right to write after a failure. Whoever calls this must then reload what it
    /// keeps in memory: the failed commit may have landed, or another server may have written.
    pub async fn reconnect(&self) -> sqlx::Result<()> {
        self.note_runs_removed();
        let term = self.lead.borrow().as_ref().map(|lead| lead.term.clone());
        let term = term.ok_or_else(not_leading)?;
        let mut slot = self.writer.lock().await;
        slot.take_if(|pen| pen.term != term);
        if slot.is_none() {
            *slot = Some(self.in_time(self.connect_writer(term)).await?);
        }
        Ok(())
    }

    /// Commits all of `batch` durably, or none of it. It is none if another server has taken over.
    pub async fn commit(&self, batch: Batch) -> sqlx::Result<()> {
        let mut slot = self.writer.lock().await;
        let pen = slot.take().ok_or(sqlx::Error::PoolClosed)?;
        let has_alerts = batch.has_alerts;
        let writes = batch.into_writes(&self.last_audit_id);
        let may_change_tokens = !writes.in_order.is_empty();
        let committed = pen.commit(writes).await;
        if may_change_tokens {
            self.tokens.forget();
        }
        *slot = Some(committed?);
        if has_alerts {
            self.alerts_added.notify_one();
        }
        Ok(())
    }

    pub async fn ping(&self) -> sqlx::Result<()> {
        self.rows(sql!("SELECT 1")).await.map(drop)
    }

    pub async fn close(&self) {
        self.readers.close().await;
        let mut closed = Ok(());
        if let Some(connection) = self.lease_keeper.lock().await.take() {
            closed = connection.close().await;
        }
        if let Some(pen) = self.writer.lock().await.take() {
            closed = closed.and(pen.close().await);
        }
        if let Err(error) = closed {
            tracing::warn!("the database did not close cleanly: {error}");
        }
    }

    /// This server cannot do a leader's work, so another should have the lease.
    pub fn resign(&self, term: Term, why: String) {
        if self.is_shared() {
            self.resignation.send_replace(Some((term, why)));
        }
    }

    /// Why this term was resigned, if it was. That is never taken back.
    pub fn resignation(&self, term: &Term) -> Option<String> {
        self.resignation.borrow().clone().filter(|(of, _)| of == term).map(|(_, why)| why)
    }

    async fn in_time<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        within(self.is_shared().then_some(LONGEST_STATEMENT), work).await
    }

    async fn rows(&self, statement: Statement) -> sqlx::Result<Vec<AnyRow>> {
        #[cfg(test)]
        effort::note(&statement);
        self.in_time(statement.into_query().fetch_all(&self.readers)).await
    }

    /// The records in the first column.
    async fn all<T: DeserializeOwned>(&self, statement: Statement) -> sqlx::Result<Vec<T>> {
        self.rows(statement).await?.iter().map(|row| record(row, 0)).collect()
    }

    async fn first<T: DeserializeOwned>(&self, statement: Statement) -> sqlx::Result<Option<T>> {
        Ok(self.all(statement).await?.into_iter().next())
    }

    async fn number(&self, statement: Statement) -> sqlx::Result<i64> {
        self.in_time(statement.into_query().fetch_one(&self.readers)).await?.try_get(0)
    }
}

async fn within<T>(
    limit: Option<Duration>,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let Some(limit) = limit else { return work.await };
    tokio::time::timeout(limit, work).await.map_err(std::io::Error::from)?
}

fn not_leading() -> sqlx::Error {
    std::io::Error::other("this server does not hold the lease").into()
}

fn record<T: DeserializeOwned>(row: &AnyRow, column: usize) -> sqlx::Result<T> {
    serde_json::from_str(row.try_get(column)?).map_err(sqlx::Error::decode)
}
