//! The web UI: over plain HTTP, as a browser with no scripts, and in Chromium.

mod admin;
mod chromium;
mod pages;
mod sample;
mod sessions;

use std::collections::BTreeMap;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::harness::{Server, Team, block_on};

const PASSWORD: &str = "a long enough password";

/// Keeps cookies, and follows no redirect.
struct Visitor {
    server: String,
    cookies: BTreeMap<String, String>,
}

struct Page {
    status: u16,
    headers: HeaderMap,
    html: String,
}

impl Page {
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.status, 200, "{}", self.html);
        self.html
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    fn leads_to(&self) -> String {
        assert_eq!(self.status, 303, "{}", self.html);
        self.header("location").to_owned()
    }
}

/// What lies between the first `start` and the `end` after it.
#[track_caller]
fn between<'a>(html: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = html.split_once(start).unwrap_or_else(|| panic!("no {start} in:\n{html}"));
    rest.split_once(end).unwrap().0
}

fn add_member(team: &Team, name: &str, role: &str) {
    team.post("/users", json!({ "name": name, "password": PASSWORD, "role": role })).ok();
}

impl Visitor {
    fn new(server: &Server) -> Self {
        Self { server: server.url.clone(), cookies: BTreeMap::new() }
    }

    /// A new member, named after the role, and signed in.
    fn member(server: &Server, team: &Team, role: &str) -> Self {
        add_member(team, role, role);
        let mut visitor = Self::new(server);
        visitor.post("/ui/login", &[("name", role), ("password", PASSWORD)]).leads_to();
        visitor
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let client = millrace_protocol::client::http_builder();
        let client = client.redirect(reqwest::redirect::Policy::none()).build().unwrap();
        let cookies = self.cookies.iter().map(|(name, value)| format!("{name}={value}"));
        let request = client.request(method, format!("{}{path}", self.server));
        request.header("cookie", Vec::from_iter(cookies).join("; "))
    }

    fn send(&mut self, request: RequestBuilder) -> Page {
        let page = block_on(async {
            let response = request.send().await.unwrap();
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Page { status, headers, html: response.text().await.unwrap() }
        });
        for line in page.headers.get_all("set-cookie") {
            let pair = line.to_str().unwrap().split(';').next().unwrap();
            match pair.split_once('=').unwrap() {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.into(), value.into()),
            };
        }
        page
    }

    fn get(&mut self, path: &str) -> Page {
        self.send(self.request(Method::GET, path))
    }

    fn post(&mut self, path: &str, fields: &[(&str, &str)]) -> Page {
        self.send(self.request(Method::POST, path).form(fields))
    }

    fn csrf(&mut self) -> String {
        let home = self.get("/ui").leads_to();
        between(&self.get(&home).html, r#"name="csrf" value=""#, "\"").to_owned()
    }

    /// Posts as a form on one of our pages does.
    fn submit(&mut self, path: &str, fields: &[(&str, &str)]) -> Page {
        let csrf = self.csrf();
        self.post(path, &[fields, &[("csrf", &csrf)]].concat())
    }
}
