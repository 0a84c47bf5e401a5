//! `java`: runs a jar, a main class or a method, and leaves no YARN application behind if it is cut short.

#[cfg(test)]
mod tests;

use millrace_job_files as files;
use millrace_jvm::{capture_error, client, joined, launcher_after, operand};
use millrace_plugin_sdk::{Captured, Exit, Failure, Job, JobType, Next, Step, export};

pub struct Java;

export!(Java, "manifest.json");

/// Made from `runner/` by `build-runner.sh`.
const RUNNER: &[u8] = include_bytes!("runner.jar");

impl JobType for Java {
    fn start(job: &Job) -> Step {
        let with = job.with()?;
        let list = |key| with.get(key).map_or(Ok(Vec::new()), |list| list.texts());
        let classpath = with.get("classpath").map_or(Ok(None), |paths| joined(&paths, ":"))?;
        let mut words = list("jvm_args")?;
        let method = with.get("method");
        let wants_hadoop = with.get("hadoop_classpath").map_or(Ok(false), |it| it.boolean())?;
        let is_extended = method.is_some() || wants_hadoop;
        match (with.get("jar"), with.get("class")) {
            (jar, Some(class)) => {
                let paths = jar.as_ref().map(operand).transpose()?.into_iter().chain(classpath);
                let paths = paths.reduce(|jar, rest| jar + ":" + rest);
                if let Some(paths) = paths.or_else(|| is_extended.then(|| ".".into())) {
                    words.extend(["-cp".into(), paths]);
                }
                words.extend(method.is_some().then(|| "millrace.Runner".into()));
                words.push(operand(&class)?);
            }
            (Some(jar), None) if classpath.is_none() && !is_extended => {
                words.extend(["-jar".into(), operand(&jar)?])
            }
            (Some(_), None) => {
                return Err(Failure::fatal("`java -jar` ignores `classpath`, so name the `class`"));
            }
            (None, None) => return Err(Failure::fatal("a java job needs `jar` or `class`")),
        }
        if let Some(method) = &method {
            let cancel = with.get("cancel_method").map_or(Ok("cancel".into()), |it| it.text())?;
            words.extend([method.text()?, cancel]);
        }
        words.extend(list("args")?);

        let mut command = launcher_after(files::prepared(&with)?, "sh", include_str!("launch.sh"));
        for word in ["java".into()].into_iter().chain(words) {
            command.arg(word);
        }
        if let Some(home) = with.get("java_home") {
            command.env("JAVA_HOME", home.text()?);
        }
        if wants_hadoop {
            command.env("MILLRACE_JAVA_HADOOP", "yes");
        }
        if method.is_some() {
            let runner = command.private_file(RUNNER);
            command.env("MILLRACE_JAVA_RUNNER", runner);
        }
        files::set_folder(&mut command, &with)?;
        files::dump_if_asked(&with)?;
        files::attach(&mut command, with.get("properties").as_ref(), "")?;
        capture_error(&mut command);
        Ok(Next::exec(command, client::RUNNING))
    }

    fn exited(job: &Job, state: &str, exit: Exit) -> Step {
        client::exited(job, state, exit, |exit| Ok(Next::succeeded(&files::all_outputs(&exit)?)))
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
