//! A coordinator's runs as its actions. Each has the number of its tick, so that the number stays
//! when older runs are deleted.

use jiff::Timestamp;
use millrace_flow::el::Time;
use millrace_flow::steps::Steps;
use millrace_flow::ticks::Ticks;
use millrace_flow::{JobState, RunState, model, time};
use millrace_protocol::api::{Run, RunFilter};
use serde_json::{Value, json};

use crate::coordinator::Coordinator;
use crate::id::Id;
use crate::refusal::{Result, refuse, unsupported};
use crate::visit::{Filter, LONGEST_PAGE, Window};
use crate::wire::date;
use crate::workflow::Status;

const MOST_CRON_TICKS: usize = 1_000_000;
const MOST_SEARCHED: usize = 10_000;
/// Ends the name of a job that waits for a dataset.
const INPUT: &str = ".input";

pub enum Numbering {
    Steps(Steps),
    /// Up to now.
    Listed(Vec<Timestamp>),
}

impl Numbering {
    pub fn number_of(&self, tick: Timestamp) -> usize {
        match self {
            Self::Steps(steps) => steps.count_until(tick) as usize,
            Self::Listed(ticks) => ticks.partition_point(|it| *it <= tick),
        }
    }

    fn tick(&self, number: usize) -> Option<Timestamp> {
        let index = number.checked_sub(1)?;
        match self {
            Self::Steps(steps) => steps.nth(index.try_into().ok()?),
            Self::Listed(ticks) => ticks.get(index).copied(),
        }
    }
}

impl Coordinator<'_> {
    pub async fn numbering(&self) -> Result<Numbering> {
        let it = self.schedule.clone();
        let count = move || -> Result<_, String> {
            if let Some((start, step)) = it.start.zip(it.every) {
                let steps = Steps::new(start, Some(step.parse()?), time::zone(&it.timezone)?);
                return Ok(Numbering::Steps(steps));
            }
            let (cron, timezone, start, end) = (it.cron, it.timezone, it.start, it.end);
            let spec = model::Schedule { cron, timezone, start, end, ..Default::default() };
            let (ticks, now) = (Ticks::new(&spec, None)?, Timestamp::now());
            let all =
                std::iter::successors(ticks.next_after(Timestamp::MIN), |it| ticks.next_after(*it));
            let all = Vec::from_iter(all.take_while(|it| *it <= now).take(MOST_CRON_TICKS + 1));
            match all.len() {
                ..=MOST_CRON_TICKS => Ok(Numbering::Listed(all)),
                _ => {
                    Err(format!("only {MOST_CRON_TICKS} actions of a cron frequency have numbers"))
                }
            }
        };
        tokio::task::spawn_blocking(count).await?.map_err(|why| refuse("E0302", why))
    }

    /// Oldest first. `scope` is like `1,3-5`, or with the `kind` date like `TIME,TIME::TIME`.
    pub async fn within(&self, kind: &str, scope: &str) -> Result<Vec<Run>> {
        let (numbering, mut runs) = (self.numbering().await?, Vec::new());
        for part in scope.split(',').map(str::trim) {
            let (first, last) =
                part.split_once(if kind == "date" { "::" } else { "-" }).unwrap_or((part, part));
            let bound = |text: &str| match kind {
                "date" => text.trim().parse::<Time>().ok().map(|it| Some(it.instant)),
                "action" => {
                    text.trim().parse().ok().filter(|it| *it > 0).map(|it| numbering.tick(it))
                }
                _ => None,
            };
            let misfit = || {
                unsupported(&format!("type={}, scope", millrace_flow::names::excerpt(kind)), part)
            };
            // A number with no tick lies beyond the last.
            let (Some(first), last) = bound(first).zip(bound(last)).ok_or_else(misfit)? else {
                continue;
            };
            let [start, end] = [Some(first), last].map(|at| at.map(|at| at.to_string()));
            runs.extend(
                self.runs(RunFilter { start, end, ..Default::default() }, LONGEST_PAGE + 1).await?,
            );
            if runs.len() > LONGEST_PAGE {
                return Err(refuse("E0302", format!("a scope may hold {LONGEST_PAGE} actions")));
            }
        }
        runs.sort_by_key(|run| run.id);
        runs.dedup_by_key(|run| run.id);
        Ok(runs)
    }

    /// As [`Self::within`], where there must be one.
    pub async fn chosen(&self, kind: &str, scope: &str) -> Result<Vec<Run>> {
        let runs = self.within(kind, scope).await?;
        match runs.is_empty() {
            true => Err(refuse("E0605", format!("{} has no action in this scope", self.id()))),
            false => Ok(runs),
        }
    }

    /// A page of its actions, and how many there are.
    pub async fn page(
        &self,
        window: Window,
        newest_first: bool,
        filter: &Filter,
    ) -> Result<(Vec<Value>, usize)> {
        if !filter.is_empty() {
            let mut all =
                self.actions(&self.runs(RunFilter::default(), MOST_SEARCHED).await?).await?;
            all.retain(|it| filter.allows_if("status", |wanted| it["status"] == wanted));
            if !newest_first {
                all.reverse();
            }
            let total = all.len();
            return Ok((window.of(all), total));
        }
        // Runs are listed from the newest, so the place of the oldest depends on how many there are.
        let (mut total, mut runs) = (0_usize, Vec::new());
        for _ in 0..10 {
            let len = if newest_first {
                window.len
            } else {
                total.saturating_sub(window.skip).min(window.len)
            };
            let skip =
                if newest_first { window.skip } else { total.saturating_sub(window.skip + len) };
            let page = self.team.history(&self.flow.project, &self.flow.name, skip, len).await?;
            runs = Vec::from_iter(page.items.into_iter().take(len).filter(|run| self.owns(run)));
            if std::mem::replace(&mut total, page.total as usize) == total || newest_first {
                break;
            }
        }
        if !newest_first {
            runs.reverse();
        }
        Ok((self.actions(&runs).await?, total))
    }

    pub async fn actions(&self, runs: &[Run]) -> Result<Vec<Value>> {
        let (numbering, mut actions) = (self.numbering().await?, Vec::new());
        for run in runs {
            actions.push(self.action(run, numbering.number_of(run.due_at)).await?);
        }
        Ok(actions)
    }

    async fn action(&self, run: &Run, number: usize) -> Result<Value> {
        let of_workflow = Status::of(run);
        let mut inputs = Vec::new();
        if matches!(of_workflow, Status::Running | Status::Failed)
            && self.flow.jobs.iter().any(|job| job.name.ends_with(INPUT))
        {
            inputs = self.team.jobs(run.id).await?;
            inputs.retain(|job| job.origin().ends_with(INPUT));
            inputs.retain(|job| !matches!(job.state, JobState::Succeeded | JobState::Skipped));
        }
        let status = match of_workflow {
            Status::Prep => "READY",
            Status::Running if !inputs.is_empty() => "WAITING",
            Status::Failed if !inputs.is_empty() => "TIMEDOUT",
            other => other.as_str(),
        };
        let id = Id::Action(self.schedule.id, number).to_string();
        let has_workflow = run.state != RunState::Queued && inputs.is_empty();
        let missing = Vec::from_iter(inputs.into_iter().filter_map(|job| job.why)).join("#");
        Ok(json!({
            "id": id, "coordJobId": self.id(), "actionNumber": number, "status": status,
            "nominalTime": date(run.due_at), "createdTime": date(run.created_at),
            "lastModifiedTime": date(run.ended_at.or(run.started_at).unwrap_or(run.created_at)),
            "externalId": has_workflow.then(|| Id::Workflow(run.id).to_string()),
            "missingDependencies": missing,
            "errorMessage": run.why.as_ref().filter(|_| run.state.is_final()),
            "errorCode": null, "externalStatus": null, "pushMissingDependencies": null,
            "createdConf": null, "runConf": null, "trackerUri": null, "consoleUrl": null,
            "toString": format!("CoordinatorAction name[{id}] status[{status}]"),
        }))
    }
}
