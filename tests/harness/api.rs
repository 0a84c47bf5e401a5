//! The REST API as plain HTTP and JSON, so that tests see the names and shapes that users do.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{block_on, eventually, zip};

/// A caller. Paths are relative to `base`.
#[derive(Clone)]
pub struct Api {
    pub base: String,
    pub token: String,
}

pub struct Reply {
    pub status: u16,
    pub content_type: String,
    pub bytes: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// The JSON of an answer that must be a success.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{}: {}", self.status, self.text());
        if self.bytes.is_empty() {
            Value::Null
        } else {
            serde_json::from_slice(&self.bytes).unwrap()
        }
    }

    #[track_caller]
    pub fn items(self) -> Vec<Value> {
        self.ok()["items"].as_array().unwrap().clone()
    }

    /// The problem document of an answer that must have this status.
    #[track_caller]
    pub fn refused(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        assert_eq!(self.content_type, "application/problem+json");
        serde_json::from_slice(&self.bytes).unwrap()
    }
}

impl Api {
    pub fn with_token(&self, token: &Value) -> Self {
        Self { base: self.base.clone(), token: token.as_str().unwrap().into() }
    }

    pub fn send(
        &self,
        method: Method,
        path: &str,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Reply {
        block_on(async {
            let client = millrace_protocol::client::http_builder()
                .timeout(super::GIVE_UP_AFTER)
                .build()
                .unwrap();
            let mut request = client.request(method, format!("{}{path}", self.base));
            if !self.token.is_empty() {
                request = request.bearer_auth(&self.token);
            }
            let response = fill(request).send().await.unwrap();
            let content_type =
                response.headers().get("content-type").map(|value| value.to_str().unwrap().into());
            Reply {
                status: response.status().as_u16(),
                content_type: content_type.unwrap_or_default(),
                bytes: response.bytes().await.unwrap().into(),
            }
        })
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, |request| request)
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send(
            Method::POST,
            path,
            |request| if body.is_null() { request } else { request.json(&body) },
        )
    }

    pub fn put(&self, path: &str, body: Value) -> Reply {
        self.send(
            Method::PUT,
            path,
            |request| if body.is_null() { request } else { request.json(&body) },
        )
    }

    pub fn patch(&self, path: &str, body: Value) -> Reply {
        self.send(Method::PATCH, path, |request| request.json(&body))
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send(Method::DELETE, path, |request| request)
    }

    /// Uploads these files as the project `shop`.
    pub fn upload(&self, files: &[(&str, &str)]) -> Reply {
        let fill = |request: RequestBuilder| {
            request.header("content-type", "application/zip").body(zip(files))
        };
        self.send(Method::PUT, "/projects/shop", fill)
    }

    /// Deploys this as `shop/nightly`.
    #[track_caller]
    pub fn deploy(&self, flow: &str) -> Value {
        self.upload(&[("nightly.flow.yaml", flow)]).ok()
    }

    pub fn request_run(&self, body: Value) -> Reply {
        self.post("/projects/shop/flows/nightly/runs", body)
    }

    #[track_caller]
    pub fn start(&self, body: Value) -> Run {
        self.run(&self.request_run(body).ok())
    }

    /// Starts another flow of the project `shop`.
    #[track_caller]
    pub fn start_flow(&self, flow: &str, body: Value) -> Run {
        self.run(&self.post(&format!("/projects/shop/flows/{flow}/runs"), body).ok())
    }

    #[track_caller]
    pub fn deploy_and_start(&self, flow: &str) -> Run {
        self.deploy(flow);
        self.start(json!({}))
    }

    pub fn run(&self, run: &Value) -> Run {
        let id = run["id"].as_i64().unwrap();
        Run {
            id,
            api: Self { base: format!("{}/runs/{id}", self.base), token: self.token.clone() },
        }
    }
}

pub struct Run {
    pub id: i64,
    pub api: Api,
}

impl Run {
    /// Waits for the run to end, which it must do in this state.
    #[track_caller]
    pub fn ends(&self, state: &str) -> Value {
        let run = self.api.get("?wait=100s").ok();
        assert_eq!(
            run["state"],
            state,
            "{run:#}\n{:#}",
            Value::from(self.api.get("/jobs").items())
        );
        run
    }

    #[track_caller]
    pub fn job(&self, name: &str) -> Value {
        self.api.get("/jobs").items().into_iter().find(|job| job["name"] == name).expect(name)
    }

    #[track_caller]
    pub fn job_becomes(&self, name: &str, state: &str) -> Value {
        eventually(&format!("{name} to be {state}"), || {
            Some(self.job(name)).filter(|job| job["state"] == state)
        })
    }

    #[track_caller]
    pub fn log(&self, job: &str, query: &str) -> String {
        let reply = self.api.get(&format!("/jobs/{job}/log?{query}"));
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.text()
    }

    #[track_caller]
    pub fn log_becomes(&self, job: &str, text: &str) {
        super::until(&format!("{job} to print {text:?}"), || self.log(job, "") == text);
    }
}
