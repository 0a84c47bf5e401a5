//! Each tick makes exactly one run, or is covered by a record of why not.

use serde_json::{Value, json};

use super::rig::{Rig, everything};

on_each_database!(
    ticks_during_an_outage_follow_the_catchup_policy,
    ticks_that_are_caught_up_queue_whatever_overlap_says,
    runs_of_one_schedule_queue_behind_each_other,
    a_pause_is_recorded_makes_no_burst_and_outlasts_a_deploy,
    a_deploy_keeps_a_schedules_place_and_can_end_or_remove_it,
    a_tick_with_no_pool_says_so,
    the_next_tick_that_is_shown_is_none_that_a_wrong_clock_has_settled,
    thousands_of_schedules_due_at_once_are_late_but_never_absent,
);

const MINUTE: i64 = 60;

fn every_minute(more: Value) -> Value {
    let mut schedule = json!({ "name": "default", "cron": "* * * * *", "timezone": "UTC" });
    schedule.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({ "pool": "main", "schedules": [schedule], "jobs": [{ "name": "a", "type": "echo" }] })
}

fn minute_of(tick: jiff::Timestamp) -> i64 {
    tick.as_second() / MINUTE % (24 * 60)
}

async fn fired(rig: &Rig) -> Vec<i64> {
    rig.runs().await.iter().map(|run| minute_of(run.record.facts.logical_date)).collect()
}

async fn missed(rig: &Rig) -> Vec<(i64, i64)> {
    let ranges = rig.store.missed_ticks(&rig.scope, 1, everything()).await.unwrap().unwrap();
    for range in &ranges {
        assert_eq!(
            range.count.map(i64::from),
            Some(minute_of(range.last) - minute_of(range.first) + 1)
        );
    }
    ranges.iter().rev().map(|range| (minute_of(range.first), minute_of(range.last))).collect()
}

async fn ticks_during_an_outage_follow_the_catchup_policy(mut rig: Rig) {
    for catchup in ["latest", "none", "all"] {
        rig.deploy(every_minute(json!({ "catchup": catchup })), false).await;
        rig.restart_after(3 * MINUTE).await;
        rig.restart_after(0).await;
        rig.wait(MINUTE).await;
    }
    assert_eq!(fired(&rig).await, [3, 4, 8, 9, 10, 11, 12]);
    assert_eq!(missed(&rig).await, [(1, 2), (5, 7)]);
}

async fn ticks_that_are_caught_up_queue_whatever_overlap_says(mut rig: Rig) {
    let mut flow = every_minute(json!({ "catchup": "all" }));
    flow["overlap"] = "skip".into();
    rig.deploy(flow, false).await;
    rig.restart_after(3 * MINUTE).await;
    rig.wait(MINUTE).await;
    assert_eq!(rig.run_states().await, ["running", "queued", "queued"]);
    assert_eq!((fired(&rig).await, missed(&rig).await), (vec![1, 2, 3], vec![(4, 4)]));
}

async fn runs_of_one_schedule_queue_behind_each_other(mut rig: Rig) {
    rig.deploy(every_minute(json!({})), false).await;
    rig.wait(3 * MINUTE).await;
    rig.start().await;
    assert_eq!(rig.run_states().await, ["running", "queued", "queued", "running"]);
    let mut agent = rig.agent("one", 1).await;
    let first = rig.sync(&mut agent, &[]).await;
    rig.sync(&mut agent, &first).await;
    assert_eq!(rig.run_states().await, ["succeeded", "running", "queued", "running"]);
}

async fn a_pause_is_recorded_makes_no_burst_and_outlasts_a_deploy(mut rig: Rig) {
    let (flow, scope) = (every_minute(json!({ "catchup": "all" })), rig.scope.clone());
    rig.deploy(flow.clone(), true).await;
    rig.wait(2 * MINUTE).await;
    rig.deploy(flow.clone(), false).await;
    rig.wait(MINUTE).await;
    rig.turn(|scheduler| scheduler.pause_schedule(&scope, 1, true)).await.unwrap();
    rig.deploy(flow, false).await;
    rig.restart_after(600 * MINUTE).await;
    rig.turn(|scheduler| scheduler.pause_schedule(&scope, 1, false)).await.unwrap();
    rig.wait(MINUTE).await;
    assert_eq!((fired(&rig).await, missed(&rig).await), (vec![3, 604], vec![(1, 2), (4, 603)]));
}

async fn a_deploy_keeps_a_schedules_place_and_can_end_or_remove_it(mut rig: Rig) {
    for bounds in
        [json!({}), json!({ "start": "2027-01-01T00:04:00Z", "end": "2027-01-01T00:05:00Z" })]
    {
        rig.deploy(every_minute(bounds), false).await;
        rig.wait(2 * MINUTE).await;
    }
    rig.wait(5 * MINUTE).await;
    rig.deploy(every_minute(json!({})), false).await;
    rig.wait(MINUTE).await;
    rig.deploy(json!({ "pool": "main", "jobs": [{ "name": "a", "type": "echo" }] }), false).await;
    rig.restart_after(5 * MINUTE).await;
    assert_eq!((fired(&rig).await, missed(&rig).await), (vec![1, 2, 4, 5, 10], vec![]));
}

async fn a_tick_with_no_pool_says_so(mut rig: Rig) {
    let mut flow = every_minute(json!({}));
    flow["pool"] = Value::Null;
    rig.deploy(flow, false).await;
    rig.wait(MINUTE).await;
    let ranges = rig.store.missed_ticks(&rig.scope, 1, everything()).await.unwrap().unwrap();
    assert!(ranges[0].reason.contains("no pool"), "{ranges:?}");
    assert!(fired(&rig).await.is_empty());
}

async fn the_next_tick_that_is_shown_is_none_that_a_wrong_clock_has_settled(mut rig: Rig) {
    rig.deploy(every_minute(json!({ "catchup": "none" })), false).await;
    rig.now = "2200-01-01T00:00:30Z".parse().unwrap();
    rig.restart_after(0).await;
    let scope = rig.scope.clone();
    let record = rig.turn(|scheduler| scheduler.own_schedule(&scope, 1).cloned()).await.unwrap();
    let shown = crate::api::views::schedule(&scope, record, None);
    assert_eq!(shown.next, "2200-01-01T00:01:00Z".parse().ok());
}

async fn thousands_of_schedules_due_at_once_are_late_but_never_absent(mut rig: Rig) {
    let schedule = |name: u32| json!({ "name": name.to_string(), "cron": "1 0 * * *", "timezone": "UTC", "catchup": "none" });
    let schedules: Vec<_> = (0..4000).map(schedule).collect();
    rig.deploy(json!({ "pool": "main", "schedules": schedules, "jobs": [{ "name": "a", "type": "echo" }] }), false).await;
    // The writer gets to them ten minutes late, and needs several turns.
    rig.now += jiff::SignedDuration::from_mins(10);
    rig.wait(0).await;
    assert_eq!(fired(&rig).await, [1; 4000]);
}
