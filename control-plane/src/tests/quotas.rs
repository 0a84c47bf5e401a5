//! Quotas of running jobs and queued runs, and the count of what a team has used.

use millrace_protocol::api::{NewPool, Quotas};
use serde_json::json;

use super::capacity::runs_and_jobs;
use super::placement::listen;
use super::rig::{Rig, everything};

on_each_database!(
    running_jobs_keep_to_the_quota_while_other_teams_pass,
    room_in_the_quota_goes_to_the_most_urgent_job_of_any_pool,
    a_tick_over_the_quota_of_queued_runs_leaves_a_record,
    slot_time_is_counted_by_day_and_outlives_a_restart,
);

async fn set_quotas(rig: &mut Rig, quotas: Quotas) {
    let scope = rig.scope.clone();
    rig.turn(|scheduler| scheduler.set_quotas(&scope, quotas)).await.unwrap();
}

fn running_jobs(most: u32) -> Quotas {
    Quotas { running_jobs: Some(most), ..Quotas::default() }
}

async fn running_jobs_keep_to_the_quota_while_other_teams_pass(mut rig: Rig) {
    let jobs = json!([{ "name": "a", "type": "echo", "for_each": [1, 2, 3, 4, 5] }]);
    let (flow, owner) = (json!({ "pool": "dw/main", "jobs": jobs }), rig.scope.clone());
    rig.deploy(flow.clone(), false).await;
    set_quotas(&mut rig, running_jobs(2)).await;
    let mut agent = rig.agent("one", 20).await;
    rig.start().await;
    let started = rig.sync(&mut agent, &[]).await;
    assert_eq!(started.len(), 2);
    rig.restart_after(0).await;
    assert_eq!(rig.sync(&mut agent, &started[..1]).await.len(), 1);
    assert!(rig.job(1, 5).why.unwrap().contains("quota of 2 running jobs"));

    rig.become_guest("web").await;
    rig.deploy(flow, false).await;
    rig.start().await;
    assert_eq!(rig.sync(&mut agent, &[]).await.len(), 5);
    let mut call = listen(&mut rig, &mut agent).await;
    rig.scope = owner;
    set_quotas(&mut rig, Quotas::default()).await;
    assert_eq!(call.try_recv().unwrap().start.len(), 2);
}

async fn room_in_the_quota_goes_to_the_most_urgent_job_of_any_pool(mut rig: Rig) {
    let (scope, pool) = (rig.scope.clone(), NewPool { name: "other".into(), aliases: Vec::new() });
    rig.turn(|scheduler| scheduler.create_pool(&scope, &pool, "join")).await.unwrap();
    let jobs = json!([
        { "name": "urgent", "type": "echo", "pool": "other", "priority": 9 },
        { "name": "many", "type": "echo", "for_each": [1, 2, 3] },
    ]);
    rig.deploy(json!({ "pool": "main", "jobs": jobs }), false).await;
    set_quotas(&mut rig, running_jobs(1)).await;
    let (mut one, mut two) = (rig.agent("one", 4).await, rig.agent_of("other", "two", 4).await);
    rig.start().await;
    let started = rig.sync(&mut one, &[]).await;
    let mut call = listen(&mut rig, &mut two).await;
    assert_eq!(rig.sync(&mut one, &started).await, []);
    assert_eq!(runs_and_jobs(&[call.try_recv().unwrap().start[0].id]), [(1, 0)]);
}

async fn a_tick_over_the_quota_of_queued_runs_leaves_a_record(mut rig: Rig) {
    let schedule = json!({ "name": "s", "cron": "* * * * *", "timezone": "UTC" });
    let jobs = json!([{ "name": "a", "type": "echo" }]);
    rig.deploy(json!({ "pool": "main", "schedules": [schedule], "jobs": jobs }), false).await;
    set_quotas(&mut rig, Quotas { queued_runs: Some(2), ..Quotas::default() }).await;
    rig.wait(120).await;
    rig.restart_after(0).await;
    rig.wait(60).await;
    assert_eq!(rig.runs().await.len(), 2);
    let missed = rig.store.missed_ticks(&rig.scope, 1, everything()).await.unwrap().unwrap();
    assert_eq!(missed.len(), 1);
    assert!(missed[0].reason.contains("quota of 2 queued runs"), "{missed:?}");

    // One makes room by beginning, and one by being cancelled.
    let mut agent = rig.agent("one", 4).await;
    rig.sync(&mut agent, &[]).await;
    rig.cancel(2, false).await;
    rig.wait(180).await;
    assert_eq!(rig.runs().await.len(), 4);
}

async fn slot_time_is_counted_by_day_and_outlives_a_restart(mut rig: Rig) {
    rig.now = "2027-01-01T23:59:40Z".parse().unwrap();
    let jobs = json!([{ "name": "a", "type": "echo", "for_each": [1, 2] }]);
    rig.deploy(json!({ "pool": "main", "jobs": jobs }), false).await;
    let mut agent = rig.agent("one", 4).await;
    rig.start().await;
    let started = rig.sync(&mut agent, &[]).await;
    rig.wait(35).await;
    rig.sync(&mut agent, &started[..1]).await;
    // A crash loses what is unsaved, and how much that is depends on when other timers fire.
    rig.turn(|scheduler| scheduler.save_usage()).await;
    rig.restart_after(0).await;
    rig.wait(3).await;
    rig.sync(&mut agent, &started[1..]).await;
    rig.wait(20).await;
    rig.turn(|_| ()).await;
    let (start, end) = ("2027-01-01".parse().unwrap(), "2027-01-31".parse().unwrap());
    let expected = json!([
        { "day": "2027-01-01", "pool": "main", "slot_seconds": 40.0, "runs": 1, "jobs": 2 },
        { "day": "2027-01-02", "pool": "main", "slot_seconds": 33.0, "runs": 0, "jobs": 0 },
    ]);
    assert_eq!(json!(rig.store.usage(&rig.scope, start, end).await.unwrap()), expected);
}
