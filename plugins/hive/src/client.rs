//! The command that runs a job's statements. Nothing secret is among its arguments.

use std::fmt::Write;

use millrace_plugin_sdk::{Command, Failure, Text, With};
use millrace_sql_text::{Dialect, Script, plain_setting, url_setting, wants_capture};

use crate::{output, session, statements};

#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    Cli,
    Beeline,
}

impl Client {
    pub fn of(with: &With) -> Self {
        if with.get("url").is_some() { Self::Beeline } else { Self::Cli }
    }

    fn program(self) -> &'static str {
        match self {
            Self::Cli => "hive",
            Self::Beeline => "beeline",
        }
    }
}

pub fn command(with: &With, tag: Option<&str>) -> Result<Command, Failure> {
    if with.get("verbatim").map_or(Ok(false), |it| it.boolean())? {
        return verbatim(with, tag);
    }
    let client = Client::of(with);
    let script = Script::load(with, Dialect::Hive)?;
    let conf = session::conf(with, tag)?;
    let sql = script.fill(&conf.iter().map(|setting| setting.key.as_str()).collect::<Vec<_>>())?;

    let mut command = launcher(with)?;
    command.arg(client.program());
    command.keep_stdout = wants_capture(with)?;
    output::watch(&mut command);

    let mut file = String::new();
    if client == Client::Beeline {
        command.stdin = Some(login(with)?.into());
        command.arg(if command.keep_stdout {
            "--outputformat=xmlattr"
        } else {
            "--outputformat=tsv2"
        });
        // A user's saved preferences could otherwise make it go on after a failure, and exit 0.
        command.arg("--force=false");
        file.push_str("!properties /dev/stdin\n");
    } else if let Some(password) = with.get("password") {
        return Err(password.invalid("needs a `url`: the Hive CLI has no login"));
    }
    for setting in conf {
        // The CLI opens its Tez session, with a queue and tags, before it reads any statement.
        if client == Client::Cli && !setting.is_secret() {
            command.arg("--hiveconf").arg(Text::from(format!("{}=", setting.key)) + setting.value);
        } else {
            file.push_str(&session::set(&setting.key, &setting.value)?);
        }
    }
    if let Some(database) = with.get("database") {
        file.push_str(&session::use_database(&database)?);
    }
    if script.runs_another_file() {
        for (name, value) in &script.vars {
            file.push_str(&session::set(&format!("hivevar:{name}"), value)?);
        }
    }
    file.push_str(&match client {
        Client::Cli if command.keep_stdout => statements::tidy(&output::fence(&sql), client),
        _ => statements::tidy(&sql, client),
    });
    let path = command.private_file(file);
    command.arg("-f").arg(path);
    Ok(command)
}

/// The CLI reads the script and fills its variables, by its own rules.
fn verbatim(with: &With, tag: Option<&str>) -> Result<Command, Failure> {
    if let Some(other) = ["url", "password", "sql", "capture"].iter().find_map(|key| with.get(key))
    {
        return Err(other.invalid("does not go with `verbatim`"));
    }
    let mut command = launcher(with)?;
    command.arg(Client::Cli.program());
    output::watch(&mut command);
    let mut settings =
        Vec::from_iter(session::conf(with, tag)?.into_iter().map(|it| ("hiveconf", it)));
    for (name, value) in with.get("vars").map_or(Ok(Vec::new()), |vars| vars.map())? {
        settings.push(("hivevar", session::Conf { key: name.into(), value: value.text()? }));
    }
    let mut first = String::new();
    for (kind, setting) in settings {
        plain_setting(&setting.value)?;
        if setting.is_secret() {
            first.push_str(&session::set(&format!("{kind}:{}", setting.key), &setting.value)?);
        } else {
            let pair = Text::from(format!("{}=", setting.key)) + setting.value;
            command.arg(format!("--{kind}")).arg(pair);
        }
    }
    if let Some(database) = with.get("database") {
        first.push_str(&session::use_database(&database)?);
    }
    if !first.is_empty() {
        let path = command.private_file(first);
        command.arg("-i").arg(path);
    }
    command.arg("-f").arg(millrace_jvm::operand(&with.require("script")?)?);
    Ok(command)
}

fn launcher(with: &With) -> Result<Command, Failure> {
    let prepared = millrace_job_files::prepared(with)?;
    let mut command = millrace_jvm::launcher_after(prepared, "sh", include_str!("launch.sh"));
    match (with.get("principal"), with.get("keytab")) {
        (None, None) => {}
        (Some(principal), Some(keytab)) => {
            command.env("MILLRACE_PRINCIPAL", millrace_jvm::operand(&principal)?);
            command.env("MILLRACE_KEYTAB", keytab.text()?);
        }
        _ => return Err(Failure::fatal("`principal` and `keytab` go together")),
    }
    millrace_job_files::set_folder(&mut command, with)?;
    millrace_jvm::client::pass_jvm_options(&mut command, with)?;
    Ok(command)
}

/// A Java properties file for beeline. The URL is in it too, as it may hold a trust store's password.
fn login(with: &With) -> Result<String, Failure> {
    let setting = with.require("url")?;
    let url = url_setting(&setting.text()?)?;
    if !url.starts_with("jdbc:hive2://") {
        return Err(setting.invalid("must start with `jdbc:hive2://`"));
    }
    // Beeline prints its URL, and the session's options end at the first `?` or `#`.
    let (session, rest) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
    let mut parts: Vec<_> = session.split(';').collect();
    let mut take = |name: &str| {
        let prefix = format!("{name}=");
        let written = parts.extract_if(.., |part| part.starts_with(&prefix)).last();
        let written = written.map_or("", |part| &part[prefix.len()..]);
        with.get(name).map_or(Ok(written), |given| given.str())
    };
    let (user, password) = (take("user")?, take("password")?);
    let url = parts.join(";") + rest;

    let mut file = String::from("driver=org.apache.hive.jdbc.HiveDriver\n");
    for (key, value) in [("url", url.as_str()), ("user", user), ("password", password)] {
        _ = write!(file, "{key}=");
        value.encode_utf16().for_each(|unit| _ = write!(file, "\\u{unit:04x}"));
        file.push('\n');
    }
    Ok(file)
}
