//! When a task runs: its trigger rule, its setups, and the tasks that may skip it.

use std::collections::{HashMap, HashSet};

use millrace_flow::Job;
use millrace_flow::model::FailureEffect;
use millrace_flow::trigger::Trigger;

use super::Notes;
use super::dag::{Scene, Shared};
use super::export::{Dag, Skips, Task};
use super::runner::{SKIPPED, XCOM, listing};
use crate::Report;
use crate::graph::{self, Vertex};
use crate::import::text::member;

const LONGEST_ID: usize = 200;
const LONGEST_JOB_NAME: usize = 256;

/// The tasks of a DAG, which are known to form no cycle.
pub struct Family<'a> {
    /// Each after those that it needs.
    pub order: Vec<&'a Task>,
    by_id: HashMap<&'a str, &'a Task>,
    children: HashMap<&'a str, Vec<&'a Task>>,
    /// Some task can run although a setup further up has not succeeded.
    can_pass_a_setup: bool,
}

impl<'a> Family<'a> {
    pub fn new(dag: &'a Dag) -> Result<Self, String> {
        let by_id = HashMap::from_iter(dag.tasks.iter().map(|task| (&*task.id, task)));
        let is_valid = |id: &str| {
            (1..=LONGEST_ID).contains(&id.len())
                && id.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
                && !matches!(id, "." | "..")
        };
        if let Some(task) = dag.tasks.iter().find(|task| !is_valid(&task.id)) {
            let rule = format!("letters, digits, `_`, `-` and `.`, in {LONGEST_ID} bytes");
            return Err(format!("the task id {:?} must be made of {rule}", task.id));
        } else if dag.tasks.is_empty() || by_id.len() < dag.tasks.len() {
            return Err("it has no task, or two with one id".into());
        }
        let vertices = Vec::from_iter(dag.tasks.iter().map(|task| Vertex {
            name: &task.id,
            file: &dag.file,
            needs: task.upstream.iter().chain(&task.setups).map(|it| (&**it, task.line)).collect(),
        }));
        let mut report = Report::default();
        let order = graph::check(&vertices, &mut report).order;
        if let Some(mistake) = report.finish().into_iter().next() {
            return Err(mistake.message);
        }
        let mut children = HashMap::<_, Vec<_>>::new();
        for task in &dag.tasks {
            task.upstream.iter().for_each(|it| children.entry(&**it).or_default().push(task));
        }
        let can_pass_a_setup = dag.tasks.iter().any(|task| match task.is_teardown {
            true => children.contains_key(&*task.id),
            false => task.trigger_rule != Trigger::AllSuccess.as_str(),
        });
        let order = order.into_iter().map(|at| &dag.tasks[at]).collect();
        Ok(Self { order, by_id, children, can_pass_a_setup })
    }

    pub fn task(&self, id: &str) -> Option<&'a Task> {
        self.by_id.get(id).copied()
    }

    fn parents(&self, task: &Task) -> Vec<&'a Task> {
        task.upstream.iter().filter_map(|id| self.task(id)).collect()
    }

    fn children(&self, task: &Task) -> Vec<&'a Task> {
        self.children.get(&*task.id).cloned().unwrap_or_default()
    }

    pub fn ancestors(&self, task: &Task, shared: &Shared<'_>) -> Vec<&'a Task> {
        reach(task, |it| self.parents(it), shared)
    }
}

/// It stops short once the export has had all the work that it may.
fn reach<'a>(
    from: &Task,
    next: impl Fn(&Task) -> Vec<&'a Task>,
    shared: &Shared<'_>,
) -> Vec<&'a Task> {
    let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), next(from));
    while let Some(task) = pending.pop().filter(|_| shared.spend(1)) {
        if seen.insert(&task.id) {
            found.push(task);
            pending.extend(next(task));
        }
    }
    found
}

pub fn outputs_of(task: &str) -> String {
    format!("{}.outputs", member("jobs", task))
}

/// No task's id has a space.
pub fn helper_name(task: &str, purpose: &str) -> String {
    let mut name = format!("{task} ({purpose})");
    name.truncate(name.floor_char_boundary(LONGEST_JOB_NAME));
    name
}

/// For each task, the conditions that hold unless a branch or a short circuit has skipped it.
pub fn conditions<'a>(family: &Family<'a>, shared: &Shared<'_>) -> HashMap<&'a str, Vec<String>> {
    let mut conditions = HashMap::<_, Vec<_>>::new();
    for &skipper in &family.order {
        let mut reached = match skipper.skips {
            None => continue,
            Some(Skips::Children) => family.children(skipper),
            Some(Skips::Descendants) => reach(skipper, |it| family.children(it), shared),
        };
        // A short circuit skips all or none, so a plain rule further down follows by itself.
        let follows = |task: &Task| {
            task.trigger_rule == Trigger::AllSuccess.as_str()
                && (skipper.is_a("ShortCircuitOperator") || skipper.class.contains("ShortCircuit"))
                && family.parents(task).iter().all(|it| it.id != skipper.id && !it.is_teardown)
        };
        reached.retain(|task| !follows(task));
        for task in reached {
            let (id, skipped) = listing(&skipper.id, SKIPPED, &task.id);
            conditions.entry(&*task.id).or_default().push(format!("{id} not in {skipped}"));
        }
    }
    conditions
}

/// Gives the job its needs, rule and condition. Returns the jobs that it takes to say them.
pub fn link(
    scene: Scene<'_>,
    job: &mut Job,
    mut conditions: Vec<String>,
    notes: &mut Notes<'_>,
) -> Vec<Job> {
    let Scene { task, family, dag, shared, .. } = scene;
    let rule = match &*task.trigger_rule {
        "dummy" => "always",
        "none_failed_or_skipped" => "none_failed_min_one_success",
        rule => rule,
    };
    job.needs = task.upstream.clone();
    job.trigger = rule.parse().unwrap_or_else(|_| {
        notes.refuse(format!("the trigger rule `{rule}` is not known"));
        Trigger::default()
    });
    if task.is_teardown && !task.teardown_fails_run {
        job.failure = FailureEffect::Handled;
    }
    let is_apart = |it: &&Task| {
        it.skips.is_none() && family.ancestors(it, shared).iter().all(|it| it.skips.is_none())
    };
    if !conditions.is_empty()
        && let Some(other) = family.parents(task).into_iter().find(is_apart)
    {
        notes.changed(format!(
            "even where a branch skips it, it waits for `{}` and its rule sees a failure of that",
            other.id
        ));
    }
    for mapped in family.parents(task).into_iter().filter(|it| it.mapped.is_some()) {
        match job.trigger {
            // Airflow counts each instance, so one that is skipped is enough.
            Trigger::AllSuccess | Trigger::NoneSkipped | Trigger::AllDoneMinOneSuccess => {
                let (owner, each) =
                    (member("jobs", &mapped.id), member(&outputs_of(&mapped.id), XCOM));
                conditions.push(format!("({owner}.state != 'succeeded' or none not in {each})"));
            }
            Trigger::OneSuccess | Trigger::OneFailed | Trigger::OneDone | Trigger::AllFailed => {
                notes
                    .changed(format!("its rule sees all instances of `{}` as one task", mapped.id));
            }
            _ => {}
        }
    }
    let is_later = |start: &jiff::Timestamp| dag.start.is_some_and(|first| *start > first);
    for (key, sign, bound) in
        [("start", ">=", task.start.filter(is_later)), ("end", "<=", task.end)]
    {
        if let Some(bound) = bound {
            conditions.push(format!("ts | date('%s') | int {sign} {}", bound.as_second()));
            notes.changed(format!("it is skipped in runs that lie beyond its own `{key}_date`"));
        }
    }
    job.when = Some(conditions.join(" and ")).filter(|all| !all.is_empty());
    with_setups(scene, job)
}

/// A job has one rule, so another job holds the task's own where setups add a second.
fn with_setups(Scene { task, family, .. }: Scene<'_>, job: &mut Job) -> Vec<Job> {
    let gate = |purpose, needs, trigger| Job {
        name: helper_name(&task.id, purpose),
        job_type: "noop".into(),
        needs,
        trigger,
        failure: job.failure,
        ..Job::default()
    };
    let mut gates = Vec::new();
    let mut setups = Vec::new();
    match job.trigger {
        Trigger::AllDoneSetupSuccess => {
            let own = family.parents(task).into_iter().filter(|it| it.is_setup);
            setups.extend(own.map(|it| it.id.clone()));
            if setups.len() > 1 {
                gates.push(gate("any setup", std::mem::take(&mut setups), Trigger::OneSuccess));
            }
        }
        Trigger::Always => {}
        _ if family.can_pass_a_setup => setups.clone_from(&task.setups),
        _ => {}
    }
    if setups.is_empty() && gates.is_empty() {
        return gates;
    }
    if job.trigger != Trigger::AllSuccess {
        gates.push(gate("turn", job.needs.clone(), job.trigger));
        job.needs.clear();
    }
    job.needs.extend(setups.into_iter().chain(gates.iter().map(|it| it.name.clone())));
    job.trigger = Trigger::AllSuccess;
    gates
}
