//! What is said about native projects that are wrong.

use std::collections::BTreeSet;

use proptest::prelude::*;

use crate::support::{check, check_marked, project, seeded};

const SOUND: &str = "jobs: { a: { run: x } }";

#[test]
fn every_mistake_of_a_flow_is_found_at_once() {
    check_marked(
        r#"timezone: Asia/Shanghia #! did you mean `Asia/Shanghai`?
shedule: x #! did you mean `schedule`?
workspace: isolate #! `isolated`
max_active_runs: 0 #! a whole number from 1
pool: [a] #! must be text, but it is a list
defaults:
  timeout: soon #! `timeout`
  run: x #! unknown key `run` in `defaults`
params:
  a: { type: integer, default: many } #! `many` is not
  b: { pattern: "(" } #! not a valid pattern
  c: { enum: [x, y], default: z } #! not one of
  d: { type: bolean } #! did you mean `boolean`?
  e: eu #! a map such as
jobs:
  one:
    run: x
    depends_on: [two] #! did you mean `needs`?
    run_as: etl and root #! one Unix user
    trigger: one_faild #! did you mean `one_failed`?
    retries: -1 #! a whole number from 0
    retry_backoff: 0.5 #! at least 1
    timeout: 0s #! longer than zero
    exit_codes: { 300: skip } #! from 1 to 255
    env: { 1A: x } #! not a valid environment variable name
    run: y #! first on line 17
  two: {} #! needs `run` or `type`
  three: echo hi #! a map such as
  a/b: { run: x } #! not a valid job name
  four: { run: x, type: echo } #! cannot go with `type: echo`
  five: { run: [] } #! names a program
  six: { type: nonesuch } #! unknown job type
  seven: { run: "" } #! but it is empty
  one: { run: x } #! `one` is repeated"#,
    );
}

#[test]
fn dependencies() {
    check_marked(
        "jobs:
  a: { run: x, needs: [c] }
  b: { run: x, needs: [a] } #! b -> a -> c -> b
  c: { run: x, needs: [b] }
  me: { run: x, needs: [me] } #! `me` needs itself
  extract: { run: x }
  load:
    run: echo {{ jobs.me.state }}
    needs:
      - extract
      - extrcat #! did you mean `extract`?
      - extract #! twice
      - tidy #! a `finally` job
  tidy: { run: x, finally: true }",
    );
}

#[test]
fn references() {
    check_marked(
        r#"params: { region: { default: eu } }
jobs:
  first: { run: x }
  aside: { run: "{{ jobs.aside.state }}" } #! itself
  second:
    needs: [first]
    when: jobs.frist.state == "failed" #! did you mean `first`?
    run: |
      echo {{ params.region }} {{ jobs.first.state }}
      echo {{ params.regoin }} #! did you mean `region`?
      echo {{ jobs.aside.state }} #! add `aside` to its `needs`
  third:
    run: |
      echo fine

      echo {{ 1 + }} #! `run`
  tidy: { finally: true, run: "{{ jobs.second.state }}" }
  last: { finally: true, run: "{{ jobs.tidy.state }}" } #! does not come after it"#,
    );
}

#[test]
fn schedules() {
    check_marked(
        r#"params: { region: {} }
jobs: { a: { run: x } }
schedule:
  - "0 3 * * *" #! parameter `region`
  - params: { region: eu }
    cron: "61 * * * *" #! `cron`
    catchup: some #! not one of all, latest, none
    start: 2027-02-01
    end: 2027-01-31 #! before `start`
  - { params: { region: eu } } #! needs `cron`
  - { name: x, cron: "0 1 * * *", params: { region: eu } }
  - { name: x, cron: "0 2 * * *", params: { region: eu } } #! `x` is repeated"#,
    );
}

#[test]
fn arguments() {
    check_marked(
        r#"jobs:
  a: #! "url" is a required property
    type: query
    with:
      limt: "{{ 1 }}" #! did you mean `limit`?
      limit: 0 #! minimum
      ratio: "1" #! not of type "number"
      conf:
        fine: 1
        nested: [x] #! `with.conf.nested`
      args: [a, [b]] #! none of the allowed forms
  b: { type: query, with: { connection: "{{ ds }}" } } #! not a template
  c: { type: remote } #! schema of `remote` cannot be used"#,
    );
}

#[test]
fn yaml_slips() {
    for marked in [
        "jobs:\n\ta: { run: x } #! spaces, not tabs",
        "jobs:\n  a:\n    run: {{ ds }} #! in quotes",
        "jobs:\n  a:\n    run: {{ ds }}/go.sh #! in quotes",
        "jobs:\n  a:\n    run: [go, {{ ds }}] #! in quotes",
        "jobs:\n  a:\n    run: [go, --day={{ ds }}] #! in quotes",
        "jobs:\n  a:\n    run: echo a: b #! contains `: `",
        "jobs:\n  a:\n    run: ! grep -q x f #! in quotes",
        "jobs:\n  a:\n    run: \"grep \\d\" #! single quotes",
        "jobs:\n  a:\n    run: [ -f x ] && go #! in quotes",
        "pool:\u{a0}a\njobs: {} #! no-break",
        "pool：a\njobs: {} #! full-width `：`",
        "```yaml #! Markdown fence",
        "schedule: */5 * * * * #! needs quotes",
        "jobs: &a { a: *a } #! inside its own anchor",
        "jobs: { a: { run: x } }\n---\njobs: {} #! second YAML document",
        "jobs: #! has no jobs",
        " #! has no jobs",
        "- a #! must be a map",
    ] {
        check_marked(marked);
    }
    check(&[("f.flow.yaml", b"jobs:\n  \xd6\xd0: {}")], &[("f.flow.yaml:2: error", "not UTF-8")]);
}

#[test]
fn files_that_multiply_themselves_are_refused() {
    let mut doubling = "x-0: &a0 [x, x]\n".to_owned();
    for level in 1..60 {
        doubling += &format!("x-{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    check(&[("f.flow.yaml", doubling)], &[("f.flow.yaml:", "aliases expanded")]);
    check(&[("f.flow.yaml", "- ".repeat(10_000))], &[("f.flow.yaml:1", "levels deep")]);
    let repeated = format!(
        "x-a: &a {}\njobs: {{ a: {{ run: [{}] }} }}",
        "x".repeat(20_000),
        "*a,".repeat(1_000)
    );
    check(&[("f.flow.yaml", repeated)], &[("f.flow.yaml:2", "may take 16 MiB")]);
    let long = "#".repeat((64 << 20) + 1);
    check(&[("f.flow.yaml", long)], &[("f.flow.yaml:1", "larger than 64 MiB")]);
}

#[test]
fn projects() {
    check(
        &[("a/f.flow.yaml", SOUND), ("b/f.flow.yml", SOUND)],
        &[("b/f.flow.yml:1", "also defined by a/f")],
    );
    check(&[("my flow.flow.yaml", SOUND)], &[("my flow.flow.yaml:1", "not a valid flow name")]);
    check(
        &[("f.flow.yaml", SOUND), ("f.job", "type=command\ncommand=true")],
        &[("f.flow.yaml:1: error", "an Azkaban flow")],
    );
    check(&[("README.md", "")], &[(".:1: error", "NAME.flow.yaml")]);
    check(&[("nightly.yaml", SOUND)], &[("nightly.yaml:1: error", "to nightly.flow.yaml")]);
    check(
        &[("a/f.flow.yaml", SOUND), ("a/project.yaml", "")],
        &[("a/project.yaml:1: warning", "root")],
    );
    check(
        &[("f.flow.yaml", SOUND), ("g.flow.yaml", SOUND), ("project.yaml", "\npool: a b")],
        &[("project.yaml:2: error", "not a valid pool name")],
    );
}

#[test]
fn a_flood_of_mistakes_is_cut_short() {
    let jobs: String = (0..1_100).map(|n| format!("  j{n}: {{ run: x, needs: k }}\n")).collect();
    let diagnostics = project(&[("f.flow.yaml", format!("jobs:\n{jobs}"))]).diagnostics;
    assert_eq!(diagnostics.len(), 1_001);
    assert!(diagnostics[1_000].message.contains("only the first 1000 errors"));
}

fn yaml_soup() -> impl Strategy<Value = String> {
    let keys = "jobs a b run needs with type env params schedule cron default enum when end \
                defaults exit_codes url args <<";
    let scalars = [
        "",
        "~",
        "a",
        "query",
        "1",
        "-1",
        "true",
        "中",
        "0 3 * * *",
        "'{{ jobs.a.state }}'",
        "'{{'",
        "*x",
        "&x a",
        "9999-12-31",
        "]",
        "\n",
    ];
    let key = prop::sample::select(Vec::from_iter(keys.split_whitespace()));
    let value = prop::sample::select(scalars.to_vec()).prop_map(str::to_owned);
    let value = value.prop_recursive(3, 16, 4, move |inner| {
        let entry = (key.clone(), inner.clone()).prop_map(|(key, value)| format!("{key}: {value}"));
        prop_oneof![
            1 => prop::collection::vec(inner, 0..3).prop_map(|all| format!("[{}]", all.join(", "))),
            3 => prop::collection::vec(entry, 0..4).prop_map(|all| format!("{{{}}}", all.join(", "))),
        ]
    });
    [value.clone(), value.clone(), value.clone(), value].prop_map(|[a, b, c, d]| {
        format!("params: {{ a: {a} }}\nschedule: {b}\njobs:\n  a: {c}\n  b: {{ type: query, with: {d} }}")
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_file_gets_a_flow_or_an_error_on_one_of_its_lines(text in yaml_soup()) {
        let project = project(&[("f.flow.yaml", &text)]);
        prop_assert!(project.has_errors() || project.flows[0].jobs.len() == 2);
        for diagnostic in project.diagnostics {
            prop_assert!((1..=text.lines().count()).contains(&(diagnostic.line as usize)), "{diagnostic}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(10))]

    /// With more distinct targets than one pass of the check takes.
    #[test]
    fn exactly_the_references_to_other_than_ancestors_are_refused(
        picks in prop::collection::vec(any::<[usize; 3]>(), 400),
    ) {
        let mut ancestors = vec![BTreeSet::new()];
        let mut text = "jobs:\n  j0: { run: x }\n".to_owned();
        let mut expected = Vec::new();
        for (job, [near, far, target]) in (1usize..).zip(&picks) {
            let needs = BTreeSet::from([job.saturating_sub(1 + near % 9), far % job]);
            let target = target % picks.len();
            let above = needs.iter().flat_map(|&needed| &ancestors[needed]);
            let above: BTreeSet<usize> = above.chain(&needs).copied().collect();
            expected.extend((!above.contains(&target)).then_some(job as u32 + 2));
            ancestors.push(above);
            let needs = Vec::from_iter(needs.iter().map(|needed| format!("j{needed}"))).join(", ");
            text += &format!("  j{job}: {{ run: x, needs: [{needs}], when: jobs.j{target}.state }}\n");
        }
        let diagnostics = project(&[("f.flow.yaml", text)]).diagnostics;
        prop_assert_eq!(Vec::from_iter(diagnostics.iter().map(|d| d.line)), expected);
    }
}
