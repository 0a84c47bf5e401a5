//! The state machine of a run, case by case.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use millrace_flow::graph::Graph;
use millrace_flow::run::{Effect, Moment, Outcome, Run};
use millrace_flow::{Flow, JobState, RunState};
use serde_json::{Value, json};

use crate::assert_mentions;

static NO_VARS: BTreeMap<String, String> = BTreeMap::new();

pub fn at(second: i64) -> Moment<'static> {
    Moment { now: Timestamp::from_second(second).unwrap(), vars: &NO_VARS }
}

pub fn failure(exit_code: i32) -> Outcome {
    Outcome::Failed { reason: "it broke".into(), retryable: true, exit_code: Some(exit_code) }
}

fn queued(flow: Value, only: &[usize]) -> Run {
    let flow: Flow = serde_json::from_value(flow).unwrap();
    let facts = millrace_flow::context::RunFacts { timezone: "UTC".into(), ..Default::default() };
    Run::new(Arc::new(Graph::new(flow).unwrap()), Arc::new(facts), only)
}

fn started(jobs: Value) -> Run {
    let mut run = queued(json!({ "jobs": jobs }), &[]);
    run.start(at(0));
    run
}

#[track_caller]
fn attempt(run: &mut Run, name: &str, outcome: Outcome, second: i64) {
    let job = run.find(name).unwrap();
    assert_eq!(run.job(job).state, JobState::Queued, "{name}");
    run.begin(job, at(second).now);
    run.finish(job, outcome, at(second));
}

fn states(run: &Run) -> String {
    let all = (0..run.size()).map(|job| run.job(job).state.as_str());
    all.collect::<Vec<_>>().join(" ")
}

fn rerun(run: &mut Run) {
    run.rerun(&run.to_redo(&[]), at(100));
    run.start(at(100));
}

#[test]
fn a_failure_stops_its_descendants_wakes_its_handler_and_ends_with_finally() {
    let mut run = started(json!([
        { "name": "a" },
        { "name": "b", "needs": ["a"] },
        { "name": "complain", "needs": ["b"], "trigger": "one_failed" },
        { "name": "tidy", "needs": ["b"], "finally": true },
    ]));
    attempt(&mut run, "a", failure(1), 0);
    assert_eq!(states(&run), "failed upstream_failed queued pending");
    assert_mentions(&run.why(1).unwrap(), "`a`, which failed");
    attempt(&mut run, "complain", Outcome::Succeeded, 0);
    attempt(&mut run, "tidy", Outcome::Succeeded, 0);
    assert_eq!(run.progress().state, RunState::Failed);

    rerun(&mut run);
    attempt(&mut run, "a", Outcome::Succeeded, 100);
    attempt(&mut run, "b", Outcome::Succeeded, 100);
    attempt(&mut run, "tidy", Outcome::Succeeded, 100);
    assert_eq!(states(&run), "succeeded succeeded skipped succeeded");
    assert_eq!((run.progress().state, run.job(0).attempts), (RunState::Succeeded, 2));
}

#[test]
fn a_rerun_leaves_a_skipped_branch_and_what_succeeded_after_it_alone() {
    let mut run = started(json!([
        { "name": "never", "when": "false" },
        { "name": "join", "needs": ["never"], "trigger": "none_failed" },
        { "name": "last", "needs": ["join"] },
    ]));
    attempt(&mut run, "join", Outcome::Succeeded, 0);
    attempt(&mut run, "last", failure(1), 0);
    assert_eq!(run.to_redo(&[]).jobs, [2]);
    assert_eq!(run.to_redo(&[0]).jobs, [0, 1, 2]);
}

#[test]
fn retries_back_off_up_to_their_cap_and_a_fatal_code_ends_them() {
    let retry = json!({ "retries": 9, "delay": "10s", "backoff": 3.0, "max_delay": "60s" });
    let mut run = started(json!([{ "name": "a", "retry": retry, "exit_codes": { "2": "fatal" } }]));
    for (now, due) in [(0, 10), (10, 40), (40, 100)] {
        attempt(&mut run, "a", failure(1), now);
        assert_eq!(run.take_effects().last(), Some(&Effect::WakeAt(0, at(due).now)));
        run.wake(0, at(due - 1));
        assert_eq!(states(&run), "waiting");
        run.wake(0, at(due));
    }
    attempt(&mut run, "a", failure(2), 100);
    assert_eq!((run.progress().state, run.job(0).attempts), (RunState::Failed, 4));
}

#[test]
fn a_sleeping_attempt_stays_one_attempt_and_times_out_without_an_agent() {
    let mut run = started(json!([{ "name": "a", "timeout": "100s", "skip_on_timeout": true }]));
    let nap =
        Outcome::Asleep { duration: SignedDuration::from_secs(60), reason: "no file yet".into() };
    attempt(&mut run, "a", nap.clone(), 0);
    assert_mentions(&run.why(0).unwrap(), "no file yet");
    run.wake(0, at(60));
    attempt(&mut run, "a", nap, 60);
    run.wake(0, at(100));
    assert_eq!((states(&run).as_str(), run.job(0).attempts), ("skipped", 1));
}

#[test]
fn a_cancel_waits_for_the_agent_takes_a_true_result_and_then_cleans_up() {
    let mut run = started(json!([
        { "name": "a", "retry": { "retries": 5 } },
        { "name": "b" },
        { "name": "c", "needs": ["b"], "trigger": "all_done" },
        { "name": "tidy", "finally": true },
    ]));
    run.begin(0, at(0).now);
    run.begin(1, at(0).now);
    run.cancel("asked to", false, at(1));
    assert_eq!(states(&run), "cancelling cancelling cancelled pending");
    run.finish(0, failure(1), at(2));
    run.finish(1, Outcome::Succeeded, at(2));
    assert_eq!(
        (states(&run).as_str(), run.progress().state),
        ("failed succeeded cancelled queued", RunState::Cancelling)
    );
    attempt(&mut run, "tidy", Outcome::Succeeded, 3);
    assert_eq!(run.progress().state, RunState::Cancelled);
}

#[test]
fn a_run_that_never_reached_an_agent_has_nothing_to_clean_up() {
    let mut run = started(json!([{ "name": "a" }, { "name": "tidy", "finally": true }]));
    run.cancel("asked to", false, at(1));
    assert_eq!(run.progress().state, RunState::Cancelled);
}

#[test]
fn a_group_ends_with_its_members_and_a_rerun_keeps_those_that_succeeded() {
    let mut run = started(json!([
        { "name": "g", "is_group": true },
        { "name": "g:a", "member_of": "g" },
        { "name": "g:b", "member_of": "g", "needs": ["g:a"] },
        { "name": "after", "needs": ["g"] },
    ]));
    attempt(&mut run, "g:a", Outcome::Succeeded, 0);
    attempt(&mut run, "g:b", failure(1), 0);
    assert_eq!(states(&run), "failed succeeded failed upstream_failed");
    rerun(&mut run);
    assert_eq!(states(&run), "running succeeded queued pending");
}

#[test]
fn finish_running_lets_started_jobs_end_and_starts_no_other() {
    let jobs =
        json!([{ "name": "a" }, { "name": "b" }, { "name": "c", "needs": ["b"] }, { "name": "d" }]);
    let mut run = queued(json!({ "after_failure": "finish_running", "jobs": jobs }), &[]);
    run.start(at(0));
    run.begin(1, at(0).now);
    attempt(&mut run, "a", failure(1), 0);
    assert_eq!(states(&run), "failed running cancelled cancelled");
    run.finish(1, Outcome::Succeeded, at(1));
    assert_eq!(run.progress().state, RunState::Failed);
}

#[test]
fn cancel_all_stops_running_jobs_and_then_cleans_up() {
    let jobs = json!([{ "name": "a" }, { "name": "b" }, { "name": "c" }, { "name": "tidy", "finally": true }]);
    let mut run =
        queued(json!({ "after_failure": "cancel_all", "result": "leaves", "jobs": jobs }), &[]);
    run.start(at(0));
    run.begin(1, at(0).now);
    attempt(&mut run, "a", failure(1), 0);
    assert_eq!(states(&run), "failed cancelling cancelled pending");
    assert!(run.take_effects().contains(&Effect::Stop(1)));
    run.finish(1, Outcome::Cancelled { reason: "stopped".into() }, at(1));
    attempt(&mut run, "tidy", Outcome::Succeeded, 1);
    assert_eq!(run.progress().state, RunState::Failed);
}

#[test]
fn by_leaves_a_last_job_hides_a_failure_unless_its_own_would_be_handled() {
    for (last, result) in [("fails_run", RunState::Succeeded), ("handled", RunState::Failed)] {
        let jobs = json!([
            { "name": "a" },
            { "name": "b", "needs": ["a"] },
            { "name": "last", "needs": ["b"], "trigger": "all_done", "failure": last },
        ]);
        let mut run = queued(json!({ "result": "leaves", "jobs": jobs }), &[]);
        run.start(at(0));
        attempt(&mut run, "a", failure(1), 0);
        attempt(&mut run, "last", Outcome::Succeeded, 0);
        assert_eq!(run.progress().state, result);
    }
}

#[test]
fn an_end_job_cancels_the_rest_when_it_is_reached_and_gives_the_result() {
    let jobs = json!([
        { "name": "a" },
        { "name": "slow" },
        { "name": "kill", "needs": ["a"], "trigger": "one_failed", "ends_run": "failed" },
        { "name": "end", "needs": ["a", "slow"], "is_group": true, "ends_run": "succeeded" },
    ]);
    let mut run = queued(json!({ "result": "end_jobs", "jobs": jobs }), &[]);
    run.start(at(0));
    run.begin(1, at(0).now);
    attempt(&mut run, "a", failure(1), 0);
    assert_eq!(states(&run), "failed cancelling queued upstream_failed");
    run.finish(1, Outcome::Cancelled { reason: "stopped".into() }, at(1));
    run.begin(2, at(1).now);
    run.set_outputs(2, [("message".to_owned(), "no input".into())].into_iter().collect());
    run.finish(2, Outcome::Succeeded, at(1));
    assert_eq!(run.progress().state, RunState::Failed);
    assert_eq!(run.progress().reason.as_deref(), Some("it ended at `kill`: no input"));

    rerun(&mut run);
    attempt(&mut run, "a", Outcome::Succeeded, 100);
    attempt(&mut run, "slow", Outcome::Succeeded, 100);
    assert_eq!(states(&run), "succeeded succeeded skipped succeeded");
    assert_eq!(run.progress().state, RunState::Succeeded);
}

#[test]
fn a_run_that_must_reach_an_end_job_fails_if_it_does_not() {
    let jobs = json!([{ "name": "end", "when": "false", "ends_run": "succeeded" }]);
    let mut run = queued(json!({ "result": "end_jobs", "jobs": jobs }), &[]);
    run.start(at(0));
    assert_eq!(run.progress().state, RunState::Failed);
}

#[test]
fn chosen_jobs_run_in_order_without_those_between_them() {
    let jobs =
        json!([{ "name": "a" }, { "name": "b", "needs": ["a"] }, { "name": "c", "needs": ["b"] }]);
    let mut run = queued(json!({ "jobs": jobs }), &[0, 2]);
    run.start(at(0));
    assert_eq!(states(&run), "queued pending pending");
    attempt(&mut run, "a", Outcome::Succeeded, 0);
    assert_eq!(states(&run), "succeeded skipped queued");
}

#[test]
fn a_failure_runs_down_a_very_long_chain_without_recursion() {
    let job = |index: usize| json!({ "name": index.to_string(), "needs": Vec::from_iter(index.checked_sub(1).map(|before| before.to_string())) });
    let mut run = started((0..50_000).map(job).collect());
    attempt(&mut run, "0", failure(1), 0);
    assert_eq!(run.progress().counts[&JobState::UpstreamFailed], 49_999);
}

fn with_outputs(run: &mut Run, name: &str, outputs: Value) {
    let job = run.find(name).unwrap();
    run.begin(job, at(0).now);
    run.set_outputs(job, serde_json::from_value(outputs).unwrap());
    run.finish(job, Outcome::Succeeded, at(0));
}

#[test]
fn items_fail_alone_are_rerun_alone_and_give_their_outputs_as_lists() {
    let mut run = started(json!([
        { "name": "list" },
        { "name": "pull", "needs": ["list"], "for_each": "{{ jobs.list.outputs.tables | from_json }}" },
        { "name": "load", "needs": ["pull"] },
    ]));
    with_outputs(&mut run, "list", json!({ "tables": r#"["orders", "客户"]"# }));
    attempt(&mut run, "pull[orders]", failure(1), 0);
    with_outputs(&mut run, "pull[客户]", json!({ "rows": 7 }));
    assert_eq!(states(&run), "succeeded failed upstream_failed failed succeeded");
    rerun(&mut run);
    assert_eq!(states(&run), "succeeded running pending queued succeeded");
    assert_eq!(run.context(3, &NO_VARS).item, Some(json!("orders")));
    with_outputs(&mut run, "pull[orders]", json!({ "rows": 3, "late": true }));
    assert_eq!(json!(run.job(1).outputs), json!({ "rows": [3, 7], "late": [true, null] }));

    attempt(&mut run, "load", Outcome::Succeeded, 0);
    run.rerun(&run.to_redo(&[0]), at(0));
    run.start(at(0));
    with_outputs(&mut run, "list", json!({ "tables": r#"["refunds", "orders"]"# }));
    assert_eq!(states(&run), "succeeded running pending queued skipped queued");
    assert_eq!((run.name(5), run.job(3).attempts), ("pull[refunds]", 2));
}

#[test]
fn a_list_that_is_empty_skips_and_one_that_is_too_long_or_no_list_fails() {
    let too_long = Vec::from_iter(0..=millrace_flow::model::MAX_ITEMS);
    let run = started(json!([
        { "name": "none", "for_each": [] },
        { "name": "many", "for_each": too_long },
        { "name": "text", "for_each": "{{ ds }}" },
        { "name": "twins", "for_each": ["a", "a"] },
    ]));
    assert_eq!(states(&run), "skipped failed failed running queued queued");
    assert_mentions(&run.why(1).unwrap(), "10001 items, and the most is 10000");
    assert_eq!(run.name(5), "twins[1]");
}

#[test]
fn a_failed_branch_is_rerun_or_marked_while_another_still_runs() {
    let mut run =
        started(json!([{ "name": "slow" }, { "name": "a" }, { "name": "b", "needs": ["a"] }]));
    run.begin(0, at(0).now);
    attempt(&mut run, "a", failure(1), 0);
    assert_mentions(&run.check(&run.to_redo(&[0])).unwrap_err(), "`slow` would have to run again");
    run.rerun(&run.to_redo(&[1]), at(1));
    assert_eq!(states(&run), "running queued pending");
    attempt(&mut run, "a", failure(1), 1);
    run.mark(1, JobState::Succeeded, "loaded by hand".into(), at(2)).unwrap();
    assert_eq!(states(&run), "running succeeded queued");
    assert!(run.mark(0, JobState::Failed, String::new(), at(2)).is_err());
}

#[test]
fn a_job_that_a_newer_version_adds_is_not_decided_before_the_rerun_begins() {
    let mut old = started(json!([{ "name": "a" }]));
    attempt(&mut old, "a", Outcome::Succeeded, 0);
    let newer = queued(json!({ "jobs": [{ "name": "a" }, { "name": "b", "when": "true" }] }), &[]);
    let (graph, facts) = (newer.graph().clone(), old.facts().clone());
    let mut run = Run::restore(graph, facts, old.progress().clone(), [(0, old.job(0).clone())]);
    run.rerun(&run.to_redo(&[]), at(1));
    run.carry_on(at(1));
    assert_eq!(states(&run), "succeeded pending");
}

#[test]
fn text_that_is_set_becomes_json_only_where_that_is_plain() {
    let with = json!({ "count": 1, "body": "text", "args": ["a"], "conf": { "a.b": 1 } });
    let flow: Flow =
        serde_json::from_value(json!({ "jobs": [{ "name": "j", "with": with }] })).unwrap();
    for (key, text, pointer, expected) in [
        ("count", "4", "/count", json!(4)),
        ("count", "{{ params.n }}", "/count", json!("{{ params.n }}")),
        ("body", "[1]", "/body", json!("[1]")),
        ("args", "[1]", "/args", json!([1])),
        ("conf.a.b", "2", "/conf/a.b", json!(2)),
        ("new", "1.10", "/new", json!("1.10")),
        ("new", "false", "/new", json!(false)),
    ] {
        let mut flow = flow.clone();
        millrace_flow::revise::set(&mut flow, &format!("j.with.{key}"), &json!(text)).unwrap();
        assert_eq!(json!(flow.jobs[0].with).pointer(pointer), Some(&expected), "{key}={text}");
    }
}

#[test]
fn time_in_the_queue_is_limited_but_not_while_paused() {
    let mut run =
        started(json!([{ "name": "a", "queue_timeout": "60s", "retry": { "retries": 3 } }]));
    run.pause().unwrap();
    run.wake(0, at(60));
    run.resume(at(100));
    run.wake(0, at(159));
    assert_eq!(states(&run), "queued");
    run.wake(0, at(160));
    assert_eq!((run.progress().state, run.job(0).attempts), (RunState::Failed, 0));
}

#[test]
fn costly_conditions_are_decided_over_several_events() {
    let costly = format!("'{}' == ''", "x".repeat(100_000));
    let mut run =
        started((0..30).map(|job| json!({ "name": job.to_string(), "when": costly })).collect());
    let mut events = 1;
    while run.take_effects().contains(&Effect::CarryOn) {
        run.carry_on(at(0));
        events += 1;
    }
    assert!(events > 2, "{events}");
    assert_eq!(run.progress().counts, [(JobState::Skipped, 30)].into());
}

#[test]
fn a_null_item_reaches_its_agent_as_an_item() {
    let run = started(json!([{ "name": "a", "for_each": [null] }]));
    let sent: millrace_flow::context::Context =
        serde_json::from_value(json!(run.context(1, &NO_VARS))).unwrap();
    assert_eq!(sent.item, Some(Value::Null));
}
