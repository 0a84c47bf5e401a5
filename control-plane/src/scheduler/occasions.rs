//! Who is told of what. A root cause reaches each target once.

use std::collections::{BTreeMap, BTreeSet};

use millrace_flow::graph::JobIndex;
use millrace_flow::links::FlowId;
use millrace_flow::model::{FailureEffect, Notify, Occasion};
use millrace_flow::time::{show_instant, zone};
use millrace_flow::{JobState, RunState};
use millrace_protocol::api::MissedTicks;

use super::Scheduler;
use super::live_run::LiveRun;
use super::outbox::{Notice, listed};
use crate::records::{AgentId, Awaited, RunRecord, ScheduleRecord, Told};

/// For each agent that lost jobs in this turn, and each team's target: the alert and its lines.
pub(super) type Losses = BTreeMap<(AgentId, String, String), (Notice, Vec<String>)>;

pub(super) fn targets(notify: &Notify, occasion: Occasion) -> &[String] {
    notify.get(&occasion).map_or(&[], Vec::as_slice)
}

/// How an alert names a run.
pub(super) fn title(record: &RunRecord) -> String {
    let facts = &record.facts;
    let date = zone(&facts.timezone).map(|zone| show_instant(facts.logical_date, &zone));
    format!("{}/{} for {} (run {})", facts.project, facts.flow, date.unwrap_or_default(), facts.id)
}

impl LiveRun {
    pub(super) fn notice(&self, occasion: Occasion, cause: String, what: &str) -> Notice {
        Notice {
            flow: FlowId::clone(&self.flow),
            run: Some(self.id()),
            occasion: Some(occasion),
            cause: format!("{occasion} {cause}"),
            subject: format!("{}: {what}", title(&self.record)),
            body: String::new(),
        }
    }

    /// The run as it is between two reruns.
    pub(super) fn round(&self) -> String {
        format!("{} {}", self.id(), self.run.progress().reruns)
    }

    fn flow_targets(&self, occasion: Occasion) -> &[String] {
        let asked = self.record.options.notify.get(&occasion);
        asked.map_or_else(|| targets(&self.run.graph().flow().notify, occasion), Vec::as_slice)
    }

    /// The job, and each job that it is an item or a member of.
    pub(super) fn with_containers(&self, job: JobIndex) -> impl Iterator<Item = JobIndex> {
        std::iter::successors(Some(job), |&job| match &self.run.job(job).item {
            Some(item) => Some(item.job),
            None => self.run.graph().find(self.run.spec(job).member_of.as_ref()?),
        })
    }

    /// Those that the job, its groups or the flow name.
    pub(super) fn all_targets(&self, job: JobIndex, occasion: Occasion) -> BTreeSet<String> {
        let own =
            self.with_containers(job).flat_map(|it| targets(&self.run.spec(it).notify, occasion));
        own.chain(self.flow_targets(occasion)).cloned().collect()
    }

    /// The jobs that failed by themselves, in a container or in the whole run.
    fn root_failures(&self, within: Option<JobIndex>) -> Vec<JobIndex> {
        if let Some(job) = within.filter(|&job| !self.run.is_container(job)) {
            return vec![job];
        }
        let failed =
            || (0..self.run.size()).filter(|&it| self.run.job(it).state == JobState::Failed);
        let holders: BTreeSet<_> =
            failed().flat_map(|it| self.with_containers(it).skip(1)).collect();
        let counts = |&job: &JobIndex| {
            let is_allowed = |it| self.run.spec(it).failure == FailureEffect::Allowed;
            match within {
                Some(within) => self.with_containers(job).any(|it| it == within),
                None => !self.with_containers(job).any(is_allowed),
            }
        };
        failed().filter(|job| !holders.contains(job)).filter(counts).collect()
    }

    /// Whether `target` knows of this root failure from an alert below `level`, which is a
    /// container, or the run if `None`.
    fn has_heard(&self, target: &String, root: JobIndex, level: Option<JobIndex>) -> bool {
        let told = self.placements.get(&root).and_then(|placement| placement.told.as_deref());
        let reason = self.run.job(root).reason.as_ref();
        let mut below = self.with_containers(root).take_while(|&it| Some(it) != level);
        told.is_some_and(|told| Some(&told.reason) == reason && told.targets.contains(target))
            || below.any(|it| {
                let record = self.run.job(it);
                let is_alerted = record.item.is_none() && record.state == JobState::Failed;
                is_alerted && targets(&self.run.spec(it).notify, Occasion::Failed).contains(target)
            })
    }

    /// What each target has yet to hear of the failure of a job, or of the run if `None`.
    fn failures(&self, level: Option<JobIndex>, to: &[String]) -> Vec<(String, String)> {
        let roots = if to.is_empty() { Vec::new() } else { self.root_failures(level) };
        let line = |&job: &JobIndex| {
            let reason = self.run.job(job).reason.as_deref().unwrap_or("failed");
            format!("`{}`: {reason}", self.run.name(job))
        };
        let news = |target: &String| {
            let body =
                listed(roots.iter().filter(|&&it| !self.has_heard(target, it, level)).map(line));
            (roots.is_empty() || !body.is_empty()).then(|| (target.clone(), body))
        };
        to.iter().filter_map(news).collect()
    }

    /// The targets that know all there is to know of this failed run.
    pub(super) fn told_of_failure(&self) -> BTreeSet<String> {
        let roots = self.root_failures(None);
        let of_first = roots.first().into_iter().flat_map(|&root| {
            let told = self.placements.get(&root).and_then(|it| it.told.as_deref());
            let told = told.into_iter().flat_map(|told| told.targets.iter().cloned());
            told.chain(self.all_targets(root, Occasion::Failed))
        });
        let knows = |target: &String| roots.iter().all(|&root| self.has_heard(target, root, None));
        of_first.filter(knows).chain(self.flow_targets(Occasion::Failed).iter().cloned()).collect()
    }
}

impl Scheduler {
    /// Raises what is due for a run's changed jobs, and for the run if its state has moved.
    pub(super) fn note_occasions(&mut self, id: i64, changed: &[JobIndex], has_moved: bool) {
        self.note_callbacks(id, changed);
        let live = &self.runs[&id];
        let mut alerts = Vec::new();
        let matters = |&job: &JobIndex| {
            let spec = live.run.spec(job);
            !spec.notify.is_empty() || spec.control.is_some()
        };
        for job in changed.iter().copied().filter(matters).collect::<BTreeSet<_>>() {
            self.job_occasions(live, job, &mut alerts);
        }
        if live.record.options.notify_early.unwrap_or(live.run.graph().flow().notify_early)
            && !live.run.progress().state.is_final()
            && changed.iter().any(|&job| live.run.is_doomed_by(job))
        {
            for (target, body) in live.failures(None, live.flow_targets(Occasion::Failed)) {
                let cause = format!("{} early", self.failure_round(live));
                let notice = live.notice(Occasion::Failed, cause, "is failing");
                alerts.push((Notice { body, ..notice }, target));
            }
        }
        if has_moved {
            self.run_occasions(live, &mut alerts);
        }
        for (notice, target) in alerts {
            self.raise(&notice, Some(&target));
        }
    }

    /// What a failure is counted under. The children of one job's retries share that job's.
    fn failure_round(&self, live: &LiveRun) -> String {
        let parent = live.record.parent.and_then(|it| Some((self.runs.get(&it.run)?, it.job)));
        parent.map_or_else(
            || live.round(),
            |(parent, job)| {
                format!("{} child {job} {}", parent.round(), live.run.progress().reruns)
            },
        )
    }

    fn run_occasions(&self, live: &LiveRun, alerts: &mut Vec<(Notice, String)>) {
        let progress = live.run.progress();
        let mut tell = |occasion: Occasion| {
            for target in live.flow_targets(occasion) {
                alerts
                    .push((live.notice(occasion, live.round(), occasion.as_str()), target.clone()));
            }
        };
        if progress.started_at == Some(self.now) {
            tell(Occasion::Started);
        }
        if progress.state == RunState::Succeeded {
            tell(Occasion::Succeeded);
        } else if progress.state == RunState::Cancelled {
            for target in live.flow_targets(Occasion::Cancelled) {
                let notice = live.notice(Occasion::Cancelled, live.round(), "was cancelled");
                let body = listed(progress.reason.clone());
                alerts.push((Notice { body, ..notice }, target.clone()));
            }
        } else if progress.state == RunState::Failed {
            for (target, body) in live.failures(None, live.flow_targets(Occasion::Failed)) {
                let notice = live.notice(Occasion::Failed, self.failure_round(live), "failed");
                alerts.push((Notice { body, ..notice }, target));
            }
        }
    }

    fn job_occasions(&self, live: &LiveRun, job: JobIndex, alerts: &mut Vec<(Notice, String)>) {
        let (record, spec) = (live.run.job(job), live.run.spec(job));
        let notice = |occasion, round: String, what: &str| {
            live.notice(
                occasion,
                format!("{round} {}", spec.name),
                &format!("`{}` {what}", spec.name),
            )
        };
        if let Some(Awaited::Approval(_)) = live.awaited(job) {
            for target in live.all_targets(job, Occasion::Approval) {
                let how = format!("millrace approve {} {}", live.id(), live.run.name(job));
                let body = listed(record.reason.iter().cloned().chain([how]));
                let notice = notice(Occasion::Approval, live.round(), "needs approval");
                alerts.push((Notice { body, ..notice }, target));
            }
        }
        if record.item.is_some() {
            return;
        }
        let mut tell = |occasion: Occasion, is_also_the_runs: bool| {
            for target in targets(&spec.notify, occasion) {
                if !(is_also_the_runs && live.flow_targets(occasion).contains(target)) {
                    alerts
                        .push((notice(occasion, live.round(), occasion.as_str()), target.clone()));
                }
            }
        };
        if record.started_at == Some(self.now) {
            tell(
                Occasion::Started,
                spec.needs.is_empty() && spec.member_of.is_none() && !spec.finally,
            );
        }
        match record.state {
            _ if record.ended_at != Some(self.now) => {}
            JobState::Succeeded => {
                tell(Occasion::Succeeded, live.run.progress().state == RunState::Succeeded);
            }
            JobState::Cancelled => {
                let state = live.run.progress().state;
                tell(
                    Occasion::Cancelled,
                    matches!(state, RunState::Cancelling | RunState::Cancelled),
                );
            }
            JobState::Failed => {
                let to = targets(&spec.notify, Occasion::Failed);
                for (target, body) in live.failures(Some(job), to) {
                    let notice = notice(Occasion::Failed, self.failure_round(live), "failed");
                    alerts.push((Notice { body, ..notice }, target));
                }
            }
            _ => {}
        }
    }

    /// If the job fails for `reason`, these targets need not hear of it again.
    pub(super) fn mark_told(&mut self, id: i64, job: JobIndex, told: Told) {
        if !told.targets.is_empty() {
            self.change_run(id, |live, _| live.place(job).told = Some(Box::new(told)));
        }
    }

    /// To be called just before the job is marked lost.
    pub(super) fn note_loss(&mut self, agent: &AgentId, id: i64, job: JobIndex, reason: &str) {
        let running =
            self.runs.get(&id).filter(|live| live.run.job(job).state == JobState::Running);
        let Some(live) = running else { return };
        let targets = live.all_targets(job, Occasion::Lost);
        for target in &targets {
            let key = (agent.clone(), live.team().to_owned(), target.clone());
            let (_, lines) = self.turn.losses.entry(key).or_insert_with(|| {
                let notice = live.notice(Occasion::Lost, format!("{agent} {}", self.now), "");
                let subject =
                    format!("jobs were lost on agent `{}`", self.agents[agent].record.name);
                (Notice { subject, ..notice }, vec![reason.to_owned()])
            });
            lines.push(format!("`{}` of {}", live.run.name(job), title(&live.record)));
        }
        self.mark_told(id, job, Told { reason: reason.to_owned(), targets });
    }

    pub(super) fn raise_losses(&mut self) {
        for ((_, _, target), (notice, lines)) in std::mem::take(&mut self.turn.losses) {
            self.raise(&Notice { body: listed(lines), ..notice }, Some(&target));
        }
    }

    /// A lasting reason is told once a day, and not for each tick.
    pub(super) fn note_missed(&mut self, schedule: &ScheduleRecord, missed: &MissedTicks) {
        let flow = schedule.flow_id();
        let Some((_, graph)) = self.deployed_flow(&flow) else { return };
        let lists = graph.flow().jobs.iter().map(|job| &job.notify).chain([&graph.flow().notify]);
        let to: BTreeSet<_> = lists.flat_map(|it| targets(it, Occasion::Missed)).cloned().collect();
        let zone = graph.dating().zone();
        let [first, last] = [missed.first, missed.last].map(|tick| show_instant(tick, zone));
        let ticks = if first == last { first } else { format!("{first} to {last}") };
        let outage = (missed.first <= self.awake_since).then_some(missed.first);
        let day = zone.to_datetime(missed.first).date();
        let notice = Notice {
            run: None,
            occasion: Some(Occasion::Missed),
            cause: format!("missed {} {day} {outage:?} {}", schedule.id, missed.reason),
            subject: format!("{}/{}: no run was made for {ticks}", flow.project, flow.flow),
            body: listed([format!("schedule `{}`: {}", schedule.spec.name, missed.reason)]),
            flow,
        };
        to.iter().for_each(|target| self.raise(&notice, Some(target)));
    }
}
