//! Every route, called by everyone who must be refused and then by the least who may.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::cases::{self, Case, TEAM};
use super::stage::{Names, Stage, as_agent, fill, join, text};
use crate::harness::{Api, Server};

on_each_database!(every_route_admits_only_those_whom_its_case_names);

const ROLES: [&str; 4] = ["viewer", "operator", "developer", "admin"];
const UNKNOWN: &str = "987654";

#[test]
fn every_route_has_a_case() {
    let server = Server::on_sqlite();
    let stranger = server.operator().with_token(&json!(""));
    let (document, cases) = (stranger.get("/api/v1/openapi.json").ok(), cases::all());
    let served = cases::served(&stranger, &document);
    let listed = BTreeSet::from_iter(cases.iter().map(Case::route));
    let unmatched = Vec::from_iter(served.symmetric_difference(&listed));
    assert!(unmatched.is_empty(), "tests/routes/cases.txt and the server differ: {unmatched:#?}");
    for (route, is_open) in cases::described(&document) {
        let case = cases.iter().find(|case| case.route() == route).unwrap();
        assert_eq!(is_open, case.who.parse::<u16>().is_ok(), "the OpenAPI `security` of {route}");
    }
}

#[test]
fn an_agent_cannot_make_storage_seem_away_with_an_impossible_name_or_size() {
    let server = Server::on_sqlite();
    let Stage { sales, names, joined, .. } = Stage::new(&server);
    let (agent, id) = (as_agent(&server, &text(&joined["credential"])), &names["assignments"]);
    agent.get(&format!("/assignments/{id}/parcels/{}", "a".repeat(300))).refused(404);
    let parcel = json!({ "digest": names["parcels"], "bytes": 1000, "index_at": 900, "files": 1 });
    let result = json!({ "id": id, "ending": { "kind": "succeeded" }, "parcel": parcel });
    agent.post("/sync", json!({ "results": [result] })).ok();
    let run = id.split('-').next().unwrap();
    assert_has!(sales.get(&format!("/runs/{run}/jobs/make/artifacts")).refused(409), "size");
}

/// Makes its thousands of calls with one client, and notes every wrong answer.
struct Walk {
    url: String,
    stage: Stage,
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
    faults: Vec<String>,
}

fn issue(team: &Api, name: &str, role: &str, projects: Value) -> Value {
    team.post("/tokens", json!({ "name": name, "role": role, "projects": projects })).ok()
}

fn token(team: &Api, role: &str) -> String {
    text(&issue(team, role, role, Value::Null)["token"])
}

/// The status that a caller must get, unless the route is theirs to call.
fn refusal(case: &Case, caller: &str) -> Option<u16> {
    let rank = |role| ROLES.iter().position(|it| *it == role);
    match (case.who, caller) {
        (who, _) if who == caller => None,
        ("agent", "another agent") => case.path.contains("{id}").then_some(404),
        ("join" | "renewal" | "agent", _) => Some(401),
        (_, "stranger" | "revoked" | "join" | "renewal") => Some(401),
        (_, "agent" | "another agent" | "removed agent") => Some(401),
        ("member", _) | (_, "installation") => None,
        ("installation", _) => Some(403),
        (_, "another team") => Some(404),
        (_, "limited") => (!case.is_narrowed).then_some(404),
        (least, role) => (rank(role) < rank(least)).then_some(403),
    }
}

impl Walk {
    fn call_with(&self, case: &Case, names: &Names, token: &str) -> (u16, String) {
        let url = format!("{}{}", self.url, fill(&case.path, names));
        let mut request = self.client.request(case.method.clone(), url).body(case.body);
        if !token.is_empty() {
            request = request.bearer_auth(token);
        }
        self.runtime.block_on(async {
            let response = request.send().await.unwrap();
            (response.status().as_u16(), response.text().await.unwrap())
        })
    }

    fn expect(
        &mut self,
        case: &Case,
        who: &str,
        token: &str,
        is_right: impl Fn(u16, &str) -> bool,
    ) {
        let (status, body) = self.call_with(case, &self.stage.names_for(&case.path), token);
        if !is_right(status, &body) {
            self.faults.push(format!("{} as {who}: {status} {body}", case.route()));
        }
    }

    /// `finance` asks under its own prefix, once for the things of `sales` and once for nothing's.
    fn compare_with_unknown(&mut self, case: &Case) {
        let teams = [("teams", "finance"), ("grants", "sales"), ("shares", "sales")];
        let mut own = Names::from(teams.map(|(kind, team)| (kind, team.into())));
        if case.path.contains("/agents/") {
            own.insert("pools", "books".into());
        }
        let theirs = self.stage.names_for(&case.path);
        let unknown = Names::from_iter(theirs.keys().map(|kind| (*kind, UNKNOWN.into())));
        let [theirs, unknown] = [theirs, unknown].map(|mut names| {
            names.extend(own.clone());
            let (status, body) = self.call_with(case, &names, &self.stage.finance.token);
            let path = fill(&case.path, &names);
            let is_name = |word: &&str| {
                path.split('/').zip(case.path.split('/')).any(|(a, b)| a == *word && a != b)
            };
            // A PUT makes a thing of its own of that name.
            let said = if status < 300 && case.method == "PUT" { "" } else { &body };
            let words = said.split([' ', '`', '"', '@']).filter(|word| !is_name(word));
            (status, Vec::from_iter(words).join(" "))
        });
        if theirs != unknown {
            self.faults.push(format!("{}: {theirs:?}, but {unknown:?} if unknown", case.route()));
        }
    }
}

fn every_route_admits_only_those_whom_its_case_names(server: Server) {
    let stage = Stage::new(&server);
    let (sales, operator) = (Api::clone(&stage.sales), server.operator());
    let revoked = issue(&sales, "revoked", "admin", Value::Null);
    sales.delete(&format!("/tokens/{}", text(&revoked["id"]))).ok();
    let [other, removed] = ["other", "removed"].map(|name| join(&server, &stage.join_token, name));
    sales.delete(&format!("/pools/spare/agents/{}", text(&removed["agent"]))).ok();
    let limited = text(&issue(&sales, "limited", "admin", json!(["elsewhere"]))["token"]);
    let mut callers = vec![
        ("stranger", String::new()),
        ("revoked", text(&revoked["token"])),
        ("another team", stage.finance.token.clone()),
        ("limited", limited.clone()),
        ("installation", operator.token.clone()),
        ("join", stage.join_token.clone()),
        ("renewal", text(&stage.joined["renewal"])),
        ("agent", text(&stage.joined["credential"])),
        ("another agent", text(&other["credential"])),
        ("removed agent", text(&removed["credential"])),
    ];
    callers.extend(ROLES.map(|role| (role, token(&sales, role))));
    let mut walk = Walk {
        url: server.url.clone(),
        stage,
        client: millrace_protocol::client::http_builder().build().unwrap(),
        runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
        faults: Vec::new(),
    };
    let (open, closed): (Vec<_>, Vec<_>) =
        cases::all().into_iter().partition(|case| case.who.parse::<u16>().is_ok());
    let changes = || sales.get("/audit?refused=false&limit=1").items();
    let before = changes();

    for case in &open {
        walk.expect(case, "stranger", "", |status, _| status.to_string() == case.who);
    }
    for case in &closed {
        for (caller, token) in &callers {
            if let Some(refusal) = refusal(case, caller) {
                walk.expect(case, caller, token, |status, _| status == refusal);
            }
        }
        if case.is_narrowed {
            let is_narrow = |status, body: &str| status == 200 && !body.contains("shop");
            walk.expect(case, "limited", &limited, is_narrow);
        }
        let names_a_thing = case.path.strip_prefix(TEAM).is_some_and(|rest| rest.contains('{'));
        if names_a_thing && case.who != "installation" {
            walk.compare_with_unknown(case);
        }
    }
    assert!(walk.faults.is_empty(), "{}", walk.faults.join("\n"));
    assert_eq!(changes(), before);
    let audited = sales.get("/audit?actor=viewer&refused=true&limit=1000").items();
    let by_role = closed.iter().filter(|case| refusal(case, "viewer") == Some(403)).count();
    assert!(audited.len() >= by_role, "{} of {by_role} refusals are audited", audited.len());
    for action in ["run.start", "run.rerun", "run.cancel"] {
        assert!(audited.iter().any(|entry| entry["action"] == action), "{action}");
    }

    // Getting through shows that the refusals above were not for want of a real thing.
    for case in &closed {
        let token = match callers.iter().find(|(caller, _)| *caller == case.who) {
            Some((_, token)) => token.clone(),
            None => token(&sales, "viewer"),
        };
        let gets_through = |status, _: &str| matches!(status, 200..300 | 409 | 422);
        walk.expect(case, case.who, &token, gets_through);
    }
    assert!(walk.faults.is_empty(), "{}", walk.faults.join("\n"));
}
