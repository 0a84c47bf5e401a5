//! Questions about a flow's other runs, and their answers from the database, away from the writer.

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use millrace_flow::graph::JobIndex;
use millrace_flow::links::FlowId;
use millrace_flow::run::Run;
use millrace_flow::time::show_instant;
use millrace_flow::{JobState, Object, RunState};
use tokio::sync::mpsc;

use crate::answering::in_batches;
use crate::app::App;
use crate::error::Result;
use crate::records::FlowKey;
use crate::store::StoredRun;

const MOST_FOR_DATES: usize = 50_000;
const MOST_FOR_PREVIOUS: usize = 200;
const ANSWERS_A_TURN: usize = 256;

/// One wait of one job. An answer for an earlier wait is ignored.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Asker {
    pub team: String,
    pub run: i64,
    pub job: JobIndex,
    attempts: u32,
}

impl Asker {
    pub fn of(run: &Run, job: JobIndex) -> Self {
        Self {
            team: run.facts().team.clone(),
            run: run.facts().id,
            job,
            attempts: run.job(job).attempts,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Question {
    pub asker: Asker,
    pub flow: FlowId,
    pub zone: TimeZone,
    /// Asks about this job of each run, instead of the run.
    pub job: Option<String>,
    /// The logical dates of the runs that bear on it.
    pub dates: Range<Timestamp>,
    pub wanted: Wanted,
}

#[derive(Debug, Clone)]
pub enum Wanted {
    /// Each must have succeeded.
    Dates(Vec<Need>),
    /// The latest such run, if there is one, must have succeeded or skipped.
    Previous(Past),
}

#[derive(Debug, Clone)]
pub struct Past {
    /// Only runs with these parameters count.
    pub params: Object,
    /// Whether all runs of one day are tries at the same date.
    pub is_daily: bool,
}

#[derive(Debug, Clone)]
pub struct Need {
    pub date: Timestamp,
    pub slot: Range<Timestamp>,
    /// Only runs with these parameters count.
    pub params: Arc<Object>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Met,
    NotYet(Blocker),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Blocker {
    pub reason: String,
    pub date: Timestamp,
    /// The run for that date, if there is one.
    pub run: Option<i64>,
}

impl Question {
    /// How many of the latest runs in its dates are looked at first.
    pub fn most_runs(&self) -> usize {
        match self.wanted {
            Wanted::Previous(_) => MOST_FOR_PREVIOUS,
            Wanted::Dates(_) => MOST_FOR_DATES,
        }
    }

    /// Of `runs`, newest date first, those on which the answer rests: for each date, its latest.
    pub fn deciding<'a>(&self, runs: &'a [StoredRun]) -> Vec<(Timestamp, Option<&'a StoredRun>)> {
        let date = |run: &StoredRun| run.record.facts.logical_date;
        let has = |run: &StoredRun, params: &Object| {
            params.iter().all(|(name, value)| run.record.facts.params.get(name) == Some(value))
        };
        // A cancelled second try does not undo what the first one did.
        let recency =
            |run: &&StoredRun| (run.status.progress.state != RunState::Cancelled, run.id());
        match &self.wanted {
            Wanted::Previous(Past { params, is_daily }) => {
                let day = |instant| self.zone.to_datetime(instant).date();
                let mut alike = runs.iter().filter(|run| has(run, params)).peekable();
                let Some(last) = alike.peek().map(|run| date(run)) else { return Vec::new() };
                let is_previous = |run: &&StoredRun| {
                    date(run) == last || (*is_daily && day(date(run)) == day(last))
                };
                let latest = alike.take_while(is_previous).max_by_key(recency);
                Vec::from_iter(latest.map(|run| (date(run), Some(run))))
            }
            Wanted::Dates(needs) => {
                Vec::from_iter(needs.iter().map(|Need { date: due, slot, params }| {
                    let from_slot = &runs[runs.partition_point(|run| date(run) >= slot.end)..];
                    let in_slot = from_slot.iter().take_while(|run| date(run) >= slot.start);
                    (*due, in_slot.filter(|run| has(run, params)).max_by_key(recency))
                }))
            }
        }
    }

    /// What keeps one deciding run from meeting the question. `job` is the state of the job asked
    /// about, if that run has it.
    pub fn objection(
        &self,
        date: Timestamp,
        run: Option<&StoredRun>,
        job: Option<JobState>,
    ) -> Option<Blocker> {
        let is_past = matches!(self.wanted, Wanted::Previous(_));
        let state = match (run, &self.job, job) {
            (None, ..) => "has no run yet".to_owned(),
            (Some(_), Some(_), Some(JobState::Succeeded)) => return None,
            (Some(_), Some(_), Some(JobState::Skipped) | None) if is_past => return None,
            (Some(run), Some(_), None) => format!("is not in run {}", run.id()),
            (Some(run), Some(_), Some(state)) => format!("is {state} in run {}", run.id()),
            (Some(run), None, _) if run.status.progress.state == RunState::Succeeded => {
                return None;
            }
            (Some(run), None, _) => {
                format!("has run {} in the state {}", run.id(), run.status.progress.state)
            }
        };
        let job = self.job.as_ref().map(|job| format!("`{job}` of ")).unwrap_or_default();
        let (flow, when) =
            (self.flow.as_named_by(&self.asker.team), show_instant(date, &self.zone));
        Some(Blocker {
            reason: format!("waits for {job}{flow} for {when}, which {state}"),
            date,
            run: run.map(StoredRun::id),
        })
    }
}

pub async fn answer(app: &App, question: &Question) -> Result<Answer> {
    let mut most = question.most_runs();
    let mut runs = app.store.results_by_date(&question.flow, &question.dates, most).await?;
    // The previous date of one schedule may lie behind many runs of the others.
    while most < MOST_FOR_DATES && question.deciding(&runs).is_empty() {
        most = MOST_FOR_DATES.min(most * 16);
        runs = app.store.results_by_date(&question.flow, &question.dates, most).await?;
    }
    for (date, run) in question.deciding(&runs) {
        let state = match (run, &question.job) {
            (Some(run), Some(name)) => job_state(app, run, name).await?,
            _ => None,
        };
        if let Some(blocker) = question.objection(date, run, state) {
            return Ok(Answer::NotYet(blocker));
        }
    }
    Ok(Answer::Met)
}

/// `None` if the run has no such job. Retention may remove the run at any moment.
async fn job_state(app: &App, run: &StoredRun, name: &str) -> Result<Option<JobState>> {
    let removed = || app.store.removed_run(&run.record.facts.team, run.id());
    if let Some(removed) = removed().await? {
        return Ok(removed.state_of(name));
    }
    let graph = app.definitions.get(&app.store, &FlowKey::of(&run.record)).await?;
    let Some(job) = graph.find(name) else { return Ok(None) };
    Ok(match app.store.jobs(run, job..job + 1).await?.pop() {
        Some((_, row)) => Some(row.job.state),
        None => removed().await?.map_or(Some(JobState::Pending), |it| it.state_of(name)),
    })
}

/// Answers the scheduler's questions in the order asked, until it stops.
pub async fn keep_answering(app: Arc<App>, asked: mpsc::UnboundedReceiver<Question>) {
    in_batches(asked, ANSWERS_A_TURN, |questions| answer_all(&app, questions)).await;
}

async fn answer_all(app: &App, questions: Arc<[Question]>) -> Result<()> {
    let mut answers = Vec::new();
    for question in questions.iter() {
        answers.push((question.clone(), answer(app, question).await?));
    }
    let deliver = move |scheduler: &mut crate::scheduler::Scheduler| {
        answers.iter().for_each(|(question, answer)| scheduler.take_answer(question, answer));
        Ok(())
    };
    app.writer.call(deliver).await
}
