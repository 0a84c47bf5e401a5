//! A flow as YAML, and back.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use millrace_flow::context::Context;
use millrace_flow::model::{Callback, Dialect, ExitMeaning, FailureEffect, Occasion, RunAs};
use millrace_flow::params::Param;
use millrace_flow::trigger::Trigger;
use millrace_flow::{Flow, Job, Object, template};
use millrace_formats::import::text::{literal, literal_before_expression};
use millrace_formats::import::write;
use proptest::collection::{btree_map, vec};
use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::support::{Types, check_marked, flow, project, seeded};

const EVERY_KEY: &str = r#"description: |
  Loads the orders.
  Ask before a rerun.
owner: dw
runbook: https://wiki.example.test/orders
pool: warehouse
timezone: Asia/Shanghai
schedule:
  - { name: eu, cron: "30 2 * * *", catchup: all, params: { region: eu } }
  - { name: often, every: 15m, start: "2027-01-01T00:00:00Z", timezone: UTC }
  - { name: once, at: "2027-03-01T08:00:00+08:00", end: "2027-04-01T08:00:00+08:00" }
period: day
date_offset: -1d
start_on: [{ flow: other/ingest, state: failed }, { webhook: landed, secret: key }]
max_active_runs: unlimited
overlap: skip
max_parallel: 4
priority: -3
after_failure: cancel_all
result: leaves
workspace: isolated
visible_to: [finance]
deadline: "07:00"
notify: { failed: [pager, a@example.test] }
params:
  region: { default: eu, pattern: "[a-z]+", description: Where }
  size: { type: integer, default: 0, enum: [0, 7] }
open_params: true
defaults: { labels: [big], retries: 2, retry_delay: 1m30s }
env: { ZONE: "{{ params.region }}" }
jobs:
  extract:
    for_each: [a, 1]
    max_parallel: 2
    run: [./pull.sh, "{{ item }}", "010", --all]
    run_as: { user: etl, only_where_mapped: true }
    pool: other/main
    limits: [mysql]
    priority: 0
    retry_backoff: 1.5
    max_retry_delay: 1h
    timeout: 2h
    on_timeout: skip
    queue_timeout: 5m
    exit_codes: { "2": fatal, "99": skip }
    on_lost: retry
    allow_failure: handled
    depends_on_past: true
    deadline: 6h
    notify: { late: [pager] }
  load:
    needs: [extract]
    trigger: all_done
    when: params.size > 0
    on_false: cancel
    jobs:
      landed:
        type: wait
        timeout: none
      facts:
        needs: [landed]
        type: query
        with: { url: "{{ jobs.extract.outputs.url }}", connection: dw }
        retries: 5
  sign:
    needs: [load]
    type: approval
    with: { message: "{{ jobs['load:facts'].state }}" }
    ends_run: succeeded
  tidy:
    finally: true
    run: |-
      rm -rf tmp
      echo "done: $?"
    env: { ZONE: none }
    allow_failure: true
"#;

#[test]
fn a_tidy_file_is_written_again_as_it_was() {
    let read = flow(EVERY_KEY);
    let written = write(&read, &Types::default());
    assert_eq!((written.text.as_str(), written.losses), (EVERY_KEY, Vec::new()));
    let [_, group, _, member, ..] = &read.jobs[..] else { panic!("{read:#?}") };
    assert!(group.is_group && group.cancel_when_false && group.retry.retries == 0);
    assert_eq!((&*member.name, &member.needs), ("load:facts", &vec!["load:landed".to_owned()]));
}

#[test]
fn what_a_file_cannot_say_is_reported() {
    let mut read = flow("jobs: { a: { run: x }, b: { run: y } }");
    (read.dialect, read.pool_param) = (Dialect::Properties, Some("where".into()));
    read.jobs[0].callbacks.push(Callback { on: Occasion::Failed, request: Value::Null });
    read.jobs[1].unsupported = Some("it is {{ odd".into());
    let written = write(&read, &Types::default());
    let losses = Vec::from_iter(written.losses.iter().map(ToString::to_string));
    let parts = ["another dialect", "names the pool", "job `a`: ", "job `b`: an `assert`"];
    assert!(
        losses.len() == 4 && losses.iter().zip(parts).all(|(it, part)| it.contains(part)),
        "{losses:#?}"
    );
    assert!(written.text.contains("type: assert") && !written.text.contains("run: y"));
}

#[test]
fn mistakes_with_groups_are_found() {
    check_marked(
        "jobs:
  g:
    retries: 1 #! unknown key `retries` in a group
    when: jobs['g:a'].state == 'failed' #! before its members run
    jobs:
      a: { run: x, finally: true } #! takes neither
  h:
    jobs:
      b: { run: x, needs: [g] } #! unknown job `h:g`
      c: { run: '{{ jobs.g.state }}' } #! does not come after it
  late: { run: x, needs: ['h:c'] } #! inside a group",
    );
}

/// Text that YAML is likely to misread.
fn text() -> impl Strategy<Value = String> {
    let words = [
        "true",
        "No",
        "null",
        "~",
        "010",
        "1.10",
        "1e3",
        "0x1f",
        "2027-01-31",
        "12:30",
        "<<",
        "-",
        "---",
        "...",
        "- a",
        "a: b",
        "a #b",
        "x-y",
        "=",
        "none",
        "a\n",
        "a\n\n",
        "a\n b\n",
        "a\n#b",
        "a\n\tb",
        "a\r\nb",
    ];
    prop_oneof![
        select(words.to_vec()).prop_map(String::from),
        "[-a-b0 \t\n:#,'\"\\\\\\[\\]}*&!|>%@`?.$/中\u{85}\u{a0}\u{feff}\u{2028}\u{7f}]{0,8}",
        "[a-z]{1,3}([ :,/-][a-z-]{1,30}){0,6}",
    ]
}

fn data() -> impl Strategy<Value = Value> {
    let leaves = prop_oneof![
        4 => text().prop_map(Value::from),
        1 => select(vec![json!(null), json!(true), json!(-7), json!(1.5)]),
    ];
    leaves.prop_recursive(3, 12, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(text(), inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn job() -> impl Strategy<Value = Job> {
    let work = prop_oneof![
        vec(text(), 1..4).prop_map(|argv| ("command", json!({ "run": argv }))),
        text().prop_map(|script| ("command", json!({ "run": format!("x{script}") }))),
        (select(vec!["echo", "wait"]), data()).prop_map(|(name, it)| (name, json!({ "it": it }))),
    ];
    let minutes = || of(select(vec![1, 90, 1440]).prop_map(SignedDuration::from_mins));
    let failures = vec![FailureEffect::FailsRun, FailureEffect::Handled, FailureEffect::Allowed];
    let env = btree_map("[AB]", prop_oneof![Just("same".to_owned()), text()], 0..3);
    let policy =
        (0..3u32, minutes(), minutes(), select(failures), select(Trigger::ALL[..2].to_vec()));
    (work, env, policy, of(any::<bool>()), any::<bool>()).prop_map(
        |(
            (job_type, with),
            env,
            (retries, delay, timeout, failure, trigger),
            mapped,
            has_codes,
        )| {
            let mut job =
                Job { job_type: job_type.into(), env, timeout, failure, trigger, ..Job::default() };
            job.with = serde_json::from_value(with).unwrap();
            (job.retry.retries, job.retry.delay) = (retries, delay.unwrap_or_default());
            job.run_as =
                mapped.map(|only_where_mapped| RunAs { user: "etl".into(), only_where_mapped });
            job.exit_codes = BTreeMap::from_iter(has_codes.then_some((9, ExitMeaning::Skip)));
            job
        },
    )
}

/// Each job may need the one before it, and may open a group that holds the rest.
fn any_flow() -> impl Strategy<Value = Flow> {
    let jobs = vec((job(), "[a-z0-9#:,'\"*&中-]{0,3}", any::<bool>(), 0..5u8), 1..6);
    let params = btree_map("[a-z][a-z.]{0,3}", of(text()), 0..3);
    (jobs, params, of(text())).prop_map(|(drawn, params, description)| {
        let param = |(name, default): (String, Option<String>)| {
            (name, Param { default: default.map(Value::from), ..Param::default() })
        };
        let params = params.into_iter().map(param).collect();
        let mut flow = Flow { name: "f".into(), description, params, ..Flow::default() };
        let (mut group, mut last) = (None::<String>, None);
        for (number, (job, name, follows, kind)) in drawn.into_iter().enumerate() {
            let name = format!(
                "{}{name}{number}",
                group.as_ref().map_or(String::new(), |it| format!("{it}:"))
            );
            let job = if kind == 0 {
                Job { job_type: "group".into(), is_group: true, ..Job::default() }
            } else {
                job
            };
            let needs = Vec::from_iter(last.replace(name.clone()).filter(|_| follows));
            flow.jobs.push(Job { name: name.clone(), needs, member_of: group.clone(), ..job });
            if kind == 0 {
                (group, last) = (Some(name), None);
            }
        }
        flow
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn what_is_written_reads_back_the_same(original in any_flow()) {
        let text = write(&original, &Types::default()).text;
        let read = project(&[("f.flow.yaml", &text)]);
        prop_assert!(!read.has_errors(), "{text}{:#?}", read.diagnostics);
        prop_assert_eq!(read.flows, [original], "{}", text);
    }

    #[test]
    fn literal_text_renders_as_itself(text in r"(\{|\}|%|#|-| |\n|raw|endraw|a){0,12}") {
        let around = format!("{}{{{{ 'x' }}}}{}", literal_before_expression(&text), literal(&text));
        for (spelt, meant) in [(literal(&text), text.clone()), (around, format!("{text}x{text}"))] {
            let with = Object::from_iter([("it".to_owned(), spelt.into())]);
            let rendered = template::fill(&with, &Context::default()).0;
            prop_assert_eq!(rendered.map(|it| it["it"].clone()), Ok(meant.into()));
        }
    }
}
