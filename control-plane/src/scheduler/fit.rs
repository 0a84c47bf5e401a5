//! What a job needs of an agent, and why no agent may have it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use millrace_flow::graph::JobIndex;
use millrace_flow::job_type::Capabilities;
use millrace_protocol::offer::Offer;

use super::live_run::LiveRun;
use super::queue::{Labels, Need};
use crate::records::PoolKey;

/// A free slot looks at a line for each set, so one team could otherwise slow every dispatch.
const MOST_LABEL_SETS: usize = 256;

/// The different sets of labels that a team's live runs have asked for.
#[derive(Default)]
pub(super) struct LabelSets(HashSet<Arc<BTreeSet<String>>>);

impl LabelSets {
    /// The set counts for as long as what this returns is kept.
    pub fn admit(&mut self, labels: Arc<BTreeSet<String>>) -> Result<Labels, String> {
        if let Some(known) = self.0.get(&labels) {
            return Ok(Some(known.clone()));
        }
        self.0.retain(|set| Arc::strong_count(set) > 1);
        if self.0.len() >= MOST_LABEL_SETS {
            return Err(format!(
                "the team's live runs already ask for {MOST_LABEL_SETS} different sets of labels"
            ));
        }
        self.0.insert(labels.clone());
        Ok(Some(labels))
    }
}

impl LiveRun {
    /// Jobs that share a workspace share an agent, so each needs the labels of them all.
    pub(super) fn need(&self, job: JobIndex, shares_workspace: bool) -> Need {
        let (own, pool) = (&self.run.spec(job).labels, self.pool(job));
        let labels = match pool.filter(|_| shares_workspace) {
            Some(pool) => self.workspace_labels(pool),
            None => (!own.is_empty()).then(|| Arc::new(own.iter().cloned().collect())),
        };
        Need { team: self.team.clone(), labels, unix_user: self.needs_unix_user(job) }
    }

    pub(super) fn needs_unix_user(&self, job: JobIndex) -> bool {
        let uses_host = |Capabilities { programs, files, hosts, .. }: &Capabilities| {
            *files || !programs.is_empty() || !hosts.is_empty()
        };
        self.pool(job).is_some_and(|pool| pool.team != self.team)
            && matches!(self.plugin(job), Some(Ok(plugin)) if uses_host(&plugin.capabilities))
    }

    fn workspace_labels(&self, pool: &PoolKey) -> Labels {
        let by_pool = self.labels_by_pool.get_or_init(|| {
            let mut by_pool = HashMap::<PoolKey, Arc<BTreeSet<String>>>::new();
            for (job, spec) in self.run.graph().flow().jobs.iter().enumerate() {
                if !spec.labels.is_empty()
                    && self.needs_workspace(job)
                    && let Some(pool) = self.pool(job)
                {
                    let labels = by_pool.entry(pool.clone()).or_default();
                    Arc::make_mut(labels).extend(spec.labels.iter().cloned());
                }
            }
            by_pool
        });
        by_pool.get(pool).cloned()
    }
}

impl Need {
    /// Completes "an agent that ...", for work that none of `offers` meets.
    pub(super) fn shortfall<'a>(&self, offers: impl Iterator<Item = &'a Offer>) -> String {
        let team = &self.team;
        let mut serving = offers.filter(|offer| offer.serves(team)).peekable();
        if serving.peek().is_none() {
            return format!("serves team `{team}`");
        }
        let has_user = !self.unix_user || serving.any(|offer| offer.host_teams.contains(&**team));
        match self.labels.as_ref().filter(|_| has_user) {
            Some(labels) => {
                let names: Vec<_> = labels.iter().map(|label| format!("`{label}`")).collect();
                let plural = if names.len() == 1 { "" } else { "s" };
                format!("has the label{plural} {}", names.join(", "))
            }
            None => format!("has a Unix user for team `{team}`"),
        }
    }
}
