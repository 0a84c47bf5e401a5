//! Real servers and agents under random faults. The jobs keep their own ledger, and the verdict
//! holds Millrace's records against it.
//!
//! `MILLRACE_CHAOS_FAULTS`, `MILLRACE_CHAOS_JOBS` and `MILLRACE_CHAOS_SEED` set the size and the
//! order of the faults. Where each one lands is left to the machine's timing.

mod cluster;
mod faults;
mod ledger;
mod users;
mod verdict;

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use self::cluster::{AGENTS, Cluster, SLOTS};
use self::faults::Faults;
use self::ledger::Ledger;
use self::users::{USERS, Users};
use crate::harness::{Api, Database, GIVE_UP_AFTER, Site, until};

#[test]
fn nothing_is_lost_or_doubled_on_sqlite() {
    run(Database::sqlite(), 1);
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn nothing_is_lost_or_doubled_on_postgres() {
    run(Database::postgres(), 3);
}

fn setting(name: &str, default: usize) -> usize {
    let name = format!("MILLRACE_CHAOS_{name}");
    std::env::var(&name).map_or(default, |text| text.parse().expect(&name))
}

fn deploy(team: &Api) {
    let job = |needs: &[&str], word: &str| {
        json!({
            "run": ["sh", "job.sh", word], "needs": needs, "limits": ["slots"],
            "retries": 9, "retry_delay": "10ms",
        })
    };
    let work = |needs| job(needs, "{{ params.ticket }}");
    let work = json!({
        "pool": "main",
        "params": { "ticket": { "type": "integer" } },
        "max_active_runs": USERS,
        "jobs": {
            "first": work(&[]),
            "talk": work(&["first"]),
            "flaky": work(&["first"]),
            "brief": work(&["first"]),
            "last": work(&["talk", "flaky", "brief"]),
        },
    });
    let tick = json!({
        "pool": "main",
        "schedule": { "cron": "* * * * * ?", "catchup": "all" },
        "max_active_runs": USERS,
        "jobs": { "tick": job(&[], "{{ ts }}") },
    });
    let fill = json!({
        "pool": "main", "max_active_runs": AGENTS * SLOTS, "jobs": { "fill": job(&[], "-") },
    });
    team.put("/limits/slots", json!({ "size": AGENTS * SLOTS })).ok();
    team.upload(&[
        ("job.sh", include_str!("job.sh")),
        ("work.flow.yaml", &work.to_string()),
        ("tick.flow.yaml", &tick.to_string()),
        ("fill.flow.yaml", &fill.to_string()),
    ])
    .ok();
}

fn run(database: Database, servers: usize) {
    let (size, jobs, seed) = (setting("FAULTS", 40), setting("JOBS", 400), setting("SEED", 1));
    println!("chaos: {size} faults over {jobs} jobs, MILLRACE_CHAOS_SEED={seed}");
    let (site, began) = (Site::new(), Instant::now());
    let mut ledger = Ledger::new(&site);
    let (mut cluster, team) = Cluster::start(&site, &database, servers);
    deploy(&team);
    let deployed_at = Timestamp::now();
    let users = Users::new(cluster.urls(), &team.token, site.path("ledger"));
    let mut faults = Faults::new(seed as u64);

    let acknowledged = thread::scope(|scope| {
        let _leave = users.leave_on_drop();
        let at_work: Vec<_> = (0..USERS)
            .map(|user| {
                let users = &users;
                scope.spawn(move || users.work(user))
            })
            .collect();
        let mut moved_at = Instant::now();
        while !at_work.iter().all(|user| user.is_finished()) {
            if ledger.read_on() {
                moved_at = Instant::now();
            }
            assert!(moved_at.elapsed() < GIVE_UP_AFTER, "work has stopped: {:#?}", users.waiting());
            // Faults keep pace with the work, so that none is spent on an idle installation.
            if faults.count() < size && faults.count() * jobs < ledger.jobs_started() * size {
                faults.strike(&mut cluster, &users, &ledger);
            }
            let is_enough = faults.count() == size && ledger.jobs_started() >= jobs;
            users.has_enough.store(is_enough, Ordering::Relaxed);
            cluster.tend();
            thread::sleep(Duration::from_millis(5));
        }
        at_work.into_iter().flat_map(|user| user.join().unwrap()).collect::<Vec<_>>()
    });
    until("every fault to be over", || cluster.tend());

    let (calm_at, took) = (Timestamp::now(), began.elapsed());
    until("the schedule to catch up", || {
        ledger.read_on();
        ledger.ticks().last().is_some_and(|tick| *tick >= calm_at)
    });
    let schedule = &users.get("/schedules").ok()["items"][0]["id"];
    users.post(&format!("/schedules/{schedule}/pause"), "pause", &Value::Null).ok();
    until("every run to end", || {
        let live = |state| users.get(&format!("/runs?state={state}")).items().len();
        live("queued") + live("running") == 0
    });
    ledger.read_on();
    let figures = verdict::judge(&ledger, &acknowledged, &users, faults.supervisors_killed());
    verdict::judge_ticks(&ledger, deployed_at);
    nothing_has_leaked(cluster, &site, &users, &mut ledger);
    println!("chaos: {figures} in {took:.0?}; nothing lost, doubled or leaked\nchaos: {faults}");
}

/// Every slot, and the whole of the limit, can be used at once. Then nothing is left behind.
fn nothing_has_leaked(cluster: Cluster, site: &Site, users: &Users, ledger: &mut Ledger) {
    let start =
        |slot| users.post("/projects/shop/flows/fill/runs", &format!("fill-{slot}"), &json!({}));
    let runs: Vec<_> = (0..AGENTS * SLOTS).map(|slot| start(slot).ok()["id"].clone()).collect();
    until("every slot to be filled", || {
        ledger.read_on();
        ledger.attempts.keys().filter(|(_, job, _)| job == "fill").count() == runs.len()
    });
    site.open_gate();
    for run in runs {
        until("the slots to empty", || {
            users.get(&format!("/runs/{run}?wait=5s")).ok()["state"] == "succeeded"
        });
    }
    until("the agents to delete their records", || cluster.records_kept() == 0);
    drop(cluster);
    until("supervisors and jobs to be gone", || site.processes().is_empty());
}
