//! An imported job is given what the original was, or the report says why not.

use std::fs;
use std::sync::Arc;

use millrace_flow::context::RunFacts;
use millrace_flow::graph::Graph;
use millrace_flow::{Flow, params, properties, render};
use millrace_formats::import::{ImportReport, Verdict, import};
use millrace_formats::{Bundle, azkaban};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{Types, folder, load_path, seeded};

struct Imported {
    report: ImportReport,
    /// Of the first flow.
    text: String,
    original: Flow,
    native: Flow,
}

fn imported(files: &[(&str, &str)]) -> Imported {
    let (source, out) = (folder(files), tempfile::tempdir().unwrap());
    let types = Types { is_complete: false, ..Types::default() };
    let report =
        import(azkaban::translate, Bundle::open(source.path()).unwrap(), &types, out.path())
            .unwrap();
    let text = fs::read_to_string(out.path().join(report.flows[0].file.as_ref().unwrap())).unwrap();
    assert!(report.mistakes.is_empty(), "{report}{text}");
    let [original, native] =
        [source.path(), out.path()].map(|it| load_path(it, &types).flows.remove(0));
    Imported { report, text, original, native }
}

/// The arguments of the last job, for a run at 01:02 on Monday 1 March 2027 in Shanghai.
fn argv(flow: &Flow, given: &Value) -> Result<Value, String> {
    let run = RunFacts {
        id: 7,
        flow: flow.name.clone(),
        logical_date: "2027-02-28T17:02:03.045Z".parse().unwrap(),
        timezone: "Asia/Shanghai".into(),
        params: params::resolve(flow, given.as_object().unwrap()).map_err(|it| it.join("; "))?,
        ..RunFacts::default()
    };
    let (graph, last) = (Graph::new(flow.clone())?, flow.jobs.len() - 1);
    let mut context = graph.preview_context(last, Arc::new(run));
    context.workspace = Some("/ws".into());
    let job = graph.job(last);
    let with =
        render::render(flow.dialect, &job.with, &job.env, &[], &context).map_err(|it| it.0)?.with;
    Ok(match with.get("lines") {
        Some(lines) => properties::words(lines[0].as_str().unwrap())
            .into_iter()
            .filter(|it| !it.is_empty())
            .collect(),
        None => with.get("run").ok_or("it runs nothing")?.clone(),
    })
}

impl Imported {
    #[track_caller]
    fn runs_the_same(&self, given: Value) -> &Self {
        let expected = argv(&self.original, &given).unwrap();
        assert_eq!(argv(&self.native, &given), Ok(expected), "{}", self.text);
        self
    }

    #[track_caller]
    fn says(&self, verdict: Verdict, start: &str) -> &Self {
        let flow = &self.report.flows[0];
        let is_said = flow.findings.iter().any(|it| it.to_string().starts_with(start));
        assert!(is_said && flow.verdict == verdict, "{}", self.report);
        self
    }
}

fn command(line: &str, shared: &str) -> Imported {
    imported(&[("etl/a.job", &format!("type=command\ncommand={line}")), ("all.properties", shared)])
}

#[test]
fn a_project_becomes_what_a_person_would_write() {
    let project = imported(&[
        (
            "all.properties",
            "retries=2\nretry.backoff=30000\nregion=eu\nmillrace.timezone=Asia/Tokyo\n",
        ),
        ("useExecutor.properties", "useExecutor=main"),
        ("etl/pull.job", "type=command\ncommand=sh pull.sh ${region} 'a b'\nenv.LANG=C"),
        ("check.job", "type=command\ncommand=true\ncommand.1=test -s '${region} {{x}}'"),
        ("sub.job", "type=flow\nflow.name=check\ndependencies=pull"),
        ("all.job", "type=noop\ndependencies=sub\nfailure.emails=a@example.test"),
    ]);
    let expected = r#"pool: main
timezone: Asia/Tokyo
after_failure: finish_running
notify: { failed: [a@example.test], cancelled: [a@example.test] }
notify_early: true
params:
  region: { default: eu }
defaults: { retries: 2, retry_delay: 30s }
jobs:
  pull:
    run: [sh, pull.sh, "{{ params.region }}", a b]
    with: { cwd: etl }
    env: { JOB_NAME: "{{ job.name }}", LANG: C }
  sub:
    needs: [pull]
    jobs:
      check:
        type: command
        with: { lines: ["true", "test -s '{{ params.region }}{% raw %} {{x}}'{% endraw %}"] }
        env: { JOB_NAME: check }
  all:
    needs: [sub]
    type: noop
"#;
    assert_eq!(project.text, expected);
    assert_eq!(project.report.count(Verdict::Exact), 2, "{}", project.report);
}

#[test]
fn an_inherited_property_is_a_parameter_where_that_keeps_the_arguments() {
    let shared = "db=dw\nopts=-a -b\nnote=two words\npath=/data/${db}\nwhich=db\n";
    command("x ${db} ${opts} '${note}' ${path} ${${which}} ${working.dir}/y $HOME ${a-b}", shared)
        .runs_the_same(json!({}))
        .runs_the_same(json!({ "db": "test", "note": "three more words" }))
        .says(Verdict::Exact, "all.properties:2: note: `opts` is written out");
    for line in ["x ${n} $(${n}+1)", "x ${n} ${a${n}}"] {
        let project = command(line, "n=1\na1=b");
        assert!(!project.runs_the_same(json!({})).native.params.contains_key("n"));
    }
    assert!(!command("sh -c 'x ${note}'", shared).runs_the_same(json!({})).text.contains("params"));
    command("x ${day} $('${day}'.replace('-','').substring(0,6))", "")
        .runs_the_same(json!({ "day": "2027-01-31" }))
        .says(Verdict::Changed, "etl/a.job:2: changed: `day` is set nowhere");
}

#[test]
fn date_idioms_become_filters() {
    let joda = "new('org.joda.time.DateTime')";
    let java =
        |date: &str| format!("$(new('java.text.SimpleDateFormat','yyyyMMdd').format({date}))");
    let start = "${azkaban.flow.start";
    for (line, template) in [
        (format!("{start}.year}}-{start}.month}}-{start}.day}}"), "{{ ds }}"),
        (format!("$({joda}.minusDays(1).toString('yyyy-MM-dd'))"), "{{ ds | add('-1d') }}"),
        (format!("$({joda}.minusHours(2).toString('yyyy-MM-dd'))"), "add('-2h') | date("),
        (
            format!("$({joda}.plusMonths($(1+1)).withDayOfMonth(1).toString('yy/M/d EEE'))"),
            "start_of('month')",
        ),
        (java("new('java.util.Date')"), "{{ ts | date('%Y%m%d') }}"),
        (
            java("new('java.util.Date', new('java.util.Date').getTime() - 24*3600*1000)"),
            "add('-24h')",
        ),
        (java(&format!("{joda}.minusWeeks(1).toDate()")), "add('-1w')"),
        (format!("{start}.timestamp}}"), "%:z"),
    ] {
        let project = command(&format!("x {line}"), "");
        project
            .runs_the_same(json!({}))
            .says(Verdict::Changed, "etl/a.job:2: changed: dates come from");
        assert!(project.text.contains(template), "{}", project.text);
    }
    command("x ${dt}", &format!("dt=$({joda}.minusDays(1).toString('yyyyMMdd'))"))
        .runs_the_same(json!({}))
        .runs_the_same(json!({ "dt": "20200101" }));
}

#[test]
fn a_job_that_cannot_be_expressed_fails_and_is_reported_at_its_line() {
    for (shared, start) in [
        ("x=1\nit=$(${n}+1)", "all.properties:2: unsupported: job `a` fails"),
        ("it=$(date +%F)", "all.properties:1: unsupported: job `a` fails"),
        ("it=${it}", "all.properties:1: unsupported: job `a` fails"),
        (
            "it=$(new('org.joda.time.DateTime').withDayOfMonth(1).toString('HH'))",
            "all.properties:1: unsupported",
        ),
    ] {
        let project = command("x ${it}", shared);
        project.says(Verdict::Unsupported, start);
        assert_eq!(project.native.jobs[0].job_type, "assert");
    }
    for key in [
        "job.notification.success.1.url=http://x.test",
        "sla.emails=a",
        "env.a.b=1",
        "hadoop-inject.a=b",
    ] {
        command("x", key)
            .runs_the_same(json!({}))
            .says(Verdict::Unsupported, "all.properties:1: unsupported");
    }
}

#[test]
fn an_output_that_a_condition_reads_still_replaces_an_inherited_property() {
    let project = imported(&[
        ("all.properties", "rows=0"),
        ("a.job", "type=command\ncommand=/opt/count"),
        ("b.job", "type=command\ncommand=x ${rows}\ndependencies=a\ncondition=${a:rows} > 1"),
    ]);
    project
        .runs_the_same(json!({}))
        .says(Verdict::Changed, "b.job:2: changed: job `b` takes `rows`");
    assert_eq!(project.native.jobs[0].with["properties"], json!({}));
    assert!(project.text.contains("jobs.a.outputs.rows is defined else '0'"), "{}", project.text);
}

#[test]
fn a_password_is_pointed_out_and_is_no_parameter() {
    let project = command("x ${db.password} jdbc://ann:hunter2@db.test", "db.password=hunter2");
    project
        .runs_the_same(json!({}))
        .says(Verdict::Exact, "all.properties:1: note: `db.password` seems to hold a password")
        .says(Verdict::Exact, "etl/a.job:2: note: `command` seems to hold a password");
    assert!(project.native.params.is_empty() && !project.report.to_string().contains("hunter2"));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_command_line_keeps_its_arguments(
        line in r#"(\$\{[pq]\}|\$\(1\+2\)|\$\(pwd\)|\$\{azkaban\.job\.id\}|[ a'"{}%中]){0,10}"#,
        p in r#"[a'" {}]{0,4}"#,
        q in r#"(\$\{p\}|[b' ]){0,3}"#,
    ) {
        command(&format!("x {line}"), &format!("p={p}\nq={q}")).runs_the_same(json!({}));
    }
}
