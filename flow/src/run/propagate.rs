//! How one job's end decides others, and at last the run.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Effect, Moment, Run};
use crate::graph::JobIndex;
use crate::model::FailureEffect;
use crate::trigger::{Decision, Tally, Trigger};
use crate::{JobState, Object, RunState, revise, template};

/// Jobs that may have become decidable.
pub(super) type Candidates = VecDeque<JobIndex>;

/// The fuel that templates may take during one event before further jobs are put off.
const FUEL_AN_EVENT: u64 = 1_000_000;

impl Run {
    /// Derives every counter from the records.
    pub(super) fn recount(&mut self) {
        let graph = self.graph.clone();
        self.tallies = vec![Tally::default(); graph.flow().jobs.len()];
        self.open_members = vec![0; graph.flow().jobs.len()];
        (self.open, self.open_before_finally, self.halted) = (0, 0, false);
        self.progress.counts.clear();
        for job in 0..self.jobs.len() {
            self.count_in(job);
            let seen = self.seen_by_rules(job);
            for &next in self.needed_by(&graph, job) {
                *self.tallies[next].count_of(seen) += 1;
            }
        }
    }

    pub(super) fn count_in(&mut self, job: JobIndex) {
        let state = self.jobs[job].state;
        *self.progress.counts.entry(state).or_default() += 1;
        if !state.is_final() {
            self.count_as_open(job);
        }
    }

    pub(super) fn count_as_open(&mut self, job: JobIndex) {
        self.open += 1;
        self.open_before_finally += usize::from(!self.spec(job).finally);
        if let Some(container) = self.container(job) {
            self.open_members[container] += 1;
        }
    }

    pub(super) fn seen_by_rules(&self, job: JobIndex) -> JobState {
        match self.jobs[job].state {
            JobState::Skipped if self.jobs[job].left_out => JobState::Succeeded,
            JobState::Failed if self.spec(job).failure == FailureEffect::Allowed => {
                JobState::Succeeded
            }
            state => state,
        }
    }

    /// Gives a job its final state, and lists the jobs that this may decide.
    pub(super) fn settle(
        &mut self,
        job: JobIndex,
        fate: (JobState, Option<String>),
        moment: Moment<'_>,
        candidates: &mut Candidates,
    ) {
        let graph = self.graph.clone();
        let (state, reason) = self.fate(job, fate);
        let record = self.set_state(job, state);
        (record.reason, record.ended_at, record.wake_at) = (reason, Some(moment.now), None);
        let seen = self.seen_by_rules(job);
        for &next in self.needed_by(&graph, job) {
            self.tallies[next].unfinished -= 1;
            *self.tallies[next].count_of(seen) += 1;
            candidates.push_back(next);
        }
        candidates.extend(self.members(job));
        if let Some(container) = self.container(job) {
            self.open_members[container] -= 1;
            candidates.push_back(container);
        }
        self.open -= 1;
        if !self.spec(job).finally {
            self.open_before_finally -= 1;
            if self.open_before_finally == 0 && self.open > 0 {
                candidates
                    .extend(graph.order().iter().rev().take_while(|&&j| graph.job(j).finally));
            }
        }
        if state == JobState::Failed {
            self.note_failed(job, moment, candidates);
        }
    }

    /// Decides all that can be decided, and ends the run if nothing is left.
    pub(super) fn propagate(&mut self, mut candidates: Candidates, moment: Moment<'_>) {
        self.decide_all(&mut candidates, moment);
        self.fuel_spent = 0;
        if self.open > 0 || self.progress.state.is_final() {
            return;
        }
        self.progress.ended_at = Some(moment.now);
        if self.progress.state == RunState::Cancelling {
            self.progress.state = RunState::Cancelled;
            return;
        }
        let (state, reason) = self.run_verdict();
        self.progress.reason = reason;
        self.progress.state = match state {
            JobState::Succeeded => RunState::Succeeded,
            JobState::Failed => RunState::Failed,
            _ => RunState::Cancelled,
        };
    }

    /// Acts on [`Effect::CarryOn`].
    pub fn carry_on(&mut self, moment: Moment<'_>) {
        let candidates = std::mem::take(&mut self.put_off).into();
        self.propagate(candidates, moment);
    }

    /// Acts on [`Effect::AwaitPast`].
    pub fn clear_past(&mut self, job: JobIndex, moment: Moment<'_>) {
        if self.jobs[job].waits_for_past() {
            let record = self.set_state(job, JobState::Pending);
            (record.past_cleared, record.reason) = (true, None);
            self.propagate([job].into(), moment);
        }
    }

    pub(super) fn decide_all(&mut self, candidates: &mut Candidates, moment: Moment<'_>) {
        while let Some(job) = candidates.pop_front() {
            match self.jobs[job].state {
                JobState::Pending => self.decide(job, moment, candidates),
                JobState::Running if self.is_container(job) && self.open_members[job] == 0 => {
                    let fate = if self.spec(job).is_group {
                        self.end_group(job)
                    } else {
                        self.end_items(job)
                    };
                    self.settle(job, fate, moment, candidates);
                }
                _ => {}
            }
        }
    }

    fn decide(&mut self, job: JobIndex, moment: Moment<'_>, candidates: &mut Candidates) {
        if let Some(container) = self.container(job) {
            match self.jobs[container].state {
                JobState::Pending | JobState::Waiting => return,
                JobState::Running if self.jobs[job].item.is_some() => {
                    return self.queue(job, moment.now);
                }
                JobState::Running => {}
                state => {
                    let state =
                        if state == JobState::Failed { JobState::UpstreamFailed } else { state };
                    let reason = format!("`{}` did not start", self.name(container));
                    return self.settle(job, (state, Some(reason)), moment, candidates);
                }
            }
        }
        let graph = self.graph.clone();
        let spec = graph.job(job);
        if spec.finally && self.open_before_finally > 0 {
            return;
        }
        let refusal = match self.trigger(job).decide(self.tallies[job]) {
            Decision::Wait => return,
            Decision::Run if revise::is_removed(spec) => {
                Some((JobState::Skipped, "the version that was rerun has no such job".into()))
            }
            Decision::Run if self.jobs[job].left_out => {
                Some((JobState::Skipped, "the run was asked for other jobs only".into()))
            }
            Decision::Run if self.awaits_earlier_run(job) => {
                self.set_state(job, JobState::Waiting).reason =
                    Some("waits for the previous date".into());
                return self.effects.push(Effect::AwaitPast(job));
            }
            Decision::Run
                if graph.node(job).early_references.is_some()
                    && self.fuel_spent > FUEL_AN_EVENT =>
            {
                self.effects.extend(self.put_off.is_empty().then_some(Effect::CarryOn));
                return self.put_off.push(job);
            }
            Decision::Run => self
                .reason_not_to_run(job, moment)
                .map(|(state, reason)| (state, self.without_passwords(job, reason))),
            decision => Some(self.blame(job, decision)),
        };
        if let Some((state, reason)) = refusal {
            return self.settle(job, (state, Some(reason)), moment, candidates);
        } else if self.is_container(job) {
            self.set_state(job, JobState::Running).started_at = Some(moment.now);
            candidates.extend(self.members(job).iter().chain([&job]));
        } else {
            self.queue(job, moment.now);
        }
        self.note_reached(job, moment, candidates);
    }

    pub(super) fn trigger(&self, job: JobIndex) -> Trigger {
        let spec = self.graph.job(job);
        let unconditional = spec.finally && spec.trigger == Trigger::default();
        if unconditional || self.jobs[job].left_out { Trigger::AllDone } else { spec.trigger }
    }

    /// Tests the job's `when`, and makes its items.
    fn reason_not_to_run(
        &mut self,
        job: JobIndex,
        moment: Moment<'_>,
    ) -> Option<(JobState, String)> {
        let graph = self.graph.clone();
        let spec = graph.job(job);
        let context = graph.node(job).early_references.as_ref().map(|references| {
            let base = self.base_context(self.jobs[job].attempts + 1);
            graph.context(job, base, references, moment.vars, |other| self.upstream(other))
        });
        if let (Some(when), Some(context)) = (&spec.when, &context) {
            let (holds, fuel) = template::test_at_cost(when, context);
            self.fuel_spent += fuel;
            match holds {
                Ok(true) => {}
                Ok(false) if spec.cancel_when_false => {
                    return Some((JobState::Cancelled, "its condition is false".into()));
                }
                Ok(false) => return Some((JobState::Skipped, format!("`when` is false: {when}"))),
                Err(error) => return Some((JobState::Failed, format!("`when`: {error}"))),
            }
        }
        let context = context.filter(|_| spec.for_each.is_some());
        let mistake = spec.unsupported.clone().or_else(|| self.make_items(job, &context?).err());
        mistake.map(|reason| (JobState::Failed, reason))
    }

    /// The state and reason of a job that its trigger rule keeps from running.
    fn blame(&self, job: JobIndex, decision: Decision) -> (JobState, String) {
        let need_in = |states: &[JobState]| {
            let mut needs = self.graph.node(job).needs.iter();
            needs.find(|&&need| states.contains(&self.seen_by_rules(need))).copied()
        };
        let rule = self.trigger(job);
        let (state, culprit) = match decision {
            Decision::Skip if rule == Trigger::AllSuccess => {
                (JobState::Skipped, need_in(&[JobState::Skipped]))
            }
            Decision::Skip => (JobState::Skipped, None),
            _ => match need_in(&[JobState::Failed, JobState::UpstreamFailed]) {
                Some(failed) => (JobState::UpstreamFailed, Some(failed)),
                None => (JobState::Cancelled, need_in(&[JobState::Cancelled])),
            },
        };
        let reason = match culprit {
            Some(need) => {
                format!("it needs `{}`, which {}", self.name(need), self.fate_in_words(need))
            }
            None => format!("its trigger rule {rule} cannot be met"),
        };
        (state, reason)
    }

    pub(super) fn fate_in_words(&self, job: JobIndex) -> &'static str {
        match self.jobs[job].state {
            JobState::Failed => "failed",
            JobState::Skipped => "was skipped",
            JobState::Cancelled => "was cancelled",
            _ => "could not run after an earlier failure",
        }
    }

    fn end_group(&mut self, group: JobIndex) -> (JobState, Option<String>) {
        let graph = self.graph.clone();
        let members = &graph.node(group).members;
        let last = members.iter().filter(|&&member| graph.node(member).needed_by.is_empty());
        let outputs: Object =
            last.flat_map(|&member| Object::clone(&self.jobs[member].outputs)).collect();
        self.jobs[group].outputs = Arc::new(outputs);
        self.verdict(members)
    }
}
