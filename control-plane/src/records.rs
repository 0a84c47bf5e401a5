//! What is stored as JSON in the `record` column of each table.
//!
//! A new field needs a default, so that rows written without it still load.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use millrace_flow::context::{Deployed, RunFacts};
use millrace_flow::graph::JobIndex;
use millrace_flow::job_type::{Capabilities, Manifest};
use millrace_flow::links::FlowId;
use millrace_flow::model::{Schedule, is_default};
use millrace_flow::options::RunOptions;
use millrace_flow::run::{JobRecord, Progress};
use millrace_flow::{Job, Object};
use millrace_protocol::agent::{AssignmentId, PluginRef, Session};
use millrace_protocol::api;
use serde::{Deserialize, Serialize};

use crate::keys::{Keys, Sealed};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UserRecord {
    pub user: api::User,
    pub password_hash: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TokenRecord {
    pub token: api::Token,
    /// Absent for the operator.
    pub team: Option<String>,
    /// The key that signed it.
    pub key: String,
    /// For a login: the member, or the mapped group, that it ends with.
    pub login_of: Option<String>,
    /// It was made on the host, where the audit trail cannot be written, and has not been used.
    pub is_unaudited: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PoolKey {
    pub team: Arc<str>,
    pub name: Arc<str>,
}

impl PoolKey {
    pub fn new(team: &str, name: &str) -> Self {
        Self { team: team.into(), name: name.into() }
    }

    /// The reverse of [`PoolKey::as_named_by`].
    pub fn named_by(team: &str, name: &str) -> Self {
        let (owner, name) = name.split_once('/').unwrap_or((team, name));
        Self::new(owner, name)
    }

    pub fn as_named_by(&self, team: &str) -> String {
        qualified(&self.team, &self.name, team)
    }
}

/// How `team` names something that `owner` calls `name`.
pub fn qualified(owner: &str, name: &str, team: &str) -> String {
    if owner == team { name.to_owned() } else { format!("{owner}/{name}") }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PoolRecord {
    pub key: PoolKey,
    pub aliases: Vec<String>,
    pub grants: BTreeSet<String>,
    /// It is granted to every team.
    pub everyone: bool,
    pub state: api::Intake,
    /// The id of the one join token that works: that of its key, a dot, and a random part.
    pub join_token: String,
}

impl PoolRecord {
    pub fn new(key: PoolKey, join_token: &str) -> Self {
        Self {
            key,
            aliases: Vec::new(),
            grants: BTreeSet::new(),
            everyone: false,
            state: api::Intake::Open,
            join_token: join_token.to_owned(),
        }
    }
}

pub type AgentId = Arc<str>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AgentRecord {
    pub id: AgentId,
    pub name: String,
    pub pool: PoolKey,
    pub session: Option<Session>,
    /// Given up although they may be alive. Whenever the agent lists one, it is told to stop it.
    pub abandoned: BTreeSet<AssignmentId>,
    /// Of the newest of those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stop_kits: Vec<StopKit>,
    #[serde(default)]
    pub offer: millrace_protocol::offer::Offer,
    #[serde(default)]
    pub draining: bool,
    /// It has not called since a restore, so what it holds is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restored: bool,
    /// Attempts that it began after the backup that was restored, for as long as it lists them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub strays: BTreeSet<AssignmentId>,
}

/// What a restarted agent needs to stop the outside work of an abandoned attempt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StopKit {
    pub id: AssignmentId,
    /// As JSON, and without secrets or connection. Only their names are kept.
    pub assignment: String,
    pub secrets: Vec<String>,
    pub connection: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SettingKind {
    Variable,
    Secret,
    Connection,
    Limit,
    Quotas,
    ProjectPools,
    StorageRoot,
}

impl SettingKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Variable => "variable",
            Self::Secret => "secret",
            Self::Connection => "connection",
            Self::Limit => "limit",
            Self::Quotas => "quotas",
            Self::ProjectPools => "project_pools",
            Self::StorageRoot => "storage_root",
        }
    }

    /// Where a value is sealed, so that it cannot be moved to another team or name.
    pub fn place(self, team: &str, name: &str) -> String {
        format!("{team}/{}/{name}", self.as_str())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SettingRecord {
    pub team: String,
    pub name: String,
    pub updated_at: Timestamp,
    pub value: Setting,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Variable(String),
    Secret(Sealed),
    Connection(SealedConnection),
    /// How many jobs may count against it at once.
    Limit(u32),
    /// A team has at most one.
    Quotas(api::Quotas),
    /// The only pools that the project of this name may use.
    ProjectPools(BTreeSet<PoolKey>),
    /// The URL of a folder that the server reads for the team.
    StorageRoot(String),
}

impl Setting {
    pub fn kind(&self) -> SettingKind {
        match self {
            Self::Variable(_) => SettingKind::Variable,
            Self::Secret(_) => SettingKind::Secret,
            Self::Connection(_) => SettingKind::Connection,
            Self::Limit(_) => SettingKind::Limit,
            Self::Quotas(_) => SettingKind::Quotas,
            Self::ProjectPools(_) => SettingKind::ProjectPools,
            Self::StorageRoot(_) => SettingKind::StorageRoot,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SealedConnection {
    pub with: Object,
    pub credentials: BTreeMap<String, Sealed>,
}

impl SealedConnection {
    pub fn new(plain: millrace_protocol::agent::Connection, keys: &Keys, place: &str) -> Self {
        let sealed = plain.credentials.into_iter().map(|(key, it)| (key, keys.seal(&it, place)));
        Self { with: plain.with, credentials: sealed.collect() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PluginRecord {
    /// Absent for a bundled plugin.
    pub owner: Option<String>,
    pub digest: String,
    pub manifest: Manifest,
    pub withdrawn: bool,
}

/// What belongs to a project and to none of its versions.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProjectRecord {
    pub description: String,
    pub labels: BTreeMap<String, String>,
    /// When, and by whom.
    pub created: (Timestamp, String),
    pub changed: (Timestamp, String),
}

impl ProjectRecord {
    pub fn new(at: Timestamp, by: &str) -> Self {
        let (created, changed) = ((at, by.to_owned()), (at, by.to_owned()));
        Self { description: String::new(), labels: BTreeMap::new(), created, changed }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct VersionRecord {
    pub team: String,
    pub project_id: i64,
    pub project: api::Project,
    /// The plugins among the project's files.
    pub plugins: Vec<Arc<PluginRecord>>,
}

impl VersionRecord {
    pub fn deployed(&self) -> Deployed {
        let api::Project { deployed_by, deployed_at, .. } = &self.project;
        Deployed { project_id: self.project_id, by: deployed_by.clone(), at: *deployed_at }
    }

    pub fn flow_keys(&self) -> impl Iterator<Item = FlowKey> {
        self.project.flows.iter().map(|flow| FlowKey {
            team: self.team.clone(),
            project: self.project.name.clone(),
            version: self.project.version,
            flow: flow.clone(),
        })
    }
}

/// Names one immutable flow definition.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FlowKey {
    pub team: String,
    pub project: String,
    pub version: i64,
    pub flow: String,
}

impl FlowKey {
    pub fn of(run: &RunRecord) -> Self {
        let RunFacts { team, project, version, flow, .. } = &*run.facts;
        let flow = run.definition.as_ref().unwrap_or(flow).clone();
        Self { team: team.clone(), project: project.clone(), version: *version, flow }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ScheduleRecord {
    pub id: i64,
    pub team: String,
    pub project: String,
    pub flow: String,
    pub spec: Schedule,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Arc<RunOptions>,
    /// Absent for one that comes from a file.
    pub created_by: Option<String>,
    pub paused_by: Option<PausedBy>,
    /// Someone has resumed it since its project was last deployed live, so a paused deploy spares it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resumed: bool,
    /// Every tick up to this instant has a run or a record of why not.
    pub settled_until: Timestamp,
}

impl ScheduleRecord {
    pub fn flow_id(&self) -> FlowId {
        FlowId::new(&self.team, &self.project, &self.flow)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PausedBy {
    /// Lifted by the next deploy that does not ask for it.
    Deploy,
    /// Lifted only by resuming.
    Request,
    /// Lifted only by a deploy.
    Stop,
}

/// What is fixed when a run is requested, including every version that it uses.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunRecord {
    pub facts: Arc<RunFacts>,
    pub created_at: Timestamp,
    pub schedule: Option<i64>,
    /// Who made that schedule, unless it comes from a file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduled_by: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Arc<RunOptions>,
    /// The run that its `overlap` keeps it behind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows: Option<i64>,
    pub parent: Option<Parent>,
    /// It is part of a backfill, and so yields to all other work.
    pub background: bool,
    /// It was asked for some jobs only, so its result does not stand for its date.
    pub partial: bool,
    /// How many runs led to it, through children and `start_on`.
    pub depth: u32,
    /// The name of the flow that a rerun made for it, if one did.
    pub definition: Option<String>,
    /// It was live in a backup that was restored, or follows such a run, and starts no job until someone resumes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restored: bool,
    pub pins: Pins,
}

/// The job that started a child run.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Parent {
    pub run: i64,
    pub job: JobIndex,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Pins {
    pub bundle: String,
    /// For the jobs that name no pool.
    pub pool: Option<PoolKey>,
    /// By the name that jobs use.
    pub named_pools: BTreeMap<String, PoolKey>,
    /// By job type: its plugin, or why it has none.
    pub plugins: BTreeMap<String, Result<PinnedPlugin, String>>,
    /// By what the flow's text calls them. One that the team did not have is absent.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub artifacts: BTreeMap<String, millrace_protocol::agent::ArtifactRef>,
}

impl Pins {
    pub fn pools(&self) -> impl Iterator<Item = &PoolKey> {
        self.pool.iter().chain(self.named_pools.values())
    }

    /// `None` for a job that needs no agent.
    pub fn pool_of(&self, job: &Job) -> Option<&PoolKey> {
        match &job.pool {
            _ if !job.needs_agent() => None,
            Some(name) => self.named_pools.get(name),
            None => self.pool.as_ref(),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PinnedPlugin {
    pub plugin: PluginRef,
    pub owner: Option<String>,
    pub capabilities: Capabilities,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProgressRecord {
    pub progress: Progress,
    pub revision: i64,
    pub workspaces: Workspaces,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Workspaces {
    pub generation: u32,
    /// At most one a pool.
    pub bindings: Vec<Binding>,
    /// Their agents were told to delete them, as nothing had failed.
    pub deleted: bool,
}

/// The agent that has a run's files in one pool.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Binding {
    pub pool: PoolKey,
    pub agent: AgentId,
    /// A job has succeeded there, so later ones may rely on what it left.
    pub used: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRow {
    pub job: JobRecord,
    #[serde(skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// The run's revision when this last changed.
    pub revision: i64,
}

/// Where an attempt runs or ran, and what its agent said of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    pub agent: Option<AgentId>,
    pub agent_name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub directory: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub log_bytes: u64,
    /// What it left with `artifacts:`.
    #[serde(skip_serializing_if = "is_default")]
    pub parcel: Option<Box<millrace_protocol::parcel::Parcel>>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeline: Vec<api::Incident>,
    /// What the plugin saved when it last went to sleep, and the log's length then.
    #[serde(skip_serializing_if = "is_default")]
    pub resume: Option<millrace_protocol::agent::Resume>,
    /// The session that held it, since replaced by one in another folder that cannot vouch for it.
    #[serde(skip_serializing_if = "is_default")]
    pub stranded_in: Option<Box<Session>>,
    #[serde(skip_serializing_if = "is_default")]
    pub awaited: Option<Box<Awaited>>,
    #[serde(skip_serializing_if = "is_default")]
    pub told: Option<Box<Told>>,
}

/// The targets that have had an alert about what may become a job's `reason` for failing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Told {
    pub reason: String,
    pub targets: BTreeSet<String>,
}

/// What a job that the control plane carries out is waiting for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    /// By a member with this role.
    Approval(api::Role),
    /// The end of this run.
    Child(i64),
    Flow(FlowWait),
    /// The delivery of this entry of the outbox.
    Mail(i64),
}

/// The rendered settings of a `wait_flow` job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FlowWait {
    pub flow: FlowId,
    pub job: Option<String>,
    pub schedule: Option<String>,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RestoreRecord {
    pub id: String,
    /// When the backup was made.
    pub made_at: Timestamp,
    /// No server ran on the original after that.
    pub is_move: bool,
}

/// An `Idempotency-Key`, with a digest of the request that first carried it.
#[derive(Debug, Clone)]
pub struct IdempotencyKey {
    pub name: String,
    pub fingerprint: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ArtifactRecord {
    pub team: String,
    pub artifact: api::Artifact,
    pub deleted: bool,
}
