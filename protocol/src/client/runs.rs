//! A team's runs, their jobs and their logs.

use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use reqwest::{Method, Response};

use super::{Error, Result, TeamClient};
use crate::api::{
    Attempt, Cancel, Job, LOG_ATTEMPT_HEADER, LOG_COMPLETE_HEADER, LOG_INCOMPLETE_HEADER,
    LOG_LENGTH_HEADER, NewRun, Rerun, Rerunning, Run, RunChanges, RunFilter,
};

#[derive(Debug, Clone, Copy, Default)]
pub struct LogQuery {
    /// The latest, if none is given.
    pub attempt: Option<u32>,
    pub offset: Option<u64>,
    /// Only this many bytes from the end.
    pub tail: Option<u64>,
    /// How long to wait for bytes past `offset`.
    pub wait: Option<Duration>,
}

/// Part of a log, still arriving.
#[derive(Debug)]
pub struct Log {
    /// 0 if none has started.
    pub attempt: u32,
    /// The attempt can add nothing more.
    pub complete: bool,
    /// Of the whole log so far.
    pub length: u64,
    /// Why it may lack some of what the attempt printed.
    pub incomplete: Option<String>,
    response: Response,
}

impl Log {
    fn new(response: Response) -> Result<Self> {
        Ok(Self {
            attempt: header(&response, LOG_ATTEMPT_HEADER)?,
            complete: header(&response, LOG_COMPLETE_HEADER)?,
            length: header(&response, LOG_LENGTH_HEADER)?,
            incomplete: header(&response, LOG_INCOMPLETE_HEADER).ok(),
            response,
        })
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = self.response.chunk().await;
        chunk.map_err(|error| Error::unreachable(self.response.url(), &error))
    }

    /// The rest, in memory.
    pub async fn bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }
}

fn header<T: FromStr>(response: &Response, name: &str) -> Result<T> {
    let value = response.headers().get(name).and_then(|value| value.to_str().ok()?.parse().ok());
    value.ok_or_else(|| Error::unexpected(response.url(), format!("a log lacks its {name} header")))
}

impl TeamClient {
    pub async fn start(&self, project: &str, flow: &str, run: &NewRun) -> Result<Run> {
        self.start_once(project, flow, run, None).await
    }

    /// With a `key` of the caller's, a repeat of the whole call gives the same run.
    pub async fn start_once(
        &self,
        project: &str,
        flow: &str,
        run: &NewRun,
        key: Option<&str>,
    ) -> Result<Run> {
        let call = self.call(Method::POST, &["projects", project, "flows", flow, "runs"]);
        call.body(run).keyed(key).repeatable().json().await
    }

    /// The newest first.
    pub async fn runs(&self, filter: RunFilter, limit: usize) -> Result<Vec<Run>> {
        self.list_runs(filter).first(limit).await
    }

    pub(super) fn list_runs(&self, filter: RunFilter) -> super::Call<'_> {
        let call = self.get(&["runs"]).query("project", filter.project).query("flow", filter.flow);
        let call = call.query("start", filter.start).query("end", filter.end);
        call.query("state", filter.state).query("stale", filter.stale)
    }

    /// With `wait`, the answer is held until the run ends or that time has passed.
    pub async fn run(&self, run: i64, wait: Option<Duration>) -> Result<Run> {
        self.get(&["runs", &run.to_string()]).hold(wait).json().await
    }

    /// Held until the run is past revision `since` or has ended. Revision 0 gives every job.
    pub async fn changes(
        &self,
        run: i64,
        since: i64,
        wait: Option<Duration>,
    ) -> Result<RunChanges> {
        let call = self.get(&["runs", &run.to_string(), "changes"]);
        call.query("since", Some(since)).hold(wait).json().await
    }

    /// In the flow's order.
    pub async fn jobs(&self, run: i64) -> Result<Vec<Job>> {
        self.get(&["runs", &run.to_string(), "jobs"]).all().await
    }

    pub async fn job(&self, run: i64, job: &str) -> Result<Job> {
        self.get(&["runs", &run.to_string(), "jobs", job]).json().await
    }

    pub async fn attempts(&self, run: i64, job: &str) -> Result<Vec<Attempt>> {
        self.get(&["runs", &run.to_string(), "jobs", job, "attempts"]).all().await
    }

    pub async fn log(&self, run: i64, job: &str, query: LogQuery) -> Result<Log> {
        let call = self.get(&["runs", &run.to_string(), "jobs", job, "log"]);
        let call = call.query("attempt", query.attempt).query("offset", query.offset);
        Log::new(call.query("tail", query.tail).hold(query.wait).stream().await?)
    }

    pub async fn cancel(&self, run: i64, how: &Cancel) -> Result<Run> {
        let call = self.call(Method::POST, &["runs", &run.to_string(), "cancel"]);
        call.body(how).repeatable().json().await
    }

    pub async fn rerun(&self, run: i64, how: &Rerun) -> Result<Rerunning> {
        let call = self.call(Method::POST, &["runs", &run.to_string(), "rerun"]);
        call.body(how).repeatable().json().await
    }
}
