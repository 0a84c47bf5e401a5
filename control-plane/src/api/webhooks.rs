//! Starting flows on a signed call.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use millrace_flow::context::{Context, RunFacts};
use millrace_flow::{RunKind, template};
use millrace_protocol::api::WebhookRuns;
use serde_json::Value;
use utoipa_axum::routes;

use super::extract::{MAX_JSON, Segments, parse_json, read_body};
use super::runs::{idempotency_key, once};
use super::{Routes, Shared, views};
use crate::app::App;
use crate::audit::Whence;
use crate::auth::{Scope, webhook};
use crate::error::{Error, Result};
use crate::records::IdempotencyKey;
use crate::scheduler::{Listener, RunRequest};
use crate::store::StoredRun;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(call_webhook))
}

fn request_of(
    Listener { project, flow, params, .. }: Listener,
    seen: Context,
) -> Result<RunRequest> {
    let (graph, now) = (project.flow(&flow)?, crate::writer::now());
    let facts = RunFacts {
        team: project.record.team.clone(),
        project: project.record.project.name.clone(),
        flow: flow.clone(),
        kind: RunKind::Event,
        logical_date: graph.dating().logical_date(now),
        due_at: now,
        timezone: graph.flow().timezone.clone().unwrap_or_else(|| "UTC".into()),
        ..RunFacts::default()
    };
    let context = Context { run: Arc::new(facts), calendar: graph.flow().calendar.clone(), ..seen };
    let params = template::fill(&params, &context).0.map_err(|error| Error::invalid(error.0))?;
    RunRequest::new(project, &flow, &params)
}

async fn start(
    app: &Arc<App>,
    scope: &Scope,
    (listener, flow): (Listener, &str),
    seen: Context,
    key: Option<IdempotencyKey>,
) -> Result<StoredRun> {
    let (shared, starter, flow) = (app.clone(), scope.clone(), flow.to_owned());
    // One delivery may start several flows, and must not use up a key that members choose.
    let key = key.map(|key| IdempotencyKey {
        name: format!("{}\n{flow}\n{}", scope.actor(), key.name),
        ..key
    });
    let own_key = key.clone();
    let work = async move {
        let request = shared.parse(move || request_of(listener, seen)).await;
        if let Err(refusal) = &request {
            shared.audit(starter.was_refused("run.start", flow, refusal)).await?;
        }
        let request = request?;
        let started = shared.writer.call(move |scheduler| {
            scheduler.start_on_webhook(&starter, &request, own_key.as_ref())
        });
        Ok((started.await?, ()))
    };
    Ok(once(app, scope, key, work).await?.0)
}

fn delivery(mut headers: HeaderMap, event: &Value) -> Result<Option<IdempotencyKey>> {
    if let Some(delivery) = headers.remove("x-github-delivery") {
        headers.entry("idempotency-key").or_insert(delivery);
    }
    idempotency_key(&headers, event)
}

/// Starts the flows whose `start_on` names this webhook. It takes no token, but the header
/// `X-Hub-Signature-256: sha256=HEX`. With `Idempotency-Key` or `X-GitHub-Delivery`, a repeat
/// returns the same runs.
#[utoipa::path(post, path = "/webhooks/{name}", security(()), request_body = Object, responses((status = 201, body = WebhookRuns)))]
async fn call_webhook(
    State(app): Shared,
    Segments((team, name)): Segments<(String, String)>,
    Whence(origin): Whence,
    headers: HeaderMap,
    request: Request,
) -> Result<(StatusCode, Json<WebhookRuns>)> {
    let body = read_body(request, MAX_JSON).await?;
    let hook = (team.clone(), name.clone());
    let listeners =
        app.writer.call(move |scheduler| Ok(scheduler.listeners(&hook.0, &hook.1))).await?;
    let (scope, listeners) = webhook::verify((&team, &name), origin, &headers, &body, listeners)?;
    let event: Value = parse_json(&body)?;
    let (key, asker) = (delivery(headers, &event)?, scope.clone());
    let vars = app.writer.call(move |scheduler| Ok(scheduler.vars(&asker))).await?;
    let seen = Context { event: Some(event), vars, ..Context::default() };
    let (mut runs, mut refusals) = (Vec::new(), Vec::new());
    for listener in listeners {
        let flow = format!("{}/{}", listener.project.record.project.name, listener.flow);
        match start(&app, &scope, (listener, &flow), seen.clone(), key.clone()).await {
            Ok(run) => runs.push(views::run(&scope, run)),
            Err(failure) if failure.status.is_server_error() => return Err(failure),
            Err(refusal) => refusals.push((refusal.status, format!("{flow}: {refusal}"))),
        }
    }
    let (statuses, refused): (Vec<_>, Vec<_>) = refusals.into_iter().unzip();
    match statuses.first() {
        Some(&status) if runs.is_empty() => Err(Error::new(status, refused.join("; "))),
        _ => Ok((StatusCode::CREATED, Json(WebhookRuns { runs, refused }))),
    }
}
