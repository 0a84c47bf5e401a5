//! An Azkaban project, imported and then run.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Site, zip};

const PROJECT: [(&str, &str); 9] = [
    ("all.properties", "region=eu\n"),
    ("bin/count.sh", "echo '{\"rows\": 3}' > \"$JOB_OUTPUT_PROP_FILE\"\n"),
    (
        "bin/load.sh",
        "echo \"$JOB_NAME ${PWD##*/} $* $(grep ^table= \"$JOB_PROP_FILE\")\" >> \"$SITE/done\"\n",
    ),
    ("count.job", "type=command\ncommand=sh ${working.dir}/bin/count.sh\n"),
    ("bin/load.job", "type=command\ncommand=sh load.sh ${region} ${rows}\ntable=orders\n"),
    ("some.job", "type=flow\nflow.name=load\ndependencies=count\ncondition=${count:rows} > 0\n"),
    ("none.job", "type=command\ncommand=false\ndependencies=count\ncondition=${count:rows} == 0\n"),
    ("end.job", "type=noop\ndependencies=some,none\ncondition=one_success\n"),
    ("useExecutor.properties", "useExecutor=main\n"),
];

#[test]
fn an_imported_project_runs_as_the_original_does() {
    let site = Site::new();
    site.write("etl.zip", zip(&PROJECT));
    let report = site.millrace(&["import", "azkaban", "etl.zip", "--json"]).exits(0).json();
    assert_eq!([&report["out"], &report["flows"][0]["verdict"]], ["etl-native", "changed"]);
    let finding = &report["flows"][0]["findings"][0];
    assert_eq!([&finding["file"], &finding["line"]], [&json!("bin/load.job"), &json!(1)]);
    assert_has!(
        site.read("etl-native/import-report.txt"),
        "end: changed\n  bin/load.job:1: changed: "
    );
    assert!(!site.path("etl-native/end.job").exists());

    let states = |project: &str| -> Vec<Value> {
        let run = site
            .millrace(&["run", project, "--flow", "end", "--param", "region=us", "--json"])
            .exits(0);
        ["count", "some", "some:load", "none", "end"]
            .map(|job| run.job(job)["state"].clone())
            .into()
    };
    let expected = ["succeeded", "succeeded", "succeeded", "cancelled", "succeeded"];
    assert_eq!([states("etl.zip"), states("etl-native")], [expected; 2]);
    assert_eq!(site.read("done"), "load bin us 3 table=orders\n".repeat(2));
}

#[test]
fn an_import_replaces_nothing_and_writes_nothing_for_a_broken_project() {
    let site = Site::new();
    site.write("etl/a.job", "type=noop");
    site.write("out/a.flow.yaml", "mine\n");
    let import = |out: &str| site.millrace(&["import", "azkaban", "etl", "--out", out]);
    assert_has!(import("out").exits(2).stderr, "is not empty");
    assert_eq!(site.read("out/a.flow.yaml"), "mine\n");
    assert_eq!(fs::read_dir(site.path("out")).unwrap().count(), 1);

    site.write("etl/project.yaml", "priority: 5");
    assert_has!(
        import("inheriting").exits(1).stdout,
        "a.flow.yaml:1: error: this flow does not read back"
    );
    site.write("etl/b.job", "type=noop\ndependencies=missing");
    assert_has!(import("new").exits(2).stderr, "b.job:2: error: ");
    assert!(!site.path("new").exists());
    assert_has!(site.millrace(&["import", "azkaban", "out"]).exits(2).stderr, "no Azkaban flow");
}
