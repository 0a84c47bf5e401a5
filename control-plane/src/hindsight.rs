//! What deadlines need to know of ended runs, read from the database away from the writer.

use std::ops::Range;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use millrace_flow::graph::Graph;
use millrace_flow::links::FlowId;
use millrace_flow::{JobState, RunState};
use tokio::sync::mpsc;

use crate::answering::in_batches;
use crate::app::App;
use crate::definitions::Definitions;
use crate::error::Result;
use crate::records::FlowKey;
use crate::scheduler::{Goal, Scheduler};
use crate::store::{Store, StoredRun};

/// A forecast takes the median of this many recent successes, and needs at least the second number.
const RUNS_COMPARED: usize = 7;
const FEWEST_COMPARED: usize = 3;
/// How many runs are looked through for the one that was expected.
const RUNS_SEARCHED: usize = 1000;
const INQUIRIES_A_TURN: usize = 64;

#[derive(Debug, Clone)]
pub enum Inquiry {
    /// How long the jobs of this live run usually take.
    Durations { run: i64, flow: FlowId, graph: Arc<Graph> },
    /// What became of a run whose deadline has come.
    Run(Expected),
}

#[derive(Debug, Clone)]
pub struct Expected {
    pub flow: FlowId,
    pub graph: Arc<Graph>,
    pub origin: Origin,
    pub now: Timestamp,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    Tick {
        schedule: i64,
        tick: Timestamp,
    },
    /// `start_on` should have made it within this time, for this logical date or a later one.
    Event(Range<Timestamp>, Timestamp),
}

pub enum Finding {
    Durations { run: i64, usual: Vec<SignedDuration> },
    Short(Expected, Box<Shortfall>),
}

pub enum Shortfall {
    /// With the recorded reason, if there is one.
    NoRun(Option<String>),
    Failed {
        run: StoredRun,
        goals: Vec<Goal>,
    },
}

impl Expected {
    pub fn passed_goals(&self) -> Vec<Goal> {
        let due_at = match &self.origin {
            Origin::Tick { tick, .. } => *tick,
            Origin::Event(window, _) => window.end - SignedDuration::from_millis(1),
        };
        self.passed(Goal::all(&self.graph, due_at))
    }

    fn passed(&self, goals: Vec<Goal>) -> Vec<Goal> {
        goals.into_iter().filter(|goal| goal.at <= self.now).collect()
    }
}

pub struct Hindsight<'a> {
    pub store: &'a Store,
    pub definitions: &'a Definitions,
}

impl Hindsight<'_> {
    /// `None` if there is nothing to act on.
    pub async fn find(&self, inquiry: &Inquiry) -> Result<Option<Finding>> {
        Ok(match inquiry {
            Inquiry::Durations { run, flow, graph } => {
                let usual = self.durations(flow, graph).await?;
                usual.map(|usual| Finding::Durations { run: *run, usual })
            }
            Inquiry::Run(expected) => self
                .shortfall(expected)
                .await?
                .map(|it| Finding::Short(expected.clone(), Box::new(it))),
        })
    }

    /// The jobs of an ended run that `graph` also has, by their positions there.
    async fn jobs(
        &self,
        run: &StoredRun,
        graph: &Graph,
    ) -> Result<Vec<(usize, millrace_flow::run::JobRecord)>> {
        let own = self.definitions.get(self.store, &FlowKey::of(&run.record)).await?;
        let rows = self.store.jobs(run, 0..own.flow().jobs.len()).await?.into_iter();
        Ok(rows.filter_map(|(job, row)| Some((graph.find(&own.job(job).name)?, row.job))).collect())
    }

    async fn durations(&self, flow: &FlowId, graph: &Graph) -> Result<Option<Vec<SignedDuration>>> {
        let runs = self.store.latest_runs(flow, Some(RunState::Succeeded), RUNS_COMPARED).await?;
        if runs.len() < FEWEST_COMPARED {
            return Ok(None);
        }
        let mut samples = vec![vec![SignedDuration::ZERO; runs.len()]; graph.flow().jobs.len()];
        for (position, run) in runs.iter().enumerate() {
            for (job, record) in self.jobs(run, graph).await? {
                if let (Some(start), Some(end)) = (record.started_at, record.ended_at) {
                    samples[job][position] = end.duration_since(start);
                }
            }
        }
        let middle = (runs.len() - 1) / 2;
        Ok(Some(samples.iter_mut().map(|all| *all.select_nth_unstable(middle).1).collect()))
    }

    /// A live run watches its own deadlines, and a cancelled one is wanted by no one.
    async fn shortfall(&self, expected: &Expected) -> Result<Option<Shortfall>> {
        let Expected { flow, graph, origin, .. } = expected;
        let runs = match origin {
            &Origin::Tick { schedule, tick } => {
                let date = graph.dating().logical_date(tick);
                let dates = date..date + SignedDuration::from_millis(1);
                let mut runs = self.store.runs_by_date(flow, &dates, RUNS_SEARCHED).await?;
                runs.retain(|run| run.record.schedule.is_none_or(|id| id == schedule));
                runs
            }
            Origin::Event(window, first_date) => {
                let mut runs = self.store.latest_runs(flow, None, RUNS_SEARCHED).await?;
                runs.retain(|run| {
                    !run.record.background && window.contains(&run.record.facts.due_at)
                });
                runs.retain(|run| run.record.facts.logical_date >= *first_date);
                runs
            }
        };
        let Some(latest) = runs.first() else {
            let missed = match *origin {
                Origin::Tick { schedule, tick } => self.store.missed_tick(schedule, tick).await?,
                Origin::Event(..) => None,
            };
            return Ok(Some(Shortfall::NoRun(missed.map(|missed| missed.reason))));
        };
        if runs.iter().any(|run| run.status.progress.state != RunState::Failed) {
            return Ok(None);
        }
        let mut is_met = vec![false; graph.flow().jobs.len()];
        for (job, record) in self.jobs(latest, graph).await? {
            is_met[job] = matches!(record.state, JobState::Succeeded | JobState::Skipped);
        }
        let mut goals = expected.passed(Goal::all(graph, latest.record.facts.due_at));
        goals.retain(|goal| goal.job.is_none_or(|job| !is_met[job]));
        Ok(Some(Shortfall::Failed { run: latest.clone(), goals }))
    }
}

/// Answers the scheduler's inquiries, until it stops.
pub async fn keep_answering(app: Arc<App>, asked: mpsc::UnboundedReceiver<Inquiry>) {
    in_batches(asked, INQUIRIES_A_TURN, |inquiries| answer_all(&app, inquiries)).await;
}

async fn answer_all(app: &App, inquiries: Arc<[Inquiry]>) -> Result<()> {
    let hindsight = Hindsight { store: &app.store, definitions: &app.definitions };
    let mut findings = Vec::new();
    for inquiry in inquiries.iter() {
        findings.extend(hindsight.find(inquiry).await?);
    }
    let deliver = move |scheduler: &mut Scheduler| {
        findings.iter().for_each(|finding| scheduler.take_finding(finding));
        Ok(())
    };
    app.writer.call(deliver).await
}
