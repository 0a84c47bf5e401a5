//! Commits to SQLite, by calling it directly.
//!
//! On a fast disk, handing a small commit to another thread and back takes as long as making it.
//! So it is made on the caller's thread, unless it is large, meets a lock, or the disk is slow.

use std::fs::File;
use std::io::{self, ErrorKind, Write as _};
use std::time::{Duration, Instant};

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{ErrorCode, OpenFlags, ToSql};
use sqlx::sqlite::SqliteConnectOptions;

use super::Writes;
use crate::store::dialect::is_transient_in_sqlite;
use crate::store::statement::{Arg, Rows, Write};
use crate::store::{Term, not_leading};

/// After a commit that took longer, the next one leaves the async threads.
const QUICK: Duration = Duration::from_millis(2);
const FEW_ROWS: usize = 128;
const WAIT_FOR_LOCK: Duration = Duration::from_secs(5);
/// SQLite starts its log over once that has 1,000 pages.
const USUAL_LOG: u64 = 1050 * PAGE as u64;
const PAGE: usize = 4096;
const PAGES_AHEAD: usize = 32;

pub struct Connection {
    inner: rusqlite::Connection,
    was_quick: bool,
    /// The write-ahead log, until it has its usual size.
    growing_log: Option<File>,
}

impl Connection {
    pub async fn open(url: &str) -> sqlx::Result<Self> {
        let file = url.parse::<SqliteConnectOptions>()?.get_filename().to_owned();
        aside(move || {
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let inner = rusqlite::Connection::open_with_flags(file, flags)?;
            inner.set_prepared_statement_cache_capacity(128);
            inner.execute_batch("PRAGMA synchronous = FULL")?;
            let log =
                inner.path().map(|path| File::options().append(true).open(format!("{path}-wal")));
            Ok(Self { growing_log: log.and_then(Result::ok), inner, was_quick: false })
        })
        .await
    }

    pub async fn commit(mut self: Box<Self>, term: &Term, all: Writes) -> sqlx::Result<Box<Self>> {
        let is_small = all.in_order.is_empty()
            && all.together.iter().map(Rows::count).sum::<usize>() <= FEW_ROWS;
        let (this, is_leading) = if is_small && self.was_quick && self.begin(Duration::ZERO).is_ok()
        {
            let is_leading = self.finish(term, &all).map_err(translate)?;
            (self, is_leading)
        } else {
            let term = term.clone();
            aside(move || {
                self.begin(WAIT_FOR_LOCK)?;
                self.finish(&term, &all).map(|is_leading| (self, is_leading))
            })
            .await?
        };
        if is_leading { Ok(this) } else { Err(not_leading()) }
    }

    pub async fn close(self) -> sqlx::Result<()> {
        aside(move || self.inner.close().map_err(|(_, error)| error)).await
    }

    fn begin(&self, patience: Duration) -> rusqlite::Result<()> {
        self.inner.busy_timeout(patience)?;
        self.execute("BEGIN IMMEDIATE", &[])
    }

    /// False, with nothing written, if the term is over.
    fn finish(&mut self, term: &Term, writes: &Writes) -> rusqlite::Result<bool> {
        let began = Instant::now();
        let fence = "SELECT 1 FROM lease WHERE epoch = ?1 AND secret = ?2";
        let is_leading = self.inner.prepare_cached(fence)?.exists((term.epoch, &term.secret))?;
        #[cfg(test)]
        let is_leading = is_leading || crate::tests::simulation::Sabotage::EpochCheck.is_on();
        if !is_leading {
            return Ok(false);
        }
        // Only runs make commits often enough to gain by it.
        if writes.in_order.is_empty() {
            self.growing_log.take_if(|log| !grow(log).unwrap_or(false));
        }
        for write in &writes.in_order {
            match write {
                Write::One(statement) => self.execute(statement.text(), statement.args())?,
                Write::Rows(rows) => self.insert(rows)?,
            }
        }
        writes.together.iter().try_for_each(|rows| self.insert(rows))?;
        self.execute("COMMIT", &[])?;
        self.was_quick = began.elapsed() < QUICK;
        Ok(true)
    }

    fn execute(&self, text: &str, args: &[Arg]) -> rusqlite::Result<()> {
        // To SQLite `$2` is only a name, whose place is where it first appears.
        let mut statement = self.inner.prepare_cached(text)?;
        for place in 1..=statement.parameter_count() {
            let name = statement.parameter_name(place).unwrap_or_default();
            let number = name.strip_prefix('$').and_then(|number| number.parse::<usize>().ok());
            let arg = number.and_then(|number| args.get(number.checked_sub(1)?));
            let arg = arg.ok_or_else(|| rusqlite::Error::InvalidParameterName(name.into()))?;
            statement.raw_bind_parameter(place, arg)?;
        }
        let mut rows = statement.raw_query();
        while rows.next()?.is_some() {}
        Ok(())
    }

    /// A row at a time, as SQLite first copies each page that a statement of several would change.
    fn insert(&self, rows: &Rows) -> rusqlite::Result<()> {
        let (before, more, after) = (rows.before, ", ?".repeat(rows.width - 1), rows.after);
        let mut statement =
            self.inner.prepare_cached(&format!("{before} VALUES (?{more}) {after}"))?;
        for row in rows.args.chunks(rows.width) {
            statement.execute(rusqlite::params_from_iter(row))?;
        }
        Ok(())
    }
}

/// A sync that lengthens a file takes twice as long, so the log is lengthened ahead of its use.
/// That needs the write lock. Zeros at its end are no frames to SQLite, which takes none of its
/// locks on this file. Returns whether to come again.
fn grow(log: &mut File) -> io::Result<bool> {
    let is_short = log.metadata()?.len() < USUAL_LOG;
    if is_short {
        // The system caches a file in pieces as large as the writes, and small ones sync faster.
        (0..PAGES_AHEAD).try_for_each(|_| log.write_all(&[0; PAGE]))?;
    }
    Ok(is_short)
}

impl ToSql for Arg {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Int(Some(number)) => ValueRef::Integer(*number),
            Self::Text(Some(text)) => text.as_str().into(),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
            Self::Int(None) | Self::Text(None) => ValueRef::Null,
        }))
    }
}

async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> rusqlite::Result<T> + Send + 'static,
) -> sqlx::Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| sqlx::Error::WorkerCrashed)?.map_err(translate)
}

/// What may pass by itself becomes an I/O error, which is how the store tells.
fn translate(error: rusqlite::Error) -> sqlx::Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => io::Error::new(ErrorKind::StorageFull, error).into(),
        _ if error.sqlite_extended_error_code().is_some_and(is_transient_in_sqlite) => {
            io::Error::other(error).into()
        }
        _ => sqlx::Error::AnyDriverError(error.into()),
    }
}
