//! What a server makes sure of before it serves: that it has the same files as the others.

use std::time::Duration;

use anyhow::{bail, ensure};
use futures_util::TryStreamExt;
use object_store::path::Path;

use super::{Forwarder, Leadership};
use crate::keys::TOKEN_FILE;
use crate::storage::Storage;
use crate::store::{Store, is_unused};

const MARKS: &str = "installations";

/// An empty object that says whose files the storage holds.
pub fn storage_mark(name: &str) -> Path {
    Path::from_iter([MARKS, name])
}

/// A forgotten `--database` would set up an empty installation with the same keys, which replaces the
/// operator's token and tells every agent that it has been removed.
pub async fn refuse_second_founding(
    database: &str,
    data: &std::path::Path,
    storage: &Storage,
) -> anyhow::Result<()> {
    if !is_unused(database).await {
        return Ok(());
    }
    let (what, option) = if data.join(TOKEN_FILE).exists() {
        ("data folder", "--data")
    } else if storage.check().is_ok()
        && storage.walk(Some(&MARKS.into()))?.try_next().await?.is_some()
    {
        ("storage", "--storage")
    } else {
        return Ok(());
    };
    // A server that starts beside this one may have set up all three since the first look.
    ensure!(
        !is_unused(database).await,
        "the database is empty, but the {what} belongs to an installation. Give that one's \
         --database; to move it to another, use `millrace backup` and `restore`; to begin anew, \
         give a new {option}"
    );
    Ok(())
}

/// Of servers that start on an empty database, the one that gets the lease sets it up. This returns
/// when that is this server, or once another has done it.
pub async fn await_founding(
    store: &Store,
    storage: &Storage,
    leadership: &mut Leadership,
) -> anyhow::Result<()> {
    while store.operator_token().await?.is_none() {
        leadership.step().await?;
        if leadership.is_leading() {
            let mark = storage_mark(&store.lease().await?.installation);
            // Another may have set it up and stopped since we looked.
            if store.operator_token().await?.is_none() {
                storage.put_once(&mark, Default::default()).await?;
            }
            return Ok(store.reconnect().await?);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Storage that is away is not checked: it is one that this server has used before.
pub async fn check_mark(store: &Store, storage: &Storage) -> anyhow::Result<()> {
    let mark = storage_mark(&store.lease().await?.installation);
    ensure!(
        storage.check().is_err() || storage.has(&mark).await?,
        "this storage does not hold the database's projects and logs; give every server the same \
         --storage (if the files are lost for good, create an empty `{mark}` in it)"
    );
    Ok(())
}

/// A copy of the storage has the mark too, so a standby asks whether the leader sees a new object.
pub async fn check_storage(storage: &Storage, forwarder: &Forwarder) -> anyhow::Result<()> {
    let Some(leader) = forwarder.leader().filter(|_| storage.check().is_ok()) else {
        return Ok(());
    };
    let name = format!("probe-{}", millrace_protocol::random_hex(8));
    storage.put_once(&storage_mark(&name), Default::default()).await?;
    let seen = forwarder.ask_for_mark(&leader, &name).await;
    storage.delete(&storage_mark(&name)).await?;
    match seen {
        Ok(true) => {}
        Ok(false) => bail!(
            "the leader at {} does not see what this server stores; give every server the same \
             --storage, and not a copy of it",
            leader.url
        ),
        Err(why) => tracing::warn!("cannot reach the leader at {} yet: {why}", leader.url),
    }
    Ok(())
}
