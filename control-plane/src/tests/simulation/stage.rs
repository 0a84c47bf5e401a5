//! One database with a store for each server. It is put back between seeds, as opening a new one
//! would take longer than playing.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use crate::store::Store;
use crate::tests::rig::Rig;

pub const AGENTS: [&str; 2] = ["north", "south"];

pub struct Stage {
    pub rig: Rig,
    pub stores: [Arc<Store>; 2],
    pub start: Timestamp,
    connection: AnyConnection,
    put_back: String,
}

impl Stage {
    pub async fn new() -> Self {
        // No step cuts the database's power, so commits need not wait for a disk.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir());
        let mut rig = Rig::in_folder(folder.unwrap()).await;
        for name in AGENTS {
            rig.agent(name, 0).await;
        }
        let mut connection = AnyConnection::connect(&rig.url).await.unwrap();
        let tables = sqlx::query_scalar("SELECT name FROM sqlite_schema WHERE type = 'table'");
        let tables: Vec<String> = tables.fetch_all(&mut connection).await.unwrap();
        let for_each =
            |text: &str| tables.iter().map(|it| text.replace('#', it)).collect::<String>();
        let keep =
            for_each("CREATE TEMP TABLE kept_# AS SELECT * FROM #;") + "PRAGMA foreign_keys = 0";
        sqlx::raw_sql(AssertSqlSafe(keep)).execute(&mut connection).await.unwrap();
        let put_back = for_each("DELETE FROM #; INSERT INTO # SELECT * FROM kept_#;");
        let stores = [rig.store.clone(), Arc::new(Store::open(&rig.url).await.unwrap())];
        Self {
            start: rig.now,
            rig,
            stores,
            connection,
            put_back: format!("BEGIN; {put_back} COMMIT"),
        }
    }

    /// Leaves the team with its two agents and this flow, and nothing else.
    pub async fn set(&mut self, flow: Value) {
        let put_back = sqlx::raw_sql(AssertSqlSafe(self.put_back.clone()));
        put_back.execute(&mut self.connection).await.unwrap();
        self.rig.now = self.start;
        self.rig.store.seize_lead().await.unwrap();
        self.rig.restart_after(0).await;
        self.rig.deploy(flow, false).await;
    }
}
