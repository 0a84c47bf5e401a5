//! Logs whose end an agent still has, because storage was away when it reported the result.

use millrace_protocol::agent::AssignmentId;
use sqlx::Row;

use super::statement::sql;
use super::{Batch, Store, record};
use crate::records::RunRecord;

impl Batch {
    pub fn add_owed_log(&mut self, agent: &str, id: AssignmentId, length: u64) {
        self.push(sql!(
            "INSERT INTO owed_logs VALUES ($1, $2, $3, $4) ON CONFLICT (assignment) DO NOTHING",
            &id.to_string(),
            agent,
            id.run,
            i64::try_from(length).unwrap_or(i64::MAX),
        ));
    }

    pub fn remove_owed_log(&mut self, id: AssignmentId) {
        self.push(sql!("DELETE FROM owed_logs WHERE assignment = $1", &id.to_string()));
    }
}

impl Store {
    /// The run and the log's whole length, if this agent owes it.
    pub async fn owed_log(
        &self,
        agent: &str,
        id: AssignmentId,
    ) -> sqlx::Result<Option<(RunRecord, u64)>> {
        let text = "SELECT r.record, o.log_bytes FROM owed_logs o JOIN runs r ON r.id = o.run_id \
                    JOIN agents a ON a.id = o.agent WHERE o.assignment = $1 AND o.agent = $2";
        let rows = self.rows(sql!(text, &id.to_string(), agent)).await?;
        rows.first().map(|row| Ok((record(row, 0)?, row.try_get::<i64, _>(1)? as u64))).transpose()
    }
}
