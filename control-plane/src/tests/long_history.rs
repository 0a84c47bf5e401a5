//! Lists of runs and of audit entries find the right ones, and do no more work as history grows.

use jiff::Timestamp;
use millrace_flow::RunState;
use millrace_flow::links::FlowId;
use millrace_protocol::api::AuditFilter;
use serde_json::json;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};

use super::rig::{Rig, everything};
use crate::audit::search::Search;
use crate::auth::Scope;
use crate::records::ProjectRecord;
use crate::store::effort::steps_of;
use crate::store::{Batch, Event, RunFilter, StoredRun, Window};

const HOUR: i64 = 3600 * 1000;
/// The first runs are of other projects, flows and states than all that follow them.
const EARLY: i64 = 300;

on_each_database!(
    every_filter_finds_what_a_search_of_all_runs_finds,
    a_flows_total_follows_new_and_removed_runs,
    an_old_audit_entry_is_on_the_first_page_of_its_actor_its_kind_and_the_refusals,
);

/// The project, flow, state and logical date of a run of the history.
fn made_up(id: i64) -> (&'static str, &'static str, RunState, i64) {
    let (project, flow) = match id % 4 {
        0 if id <= EARLY => ("old", "f"),
        1 if id <= EARLY => ("p", "retired"),
        2 => ("q", "broken"),
        _ => ("p", "f"),
    };
    let fails = if id <= EARLY { id % 3 == 0 } else { flow == "broken" };
    let state = if fails { RunState::Failed } else { RunState::Succeeded };
    // Run 1,999 is a backfill.
    (project, flow, state, if id == 1999 { 50 } else { id } * HOUR)
}

/// Copies one real run, which stays the first.
async fn add_history(rig: &mut Rig, ids: impl Iterator<Item = i64>) {
    if rig.store.run(&rig.scope, 1).await.unwrap().is_none() {
        let flow = json!({ "pool": "main", "jobs": [{ "name": "a", "type": "echo" }] });
        rig.deploy(flow, false).await;
        rig.start().await;
        rig.cancel(1, false).await;
    }
    let model = rig.store.run(&rig.scope, 1).await.unwrap().unwrap();
    let mut batch = Batch::default();
    for project in ["old", "q"] {
        batch.add_project("dw", project, &ProjectRecord::new(rig.now, "tester"));
    }
    for id in ids {
        let (project, flow, state, date) = made_up(id);
        let mut run = model.clone();
        let facts = std::sync::Arc::make_mut(&mut std::sync::Arc::make_mut(&mut run.record).facts);
        (facts.id, facts.project, facts.flow) = (id, project.into(), flow.into());
        facts.logical_date = Timestamp::from_millisecond(date).unwrap();
        run.status.progress.state = state;
        batch.put_run(&run.record, state);
        batch.put_progress(&run);
    }
    rig.store.commit(batch).await.unwrap();
}

fn filters() -> Vec<RunFilter<'static>> {
    let places = [
        (None, None),
        (Some("old"), None),
        (Some("p"), None),
        (None, Some("retired")),
        (None, Some("f")),
        (Some("p"), Some("f")),
        (Some("q"), Some("broken")),
    ];
    let states = [None, Some(RunState::Succeeded), Some(RunState::Failed), Some(RunState::Running)];
    let dates = [(None, None), (None, Some(90)), (Some(40), Some(700)), (Some(1_000_000), None)];
    let mut filters = Vec::new();
    for (project, flow) in places {
        for state in states {
            filters.extend(dates.map(|(start, end)| {
                let [start, end] = [start, end].map(|hour| hour.map(|hour: i64| hour * HOUR));
                RunFilter { project, flow, state, start, end, stale: None }
            }));
        }
    }
    filters
}

fn ids(runs: &[StoredRun]) -> Vec<i64> {
    runs.iter().map(StoredRun::id).collect()
}

async fn every_filter_finds_what_a_search_of_all_runs_finds(mut rig: Rig) {
    add_history(&mut rig, 2..=1000).await;
    // What was learnt of the dates by now must not hide later runs.
    let dated = RunFilter { end: Some(HOUR), ..RunFilter::default() };
    rig.store.runs(&rig.scope, dated, everything()).await.unwrap();
    add_history(&mut rig, 1001..=2100).await;
    let all = rig.store.runs(&rig.scope, RunFilter::default(), everything()).await.unwrap();
    assert_eq!(ids(&all), Vec::from_iter((1..=2100).rev()));
    for scope in [rig.scope.clone(), Scope::for_test_of("dw", &["old", "q"])] {
        for filter in filters() {
            let matches = |run: &&StoredRun| {
                let (facts, state) = (&run.record.facts, run.status.progress.state);
                let dates = filter.start.unwrap_or(i64::MIN)..=filter.end.unwrap_or(i64::MAX);
                scope.reaches(&facts.project)
                    && filter.project.is_none_or(|it| it == facts.project)
                    && filter.flow.is_none_or(|it| it == facts.flow)
                    && filter.state.is_none_or(|it| it == state)
                    && dates.contains(&facts.logical_date.as_millisecond())
            };
            let expected = Vec::from_iter(all.iter().filter(matches).map(StoredRun::id).take(10));
            let page = async |after| {
                ids(&rig.store.runs(&scope, filter, Window { after, limit: 5 }).await.unwrap())
            };
            let mut found = page(None).await;
            found.extend(page(found.last().copied()).await);
            assert_eq!(found, expected, "{filter:?}");
        }
    }
}

async fn a_flows_total_follows_new_and_removed_runs(mut rig: Rig) {
    let total = async |rig: &Rig| {
        let window = Window { after: None, limit: 1 };
        rig.store.history(&rig.scope, ("q", "broken"), 0, window).await.unwrap().1
    };
    add_history(&mut rig, 2..=1000).await;
    assert_eq!([total(&rig).await, total(&rig).await], [250, 250]);
    add_history(&mut rig, 1001..=1040).await;
    assert_eq!(total(&rig).await, 260);
    // As another leader may have done.
    let mut other = AnyConnection::connect(&rig.url).await.unwrap();
    other.execute(AssertSqlSafe("DELETE FROM runs WHERE id <= 100")).await.unwrap();
    rig.store.reconnect().await.unwrap();
    assert_eq!(total(&rig).await, 235);
}

async fn an_old_audit_entry_is_on_the_first_page_of_its_actor_its_kind_and_the_refusals(rig: Rig) {
    // Longer than an entry of a PostgreSQL index may be.
    let actor = millrace_protocol::random_hex(4000);
    let mut batch = Batch::default();
    batch.audit(rig.now, Event::new("dw", &actor, "secret.set", "key").refused_because("no"));
    // More than a search reads for one page.
    for _ in 0..51_000 {
        batch.audit(rig.now, Event::new("dw", "portal", "run.start", "run"));
    }
    rig.store.commit(batch).await.unwrap();
    for filter in [
        AuditFilter { actor: Some(actor), ..AuditFilter::default() },
        AuditFilter { action: Some("secret".into()), ..AuditFilter::default() },
        AuditFilter { refused: Some(true), ..AuditFilter::default() },
    ] {
        let (search, window) = (Search::new(filter).unwrap(), Window { after: None, limit: 20 });
        let (found, next) = search.page(&rig.store, &rig.scope, window).await.unwrap();
        assert_eq!((Vec::from_iter(found.iter().map(|it| &*it.target)), next), (vec!["key"], None));
    }
}

/// Of each read, once what is remembered is up to date.
async fn efforts(rig: &Rig, file: &std::path::Path) -> Vec<(String, i64)> {
    let (store, limited) = (&rig.store, Scope::for_test_of("dw", &["old"]));
    let (page, mut efforts) = (|| Window { after: None, limit: 20 }, Vec::new());
    macro_rules! measure {
        ($name:expr, $read:expr) => {
            $read.await.unwrap();
            efforts.push(($name.to_string(), steps_of(file, $read).await));
        };
    }
    for filter in filters() {
        measure!(format!("{filter:?}"), store.runs(&rig.scope, filter, page()));
    }
    let (broken, early) = (FlowId::new("dw", "q", "broken"), Timestamp::UNIX_EPOCH);
    let day = early..early + jiff::SignedDuration::from_hours(24);
    let flows = [("p", "retired", None), ("p", "f", None), ("q", "broken", Some(day.clone()))];
    measure!("a limited token", store.runs(&limited, RunFilter::default(), page()));
    measure!("history", store.history(&rig.scope, ("p", "f"), 0, page()));
    measure!("last success", store.latest_runs(&broken, Some(RunState::Succeeded), 7));
    measure!("by date", store.runs_by_date(&broken, &day, 20));
    measure!("of flows", store.runs_of_flows(&rig.scope, &flows, 10));
    measure!("start-up", store.snapshot());
    efforts
}

#[tokio::test]
async fn no_list_of_runs_does_more_work_when_history_is_four_times_as_long() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("test.db");
    let mut rig = Rig::in_folder(folder).await;
    add_history(&mut rig, 2..=2048).await;
    let short = efforts(&rig, &file).await;
    add_history(&mut rig, 2049..=8192).await;
    let mut pairs = Vec::from_iter(short.into_iter().zip(efforts(&rig, &file).await));
    pairs.retain(|((_, short), (_, long))| *short == 0 || *long > short * 3 / 2);
    assert!(pairs.is_empty(), "{pairs:#?}");
}
