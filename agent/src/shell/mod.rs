//! Keeps values literal on their way to a program: they never become shell syntax.
//!
//! In a script, a value travels in an environment variable and only a reference to it enters the
//! text, so a misjudged quote can garble a value but not run it. Parsing decides how to quote each
//! reference, and finds the places where text is parsed again, which take only harmless values.

mod builtins;
mod findings;
mod programs;
mod rule;
mod simple;
mod skeleton;
mod stored;
#[cfg(test)]
mod tests;
mod walk;
mod words;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use self::findings::{Place, Quoting};
use self::programs::Word;
use self::rule::{Rule, is_plain};
use self::skeleton::Skeleton;

/// Linux's limit on one argument or `NAME=value`, less the closing NUL.
const MAX_STRING: usize = 128 * 1024 - 1;

static BASH: LazyLock<Option<String>> = LazyLock::new(|| {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/bin", "/usr/bin"].map(PathBuf::from));
    let runnable = |file: &Path| rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok();
    (folders.map(|folder| folder.join("bash")))
        .filter(|file| file.is_absolute() && file.is_file() && runnable(file))
        .find_map(|file| file.into_os_string().into_string().ok())
});

/// Rendered text, and where values were put into it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Text {
    pub text: String,
    /// In order, and not overlapping. A range may be empty.
    pub values: Vec<Value>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Value {
    pub range: Range<usize>,
    /// The expression that gave it, such as `params.region`.
    pub name: String,
}

/// A process to start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invocation {
    pub argv: Vec<String>,
    /// The variables that carry values.
    pub env: Vec<(String, String)>,
    /// The command as a person would type it, values in place. Not yet masked.
    pub display: String,
}

/// Runs `script` in bash, or `sh` where there is none, stopping at the first failing line or pipe
/// stage. Fails, naming the value, where one cannot be kept literal.
pub fn script(script: &Text) -> Result<Invocation, String> {
    script_in(BASH.as_deref(), script)
}

fn script_in(bash: Option<&str>, script: &Text) -> Result<Invocation, String> {
    let mut skeleton = Skeleton::default();
    // Only the script's own line ends change: values are out of the text by now.
    let text = skeleton.hollow(script, !script.values.is_empty())?.replace("\r\n", "\n");
    let text = text.trim_start_matches('\u{feff}');
    check_script_length(text)?;
    let mut rewritten = Rewritten::default();
    if script.values.is_empty() {
        rewritten.push_text(text);
    } else {
        let places = walk::find_places(text, &skeleton)?;
        for (before, value) in skeleton::split(text) {
            rewritten.push_text(before);
            if let Some(index) = value {
                rewritten.push_value(&skeleton.values[index], places[index])?;
            }
        }
    }
    let Rewritten { script, display, variables } = rewritten;
    let (shell, script): (&[&str], _) = match bash {
        // Without --norc, bash reads ~/.bashrc when its input is a socket.
        Some(bash) => (&[bash, "--norc", "-e", "-o", "pipefail", "-c", "--"], script),
        // On the script's first line, to keep its line numbers.
        None => (
            &["/bin/sh", "-e", "-c"],
            format!("(set -o pipefail) 2>&- && set -o pipefail; {script}"),
        ),
    };
    check_script_length(&script)?;
    let mut env: Vec<_> = variables.into_iter().map(|(value, name)| (name, value)).collect();
    env.sort_unstable();
    let argv = shell.iter().map(|word| (*word).to_owned()).chain([script]).collect();
    Ok(Invocation { argv, env, display })
}

/// Runs a program directly. Fails, naming the value, where the program would parse one again.
pub fn argv(arguments: &[Text]) -> Result<Invocation, String> {
    let mut skeleton = Skeleton::default();
    let has_values = arguments.iter().any(|argument| !argument.values.is_empty());
    let mut words = Vec::new();
    for (position, argument) in arguments.iter().enumerate() {
        if argument.text.len() > MAX_STRING {
            let names: Vec<&str> =
                argument.values.iter().map(|value| value.name.as_str()).collect();
            let holding = if names.is_empty() {
                String::new()
            } else {
                format!(" (`{}`)", names.join("`, `"))
            };
            return Err(too_long(&format!("argument {position}{holding}")));
        }
        let hollow = skeleton.hollow(argument, has_values)?;
        words.push(Word { hollow, text: argument.text.clone() });
    }
    if has_values {
        for (word, rule) in words.iter().zip(programs::read(&words).arguments) {
            skeleton::indexes(&word.hollow)
                .try_for_each(|index| rule.check(&skeleton.values[index]))?;
        }
    }
    let argv: Vec<String> = words.into_iter().map(|word| word.text).collect();
    let display = argv.iter().map(|argument| quoted(argument)).collect::<Vec<_>>().join(" ");
    Ok(Invocation { argv, env: Vec::new(), display })
}

#[derive(Default)]
struct Rewritten {
    script: String,
    display: String,
    /// The name of the variable that carries each distinct value.
    variables: HashMap<String, String>,
}

impl Rewritten {
    fn push_text(&mut self, text: &str) {
        self.script.push_str(text);
        self.display.push_str(text);
    }

    fn push_value(&mut self, value: &skeleton::Filling<'_>, place: Place) -> Result<(), String> {
        if place.quoting == Quoting::Verbatim {
            self.push_text(value.text);
            return Ok(());
        }
        // The lead travels with the value. It is not found if a line break or backquotes respell it.
        let Some(before) = self.script.strip_suffix(place.lead) else {
            return Rule::Never("after a `$` or `\\` that would act on it").check(value);
        };
        self.script.truncate(before.len());
        // Outside quotes a backslash only asks for what the value gets anyway.
        let is_bare = place.quoting == Quoting::Bare;
        let kept = if is_bare { place.lead.trim_end_matches('\\') } else { place.lead };
        let carried = [kept, value.text].concat();
        let (length, count) = (carried.len(), self.variables.len());
        let name =
            self.variables.entry(carried).or_insert_with(|| format!("MILLRACE_VALUE_{count}"));
        if name.len() + 1 + length > MAX_STRING {
            return Err(too_long(&format!("`{}`", value.name)));
        }
        // One word whether or not double quotes surround it, even when it is empty.
        let word = format!("${{{name}+\"${name}\"}}");
        self.script += &match place.quoting {
            Quoting::Single => format!("'{word}'"),
            Quoting::AnsiC => format!("'{word}$'"),
            Quoting::Arithmetic => format!("${{{name}}}"),
            _ => word,
        };
        self.display += &if is_bare { quoted(value.text) } else { value.text.to_owned() };
        Ok(())
    }
}

/// For display. It escapes nothing, so that masking still finds a secret.
fn quoted(text: &str) -> String {
    if !text.is_empty() && text.split(['=', '@', '%']).all(is_plain) {
        text.to_owned()
    } else if text.contains('\'') {
        format!("\"{text}\"")
    } else {
        format!("'{text}'")
    }
}

fn check_script_length(script: &str) -> Result<(), String> {
    if script.len() > MAX_STRING { Err(too_long("the script")) } else { Ok(()) }
}

fn too_long(what: &str) -> String {
    format!(
        "{what} is longer than the 128 KiB that one argument or variable can hold; put it in a file"
    )
}
