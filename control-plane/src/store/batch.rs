//! Every kind of write. A batch gathers them for one transaction, frequent ones as multi-row
//! statements. A row may be put into a batch only once, as PostgreSQL demands.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use millrace_flow::RunState;
use millrace_flow::graph::JobIndex;
use millrace_flow::run::JobRecord;
use millrace_protocol::api;

use super::StoredRun;
use super::pen::Writes;
use super::statement::{Arg, Write, json, multi_row, row, sql};
use crate::audit::Event;
use crate::records::{
    AgentRecord, ArtifactRecord, FlowKey, IdempotencyKey, JobRow, PluginRecord, PoolKey,
    PoolRecord, ProjectRecord, RunRecord, ScheduleRecord, SettingKind, SettingRecord, TokenRecord,
    UserRecord, VersionRecord,
};

/// The frequent rows of a batch that will not be stored, as they were given.
#[derive(Debug, Default)]
pub struct Kept {
    pub runs: Vec<StoredRun>,
    pub jobs: Vec<(i64, JobIndex, JobRecord)>,
    /// Each with its flow.
    pub schedules: Vec<(i64, String)>,
    pub missed_ticks: Vec<(i64, api::MissedTicks)>,
}

#[derive(Debug, Default)]
pub struct Batch {
    statements: Vec<Write>,
    flows: Vec<[Arg; 5]>,
    schedules: Vec<[Arg; 6]>,
    missed_ticks: Vec<[Arg; 3]>,
    runs: Vec<[Arg; 9]>,
    progress: Vec<[Arg; 2]>,
    jobs: Vec<[Arg; 4]>,
    attempts: Vec<[Arg; 5]>,
    idempotency_keys: Vec<[Arg; 4]>,
    events: Vec<(Timestamp, Event)>,
    used: bool,
    pub(super) has_alerts: bool,
    kept: Option<Kept>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        !self.used
    }

    /// Has the turn prove that this server still leads, even if it writes nothing.
    pub fn confirm_lead(&mut self) {
        #[cfg(test)]
        if crate::tests::simulation::Sabotage::ConfirmingTheLead.is_on() {
            return;
        }
        self.used = true;
    }

    /// For a rehearsal: from now on, frequent rows are kept instead of being serialised.
    pub fn keep_in_memory(&mut self) {
        self.kept = Some(Kept::default());
    }

    pub fn into_kept(self) -> Kept {
        self.kept.unwrap_or_default()
    }

    fn rows(&mut self) -> &mut Self {
        self.used = true;
        self
    }

    pub(super) fn push(&mut self, statement: impl Into<Write>) {
        self.rows().statements.push(statement.into());
    }

    pub fn put_team(&mut self, team: &api::Team) {
        self.push(sql!(
            "INSERT INTO teams VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET record = excluded.record",
            &team.name,
            json(team),
        ));
    }

    pub fn add_user(&mut self, team: &str, user: &UserRecord) {
        self.push(sql!("INSERT INTO users VALUES ($1, $2, $3)", team, &user.user.name, json(user)));
    }

    /// Also ends the user's logins.
    pub fn remove_user(&mut self, team: &str, name: &str) {
        self.push(sql!("DELETE FROM users WHERE team = $1 AND name = $2", team, name));
        self.end_logins(team, name);
    }

    /// Also ends the user's logins.
    pub fn replace_user(&mut self, team: &str, user: &UserRecord) {
        self.remove_user(team, &user.user.name);
        self.add_user(team, user);
    }

    pub fn end_logins(&mut self, team: &str, login_of: &str) {
        self.push(sql!("DELETE FROM tokens WHERE team = $1 AND login_of = $2", team, login_of));
    }

    pub fn add_token(&mut self, record: &TokenRecord) {
        let login_of = record.login_of.as_deref();
        let team = record.team.as_deref().unwrap_or_default();
        if let Some(user) = login_of {
            self.push(sql!(
                "DELETE FROM tokens WHERE team = $1 AND login_of = $2 AND expires_at < $3",
                team,
                user,
                record.token.created_at.as_millisecond(),
            ));
        }
        self.push(sql!(
            "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5)",
            &record.token.id,
            team,
            login_of,
            record.token.expires_at.map(Timestamp::as_millisecond),
            json(record),
        ));
    }

    pub fn remove_token(&mut self, team: &str, id: &str) {
        self.push(sql!("DELETE FROM tokens WHERE team = $1 AND id = $2", team, id));
    }

    pub fn put_pool(&mut self, pool: &PoolRecord) {
        self.push(sql!(
            "INSERT INTO pools VALUES ($1, $2, $3) \
             ON CONFLICT (team, name) DO UPDATE SET record = excluded.record",
            &*pool.key.team,
            &*pool.key.name,
            json(pool),
        ));
    }

    pub fn remove_pool(&mut self, pool: &PoolKey) {
        self.push(sql!(
            "DELETE FROM pools WHERE team = $1 AND name = $2",
            &*pool.team,
            &*pool.name
        ));
    }

    pub fn put_agent(&mut self, agent: &AgentRecord) {
        self.push(sql!(
            "INSERT INTO agents VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET record = excluded.record",
            &*agent.id,
            json(agent),
        ));
    }

    pub fn remove_agent(&mut self, id: &str) {
        self.push(sql!("DELETE FROM agents WHERE id = $1", id));
    }

    pub fn put_setting(&mut self, setting: &SettingRecord) {
        self.push(sql!(
            "INSERT INTO settings VALUES ($1, $2, $3, $4) \
             ON CONFLICT (team, kind, name) DO UPDATE SET record = excluded.record",
            &setting.team,
            setting.value.kind().as_str(),
            &setting.name,
            json(setting),
        ));
    }

    pub fn remove_setting(&mut self, team: &str, kind: SettingKind, name: &str) {
        let text = "DELETE FROM settings WHERE team = $1 AND kind = $2 AND name = $3";
        self.push(sql!(text, team, kind.as_str(), name));
    }

    pub fn put_plugin(&mut self, team: &str, plugin: &PluginRecord) {
        self.push(sql!(
            "INSERT INTO plugins VALUES ($1, $2, $3, $4) \
             ON CONFLICT (team, name, version) DO UPDATE SET record = excluded.record",
            team,
            &plugin.manifest.name,
            &plugin.manifest.version,
            json(plugin),
        ));
    }

    pub fn put_artifact(&mut self, record: &ArtifactRecord) {
        self.push(sql!(
            "INSERT INTO artifacts VALUES ($1, $2, $3, $4) \
             ON CONFLICT (team, name, version) DO UPDATE SET record = excluded.record",
            &record.team,
            &record.artifact.name,
            record.artifact.version,
            json(record),
        ));
    }

    pub fn share_plugin(&mut self, team: &str, name: &str, other: &str, shared: bool) {
        let text = match shared {
            true => "INSERT INTO plugin_shares VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            false => "DELETE FROM plugin_shares WHERE team = $1 AND name = $2 AND other = $3",
        };
        self.push(sql!(text, team, name, other));
    }

    /// Leaves one that exists as it is.
    pub fn add_project(&mut self, team: &str, name: &str, record: &ProjectRecord) {
        self.push(sql!(
            "INSERT INTO projects VALUES ($1, $2, 0, (SELECT coalesce(max(id), 0) + 1 FROM projects), 0, $3) \
             ON CONFLICT (team, name) DO UPDATE SET removed = 0, record = excluded.record \
             WHERE projects.removed = 1",
            team,
            name,
            json(record),
        ));
    }

    pub fn update_project(&mut self, team: &str, name: &str, record: &ProjectRecord) {
        let text = "UPDATE projects SET record = $3 WHERE team = $1 AND name = $2";
        self.push(sql!(text, team, name, json(record)));
    }

    /// Adds a version and makes it the deployed one. `definitions` are its flows as JSON.
    pub fn add_version(&mut self, record: &VersionRecord, definitions: &[String]) {
        let (team, api::Project { name, version, flows, .. }) = (&record.team, &record.project);
        let text = "INSERT INTO project_versions VALUES ($1, $2, $3, $4)";
        self.push(sql!(text, team, name, *version, json(record)));
        let api::Project { deployed_at, deployed_by, .. } = &record.project;
        self.add_project(team, name, &ProjectRecord::new(*deployed_at, deployed_by));
        let text = "UPDATE projects SET version = $3 WHERE team = $1 AND name = $2";
        self.push(sql!(text, team, name, *version));
        for (flow, definition) in flows.iter().zip(definitions) {
            self.flows.push(row![team, name, *version, flow, definition]);
        }
    }

    /// A flow that is no part of a version, made for one rerun.
    pub fn add_definition(&mut self, key: &FlowKey, definition: &str) {
        self.rows().flows.push(row![&key.team, &key.project, key.version, &key.flow, definition]);
    }

    pub fn remove_project(&mut self, team: &str, name: &str) {
        let text = "UPDATE projects SET version = 0, removed = 1 WHERE team = $1 AND name = $2";
        self.push(sql!(text, team, name));
    }

    pub fn put_schedule(&mut self, schedule: &ScheduleRecord, removed: bool) {
        if let Some(kept) = &mut self.kept {
            return kept.schedules.push((schedule.id, schedule.flow.clone()));
        }
        let ScheduleRecord { id, team, project, flow, .. } = schedule;
        self.rows().schedules.push(row![*id, team, project, flow, removed, json(schedule)]);
    }

    pub fn add_missed_ticks(&mut self, schedule: i64, missed: &api::MissedTicks) {
        if let Some(kept) = &mut self.kept {
            return kept.missed_ticks.push((schedule, missed.clone()));
        }
        self.rows().missed_ticks.push(row![schedule, missed.first.as_millisecond(), json(missed)]);
    }

    pub fn put_run(&mut self, run: &RunRecord, state: RunState) {
        if self.kept.is_some() {
            return;
        }
        let facts = &run.facts;
        self.rows().runs.push(row![
            facts.id,
            &facts.team,
            &facts.project,
            &facts.flow,
            state.as_str(),
            facts.logical_date.as_millisecond(),
            run.schedule,
            run.schedule.map(|_| facts.due_at.as_millisecond()),
            json(run),
        ]);
    }

    pub fn put_progress(&mut self, run: &StoredRun) {
        if let Some(kept) = &mut self.kept {
            return kept.runs.push(run.clone());
        }
        self.rows().progress.push(row![run.id(), json(&run.status)]);
    }

    pub fn put_job(&mut self, run: i64, job: JobIndex, record: &JobRow) {
        if let Some(kept) = &mut self.kept {
            return kept.jobs.push((run, job, record.job.clone()));
        }
        let item = record.job.item.as_ref().map(|item| &*item.name);
        self.rows().jobs.push(row![run, job, item, json(record)]);
    }

    pub fn add_attempt(
        &mut self,
        run: i64,
        job: JobIndex,
        attempt: &api::Attempt,
        log_tail: Vec<u8>,
    ) {
        if self.kept.is_some() {
            return;
        }
        self.rows().attempts.push(row![run, job, attempt.number, json(attempt), log_tail]);
    }

    pub fn add_idempotency_key(&mut self, team: &str, key: &IdempotencyKey, run: i64) {
        self.rows().idempotency_keys.push(row![team, &key.name, &key.fingerprint, run]);
    }

    pub fn audit(&mut self, at: Timestamp, event: Event) {
        self.rows().events.push((at, event));
    }

    pub(super) fn into_writes(self, last_audit_id: &AtomicI64) -> Writes {
        let events = self.events.into_iter().map(|(at, event)| {
            let id = last_audit_id.fetch_add(1, Ordering::Relaxed) + 1;
            let (team, entry) = (event.team.clone(), event.into_entry(id, at));
            super::audit::row_of(&team, &entry)
        });
        let together = multi_row("INSERT INTO flows", self.flows, "")
            .chain(multi_row(
                "INSERT INTO schedules",
                self.schedules,
                "ON CONFLICT (id) DO UPDATE SET removed = excluded.removed, record = excluded.record",
            ))
            .chain(multi_row("INSERT INTO missed_ticks", self.missed_ticks, ""))
            .chain(multi_row(
                "INSERT INTO runs",
                self.runs,
                "ON CONFLICT (id) DO UPDATE SET state = excluded.state, record = excluded.record",
            ))
            .chain(multi_row(
                "INSERT INTO run_progress",
                self.progress,
                "ON CONFLICT (run_id) DO UPDATE SET record = excluded.record",
            ))
            .chain(multi_row(
                "INSERT INTO jobs",
                self.jobs,
                "ON CONFLICT (run_id, position) DO UPDATE SET record = excluded.record",
            ))
            .chain(multi_row("INSERT INTO attempts", self.attempts, ""))
            .chain(multi_row("INSERT INTO idempotency_keys", self.idempotency_keys, ""))
            .chain(multi_row("INSERT INTO audit", events.collect(), ""));
        Writes { in_order: self.statements, together: together.collect() }
    }
}
