//! Making a new installation from a backup.
//!
//! Nothing is written until the backup and all three places have been checked. The database is
//! committed last, and until then a mark in the data folder keeps servers out and lets the same
//! restore be tried again.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, ensure};
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use object_store::path::Path as ObjectPath;
use serde::Serialize;

use super::folder::{Checked, Manifest, OBJECTS, table_file};
use super::{COPIES_AT_ONCE, Installation};
use crate::folder::Seat;
use crate::keys::{KEY_FILE, TOKEN_FILE, restore_keys};
use crate::records::RestoreRecord;
use crate::storage::Storage;
use crate::store::{self, Database, Filling, Table};

const MARK: &str = "restoring";
/// Runs made after the backup took ids, and jobs may have put those in the names of their files.
const SKIPPED_IDS: i64 = 1_000_000;
const ROWS_AT_ONCE: usize = 128;
const BYTES_AT_ONCE: usize = 4 << 20;
const NEVER: &str = "a restore never overwrites one";

#[derive(Debug, Serialize)]
pub struct Restored {
    pub backup: Manifest,
    /// How many runs had not ended in it.
    pub live_runs: i64,
}

pub fn check_backup(folder: &Path) -> anyhow::Result<Manifest> {
    Ok(Checked::open(folder)?.manifest)
}

pub(crate) fn refuse_half_restored(data: &Path) -> anyhow::Result<()> {
    let (is_marked, data) = (data.join(MARK).exists(), data.display());
    ensure!(!is_marked, "a restore into {data} has not finished; run `millrace restore` again");
    Ok(())
}

/// With `is_move`, the caller vouches that no server has run on the original since the backup.
pub async fn restore(from: &Path, to: Installation, is_move: bool) -> anyhow::Result<Restored> {
    let (backup, to) = (Checked::open(from)?, to.absolute()?);
    let manifest = &backup.manifest;
    ensure!(
        !(is_move && manifest.was_live),
        "a server was running when this backup was made, so it may have gone on to run jobs; \
         stop it and back up again, or restore without --moved"
    );
    let tables = tables_of(manifest)?;
    let (mark, purpose) = (to.data.join(MARK), format!("{} {:?}\n", manifest.id, to.storage));
    let is_retry = fs::read_to_string(&mark).is_ok_and(|it| it == purpose);
    if !is_retry {
        check_folder_and_storage(&to).await?;
    }
    if to.database.is_some() {
        open_empty(&to).await?.close().await;
    }
    let _seat =
        Seat::take(&to.data, false).with_context(|| format!("cannot use {}", to.data.display()))?;
    let storage = Storage::open(to.storage.as_deref(), to.instance_credentials, &to.data).await?;
    fs::write(&mark, purpose)?;
    let mut database = open_empty(&to).await?;
    let mut filling = database.fill(manifest.schema).await?;
    for table in &tables {
        let filled = fill_table(&backup, table, &mut filling).await;
        filled.with_context(|| format!("cannot restore {}", table_file(&table.name)))?;
    }
    let id = millrace_protocol::random_hex(8);
    let record = RestoreRecord { id, made_at: manifest.made_at, is_move };
    filling.adopt(&record, if is_move { 0 } else { SKIPPED_IDS }).await?;
    let (keys, operator) = filling.keys_and_operator().await?;
    restore_keys(&backup.root.join(KEY_FILE), &to.data, &keys, &operator)?;
    store_objects(&backup, &storage, &mut filling).await?;
    let live_runs = filling.live_runs().await?;
    filling.commit().await.context("cannot commit the database")?;
    database.close().await;
    fs::remove_file(mark)?;
    File::open(&to.data)?.sync_all()?;
    Ok(Restored { backup: backup.manifest, live_runs })
}

/// No name from the backup reaches SQL.
fn tables_of(manifest: &Manifest) -> anyhow::Result<Vec<Table>> {
    let tables = store::tables(manifest.schema)?;
    let is_listed = |table: &Table| {
        let columns = table.columns.iter().map(|(name, _)| name);
        manifest.tables.get(&table.name).is_some_and(|listed| listed.columns.iter().eq(columns))
    };
    ensure!(
        tables.len() == manifest.tables.len() && tables.iter().all(is_listed),
        "the backup's tables are not those of schema {}; restore it with Millrace {}, which made it",
        manifest.schema,
        manifest.millrace
    );
    Ok(tables)
}

async fn check_folder_and_storage(to: &Installation) -> anyhow::Result<()> {
    for file in [KEY_FILE, TOKEN_FILE, "millrace.db", MARK].map(|name| to.data.join(name)) {
        let shown = file.display();
        ensure!(
            !file.exists(),
            "{shown} belongs to an installation, and {NEVER}; give a new --data"
        );
    }
    let storage = to.storage_as_it_is()?;
    if storage.local_folder().is_none_or(Path::exists) {
        for folder in ["installations", "teams"] {
            let found = storage.walk(Some(&folder.into()))?.try_next().await?;
            let advice = "give a new folder or prefix as --storage";
            ensure!(found.is_none(), "the storage holds an installation, and {NEVER}; {advice}");
        }
    }
    Ok(())
}

async fn open_empty(to: &Installation) -> anyhow::Result<Database> {
    let url = to.database_url();
    let is_empty = store::peek_at_version(&url).await? == 0;
    ensure!(is_empty, "the database holds an installation, and {NEVER}; give an empty one");
    Database::open(&url, true).await
}

async fn fill_table(backup: &Checked, table: &Table, into: &mut Filling<'_>) -> anyhow::Result<()> {
    let file = BufReader::new(File::open(backup.root.join(table_file(&table.name)))?);
    let (mut rows, mut bytes, mut count) = (Vec::new(), 0, 0);
    for line in file.lines() {
        let line = line?;
        (bytes, count) = (bytes + line.len(), count + 1);
        rows.push(serde_json::from_str(&line)?);
        if rows.len() == ROWS_AT_ONCE || bytes >= BYTES_AT_ONCE {
            into.insert(table, std::mem::take(&mut rows)).await?;
            bytes = 0;
        }
    }
    if !rows.is_empty() {
        into.insert(table, rows).await?;
    }
    ensure!(count == backup.manifest.tables[&table.name].rows, "it lacks rows, or has too many");
    Ok(())
}

async fn store_objects(
    backup: &Checked,
    storage: &Storage,
    database: &mut Filling<'_>,
) -> anyhow::Result<()> {
    let mut storing = FuturesUnordered::new();
    for name in backup.names()? {
        let name = name?;
        let Some(path) = name.strip_prefix(OBJECTS) else { continue };
        if is_known(path, database).await? {
            let (path, file) = (ObjectPath::parse(path)?, backup.root.join(&name));
            storing.push(async move {
                let stored = storage.put_file_once(&path, &file).await;
                stored.with_context(|| format!("cannot store the object {path}"))
            });
        }
        if storing.len() == COPIES_AT_ONCE {
            storing.try_next().await?;
        }
    }
    storing.try_collect().await
}

/// Objects were copied after the database, so some are of attempts that it does not know. The log
/// of such a one would be mixed with that of the attempt which gets its number now.
async fn is_known(path: &str, database: &mut Filling<'_>) -> sqlx::Result<bool> {
    let ["teams", _, kind @ ("logs" | "parcels"), run, within, ..] =
        Vec::from_iter(path.split('/'))[..]
    else {
        return Ok(true);
    };
    let Some(Ok(run)) = run.split('-').next().map(str::parse) else { return Ok(true) };
    match within.split_once('.').map(|(job, attempt)| (job.parse(), attempt.parse::<u32>())) {
        Some((Ok(job), Ok(attempt))) if kind == "logs" => {
            Ok(attempt <= database.attempts(run, job).await?)
        }
        _ => database.has_run(run).await,
    }
}
