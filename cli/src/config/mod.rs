//! Settings from the environment and the config file.
//!
//! Each option of `server` and `agent` is also a variable and a key of the file's table of that
//! name. What the command line leaves out is added to it from those, so a setting is declared and
//! checked in one place.

mod file;
mod setting;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Args, Command, ValueHint};

pub use self::file::ConfigFile;
use self::setting::Setting;
use crate::failure::{Failure, Outcome};
use crate::input;
use crate::output::{Output, inert};

const SERVER: &str = "server";
const AGENT: &str = "agent";

/// A command with this takes its other options from the file too: the agent from `[agent]`, and
/// any other from `[server]`.
#[derive(Args)]
pub struct ConfigArg {
    /// A TOML file with any of these options, as in tls_key = "..."; variables such as MILLRACE_TLS_KEY win over it [env: MILLRACE_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Args)]
pub struct CheckArgs {
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
}

pub fn check(CheckArgs { file }: CheckArgs, out: &Output) -> Outcome {
    ConfigFile::read(&file)?;
    Ok(out.done(&format!("{} has no mistakes.", inert(&file.to_string_lossy()))))
}

/// Adds to `words` the options that only a variable or the file gives, and returns the file.
pub fn complete(program: &Command, words: &mut Vec<OsString>) -> Outcome<ConfigFile> {
    let Ok(matches) = program.clone().ignore_errors(true).try_get_matches_from(&*words) else {
        return Ok(ConfigFile::default());
    };
    let (mut command, mut given) = (program, &matches);
    while let Some((name, inner)) = given.subcommand()
        && let Some(subcommand) = command.find_subcommand(name)
    {
        (command, given) = (subcommand, inner);
    }
    let takes = |key: &str| command.get_arguments().any(|option| option.get_id() == key);
    if !takes("config") {
        return Ok(ConfigFile::default());
    }
    let path = given.get_one::<PathBuf>("config").cloned();
    let path = path.or_else(|| input::variable("MILLRACE_CONFIG").map(Into::into));
    let file = path.map(|path| ConfigFile::read(&path)).transpose()?.unwrap_or_default();

    let table = if command.get_name() == AGENT { AGENT } else { SERVER };
    let mut added = Vec::new();
    for setting in Setting::all_of(program, table) {
        let key = setting.key();
        let applies = takes(key) || setting.is_global();
        if !applies || given.value_source(key) == Some(ValueSource::CommandLine) {
            continue;
        }
        let variable = format!("MILLRACE_{}", key.to_uppercase());
        match input::variable(&variable) {
            Some(value) => added.extend(
                (setting.words(&value))
                    .map_err(|why| Failure::invalid(format!("${variable}: {why}")))?,
            ),
            None => added.extend_from_slice(file.words(table, key)),
        }
    }
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.splice(end..end, added.into_iter().map(Into::into));
    Ok(file)
}
