//! What is done in a server's data folder: the first start, and commands of whoever has the host.

use std::path::Path;

use anyhow::{Context, ensure};
use millrace_protocol::api::{self, KeyState, Role};

use super::file::{KeyFile, Material, write_private};
use super::{Keys, missing};
use crate::records::TokenRecord;
use crate::store::{Batch, SideDoor, Store, database_url, refuse_newer};

pub const KEY_FILE: &str = "keys.json";
pub const TOKEN_FILE: &str = "admin-token";

impl Keys {
    /// The keys of a database that is in use.
    fn load(data: &Path, listed: &[api::Key]) -> anyhow::Result<Self> {
        let path = data.join(KEY_FILE);
        let current = listed.iter().find(|key| key.state == KeyState::Current);
        let current = current.context("no server has used this database yet")?;
        let keys = Self::new(&path, Self::read(&path).map_err(|it| missing(&current.id, &it))?)?;
        keys.follow(listed)?;
        Ok(keys)
    }

    fn new_operator(&self) -> TokenRecord {
        TokenRecord::new(self, None, "operator", Role::Admin, None)
    }

    pub(super) fn write_operator_token(&self, operator: &TokenRecord) -> anyhow::Result<()> {
        let line = format!("{}\n", operator.sign(self).expose());
        write_private(&self.path.with_file_name(TOKEN_FILE), line.as_bytes())
    }
}

/// The keys and the operator's token, which the first start makes.
pub async fn open(data: &Path, store: &Store) -> anyhow::Result<(Keys, TokenRecord)> {
    if let Some(operator) = store.operator_token().await? {
        return Ok((Keys::load(data, &store.keys().await?)?, operator));
    }
    let keys = Keys::load_or_create(&data.join(KEY_FILE))?;
    let operator = keys.new_operator();
    // The file first: after a crash in between, the next start makes both anew.
    keys.write_operator_token(&operator)?;
    let (mut batch, since) = (Batch::default(), operator.token.created_at);
    batch.put_key(&api::Key { id: keys.id(), state: KeyState::Current, since });
    batch.add_token(&operator);
    store.commit(batch).await?;
    Ok((keys, operator))
}

/// Whether the folder has every key that the database needs.
pub fn check_keys(data: &Path, listed: &[api::Key]) -> anyhow::Result<()> {
    Keys::load(data, listed).map(drop)
}

/// Gives a new data folder a backup's keys, and the operator's token as it was then.
pub fn restore_keys(
    from: &Path,
    data: &Path,
    listed: &[api::Key],
    operator: &TokenRecord,
) -> anyhow::Result<()> {
    write_private(&data.join(KEY_FILE), &std::fs::read(from)?)?;
    Keys::load(data, listed)?.write_operator_token(operator)
}

/// A `keys.json` for servers that must all have it before the first of them starts.
pub fn first_keys() -> serde_json::Value {
    serde_json::json!(KeyFile { keys: vec![Material::random()] })
}

/// Adds a key to the folder's `keys.json` and returns its id. Nothing uses it yet.
pub fn add_key(data: &Path) -> anyhow::Result<String> {
    let (path, key) = (data.join(KEY_FILE), Material::random());
    let (mut file, id) = (KeyFile::read(&path)?, key.id.clone());
    file.keys.push(key);
    file.write(&path).map(|()| id)
}

/// Ends the operator's token, writes a new one and returns the file's path. No server keeps that
/// one in memory, so it takes effect at once whether or not one is running.
pub async fn replace_operator_token(
    data: &Path,
    database: Option<String>,
) -> anyhow::Result<std::path::PathBuf> {
    let (data, hint) = (std::path::absolute(data)?, "give the server's --data and --database");
    let file = data.join("millrace.db");
    ensure!(database.is_some() || file.exists(), "there is no {}; {hint}", file.display());
    let url = database_url(database.as_deref(), &data);
    refuse_newer(&url).await?;
    let open = async {
        let mut door = SideDoor::open(&url).await?;
        anyhow::Ok((door.keys().await?, door))
    };
    let (listed, mut door) = open.await.context(format!("cannot read the database; {hint}"))?;
    let keys = Keys::load(&data, &listed)?;
    let operator = TokenRecord { is_unaudited: true, ..keys.new_operator() };
    keys.write_operator_token(&operator)?;
    door.replace_operator_token(&operator).await.context("cannot store the token; try again")?;
    Ok(data.join(TOKEN_FILE))
}
