//! A team's alerts.

use super::{Result, TeamClient};
use crate::api::{Alert, Page};

impl TeamClient {
    /// The newest first.
    pub async fn alerts(&self, limit: usize) -> Result<Vec<Alert>> {
        self.get(&["alerts"]).first(limit).await
    }

    pub async fn page_of_alerts(&self, cursor: &str, limit: usize) -> Result<Page<Alert>> {
        self.get(&["alerts"]).page_at(cursor, limit).await
    }
}
