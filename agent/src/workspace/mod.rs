//! Workspaces: one copy of the project for each run, shared by its jobs on this agent, or in an
//! isolated flow one for each attempt.
//!
//! A workspace appears and disappears by a rename, so one that exists is whole. A file beside it
//! marks it as kept for a rerun, and says by its age since when.

mod artifacts;
mod bundles;
mod contents;
pub mod parcels;
mod scratch;
mod spares;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use millrace_protocol::agent::{AssignmentId, Release, Workspace, WorkspaceId};
use tokio::sync::Notify;

pub use self::artifacts::Artifacts;
use self::bundles::Bundles;
use self::scratch::Scratches;
use self::spares::Untouched;
use self::tree::Size;
use crate::account::Account;
use crate::files::blocking;
use crate::server::CallError;
use crate::{Config, locked};

/// Up to here, a copy is quick enough to be made on an async thread, and to be kept as a spare.
const SMALL: Size = Size { entries: 16, bytes: 256 * 1024 };

/// Why a job cannot have its workspace or an artifact.
#[derive(Debug)]
pub struct Unprepared {
    pub reason: String,
    pub retryable: bool,
}

pub struct Workspaces {
    root: PathBuf,
    scratches: Scratches,
    bundles: Bundles,
    has_spares: bool,
    never_delete: bool,
    retention: Duration,
    cap: u64,
    state: Mutex<State>,
    newly_kept: Notify,
}

#[derive(Default)]
struct State {
    known: BTreeMap<WorkspaceId, Known>,
    /// How many attempts each run has here, by its id and salt.
    users: HashMap<(i64, u32), usize>,
    attempts: HashSet<AssignmentId>,
}

#[derive(Default)]
struct Known {
    making: Arc<tokio::sync::Mutex<Laid>>,
    kept: Option<Kept>,
}

#[derive(Default)]
struct Laid {
    /// Of the project version in the workspace, once this session has seen to that.
    digest: String,
    untouched: Option<Untouched>,
}

#[derive(Clone, Copy)]
struct Kept {
    since: SystemTime,
    /// Absent until measured.
    bytes: Option<u64>,
}

/// While it lives, no workspace that its attempt may use is deleted.
pub struct Lease(Arc<Workspaces>, AssignmentId);

impl Drop for Lease {
    fn drop(&mut self) {
        let State { users, attempts, .. } = &mut *locked(&self.0.state);
        let run = (self.1.run, self.1.salt);
        attempts.remove(&self.1);
        match users.get_mut(&run) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = users.remove(&run),
        }
    }
}

impl Workspaces {
    /// Also returns the housekeeping, which runs until it is dropped.
    pub fn open(
        root: PathBuf,
        config: &Config,
    ) -> io::Result<(Arc<Self>, impl Future<Output = ()> + use<>)> {
        let (scratches, empty_bin) = Scratches::new(root.clone());
        let mut state = State::default();
        for entry in fs::read_dir(&root)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(scratch::PREFIX) {
                drop(scratches.adopt(entry.path()));
            } else if let Some(id) = parse_name(&name) {
                let since = marker(&entry.path()).metadata().and_then(|it| it.modified()).ok();
                let kept = since.map(|since| Kept { since, bytes: None });
                state.known.insert(id, Known { kept, ..Known::default() });
            }
        }
        let this = Arc::new(Self {
            has_spares: spares::can_tell_writes(&root),
            root,
            bundles: Bundles::new(scratches.clone(), config.bundle_cache_cap),
            scratches,
            never_delete: config.keep_workspaces,
            retention: config.workspace_retention,
            cap: config.workspace_cap,
            state: Mutex::new(state),
            newly_kept: Notify::new(),
        });
        Ok((this.clone(), async move { _ = tokio::join!(empty_bin, this.keep_tidy()) }))
    }

    pub fn lease(self: &Arc<Self>, attempt: AssignmentId) -> Lease {
        let mut state = locked(&self.state);
        *state.users.entry((attempt.run, attempt.salt)).or_default() += 1;
        state.attempts.insert(attempt);
        Lease(self.clone(), attempt)
    }

    pub fn path(&self, id: WorkspaceId) -> PathBuf {
        let name = format!("{}-{:08x}-{}", id.run, id.salt, id.generation);
        self.root.join(id.only_for.map_or(name.clone(), |attempt| format!("{name}_{attempt}")))
    }

    /// Makes the workspace, or brings it to its project version.
    /// `download` writes its bundle's zip to a path. `account` is who will own its files.
    pub async fn prepare<F: Future<Output = Result<(), CallError>>>(
        &self,
        workspace: &Workspace,
        account: Option<&Arc<Account>>,
        download: impl FnOnce(PathBuf) -> F,
    ) -> Result<(), Unprepared> {
        let path = self.path(workspace.id);
        let making = {
            let mut state = locked(&self.state);
            let known = state.known.entry(workspace.id).or_default();
            if known.kept.take().is_some() {
                _ = fs::remove_file(marker(&path));
            }
            known.making.clone()
        };
        let mut laid = making.lock_owned().await;
        let (exists, digest) = (path.is_dir(), workspace.bundle.clone());
        if exists && (laid.digest == digest || contents::are_from(&path, &digest)) {
            laid.digest = digest;
            return Ok(());
        }
        if !exists && workspace.must_exist {
            let reason = format!(
                "the workspace that earlier jobs filled is gone from {}; rerun with --from-start \
                 or --fresh-workspace",
                path.display()
            );
            return Err(Unprepared { reason, retryable: false });
        }
        let bundle = self.bundles.get(&workspace.bundle, download).await?;
        let is_small = bundle.size.entries <= SMALL.entries && bundle.size.bytes <= SMALL.bytes;
        let (scratches, account) = (self.scratches.clone(), account.cloned());
        let may_be_spare = self.has_spares && is_small && account.is_none();
        let make = move || {
            *laid = Laid::default();
            if exists {
                contents::replace(&path, &bundle, account.as_deref())?;
            } else if may_be_spare && let Some(untouched) = bundle.spares.take(&path)? {
                laid.untouched = Some(untouched);
            } else {
                let draft = scratches.fresh();
                tree::copy_for(account.as_deref(), bundle.folder.path(), draft.path())?;
                contents::note(&path, &bundle)?;
                draft.keep_as(&path)?;
                laid.untouched = may_be_spare.then(|| bundle.spares.stamp(&path).ok()).flatten();
            }
            laid.digest = digest;
            io::Result::Ok(())
        };
        let made = if is_small && !exists { make() } else { blocking(make).await };
        made.map_err(|error| Unprepared {
            reason: format!("the workspace could not be made: {error}"),
            retryable: true,
        })
    }

    /// Those whose run is not known to have ended.
    pub fn unreleased(&self) -> Vec<WorkspaceId> {
        let state = locked(&self.state);
        state.known.iter().filter(|(_, known)| known.kept.is_none()).map(|(id, _)| *id).collect()
    }

    /// One that is in use stays unreleased, so the server will say it again.
    pub fn release(&self, Release { workspace: id, keep }: Release) {
        let mut state = locked(&self.state);
        if state.is_in_use(id) {
            return;
        }
        if !keep && !self.never_delete {
            self.delete(&mut state, id);
        } else if let Some(Known { kept: kept @ None, .. }) = state.known.get_mut(&id) {
            *kept = Some(Kept { since: SystemTime::now(), bytes: None });
            if self.path(id).is_dir() {
                _ = fs::File::create(marker(&self.path(id)));
            }
            self.newly_kept.notify_one();
        }
    }

    fn delete(&self, state: &mut State, id: WorkspaceId) {
        let Some(known) = state.known.remove(&id) else { return };
        let path = self.path(id);
        if known.kept.is_some() {
            _ = fs::remove_file(marker(&path));
        }
        let untouched = known.making.try_lock().ok().and_then(|mut laid| laid.untouched.take());
        if !untouched.is_some_and(|untouched| untouched.spare(&path, &self.scratches)) {
            contents::forget(&path);
            drop(self.scratches.take_in(&path));
        }
    }

    async fn keep_tidy(&self) {
        if self.never_delete {
            return;
        }
        loop {
            let next_expiry = self.expire().await;
            _ = tokio::time::timeout(next_expiry, self.newly_kept.notified()).await;
        }
    }

    /// Deletes kept workspaces that are too old or too many. Returns when to look again.
    async fn expire(&self) -> Duration {
        let unmeasured = locked(&self.state).kept().into_iter().filter(|it| it.1.bytes.is_none());
        for (id, _) in unmeasured {
            let path = self.path(id);
            let size = blocking(move || tree::measure(&path)).await;
            if let Some(Known { kept: Some(kept), .. }) = locked(&self.state).known.get_mut(&id) {
                kept.bytes = Some(size.bytes);
            }
        }
        let mut state = locked(&self.state);
        let mut newest_first = state.kept();
        newest_first.sort_by_key(|(_, kept)| std::cmp::Reverse(kept.since));
        let (mut total, mut next_expiry) = (0, Duration::MAX);
        for (id, kept) in newest_first {
            let left = self.retention.saturating_sub(kept.since.elapsed().unwrap_or_default());
            let with_it = total + kept.bytes.unwrap_or(0);
            if left.is_zero() || with_it > self.cap {
                self.delete(&mut state, id);
            } else {
                (total, next_expiry) = (with_it, next_expiry.min(left));
            }
        }
        next_expiry
    }
}

impl State {
    fn is_in_use(&self, id: WorkspaceId) -> bool {
        match id.only_for {
            Some(attempt) => self.attempts.contains(&attempt),
            None => self.users.contains_key(&(id.run, id.salt)),
        }
    }

    fn kept(&self) -> Vec<(WorkspaceId, Kept)> {
        let unused = self.known.iter().filter(|(id, _)| !self.is_in_use(**id));
        unused.filter_map(|(id, known)| Some((*id, known.kept?))).collect()
    }
}

fn marker(workspace: &Path) -> PathBuf {
    workspace.with_added_extension("kept")
}

fn parse_name(name: &str) -> Option<WorkspaceId> {
    let (name, only_for) = match name.split_once('_') {
        Some((name, attempt)) => (name, Some(attempt.parse().ok()?)),
        None => (name, None),
    };
    let (run, rest) = name.split_once('-')?;
    let (salt, generation) = rest.split_once('-')?;
    Some(WorkspaceId {
        run: run.parse().ok()?,
        salt: u32::from_str_radix(salt, 16).ok()?,
        generation: generation.parse().ok()?,
        only_for,
    })
}
