//! Users who start runs and wait for them, asking one server after another until one answers.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use reqwest::{Client, Method};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::harness::{GIVE_UP_AFTER, Reply};

pub const USERS: usize = 24;
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Users {
    runtime: Runtime,
    client: Client,
    servers: Vec<String>,
    token: String,
    ledger: File,
    calls: AtomicUsize,
    tickets: AtomicUsize,
    /// The run that each one waits for.
    awaited: Mutex<BTreeMap<usize, i64>>,
    pub owe_a_cancel: AtomicBool,
    pub has_enough: AtomicBool,
    must_leave: AtomicBool,
}

/// A run whose start was answered, and how its user saw it end.
pub struct Acknowledged {
    pub run: i64,
    pub ticket: usize,
    pub was_cancelled: bool,
    pub state: String,
}

pub struct Leave<'a>(&'a Users);

impl Drop for Leave<'_> {
    fn drop(&mut self) {
        self.0.must_leave.store(std::thread::panicking(), Relaxed);
    }
}

impl Users {
    pub fn new(servers: Vec<String>, token: &str, ledger: PathBuf) -> Self {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        Self {
            runtime: runtime.worker_threads(1).enable_all().build().unwrap(),
            client: millrace_protocol::client::http_builder().timeout(PATIENCE).build().unwrap(),
            servers,
            token: token.into(),
            ledger: File::options().append(true).open(ledger).unwrap(),
            calls: 0.into(),
            tickets: 0.into(),
            awaited: Mutex::default(),
            owe_a_cancel: false.into(),
            has_enough: false.into(),
            must_leave: false.into(),
        }
    }

    /// So that a failing test does not wait for its users.
    pub fn leave_on_drop(&self) -> Leave<'_> {
        Leave(self)
    }

    fn call(&self, method: Method, path: &str, key: &str, body: &Value) -> Reply {
        let began = Instant::now();
        loop {
            let server = &self.servers[self.calls.fetch_add(1, Relaxed) % self.servers.len()];
            let url = format!("{server}/api/v1/teams/sales{path}");
            let mut request = self.client.request(method.clone(), url).bearer_auth(&self.token);
            if !body.is_null() {
                request = request.header("idempotency-key", key).json(body);
            }
            let reply = self.runtime.block_on(async {
                let response = request.send().await?;
                let status = response.status().as_u16();
                let bytes = response.bytes().await?.into();
                reqwest::Result::Ok(Reply { status, content_type: String::new(), bytes })
            });
            let trouble = match reply {
                Ok(reply) if reply.status != 503 => return reply,
                Ok(reply) => reply.text(),
                Err(error) => error.to_string(),
            };
            assert!(began.elapsed() < GIVE_UP_AFTER, "no server answers {path}: {trouble}");
            if self.must_leave.load(Relaxed) {
                std::panic::resume_unwind(Box::new("the test has failed"));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call(Method::GET, path, "", &Value::Null)
    }

    pub fn post(&self, path: &str, key: &str, body: &Value) -> Reply {
        self.call(Method::POST, path, key, body)
    }

    /// One user's runs, one after another.
    pub fn work(&self, user: usize) -> Vec<Acknowledged> {
        let mut runs = Vec::new();
        while !self.has_enough.load(Relaxed) || self.owe_a_cancel.load(Relaxed) {
            let ticket = self.tickets.fetch_add(1, Relaxed);
            let (key, body) = (ticket.to_string(), json!({ "params": { "ticket": ticket } }));
            let run = self.post("/projects/shop/flows/work/runs", &key, &body).ok()["id"]
                .as_i64()
                .unwrap();
            self.awaited.lock().unwrap().insert(user, run);
            let was_cancelled = self.owe_a_cancel.swap(false, Relaxed);
            if was_cancelled {
                std::thread::sleep(Duration::from_millis(ticket as u64 * 37 % 600));
                let reply = self.post(&format!("/runs/{run}/cancel"), "", &Value::Null);
                assert!(matches!(reply.status, 200..300 | 409), "{}", reply.text());
            }
            let state = loop {
                let seen = self.get(&format!("/runs/{run}?wait=5s")).ok();
                assert_eq!(
                    seen["params"]["ticket"], ticket,
                    "run {run} was lost, and its id reused"
                );
                if !seen["ended_at"].is_null() {
                    break seen["state"].as_str().unwrap().to_owned();
                } else if self.must_leave.load(Relaxed) {
                    return runs;
                }
            };
            (&self.ledger).write_all(format!("over {run}\n").as_bytes()).unwrap();
            self.awaited.lock().unwrap().remove(&user);
            runs.push(Acknowledged { run, ticket, was_cancelled, state });
            if self.must_leave.load(Relaxed) {
                break;
            }
        }
        runs
    }

    /// The jobs of the runs that are being waited for.
    pub fn waiting(&self) -> Vec<String> {
        let runs = Vec::from_iter(self.awaited.lock().unwrap().values().copied());
        runs.iter().take(3).map(|run| self.get(&format!("/runs/{run}/jobs")).text()).collect()
    }
}
