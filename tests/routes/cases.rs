//! The lines of `cases.txt`, and the routes that need one.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::Value;

use crate::harness::Api;

pub const TEAM: &str = "/api/v1/teams/{team}";
const METHODS: [Method; 5] =
    [Method::GET, Method::PUT, Method::PATCH, Method::POST, Method::DELETE];

pub struct Case {
    pub method: Method,
    /// With its placeholders and query.
    pub path: String,
    pub who: &'static str,
    pub is_narrowed: bool,
    pub body: &'static str,
}

impl Case {
    /// As [`served`] writes it.
    pub fn route(&self) -> String {
        format!("{} {}", self.method, self.path.split('?').next().unwrap())
    }
}

/// Reads come first and deletions last, each thing after those that depend on it.
pub fn all() -> Vec<Case> {
    let lines = include_str!("cases.txt").lines().filter(|line| !line.starts_with('#'));
    let mut cases = Vec::from_iter(lines.map(|line| {
        let mut words = line.splitn(4, ' ');
        let [method, path, who, body] = [(); 4].map(|()| words.next().unwrap_or_default());
        Case {
            method: method.parse().unwrap(),
            path: path.strip_prefix('T').map_or(path.into(), |rest| format!("{TEAM}{rest}")),
            who: who.trim_end_matches('*'),
            is_narrowed: who.ends_with('*'),
            body,
        }
    }));
    let rank = |case: &Case| METHODS.iter().position(|method| *method == case.method);
    cases.sort_by_key(|case| (rank(case), Reverse(case.path.clone())));
    cases
}

/// Each route of an OpenAPI document, and whether it is said to need no token.
pub fn described(document: &Value) -> Vec<(String, bool)> {
    let mut routes = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        let operations = item.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters");
        routes.extend(operations.map(|(method, operation)| {
            (format!("{} {path}", method.to_uppercase()), operation.get("security").is_some())
        }));
    }
    routes
}

/// A router cannot be asked for its paths, so those that bypass OpenAPI are found in the source.
fn undescribed_paths() -> BTreeSet<String> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../control-plane/src");
    let files = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    let mut paths = BTreeSet::new();
    for file in files.filter(|file| file.file_type().is_file()) {
        let source = std::fs::read_to_string(file.path()).unwrap();
        for call in [".route(", ".route_service(", ".nest_service("] {
            for rest in source.split(call).skip(1) {
                let literal = rest.trim_start().strip_prefix('"').and_then(|it| it.split_once('"'));
                let (path, _) = literal.expect("write a route's path as a literal");
                paths.insert(path.to_owned());
            }
        }
    }
    paths
}

pub fn served(stranger: &Api, document: &Value) -> BTreeSet<String> {
    let mut routes = BTreeSet::from_iter(described(document).into_iter().map(|(route, _)| route));
    for written in undescribed_paths() {
        let mut is_found = false;
        for prefix in ["", TEAM, millrace_protocol::agent::PREFIX] {
            let path = format!("{prefix}{written}");
            for method in METHODS {
                let reply = stranger.send(method.clone(), &path, |request| request);
                if reply.status != 405 && !reply.text().contains("no such route") {
                    routes.insert(format!("{method} {path}"));
                    is_found = true;
                }
            }
        }
        assert!(is_found, "under which prefix is {written} served?");
    }
    routes
}
