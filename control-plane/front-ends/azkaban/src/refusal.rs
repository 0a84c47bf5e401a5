//! Why a call was not carried out. Azkaban says so in the body of a 200.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use millrace_flow::diagnostic::{Diagnostic, Severity};
use millrace_protocol::client;
use serde_json::{Value, json};

use crate::wire;

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Refusal {
    /// As the REST API has it.
    pub status: StatusCode,
    pub text: String,
    pub mistakes: Vec<Diagnostic>,
}

pub fn refuse(text: impl Into<String>) -> Refusal {
    Refusal { status: StatusCode::BAD_REQUEST, text: text.into(), mistakes: Vec::new() }
}

pub fn unknown_call(name: &str) -> Refusal {
    refuse(format!("Cannot execute command {}", millrace_flow::names::excerpt(name)))
}

impl From<client::Error> for Refusal {
    fn from(error: client::Error) -> Self {
        let (status, mut mistakes) = match &error {
            client::Error::Refused(problem) => (problem.status, problem.diagnostics.clone()),
            // Such a name cannot be that of anything.
            client::Error::Invalid(_) => (404, Vec::new()),
            _ => (500, Vec::new()),
        };
        mistakes.retain(|mistake| mistake.severity == Severity::Error);
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Self { status, text: error.to_string(), mistakes }
    }
}

impl Refusal {
    /// Azkaban's own words, if it has this status.
    pub fn worded(self, status: u16, text: impl Into<String>) -> Self {
        if self.status == status { Self { text: text.into(), ..self } } else { self }
    }

    /// Whether the same call could succeed later. A client must not take that for an answer.
    pub fn is_passing(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS || self.status.is_server_error()
    }

    /// For the calls that answer with a `status`.
    pub fn into_status(self) -> Result<Value> {
        match self.is_passing() || self.status == StatusCode::UNAUTHORIZED {
            true => Err(self),
            false => Ok(json!({ "status": "error", "message": self.text })),
        }
    }

    /// An answer with `fields` beside the error.
    pub fn beside(self, fields: Value) -> Response {
        let status = if self.is_passing() { self.status } else { StatusCode::OK };
        let text = if self.status == StatusCode::UNAUTHORIZED { "session" } else { &self.text };
        (status, wire::json(&wire::merged(fields, json!({ "error": text })))).into_response()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        self.beside(json!({}))
    }
}

pub trait Wording<T> {
    /// See [`Refusal::worded`].
    fn worded(self, status: u16, text: impl Into<String>) -> Result<T>;
}

impl<T, E: Into<Refusal>> Wording<T> for Result<T, E> {
    fn worded(self, status: u16, text: impl Into<String>) -> Result<T> {
        self.map_err(|error| error.into().worded(status, text))
    }
}
