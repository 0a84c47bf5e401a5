//! The store's own rules, and the writer's answer to a failed commit.

use std::sync::Arc;

use millrace_flow::RunState;
use millrace_protocol::api::NewPool;
use serde_json::json;
use sqlx::{AnyConnection, Connection, Executor};
use tokio_util::sync::CancellationToken;

use super::rig::{Rig, everything};
use crate::auth::Scope;
use crate::records::IdempotencyKey;
use crate::scheduler::Scheduler;
use crate::store::{RunFilter, Store, Window};
use crate::writer::WriterLoop;

on_each_database!(
    many_rows_and_odd_text_come_back_as_they_went_in,
    lists_filter_and_page_within_one_team,
    a_command_that_spoils_a_commit_is_the_only_one_refused,
    a_database_from_a_newer_version_is_refused,
);

async fn many_rows_and_odd_text_come_back_as_they_went_in(mut rig: Rig) {
    let odd = "nul \0, quote ', 中文, $1";
    let jobs: Vec<_> = (0..203)
        .map(|job| json!({ "name": job.to_string(), "type": "echo", "unsupported": odd }))
        .collect();
    rig.deploy(json!({ "pool": "main", "jobs": jobs }), false).await;
    rig.start().await;
    let rows = rig.store.jobs(&rig.runs().await[0], 1..1000).await.unwrap();
    assert_eq!(rows.iter().map(|(job, _)| *job).collect::<Vec<_>>(), Vec::from_iter(1..203));
    assert!(rows.iter().all(|(_, row)| row.job.reason.as_deref() == Some(odd)));
}

async fn lists_filter_and_page_within_one_team(mut rig: Rig) {
    rig.deploy(json!({ "pool": "main", "jobs": [{ "name": "a", "type": "echo" }] }), false).await;
    for _ in 0..5 {
        rig.start().await;
    }
    rig.cancel(3, false).await;
    let ids = async |scope, filter, window| {
        Vec::from_iter(
            rig.store.runs(scope, filter, window).await.unwrap().iter().map(|run| run.id()),
        )
    };
    let running = RunFilter {
        project: Some("p"),
        flow: Some("f"),
        state: Some(RunState::Running),
        ..RunFilter::default()
    };
    assert_eq!(ids(&rig.scope, running, Window { after: Some(5), limit: 2 }).await, [4, 2]);
    assert!(
        ids(&rig.scope, RunFilter { flow: Some("other"), ..running }, everything())
            .await
            .is_empty()
    );
    let stranger = Scope::for_test("web");
    assert!(ids(&stranger, RunFilter::default(), everything()).await.is_empty());
    assert!(rig.store.run(&stranger, 1).await.unwrap().is_none());
}

async fn a_command_that_spoils_a_commit_is_the_only_one_refused(rig: Rig) {
    let (writer_loop, writer) = WriterLoop::load(
        rig.store.clone(),
        Arc::default(),
        rig.options.clone(),
        tokio::sync::mpsc::unbounded_channel().0,
        tokio::sync::mpsc::unbounded_channel().0,
    )
    .await
    .unwrap();
    let create = |name: &str, spoil: fn(&mut Scheduler)| {
        let (scope, pool) = (rig.scope.clone(), NewPool { name: name.into(), aliases: Vec::new() });
        writer.call(move |scheduler| {
            scheduler.create_pool(&scope, &pool, "join").inspect(|()| spoil(scheduler))
        })
    };
    let break_a_constraint = |scheduler: &mut Scheduler| {
        let key = IdempotencyKey { name: "twice".into(), fingerprint: String::new() };
        (1..=2).for_each(|run| scheduler.batch().add_idempotency_key("dw", &key, run));
    };
    // The loop first runs when this task yields, so all four commands share a turn.
    let running = tokio::spawn(writer_loop.run(CancellationToken::new()));
    let (a, b, c, d) = tokio::join!(
        create("a", |_| ()),
        create("b", break_a_constraint),
        create("c", |_| panic!("a bug")),
        create("d", |_| ())
    );
    assert_eq!([a, b, c, d].map(|result| result.is_ok()), [true, false, false, true]);
    let scope = rig.scope.clone();
    let in_memory = writer.call(move |scheduler| Ok(scheduler.pools(&scope))).await.unwrap();
    assert_eq!(Vec::from_iter(in_memory.iter().map(|pool| &pool.name)), ["a", "d", "main"]);
    assert_eq!(rig.store.snapshot().await.unwrap().pools.len(), 3);
    running.abort();
}

async fn a_database_from_a_newer_version_is_refused(rig: Rig) {
    rig.store.close().await;
    let mut connection = AnyConnection::connect(&rig.url).await.unwrap();
    connection.execute("UPDATE _sqlx_migrations SET version = 9999").await.unwrap();
    let refusal = Store::open(&rig.url).await.err().unwrap();
    assert!(refusal.to_string().contains("newer Millrace"), "{refusal:#}");
}
