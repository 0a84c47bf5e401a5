//! An attempt's timeline of what went wrong around it, and kills that nothing confirms.

use millrace_flow::graph::JobIndex;
use millrace_flow::model::Occasion;
use millrace_protocol::agent::{AssignmentId, KILL_UNCONFIRMED, Progress, SyncRequest};
use millrace_protocol::api::Incident;

use super::Scheduler;
use super::outbox::{Notice, listed};
use crate::records::{AgentId, Placement};

/// An agent that keeps restarting must not make a job's row grow.
const MOST_INCIDENTS: usize = 20;

impl Scheduler {
    /// Returns whether it is news, and not the latest incident over again.
    pub(super) fn note_incident(&mut self, assignment: AssignmentId, what: String) -> bool {
        let (job, at) = (assignment.job as JobIndex, self.now);
        let latest =
            self.runs.get(&assignment.run).and_then(|live| live.placements[&job].timeline.last());
        let is_news = latest.is_none_or(|latest| latest.what != what);
        if is_news {
            self.change_run(assignment.run, |live, _| {
                let timeline = &mut live.place(job).timeline;
                if timeline.len() == MOST_INCIDENTS {
                    timeline.remove(0);
                }
                timeline.push(Incident { at, what });
            });
        }
        is_news
    }

    /// The agent does not list what it was offered. Mostly its call just crossed the offer.
    pub(super) fn note_second_offer(
        &mut self,
        agent: &AgentId,
        assignment: AssignmentId,
        request: &SyncRequest,
        is_new_session: bool,
    ) {
        let name = &self.agents[agent].record.name;
        let what = if request.recovered.contains(&assignment) {
            format!("agent `{name}` restarted, and picks it up where it was")
        } else if is_new_session {
            format!("agent `{name}` restarted before it had begun; it is offered again")
        } else if request.after_failure {
            format!("its offer never reached agent `{name}`; it is offered again")
        } else {
            return;
        };
        self.note_incident(assignment, what);
    }

    /// Tells those who hear of lost jobs, or else of failures, once for each attempt.
    pub(super) fn note_unconfirmed_kill(&mut self, Progress { id, note, .. }: &Progress) {
        let Some(note) = note.as_ref().filter(|note| note.starts_with(KILL_UNCONFIRMED)) else {
            return;
        };
        if !self.note_incident(*id, KILL_UNCONFIRMED.to_owned()) {
            return;
        }
        let (live, job) = (&self.runs[&id.run], id.job as JobIndex);
        let mut targets = live.all_targets(job, Occasion::Lost);
        if targets.is_empty() {
            targets = live.all_targets(job, Occasion::Failed);
        }
        let what = format!("the kill of `{}` is unconfirmed", live.run.name(job));
        let way_out =
            format!("It is tried again until `millrace cancel {} --force` gives up.", id.run);
        let notice = live.notice(Occasion::Lost, format!("kill {}", id.tag()), &what);
        let notice = Notice { body: listed([note.clone(), way_out]), ..notice };
        targets.iter().for_each(|target| self.raise(&notice, Some(target)));
    }

    /// Why a cancelled job cannot be seen to be gone, if anything but time is in the way.
    pub(super) fn obstacle_to_cancel(
        &self,
        agent: &AgentId,
        placement: &Placement,
    ) -> Option<&'static str> {
        if placement.stranded_in.is_some() || !self.agents[agent].is_connected(self.now) {
            return Some("its agent was away");
        }
        let is_unconfirmed = placement.note.as_ref()?.starts_with(KILL_UNCONFIRMED);
        is_unconfirmed.then_some("its kill was unconfirmed")
    }
}
