//! Records refusals as requests end, so that no route has to remember to.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use millrace_protocol::agent;
use percent_encoding::percent_decode_str;
use utoipa::openapi::OpenApi;

use super::{Event, INSTALLATION, Origin};
use crate::app::App;
use crate::error::{Error, Result};
use crate::scheduler::Scheduler;

const LONGEST_TEXT: usize = 400;
const SUMMARY_EVERY: Duration = Duration::from_secs(60);

/// What each route does, by method and path, in the words of the trail.
pub struct Actions(HashMap<(String, String), String>);

impl Actions {
    pub fn of(description: &OpenApi) -> Self {
        let mut actions = HashMap::new();
        for (path, item) in &description.paths.paths {
            let (reads, writes) =
                ([("GET", &item.get)], [("PUT", &item.put), ("POST", &item.post)]);
            let others = [("PATCH", &item.patch), ("DELETE", &item.delete)];
            for (method, operation) in reads.into_iter().chain(writes).chain(others) {
                let handler = operation.as_ref().and_then(|it| it.operation_id.as_deref());
                actions.extend(handler.map(|it| ((method.into(), path.clone()), action_of(it))));
            }
        }
        // Not an agent's other calls, which are refused in the ordinary course of renewal.
        for call in ["join", "renew"] {
            let route = ("POST".into(), format!("{}/{call}", agent::PREFIX));
            actions.insert(route, format!("agent.{call}"));
        }
        Self(actions)
    }
}

/// From a handler's name: `start_run` is `run.start`.
fn action_of(handler: &str) -> String {
    let (verb, noun) = match handler {
        "act_on_runs" => ("bulk", "run"),
        "replace_join_token" => ("join_token", "pool"),
        "revoke_grant" | "unshare_pool" => ("revoke", "pool"),
        "share_pool" => ("grant", "pool"),
        "set_pool_state" => ("state", "pool"),
        "set_agent_state" => ("state", "agent"),
        "login" | "login_anywhere" | "finish_oidc" => return "login".into(),
        _ => match handler.split_once('_') {
            Some(("put", noun)) => ("set", noun),
            Some(("list", nouns)) => ("list", nouns.trim_end_matches('s')),
            Some(words) => words,
            None => return handler.into(),
        },
    };
    format!("{noun}.{verb}")
}

/// The path within its team.
fn target_of(path: &str, team: &str) -> String {
    let path = percent_decode_str(path).decode_utf8_lossy();
    let path = path.strip_prefix("/api/v1/").unwrap_or(&path);
    path.strip_prefix(&format!("teams/{team}/")).unwrap_or(path).to_owned()
}

pub async fn record_refusals(
    State((app, actions)): State<(Arc<App>, Arc<Actions>)>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let origin = Arc::new(Origin::of(&request)?);
    request.extensions_mut().insert(origin.clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let response = next.run(request).await;

    let mut notes = std::mem::take(&mut *origin.notes());
    let is_of_note = |refusal: &&Error| match refusal.status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS => true,
        status if status.is_server_error() && status != StatusCode::INSUFFICIENT_STORAGE => false,
        _ => notes.was_denied || (notes.caller.is_some() && method != Method::GET),
    };
    if notes.refusals.is_empty()
        && let Some(refusal) = response.extensions().get::<Error>().filter(is_of_note)
        && let Some(route) = route
        && let Some(action) = actions.0.get(&(method.to_string(), route.as_str().to_owned()))
    {
        let caller = notes.caller.as_ref();
        let (team, actor) = caller.map_or((INSTALLATION, "unknown"), |it| (&it.team, &it.actor));
        let event = Event::new(team, actor, action, target_of(uri.path(), team));
        notes.refusals.push(event.refused_because(refusal));
    }
    let is_proven = notes.caller.is_some_and(|caller| caller.is_proven);
    let mut listed = Vec::new();
    for mut event in notes.refusals {
        for text in [&mut event.actor, &mut event.target].into_iter().chain(&mut event.refused) {
            text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        }
        let event = event.caused_by(&origin);
        if app.refusals.admits(&event, is_proven) {
            listed.push(event);
        } else if app.refusals.leave_out(event) {
            sum_up_later(&app);
        }
    }
    commit(&app, listed).await;
    Ok(response)
}

fn sum_up_later(app: &Arc<App>) {
    let app = Arc::downgrade(app);
    tokio::spawn(async move {
        tokio::time::sleep(SUMMARY_EVERY).await;
        if let Some(app) = app.upgrade() {
            sum_up(&app).await;
        }
    });
}

/// Writes down how many refusals got no line of their own.
pub async fn sum_up(app: &App) {
    commit(app, app.refusals.summaries()).await;
}

/// A refusal stands whether or not it can be recorded.
async fn commit(app: &App, events: Vec<Event>) {
    if events.is_empty() {
        return;
    }
    let command = move |scheduler: &mut Scheduler| {
        events.iter().for_each(|event| scheduler.add_to_trail(event.clone()));
        Ok(())
    };
    if let Err(error) = app.writer.call(command).await {
        tracing::warn!("a refusal is missing from the audit trail: {error}");
    }
}
