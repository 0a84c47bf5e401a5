//! Azkaban's AJAX API, as plain HTTP and through its public clients.

mod access;
mod clients;
mod executions;
mod portal;
mod projects;
mod schedules;

use reqwest::header::HeaderMap;
use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::harness::{Api, Server, block_on, eventually, zip};

const PASSWORD: &str = "a-long-password";
const IN_MAIN: (&str, &str) = ("useExecutor.properties", "useExecutor=main\n");
const AT_GATE: (&str, &str) = ("wait.sh", crate::harness::AT_GATE);

type Pairs<'a> = &'a [(&'a str, &'a str)];

struct Answer {
    status: u16,
    headers: HeaderMap,
    text: String,
}

impl Answer {
    #[track_caller]
    fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).expect(&self.text)
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// A program that holds a session.
struct Portal {
    url: String,
    session: String,
}

fn add_member(team: &Api, name: &str, role: &str) {
    team.post("/users", json!({ "name": name, "password": PASSWORD, "role": role })).ok();
}

impl Portal {
    fn anonymous(server: &Server) -> Self {
        Self { url: server.url.clone(), session: "expired".into() }
    }

    /// Adds a member to the team, and logs in with the bare name.
    fn of(server: &Server, team: &Api, name: &str, role: &str) -> Self {
        add_member(team, name, role);
        let answer = Self::anonymous(server).log_in(name, PASSWORD).json(200);
        Self { url: server.url.clone(), session: answer["session.id"].as_str().unwrap().into() }
    }

    fn log_in(&self, name: &str, password: &str) -> Answer {
        let form = [("action", "login"), ("username", name), ("password", password)];
        self.send(Method::POST, "/", |request| request.form(&form))
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Answer {
        block_on(async {
            let client = millrace_protocol::client::http_builder();
            let client = client.redirect(reqwest::redirect::Policy::none()).build().unwrap();
            let request = fill(client.request(method, format!("{}{path}", self.url)));
            let response = request.send().await.unwrap();
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Answer { status, headers, text: response.text().await.unwrap() }
        })
    }

    fn get(&self, path: &str, query: Pairs<'_>) -> Answer {
        let session = [("session.id", &self.session)];
        self.send(Method::GET, path, |request| request.query(&session).query(query))
    }

    fn post(&self, path: &str, form: Pairs<'_>) -> Answer {
        let form = [form, &[("session.id", &self.session)]].concat();
        self.send(Method::POST, path, |request| request.form(&form))
    }

    #[track_caller]
    fn ajax(&self, path: &str, call: &str, form: Pairs<'_>) -> Value {
        self.post(path, &[&[("ajax", call)], form].concat()).json(200)
    }

    /// A call about the project `shop`.
    #[track_caller]
    fn manage(&self, call: &str, form: Pairs<'_>) -> Value {
        self.ajax("/manager", call, &[form, &[("project", "shop")]].concat())
    }

    fn create(&self, name: &str, description: &str) -> Value {
        let form = [("action", "create"), ("name", name), ("description", description)];
        self.post("/manager", &form).json(200)
    }

    /// To `shop`, with the file ahead of the other fields.
    fn upload(&self, files: Pairs<'_>) -> Answer {
        let file = Part::bytes(zip(files)).file_name("shop.zip").mime_str("application/zip");
        let form = Form::new().part("file", file.unwrap()).text("ajax", "upload");
        let form = form.text("project", "shop").text("session.id", self.session.clone());
        self.send(Method::POST, "/manager", |request| request.multipart(form))
    }

    #[track_caller]
    fn install(&self, files: Pairs<'_>) {
        self.create("shop", "Orders");
        self.upload(files).json(200);
    }

    #[track_caller]
    fn try_execute(&self, flow: &str, options: Pairs<'_>) -> Value {
        let form = [options, &[("project", "shop"), ("flow", flow)]].concat();
        self.ajax("/executor", "executeFlow", &form)
    }

    #[track_caller]
    fn execute(&self, flow: &str, options: Pairs<'_>) -> String {
        let answer = self.try_execute(flow, options);
        assert!(answer["execid"].as_i64() > Some(0), "{answer}");
        answer["execid"].to_string()
    }

    #[track_caller]
    fn execution(&self, id: &str, call: &str, form: Pairs<'_>) -> Value {
        self.ajax("/executor", call, &[form, &[("execid", id)]].concat())
    }

    /// Waits for the execution to have this status.
    #[track_caller]
    fn sees(&self, id: &str, status: &str) -> Value {
        eventually(status, || {
            let found = self.execution(id, "fetchexecflow", &[]);
            assert!(found["status"] == status || found["endTime"] == -1, "{found:#}");
            Some(found).filter(|found| found["status"] == status)
        })
    }

    #[track_caller]
    fn sees_job(&self, id: &str, job: &str, status: &str) {
        crate::harness::until(&format!("{job} to be {status}"), || {
            self.execution(id, "flowInfo", &[])["nodeStatus"][job] == status
        });
    }

    #[track_caller]
    fn try_schedule(&self, flow: &str, cron: &str, options: Pairs<'_>) -> Value {
        let form = [("projectName", "shop"), ("flow", flow), ("cronExpression", cron)];
        self.ajax("/schedule", "scheduleCronFlow", &[&form, options].concat())
    }
}

/// One field of each object of a list.
fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}
