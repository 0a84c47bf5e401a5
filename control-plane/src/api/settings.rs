//! A team's variables, secrets, connections and limits.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use millrace_protocol::agent;
use millrace_protocol::api::{
    Connection, Limit, NewConnection, NewLimit, NewValue, Page, SecretName, Variable,
};
use utoipa_axum::routes;

use super::extract::{Options, Paging, Payload, Segments, check_name};
use super::{Routes, Shared};
use crate::app::App;
use crate::auth::{AsDeveloper, AsViewer, Scope};
use crate::error::{Error, Result};
use crate::records::{SealedConnection, Setting, SettingKind, SettingRecord};

const LARGEST: usize = 64 * 1024;

type Name = Segments<(String, String)>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_variables))
        .routes(routes!(put_variable, delete_variable))
        .routes(routes!(list_secrets))
        .routes(routes!(put_secret, delete_secret))
        .routes(routes!(list_connections))
        .routes(routes!(put_connection, delete_connection))
        .routes(routes!(list_limits))
        .routes(routes!(put_limit, delete_limit))
}

fn check_value(value: &str) -> Result<()> {
    match value.len() > LARGEST || value.contains('\0') {
        true => Err(Error::invalid(format!(
            "a value may have at most {} KiB, and no NUL",
            LARGEST / 1024
        ))),
        false => Ok(()),
    }
}

pub fn check_connection(new: NewConnection) -> Result<agent::Connection> {
    check_value(&serde_json::to_string(&new).map_err(Error::internal)?)?;
    let connection = agent::Connection::from(new);
    crate::outbox::Target::of(&connection).map_err(Error::invalid)?;
    Ok(connection)
}

async fn list<T>(
    app: &App,
    scope: &Scope,
    kind: SettingKind,
    paging: Paging,
    view: fn(SettingRecord) -> Option<T>,
) -> Result<Json<Page<T>>> {
    let records = app.store.settings(scope, kind, paging.window()?).await?;
    let Json(Page { items, next }) = paging.page(records, |record| record.name.clone(), view);
    Ok(Json(Page { items: items.into_iter().flatten().collect(), next }))
}

async fn put(app: &App, scope: AsDeveloper, name: String, value: Setting) -> Result<StatusCode> {
    check_name(value.kind().as_str(), &name)?;
    let command = move |scheduler: &mut crate::scheduler::Scheduler| {
        scheduler.put_setting(&scope, &name, value.clone());
        Ok(StatusCode::NO_CONTENT)
    };
    app.writer.call(command).await
}

async fn delete(
    app: &App,
    scope: AsDeveloper,
    kind: SettingKind,
    name: String,
) -> Result<StatusCode> {
    app.writer.call(move |scheduler| scheduler.remove_setting(&scope, kind, &name)).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[utoipa::path(get, path = "/vars", params(Paging), responses((status = 200, body = Page<Variable>)))]
async fn list_variables(
    State(app): Shared,
    scope: AsViewer,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Variable>>> {
    let view = |record: SettingRecord| match record.value {
        Setting::Variable(value) => Some(Variable { name: record.name, value }),
        _ => None,
    };
    list(&app, &scope, SettingKind::Variable, paging, view).await
}

#[utoipa::path(put, path = "/vars/{name}", request_body = NewValue, responses((status = 204)))]
async fn put_variable(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name)): Name,
    Payload(new): Payload<NewValue>,
) -> Result<StatusCode> {
    check_value(new.value.expose())?;
    put(&app, scope, name, Setting::Variable(new.value.expose().to_owned())).await
}

#[utoipa::path(delete, path = "/vars/{name}", responses((status = 204)))]
async fn delete_variable(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name)): Name,
) -> Result<StatusCode> {
    delete(&app, scope, SettingKind::Variable, name).await
}

/// The names of the secrets. No route returns a value.
#[utoipa::path(get, path = "/secrets", params(Paging), responses((status = 200, body = Page<SecretName>)))]
async fn list_secrets(
    State(app): Shared,
    scope: AsViewer,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<SecretName>>> {
    let view = |record: SettingRecord| {
        Some(SecretName { name: record.name, updated_at: record.updated_at })
    };
    list(&app, &scope, SettingKind::Secret, paging, view).await
}

#[utoipa::path(put, path = "/secrets/{name}", request_body = NewValue, responses((status = 204)))]
async fn put_secret(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name)): Name,
    Payload(new): Payload<NewValue>,
) -> Result<StatusCode> {
    check_value(new.value.expose())?;
    let sealed = app.keys.seal(&new.value, &SettingKind::Secret.place(scope.team(), &name));
    put(&app, scope, name, Setting::Secret(sealed)).await
}

#[utoipa::path(delete, path = "/secrets/{name}", responses((status = 204)))]
async fn delete_secret(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name)): Name,
) -> Result<StatusCode> {
    delete(&app, scope, SettingKind::Secret, name).await
}

#[utoipa::path(get, path = "/connections", params(Paging), responses((status = 200, body = Page<Connection>)))]
async fn list_connections(
    State(app): Shared,
    scope: AsViewer,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Connection>>> {
    let view = |record: SettingRecord| match record.value {
        Setting::Connection(SealedConnection { with, credentials }) => Some(Connection {
            name: record.name,
            with,
            credentials: credentials.into_keys().collect(),
        }),
        _ => None,
    };
    list(&app, &scope, SettingKind::Connection, paging, view).await
}

#[utoipa::path(put, path = "/connections/{name}", request_body = NewConnection, responses((status = 204)))]
async fn put_connection(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name)): Name,
    Payload(new): Payload<NewConnection>,
) -> Result<StatusCode> {
    let place = SettingKind::Connection.place(scope.team(), &name);
    let sealed = SealedConnection::new(check_connection(new)?, &app.keys, &place);
    put(&app, scope, name, Setting::Connection(sealed)).await
}

#[utoipa::path(delete, path = "/connections/{name}", responses((status = 204)))]
async fn delete_connection(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name)): Name,
) -> Result<StatusCode> {
    delete(&app, scope, SettingKind::Connection, name).await
}

/// The limits that jobs name under `limits`, and how much of each is in use.
#[utoipa::path(get, path = "/limits", params(Paging), responses((status = 200, body = Page<Limit>)))]
async fn list_limits(
    State(app): Shared,
    scope: AsViewer,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Limit>>> {
    let limits = app.writer.call(move |scheduler| Ok(scheduler.limits(&scope))).await?;
    Ok(paging.page_of_all(limits, |limit| &limit.name))
}

/// Sets a limit. Lowering one stops no job that has started.
#[utoipa::path(put, path = "/limits/{name}", request_body = NewLimit, responses((status = 204)))]
async fn put_limit(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name)): Name,
    Payload(new): Payload<NewLimit>,
) -> Result<StatusCode> {
    put(&app, scope, name, Setting::Limit(new.size)).await
}

/// Deletes a limit. Jobs that name it wait until it is set again.
#[utoipa::path(delete, path = "/limits/{name}", responses((status = 204)))]
async fn delete_limit(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name)): Name,
) -> Result<StatusCode> {
    delete(&app, scope, SettingKind::Limit, name).await
}
