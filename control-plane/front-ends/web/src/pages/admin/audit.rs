//! The audit trail of a team, or with no team in the path, of the installation.

use askama::Template;
use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use millrace_protocol::api::{AuditEntry, AuditFilter, ExportFormat, Page};
use millrace_protocol::client::Trail;
use serde::Deserialize;

use super::parts;
use crate::failure::{Result, render};
use crate::pages::parts::given;
use crate::visit::{Frame, Visit};
use crate::{links, show, transfer};

pub fn routes() -> Router {
    Router::new().route("/audit", get(list)).route("/audit/{format}", get(export))
}

#[derive(Template)]
#[template(path = "admin/audit.html")]
struct List {
    frame: Frame,
    is_of_team: bool,
    entries: Page<AuditEntry>,
}

impl List {
    fn export(&self, format: &str) -> String {
        let query = self.frame.query.iter().filter(|(name, _)| name != "cursor");
        let query = Vec::from_iter(query.map(|(name, value)| (name.as_str(), value.as_str())));
        links::with(&format!("{}/{format}", self.frame.path), &query)
    }
}

fn filter(frame: &Frame) -> AuditFilter {
    let asked = |name| given(frame.asked(name));
    AuditFilter {
        actor: asked("actor"),
        action: asked("action"),
        target: asked("target"),
        refused: frame.asked("refused").parse().ok(),
        source: asked("source"),
        on_behalf_of: asked("on_behalf_of"),
        since: asked("since"),
        until: asked("until"),
    }
}

fn is_of_team(frame: &Frame) -> bool {
    frame.path.starts_with("/ui/teams/")
}

fn trail<'a>(visit: &'a Visit, filter: &'a AuditFilter) -> Trail<'a> {
    if is_of_team(&visit.frame) { visit.team.audit(filter) } else { visit.api.audit(filter) }
}

async fn list(visit: Visit) -> Result {
    let filter = filter(&visit.frame);
    let entries = trail(&visit, &filter).page(visit.frame.asked("cursor"), 50).await?;
    render(List { is_of_team: is_of_team(&visit.frame), frame: visit.frame, entries })
}

#[derive(Deserialize)]
struct Export {
    format: ExportFormat,
}

async fn export(visit: Visit, Path(Export { format }): Path<Export>) -> Result {
    let filter = filter(&visit.frame);
    let content = trail(&visit, &filter).export(format).await?;
    Ok(transfer::attachment(&format!("audit.{format}"), content))
}
