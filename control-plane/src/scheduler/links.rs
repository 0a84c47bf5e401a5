//! The links between flows that a team may know of.

use std::collections::BTreeSet;

use millrace_flow::links::{FlowId, LinkKind};
use millrace_protocol::api::{FlowLink, FlowLinkKind};

use super::Scheduler;
use crate::auth::Scope;

impl Scheduler {
    /// Those of its own flows, and those to them from flows that are visible to it.
    pub fn flow_links(&self, scope: &Scope) -> BTreeSet<FlowLink> {
        let team = scope.team();
        let mut flows = BTreeSet::new();
        for project in self.projects(scope) {
            for name in project.flows.keys() {
                let own = FlowId::new(team, &project.record.project.name, name);
                flows.extend(self.dependants.get(&own).into_iter().flatten().cloned());
                flows.insert(own);
            }
        }
        let mut links = BTreeSet::new();
        for id in &flows {
            let Some((_, graph)) = self.visible_flow(id, team) else { continue };
            for (name, kind) in graph.links() {
                let other = name.seen_from(id);
                let missing = self.visible_flow(&other, &id.team).is_none();
                if id.team != team && (other.team != team || missing) {
                    continue;
                }
                let kind = match kind {
                    LinkKind::StartsOn => FlowLinkKind::StartsOn,
                    LinkKind::Waits | LinkKind::WaitsForOtherDates => FlowLinkKind::WaitsFor,
                    LinkKind::Calls => FlowLinkKind::Calls,
                };
                let (flow, other) = (id.as_named_by(team), other.as_named_by(team));
                links.insert(FlowLink { flow, kind, other, missing });
            }
        }
        links
    }
}
