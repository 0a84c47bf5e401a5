//! The lease that says which server may write.
//!
//! Time decides only when a standby tries to take over. What keeps two leaders from both writing
//! is the term, which [`Store::commit`] checks inside each transaction.

use std::time::{Duration, Instant};

use millrace_protocol::random_hex;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};
use tokio::sync::watch;

use super::dialect::{Dialect, evict_writers};
use super::statement::{Statement, sql};
use super::{Store, within};

/// How long a leader may go without renewing before a standby takes over.
pub const LEASE: Duration = Duration::from_secs(5);
/// How long after a renewal the leader counts on its lease without asking.
const SURE_FOR: Duration = Duration::from_secs(4);
const ANSWER_LIMIT: Duration = Duration::from_secs(4);

/// One server's unbroken time as the leader.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Term {
    pub epoch: i64,
    /// Tells apart two terms of one epoch, as there can be after a restore. Only the servers know it.
    pub secret: String,
}

#[derive(Debug, Clone)]
pub struct Lease {
    pub term: Term,
    pub holder: String,
    pub url: String,
    /// Names this database, in storage too. Empty until its first leader.
    pub installation: String,
    /// Since its last renewal. A lease from the future is as stale as one from the past.
    pub age: Duration,
    renewed_at: i64,
}

/// A server that could lead.
#[derive(Debug, Clone, Default)]
pub struct Candidate {
    /// The same for a server and for its successor in the same data folder.
    pub holder: String,
    /// Where the other servers reach it.
    pub url: String,
}

/// This server's right to write.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lead {
    pub term: Term,
    /// When another server was last seen leading.
    pub relieved_at: Option<Instant>,
}

impl Store {
    /// Whether other servers can stand by on this database.
    pub fn is_shared(&self) -> bool {
        self.dialect == Dialect::Postgres
    }

    pub async fn lease(&self) -> sqlx::Result<Lease> {
        let now = self.dialect.now();
        let text = format!(
            "SELECT epoch, secret, holder, url, installation, renewed_at, {now} FROM lease"
        );
        let row = self.on_lease(sql!(AssertSqlSafe(text))).await?;
        let row = row.ok_or(sqlx::Error::RowNotFound)?;
        let renewed_at: i64 = row.try_get(5)?;
        Ok(Lease {
            term: Term { epoch: row.try_get(0)?, secret: row.try_get(1)? },
            holder: row.try_get(2)?,
            url: row.try_get(3)?,
            installation: row.try_get(4)?,
            age: Duration::from_millis(renewed_at.abs_diff(row.try_get(6)?)),
            renewed_at,
        })
    }

    /// Begins the next term, unless the lease has changed since it was read.
    pub async fn take_lease(&self, lease: &Lease, by: &Candidate) -> sqlx::Result<Option<Term>> {
        if self.is_shared()
            && let Err(error) = self.on_lease(evict_writers(&lease.term)).await
        {
            tracing::debug!("the last leader's transaction is left to time out: {error}");
        }
        let term = Term { epoch: lease.term.epoch + 1, secret: random_hex(16) };
        let text = format!(
            "UPDATE lease SET epoch = $1, secret = $2, holder = $3, url = $4, renewed_at = {}, \
             installation = coalesce(nullif(installation, ''), $5) \
             WHERE epoch = $6 AND renewed_at = $7 RETURNING epoch",
            self.dialect.now()
        );
        let take = sql!(
            AssertSqlSafe(text),
            term.epoch,
            &term.secret,
            &by.holder,
            &by.url,
            &random_hex(8),
            lease.term.epoch,
            lease.renewed_at,
        );
        Ok(self.extend_lease(take).await?.then_some(term))
    }

    /// Leads from now on, whoever did before.
    pub async fn seize_lead(&self) -> sqlx::Result<()> {
        loop {
            if let Some(term) = self.take_lease(&self.lease().await?, &Candidate::default()).await?
            {
                self.set_lead(Some(Lead { term, relieved_at: None }));
                return Ok(());
            }
        }
    }

    /// Returns whether the term is still the current one.
    pub async fn renew_lease(&self, term: &Term) -> sqlx::Result<bool> {
        self.extend_lease(self.renewal(term)).await
    }

    pub(super) fn renewal(&self, term: &Term) -> Statement {
        let now = self.dialect.now();
        let text = format!(
            "UPDATE lease SET renewed_at = {now} WHERE secret = $1 AND renewed_at > 0 RETURNING epoch"
        );
        sql!(AssertSqlSafe(text), &term.secret)
    }

    pub async fn release_lease(&self, term: &Term) -> sqlx::Result<()> {
        let text = "UPDATE lease SET renewed_at = 0 WHERE secret = $1";
        self.on_lease(sql!(text, &term.secret)).await.map(drop)
    }

    async fn extend_lease(&self, statement: Statement) -> sqlx::Result<bool> {
        let asked_at = Instant::now();
        let is_extended = self.on_lease(statement).await?.is_some();
        if is_extended {
            self.renewed_at.send_replace(asked_at);
        }
        Ok(is_extended)
    }

    /// Lets commits through under `lead`, or none.
    pub fn set_lead(&self, lead: Option<Lead>) {
        self.lead.send_if_modified(|current| {
            let has_changed = std::mem::replace(current, lead) != *current;
            if has_changed {
                self.forget_reads();
            }
            has_changed
        });
    }

    pub fn watch_lead(&self) -> watch::Receiver<Option<Lead>> {
        self.lead.subscribe()
    }

    /// Whether the lease is too fresh for a standby to have taken it. It is not after a pause.
    pub fn is_lease_fresh(&self) -> bool {
        !self.is_shared() || self.renewed_at.borrow().elapsed() < SURE_FOR
    }

    /// The lease has a connection of its own, so that no load on the others can cost it.
    async fn on_lease(&self, statement: Statement) -> sqlx::Result<Option<AnyRow>> {
        let mut slot = self.lease_keeper.lock().await;
        let ask = async {
            let mut connection = match slot.take() {
                Some(connection) => connection,
                None => self.connect_lease_keeper().await?,
            };
            let mut rows = statement.into_query().fetch_all(&mut connection).await?;
            *slot = Some(connection);
            Ok(rows.pop())
        };
        within(self.is_shared().then_some(ANSWER_LIMIT), ask).await
    }

    pub(super) async fn connect_lease_keeper(&self) -> sqlx::Result<AnyConnection> {
        let mut connection = AnyConnection::connect(&self.url).await?;
        self.dialect.prepare_lease_keeper(&mut connection).await?;
        Ok(connection)
    }
}
