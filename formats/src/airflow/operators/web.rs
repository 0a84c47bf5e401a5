//! HTTP requests and mail.

use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use super::{Builder, Gives, Outcome};

/// The most that the job type takes. Airflow has no limit.
const REQUEST_TIMEOUT: &str = "10m";

impl Builder<'_> {
    pub(super) fn http(&mut self) -> Outcome<&'static str> {
        self.request("data")?;
        self.ignore(&["log_response", "warn_on_non_idempotent"]);
        if self.scene.task.retries > 0 {
            self.changed("a status of 4xx, other than 408 and 429, is not retried");
        }
        self.native.result = Some(Gives::Body);
        Ok("http")
    }

    /// `payload` names the argument that is the query of a GET, and the body of any other request.
    pub(super) fn request(&mut self, payload: &str) -> Outcome {
        self.connect("http_conn_id", "http_default")?;
        self.args.retain(|name, _| !name.starts_with("tcp_keep_alive"));
        let method = self.fixed("method")?.unwrap_or_default().to_uppercase();
        let mut path = self.text("endpoint", true)?.unwrap_or_default();
        let mut headers = self.map("headers")?;
        let is_map = self.args.get(payload).is_some_and(Value::is_object);
        let has_type = headers.keys().any(|name| name.eq_ignore_ascii_case("content-type"));
        match (&*method, is_map) {
            ("GET", true) => {
                for (name, value) in self.map(payload)? {
                    let value = value.as_str().unwrap_or_default();
                    let is_one_value = value.matches("{{").count() == 1
                        && value.starts_with("{{")
                        && value.ends_with("}}");
                    if millrace_flow::template::is_template(value) && !is_one_value {
                        return Err(format!(
                            "a value of its `{payload}` mixes text and a template"
                        ));
                    }
                    let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                    let value = if is_one_value { value.to_owned() } else { encoded(value) };
                    path += &format!(
                        "{}{}={value}",
                        if path.contains('?') { '&' } else { '?' },
                        encoded(&name)
                    );
                }
            }
            ("GET" | "HEAD", _) => {}
            (_, true) if !has_type => {
                let form = self.map(payload)?;
                if !form.is_empty() {
                    headers
                        .insert("Content-Type".into(), "application/x-www-form-urlencoded".into());
                }
                self.set("body", form);
            }
            (_, true) => {}
            (_, false) => {
                let body = self.text(payload, true)?;
                self.set("body", body);
            }
        }
        self.set("method", Some(method).filter(|it| !it.is_empty()));
        self.set("path", Some(path).filter(|it| !it.is_empty()));
        self.set("headers", headers);
        self.set("expect", json!(["2xx", "3xx"]));
        self.set("request_timeout", REQUEST_TIMEOUT);
        Ok(())
    }

    pub(super) fn email(&mut self) -> Outcome<&'static str> {
        self.connect("conn_id", "smtp_default")?;
        self.ignore(&["mime_subtype", "mime_charset"]);
        let copies = self.list("cc")?;
        if !copies.is_empty() {
            self.changed("the addresses of `cc` are added to `to`");
        }
        let mut to = Vec::new();
        for text in self.list("to")?.into_iter().chain(copies) {
            match millrace_flow::template::is_template(&text) {
                true => to.push(text),
                false => to.extend(text.split([',', ';']).map(|it| it.trim().to_owned())),
            }
        }
        to.retain(|address| !address.is_empty());
        let (subject, body) = (self.required("subject", false)?, self.text("html_content", false)?);
        if body.as_ref().is_some_and(|body| body.contains('<')) {
            self.changed("its HTML is sent as plain text");
        }
        self.set("to", to);
        self.set("subject", subject);
        self.set("body", body);
        Ok("email")
    }
}
