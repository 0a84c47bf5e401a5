//! Which agent of a pool gets a job.

use millrace_protocol::agent::SyncReply;
use millrace_protocol::offer::{Load, Offer};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::capacity::{runs_and_jobs, set_limit};
use super::rig::{FakeAgent, Rig};

on_each_database!(
    a_job_that_no_agent_fits_says_so_and_blocks_nothing,
    a_run_takes_its_workspace_to_an_agent_that_fits_all_its_jobs,
    an_agent_serves_only_its_teams_and_hosts_only_those_with_a_user,
    new_runs_go_to_the_least_loaded_agent,
    a_team_has_only_so_many_sets_of_labels_at_once,
);

async fn offering(rig: &mut Rig, name: &str, offer: Value) -> FakeAgent {
    let mut agent = rig.agent(name, 4).await;
    agent.request.offer = Some(serde_json::from_value::<Offer>(offer).unwrap());
    agent
}

/// Leaves a call open, so that the agent counts as connected.
pub async fn listen(rig: &mut Rig, agent: &mut FakeAgent) -> oneshot::Receiver<SyncReply> {
    rig.sync(agent, &[]).await;
    agent.request.sequence += 1;
    rig.turn(|scheduler| scheduler.sync(&agent.id, &agent.request)).await.unwrap()
}

async fn a_job_that_no_agent_fits_says_so_and_blocks_nothing(mut rig: Rig) {
    set_limit(&mut rig, "db", 1).await;
    let job = |name, labels: &[&str]| json!({ "name": name, "type": "echo", "labels": labels, "limits": ["db"] });
    let jobs = [job("first", &[]), job("train", &["gpu"]), job("last", &[])];
    rig.deploy(json!({ "pool": "main", "jobs": jobs }), false).await;
    let mut plain = offering(&mut rig, "plain", json!({ "labels": ["ssd"] })).await;
    rig.start().await;
    let first = rig.sync(&mut plain, &[]).await;
    rig.start().await;
    let mut started = first;
    for expected in [(1, 2), (2, 0), (2, 2)] {
        started = rig.sync(&mut plain, &started).await;
        assert_eq!(runs_and_jobs(&started), [expected]);
    }
    assert_eq!(rig.sync(&mut plain, &started).await, []);
    assert!(rig.job(1, 1).why.unwrap().contains("no agent connected that has the label `gpu`"));
    let mut gpu = offering(&mut rig, "gpu", json!({ "labels": ["gpu", "ssd"] })).await;
    assert_eq!(runs_and_jobs(&rig.sync(&mut gpu, &[]).await), [(1, 1)]);
}

async fn a_run_takes_its_workspace_to_an_agent_that_fits_all_its_jobs(mut rig: Rig) {
    let jobs = json!([
        { "name": "fetch", "type": "command" },
        { "name": "train", "type": "command", "needs": ["fetch"], "labels": ["gpu"] },
    ]);
    rig.deploy(json!({ "pool": "main", "jobs": jobs }), false).await;
    let mut plain = rig.agent("plain", 4).await;
    let mut gpu = offering(&mut rig, "gpu", json!({ "labels": ["gpu"] })).await;
    rig.start().await;
    assert_eq!(rig.sync(&mut plain, &[]).await, []);
    let fetch = rig.sync(&mut gpu, &[]).await;
    gpu.request.offer = None;
    rig.restart_after(0).await;
    assert_eq!(runs_and_jobs(&rig.sync(&mut gpu, &fetch).await), [(1, 1)]);
}

async fn an_agent_serves_only_its_teams_and_hosts_only_those_with_a_user(mut rig: Rig) {
    rig.become_guest("web").await;
    let jobs = json!([{ "name": "a", "type": "command" }, { "name": "b", "type": "echo" }]);
    rig.deploy(json!({ "pool": "dw/main", "jobs": jobs }), false).await;
    let mut private = offering(&mut rig, "private", json!({ "teams": ["dw"] })).await;
    let mut open = rig.agent("open", 4).await;
    let mut mapped = offering(&mut rig, "mapped", json!({ "host_teams": ["web"] })).await;
    rig.start().await;
    assert!(rig.job(1, 0).why.unwrap().contains("only fully sandboxed"));
    assert_eq!(rig.sync(&mut private, &[]).await, []);
    assert!(rig.job(1, 1).why.unwrap().contains("that serves team `web`"));
    assert_eq!(runs_and_jobs(&rig.sync(&mut mapped, &[]).await), [(1, 1)]);

    rig.start().await;
    assert_eq!(runs_and_jobs(&rig.sync(&mut open, &[]).await), [(2, 1)]);
    assert_eq!(runs_and_jobs(&rig.sync(&mut mapped, &[]).await), [(2, 0)]);
}

async fn new_runs_go_to_the_least_loaded_agent(mut rig: Rig) {
    let jobs = json!([{ "name": "a", "type": "command" }]);
    rig.deploy(json!({ "pool": "main", "jobs": jobs }), false).await;
    let mut calls = Vec::new();
    for (name, free_memory, cpu_percent) in [("a", 50, 90), ("b", 90, 10), ("c", 20, 10)] {
        let mut agent = rig.agent(name, 4).await;
        agent.request.load = Load { memory: 100, free_memory, cpu_percent };
        calls.push(listen(&mut rig, &mut agent).await);
    }
    for expected in ["b", "c", "a"] {
        let run = rig.start().await;
        assert_eq!(rig.job(run, 0).row.placement.agent_name.unwrap(), expected);
    }
}

async fn a_team_has_only_so_many_sets_of_labels_at_once(mut rig: Rig) {
    for run in [1, 2] {
        let job = |n| json!({ "name": format!("j{n}"), "type": "echo", "labels": [format!("{run}-{n}")] });
        rig.deploy(json!({ "pool": "main", "jobs": Vec::from_iter((0..257).map(job)) }), false)
            .await;
        rig.start().await;
        let is_refused =
            |job: &usize| rig.job(run, *job).why.unwrap().contains("256 different sets");
        assert_eq!((0..257).filter(is_refused).count(), 1);
        rig.cancel(run, false).await;
    }
}
