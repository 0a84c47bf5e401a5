//! Alerts and mail, and how their delivery has gone.

use askama::Template;
use axum::Router;
use axum::routing::get;
use millrace_protocol::api::{Alert, AlertState, Page};

use crate::failure::{Result, render};
use crate::show::{self, Markup};
use crate::visit::{Frame, Visit};

pub fn routes() -> Router {
    Router::new().route("/alerts", get(list))
}

#[derive(Template)]
#[template(path = "admin/alerts.html")]
struct List {
    frame: Frame,
    alerts: Page<Alert>,
    revision: i64,
}

impl List {
    fn delivery(&self, alert: &Alert) -> Markup {
        match alert.state {
            AlertState::Pending => show::badge_as("waiting", "not sent yet"),
            AlertState::Sent => show::badge_as("succeeded", "sent"),
            AlertState::Failed => show::badge_as("failed", "not delivered"),
            AlertState::Withdrawn => show::badge_as("cancelled", "withdrawn"),
        }
    }
}

async fn list(visit: Visit) -> Result {
    let revision = visit.team.revision().await?;
    let alerts = visit.team.page_of_alerts(visit.frame.asked("cursor"), 50).await?;
    render(List { frame: visit.frame, alerts, revision })
}
