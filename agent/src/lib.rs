//! The agent: pulls assignments and runs them through plugins and supervised processes.

#[cfg(not(target_os = "linux"))]
compile_error!("the agent runs on Linux only: it needs subreapers, memory files and /proc");

mod account;
mod acl;
mod areas;
mod attempt;
mod config;
pub mod doctor;
mod environment;
mod files;
mod folder;
pub mod host;
mod load;
mod mask;
mod policy;
mod preview;
mod server;
pub mod shell;
pub mod supervisor;
mod sync;
mod tickets;
mod wait;
mod workspace;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::ensure;
use millrace_protocol::agent::MAX_SLOTS;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use crate::account::own_name;
use crate::areas::Areas;
use crate::attempt::{Journals, OwedLogs, UPLOADS_AT_ONCE};
pub use crate::config::{Config, Limits};
use crate::folder::Folder;
use crate::host::Host;
use crate::policy::Policy;
pub use crate::preview::{Preview, preview};
use crate::server::Server;
use crate::supervisor::Supervisors;
pub use crate::supervisor::enter_keeper_if_asked;
use crate::tickets::Tickets;

/// What all attempts share.
struct Services {
    config: Config,
    server: Server,
    host: Host,
    supervisors: Arc<Supervisors>,
    policy: Policy,
    areas: Areas,
    tickets: Tickets,
    journals: Arc<Journals>,
    uploads: Semaphore,
    owed_logs: OwedLogs,
    /// When a download last failed, and what its job said of that.
    hindrance: Mutex<Option<(tokio::time::Instant, String)>>,
}

/// Runs an agent until `shutdown`, which leaves its jobs running for the next start to pick up,
/// or until it has been idle for as long as its config allows.
pub async fn run(config: Config, shutdown: CancellationToken) -> anyhow::Result<()> {
    // As a task, the sync loop hands work to attempts without waking another thread.
    AbortOnDropHandle::new(tokio::spawn(serve(config, shutdown))).await?
}

async fn serve(config: Config, shutdown: CancellationToken) -> anyhow::Result<()> {
    ensure!((1..=MAX_SLOTS).contains(&config.slots), "an agent has 1 to {MAX_SLOTS} slots");
    config.offer().check().map_err(anyhow::Error::msg)?;
    let folder = Folder::open(&config.data)?;
    let Some(joined) = shutdown.run_until_cancelled(sync::join(&config, &folder)).await else {
        return Ok(());
    };
    let joined = joined?;

    let (jobs, spares) = (folder.part("jobs")?, folder.part("spare-records")?);
    let journals = Journals::new(jobs, spares, folder.session.boot.clone(), config.log_cap);
    let recovered = journals.recover()?;
    let supervisors =
        Supervisors::new(folder.part("supervisors")?, environment::inherited(&config))?;
    if recovered.is_empty() {
        supervisors.tidy();
    }
    let policy = Policy::new(&config, &joined.team)?;
    // Not warnings, which `millrace run` would show to someone who has no config to change.
    policy.cautions().iter().for_each(|caution| tracing::info!("caution: {caution}"));
    let live = Vec::from_iter(recovered.keys().copied());
    let areas = Areas::open(&folder, &config, &policy, &live)?;
    let has_users = policy.teams_with_users().next().is_some();
    let tickets = if has_users { folder.passage("tickets") } else { folder.part("tickets") };
    let tickets = Tickets::open(tickets?, &live);
    let host = Host::new(host::Settings {
        compile_cache: config.compile_cache.clone(),
        allow_loopback: config.allow_loopback,
        allow_link_local: config.allow_link_local,
        preview: false,
    });
    tracing::info!(
        slots = config.slots,
        recovered = recovered.len(),
        "agent {} serves the pool {}/{}",
        config.name,
        joined.team,
        joined.pool
    );
    let server = Server::new(config.servers()?, joined.credential).renewing_with(joined.renewal);
    let uploads = Semaphore::new(UPLOADS_AT_ONCE);
    let services = Services {
        config,
        server,
        host,
        supervisors,
        policy,
        areas,
        tickets,
        journals,
        uploads,
        owed_logs: OwedLogs::new(folder.part("logs")?),
        hindrance: Mutex::default(),
    };
    let services = Arc::new(services);
    let _owed = AbortOnDropHandle::new(tokio::spawn(attempt::keep_sending_owed(services.clone())));
    sync::Loop::new(services, &folder, recovered).run(&shutdown).await
}

/// What our mutexes guard stays usable after one attempt has panicked.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
