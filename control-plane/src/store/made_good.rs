//! Failures that a later run has made good, as the retry of a backfill does.

use millrace_flow::RunState;

use super::statement::places;
use super::{Store, StoredRun};

impl Store {
    /// Leaves out each run whose date's latest run is a whole success with the same parameters.
    pub async fn not_made_good(&self, mut failed: Vec<StoredRun>) -> sqlx::Result<Vec<StoredRun>> {
        if failed.is_empty() {
            return Ok(failed);
        }
        let mut ids = Vec::new();
        let condition = format!(
            "r.id IN (SELECT (SELECT max(s.id) FROM runs s WHERE s.team = f.team \
             AND s.project = f.project AND s.flow = f.flow AND s.logical_date = f.logical_date) \
             FROM runs f WHERE f.id IN ({}))",
            places(&mut ids, failed.iter().map(StoredRun::id))
        );
        let mut latest = self.select_runs(&condition, ids).await?;
        latest.retain(|it| it.status.progress.state == RunState::Succeeded && !it.record.partial);
        failed.retain(|run| {
            let own = &run.record.facts;
            !latest.iter().map(|it| &it.record.facts).any(|other| {
                (&other.project, &other.flow, other.logical_date, &other.params)
                    == (&own.project, &own.flow, own.logical_date, &own.params)
            })
        });
        Ok(failed)
    }
}
