//! Tables whose old rows can simply be deleted, each read in the order of one key.

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use millrace_flow::model::Occasion;
use millrace_protocol::api;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::retention::{KEYS_AT_ONCE, among};
use super::statement::{Arg, Statement, row};
use super::{Batch, Store, record};
use crate::outbox::AlertRecord;

const ROWS_AT_ONCE: usize = 500;
/// A schedule's last deadline is looked at again after a restart, and only its alert keeps that
/// from being sent twice. Some schedules tick once a year.
const LATE_ALERTS: SignedDuration = SignedDuration::from_hours(400 * 24);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pile {
    Results,
    /// These belong to a schedule, and all others to a team.
    MissedTicks,
    IdempotencyKeys,
    Alerts,
    Audit,
    Usage,
    Logins,
    Invitations,
    /// All are the installation's.
    OwedLogs,
}

#[derive(Debug, Clone)]
pub enum Key {
    Number(i64),
    Text(String),
}

impl From<Key> for Arg {
    fn from(key: Key) -> Self {
        match key {
            Key::Number(number) => number.into(),
            Key::Text(text) => (&text).into(),
        }
    }
}

pub struct Entry {
    pub key: Key,
    /// From when its age counts.
    pub since: Timestamp,
    /// Whether it can go once it is old enough.
    pub is_free: bool,
    /// For a result, its project and flow.
    pub flow: Option<(String, String)>,
}

struct Layout {
    table: &'static str,
    owner: &'static str,
    key: &'static str,
    /// Where its age is found.
    age: &'static str,
    /// The newest row of a table whose ids follow from it is never free.
    is_free: &'static str,
}

impl Pile {
    fn layout(self) -> Layout {
        let of_team = |table, key, age, is_free| Layout { table, owner: "team", key, age, is_free };
        match self {
            Self::Results => of_team("removed_runs", "id", "ended_at, project, flow", "1 = 1"),
            Self::MissedTicks => Layout {
                owner: "schedule_id",
                ..of_team("missed_ticks", "first_tick", "record", "1 = 1")
            },
            Self::IdempotencyKeys => of_team(
                "idempotency_keys",
                "name",
                "coalesce((SELECT ended_at FROM removed_runs WHERE team = $1 AND id = t.run_id), 0)",
                "NOT EXISTS (SELECT 1 FROM runs WHERE id = t.run_id)",
            ),
            Self::Alerts => of_team(
                "alerts",
                "id",
                "record",
                "state <> 'pending' AND id < (SELECT max(id) FROM alerts)",
            ),
            Self::Audit => {
                of_team("audit", "id", "record", "id < (SELECT max(id) FROM audit WHERE team = $1)")
            }
            Self::Usage => of_team("team_usage", "day", "day", "1 = 1"),
            Self::Logins => of_team(
                "tokens",
                "id",
                "coalesce(expires_at, 0)",
                "login_of IS NOT NULL AND expires_at IS NOT NULL",
            ),
            Self::Invitations => of_team("invitations", "id", "record", "1 = 1"),
            Self::OwedLogs => Layout {
                owner: "''",
                ..of_team(
                    "owed_logs",
                    "assignment",
                    "0",
                    "NOT EXISTS (SELECT 1 FROM runs r, agents a WHERE r.id = t.run_id AND a.id = t.agent)",
                )
            },
        }
    }

    /// Whether later keys are younger, so that a reader can stop at the first young one.
    pub fn is_in_order_of_age(self) -> bool {
        matches!(self, Self::MissedTicks | Self::Alerts | Self::Audit | Self::Usage)
    }

    pub fn before_first(self) -> Key {
        match self {
            Self::Results | Self::MissedTicks | Self::Alerts | Self::Audit => Key::Number(i64::MIN),
            _ => Key::Text(String::new()),
        }
    }

    fn read(self, row: &AnyRow, now: Timestamp) -> sqlx::Result<Entry> {
        let key = match self.before_first() {
            Key::Number(_) => Key::Number(row.try_get(0)?),
            Key::Text(_) => Key::Text(row.try_get(0)?),
        };
        let mut is_free = row.try_get::<i64, _>(1)? == 1;
        let since = match self {
            Self::MissedTicks => record::<api::MissedTicks>(row, 2)?.last,
            Self::Audit => record::<api::AuditEntry>(row, 2)?.at,
            Self::Invitations => record::<api::Invitation>(row, 2)?.expires_at,
            Self::Alerts => {
                let api::Alert { occasion, created_at, .. } = record::<AlertRecord>(row, 2)?.alert;
                is_free &= occasion != Some(Occasion::Late) || created_at < now - LATE_ALERTS;
                created_at
            }
            Self::Usage => {
                let day = row.try_get::<String, _>(2)?.parse::<jiff::civil::Date>();
                let end = day.and_then(|day| Offset::UTC.to_timestamp(day.at(23, 59, 59, 0)));
                end.map_err(sqlx::Error::decode)?
            }
            _ => Timestamp::from_millisecond(row.try_get(2)?).map_err(sqlx::Error::decode)?,
        };
        let flow = match self {
            Self::Results => Some((row.try_get(3)?, row.try_get(4)?)),
            _ => None,
        };
        Ok(Entry { key, since, is_free, flow })
    }
}

impl Store {
    pub async fn pile(
        &self,
        (pile, of): (Pile, &Key),
        after: Key,
        now: Timestamp,
    ) -> sqlx::Result<Vec<Entry>> {
        let Layout { table, owner, key, age, is_free } = pile.layout();
        let text = format!(
            "SELECT {key}, CASE WHEN {is_free} THEN 1 ELSE 0 END, {age} FROM {table} t \
             WHERE {owner} = $1 AND {key} > $2 ORDER BY {key} LIMIT $3"
        );
        let read = Statement::new(AssertSqlSafe(text), row![of.clone(), after, ROWS_AT_ONCE]);
        self.rows(read).await?.iter().map(|row| pile.read(row, now)).collect()
    }
}

impl Batch {
    pub fn remove_from(&mut self, (pile, of): (Pile, &Key), keys: &[Key]) {
        let Layout { table, owner, key, .. } = pile.layout();
        let start = format!("DELETE FROM {table} WHERE {owner} = $1 AND {key}");
        for keys in keys.chunks(KEYS_AT_ONCE) {
            self.push(among(&start, row![of.clone()], keys));
        }
    }
}
