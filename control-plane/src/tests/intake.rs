//! Draining and holding, and the pools that a project may use.

use millrace_flow::JobState;
use millrace_protocol::api::Intake;
use serde_json::json;

use super::capacity::runs_and_jobs;
use super::rig::Rig;

on_each_database!(
    a_held_pool_starts_nothing_and_spends_no_queue_timeout,
    a_draining_agent_finishes_its_runs_and_takes_no_other,
    a_draining_pool_finishes_its_runs_and_keeps_new_ones_queued,
    a_projects_pool_list_is_checked_again_at_assignment,
);

async fn set_pool(rig: &mut Rig, state: Intake) {
    let scope = rig.scope.clone();
    rig.turn(|scheduler| scheduler.set_pool_intake(&scope, "main", state)).await.unwrap();
}

/// The runs that the agent still has, if it is draining.
async fn set_agent(rig: &mut Rig, name: &str, state: Intake) -> Option<Vec<i64>> {
    let scope = rig.scope.clone();
    let pool =
        rig.turn(|scheduler| scheduler.set_agent_intake(&scope, ("main", name), state)).await;
    pool.unwrap().agents.into_iter().find(|agent| agent.name == name).unwrap().draining
}

async fn deploy_chain(rig: &mut Rig) {
    let jobs = json!([
        { "name": "a", "type": "command" },
        { "name": "b", "type": "echo", "needs": ["a"] },
        { "name": "c", "type": "command", "needs": ["b"] },
    ]);
    rig.deploy(json!({ "pool": "main", "jobs": jobs }), false).await;
}

async fn a_held_pool_starts_nothing_and_spends_no_queue_timeout(mut rig: Rig) {
    let jobs = json!([{ "name": "a", "type": "echo", "queue_timeout": "60s" }]);
    rig.deploy(json!({ "pool": "main", "jobs": jobs }), false).await;
    let mut agent = rig.agent("one", 1).await;
    set_pool(&mut rig, Intake::Held).await;
    rig.start().await;
    rig.start().await;
    rig.wait(100).await;
    rig.restart_after(100).await;
    assert_eq!(rig.sync(&mut agent, &[]).await, []);
    assert!(rig.job(1, 0).why.unwrap().contains("pool `main` is held"));

    set_pool(&mut rig, Intake::Open).await;
    rig.wait(59).await;
    assert_eq!(rig.sync(&mut agent, &[]).await[0].attempt, 1);
    assert_eq!(rig.job(2, 0).row.job.state, JobState::Queued);
    rig.wait(2).await;
    assert_eq!(rig.run_states().await, ["running", "failed"]);
}

async fn a_draining_agent_finishes_its_runs_and_takes_no_other(mut rig: Rig) {
    deploy_chain(&mut rig).await;
    let mut agent = rig.agent("one", 4).await;
    rig.start().await;
    let mut started = rig.sync(&mut agent, &[]).await;
    assert_eq!(set_agent(&mut rig, "one", Intake::Draining).await, Some(vec![1]));
    rig.restart_after(0).await;
    rig.start().await;
    for job in [1, 2] {
        started = rig.sync(&mut agent, &started).await;
        assert_eq!(runs_and_jobs(&started), [(1, job)]);
    }
    assert_eq!(rig.sync(&mut agent, &started).await, []);
    assert!(rig.job(2, 0).why.unwrap().contains("that could take the job is draining"));
    assert_eq!(set_agent(&mut rig, "one", Intake::Draining).await, Some(vec![]));

    let mut call = super::placement::listen(&mut rig, &mut agent).await;
    assert_eq!(set_agent(&mut rig, "one", Intake::Open).await, None);
    assert_eq!(call.try_recv().unwrap().start[0].id.run, 2);
}

async fn a_draining_pool_finishes_its_runs_and_keeps_new_ones_queued(mut rig: Rig) {
    deploy_chain(&mut rig).await;
    let (mut one, mut two) = (rig.agent("one", 4).await, rig.agent("two", 4).await);
    rig.start().await;
    let mut started = rig.sync(&mut one, &[]).await;
    set_pool(&mut rig, Intake::Draining).await;
    rig.start().await;
    while !started.is_empty() {
        assert_eq!(rig.sync(&mut two, &[]).await, []);
        started = rig.sync(&mut one, &started).await;
    }
    assert_eq!(rig.run_states().await, ["succeeded", "running"]);
    assert!(rig.job(2, 0).why.unwrap().contains("pool `main` is draining"));
    set_pool(&mut rig, Intake::Open).await;
    assert_eq!(runs_and_jobs(&rig.sync(&mut two, &[]).await), [(2, 0)]);
}

async fn a_projects_pool_list_is_checked_again_at_assignment(mut rig: Rig) {
    deploy_chain(&mut rig).await;
    let (mut agent, scope) = (rig.agent("one", 4).await, rig.scope.clone());
    rig.start().await;
    rig.turn(|scheduler| scheduler.set_project_pools(&scope, "p", &[])).await.unwrap();
    assert_eq!(rig.sync(&mut agent, &[]).await, []);
    let run = rig.runs().await.remove(0);
    let (_, row) = rig.store.jobs(&run, 0..1).await.unwrap().remove(0);
    assert!(row.job.reason.unwrap().contains("may not use pool `main`"));
}
