//! The config file. All of it is checked, whichever of its tables is wanted.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory};
use millrace_agent::{Config, Limits};
use millrace_flow::diagnostic::{Diagnostic, Severity};
use millrace_flow::names;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::{AGENT, SERVER, Setting};
use crate::args::Cli;
use crate::failure::{Failure, Outcome};
use crate::output::count;

/// The default is an empty file.
#[derive(Default)]
pub struct ConfigFile {
    path: PathBuf,
    bytes: Vec<u8>,
    /// By `table.key`, as a command line would say it.
    settings: HashMap<String, Vec<String>>,
    limits: Limits,
    /// Each with its offset.
    mistakes: Vec<(usize, String)>,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Outcome<Self> {
        let unreadable =
            |cause| Failure::invalid(format!("cannot read {}: {cause}", path.display()));
        let bytes = std::fs::read(path).map_err(unreadable)?;
        let mut file = Self { path: path.into(), bytes: bytes.clone(), ..Self::default() };
        match str::from_utf8(&bytes).map(DeTable::parse) {
            Ok(Ok(root)) => file.read_tables(root.into_inner()),
            Ok(Err(error)) => file.note(&error),
            Err(error) => file
                .mistakes
                .push((error.valid_up_to(), "this is not UTF-8; save the file as UTF-8".into())),
        }
        if file.mistakes.is_empty() {
            return Ok(file);
        }
        file.mistakes.sort();
        let diagnostics = file.mistakes.iter().map(|(offset, message)| Diagnostic {
            severity: Severity::Error,
            file: path.display().to_string(),
            line: line_at(&bytes, *offset),
            message: message.clone(),
        });
        let summary = format!("the config file has {}", count(file.mistakes.len(), "mistake"));
        Err(Failure { diagnostics: diagnostics.collect(), ..Failure::invalid(summary) })
    }

    pub(super) fn words(&self, table: &str, key: &str) -> &[String] {
        self.settings.get(&format!("{table}.{key}")).map_or(&[], Vec::as_slice)
    }

    pub fn impose_limits(self, config: Config) -> Config {
        let place = |offset| format!("{}:{}", self.path.display(), line_at(&self.bytes, offset));
        self.limits.impose(config, folder_of(&self.path), place)
    }

    fn read_tables(&mut self, root: DeTable<'_>) {
        let program = Cli::command();
        for (name, table) in root {
            let (offset, name) = (name.span().start, name.into_inner());
            match table.into_inner() {
                DeValue::Table(table) if [SERVER, AGENT].contains(&&*name) => {
                    self.read_table(&program, &name, table);
                }
                DeValue::Table(_) => {
                    let tables = "[server], [agent], [agent.team.NAME] and [agent.kerberos.USER]";
                    let message = format!("unknown table `{name}`; the tables are {tables}");
                    self.mistakes.push((offset, message));
                }
                _ => {
                    let message = format!("`{name}` must be below a line [server] or [agent]");
                    self.mistakes.push((offset, message));
                }
            }
        }
    }

    fn read_table(&mut self, program: &Command, name: &str, table: DeTable<'_>) {
        let mut limits = DeTable::new();
        for (spanned, value) in table {
            let (offset, key) = (spanned.span().start, &**spanned.get_ref());
            if let Some(setting) = Setting::all_of(program, name).find(|it| it.key() == key) {
                match setting.words_in_file(value.get_ref(), folder_of(&self.path)) {
                    Ok(words) => drop(self.settings.insert(format!("{name}.{key}"), words)),
                    Err(why) => self.mistakes.push((offset, format!("`{key}`: {why}"))),
                }
            } else if name == AGENT && Limits::KEYS.contains(&key) {
                limits.insert(spanned, value);
            } else {
                self.mistakes.push((offset, explain_unknown(program, name, key)));
            }
        }
        if name == AGENT {
            match Limits::deserialize(Deserializer::from(Spanned::new(0..0, limits))) {
                Ok(limits) => self.limits = limits,
                Err(error) => self.note(&error),
            }
        }
    }

    fn note(&mut self, error: &toml::de::Error) {
        let offset = error.span().map_or(0, |span| span.start);
        let mut message = reworded(error.message());
        let line =
            self.bytes.split(|byte| *byte == b'\n').nth(line_at(&self.bytes, offset) as usize - 1);
        if String::from_utf8_lossy(line.unwrap_or_default()).contains(['\u{a0}', '\u{3000}']) {
            message += "; the line has a no-break or wide space, so type it again";
        }
        self.mistakes.push((offset, message));
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn line_at(bytes: &[u8], offset: usize) -> u32 {
    1 + bytes.iter().take(offset).filter(|byte| **byte == b'\n').count() as u32
}

fn explain_unknown(program: &Command, table: &str, key: &str) -> String {
    let keys_of = |table| {
        let limits = Limits::KEYS.iter().copied().filter(|_| table == AGENT);
        Vec::from_iter(Setting::all_of(program, table).map(Setting::key).chain(limits))
    };
    let (known, other) = (keys_of(table), if table == AGENT { SERVER } else { AGENT });
    let advice = match names::closest(key, known.iter().copied()) {
        _ if keys_of(other).contains(&key) => format!("it belongs in [{other}]"),
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("its keys are {}", known.join(", ")),
    };
    format!("unknown key `{key}` in [{table}]; {advice}")
}

/// Serde quotes the unknown key and then each known one.
fn reworded(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(key) = quoted.next().filter(|_| message.starts_with("unknown field")) else {
        let message = message.replace("missing field", "this table needs");
        return message.replace("a sequence", "a list in [ ]");
    };
    let known: Vec<_> = quoted.collect();
    match names::closest(key, known.iter().copied()) {
        Some(meant) => format!("unknown key `{key}`; did you mean `{meant}`?"),
        None => format!(
            "unknown key `{key}`; this table takes {}, and the agent's own keys go directly below \
             [agent]",
            known.join(", ")
        ),
    }
}
