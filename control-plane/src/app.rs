//! What request handlers share.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{OwnedMutexGuard, Semaphore};

use crate::definitions::Definitions;
use crate::error::{Error, Result};
use crate::keys::Keys;
use crate::locked;
use crate::logs::Logs;
use crate::replicas::Standing;
use crate::storage::Storage;
use crate::store::{Batch, Event, Store};
use crate::writer::Writer;

pub struct App {
    pub store: Arc<Store>,
    pub writer: Writer,
    pub forwarder: Arc<crate::replicas::Forwarder>,
    pub definitions: Arc<Definitions>,
    pub storage: Storage,
    pub roots: crate::storage::Roots,
    pub logs: Logs,
    pub keys: Arc<Keys>,
    /// The component that runs `.type.yaml` files.
    pub interpreter: &'static [u8],
    pub bundled_types: Vec<millrace_flow::job_type::Manifest>,
    pub metrics_access: crate::telemetry::MetricsAccess,
    /// For uploads, until they have been checked.
    pub scratch: PathBuf,
    /// How long an agent's sync is held.
    pub hold: Duration,
    pub parsers: Arc<Semaphore>,
    pub locks: Locks,
    pub credential_lifetime: Duration,
    pub oidc: Option<crate::auth::oidc::Oidc>,
    pub logins: crate::auth::login::Logins,
    pub refusals: crate::audit::Allowance,
    pub rates: crate::quotas::Rates,
    pub log_sizes: crate::quotas::LogSizes,
    /// The last epoch in which the scheduler was seen to be loaded.
    pub loaded_in: AtomicI64,
}

#[derive(Default)]
pub struct Locks(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Locks {
    fn get(&self, name: String) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = locked(&self.0);
        locks.retain(|_, lock| lock.strong_count() > 0);
        let entry = locks.entry(name).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let lock = Arc::default();
            *entry = Arc::downgrade(&lock);
            lock
        })
    }
}

/// Held by whatever changes a run that has ended.
pub fn repair_lock(run: i64) -> String {
    format!("repair {run}")
}

impl App {
    /// A server that takes over has the keys that it started with until its scheduler is loaded.
    /// With those it would refuse good tokens, and trust and sign with a key that has been retired.
    pub async fn await_takeover(&self) -> Result<()> {
        let epoch = match &*self.forwarder.standing().borrow() {
            Standing::Leading(term) => term.epoch,
            _ => return Ok(()),
        };
        if self.loaded_in.load(Ordering::Relaxed) != epoch {
            self.writer.call(|_| Ok(())).await?;
            self.loaded_in.store(epoch, Ordering::Relaxed);
        }
        Ok(())
    }

    /// For work that reads the database and then writes on the strength of it. No other work of
    /// the same `name` overlaps it, and it is finished even if its caller hangs up.
    pub async fn exclusively<T: Send + 'static>(
        &self,
        name: String,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let turn = self.hold_lock(name).await;
        let work = async move {
            let _turn = turn;
            work.await
        };
        tokio::spawn(work).await?
    }

    /// Keeps all work that is done [`App::exclusively`] under `name` waiting.
    pub async fn hold_lock(&self, name: String) -> OwnedMutexGuard<()> {
        self.locks.get(name).lock_owned().await
    }

    /// In order, so that no two callers wait for each other.
    pub async fn hold_locks(&self, names: BTreeSet<String>) -> Vec<OwnedMutexGuard<()>> {
        let mut held = Vec::new();
        for name in names {
            held.push(self.hold_lock(name).await);
        }
        held
    }

    pub async fn hold_off_repairs(&self, runs: &[i64]) -> Vec<OwnedMutexGuard<()>> {
        let names = runs.iter().copied().map(repair_lock).collect();
        self.hold_locks(names).await
    }

    /// Reads users' files on a thread of its own, a few at a time.
    pub async fn parse<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.parsers.clone().acquire_owned().await.map_err(Error::internal)?;
        let work = move || {
            let _turn = turn;
            work()
        };
        tokio::task::spawn_blocking(work).await?
    }

    /// Commits rows that the scheduler does not keep in memory, with their line in the audit trail.
    pub async fn record(
        &self,
        event: Event,
        write: impl Fn(&mut Batch) + Send + 'static,
    ) -> Result<()> {
        let command = move |scheduler: &mut crate::scheduler::Scheduler| {
            write(scheduler.batch());
            scheduler.audit(event.clone());
            Ok(())
        };
        self.writer.call(command).await
    }

    pub async fn audit(&self, event: Event) -> Result<()> {
        match event.unless_left_to_request() {
            Some(event) => self.record(event, |_| {}).await,
            None => Ok(()),
        }
    }
}
