//! Airflow DAGs. The plain tests use `exports/`, which the real Airflows made from `dags/`.

mod real;

use std::fs;
use std::path::{Path, PathBuf};

use millrace_formats::{Bundle, airflow};
use serde_json::json;

use crate::harness::{Server, Site, Web, until};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/airflow").join(name)
}

fn copy_dags(site: &Site) {
    Bundle::from_dir(&sample("dags")).unwrap().unpack(&site.path("dags")).unwrap();
}

/// The folder `dags` as `export airflow --skip-refused` leaves it.
fn exported(site: &Site, version: u8) {
    copy_dags(site);
    let export = fs::read(sample(&format!("exports/{version}.json"))).unwrap();
    site.write(&format!("dags/{}", airflow::EXPORT_FILE), export);
    for (name, text) in airflow::PYTHON {
        site.write(&format!("dags/{}/{name}", airflow::RUNNER_FOLDER), text);
    }
}

#[test]
fn an_export_and_its_import_run_with_no_python() {
    let (site, web) = (Site::new(), Web::answering("200 OK", "two words"));
    exported(&site, 3);
    let imported = site.millrace(&["import", "airflow", "dags"]).exits(0);
    assert_has!(imported.stdout, "rules: exact");
    assert_has!(imported.stdout, "secretive: changed");
    let connection = format!("http_default.url={}", web.url);
    for project in ["dags", "dags-native"] {
        let settings =
            ["--connection", &connection, "--var", "team=dw", "--secret", "api_token=k3y"];
        let run = ["run", project, "--flow", "announce", "--date", "2026-06-02"];
        site.millrace(&[&run[..], &settings].concat()).exits(0);
        assert_eq!(site.read("said"), "got two words 3\n");
        fs::remove_file(site.path("said")).unwrap();
    }
    let requests = web.requests();
    assert_has!(requests[0], "GET /ready?day=2026-06-02 ");
    for part in ["POST /loads/2026-06-02 ", "x-key: k3y", r#"{"by": "dw"}"#] {
        assert_has!(requests[1], part);
    }
}

#[test]
fn a_subdag_runs_as_a_child_with_its_parents_date() {
    let site = Site::new();
    exported(&site, 2);
    site.millrace(&["run", "dags", "--flow", "outer", "--date", "2026-06-02"]).exits(0);
    assert_eq!(site.read("inner"), "outer.inner 2026-06-02\n");
}

#[test]
fn a_deployed_sensor_waits_for_the_other_dags_run_of_the_date_that_it_names() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    exported(&server.site, 2);
    team.millrace(&["deploy", "dags", "--paused"]).exits(0);
    let start = |flow: &str, date: &str, jobs: &[&str]| {
        let body = json!({ "date": date, "pool": "main", "jobs": jobs });
        team.run(&team.post(&format!("/projects/dags/flows/{flow}/runs"), body).ok())
    };
    start("ingest", "2026-05-31T18:00:00Z", &[]).ends("succeeded");
    let waiting = start("nightly", "2026-06-01T18:30:00Z", &["ingested"]);
    waiting.job_becomes("ingested", "running");
    until("the sensor to say which date it lacks", || {
        waiting.job("ingested[users]")["why"].as_str().is_some_and(|why| why.contains("2026-06-01"))
    });
    start("ingest", "2026-06-01T18:00:00Z", &[]).ends("succeeded");
    waiting.ends("succeeded");
}

#[test]
fn bare_dags_and_a_missing_python_get_advice() {
    let site = Site::new();
    copy_dags(&site);
    for command in [&["check", "dags"][..], &["import", "airflow", "dags"]] {
        let refused = site.millrace(command).exits(2);
        assert_has!(refused.stderr, "run `millrace export airflow FOLDER`");
    }
    let refused = site.millrace(&["export", "airflow", "dags", "--python", "./absent"]).exits(2);
    assert_has!(refused.stderr, "give --python the Python of your Airflow environment");
    assert!(!site.path("dags").join(airflow::RUNNER_FOLDER).exists());
}

#[test]
fn a_chosen_task_that_fails_is_not_hidden_by_those_that_were_left_out() {
    let site = Site::new();
    exported(&site, 3);
    site.millrace(&["run", "dags", "--flow", "rules", "--job", "fails"]).exits(1);
}
