//! Everything that is printed. With `--json`, stdout gets exactly one value and nothing else.

pub mod backfills;
mod diagnostics;
pub mod runs;
mod table;
mod text;

use std::cell::{Cell, OnceCell};
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget};
use millrace_flow::diagnostic::Diagnostic;
use serde::Serialize;
use serde_json::json;

pub use self::table::{Entry, Table};
pub use self::text::{count, inert, inert_lines, instant, log_line};
use crate::failure::{Outcome, Status};

pub struct Output {
    json: bool,
    answered: Cell<bool>,
    /// Why stdout takes no more. The command still ends in good order.
    closed: OnceCell<io::Error>,
    /// Progress bars, which give way to remarks and questions.
    bars: MultiProgress,
}

impl Output {
    pub fn new(json: bool) -> Self {
        let bars = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
        Self { json, answered: Cell::new(false), closed: OnceCell::new(), bars }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    pub fn is_closed(&self) -> bool {
        self.closed.get().is_some()
    }

    /// The command's answer: `value` with `--json`, and otherwise `text`.
    pub fn answer(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Status {
        if !self.json {
            self.write(format!("{}\n", text().trim_end()).as_bytes());
        } else if !self.answered.replace(true) {
            let mut json = serde_json::to_vec_pretty(value).expect("answers are JSON");
            json.push(b'\n');
            self.write(&json);
        }
        Status::Success
    }

    /// The answer of a command that has nothing to tell but that it worked.
    pub fn done(&self, message: &str) -> Status {
        self.answer(&json!({ "message": message }), || inert(message))
    }

    /// A list as a table with one row for each item. `what` is their plural, for an empty one.
    pub fn list<T: Serialize, const N: usize>(
        &self,
        items: &[T],
        what: &str,
        headings: [&str; N],
        row: impl Fn(&T) -> [Entry; N],
    ) -> Status {
        self.answer(&items, || match items {
            [] => format!("No {what}."),
            _ => Table::new(headings, items.iter().map(row)).to_string(),
        })
    }

    /// A token by itself on stdout, for a script to capture, with its explanation on stderr.
    pub fn token(&self, value: &impl Serialize, token: &str, explanation: &str) -> Status {
        if !self.json {
            self.note(explanation);
        }
        self.answer(value, || inert(token))
    }

    /// Text on the way to an answer, which `--json` leaves out.
    pub fn print(&self, text: impl AsRef<[u8]>) {
        if !self.json {
            self.write(text.as_ref());
        }
    }

    /// A remark on stderr.
    pub fn note(&self, text: &str) {
        self.bars.suspend(|| to_stderr(&format!("{}\n", inert_lines(text))));
    }

    /// Hidden unless stdout is a terminal.
    pub fn progress_bar(&self) -> ProgressBar {
        self.bars.add(ProgressBar::hidden())
    }

    /// Whether the user says yes. `None` if there is no terminal to ask in.
    pub async fn ask(&self, question: &str) -> Option<bool> {
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return None;
        }
        let _ = self.bars.clear();
        self.bars.set_draw_target(ProgressDrawTarget::hidden());
        to_stderr(&format!("{} [y/N] ", inert_lines(question)));
        let line = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await;
        self.bars.set_draw_target(ProgressDrawTarget::stdout());
        Some(matches!(line.ok()??.ok()?.trim().to_lowercase().as_str(), "y" | "yes"))
    }

    /// On stderr, with their source lines if `project` is a folder.
    pub fn diagnostics(&self, diagnostics: &[Diagnostic], project: Option<&Path>) {
        to_stderr(&diagnostics::show(diagnostics, project));
    }

    fn write(&self, bytes: &[u8]) {
        let mut stdout = io::stdout().lock();
        if !self.is_closed()
            && let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush())
        {
            let _ = self.closed.set(error);
        }
    }

    pub fn reject_usage(&self, error: &clap::Error) -> ExitCode {
        let _ = error.print();
        self.failure_as_json(error.to_string().trim_start_matches("error: ").trim_end(), &[]);
        ExitCode::from(Status::Invalid as u8)
    }

    pub fn finish(&self, outcome: Outcome) -> ExitCode {
        let mut status = outcome.unwrap_or_else(|failure| {
            self.diagnostics(&failure.diagnostics, failure.project.as_deref());
            complain(&failure.message);
            self.failure_as_json(&failure.message, &failure.diagnostics);
            failure.status
        });
        // A reader that has seen enough, like `head`, is no failure. A full disk is.
        if let Some(error) =
            self.closed.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
        {
            complain(&format!("cannot write to stdout: {error}"));
            status = Status::Failed;
        }
        ExitCode::from(status as u8)
    }

    fn failure_as_json(&self, message: &str, diagnostics: &[Diagnostic]) {
        if self.json {
            self.answer(&json!({ "error": message, "diagnostics": diagnostics }), String::new);
        }
    }
}

fn complain(message: &str) {
    if crate::logging::takes_errors() {
        return tracing::error!("{message}");
    }
    to_stderr(&format!("{} {}\n", style("error:").for_stderr().red().bold(), inert_lines(message)));
}

/// Unlike `eprint!`, this does not panic when nobody reads.
fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
