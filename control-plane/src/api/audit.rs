//! Reading and exporting the audit trail: a team's, and the installation's own.

use std::borrow::Cow;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use millrace_protocol::api::{AuditEntry, AuditFilter, ExportFormat, Page};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Options, Paging};
use super::{Routes, Shared};
use crate::app::App;
use crate::audit::search::Search;
use crate::audit::{INSTALLATION, sum_up};
use crate::auth::{AsAdmin, Operator, Scope};
use crate::error::{Error, Result};
use crate::store::Window;

const EXPORTED_AT_ONCE: usize = 1000;
const COLUMNS: [&str; 8] =
    ["id", "at", "actor", "on_behalf_of", "source", "action", "target", "refused"];

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_audit))
        .routes(routes!(export_audit))
        .routes(routes!(list_server_audit))
        .routes(routes!(export_server_audit))
}

async fn list(
    app: &App,
    scope: &Scope,
    filter: AuditFilter,
    paging: Paging,
) -> Result<Json<Page<AuditEntry>>> {
    let search = Search::new(filter)?;
    let window = Window { limit: paging.limit(), ..paging.window()? };
    sum_up(app).await;
    let (items, next) = search.page(&app.store, scope, window).await?;
    Ok(Json(Page { items, next: next.map(|id| id.to_string()) }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Export {
    /// `csv` by default.
    #[param(inline)]
    format: Option<ExportFormat>,
}

/// A spreadsheet would run a cell that begins like a formula.
fn as_text(cell: &str) -> Cow<'_, str> {
    match cell.trim_start().starts_with(['=', '+', '-', '@']) || cell.starts_with(['\t', '\r']) {
        true => format!("'{cell}").into(),
        false => cell.into(),
    }
}

fn as_csv(entries: &[AuditEntry], is_first: bool) -> anyhow::Result<Vec<u8>> {
    let mut rows = csv::Writer::from_writer(Vec::new());
    if is_first {
        rows.write_record(COLUMNS)?;
    }
    for entry in entries {
        let entry = serde_json::to_value(entry)?;
        rows.write_record(COLUMNS.map(|column| match &entry[column] {
            serde_json::Value::Number(id) => id.to_string(),
            text => as_text(text.as_str().unwrap_or_default()).into_owned(),
        }))?;
    }
    Ok(rows.into_inner().map_err(|error| error.into_error())?)
}

fn as_json_lines(entries: &[AuditEntry]) -> anyhow::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for entry in entries {
        serde_json::to_writer(&mut lines, entry)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

/// A failure part of the way breaks the answer off, so a cut export cannot pass for a whole one.
async fn export(app: Arc<App>, scope: Scope, filter: AuditFilter, how: Export) -> Result<Response> {
    let format = how.format.unwrap_or(ExportFormat::Csv);
    sum_up(&app).await;
    let source = Arc::new((app, scope, Search::new(filter)?));
    let pieces = futures_util::stream::try_unfold(Some(None), move |place| {
        let source = source.clone();
        async move {
            let Some(after) = place else { return Ok(None) };
            let ((app, scope, search), limit) = (&*source, EXPORTED_AT_ONCE);
            let (entries, next) = search.page(&app.store, scope, Window { after, limit }).await?;
            let piece = match format {
                ExportFormat::Csv => as_csv(&entries, after.is_none()),
                ExportFormat::JsonLines => as_json_lines(&entries),
            };
            Ok::<_, Error>(Some((piece.map_err(Error::internal)?, next.map(Some))))
        }
    });
    let media_type = match format {
        ExportFormat::Csv => "text/csv; charset=utf-8",
        ExportFormat::JsonLines => "application/jsonl",
    };
    let file = format!("attachment; filename=\"audit.{format}\"");
    let headers = [(header::CONTENT_TYPE, media_type.into()), (header::CONTENT_DISPOSITION, file)];
    Ok((headers, Body::from_stream(pieces)).into_response())
}

/// Who did what, and what was refused, newest first. A page may be short and still have a `next`.
#[utoipa::path(get, path = "/api/v1/teams/{team}/audit", params(AuditFilter, Paging), responses((status = 200, body = Page<AuditEntry>)))]
async fn list_audit(
    State(app): Shared,
    scope: AsAdmin,
    Options(filter): Options<AuditFilter>,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<AuditEntry>>> {
    list(&app, &scope, filter, paging).await
}

/// All the entries that match, newest first, as one download.
#[utoipa::path(get, path = "/api/v1/teams/{team}/audit/export", params(AuditFilter, Export), responses((status = 200, content(("text/csv"), ("application/jsonl")))))]
async fn export_audit(
    State(app): Shared,
    scope: AsAdmin,
    Options(filter): Options<AuditFilter>,
    Options(how): Options<Export>,
) -> Result<Response> {
    export(app, scope.clone(), filter, how).await
}

/// What concerns no team: keys, the operator's token, and refusals of strangers. For the operator.
#[utoipa::path(get, path = "/api/v1/audit", params(AuditFilter, Paging), responses((status = 200, body = Page<AuditEntry>)))]
async fn list_server_audit(
    State(app): Shared,
    operator: Operator,
    Options(filter): Options<AuditFilter>,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<AuditEntry>>> {
    list(&app, &operator.in_team(INSTALLATION), filter, paging).await
}

/// The same as one download. For the operator.
#[utoipa::path(get, path = "/api/v1/audit/export", params(AuditFilter, Export), responses((status = 200, content(("text/csv"), ("application/jsonl")))))]
async fn export_server_audit(
    State(app): Shared,
    operator: Operator,
    Options(filter): Options<AuditFilter>,
    Options(how): Options<Export>,
) -> Result<Response> {
    export(app, operator.in_team(INSTALLATION), filter, how).await
}
