//! Runs job types: each step is one call into a fresh, limited WebAssembly instance.
//!
//! Whatever a plugin does or returns is checked against its manifest here, so the rest of the
//! agent can act on a [`Next`] as it stands. Nothing that a plugin does outlasts its own call.

mod cache;
mod command;
mod compiled;
mod convert;
mod engine;
mod http;
mod log;
mod memory;
mod pace;
mod sandbox;
mod step;
#[cfg(test)]
mod tests;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use millrace_flow::job_type::Manifest;
pub use step::*;

use self::cache::Cache;
use self::sandbox::Sandbox;
use crate::account::Account;
use crate::policy::Limit;

/// How long one call may compute, not counting waits for files and HTTP.
const COMPUTE_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// The folder for compiled code. It is made, private to the user, when first needed.
    pub compile_cache: PathBuf,
    /// Lets plugins call loopback addresses over HTTP.
    pub allow_loopback: bool,
    /// Lets plugins call link-local addresses, where clouds serve a machine's credentials.
    pub allow_link_local: bool,
    /// A step that would send a request or write a file ends with [`Fault::NotInPreview`].
    pub preview: bool,
}

/// A compiled job type.
pub struct Plugin {
    manifest: Manifest,
    /// The manifest's `config`, as JSON.
    config: String,
    linked: engine::PluginPre<Sandbox>,
    runtime: &'static engine::Runtime,
}

impl Plugin {
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The caller's future failed, or gave other bytes than the digest names.
    #[error("could not fetch the plugin: {0:#}")]
    Fetch(anyhow::Error),
    /// Trying again would not help.
    #[error("{0}")]
    Unusable(String),
}

/// Cheap to make and to clone. It starts nothing until the first plugin is loaded.
#[derive(Clone)]
pub struct Host {
    cache: Arc<Cache>,
    http: Arc<http::Client>,
    preview: bool,
    compute_limit: Duration,
    /// Whose rights a plugin has in the workspace, if not the agent's.
    account: Option<Arc<Account>>,
    hosts: Option<Arc<Limit>>,
}

impl Host {
    pub fn new(settings: Settings) -> Self {
        let Settings { compile_cache, allow_loopback, allow_link_local, preview } = settings;
        let guard = millrace_protocol::address::Guard { allow_loopback, allow_link_local };
        Self {
            cache: Arc::new(Cache::new(compile_cache)),
            http: Arc::new(http::Client::new(guard)),
            preview,
            compute_limit: COMPUTE_LIMIT,
            account: None,
            hosts: None,
        }
    }

    /// The same, for one job: its plugin uses files as `account`, and calls only `hosts`.
    pub(crate) fn confined(
        &self,
        account: Option<&Arc<Account>>,
        hosts: Option<&Arc<Limit>>,
    ) -> Self {
        Self { account: account.cloned(), hosts: hosts.cloned(), ..self.clone() }
    }

    /// The plugin with this SHA-256 digest. `fetch` gives its component, and is awaited only if
    /// no cache has it. Safe to drop at any point.
    pub async fn load(
        &self,
        digest: &str,
        fetch: impl Future<Output = anyhow::Result<Vec<u8>>>,
    ) -> Result<Arc<Plugin>, LoadError> {
        self.cache.load(digest, fetch).await
    }

    /// Calls the plugin once. `state` is what its last `Exec` or `Sleep` saved, if there was one.
    /// A call may wait on HTTP for minutes; dropping the future abandons it.
    pub async fn step(
        &self,
        plugin: &Arc<Plugin>,
        job: Job<'_>,
        state: Option<&str>,
        event: Event,
    ) -> Step {
        let sandbox = Sandbox::new(self.clone(), plugin.clone(), job.context);
        let call = sandbox.call(convert::job(plugin, job), state.map(String::from), event);
        pace::aside_when_slow(call).await.unwrap_or_else(|error| Step {
            next: Err(Fault::Plugin(format!("the agent could not run the plugin: {error}"))),
            log: Vec::new(),
            published: Default::default(),
        })
    }
}
