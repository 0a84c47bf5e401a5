//! The quotas that the scheduler keeps: running jobs and queued runs.

use std::sync::Arc;

use millrace_protocol::api::{QuotaStatus, Quotas};

use super::Scheduler;
use super::teams::Team;
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{PoolKey, Setting};

impl Team {
    pub fn may_run_more(&self) -> bool {
        self.quotas.running_jobs.is_none_or(|most| self.running_jobs < most)
    }
}

impl Scheduler {
    /// The caller must be the operator. Lowering a quota stops nothing that has begun.
    pub fn set_quotas(&mut self, scope: &Scope, quotas: Quotas) -> Result<()> {
        if !self.teams.contains_key(scope.team()) {
            return Err(Error::not_found("team", scope.team()));
        }
        self.save_setting(scope, "all", Setting::Quotas(quotas));
        self.audit(scope.did("quotas.set", quotas));
        self.turn.unblocked.insert(scope.team().into());
        Ok(())
    }

    /// Storage is measured away from the writer.
    pub fn quota_status(&self, scope: &Scope, storage_bytes: u64) -> QuotaStatus {
        let Team { quotas, running_jobs, queued_runs, .. } = self.teams[scope.team()];
        QuotaStatus { quotas, running_jobs, queued_runs, storage_bytes }
    }

    /// One of the team's jobs has taken a slot, or left one.
    pub(super) fn count_running(&mut self, key: &PoolKey, name: &Arc<str>, change: i32) {
        let now = self.now;
        let share = self.pool_mut(key).shares.entry(name.clone()).or_default();
        let running = share.running.saturating_add_signed(change);
        share.set_running(running, now);
        self.tally(name, Some(key)).running = running;
        let team = self.team_mut(name);
        let was_full = !team.may_run_more();
        team.running_jobs = team.running_jobs.saturating_add_signed(change);
        if was_full && team.may_run_more() {
            self.turn.unblocked.insert(name.clone());
        }
    }

    /// Offers the room in a team's quota to its most urgent work first, whichever pool that is in.
    /// Otherwise the agent whose job has just ended would always take it.
    pub(super) fn serve_unblocked(&mut self) {
        while let Some(team) = self.turn.unblocked.pop_first() {
            let pools = self.pools.values().filter(|pool| pool.shares.contains_key(&team));
            let mut offers = Vec::new();
            for id in pools.flat_map(|pool| &pool.agents) {
                let own = self.heads_for(id).filter(|(need, _)| need.team == team);
                let best = own.map(|(_, lane)| lane).min();
                offers.extend(best.map(|lane| (lane, self.agents[id].rank(), id.clone())));
            }
            offers.sort();
            for (_, _, id) in offers {
                if self.teams[&*team].may_run_more() {
                    self.serve(&id);
                }
                self.turn.agents.insert(id);
            }
        }
    }

    /// A backfill is neither counted nor refused: it makes runs only as earlier ones end.
    pub(super) fn check_queued_runs(&self, team: &str, background: bool) -> Result<()> {
        let Team { quotas, queued_runs, .. } = &self.teams[team];
        match quotas.queued_runs.filter(|most| queued_runs >= most && !background) {
            Some(most) => Err(Error::conflict(format!(
                "team `{team}` is at its quota of {most} queued runs; wait for some to begin, \
                 cancel some, or ask the operator to raise it"
            ))),
            None => Ok(()),
        }
    }

    /// Keeps the team's count of queued runs true of this run.
    pub(super) fn count_if_queued(&mut self, id: i64) {
        let Some(live) = self.runs.get_mut(&id) else { return };
        let is_queued = live.placements.is_empty()
            && !live.record.background
            && !live.run.progress().state.is_final();
        if std::mem::replace(&mut live.counts_as_queued, is_queued) != is_queued {
            let team = live.team.clone();
            let count = &mut self.team_mut(&team).queued_runs;
            *count = if is_queued { *count + 1 } else { *count - 1 };
        }
    }
}
