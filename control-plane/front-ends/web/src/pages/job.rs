//! One job of a run: its attempts, its log, and what it was given and left.

use std::sync::LazyLock;

use askama::Template;
use axum::Router;
use axum::extract::Path;
use axum::http::header::CONTENT_LENGTH;
use axum::response::IntoResponse;
use axum::routing::get;
use futures_util::stream::try_unfold;
use millrace_flow::JobState;
use millrace_protocol::api::{Attempt, Diff, Job, JobArtifact, Run};
use millrace_protocol::client::{self, LogQuery};
use regex::Regex;

use super::parts;
use super::run::{awaits_approval, child_run};
use crate::failure::{Result, render};
use crate::links;
use crate::log::{self, Findings, Painter, Place, Source, Window};
use crate::show;
use crate::transfer::attachment;
use crate::visit::{Frame, Visit};

/// A failed job of a larger run is compared with the last success only on request.
const COMPARED_UNASKED: u32 = 500;
const TRACKING_URL: &str = "tracking_url";

type JobPath = Path<(String, i64, String)>;

pub fn routes() -> Router {
    Router::new()
        .route("/runs/{run}/jobs/{job}", get(job))
        .route("/runs/{run}/jobs/{job}/log", get(download_log))
        .route("/runs/{run}/jobs/{job}/artifact", get(download_artifact))
}

enum Shown {
    Nothing(String),
    Window(Window),
    Findings(Findings),
}

#[derive(Template)]
#[template(path = "job.html")]
struct JobPage {
    frame: Frame,
    run: Run,
    job: Job,
    /// Those that have ended.
    attempts: Vec<Attempt>,
    /// The one whose log is shown, or 0.
    attempt: u32,
    command: Option<String>,
    log: Shown,
    is_at_end: bool,
    application: Option<String>,
    artifacts: Vec<JobArtifact>,
    /// With the last success, or why there is none.
    comparison: Option<std::result::Result<Diff, String>>,
}

impl JobPage {
    fn here(&self) -> String {
        self.frame.to.job(self.run.id, &self.job.name)
    }

    /// This attempt's log at another place.
    fn log_at(&self, edge: &str, offset: impl ToString) -> String {
        let (asked, offset) = (|name| (name, self.frame.asked(name)), offset.to_string());
        links::with(&self.here(), &[asked("attempt"), asked("find"), (edge, &offset)])
    }
}

/// Until it ends well, a Spark job has its application's address only in its log.
async fn application(source: &Source, job: &Job) -> Option<String> {
    static ANNOUNCED: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?:tracking URL: |SparkUI.* started at )(https?://[!-~]+)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    if let Some(url) = job.outputs.get(TRACKING_URL).filter(|_| source.attempt == job.attempts) {
        return links::external(url.as_str()?).map(str::to_owned);
    } else if job.job_type != "spark" || source.attempt == 0 {
        return None;
    }
    let start = log::read(&mut source.open(0, None, None).await.ok()?, log::WINDOW).await.ok()?;
    Some(ANNOUNCED.captures(&String::from_utf8_lossy(&start))?[1].to_owned())
}

async fn shown(frame: &Frame, source: &Source, place: Place) -> Result<Shown> {
    let wanted = parts::given(frame.asked("find")).map(|text| log::pattern(&text)).transpose()?;
    Ok(match wanted {
        _ if source.attempt == 0 => Shown::Nothing("It has not started, so it has no log.".into()),
        Some(wanted) if place == Place::End => Shown::Findings(
            source.search(&wanted, frame.asked("after").parse().unwrap_or(0)).await?,
        ),
        wanted => Shown::Window(source.window(place, Painter::marking(wanted)).await?),
    })
}

async fn job(Visit { team, frame, .. }: Visit, Path((_, id, name)): JobPath) -> Result {
    let (run, job) = (team.run(id, None).await?, team.job(id, &name).await?);
    let attempts = team.attempts(id, &name).await?;
    let attempt = frame.asked("attempt").parse().unwrap_or(job.attempts);
    let earlier = attempts.iter().find(|earlier| earlier.number == attempt);
    let command = earlier.map_or(&job.command, |earlier| &earlier.command).clone();
    let place = match (frame.asked("from").parse(), frame.asked("until").parse()) {
        (Ok(start), _) => Place::From(start),
        (_, Ok(end)) => Place::Until(end),
        _ => Place::End,
    };
    let source = Source { team: team.clone(), run: id, job: name.clone(), attempt };
    let log = shown(&frame, &source, place).await.unwrap_or_else(|it| Shown::Nothing(it.detail));
    let artifacts = match job.state {
        JobState::Succeeded => team.job_artifacts(id, &name).await.unwrap_or_default(),
        _ => Vec::new(),
    };
    let is_compared = !frame.asked("compare").is_empty()
        || (job.state == JobState::Failed && parts::job_count(&run) <= COMPARED_UNASKED);
    let mut comparison = None;
    if is_compared {
        let mut diff = team.diff(id, "last-success").await.map_err(|error| match error.status() {
            Some(409) => "no other run of this flow has succeeded.".to_owned(),
            _ => error.to_string(),
        });
        if let Ok(diff) = &mut diff {
            diff.differences.retain(|it| it.job.as_ref().is_none_or(|job| *job == name));
        }
        comparison = Some(diff);
    }
    let (application, is_at_end) = (application(&source, &job).await, place == Place::End);
    render(JobPage {
        frame,
        run,
        job,
        attempts,
        attempt,
        command,
        log,
        is_at_end,
        application,
        artifacts,
        comparison,
    })
}

async fn download_log(Visit { team, frame, .. }: Visit, Path((_, id, name)): JobPath) -> Result {
    let query = LogQuery { attempt: frame.asked("attempt").parse().ok(), ..LogQuery::default() };
    let log = team.log(id, &name, query).await?;
    let (file, length) = (format!("{id}-{name}-{}.log", log.attempt), log.length.to_string());
    let chunks = try_unfold(log, async |mut log| {
        Ok::<_, client::Error>(log.chunk().await?.map(|chunk| (chunk, log)))
    });
    let file = attachment(&file, chunks);
    Ok(([(CONTENT_LENGTH, length)], file).into_response())
}

async fn download_artifact(
    Visit { team, frame, .. }: Visit,
    Path((_, id, name)): JobPath,
) -> Result {
    let path = frame.asked("path");
    let file = team.download_job_artifact(id, &name, path).await?;
    let chunks = try_unfold(file, async |mut file| {
        Ok::<_, client::Error>(file.chunk().await?.map(|chunk| (chunk, file)))
    });
    Ok(attachment(path.rsplit('/').next().unwrap_or(path), chunks))
}
