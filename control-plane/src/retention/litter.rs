//! Deleting what nothing refers to any more.
//!
//! A backup takes its hold and then its snapshot. Here a thing is seen to be unused and then the
//! hold is looked for. So if there is none, no snapshot that is being copied refers to the thing.

use std::ops::Range;
use std::sync::Arc;

use millrace_flow::context::RunFacts;

use super::{Content, Litter, Part, Sweeper, commit};
use crate::app::App;
use crate::error::Result;
use crate::storage::{artifact_path, bundle_path, plugin_path, run_folder};
use crate::store::Positioned;

/// How many jobs or cells go in one commit.
const POSITIONS_AT_ONCE: i64 = 250;

/// Held from the look at whether content is stored until the commit that refers to it.
pub fn content_lock(team: &str, kind: Content, digest: &str) -> String {
    match kind {
        Content::Artifact => format!("artifacts of {team}"),
        _ => format!("{kind:?} {team}/{digest}"),
    }
}

/// Returns false if it has to wait for a backup.
pub async fn clear_content(
    app: &Arc<App>,
    team: &str,
    kind: Content,
    digest: &str,
) -> Result<bool> {
    let lock = content_lock(team, kind, digest);
    let (shared, team, digest) = (app.clone(), team.to_owned(), digest.to_owned());
    let clear = async move {
        if !shared.store.is_in_use(&team, kind, &digest).await? {
            if shared.store.is_being_backed_up().await? {
                return Ok(false);
            }
            // Another leader's uploads would not be held back by the lock.
            commit(&shared, |_| {}).await?;
            let path = match kind {
                Content::Bundle => bundle_path(&team, &digest),
                Content::Plugin => plugin_path(Some(&team), &digest),
                Content::Artifact => artifact_path(&team, &digest),
            };
            shared.storage.delete(&path).await?;
        }
        let cleared = [Litter::Content(kind, digest)];
        commit(&shared, move |batch| batch.remove_litter(&team, &cleared)).await.map(|()| true)
    };
    app.exclusively(lock, clear).await
}

impl Sweeper {
    pub(super) async fn clear_litter(&mut self) -> Result<()> {
        let (app, mut after) = (self.app.clone(), String::new());
        loop {
            let mut page = app.store.litter(&self.team, &after).await?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.name();
            self.swept.waits_for_backup = app.store.is_being_backed_up().await?;
            if self.swept.waits_for_backup {
                return Ok(());
            }
            for litter in &page {
                if let Litter::Content(kind, digest) = litter {
                    clear_content(&app, &self.team, *kind, digest).await?;
                }
            }
            page.retain(|litter| !matches!(litter, Litter::Content(..)));
            tokio::spawn(clear_page(app.clone(), self.team.clone(), page)).await??;
            app.forget_folder_sizes(&self.team);
            self.rest().await;
        }
    }
}

async fn clear_page(app: Arc<App>, team: String, page: Vec<Litter>) -> Result<()> {
    // A rerun writes to the same folders.
    let staying = Vec::from_iter(page.iter().filter_map(|litter| match litter {
        Litter::Part { id, .. } => Some(*id),
        _ => None,
    }));
    let _locks = app.hold_off_repairs(&staying).await;
    let revisions = app.store.revisions(&staying).await?;
    let mut rows = Rows { app: &app, pending: Vec::new(), count: 0 };
    for litter in &page {
        let (id, uuid, parts, positioned) = match litter {
            Litter::Run { id, uuid } => {
                (*id, uuid.as_str(), Part::ALL.to_vec(), Some(Positioned::JobsAndAttempts))
            }
            Litter::Part { id, uuid, part, revision } if revisions.get(id) == Some(revision) => {
                let tails = (*part == Part::Logs).then_some(Positioned::LogTails);
                (*id, uuid.as_str(), vec![*part], tails)
            }
            Litter::Cells(id) => (*id, "", Vec::new(), Some(Positioned::Cells)),
            Litter::Part { .. } | Litter::Content(..) => continue,
        };
        let run = RunFacts { id, uuid: uuid.into(), team: team.clone(), ..RunFacts::default() };
        for part in parts {
            app.storage.delete_folder(&run_folder(&run, part.folder())).await?;
        }
        if let Some(positioned) = positioned {
            rows.remove(positioned, id).await?;
        }
    }
    rows.flush().await?;
    commit(&app, move |batch| batch.remove_litter(&team, &page)).await
}

/// Gathers the rows of small runs into one commit, and splits those of a large one.
struct Rows<'a> {
    app: &'a App,
    pending: Vec<(Positioned, i64, Range<i64>)>,
    count: i64,
}

impl Rows<'_> {
    async fn remove(&mut self, rows: Positioned, owner: i64) -> Result<()> {
        let end = self.app.store.positions(rows, owner).await?;
        // From the end, as after a crash the last position that is left says how far to go.
        for start in (0..end).filter(|it| it % POSITIONS_AT_ONCE == 0).rev() {
            let positions = start..end.min(start + POSITIONS_AT_ONCE);
            // Each statement costs about as much as several rows.
            self.count += (positions.end - start).max(10);
            self.pending.push((rows, owner, positions));
            if self.count >= POSITIONS_AT_ONCE {
                self.flush().await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        self.count = 0;
        let pending = std::mem::take(&mut self.pending);
        if pending.is_empty() {
            return Ok(());
        }
        commit(self.app, move |batch| {
            pending.iter().for_each(|(rows, owner, it)| batch.remove_positions(*rows, *owner, it))
        })
        .await
    }
}
