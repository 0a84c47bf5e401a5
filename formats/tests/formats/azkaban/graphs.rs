//! Which flows a project has, and which projects are refused.

use millrace_flow::diagnostic::Severity::{Error, Warning};
use serde_json::json;

use super::{PROJECT_FILE, assert_reports, flow, graphs, job, load, load_yaml};

#[test]
fn each_last_job_names_a_flow_and_embedding_makes_a_group() {
    let project = load(&[
        ("etl/common.properties", "type=noop"),
        ("etl/pull.job", ""),
        ("etl/clean.job", "dependencies=pull\nroot.node=TRUE"),
        ("etl/more/end.job", "dependencies=clean, ,clean"),
        ("start.job", "type=noop"),
        ("all.job", "type=flow\nflow.name=clean\ndependencies=start"),
    ]);
    let expected = json!({
        "all": { "start": [], "all": ["start"], "all:pull": [], "all:clean": ["all:pull"] },
        "clean": { "pull": [], "clean": ["pull"] },
        "end": { "pull": [], "clean": ["pull"], "end": ["clean"] },
    });
    assert_eq!(graphs(&project), expected);
    let all = flow(&project, "all");
    assert!(job(all, "all").is_group);
    assert_eq!(job(all, "all:pull").member_of.as_deref(), Some("all"));
}

#[test]
fn files_as_people_save_them_load_like_clean_ones() {
    let clean = load(&[("导入.job", "type=noop"), ("b.job", "type=noop\ndependencies=导入")]);
    let saved = load(&[
        ("导入 .job", "\u{feff}type=noop \r\n".as_bytes()),
        (
            "b.job",
            &[b"#\xd6\xd0\r\n", "type = noop\t\r\ndependencies=导入 \r\n".as_bytes()].concat(),
        ),
        ("__MACOSX/._b.job", b"\0\x05\xff"),
        (".project", b"<eclipse/>"),
    ]);
    assert_eq!(saved.diagnostics, []);
    assert_eq!(graphs(&saved), graphs(&clean));
    assert!(flow(&saved, "b").jobs.iter().all(|job| job.job_type == "noop"));
}

#[test]
fn every_mistake_in_job_files_is_reported_at_once() {
    let project = load(&[
        ("ROOT.job", "type=noop"),
        ("again.job", "type=flow\nflow.name=again"),
        ("embed.job", "type=flow\nflow.name=extract"),
        ("extract.job", "command=ls"),
        ("load.job", "type=noop\n\ndependencies=extract,extrct"),
        ("loop1.job", "type=noop\ndependencies=loop2"),
        ("loop2.job", "type=noop\ndependencies=loop1"),
        ("old/load.job", "type=noop"),
    ]);
    let expected = [
        ("ROOT.job:1", "reserved"),
        ("again.job:2", "embeds itself: again -> again"),
        ("embed.job:2", "root.node=true"),
        ("extract.job:1", "has no type"),
        ("load.job:3", "did you mean `extract`?"),
        ("loop2.job:2", "cycle"),
        ("old/load.job:1", "already defined at load.job:1"),
    ];
    assert_reports(&project, Error, &expected);
}

#[test]
fn yaml_flows_nest_and_job_files_are_then_ignored() {
    let text = "nodes:
- {name: 1, type: noop}
- name: sub
  type: flow
  dependsOn: [1]
  nodes: [{name: b, type: noop, dependsOn: [a]}, {name: a, type: noop, dependsOn: }]";
    let project = load(&[PROJECT_FILE, ("deep/f.flow", text), ("x.job", "broken")]);
    assert_eq!(
        graphs(&project),
        json!({ "f": { "1": [], "sub": ["1"], "sub:a": [], "sub:b": ["sub:a"] } })
    );
    assert_reports(&project, Warning, &[("x.job:1", "ignored")]);
    assert_reports(&load(&[("f.flow", text)]), Warning, &[("f.flow:1", "add `flow20.project`")]);
}

#[test]
fn every_mistake_in_yaml_is_reported_at_once() {
    let text = "nodes:
- name: a
  type: noop
  retries: 3
  dependson: [b]
- name: b
  dependsOn: a
  config: {list: [1]}
- name: sub
  type: flow
  nodes:
  - {name: x, type: noop, dependsOn: [a]}
  - {name: x, type: noop}
- {name: 'sub:x', type: noop}";
    let expected = [
        ("f.flow:4", "under `config`"),
        ("f.flow:5", "did you mean `dependsOn`?"),
        ("f.flow:6", "needs `type`"),
        ("f.flow:7", "must be a list"),
        ("f.flow:8", "takes text"),
        ("f.flow:12", "unknown job `a`"),
        ("f.flow:13", "already defined"),
        ("f.flow:14", "names both"),
        ("p.project:1", "must be 2.0"),
    ];
    assert_reports(
        &load(&[("p.project", "azkaban-flow-version: 2"), ("f.flow", text)]),
        Error,
        &expected,
    );
}

#[test]
fn yaml_in_another_encoding_passes_only_in_comments() {
    let with = |flow: &[u8]| load(&[(PROJECT_FILE.0, PROJECT_FILE.1.as_bytes()), ("f.flow", flow)]);
    assert_eq!(with(b"# \xd6\xd0\nnodes: [{name: a, type: noop}] # \xce\xc4").diagnostics, []);
    assert_reports(
        &with(b"# \xd6\xd0\nnodes: [{name: \xce\xc4, type: noop}]"),
        Error,
        &[("f.flow:2", "not UTF-8")],
    );
    assert_reports(&with(b"\xff\xfen\0o\0:\0 \0a\0"), Error, &[("f.flow:1", "not UTF-8")]);
}

#[test]
fn a_trigger_becomes_a_schedule_unless_it_waits_for_data() {
    let with = |trigger: &str| {
        load_yaml(&format!("nodes: [{{name: a, type: noop}}]\ntrigger:\n{trigger}"))
    };
    let cron = "  schedule: {type: cron, value: '0 30 2 ? * *'}\n";
    let data = "  triggerDependencies: [{name: d, type: kafka}]\n";

    let timed = with(cron);
    let schedule = &flow(&timed, "f").schedules[0];
    assert_eq!(schedule.cron, "0 30 2 ? * *");
    assert_eq!(schedule.timezone, millrace_formats::azkaban::host_zone());
    assert_reports(&timed, Warning, &[]);

    let waiting = with(&format!("{cron}{data}  maxWaitMins: 5"));
    assert_eq!(flow(&waiting, "f").schedules, []);
    assert_reports(&waiting, Warning, &[("f.flow:4", "will not fire")]);

    assert_reports(&with(&format!("{cron}{data}")), Error, &[("f.flow:3", "needs `maxWaitMins`")]);
    for bad in ["5 30 2 ? * *", "30 2 * * *", "0 30 25 ? * *"] {
        assert_reports(
            &with(&cron.replace("0 30 2 ? * *", bad)),
            Error,
            &[("f.flow:3", "cron is not valid")],
        );
    }
}

#[test]
fn a_chain_of_fifty_thousand_jobs_loads() {
    let link = |n: usize| format!("- {{name: j{n}, type: noop, dependsOn: [j{}]}}\n", n + 1);
    let chain: String = (1..50_000).map(link).collect();
    let project = load_yaml(&format!("nodes:\n{chain}- {{name: j50000, type: noop}}"));
    assert_eq!(flow(&project, "f").jobs.len(), 50_000);
}

#[test]
fn small_files_cannot_describe_an_enormous_project() {
    let refusal = |files: Vec<(String, String)>| {
        let project = load(&files.iter().map(|(name, text)| (&**name, text)).collect::<Vec<_>>());
        assert!(project.flows.is_empty());
        project.diagnostics[0].message.clone()
    };
    let file = |name: String, text: String| (format!("{name}.job"), text);
    let embedding = |levels: usize, second: &str| {
        let level = |n: usize| {
            let embeds = format!("type=flow\nflow.name=a{}", n + 1);
            [
                file(format!("a{n}"), format!("{embeds}\ndependencies=b{n}")),
                file(format!("b{n}"), format!("{embeds}\n{second}")),
            ]
        };
        (0..levels)
            .flat_map(level)
            .chain([file(format!("a{levels}"), "type=noop".into())])
            .collect()
    };
    assert!(refusal(embedding(25, "")).contains("more than 100000 jobs"));
    assert!(refusal(embedding(40, "type=noop")).contains("more than 32 deep"));

    let shared = |ancestors: usize, flows: usize, extra: &str| {
        let first = file("j0".into(), format!("type=noop\n{extra}"));
        let after = |name: String, n: usize| file(name, format!("type=noop\ndependencies=j{n}"));
        let chain = (0..ancestors).map(|n| after(format!("j{}", n + 1), n));
        chain
            .chain((0..flows).map(|n| after(format!("end{n}"), ancestors)))
            .chain([first])
            .collect()
    };
    assert!(refusal(shared(720, 720, "")).contains("more than 500000 jobs"));
    assert!(refusal(shared(1, 300, &format!("x={}", "y".repeat(1 << 20)))).contains("256 MiB"));
}
