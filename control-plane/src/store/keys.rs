//! Which keys are in use, and all that depends on them.

use millrace_protocol::api;
use sqlx::{AnyConnection, Connection, Executor};

use super::dialect::Dialect;
use super::statement::{Statement, json, sql};
use super::{Batch, Store, record};
use crate::records::{PoolRecord, SettingRecord, TokenRecord};

pub(super) fn all_keys() -> Statement {
    sql!("SELECT record FROM key_states ORDER BY id")
}

impl Batch {
    pub fn put_key(&mut self, key: &api::Key) {
        self.push(sql!(
            "INSERT INTO key_states VALUES ($1, $2) \
             ON CONFLICT (id) DO UPDATE SET record = excluded.record",
            &key.id,
            json(key),
        ));
    }

    /// A token that has been revoked meanwhile stays so.
    pub fn update_token(&mut self, record: &TokenRecord) {
        let text = "UPDATE tokens SET record = $1 WHERE id = $2";
        self.push(sql!(text, json(record), &record.token.id));
    }
}

impl Store {
    pub async fn keys(&self) -> sqlx::Result<Vec<api::Key>> {
        self.all(all_keys()).await
    }

    pub async fn sealed_settings(&self) -> sqlx::Result<Vec<SettingRecord>> {
        self.all(sql!("SELECT record FROM settings WHERE kind IN ('secret', 'connection')")).await
    }

    pub async fn all_tokens(&self) -> sqlx::Result<Vec<TokenRecord>> {
        self.all(sql!("SELECT record FROM tokens ORDER BY team, id")).await
    }

    pub async fn all_pools(&self) -> sqlx::Result<Vec<PoolRecord>> {
        self.all(sql!("SELECT record FROM pools")).await
    }
}

/// A connection beside the writer's, for a command on the server's host. It changes no schema, and
/// no row that a server keeps in memory.
pub struct SideDoor(AnyConnection);

impl SideDoor {
    pub async fn open(url: &str) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        Dialect::of(url)?;
        Ok(Self(AnyConnection::connect(url).await?))
    }

    pub async fn keys(&mut self) -> sqlx::Result<Vec<api::Key>> {
        self.0.fetch_all(all_keys().into_query()).await?.iter().map(|row| record(row, 0)).collect()
    }

    pub async fn replace_operator_token(&mut self, new: &TokenRecord) -> sqlx::Result<()> {
        let text = "UPDATE tokens SET id = $1, record = $2 WHERE team = ''";
        self.0.execute(sql!(text, &new.token.id, json(new)).into_query()).await.map(drop)
    }
}
