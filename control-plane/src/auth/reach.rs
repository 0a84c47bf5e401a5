//! What a token that is limited to some projects can reach. All else looks as if it did not exist.

use axum::http::{Method, StatusCode};
use millrace_flow::Flow;
use millrace_flow::links::FlowId;

use super::Scope;
use crate::error::{Error, Result};

/// Routes whose handlers narrow what they list or act on by [`Scope::reaches`].
const NARROWED: [&str; 8] = [
    "/changes",
    "/overview",
    "/flows",
    "/projects",
    "/runs",
    "/runs/bulk",
    "/schedules",
    "/backfills",
];
/// Routes below these find their one thing through the scope.
const OF_ONE_PROJECT: [&str; 4] =
    ["/projects/{project}", "/runs/{run}", "/schedules/{schedule}", "/backfills/{backfill}"];

impl Scope {
    /// `None` if it reaches the whole team.
    pub fn projects(&self) -> Option<&[String]> {
        self.projects.as_deref()
    }

    /// Whether it reaches this project of its own team.
    pub fn reaches(&self, project: &str) -> bool {
        self.projects().is_none_or(|projects| projects.iter().any(|it| it == project))
    }

    /// Whether a limit to projects leaves this flow, of any team, in sight.
    pub fn reaches_flow(&self, flow: &FlowId) -> bool {
        self.projects.is_none() || (flow.team == self.team() && self.reaches(&flow.project))
    }

    /// A flow that it writes must not call, wait for or start on one that is out of its reach.
    pub fn check_links(&self, project: &str, flow: &Flow) -> Result<()> {
        let here = FlowId::new(self.team(), project, &flow.name);
        let mut linked = flow.links().map(|(name, _)| name.seen_from(&here));
        linked.find(|other| !self.reaches_flow(other)).map_or(Ok(()), |other| {
            Err(Error::invalid(format!(
                "flow `{}` names `{}`, which is outside the projects that this token is limited to",
                flow.name,
                other.as_named_by(self.team())
            )))
        })
    }

    /// A route that is not listed here, such as a new one, is closed to a limited token.
    pub(super) fn check_route(
        &self,
        (method, route): (&Method, &str),
        project: Option<&str>,
    ) -> Result<()> {
        let Some(projects) = self.projects() else { return Ok(()) };
        if let Some(project) = project.filter(|project| !self.reaches(project)) {
            return Err(Error::not_found("project", project));
        }
        let is_open = route.strip_prefix("/api/v1/teams/{team}").is_some_and(|route| {
            (route.is_empty() && method == Method::GET)
                || NARROWED.contains(&route)
                || OF_ONE_PROJECT.iter().any(|start| route.starts_with(start))
        });
        is_open.then_some(()).ok_or_else(|| {
            let projects = projects.join(", ");
            let detail = format!("there is nothing here for a token that is limited to {projects}");
            Error::new(StatusCode::NOT_FOUND, detail)
        })
    }
}
