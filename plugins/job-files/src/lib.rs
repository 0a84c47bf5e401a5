//! `prepare`, `cwd` and `properties`, as several job types take them: what is done before a process
//! starts and where, the file that it reads properties from, and the one for its outputs.

use millrace_plugin_sdk::{Command, Exit, Failure, Json, Setting, With, host, java_properties};

/// A command to which the job's program and arguments are still to be added. The steps of `prepare`
/// are taken by the same process, so every attempt begins with them.
pub fn prepared(with: &With) -> Result<Command, Failure> {
    let Some(steps) = with.get("prepare") else { return Ok(Command::argv([""; 0])) };
    let mut command = Command::argv(["bash"]);
    let script = command.private_file(include_str!("prepare.sh"));
    command.arg(script);
    for step in steps.list()? {
        let words = step.texts()?;
        if words.is_empty() {
            return Err(step.invalid("is empty"));
        }
        command.arg(words.len().to_string());
        words.into_iter().for_each(|word| _ = command.arg(word));
    }
    command.arg("0");
    Ok(command)
}

pub fn set_folder(command: &mut Command, with: &With) -> Result<(), Failure> {
    command.cwd = with.get("cwd").map(|cwd| cwd.str().map(Into::into)).transpose()?;
    Ok(())
}

/// Gives the process its two files. `outputs` is what the second starts with.
pub fn attach(
    command: &mut Command,
    properties: Option<&Setting>,
    outputs: &str,
) -> Result<(), Failure> {
    let input = command.private_file(properties.map_or(Ok(String::new()), java_properties)?);
    let output = command.result_file(outputs);
    command.env("JOB_PROP_FILE", input).env("JOB_OUTPUT_PROP_FILE", output);
    Ok(())
}

/// Logs the job's properties if one of them asks for it.
pub fn dump_if_asked(with: &With) -> Result<(), Failure> {
    let is_asked = |all: &Setting| {
        all.get("job.dump.properties").is_some_and(|asked| asked.boolean() == Ok(true))
    };
    for (key, value) in
        with.get("properties").filter(is_asked).map_or(Ok(Vec::new()), |it| it.map())?
    {
        host::log(&format!("{key}={}", if key.ends_with("_X") { "***" } else { value.str()? }));
    }
    Ok(())
}

/// What the process left in `$JOB_OUTPUT_PROP_FILE`.
pub fn output_file(exit: &Exit) -> Result<&str, Failure> {
    match &exit.file {
        Some(file) if file.truncated => {
            Err(Failure::fatal("$JOB_OUTPUT_PROP_FILE holds more than 64 KiB"))
        }
        file => Ok(file.as_ref().map_or("", |file| &file.text)),
    }
}

/// Those of `$MILLRACE_OUTPUT` and of `$JOB_OUTPUT_PROP_FILE`.
pub fn all_outputs(exit: &Exit) -> Result<Json, Failure> {
    let mut all = Json::parse(&exit.outputs).unwrap_or_default().members().to_vec();
    all.extend(outputs(output_file(exit)?));
    Ok(Json::Object(all))
}

/// The outputs in `$JOB_OUTPUT_PROP_FILE`, as text. As in Azkaban, a bad file gives none and does
/// not fail the job.
pub fn outputs(file: &str) -> Vec<(String, Json)> {
    let file = file.strip_prefix('\u{feff}').unwrap_or(file).trim_ascii();
    if file.is_empty() {
        return Vec::new();
    }
    match Json::parse(file) {
        Some(Json::Object(mut members)) if !members.iter().any(|m| matches!(m.1, Json::Null)) => {
            for (_, value) in &mut members {
                if !matches!(value, Json::String(_)) {
                    *value = value.to_string().into();
                }
            }
            members
        }
        _ => {
            host::log("$JOB_OUTPUT_PROP_FILE was ignored: it must be one JSON object with no null");
            Vec::new()
        }
    }
}
