//! Picks an attempt up from the records that an earlier session left.

use std::path::Path;

use jiff::Timestamp;
use millrace_protocol::agent::Ending;

use super::checkpoint::{Checkpoint, Doing, Memory, Running};
use super::driver::{Driver, Limits, Prepared};
use super::fate::{Fate, Trace};
use super::{failure, fatal};
use crate::host::Event;
use crate::supervisor::{Captured, Outcome, Record};

const REBOOTED: &str = "the agent's host restarted while it ran";

impl Driver<'_> {
    /// The event that the attempt was waiting for, or nothing if it has not begun.
    pub async fn recover(&mut self) -> Result<Option<Event>, Ending> {
        let limits = self.limits.clone();
        let mut rebooted = false;
        while let Some(entry) = self.journal.entries.last().cloned() {
            rebooted |= entry.before_reboot;
            let unreadable = |cause: String| {
                fatal(format!("its record {} cannot be read: {cause}", entry.path.display()))
            };
            let record =
                Record::read(&entry.path).map_err(|error| unreadable(error.to_string()))?;
            if let Some(record) = record {
                let Checkpoint::<Memory> { doing, memory } =
                    serde_json::from_str(&record.claim.checkpoint)
                        .map_err(|error| unreadable(error.to_string()))?;
                self.limits =
                    if memory.stopping.is_some() { Limits::default() } else { limits.clone() };
                self.memory = memory;
                self.show(None);
                let resumed = self.resume(doing, record, &entry.path, entry.before_reboot).await?;
                if resumed.is_some() {
                    return Ok(resumed);
                }
            }
            let blank = Trace::Blank { is_first: self.journal.entries.len() == 1 };
            if blank.fate(rebooted) == Fate::<(), ()>::Dead {
                return Err(failure(REBOOTED, true));
            }
            self.journal.drop_last();
        }
        self.limits = limits;
        Ok(None)
    }

    /// Without its job type, nobody can tell whether the attempt's work is done or still goes on
    /// elsewhere. So a failure here allows no retry.
    pub async fn prepare_again(&self) -> Result<Prepared, Ending> {
        self.prepare().await.map_err(|ending| match ending {
            Ending::Failed { reason, .. } => fatal(format!(
                "its agent restarted and cannot pick it up, so any work that it started elsewhere \
                 may still be running: {reason}"
            )),
            ending => ending,
        })
    }

    /// Nothing if the record's command was never started.
    async fn resume(
        &mut self,
        doing: Doing,
        record: Record,
        path: &Path,
        rebooted: bool,
    ) -> Result<Option<Event>, Ending> {
        let later_records_may_be_lost = rebooted && !self.memory.durable;
        match doing {
            Doing::Done(ending) => Err(ending),
            Doing::Sleeping { until } => {
                let left = Timestamp::now().duration_until(until).try_into().unwrap_or_default();
                Ok(Some(self.sleep(left).await))
            }
            Doing::Stepping(captured) if rebooted => {
                self.may_repeat = later_records_may_be_lost && self.memory.state.is_none();
                Ok(Some(self.lose_to_reboot(captured)))
            }
            Doing::Stepping(captured) => {
                Ok(Some(self.lose("the agent restarted during one of its steps", captured)))
            }
            Doing::Running(running) => {
                let trace = Trace::Claimed { by: record.claim.supervisor, exit: record.exit };
                let outcome = match trace.fate(rebooted) {
                    Fate::Ended(exit) => Outcome::Exited(Box::new(exit)),
                    Fate::MayBeAlive(supervisor) => self.adopt(&supervisor, path, &running).await,
                    Fate::NeverStarted => Outcome::NeverStarted,
                    Fate::Dead => {
                        let captured = Record::captures(path);
                        self.publish(&running, &captured);
                        return Ok(Some(self.lose_to_reboot(captured)));
                    }
                };
                if outcome == Outcome::NeverStarted {
                    return Ok(None);
                }
                let event = self.conclude(&running, path, outcome)?;
                self.may_repeat = later_records_may_be_lost && self.memory.stopping.is_none();
                Ok(Some(event))
            }
        }
    }

    async fn adopt(&self, supervisor: &str, record: &Path, running: &Running) -> Outcome {
        let on_captured = |captured| self.show_captured(running, &captured);
        let stop = self.limits.cancelled();
        let supervisors = &self.services.supervisors;
        self.see_end(supervisors.adopt(supervisor, record, &self.tag, stop, on_captured)).await
    }

    pub fn lose_to_reboot(&mut self, captured: Captured) -> Event {
        self.lose(REBOOTED, captured)
    }

    /// Nothing of the attempt is alive on this host, and we cannot say how far it got.
    pub fn lose(&mut self, cause: &str, captured: Captured) -> Event {
        self.cause = Some(cause.into());
        let in_force = self.memory.stopping.as_ref().map(|stopping| stopping.ending.clone());
        match in_force.or_else(|| self.limits.reached()) {
            Some(ending) => self.stop(ending, captured),
            None => Event::Recover(captured),
        }
    }
}
