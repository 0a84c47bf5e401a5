//! Holds what Millrace says against what the jobs wrote. The ledger itself has already refused a
//! second start, a second live copy, and a process that outlived its run.

use std::collections::BTreeSet;
use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::ledger::Ledger;
use super::users::{Acknowledged, USERS, Users};

const JOBS: [&str; 5] = ["first", "talk", "flaky", "brief", "last"];

#[derive(Default)]
struct Tally {
    attempts: usize,
    logs: usize,
    lost_with_supervisor: usize,
    lost_and_found: usize,
    picked_up: usize,
    offered_again: usize,
}

/// Returns the figures.
pub fn judge(
    ledger: &Ledger,
    runs: &[Acknowledged],
    users: &Users,
    supervisors_killed: usize,
) -> String {
    let ids: BTreeSet<_> = runs.iter().map(|it| it.run).collect();
    assert_eq!(ids.len(), runs.len(), "two requests were given one run");
    let mut started = ledger.attempts.keys().filter(|(_, job, _)| job != "tick");
    assert_eq!(started.find(|key| !ids.contains(&key.0)), None, "one request made two runs");

    let tally = Mutex::default();
    let judge_run = |run: &Acknowledged| {
        let stored = users.get(&format!("/runs/{}", run.run)).ok();
        assert_eq!(stored["state"], run.state, "its end was taken back: {stored:#}");
        JOBS.iter().for_each(|job| judge_job(ledger, run, job, users, &tally));
        assert!(run.was_cancelled || run.state == "succeeded", "{stored:#}");
    };
    std::thread::scope(|scope| {
        for share in runs.chunks(runs.len().div_ceil(USERS)) {
            scope.spawn(|| share.iter().for_each(judge_run));
        }
    });
    let tally = tally.into_inner().unwrap();
    assert!(tally.lost_with_supervisor <= supervisors_killed, "a supervisor died unasked");
    format!(
        "{} runs, {} jobs, {} attempts ({} picked up by a restarted agent, {} offered again, {} lost \
         and found, {} killed with their supervisor), {} whole logs and {} ticks",
        runs.len(),
        ledger.jobs_started(),
        tally.attempts,
        tally.picked_up,
        tally.offered_again,
        tally.lost_and_found,
        tally.lost_with_supervisor,
        tally.logs,
        ledger.ticks().len(),
    )
}

fn judge_job(ledger: &Ledger, run: &Acknowledged, job: &str, users: &Users, tally: &Mutex<Tally>) {
    let path = format!("/runs/{}/jobs/{job}", run.run);
    let told = users.get(&format!("{path}/attempts")).items();
    let key = |number| (run.run, job.to_owned(), number);
    let unrecorded = ledger.attempts.range(key(told.len() as u32 + 1)..key(u32::MAX)).next();
    assert!(unrecorded.is_none(), "{path} ran with no record: {unrecorded:?}");
    let has_succeeded = told.last().is_some_and(|last| last["state"] == "succeeded");
    assert!(has_succeeded || run.state != "succeeded", "{path} was left out: {told:#?}");
    let is_repeated = told.iter().rev().skip(1).any(|earlier| earlier["state"] == "succeeded");
    assert!(!is_repeated, "{path} ran again after it had succeeded: {told:#?}");

    for (number, told) in (1..).zip(&told) {
        let written = ledger.attempts.get(&key(number));
        let mentions = |field: &str, text| usize::from(told[field].to_string().contains(text));
        let log = users.get(&format!("{path}/log?attempt={number}"));
        let mut tally = tally.lock().unwrap();
        tally.attempts += 1;
        tally.picked_up += mentions("timeline", "picks it up");
        tally.offered_again += mentions("timeline", "offered again");
        tally.lost_and_found += mentions("timeline", "gone silent");
        tally.lost_with_supervisor += mentions("why", "supervisor");
        let was_cut_short = mentions("why", "supervisor") > 0
            || (run.was_cancelled && told["state"] == "cancelled");
        let reported =
            if told["state"] == "succeeded" { &Value::from(0) } else { &told["exit_code"] };
        assert!(
            was_cut_short || written.and_then(|it| it.status).is_some_and(|it| *reported == it),
            "{path} has not its true result: {written:?} but {told:#}"
        );
        let Some(written) = written else { continue };
        assert_eq!(written.word, run.ticket.to_string(), "{path} ran for another request");

        let lines = if job == "talk" { 300 } else { 1 };
        let printed: String = (0..lines).map(|line| format!("{} {line}\n", written.tag)).collect();
        let is_right =
            if was_cut_short { printed.starts_with(&log.text()) } else { printed == log.text() };
        assert!(
            log.status == 200 && is_right,
            "{path} has a gap in its log: {told:#}\n{}",
            log.text()
        );
        tally.logs += usize::from(!was_cut_short);
    }
}

/// The schedule fires every second, and catches up on all that it misses.
pub fn judge_ticks(ledger: &Ledger, deployed_at: Timestamp) {
    let (ticks, second) = (ledger.ticks(), SignedDuration::from_secs(1));
    assert!(ticks[0] <= deployed_at + second, "the first tick is missing");
    for pair in ticks.windows(2) {
        assert_eq!(pair[0] + second, pair[1], "a tick was missed or repeated");
    }
}
