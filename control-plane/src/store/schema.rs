//! The migrations, the tables that they make, and the refusal of a newer release's database.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, ensure};
use rusqlite::OpenFlags;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, SqlSafeStr};

use super::dialect::{Dialect, sqlite_url};

/// A release whose records an older one would misread adds a migration, if only an empty one.
const MIGRATIONS: &[(&str, &str)] =
    &[("initial", include_str!("../../../migrations/0001_initial.sql"))];
pub const SCHEMA_VERSION: i64 = MIGRATIONS.len() as i64;

const LAST_APPLIED: &str = "SELECT coalesce(max(version), 0) FROM _sqlx_migrations";

#[derive(Debug)]
pub struct Table {
    pub name: String,
    pub columns: Vec<(String, Kind)>,
}

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Number,
    Text,
    Bytes,
}

pub(super) async fn migrate(
    dialect: Dialect,
    connection: &mut AnyConnection,
    up_to: i64,
) -> anyhow::Result<()> {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, portable))| {
        let text = AssertSqlSafe(dialect.schema(portable)).into_sql_str();
        Migration::new(version, (*name).into(), MigrationType::Simple, text, false)
    });
    let migrator = Migrator::with_migrations(migrations.collect());
    match migrator.run_direct(Some(up_to), connection, false).await {
        Err(MigrateError::VersionMissing(version)) => check_version("the database", version),
        other => other.context("cannot bring the database's schema up to date"),
    }
}

/// Every table of a version of the schema. They are read off a database in memory, so that no list
/// can miss one, and no stranger's table in a shared database is taken for ours.
pub fn tables(version: i64) -> anyhow::Result<Vec<Table>> {
    let model = rusqlite::Connection::open_in_memory()?;
    for (_, portable) in MIGRATIONS.iter().take(version as usize) {
        model.execute_batch(&Dialect::Sqlite.schema(portable))?;
    }
    let mut columns = model.prepare(
        "SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c \
         WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' ORDER BY t.rowid, c.cid",
    )?;
    let (mut rows, mut tables) = (columns.query([])?, Vec::<Table>::new());
    while let Some(row) = rows.next()? {
        let (name, column): (String, String) = (row.get(0)?, row.get(1)?);
        let kind = match row.get::<_, String>(2)?.as_str() {
            "BIGINT" | "INTEGER" => Kind::Number,
            "TEXT" => Kind::Text,
            "BLOB" => Kind::Bytes,
            other => anyhow::bail!("{name}.{column} has the type {other}, which cannot be copied"),
        };
        match tables.last_mut().filter(|table| table.name == name) {
            Some(table) => table.columns.push((column, kind)),
            None => tables.push(Table { name, columns: vec![(column, kind)] }),
        }
    }
    Ok(tables)
}

pub fn check_version(what: &str, version: i64) -> anyhow::Result<()> {
    ensure!(
        version <= SCHEMA_VERSION,
        "{what} was written by a newer Millrace: it has schema {version}, and this is {}, which \
         knows up to {SCHEMA_VERSION}. Nothing was changed; run the newer release, or restore a \
         backup from before it",
        env!("CARGO_PKG_VERSION")
    );
    Ok(())
}

/// The URL that was given, or else that of the SQLite file in `data`.
pub fn database_url(given: Option<&str>, data: &Path) -> String {
    given.map_or_else(|| sqlite_url(&data.join("millrace.db")), str::to_owned)
}

/// Comes before anything is written anywhere.
pub async fn refuse_newer(url: &str) -> anyhow::Result<()> {
    check_version("the database", peek_at_version(url).await?)
}

/// Changes no byte. A database that cannot be read passes for an unused one, as whatever opens it
/// next has more to say about that.
pub async fn peek_at_version(url: &str) -> anyhow::Result<i64> {
    let version = match Dialect::of(url)? {
        Dialect::Sqlite => peek_at_sqlite(url),
        Dialect::Postgres => peek_at_postgres(url).await,
    };
    Ok(version.unwrap_or(0))
}

/// Whether it is certain that no server has set the database up. It changes no byte.
pub async fn is_unused(url: &str) -> bool {
    match Dialect::of(url) {
        Ok(Dialect::Sqlite) => sqlite_file(url).is_ok_and(|file| match file.metadata() {
            Ok(found) => found.len() == 0,
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        }),
        Ok(Dialect::Postgres) => matches!(peek_at_postgres(url).await, Ok(0)),
        Err(_) => false,
    }
}

fn sqlite_file(url: &str) -> anyhow::Result<PathBuf> {
    Ok(std::path::absolute(SqliteConnectOptions::from_str(url)?.get_filename())?)
}

/// An ordinary read-only connection would create, or rebuild, the files beside the database.
fn peek_at_sqlite(url: &str) -> anyhow::Result<i64> {
    let file = sqlite_file(url)?;
    let has = |ending: &str| {
        let mut name = file.clone().into_os_string();
        name.push(ending);
        Path::new(&name).exists()
    };
    let way = match (has("-wal"), has("-shm")) {
        (false, _) => "immutable=1",
        (true, true) => "readonly_shm=1",
        (true, false) => "mode=ro",
    };
    let uri = format!("file:{}?{way}", sqlite_url(&file).trim_start_matches("sqlite://"));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = rusqlite::Connection::open_with_flags(uri, flags)?;
    Ok(connection.query_row(LAST_APPLIED, [], |row| row.get(0))?)
}

async fn peek_at_postgres(url: &str) -> anyhow::Result<i64> {
    sqlx::any::install_default_drivers();
    let mut connection = AnyConnection::connect(url).await?;
    let version = applied_version(Dialect::Postgres, &mut connection).await?;
    _ = connection.close().await;
    Ok(version)
}

/// 0 for a database that Millrace has never used.
pub(super) async fn applied_version(
    dialect: Dialect,
    connection: &mut AnyConnection,
) -> sqlx::Result<i64> {
    let exists = sqlx::query_scalar(dialect.count_tables_called()).bind("_sqlx_migrations");
    match exists.fetch_one(&mut *connection).await? {
        0_i64 => Ok(0),
        _ => sqlx::query_scalar(LAST_APPLIED).fetch_one(connection).await,
    }
}
