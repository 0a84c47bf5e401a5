//! What the job types that start a JVM share: finding their programs, and YARN.

pub mod client;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod yarn;

use millrace_plugin_sdk::{Command, Exit, Failure, Setting, Text};

/// Runs `script` with the functions of `locate.sh`. It travels as a file, so that the command which
/// people see is little more than the arguments.
pub fn launcher(shell: &str, script: &str) -> Command {
    launcher_after(Command::argv([""; 0]), shell, script)
}

/// As [`launcher`], added to the words that `command` already has.
pub fn launcher_after(mut command: Command, shell: &str, script: &str) -> Command {
    command.arg(shell);
    let file = command.private_file([include_str!("locate.sh"), script].concat());
    command.arg(file);
    command
}

/// Why the launcher started nothing, if that is how it ended.
pub fn refusal(exit: &Exit) -> Option<&str> {
    let last_line = exit.tail.lines().last()?;
    last_line.strip_prefix("Cannot start: ").filter(|_| exit_code(exit) == Some(127))
}

fn exit_code(exit: &Exit) -> Option<i32> {
    exit.check().err()?.exit_code
}

/// Has a JVM's last words added to the reason by [`check`].
pub fn capture_error(command: &mut Command) {
    let pattern = r#"^(?:Exception in thread "main" |Error: )(.{1,300})"#;
    command.capture("error", pattern).last = true;
}

/// As [`Exit::check`], with the error that the JVM printed.
pub fn check(exit: &Exit) -> Result<(), Failure> {
    exit.check().map_err(|mut failure| {
        if let Some(error) = exit.capture("error") {
            failure.reason = format!("{}: {error}", failure.reason);
        }
        failure
    })
}

/// An argument that stands where the program would also take an option or a file of options.
pub fn operand(setting: &Setting) -> Result<Text, Failure> {
    match setting.str()?.chars().next() {
        None => Err(setting.invalid("is empty")),
        Some(first @ ('-' | '@')) => Err(setting.invalid(&format!("may not start with `{first}`"))),
        Some(_) => setting.text(),
    }
}

/// One text, or a list of them joined by `separator`. An empty list gives nothing.
pub fn joined(setting: &Setting, separator: &str) -> Result<Option<Text>, Failure> {
    if setting.json().scalar().is_some() {
        return setting.text().map(Some);
    }
    let items = setting.list()?;
    let mut texts = Vec::new();
    for item in items {
        if item.str()?.contains(separator) {
            return Err(item.invalid(&format!("has a `{separator}`, which would split it in two")));
        }
        texts.push(item.text()?);
    }
    Ok(texts.into_iter().reduce(|all, next| all + separator + next))
}

/// The values of the `key=value` lines that a script printed.
pub fn said<'a>(exit: &'a Exit, key: &'a str) -> impl Iterator<Item = &'a str> {
    stdout(exit).lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='))
}

pub fn stdout(exit: &Exit) -> &str {
    exit.stdout.as_ref().map_or("", |stdout| &stdout.text)
}

/// Why a query gave no answer: the exception that it printed, or else how it ended.
pub fn complaint(exit: &Exit) -> String {
    let mut lines = exit.tail.lines().map(str::trim).filter(|line| !line.starts_with("at "));
    let line = lines.clone().rfind(|line| line.contains("Exception"));
    let line = line.or_else(|| lines.rfind(|line| !line.is_empty())).unwrap_or("no output");
    exit.check().err().map_or(line.into(), |failure| format!("{}: {line}", failure.reason))
}
