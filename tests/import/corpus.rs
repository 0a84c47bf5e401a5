//! Every Azkaban project of the corpus that loads, against its import.

use std::collections::BTreeMap;
use std::fs;

use regex::Regex;
use serde_json::{Value, json};

use crate::harness::Site;

/// Each job's sorted needs.
fn graph(flow: &Value) -> BTreeMap<&String, Vec<String>> {
    let needs = |job: &Value| {
        let mut needs =
            Vec::from_iter(job["needs"].as_array().unwrap().iter().map(Value::to_string));
        needs.sort();
        needs
    };
    flow["jobs"].as_object().unwrap().iter().map(|(name, job)| (name, needs(job))).collect()
}

/// Each job's command, less the temporary folder of that one dry run.
fn commands(
    site: &Site,
    project: &str,
    flow: &str,
    params: &[String],
) -> BTreeMap<String, Option<String>> {
    let mut args = vec![
        "run",
        project,
        "--flow",
        flow,
        "--dry-run",
        "--json",
        "--date",
        "2027-03-01T01:02:03",
    ];
    args.extend(params.iter().flat_map(|param| ["--param", param]));
    let plan = site.millrace(&args).json();
    let scratch = Regex::new(r"/tmp/millrace-\w+/").unwrap();
    let command =
        |job: &Value| Some(scratch.replace_all(job["command"].as_str()?, "/").into_owned());
    let jobs = plan["jobs"].as_array().unwrap_or_else(|| panic!("{project} {flow}: {plan:#}"));
    jobs.iter().map(|job| (job["name"].as_str().unwrap().to_owned(), command(job))).collect()
}

#[test]
#[ignore = "needs $MILLRACE_CORPUS"]
fn each_import_has_the_graph_and_commands_of_its_original_or_names_the_job_that_differs() {
    let corpus =
        std::env::var("MILLRACE_CORPUS").expect("set $MILLRACE_CORPUS to the corpus folder");
    let site = Site::new();
    let (mut counts, mut wrong) = (BTreeMap::<String, u32>::new(), Vec::new());
    let mut count = |what: &str| *counts.entry(what.to_owned()).or_default() += 1;
    for entry in fs::read_dir(format!("{corpus}/azkaban")).unwrap() {
        let path = entry.unwrap().path().canonicalize().unwrap();
        let (original, name) =
            (path.to_str().unwrap(), path.file_name().unwrap().to_str().unwrap());
        let checked = site.millrace(&["check", original, "--json"]);
        if checked.status != Some(0) || checked.json()["flows"] == json!({}) {
            continue;
        }
        count("projects");
        let report = site
            .millrace(&["import", "azkaban", original, "--out", name, "--json"])
            .exits(0)
            .json();
        let [before, after] =
            [checked.json(), site.millrace(&["check", name, "--json"]).exits(0).json()];
        let flows = report["flows"].as_array().unwrap();
        assert_eq!(flows.len(), before["flows"].as_object().unwrap().len(), "{name}");
        for outcome in flows {
            let flow = outcome["name"].as_str().unwrap();
            count(outcome["verdict"].as_str().unwrap());
            let findings =
                outcome["findings"].as_array().unwrap().iter().filter(|it| it["level"] != "note");
            let said = Vec::from_iter(findings.map(|it| it["message"].as_str().unwrap()));
            let mut expect_named = |job: &str, words: &[&str], difference: String| {
                let names = |it: &&str| {
                    words.iter().any(|word| it.starts_with(&format!("job `{job}` {word}")))
                };
                if !said.iter().any(names) {
                    wrong.push(format!("{name} {flow} {job}: {difference}"));
                }
            };

            let [old, new] = [&before, &after].map(|checked| graph(&checked["flows"][flow]));
            assert!(old.keys().eq(new.keys()), "{name} {flow}");
            for (job, needs) in new.iter().filter(|(job, needs)| old[**job] != **needs) {
                count("jobs with other needs");
                expect_named(job, &["now needs"], format!("it needs {needs:?}"));
            }
            let required = said.iter().filter(|it| it.contains("is a required parameter"));
            let params = Vec::from_iter(
                required.map(|it| format!("{}=given", it.split('`').nth(1).unwrap())),
            );
            let [old, new] =
                [original, name].map(|project| commands(&site, project, flow, &params));
            for (job, command) in &old {
                if new[job] != *command {
                    count("other commands");
                    expect_named(
                        job,
                        &["fails until", "takes"],
                        format!("{command:?} became {:?}", new[job]),
                    );
                } else if command.is_some() {
                    count("same commands");
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    let pinned = json!({
        "projects": 54, "exact": 49, "changed": 17, "unsupported": 35, "same commands": 237,
    });
    assert_eq!(json!(counts), pinned);
}
