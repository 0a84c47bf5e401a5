//! Everything that the one writer keeps in memory, and every decision that changes it.
//!
//! Nothing here waits, reads a clock or touches the database. A turn is [`Scheduler::advance`], any
//! number of commands, then [`Scheduler::finish_turn`], which yields what to commit and what to
//! send once it is committed. A command that refuses has changed nothing. If the commit fails, the
//! whole scheduler is discarded and built again from the database.

mod abandoned;
mod admission;
mod agents;
mod artifacts;
mod backfills;
mod blockers;
mod callbacks;
mod census;
mod control;
mod deadlines;
mod declare;
mod dispatch;
mod expecting;
mod explain;
mod fit;
mod handover;
mod incidents;
mod intake;
mod lanes;
mod links;
mod live_run;
mod meter;
mod occasions;
mod outbox;
mod overlap;
mod overview;
mod plugins;
mod pools;
mod project_pools;
mod projects;
mod queue;
mod quotas;
mod repair;
mod resealing;
mod restored;
mod retention;
mod runs;
mod schedules;
mod share;
mod stale;
mod starting;
mod surroundings;
mod sync;
mod teams;
mod telling;
mod time_limits;
mod waits;
mod webhooks;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::links::FlowId;
use tokio::sync::oneshot;

use admission::{Gate, GateKey};
use agents::Agent;
use backfills::Backfills;
pub use blockers::{Finding, Lead};
pub use census::{Census, PoolCount};
pub use deadlines::Goal;
pub use declare::{DeclaredTeam, Mistakes};
pub use explain::{JobStatus, Watch};
use lanes::{Limit, Usage};
use live_run::LiveRun;
use pools::Pool;
pub use projects::{Deployment, Project};
use queue::Queue;
pub use repair::{Loaded, Revision};
use schedules::Schedule;
pub use starting::RunRequest;
pub use surroundings::Surroundings;
use teams::Team;
use waits::Interest;
pub use webhooks::Listener;

use crate::catalog::Catalog;
use crate::history::Question;
use crate::keys::Keys;
use crate::records::{AgentId, FlowKey, PoolKey};
use crate::store::{Batch, Event, Snapshot};

/// Timers handled in one turn, so that a burst of them cannot keep commands waiting.
const TIMERS_A_TURN: usize = 1000;

#[derive(Clone)]
pub struct Options {
    pub keys: Arc<Keys>,
    /// The bundled plugins.
    pub catalog: Catalog,
    /// Every pool name, and none, means this pool of the team.
    pub only_pool: Option<String>,
    /// A limit that is not set holds nothing back, and `start_on` starts nothing.
    pub single_run: bool,
    pub lost_after: SignedDuration,
}

pub struct Scheduler {
    options: Options,
    now: Timestamp,
    /// Since when it has been running without a break. Earlier silence is not an agent's fault.
    awake_since: Timestamp,
    /// Ticks up to this were missed rather than late.
    missed_until: Timestamp,
    teams: HashMap<String, Team>,
    catalog: Arc<Catalog>,
    pools: BTreeMap<PoolKey, Pool>,
    agents: HashMap<AgentId, Agent>,
    agents_with_strays: BTreeSet<AgentId>,
    runs: HashMap<i64, LiveRun>,
    /// Each flow's live runs, by logical date.
    live_dates: HashMap<Arc<FlowId>, BTreeSet<(Timestamp, i64)>>,
    gates: HashMap<GateKey, Gate>,
    usage: HashMap<Limit, Usage>,
    meter: meter::Meter,
    /// Jobs that the control plane carries out itself.
    own_queue: Queue,
    /// For each flow, the deployed flows that start on it or wait for it.
    dependants: HashMap<FlowId, BTreeSet<FlowId>>,
    /// For each flow, the jobs that wait on its runs now.
    waiters: HashMap<Arc<FlowId>, BTreeMap<(i64, JobIndex), Interest>>,
    schedules: HashMap<i64, Schedule>,
    backfills: Backfills,
    /// An entry may be out of date, so acting on one starts by checking that it is due.
    timers: BinaryHeap<Reverse<(Timestamp, Timer)>>,
    last_run: i64,
    last_alert: i64,
    /// For each deployed flow that has deadlines.
    lookouts: HashMap<FlowId, expecting::Lookout>,
    last_schedule: i64,
    turn: Turn,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Job(i64, JobIndex),
    CarryOn(i64),
    Deadline(i64),
    TimeLimit(i64),
    Schedule(i64),
    Expect(Arc<FlowId>),
    Silence(AgentId),
    /// For work that the turn before had no time for.
    Turn,
}

/// What the current turn has touched.
#[derive(Default)]
struct Turn {
    outcome: Outcome,
    /// Runs with effects that have not been acted on.
    stirred: BTreeSet<i64>,
    unsaved_runs: BTreeSet<i64>,
    unsaved_schedules: BTreeSet<i64>,
    unsaved_agents: BTreeSet<AgentId>,
    /// Agents and pools that may have something new to do.
    agents: BTreeSet<AgentId>,
    pools: BTreeSet<PoolKey>,
    /// Teams whose quota of running jobs was full, and may have room now.
    unblocked: BTreeSet<Arc<str>>,
    /// Jobs with a question about other runs.
    askers: BTreeSet<(i64, JobIndex)>,
    losses: occasions::Losses,
    /// What control jobs have taken, and how many each team has had.
    fuel_spent: u64,
    served: HashMap<Arc<str>, u32>,
}

#[derive(Default)]
pub struct Outcome {
    pub batch: Batch,
    /// To be run after the commit, and dropped if it fails.
    pub messages: Vec<Box<dyn FnOnce() + Send>>,
    /// To be answered after the commit, through [`Scheduler::take_answer`].
    pub questions: Vec<Question>,
    /// Likewise, through [`Scheduler::take_finding`].
    pub inquiries: Vec<crate::hindsight::Inquiry>,
}

impl Outcome {
    fn send<T: Send + 'static>(&mut self, to: oneshot::Sender<T>, message: T) {
        // The receiver may have stopped waiting, which every sender here allows for.
        self.messages.push(Box::new(move || drop(to.send(message))));
    }
}

impl Scheduler {
    /// `graphs` must hold every flow of the snapshot's projects and live runs.
    pub fn new(
        options: Options,
        snapshot: Snapshot,
        graphs: &HashMap<FlowKey, Arc<Graph>>,
        now: Timestamp,
    ) -> Self {
        let mut catalog = options.catalog.clone();
        snapshot.plugins.into_iter().for_each(|plugin| catalog.insert(Arc::new(plugin)));
        for (owner, name, other) in snapshot.plugin_shares {
            catalog.line_mut(&owner, &name).shared_with.insert(other);
        }
        let mut scheduler = Self {
            options,
            now,
            awake_since: now,
            missed_until: now,
            teams: snapshot
                .teams
                .into_iter()
                .map(|team| (team.name.clone(), Team::new(team)))
                .collect(),
            catalog: Arc::new(catalog),
            pools: snapshot
                .pools
                .into_iter()
                .map(|pool| (pool.key.clone(), Pool::new(pool)))
                .collect(),
            agents: HashMap::new(),
            agents_with_strays: BTreeSet::new(),
            runs: HashMap::new(),
            live_dates: HashMap::new(),
            gates: HashMap::new(),
            usage: HashMap::new(),
            meter: meter::Meter::new(now),
            own_queue: Queue::default(),
            dependants: HashMap::new(),
            waiters: HashMap::new(),
            schedules: HashMap::new(),
            backfills: Backfills::default(),
            timers: BinaryHeap::new(),
            last_run: snapshot.last_run,
            last_alert: snapshot.last_alert,
            lookouts: HashMap::new(),
            last_schedule: snapshot.last_schedule,
            turn: Turn::default(),
        };
        snapshot.agents.into_iter().for_each(|agent| scheduler.keep_agent(agent));
        snapshot.settings.into_iter().for_each(|setting| scheduler.keep_setting(setting));
        snapshot.artifacts.into_iter().for_each(|artifact| scheduler.keep_artifact(artifact));
        for record in snapshot.projects {
            let flows =
                record.flow_keys().map(|key| (key.flow.clone(), graphs[&key].clone())).collect();
            scheduler.keep_project(Arc::new(Project { record, flows }));
        }
        snapshot.schedules.into_iter().for_each(|schedule| scheduler.keep_schedule(schedule));
        scheduler.restore_runs(snapshot.live_runs, graphs);
        scheduler.restore_backfills(snapshot.live_backfills, snapshot.last_backfill);
        snapshot.restores.into_iter().for_each(|restore| scheduler.settle_restore(restore));
        scheduler
    }

    /// When [`Scheduler::advance`] next has something to do.
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.peek().map(|Reverse((at, _))| *at)
    }

    /// The process was suspended or the clock jumped, which is treated like a restart.
    pub fn note_outage(&mut self, until: Timestamp) {
        (self.awake_since, self.missed_until) = (until, until);
    }

    /// The break was as short as a takeover, so its ticks are only late, and so are those that the
    /// last leader had yet to get to.
    pub fn bridge_gap(&mut self) {
        self.missed_until = self.awake_since - SignedDuration::from_mins(5);
    }

    /// Begins a turn at `now`.
    pub fn advance(&mut self, now: Timestamp) {
        self.now = now;
        self.save_usage_if_due();
        for _ in 0..TIMERS_A_TURN {
            let due = self.timers.peek_mut().filter(|next| next.0.0 <= now);
            let Some(Reverse((_, timer))) = due.map(std::collections::binary_heap::PeekMut::pop)
            else {
                break;
            };
            match timer {
                Timer::Job(run, job) => self.wake(run, job),
                Timer::CarryOn(run) => {
                    self.change_run(run, |live, moment| live.run.carry_on(moment));
                }
                Timer::Turn => {}
                Timer::Deadline(run) => self.check_deadlines(run),
                Timer::TimeLimit(run) => self.check_time_limits(run),
                Timer::Expect(flow) => self.look_out(flow),
                Timer::Schedule(id) => self.fire(id),
                Timer::Silence(agent) => self.check_silence(&agent),
            }
        }
        self.absorb();
    }

    pub fn finish_turn(&mut self) -> Outcome {
        self.dispatch();
        self.answer_agents();
        self.raise_losses();
        self.save_agents();
        self.save_schedules();
        self.save_backfills();
        self.save_runs();
        std::mem::take(&mut self.turn).outcome
    }

    /// For writes that no scheduling decision depends on.
    pub fn batch(&mut self) -> &mut Batch {
        &mut self.turn.outcome.batch
    }

    pub fn audit(&mut self, event: Event) {
        event.unless_left_to_request().into_iter().for_each(|event| self.add_to_trail(event));
    }

    pub fn add_to_trail(&mut self, event: Event) {
        if event.team == crate::audit::INSTALLATION || self.teams.contains_key(&event.team) {
            self.turn.outcome.batch.audit(self.now, event);
        }
    }

    fn set_timer(&mut self, at: Timestamp, timer: Timer) {
        self.timers.push(Reverse((at, timer)));
    }
}
