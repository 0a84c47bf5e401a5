//! Teams, and their variables, secrets, connections and limits.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use millrace_flow::context::Secret;
use millrace_protocol::agent::Connection;
use millrace_protocol::api;

use super::artifacts::Artifacts;
use super::fit::LabelSets;
use super::lanes::Limit;
use super::{Project, Scheduler};
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::keys::{Keys, Sealed};
use crate::records::{PoolKey, SealedConnection, Setting, SettingKind, SettingRecord, TokenRecord};

pub(super) struct Team {
    pub record: api::Team,
    pub vars: BTreeMap<String, String>,
    pub secrets: HashMap<String, Sealed>,
    pub connections: HashMap<String, SealedConnection>,
    pub limits: BTreeMap<String, u32>,
    pub quotas: api::Quotas,
    /// What counts against those.
    pub running_jobs: u32,
    pub queued_runs: u32,
    pub project_pools: BTreeMap<String, BTreeSet<PoolKey>>,
    pub storage_roots: BTreeMap<String, String>,
    pub label_sets: LabelSets,
    pub artifacts: Artifacts,
    pub news: super::overview::News,
    pub projects: BTreeMap<String, Arc<Project>>,
    /// The ids of the schedules of each project's flows.
    pub schedules: HashMap<String, BTreeMap<String, Vec<i64>>>,
}

impl Team {
    pub fn new(record: api::Team) -> Self {
        Self {
            record,
            vars: BTreeMap::new(),
            secrets: HashMap::new(),
            connections: HashMap::new(),
            limits: BTreeMap::new(),
            quotas: api::Quotas::default(),
            running_jobs: 0,
            queued_runs: 0,
            project_pools: BTreeMap::new(),
            storage_roots: BTreeMap::new(),
            label_sets: LabelSets::default(),
            artifacts: Artifacts::default(),
            news: Default::default(),
            projects: BTreeMap::new(),
            schedules: HashMap::new(),
        }
    }

    pub fn secret(&self, name: &str, keys: &Keys) -> Option<Secret> {
        keys.open(self.secrets.get(name)?, &SettingKind::Secret.place(&self.record.name, name))
    }

    pub fn connection(&self, name: &str, keys: &Keys) -> Option<Connection> {
        let SealedConnection { with, credentials } = self.connections.get(name)?;
        let place = SettingKind::Connection.place(&self.record.name, name);
        let credentials =
            credentials.iter().map(|(key, sealed)| Some((key.clone(), keys.open(sealed, &place)?)));
        Some(Connection { with: with.clone(), credentials: credentials.collect::<Option<_>>()? })
    }
}

impl Scheduler {
    /// Teams are never deleted, and a scope or a stored row is proof that its team exists.
    pub(super) fn team_mut(&mut self, name: &str) -> &mut Team {
        self.teams.get_mut(name).expect("the team exists")
    }

    pub(super) fn other_team(&self, scope: &Scope, name: &str) -> Result<()> {
        match self.teams.contains_key(name) {
            true if name == scope.team() => {
                Err(Error::invalid("a team needs no leave to use its own things"))
            }
            true => Ok(()),
            false => Err(Error::not_found("team", name)),
        }
    }

    pub fn create_team(&mut self, scope: &Scope, first_token: &TokenRecord) -> Result<()> {
        let name = scope.team();
        if self.teams.contains_key(name) {
            return Err(Error::conflict(format!("team `{name}` already exists")));
        }
        let record = api::Team { name: name.to_owned(), default_pool: None, created_at: self.now };
        self.batch().put_team(&record);
        self.batch().add_token(first_token);
        self.teams.insert(name.to_owned(), Team::new(record));
        self.audit(scope.did("team.create", name));
        Ok(())
    }

    pub fn set_default_pool(&mut self, scope: &Scope, pool: Option<&str>) -> Result<api::Team> {
        let key = pool.map(|pool| self.find_pool(scope.team(), pool)).transpose()?;
        let record = &mut self.team_mut(scope.team()).record;
        record.default_pool = key.map(|key| key.as_named_by(scope.team()));
        let record = record.clone();
        self.batch().put_team(&record);
        self.audit(scope.did("team.default_pool", pool.unwrap_or("none")));
        Ok(record)
    }

    pub(super) fn keep_setting(&mut self, SettingRecord { team, name, value, .. }: SettingRecord) {
        let team = self.team_mut(&team);
        match value {
            Setting::Variable(value) => drop(team.vars.insert(name, value)),
            Setting::Secret(sealed) => drop(team.secrets.insert(name, sealed)),
            Setting::Connection(connection) => drop(team.connections.insert(name, connection)),
            Setting::Limit(size) => team.limits.extend([(name, size)]),
            Setting::Quotas(quotas) => team.quotas = quotas,
            Setting::ProjectPools(pools) => team.project_pools.extend([(name, pools)]),
            Setting::StorageRoot(url) => team.storage_roots.extend([(name, url)]),
        }
    }

    pub fn put_setting(&mut self, scope: &Scope, name: &str, value: Setting) {
        self.audit(scope.did(&format!("{}.set", value.kind().as_str()), name));
        self.save_setting(scope, name, value);
    }

    /// The caller must be the operator.
    pub fn put_storage_root(&mut self, scope: &Scope, name: &str, url: &str) -> Result<()> {
        self.audit(scope.did("storage_root.set", format!("{name} to {url}")));
        self.save_setting(scope, name, Setting::StorageRoot(url.to_owned()));
        Ok(())
    }

    pub(super) fn save_setting(&mut self, scope: &Scope, name: &str, value: Setting) {
        let (team, name) = (scope.team().to_owned(), name.to_owned());
        let mut record = SettingRecord { team, name, updated_at: self.now, value };
        // The key may have changed since the request sealed it.
        self.options.keys.reseal(&mut record);
        self.batch().put_setting(&record);
        let limit = matches!(record.value, Setting::Limit(_))
            .then(|| Limit::Named { team: scope.team().into(), name: record.name.clone() });
        self.keep_setting(record);
        limit.iter().for_each(|limit| self.unpark(limit));
    }

    pub fn limits(&self, scope: &Scope) -> Vec<api::Limit> {
        let describe = |(name, &size): (&String, &u32)| {
            let usage =
                self.usage.get(&Limit::Named { team: scope.team().into(), name: name.clone() });
            api::Limit { name: name.clone(), size, used: usage.map_or(0, |usage| usage.used) }
        };
        self.teams[scope.team()].limits.iter().map(describe).collect()
    }

    pub fn remove_setting(&mut self, scope: &Scope, kind: SettingKind, name: &str) -> Result<()> {
        if kind == SettingKind::Connection {
            // Without it a job would quietly fall back to its type's defaults.
            let mut live = self.runs.values().filter(|live| live.team() == scope.team());
            let uses = |job: &millrace_flow::Job| job.connection.as_deref() == Some(name);
            if let Some(user) = live.find(|live| live.run.graph().flow().jobs.iter().any(uses)) {
                return Err(Error::conflict(format!(
                    "run {} uses connection `{name}`; wait for it to end",
                    user.id()
                )));
            }
        }
        let team = self.team_mut(scope.team());
        let existed = match kind {
            SettingKind::Variable => team.vars.remove(name).is_some(),
            SettingKind::Secret => team.secrets.remove(name).is_some(),
            SettingKind::Connection => team.connections.remove(name).is_some(),
            SettingKind::Limit => team.limits.remove(name).is_some(),
            SettingKind::ProjectPools => team.project_pools.remove(name).is_some(),
            SettingKind::StorageRoot => team.storage_roots.remove(name).is_some(),
            SettingKind::Quotas => false,
        };
        if !existed {
            return Err(Error::not_found(kind.as_str(), name));
        }
        self.batch().remove_setting(scope.team(), kind, name);
        self.audit(scope.did(&format!("{}.delete", kind.as_str()), name));
        Ok(())
    }
}
