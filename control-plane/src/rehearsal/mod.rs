//! Playing a range of dates through the real scheduler on a virtual clock. Nothing is run or
//! stored: agents are played through `sync`, and questions about history are answered from memory.

mod cast;
mod ledger;
mod report;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use millrace_flow::Flow;
use millrace_flow::job_type::Manifest;
use millrace_protocol::agent::{Assignment, AssignmentId, Ending, Report, SyncReply, SyncRequest};
use millrace_protocol::api;
use tokio::sync::oneshot;

use cast::{Cast, STAND_IN, TEAM, WAITING_ROOM};
use ledger::Ledger;
pub use report::{FlowSummary, MissedDeadline, MissedTick, Queueing, Rehearsal, RehearsedRun};

use crate::auth::Scope;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::keys::Keys;
use crate::records::{AgentId, PluginRecord, PoolKey, Setting, VersionRecord};
use crate::scheduler::{Deployment, Options, Project, Scheduler};
use crate::store::Snapshot;

const MOST_RUNS: usize = 500_000;
/// How long after the range the runs that began in it are followed.
const OVERTIME: SignedDuration = SignedDuration::from_hours(24 * 31);
/// Also the longest range, so that no agent is ever taken for lost.
const LONGEST: SignedDuration = SignedDuration::from_hours(24 * 366 * 10);

/// What a rehearsal cannot learn from the project.
#[derive(Debug, Clone)]
pub struct Assumptions {
    /// The first and last day or instant at which schedules fire, in each flow's zone.
    pub start: String,
    pub end: String,
    /// How long a job takes, unless `durations` says.
    pub duration: SignedDuration,
    /// By `FLOW`, for each of its jobs, or by `FLOW/JOB`.
    pub durations: BTreeMap<String, SignedDuration>,
    /// Of each pool that is not in `pool_slots`.
    pub slots: u32,
    pub pool_slots: BTreeMap<String, u32>,
    pub limits: BTreeMap<String, u32>,
    pub vars: BTreeMap<String, String>,
}

/// Plays the flows of the project called `project`. An error says what is wrong with `assumed`.
pub fn rehearse(
    project: &str,
    flows: Vec<Flow>,
    assumed: &Assumptions,
) -> Result<Rehearsal, String> {
    let cast = Cast::new(project, flows, assumed)?;
    let mut stage = Stage::new(project, &cast, assumed).map_err(|error| error.detail)?;
    stage.play().map_err(|error| error.detail)?;
    Ok(stage.ledger.into_report())
}

/// One pool's only agent.
struct Player {
    id: AgentId,
    request: SyncRequest,
    /// Its sync, while the scheduler holds it.
    call: Option<oneshot::Receiver<SyncReply>>,
}

struct Stage<'a> {
    cast: &'a Cast,
    scheduler: Scheduler,
    now: Timestamp,
    players: Vec<Player>,
    /// When each held assignment ends, its player, and whether it has run out of time by then.
    endings: BinaryHeap<Reverse<(Timestamp, AssignmentId, usize, bool)>>,
    ledger: Ledger<'a>,
}

impl<'a> Stage<'a> {
    fn new(name: &str, cast: &'a Cast, assumed: &Assumptions) -> Result<Self> {
        // A tick at the very start must come after the deploy.
        let now = cast.range.start - SignedDuration::from_secs(1);
        let mut catalog = Catalog::default();
        let manifest =
            Manifest { name: STAND_IN.into(), version: "1.0.0".into(), ..Manifest::default() };
        catalog.insert(Arc::new(PluginRecord {
            owner: None,
            digest: String::new(),
            manifest,
            withdrawn: false,
        }));
        let options = Options {
            keys: Arc::new(Keys::unsaved().map_err(Error::internal)?),
            catalog,
            only_pool: None,
            single_run: false,
            lost_after: LONGEST + 2 * OVERTIME,
        };
        let teams = vec![api::Team { name: TEAM.into(), default_pool: None, created_at: now }];
        let mut scheduler = Scheduler::new(
            options,
            Snapshot { teams, ..Snapshot::default() },
            &HashMap::new(),
            now,
        );
        let scope = Scope::for_rehearsal(TEAM);
        let mut players = Vec::new();
        for (pool, &slots) in cast.pools.iter().chain([(&WAITING_ROOM.to_owned(), &u32::MAX)]) {
            let id = AgentId::from(pool.as_str());
            scheduler.create_pool(
                &scope,
                &api::NewPool { name: pool.clone(), aliases: Vec::new() },
                "",
            )?;
            scheduler.join(&PoolKey::new(TEAM, pool), "", &id, pool)?;
            players.push(Player {
                id,
                request: SyncRequest { slots, ..SyncRequest::default() },
                call: None,
            });
        }
        let limits = assumed.limits.iter().map(|(name, &size)| (name, Setting::Limit(size)));
        let vars =
            assumed.vars.iter().map(|(name, value)| (name, Setting::Variable(value.clone())));
        limits.chain(vars).for_each(|(name, value)| scheduler.put_setting(&scope, name, value));
        let project = api::Project {
            name: name.into(),
            version: 1,
            digest: String::new(),
            flows: cast.flows.keys().cloned().collect(),
            deployed_by: String::new(),
            deployed_at: now,
        };
        let record =
            VersionRecord { team: TEAM.into(), project_id: 1, project, plugins: Vec::new() };
        let flows =
            cast.flows.iter().map(|(name, part)| (name.clone(), part.graph.clone())).collect();
        let deployment =
            Deployment { project: Arc::new(Project { record, flows }), definitions: Vec::new() };
        scheduler.deploy(&scope, &deployment, false);
        Ok(Self {
            cast,
            scheduler,
            now,
            players,
            endings: BinaryHeap::new(),
            ledger: Ledger::new(cast, scope),
        })
    }

    fn play(&mut self) -> Result<()> {
        let mut answers = Vec::new();
        loop {
            self.scheduler.batch().keep_in_memory();
            self.scheduler.advance(self.now);
            answers
                .drain(..)
                .for_each(|(question, answer)| self.scheduler.take_answer(&question, &answer));
            self.call_in()?;
            let outcome = self.scheduler.finish_turn();
            self.ledger.take_in(outcome.batch.into_kept(), &self.scheduler, self.now);
            if self.ledger.runs() > MOST_RUNS {
                return Err(Error::invalid(too_many_runs()));
            }
            outcome.messages.into_iter().for_each(|send| send());
            for question in outcome.questions {
                let answer = self.ledger.answer(&question);
                answers.push((question, answer));
            }
            self.take_replies();
            if answers.is_empty() && self.players.iter().all(|player| player.call.is_some()) {
                let ending = self.endings.peek().map(|Reverse((at, ..))| *at);
                match ending.into_iter().chain(self.scheduler.next_timer()).min() {
                    Some(next) if next <= self.cast.range.end + OVERTIME => {
                        self.now = self.now.max(next)
                    }
                    _ => break,
                }
            }
        }
        self.ledger.close_waits(self.cast.range.end.max(self.now));
        Ok(())
    }

    /// Has every agent report what has ended, and keep a call open.
    fn call_in(&mut self) -> Result<()> {
        while let Some(&Reverse((_, id, player, timed_out))) =
            self.endings.peek().filter(|next| next.0.0 <= self.now)
        {
            self.endings.pop();
            let request = &mut self.players[player].request;
            request.held.retain(|held| *held != id);
            request.results.push(Report::new(
                id,
                if timed_out { Ending::TimedOut } else { Ending::Succeeded },
            ));
        }
        for Player { id, request, call } in &mut self.players {
            if call.is_none() || !request.results.is_empty() {
                request.sequence += 1;
                *call = Some(self.scheduler.sync(id, request)?);
                request.results.clear();
            }
        }
        Ok(())
    }

    fn take_replies(&mut self) {
        for (position, player) in self.players.iter_mut().enumerate() {
            let Some(reply) = player.call.as_mut().and_then(|call| call.try_recv().ok()) else {
                continue;
            };
            player.call = None;
            for Assignment { id, context, timeout_ms, .. } in reply.start {
                let length = self.cast.flows[&context.run.flow].length(
                    self.ledger.origin(id),
                    &context,
                    self.now,
                );
                let timeout = timeout_ms
                    .map(|ms| SignedDuration::from_millis(ms as i64))
                    .filter(|it| *it < length);
                let end = self.now.checked_add(timeout.unwrap_or(length)).unwrap_or(Timestamp::MAX);
                self.endings.push(Reverse((end, id, position, timeout.is_some())));
                player.request.held.push(id);
            }
            for id in reply.cancel {
                self.endings.retain(|Reverse((_, other, ..))| *other != id);
                player.request.held.retain(|held| *held != id);
                player.request.results.push(Report::new(id, Ending::Cancelled));
            }
        }
    }
}

fn too_many_runs() -> String {
    format!(
        "this range makes more than {MOST_RUNS} runs, the most that a rehearsal plays; choose a shorter one"
    )
}
