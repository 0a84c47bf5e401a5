//! The steps that a seed chooses from, and the calm after them.

use millrace_flow::Object;
use millrace_protocol::agent::{AssignmentId, SyncReply};
use millrace_protocol::api::Cancel;
use serde_json::json;

use super::dice::Dice;
use super::host::Host;
use super::promises::{Witness, check_ticks, name};
use super::servers::{Call, Crash, Servers};
use super::stage::{AGENTS, Stage};
use crate::scheduler::RunRequest;
use crate::tests::rig::LOST_AFTER;

const STEPS: usize = 300;
const MOST_RUNS: i64 = 4;

#[derive(Debug, Clone, Copy)]
enum Step {
    Call,
    DeliverCall,
    DeliverAnswer,
    Heartbeat,
    Work,
    Exit,
    StartRun,
    Recover,
    Wait(i64),
    RepeatCall,
    RepeatAnswer,
    LoseCall,
    LoseAnswer,
    TimeOut,
    KillAgent,
    FreezeAgent,
    Reboot,
    CopyFolder,
    DoomServer(Crash),
    FreezeServer,
    TakeOver,
    Cancel { force: bool },
}

const EVERYDAY: &[(usize, Step)] = &[
    (50, Step::Call),
    (40, Step::DeliverCall),
    (40, Step::DeliverAnswer),
    (6, Step::Heartbeat),
    (40, Step::Work),
    (14, Step::Exit),
    (5, Step::StartRun),
    (16, Step::Recover),
    (3, Step::Wait(2)),
];

/// Each seed leaves some out, as one kind of fault can hide what another would show.
const FAULTS: &[(usize, Step)] = &[
    (8, Step::RepeatCall),
    (5, Step::RepeatAnswer),
    (3, Step::LoseCall),
    (3, Step::LoseAnswer),
    (10, Step::TimeOut),
    (4, Step::KillAgent),
    (2, Step::FreezeAgent),
    (2, Step::Reboot),
    (1, Step::CopyFolder),
    (1, Step::DoomServer(Crash::BeforeCommit)),
    (1, Step::DoomServer(Crash::AfterCommit)),
    (1, Step::FreezeServer),
    (2, Step::TakeOver),
    (2, Step::Wait(LOST_AFTER + 1)),
    (2, Step::Cancel { force: false }),
    (1, Step::Cancel { force: true }),
];

pub struct World<'a> {
    dice: Dice,
    servers: Servers<'a>,
    hosts: Vec<Host>,
    calls: Vec<Call>,
    witness: Witness<'a>,
    last_run: i64,
}

fn names(ids: impl IntoIterator<Item = AssignmentId>) -> String {
    Vec::from_iter(ids.into_iter().map(name)).join(" ")
}

impl<'a> World<'a> {
    pub async fn new(stage: &'a mut Stage, seed: u64, story: &'a mut Vec<String>) -> Self {
        let mut dice = Dice::new(seed);
        let on_lost = dice.pick(&["wait", "wait", "retry", "fail"]);
        // A `command` ties its run to one agent.
        let job_type = dice.pick(&["command", "echo"]);
        let catchup = dice.pick(&["all", "latest", "none"]);
        let retry = json!({ "retries": 1, "delay": dice.pick(&["0s", "1s"]) });
        let flow = json!({
            "pool": "main",
            "schedules": [{ "name": "default", "cron": "* * * * *", "timezone": "UTC", "catchup": catchup }],
            "jobs": [
                { "name": "first", "type": job_type, "retry": retry },
                { "name": "second", "type": job_type, "needs": ["first"] },
                { "name": "apart", "type": job_type, "retry": retry, "on_lost": on_lost },
            ],
        });
        story.push(flow.to_string());
        stage.set(flow).await;
        let witness = Witness::new(story, (on_lost != "wait").then_some(2));
        let (servers, hosts) = (Servers::new(stage).await, AGENTS.map(Host::new).into());
        Self { dice, servers, hosts, calls: Vec::new(), witness, last_run: 0 }
    }

    pub async fn play(mut self) {
        let faults = Vec::from_iter(FAULTS.iter().filter(|_| !self.dice.one_in(3)));
        let steps = EVERYDAY.iter().chain(faults).flat_map(|&(weight, step)| vec![step; weight]);
        let steps = Vec::from_iter(steps);
        self.step(Step::StartRun, 0).await;
        for _ in 0..STEPS {
            let (step, host) = (self.dice.pick(&steps), self.dice.below(self.hosts.len()));
            self.step(step, host).await;
        }
        self.calm_down().await;
    }

    async fn step(&mut self, step: Step, host: usize) {
        let (leader, other) = (self.servers.leader, 1 - self.servers.leader);
        let server = if self.servers.is_up(other) && self.dice.one_in(6) { other } else { leader };
        let role = if server == leader { "leader" } else { "deposed leader" };
        self.witness.story.push(format!("{step:?} (host {host}, {role})"));
        assert!(self.witness.story.len() < 100 * STEPS, "the story has no end");
        self.act(step, host, server).await;
        self.witness.check(&self.servers).await;
    }

    async fn act(&mut self, step: Step, place: usize, server: usize) {
        let Self { dice, servers, calls, witness, .. } = self;
        let (host, scope) = (&mut self.hosts[place], &servers.stage.rig.scope);
        match step {
            Step::Call => calls.extend(host.request().map(|request| Call {
                host: place,
                agent: host.id.clone(),
                request,
            })),
            Step::DeliverCall | Step::RepeatCall if !servers.all[server].is_frozen => {
                let Some(call) = take(calls, dice, matches!(step, Step::RepeatCall)) else {
                    return;
                };
                let request = &call.request;
                witness.story.push(format!(
                    "    call {}/{} of host {}: holds [{}], recovered [{}], results [{}]",
                    request.session.number,
                    request.sequence,
                    call.host,
                    names(request.held.clone()),
                    names(request.recovered.clone()),
                    names(request.results.iter().map(|it| it.id)),
                ));
                servers.receive(server, call).await;
            }
            Step::DeliverCall | Step::RepeatCall => {}
            Step::DeliverAnswer | Step::RepeatAnswer => {
                if let Some(answer) =
                    take(&mut servers.answers, dice, matches!(step, Step::RepeatAnswer))
                {
                    self.deliver(answer);
                }
            }
            Step::LoseCall => drop(take(calls, dice, false)),
            Step::LoseAnswer => drop(take(&mut servers.answers, dice, false)),
            Step::TimeOut => host.hear(host.agent.as_ref().map_or(0, |it| it.sent), None, witness),
            Step::Heartbeat => servers.end_holds(server).await,
            Step::Work => host.work(dice, witness),
            Step::Exit => host.exit(dice, witness),
            Step::Wait(seconds) => servers.pass(seconds).await,
            Step::KillAgent => host.agent = None,
            Step::FreezeAgent => host.is_frozen = true,
            Step::Reboot => host.reboot(dice, witness),
            Step::CopyFolder => {
                let copy = host.copy();
                if self.hosts.len() == AGENTS.len() {
                    self.hosts.push(copy);
                }
            }
            Step::DoomServer(crash) => servers.all[server].doom = Some(crash),
            Step::FreezeServer => servers.all[server].is_frozen = true,
            Step::TakeOver => servers.take_over(1 - servers.leader).await,
            Step::Recover => {
                if host.agent.is_none() {
                    host.start_agent();
                }
                host.is_frozen = false;
                servers.all[dice.below(2)].is_frozen = false;
                if !servers.is_up(servers.leader) {
                    servers.take_over(dice.below(2)).await;
                }
            }
            Step::StartRun if self.last_run < MOST_RUNS => {
                let started = servers.turn(server, |scheduler| {
                    let project = scheduler.project(scope, "p").unwrap().clone();
                    let request = RunRequest::new(project, "f", &Object::new()).unwrap();
                    scheduler.start_run(scope, &request, None).unwrap()
                });
                if let Some(run) = started.await {
                    self.last_run = run.id();
                    witness.run_was_acknowledged(&run, false);
                }
            }
            Step::StartRun => {}
            Step::Cancel { force } => {
                let run = 1 + dice.below(self.last_run as usize) as i64;
                self.cancel(server, run, force).await;
            }
        }
    }

    async fn cancel(&mut self, server: usize, run: i64, force: bool) {
        self.witness.story.push(format!("    of run {run}"));
        self.witness.cancelled.insert(run);
        self.witness.forced.extend(force.then_some(run));
        let (scope, how) = (&self.servers.stage.rig.scope, Cancel { force, job: None });
        let answer = self.servers.turn(server, |it| it.cancel_run(scope, run, &how).unwrap());
        if let Some(Some(run)) = answer.await {
            self.witness.run_was_acknowledged(&run, true);
        }
    }

    fn deliver(&mut self, (call, reply): (Call, Option<SyncReply>)) {
        let (host, sequence) = (&mut self.hosts[call.host], call.request.sequence);
        if host.session != call.request.session {
            return;
        } else if host.is_frozen {
            return self.servers.answers.push((call, reply));
        }
        let said = reply.as_ref().map_or("failed".into(), |reply| {
            let start = names(reply.start.iter().map(|it| it.id));
            let (cancel, unknown) = (names(reply.cancel.clone()), names(reply.unknown.clone()));
            format!("start [{start}], cancel [{cancel}], unknown [{unknown}]")
        });
        self.witness.story.push(format!("    answer {sequence} to host {}: {said}", call.host));
        host.hear(sequence, reply, &mut self.witness);
    }

    /// From here on nothing goes wrong, so every run must end and leave nothing behind.
    async fn calm_down(&mut self) {
        self.witness.story.push("Calm".into());
        self.servers.crash(1 - self.servers.leader);
        let leader = self.servers.leader;
        if !self.servers.is_up(leader) || self.servers.all[leader].doom.is_some() {
            self.servers.take_over(leader).await;
        }
        let rig = &self.servers.stage.rig;
        self.servers.turn(leader, |it| it.pause_schedule(&rig.scope, 1, true).unwrap()).await;
        check_ticks(&self.servers).await;
        self.witness.schedule_is_paused = true;
        self.hosts
            .iter_mut()
            .skip(AGENTS.len())
            .for_each(|copy| (copy.agent, copy.is_frozen) = (None, false));
        for host in 0..AGENTS.len() {
            self.step(Step::Recover, host).await;
        }

        for idle_rounds in 0.. {
            while self.round().await {}
            let live = Vec::from_iter(rig.runs().await.into_iter().filter(|it| !it.has_ended()));
            let records: usize = self.hosts[..AGENTS.len()].iter().map(Host::records_kept).sum();
            if live.is_empty() && records == 0 {
                break;
            }
            assert!(idle_rounds < 20, "{} runs and {records} records are stuck", live.len());
            // Only a person can say that what a copy of a folder took on is over.
            if self.hosts.len() > AGENTS.len() && idle_rounds >= 4 {
                for run in live {
                    self.cancel(leader, run.id(), true).await;
                }
            }
            self.step(Step::Wait(LOST_AFTER / 3), 0).await;
        }
        self.witness.check_finally(&self.servers).await;
    }

    /// Every agent reports, and does all that it is told to. Returns whether one had work.
    async fn round(&mut self) -> bool {
        let mut had_work = false;
        for host in 0..self.hosts.len() {
            self.step(Step::TimeOut, host).await;
            self.step(Step::Call, host).await;
            while !self.calls.is_empty() || !self.servers.answers.is_empty() {
                self.step(Step::DeliverCall, host).await;
                self.step(Step::DeliverAnswer, host).await;
            }
        }
        for host in 0..self.hosts.len() {
            while self.hosts[host].has_work() {
                had_work = true;
                self.step(Step::Work, host).await;
                self.step(Step::Exit, host).await;
            }
        }
        had_work
    }
}

/// Any one message, which stays in the network if it is to be repeated.
fn take<T: Clone>(messages: &mut Vec<T>, dice: &mut Dice, stays: bool) -> Option<T> {
    let place = dice.place(messages.len())?;
    Some(if stays { messages[place].clone() } else { messages.remove(place) })
}
