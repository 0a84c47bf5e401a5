//! `command`: runs a shell script, a program, or a list of command lines one after another.

mod split;
#[cfg(test)]
mod tests;

use millrace_job_files as files;
use millrace_plugin_sdk::{Command, Exit, Failure, Job, JobType, Json, Next, Step, With, export};

pub struct RunCommand;

export!(RunCommand, "manifest.json");

impl JobType for RunCommand {
    fn start(job: &Job) -> Step {
        let with = job.with()?;
        files::dump_if_asked(&with)?;
        launch(&with, &Progress::default())
    }

    fn exited(job: &Job, state: &str, exit: Exit) -> Step {
        let with = job.with()?;
        let lines = with.get("lines").map_or(Ok(1), |lines| lines.list().map(|all| all.len()))?;
        let mut progress = Progress::from_state(state).unwrap_or_default();
        progress
            .outputs
            .extend_from_slice(Json::parse(&exit.outputs).unwrap_or_default().members());
        progress.done += 1;

        if let Err(mut failure) = exit.check() {
            let last_words = exit.tail.lines().last().filter(|_| with.get("prepare").is_some());
            if let Some(why) = last_words.and_then(|line| line.strip_prefix("Cannot start: ")) {
                failure.reason = why.into();
            }
            if lines > 1 {
                failure.reason =
                    format!("command {} of {lines}: {}", progress.done, failure.reason);
            }
            failure.outputs = Json::Object(progress.outputs).to_string();
            return Err(failure);
        }
        progress.output_file = files::output_file(&exit)?.to_owned();
        if progress.done < lines {
            return launch(&with, &progress);
        }
        progress.outputs.extend(files::outputs(&progress.output_file));
        Ok(Next::succeeded(&Json::Object(progress.outputs)))
    }
}

fn launch(with: &With, progress: &Progress) -> Step {
    let mut command = match (with.get("run"), with.get("lines")) {
        (Some(run), None) if matches!(run.json(), Json::Array(_)) => {
            let mut command = files::prepared(with)?;
            run.texts()?.into_iter().for_each(|word| _ = command.arg(word));
            command
        }
        _ if with.get("prepare").is_some() => {
            return Err(Failure::fatal("`prepare` needs a `run` that is a list"));
        }
        (Some(run), None) => Command::script(run.text()?),
        (None, Some(lines)) => {
            let all = lines.list()?;
            let line = all.get(progress.done).ok_or_else(|| lines.invalid("is empty"))?;
            let words = split::words(line.text()?);
            if words.is_empty() {
                return Err(line.invalid("names no program"));
            }
            Command::argv(words)
        }
        _ => return Err(Failure::fatal("a command needs either `run` or `lines`")),
    };
    files::set_folder(&mut command, with)?;
    let properties = with.get("properties");
    if properties.is_some() || with.get("prepare").is_some() {
        files::attach(&mut command, properties.as_ref(), &progress.output_file)?;
    }
    Ok(Next::exec(command, progress.to_state()))
}

/// What the commands so far have left behind.
#[derive(Default)]
struct Progress {
    done: usize,
    outputs: Vec<(String, Json)>,
    /// A private file lasts for one command, and `$JOB_OUTPUT_PROP_FILE` must last for them all.
    output_file: String,
}

impl Progress {
    fn to_state(&self) -> String {
        // Most jobs have one command, and an empty state costs the agent nothing to save.
        if self.done == 0 {
            return String::new();
        }
        let state = Json::object([
            ("done", Json::Number(self.done.to_string())),
            ("outputs", Json::Object(self.outputs.clone())),
            ("file", self.output_file.as_str().into()),
        ]);
        state.to_string()
    }

    fn from_state(state: &str) -> Option<Self> {
        let state = Json::parse(state)?;
        Some(Self {
            done: state.get("done")?.scalar()?.parse().ok()?,
            outputs: state.get("outputs")?.members().to_vec(),
            output_file: state.get("file")?.scalar()?.into(),
        })
    }
}
