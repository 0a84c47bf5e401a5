//! Limits and priorities: a job that is held up never holds up one that could run.

use millrace_protocol::agent::AssignmentId;
use serde_json::{Value, json};

use super::rig::Rig;
use crate::records::Setting;

on_each_database!(
    a_named_limit_holds_across_runs_and_a_restart_while_other_jobs_pass,
    a_limit_that_is_not_set_says_so_and_lets_jobs_go_once_it_is,
    a_deploy_that_raises_max_active_runs_lets_queued_runs_begin,
    a_freed_place_goes_to_the_highest_priority,
    items_and_runs_keep_to_their_max_parallel,
    a_full_pool_of_urgent_jobs_leaves_another_pool_free,
    cancelling_runs_under_a_limit_never_leaves_more_or_fewer_running,
    jobs_queued_when_their_flow_is_replaced_or_deleted_run_as_they_were,
);

pub async fn set_limit(rig: &mut Rig, name: &str, size: u32) {
    let scope = rig.scope.clone();
    rig.turn(|scheduler| scheduler.put_setting(&scope, name, Setting::Limit(size))).await;
}

fn flow(jobs: Value) -> Value {
    json!({ "pool": "main", "jobs": jobs })
}

pub fn runs_and_jobs(started: &[AssignmentId]) -> Vec<(i64, u32)> {
    started.iter().map(|id| (id.run, id.job)).collect()
}

async fn a_named_limit_holds_across_runs_and_a_restart_while_other_jobs_pass(mut rig: Rig) {
    set_limit(&mut rig, "mysql", 1).await;
    let jobs = json!([{ "name": "a", "type": "echo", "limits": ["mysql"] }, { "name": "b", "type": "echo" }]);
    rig.deploy(flow(jobs), false).await;
    let (mut agent, _, second) = (rig.agent("one", 8).await, rig.start().await, rig.start().await);
    let started = rig.sync(&mut agent, &[]).await;
    assert_eq!(runs_and_jobs(&started), [(1, 0), (1, 1), (2, 1)]);
    rig.restart_after(0).await;
    assert_eq!(rig.sync(&mut agent, &started[1..]).await, []);
    assert!(
        rig.job(second, 0)
            .why
            .unwrap()
            .contains("`mysql`, which allows 1 at once; in use by run 1")
    );
    assert_eq!(runs_and_jobs(&rig.sync(&mut agent, &started[..1]).await), [(2, 0)]);
}

async fn a_limit_that_is_not_set_says_so_and_lets_jobs_go_once_it_is(mut rig: Rig) {
    rig.deploy(flow(json!([{ "name": "a", "type": "echo", "limits": ["mysql"] }])), false).await;
    let mut agent = rig.agent("one", 8).await;
    for _ in 0..4 {
        rig.start().await;
    }
    assert_eq!(rig.sync(&mut agent, &[]).await, []);
    assert!(rig.job(1, 0).why.unwrap().contains("millrace limit set mysql"));
    set_limit(&mut rig, "mysql", 2).await;
    rig.cancel(1, false).await;
    assert_eq!(runs_and_jobs(&rig.sync(&mut agent, &[]).await), [(2, 0), (3, 0)]);
}

async fn a_deploy_that_raises_max_active_runs_lets_queued_runs_begin(mut rig: Rig) {
    let mut flow = flow(json!([{ "name": "a", "type": "echo" }]));
    flow["max_active_runs"] = 1.into();
    rig.deploy(flow.clone(), false).await;
    for _ in 0..3 {
        rig.start().await;
    }
    assert_eq!(rig.run_states().await, ["running", "queued", "queued"]);
    flow["max_active_runs"] = 2.into();
    rig.deploy(flow, false).await;
    assert_eq!(rig.run_states().await, ["running", "running", "queued"]);
}

async fn a_freed_place_goes_to_the_highest_priority(mut rig: Rig) {
    set_limit(&mut rig, "mysql", 1).await;
    let job = |name, priority| json!({ "name": name, "type": "echo", "limits": ["mysql"], "priority": priority });
    rig.deploy(flow(json!([job("low", -1), job("high", 5)])), false).await;
    let mut agent = rig.agent("one", 8).await;
    rig.start().await;
    rig.start().await;
    let (mut order, mut started) = (Vec::new(), Vec::new());
    for _ in 0..4 {
        started = rig.sync(&mut agent, &started).await;
        order.extend(runs_and_jobs(&started));
    }
    assert_eq!(order, [(1, 1), (2, 1), (1, 0), (2, 0)]);
}

async fn items_and_runs_keep_to_their_max_parallel(mut rig: Rig) {
    let job = |name, most: Option<u32>| json!({ "name": name, "type": "echo", "for_each": [1, 2, 3, 4], "max_parallel": most });
    rig.deploy(
        json!({ "pool": "main", "max_parallel": 3, "jobs": [job("a", Some(1)), job("b", None)] }),
        false,
    )
    .await;
    let mut agent = rig.agent("one", 8).await;
    rig.start().await;
    let started = rig.sync(&mut agent, &[]).await;
    assert_eq!(runs_and_jobs(&started), [(1, 2), (1, 6), (1, 7)]);
    assert_eq!(runs_and_jobs(&rig.sync(&mut agent, &started[1..2]).await), [(1, 8)]);
}

async fn a_full_pool_of_urgent_jobs_leaves_another_pool_free(mut rig: Rig) {
    let (scope, full) = (
        rig.scope.clone(),
        millrace_protocol::api::NewPool { name: "full".into(), aliases: Vec::new() },
    );
    rig.turn(|scheduler| scheduler.create_pool(&scope, &full, "other")).await.unwrap();
    let job = |name, pool, priority, count| json!({ "name": name, "type": "echo", "pool": pool, "priority": priority, "for_each": Vec::from_iter(0..count) });
    rig.deploy(flow(json!([job("urgent", "full", 9, 1000), job("humble", "main", 0, 100)])), false)
        .await;
    let mut agent = rig.agent("one", 100).await;
    rig.start().await;
    assert_eq!(rig.sync(&mut agent, &[]).await.len(), 100);
}

async fn cancelling_runs_under_a_limit_never_leaves_more_or_fewer_running(mut rig: Rig) {
    let mut flow = flow(json!([{ "name": "a", "type": "echo" }]));
    flow["max_active_runs"] = 2.into();
    rig.deploy(flow, false).await;
    let (mut agent, scope) = (rig.agent("one", 8).await, rig.scope.clone());
    for _ in 0..7 {
        rig.start().await;
    }
    rig.sync(&mut agent, &[]).await;
    for (cancelled, running) in [(&[1][..], [2, 3]), (&[4], [2, 3]), (&[2, 3], [5, 6])] {
        let how = millrace_protocol::api::Cancel { force: false, job: None };
        rig.turn(|scheduler| {
            cancelled.iter().for_each(|&run| drop(scheduler.cancel_run(&scope, run, &how).unwrap()))
        })
        .await;
        assert_eq!(rig.sync(&mut agent, &[]).await, [], "a run that is stopping keeps its place");
        let stopped = agent.request.held.iter().filter(|id| cancelled.contains(&id.run));
        let stopped: Vec<_> = stopped.copied().collect();
        rig.sync(&mut agent, &stopped).await;
        assert_eq!(Vec::from_iter(agent.request.held.iter().map(|id| id.run)), running);
    }
}

async fn jobs_queued_when_their_flow_is_replaced_or_deleted_run_as_they_were(mut rig: Rig) {
    set_limit(&mut rig, "mysql", 1).await;
    let scope = rig.scope.clone();
    for name in ["old", "new"] {
        let job = json!({ "name": name, "type": "echo", "limits": ["mysql"], "with": { name: 1 } });
        rig.deploy(flow(json!([job])), false).await;
        rig.start().await;
    }
    rig.turn(|scheduler| scheduler.remove_project(&scope, "p")).await.unwrap();
    rig.restart_after(0).await;
    let mut agent = rig.agent("one", 1).await;
    for name in ["old", "new"] {
        let assignment = rig.try_sync(&mut agent).await.unwrap().start.remove(0);
        assert!(assignment.with.contains_key(name));
        rig.sync(&mut agent, &[assignment.id]).await;
        agent.request.held.clear();
    }
    assert_eq!(rig.run_states().await, ["succeeded", "succeeded"]);
    let in_use = rig.turn(|it| (it.limits(&scope)[0].used, it.pools(&scope)[0].busy)).await;
    assert_eq!(in_use, (0, 0));
}
