//! The team `sales`, with one of everything that a path can name.

use std::collections::HashMap;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Api, Server, Team, eventually};

const CONTENT: &str = "some bytes";
const JOB_TYPE: &str = "version: 1.0.0\nrun: [ls]";
const FLOW: &str = r#"
pool: main
jobs:
  make:
    run: cat "$JAR" | tee out
    env: { JAR: "{{ artifacts.sample }}" }
    artifacts: [out]
"#;

/// What fills a placeholder, by the segment before it.
pub type Names = HashMap<&'static str, String>;

pub struct Stage {
    pub sales: Team,
    /// It has only a pool, `books`.
    pub finance: Team,
    pub names: Names,
    /// Of the pool `spare`.
    pub join_token: String,
    /// An agent of that pool, as it joined. It holds an assignment, and no process is behind it.
    pub joined: Value,
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub fn as_agent(server: &Server, token: &str) -> Api {
    Api { base: format!("{}/agent/v1", server.url), token: token.into() }
}

pub fn join(server: &Server, join_token: &str, name: &str) -> Value {
    as_agent(server, join_token).post("/join", json!({ "name": name, "nonce": name })).ok()
}

pub fn fill(path: &str, names: &Names) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        segments.push(match segments.last().filter(|_| segment.starts_with('{')) {
            Some(kind) => names.get(kind).unwrap_or_else(|| panic!("the stage needs {kind}")),
            None => segment,
        });
    }
    segments.join("/")
}

impl Stage {
    pub fn new(server: &Server) -> Self {
        let ((sales, agent), finance) = (server.team_with_agent(), server.team("finance"));
        finance.pool("books");
        let upload = |caller: &Api, path: &str, body: &'static str| {
            caller.send(Method::PUT, path, |request| request.body(body)).ok()
        };
        let digest = text(&upload(&sales, "/artifacts/sample", CONTENT)["digest"]);
        upload(&sales, "/plugins/sample", JOB_TYPE);
        let run = sales.deploy_and_start(FLOW);
        run.ends("succeeded");
        drop(agent);

        let join_token = sales.pool("spare");
        let joined = join(server, &join_token, "stand-in");
        sales.start(json!({ "pool": "spare" }));
        let holder = as_agent(server, &text(&joined["credential"]));
        let assignment = eventually("an assignment", || {
            holder.post("/sync", json!({ "slots": 1 })).ok().pointer("/start/0/id").map(text)
        });
        upload(&holder, &format!("/assignments/{assignment}/parcels/{digest}"), CONTENT);

        for (path, body) in [
            ("/connections/sample", json!({})),
            ("/groups/sample", json!({ "role": "viewer" })),
            ("/limits/sample", json!({ "size": 1 })),
            ("/project-pools/sample", json!({ "pools": ["main"] })),
            ("/secrets/sample", json!({ "value": "a secret value" })),
            ("/vars/sample", json!({ "value": "x" })),
        ] {
            sales.put(path, body).ok();
        }
        let member = json!({ "name": "sample", "password": "a long password", "role": "viewer" });
        sales.post("/users", member).ok();
        let made = |path, body| text(&sales.post(path, body).ok()["id"]);
        let schedule = json!({ "project": "shop", "flow": "nightly", "cron": "0 0 1 1 *" });
        let day = "2025-01-01";
        let backfill = json!({ "project": "shop", "flow": "nightly", "start": day, "end": day });
        let operator = server.operator();
        let founder = operator.post("/api/v1/invitations", json!({})).ok();
        let mut names = Names::from([
            ("agents", text(&sales.get("/pools/main").ok()["agents"][0]["id"])),
            ("assignments", assignment),
            ("backfills", made("/backfills", backfill)),
            ("flows", "nightly".into()),
            ("founder", text(&founder["id"])),
            ("grants", "finance".into()),
            ("invitations", made("/invitations", json!({}))),
            ("jobs", "make".into()),
            ("keys", text(&operator.get("/api/v1/keys").items()[0]["id"])),
            ("parcels", digest),
            ("pools", "main".into()),
            ("projects", "shop".into()),
            ("runs", run.id.to_string()),
            ("schedules", made("/schedules", schedule)),
            ("shares", "finance".into()),
            ("teams", "sales".into()),
            ("tokens", made("/tokens", json!({ "name": "sample", "role": "viewer" }))),
            ("versions", "1".into()),
        ]);
        let samples = "artifacts connections groups limits plugins project-pools secrets users vars \
                       storage-roots webhooks";
        names.extend(samples.split(' ').map(|kind| (kind, "sample".to_owned())));
        Self { sales, finance, names, join_token, joined }
    }

    /// The names for one route, as a few segments stand before two kinds of thing.
    pub fn names_for(&self, path: &str) -> Names {
        let mut names = self.names.clone();
        names.extend(match path {
            _ if path.starts_with("/agent") => Some(("artifacts", names["parcels"].clone())),
            "/api/v1/invitations/{id}" => Some(("invitations", names["founder"].clone())),
            _ if path.contains("/plugins/") => Some(("versions", "1.0.0".into())),
            _ => None,
        });
        names
    }
}
