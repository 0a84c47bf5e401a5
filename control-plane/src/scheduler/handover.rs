//! What a job is handed of its ancestors' files, and where in an isolated flow it works.

use millrace_flow::JobState;
use millrace_flow::graph::JobIndex;
use millrace_protocol::agent::{AssignmentId, Ending, Release, Report, WorkspaceId};
use millrace_protocol::parcel::{Handover, Input};

use super::live_run::LiveRun;

impl LiveRun {
    pub(super) fn is_isolated(&self) -> bool {
        self.run.graph().flow().isolated
    }

    pub(super) fn workspace_of(&self, id: AssignmentId) -> WorkspaceId {
        WorkspaceId { only_for: self.is_isolated().then_some(id), ..self.workspace_id() }
    }

    /// A workspace of one attempt is done with when that ends, but a failure is worth a look.
    pub(super) fn release_after(&self, report: &Report) -> Option<Release> {
        let keep = matches!(report.ending, Ending::Failed { .. } | Ending::TimedOut);
        (self.is_isolated() && report.directory.is_some())
            .then(|| Release { workspace: self.workspace_of(report.id), keep })
    }

    pub(super) fn handover(&self, job: JobIndex) -> Handover {
        let lineage = self.run.graph().lineage();
        let mut inputs = Vec::new();
        for (rank, producer) in lineage.before(self.run.job(job).origin(job)) {
            // Its files are in the workspace already.
            if !self.is_isolated() && self.pool(producer) == self.pool(job) {
                continue;
            }
            let sources = match self.run.is_container(producer) {
                true => self.run.current_items(producer),
                false => vec![producer],
            };
            let succeeded = |&source: &JobIndex| self.run.job(source).state == JobState::Succeeded;
            inputs.extend(sources.into_iter().filter(succeeded).filter_map(|source| {
                Some(Input {
                    parcel: self.placements.get(&source)?.parcel.as_deref()?.clone(),
                    from: self.run.name(source).to_owned(),
                    rank,
                    follows: lineage.of(producer).clone(),
                })
            }));
        }
        Handover { inputs, collect: self.run.spec(job).artifacts.clone() }
    }
}
