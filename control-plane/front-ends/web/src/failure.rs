//! Why a page cannot be shown. [`crate::guard`] turns it into a page of its own.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use millrace_flow::diagnostic::Diagnostic;
use millrace_protocol::client;

use crate::show;
use crate::visit::Frame;

pub type Result<T = Response, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub struct Failure {
    pub status: StatusCode,
    pub detail: String,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Template)]
#[template(path = "failure.html")]
struct Framed<'a> {
    frame: &'a Frame,
    failure: &'a Failure,
}

#[derive(Template)]
#[template(path = "failure_alone.html")]
struct Alone<'a> {
    failure: &'a Failure,
}

impl Failure {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), diagnostics: Vec::new() }
    }

    pub fn not_found(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    fn title(&self) -> &'static str {
        match self.status.as_u16() {
            403 => "You may not do that",
            404 => "Not found",
            410 => "No longer kept",
            429 => "Too many requests",
            503 => "The server is not ready",
            500.. => "Something went wrong",
            _ => "That did not work",
        }
    }

    pub(crate) fn page(&self, frame: Option<&Frame>) -> Response {
        let html = match frame {
            Some(frame) => Framed { frame, failure: self }.render(),
            None => Alone { failure: self }.render(),
        };
        (self.status, Html(html.unwrap_or_default())).into_response()
    }
}

impl From<client::Error> for Failure {
    fn from(error: client::Error) -> Self {
        match error {
            client::Error::Refused(problem) => Self {
                status: StatusCode::from_u16(problem.status).unwrap_or(StatusCode::BAD_GATEWAY),
                detail: problem.detail,
                diagnostics: problem.diagnostics,
            },
            client::Error::Invalid(detail) => Self::invalid(detail),
            other => Self::new(StatusCode::INTERNAL_SERVER_ERROR, other.to_string()),
        }
    }
}

impl From<askama::Error> for Failure {
    fn from(error: askama::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

pub fn render(page: impl Template) -> Result {
    Ok(Html(page.render()?).into_response())
}

/// A form again, with what was typed into it and the status of its refusal.
pub fn render_refused(status: StatusCode, page: impl Template) -> Result {
    Ok((status, Html(page.render()?)).into_response())
}
