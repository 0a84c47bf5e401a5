//! The agent's config file.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use millrace_flow::diagnostic::{Diagnostic, Severity};
use millrace_flow::names;
use millrace_protocol::client::Trust;
use serde::Deserialize;
use toml::Spanned;

use super::values::{Bytes, Host, Label, Percent, Program, Slots, Team, Time, Word};
use super::{Config, Keytab, TeamRules};

/// Well within the shortest lifetime that realms give tickets.
const RENEW_EVERY: Duration = Duration::from_secs(10 * 60);

/// The default is an empty file.
#[derive(Debug, Default)]
pub struct ConfigFile {
    path: PathBuf,
    text: String,
    keys: Keys,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    server: Option<String>,
    ca_cert: Option<PathBuf>,
    allow_plain_http: bool,
    data: Option<PathBuf>,
    join_token_file: Option<PathBuf>,
    name: Option<String>,
    slots: Option<Slots>,
    labels: Vec<Label>,
    memory_reserve: Option<Bytes>,
    max_cpu: Option<Percent>,
    exit_when_idle: Option<Time>,
    compile_cache: Option<PathBuf>,
    keep_workspaces: bool,
    allow_loopback: bool,
    allow_link_local: bool,
    pass_env: Vec<Word>,
    inherit_env: bool,
    kill_grace: Option<Time>,
    log_cap: Option<Bytes>,
    disk_reserve: Option<Bytes>,
    workspace_retention: Option<Time>,
    workspace_cap: Option<Bytes>,
    bundle_cache_cap: Option<Bytes>,
    artifact_cache_cap: Option<Bytes>,
    teams: Option<Vec<Team>>,
    programs: Option<Vec<Program>>,
    hosts: Option<Vec<Host>>,
    team: BTreeMap<Team, TeamKeys>,
    kerberos: BTreeMap<Word, KerberosKeys>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as [team.sales]")]
struct TeamKeys {
    users: Option<Spanned<Vec<Word>>>,
    programs: Option<Vec<Program>>,
    hosts: Option<Vec<Host>>,
    pass_env: Vec<Word>,
    own_job_types: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [kerberos.etl]")]
struct KerberosKeys {
    principal: Word,
    keytab: Spanned<PathBuf>,
    renew_every: Option<Time>,
}

impl ConfigFile {
    /// `bytes` were read from `path`, beside which relative paths in them start.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let mistake = |offset, message| Diagnostic {
            severity: Severity::Error,
            file: path.display().to_string(),
            line: line_at(bytes, offset),
            message,
        };
        let text = str::from_utf8(bytes).map_err(|error| {
            mistake(error.valid_up_to(), "this is not UTF-8; save the file as UTF-8".into())
        })?;
        let keys = toml::from_str(text).map_err(|error| {
            mistake(error.span().map_or(0, |span| span.start), reworded(error.message()))
        })?;
        Ok(Self { path: path.into(), text: text.into(), keys })
    }

    /// `server` and `data` take the place of the file's.
    pub fn into_config(
        self,
        server: Option<String>,
        data: Option<PathBuf>,
    ) -> Result<Config, String> {
        let Self { path, text, keys } = self;
        let beside = |relative: PathBuf| path.parent().unwrap_or(&path).join(relative);
        let place = |offset| format!("{}:{}", path.display(), line_at(text.as_bytes(), offset));
        let missing = |key| format!("the agent needs --{key}, or `{key}` in the file of --config");
        let server = server.or(keys.server).ok_or_else(|| missing("server"))?;
        let data = data.or(keys.data.map(beside)).ok_or_else(|| missing("data"))?;
        let usual = Config::new(server, data);

        let team_rules = keys.team.into_iter().map(|(Team(team), keys)| {
            let rules = TeamRules {
                place: place(keys.users.as_ref().map_or(0, |users| users.span().start)),
                users: keys.users.map(|users| texts(users.into_inner())).unwrap_or_default(),
                programs: keys.programs.map(texts),
                hosts: keys.hosts.map(texts),
                pass_env: texts(keys.pass_env),
                own_job_types: keys.own_job_types,
            };
            (team, rules)
        });
        let team_rules: BTreeMap<_, _> = team_rules.collect();
        let keytabs = keys.kerberos.into_iter().map(|(Word(user), keys)| {
            let keytab = Keytab {
                setting: format!("kerberos.{user}"),
                place: place(keys.keytab.span().start),
                principal: keys.principal.into(),
                path: beside(keys.keytab.into_inner()),
                renew_every: or(keys.renew_every, RENEW_EVERY),
            };
            (user, keytab)
        });
        let on_the_host = team_rules.iter().filter(|(_, rules)| rules.reaches_the_host());
        Ok(Config {
            join_token: read_token(keys.join_token_file.map(beside))?.map(Into::into),
            trust: Trust {
                ca_cert: keys.ca_cert.map(beside),
                allow_plain_http: keys.allow_plain_http,
            },
            name: keys.name.unwrap_or(usual.name),
            slots: or(keys.slots, usual.slots),
            labels: texts(keys.labels),
            memory_reserve: keys.memory_reserve.map(Into::into),
            max_cpu_percent: keys.max_cpu.map(Into::into),
            exit_when_idle: keys.exit_when_idle.map(Into::into),
            compile_cache: keys.compile_cache.map_or(usual.compile_cache, beside),
            keep_workspaces: keys.keep_workspaces,
            allow_loopback: keys.allow_loopback,
            allow_link_local: keys.allow_link_local,
            pass_env: texts(keys.pass_env),
            inherit_env: keys.inherit_env,
            kill_grace: or(keys.kill_grace, usual.kill_grace),
            log_cap: or(keys.log_cap, usual.log_cap),
            disk_reserve: or(keys.disk_reserve, usual.disk_reserve),
            workspace_retention: or(keys.workspace_retention, usual.workspace_retention),
            workspace_cap: or(keys.workspace_cap, usual.workspace_cap),
            bundle_cache_cap: or(keys.bundle_cache_cap, usual.bundle_cache_cap),
            artifact_cache_cap: or(keys.artifact_cache_cap, usual.artifact_cache_cap),
            teams: keys.teams.map(texts),
            programs: keys.programs.map(texts),
            hosts: keys.hosts.map(texts),
            host_teams: on_the_host.map(|(team, _)| team.clone()).collect(),
            team_rules,
            keytabs: keytabs.collect(),
            ..usual
        })
    }
}

fn or<T>(given: Option<impl Into<T>>, usual: T) -> T {
    given.map_or(usual, Into::into)
}

fn texts<C: FromIterator<String>>(items: Vec<impl Into<String>>) -> C {
    items.into_iter().map(Into::into).collect()
}

/// The file may be deleted once the agent has joined.
fn read_token(file: Option<PathBuf>) -> Result<Option<String>, String> {
    let Some(file) = file else { return Ok(None) };
    match std::fs::read_to_string(&file) {
        Ok(token) => Ok(Some(token.trim_start_matches('\u{feff}').into())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("cannot read `join_token_file`, {}: {error}", file.display())),
    }
}

fn line_at(bytes: &[u8], offset: usize) -> u32 {
    1 + bytes.iter().take(offset).filter(|byte| **byte == b'\n').count() as u32
}

/// Serde quotes the unknown key and then each known one.
fn reworded(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(key) = quoted.next().filter(|_| message.starts_with("unknown field")) else {
        let message = message.replace("missing field", "this table needs");
        return message.replace("i64", "a whole number").replace("a sequence", "a list in [ ]");
    };
    let known: Vec<_> = quoted.collect();
    match names::closest(key, known.iter().copied()) {
        Some(meant) => format!("unknown key `{key}`; did you mean `{meant}`?"),
        None if known.contains(&"server") => {
            format!("unknown key `{key}`; the keys are {}", known.join(", "))
        }
        None => format!(
            "unknown key `{key}`; this table takes {}, and the agent's own keys go above the \
             first table",
            known.join(", ")
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Result<Config, String> {
        let file = ConfigFile::parse("/etc/m/agent.toml".as_ref(), bytes.as_ref());
        file.map_err(|mistake| mistake.to_string())?.into_config(None, None)
    }

    #[test]
    fn a_file_from_windows_reads_like_a_clean_one() {
        let clean = "server = 'http://a'\ndata = '数据'\nlog_cap = '2 MiB'\nkill_grace = '1m'\n\
            [team.web]\nusers = ['bob']\n[team.idle]\nprograms = []\n";
        let config = read(clean).unwrap();
        assert_eq!((config.log_cap, config.kill_grace.as_secs()), (2 << 20, 60));
        assert_eq!(config.compile_cache, Path::new("/etc/m/数据/compiled"));
        assert_eq!(Vec::from_iter(&config.host_teams), ["web"]);
        let saved = read(format!("\u{feff}{}", clean.replace('\n', " \r\n"))).unwrap();
        assert_eq!(format!("{saved:?}"), format!("{config:?}"));
    }

    #[test]
    fn a_mistake_has_its_file_its_line_and_what_to_try() {
        for (text, advice) in [
            (&b"\nslotz = 4"[..], "did you mean `slots`?"),
            (b"[team.web]\nslots = 4", "go above the first table"),
            (b"\nslots = 0", "from 1 to 1024"),
            (b"\nlog_cap = 256", "as in \"256MiB\""),
            (b"\nlog_cap = '99999999999TiB'", "as in \"256MiB\""),
            (b"\nkill_grace = 10", "as in \"30s\""),
            (b"\nprograms = ['ls', './run.sh']", "absolute path"),
            (b"\nhosts = ['https://a.example']", "`host:port`"),
            (b"\n[team.'../up']", "not a valid team name"),
            (b"\n[kerberos.etl]\nkeytab = 'k'", "this table needs `principal`"),
            (b"name = 'a'\nname = 'b'", "duplicate key"),
            (b"\nname = '\xb6\xa9'", "save the file as UTF-8"),
        ] {
            let error = read(text).unwrap_err();
            assert!(
                error.starts_with("/etc/m/agent.toml:2: ") && error.contains(advice),
                "{error}"
            );
        }
        assert!(read("data = 'd'").unwrap_err().contains("--server"));
    }
}
