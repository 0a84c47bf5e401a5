//! Every row of a database as JSON, and back into an empty one of either kind, a few rows at a time.

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::TryStreamExt;
use millrace_protocol::api;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sqlx::any::{AnyConnectOptions, AnyRow};
use sqlx::{
    Any, AnyConnection, AssertSqlSafe, ConnectOptions, Connection, Executor, Row, Transaction,
};

use super::dialect::Dialect;
use super::schema::{self, Kind, SCHEMA_VERSION, Table};
use super::statement::{Arg, Statement, json, sql};
use super::{Batch, LEASE, is_transient, record};
use crate::records::{JobRow, RestoreRecord, TokenRecord};

/// How long litter is held for a backup that has stopped renewing, in milliseconds.
const HELD_FOR: i64 = 10 * 60 * 1000;
/// A busy writer can keep SQLite's lock for longer than one try waits.
const TRIES: usize = 12;

/// A connection beside the server's own, or in place of it.
pub struct Database {
    dialect: Dialect,
    connection: AnyConnection,
}

impl Database {
    pub async fn open(url: &str, may_create: bool) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let dialect = Dialect::of(url)?;
        let url = if may_create { dialect.complete(url) } else { url.to_owned() };
        // Reading a whole table is slow by nature, and nothing to warn of.
        let options = url.parse::<AnyConnectOptions>()?.disable_statement_logging();
        let connection = options.connect().await.map_err(super::cannot_open)?;
        Ok(Self { dialect, connection })
    }

    pub async fn version(&mut self) -> sqlx::Result<i64> {
        schema::applied_version(self.dialect, &mut self.connection).await
    }

    pub async fn close(self) {
        _ = self.connection.close().await;
    }

    async fn write(&mut self, statement: impl Fn() -> Statement) -> sqlx::Result<u64> {
        for _ in 1..TRIES {
            match self.connection.execute(statement().into_query()).await {
                Err(error @ sqlx::Error::Database(_)) if is_transient(&error) => {}
                done => return done.map(|done| done.rows_affected()),
            }
        }
        Ok(self.connection.execute(statement().into_query()).await?.rows_affected())
    }

    /// Keeps retention from deleting objects for a while.
    pub async fn hold(&mut self, backup: &str) -> sqlx::Result<()> {
        let now = self.dialect.now();
        let lapsed = format!("DELETE FROM backups WHERE held_until < {now}");
        self.write(|| sql!(AssertSqlSafe(lapsed.clone()))).await?;
        let text = format!("INSERT INTO backups VALUES ($1, {now} + $2)");
        self.write(|| sql!(AssertSqlSafe(text.clone()), backup, HELD_FOR)).await.map(drop)
    }

    /// Returns whether the hold has been unbroken.
    pub async fn renew_hold(&mut self, backup: &str) -> sqlx::Result<bool> {
        let now = self.dialect.now();
        let text = format!(
            "UPDATE backups SET held_until = {now} + $2 WHERE id = $1 AND held_until > {now}"
        );
        Ok(self.write(|| sql!(AssertSqlSafe(text.clone()), backup, HELD_FOR)).await? == 1)
    }

    pub async fn end_hold(&mut self, backup: &str) -> sqlx::Result<()> {
        self.write(|| sql!("DELETE FROM backups WHERE id = $1", backup)).await.map(drop)
    }

    /// All later reads see the database as the first of them does.
    pub async fn freeze(&mut self) -> sqlx::Result<()> {
        self.connection.execute(self.dialect.begin_snapshot()).await.map(drop)
    }

    /// The installation's id, and whether a server on PostgreSQL leads it.
    pub async fn installation(&mut self) -> sqlx::Result<(String, bool)> {
        let text = format!("SELECT installation, {} - renewed_at FROM lease", self.dialect.now());
        let row = self.connection.fetch_one(sql!(AssertSqlSafe(text)).into_query()).await?;
        let is_fresh = row.try_get::<i64, _>(1)? < LEASE.as_millis() as i64;
        Ok((row.try_get(0)?, is_fresh && self.dialect == Dialect::Postgres))
    }

    pub async fn keys(&mut self) -> sqlx::Result<Vec<api::Key>> {
        records(&mut self.connection, super::keys::all_keys()).await
    }

    pub async fn read_table(
        &mut self,
        table: &Table,
        mut take: impl FnMut(&[Value]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let text = format!("SELECT {} FROM {}", column_list(table), table.name);
        let mut rows = self.connection.fetch(sql!(AssertSqlSafe(text)).into_query());
        while let Some(row) = rows.try_next().await? {
            let values = table.columns.iter().enumerate().map(|(at, it)| to_json(&row, at, it.1));
            take(&values.collect::<sqlx::Result<Vec<_>>>()?)?;
        }
        Ok(())
    }

    /// Begins to fill a database that has no tables of ours. Until the commit it still has none.
    pub async fn fill(&mut self, version: i64) -> anyhow::Result<Filling<'_>> {
        let mut transaction = self.connection.begin().await?;
        let is_empty = schema::applied_version(self.dialect, &mut transaction).await? == 0;
        ensure!(is_empty, "a server has begun to use the database");
        schema::migrate(self.dialect, &mut transaction, version).await?;
        for table in schema::tables(version)? {
            let first_rows = format!("DELETE FROM {}", table.name);
            transaction.execute(sql!(AssertSqlSafe(first_rows)).into_query()).await?;
        }
        Ok(Filling { dialect: self.dialect, transaction })
    }
}

pub struct Filling<'a> {
    dialect: Dialect,
    transaction: Transaction<'a, Any>,
}

impl Filling<'_> {
    async fn execute(&mut self, statement: Statement) -> sqlx::Result<()> {
        self.transaction.execute(statement.into_query()).await.map(drop)
    }

    pub async fn insert(&mut self, table: &Table, rows: Vec<Vec<Value>>) -> anyhow::Result<()> {
        let (mut args, mut tuples) = (Vec::new(), Vec::new());
        for row in rows {
            ensure!(row.len() == table.columns.len(), "a row has {} values", row.len());
            let places = Vec::from_iter((1..=row.len()).map(|it| format!("${}", args.len() + it)));
            tuples.push(format!("({})", places.join(", ")));
            for (value, (_, kind)) in row.into_iter().zip(&table.columns) {
                args.push(from_json(value, *kind)?);
            }
        }
        let (name, columns, tuples) = (&table.name, column_list(table), tuples.join(", "));
        let text = format!("INSERT INTO {name} ({columns}) VALUES {tuples}");
        Ok(self.execute(Statement::new(AssertSqlSafe(text), args)).await?)
    }

    /// Brings the schema up to date and forgets the old servers. The next run's id is `skipped_ids`
    /// further on than it would have been.
    pub async fn adopt(&mut self, restore: &RestoreRecord, skipped_ids: i64) -> anyhow::Result<()> {
        schema::migrate(self.dialect, &mut self.transaction, SCHEMA_VERSION).await?;
        for statement in [
            sql!("UPDATE lease SET secret = '', holder = '', url = '', renewed_at = 0"),
            sql!("DELETE FROM backups"),
            sql!(
                "UPDATE run_floor SET id = (SELECT max(id) FROM runs) WHERE id < (SELECT max(id) FROM runs)"
            ),
            sql!("UPDATE run_floor SET id = id + $1", skipped_ids),
            sql!("INSERT INTO restores VALUES ($1, 0, $2)", &restore.id, json(restore)),
        ] {
            self.execute(statement).await?;
        }
        Ok(())
    }

    pub async fn keys_and_operator(&mut self) -> anyhow::Result<(Vec<api::Key>, TokenRecord)> {
        let keys = records(&mut self.transaction, super::keys::all_keys()).await?;
        let operator = sql!("SELECT record FROM tokens WHERE team = ''");
        let operator = records(&mut self.transaction, operator).await?.pop();
        Ok((keys, operator.context("the backup has no operator")?))
    }

    pub async fn has_run(&mut self, run: i64) -> sqlx::Result<bool> {
        let read = sql!("SELECT id FROM runs WHERE id = $1", run).into_query();
        Ok(self.transaction.fetch_optional(read).await?.is_some())
    }

    /// How many the job has begun.
    pub async fn attempts(&mut self, run: i64, job: i64) -> sqlx::Result<u32> {
        let read = sql!("SELECT record FROM jobs WHERE run_id = $1 AND position = $2", run, job);
        let row: Option<JobRow> = records(&mut self.transaction, read).await?.pop();
        Ok(row.map_or(0, |row| row.job.attempts))
    }

    pub async fn live_runs(&mut self) -> sqlx::Result<i64> {
        let text = "SELECT count(*) FROM runs \
                    WHERE state IN ('queued', 'running', 'paused', 'cancelling')";
        self.transaction.fetch_one(sql!(text).into_query()).await?.try_get(0)
    }

    pub async fn commit(mut self) -> sqlx::Result<()> {
        if self.dialect == Dialect::Postgres {
            // Its planner would take every table for empty until it came round to this itself.
            self.transaction.execute("ANALYZE").await?;
        }
        self.transaction.commit().await
    }
}

impl Batch {
    pub fn settle_restore(&mut self, id: &str) {
        self.push(sql!("UPDATE restores SET settled = 1 WHERE id = $1", id));
    }
}

async fn records<T: DeserializeOwned>(
    connection: &mut AnyConnection,
    statement: Statement,
) -> sqlx::Result<Vec<T>> {
    connection.fetch_all(statement.into_query()).await?.iter().map(|row| record(row, 0)).collect()
}

fn column_list(table: &Table) -> String {
    Vec::from_iter(table.columns.iter().map(|(name, _)| name.as_str())).join(", ")
}

fn to_json(row: &AnyRow, at: usize, kind: Kind) -> sqlx::Result<Value> {
    Ok(match kind {
        Kind::Number => row.try_get::<Option<i64>, _>(at)?.into(),
        Kind::Text => row.try_get::<Option<String>, _>(at)?.into(),
        Kind::Bytes => STANDARD.encode(row.try_get::<Vec<u8>, _>(at)?).into(),
    })
}

fn from_json(value: Value, kind: Kind) -> anyhow::Result<Arg> {
    Ok(match (kind, value) {
        (Kind::Number, value) => serde_json::from_value::<Option<i64>>(value)?.into(),
        (Kind::Text, value @ (Value::String(_) | Value::Null)) => value.as_str().into(),
        (Kind::Bytes, Value::String(text)) => STANDARD.decode(text)?.into(),
        (kind, _) => bail!("a value is not of its column's kind, {kind:?}"),
    })
}
