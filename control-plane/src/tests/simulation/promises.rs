//! What truly happened on the hosts and what users were told, held against the control plane.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use millrace_flow::{JobState, RunState};
use millrace_protocol::agent::{AssignmentId, Ending};

use super::servers::Servers;
use crate::store::{RunFilter, StoredRun};
use crate::tests::rig::everything;

/// The flow's second job needs its first.
const DEPENDANT: u32 = 1;
const MINUTE: SignedDuration = SignedDuration::from_secs(60);

/// Without the salt, which is the one thing that a seed does not decide.
pub fn name(id: AssignmentId) -> String {
    format!("{}.{}.{}", id.run, id.job, id.attempt)
}

struct Process {
    folder: String,
    is_alive: bool,
    /// How it ended, unless a power cut may have erased that.
    state: Option<JobState>,
}

pub struct Witness<'a> {
    pub story: &'a mut Vec<String>,
    /// The job whose `on_lost` gives attempts up, if one does.
    pub reckless_job: Option<u32>,
    /// Asked for, whether or not an answer came.
    pub cancelled: BTreeSet<i64>,
    pub forced: BTreeSet<i64>,
    pub schedule_is_paused: bool,
    /// Acknowledged and not yet seen to have ended: its uuid, and whether its cancel was too.
    runs: BTreeMap<i64, (String, bool)>,
    processes: BTreeMap<AssignmentId, Process>,
    just_acknowledged: Vec<AssignmentId>,
    ticks_checked: Option<(i64, u32)>,
}

impl<'a> Witness<'a> {
    pub fn new(story: &'a mut Vec<String>, reckless_job: Option<u32>) -> Self {
        let (cancelled, forced, runs, processes, just_acknowledged, ticks_checked) =
            Default::default();
        Self {
            story,
            reckless_job,
            cancelled,
            forced,
            schedule_is_paused: false,
            runs,
            processes,
            just_acknowledged,
            ticks_checked,
        }
    }

    fn may_be_given_up(&self, id: AssignmentId) -> bool {
        self.reckless_job == Some(id.job) || self.forced.contains(&id.run)
    }

    pub fn run_was_acknowledged(&mut self, run: &StoredRun, as_cancelled: bool) {
        let earlier = self.runs.insert(run.id(), (run.record.facts.uuid.clone(), as_cancelled));
        assert!(
            as_cancelled || earlier.is_none(),
            "promise 1: two requests were given run {}",
            run.id()
        );
    }

    pub fn starts(&mut self, id: AssignmentId, folder: &str) {
        self.story.push(format!("    {} starts on {folder}", name(id)));
        let of_run = || self.processes.iter().filter(|(other, _)| other.run == id.run);
        assert!(
            !of_run().any(|(other, _)| name(*other) == name(id)),
            "promise 2: {} starts twice",
            name(id)
        );
        assert!(
            self.may_be_given_up(id)
                || !of_run().any(|(other, it)| other.job == id.job && it.is_alive),
            "promise 2: {} is a second live copy",
            name(id)
        );
        assert!(
            id.job != DEPENDANT || of_run().any(|(other, it)| other.job == 0 && !it.is_alive),
            "promise 2: {} starts before the job that it needs has ended",
            name(id)
        );
        self.processes.insert(id, Process { folder: folder.into(), is_alive: true, state: None });
    }

    pub fn is_stopped(&self, id: AssignmentId) {
        let was_asked_for = self.cancelled.contains(&id.run) || self.may_be_given_up(id);
        assert!(was_asked_for, "promise 3: {} is killed although nobody asked", name(id));
    }

    pub fn exits(&mut self, id: AssignmentId, ending: &Ending) {
        let state = match ending {
            Ending::Succeeded => JobState::Succeeded,
            Ending::Cancelled => JobState::Cancelled,
            _ => JobState::Failed,
        };
        self.story.push(format!("    {} exits as {state}", name(id)));
        self.processes.entry(id).and_modify(|it| (it.is_alive, it.state) = (false, Some(state)));
    }

    pub fn power_was_cut(&mut self, id: AssignmentId, folder: &str) {
        if let Some(process) = self.processes.get_mut(&id).filter(|it| it.folder == folder) {
            (process.is_alive, process.state) = (false, None);
        }
    }

    pub fn result_was_acknowledged(&mut self, id: AssignmentId, folder: &str) {
        if self.processes.get(&id).is_some_and(|it| it.folder == folder) {
            self.just_acknowledged.push(id);
        }
    }

    pub async fn check(&mut self, servers: &Servers<'_>) {
        for id in std::mem::take(&mut self.just_acknowledged) {
            self.check_result(id, servers, "promise 1").await;
        }
        let Some(leader) = &servers.all[servers.leader].scheduler else { return };
        let rig = &servers.stage.rig;
        for (id, (uuid, is_cancelled)) in self.runs.clone() {
            let run = match leader.jobs(&rig.scope, id, 0..0, 0) {
                Some((live, _)) => Some(live),
                None => rig.store.run(&rig.scope, id).await.unwrap().filter(StoredRun::has_ended),
            };
            let run = run.filter(|run| run.record.facts.uuid == uuid);
            let run = run.unwrap_or_else(|| panic!("promise 1: run {id} is lost"));
            if run.has_ended() {
                self.runs.remove(&id);
            } else if is_cancelled && run.status.progress.state != RunState::Cancelling {
                panic!("promise 1: the cancel of run {id} is lost");
            }
        }
        let alive =
            self.processes.iter().filter(|(id, it)| it.is_alive && !self.may_be_given_up(**id));
        for (&id, _) in alive {
            let place = id.job as usize;
            let job = leader
                .jobs(&rig.scope, id.run, place..place + 1, 0)
                .map(|mut it| it.1.remove(0).row.job);
            assert!(
                job.as_ref().is_some_and(|job| job.is_under_way() && job.attempts == id.attempt),
                "promise 4: {} is alive, but its job is {}",
                name(id),
                job.map_or("over", |job| job.state.as_str())
            );
        }
        // Only a new minute or a new leader gives a schedule anything to do.
        let occasion = Some((servers.turned_at.as_second() / 60, servers.takeovers));
        if std::mem::replace(&mut self.ticks_checked, occasion) != occasion
            && !self.schedule_is_paused
        {
            check_ticks(servers).await;
        }
    }

    async fn check_result(&self, id: AssignmentId, servers: &Servers<'_>, promise: &str) {
        let Some(truth) = self.processes[&id].state.filter(|_| !self.may_be_given_up(id)) else {
            return;
        };
        let rig = &servers.stage.rig;
        let run = rig.store.run(&rig.scope, id.run).await.unwrap();
        let run = run.unwrap_or_else(|| panic!("promise 1: the run of {} is lost", name(id)));
        let attempts = rig.store.attempts(&run, id.job as usize, everything()).await.unwrap();
        let stored =
            attempts.iter().find(|(it, _)| it.number == id.attempt).map(|(it, _)| it.state);
        assert!(
            stored == Some(truth),
            "{promise}: {} ended as {truth}, but is stored as {stored:?}",
            name(id)
        );
    }

    /// Every run has ended.
    pub async fn check_finally(&mut self, servers: &Servers<'_>) {
        self.check(servers).await;
        for &id in self.processes.keys() {
            self.check_result(id, servers, "promise 3").await;
        }
    }
}

/// The schedule fires every minute.
pub async fn check_ticks(servers: &Servers<'_>) {
    let rig = &servers.stage.rig;
    let runs = rig.store.runs(&rig.scope, RunFilter::default(), everything()).await.unwrap();
    let missed = rig.store.missed_ticks(&rig.scope, 1, everything()).await.unwrap().unwrap();
    let mut tick =
        Timestamp::from_second(servers.stage.start.as_second() / 60 * 60).unwrap() + MINUTE;
    while tick <= servers.turned_at {
        let made =
            runs.iter().filter(|it| it.record.schedule.is_some() && it.record.facts.due_at == tick);
        let excuses = missed.iter().filter(|it| (it.first..=it.last).contains(&tick));
        let count = made.count() + excuses.count();
        assert!(count == 1, "promise 5: the tick at {tick} has {count} runs or records of why not");
        tick += MINUTE;
    }
}
