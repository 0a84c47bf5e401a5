//! Exports that the real Airflow 2 and 3 made of the DAGs in the end-to-end tests' folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use millrace_flow::context::RunFacts;
use millrace_flow::dating::Dating;
use millrace_flow::diagnostic::Severity;
use millrace_flow::graph::Graph;
use millrace_flow::model::{Catchup, Occasion};
use millrace_flow::ticks::Ticks;
use millrace_flow::{Flow, Job, RunKind, params, template};
use millrace_formats::{Bundle, Project, airflow};
use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Types, folder, load_path, seeded};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/airflow").join(name)
}

fn recorded(name: &str) -> Value {
    serde_json::from_slice(&fs::read(sample(&format!("exports/{name}.json"))).unwrap()).unwrap()
}

fn exported(export: &Value) -> TempDir {
    let runner =
        airflow::PYTHON.iter().map(|(name, it)| (format!(".millrace-airflow/{name}"), *it));
    let mut files = Vec::from_iter(runner);
    let text = export.to_string();
    files.push((airflow::EXPORT_FILE.into(), &text));
    let made = folder(&Vec::from_iter(files.iter().map(|(name, text)| (name.as_str(), text))));
    Bundle::from_dir(&sample("dags")).unwrap().unpack(made.path()).unwrap();
    made
}

fn load(folder: &TempDir) -> Project {
    load_path(folder.path(), &Types::default())
}

fn errors(project: &Project) -> Vec<String> {
    let errors = project.diagnostics.iter().filter(|it| it.severity == Severity::Error);
    errors.map(ToString::to_string).collect()
}

fn flow<'a>(project: &'a Project, name: &str) -> &'a Flow {
    project.flows.iter().find(|flow| flow.name == name).unwrap()
}

fn job<'a>(flow: &'a Flow, name: &str) -> &'a Job {
    flow.jobs.iter().find(|job| job.name == name).unwrap()
}

/// A job's `with`, in the run that a schedule makes at `tick`.
fn rendered(flow: &Flow, name: &str, tick: Timestamp) -> Value {
    let graph = Graph::new(flow.clone()).unwrap();
    let facts = RunFacts {
        kind: RunKind::Schedule,
        logical_date: graph.dating().logical_date(tick),
        params: params::resolve(flow, &Default::default()).unwrap(),
        ..RunFacts::default()
    };
    let mut context = graph.preview_context(graph.find(name).unwrap(), Arc::new(facts));
    (context.workspace, context.started_at) = (Some("/ws".into()), Some(tick));
    template::fill(&job(flow, name).with, &context).0.unwrap().into()
}

fn line_of(file: &str, text: &str) -> usize {
    let source = fs::read_to_string(sample("dags").join(file)).unwrap();
    1 + source.lines().position(|line| line.contains(text)).unwrap()
}

#[test]
fn runs_have_the_times_and_dates_that_airflows_timetables_give() {
    for version in ["2", "3"] {
        let project = load(&exported(&recorded(version)));
        let expected = recorded(&format!("{version}-times"));
        assert_eq!(expected.as_object().unwrap().len(), 7);
        for (name, runs) in expected.as_object().unwrap() {
            let flow = flow(&project, name);
            let ticks = Ticks::new(&flow.schedules[0], None).unwrap();
            let first = ticks.next_after(Timestamp::MIN);
            let ticks = Vec::from_iter(std::iter::successors(first, |it| ticks.next_after(*it)));
            let ours = ticks.iter().map(|&tick| {
                let script = rendered(flow, "dates", tick)["run"].as_str().unwrap().to_owned();
                format!("{}: {}", tick.strftime("%FT%T+00:00"), script.lines().last().unwrap())
            });
            assert_eq!(Value::from_iter(ours), *runs, "{name} of Airflow {version}");

            // A backfill or a sensor finds each run again by its date.
            let dating = Dating::new(flow).unwrap();
            for tick in ticks {
                let date = dating.logical_date(tick).to_string();
                let due =
                    dating.due_in(dating.window_between(&date, &date).unwrap(), &flow.schedules, 9);
                assert_eq!(
                    Vec::from_iter(due.unwrap().iter().map(|it| it.tick)),
                    [Some((0, tick))]
                );
            }
        }
    }
}

#[test]
fn a_run_that_no_schedule_made_keeps_its_own_date() {
    let project = load(&exported(&recorded("2")));
    let now: Timestamp = "2026-06-02T09:15:07.5Z".parse().unwrap();
    assert_eq!(Dating::new(flow(&project, "nightly")).unwrap().logical_date(now), now);
}

#[test]
fn operators_become_native_jobs_whose_ds_is_a_period_apart_in_2_and_3() {
    let tick = "2026-06-02T18:30:00Z".parse().unwrap();
    for (version, ds, before) in
        [("2", "2026-06-01", "2026-05-31"), ("3", "2026-06-02", "2026-06-01")]
    {
        let project = load(&exported(&recorded(version)));
        assert_eq!(errors(&project), [""; 0]);
        let nightly = flow(&project, "nightly");
        let with = |name| rendered(nightly, name, tick);
        let spark = json!({
            "app": "/ws/etl.jar", "class": "dw.Etl", "name": "arrow-spark",
            "executor_memory": "8g", "num_executors": "4",
            "args": ["--day", ds.replace('-', ""), "eu"],
            "conf": { "spark.sql.shuffle.partitions": "64" },
        });
        assert_eq!(with("transform"), spark);
        let sql = format!("insert overwrite table facts partition (day = '{before}') select 1");
        assert_eq!(with("load"), json!({ "sql": sql, "database": "dw" }));
        assert_eq!(
            with("landed"),
            json!({ "path": format!("/landing/{ds}/_SUCCESS"), "poll": "1m" })
        );
        assert_eq!(with("morning"), json!({ "until": "2026-06-02T23:00:00Z" }));
        let to = ["a@example.com", "b@example.com"];
        assert_eq!(with("mail"), json!({ "to": to, "subject": ds, "body": "Done." }));

        assert_eq!(
            (nightly.max_active_runs, nightly.schedules[0].catchup),
            (Some(1), Catchup::All)
        );
        let (transform, landed) = (job(nightly, "transform"), job(nightly, "landed"));
        assert_eq!(
            (transform.connection.as_deref(), &*transform.limits[0]),
            (Some("cluster"), "spark")
        );
        assert_eq!((transform.priority, transform.retry.retries), (Some(12), 2));
        assert_eq!((transform.depends_on_past, transform.timeout.unwrap().as_hours()), (true, 2));
        assert_eq!(transform.notify[&Occasion::Failed], ["dw@example.com"]);
        assert_eq!((landed.skip_on_timeout, landed.retry.retries), (true, 0));
        // An `execution_timeout` fails and retries a sensor, unless it is rescheduled.
        let ending = |name| {
            let it = job(nightly, name);
            (it.timeout.unwrap().as_hours(), it.skip_on_timeout, it.retry.retries)
        };
        assert_eq!([ending("ingested"), ending("morning")], [(6, false, 0), (3, false, 2)]);
        let line = line_of("warehouse.py", "SparkSubmitOperator(") as u32;
        assert_eq!(project.place_of("nightly", Some("transform")), ("warehouse.py", line));
    }
}

#[test]
fn only_what_has_no_native_counterpart_needs_python() {
    for version in ["2", "3"] {
        let project = load(&exported(&recorded(version)));
        let in_python = |name| {
            let jobs = flow(&project, name).jobs.iter().filter(|job| airflow::needs_runner(job));
            Vec::from_iter(jobs.map(|job| job.name.as_str()))
        };
        assert_eq!(in_python("macros"), ["jinja"]);
        assert_eq!(in_python("secretive"), ["read", "spelt_out"]);
        assert_eq!(in_python("clock"), ["load"]);
        assert_eq!(
            in_python("loaded"),
            ["encoded", "from_environment", "whole_environment", "spliced"]
        );
        assert!(
            ["nightly", "announce", "rules", "setups"].iter().all(|it| in_python(it).is_empty())
        );
    }
}

#[test]
fn what_a_file_reads_as_it_loads_is_airflows_value_and_is_named() {
    let tick = "2026-06-02T18:30:00Z".parse().unwrap();
    for version in ["2", "3"] {
        let project = load(&exported(&recorded(version)));
        let with = |name| rendered(flow(&project, "loaded"), name, tick);
        assert!(with("refunds")["run"].as_str().unwrap().ends_with("\nload refunds lake\n"));
        assert_eq!(with("later"), json!({ "until": "2026-06-02T18:35:00Z" }));
        for warning in [
            "`loaded`: it reads `bucket`, `db_password`, `never_set` (not set), `$PAGER_HOOK` as",
            "`clock`: its file reads the clock",
            "`spliced`: as in Airflow, a parameter, variable or XCom in its template is read as code",
        ] {
            assert!(project.diagnostics.iter().any(|it| it.message.contains(warning)), "{warning}");
        }
    }
}

#[test]
fn what_cannot_be_honoured_is_an_error_until_its_dag_is_left_out() {
    for version in ["2", "3"] {
        let mut export = recorded(version);
        let left_out = std::mem::replace(&mut export["left_out"], json!([]));
        assert_eq!(left_out, json!(["calls_a_refused_one", "looks_back", "mapped_group"]));
        let folder = exported(&export);
        let found = errors(&load(&folder));
        let expected = [
            ("    since()", "`prev_start_date_success`"),
            ("wait_for_downstream", "`wait_for_downstream`"),
            ("task_id=\"load\"", "mapped task group"),
        ];
        assert_eq!(found.len(), expected.len(), "{found:#?}");
        for (error, (source, named)) in found.iter().zip(expected) {
            let place = format!("refused.py:{}:", line_of("refused.py", source));
            assert!(error.starts_with(&place) && error.contains(named), "{error}");
        }
        assert_eq!(json!(airflow::refused(&mut Bundle::open(folder.path()).unwrap())), left_out);

        let project = load(&exported(&recorded(version)));
        let warnings = project.diagnostics.iter().filter(|it| it.message.contains("` is left out"));
        assert_eq!(warnings.count(), 3);
        assert!(project.flows.iter().all(|flow| flow.name != "looks_back"));
    }
}

#[test]
fn an_export_that_is_not_of_the_files_beside_it_is_refused() {
    let folder = exported(&recorded("3"));
    let path = |name: &str| folder.path().join(name);
    for name in ["warehouse.py", airflow::EXPORT_FILE] {
        let text = fs::read_to_string(path(name)).unwrap();
        fs::write(path(name), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    }
    assert_eq!(errors(&load(&folder)), [""; 0]);

    fs::write(path("sql/load.hql"), "drop table facts").unwrap();
    fs::write(path("tables.json"), "[]").unwrap();
    fs::write(path("new.py"), "import os\nfrom airflow.sdk import DAG\n").unwrap();
    fs::remove_file(path("times.py")).unwrap();
    fs::remove_file(path(".millrace-airflow/__main__.py")).unwrap();
    let found = errors(&load(&folder));
    let places = Vec::from_iter(found.iter().map(|it| it.split_once(": ").unwrap().0));
    assert_eq!(
        places,
        [
            ".millrace-airflow/__main__.py:1",
            "new.py:2",
            "sql/load.hql:1",
            "tables.json:1",
            "times.py:1"
        ]
    );

    for (text, cause) in [(r#"{"version": 2}"#, "has version 2"), ("{\n\"version\": 1,", "damaged")]
    {
        fs::write(path(airflow::EXPORT_FILE), text).unwrap();
        assert!(errors(&load(&folder))[0].contains(cause));
    }
}

fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
    match value {
        Value::Object(map) => {
            map.iter().for_each(|(key, it)| pointers(it, format!("{at}/{key}"), found))
        }
        Value::Array(items) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, it)| pointers(it, format!("{at}/{index}"), found));
        }
        _ => found.push(at),
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn an_edited_export_is_refused_or_can_run(
        edits in proptest::collection::vec((any::<prop::sample::Index>(), any::<prop::sample::Index>()), 1..40),
    ) {
        let (mut export, mut places) = (recorded("2"), Vec::new());
        pointers(&export["dags"], "/dags".into(), &mut places);
        let texts = json!(["", "{{", "{{ ds", "a b", "'", "passes", "表", "{{ ds[-99:] }}", "* * * * * *"]);
        let numbers = json!([0, 1, 4_294_967_295_u32]);
        for (place, choice) in edits {
            let value = export.pointer_mut(place.get::<String>(&places)).unwrap();
            let is_instant = value.as_str().is_some_and(|it| it.parse::<Timestamp>().is_ok());
            *value = match &*value {
                Value::Bool(holds) => json!(!holds),
                Value::Number(_) => choice.get(numbers.as_array().unwrap()).clone(),
                _ if is_instant => json!(choice.get(&["0001-01-01T00:00:00Z", "9999-01-01T00:00:00Z"])),
                _ => choice.get(texts.as_array().unwrap()).clone(),
            };
        }
        let folder = exported(&export);
        let refused = airflow::refused(&mut Bundle::open(folder.path()).unwrap());
        for flow in load(&folder).flows.into_iter().filter(|it| !refused.contains(&it.name)) {
            prop_assert_eq!(Graph::new(flow).err().map(|cause| cause.to_string()), None);
        }
    }
}
