//! A backfill runs each cell once, in order, and behind all other work.

use std::sync::Arc;

use millrace_flow::graph::Graph;
use millrace_flow::{Flow, RunKind};
use millrace_protocol::agent::{AssignmentId, Ending, Report};
use millrace_protocol::api::{self, BackfillAction, BackfillState, NewBackfill};
use serde_json::{Value, json};

use super::rig::{FakeAgent, Rig};
use crate::backfill::{self, Plan};
use crate::error::Result;
use crate::records::VersionRecord;
use crate::scheduler::{Deployment, Project, RunRequest};

on_each_database!(
    a_diamond_runs_each_cell_once_through_a_restart_at_every_step,
    a_long_backfill_makes_a_schedule_wait_only_for_the_run_in_hand,
    dependants_that_wait_do_not_take_every_place,
    a_failed_cell_holds_only_its_dependants_until_a_retry,
    a_cell_never_runs_beside_a_live_run_of_its_date,
    pausing_starts_nothing_and_cancelling_stops_what_runs,
    waits_match_hours_to_days_and_follow_their_bounds,
    each_schedule_has_its_own_cells_in_date_order_for_depends_on_past,
);

fn after(flows: &[&str]) -> Value {
    let causes = flows
        .iter()
        .map(|flow| json!({ "flow": { "flow": flow, "state": "succeeded", "params": {} } }));
    json!({ "start_on": Vec::from_iter(causes) })
}

fn on(cron: &str) -> Value {
    json!({ "name": cron, "cron": cron, "timezone": "UTC" })
}

/// Deploys the project `p`. A flow has one job unless it says otherwise.
pub async fn deploy(rig: &mut Rig, flows: Value) {
    let graphs = flows.as_object().unwrap().iter().map(|(name, more)| {
        let mut flow =
            json!({ "name": name, "pool": "main", "jobs": [{ "name": "work", "type": "echo" }] });
        flow.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        (name.clone(), Arc::new(Graph::new(serde_json::from_value::<Flow>(flow).unwrap()).unwrap()))
    });
    let flows = std::collections::BTreeMap::from_iter(graphs);
    let definitions =
        flows.values().map(|graph| serde_json::to_string(graph.flow()).unwrap()).collect();
    let project = api::Project {
        name: "p".into(),
        version: 1,
        digest: "digest".into(),
        flows: flows.keys().cloned().collect(),
        deployed_by: "tester".into(),
        deployed_at: rig.now,
    };
    let record = VersionRecord { team: "dw".into(), project_id: 1, project, plugins: Vec::new() };
    let (scope, deployment) = (
        rig.scope.clone(),
        Deployment { project: Arc::new(Project { record, flows }), definitions },
    );
    rig.turn(|scheduler| scheduler.deploy(&scope, &deployment, false)).await;
}

/// Of the flow `a` and its dependants, from the first of June.
async fn plan(rig: &mut Rig, end: &str, more: Value) -> Result<Plan> {
    let mut request = json!({ "project": "p", "flow": "a", "start": "2026-06-01", "end": end, "downstream": true });
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let (scope, request) =
        (rig.scope.clone(), serde_json::from_value::<NewBackfill>(request).unwrap());
    let sources = rig.turn(|scheduler| scheduler.backfill_sources(&scope, &request)).await?;
    backfill::plan(&rig.store, &scope, sources, request, rig.now).await
}

async fn start(rig: &mut Rig, end: &str, more: Value) {
    let (scope, plan) = (rig.scope.clone(), plan(rig, end, more).await.unwrap());
    rig.turn(|scheduler| scheduler.start_backfill(&scope, &plan, None)).await;
}

async fn stored(rig: &Rig) -> Plan {
    rig.store.with_cells(rig.store.backfill(&rig.scope, 1).await.unwrap().unwrap()).await.unwrap()
}

async fn steer(rig: &mut Rig, action: BackfillAction) -> Result<BackfillState> {
    let (scope, ended) =
        (rig.scope.clone(), Some(stored(rig).await).filter(|it| it.record.state.is_final()));
    Ok(rig
        .turn(|scheduler| scheduler.steer_backfill(&scope, 1, action, ended.as_ref()))
        .await?
        .unwrap()
        .state)
}

fn states(plan: &Plan) -> String {
    Vec::from_iter(plan.cells.iter().map(|cell| cell.state.as_str())).join(" ")
}

/// Each as its flow and its day of the month.
async fn names(rig: &Rig, assignments: &[AssignmentId]) -> Vec<String> {
    let runs = rig.runs().await;
    let facts = assignments.iter().map(|id| &runs[id.run as usize - 1].record.facts);
    let mut names =
        Vec::from_iter(facts.map(|it| format!("{}@{}", it.flow, it.logical_date.strftime("%-d"))));
    names.sort();
    names
}

/// Ends all that the agent holds, with a failure for the cell called `failing`.
async fn step(rig: &mut Rig, agent: &mut FakeAgent, failing: &str) -> Vec<String> {
    for id in std::mem::take(&mut agent.request.held) {
        let failed =
            Ending::Failed { reason: "it broke".into(), retryable: false, exit_code: None };
        let ending = if names(rig, &[id]).await == [failing] { failed } else { Ending::Succeeded };
        agent.request.results.push(Report::new(id, ending));
    }
    let started = rig.try_sync(agent).await.unwrap().start;
    agent.request.results.clear();
    agent.request.held = started.iter().map(|assignment| assignment.id).collect();
    names(rig, &agent.request.held).await
}

async fn a_diamond_runs_each_cell_once_through_a_restart_at_every_step(mut rig: Rig) {
    deploy(
        &mut rig,
        json!({ "a": {}, "b1": after(&["a"]), "b2": after(&["a"]), "c": after(&["b1", "b2"]) }),
    )
    .await;
    start(&mut rig, "2026-06-02", json!({})).await;
    let mut agent = rig.agent("one", 10).await;
    for expected in ["a@1 a@2", "b1@1 b1@2 b2@1 b2@2", "c@1 c@2", ""] {
        rig.restart_after(1).await;
        assert_eq!(step(&mut rig, &mut agent, "").await.join(" "), expected);
    }
    assert_eq!(stored(&rig).await.record.state, BackfillState::Succeeded);
    assert_eq!(
        Vec::from_iter(rig.runs().await.iter().map(|run| run.record.facts.kind)),
        [RunKind::Backfill; 8]
    );
}

async fn a_long_backfill_makes_a_schedule_wait_only_for_the_run_in_hand(mut rig: Rig) {
    let nightly =
        json!({ "schedules": [on("5 0 * * *")], "max_active_runs": 1, "overlap": "skip" });
    deploy(&mut rig, json!({ "a": nightly, "other": { "schedules": [on("5 0 * * *")] } })).await;
    start(&mut rig, "2026-11-27", json!({ "start": "2026-06-01" })).await;
    assert_eq!(stored(&rig).await.cells.len(), 180);
    rig.wait(5 * 60).await;
    assert_eq!(rig.run_states().await, ["running", "queued", "running"]);
    let mut agent = rig.agent("one", 1).await;
    for expected in ["other@1", "a@1", "a@1", "a@2"] {
        assert_eq!(step(&mut rig, &mut agent, "").await, [expected]);
    }
    let kinds = Vec::from_iter(rig.runs().await.iter().map(|run| run.record.facts.kind.as_str()));
    assert_eq!(kinds, ["backfill", "schedule", "schedule", "backfill"]);
}

async fn dependants_that_wait_do_not_take_every_place(mut rig: Rig) {
    let mut held = after(&["a"]);
    held["jobs"] = json!([{ "name": "work", "type": "echo", "limits": ["unset"] }]);
    deploy(&mut rig, json!({ "a": {}, "b": held })).await;
    start(&mut rig, "2026-06-04", json!({ "max_active_runs": 2 })).await;
    let mut agent = rig.agent("one", 10).await;
    for expected in ["a@1 a@2", "a@3", "a@4", ""] {
        assert_eq!(step(&mut rig, &mut agent, "").await.join(" "), expected);
    }
}

async fn a_failed_cell_holds_only_its_dependants_until_a_retry(mut rig: Rig) {
    deploy(&mut rig, json!({ "a": {}, "b": after(&["a"]) })).await;
    start(&mut rig, "2026-06-02", json!({})).await;
    let mut agent = rig.agent("one", 10).await;
    for expected in ["a@1 a@2", "b@2", ""] {
        assert_eq!(step(&mut rig, &mut agent, "a@1").await.join(" "), expected);
    }
    let ended = stored(&rig).await;
    assert_eq!(
        (ended.record.state, &*states(&ended)),
        (BackfillState::Failed, "failed succeeded upstream_failed succeeded")
    );
    for (only, expected) in [
        ("missing", "skipped skipped pending skipped skipped pending"),
        ("failed", "pending skipped pending pending skipped pending"),
    ] {
        assert_eq!(
            states(&plan(&mut rig, "2026-06-03", json!({ "only": only })).await.unwrap()),
            expected
        );
    }
    assert_eq!(steer(&mut rig, BackfillAction::Retry).await.unwrap(), BackfillState::Running);
    for expected in ["a@1", "b@1", ""] {
        rig.restart_after(1).await;
        assert_eq!(step(&mut rig, &mut agent, "").await.join(" "), expected);
    }
    assert_eq!(stored(&rig).await.record.state, BackfillState::Succeeded);
    assert!(
        steer(&mut rig, BackfillAction::Retry).await.unwrap_err().detail.contains("no failed cell")
    );
}

async fn a_cell_never_runs_beside_a_live_run_of_its_date(mut rig: Rig) {
    deploy(&mut rig, json!({ "a": {} })).await;
    let scope = rig.scope.clone();
    rig.turn(|scheduler| {
        let request =
            RunRequest::new(scheduler.project(&scope, "p")?.clone(), "a", &Default::default())?;
        scheduler.start_run(
            &scope,
            &RunRequest { logical_date: "2026-06-01T15:00Z".parse().ok(), ..request },
            None,
        )
    })
    .await
    .unwrap();
    start(&mut rig, "2026-06-02", json!({})).await;
    let mut agent = rig.agent("one", 10).await;
    for expected in ["a@1 a@2", "a@1", ""] {
        assert_eq!(step(&mut rig, &mut agent, "").await.join(" "), expected);
    }
}

async fn pausing_starts_nothing_and_cancelling_stops_what_runs(mut rig: Rig) {
    deploy(&mut rig, json!({ "a": {} })).await;
    start(&mut rig, "2026-06-03", json!({ "max_active_runs": 1 })).await;
    let mut agent = rig.agent("one", 10).await;
    steer(&mut rig, BackfillAction::Pause).await.unwrap();
    for expected in ["a@1", "", ""] {
        assert_eq!(step(&mut rig, &mut agent, "").await.join(" "), expected);
        rig.restart_after(1).await;
    }
    steer(&mut rig, BackfillAction::Resume).await.unwrap();
    assert_eq!(steer(&mut rig, BackfillAction::Cancel).await.unwrap(), BackfillState::Cancelled);
    assert_eq!(states(&stored(&rig).await), "succeeded cancelled cancelled");
    assert_eq!(rig.run_states().await, ["succeeded", "cancelled"]);
    steer(&mut rig, BackfillAction::Resume).await.unwrap_err();
}

async fn waits_match_hours_to_days_and_follow_their_bounds(mut rig: Rig) {
    let waits = |with: Value| {
        let job =
            json!({ "name": "wait", "type": "wait_flow", "control": "wait_flow", "with": with });
        json!({ "schedules": [on("0 3 * * *")], "period": "day", "jobs": [job] })
    };
    let flows = json!({
        "a": { "schedules": [on("0 * * * *")], "period": "hour" },
        "daily": waits(json!({ "flow": "a" })),
        "rolling": waits(json!({ "flow": "daily", "from": "{{ ds | add('-2d') }}" })),
    });
    deploy(&mut rig, flows).await;
    let Plan { cells, .. } = plan(&mut rig, "2026-06-02", json!({})).await.unwrap();
    let later = Vec::from_iter(
        cells[48..]
            .iter()
            .map(|cell| format!("{} {}", cell.date.strftime("%-d"), cell.needs.len())),
    );
    assert_eq!(later, ["1 24", "2 24", "1 1", "2 2", "3 2", "4 1"]);
    assert_eq!(
        plan(&mut rig, "2026-06-02", json!({ "downstream": false })).await.unwrap().cells.len(),
        48
    );
}

async fn each_schedule_has_its_own_cells_in_date_order_for_depends_on_past(mut rig: Rig) {
    let schedules = ["eu", "us"].map(|it| json!({ "name": it, "cron": "0 2 * * *", "timezone": "UTC", "params": { "region": it } }));
    let jobs = json!([{ "name": "work", "type": "echo", "depends_on_past": true }]);
    deploy(&mut rig, json!({ "a": { "schedules": schedules, "open_params": true, "jobs": jobs } }))
        .await;
    start(&mut rig, "2026-06-03", json!({ "params": { "mode": "full" } })).await;
    let started = Vec::from_iter(rig.runs().await.into_iter().map(|run| {
        let facts = &run.record.facts;
        json!([facts.logical_date, facts.params["region"], facts.params["mode"]])
    }));
    assert_eq!(started, ["eu", "us"].map(|region| json!(["2026-06-01T02:00:00Z", region, "full"])));
}
