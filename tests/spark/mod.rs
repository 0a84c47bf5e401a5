//! The `spark` and `java` types: on a stand-in for YARN, and ignored, on real Spark, HDFS and Java.

mod java;
pub mod real;
mod standalone;
mod yarn;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Api, Finished, Run, Site, eventually};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/spark").join(name)
}

fn flow(jobs: Value) -> String {
    json!({ "pool": "main", "jobs": jobs }).to_string()
}

/// Runs these jobs with no server, in the project that the folder `shop` holds.
fn run_locally(site: &Site, jobs: Value, options: &[&str]) -> Finished {
    site.write("shop/nightly.flow.yaml", flow(jobs));
    site.millrace(&[&["run", "shop", "--json"], options].concat())
}

fn start(team: &Api, jobs: Value) -> Run {
    team.deploy_and_start(&flow(jobs))
}

/// Waits for the job `etl` to show something at a JSON pointer that holds `part`.
#[track_caller]
fn shown(run: &Run, pointer: &str, part: &str) -> String {
    eventually(&format!("{pointer} to hold {part:?}"), || {
        let job = run.job("etl");
        assert!(job["state"] != "failed", "{job:#}\n{}", run.log("etl", ""));
        Some(job.pointer(pointer)?.as_str()?.to_owned()).filter(|text| text.contains(part))
    })
}

fn cancel(run: &Run) {
    run.api.post("/cancel", Value::Null).ok();
}
