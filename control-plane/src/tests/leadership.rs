//! Two leaders on one database, and a writer whose clock jumps.

use std::cell::Cell;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use millrace_protocol::api::{Role, Team};
use serde_json::json;
use sqlx::{AnyConnection, Connection, Executor};
use tokio::sync::mpsc::unbounded_channel;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::rig::Rig;
use crate::records::TokenRecord;
use crate::store::{Batch, Store};
use crate::writer::{Writer, WriterLoop};

on_each_database!(
    a_former_leader_commits_nothing_even_once_it_leads_again,
    a_token_that_another_leader_revoked_is_refused_at_once,
    a_clock_that_jumps_either_way_repeats_no_tick_and_stops_no_schedule,
);

async fn a_former_leader_commits_nothing_even_once_it_leads_again(rig: Rig) {
    let team = rig.store.team("dw").await.unwrap().unwrap();
    let add_team = |name: &str| {
        let mut batch = Batch::default();
        batch.put_team(&Team { name: name.into(), ..team.clone() });
        batch
    };
    // Without ending the first leader's session, so that only the fence stands in its way.
    let mut other = AnyConnection::connect(&rig.url).await.unwrap();
    other.execute("UPDATE lease SET epoch = epoch + 1, secret = 'other'").await.unwrap();
    let refusal = rig.store.commit(add_team("stale")).await.unwrap_err();
    assert!(refusal.to_string().contains("does not hold the lease"), "{refusal}");
    assert!(rig.store.reconnect().await.is_err());

    let second = Store::open(&rig.url).await.unwrap();
    second.commit(add_team("second")).await.unwrap();
    second.seize_lead().await.unwrap();
    assert!(second.commit(add_team("stale")).await.is_err());
    assert!(second.team("second").await.unwrap().is_some());
    assert!(second.team("stale").await.unwrap().is_none());
}

async fn a_token_that_another_leader_revoked_is_refused_at_once(rig: Rig) {
    let token = TokenRecord::new(&rig.options.keys, Some("dw"), "ci", Role::Admin, None);
    let (mut add, mut revoke) = (Batch::default(), Batch::default());
    add.add_token(&token);
    revoke.remove_token("dw", &token.token.id);
    rig.store.commit(add).await.unwrap();
    let is_accepted = async || rig.store.token(&token.token.id).await.unwrap().is_some();
    assert!(is_accepted().await);
    rig.store.set_lead(None);
    assert!(is_accepted().await);

    Store::open(&rig.url).await.unwrap().commit(revoke).await.unwrap();
    assert!(!is_accepted().await);
    // Requests are let in before the writer has connected.
    rig.store.seize_lead().await.unwrap();
    assert!(!is_accepted().await);
}

#[tokio::test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
async fn a_leader_that_is_frozen_inside_a_transaction_does_not_hold_up_the_next() {
    let rig = Rig::on_postgres().await;
    let mut blocker = AnyConnection::connect(&rig.url).await.unwrap();
    blocker.execute("BEGIN; LOCK TABLE teams IN EXCLUSIVE MODE").await.unwrap();
    let mut batch = Batch::default();
    batch.put_team(&rig.store.team("dw").await.unwrap().unwrap());
    let frozen = tokio::spawn(async move { rig.store.commit(batch).await });
    let stuck = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))";
    while blocker.fetch_optional(stuck).await.unwrap().is_none() {}

    Store::open(&rig.url).await.unwrap();
    assert!(frozen.await.unwrap().is_err());
}

thread_local! {
    /// A test's tasks all run on its own thread.
    static NOW: Cell<Timestamp> = const { Cell::new(Timestamp::UNIX_EPOCH) };
}

async fn a_clock_that_jumps_either_way_repeats_no_tick_and_stops_no_schedule(mut rig: Rig) {
    let schedule =
        json!({ "name": "s", "cron": "* * * * *", "timezone": "UTC", "catchup": "none" });
    let jobs = json!([{ "name": "a", "type": "echo" }]);
    rig.deploy(json!({ "pool": "main", "schedules": [schedule], "jobs": jobs }), false).await;
    let (store, options) = (rig.store.clone(), rig.options.clone());
    let (questions, inquiries) = (unbounded_channel().0, unbounded_channel().0);
    let (writer_loop, writer): (_, Writer) =
        WriterLoop::load(store, Arc::default(), options, questions, inquiries).await.unwrap();
    NOW.set(rig.now);
    let running = writer_loop.with_clock(|| NOW.get()).run(CancellationToken::new());
    let _running = AbortOnDropHandle::new(tokio::spawn(running));
    let runs_after = async |steps: &[i64]| {
        for seconds in steps {
            NOW.set(NOW.get() + SignedDuration::from_secs(*seconds));
            writer.call(|_| Ok(())).await.unwrap();
        }
        rig.runs().await.len()
    };
    // It is half a minute before a tick, which falls in a short break.
    assert_eq!(runs_after(&[0, 20, 20]).await, 1);
    assert_eq!(runs_after(&[-60, 20, 20, 20]).await, 1);
    assert_eq!(runs_after(&[20, 20, 20]).await, 2);
    assert_eq!(runs_after(&[3600]).await, 2);
    assert_eq!(runs_after(&[20, 20, 20]).await, 3);
}
