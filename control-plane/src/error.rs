//! Why a request was not carried out, as an RFC 9457 problem document.

use std::fmt::Display;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use millrace_flow::diagnostic::Diagnostic;
use millrace_protocol::api::Problem;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub struct Error {
    pub status: StatusCode,
    pub detail: String,
    pub diagnostics: Vec<Diagnostic>,
    /// In seconds.
    pub retry_after: Option<u64>,
}

impl Error {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), diagnostics: Vec::new(), retry_after: None }
    }

    pub fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn unauthorized(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, detail)
    }

    /// Also the answer for what exists but belongs to someone else.
    pub fn not_found(kind: &str, name: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no {kind} `{name}`"))
    }

    pub fn conflict(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn mistakes(what: &str, diagnostics: Vec<Diagnostic>) -> Self {
        let first = diagnostics.iter().min_by_key(|diagnostic| diagnostic.severity);
        let detail = first.map_or_else(String::new, |first| format!(", such as {first}"));
        Self { diagnostics, ..Self::invalid(format!("the {what} has mistakes{detail}")) }
    }

    pub fn too_many(detail: impl Display, wait: std::time::Duration) -> Self {
        let seconds = wait.as_secs() + 1;
        let detail = format!("{detail}; try again in {seconds}s");
        Self { retry_after: Some(seconds), ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail) }
    }

    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    /// The cause goes to the log only: it may name things that the caller must not see.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!("request failed: {cause:#}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed; its log has the cause")
    }

    /// Adds to the end of the message.
    pub fn with(mut self, more: impl AsRef<str>) -> Self {
        self.detail.push_str(more.as_ref());
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Error {}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        if crate::store::is_transient(&error) {
            tracing::debug!("the database is unavailable: {error}");
            Self::unavailable(crate::store::complaint(&error))
        } else {
            Self::internal(error)
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded => {
                Self::unavailable("the server's disk is full; try again shortly")
            }
            _ => Self::internal(error),
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        self.respond_with(())
    }
}

#[derive(serde::Serialize)]
struct Extended<T> {
    #[serde(flatten)]
    problem: Problem,
    #[serde(flatten)]
    members: T,
}

impl Error {
    /// The problem document, with further members.
    pub fn respond_with(self, members: impl serde::Serialize) -> Response {
        let for_audit = axum::Extension(Self::new(self.status, &self.detail));
        let problem = Problem {
            kind: "about:blank".into(),
            title: self.status.canonical_reason().unwrap_or_default().into(),
            status: self.status.as_u16(),
            detail: self.detail,
            diagnostics: self.diagnostics,
        };
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let retry = self.retry_after.map(|seconds| [(header::RETRY_AFTER, seconds)]);
        (
            self.status,
            content_type,
            challenge,
            retry,
            for_audit,
            Json(Extended { problem, members }),
        )
            .into_response()
    }
}
