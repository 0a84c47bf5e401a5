//! What the host's config lets each team do. It is judged here, whatever the server has sent.

mod limit;
mod permit;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, ensure};

pub use self::limit::{Limit, locate};
pub use self::permit::Permit;
use crate::account::{self, Account};
use crate::config::{Keytab, TeamRules};
use crate::{Config, environment};

pub struct Policy {
    /// The team whose pool this is.
    owner: String,
    admitted: Option<BTreeSet<String>>,
    /// For a team that the config has no table for.
    usual: Terms,
    by_team: BTreeMap<String, Terms>,
    keytabs: BTreeMap<String, Keytab>,
    own_user: String,
    /// Another team's processes run here, and must be safe from the owner's too.
    is_shared: bool,
}

#[derive(Default)]
struct Terms {
    /// The first is for jobs that name none.
    accounts: Vec<Arc<Account>>,
    programs: Option<Limit>,
    hosts: Option<Arc<Limit>>,
    may_call_out: bool,
    own_job_types: bool,
}

impl Policy {
    /// Fails if the config could not keep teams apart on this host.
    pub fn new(config: &Config, owner: &str) -> anyhow::Result<Self> {
        Self::with_users(config, owner, Account::find, account::is_root())
    }

    fn with_users(
        config: &Config,
        owner: &str,
        find: impl Fn(&str) -> anyhow::Result<Account>,
        can_switch: bool,
    ) -> anyhow::Result<Self> {
        let mut taken = HashMap::new();
        let mut by_team = BTreeMap::new();
        for (team, rules) in &config.team_rules {
            let checked = |name: &String| {
                let account = find(name)?;
                ensure!(
                    team == owner || !(account.uid == 0 || account.is_the_agents()),
                    "`{name}` could read the agent's credential and every team's files, so only \
                     the pool's owner, `{owner}`, may have it; give `{team}` a user of its own"
                );
                ensure!(
                    can_switch || account.is_the_agents(),
                    "only an agent that runs as root can start jobs as `{name}`"
                );
                let other = *taken.entry(account.uid).or_insert(team);
                ensure!(
                    other == team,
                    "team `{other}` already has the uid of `{name}`; give each team its own users"
                );
                Ok(account)
            };
            let accounts = rules.users.iter().map(checked).collect::<anyhow::Result<Vec<_>>>();
            let accounts =
                accounts.with_context(|| format!("{}: `team.{team}.users`", rules.place))?;
            let mut terms = Terms::new(config, team, rules);
            for account in &accounts {
                let others = accounts.iter().map(|it| it.uid).filter(|uid| *uid != account.uid);
                terms.accounts.push(Arc::new(Account {
                    environment: environment::of_user(config, rules, team == owner, account),
                    colleagues: others.collect(),
                    ..account.clone()
                }));
            }
            by_team.insert(team.clone(), terms);
        }

        let has_users =
            |(team, terms): (&String, &Terms)| team != owner && !terms.accounts.is_empty();
        // A directory service may be slow to answer, and only keytabs need the name.
        let own_user = if config.keytabs.is_empty() { String::new() } else { account::own_name() };
        for (user, keytab) in &config.keytabs {
            let mut mapped = config.team_rules.values().flat_map(|rules| &rules.users);
            ensure!(
                *user == own_user || mapped.any(|name| name == user),
                "{}: no job runs as `{user}`; add it to a team's `users`, or name the agent's own \
                 user, `{own_user}`",
                keytab.place
            );
        }
        Ok(Self {
            owner: owner.into(),
            admitted: config.teams.clone(),
            usual: Terms::new(config, "", &TeamRules::default()),
            is_shared: by_team.iter().any(has_users),
            by_team,
            keytabs: config.keytabs.clone(),
            own_user,
        })
    }

    pub fn teams_with_users(&self) -> impl Iterator<Item = (&str, &[Arc<Account>])> {
        let teams = self.by_team.iter().map(|(team, terms)| (&**team, &*terms.accounts));
        teams.filter(|(_, accounts)| !accounts.is_empty())
    }

    /// What is allowed, and may not be what the host's owner meant.
    pub fn cautions(&self) -> Vec<String> {
        let owner = &self.owner;
        let mut cautions = BTreeSet::new();
        let owners_users = &self.terms(owner).accounts;
        let remedy = format!("set `team.{owner}.users` in the agent's config");
        if self.is_shared && owners_users.is_empty() {
            cautions.insert(format!(
                "team `{owner}` can start no process, since other teams have users here; {remedy}"
            ));
        } else if owners_users.first().map_or_else(account::is_root, |first| first.uid == 0) {
            cautions.insert(format!("jobs of team `{owner}` run as root; {remedy}"));
        }
        let limits = self.by_team.values().chain([&self.usual]).flat_map(|terms| &terms.programs);
        cautions.extend(limits.filter_map(Limit::shell_caution));
        cautions.into_iter().collect()
    }

    fn terms(&self, team: &str) -> &Terms {
        self.by_team.get(team).unwrap_or(&self.usual)
    }
}

impl Terms {
    /// A team's own lists take the place of the host's.
    fn new(config: &Config, team: &str, rules: &TeamRules) -> Self {
        let limit = |key: &str, own: &Option<Vec<String>>, hosts: &Option<Vec<String>>| {
            let own = own.clone().map(|allowed| Limit::new(format!("team.{team}.{key}"), allowed));
            own.or_else(|| Some(Limit::new(key.into(), hosts.clone()?)))
        };
        Self {
            accounts: Vec::new(),
            programs: limit("programs", &rules.programs, &config.programs),
            hosts: limit("hosts", &rules.hosts, &config.hosts).map(Arc::new),
            may_call_out: rules.reaches_the_host(),
            own_job_types: rules.own_job_types,
        }
    }
}
