//! Turns the transitions into a node into a trigger rule and a `when`.
//!
//! A node runs as soon as one of them is taken, and is skipped once none can be. No rule used here
//! gives `upstream_failed`, which would spread and wake every later handler.

use millrace_flow::Job;
use millrace_flow::trigger::Trigger;

use super::nodes::{Nodes, On};
use crate::import::text::{member, quoted};

/// The output in which a decision names its choice.
pub const CHOICE: &str = "to";

#[derive(Clone, Default)]
pub struct Entry {
    needs: Vec<String>,
    trigger: Trigger,
    pub when: Option<String>,
}

impl Entry {
    /// Once each of these jobs has succeeded or had nothing to do.
    pub fn after_all(jobs: &[Job]) -> Self {
        if jobs.is_empty() {
            return Self::default();
        }
        let passed = |job: &Job| format!("{} in ['succeeded', 'skipped']", state(&job.name));
        let when = Some(Vec::from_iter(jobs.iter().map(passed)).join(" and "));
        Self {
            needs: jobs.iter().map(|it| it.name.clone()).collect(),
            trigger: Trigger::AllDone,
            when,
        }
    }

    /// By one transition. It also lets in a job that a run was asked for alone.
    pub fn through(source: &str, on: On, target: &str) -> Self {
        let went_well = format!("{} != 'failed'", state(source));
        let (trigger, when) = match on {
            On::Passing => (Trigger::AllSuccess, None),
            On::Ok => (Trigger::OneDone, Some(went_well)),
            On::Error => (Trigger::OneFailed, None),
            On::Either => (Trigger::OneDone, None),
            On::Choice => (
                Trigger::OneDone,
                Some(format!("{went_well} and {}", chose(source, target, target))),
            ),
        };
        Self { needs: vec![source.into()], trigger, when }
    }

    /// Adds to `gates` any jobs that stand for single transitions.
    pub fn of(nodes: &Nodes, index: usize, gates: &mut Vec<Job>) -> Self {
        let node = &nodes.all[index];
        let incoming = Vec::from_iter(node.incoming.iter().map(|&(it, on)| (&nodes.all[it], on)));
        let needs = Vec::from_iter(incoming.iter().map(|it| it.0.name.to_owned()));
        let taken =
            || Vec::from_iter(incoming.iter().map(|it| is_taken(it.0.name, it.1, node.name)));
        let once_all_is_known =
            |when| Self { needs: needs.clone(), trigger: Trigger::AllDone, when: Some(when) };
        match &incoming[..] {
            [] => Self { when: Some("false".into()), ..Self::default() },
            _ if node.is("join") && node.paths == incoming.len() => {
                once_all_is_known(taken().join(" and "))
            }
            _ if node.is("join") => {
                let arrivals = taken().into_iter().map(|it| format!("({it}) | int"));
                once_all_is_known(format!(
                    "{} | sum >= {}",
                    super::expression::list(arrivals),
                    node.paths
                ))
            }
            [(source, on)] => Self::through(source.name, *on, node.name),
            _ if incoming.iter().all(|it| it.1 == On::Error) => {
                Self { needs, trigger: Trigger::OneFailed, when: None }
            }
            // With one token, all the other ways in are dead by the time that it arrives.
            _ if incoming.iter().all(|it| it.0.open_forks == 0) => {
                once_all_is_known(taken().join(" or "))
            }
            _ => {
                let mut needs = Vec::new();
                for (source, on) in &incoming {
                    needs.push(format!("{}.to.{:.120}", source.name, node.name));
                    let gate = marker(&needs[needs.len() - 1], "transition");
                    gates.push(Self::through(source.name, *on, node.name).admit(gate));
                }
                Self { needs, trigger: Trigger::OneSuccess, when: None }
            }
        }
    }

    pub fn admit(self, job: Job) -> Job {
        Job { needs: self.needs, trigger: self.trigger, when: self.when, ..job }
    }
}

/// A job that does nothing, and so needs no agent.
pub fn marker(name: &str, kind: &str) -> Job {
    Job { name: name.into(), job_type: kind.into(), is_group: true, ..Job::default() }
}

fn state(job: &str) -> String {
    member("jobs", job) + ".state"
}

fn chose(decision: &str, target: &str, otherwise: &str) -> String {
    let (decision, otherwise) = (member("jobs", decision), quoted(otherwise));
    format!("{decision}.outputs.{CHOICE} | default({otherwise}) == {}", quoted(target))
}

fn is_taken(source: &str, on: On, target: &str) -> String {
    match on {
        On::Passing | On::Ok => state(source) + " == 'succeeded'",
        On::Error => state(source) + " == 'failed'",
        On::Either => state(source) + " in ['succeeded', 'failed']",
        On::Choice => {
            format!("({} == 'succeeded' and {})", state(source), chose(source, target, ""))
        }
    }
}
