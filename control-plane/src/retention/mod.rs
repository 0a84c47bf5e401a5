//! Removing old history, on the leader and beside the writer, in commits of a few rows.
//!
//! Removal has two steps. One commit drops the rows by which a thing is found and lists the rest of
//! it as litter, which is deleted afterwards. So a sweep can be killed at any line, nothing is ever
//! found half deleted, and a backup need only hold the litter.

mod judge;
mod litter;
mod piles;
mod records;
mod runs;
mod versions;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use millrace_flow::time::show_instant;
use millrace_protocol::api::{Counted, Keep, Retained, Retention, Swept};

pub use self::litter::{clear_content, content_lock};
pub use self::records::{Content, Litter, Part, RemovedRun, RetentionRecord};
use crate::app::App;
use crate::audit::{Event, INSTALLATION};
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::health::Trouble;
use crate::store::Batch;
use crate::writer::now;

/// Also how long a new period waits before it is acted on unasked, so that a slip can be undone.
const SWEEP_EVERY: SignedDuration = SignedDuration::from_mins(10);
/// After a slow round of sweeps, the pause is this many times as long.
const PAUSE_FACTOR: u32 = 10;
/// A sweep rests for as long as it has worked, whenever that comes to this.
const STINT: Duration = Duration::from_millis(20);

/// Sweeps every team now and then, until it is dropped.
pub async fn keep_sweeping(app: Arc<App>) {
    let (mut trouble, mut took) = (Trouble::default(), Duration::ZERO);
    loop {
        tokio::time::sleep(SWEEP_EVERY.unsigned_abs().max(took * PAUSE_FACTOR)).await;
        let began = Instant::now();
        match sweep_unasked(&app, now()).await {
            Ok(()) => trouble.end("retention works again"),
            Err(error) => trouble.report(format_args!("retention cannot finish: {error}")),
        }
        took = began.elapsed();
    }
}

/// One team's trouble keeps no other from being swept.
async fn sweep_unasked(app: &Arc<App>, now: Timestamp) -> Result<()> {
    let mut outcome = Ok(());
    for team in owners(app).await? {
        let (common, own) =
            (app.store.retention(INSTALLATION).await?, app.store.retention(&team).await?);
        if common.changed_at.max(own.changed_at) <= now - SWEEP_EVERY {
            let periods = common.periods.with(&own.periods);
            let event = Event::new(&team, "retention", SWEEP, "");
            outcome = outcome.and(sweep(app, event, &periods, false).await.map(drop));
        }
    }
    outcome
}

/// Every team, and the installation.
pub async fn owners(app: &App) -> Result<Vec<String>> {
    Ok([app.store.team_names().await?, vec![INSTALLATION.into()]].concat())
}

pub const SWEEP: &str = "retention.sweep";

/// Sweeps the team of `event`, which is audited if anything goes.
pub async fn sweep(
    app: &Arc<App>,
    event: Event,
    periods: &Retention,
    is_dry_run: bool,
) -> Result<Swept> {
    let team = event.team.clone();
    let _turn = app.hold_lock(format!("sweep of {team} {is_dry_run}")).await;
    let mut sweeper = Sweeper {
        app: app.clone(),
        periods: periods.clone(),
        now: now(),
        is_dry_run,
        swept: Swept { team: team.clone(), ..Swept::default() },
        team,
        rested_at: Instant::now(),
    };
    let outcome = sweeper.sweep().await;
    let counts = sweeper.swept.removed.iter().map(|(what, it)| format!("{what} {}", it.count));
    let target = Vec::from_iter(counts).join(", ");
    if !is_dry_run && !target.is_empty() {
        app.audit(Event { target, ..event }).await?;
    }
    outcome.map(|()| sweeper.swept)
}

/// One sweep of one team.
struct Sweeper {
    app: Arc<App>,
    team: String,
    periods: Retention,
    now: Timestamp,
    is_dry_run: bool,
    swept: Swept,
    rested_at: Instant,
}

impl Sweeper {
    async fn sweep(&mut self) -> Result<()> {
        let mut unused = self.replaced_versions().await?;
        self.sweep_runs(&mut unused).await?;
        self.remove_versions(unused).await?;
        self.sweep_backfills().await?;
        self.sweep_piles().await?;
        if !self.is_dry_run {
            self.clear_litter().await?;
        }
        Ok(())
    }

    /// What ended before this is past its period.
    fn cutoff(&self, what: Retained) -> Timestamp {
        match self.periods.of(what) {
            Keep::For(period) => self.now.checked_sub(period).unwrap_or(Timestamp::MIN),
            Keep::Forever => Timestamp::MIN,
        }
    }

    fn expires(&self, what: Retained) -> bool {
        self.periods.of(what) != Keep::Forever
    }

    fn note_removed(&mut self, what: &str, which: impl Display) {
        count(&mut self.swept.removed, what, which);
    }

    /// Commits, unless this is a dry run. `locks` are held until then, even if the sweep is dropped.
    async fn commit(
        &mut self,
        locks: impl Send + 'static,
        write: impl Fn(&mut Batch) + Send + 'static,
    ) -> Result<()> {
        if !self.is_dry_run {
            let app = self.app.clone();
            tokio::spawn(async move {
                let _locks = locks;
                commit(&app, write).await.inspect(|()| app.store.note_runs_removed())
            })
            .await??;
            self.rest().await;
        }
        Ok(())
    }

    async fn rest(&mut self) {
        let worked = self.rested_at.elapsed();
        if worked >= STINT && !self.is_dry_run {
            tokio::time::sleep(worked.min(Duration::from_secs(1))).await;
            self.rested_at = Instant::now();
        }
    }
}

/// It fails on a server that no longer leads, even if nothing is written.
async fn commit(app: &App, write: impl Fn(&mut Batch) + Send + 'static) -> Result<()> {
    let command = move |scheduler: &mut crate::scheduler::Scheduler| {
        scheduler.batch().confirm_lead();
        write(scheduler.batch());
        Ok(())
    };
    app.writer.call(command).await
}

fn count(counts: &mut BTreeMap<String, Counted>, kind: &str, which: impl Display) {
    let counted = counts.entry(kind.to_owned()).or_default();
    (counted.count, counted.last) = (counted.count + 1, which.to_string());
    if counted.count == 1 {
        counted.first.clone_from(&counted.last);
    }
}

fn removed(what: impl Display, at: Timestamp) -> Error {
    let at = show_instant(at, &TimeZone::UTC);
    Error::new(StatusCode::GONE, format!("retention removed {what} on {at}"))
}

/// The answer about a run that is not found.
pub async fn missing_run(app: &App, scope: &Scope, id: i64) -> Error {
    match app.store.removed_run(scope.team(), id).await {
        Ok(Some(run)) if scope.reaches(&run.flow.project) => {
            let (flow, date) = (&run.flow, show_instant(run.logical_date, &TimeZone::UTC));
            let (project, flow, state) = (&flow.project, &flow.flow, run.state);
            removed(format!("run {id} of {project}/{flow} for {date} ({state})"), run.removed_at)
        }
        Ok(_) => Error::not_found("run", id),
        Err(error) => error.into(),
    }
}

/// Refuses if this part of what ended at `ended_at` has been removed.
pub async fn check_kept(app: &App, (run, part): (i64, Part), ended_at: Timestamp) -> Result<()> {
    match app.store.removed_at(run, part).await?.filter(|at| *at >= ended_at) {
        Some(at) => Err(removed(format!("the {} of run {run}", part.as_str()), at)),
        None => Ok(()),
    }
}
