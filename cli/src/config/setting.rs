//! An option, as something that a variable or the config file gives.

use std::error::Error;
use std::path::Path;

use clap::builder::{BoolishValueParser, ValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgAction, Command, ValueHint};
use toml::de::DeValue;

/// Options of every command that are about one call, and not about an installation.
const NOT_SETTINGS: [&str; 3] = ["config", "json", "team"];

#[derive(Clone, Copy)]
pub(super) struct Setting<'a>(&'a Arg);

impl<'a> Setting<'a> {
    pub fn all_of(program: &'a Command, name: &str) -> impl Iterator<Item = Self> + use<'a> {
        let own = program.find_subcommand(name).into_iter().flat_map(Command::get_arguments);
        let options = own.chain(program.get_arguments()).filter(|it| it.get_long().is_some());
        options.map(Self).filter(|setting| !NOT_SETTINGS.contains(&setting.key()))
    }

    pub fn key(self) -> &'a str {
        self.0.get_id().as_str()
    }

    pub fn is_global(self) -> bool {
        self.0.is_global_set()
    }

    /// How a command line gives it this value.
    pub fn words(self, value: &str) -> Result<Vec<String>, String> {
        let option = format!("--{}", self.0.get_long().unwrap_or_default());
        if !self.0.get_action().takes_values() {
            let is_on = parse(BoolishValueParser::new().into(), value);
            let is_on = is_on.map_err(|_| "write true or false")?.get_flag("value");
            return Ok(Vec::from_iter(is_on.then_some(option)));
        }
        let items = match self.0.get_value_delimiter() {
            Some(delimiter) => value.split(delimiter).map(str::trim).collect(),
            None => vec![value],
        };
        let word = |item| {
            parse(self.0.get_value_parser().clone(), item).map_err(|error| reason(&error))?;
            Ok(format!("{option}={item}"))
        };
        items.into_iter().map(word).collect()
    }

    /// The same for a value of a file in `folder`.
    pub fn words_in_file(self, value: &DeValue<'_>, folder: &Path) -> Result<Vec<String>, String> {
        let text = match value {
            DeValue::Array(items) if matches!(self.0.get_action(), ArgAction::Append) => {
                let words = items.iter().map(|item| self.words_in_file(item.get_ref(), folder));
                return Ok(words.collect::<Result<Vec<_>, _>>()?.concat());
            }
            DeValue::String(text) if text.trim().is_empty() => {
                return Err("it is empty; give a value or leave the key out".into());
            }
            DeValue::String(text) if self.is_path() && text.starts_with(['~', '$']) => {
                return Err("no shell reads this file, so write the path in full".into());
            }
            DeValue::String(text) if self.is_path() && !text.contains("://") => {
                folder.join(&**text).to_string_lossy().into_owned()
            }
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) if !self.is_path() => number.to_string(),
            DeValue::Boolean(is_on) if !self.0.get_action().takes_values() => is_on.to_string(),
            other => return Err(format!("it cannot be this {}", other.type_str())),
        };
        self.check_url(&text).map_err(|error| format!("{error:#}"))?;
        self.words(&text)
    }

    /// These options have no parser, as clap would repeat a refused URL with its password.
    fn check_url(self, text: &str) -> anyhow::Result<()> {
        match self.key() {
            "database" => millrace_control_plane::check_database_url(text),
            "storage" => millrace_control_plane::check_storage_url(text),
            _ => Ok(()),
        }
    }

    fn is_path(self) -> bool {
        use ValueHint::{AnyPath, DirPath, FilePath};
        matches!(self.0.get_value_hint(), AnyPath | DirPath | FilePath)
    }
}

fn parse(parser: ValueParser, value: &str) -> Result<clap::ArgMatches, clap::Error> {
    let alone = Command::new("").no_binary_name(true).arg(Arg::new("value").value_parser(parser));
    alone.try_get_matches_from(["--", value])
}

fn reason(error: &clap::Error) -> String {
    match (error.source(), error.get(ContextKind::ValidValue)) {
        (Some(cause), _) => cause.to_string(),
        (_, Some(ContextValue::Strings(words))) if !words.is_empty() => {
            format!("write one of {}", words.join(", "))
        }
        _ => error.kind().to_string(),
    }
}
