//! Teams that share a pool divide it by slot time.

use std::collections::BTreeMap;

use millrace_protocol::agent::AssignmentId;
use serde_json::json;

use super::rig::{FakeAgent, Rig};
use crate::auth::Scope;

on_each_database!(
    long_jobs_and_short_jobs_get_the_same_slot_time,
    a_team_that_was_idle_does_not_take_the_whole_pool,
    a_single_job_goes_next_even_for_the_team_that_used_the_most,
);

/// Starts a run of `count` jobs for the team that the rig acts as.
async fn flood(rig: &mut Rig, count: usize) -> i64 {
    let job = json!({ "name": "a", "type": "echo", "for_each": Vec::from_iter(0..count) });
    rig.deploy(json!({ "pool": "dw/main", "jobs": [job] }), false).await;
    rig.start().await
}

/// An agent on which the jobs of each run take a fixed number of minutes.
struct Host {
    agent: FakeAgent,
    minutes_left: BTreeMap<AssignmentId, u32>,
}

impl Host {
    /// The slot minutes of runs 1 and 2.
    async fn work(&mut self, rig: &mut Rig, minutes: u32, lengths: [u32; 2]) -> [u32; 2] {
        let mut used = [0, 0];
        for _ in 0..minutes {
            let ended = self.minutes_left.extract_if(.., |_, left| *left == 0);
            let ended: Vec<_> = ended.map(|(id, _)| id).collect();
            for id in rig.sync(&mut self.agent, &ended).await {
                self.minutes_left.insert(id, lengths[id.run as usize - 1]);
            }
            for (id, left) in &mut self.minutes_left {
                *left -= 1;
                used[id.run as usize - 1] += 1;
            }
            rig.now += jiff::SignedDuration::from_secs(59);
        }
        used
    }
}

async fn host(rig: &mut Rig, slots: u32) -> Host {
    Host { agent: rig.agent("one", slots).await, minutes_left: BTreeMap::new() }
}

#[tokio::test]
async fn a_hundred_thousand_queued_jobs_delay_another_team_by_one_slot_at_most() {
    let mut rig = Rig::on_sqlite().await;
    let mut agent = rig.agent("one", 4).await;
    flood(&mut rig, 10_000).await;
    for _ in 1..10 {
        rig.start().await;
    }
    let started = rig.sync(&mut agent, &[]).await;
    let queued = |run: &crate::store::StoredRun| {
        run.status.progress.counts[&millrace_flow::JobState::Queued] as usize
    };
    assert_eq!(rig.runs().await.iter().map(queued).sum::<usize>() + started.len(), 100_000);
    rig.become_guest("web").await;
    let single = flood(&mut rig, 1).await;
    let next = rig.sync(&mut agent, &started[..1]).await;
    assert_eq!(Vec::from_iter(next.iter().map(|id| id.run)), [single]);
}

async fn long_jobs_and_short_jobs_get_the_same_slot_time(mut rig: Rig) {
    // With one slot, counting running jobs could not tell the teams apart.
    let mut host = host(&mut rig, 1).await;
    flood(&mut rig, 200).await;
    rig.become_guest("web").await;
    flood(&mut rig, 200).await;
    let [long, short] = host.work(&mut rig, 200, [10, 1]).await;
    assert!(long.abs_diff(short) <= 20, "{long} and {short} minutes");
}

async fn a_team_that_was_idle_does_not_take_the_whole_pool(mut rig: Rig) {
    let mut host = host(&mut rig, 4).await;
    flood(&mut rig, 1000).await;
    rig.become_guest("web").await;
    host.work(&mut rig, 120, [5, 5]).await;
    flood(&mut rig, 1000).await;
    let [veteran, _] = host.work(&mut rig, 20, [5, 5]).await;
    assert!(veteran >= 15, "it had {veteran} of the first 80 minutes");
    host.work(&mut rig, 80, [5, 5]).await;
    assert_eq!(host.work(&mut rig, 20, [5, 5]).await, [40, 40]);
}

async fn a_single_job_goes_next_even_for_the_team_that_used_the_most(mut rig: Rig) {
    let mut host = host(&mut rig, 1).await;
    flood(&mut rig, 1).await;
    rig.become_guest("web").await;
    flood(&mut rig, 100).await;
    assert_eq!(host.work(&mut rig, 62, [60, 1]).await, [60, 2]);
    rig.scope = Scope::for_test("dw");
    let single = rig.start().await;
    let ended = Vec::from_iter(host.minutes_left.into_keys());
    assert_eq!(rig.sync(&mut host.agent, &ended).await[0].run, single);
}
