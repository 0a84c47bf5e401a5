//! What retention must know of a team's flows.

use std::collections::HashSet;

use millrace_flow::links::FlowId;

use super::Scheduler;

impl Scheduler {
    pub fn deployed_flows(&self, team: &str) -> HashSet<FlowId> {
        let projects = self.teams.get(team).into_iter().flat_map(|team| &team.projects);
        let of_each = projects.flat_map(|(name, project)| {
            project.flows.keys().map(move |flow| FlowId::new(team, name, flow))
        });
        of_each.collect()
    }

    /// Each project and flow whose results a deployed flow, or a job that waits now, relies on.
    pub fn awaited_flows(&self, team: &str) -> HashSet<(String, String)> {
        let linked = self.dependants.iter().filter(|(_, all)| !all.is_empty()).map(|it| it.0);
        let awaited = linked.chain(self.waiters.keys().map(|flow| &**flow));
        let own = awaited.filter(|flow| flow.team == team);
        own.map(|flow| (flow.project.clone(), flow.flow.clone())).collect()
    }
}
