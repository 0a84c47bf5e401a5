//! Turns a job's `with` into the commands of `launch.sh`.

use millrace_job_files as files;
use millrace_jvm::{capture_error, client, joined, launcher_after};
use millrace_plugin_sdk::{Command, Failure, Setting, Text, With, java_properties};

/// Each is the option of the same name, with `-` for `_`.
const OPTIONS: &str = "master deploy_mode class name queue driver_memory executor_memory \
    executor_cores num_executors principal keytab proxy_user driver_cores driver_java_options \
    driver_class_path driver_library_path";
const LIST_OPTIONS: [&str; 6] =
    ["jars", "files", "py_files", "packages", "archives", "repositories"];
/// The launcher must know what these say, so `options` may not hold them.
const OWN_OPTIONS: [&str; 5] = ["--master", "--deploy-mode", "--conf", "-c", "--properties-file"];
const TAGS: &str = "spark.yarn.tags";
/// Values from a connection's `conf` are not marked, so a key can also make one a secret.
const SECRET_WORDS: [&str; 6] =
    ["secret", "password", "token", "access.key", "account.key", "credential"];
/// Set by the launcher. Another value would hide the application from us.
const RESERVED: &str = "spark.executorEnv.MILLRACE_APP_TAG";

pub fn submit(with: &With) -> Result<Command, Failure> {
    let mut command = launch(files::prepared(with)?, with)?;
    command.arg("spark-submit");
    let option = |key: &str| format!("--{}", key.replace('_', "-"));
    for key in OPTIONS.split(' ') {
        if let Some(value) = with.get(key) {
            command.arg(option(key)).arg(value.text()?);
        }
    }
    for key in LIST_OPTIONS {
        if let Some(value) = with.get(key).map_or(Ok(None), |list| joined(&list, ","))? {
            command.arg(option(key)).arg(value);
        }
    }
    for flag in with.get("flags").map_or(Ok(Vec::new()), |flags| flags.list())? {
        if !flag.str()?.chars().all(|c| c.is_ascii_lowercase() || c == '-') {
            return Err(flag.invalid("must be an option's name, such as `verbose`"));
        }
        command.arg(Text::from("--") + flag.text()?);
    }
    for word in with.get("options").map_or(Ok(Vec::new()), |words| words.list())? {
        let name = word.str()?.split('=').next().unwrap_or_default();
        if OWN_OPTIONS.contains(&name) {
            return Err(word.invalid("has a key of its own"));
        }
        command.arg(word.text()?);
    }
    let mut has_secrets = false;
    for (key, value) in conf(with)? {
        if key == RESERVED {
            return Err(value.invalid("is set by Millrace"));
        } else if is_secret(key, &value)? {
            has_secrets = true;
        } else if key != TAGS {
            command.arg("--conf").arg(Text::from(format!("{key}=")) + value.text()?);
        }
    }
    if has_secrets {
        let merged = command.private_file("");
        command.env("MILLRACE_SPARK_MERGED", merged);
    }
    command.arg(crate::app::find(with)?);
    for argument in with.get("args").map_or(Ok(Vec::new()), |args| args.texts())? {
        command.arg(argument);
    }

    let from_conf = |key| with.get("conf")?.get(key);
    for (variable, setting) in [
        ("MASTER", with.get("master").or_else(|| from_conf("spark.master"))),
        ("MODE", with.get("deploy_mode").or_else(|| from_conf("spark.submit.deployMode"))),
        ("TAGS", from_conf(TAGS)),
    ] {
        if let Some(setting) = setting {
            command.env(&format!("MILLRACE_SPARK_{variable}"), setting.text()?);
        }
    }
    client::pass_jvm_options(&mut command, with)?;
    if let Some(properties) = with.get("properties") {
        files::dump_if_asked(with)?;
        files::attach(&mut command, Some(&properties), "")?;
    }
    capture(&mut command);
    Ok(command)
}

fn capture(command: &mut Command) {
    // The launcher prints this before any code of the job runs, and the first match counts.
    command.capture("target", r"^Submitting in (\S+ mode to .+)");
    capture_error(command);
    // For people to read. Only `driver_id` is ever acted on, and only in cluster mode, where
    // spark-submit runs no code of the job.
    for (name, pattern) in [
        ("driver_id", r"successfully (?:submitted|created) as (driver-[\w-]+)"),
        (
            "application_id",
            r"(?:Submitted application |with app ID |^application_id=)(app(?:lication_|-)[\d_-]+)",
        ),
        ("tracking_url", r"(?:tracking URL: |^tracking_url=|SparkUI.* started at )(http\S+)"),
    ] {
        command.capture(name, pattern).publish = true;
    }
}

/// Runs `Probe.java`. `driver_id` is used only if `master` is a REST port.
pub fn probe(with: &With, action: &str, master: &str, driver_id: &str) -> Result<Command, Failure> {
    let mut command = launch(Command::argv([""; 0]), with)?;
    command.arg(action).arg(Text::value("master", master)).arg(Text::value("id", driver_id));
    (command.quiet, command.keep_stdout) = (true, true);
    for name in ["driver_id", "application_id", "tracking_url"] {
        let capture = command.capture(name, &format!(r"^{name}=(\S+)$"));
        (capture.last, capture.publish) = (true, true);
    }
    Ok(command)
}

fn launch(before: Command, with: &With) -> Result<Command, Failure> {
    let mut command = launcher_after(before, "bash", include_str!("launch.sh"));
    if let Some(home) = with.get("spark_home") {
        command.env("SPARK_HOME", home.text()?);
    }
    if let Some(file) = with.get("properties_file") {
        command.env("MILLRACE_SPARK_DEFAULTS", file.text()?);
    }
    files::set_folder(&mut command, with)?;
    let conf = with.get("conf").map_or(Ok(String::new()), |conf| java_properties(&conf))?;
    for (name, contents) in [("CONF", &*conf), ("PROBE", include_str!("Probe.java")), ("EMPTY", "")]
    {
        let file = command.private_file(contents);
        command.env(&format!("MILLRACE_SPARK_{name}"), file);
    }
    Ok(command)
}

fn conf<'a>(with: &'a With) -> Result<Vec<(&'a str, Setting<'a>)>, Failure> {
    with.get("conf").map_or(Ok(Vec::new()), |conf| conf.map())
}

fn is_secret(key: &str, value: &Setting) -> Result<bool, Failure> {
    let key = key.to_ascii_lowercase();
    Ok(SECRET_WORDS.iter().any(|word| key.contains(word))
        || value.text()?.values().any(|value| value.secret))
}
