//! Attempts that were given up although they may be alive. Their agent stops them on its return.
//!
//! One that has restarted meanwhile needs the assignment again to stop work on a cluster. The run
//! may have ended or changed by then, so the assignment is kept with the agent's record.

use millrace_flow::graph::JobIndex;
use millrace_protocol::agent::{Assignment, AssignmentId, MAX_SLOTS};

use super::Scheduler;
use crate::records::{AgentId, AgentRecord, StopKit};

/// A reply that offers a given-up attempt may still be on its way, so an agent's not listing one
/// proves nothing. It is remembered until its result comes, or this many newer ones have.
const MOST_ABANDONED: usize = MAX_SLOTS as usize;
/// Of one agent's kits together.
const MOST_BYTES: usize = 4 << 20;

impl AgentRecord {
    pub(super) fn forget_abandoned(&mut self, assignment: AssignmentId) {
        self.abandoned.remove(&assignment);
        self.stop_kits.retain(|kit| kit.id != assignment);
    }
}

impl Scheduler {
    /// To be made while the attempt is still its job's current one.
    pub(super) fn stop_kit(&self, id: AssignmentId) -> Option<StopKit> {
        let mut assignment = self.describe_assignment(id)?;
        let secrets = std::mem::take(&mut assignment.context.secrets).into_keys().collect();
        let rest = Assignment { connection: None, handover: Default::default(), ..assignment };
        let connection = self.runs[&id.run].run.spec(id.job as JobIndex).connection.clone();
        Some(StopKit { id, assignment: serde_json::to_string(&rest).ok()?, secrets, connection })
    }

    /// Notes that the agent must stop this if it ever returns with it.
    pub(super) fn abandon(&mut self, id: &AgentId, assignment: AssignmentId, kit: Option<StopKit>) {
        let record = &mut self.agent_mut(id).record;
        if record.abandoned.len() >= MOST_ABANDONED
            && let Some(oldest) = record.abandoned.first().copied()
        {
            record.forget_abandoned(oldest);
        }
        record.abandoned.insert(assignment);
        record.stop_kits.extend(kit);
        while record.stop_kits.iter().map(|kit| kit.assignment.len()).sum::<usize>() > MOST_BYTES {
            record.stop_kits.remove(0);
        }
        self.save_agent(id);
    }

    /// It must go with a cancel. Secrets are today's, so the team must still have use of the pool.
    pub(super) fn describe_abandoned(
        &self,
        agent: &AgentRecord,
        id: AssignmentId,
    ) -> Option<Assignment> {
        let kit = agent.stop_kits.iter().find(|kit| kit.id == id)?;
        let mut assignment: Assignment = serde_json::from_str(&kit.assignment).ok()?;
        let (name, keys) = (&assignment.context.run.team, &self.options.keys);
        let team = self.teams.get(name).filter(|_| self.pools[&agent.pool].admits(name))?;
        let secret = |name: &String| Some((name.clone(), team.secret(name, keys)?));
        assignment.context.secrets = kit.secrets.iter().filter_map(secret).collect();
        assignment.connection = kit.connection.as_ref().and_then(|it| team.connection(it, keys));
        Some(assignment)
    }
}
