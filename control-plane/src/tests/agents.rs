//! The sync call under lost, repeated and late messages, restarts and silence.

use millrace_flow::JobState;
use millrace_protocol::agent::Ending;
use serde_json::{Value, json};

use super::rig::{LOST_AFTER, Rig, report};

on_each_database!(
    a_lost_reply_is_offered_again_to_that_agent_only_even_after_a_restart,
    a_repeated_result_counts_once_and_a_late_call_is_refused,
    a_runs_files_tie_it_to_one_agent_but_sandboxed_jobs_go_anywhere,
    a_silent_agents_job_is_lost_until_it_returns_but_an_outage_is_not_silence,
    a_superseded_attempt_is_stopped_and_its_result_ignored,
    a_copied_folder_is_refused_and_never_gets_the_originals_job,
    a_reboot_ends_the_attempts_that_left_no_record,
    a_cancel_is_final_only_when_confirmed_or_forced,
    the_limit_on_active_runs_is_neither_passed_nor_left_unused,
    a_server_that_stood_still_blames_no_agent,
    a_late_call_from_before_a_reboot_is_not_another_reboot,
    a_given_up_attempt_is_stopped_however_late_its_agent_lists_it,
    a_given_up_attempt_is_sent_again_only_while_its_team_may_use_the_pool,
    nothing_is_dispatched_for_a_run_that_was_cancelled_before_its_job_was_lost,
);

fn chain(first: Value) -> Value {
    json!({ "pool": "main", "jobs": [first, { "name": "b", "type": "command", "needs": ["a"] }] })
}

fn plain_chain() -> Value {
    chain(json!({ "name": "a", "type": "command" }))
}

async fn a_lost_reply_is_offered_again_to_that_agent_only_even_after_a_restart(mut rig: Rig) {
    rig.deploy(plain_chain(), false).await;
    let (mut first, mut second) = (rig.agent("first", 1).await, rig.agent("second", 1).await);
    rig.start().await;
    let offered = rig.try_sync(&mut first).await.unwrap().start[0].id;
    rig.restart_after(1).await;
    assert_eq!(rig.sync(&mut second, &[]).await, []);
    first.request.after_failure = true;
    assert_eq!(rig.sync(&mut first, &[]).await, [offered]);
    assert!(rig.job(1, 0).row.placement.timeline[0].what.contains("never reached agent `first`"));
    assert_eq!(rig.sync(&mut first, &[]).await, []);
}

async fn a_repeated_result_counts_once_and_a_late_call_is_refused(mut rig: Rig) {
    rig.deploy(plain_chain(), false).await;
    let (mut agent, run) = (rig.agent("one", 4).await, rig.start().await);
    let a = rig.sync(&mut agent, &[]).await;
    let b = rig.sync(&mut agent, &a).await;
    assert_eq!(b.len(), 1, "the successor rides on the reply to the report");
    assert_eq!(rig.sync(&mut agent, &a).await, []);
    assert_eq!(rig.job(run, 1).row.job.attempts, 1);
    agent.request.sequence -= 2;
    assert_eq!(rig.try_sync(&mut agent).await.unwrap_err().status, 409);
}

async fn a_runs_files_tie_it_to_one_agent_but_sandboxed_jobs_go_anywhere(mut rig: Rig) {
    let jobs = json!([{ "name": "a", "type": "command" }, { "name": "b", "type": "command" }, { "name": "c", "type": "echo", "priority": 1 }]);
    rig.deploy(json!({ "pool": "main", "jobs": jobs }), false).await;
    let (mut first, mut second, run) =
        (rig.agent("first", 1).await, rig.agent("second", 8).await, rig.start().await);
    let c = rig.sync(&mut first, &[]).await;
    let a = rig.sync(&mut first, &c).await;
    assert_eq!((c[0].job, a[0].job), (2, 0));
    rig.restart_after(0).await;
    assert_eq!(rig.sync(&mut second, &[]).await, []);
    assert!(rig.job(run, 1).why.unwrap().contains("agent `first`"));
    rig.start().await;
    assert_eq!(rig.sync(&mut second, &[]).await.len(), 3);
    assert_eq!(rig.sync(&mut first, &a).await[0].job, 1);
}

async fn a_silent_agents_job_is_lost_until_it_returns_but_an_outage_is_not_silence(mut rig: Rig) {
    rig.deploy(plain_chain(), false).await;
    let (mut agent, run) = (rig.agent("one", 1).await, rig.start().await);
    let a = rig.sync(&mut agent, &[]).await;
    rig.restart_after(100 * LOST_AFTER).await;
    rig.wait(LOST_AFTER - 1).await;
    assert_eq!(rig.job(run, 0).row.job.state, JobState::Running);
    rig.wait(1).await;
    assert_eq!(
        (rig.job(run, 0).row.job.state, rig.job(run, 1).row.job.state),
        (JobState::Lost, JobState::Pending)
    );
    assert_eq!(rig.sync(&mut agent, &[]).await, []);
    assert_eq!(rig.job(run, 0).row.job.state, JobState::Running);
    let b = rig.sync(&mut agent, &a).await;
    rig.sync(&mut agent, &b).await;
    assert_eq!(rig.run_states().await, ["succeeded"]);
}

async fn a_superseded_attempt_is_stopped_and_its_result_ignored(mut rig: Rig) {
    rig.deploy(chain(json!({ "name": "a", "type": "command", "on_lost": "retry" })), false).await;
    let (mut frozen, mut other, run) =
        (rig.agent("frozen", 1).await, rig.agent("other", 1).await, rig.start().await);
    let first = rig.sync(&mut frozen, &[]).await;
    rig.wait(LOST_AFTER).await;
    assert_eq!(rig.sync(&mut other, &[]).await[0].attempt, 2);
    rig.restart_after(0).await;
    assert_eq!(rig.try_sync(&mut frozen).await.unwrap().cancel, first);
    rig.sync(&mut frozen, &first).await;
    assert_eq!(rig.job(run, 0).row.job.state, JobState::Running);
}

async fn a_copied_folder_is_refused_and_never_gets_the_originals_job(mut rig: Rig) {
    rig.deploy(plain_chain(), false).await;
    let (mut original, mut copy, run) =
        (rig.agent("one", 1).await, rig.agent("one", 1).await, rig.start().await);
    copy.request.session.folder = "elsewhere".into();
    let a = rig.sync(&mut original, &[]).await;
    assert_eq!(rig.try_sync(&mut copy).await.unwrap_err().status, 409);
    rig.wait(LOST_AFTER).await;
    assert_eq!(rig.sync(&mut copy, &[]).await, []);
    copy.request.session.number += 1;
    assert_eq!(rig.sync(&mut copy, &[]).await, []);
    assert_eq!(rig.job(run, 0).row.job.state, JobState::Lost);
    rig.wait(LOST_AFTER).await;
    rig.sync(&mut original, &a).await;
    assert_eq!(rig.job(run, 0).row.job.state, JobState::Succeeded);
}

async fn a_reboot_ends_the_attempts_that_left_no_record(mut rig: Rig) {
    let job = |name| json!({ "name": name, "type": "command", "retry": { "retries": 1 } });
    rig.deploy(json!({ "pool": "main", "jobs": [job("recorded"), job("vanished")] }), false).await;
    let mut agent = rig.agent("one", 2).await;
    rig.start().await;
    let before = rig.sync(&mut agent, &[]).await;
    rig.wait(LOST_AFTER).await;
    agent.request.session.boot = "second boot".into();
    (agent.request.held, agent.request.recovered) = (Vec::new(), vec![before[0]]);
    let after = rig.sync(&mut agent, &[]).await;
    assert_eq!((after[0], after[1].job, after[1].attempt), (before[0], 1, 2));
}

async fn a_cancel_is_final_only_when_confirmed_or_forced(mut rig: Rig) {
    rig.deploy(plain_chain(), false).await;
    let (mut agent, confirmed, forced) =
        (rig.agent("one", 2).await, rig.start().await, rig.start().await);
    let held = rig.sync(&mut agent, &[]).await;
    rig.cancel(confirmed, false).await;
    rig.restart_after(0).await;
    assert_eq!(rig.try_sync(&mut agent).await.unwrap().cancel, held[..1]);
    assert_eq!(rig.run_states().await, ["cancelling", "running"]);
    agent.request.results = vec![report(agent.request.held.remove(0), Ending::Cancelled)];
    rig.try_sync(&mut agent).await.unwrap();

    rig.wait(2 * LOST_AFTER).await;
    rig.cancel(forced, false).await;
    assert!(rig.job(forced, 0).why.unwrap().contains("--force"));
    rig.cancel(forced, true).await;
    assert_eq!(rig.run_states().await, ["cancelled", "cancelled"]);
    assert_eq!(rig.try_sync(&mut agent).await.unwrap().cancel, held[1..]);
}

async fn the_limit_on_active_runs_is_neither_passed_nor_left_unused(mut rig: Rig) {
    rig.deploy(
        json!({ "pool": "main", "max_active_runs": 2, "jobs": [{ "name": "a", "type": "echo" }] }),
        false,
    )
    .await;
    for _ in 0..5 {
        rig.start().await;
    }
    rig.cancel(4, false).await;
    rig.restart_after(0).await;
    assert_eq!(rig.run_states().await, ["running", "running", "queued", "cancelled", "queued"]);
    rig.cancel(1, false).await;
    assert_eq!(rig.run_states().await, ["cancelled", "running", "running", "cancelled", "queued"]);
}

async fn a_server_that_stood_still_blames_no_agent(mut rig: Rig) {
    rig.deploy(plain_chain(), false).await;
    let (mut agent, run) = (rig.agent("one", 1).await, rig.start().await);
    rig.sync(&mut agent, &[]).await;
    for standstill in [LOST_AFTER - 1, 10 * LOST_AFTER] {
        rig.now += jiff::SignedDuration::from_secs(standstill);
        rig.wait(LOST_AFTER - 1).await;
        assert_eq!(rig.job(run, 0).row.job.state, JobState::Running);
        rig.sync(&mut agent, &[]).await;
    }
}

async fn a_late_call_from_before_a_reboot_is_not_another_reboot(mut rig: Rig) {
    rig.deploy(plain_chain(), false).await;
    let (mut before, mut after) = (rig.agent("one", 1).await, rig.agent("one", 1).await);
    (after.request.session.boot, after.request.session.number) = ("second boot".into(), 2);
    let run = rig.start().await;
    rig.sync(&mut after, &[]).await;
    rig.wait(LOST_AFTER).await;
    assert_eq!(rig.try_sync(&mut before).await.unwrap_err().status, 409);
    assert_eq!(rig.job(run, 0).row.job.state, JobState::Lost);
}

async fn a_given_up_attempt_is_stopped_however_late_its_agent_lists_it(mut rig: Rig) {
    rig.deploy(chain(json!({ "name": "a", "type": "command", "on_lost": "fail" })), false).await;
    let mut agent = rig.agent("one", 1).await;
    rig.start().await;
    let given_up = rig.sync(&mut agent, &[]).await;
    rig.wait(LOST_AFTER).await;
    agent.request.held.clear();
    rig.sync(&mut agent, &[]).await;
    agent.request.session.number += 1;
    agent.request.recovered = given_up.clone();
    let reply = rig.try_sync(&mut agent).await.unwrap();
    assert_eq!([reply.cancel, reply.unknown], [given_up.clone(), given_up]);
}

async fn a_given_up_attempt_is_sent_again_only_while_its_team_may_use_the_pool(mut rig: Rig) {
    let (mut agent, owner) = (rig.agent("one", 1).await, rig.scope.clone());
    rig.become_guest("guest").await;
    let job = json!({ "name": "a", "type": "echo", "on_lost": "fail" });
    rig.deploy(json!({ "pool": "dw/main", "jobs": [job] }), false).await;
    rig.start().await;
    let given_up = rig.sync(&mut agent, &[]).await;
    rig.wait(LOST_AFTER).await;
    rig.restart_after(0).await;
    assert_eq!(rig.run_states().await, ["failed"]);
    agent.request.session.number += 1;
    (agent.request.held, agent.request.recovered) = (Vec::new(), given_up.clone());
    let reply = rig.try_sync(&mut agent).await.unwrap();
    assert_eq!([&vec![reply.start[0].id], &reply.cancel], [&given_up; 2]);

    rig.turn(|scheduler| scheduler.grant_pool(&owner, "main", "guest", false)).await.unwrap();
    let reply = rig.try_sync(&mut agent).await.unwrap();
    assert_eq!((reply.start.len(), reply.cancel), (0, given_up));
}

async fn nothing_is_dispatched_for_a_run_that_was_cancelled_before_its_job_was_lost(mut rig: Rig) {
    rig.deploy(chain(json!({ "name": "a", "type": "echo", "on_lost": "retry" })), false).await;
    let (mut dead, mut other, run) =
        (rig.agent("dead", 1).await, rig.agent("other", 1).await, rig.start().await);
    rig.sync(&mut dead, &[]).await;
    rig.cancel(run, false).await;
    rig.wait(2 * LOST_AFTER).await;
    assert_eq!(rig.sync(&mut other, &[]).await, []);
    assert_eq!(rig.run_states().await, ["cancelling"]);
}
