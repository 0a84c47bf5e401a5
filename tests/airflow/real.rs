//! Against Airflow 2 and 3 themselves, which `.ci/services/airflow` installs.
//!
//! `MILLRACE_TEST_AIRFLOW_ALL=1` compares every bundled example instead of a sample, and
//! `MILLRACE_TEST_AIRFLOW_RECORD=1` writes `exports/` anew.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::{copy_dags, exported, sample};
use crate::harness::Site;

const PASSWORD: &str = "held-by-airflow";
const PASSWORD_IN_BASE64: &str = "aGVsZC1ieS1haXJmbG93";
const HOOK: &str = "qzkvwxjy";

fn environment(version: u8) -> String {
    let name = format!("MILLRACE_TEST_AIRFLOW_{version}");
    std::env::var(&name).unwrap_or_else(|_| panic!("${name} is not set"))
}

fn python(version: u8) -> String {
    format!("{}/bin/python", environment(version))
}

fn quiet(command: &mut Command) -> &mut Command {
    command.env("AIRFLOW__USAGE_DATA_COLLECTION__ENABLED", "False").env("SCARF_ANALYTICS", "false")
}

/// Airflow's Python, with the site as its home.
fn script(site: &Site, version: u8, name: &str) -> Command {
    let mut command = Command::new(python(version));
    command.arg("-B").arg(sample(name)).env_clear().current_dir(site.path(""));
    command.envs(site.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    quiet(&mut command);
    command
}

#[track_caller]
fn assert_recorded(made: &std::path::Path, name: &str) {
    let (made, recorded) = (fs::read_to_string(made).unwrap(), sample("exports").join(name));
    if std::env::var_os("MILLRACE_TEST_AIRFLOW_RECORD").is_some() {
        fs::write(&recorded, &made).unwrap();
    }
    let read = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    assert_eq!(read(&made), read(&fs::read_to_string(recorded).unwrap()), "{name} is outdated");
}

fn the_recorded_export_is_what_airflow_gives(version: u8) {
    let site = Site::new();
    copy_dags(&site);
    let mut oracle = script(&site, version, "oracle.py");
    oracle.args(["times", "times.json"]).env("AIRFLOW__CORE__DAGS_FOLDER", site.path("dags"));
    site.spawn(&mut oracle, "").finish().exits(0);
    assert_recorded(&site.path("times.json"), &format!("{version}-times.json"));

    let python = python(version);
    let mut export =
        site.command(&["export", "airflow", "dags", "--skip-refused", "--python", &python]);
    quiet(&mut export).env("AIRFLOW_VAR_DB_PASSWORD", PASSWORD).env("PAGER_HOOK", HOOK);
    let exported = site.spawn(&mut export, "").finish().exits(0);
    assert_has!(exported.stdout, "Limits to set: spark\n");
    assert_has!(exported.stdout, "Secrets to set: api_token, db_password\n");
    let made = site.path("dags/airflow-export.json");
    let text = fs::read_to_string(&made).unwrap();
    for secret in [PASSWORD, PASSWORD_IN_BASE64, HOOK, "in-the-source"] {
        assert!(!text.contains(secret), "{secret}");
    }
    assert!(!site.path("dags/__pycache__").exists());
    assert_recorded(&made, &format!("{version}.json"));
}

fn tasks_end_as_in_airflow_dags_test(version: u8) {
    let site = Site::new();
    let mut compare = script(&site, version, "compare.py");
    compare.args([env!("CARGO_BIN_EXE_millrace"), &environment(version)]);
    compare.args(std::env::var_os("MILLRACE_TEST_AIRFLOW_ALL").map(|_| "--all"));
    let compared = compare.output().unwrap();
    let [out, err] = [&compared.stdout, &compared.stderr].map(|it| String::from_utf8_lossy(it));
    println!("{out}{err}");
    assert!(compared.status.success());
}

/// The comparison's jobs are forks of one Python. Here the agent starts it.
fn a_python_task_runs_on_the_agents_airflow(version: u8) {
    let site = Site::new();
    exported(&site, version);
    let python = format!("airflow_python={}", python(version));
    let mut run = site.command(&["run", "dags", "--flow", "values", "--job", "settings"]);
    run.args(["--var", &python, "--var", "region=eu"]);
    run.args(["--secret", r#"airflow_conn_shop={"conn_type": "generic", "password": "s3cret"}"#]);
    let ran = site.spawn(quiet(&mut run).env("SAID", site.path("")), "").finish().exits(0);
    assert_eq!(site.read("settings"), "eu none s3cret\n");
    assert_has!(ran.stdout, "logging in with ***");

    let mut run = site.command(&["run", "dags", "--flow", "loaded", "--job", "from_environment"]);
    let ran = site.spawn(quiet(&mut run).args(["--var", &python]), "").finish().exits(1);
    assert_has!(ran.stdout, "reads $PAGER_HOOK, which was set at the export");
}

const GIVEN: &str = r#"
from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable

with DAG("given", schedule=None, params={"region": "eu", "size": "small"}):
    @task
    def tell(dag_run=None):
        print("conf:", dag_run.conf, Variable.get("source", deserialize_json=True))

    @task.bash
    def shout():
        return "echo from-$((1 + 1))"

    tell() >> shout()
"#;

fn a_python_task_knows_what_was_given_and_hides_its_passwords(version: u8) {
    let site = Site::new();
    site.write("dags/given.py", GIVEN);
    let mut export = site.command(&["export", "airflow", "dags", "--python", &python(version)]);
    site.spawn(quiet(&mut export), "").finish().exits(0);
    let run_with = |version| {
        let python = format!("airflow_python={}", python(version));
        let mut run = site.command(&["run", "dags", "--param", "region=eu", "--var", &python]);
        run.args(["--var", r#"source={"host": "db1", "password": "hunter2"}"#]);
        site.spawn(quiet(&mut run), "").finish()
    };
    let said = "conf: {'region': 'eu'} {'host': 'db1', 'password': '***'}";
    let ran = run_with(version).exits(0);
    assert_has!(ran.stdout, said);
    assert_has!(ran.stdout, "from-2");
    let refusal = format!("was exported from Airflow {version}");
    assert_has!(run_with(5 - version).exits(1).stdout, refusal);
}

macro_rules! on_each_airflow {
    ($($module:ident = $version:literal),+) => {$(
        mod $module {
            #[test]
            #[ignore = "needs Airflow"]
            fn the_recorded_export_is_what_airflow_gives() {
                super::the_recorded_export_is_what_airflow_gives($version);
            }

            #[test]
            #[ignore = "needs Airflow"]
            fn tasks_end_as_in_airflow_dags_test() {
                super::tasks_end_as_in_airflow_dags_test($version);
            }

            #[test]
            #[ignore = "needs Airflow"]
            fn a_python_task_runs_on_the_agents_airflow() {
                super::a_python_task_runs_on_the_agents_airflow($version);
            }

            #[test]
            #[ignore = "needs Airflow"]
            fn a_python_task_knows_what_was_given_and_hides_its_passwords() {
                super::a_python_task_knows_what_was_given_and_hides_its_passwords($version);
            }
        }
    )+};
}

on_each_airflow!(airflow_2 = 2, airflow_3 = 3);
