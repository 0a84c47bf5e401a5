//! Backing up a server that may be running.
//!
//! The database is read in one snapshot, and the objects after it. An object is stored before the
//! commit that refers to it, and while the hold lasts none is deleted but for pieces of a log that
//! a larger one has replaced. So all that the snapshot refers to is found.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::TryStreamExt;
use object_store::path::Path as ObjectPath;
use tokio_util::sync::CancellationToken;

use super::folder::{Draft, Manifest, OBJECTS, TableManifest, table_file};
use super::{COPIES_AT_ONCE, Installation};
use crate::keys::{KEY_FILE, check_keys};
use crate::replicas::storage_mark;
use crate::storage::Storage;
use crate::store::{self, Database};

const RENEW_EVERY: Duration = Duration::from_secs(30);
const TRIES: usize = 20;
const HINT: &str = "give the server's own --data, --database and --storage";

/// `to` must be a new or an empty folder.
pub async fn back_up(from: Installation, to: &Path) -> anyhow::Result<Manifest> {
    let (from, to) = (from.absolute()?, &std::path::absolute(to)?);
    let url = from.database_url();
    store::refuse_newer(&url).await?;
    let mut database = Database::open(&url, false).await.context(HINT)?;
    ensure!(database.version().await? > 0, "no server has used this database; {HINT}");
    let storage = from.storage_as_it_is()?;
    let mark = storage_mark(&database.installation().await?.0);
    ensure!(
        storage.has(&mark).await.context(HINT)?,
        "this storage does not hold the database's projects and logs; {HINT}"
    );
    let is_new = !to.exists();
    let outcome = async {
        make_room(to, &storage)?;
        under_hold(&from, (database, &storage), to).await
    };
    outcome.await.inspect_err(|_| _ = is_new.then(|| fs::remove_dir_all(to)))
}

fn make_room(to: &Path, storage: &Storage) -> anyhow::Result<()> {
    let prepare = || {
        fs::create_dir_all(to)?;
        ensure!(fs::read_dir(to)?.next().is_none(), "it is not empty; name a new folder");
        if let Some(objects) = storage.local_folder() {
            ensure!(!to.canonicalize()?.starts_with(objects.canonicalize()?), "it is in storage");
        }
        Ok(fs::set_permissions(to, Permissions::from_mode(0o700))?)
    };
    prepare().with_context(|| format!("cannot back up to {}", to.display()))
}

async fn under_hold(
    from: &Installation,
    (database, storage): (Database, &Storage),
    to: &Path,
) -> anyhow::Result<Manifest> {
    let (id, copied) = (millrace_protocol::random_hex(8), CancellationToken::new());
    let mut holder = Database::open(&from.database_url(), false).await?;
    holder.hold(&id).await.context("cannot tell the server to hold its deletions back")?;
    let hold = tokio::spawn(keep_holding(holder, id.clone(), copied.clone()));
    let copy = async {
        let draft = Draft::begin(to)?;
        let manifest = copy_database(from, database, &draft, id).await?;
        // A listing can miss both the pieces of a log and the one that replaces them meanwhile.
        for _ in 0..2 {
            let copy = |path| copy_object(storage, &draft, path);
            let objects = storage.walk(None)?.map_err(anyhow::Error::from);
            objects.try_for_each_concurrent(COPIES_AT_ONCE, copy).await?;
        }
        anyhow::Ok((draft, manifest))
    };
    let copy = copy.await;
    copied.cancel();
    let was_held = hold.await?;
    let (draft, manifest) = copy?;
    let was_held = was_held.context("the database was lost while the backup was made")?;
    ensure!(was_held, "the backup stalled, and the server may have deleted what it needs");
    draft.finish(manifest)
}

/// Returns whether the hold was unbroken.
async fn keep_holding(
    mut database: Database,
    id: String,
    until: CancellationToken,
) -> sqlx::Result<bool> {
    loop {
        until.run_until_cancelled(tokio::time::sleep(RENEW_EVERY)).await;
        let (is_last, is_held) = (until.is_cancelled(), database.renew_hold(&id).await?);
        if is_last || !is_held {
            database.end_hold(&id).await?;
            database.close().await;
            return Ok(is_held);
        }
    }
}

async fn copy_database(
    from: &Installation,
    mut database: Database,
    draft: &Draft,
    id: String,
) -> anyhow::Result<Manifest> {
    let is_locked =
        File::open(from.data.join("server.lock")).is_ok_and(|it| it.try_lock_shared().is_err());
    let made_at = crate::writer::now();
    database.freeze().await?;
    let (schema, (_, is_led)) = (database.version().await?, database.installation().await?);
    store::check_version("the database", schema)?;
    // After the snapshot, as a key is in the file before the database names it.
    check_keys(&from.data, &database.keys().await?)?;
    let mut keys = draft.create(KEY_FILE)?;
    keys.write_all(&fs::read(from.data.join(KEY_FILE))?)?;
    draft.add(keys)?;
    let mut tables = BTreeMap::new();
    for table in store::tables(schema)? {
        let (mut file, mut rows) = (draft.create(&table_file(&table.name))?, 0);
        let read = database.read_table(&table, |row| {
            rows += 1;
            let mut line = serde_json::to_vec(row)?;
            line.push(b'\n');
            Ok(file.write_all(&line)?)
        });
        read.await.with_context(|| format!("cannot copy the table {}", table.name))?;
        draft.add(file)?;
        let columns = table.columns.into_iter().map(|(name, _)| name).collect();
        tables.insert(table.name, TableManifest { columns, rows });
    }
    database.close().await;
    let (millrace, was_live) = (env!("CARGO_PKG_VERSION").into(), is_locked || is_led);
    Ok(Manifest { id, millrace, schema, made_at, was_live, tables, files: 0, bytes: 0 })
}

/// If it has gone since it was listed, what replaced it is in the same folder.
async fn copy_object(storage: &Storage, draft: &Draft, path: ObjectPath) -> anyhow::Result<()> {
    let mut wanted = vec![path.clone()];
    for _ in 0..TRIES {
        let mut is_complete = true;
        for path in &wanted {
            let copied = copy_if_there(storage, draft, path).await;
            is_complete &= copied.with_context(|| format!("cannot copy the object {path}"))?;
        }
        if is_complete {
            return Ok(());
        }
        wanted = storage.walk(path.parent().as_ref())?.try_collect().await?;
    }
    anyhow::bail!("the objects beside {path} keep changing")
}

async fn copy_if_there(
    storage: &Storage,
    draft: &Draft,
    path: &ObjectPath,
) -> anyhow::Result<bool> {
    let name = format!("{OBJECTS}{path}");
    if draft.has(&name) {
        return Ok(true);
    }
    let mut file = draft.create(&name)?;
    let Some(body) = storage.stream(path).await? else { return Ok(false) };
    let mut chunks = body.into_data_stream();
    loop {
        match chunks.try_next().await {
            Ok(Some(chunk)) => file.write_all(&chunk)?,
            Ok(None) => return Ok(draft.add(file).map(|()| true)?),
            // HDFS breaks off the read of a file that is deleted.
            Err(_) if !storage.has(path).await? => return Ok(false),
            Err(error) => return Err(error.into()),
        }
    }
}
