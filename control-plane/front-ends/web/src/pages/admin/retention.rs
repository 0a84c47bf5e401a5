//! How long a team, or by default every team, keeps its history.

use askama::Template;
use axum::Router;
use millrace_protocol::api::{Retained, Retention, RetentionStatus, Sweep};

use super::form::{Done, Form};
use super::parts;
use crate::failure::{Result, render};
use crate::show;
use crate::visit::{Frame, Visit};

pub fn routes() -> Router {
    Router::new().route("/settings/retention", with_forms!(periods, change))
}

pub fn installation_routes() -> Router {
    Router::new().route("/ui/installation/retention", with_forms!(periods, change))
}

#[derive(Template)]
#[template(path = "admin/retention.html")]
struct Periods {
    frame: Frame,
    form: Form,
    is_of_team: bool,
    status: RetentionStatus,
    /// What would go with the periods that were typed, if that was asked.
    preview: Option<Vec<String>>,
}

impl Periods {
    fn typed(&self, what: &Retained) -> String {
        match self.form.action() {
            "" => self.status.own.0.get(what).map(ToString::to_string).unwrap_or_default(),
            _ => self.form.get(what.as_str()).to_owned(),
        }
    }

    fn may_change(&self, what: &Retained) -> bool {
        self.frame.is_operator() || (self.frame.can_administer() && *what != Retained::Audit)
    }
}

fn team_of(frame: &Frame) -> Option<&str> {
    frame.path.starts_with("/ui/teams/").then_some(&frame.team)
}

fn typed(form: &Form) -> Result<Retention> {
    let mut periods = Retention::default();
    for &what in Retained::ALL {
        periods.0.extend(form.parse_given(what.as_str())?.map(|keep| (what, keep)));
    }
    Ok(periods)
}

async fn periods(Visit { api, frame, .. }: Visit, form: Form) -> Result {
    let (team, mut preview) = (team_of(&frame), None);
    if form.get("then") == "preview" && form.error.is_none() {
        let swept = api.sweep(team, &Sweep { dry_run: true, with: typed(&form)? }).await?;
        let lines = swept.iter().flat_map(|it| {
            let owner = if it.team.is_empty() { "Installation" } else { &it.team };
            it.lines(true).into_iter().map(move |line| format!("{owner}: {line}"))
        });
        preview = Some(lines.collect());
    }
    let (status, is_of_team) = (api.retention(team).await?, team.is_some());
    render(Periods { frame, form, is_of_team, status, preview })
}

async fn change(visit: &Visit, form: &Form) -> Result<Done> {
    if form.action() != "set" {
        return form.unknown();
    }
    let periods = typed(form)?;
    if form.get("then") == "preview" {
        return Ok(Done::Warned("Nothing is saved or removed yet.".into(), Vec::new()));
    }
    visit.api.set_retention(team_of(&visit.frame), &periods).await?;
    Ok(Done::Said("Saved. Removal begins in ten minutes or more.".into()))
}
