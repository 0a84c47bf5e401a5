//! Random flows under random results, losses, cancels, reruns and reloads.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::SignedDuration;
use millrace_flow::graph::Graph;
use millrace_flow::model::{AfterFailure, End, FailureEffect, OnLost, RetryPolicy, RunResult};
use millrace_flow::run::{Effect, JobRecord, Outcome, Run};
use millrace_flow::trigger::Trigger;
use millrace_flow::{Flow, Job, JobState, RunState};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::engine::{at, failure};

fn any_flow() -> impl Strategy<Value = Flow> {
    let trigger = prop_oneof![Just(Trigger::AllSuccess), select(Trigger::ALL)];
    let failure =
        select(&[FailureEffect::FailsRun, FailureEffect::FailsRun, FailureEffect::Allowed]);
    let on_lost = select(&[OnLost::Wait, OnLost::Retry, OnLost::Fail]);
    let job = (any::<u16>(), any::<Index>(), 0..10u8, trigger, failure, on_lost, 0..3u32);
    let rules = (select(AfterFailure::ALL), select(RunResult::ALL));
    (prop::collection::vec(job, 1..14), rules).prop_map(|(shapes, (after_failure, result))| {
        let mut jobs: Vec<Job> = Vec::new();
        for (edges, group, kind, trigger, failure, on_lost, retries) in shapes {
            let groups = jobs.iter().filter(|job| job.is_group).map(|job| Some(job.name.clone()));
            let member_of = group.get(&groups.chain([None]).collect::<Vec<_>>()).clone();
            let finally = kind == 0 && member_of.is_none();
            let may_need = |job: &Job| job.member_of == member_of && (finally || !job.finally);
            let needs =
                jobs.iter().enumerate().filter(|(bit, job)| edges >> bit & 1 == 1 && may_need(job));
            jobs.push(Job {
                name: format!("j{}", jobs.len()),
                needs: needs.map(|(_, job)| job.name.clone()).collect(),
                is_group: kind == 1,
                when: (kind == 2).then(|| "false".into()),
                for_each: (kind == 3 || (kind == 0 && edges % 2 == 0))
                    .then(|| (0..edges % 3).collect()),
                ends_run: (member_of.is_none() && edges % 11 == 0)
                    .then_some(End::ALL[usize::from(edges % 2)]),
                depends_on_past: kind == 4,
                retry: RetryPolicy {
                    retries,
                    delay: SignedDuration::from_secs((kind % 2).into()),
                    ..RetryPolicy::default()
                },
                member_of,
                finally,
                trigger,
                failure,
                on_lost,
                ..Job::default()
            });
        }
        Flow { jobs, after_failure, result, ..Flow::default() }
    })
}

/// Plays the scheduler: it knows only what the run's effects and changed records have told it.
struct Driver {
    run: Run,
    stored: BTreeMap<usize, JobRecord>,
    ready: Vec<usize>,
    sleeping: Vec<usize>,
    held: Vec<usize>,
    attempts_ended: Vec<u32>,
    now: i64,
    repaired: bool,
}

impl Driver {
    fn size(&self) -> usize {
        self.run.size()
    }

    fn absorb(&mut self) {
        self.attempts_ended.resize(self.size(), 0);
        for job in self.run.take_changed() {
            self.stored.insert(job, self.run.job(job).clone());
        }
        for effect in self.run.take_effects() {
            match effect {
                Effect::Ready(job) => self.ready.push(job),
                Effect::WakeAt(job, _) | Effect::AwaitPast(job) => self.sleeping.push(job),
                Effect::CarryOn => {}
                Effect::Stop(job) => {
                    assert!(self.held.contains(&job), "only a held job is stopped")
                }
                Effect::AttemptEnded(job, record) => {
                    self.attempts_ended[job] += 1;
                    assert_eq!(record.attempts, self.attempts_ended[job], "each attempt ends once");
                }
            }
        }
        let mut counts = BTreeMap::new();
        for job in 0..self.size() {
            let record = self.run.job(job);
            *counts.entry(record.state).or_default() += 1;
            assert_eq!(
                &self.stored.get(&job).cloned().unwrap_or_default(),
                record,
                "every change is listed"
            );
            let needs_no_reason = matches!(
                record.state,
                JobState::Queued | JobState::Running | JobState::Cancelling | JobState::Succeeded
            );
            assert!(needs_no_reason || self.run.why(job).is_some(), "{record:?} says why");
        }
        assert_eq!(self.run.progress().counts, counts);
        assert_eq!(
            self.run.progress().state.is_final(),
            counts.keys().all(|state| state.is_final())
        );
    }

    fn begin(&mut self, job: usize) {
        if self.run.job(job).state != JobState::Queued
            || self.run.progress().state == RunState::Paused
        {
            return;
        }
        let graph = self.run.graph().clone();
        let (spec, state_of) =
            (self.run.spec(job), |name: &String| self.run.job(graph.find(name).unwrap()).state);
        assert!(!self.held.contains(&job), "no job runs twice at once");
        assert!(spec.member_of.iter().all(|group| state_of(group) == JobState::Running));
        if self.repaired {
            // A person has changed a result that jobs were already queued on.
        } else if spec.finally {
            assert!(
                graph
                    .flow()
                    .jobs
                    .iter()
                    .all(|other| other.finally || state_of(&other.name).is_final())
            );
        } else {
            assert_eq!(self.run.progress().state, RunState::Running);
            let passes = |need: &String| match state_of(need) {
                JobState::Failed => {
                    graph.job(graph.find(need).unwrap()).failure == FailureEffect::Allowed
                }
                state => state == JobState::Succeeded,
            };
            assert!(
                spec.trigger != Trigger::AllSuccess || spec.needs.iter().all(passes),
                "no job starts early"
            );
        }
        assert!(self.run.job(job).failures <= spec.retry.retries);
        self.run.begin(job, at(self.now).now);
        self.held.push(job);
    }

    fn step(&mut self, action: u8, pick: Index) {
        self.now += 2;
        let moment = at(self.now);
        let take = |jobs: &mut Vec<usize>| {
            (!jobs.is_empty()).then(|| jobs.swap_remove(pick.index(jobs.len())))
        };
        match action {
            0..=9 => take(&mut self.ready).into_iter().for_each(|job| self.begin(job)),
            10..=12 => take(&mut self.sleeping).into_iter().for_each(|job| {
                self.run.wake(job, moment);
                self.run.clear_past(job, moment);
            }),
            13..=21 => {
                let outcome = match action {
                    13..=16 => Outcome::Succeeded,
                    17..=18 => failure(1),
                    19 => Outcome::TimedOut,
                    20 => Outcome::Skipped { reason: "nothing to do".into() },
                    _ => Outcome::Asleep {
                        duration: SignedDuration::from_secs(1),
                        reason: "not yet".into(),
                    },
                };
                take(&mut self.held)
                    .into_iter()
                    .for_each(|job| self.run.finish(job, outcome.clone(), moment));
            }
            22 => {
                let lost = take(&mut self.held);
                self.held.extend(lost.filter(|&job| !self.run.lose(job, "silent".into(), moment)));
            }
            23 if pick.index(3) == 0 => self.run.cancel("asked to", pick.index(6) == 0, moment),
            24 | 25 if action == 25 || self.run.progress().state.is_final() => {
                let redo = self
                    .run
                    .to_redo(&Vec::from_iter((action == 25).then(|| pick.index(self.size()))));
                if self.run.check(&redo).is_ok() {
                    self.run.rerun(&redo, moment);
                    self.run.start(moment);
                }
            }
            26 => {
                let state = *pick.get(&[JobState::Succeeded, JobState::Failed, JobState::Skipped]);
                self.repaired |=
                    self.run.mark(pick.index(self.size()), state, "by hand".into(), moment).is_ok();
                self.run.start(moment);
            }
            27 if pick.index(7).is_multiple_of(2) => {
                self.run.time_out(pick.index(self.size()), "late", moment)
            }
            27 => self.run.cancel_job(pick.index(self.size()), "asked to", moment).unwrap(),
            28 => drop(self.run.pause()),
            29 => self.run.resume(moment),
            _ => {
                let (graph, facts) = (self.run.graph().clone(), self.run.facts().clone());
                self.run =
                    Run::restore(graph, facts, self.run.progress().clone(), self.stored.clone());
                (self.ready, self.sleeping) = Default::default();
                self.run.carry_on(moment);
            }
        }
        self.absorb();
    }
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn every_run_ends_and_no_job_starts_early_or_twice(
        flow in any_flow(),
        steps in prop::collection::vec((0..31u8, any::<Index>()), 1..120),
    ) {
        let attempts_ended = vec![0; flow.jobs.len()];
        let facts = millrace_flow::context::RunFacts { timezone: "UTC".into(), ..Default::default() };
        let mut run = Run::new(Arc::new(Graph::new(flow).unwrap()), Arc::new(facts), &[]);
        run.start(at(0));
        let (stored, ready, sleeping, held) = Default::default();
        let mut driver = Driver { run, stored, ready, sleeping, held, attempts_ended, now: 0, repaired: false };
        driver.absorb();
        steps.iter().for_each(|&(action, pick)| driver.step(action, pick));

        // From here on all goes well, so whatever is left must come to an end.
        driver.step(29, steps[0].1);
        while !(driver.ready.is_empty() && driver.sleeping.is_empty() && driver.held.is_empty()) {
            [10, 0, 13].into_iter().for_each(|action| driver.step(action, steps[0].1));
        }
        prop_assert!(driver.run.progress().state.is_final(), "{:?}", driver.run);
        for job in 0..driver.size() {
            prop_assert_eq!(driver.attempts_ended[job], driver.run.job(job).attempts);
        }
    }
}
