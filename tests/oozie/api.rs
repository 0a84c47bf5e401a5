//! A caller of Oozie's API, as its Java client calls it.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Api, Reply, Server, Team, block_on, eventually};

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

pub const WORKFLOW: &str = "oozie.wf.application.path";
pub const COORDINATOR: &str = "oozie.coord.application.path";

pub struct Oozie {
    pub api: Api,
    /// The team's storage root, which is the site's folder `apps`.
    pub root: String,
}

pub fn configuration(pairs: Pairs) -> String {
    let each = pairs.iter().map(|(name, value)| {
        format!("<property><name>{name}</name><value><![CDATA[{value}]]></value></property>")
    });
    format!("<configuration>{}</configuration>", String::from_iter(each))
}

pub fn set_root(server: &Server, team: &str, url: &str) -> Reply {
    server
        .operator()
        .put(&format!("/api/v1/teams/{team}/storage-roots/apps"), json!({ "url": url }))
}

/// One field of each of these.
pub fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|it| it[key].as_str().unwrap_or("null")).collect()
}

impl Oozie {
    /// For the team `sales`, which must have its pool `main`.
    pub fn of(server: &Server, team: &Team) -> Self {
        let root = server.site.path("apps").display().to_string();
        set_root(server, "sales", &root).ok();
        team.patch("", json!({ "default_pool": "main" })).ok();
        Self {
            api: Api { base: format!("{}/oozie/v2", server.url), token: team.token.clone() },
            root,
        }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { api: self.api.with_token(&json!(token)), root: self.root.clone() }
    }

    fn body(&self, pairs: Pairs) -> String {
        configuration(&[&[("root", self.root.as_str()), ("user.name", "ann")], pairs].concat())
    }

    #[track_caller]
    pub fn submit_as(&self, query: &str, key: Option<&str>, pairs: Pairs) -> String {
        let reply = self.api.send(Method::POST, &format!("/jobs{query}"), |request| {
            key.iter()
                .fold(request, |it, key| it.header("idempotency-key", *key))
                .body(self.body(pairs))
        });
        assert_eq!(reply.status, 201, "{}", reply.text());
        reply.ok()["id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn run(&self, pairs: Pairs) -> String {
        self.submit_as("?action=start", None, pairs)
    }

    #[track_caller]
    pub fn act(&self, id: &str, action: &str, pairs: Pairs) -> Value {
        let path = format!("/job/{id}?action={action}");
        self.api.send(Method::PUT, &path, |request| request.body(self.body(pairs))).ok()
    }

    /// The status and the two headers of a call that must be refused.
    #[track_caller]
    pub fn refused(&self, method: Method, path: &str, pairs: Pairs) -> String {
        let client = millrace_protocol::client::http_builder().build().unwrap();
        let request = client.request(method, format!("{}{path}", self.api.base));
        let request = request.bearer_auth(&self.api.token).body(self.body(pairs));
        let response = block_on(async { request.send().await }).unwrap();
        let header = |name| response.headers().get(name).map(|it| it.to_str().unwrap().to_owned());
        let message = header("oozie-error-message").expect("a refusal");
        assert!(message.starts_with(&header("oozie-error-code").unwrap()));
        format!("{} {message}", response.status().as_u16())
    }

    #[track_caller]
    pub fn info(&self, id: &str) -> Value {
        self.api.get(&format!("/job/{id}?show=info&offset=-1&len=-1")).ok()
    }

    pub fn show(&self, id: &str, what: &str) -> String {
        self.api.get(&format!("/job/{id}?show={what}")).text()
    }

    #[track_caller]
    pub fn becomes(&self, id: &str, status: &str) -> Value {
        let seen = eventually(&format!("{id} to be {status}"), || {
            let seen = self.api.get(&format!("/job/{id}?show=status")).ok()["status"].take();
            let is_final =
                ["SUCCEEDED", "KILLED", "FAILED", "DONEWITHERROR"].iter().any(|it| seen == *it);
            (seen == status || is_final).then_some(seen)
        });
        assert_eq!(seen, status, "{}", self.show(id, "log"));
        self.info(id)
    }

    #[track_caller]
    pub fn actions_become(&self, id: &str, statuses: &[&str]) -> Value {
        eventually(&format!("the actions of {id} to be {statuses:?}"), || {
            Some(self.info(id)["actions"].take()).filter(|it| each(it, "status") == statuses)
        })
    }
}
