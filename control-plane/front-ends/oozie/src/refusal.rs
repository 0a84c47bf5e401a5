//! Why a call was not carried out. Oozie's client reads only two headers.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use millrace_flow::diagnostic::{Diagnostic, Severity};
use millrace_flow::names::excerpt;
use millrace_protocol::client;

const LONGEST_HEADER: usize = 2000;

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Refusal {
    /// As the REST API has it.
    status: u16,
    code: &'static str,
    text: String,
}

pub fn refuse(code: &'static str, text: impl Into<String>) -> Refusal {
    Refusal { status: 400, code, text: text.into() }
}

pub fn unsupported(parameter: &str, value: &str) -> Refusal {
    refuse("E0303", format!("{parameter}={} is not supported here", excerpt(value)))
}

/// The errors among them, a line each.
pub fn mistakes(diagnostics: &[Diagnostic]) -> Refusal {
    let errors = diagnostics.iter().filter(|it| it.severity == Severity::Error);
    let lines = errors.map(|it| if it.file == "." { it.message.clone() } else { it.to_string() });
    refuse("E0701", Vec::from_iter(lines).join("\n"))
}

impl Refusal {
    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// Oozie's own code, unless the fault is the caller's rights or the server's.
    pub fn coded(self, code: &'static str) -> Self {
        if self.status == 400 { Self { code, ..self } } else { self }
    }
}

impl From<client::Error> for Refusal {
    fn from(error: client::Error) -> Self {
        let (status, code) = match &error {
            client::Error::Refused(problem) if !problem.diagnostics.is_empty() => {
                return mistakes(&problem.diagnostics);
            }
            client::Error::Refused(problem) => match problem.status {
                status @ (401 | 403) => (status, "E0500"),
                status @ (429 | 500..) => (status, "E0307"),
                404 => (400, "E0604"),
                409 => (400, "E1100"),
                _ => (400, "E0302"),
            },
            client::Error::Invalid(_) => (400, "E0302"),
            _ => (503, "E0307"),
        };
        Self { status, code, text: error.to_string() }
    }
}

fn failure(cause: impl std::fmt::Display) -> Refusal {
    tracing::error!("an Oozie call failed: {cause}");
    refuse("E0307", "the server failed; its log has the cause").status(500)
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        failure(error)
    }
}

impl From<tokio::task::JoinError> for Refusal {
    fn from(error: tokio::task::JoinError) -> Self {
        failure(error)
    }
}

impl From<Diagnostic> for Refusal {
    fn from(mistake: Diagnostic) -> Self {
        mistakes(&[mistake])
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let text = format!("{}: {}", self.code, self.text);
        let mut line = String::from_iter(text.chars().take(LONGEST_HEADER).map(|c| match c {
            ' '..='~' => c.to_string(),
            '\n' => "; ".into(),
            _ => format!("\\u{:04x}", u32::from(c)),
        }));
        line.truncate(LONGEST_HEADER);
        let headers = [("oozie-error-code", self.code.to_owned()), ("oozie-error-message", line)];
        let challenge = (self.status == 401).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_REQUEST);
        (status, headers, challenge, crate::wire::text(text + "\n")).into_response()
    }
}
