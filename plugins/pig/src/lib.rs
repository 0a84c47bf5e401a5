//! `pig`: runs a Pig Latin script, and leaves no YARN application behind if it is cut short.

use millrace_jvm::{capture_error, client, launcher_after, operand};
use millrace_plugin_sdk::{Captured, Exit, Failure, Job, JobType, Next, Step, Text, With, export};
use millrace_sql_text::plain_setting;

pub struct Pig;

export!(Pig, "manifest.json");

impl JobType for Pig {
    fn start(job: &Job) -> Step {
        let with = job.with()?;
        let prepared = millrace_job_files::prepared(&with)?;
        let mut command = launcher_after(prepared, "sh", include_str!("launch.sh"));
        command.arg("pig");
        // Pig takes these only before any other option.
        for pair in pairs(&with, "conf")? {
            command.arg(Text::from("-D") + pair);
        }
        for pair in pairs(&with, "params")? {
            command.arg("-param").arg(pair);
        }
        for file in with.get("param_files").map_or(Ok(Vec::new()), |files| files.list())? {
            command.arg("-param_file").arg(operand(&file)?);
        }
        if with.get("debug").map_or(Ok(false), |debug| debug.boolean())? {
            command.arg("-debug").arg("DEBUG");
        }
        command.arg("-f").arg(operand(&with.require("script")?)?);
        millrace_job_files::set_folder(&mut command, &with)?;
        client::pass_jvm_options(&mut command, &with)?;
        capture_error(&mut command);
        Ok(Next::exec(command, client::RUNNING))
    }

    fn exited(job: &Job, state: &str, exit: Exit) -> Step {
        client::exited(job, state, exit, Exit::verdict)
    }

    fn woke(job: &Job, state: &str) -> Step {
        client::recover(job, state)
    }

    fn recover(job: &Job, state: Option<&str>, _: Captured) -> Step {
        state.map_or_else(|| Self::start(job), |state| client::recover(job, state))
    }

    fn cancel(job: &Job, state: Option<&str>, _: Captured) -> Step {
        client::cancel(job, state)
    }
}

/// Each entry of a map as `name=value`. Pig pastes a value into the script and runs what stands in
/// backticks, so one that nobody has checked must be plain.
fn pairs(with: &With, key: &str) -> Result<Vec<Text>, Failure> {
    let mut pairs = Vec::new();
    for (name, setting) in with.get(key).map_or(Ok(Vec::new()), |map| map.map())? {
        let value = setting.text()?;
        plain_setting(&value)?;
        pairs.push(Text::from(format!("{name}=")) + value);
    }
    Ok(pairs)
}
