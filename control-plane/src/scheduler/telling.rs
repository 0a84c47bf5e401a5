//! Word for metrics, the log and traces. It goes after the commit, so none tells of what was undone.

use millrace_flow::graph::JobIndex;
use millrace_flow::run::JobRecord;

use super::Scheduler;
use crate::telemetry;

impl Scheduler {
    pub(super) fn tell(&mut self, word: impl FnOnce() + Send + 'static) {
        self.turn.outcome.messages.push(Box::new(word));
    }

    pub(super) fn tell_of_run(&mut self, id: i64) {
        let live = &self.runs[&id];
        let (record, progress) = (live.record.clone(), live.run.progress());
        let (reruns, state) = (progress.reruns, progress.state);
        let time = (progress.started_at.unwrap_or(self.now), self.now);
        self.tell(move || telemetry::run_moved(&record.facts, reruns, state, time));
    }

    pub(super) fn tell_of_attempt(&mut self, id: i64, job: JobIndex, ended: &JobRecord) {
        let Some(live) = self.runs.get(&id) else { return };
        let (record, reruns) = (live.record.clone(), live.run.progress().reruns);
        let (name, attempt, state) = (live.run.name(job).to_owned(), ended.attempts, ended.state);
        let time = (ended.started_at.unwrap_or(self.now), self.now);
        self.tell(move || {
            telemetry::attempt_ended(&record.facts, reruns, (&name, attempt), state, time);
        });
    }
}
