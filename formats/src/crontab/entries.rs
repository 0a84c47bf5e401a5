//! Makes a flow of each entry, under the variables that have been set above it.

use std::collections::{BTreeMap, HashSet};

use millrace_flow::model::{Catchup, Occasion, RunAs, Schedule};
use millrace_flow::passwords::holds_password;
use millrace_flow::{Flow, Job, Object, names, time};
use serde_json::json;

use super::syntax::{self, Line};
use super::{is_system_path, naming, times};
use crate::files::is_utf16;
use crate::import::text::{literal, password_advice};
use crate::import::{Finding, Level, Translated, Translation};

const FORMAT: &str = "MILLRACE_CRONTAB";
const POOL: &str = "MILLRACE_POOL";
const USUAL_SHELL: &str = "/bin/sh";
/// Starts the script that runs a command. Only the job's host knows the home folder of its user.
/// All that the command starts inherits a pipe as file 7, and `$(` waits until that is closed, since
/// what is still in the background when a job ends is killed.
const BEFORE: &str =
    r#"cd || exit; export SHELL="$0" LOGNAME="$(command -p id -un)"; exec 6>&1; exit $("#;
const COMMAND: &str = r#""$0" -c "$1" 7>&1 >&6 6>&-; echo $?)"#;
const FEED: &str = r#"printf %s "$2" | "#;

/// `zone` is that of lines with no `CRON_TZ`.
pub fn read(
    (file, bytes): (&str, &[u8]),
    zone: &str,
    names: &mut HashSet<String>,
    into: &mut Translation,
) {
    if is_utf16(bytes) {
        let message = "this file is UTF-16; save it as UTF-8";
        return into.findings.push(Finding::new(Level::Unsupported, file, 1, message));
    }
    let has_users = is_system_path(file) || syntax::lines(bytes).any(|(it, _)| implies_users(&it));
    let mut table = Table { file, has_users, usual_zone: zone, ..Table::default() };
    let mut comments = Vec::new();
    for (line, number) in syntax::lines(bytes) {
        let finding = |level, message: String| Finding::new(level, file, number, message);
        match line {
            Line::Comment(text) => {
                comments.push(text);
                continue;
            }
            Line::Blank => {}
            Line::Unreadable(why) => into.findings.push(finding(Level::Unsupported, why.into())),
            Line::Variable { name, value } => {
                let mistake = table.set(name, value, number).err();
                into.findings.extend(mistake.map(|why| finding(Level::Unsupported, why)));
                let password = holds_password(name, value).then(|| password_advice(name));
                into.findings.extend(password.map(|advice| finding(Level::Note, advice)));
            }
            Line::Entry { times, rest } => {
                let entry = Entry { times: &times, rest, line: number, comments: &comments };
                into.flows.push(table.translate(&entry, names));
            }
        }
        comments.clear();
    }
}

/// Nothing in the format says whether there is a column of users, but these go with one.
fn implies_users(line: &Line<'_>) -> bool {
    match line {
        Line::Comment(text) => {
            let words = Vec::from_iter(text.split_whitespace());
            words.windows(3).any(|it| matches!(it, ["dow" | "*", "user" | "user-name", "command"]))
        }
        Line::Entry { rest, .. } => {
            matches!(syntax::split_word(rest), ("root", it) if !it.is_empty())
        }
        _ => false,
    }
}

struct Entry<'a> {
    times: &'a [&'a str],
    rest: &'a str,
    line: u32,
    /// Those directly above it.
    comments: &'a [&'a str],
}

/// What the lines so far have set.
#[derive(Default)]
struct Table<'a> {
    file: &'a str,
    has_users: bool,
    usual_zone: &'a str,
    zone: Option<&'a str>,
    pool: Option<String>,
    mail: Vec<String>,
    /// What each variable that is set changes for the entries below it.
    remarks: BTreeMap<&'a str, Finding>,
    env: BTreeMap<&'a str, &'a str>,
}

impl<'a> Table<'a> {
    fn set(&mut self, name: &'a str, value: &'a str, line: u32) -> Result<(), String> {
        let remark = match (name, value) {
            (FORMAT, "system" | "user") => {
                self.has_users = value == "system";
                return Ok(());
            }
            (FORMAT, _) => return Err(format!("`{FORMAT}` is `system` or `user`")),
            (POOL, _) => {
                names::check_pool(value)?;
                self.pool = Some(value.to_owned());
                return Ok(());
            }
            ("CRON_TZ", _) => {
                self.zone = Some(value).filter(|it| !it.is_empty());
                let known = self.zone.map(time::zone).transpose();
                return known.map(drop).inspect_err(|_| self.zone = None);
            }
            ("MAILTO", _) => self.set_mail(value),
            ("SHELL", "") => return Err("`SHELL` must name a shell".into()),
            ("RANDOM_DELAY" | "MAILFROM", _) => Some(format!("`{name}` has no effect")),
            _ => None,
        };
        match remark {
            Some(it) => {
                self.remarks.insert(name, Finding::new(Level::Changed, self.file, line, it))
            }
            None => self.remarks.remove(name),
        };
        if name != "MAILTO" {
            self.env.insert(name, value);
        }
        Ok(())
    }

    fn set_mail(&mut self, list: &str) -> Option<String> {
        let all = list.split([',', ' ']).filter(|it| !it.is_empty()).map(str::to_owned);
        let (addresses, users): (Vec<_>, Vec<_>) =
            all.partition(|it| names::is_mail(it) && names::check_target(it).is_ok());
        self.mail = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(addresses));
        match users.first() {
            Some(user) => Some(format!(
                "no mail goes to `{}`: `MAILTO` takes whole addresses here",
                names::excerpt(user)
            )),
            None => (!self.mail.is_empty()).then(|| {
                "`MAILTO` is told when a run fails, and not whenever it prints; output goes to the \
                 run's log"
                    .to_owned()
            }),
        }
    }

    fn translate(&self, entry: &Entry<'_>, taken: &mut HashSet<String>) -> Translated {
        let (user, text) =
            if self.has_users { syntax::split_word(entry.rest) } else { ("", entry.rest) };
        let (command, input) = syntax::split_input(text);
        let given = entry.comments.iter().rev().find_map(|it| it.strip_prefix("millrace:"));
        let mut findings = Vec::from_iter(self.remarks.values().cloned());
        let mut say = |level, it| findings.push(Finding::new(level, self.file, entry.line, it));

        let mut mistakes = Vec::new();
        let name = match given.map(str::trim) {
            Some(name) => {
                mistakes.extend(names::check("flow", name).err());
                let is_repeat = !taken.insert(name.to_owned());
                mistakes
                    .extend(is_repeat.then(|| format!("an earlier line is also named `{name}`")));
                name.to_owned()
            }
            None => {
                naming::name(&command, &format!("{user} {text}"), &entry.times.join(" "), taken)
            }
        };
        if self.has_users && (names::check("user", user).is_err() || text.is_empty()) {
            mistakes.push(format!(
                "in a system crontab a user comes before the command; if this is none, add the \
                 line `{FORMAT}=user` above"
            ));
        }
        let (cron, warning) =
            times::expression(entry.times).map_err(|why| mistakes.push(why)).unwrap_or_default();
        warning.into_iter().for_each(|warning| say(Level::Changed, warning));
        if input.is_some() && command.ends_with('+') {
            let message = "as in cron, this `%` ends the command; for a date's format write `\\%`";
            say(Level::Changed, message.into());
        }
        if holds_password("", text) {
            say(Level::Note, password_advice("run"));
        }
        let job = mistakes.is_empty().then(|| self.job(user, &command, input));
        mistakes.into_iter().for_each(|mistake| say(Level::Unsupported, mistake));

        let timezone = self.zone.unwrap_or(self.usual_zone).to_owned();
        let mail = (!self.mail.is_empty()).then(|| (Occasion::Failed, self.mail.clone()));
        let flow = Flow {
            name,
            description: description(entry.comments),
            pool: self.pool.clone(),
            timezone: Some(timezone.clone()),
            schedules: vec![Schedule {
                name: "default".into(),
                cron,
                timezone,
                catchup: Catchup::None,
                ..Schedule::default()
            }],
            max_active_runs: Some(Flow::UNLIMITED),
            notify: mail.into_iter().collect(),
            jobs: job.into_iter().collect(),
            ..Flow::default()
        };
        Translated { flow, file: self.file.to_owned(), line: entry.line, findings }
    }

    /// A list, because text would go to a shell that stops at the first failure.
    fn job(&self, user: &str, command: &str, input: Option<String>) -> Job {
        let shell = self.env.get("SHELL").copied().unwrap_or(USUAL_SHELL);
        let script = [BEFORE, if input.is_some() { FEED } else { "" }, COMMAND].concat();
        let argv = [USUAL_SHELL, "-c", &script, shell, command].into_iter().chain(input.as_deref());
        let argv = Vec::from_iter(argv.map(literal));
        Job {
            name: "command".into(),
            job_type: "command".into(),
            with: Object::from_iter([("run".into(), json!(argv))]),
            env: self.env.iter().map(|(name, value)| (name.to_string(), literal(value))).collect(),
            run_as: self.has_users.then(|| RunAs { user: user.into(), only_where_mapped: false }),
            ..Job::default()
        }
    }
}

/// The last comment that is prose, and neither a heading nor a line that was switched off.
fn description(comments: &[&str]) -> Option<String> {
    let is_prose = |text: &&&str| {
        text.starts_with(char::is_alphabetic)
            && !text.starts_with("millrace:")
            && !text.contains('=')
            && !text.contains("dom mon")
    };
    comments.iter().rev().find(is_prose).map(|text| text.to_string())
}
