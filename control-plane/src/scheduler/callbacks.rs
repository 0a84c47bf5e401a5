//! A job's callbacks: HTTP requests that go through the outbox when it starts or ends.

use std::collections::BTreeSet;

use millrace_flow::graph::JobIndex;
use millrace_flow::model::{Callback, Occasion};
use millrace_flow::{JobState, Object, render};

use super::Scheduler;
use super::live_run::LiveRun;
use crate::outbox::{Call, Undelivered};

/// The target of one that has no usable URL.
const NOWHERE: &str = "(callback)";

impl Scheduler {
    pub(super) fn note_callbacks(&mut self, id: i64, changed: &[JobIndex]) {
        let live = &self.runs[&id];
        let has_some = |&job: &JobIndex| !live.run.spec(job).callbacks.is_empty();
        let mut due = Vec::new();
        for job in changed.iter().copied().filter(has_some).collect::<BTreeSet<_>>() {
            for (place, callback) in live.run.spec(job).callbacks.iter().enumerate() {
                if self.is_due(live, job, callback.on) {
                    let cause = format!("callback {} {job} {place}", live.round());
                    let what = format!("`{}` {}", live.run.name(job), callback.on);
                    due.push((
                        live.notice(callback.on, cause, &what),
                        self.call(live, job, callback),
                    ));
                }
            }
        }
        for (notice, call) in due {
            let target = call.as_ref().map_or(NOWHERE, |(target, _)| target);
            let mut record = self.new_alert(&notice, Some(target), "");
            let is_sound = call.is_ok();
            match call {
                Ok((_, call)) => record.call = Some(call),
                Err(why) => record.note_attempt(Err(Undelivered::ForGood(why)), self.now),
            }
            self.batch().add_alert(&record, &notice.cause);
            if !is_sound {
                self.batch().update_alert(&record);
            }
        }
    }

    /// A job that never started makes no call.
    fn is_due(&self, live: &LiveRun, job: JobIndex, occasion: Occasion) -> bool {
        let record = live.run.job(job);
        let ended_as = |state| record.state == state && record.ended_at == Some(self.now);
        record.started_at.is_some()
            && match occasion {
                Occasion::Started => record.started_at == Some(self.now),
                Occasion::Succeeded => ended_as(JobState::Succeeded),
                Occasion::Failed => ended_as(JobState::Failed),
                Occasion::Cancelled => ended_as(JobState::Cancelled),
                _ => false,
            }
    }

    /// The request and its target.
    fn call(
        &self,
        live: &LiveRun,
        job: JobIndex,
        callback: &Callback,
    ) -> Result<(String, Call), String> {
        let context = live.run.context(job, &self.teams[live.team()].vars);
        let with = Object::from_iter([("request".to_owned(), callback.request.clone())]);
        let dialect = live.run.graph().flow().dialect;
        let mut rendered = render::render(dialect, &with, &Default::default(), &[], &context)
            .map_err(|error| error.0)?;
        let call: Call = serde_json::from_value(rendered.with["request"].take())
            .map_err(|error| error.to_string())?;
        Ok((call.target()?, call))
    }
}
