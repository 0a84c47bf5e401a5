//! Conditions, translated and then tested as the scheduler tests them.

use std::sync::Arc;

use millrace_flow::JobState::{self, Cancelled, Failed, Skipped, Succeeded, UpstreamFailed};
use millrace_flow::context::{Context, Upstream};
use millrace_flow::diagnostic::Severity::Error;
use millrace_flow::trigger::Trigger;
use millrace_flow::{Job, template};
use millrace_formats::Project;
use proptest::prelude::*;
use serde_json::json;

use super::{assert_reports, flow, job, load, load_yaml};

/// Job `z`, on line 2, needs `p0`, `p1` and so on. `p1` may fail.
fn with_condition(condition: &str, parents: usize) -> Project {
    let names: Vec<String> = (0..parents).map(|n| format!("p{n}")).collect();
    let node = |name: &String| json!({ "name": name, "type": "noop", "config": { "job.succeed.on.failure": name == "p1" } });
    let last = json!({ "name": "z", "type": "noop", "dependsOn": names, "condition": condition });
    let nodes: String = [last]
        .into_iter()
        .chain(names.iter().map(node))
        .map(|node| format!("- {node}\n"))
        .collect();
    load_yaml(&format!("nodes:\n{nodes}"))
}

fn holds(job: &Job, states: &[JobState]) -> bool {
    let outputs =
        json!({ "n": 10, "text": "10", "word": "it's", "empty": "", "flag": true, "a.b": "1.50" });
    let outputs = Arc::new(outputs.as_object().unwrap().clone());
    let upstream = |(name, &state): (&String, _)| {
        (name.clone(), Upstream { state, outputs: outputs.clone(), failure: None })
    };
    let context = Context {
        jobs: job.needs.iter().zip(states).map(upstream).collect(),
        ..Context::default()
    };
    job.when.as_ref().is_none_or(|when| template::test(when, &context).unwrap())
}

#[test]
fn values_compare_as_in_javascript() {
    for (condition, expected) in [
        ("${p0:text} == 10 && ${p0:n} == '10'", true),
        ("${p0:n} > 9", true),
        ("${p0:n} > '9'", false),
        ("${p0:n} >= 10 && ${p0:n} <= 012", true),
        ("${p0:a.b} == 1.5 && ${p0:a.b} != '1.5' && ${p0:a.b} > -1", true),
        ("${p0:word} == \"it's\"", true),
        ("${p0:word} > 0 || ${p0:word} < 1 || ${p0:word} == 0", false),
        ("${p0:missing} == 'null' && ${p0:missing} != 0", true),
        ("${p0:empty} == 0 && !${p0:empty}", true),
        ("${p0:flag} == 'true' && ${p0:flag} != true", true),
        ("${p0:flag}", false),
        ("!${p0:n} == 1", false),
        ("!'false' || !'0' || !1", false),
        ("'false' && !0", true),
        ("1 == 1 || 1 == 2 && 1 == 3", true),
        ("(1 == 1 || 1 == 2) && !(1 == 1)", false),
        ("'{{ 中 }}' != ''", true),
        ("one_failed || 1 == 1", false),
        ("ONE_SUCCESS || 1 == 2", true),
        ("one_success && 1 == 2", false),
    ] {
        let project = with_condition(condition, 1);
        let job = job(flow(&project, "f"), "z");
        assert!(job.cancel_when_false);
        assert_eq!(holds(job, &[Succeeded]), expected, "{condition}");
    }
}

#[test]
fn a_bad_condition_is_refused_with_its_cause() {
    let deep = format!("{}1", "(".repeat(10_000));
    let long = vec!["1 == 1"; 10_000].join(" || ");
    for (condition, cause) in [
        ("one_success && all_done", "second macro"),
        ("!one_success", "cannot be negated"),
        ("one_sucess", "did you mean `one_success`?"),
        ("${p0:n} = 1", "at `=`"),
        ("${p0} == 1", "`${job:key}`"),
        ("(1 == 1", "expected `)`"),
        ("1 == 'a", "not closed"),
        ("${p9:n} == 1", "did you mean `p0`?"),
        ("${z:n} == 1", "cannot have finished"),
        (&deep, "nested more than"),
        (&long, "more than 100 values"),
    ] {
        assert_reports(&with_condition(condition, 1), Error, &[("f.flow:2", cause)]);
    }
    let longest = with_condition(&vec!["${p0:n} == 10"; 50].join(" && "), 1);
    assert!(holds(job(flow(&longest, "f"), "z"), &[Succeeded]));
}

#[test]
fn a_condition_reads_siblings_in_its_own_embedding() {
    let project = load(&[
        ("a.job", "type=noop"),
        ("other.job", "type=noop"),
        ("b.job", "type=noop\ndependencies=a\ncondition=${a:n} == 10 && ${other:n} == 'null'"),
        ("outer.job", "type=flow\nflow.name=b"),
    ]);
    let job = job(flow(&project, "outer"), "outer:b");
    assert_eq!(job.trigger, Trigger::NoneFailed);
    assert!(holds(job, &[Succeeded]));
}

#[test]
fn a_macro_works_over_a_wide_join() {
    let project = with_condition("one_failed", 6_000);
    let job = job(flow(&project, "f"), "z");
    let mut states = vec![Succeeded; 6_000];
    assert!(!holds(job, &states));
    states[5_999] = Failed;
    assert!(holds(job, &states));
    assert_reports(&with_condition("one_failed", 10_000), Error, &[("f.flow:2", "too many jobs")]);
}

proptest! {
    #![proptest_config(crate::support::seeded(64))]

    #[test]
    fn macros_count_their_parents(
        states in prop::collection::vec(prop::sample::select(vec![Succeeded, Skipped, Failed, UpstreamFailed, Cancelled]), 0..4),
    ) {
        let succeeded = |&(n, state): &(usize, &JobState)| matches!((n, state), (_, Succeeded | Skipped) | (1, Failed));
        let successes = states.iter().enumerate().filter(succeeded).count();
        for (name, expected) in [
            ("all_done", true),
            ("all_failed", successes == 0),
            ("one_success", successes > 0),
            ("one_failed", successes < states.len()),
        ] {
            let project = with_condition(name, states.len());
            let job = job(flow(&project, "f"), "z");
            prop_assert_eq!((job.trigger, holds(job, &states)), (Trigger::AllDone, expected), "{}", name);
        }
    }

    #[test]
    fn a_condition_that_loads_can_be_tested(
        tokens in prop::collection::vec(r"(\$\{p0:n\}|'a'|7|all_done|!7|\(1 < 2\)) (&&|\|\||==|!=|<|>=) ", 0..5),
    ) {
        let condition = tokens.concat() + "${p0:text}";
        let project = with_condition(&condition, 1);
        prop_assert_eq!(project.has_errors(), condition.matches("all_done").count() > 1);
        if !project.has_errors() {
            holds(job(flow(&project, "f"), "z"), &[Succeeded]);
        }
    }
}
