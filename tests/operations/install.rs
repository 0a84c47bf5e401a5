//! What a new user meets first.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Server, Site};

#[test]
fn init_makes_a_project_that_runs_and_that_editors_can_check() {
    let server = Server::on_sqlite();
    let site = &server.site;
    site.millrace(&["init", "新 shop"]).exits(0);
    let checked = site.millrace(&["check", "新 shop", "--json"]).exits(0).json();
    assert_eq!(checked["diagnostics"], Value::Array(Vec::new()));
    let run = site.millrace(&["run", "新 shop", "--date", "2027-03-05"]).exits(0);
    assert_has!(run.stdout, "2 rows for 2027-03-05");

    let stranger = server.operator().with_token(&"".into());
    for (file, kind) in [("daily.flow.yaml", "flow"), ("project.yaml", "project")] {
        let text = site.read(&format!("新 shop/{file}"));
        let (_, named) = text.lines().next().unwrap().split_once("$schema=").unwrap();
        let written: Value = serde_json::from_str(&site.read(&format!("新 shop/{named}"))).unwrap();
        assert_eq!(written, site.millrace(&["schema", kind]).exits(0).json());
        assert_eq!(written, stranger.get(&format!("/api/v1/schemas/{kind}.json")).ok());
    }
}

#[test]
fn init_writes_nothing_where_it_would_overwrite_something() {
    let site = Site::new();
    site.write("shop/extract.sh", "mine\n");
    assert_has!(site.millrace(&["init", "shop"]).exits(2).stderr, "extract.sh already exists");
    assert_eq!(site.read("shop/extract.sh"), "mine\n");
    assert_eq!(fs::read_dir(site.path("shop")).unwrap().count(), 1);
}

#[test]
fn bash_completes_commands_and_options() {
    let site = Site::new();
    site.write("millrace.bash", site.millrace(&["completions", "bash"]).exits(0).stdout);
    let script = r#"source millrace.bash
        COMP_WORDS=(millrace backfill start --down) COMP_CWORD=3
        _millrace millrace --down start; echo "${COMPREPLY[@]}""#;
    let bash = Command::new("bash").args(["-c", script]).current_dir(site.path("")).output();
    assert_eq!(String::from_utf8_lossy(&bash.unwrap().stdout), "--downstream\n");
    assert_has!(site.millrace(&["pool", "grant", "-h"]).exits(0).stdout, "pool grant warehouse");
}
