//! The agent protocol. Agents make every call, and any message may be lost, repeated or late.
//!
//! | Call, under [`PREFIX`] | Bearer token | Body and answer |
//! |---|---|---|
//! | `POST /join` | the pool's join token | [`Join`], [`Joined`] |
//! | `POST /renew` | [`Joined::renewal`] | nothing, [`Renewed`] |
//! | `POST /sync` | the credential | [`SyncRequest`], [`SyncReply`] |
//! | `GET /assignments/{id}/bundle`, `/plugin` | the credential | the zip, the component |
//! | `GET /assignments/{id}/artifacts/{digest}` | the credential | the file |
//! | `PUT /assignments/{id}/log?offset=` | the credential | up to [`MAX_LOG_CHUNK`] masked bytes |
//! | `GET, PUT /assignments/{id}/parcels/{digest}` | the credential | a [`Parcel`] of the run |
//! | `GET /assignments/{id}/storage` | the credential | 204 if storage takes writes |
//!
//! A log that storage cannot take gets 507. It may then be sent after a result with `owes_log`.
//! Otherwise `/assignments` calls answer 404 unless it is this agent's and has no result yet.
//! Any call answers 401 once the credential has expired, and `/renew` only for a removed agent.
//! A sync answers 409 while another copy holds the credential.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use millrace_flow::Object;
use millrace_flow::context::{Context, Secret};
use millrace_flow::model::{Dialect, RunAs, is_default};
use serde::{Deserialize, Serialize};

use crate::offer::{Load, Offer};
use crate::parcel::{Handover, Parcel};

pub const PREFIX: &str = "/agent/v1";

/// The longest that the server holds a sync which reports nothing. It doubles as the heartbeat.
pub const LONGEST_HOLD: Duration = Duration::from_secs(10);
/// The most log that may ride with a result.
pub const MAX_LOG_TAIL: usize = 4 * 1024;
pub const MAX_LOG_CHUNK: usize = 8 * 1024 * 1024;
/// The cap on an attempt's outputs as JSON, and on its saved plugin state.
pub const MAX_OUTPUTS: usize = 64 * 1024;
/// The cap on a failure's reason and on a displayed command.
pub const MAX_MESSAGE: usize = 8 * 1024;
pub const MAX_SLOTS: u32 = 1024;
/// How a [`Progress::note`] begins while work that should have stopped is not known to be gone.
pub const KILL_UNCONFIRMED: &str = "kill unconfirmed";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Join {
    /// Shown to users; usually the host's name.
    pub name: String,
    /// Random. Repeating a join with the same nonce gives the same agent.
    pub nonce: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Joined {
    pub agent: String,
    pub team: String,
    pub pool: String,
    pub credential: Secret,
    /// Buys a new credential, for as long as the agent is in its pool.
    pub renewal: Secret,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Renewed {
    pub credential: Secret,
}

/// One handing of an attempt to an agent. An attempt that sleeps without a slot has several legs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AssignmentId {
    pub run: i64,
    /// The start of the run's uuid.
    pub salt: u32,
    /// The job's position in its run.
    pub job: u32,
    pub attempt: u32,
    pub leg: u32,
}

impl AssignmentId {
    /// Unique to the attempt and the same in all its legs. Cluster work is tagged with it.
    pub fn tag(&self) -> String {
        format!("millrace-{}-{:08x}-{}-{}", self.run, self.salt, self.job, self.attempt)
    }
}

impl fmt::Display for AssignmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run, salt, job, attempt, leg } = self;
        write!(f, "{run}-{salt:08x}-{job}-{attempt}-{leg}")
    }
}

impl FromStr for AssignmentId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let mut parts = text.split('-');
            let id = Self {
                run: parts.next()?.parse().ok()?,
                salt: u32::from_str_radix(parts.next()?, 16).ok()?,
                job: parts.next()?.parse().ok()?,
                attempt: parts.next()?.parse().ok()?,
                leg: parts.next()?.parse().ok()?,
            };
            parts.next().is_none().then_some(id)
        };
        parse().ok_or_else(|| format!("{text:?} is not an assignment id"))
    }
}

impl TryFrom<String> for AssignmentId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<AssignmentId> for String {
    fn from(id: AssignmentId) -> Self {
        id.to_string()
    }
}

/// Which process is calling, and whether it can vouch for what earlier ones started.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    /// Rises with each start of an agent in its data folder. Calls from a lower number are refused.
    pub number: u64,
    /// Changes when the host restarts, which ends every process and may lose unsynced files.
    pub boot: String,
    /// Identifies the data folder itself, so that a copy of it has another value.
    pub folder: String,
}

/// A sync with `results` is answered as soon as they are committed. Any other is held until there
/// is something to say, a later sync arrives, or [`LONGEST_HOLD`] passes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncRequest {
    pub session: Session,
    /// Rises with every call of a session. An agent must ignore a reply that is older than one it
    /// has acted on: it could offer again what has since run and been forgotten.
    pub sequence: u64,
    /// The call before this one failed, so its reply may have been lost.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub after_failure: bool,
    /// How many assignments the agent can hold at once; 0 while it wants no new work.
    pub slots: u32,
    /// Why `slots` is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pressure: Option<String>,
    pub load: Load,
    /// From the start of a session, and after a failed call, until a call with it is answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offer: Option<Offer>,
    /// Every assignment that this session has received and whose result is not in `results`.
    pub held: Vec<AssignmentId>,
    /// Those of `held` that it is already stopping.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stopping: Vec<AssignmentId>,
    /// Found on disk from an earlier session. Secrets are not kept there, so the server sends
    /// these again in `start`, and the agent carries on from its record.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recovered: Vec<AssignmentId>,
    /// Repeated until a reply to a sync that carried them arrives.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<Report>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub progress: Vec<Progress>,
    /// Now and then: workspaces on disk whose run is not known to have ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workspaces: Vec<WorkspaceId>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncReply {
    /// May repeat an assignment that the agent holds, which it then ignores.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub start: Vec<Assignment>,
    /// Repeated until listed in `stopping`. One that is also in `start` must not begin new work.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cancel: Vec<AssignmentId>,
    /// Recovered assignments that the server has no use for. The agent leaves their processes
    /// alone, stops listing them, and deletes their records once they have ended. One that is also
    /// in `cancel` was given up: the agent holds it, ends its processes and reports it. If it is in
    /// `start` too, it is cancelled like any other attempt, which also stops its work elsewhere.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unknown: Vec<AssignmentId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub released: Vec<Release>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub id: AssignmentId,
    pub plugin: PluginRef,
    pub dialect: Dialect,
    pub with: Object,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_as: Option<RunAs>,
    /// The parameters that a `pattern` or an `enum` has checked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checked_params: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<Connection>,
    pub context: Context,
    /// Absent when the plugin needs no files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Workspace>,
    /// By what the job's text calls them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub artifacts: BTreeMap<String, ArtifactRef>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub handover: Handover,
    /// What is left of the attempt's timeout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// Present from the second leg on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume: Option<Resume>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PluginRef {
    pub name: String,
    pub version: String,
    /// SHA-256 of the component, in hexadecimal.
    pub digest: String,
    /// It came with the server, not from a team.
    pub bundled: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArtifactRef {
    pub name: String,
    pub version: u32,
    /// SHA-256, in hexadecimal.
    pub digest: String,
    pub bytes: u64,
}

/// Literal values for the keys of the plugin's schema that `with` leaves out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Connection {
    pub with: Object,
    /// As `with`, but masked.
    pub credentials: BTreeMap<String, Secret>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkspaceId {
    pub run: i64,
    pub salt: u32,
    /// Rises when a rerun asks for a fresh one.
    pub generation: u32,
    /// In an isolated flow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_for: Option<AssignmentId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Workspace {
    pub id: WorkspaceId,
    /// The content digest of the project version that fills it.
    pub bundle: String,
    /// Jobs have succeeded in it, so if it is gone the attempt fails instead of making a new one.
    pub must_exist: bool,
}

/// The workspace's run has ended. A later assignment in it, from a rerun, undoes this.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Release {
    pub workspace: WorkspaceId,
    /// A rerun may want it, so it stays until it expires.
    pub keep: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Resume {
    /// What the plugin saved.
    pub state: String,
    /// Where this leg's output continues the attempt's log.
    pub log_offset: u64,
}

/// What is known of an attempt that still runs. All text is masked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Progress {
    pub id: AssignmentId,
    pub command: Option<String>,
    pub outputs: Object,
    /// What holds it up, such as a remote kill that is not yet confirmed.
    pub note: Option<String>,
}

/// How a leg ended. All text is masked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    pub id: AssignmentId,
    pub ending: Ending,
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub outputs: Object,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The workspace's path on the agent's host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    /// The length of the attempt's whole log. All but `log_tail` is stored, unless `owes_log`.
    #[serde(default)]
    pub log_bytes: u64,
    /// The log's last bytes. Empty when the leg ends asleep.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "base64_bytes")]
    pub log_tail: Vec<u8>,
    /// Storage was away, so the agent keeps the rest of the log and sends it later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owes_log: bool,
    /// The job's `artifacts`, which are stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parcel: Option<Parcel>,
}

impl Report {
    /// With no outputs and no log.
    pub fn new(id: AssignmentId, ending: Ending) -> Self {
        let (outputs, command, directory, log_bytes, log_tail) = Default::default();
        Self {
            id,
            ending,
            outputs,
            command,
            directory,
            log_bytes,
            log_tail,
            owes_log: false,
            parcel: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Ending {
    Succeeded,
    Skipped {
        reason: String,
    },
    Failed {
        reason: String,
        retryable: bool,
        exit_code: Option<i32>,
    },
    /// It ran out of time, and all its work was seen to be gone.
    TimedOut,
    /// It was cancelled, and all its work was seen to be gone.
    Cancelled,
    /// The plugin waits with no outside work alive, so the job gives up its slot.
    Asleep {
        for_ms: u64,
        state: String,
        reason: String,
    },
}

mod base64_bytes {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
