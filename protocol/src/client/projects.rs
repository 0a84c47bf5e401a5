//! Projects apart from deploying them, their versions, and a flow's runs.

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use millrace_flow::model::Properties;
use reqwest::Method;

use super::{Error, Result, TeamClient};
use crate::api::{
    Flow, FlowRuns, JobProperties, NewProject, Project, ProjectChange, ProjectDetail, Run,
};

impl TeamClient {
    pub async fn create_project(&self, project: &NewProject) -> Result<ProjectDetail> {
        self.call(Method::POST, &["projects"]).body(project).json().await
    }

    pub async fn change_project(
        &self,
        name: &str,
        change: &ProjectChange,
    ) -> Result<ProjectDetail> {
        self.call(Method::PATCH, &["projects", name]).body(change).repeatable().json().await
    }

    /// The newest first.
    pub async fn versions(&self, project: &str, limit: usize) -> Result<Vec<Project>> {
        self.get(&["projects", project, "versions"]).first(limit).await
    }

    /// A version's zip, as it arrives.
    pub async fn download(
        &self,
        project: &str,
        version: i64,
    ) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        let call = self.get(&["projects", project, "versions", &version.to_string(), "content"]);
        let response = call.stream().await?;
        let url = response.url().clone();
        Ok(response.bytes_stream().map_err(move |error| Error::unreachable(&url, &error)))
    }

    pub async fn set_job_properties(
        &self,
        (project, flow, job): (&str, &str, &str),
        properties: Properties,
    ) -> Result<Project> {
        let path = ["projects", project, "flows", flow, "jobs", job, "properties"];
        self.call(Method::PUT, &path).body(&JobProperties { properties }).json().await
    }

    /// The flow as this run has it, whatever has been deployed since.
    pub async fn flow_of_run(&self, run: i64) -> Result<Flow> {
        self.get(&["runs", &run.to_string(), "flow"]).json().await
    }

    /// Up to `limit` (at most 1,000) of a flow's runs, newest first, after the first `offset`.
    pub async fn history(
        &self,
        project: &str,
        flow: &str,
        offset: usize,
        limit: usize,
    ) -> Result<FlowRuns> {
        let call = self.get(&["projects", project, "flows", flow, "runs"]);
        call.query("offset", Some(offset)).query("limit", Some(limit)).json().await
    }

    /// A flow's runs that have not ended, newest first.
    pub async fn live_runs(&self, project: &str, flow: &str) -> Result<Vec<Run>> {
        self.get(&["projects", project, "flows", flow, "live-runs"]).all().await
    }
}
