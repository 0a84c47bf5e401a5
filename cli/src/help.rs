//! The examples in `--help`, and completions for shells.

use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use crate::args::Cli;
use crate::failure::Outcome;
use crate::output::Output;

const EXAMPLES: &str = include_str!("examples.txt");
/// For a command that only groups others.
const MOST_BORROWED: usize = 4;

/// Ends the help of `command`, and of all below it, with the lines of `examples.txt` that call it.
/// `called` is how a line does so.
pub fn with_examples(command: Command, called: &str) -> Command {
    let most = if command.has_subcommands() { MOST_BORROWED } else { usize::MAX };
    let calls_it = |line: &&str| {
        line.strip_prefix(called).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    let lines = Vec::from_iter(EXAMPLES.lines().filter(calls_it).take(most));
    let command = command.mut_subcommands(|inner| {
        let called = format!("{called} {}", inner.get_name());
        with_examples(inner, &called)
    });
    if lines.is_empty() {
        return command;
    }
    let notes = command.get_after_help().map(|notes| format!("\n\n{notes}")).unwrap_or_default();
    command.after_help(format!("Examples:\n  {}{notes}", lines.join("\n  ")))
}

#[derive(Args)]
pub struct CompletionArgs {
    shell: Shell,
}

pub fn completions(CompletionArgs { shell }: CompletionArgs, out: &Output) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "millrace", &mut script);
    let script = String::from_utf8_lossy(&script);
    Ok(out.answer(&json!({ "script": script }), || script.to_string()))
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    /// The arguments of a line, up to any redirection.
    fn words(line: &str) -> Vec<String> {
        let word = regex::Regex::new(r#"'[^']*'|"[^"]*"|\S+"#).unwrap();
        let words = word.find_iter(line).map(|it| it.as_str().trim_matches(['\'', '"']));
        words.take_while(|it| !["<", ">", "|", "#"].contains(it)).map(Into::into).collect()
    }

    fn check(program: &Command, command: &Command, shown: &mut Vec<String>) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = help.lines().map(str::trim).filter(|line| line.starts_with("millrace "));
        let before = shown.len();
        for example in examples {
            if let Err(error) = program.clone().try_get_matches_from(words(example)) {
                let is_in_file = error.kind() == ErrorKind::MissingRequiredArgument
                    && example.contains("--config");
                assert!(is_in_file, "{example}\n{error}");
            }
            shown.push(example.into());
        }
        assert!(shown.len() > before, "add an example of `{command}` to examples.txt");
        command.get_subcommands().for_each(|inner| check(program, inner, shown));
    }

    #[test]
    fn every_command_has_examples_and_each_parses() {
        let (program, mut shown) = (with_examples(Cli::command(), "millrace"), Vec::new());
        check(&program, &program, &mut shown);
        for line in EXAMPLES.lines().filter(|line| !line.is_empty()) {
            assert!(shown.iter().any(|it| it == line), "no command shows `{line}`");
        }
    }
}
