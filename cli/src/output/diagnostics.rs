//! Mistakes in a project, each with the line that it is on.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Component, Path};

use console::{style, truncate_str};
use millrace_flow::diagnostic::{Diagnostic, Severity};

use super::{inert, inert_lines, log_line};

const MOST_SOURCE_BYTES: u64 = 64 * 1024 * 1024;
const WIDEST_SOURCE_LINE: usize = 160;
/// A warning that comes more often than this is spelled out once.
const MOST_REPEATS: usize = 3;

pub fn show(diagnostics: &[Diagnostic], project: Option<&Path>) -> String {
    let mut repeated = HashMap::<&str, Vec<String>>::new();
    for it in diagnostics.iter().filter(|it| it.severity == Severity::Warning) {
        repeated.entry(&it.message).or_default().push(format!("{}:{}", inert(&it.file), it.line));
    }
    repeated.retain(|_, places| places.len() > MOST_REPEATS);
    let mut text = String::new();
    for in_one_file in diagnostics.chunk_by(|a, b| a.file == b.file) {
        let source =
            project.and_then(|root| source_lines(root, &in_one_file[0].file)).unwrap_or_default();
        for Diagnostic { severity, file, line, message } in in_one_file {
            let places =
                repeated.get_mut(message.as_str()).filter(|_| *severity == Severity::Warning);
            let places = places.map(std::mem::take);
            if places.as_ref().is_some_and(Vec::is_empty) {
                continue;
            }
            let label = style(format!("{severity}:")).for_stderr().bold();
            let label = if *severity == Severity::Error { label.red() } else { label.yellow() };
            // `.` is the project as a whole, which has no lines.
            if file != "." {
                text +=
                    &format!("{} ", style(format!("{}:{line}:", inert(file))).for_stderr().bold());
            }
            text += &format!("{label} {}\n", inert_lines(message));
            if let Some(source) = source.get((*line as usize).wrapping_sub(1)) {
                text += &format!("{} {source}\n", style(format!("{line:>5} |")).for_stderr().dim());
            }
            if let Some(places) = places {
                text += &format!("        Likewise at {}\n", places[1..].join(", "));
            }
        }
    }
    text
}

/// `file` may come from a server, so only a plain text file inside the project is read.
fn source_lines(root: &Path, file: &str) -> Option<Vec<String>> {
    let inside = Path::new(file).components().all(|part| matches!(part, Component::Normal(_)));
    let path = root.join(file);
    if !inside || !path.symlink_metadata().ok()?.is_file() {
        return None;
    }
    let lines = BufReader::new(File::open(path).ok()?.take(MOST_SOURCE_BYTES)).split(b'\n');
    let shown = |line: Vec<u8>| {
        let text = log_line(&line);
        truncate_str(text.trim_start_matches('\u{feff}'), WIDEST_SOURCE_LINE, "…").into_owned()
    };
    lines.map(|line| line.ok().filter(|line| !line.contains(&0)).map(shown)).collect()
}
