//! Java, Spark and Hive, looked for as the bundled job types look, and asked for their versions.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use regex::Regex;

use super::{Check, Verdict};
use crate::account::{Account, acting};
use crate::policy::locate;
use crate::{Config, environment};

const PATIENCE: Duration = Duration::from_secs(60);

struct Tool {
    name: &'static str,
    /// Any of them will do.
    programs: &'static [&'static str],
    home: &'static str,
    option: &'static str,
}

const JAVA: Tool =
    Tool { name: "java", programs: &["java"], home: "JAVA_HOME", option: "-version" };
const SPARK: Tool =
    Tool { name: "spark", programs: &["spark-submit"], home: "SPARK_HOME", option: "--version" };
const HIVE: Tool =
    Tool { name: "hive", programs: &["beeline", "hive"], home: "HIVE_HOME", option: "--version" };

pub async fn check(config: &Config) -> [Check; 3] {
    tokio::join!(JAVA.check(config), SPARK.check(config), HIVE.check(config)).into()
}

impl Tool {
    async fn check(&self, config: &Config) -> Check {
        let Self { name, programs, home, option } = *self;
        let advice = format!("to run {name} jobs, set ${home} in the agent's environment");
        let folder = std::env::var_os(home).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let found = programs.iter().find_map(|program| match &folder {
            Some(folder) => Some(folder.join("bin").join(program)).filter(|file| file.is_file()),
            None => locate(program),
        });
        let wanted = programs.join(" or ");
        match (found, folder) {
            (None, None) => {
                let detail = format!("no {wanted} is on the PATH");
                Check::new(name, Verdict::Skipped, detail).advise(advice)
            }
            (None, Some(folder)) => {
                let detail = format!("${home} is {}, whose bin has no {wanted}", folder.display());
                Check::new(name, Verdict::Failed, detail).advise(advice)
            }
            (Some(file), _) if let Some(user) = shut_out(&file, config) => {
                let detail = format!("`{user}` cannot reach {}", file.display());
                Check::new(name, Verdict::Warning, detail)
                    .advise("install it where the teams' users can read it, such as /opt")
            }
            (Some(file), _) => match version(&file, option, config).await {
                Ok(version) => {
                    Check::new(name, Verdict::Ok, format!("{version} at {}", file.display()))
                }
                Err(error) => {
                    let detail = format!("`{} {option}` failed: {error:#}", file.display());
                    Check::new(name, Verdict::Failed, detail).advise(
                        "check $JAVA_HOME, and add any other variable that it needs to `pass_env`",
                    )
                }
            },
        }
    }
}

/// A team's user to whom the file is closed.
fn shut_out<'a>(file: &Path, config: &'a Config) -> Option<&'a String> {
    let is_closed = |account| acting(Some(&account), || Ok(std::fs::File::open(file).is_err()));
    let mut users = config.team_rules.values().flat_map(|rules| &rules.users);
    users.find(|user| Account::find(user).is_ok_and(|account| is_closed(account).unwrap_or(false)))
}

async fn version(program: &Path, option: &str, config: &Config) -> anyhow::Result<String> {
    let mut command = tokio::process::Command::new(program);
    command.arg(option).env_clear().envs(environment::inherited(config));
    let ended = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let ended = tokio::time::timeout(PATIENCE, ended).await.context("it did not end")??;
    let said = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
    let last_line = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it said nothing");
    ensure!(ended.status.success(), "{last_line}");
    let version = Regex::new(r#"(?:version|Hive) "?(\d[\w.-]*)"#)?.captures(&said);
    Ok(version.map_or("an unknown version".into(), |found| format!("version {}", &found[1])))
}
