//! Jobs that have Airflow's own code execute a task, on an agent with the user's Python.

use std::collections::HashMap;

use millrace_flow::model::{ExitMeaning, MAX_ITEMS};
use millrace_flow::{Job, Object, names};
use serde_json::{Value, json};

use super::dag::Scene;
use super::export::Task;
use super::operators::Native;
use super::rules::{helper_name, outputs_of};
use super::{Notes, jinja};
use crate::import::Level;
use crate::import::text::{literal, member, quoted};

pub const RUNNER_FOLDER: &str = ".millrace-airflow";

macro_rules! python {
    ($($file:literal)+) => { &[
        // It reads the same as a regular expression and as a glob.
        (".airflowignore", "[a-z_]*.py\n"),
        ("__main__.py", include_str!("python/__main__.py")),
        $((concat!("millrace_airflow/", $file), include_str!(concat!("python/millrace_airflow/", $file)))),+
    ] };
}

/// The files of the exporter and the runner.
pub const PYTHON: &[(&str, &str)] = python!(
    "__init__.py" "context.py" "export.py" "hidden.py" "inputs.py" "loading.py" "runner.py"
    "settings.py" "sources.py" "tasks.py" "timetables.py" "values.py" "versions.py" "xcom.py"
);

/// Outputs of the runner: all of a task's XCom, the keys of it that could not become outputs, and
/// the ids that it skips.
pub const XCOM: &str = "xcom.all";
pub const WITHHELD: &str = "xcom.withheld";
pub const SKIPPED: &str = "branch.skips";
/// What it costs, as work, to send one value to a job.
const WORK_A_VALUE: usize = 10;

/// They work only through Airflow's database or API server.
const SERVED: [&str; 8] = [
    "ExternalTaskSensor",
    "TriggerDagRunOperator",
    "SubDagOperator",
    "HITLOperator",
    "AssetEventSensor",
    "_AssetMainOperator",
    "LoopGateOperator",
    "DagStateSensor",
];

pub fn needs_runner(job: &Job) -> bool {
    job.with.get("run").and_then(|run| run.get(1)).is_some_and(|it| it == RUNNER_FOLDER)
}

/// The two sides of an `in` that tells whether an output of `task` lists `name`. The runner may
/// add spaces, since masking would change a name that resembles a secret.
pub fn listing(task: &str, output: &str, name: &str) -> (String, String) {
    let list = member(&outputs_of(task), output);
    (quoted(&format!(",{name},")), format!("{list} | default('') | split(' ') | join"))
}

/// The tasks whose XCom the task may ask for.
pub fn senders(Scene { task, family, shared, .. }: Scene<'_>) -> Vec<&Task> {
    if !task.may_pull && task.pulls.is_empty() {
        return Vec::new();
    }
    let mut senders = family.ancestors(task, shared);
    senders.retain(|it| task.may_pull || task.pulls.contains(&it.id));
    senders.sort_by_key(|it| &it.id);
    senders
}

fn refusal(task: &Task, why_not_native: &str) -> Option<String> {
    if let Some(class) = SERVED.into_iter().find(|class| task.is_a(class)) {
        Some(match task.is_readable {
            true => format!("this `{class}` cannot be honoured, since {why_not_native}"),
            false => format!("this `{}` works only with Airflow's own server", task.class),
        })
    } else if let Some(name) = task.needs_airflow.first() {
        Some(format!("it uses `{name}`, which needs Airflow's own database or server"))
    } else {
        (task.mapped.is_some() && task.skips.is_some())
            .then(|| "a mapped task that skips others cannot be honoured".into())
    }
}

pub fn job(
    scene: Scene<'_>,
    why_not_native: &str,
    senders: &[&Task],
    natives: &HashMap<&str, Result<Native, String>>,
    notes: &mut Notes<'_>,
) -> Job {
    let Scene { task, dag, shared, .. } = scene;
    let plain = Job { job_type: "command".into(), ..Job::default() };
    if let Some(reason) = refusal(task, why_not_native) {
        notes.refuse(&reason);
        return Job { unsupported: Some(reason), ..plain };
    }
    notes.add(
        Level::Note,
        format!("it needs Airflow's Python on the agent, since {why_not_native}"),
    );

    let mut properties = Object::new();
    let mut put = |key: &str, value: String| drop(properties.insert(key.into(), value.into()));
    let printed = |expression: &str| format!("{{{{ {expression} }}}}");
    let [start, end] = dag.data_interval();
    let mut dates = vec![
        ("logical_date", "ts".into()),
        ("data_interval_start", start),
        ("data_interval_end", end),
    ];
    for (key, count) in [("next_execution_date", 1), ("prev_execution_date", -1)] {
        dates.extend(dag.neighbour(count).filter(|_| shared.export.is_2()).map(|it| (key, it)));
    }
    dates.into_iter().for_each(|(key, moment)| put(key, printed(&jinja::iso(&moment))));
    put("run_id", printed(&jinja::run_id(scene)));
    put("attempt", printed("job.attempt | string"));
    put("params", printed("params | to_json"));
    put("given", printed("run.given_params | to_json"));
    put("airflow", if shared.export.is_2() { "2" } else { "3" }.into());
    let environment = dag.environment.iter().filter(|(_, was_set)| **was_set);
    let environment = Vec::from_iter(environment.map(|(name, _)| name.as_str())).join(" ");
    if !environment.is_empty() {
        put("environment", literal(&environment));
    }
    for sender in senders {
        let outputs = outputs_of(&sender.id);
        let sent = match natives[&*sender.id].as_ref().map(|native| native.result) {
            Err(_) => format!("{} | default(none) | to_json", member(&outputs, XCOM)),
            Ok(None) => "'null'".into(),
            Ok(Some(_)) => {
                let job = member("jobs", &sender.id);
                format!("({outputs} if {job}.state == 'succeeded' else none) | to_json")
            }
        };
        put(&format!("xcom.{}", sender.id), printed(&sent));
    }
    let if_set = |origin: &str, scope: &str, name: &str| {
        let value = member(scope, name);
        format!("if {value} is defined %}}{origin}:{{{{ {value} }}}}{{% ")
    };
    let is_valid = |name: &&String| names::check("secret", name).is_ok();
    for name in dag.variables.iter().filter(is_valid) {
        let (secret, variable) =
            (if_set("secret", "secrets", name), if_set("variable", "vars", name));
        put(&format!("variable.{name}"), format!("{{% {secret}el{variable}endif %}}"));
    }
    for name in dag.connections.iter().filter(is_valid) {
        let secret = if_set("secret", "secrets", &format!("airflow_conn_{name}"));
        put(&format!("connection.{name}"), format!("{{% {secret}endif %}}"));
    }
    shared.spend(properties.len() * WORK_A_VALUE);

    let python = printed("vars.airflow_python | default('python3')");
    let run = json!([python, RUNNER_FOLDER, "run", literal(&dag.file), dag.id, task.id]);
    Job {
        with: Object::from_iter([("run".into(), run), ("properties".into(), properties.into())]),
        exit_codes: [(98, ExitMeaning::Fatal), (99, ExitMeaning::Skip)].into(),
        ..plain
    }
}

/// Gives a mapped task its items. Returns the job that counts them, if they are not yet known.
pub fn expand(Scene { task, .. }: Scene<'_>, job: &mut Job, notes: &mut Notes<'_>) -> Option<Job> {
    let mapped = task.mapped.as_ref().filter(|_| needs_runner(job))?;
    let mut counter = None;
    job.for_each = Some(match mapped.count {
        Some(count) if count > MAX_ITEMS => {
            notes.refuse(format!("it has {count} instances, and the most is {MAX_ITEMS}"));
            return None;
        }
        Some(count @ 1..) => Value::from_iter(0..count),
        _ => {
            let name = helper_name(&task.id, "expand");
            let list = format!("{{{{ {}.indexes | from_json }}}}", outputs_of(&name));
            let mut with = job.with.clone();
            with["run"][2] = "expand".into();
            counter = Some(Job {
                needs: std::mem::replace(&mut job.needs, vec![name.clone()]),
                trigger: std::mem::take(&mut job.trigger),
                when: job.when.take(),
                name,
                job_type: job.job_type.clone(),
                with,
                run_as: job.run_as.clone(),
                retry: job.retry.clone(),
                priority: job.priority,
                failure: job.failure,
                ..Job::default()
            });
            list.into()
        }
    });
    job.with["properties"]["map_index"] = "{{ item | string }}".into();
    counter
}
