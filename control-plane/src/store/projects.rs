//! Reads of what a team has deployed and configured.

use millrace_protocol::api;
use sqlx::{AssertSqlSafe, Row};

use super::statement::{Statement, row, sql, within_reach};
use super::{Store, Window, record};
use crate::auth::Scope;
use crate::records::{
    FlowKey, ProjectRecord, ScheduleRecord, SettingKind, SettingRecord, VersionRecord,
};

macro_rules! projects {
    ($rest:literal) => {
        concat!(
            "SELECT p.record, v.record, p.id, p.name FROM projects p LEFT JOIN project_versions v \
             ON v.team = p.team AND v.project = p.name AND v.version = p.version \
             WHERE p.removed = 0 AND p.team = $1 AND ",
            $rest
        )
    };
}

#[derive(Debug)]
pub struct StoredProject {
    pub id: i64,
    pub name: String,
    pub record: ProjectRecord,
    pub deployed: Option<VersionRecord>,
}

fn stored_project(row: &sqlx::any::AnyRow) -> sqlx::Result<StoredProject> {
    let deployed = row.try_get::<Option<&str>, _>(1)?.map(|_| record(row, 1)).transpose()?;
    Ok(StoredProject {
        record: record(row, 0)?,
        deployed,
        id: row.try_get(2)?,
        name: row.try_get(3)?,
    })
}

impl Store {
    pub async fn projects(
        &self,
        scope: &Scope,
        id: Option<i64>,
        name: Option<&str>,
        window: Window<String>,
    ) -> sqlx::Result<Vec<StoredProject>> {
        let after = window.after.unwrap_or_default();
        let mut args = row![scope.team(), &after, window.limit, id, name].into();
        let reach = within_reach(scope, "p.name", &mut args);
        let wanted = projects!(
            "p.name > $2 AND p.id = coalesce($4, p.id) AND lower(p.name) = lower(coalesce($5, p.name))"
        );
        let text = format!("{wanted}{reach} ORDER BY p.name LIMIT $3");
        let rows = self.rows(Statement::new(AssertSqlSafe(text), args)).await?;
        rows.iter().map(stored_project).collect()
    }

    pub async fn project(&self, scope: &Scope, name: &str) -> sqlx::Result<Option<StoredProject>> {
        let rows = self.rows(sql!(projects!("p.name = $2"), scope.team(), name)).await?;
        rows.first().map(stored_project).transpose()
    }

    /// The deployed version of every project that has one.
    pub(super) async fn all_projects(&self) -> sqlx::Result<Vec<VersionRecord>> {
        let text = "SELECT v.record FROM projects p JOIN project_versions v \
                    ON v.team = p.team AND v.project = p.name AND v.version = p.version";
        self.all(sql!(text)).await
    }

    /// Newest first.
    pub async fn versions(
        &self,
        scope: &Scope,
        project: &str,
        window: Window<i64>,
    ) -> sqlx::Result<Vec<VersionRecord>> {
        let text = "SELECT record FROM project_versions WHERE team = $1 AND project = $2 \
                    AND version < $3 ORDER BY version DESC LIMIT $4";
        let before = window.after.unwrap_or(i64::MAX);
        self.all(sql!(text, scope.team(), project, before, window.limit)).await
    }

    /// Counts versions from before the project was deleted too; 0 if there never was one.
    pub async fn last_version(&self, scope: &Scope, project: &str) -> sqlx::Result<i64> {
        let text = "SELECT coalesce(max(version), 0) FROM project_versions WHERE team = $1 AND project = $2";
        self.number(sql!(text, scope.team(), project)).await
    }

    /// The flow as JSON, which may be too large to parse on an async thread.
    pub async fn definition(&self, key: &FlowKey) -> sqlx::Result<String> {
        let text = "SELECT record FROM flows WHERE team = $1 AND project = $2 AND version = $3 AND name = $4";
        let query = sql!(text, &key.team, &key.project, key.version, &key.flow).into_query();
        query.fetch_one(&self.readers).await?.try_get(0)
    }

    pub async fn settings(
        &self,
        scope: &Scope,
        kind: SettingKind,
        window: Window<String>,
    ) -> sqlx::Result<Vec<SettingRecord>> {
        let text = "SELECT record FROM settings WHERE team = $1 AND kind = $2 AND name > $3 \
                    ORDER BY name LIMIT $4";
        let after = window.after.unwrap_or_default();
        self.all(sql!(text, scope.team(), kind.as_str(), &after, window.limit)).await
    }

    pub async fn schedules(
        &self,
        scope: &Scope,
        project: Option<&str>,
        flow: Option<&str>,
        window: Window<i64>,
    ) -> sqlx::Result<Vec<ScheduleRecord>> {
        let after = window.after.unwrap_or(0);
        let mut args = row![scope.team(), after, project, flow, window.limit].into();
        let text = format!(
            "SELECT record FROM schedules WHERE team = $1 AND removed = 0 AND id > $2 \
             AND project = coalesce($3, project) AND flow = coalesce($4, flow){} ORDER BY id LIMIT $5",
            within_reach(scope, "project", &mut args)
        );
        self.all(Statement::new(AssertSqlSafe(text), args)).await
    }

    /// Newest first, or `None` if the team has no such schedule.
    pub async fn missed_ticks(
        &self,
        scope: &Scope,
        schedule: i64,
        window: Window<i64>,
    ) -> sqlx::Result<Option<Vec<api::MissedTicks>>> {
        let owned = sql!(
            "SELECT record FROM schedules WHERE id = $1 AND team = $2",
            schedule,
            scope.team()
        );
        let owned: Option<ScheduleRecord> = self.first(owned).await?;
        if owned.is_none_or(|schedule| !scope.reaches(&schedule.project)) {
            return Ok(None);
        }
        let text = "SELECT record FROM missed_ticks WHERE schedule_id = $1 AND first_tick < $2 \
                    ORDER BY first_tick DESC LIMIT $3";
        self.all(sql!(text, schedule, window.after.unwrap_or(i64::MAX), window.limit))
            .await
            .map(Some)
    }
}
