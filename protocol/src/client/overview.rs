//! Many flows and runs in one answer.

use std::time::Duration;

use super::{Result, TeamClient};
use crate::api::{
    FlowFilter, FlowSummary, Grid, Overview, Page, Run, RunFilter, Sources, TeamChanges,
};

impl TeamClient {
    /// See [`TeamChanges`].
    pub async fn revision(&self) -> Result<i64> {
        Ok(self.get(&["changes"]).json::<TeamChanges>().await?.revision)
    }

    /// The team's revision, held until that is past `since`.
    pub async fn revision_after(&self, since: i64, wait: Duration) -> Result<i64> {
        let call = self.get(&["changes"]).query("since", Some(since)).hold(Some(wait));
        Ok(call.json::<TeamChanges>().await?.revision)
    }

    pub async fn overview(&self) -> Result<Overview> {
        self.get(&["overview"]).json().await
    }

    /// An empty `cursor` gives the first page, here and below.
    pub async fn flows(
        &self,
        filter: FlowFilter,
        limit: usize,
        cursor: &str,
    ) -> Result<Page<FlowSummary>> {
        let call = self.get(&["flows"]).query("project", filter.project).query("q", filter.q);
        let call = call.query("date", filter.date).query("runs", filter.runs);
        call.page_at(cursor, limit).await
    }

    pub async fn page_of_runs(
        &self,
        filter: RunFilter,
        limit: usize,
        cursor: &str,
    ) -> Result<Page<Run>> {
        self.list_runs(filter).page_at(cursor, limit).await
    }

    pub async fn grid(&self, project: &str, flow: &str, jobs: usize, cursor: &str) -> Result<Grid> {
        let call = self.get(&["projects", project, "flows", flow, "grid"]);
        call.query("limit", Some(jobs)).query("cursor", Some(cursor)).json().await
    }

    pub async fn sources(&self, project: &str, version: i64) -> Result<Sources> {
        self.get(&["projects", project, "versions", &version.to_string(), "sources"]).json().await
    }
}
