//! What reaches a command besides its arguments. Passwords and secret values come from a prompt
//! or stdin, so that `ps` and the shell's history never hold them.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::Context;
use console::Term;
use millrace_flow::context::Secret;

use crate::failure::{Failure, Outcome};

/// An environment variable without the blanks around it, unless it is unset or empty.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// A file's text, without what editors put around it.
pub fn token_in(file: &Path) -> io::Result<Secret> {
    Ok(std::fs::read_to_string(file)?.trim_start_matches('\u{feff}').trim().to_owned().into())
}

/// Our folder in the one that an XDG variable names, or else in `usual` under the user's home.
pub fn user_folder(xdg_variable: &str, usual: &str) -> Option<PathBuf> {
    let named = std::env::var_os(xdg_variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(usual)))?.join("millrace"))
}

/// What is typed at a prompt, or else all of stdin but a final line break.
pub fn secret(what: &str) -> Outcome<Secret> {
    read(what, || io::read_to_string(io::stdin()))
}

/// As [`secret`], but it takes one line of stdin and leaves the rest.
pub fn secret_line(what: &str) -> Outcome<Secret> {
    read(what, || io::stdin().lines().next().unwrap_or(Ok(String::new())))
}

fn read(what: &str, piped: impl FnOnce() -> io::Result<String>) -> Outcome<Secret> {
    let text = if io::stdin().is_terminal() { prompt(what) } else { piped() };
    let text = text.with_context(|| format!("cannot read the {what}"))?;
    let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text);
    if line.is_empty() {
        return Err(Failure::invalid(format!(
            "the {what} is empty; type it at the prompt or pipe it in"
        )));
    }
    Ok(line.to_owned().into())
}

fn prompt(what: &str) -> io::Result<String> {
    let terminal = Term::stderr();
    terminal.write_str(&format!("Enter the {what}: "))?;
    terminal.read_secure_line()
}
