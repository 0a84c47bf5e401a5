//! Server-sent events. Each stream waits on a call that the API holds until there is news.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, Query};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::future::select_all;
use futures_util::stream;
use millrace_protocol::client::TeamClient;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::failure::{Failure, Result};
use crate::log::{self, Painter, Source, WINDOW};
use crate::visit::{Person, Visit};

/// The session is checked again at least this often.
const HOLD: Duration = Duration::from_secs(60);
/// A busy team changes thousands of times a second, which no one can read.
const TEAM_GAP: Duration = Duration::from_secs(1);
const RUN_GAP: Duration = Duration::from_millis(150);

pub fn routes() -> Router {
    Router::new()
        .route("/events", get(of_team))
        .route("/runs/{run}/events", get(of_run))
        .route("/runs/{run}/jobs/{job}/log/events", get(of_log))
}

/// Sends what `next` gives, at least `gap` apart. A failure ends the stream.
fn events<S: Send + 'static, F: Future<Output = Result<(Value, S)>> + Send + 'static>(
    first: S,
    gap: Duration,
    next: impl Fn(S) -> F + Send + 'static,
) -> Response {
    let events = stream::unfold((first, Duration::ZERO), move |(state, pause)| {
        let next = next(state);
        async move {
            sleep(pause).await;
            let (data, state) = next.await.ok()?;
            Some((Ok::<_, Infallible>(Event::default().data(data.to_string())), (state, gap)))
        }
    });
    // nginx would otherwise hold events back.
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default()))
        .into_response()
}

#[derive(Deserialize)]
pub struct Since {
    since: i64,
}

async fn team_news(team: TeamClient, since: i64) -> Result<(Value, i64)> {
    loop {
        let revision = team.revision_after(since, HOLD).await?;
        if revision > since {
            return Ok((revision.into(), revision));
        }
    }
}

async fn of_team(Visit { team, .. }: Visit, Query(Since { since }): Query<Since>) -> Response {
    events(since, TEAM_GAP, move |since| team_news(team.clone(), since))
}

pub async fn of_all_teams(person: Person, Query(Since { since }): Query<Since>) -> Result {
    let teams = person.api.teams().await?;
    let teams = Vec::from_iter(teams.iter().map(|team| person.api.team(&team.name)));
    Ok(events(since, 5 * TEAM_GAP, move |since| {
        let news =
            Vec::from_iter(teams.iter().map(|team| Box::pin(team_news(team.clone(), since))));
        async move {
            match news.is_empty() {
                true => std::future::pending().await,
                false => select_all(news).await.0,
            }
        }
    }))
}

async fn run_news(team: TeamClient, id: i64, since: i64) -> Result<(Value, i64)> {
    loop {
        let (of_team, run) = (team.revision().await?, team.run(id, None).await?);
        if run.revision != since {
            return Ok((run.revision.into(), run.revision));
        } else if run.state.is_final() {
            // The API holds no call on a run that has ended, yet someone may rerun it.
            team.revision_after(of_team, HOLD).await?;
            sleep(TEAM_GAP).await;
        } else {
            team.changes(id, since, Some(HOLD)).await?;
        }
    }
}

async fn of_run(
    Visit { team, .. }: Visit,
    Path((_, run)): Path<(String, i64)>,
    Query(Since { since }): Query<Since>,
) -> Response {
    events(since, RUN_GAP, move |since| run_news(team.clone(), run, since))
}

#[derive(Deserialize)]
struct Following {
    attempt: u32,
    offset: u64,
}

/// How far a log has been read, and whether that is all of it.
type Progress = (Painter, u64, bool);

/// A reader who falls more than a window behind skips to the end.
async fn log_news(source: Source, progress: Progress) -> Result<(Value, Progress)> {
    let (mut painter, offset, is_done) = progress;
    if is_done {
        return Err(Failure::not_found("the log has ended"));
    }
    let mut log = source.open(offset, Some(WINDOW), Some(HOLD)).await?;
    let (bytes, skipped) =
        (log::read(&mut log, WINDOW).await?, log.length.saturating_sub(offset) > WINDOW);
    let (html, end) = (painter.paint(&bytes, log.complete).0, log.length.max(offset));
    let resume = end - painter.held() as u64;
    let data =
        json!({ "html": html, "offset": resume, "skipped": skipped, "complete": log.complete });
    Ok((data, (painter, end, log.complete)))
}

async fn of_log(
    Visit { team, .. }: Visit,
    Path((_, run, job)): Path<(String, i64, String)>,
    Query(Following { attempt, offset }): Query<Following>,
) -> Response {
    let source = Source { team, run, job, attempt };
    events((Painter::default(), offset, false), RUN_GAP, move |at| log_news(source.clone(), at))
}
