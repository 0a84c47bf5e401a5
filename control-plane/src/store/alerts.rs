//! The outbox's rows, and the reads of history that deadlines need.

use jiff::Timestamp;
use millrace_protocol::api::{AlertState, MissedTicks};
use sha2::{Digest, Sha256};
use sqlx::Row;

use super::statement::{json, sql};
use super::{Batch, Store, Window, record};
use crate::auth::Scope;
use crate::outbox::{AlertRecord, Lane};

impl Batch {
    /// Does nothing if its target has had an alert for the same `cause`.
    pub fn add_alert(&mut self, record: &AlertRecord, cause: &str) {
        let alert = &record.alert;
        self.push(sql!(
            "INSERT INTO alerts VALUES ($1, $2, $3, $4, $5, 'pending', $6, $7) \
             ON CONFLICT (team, target, cause) DO NOTHING",
            alert.id,
            &record.team,
            alert.target.as_deref().unwrap_or_default(),
            &hex::encode(Sha256::digest(cause)),
            record.mail.is_some(),
            alert.created_at.as_millisecond(),
            json(record),
        ));
        self.has_alerts = true;
    }

    /// Mail that was withdrawn while it was being sent stays withdrawn, unless it was accepted.
    pub fn update_alert(&mut self, record: &AlertRecord) {
        let alert = &record.alert;
        self.push(sql!(
            "UPDATE alerts SET state = $2, due_at = $3, record = $4 \
             WHERE id = $1 AND (state = 'pending' OR $2 = 'sent')",
            alert.id,
            alert.state.as_str(),
            alert.next_attempt_at.unwrap_or(alert.created_at).as_millisecond(),
            json(record),
        ));
    }

    pub fn withdraw_alert(&mut self, id: i64) {
        let text = "UPDATE alerts SET state = 'withdrawn' WHERE id = $1 AND state = 'pending'";
        self.push(sql!(text, id));
    }
}

impl Store {
    /// Returns once alerts may have been added since it last returned.
    pub async fn alerts_added(&self) {
        self.alerts_added.notified().await;
    }

    pub async fn alerts(
        &self,
        scope: &Scope,
        window: Window<i64>,
    ) -> sqlx::Result<Vec<AlertRecord>> {
        let text = "SELECT record, state FROM alerts WHERE team = $1 AND id < $2 ORDER BY id DESC LIMIT $3";
        let rows =
            self.rows(sql!(text, scope.team(), window.after.unwrap_or(i64::MAX), window.limit));
        let read = |row| {
            let mut record: AlertRecord = record(row, 0)?;
            if row.try_get::<&str, _>(1)? == AlertState::Withdrawn.as_str() {
                (record.alert.state, record.alert.next_attempt_at) = (AlertState::Withdrawn, None);
            }
            Ok(record)
        };
        rows.await?.iter().map(read).collect()
    }

    /// How many each team has that are still to be sent.
    pub async fn pending_alerts(&self) -> sqlx::Result<Vec<(String, i64)>> {
        let text = "SELECT name, (SELECT count(*) FROM alerts WHERE state = 'pending' AND team = name) \
                    FROM teams";
        let rows = self.rows(sql!(text)).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }

    /// Each target with something to send, and when the first of that is due.
    pub async fn pending_lanes(&self, only_mail: bool) -> sqlx::Result<Vec<(Lane, Timestamp)>> {
        let text = "SELECT team, target, min(due_at) FROM alerts \
                    WHERE state = 'pending' AND is_mail >= $1 GROUP BY team, target";
        let rows = self.rows(sql!(text, only_mail)).await?;
        let read = |row: &sqlx::any::AnyRow| {
            let due = Timestamp::from_millisecond(row.try_get(2)?).map_err(sqlx::Error::decode)?;
            Ok((Lane { team: row.try_get(0)?, target: row.try_get(1)?, only_mail }, due))
        };
        rows.iter().map(read).collect()
    }

    pub async fn next_due(&self, lane: &Lane, now: Timestamp) -> sqlx::Result<Option<AlertRecord>> {
        let text = "SELECT record FROM alerts WHERE state = 'pending' AND team = $1 AND target = $2 \
                    AND is_mail >= $3 AND due_at <= $4 ORDER BY due_at, id LIMIT 1";
        self.first(sql!(text, &lane.team, &lane.target, lane.only_mail, now.as_millisecond())).await
    }

    /// The record of why a tick made no run.
    pub async fn missed_tick(
        &self,
        schedule: i64,
        tick: Timestamp,
    ) -> sqlx::Result<Option<MissedTicks>> {
        let text = "SELECT record FROM missed_ticks WHERE schedule_id = $1 AND first_tick <= $2 \
                    ORDER BY first_tick DESC LIMIT 1";
        let range = self.first::<MissedTicks>(sql!(text, schedule, tick.as_millisecond())).await?;
        Ok(range.filter(|range| range.last >= tick))
    }
}
