//! Pools, their grants and their agents.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use millrace_protocol::api::{JoinToken, NewJoinToken, NewPool, Page, Pool};
use millrace_protocol::random_hex;
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments, check_name};
use super::{Routes, Shared};
use crate::app::App;
use crate::auth::{AsAdmin, AsViewer, Claims, Scope};
use crate::error::{Error, Result};
use crate::records::PoolKey;

const JOIN_TOKEN_LASTS: SignedDuration = SignedDuration::from_hours(30 * 24);
const MOST_ALIASES: usize = 100;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_pools, create_pool))
        .routes(routes!(get_pool, delete_pool))
        .routes(routes!(replace_join_token))
        .routes(routes!(grant_pool, revoke_grant))
        .routes(routes!(remove_agent))
}

pub fn check_pool_names(name: &str, aliases: &[String]) -> Result<()> {
    if aliases.len() > MOST_ALIASES {
        return Err(Error::invalid(format!("a pool may have at most {MOST_ALIASES} aliases")));
    }
    aliases.iter().map(String::as_str).chain([name]).try_for_each(|it| check_name("pool", it))
}

/// The token, and its id.
pub fn new_join_token(app: &App, scope: &Scope, pool: &str) -> (JoinToken, String) {
    join_token_until(app, scope, pool, crate::writer::now() + JOIN_TOKEN_LASTS)
}

fn join_token_until(
    app: &App,
    scope: &Scope,
    pool: &str,
    expires_at: Timestamp,
) -> (JoinToken, String) {
    let (id, exp) = (format!("{}.{}", app.keys.id(), random_hex(12)), expires_at.as_second());
    let claims = Claims::Join { jti: id.clone(), pool: PoolKey::new(scope.team(), pool), exp };
    (JoinToken { name: pool.to_owned(), join_token: app.keys.sign(&claims), expires_at }, id)
}

/// The team's own pools, and those granted to it.
#[utoipa::path(get, path = "/pools", params(Paging), responses((status = 200, body = Page<Pool>)))]
async fn list_pools(
    State(app): Shared,
    scope: AsViewer,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Pool>>> {
    let pools = app.writer.call(move |scheduler| Ok(scheduler.pools(&scope))).await?;
    Ok(paging.page_of_all(pools, |pool| &pool.name))
}

#[utoipa::path(post, path = "/pools", request_body = NewPool, responses((status = 201, body = JoinToken)))]
async fn create_pool(
    State(app): Shared,
    scope: AsAdmin,
    Payload(pool): Payload<NewPool>,
) -> Result<(StatusCode, Json<JoinToken>)> {
    check_pool_names(&pool.name, &pool.aliases)?;
    let (token, id) = new_join_token(&app, &scope, &pool.name);
    app.writer.call(move |scheduler| scheduler.create_pool(&scope, &pool, &id)).await?;
    Ok((StatusCode::CREATED, Json(token)))
}

#[utoipa::path(get, path = "/pools/{pool}", responses((status = 200, body = Pool)))]
async fn get_pool(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, pool)): Segments<(String, String)>,
) -> Result<Json<Pool>> {
    app.writer.call(move |scheduler| scheduler.pool(&scope, &pool)).await.map(Json)
}

/// Deletes a pool that no live run uses, and removes its agents.
#[utoipa::path(delete, path = "/pools/{pool}", responses((status = 204)))]
async fn delete_pool(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, pool)): Segments<(String, String)>,
) -> Result<StatusCode> {
    app.writer.call(move |scheduler| scheduler.remove_pool(&scope, &pool)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Replaces the pool's join token. Agents that have joined stay.
#[utoipa::path(post, path = "/pools/{pool}/join-token", request_body = Option<NewJoinToken>, responses((status = 200, body = JoinToken)))]
async fn replace_join_token(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, pool)): Segments<(String, String)>,
    Payload(new): Payload<NewJoinToken>,
) -> Result<Json<JoinToken>> {
    let (token, id) = match new.expires_in {
        Some(lifetime) => join_token_until(&app, &scope, &pool, super::members::expiry(&lifetime)?),
        None => new_join_token(&app, &scope, &pool),
    };
    app.writer.call(move |scheduler| scheduler.replace_join_token(&scope, &pool, &id)).await?;
    Ok(Json(token))
}

/// Lets another team run jobs in the pool, which it names `owner/pool`.
#[utoipa::path(put, path = "/pools/{pool}/grants/{other}", responses((status = 204)))]
async fn grant_pool(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, pool, other)): Segments<(String, String, String)>,
) -> Result<StatusCode> {
    app.writer.call(move |scheduler| scheduler.grant_pool(&scope, &pool, &other, true)).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[utoipa::path(delete, path = "/pools/{pool}/grants/{other}", responses((status = 204)))]
async fn revoke_grant(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, pool, other)): Segments<(String, String, String)>,
) -> Result<StatusCode> {
    app.writer.call(move |scheduler| scheduler.grant_pool(&scope, &pool, &other, false)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Revokes an agent's credential. Its jobs fail, although their processes may live on.
#[utoipa::path(delete, path = "/pools/{pool}/agents/{id}", responses((status = 204)))]
async fn remove_agent(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, pool, id)): Segments<(String, String, String)>,
) -> Result<StatusCode> {
    app.writer.call(move |scheduler| scheduler.remove_agent(&scope, &pool, &id)).await?;
    Ok(StatusCode::NO_CONTENT)
}
