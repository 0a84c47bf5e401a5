//! What a job's plugin is given, and the settings around it.

use std::sync::Arc;

use jiff::SignedDuration;
use millrace_flow::Flow;
use millrace_flow::context::RunFacts;
use millrace_flow::diagnostic::Severity::{Error, Warning};
use millrace_flow::graph::Graph;
use millrace_flow::model::FailureEffect;
use millrace_flow::render::{Rendered, render};
use serde_json::{Value, json};

use super::{PROJECT_FILE, assert_reports, flow, job, load, load_yaml};

fn attempt(flow: &Flow, name: &str, params: Value) -> Rendered {
    let params = millrace_flow::params::resolve(flow, params.as_object().unwrap()).unwrap();
    let run =
        RunFacts { flow: flow.name.clone(), timezone: "UTC".into(), params, ..RunFacts::default() };
    let graph = Graph::new(flow.clone()).unwrap();
    let mut context = graph.preview_context(graph.find(name).unwrap(), Arc::new(run));
    context.workspace = Some("/ws".into());
    let job = job(flow, name);
    render(flow.dialect, &job.with, &job.env, &[], &context).unwrap()
}

#[test]
fn a_command_job_gets_its_lines_folder_environment_and_properties() {
    let project = load(&[
        ("a.properties", "day=root\nregion=a\nenv.REGION=${region}\nunused=${nowhere}"),
        ("b.properties", "region=b\nazkaban.flow.flowid=forged"),
        (
            "etl/x.properties",
            "day=etl\ncommand.1=echo ${azkaban.flow.flowid} ${azkaban.job.outnodes}",
        ),
        ("etl/load.job", "type=hadoopShell\ncommand=sh load.sh ${day} ${table}\ntable=own"),
        ("end.job", "type=noop\ndependencies=load\nenv.X=${nowhere}"),
    ]);
    let end = flow(&project, "end");
    assert_eq!(job(end, "load").job_type, "command");
    let plain = attempt(end, "load", json!({}));
    assert_eq!(plain.with["lines"], json!(["sh load.sh etl own", "echo end end"]));
    assert_eq!(plain.with["cwd"], "/ws/etl");
    assert_eq!(plain.with["properties"]["env.REGION"], "b");
    assert_eq!(json!(plain.env), json!({ "JOB_NAME": "load", "REGION": "b" }));

    let given = attempt(
        end,
        "load",
        json!({ "day": "d", "table": "t", "command.2": "ls", "env.NEW": "1" }),
    );
    assert_eq!(given.with["lines"], json!(["sh load.sh d own", "echo end end", "ls"]));
    assert_eq!(given.env["NEW"], "1");
    assert_eq!(attempt(end, "end", json!({})), Rendered::default());
}

#[test]
fn config_keeps_its_spelling_and_reaches_embedded_jobs() {
    let text = "config: {a: 010, b: top, retries: 2, param.override.c: 1.10}
nodes:
- name: sub
  type: flow
  config: {b: yes, retry.backoff: 1500}
  nodes: [{name: x, type: command, config: {command: 'echo ${a} ${b} ${c} <${d}>', d: ~}}]";
    let project = load(&[PROJECT_FILE, ("deep/f.flow", text)]);
    let flow = flow(&project, "f");
    let plain = attempt(flow, "sub:x", json!({}));
    assert_eq!(
        (&plain.with["lines"][0], &plain.with["cwd"]),
        (&json!("echo 010 yes 1.10 <>"), &json!("/ws"))
    );
    assert_eq!(
        attempt(flow, "sub:x", json!({ "a": "p", "b": "p", "c": "p" })).with["lines"][0],
        "echo p yes p <>"
    );
    let retry = &job(flow, "sub:x").retry;
    assert_eq!((retry.retries, retry.delay), (2, SignedDuration::from_millis(1500)));
    assert_eq!(job(flow, "sub").retry.retries, 0);
}

#[test]
fn a_failure_is_allowed_handled_or_fatal() {
    let project = load_yaml(
        "nodes:
- {name: allowed, type: noop, config: {job.succeed.on.failure: true, retries: 3}}
- {name: handled, type: noop}
- {name: fatal, type: noop}
- {name: rescue, type: noop, dependsOn: [handled, fatal], condition: one_failed}
- {name: next, type: noop, dependsOn: [fatal]}",
    );
    let flow = flow(&project, "f");
    let effects = ["allowed", "handled", "fatal", "rescue"].map(|name| job(flow, name).failure);
    use FailureEffect::{Allowed, FailsRun, Handled};
    assert_eq!(effects, [Allowed, Handled, FailsRun, FailsRun]);
    assert_eq!(job(flow, "allowed").retry.retries, 0);
}

#[test]
fn only_a_sites_own_type_goes_to_the_plugin_of_its_name() {
    let project = load(&[
        ("a.job", "type=spark\nclass=Main"),
        ("b.job", "type=pig-0.12.0"),
        ("c.job", "type=sql_job"),
        ("d.job", "type=query\ndependencies=a,b,c\nretries=1\nto-table=${day}"),
    ]);
    let expected = [
        ("a.job:1", "has no `execution-jar`"),
        ("b.job:1", "has no `pig.script`"),
        ("c.job:1", "unknown job type"),
    ];
    assert_reports(&project, Warning, &expected);
    let flow = flow(&project, "d");
    assert_eq!(["a", "b", "c"].map(|name| &*job(flow, name).job_type), ["spark", "pig", "sql_job"]);
    assert_eq!(json!(attempt(flow, "d", json!({ "day": "x" })).with), json!({ "to-table": "x" }));
}

#[test]
fn the_nearest_use_executor_names_the_pool() {
    let pools = |files: &[(&str, &str)]| -> Value {
        load(files).flows.into_iter().map(|flow| flow.pool).collect()
    };
    let (a, b) = (("a.job", "type=noop"), ("x/y/b.job", "type=noop"));
    let root = ("useExecutor.properties", "useExecutor=main ");
    let inner = ("x/useExecutor.properties", "useExecutor=7");
    assert_eq!(pools(&[a, b]), json!([null, null]));
    assert_eq!(pools(&[a, b, root, inner]), json!(["main", "7"]));
    assert_eq!(pools(&[a, b, inner]), json!(["7", "7"]));
    assert_eq!(
        pools(&[a, b, inner, ("z/useExecutor.properties", "useExecutor=8")]),
        json!([null, "7"])
    );

    let nodes = "nodes: [{name: a, type: noop}]";
    let own = format!("config: {{useExecutor: gpu}}\n{nodes}");
    assert_eq!(
        pools(&[PROJECT_FILE, root, ("f.flow", nodes), ("g.flow", &own)]),
        json!(["main", "gpu"])
    );
    let bad = load(&[a, ("useExecutor.properties", "\nuseExecutor=${pool}")]);
    assert_reports(&bad, Error, &[("useExecutor.properties:2", "not a valid pool name")]);
}

#[test]
fn what_will_not_work_as_written_is_a_warning() {
    let project = load(&[
        (
            "a.job",
            "type=command\nfailure.emails=${me}\ncommand=echo $(date +%F)\ncommand.2=ls\nretries=${n}",
        ),
        (
            "b.job",
            "type=command\nfailure.emails=a@b.c\njob.notification.started.2.url=x\nuseExecutor=2",
        ),
        (
            "c.job",
            "type=command\ncommand=echo ${own} ${working.dir} $(date)\nown=1\ncommand.1=echo ${day}",
        ),
    ]);
    assert!(!project.has_errors());
    let expected = [
        ("a.job:2", "no mail goes to `${me}`"),
        ("a.job:3", "`$(date +%F)` cannot be evaluated"),
        ("a.job:4", "there is no `command.1`"),
        ("a.job:5", "`retries` counts as 0"),
        ("b.job:1", "has no `command`"),
        ("b.job:3", "there is no `job.notification.started.1.url`"),
        ("b.job:4", "chooses no pool"),
        ("c.job:4", "split after `${day}`"),
    ];
    assert_reports(&project, Warning, &expected);
}

#[test]
fn only_a_user_that_is_named_is_run_as() {
    let project = load(&[("a.job", "type=command\ncommand=id")]);
    let mut flow = flow(&project, "a").clone();
    let user = flow.jobs[0].run_as.clone().unwrap().user;
    flow.jobs[0].with.insert("user".into(), user.into());
    assert_eq!(attempt(&flow, "a", json!({})).with["user"], "");
    let named = json!({ "user.to.proxy": "${team}_etl", "team": "dw" });
    assert_eq!(attempt(&flow, "a", named).with["user"], "dw_etl");
}
