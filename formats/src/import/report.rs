//! What an import says about each flow. A finding never quotes a value, which may be a password.

use std::collections::HashSet;
use std::fmt;

use millrace_flow::diagnostic::Diagnostic;
use millrace_flow::model::is_default;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Worth knowing, although the flow does what it did.
    Note,
    /// It works, but not quite as before.
    Changed,
    /// Something is left out, or fails until a person has dealt with it.
    Unsupported,
}

/// The worst of a flow's findings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Exact,
    Changed,
    Unsupported,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Finding {
    pub level: Level,
    /// In the source.
    pub file: String,
    /// From 1. It is 0 for what comes from a server and not from a file.
    #[serde(skip_serializing_if = "is_default")]
    pub line: u32,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct FlowReport {
    pub name: String,
    pub verdict: Verdict,
    /// The file that was written for it.
    pub file: Option<String>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Default, Serialize)]
pub struct ImportReport {
    pub flows: Vec<FlowReport>,
    /// Those that concern no one flow.
    pub findings: Vec<Finding>,
    /// What `check` refuses in the files that were written.
    pub mistakes: Vec<Diagnostic>,
}

impl Finding {
    pub fn new(level: Level, file: &str, line: u32, message: impl Into<String>) -> Self {
        Self { level, file: file.to_owned(), line, message: message.into() }
    }
}

impl FlowReport {
    pub fn new(name: String, file: Option<String>, mut findings: Vec<Finding>) -> Self {
        put_in_order(&mut findings);
        let verdict = match findings.first().map(|worst| worst.level) {
            None | Some(Level::Note) => Verdict::Exact,
            Some(Level::Changed) => Verdict::Changed,
            Some(Level::Unsupported) => Verdict::Unsupported,
        };
        Self { name, verdict, file, findings }
    }
}

/// The worst first, each once.
fn put_in_order(findings: &mut Vec<Finding>) {
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.clone()));
    findings.sort_by(|a, b| (b.level, &a.file, a.line).cmp(&(a.level, &b.file, b.line)));
}

impl ImportReport {
    /// A flow whose file is refused does not work, whatever else was found.
    pub(super) fn settle(&mut self) {
        put_in_order(&mut self.findings);
        let refused: HashSet<&String> = self.mistakes.iter().map(|it| &it.file).collect();
        for flow in &mut self.flows {
            if flow.file.as_ref().is_some_and(|file| refused.contains(file)) {
                flow.verdict = Verdict::Unsupported;
            }
        }
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.flows.iter().filter(|flow| flow.verdict == verdict).count()
    }
}

fn word(variant: impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = if self.line == 0 { String::new() } else { format!(":{}", self.line) };
        write!(f, "{}{line}: {}: {}", self.file, word(self.level), self.message)
    }
}

impl fmt::Display for ImportReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for flow in &self.flows {
            writeln!(f, "{}: {}", flow.name, word(flow.verdict))?;
            flow.findings.iter().try_for_each(|finding| writeln!(f, "  {finding}"))?;
        }
        if !self.findings.is_empty() {
            writeln!(f, "\nBesides:")?;
            self.findings.iter().try_for_each(|finding| writeln!(f, "  {finding}"))?;
        }
        if !self.mistakes.is_empty() {
            writeln!(f, "\nFix these in the written files before you deploy:")?;
            self.mistakes.iter().try_for_each(|mistake| writeln!(f, "  {mistake}"))?;
        }
        let [exact, changed, unsupported] =
            [Verdict::Exact, Verdict::Changed, Verdict::Unsupported].map(|it| self.count(it));
        writeln!(f, "\nFlows: {exact} exact, {changed} changed, {unsupported} unsupported.")
    }
}
