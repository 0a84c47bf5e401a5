//! A team with a lifelike night behind it, for looking at pages.

use std::collections::BTreeMap;

use serde_json::json;

use crate::harness::{Run, Team};

/// All of them need `connect`, which is the last in the file, and fails.
pub fn five_thousand_jobs() -> String {
    let tables = (1..5000).map(|it| format!("  table_{it}: {{ type: echo, needs: [connect] }}\n"));
    let connect = "  connect: { run: 'echo no route to the database; exit 1' }";
    format!("pool: main\njobs:\n{}{connect}", String::from_iter(tables))
}

fn start(team: &Team, flow: &str, date: &str) -> Run {
    let (project, flow) = flow.split_once('/').unwrap();
    let request = json!({ "date": date, "pool": "main" });
    team.run(&team.post(&format!("/projects/{project}/flows/{flow}/runs"), request).ok())
}

/// Returns the ids of its runs, by the names that `browser/pages.mjs` knows them by.
pub fn fill(team: &Team) -> BTreeMap<&'static str, i64> {
    for project in ["warehouse", "billing"] {
        let folder = format!("{}/../tests/ui/sample/{project}", env!("CARGO_MANIFEST_DIR"));
        team.millrace(&["deploy", &folder]).exits(0);
    }
    team.deploy(&five_thousand_jobs().replace("table_7:", "table_seven:"));
    let large = team.deploy_and_start(&five_thousand_jobs());
    large.ends("failed");

    let nights = (1..=9).map(|day| start(team, "warehouse/nightly", &format!("2026-03-0{day}")));
    Vec::from_iter(nights).iter().for_each(|night| drop(night.api.get("?wait=100s").ok()));
    let [failed, approval, running, grouped] =
        ["warehouse/nightly", "warehouse/month_end", "warehouse/clicks", "billing/invoices"]
            .map(|flow| start(team, flow, "2026-03-10"));
    failed.ends("failed");
    grouped.ends("succeeded");
    approval.job_becomes("sign_off", "waiting");
    running.job_becomes("sessionize", "running");
    let runs = [
        ("failed", failed),
        ("approval", approval),
        ("running", running),
        ("grouped", grouped),
        ("large", large),
    ];
    runs.map(|(name, run)| (name, run.id)).into()
}
