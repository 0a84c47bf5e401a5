//! Counts of all that is live, made when metrics are read so that no event pays for them.

use std::collections::BTreeMap;

use millrace_flow::{JobState, RunState};
use millrace_protocol::api::Intake;

use super::Scheduler;
use super::lanes::Lane;
use super::live_run::LiveRun;
use crate::records::PoolKey;

/// Every team, pool and live state is there, if only with zero.
pub struct Census {
    pub teams: BTreeMap<String, TeamCount>,
    pub pools: BTreeMap<PoolKey, PoolCount>,
}

#[derive(Clone)]
pub struct TeamCount {
    pub runs: BTreeMap<RunState, u32>,
    pub jobs: BTreeMap<JobState, u32>,
    pub late: u32,
}

#[derive(Default)]
pub struct PoolCount {
    pub queued: u32,
    pub slots: u32,
    pub busy: u32,
    pub online: u32,
}

impl Scheduler {
    pub fn census(&self) -> Census {
        let none = TeamCount {
            runs: RunState::ALL.iter().filter(|it| !it.is_final()).map(|&it| (it, 0)).collect(),
            jobs: JobState::ALL.iter().filter(|it| !it.is_final()).map(|&it| (it, 0)).collect(),
            late: 0,
        };
        let mut census = Census {
            teams: self.teams.keys().map(|team| (team.clone(), none.clone())).collect(),
            pools: self.pools.keys().map(|key| (key.clone(), PoolCount::default())).collect(),
        };
        for agent in self.agents.values() {
            let pool = census.pools.entry(agent.record.pool.clone()).or_default();
            pool.busy += agent.assigned.len() as u32;
            if agent.is_connected(self.now) {
                (pool.online, pool.slots) = (pool.online + 1, pool.slots + agent.slots);
            }
        }
        for live in self.runs.values() {
            let Some(team) = census.teams.get_mut(live.team()) else { continue };
            let progress = live.run.progress();
            team.runs.entry(progress.state).and_modify(|count| *count += 1);
            for (&state, jobs) in &progress.counts {
                team.jobs.entry(state).and_modify(|count| *count += jobs);
            }
            team.late += u32::from(live.overdue(self.now).is_some());
            for lane in &live.lanes {
                if let Some(pool) = lane.class.pool.as_ref().and_then(|it| census.pools.get_mut(it))
                {
                    pool.queued += self.ready_for_a_slot(live, lane);
                }
            }
        }
        census
    }

    /// How many of a lane's jobs would start if there were agents enough.
    fn ready_for_a_slot(&self, live: &LiveRun, Lane { class, jobs, .. }: &Lane) -> u32 {
        let pool = class.pool.as_ref().and_then(|key| self.pools.get(key));
        let is_taken = pool.is_some_and(|pool| match pool.record.state {
            Intake::Open => true,
            Intake::Held => false,
            _ => self.tied_to(live, class).is_some(),
        });
        if !is_taken || !self.teams[live.team()].may_run_more() {
            return 0;
        }
        let room = class.limits.iter().map(|limit| {
            let used = self.usage.get(limit).map_or(0, |usage| usage.used);
            self.size_of(limit).unwrap_or(0).saturating_sub(used) as usize
        });
        let ready = jobs.iter().filter(|&&job| live.is_startable(job));
        ready.take(room.min().unwrap_or(usize::MAX)).count() as u32
    }
}
