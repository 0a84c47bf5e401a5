//! How a command ends, and the exit status that says so.

use std::path::{Path, PathBuf};

use millrace_flow::RunState;
use millrace_flow::diagnostic::{Diagnostic, Severity};
use millrace_protocol::client;

use crate::output::count;

pub type Outcome<T = Status> = Result<T, Failure>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    /// The run or the request failed.
    Failed = 1,
    /// The project or the command line is wrong.
    Invalid = 2,
}

impl From<RunState> for Status {
    fn from(state: RunState) -> Self {
        if state == RunState::Succeeded { Self::Success } else { Self::Failed }
    }
}

/// Why a command has no answer to print.
#[derive(Debug)]
pub struct Failure {
    pub status: Status,
    pub message: String,
    pub diagnostics: Vec<Diagnostic>,
    /// The project that the diagnostics are about, if it is on this machine.
    pub project: Option<PathBuf>,
}

impl Failure {
    pub fn failed(message: impl Into<String>) -> Self {
        Self {
            status: Status::Failed,
            message: message.into(),
            diagnostics: Vec::new(),
            project: None,
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self { status: Status::Invalid, ..Self::failed(message) }
    }

    pub fn mistakes(diagnostics: Vec<Diagnostic>) -> Self {
        let errors = diagnostics.iter().filter(|found| found.severity == Severity::Error).count();
        Self { diagnostics, ..Self::invalid(format!("the project has {}", count(errors, "error"))) }
    }

    pub fn in_project(self, path: &Path) -> Self {
        Self { project: Some(path.into()), ..self }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        // Some libraries' errors end with their cause, which would then be said twice.
        let mut message = error.to_string();
        for cause in error.chain().skip(1).map(ToString::to_string) {
            if !message.ends_with(&cause) {
                message += &format!(": {cause}");
            }
        }
        Self::failed(message)
    }
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::mistakes(vec![diagnostic])
    }
}

impl From<client::Error> for Failure {
    fn from(error: client::Error) -> Self {
        match error {
            client::Error::Refused(problem) if !problem.diagnostics.is_empty() => {
                Self::mistakes(problem.diagnostics)
            }
            client::Error::Refused(problem) if matches!(problem.status, 400 | 422) => {
                Self::invalid(problem.detail)
            }
            client::Error::Invalid(message) => Self::invalid(message),
            error => Self::failed(error.to_string()),
        }
    }
}
