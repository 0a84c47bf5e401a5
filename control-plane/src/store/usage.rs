//! What each team has used, and may use.

use jiff::civil::Date;
use millrace_protocol::api::{DayUsage, Quotas};
use sqlx::Row;

use super::statement::{multi_row, row, sql};
use super::{Batch, Store};
use crate::auth::Scope;
use crate::records::{Setting, SettingKind, SettingRecord};

#[derive(Debug, Default, PartialEq)]
pub struct Used {
    pub slot_millis: i64,
    pub runs: i64,
    pub jobs: i64,
}

impl Batch {
    /// Each of `used` has its team and pool.
    pub fn add_usage<'a>(
        &mut self,
        day: Date,
        used: impl Iterator<Item = (&'a str, String, Used)>,
    ) {
        let day = day.to_string();
        let rows =
            used.map(|(team, pool, it)| row![team, &day, &pool, it.slot_millis, it.runs, it.jobs]);
        let add = "ON CONFLICT (team, day, pool) DO UPDATE SET \
                   slot_millis = team_usage.slot_millis + excluded.slot_millis, \
                   runs = team_usage.runs + excluded.runs, jobs = team_usage.jobs + excluded.jobs";
        multi_row("INSERT INTO team_usage", rows.collect(), add).for_each(|it| self.push(it));
    }
}

impl Store {
    pub async fn usage(
        &self,
        scope: &Scope,
        start: Date,
        end: Date,
    ) -> sqlx::Result<Vec<DayUsage>> {
        let text = "SELECT day, pool, slot_millis, runs, jobs FROM team_usage \
                    WHERE team = $1 AND day >= $2 AND day <= $3 ORDER BY day, pool";
        let rows =
            self.rows(sql!(text, scope.team(), &start.to_string(), &end.to_string())).await?;
        let days = rows.iter().map(|row| {
            Ok(DayUsage {
                day: row.try_get::<String, _>(0)?.parse().map_err(sqlx::Error::decode)?,
                pool: Some(row.try_get::<String, _>(1)?).filter(|pool| !pool.is_empty()),
                slot_seconds: row.try_get::<i64, _>(2)? as f64 / 1000.0,
                runs: row.try_get::<i64, _>(3)? as u64,
                jobs: row.try_get::<i64, _>(4)? as u64,
            })
        });
        days.collect()
    }

    pub async fn quotas(&self, scope: &Scope) -> sqlx::Result<Quotas> {
        let text = "SELECT record FROM settings WHERE team = $1 AND kind = $2";
        Ok(match self.first(sql!(text, scope.team(), SettingKind::Quotas.as_str())).await? {
            Some(SettingRecord { value: Setting::Quotas(quotas), .. }) => quotas,
            _ => Quotas::default(),
        })
    }
}
