//! What the host's owner decides about an agent.

mod limits;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use millrace_flow::context::Secret;
use millrace_protocol::client::{Servers, Trust};
use millrace_protocol::offer::Offer;

pub use self::limits::Limits;

const MIB: u64 = 1024 * 1024;
const GIB: u64 = 1024 * MIB;

#[derive(Debug, Clone)]
pub struct Config {
    /// The server's base URL, or those of several with commas between them.
    pub server: String,
    pub trust: Trust,
    /// Holds the credential, job records, workspaces and caches. One agent uses it at a time.
    pub data: PathBuf,
    /// How many jobs run at once.
    pub slots: u32,
    /// Shown to users.
    pub name: String,
    /// Needed only until `data` holds a credential.
    pub join_token: Option<Secret>,
    /// Where compiled plugins are kept.
    pub compile_cache: PathBuf,
    /// Never delete a workspace.
    pub keep_workspaces: bool,
    /// Let plugins call this host's own addresses over HTTP.
    pub allow_loopback: bool,
    /// Let plugins call link-local addresses, where clouds serve a machine's credentials.
    pub allow_link_local: bool,
    /// Variables that jobs inherit beyond the usual ones. A final `*` matches any ending.
    pub pass_env: Vec<String>,
    /// Jobs inherit the whole environment except `MILLRACE_*`.
    pub inherit_env: bool,
    /// The time between TERM and KILL.
    pub kill_grace: Duration,
    /// Past this many bytes, an attempt's log keeps only its head and tail.
    pub log_cap: u64,
    /// The agent takes no work while fewer bytes than this are free in `data`.
    pub disk_reserve: u64,
    /// The same for memory. Unset, it is a twentieth of all memory, and at most 1 GiB.
    pub memory_reserve: Option<u64>,
    /// The agent takes no work while the CPU is busier than this.
    pub max_cpu_percent: Option<u8>,
    /// What jobs can ask for with `labels`.
    pub labels: BTreeSet<String>,
    /// The teams that it serves. Unset, it serves all whom its pool admits.
    pub teams: Option<BTreeSet<String>>,
    /// The teams besides the pool's owner that may use the host's programs, files and network.
    pub host_teams: BTreeSet<String>,
    /// How long the workspace of a run that may be rerun is kept.
    pub workspace_retention: Duration,
    /// The most bytes that such workspaces take together. The oldest go first.
    pub workspace_cap: u64,
    /// The most bytes of unpacked projects to cache. The least recently used go first.
    pub bundle_cache_cap: u64,
    /// The same for artifacts.
    pub artifact_cache_cap: u64,
    /// The agent exits once it has had nothing to do for this long.
    pub exit_when_idle: Option<Duration>,
    /// The programs that jobs may start. Unset, any.
    pub programs: Option<Vec<String>>,
    /// The hosts that job types may call over HTTP. Unset, any.
    pub hosts: Option<Vec<String>>,
    pub team_rules: BTreeMap<String, TeamRules>,
    /// By the Unix user whose jobs get tickets from it.
    pub keytabs: BTreeMap<String, Keytab>,
}

#[derive(Debug, Clone, Default)]
pub struct TeamRules {
    /// The file and line of `users`, for messages.
    pub place: String,
    /// The Unix users that its jobs may run as. The first is for those that name none.
    pub users: Vec<String>,
    /// In place of the host's list, as is `hosts`.
    pub programs: Option<Vec<String>>,
    pub hosts: Option<Vec<String>>,
    /// More of the agent's variables for the processes of its `users`.
    pub pass_env: Vec<String>,
    /// In another team's pool, its own job types get what bundled ones would.
    pub own_job_types: bool,
}

impl TeamRules {
    /// Whether, in another team's pool, it has more than fully sandboxed job types.
    pub fn reaches_the_host(&self) -> bool {
        !self.users.is_empty() || self.hosts.is_some()
    }
}

#[derive(Debug, Clone)]
pub struct Keytab {
    /// Its table's name, and its file and line, for messages.
    pub setting: String,
    pub place: String,
    pub principal: String,
    pub path: PathBuf,
    pub renew_every: Duration,
}

impl Config {
    pub fn servers(&self) -> millrace_protocol::client::Result<Servers> {
        Servers::new(&self.server, &self.trust)
    }

    pub fn offer(&self) -> Offer {
        let Self { labels, teams, host_teams, .. } = self.clone();
        Offer { labels, teams, host_teams, version: env!("CARGO_PKG_VERSION").into() }
    }

    /// The defaults for an agent of `server` that keeps its files in `data`.
    pub fn new(server: impl Into<String>, data: impl Into<PathBuf>) -> Self {
        let data = data.into();
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        Self {
            server: server.into(),
            trust: Trust::default(),
            slots: (cores * 2).clamp(4, 64),
            name: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            join_token: None,
            compile_cache: data.join("compiled"),
            keep_workspaces: false,
            allow_loopback: false,
            allow_link_local: false,
            pass_env: Vec::new(),
            inherit_env: false,
            kill_grace: Duration::from_secs(10),
            log_cap: 256 * MIB,
            disk_reserve: 128 * MIB,
            memory_reserve: None,
            max_cpu_percent: None,
            labels: BTreeSet::new(),
            teams: None,
            host_teams: BTreeSet::new(),
            workspace_retention: Duration::from_secs(30 * 24 * 3600),
            workspace_cap: 20 * GIB,
            bundle_cache_cap: 10 * GIB,
            artifact_cache_cap: 20 * GIB,
            exit_when_idle: None,
            programs: None,
            hosts: None,
            team_rules: BTreeMap::new(),
            keytabs: BTreeMap::new(),
            data,
        }
    }
}
