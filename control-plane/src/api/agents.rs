//! The routes that agents call, as `millrace_protocol::agent` describes them.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use millrace_flow::Object;
use millrace_protocol::agent::{
    AssignmentId, Ending, Join, Joined, MAX_LOG_CHUNK, MAX_LOG_TAIL, MAX_MESSAGE, MAX_OUTPUTS,
    MAX_SLOTS, Renewed, SyncReply, SyncRequest,
};
use serde::Deserialize;

use super::Shared;
use super::extract::{Options, Payload, Segments, check_label, parse_json, read_body};
use crate::app::App;
use crate::audit::{Event, Whence};
use crate::auth::{AgentCaller, Joiner, Renewal};
use crate::error::{Error, Result};
use crate::records::{AgentId, RunRecord};
use crate::scheduler::Scheduler;
use crate::storage::{bundle_path, plugin_path};

/// Room for every slot to report its largest result at once.
const MAX_SYNC: u64 = 128 << 20;
const MOST_LISTED: usize = 100_000;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/join", post(join))
        .route("/renew", post(renew))
        .route("/sync", post(sync))
        .route("/assignments/{id}/bundle", get(bundle))
        .route("/assignments/{id}/plugin", get(plugin))
        .route("/assignments/{id}/artifacts/{digest}", get(artifact))
        .route("/assignments/{id}/log", put(append_log))
        .merge(super::parcels::agent_routes())
}

async fn join(
    State(app): Shared,
    Whence(origin): Whence,
    joiner: Joiner,
    Payload(join): Payload<Join>,
) -> Result<Json<Joined>> {
    check_label("agent", &join.name)?;
    let (renewal, Joiner { pool, token }) = (Renewal::new(&joiner, &join.nonce), joiner);
    let id = renewal.agent();
    let joined = Joined {
        agent: id.to_string(),
        team: pool.team.to_string(),
        pool: pool.name.to_string(),
        credential: renewal.credential(&app),
        renewal: renewal.0,
    };
    let event = Event::new(&pool.team, format!("agent {}", join.name), "agent.join", &pool.name);
    let command = move |scheduler: &mut crate::scheduler::Scheduler| {
        if scheduler.join(&pool, &token, &id, &join.name)? {
            scheduler.audit(event.clone().caused_by(&origin));
        }
        Ok(())
    };
    app.writer.call(command).await.map(|()| Json(joined))
}

async fn renew(State(app): Shared, renewal: Renewal) -> Result<Json<Renewed>> {
    let id = renewal.agent();
    app.writer.call(move |scheduler| scheduler.check_agent(&id)).await?;
    Ok(Json(Renewed { credential: renewal.credential(&app) }))
}

async fn sync(
    State(app): Shared,
    AgentCaller(agent): AgentCaller,
    request: Request,
) -> Result<Json<SyncReply>> {
    let request: SyncRequest = parse_json(&read_body(request, MAX_SYNC).await?)?;
    let request = within_limits(request)?;
    let (sequence, caller) = (request.sequence, agent.clone());
    let ended: Vec<_> = request.results.iter().map(|report| report.id).collect();
    let mut reply = app.writer.call(move |scheduler| scheduler.sync(&caller, &request)).await?;
    ended.into_iter().for_each(|id| app.logs.finish(id));
    // Agents that came back together would otherwise call together ever after, and hold up others.
    let hold = app.hold - app.hold / 1024 * (RandomState::new().hash_one(sequence) % 256) as u32;
    let reply = match tokio::time::timeout(hold, &mut reply).await {
        Ok(reply) => reply,
        Err(_elapsed) => {
            app.writer.call(move |scheduler| scheduler.end_hold(&agent, sequence)).await?;
            reply.await
        }
    };
    reply.map(Json).map_err(|_| Error::unavailable("the server is restarting; call again"))
}

/// An agent runs on a tenant's host, so what it sends is cut to size before the writer sees it.
fn within_limits(mut request: SyncRequest) -> Result<SyncRequest> {
    request.offer.iter().try_for_each(|offer| offer.check()).map_err(Error::invalid)?;
    request.pressure = request.pressure.as_deref().map(millrace_flow::names::excerpt);
    let SyncRequest {
        session,
        held,
        stopping,
        recovered,
        results,
        progress,
        workspaces,
        slots,
        ..
    } = &mut request;
    let lists = [
        held.len(),
        stopping.len(),
        recovered.len(),
        results.len(),
        progress.len(),
        workspaces.len(),
    ];
    if lists.iter().sum::<usize>() > MOST_LISTED || session.boot.len() + session.folder.len() > 1024
    {
        return Err(Error::invalid("the sync is far larger than any agent would send"));
    }
    *slots = MAX_SLOTS.min(*slots);
    let cut = |text: &mut String| text.truncate(text.floor_char_boundary(MAX_MESSAGE));
    let fits = |outputs: &Object| {
        outputs.is_empty()
            || serde_json::to_vec(outputs).is_ok_and(|json| json.len() <= MAX_OUTPUTS)
    };
    progress.retain(|progress| fits(&progress.outputs));
    progress
        .iter_mut()
        .flat_map(|progress| progress.command.iter_mut().chain(&mut progress.note))
        .for_each(cut);
    for report in results {
        let state_fits =
            !matches!(&report.ending, Ending::Asleep { state, .. } if state.len() > MAX_OUTPUTS);
        let tail_fits = report.log_tail.len() as u64 <= report.log_bytes.min(MAX_LOG_TAIL as u64);
        if !(fits(&report.outputs) && state_fits && tail_fits) {
            let reason = format!("its result is over the limit of {} KiB", MAX_OUTPUTS / 1024);
            report.ending = Ending::Failed { reason, retryable: false, exit_code: None };
            (report.outputs, report.log_tail, report.log_bytes) = Default::default();
        }
        if report.parcel.take_if(|parcel| !parcel.is_well_formed()).is_some() {
            let reason = "its agent described its artifacts wrongly".into();
            report.ending = Ending::Failed { reason, retryable: false, exit_code: None };
        }
        report.command.iter_mut().chain(&mut report.directory).for_each(cut);
        if let Ending::Skipped { reason }
        | Ending::Failed { reason, .. }
        | Ending::Asleep { reason, .. } = &mut report.ending
        {
            cut(reason);
        }
    }
    Ok(request)
}

pub(super) async fn assignment(
    app: &App,
    agent: AgentId,
    id: AssignmentId,
) -> Result<(Arc<RunRecord>, String)> {
    app.writer.call(move |scheduler| scheduler.assignment(&agent, id)).await
}

async fn bundle(
    State(app): Shared,
    AgentCaller(agent): AgentCaller,
    Segments(id): Segments<AssignmentId>,
) -> Result<Body> {
    let (run, _) = assignment(&app, agent, id).await?;
    let zip = app.storage.stream(&bundle_path(&run.facts.team, &run.pins.bundle)).await?;
    zip.ok_or_else(|| Error::not_found("bundle in storage with the digest", &run.pins.bundle))
}

async fn plugin(
    State(app): Shared,
    AgentCaller(agent): AgentCaller,
    Segments(id): Segments<AssignmentId>,
) -> Result<Body> {
    let (run, job_type) = assignment(&app, agent, id).await?;
    let pinned = run.pins.plugins[&job_type].as_ref().map_err(Error::invalid)?;
    let component =
        app.storage.stream(&plugin_path(pinned.owner.as_deref(), &pinned.plugin.digest)).await?;
    component
        .ok_or_else(|| Error::not_found("plugin in storage with the digest", &pinned.plugin.digest))
}

async fn artifact(
    State(app): Shared,
    AgentCaller(agent): AgentCaller,
    Segments((id, digest)): Segments<(AssignmentId, String)>,
) -> Result<Body> {
    let (run, _) = assignment(&app, agent, id).await?;
    let pinned = run.pins.artifacts.values().find(|artifact| artifact.digest == digest);
    let pinned = pinned.ok_or_else(|| Error::not_found("artifact with the digest", &digest))?;
    super::artifacts::content(&app, &run.facts.team, &pinned.digest).await
}

#[derive(Deserialize)]
struct Offset {
    offset: u64,
}

async fn append_log(
    State(app): Shared,
    AgentCaller(agent): AgentCaller,
    Segments(id): Segments<AssignmentId>,
    Options(Offset { offset }): Options<Offset>,
    request: Request,
) -> Result<StatusCode> {
    let (run, owed) = match assignment(&app, agent.clone(), id).await {
        Ok((run, _)) => (run, None),
        Err(unknown) if unknown.status == StatusCode::NOT_FOUND => {
            let (run, length) = app.store.owed_log(&agent, id).await?.ok_or(unknown)?;
            (Arc::new(run), Some(length))
        }
        Err(error) => return Err(error),
    };
    let bytes = read_body(request, MAX_LOG_CHUNK as u64).await?;
    let end = offset.checked_add(bytes.len() as u64);
    let end = end.filter(|end| owed.is_none_or(|length| *end <= length));
    let end = end.ok_or_else(|| Error::invalid("the offset is too large"))?;
    if bytes.is_empty() {
        return Ok(StatusCode::NO_CONTENT);
    }
    // The agent must tell this from a server that is away, to which no result could go either.
    let refuse = |error| Error { status: StatusCode::INSUFFICIENT_STORAGE, ..error };
    app.logs.append(&run.facts, id, offset, bytes.into()).await.map_err(refuse)?;
    match owed {
        None => {
            // The result may have overtaken this piece, and more may be owed.
            let note =
                move |scheduler: &mut Scheduler| Ok(scheduler.note_log(&agent, id, end).is_ok());
            if !app.writer.call(note).await? {
                app.logs.finish(id);
            }
        }
        Some(length) if end == length => {
            app.logs.finish(id);
            let settle = move |scheduler: &mut Scheduler| {
                scheduler.batch().remove_owed_log(id);
                Ok(())
            };
            app.writer.call(settle).await?;
        }
        Some(_) => {}
    }
    Ok(StatusCode::NO_CONTENT)
}
