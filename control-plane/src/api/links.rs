//! How flows depend on one another.

use axum::Json;
use axum::extract::State;
use millrace_protocol::api::{FlowLink, Page};
use utoipa_axum::routes;

use super::extract::{Options, Paging};
use super::{Routes, Shared};
use crate::auth::AsViewer;
use crate::error::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_flow_links))
}

/// What the team's flows start on, wait for or call. Another team's flow that depends on one of them
/// is listed only if each is visible to the other's team.
#[utoipa::path(get, path = "/flow-links", params(Paging), responses((status = 200, body = Page<FlowLink>)))]
async fn list_flow_links(
    State(app): Shared,
    scope: AsViewer,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<FlowLink>>> {
    let links = app.writer.call(move |scheduler| Ok(scheduler.flow_links(&scope))).await?;
    let keyed = |link: FlowLink| (format!("{} {} {}", link.flow, link.kind, link.other), link);
    let mut links = Vec::from_iter(links.into_iter().map(keyed));
    links.sort();
    let Json(Page { items, next }) = paging.page_of_all(links, |(key, _)| key);
    Ok(Json(Page { items: items.into_iter().map(|(_, link)| link).collect(), next }))
}
