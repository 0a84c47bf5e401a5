//! The ways in which a call to the server can fail.

use std::io;
use std::path::PathBuf;

use reqwest::{Response, StatusCode};

use crate::api::Problem;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.detail)]
    Refused(Box<Problem>),
    #[error("no answer from {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("{server} did not answer as a Millrace server does: {cause}")]
    Unexpected { server: String, cause: String },
    /// The request could not be made from what was given.
    #[error("{0}")]
    Invalid(String),
    #[error("cannot read {}: {cause}", .path.display())]
    File { path: PathBuf, cause: io::Error },
}

impl Error {
    /// The HTTP status, if the server refused.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused(problem) => Some(problem.status),
            _ => None,
        }
    }

    /// Whether the same call may succeed once the server, or a proxy's backend, is up again.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. }) || matches!(self.status(), Some(429 | 502..=504))
    }

    pub(super) fn unreachable(server: &url::Url, error: &reqwest::Error) -> Self {
        let mut cause = root_cause(error);
        if cause.contains("UnknownIssuer") {
            cause
                .push_str("; name its authority's certificate with --ca-cert or $MILLRACE_CA_CERT");
        }
        Self::Unreachable { server: origin(server), cause }
    }

    pub(super) fn unexpected(server: &url::Url, cause: impl ToString) -> Self {
        Self::Unexpected { server: origin(server), cause: cause.to_string() }
    }

    pub(super) async fn refusal(response: Response) -> Self {
        let (status, server) = (response.status(), origin(response.url()));
        let problem = response.json().await.unwrap_or_else(|_| bare_problem(status, &server));
        Self::Refused(Box::new(problem))
    }
}

/// The outer layers only repeat the URL; the innermost says what went wrong.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    crate::address::root_cause(error).to_string()
}

/// Without any password that the URL holds.
fn origin(url: &url::Url) -> String {
    url.origin().ascii_serialization()
}

/// Stands in for the problem document that a proxy does not send.
fn bare_problem(status: StatusCode, server: &str) -> Problem {
    Problem {
        kind: "about:blank".into(),
        title: status.canonical_reason().unwrap_or_default().into(),
        status: status.as_u16(),
        detail: format!("{server} answered {status}"),
        diagnostics: Vec::new(),
    }
}
