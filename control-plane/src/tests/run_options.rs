//! Overlap and deadlines that a request or a schedule asks for.

use millrace_flow::JobState;
use millrace_protocol::agent::AssignmentId;
use serde_json::{Value, json};

use super::rig::Rig;

on_each_database!(
    a_run_stays_as_far_behind_as_it_asked_through_a_restart,
    a_stepped_schedule_gives_its_runs_its_overlap,
    a_deadline_counts_from_the_start_and_cancels_through_a_restart,
);

fn chain() -> Value {
    let job = |name, needs: &[&str]| json!({ "name": name, "type": "echo", "needs": needs });
    json!({ "pool": "main", "jobs": [job("a", &[]), job("b", &["a"]), job("c", &["b"])] })
}

fn places(started: &[AssignmentId]) -> Vec<(i64, u32)> {
    let mut places = Vec::from_iter(started.iter().map(|id| (id.run, id.job)));
    places.sort_unstable();
    places
}

async fn a_run_stays_as_far_behind_as_it_asked_through_a_restart(mut rig: Rig) {
    rig.deploy(chain(), false).await;
    let mut agent = rig.agent("one", 8).await;
    for (overlap, lead) in [("behind_job", 1), ("behind_next_jobs", 2), ("behind_run", 3)] {
        let first = rig.start().await;
        let second = rig.start_with(json!({ "overlap": overlap })).await.unwrap();
        assert_eq!(rig.start_with(json!({ "overlap": "skip" })).await.unwrap_err().status, 409);
        let mut started = rig.sync(&mut agent, &[]).await;
        rig.restart_after(0).await;
        for job in 0..lead {
            assert_eq!(places(&started), [(first, job)], "{overlap}");
            assert!(rig.job(second, 0).why.unwrap().contains(&format!("run {first} to end")));
            started = rig.sync(&mut agent, &started).await;
        }
        assert!(places(&started).contains(&(second, 0)), "{overlap}");
        while !started.is_empty() {
            started = rig.sync(&mut agent, &started).await;
        }
    }
    assert_eq!(rig.run_states().await, ["succeeded"; 6]);
}

async fn a_stepped_schedule_gives_its_runs_its_overlap(mut rig: Rig) {
    rig.deploy(chain(), false).await;
    let new = json!({
        "project": "p", "flow": "f", "every": "7m", "start": "2026-12-31T23:55Z",
        "options": { "overlap": "parallel" },
    });
    let (scope, new) = (rig.scope.clone(), serde_json::from_value(new).unwrap());
    let id = rig.turn(|scheduler| scheduler.create_schedule(&scope, &new)).await.unwrap().id;
    rig.wait(10 * 60).await;
    let change = serde_json::from_value(json!({ "options": { "overlap": "skip" } })).unwrap();
    rig.turn(|scheduler| scheduler.change_schedule(&scope, id, &change)).await.unwrap();
    rig.restart_after(0).await;
    rig.wait(10 * 60).await;
    let runs = rig.runs().await;
    let due = runs.iter().map(|run| run.record.facts.due_at.strftime("%M").to_string());
    assert_eq!(Vec::from_iter(due), ["02", "09"]);
    assert_eq!(rig.run_states().await, ["running"; 2]);
}

async fn a_deadline_counts_from_the_start_and_cancels_through_a_restart(mut rig: Rig) {
    rig.deploy(chain(), false).await;
    let limits = json!([
        { "job": "a", "within": "20s", "cancel": true },
        { "within": "1h", "cancel": true },
    ]);
    let run = rig.start_with(json!({ "deadlines": limits })).await.unwrap();
    rig.wait(600).await;
    let mut agent = rig.agent("one", 1).await;
    rig.sync(&mut agent, &[]).await;
    rig.wait(19).await;
    rig.restart_after(0).await;
    assert_eq!(rig.job(run, 0).row.job.state, JobState::Running);
    rig.wait(1).await;
    assert_eq!(rig.job(run, 0).row.job.state, JobState::Cancelling);
    assert_eq!(rig.run_states().await, ["running"]);
    rig.wait(3000).await;
    assert_eq!(rig.run_states().await, ["cancelling"]);
}
