//! Turns the command that a plugin returns into one that may be started, or says why not.

use std::path::Path;

use millrace_flow::job_type::Capabilities;
use millrace_formats::plugin::{MAX_CAPTURES, check_capture, is_redirecting, is_shell};

use super::engine::wit::types as wit;
use super::sandbox::not_granted;
use super::{Capture, Command, PrivateFile, convert};
use crate::shell;

const MAX_FILES: usize = 16;
const FEW_ARGUMENTS: usize = 256;
/// Of all text, stdin and private files together.
const MAX_SIZE: usize = 32 << 20;

pub fn prepare(command: wit::Command, granted: &Capabilities) -> Result<Command, String> {
    check_limits(&command)?;
    let files = command.files.into_iter().map(private_file).collect::<Result<Vec<_>, _>>()?;
    let text = |parts| text(parts, &files);
    let variable = |(name, value)| Ok((name, text(value)?.text));
    let mut env = command.env.into_iter().map(variable).collect::<Result<Vec<_>, String>>()?;

    let any_program = granted.programs.iter().any(|program| program == "*");
    let invocation = match command.program {
        wit::Program::Script(script) if any_program => shell::script(&text(script)?)?,
        wit::Program::Script(_) => return Err(needs_any_program("run a shell script")),
        wit::Program::Argv(arguments) => {
            let arguments = arguments.into_iter().map(text).collect::<Result<Vec<_>, _>>()?;
            let program = arguments.first().map_or("", |program| &program.text);
            if program.is_empty() {
                return Err("the command names no program".into());
            }
            if !any_program {
                check_named(program, &env, command.cwd.is_some(), granted)?;
            }
            shell::argv(&arguments)?
        }
    };
    env.extend(invocation.env);

    if let Some((name, _)) = env.iter().find(|(name, _)| name.is_empty() || name.contains('=')) {
        return Err(format!("{name:?} cannot be the name of an environment variable"));
    }
    let variables = env.iter().flat_map(|(name, value)| [name, value]);
    if variables.chain(&invocation.argv).chain(&command.cwd).any(|text| text.contains('\0')) {
        return Err("the command holds a NUL character, which no program can be given".into());
    }
    let name_file =
        |display: String, file: &PrivateFile| display.replace(&file.placeholder, "FILE");
    Ok(Command {
        argv: invocation.argv,
        env,
        display: files.iter().fold(invocation.display, name_file),
        cwd: command.cwd,
        stdin: command.stdin,
        files,
        captures: command.captures.into_iter().map(capture).collect::<Result<_, _>>()?,
        keep_stdout: command.keep_stdout,
        quiet: command.quiet,
        timeout: command.timeout_ms.map(convert::duration),
    })
}

/// Whether [`prepare`] has a script to parse, patterns to compile or many arguments to judge.
pub fn may_be_slow(command: &wit::Command) -> bool {
    let is_value = |part: &wit::Part| matches!(part, wit::Part::Literal(_));
    !command.captures.is_empty()
        || match &command.program {
            wit::Program::Script(parts) => parts.iter().any(is_value),
            wit::Program::Argv(arguments) => arguments.len() > FEW_ARGUMENTS,
        }
}

/// The program must be one that the manifest names, and nothing may put another in its place.
fn check_named(
    program: &str,
    env: &[(String, String)],
    sets_cwd: bool,
    granted: &Capabilities,
) -> Result<(), String> {
    if !granted.programs.iter().any(|named| named == program) {
        return Err(not_granted(&format!("the program `{program}`"), "programs").to_string());
    }
    if is_shell(program) {
        return Err(needs_any_program(&format!("run `{program}`")));
    }
    if let Some((name, _)) = env.iter().find(|(name, _)| is_redirecting(name)) {
        return Err(needs_any_program(&format!("set ${name}")));
    }
    if (sets_cwd || granted.files) && depends_on_cwd(program) {
        let means = if sets_cwd { "choose its folder" } else { "write files" };
        return Err(needs_any_program(&format!("both run `{program}` and {means}")));
    }
    Ok(())
}

fn depends_on_cwd(program: &str) -> bool {
    if program.contains('/') {
        return Path::new(program).is_relative();
    }
    // A relative folder on the PATH matters only if the search gets that far.
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .find(|folder| folder.is_relative() || folder.join(program).is_file())
        .is_some_and(|folder| folder.is_relative())
}

fn needs_any_program(action: &str) -> String {
    format!(
        "the plugin may not {action}: that could start any program, \
         so its manifest must list `*` in `capabilities.programs`"
    )
}

fn check_limits(command: &wit::Command) -> Result<(), String> {
    let texts = match &command.program {
        wit::Program::Script(script) => std::slice::from_ref(script),
        wit::Program::Argv(arguments) => arguments,
    };
    let parts = texts.iter().chain(command.env.iter().map(|(_, value)| value)).flatten();
    let part_size = |part: &wit::Part| match part {
        wit::Part::Plain(text) | wit::Part::Literal(wit::Literal { text, .. }) => text.len(),
        wit::Part::File(_) => 64,
    };
    let contents = command.files.iter().map(|file| &file.contents).chain(&command.stdin);
    let size = parts.map(part_size).chain(contents.map(Vec::len)).sum::<usize>();
    let read_back = command.files.iter().filter(|file| file.read_back).count();
    for (what, found, limit) in [
        ("bytes", size, MAX_SIZE),
        ("private files", command.files.len(), MAX_FILES),
        ("files to read back", read_back, 1),
        ("captures", command.captures.len(), MAX_CAPTURES),
    ] {
        if found > limit {
            return Err(format!("the command has {found} {what}, and the limit is {limit}"));
        }
    }
    Ok(())
}

fn private_file(file: wit::PrivateFile) -> Result<PrivateFile, String> {
    // Random, so that no value can pass for it.
    let mut random = [0; 12];
    getrandom::fill(&mut random).map_err(|error| format!("no random numbers: {error}"))?;
    let placeholder = format!("/millrace-file-{}", hex::encode(random));
    Ok(PrivateFile { placeholder, contents: file.contents, read_back: file.read_back })
}

fn text(parts: Vec<wit::Part>, files: &[PrivateFile]) -> Result<shell::Text, String> {
    let mut joined = shell::Text::default();
    for part in parts {
        match part {
            wit::Part::Plain(text) => joined.text.push_str(&text),
            wit::Part::Literal(wit::Literal { text, name }) => {
                let start = joined.text.len();
                joined.text.push_str(&text);
                joined.values.push(shell::Value { range: start..joined.text.len(), name });
            }
            wit::Part::File(index) => {
                let missing = || format!("the command has no private file number {index}");
                joined.text.push_str(&files.get(index as usize).ok_or_else(missing)?.placeholder);
            }
        }
    }
    Ok(joined)
}

fn capture(capture: wit::Capture) -> Result<Capture, String> {
    let wit::Capture { name, pattern, last, publish } = capture;
    check_capture(&name, &pattern)?;
    Ok(Capture { name, pattern, last, publish })
}
