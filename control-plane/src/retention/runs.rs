//! Removing old runs, their logs or artifacts, and old backfills.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use millrace_flow::JobState;
use millrace_flow::links::FlowId;
use millrace_protocol::api::{BackfillState, Retained};

use super::judge::{Judge, Verdict, end_of};
use super::versions::Unused;
use super::{Litter, Part, RemovedRun, Sweeper, count};
use crate::app::App;
use crate::error::Result;
use crate::records::FlowKey;
use crate::store::StoredRun;

/// What is to go of a run.
enum Doom {
    Whole(Box<RemovedRun>),
    Parts(Vec<Part>),
}

impl Sweeper {
    /// Also takes the versions of the runs that stay out of `unused`.
    pub(super) async fn sweep_runs(&mut self, unused: &mut Unused) -> Result<()> {
        let cutoffs =
            [Retained::Runs, Retained::Logs, Retained::Artifacts].map(|it| self.cutoff(it));
        let horizon = cutoffs.into_iter().fold(Timestamp::MIN, Timestamp::max);
        let (mut after, mut is_past_horizon) = (0, horizon == Timestamp::MIN);
        if is_past_horizon && unused.is_empty() {
            return Ok(());
        }
        let mut judge = Judge::new(self).await?;
        while !(is_past_horizon && unused.is_empty()) {
            let runs = self.app.store.oldest_runs(&self.team, after).await?;
            let Some(last) = runs.last() else { break };
            (after, is_past_horizon) = (last.id(), last.record.created_at >= horizon);
            let doomed = self.choose(&mut judge, &runs).await?;
            let gone = self.remove_runs(doomed).await?;
            for run in runs.iter().filter(|run| !gone.contains(&run.id())) {
                unused.remove(&(run.record.facts.project.clone(), run.record.facts.version));
            }
            self.rest().await;
        }
        Ok(())
    }

    async fn choose(
        &mut self,
        judge: &mut Judge,
        runs: &[StoredRun],
    ) -> Result<Vec<(StoredRun, Doom)>> {
        let (app, mut doomed) = (self.app.clone(), Vec::new());
        let removed =
            app.store.removed_parts(&Vec::from_iter(runs.iter().map(StoredRun::id))).await?;
        for run in runs {
            let Some(ended_at) = end_of(run) else { continue };
            let mut parts = Vec::from(Part::ALL);
            parts.retain(|part| {
                let removal = (run.id(), part.as_str().to_owned(), run.status.revision);
                ended_at < self.cutoff(part.period()) && !removed.contains(&removal)
            });
            if parts.contains(&Part::Artifacts) && !has_artifacts(&app, run).await? {
                parts.retain(|part| *part != Part::Artifacts);
            }
            if parts.is_empty() && ended_at >= self.cutoff(Retained::Runs) {
                continue;
            }
            let verdict = judge.judge(run).await?;
            if let Verdict::InUse(why) | Verdict::Needed(why) = verdict {
                count(&mut self.swept.spared, why, format!("run {}", run.id()));
            }
            let doom = match verdict {
                Verdict::Expired => {
                    Doom::Whole(Box::new(remains_of(&app, run, ended_at, self.now).await?))
                }
                Verdict::Needed(_) | Verdict::Young if !parts.is_empty() => Doom::Parts(parts),
                _ => continue,
            };
            doomed.push((run.clone(), doom));
        }
        Ok(doomed)
    }

    /// Returns those that went whole. Only a repair changes an ended run, so under the repairs'
    /// locks one that is as it was judged stays so.
    async fn remove_runs(&mut self, mut doomed: Vec<(StoredRun, Doom)>) -> Result<HashSet<i64>> {
        let (app, ids) = (self.app.clone(), Vec::from_iter(doomed.iter().map(|it| it.0.id())));
        let locks = app.hold_off_repairs(if self.is_dry_run { &[] } else { &ids }).await;
        let revisions = app.store.revisions(&ids).await?;
        doomed.retain(|(run, _)| revisions.get(&run.id()) == Some(&run.status.revision));
        let (mut whole, mut revised, mut litter) = (Vec::new(), Vec::new(), Vec::new());
        for (run, doom) in doomed {
            let (id, uuid) = (run.id(), run.record.facts.uuid.clone());
            match doom {
                Doom::Whole(remains) => {
                    revised.extend(run.record.definition.as_ref().map(|_| whole.len()));
                    whole.push(*remains);
                    litter.push(Litter::Run { id, uuid });
                }
                Doom::Parts(parts) => litter.extend(parts.into_iter().map(|part| Litter::Part {
                    id,
                    uuid: uuid.clone(),
                    part,
                    revision: run.status.revision,
                })),
            }
        }
        let gone = whole.iter().map(|run| run.id).collect();
        if !litter.is_empty() {
            let (team, now, listed) = (self.team.clone(), self.now, litter.clone());
            self.commit(locks, move |batch| {
                batch.remove_runs(&whole);
                revised.iter().for_each(|&it| batch.remove_definitions_of(&whole[it]));
                batch.remove_parts(&listed, now);
                batch.add_litter(&team, &listed);
            })
            .await?;
        }
        for litter in litter {
            match litter {
                Litter::Run { id, .. } => self.note_removed("runs", format!("run {id}")),
                Litter::Part { id, part, .. } => {
                    self.note_removed(part.as_str(), format!("run {id}"))
                }
                _ => {}
            }
        }
        Ok(gone)
    }

    pub(super) async fn sweep_backfills(&mut self) -> Result<()> {
        let (app, mut after) = (self.app.clone(), 0);
        while self.expires(Retained::Runs)
            && let Some(seen) = app.store.next_ended_backfill(&self.team, after).await?
            && seen.created_at < self.cutoff(Retained::Runs)
        {
            after = seen.id;
            // A retry may have brought it back to life since.
            let lock = app.hold_lock(format!("backfill {after}")).await;
            let record = app.store.next_ended_backfill(&self.team, after - 1).await?;
            let Some(record) = record.filter(|it| it.id == after && it.team == self.team) else {
                continue;
            };
            let cutoff = match record.state {
                BackfillState::Succeeded => self.cutoff(Retained::Runs),
                _ => self.cutoff(Retained::Runs).min(self.cutoff(Retained::Reruns)),
            };
            if record.ended_at.is_some_and(|at| at < cutoff) {
                self.commit(lock, move |batch| {
                    batch.remove_backfill(&record);
                    batch.add_litter(&record.team, &[Litter::Cells(record.id)]);
                })
                .await?;
                self.note_removed("backfills", format!("backfill {after}"));
            }
        }
        Ok(())
    }
}

async fn has_artifacts(app: &App, run: &StoredRun) -> Result<bool> {
    let graph = app.definitions.get(&app.store, &FlowKey::of(&run.record)).await?;
    Ok(graph.flow().jobs.iter().any(|job| !job.artifacts.is_empty()))
}

async fn remains_of(
    app: &App,
    run: &StoredRun,
    ended_at: Timestamp,
    removed_at: Timestamp,
) -> Result<RemovedRun> {
    let graph = app.definitions.get(&app.store, &FlowKey::of(&run.record)).await?;
    let (facts, progress, specs) = (&run.record.facts, &run.status.progress, &graph.flow().jobs);
    let mut states = vec![JobState::Succeeded; specs.len()];
    if progress.counts.keys().any(|state| *state != JobState::Succeeded) {
        states.fill(JobState::Pending);
        for (job, row) in app.store.jobs(run, 0..specs.len()).await? {
            states[job] = row.job.state;
        }
    }
    let mut jobs = BTreeMap::<_, Vec<_>>::new();
    for (spec, state) in specs.iter().zip(states) {
        jobs.entry(state).or_default().push(spec.name.clone());
    }
    Ok(RemovedRun {
        id: facts.id,
        flow: FlowId::new(&facts.team, &facts.project, &facts.flow),
        logical_date: facts.logical_date,
        params: facts.params.clone(),
        partial: run.record.partial,
        state: progress.state,
        jobs,
        ended_at,
        removed_at,
    })
}
