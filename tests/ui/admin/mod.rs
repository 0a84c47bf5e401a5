//! The pages on which a team is set up, and their forms.

mod access;
mod backfills;
mod chromium;
mod pools;
mod projects;
mod reading;
mod settings;

use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};

use super::{Page, Visitor, between};
use crate::harness::{Server, Team, zip};

const ECHO: &str = "pool: main\njobs: { work: { type: echo } }";
const MARKUP: &str = "\"><img src=x onerror=alert(1)>";
const GREETER: &str = "version: 1.0.0\nparams: { whom: { type: string } }\nrun: [echo, hello]";

fn at(path: &str) -> String {
    format!("/ui/teams/sales/{path}")
}

/// The credential that a page shows once.
#[track_caller]
fn revealed(page: Page) -> String {
    let html = page.ok();
    between(between(&html, "data-once>", "</section>"), "<code>", "</code>").to_owned()
}

fn publish(team: &Team, name: &str, text: &str) {
    team.send(Method::PUT, &format!("/plugins/{name}"), |it| it.body(text.to_owned())).ok();
}

impl Visitor {
    fn with_token(server: &Server, token: &str) -> Self {
        let mut visitor = Self::new(server);
        visitor.post("/ui/login", &[("token", token)]).leads_to();
        visitor
    }

    /// Sends the form `action` of a page of the team `sales`.
    fn act(&mut self, page: &str, action: &str, fields: &[(&str, &str)]) -> Page {
        self.submit(&at(page), &[&[("do", action)], fields].concat())
    }

    /// As [`Self::act`], and gives the page that it leads to.
    #[track_caller]
    fn does(&mut self, page: &str, action: &str, fields: &[(&str, &str)]) -> String {
        let next = self.act(page, action, fields).leads_to();
        self.get(&next).ok()
    }

    fn upload(&mut self, page: &str, name: &str, (file, content): (&str, Vec<u8>)) -> Page {
        let form = Form::new().text("do", "upload").text("name", name.to_owned());
        let form = form.part("zip", Part::bytes(content).file_name(file.to_owned()));
        let path = format!("{}?csrf={}", at(page), self.csrf());
        self.send(self.request(Method::POST, &path).multipart(form))
    }
}

/// One of everything, with `text` wherever the API takes any.
fn furnish(team: &Team, text: &str) {
    team.pool("main");
    team.deploy("pool: main\njobs: { ask: { type: approval } }");
    team.patch("/projects/shop", json!({ "description": text, "labels": { "tier": text } })).ok();
    team.put("/vars/region", json!({ "value": text })).ok();
    team.put("/secrets/key", json!({ "value": "hunter2-secret" })).ok();
    team.put("/connections/dw", json!({ "with": { "user": text } })).ok();
    team.put("/limits/mysql", json!({ "size": 2 })).ok();
    team.post("/tokens", json!({ "name": text, "role": "viewer" })).ok();
    super::add_member(team, text, "viewer");
    team.send(Method::PUT, "/artifacts/etl.jar", |it| it.body("jar")).ok();
    publish(team, "greet", &format!("description: {}\n{GREETER}", Value::from(text)));
    let range =
        json!({ "project": "shop", "flow": "nightly", "start": "2024-06-01", "end": "2024-06-02" });
    assert_eq!(team.post("/backfills", range).ok()["id"], 1);
}

#[test]
fn a_viewer_is_offered_no_action_and_is_refused_each() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    furnish(&team, "plain");
    let mut viewer = Visitor::member(&server, &team, "viewer");
    let changes = || team.get("/audit?refused=false").items().len();
    let before = changes();
    let fields = [
        ("name", "main"),
        ("value", "x"),
        ("size", "1"),
        ("role", "admin"),
        ("password", "long enough"),
        ("flow", "shop/nightly"),
        ("start", "2024-06-01"),
        ("end", "2024-06-01"),
    ];
    let pool =
        "held draining open drain-agent remove-agent grant revoke share default join-token delete";
    let pages = [
        ("projects/shop", "describe delete"),
        ("artifacts/etl.jar", "delete"),
        ("backfills/new", "preview start"),
        ("backfills/1", "accept decline pause resume retry cancel"),
        ("pools", "create"),
        ("pools/main", pool),
        ("plugins/greet", "withdraw share unshare"),
        ("settings", "set delete"),
        ("settings/variables", "set delete"),
        ("settings/connections", "set delete"),
        ("settings/limits", "set delete"),
        ("usage", "set"),
        ("projects", ""),
        ("artifacts", ""),
    ];
    for (page, _) in pages {
        let html = viewer.get(&at(page)).ok();
        assert!(!between(&html, "<main", "</main>").contains(r#"method="post""#), "{html}");
    }
    let closed = [
        ("access", "add change remove invite revoke"),
        ("access/tokens", "create"),
        ("access/groups", "set delete"),
        ("audit", ""),
        ("audit/csv", ""),
        ("projects/shop/versions/1", ""),
    ];
    for (page, _) in closed {
        assert_eq!(viewer.get(&at(page)).status, 403, "{page}");
    }
    for (page, actions) in pages.into_iter().chain(closed) {
        for action in actions.split_whitespace() {
            assert_eq!(viewer.act(page, action, &fields).status, 403, "{action} on {page}");
        }
    }
    for page in ["projects", "projects/shop", "artifacts"] {
        let file = ("shop.zip", zip(&[("other.flow.yaml", ECHO)]));
        assert_eq!(viewer.upload(page, "shop", file).status, 403, "{page}");
    }
    for page in ["/ui/installation", "/ui/installation/audit"] {
        assert_eq!(viewer.get(page).status, 403, "{page}");
    }
    assert_eq!(changes(), before);
}

#[test]
fn markup_stays_text_on_every_page_and_in_every_refusal() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    furnish(&team, MARKUP);
    let mut admin = Visitor::with_token(&server, &team.token);
    let is_text = |html: &str| {
        assert_has!(html, "&#60;img src=x");
        assert!(!html.contains("<img"), "{html}");
    };
    for page in [
        "projects",
        "projects/shop",
        "settings/variables?edit=region",
        "settings/connections?edit=dw",
        "access",
        "access/tokens",
        "plugins",
        "plugins/greet",
        "audit",
        "api?q=%22%3E%3Cimg+src=x",
    ] {
        is_text(&admin.get(&at(page)).ok());
    }
    for (page, action) in [("pools", "create"), ("settings", "set"), ("pools/main", "grant")] {
        is_text(&admin.act(page, action, &[("name", MARKUP), ("value", "x")]).html);
    }
    let flow = format!("jobs: {{ work: {{ type: {} }} }}", Value::from(MARKUP));
    is_text(&admin.upload("projects", "shop", ("shop.zip", zip(&[("a.flow.yaml", &flow)]))).html);
}
