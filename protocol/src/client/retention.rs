//! How long history is kept. With no team, the calls are the operator's, for the installation.

use std::time::Duration;

use reqwest::Method;

use super::{Client, Result};
use crate::api::{Page, Retention, RetentionStatus, Sweep, Swept};

const LONGEST_SWEEP: Duration = Duration::from_secs(6 * 3600);

impl Client {
    pub async fn retention(&self, team: Option<&str>) -> Result<RetentionStatus> {
        self.call_within(team, Method::GET, &["retention"]).json().await
    }

    /// Replaces every period that was set there.
    pub async fn set_retention(
        &self,
        team: Option<&str>,
        periods: &Retention,
    ) -> Result<RetentionStatus> {
        self.call_within(team, Method::PUT, &["retention"]).body(periods).repeatable().json().await
    }

    pub async fn sweep(&self, team: Option<&str>, how: &Sweep) -> Result<Vec<Swept>> {
        let call = self.call_within(team, Method::POST, &["retention", "sweep"]);
        Ok(call.body(how).lasting(LONGEST_SWEEP).json::<Page<Swept>>().await?.items)
    }
}
