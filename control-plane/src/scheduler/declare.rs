//! Making teams as a declaration says. Every step is planned and checked before the first is
//! taken, so a mistake changes nothing and teams may refer to each other in any order.

use std::collections::{BTreeMap, BTreeSet};

use millrace_flow::diagnostic::{Diagnostic, Severity};
use millrace_flow::names::suggestion;
use millrace_protocol::agent::Connection;
use millrace_protocol::api::{
    Applied, AppliedChange, NewCredential, NewPool, PoolDeclaration, TeamDeclaration,
};

use super::Scheduler;
use super::pools::Pool;
use super::project_pools::names;
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{PoolKey, PoolRecord, SealedConnection, Setting, SettingKind, TokenRecord};

/// With credentials ready for whatever turns out to be new.
pub struct DeclaredTeam {
    pub scope: Scope,
    pub wanted: TeamDeclaration,
    pub first_token: (TokenRecord, NewCredential),
    /// By pool, with each token's id.
    pub join_tokens: BTreeMap<String, (String, NewCredential)>,
}

/// Each has the path of its key in place of a file, such as `teams/dw/default_pool`.
#[derive(Default)]
pub struct Mistakes(Vec<Diagnostic>);

impl Mistakes {
    pub fn add(&mut self, team: &str, path: &[&str], message: String) {
        let file = [&["teams", team], path].concat().join("/");
        self.0.push(Diagnostic { severity: Severity::Error, file, line: 1, message });
    }

    pub fn check<T>(&mut self, team: &str, path: &[&str], result: Result<T>) -> Option<T> {
        result.map_err(|refusal| self.add(team, path, refusal.detail)).ok()
    }

    pub fn into_result(self) -> Result<()> {
        let Some(Diagnostic { file, message, .. }) = self.0.first() else { return Ok(()) };
        let refusal =
            Error::invalid(format!("the declaration has mistakes, such as at {file}: {message}"));
        Err(Error { diagnostics: self.0, ..refusal })
    }
}

type Action<'a> = Box<dyn FnOnce(&mut Scheduler) -> Result<()> + 'a>;

struct Plan<'a> {
    /// All pools, as they will be.
    pools: BTreeMap<PoolKey, Pool>,
    actions: Vec<Action<'a>>,
    applied: Applied,
    mistakes: Mistakes,
}

impl<'a> Plan<'a> {
    fn step(
        &mut self,
        scope: &Scope,
        change: String,
        action: impl FnOnce(&mut Scheduler) -> Result<()> + 'a,
    ) {
        self.applied.changes.push(AppliedChange { team: scope.team().to_owned(), change });
        self.actions.push(Box::new(action));
    }

    fn find_pool(&self, team: &str, name: &str) -> Result<PoolKey> {
        let asked = PoolKey::named_by(team, name);
        let usable = self.pools.iter().filter(|(_, pool)| pool.admits(team));
        let found =
            usable.clone().find(|(key, it)| key.team == asked.team && it.answers_to(&asked.name));
        found.map(|(key, _)| key.clone()).ok_or_else(|| {
            let usable: Vec<_> = usable.map(|(key, _)| key.as_named_by(team)).collect();
            let hint = suggestion(name, usable.iter().map(String::as_str));
            Error::invalid(format!(
                "team `{team}` neither owns nor is granted a pool `{name}`{hint}"
            ))
        })
    }
}

fn declaration_of(PoolRecord { aliases, grants, everyone, .. }: &PoolRecord) -> PoolDeclaration {
    let aliases = aliases.iter().cloned().collect();
    PoolDeclaration { aliases, grants: grants.clone(), everyone: *everyone }
}

fn conform(record: &mut PoolRecord, wanted: &PoolDeclaration) {
    record.aliases = wanted.aliases.iter().cloned().collect();
    (record.grants, record.everyone) = (wanted.grants.clone(), wanted.everyone);
}

/// Such as ": add alias 7, revoke from web", or nothing.
fn differences(before: &PoolDeclaration, after: &PoolDeclaration) -> String {
    let guests = |pool: &PoolDeclaration| -> BTreeSet<_> {
        pool.grants.iter().cloned().chain(pool.everyone.then(|| "every team".into())).collect()
    };
    let (had, has) = (guests(before), guests(after));
    let lists = [
        ("add alias", &after.aliases, &before.aliases),
        ("remove alias", &before.aliases, &after.aliases),
        ("grant to", &has, &had),
        ("revoke from", &had, &has),
    ];
    let each =
        lists.map(|(verb, a, b)| a.difference(b).map(move |name| format!(", {verb} {name}")));
    each.into_iter().flatten().collect::<String>().replacen(',', ":", 1)
}

impl Scheduler {
    pub fn apply(&mut self, teams: &[DeclaredTeam], dry_run: bool) -> Result<Applied> {
        let pools = self.pools.iter().map(|(key, it)| (key.clone(), Pool::new(it.record.clone())));
        let mut plan = Plan {
            pools: pools.collect(),
            actions: Vec::new(),
            applied: Applied { changes: Vec::new(), credentials: Vec::new() },
            mistakes: Mistakes::default(),
        };
        for DeclaredTeam { scope, first_token: (record, token), .. } in teams {
            if !self.teams.contains_key(scope.team()) {
                plan.step(scope, "create the team".into(), move |it| it.create_team(scope, record));
                plan.applied.credentials.push(token.clone());
            }
        }
        let declared = teams.iter().map(|team| team.scope.team());
        let known = self.teams.keys().map(String::as_str).chain(declared).collect();
        teams.iter().for_each(|team| plan_pools(team, &known, &mut plan));
        for team in teams {
            self.plan_pool_use(team, &mut plan);
            self.plan_settings(team, &mut plan);
        }
        plan.mistakes.into_result()?;
        if dry_run {
            return Ok(Applied { credentials: Vec::new(), ..plan.applied });
        }
        plan.actions.into_iter().try_for_each(|action| action(self))?;
        Ok(plan.applied)
    }

    fn plan_pool_use<'a>(&self, team: &'a DeclaredTeam, plan: &mut Plan<'a>) {
        let (scope, wanted, name) = (&team.scope, &team.wanted, team.scope.team());
        let current = self.teams.get(name);
        if let Some(pool) = &wanted.default_pool
            && let found = plan.find_pool(name, pool)
            && let Some(key) = plan.mistakes.check(name, &["default_pool"], found)
            && current.and_then(|it| it.record.default_pool.clone()) != Some(key.as_named_by(name))
        {
            let change = format!("set the default pool to {pool}");
            plan.step(scope, change, move |it| it.set_default_pool(scope, Some(pool)).map(drop));
        }
        for (project, pools) in &wanted.project_pools {
            let keys = pools.iter().map(|pool| plan.find_pool(name, pool)).collect();
            if let Some(keys) = plan.mistakes.check(name, &["project_pools", project], keys)
                && current.and_then(|it| it.project_pools.get(project)) != Some(&keys)
            {
                let change =
                    format!("limit project {project} to [{}]", names(name, &keys).join(", "));
                plan.step(scope, change, move |it| it.set_project_pools(scope, project, pools));
            }
        }
    }

    fn plan_settings<'a>(&self, team: &'a DeclaredTeam, plan: &mut Plan<'a>) {
        let (scope, wanted, keys) = (&team.scope, &team.wanted, &self.options.keys);
        let current = self.teams.get(scope.team());
        let before = current.map(|it| it.quotas).unwrap_or_default();
        if let Some(quotas) = wanted.quotas.filter(|quotas| *quotas != before) {
            let change = format!("set quotas to {quotas} (from {before})");
            plan.step(scope, change, move |it| it.set_quotas(scope, quotas));
        }
        for (name, url) in &wanted.storage_roots {
            if current.and_then(|it| it.storage_roots.get(name)) != Some(url) {
                let change = format!("set storage root {name} to {url}");
                plan.step(scope, change, move |it| it.put_storage_root(scope, name, url));
            }
        }
        let mut put = |change, name: &'a str, value| {
            plan.step(scope, change, move |it| {
                it.put_setting(scope, name, value);
                Ok(())
            })
        };
        for (name, size) in &wanted.limits {
            if current.and_then(|it| it.limits.get(name)) != Some(size) {
                put(format!("set limit {name} to {size}"), name, Setting::Limit(*size));
            }
        }
        for (name, route) in &wanted.alerts {
            let (route, before) =
                (Connection::from(route.clone()), current.and_then(|it| it.connection(name, keys)));
            if before.as_ref() != Some(&route) {
                let change =
                    format!("{} alert route {name}", before.map_or("create", |_| "change"));
                let place = SettingKind::Connection.place(scope.team(), name);
                put(change, name, Setting::Connection(SealedConnection::new(route, keys, &place)));
            }
        }
    }
}

fn plan_pools<'a>(team: &'a DeclaredTeam, known: &BTreeSet<&str>, plan: &mut Plan<'a>) {
    let (scope, owner) = (&team.scope, team.scope.team());
    let mut pools = Vec::from_iter(&team.wanted.pools);
    // A new pool may take a name that an old one gives up as an alias.
    pools.sort_by_key(|(name, _)| !plan.pools.contains_key(&PoolKey::new(owner, name)));
    for &(name, wanted) in &pools {
        let (key, (join_token, credential)) = (PoolKey::new(owner, name), &team.join_tokens[name]);
        let is_new = !plan.pools.contains_key(&key);
        let pool = plan.pools.entry(key.clone());
        let pool = pool.or_insert_with(|| Pool::new(PoolRecord::new(key.clone(), join_token)));
        let changes = differences(&declaration_of(&pool.record), wanted);
        conform(&mut pool.record, wanted);
        plan.applied.credentials.extend(is_new.then(|| credential.clone()));
        if is_new || !changes.is_empty() {
            let verb = if is_new { "create" } else { "change" };
            plan.step(scope, format!("{verb} pool {name}{changes}"), move |it| {
                if is_new {
                    let pool = NewPool { name: name.clone(), aliases: Vec::new() };
                    it.create_pool(scope, &pool, join_token)?;
                }
                if !changes.is_empty() {
                    it.change_pool(&key, |record| conform(record, wanted));
                    it.audit(scope.did("pool.change", format!("{name}{changes}")));
                }
                Ok(())
            });
        }
    }
    for (name, wanted) in pools {
        for other in wanted.grants.iter().filter(|it| *it == owner || !known.contains(it.as_str()))
        {
            let hint = suggestion(other, known.iter().copied().filter(|it| *it != owner));
            let message = format!("there is no other team `{other}`{hint}");
            plan.mistakes.add(owner, &["pools", name, "grants"], message);
        }
        let others =
            plan.pools.iter().filter(|(key, _)| &*key.team == owner && *key.name != **name);
        for taken in wanted.aliases.iter().chain([name]) {
            if let Some((other, _)) = others.clone().find(|(_, pool)| pool.answers_to(taken)) {
                let message = format!("`{taken}` also names pool `{}`", other.name);
                plan.mistakes.add(owner, &["pools", name], message);
            }
        }
    }
}
