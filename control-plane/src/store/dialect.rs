//! What differs between SQLite and PostgreSQL, besides how [`super::pen`] drives them.

use std::path::Path;

use anyhow::bail;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::error::DatabaseError;
use sqlx::postgres::{PgConnectOptions, PgDatabaseError};
use sqlx::{AnyConnection, Executor};

use super::Term;
use super::statement::{Statement, sql};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

pub fn check_database_url(url: &str) -> anyhow::Result<()> {
    if Dialect::of(url)? == Dialect::Postgres
        && let Err(error) = url.parse::<PgConnectOptions>()
    {
        bail!("the database URL is not valid: {}", anyhow::Error::from(error).root_cause());
    }
    Ok(())
}

impl Dialect {
    pub fn of(url: &str) -> anyhow::Result<Self> {
        match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("sqlite") => Ok(Self::Sqlite),
            Some("postgres" | "postgresql") => Ok(Self::Postgres),
            _ => bail!("the database URL must start with postgres:// or sqlite://"),
        }
    }

    /// The URL to connect to, which for SQLite creates a missing file.
    pub fn complete(self, url: &str) -> String {
        match self {
            Self::Sqlite if !url.contains('?') => format!("{url}?mode=rwc"),
            _ => url.to_owned(),
        }
    }

    pub fn schema(self, portable: &str) -> String {
        match self {
            // An INTEGER key is the row's id, so the tree's inner pages hold no records and it stays flat.
            Self::Sqlite => portable
                .replace("BYTEA", "BLOB")
                .replace("BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY")
                .replace("/* clustered */", "WITHOUT ROWID"),
            Self::Postgres => portable.to_owned(),
        }
    }

    /// Counts the tables called `$1`.
    pub fn count_tables_called(self) -> &'static str {
        match self {
            Self::Sqlite => "SELECT count(*) FROM sqlite_master WHERE name = $1",
            Self::Postgres => "SELECT count(to_regclass($1))",
        }
    }

    /// Begins a transaction whose reads all see one state, and that holds no writer up.
    pub fn begin_snapshot(self) -> &'static str {
        match self {
            Self::Sqlite => "BEGIN",
            Self::Postgres => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        }
    }

    /// A table, to be read through this index. SQLite has no statistics to choose by.
    pub fn through(self, table: &str, index: &str) -> String {
        match self {
            Self::Sqlite => format!("{table} INDEXED BY {index}"),
            Self::Postgres => table.to_owned(),
        }
    }

    /// The database's clock, in milliseconds.
    pub fn now(self) -> &'static str {
        match self {
            Self::Sqlite => "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
            Self::Postgres => "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
        }
    }

    /// A slow disk must not cost the lease, so changes to it are not synced. The term's first commit
    /// syncs them, and a term that is lost before that has written nothing.
    pub async fn prepare_lease_keeper(self, connection: &mut AnyConnection) -> sqlx::Result<()> {
        let settings = match self {
            Self::Sqlite => "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL",
            Self::Postgres => "SET synchronous_commit = off",
        };
        connection.execute(settings).await.map(drop)
    }
}

/// Ends the sessions of a term's writer on PostgreSQL, which may be frozen with locks in hand.
pub fn evict_writers(term: &Term) -> Statement {
    let text = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity \
                WHERE datname = current_database() AND application_name = $1";
    sql!(text, &writer_name(term))
}

/// Any role can read this, so it holds a digest of the secret.
pub fn writer_name(term: &Term) -> String {
    let digest = hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(&term.secret)[..6]);
    format!("millrace writer {} {digest}", term.epoch)
}

pub fn sqlite_url(file: &Path) -> String {
    format!("sqlite://{}", percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC))
}

/// Whether the same statements might succeed later.
pub fn is_transient(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Database(error) => is_transient_code(error.as_ref()),
        sqlx::Error::Io(_)
        | sqlx::Error::Tls(_)
        | sqlx::Error::Protocol(_)
        | sqlx::Error::PoolTimedOut
        | sqlx::Error::PoolClosed
        | sqlx::Error::WorkerCrashed => true,
        _ => false,
    }
}

/// What anyone may be told of a transient failure.
pub fn complaint(error: &sqlx::Error) -> &'static str {
    let code = error.as_database_error().and_then(DatabaseError::code);
    let is_full = matches!(code.as_deref(), Some("13" | "53100"))
        || matches!(error, sqlx::Error::Io(it) if it.kind() == std::io::ErrorKind::StorageFull);
    match is_full {
        true => "the database's disk is full; try again shortly",
        false => "the database is unavailable; try again shortly",
    }
}

fn is_transient_code(error: &dyn DatabaseError) -> bool {
    let code = error.code().unwrap_or_default();
    if error.try_downcast_ref::<PgDatabaseError>().is_some() {
        // Connection, read-only standby, rollback, resources, locked or closed, shutdown, system.
        ["08", "25", "40", "53", "55", "57", "58"].iter().any(|class| code.starts_with(class))
    } else {
        code.parse().is_ok_and(is_transient_in_sqlite)
    }
}

/// Busy, locked, out of memory, read-only, I/O, full, cannot open.
pub fn is_transient_in_sqlite(code: i32) -> bool {
    [5, 6, 7, 8, 10, 13, 14].contains(&(code & 0xff))
}
