//! Makes a data folder with rows in every table. `tests/fixtures/README.md` says how to keep one.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use serde_json::{Map, Value, json};
use sqlx::Row;

use super::fixture::{PASSWORD, answer, fixtures, open, read_and_work_with, start_once};
use super::{
    AT_ONCE, back_up, files_in, hold_litter, on, restored, rows_in, sql, sweep, upload, url_of,
};
use crate::harness::{Api, Database, Server, Site, eventually, until};

const NIGHTLY: &str = r#"
pool: main
period: day
workspace: isolated
notify: { failed: [pager] }
jobs:
  extract:
    run: seq 3000 | tee rows; echo rows=3000 >> "$MILLRACE_OUTPUT"
    artifacts: [rows]
  load:
    needs: [extract]
    limits: [mysql]
    env: { KEY: "{{ secrets.key }}", REGION: "{{ vars.region }}", JAR: "{{ artifacts.etl }}" }
    run: |
      echo "loading 订单 with $KEY"
      test {{ ds }} != 2026-03-04 || test -e "$SITE/gate" || exit 1
      echo "$(wc -l < rows) $KEY $REGION $(cat "$JAR")" > "$SITE/loaded"
  greet: { needs: [load], type: greet }
"#;
const REPORT: &str = "
pool: main
period: day
jobs:
  ready: { type: wait_flow, with: { flow: nightly } }
  ask: { needs: [ready], type: approval, timeout: 36000d }
  send: { needs: [ask], for_each: [eu, us], run: 'echo {{ item }}' }";
const TICKER: &str = "schedule: { cron: '* * * * * ?' }\npool: main\njobs: { a: { type: echo } }";
/// What depends on the day, on an agent being there, on litter being swept, on how often the server
/// has started, or on a choice of words.
const UNSTEADY: [&str; 12] = [
    "revision",
    "storage_bytes",
    "why",
    "in_words",
    "detail",
    "title",
    "next",
    "upcoming",
    "connected",
    "load",
    "slots",
    "next_attempt_at",
];

#[test]
fn a_fixture_can_be_made_of_this_version() {
    let scratch = Site::new();
    let wanted = std::env::var_os("MILLRACE_WRITE_FIXTURE");
    let folder = wanted.map_or_else(|| scratch.path("fixture"), |name| fixtures().join(name));
    assert!(!folder.exists(), "{} is there already", folder.display());
    let mut first = Server::on_sqlite();
    first.stop(Signal::TERM);
    let mut server = restored(&back_up(&first, &[]), Database::sqlite(), &["--moved"]);
    let mut known = furnish(&server);
    server.stop(Signal::TERM);
    save(&server, &folder.join("data"));
    known["answers"] = record_answers(&open(&folder)).into();
    fs::write(folder.join("answers.json"), format!("{known:#}\n")).unwrap();
    read_and_work_with(&folder, &open(&folder));
}

fn furnish(server: &Server) -> Value {
    let (sales, url) = (server.team("sales"), url_of(server));
    server.team("finance");
    let join_token = sales.pool("main");
    let agent = sales.agent("sales-1", Some(&join_token));
    upload(&sales, "/artifacts/etl", "jar bytes");
    upload(&sales, "/plugins/greet", "version: 1.0.0\nrun: [echo, hello]");
    for (path, body) in [
        ("/secrets/key", json!({ "value": "hunter2-secret" })),
        ("/vars/region", json!({ "value": "eu" })),
        (
            "/connections/dw",
            json!({ "with": { "user": "etl" }, "credentials": { "password": "hush" } }),
        ),
        ("/limits/mysql", json!({ "size": 2 })),
        ("/groups/analysts", json!({ "role": "viewer" })),
        ("/project-pools/shop", json!({ "pools": ["main"] })),
        ("/plugins/greet/shares/finance", Value::Null),
        ("/pools/main/grants/finance", Value::Null),
    ] {
        sales.put(path, body).ok();
    }
    server.operator().put("/api/v1/teams/sales/quotas", json!({ "running_jobs": 50 })).ok();
    sales.post("/users", json!({ "name": "dana", "password": PASSWORD, "role": "developer" })).ok();
    sales.post("/invitations", json!({})).ok();
    sales.deploy(NIGHTLY);

    for date in ["2026-03-01", "2026-03-02"] {
        sales.start(on(date)).ends("succeeded");
    }
    sales.put("/retention", json!({ "runs": AT_ONCE, "logs": AT_ONCE })).ok();
    hold_litter(&url);
    sweep(&sales, json!({}));
    sales.put("/retention", json!({ "reruns": "forever" })).ok();

    let flows = [
        ("nightly.flow.yaml", NIGHTLY),
        ("report.flow.yaml", REPORT),
        ("ticker.flow.yaml", TICKER),
    ];
    sales.upload(&flows).ok();
    let has_ticked = || !sales.get("/runs?flow=ticker&state=succeeded").items().is_empty();
    until("a tick", has_ticked);
    until("a missed tick", || {
        sales.post("/schedules/1/resume", Value::Null).ok();
        sales.post("/schedules/1/pause", Value::Null).ok();
        std::thread::sleep(std::time::Duration::from_millis(300));
        !sales.get("/schedules/1/missed").items().is_empty()
    });
    let far_off = json!({ "project": "shop", "flow": "report", "at": "2200-01-01T00:00:00Z" });
    sales.post("/schedules", far_off).ok();
    let succeeded = sales.run(&start_once(&sales)).ends("succeeded");
    let failed = sales.start(on("2026-03-04")).ends("failed");
    let waiting = sales.start_flow("report", on("2026-03-03"));
    waiting.job_becomes("ask", "waiting");

    // The backfill is paused while its first run waits for the pool.
    sales.put("/pools/main/state", json!({ "state": "held" })).ok();
    let range = json!({
        "project": "shop", "flow": "nightly", "start": "2026-02-01", "end": "2026-02-02",
        "max_active_runs": 1,
    });
    sales.post("/backfills", range).ok();
    sales.post("/backfills/1/pause", Value::Null).ok();
    sales.put("/pools/main/state", json!({ "state": "open" })).ok();
    let live = |state| sales.get(&format!("/runs?state={state}")).items().len();
    until("only the waiting run to be live", || live("queued") + live("running") == 1);
    let id =
        eventually("the agent", || sales.get("/pools/main").ok().pointer("/agents/0/id").cloned());
    sales.get("/usage").ok();
    drop(agent);

    // As a backup that was killed, and an agent that met storage away, would leave them.
    sql(&url, "UPDATE backups SET held_until = 0");
    let id = id.as_str().unwrap();
    sql(&url, &format!("INSERT INTO owed_logs VALUES ('2-00000000-0-1-0', '{id}', 2, 10)"));
    let runs = json!({
        "succeeded": { "id": succeeded["id"] },
        "failed": { "id": failed["id"] },
        "waiting": { "id": waiting.id },
    });
    let membership = fs::read(server.site.path("sales-1/credential")).unwrap();
    let renewal = &serde_json::from_slice::<Value>(&membership).unwrap()["joined"]["renewal"];
    json!({ "token": sales.token, "agent_renewal": renewal, "runs": runs })
}

/// Copies the data folder, less what names this machine and the bundled plugins that no run uses.
fn save(server: &Server, to: &Path) {
    let (url, site) = (url_of(server), server.site.path("").display().to_string());
    for table in ["jobs", "attempts"] {
        sql(&url, &format!("UPDATE {table} SET record = replace(record, '{site}', '/srv/')"));
    }
    sql(&url, "UPDATE lease SET holder = '', url = ''");
    for table in sql(&url, "SELECT name FROM sqlite_master WHERE type = 'table'") {
        let table: String = table.get(0);
        assert!(rows_in(&url, &table) > 0, "`furnish` must put a row in {table}");
    }
    let timers = "jobs WHERE record LIKE '%\"wake_at\":\"20%'";
    assert_eq!(rows_in(&url, timers), 0, "a job would time out within this century");
    sql(&url, "VACUUM");
    for (name, content) in files_in(&server.site.path("server")) {
        let is_unused =
            |digest| rows_in(&url, &format!("runs WHERE record LIKE '%{digest}%'")) == 0;
        if name.ends_with(".lock") || name.strip_prefix("objects/plugins/").is_some_and(is_unused) {
            continue;
        }
        assert!(!String::from_utf8_lossy(&content).contains(&site), "{name} holds a local path");
        fs::create_dir_all(to.join(&name).parent().unwrap()).unwrap();
        fs::write(to.join(name), content).unwrap();
    }
}

fn record_answers(server: &Server) -> Map<String, Value> {
    let (operator, team) = (server.operator(), "/api/v1/teams/sales");
    let lists = "alerts artifacts/etl artifacts/etl/content audit backfills backfills/1/cells \
        connections flow-links groups limits plugins/greet pools/main project-pools projects \
        projects/shop/versions projects/shop/versions/1/sources projects/shop/versions/2/sources \
        quotas retention runs runs/1 schedules schedules/1/missed secrets tokens users vars";
    let mut paths = Vec::from_iter(lists.split(' ').map(|list| format!("{team}/{list}")));
    paths.extend(
        ["teams", "keys", "audit", "teams/finance/pools"].map(|it| format!("/api/v1/{it}")),
    );
    let sales = Api { base: format!("{}{team}", server.url), ..operator.clone() };
    for run in sales.get("/runs").items() {
        let jobs = format!("{team}/runs/{}/jobs", run["id"]);
        for job in operator.get(&jobs).items() {
            let job = format!("{jobs}/{}", job["name"].as_str().unwrap());
            paths.extend(["attempts", "log?tail=40", "artifacts"].map(|it| format!("{job}/{it}")));
        }
        paths.push(jobs);
    }
    let steady = |path: String| {
        let mut answer = answer(&operator, &path);
        let besides: &[&str] = match path.rsplit('/').next() {
            Some("alerts") => &["state", "attempts", "last_error"],
            _ => &[],
        };
        remove(&mut answer, &[&UNSTEADY[..], besides].concat());
        (path, answer)
    };
    paths.into_iter().map(steady).collect()
}

fn remove(value: &mut Value, keys: &[&str]) {
    match value {
        Value::Object(members) => {
            members.retain(|key, value| !keys.contains(&key.as_str()) && !value.is_null());
            members.values_mut().for_each(|value| remove(value, keys));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| remove(item, keys)),
        _ => {}
    }
}
