//! One DAG as a flow.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};

use millrace_flow::model::{AfterFailure, Control, FailureEffect, MAX_JOBS, RunResult};
use millrace_flow::params::{Param, ParamType};
use millrace_flow::{Flow, Job, Object, names};
use serde_json::Value;

use super::export::{self, Dag, Export, FOLDER, Task};
use super::operators::{self, Native};
use super::rules::{self, Family};
use super::{Notes, policy, runner, timing};
use crate::import::Translated;

/// How many times the DAGs of an export may, in all, look at a task's relative.
const MOST_WORK: usize = 5_000_000;
const AIRFLOW_MAX_ACTIVE_TASKS: u32 = 16;

/// What the DAGs of an export know of each other.
pub struct Shared<'a> {
    pub export: &'a Export,
    /// Those that are not left out.
    pub dags: HashMap<&'a str, &'a Dag>,
    consumers: HashMap<&'a str, BTreeSet<&'a str>>,
    produced: BTreeSet<&'a String>,
    work: Cell<usize>,
}

impl<'a> Shared<'a> {
    pub fn new(export: &'a Export) -> Self {
        let kept = || export.dags.iter().filter(|dag| !export.left_out.contains(&dag.id));
        let mut consumers = HashMap::<_, BTreeSet<_>>::new();
        for dag in kept() {
            for asset in &dag.timetable.assets {
                consumers.entry(asset.as_str()).or_default().insert(dag.id.as_str());
            }
        }
        Self {
            export,
            dags: kept().map(|dag| (dag.id.as_str(), dag)).collect(),
            consumers,
            produced: kept().flat_map(|dag| &dag.tasks).flat_map(|task| &task.outlets).collect(),
            work: Cell::new(0),
        }
    }

    /// Whether that much work is still allowed.
    pub fn spend(&self, work: usize) -> bool {
        self.work.set(self.work.get().saturating_add(work));
        self.work.get() <= MOST_WORK
    }
}

/// A task, and all around it.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub shared: &'a Shared<'a>,
    pub dag: &'a Dag,
    pub family: &'a Family<'a>,
    pub flow: &'a Flow,
    pub task: &'a Task,
}

pub fn translate(dag: &Dag, shared: &Shared<'_>) -> Translated {
    let subject = format!("DAG `{}`", names::excerpt(&dag.id));
    let mut notes = Notes { file: &dag.file, line: dag.line, subject, ..Notes::default() };
    let mut flow = settings(dag, shared, &mut notes);
    timing::schedule(dag, &mut flow, &mut notes);
    match Family::new(dag) {
        Ok(family) => flow.jobs = jobs(dag, shared, &family, &flow, &mut notes),
        Err(cause) => notes.refuse(cause),
    }
    (notes.line, notes.subject) = (dag.line, format!("DAG `{}`", dag.id));
    if !shared.spend(0) || flow.jobs.len() > MAX_JOBS {
        flow.jobs.clear();
        notes.refuse("the export's DAGs are too large; split them, or the DAG folder");
    }
    Translated { flow, file: dag.file.clone(), line: dag.line.max(1), findings: notes.findings }
}

fn settings(dag: &Dag, shared: &Shared<'_>, notes: &mut Notes<'_>) -> Flow {
    if let Err(cause) = names::check("flow", &dag.id) {
        notes.refuse(cause);
    }
    for feature in &dag.features {
        match feature.as_str() {
            "dagrun_timeout" => notes
                .changed("`dagrun_timeout` stops no run; give its tasks an `execution_timeout`"),
            "is_paused_upon_creation" => {
                notes.changed("`is_paused_upon_creation` pauses nothing; deploy with --paused")
            }
            "max_consecutive_failed_dag_runs" => {
                notes.changed("`max_consecutive_failed_dag_runs` pauses nothing")
            }
            "deadline" | "on_success_callback" | "on_failure_callback" | "sla_miss_callback" => {
                notes.changed(format!("its `{feature}` is not called; use the team's alerts"));
            }
            _ => notes.refuse(format!("`{feature}` cannot be honoured")),
        }
    }
    note_loading(dag, notes);
    let is_chosen = dag.max_active_tasks.is_some_and(|most| most != AIRFLOW_MAX_ACTIVE_TASKS);
    if shared.export.is_2() && is_chosen && dag.max_active_runs != Some(1) {
        notes.changed("`max_active_tasks` counts the jobs of each run, and not of all together");
    }
    if dag.fail_fast && dag.tasks.iter().any(|task| task.is_teardown) {
        notes.refuse("`fail_fast` would cancel its teardowns too; remove one or the other");
    }
    match &dag.timetable.assets[..] {
        [] => {}
        assets if assets.iter().any(|asset| shared.produced.contains(asset)) => notes.changed(
            "each success of a task here that has one of its assets as an outlet starts a run; \
             events are not merged, and none come from elsewhere",
        ),
        [asset, ..] => notes.refuse(format!("no task here has its asset `{asset}` as an outlet")),
    }
    Flow {
        name: dag.id.clone(),
        description: dag.description.clone(),
        owner: dag.owner.clone(),
        params: dag
            .params
            .iter()
            .filter_map(|(name, it)| Some((name.clone(), param(name, it)?)))
            .collect(),
        open_params: true,
        max_active_runs: dag.max_active_runs.filter(|most| *most > 0),
        max_parallel: dag.max_active_tasks.filter(|most| *most > 0),
        after_failure: if dag.fail_fast { AfterFailure::CancelAll } else { AfterFailure::Continue },
        result: RunResult::Leaves,
        ..Flow::default()
    }
}

/// Airflow loads a file again and again, and the export only once.
fn note_loading(dag: &Dag, notes: &mut Notes<'_>) {
    let variables = dag.read_on_load.iter().map(|it| (it.clone(), !dag.defaulted.contains(it)));
    let environment = dag.environment.iter().map(|(it, was_set)| (format!("${it}"), *was_set));
    let read = Vec::from_iter(
        variables
            .chain(environment)
            .map(|(name, was_set)| format!("`{name}`{}", if was_set { "" } else { " (not set)" })),
    );
    if !read.is_empty() {
        notes.changed(format!(
            "it reads {} as it loads, so its graph and native jobs keep what the export found",
            read.join(", ")
        ));
    }
    if let Some(effect) = &dag.effect_of_load {
        notes.changed(format!(
            "its file {effect} as it loads, so Python runs its tasks; its graph and its links to \
             other DAGs stay as they were at the export"
        ));
    }
}

/// Any other is left to the runner, which has its default from the DAG's source.
pub fn param(name: &str, source: &export::Param) -> Option<Param> {
    let kind = match (&source.default, source.kind.as_deref()) {
        (Some(Value::String(text)), _) if text.contains(FOLDER) => return None,
        (Some(Value::String(_)), _) | (None, None | Some("string")) => ParamType::String,
        (Some(Value::Bool(_)), _) | (None, Some("boolean")) => ParamType::Boolean,
        (Some(Value::Number(number)), None | Some("integer")) if number.is_i64() => {
            ParamType::Integer
        }
        (None, Some("integer")) => ParamType::Integer,
        _ => return None,
    };
    let param = Param {
        kind,
        default: source.default.clone(),
        description: source.description.clone(),
        pattern: None,
        choices: source
            .choices
            .clone()
            .filter(|all| !all.is_empty() && !all.contains(&Value::Null)),
    };
    let is_sound = param.default.as_ref().is_none_or(|it| param.accept(it).is_ok());
    (is_sound && !source.opaque && names::check("parameter", name).is_ok()).then_some(param)
}

fn jobs(
    dag: &Dag,
    shared: &Shared<'_>,
    family: &Family<'_>,
    flow: &Flow,
    notes: &mut Notes<'_>,
) -> Vec<Job> {
    let scene = |task| Scene { shared, dag, family, flow, task };
    // In order, so that a template knows how each earlier task gives its XCom.
    let mut natives: HashMap<&str, Result<Native, String>> = HashMap::new();
    let mut pulled: HashMap<&str, Vec<&Task>> = HashMap::new();
    for &task in &family.order {
        let native = operators::native(scene(task), &natives);
        let senders = match &native {
            Ok(native) => native.pulls.iter().filter_map(|id| family.task(id)).collect(),
            Err(_) => runner::senders(scene(task)),
        };
        pulled.insert(&task.id, senders);
        natives.insert(&task.id, native);
    }
    let is_pulled = BTreeSet::from_iter(pulled.values().flatten().map(|task| &task.id));

    let mut conditions = rules::conditions(family, shared);
    let mut jobs = Vec::new();
    for task in &dag.tasks {
        (notes.line, notes.subject) = (task.line, format!("task `{}`", names::excerpt(&task.id)));
        let mut job = match &natives[&*task.id] {
            Ok(native) => native.job(is_pulled.contains(&task.id), notes),
            Err(why) => runner::job(scene(task), why, &pulled[&*task.id], &natives, notes),
        };
        job.name = task.id.clone();
        policy::apply(scene(task), &mut job, notes);
        let conditions = conditions.remove(&*task.id).unwrap_or_default();
        jobs.extend(rules::link(scene(task), &mut job, conditions, notes));
        jobs.extend(runner::expand(scene(task), &mut job, notes));
        jobs.push(job);
        let consumers = task.outlets.iter().filter_map(|asset| shared.consumers.get(&**asset));
        let consumers = BTreeSet::from_iter(consumers.flatten());
        shared.spend(consumers.len() * 100);
        jobs.extend(consumers.into_iter().map(|consumer| starter(task, consumer)));
        if !shared.spend(0) {
            break;
        }
    }
    jobs
}

/// Does what an event of the task's assets would.
fn starter(task: &Task, consumer: &str) -> Job {
    let with =
        [("flow", consumer.into()), ("date", "{{ job.started }}".into()), ("wait", false.into())];
    Job {
        name: rules::helper_name(&task.id, &format!("starts {consumer}")),
        job_type: Control::Flow.as_str().into(),
        control: Some(Control::Flow),
        needs: vec![task.id.clone()],
        with: Object::from_iter(with.map(|(key, value)| (key.to_owned(), value))),
        failure: FailureEffect::Handled,
        ..Job::default()
    }
}
