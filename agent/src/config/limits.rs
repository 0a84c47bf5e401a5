//! The part of the config file that says what jobs may do on this host. No option or variable
//! overrides it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::values::{Host, Program, Team, Time, Word};
use super::{Config, Keytab, TeamRules};

/// Well within the shortest lifetime that realms give tickets.
const RENEW_EVERY: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    teams: Option<Vec<Team>>,
    programs: Option<Vec<Program>>,
    hosts: Option<Vec<Host>>,
    team: BTreeMap<Team, TeamKeys>,
    kerberos: BTreeMap<Word, KerberosKeys>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as [agent.team.sales]")]
struct TeamKeys {
    users: Option<Spanned<Vec<Word>>>,
    programs: Option<Vec<Program>>,
    hosts: Option<Vec<Host>>,
    pass_env: Vec<Word>,
    own_job_types: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [agent.kerberos.etl]")]
struct KerberosKeys {
    principal: Word,
    keytab: Spanned<PathBuf>,
    renew_every: Option<Time>,
}

impl Limits {
    pub const KEYS: &[&str] = &["teams", "programs", "hosts", "team", "kerberos"];

    /// Relative paths start in `folder`. `place` gives the file and line of an offset.
    pub fn impose(self, config: Config, folder: &Path, place: impl Fn(usize) -> String) -> Config {
        let team_rules = self.team.into_iter().map(|(Team(team), keys)| {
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
        let keytabs = self.kerberos.into_iter().map(|(Word(user), keys)| {
            let keytab = Keytab {
                setting: format!("kerberos.{user}"),
                place: place(keys.keytab.span().start),
                principal: keys.principal.into(),
                path: folder.join(keys.keytab.into_inner()),
                renew_every: keys.renew_every.map_or(RENEW_EVERY, Into::into),
            };
            (user, keytab)
        });
        let on_the_host = team_rules.iter().filter(|(_, rules)| rules.reaches_the_host());
        Config {
            teams: self.teams.map(texts),
            programs: self.programs.map(texts),
            hosts: self.hosts.map(texts),
            host_teams: on_the_host.map(|(team, _)| team.clone()).collect(),
            team_rules,
            keytabs: keytabs.collect(),
            ..config
        }
    }
}

fn texts<C: FromIterator<String>>(items: Vec<impl Into<String>>) -> C {
    items.into_iter().map(Into::into).collect()
}
