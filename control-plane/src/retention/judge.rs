//! Whether an old run is still needed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use millrace_flow::RunState;
use millrace_flow::links::FlowId;
use millrace_protocol::api::Retained;

use super::Sweeper;
use crate::app::App;
use crate::error::Result;
use crate::store::StoredRun;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    /// Nothing of it may go.
    InUse(&'static str),
    /// Its logs and artifacts may go.
    Needed(&'static str),
    /// It is within its period, although its logs and artifacts may not be.
    Young,
    Expired,
}

pub struct Judge {
    app: Arc<App>,
    cutoff: Timestamp,
    rerun_cutoff: Timestamp,
    deployed: HashSet<FlowId>,
    of_live_backfills: HashSet<i64>,
    /// A run that ends during the sweep only makes these keep more than they must.
    latest: HashMap<FlowId, Vec<(i64, &'static str)>>,
    last_ticks: HashMap<i64, Option<i64>>,
}

impl Judge {
    pub async fn new(sweeper: &mut Sweeper) -> Result<Self> {
        let (app, team) = (sweeper.app.clone(), sweeper.team.clone());
        Ok(Self {
            cutoff: sweeper.cutoff(Retained::Runs),
            rerun_cutoff: sweeper.cutoff(Retained::Reruns),
            deployed: app.writer.call(move |it| Ok(it.deployed_flows(&team))).await?,
            of_live_backfills: app.store.runs_of_live_backfills().await?,
            latest: HashMap::new(),
            last_ticks: HashMap::new(),
            app,
        })
    }

    /// A child run stays for as long as the runs that led to it.
    pub async fn judge(&mut self, run: &StoredRun) -> Result<Verdict> {
        let (mut verdict, mut parent) = (self.judge_alone(run).await?, run.record.parent);
        while let Some(id) = parent.map(|parent| parent.run)
            && let Some(ancestor) = self.app.store.run_of_any_team(id).await?
        {
            verdict = match (verdict, self.judge_alone(&ancestor).await?) {
                (Verdict::InUse(_), _) | (_, Verdict::Expired) => verdict,
                (_, Verdict::InUse(_)) => Verdict::InUse(CHILD),
                (Verdict::Expired, _) => Verdict::Needed(CHILD),
                _ => verdict,
            };
            parent = ancestor.record.parent;
        }
        Ok(verdict)
    }

    async fn judge_alone(&mut self, run: &StoredRun) -> Result<Verdict> {
        let Some(ended_at) = end_of(run) else { return Ok(Verdict::InUse("live")) };
        Ok(if run.status.progress.state != RunState::Succeeded && ended_at >= self.rerun_cutoff {
            Verdict::InUse("still open to a rerun")
        } else if self.of_live_backfills.contains(&run.id()) {
            Verdict::InUse("part of a live backfill")
        } else if ended_at >= self.cutoff {
            Verdict::Young
        } else {
            self.need_for(run).await?.map_or(Verdict::Expired, Verdict::Needed)
        })
    }

    async fn need_for(&mut self, run: &StoredRun) -> Result<Option<&'static str>> {
        let (facts, store) = (&run.record.facts, &self.app.store);
        let flow = FlowId::new(&facts.team, &facts.project, &facts.flow);
        if !self.deployed.contains(&flow) {
            return Ok(None);
        }
        if !self.latest.contains_key(&flow) {
            let success = store.latest_runs(&flow, Some(RunState::Succeeded), 1).await?;
            let newest = store.latest_runs(&flow, None, 1).await?;
            let last_date = store.runs_by_date(&flow, &(Timestamp::MIN..Timestamp::MAX), 1).await?;
            let success = success.iter().map(|run| (run.id(), "a flow's last success"));
            let latest = newest.iter().chain(&last_date).map(|run| (run.id(), LATEST));
            self.latest.insert(flow.clone(), success.chain(latest).collect());
        }
        if let Some((_, why)) = self.latest[&flow].iter().find(|(id, _)| *id == run.id()) {
            return Ok(Some(why));
        }
        let Some(schedule) = run.record.schedule else { return Ok(None) };
        let last = match self.last_ticks.get(&schedule) {
            Some(last) => *last,
            None => store.run_of_last_tick(schedule).await?,
        };
        self.last_ticks.insert(schedule, last);
        Ok((last == Some(run.id())).then_some(LATEST))
    }
}

const CHILD: &str = "the child of a run that stays";
const LATEST: &str = "the latest of a flow or schedule";

pub fn end_of(run: &StoredRun) -> Option<Timestamp> {
    run.status.progress.ended_at.filter(|_| run.has_ended())
}
