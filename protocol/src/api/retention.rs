//! How long history is kept, and what a sweep removes.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::SignedDuration;
use millrace_flow::time::{parse_duration, show_duration};
use millrace_flow::words;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

words! {
    Retained {
        Runs = "runs",
        Logs = "logs",
        Artifacts = "artifacts",
        Reruns = "reruns",
        Results = "results",
        Versions = "versions",
        Audit = "audit",
    }
}

impl Retained {
    /// What is kept for the period, and from when that counts.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Runs => "Runs with all that they hold, backfills and alerts, from their end",
            Self::Logs => "A run's logs, from its end",
            Self::Artifacts => "The files that a run's jobs left, from its end",
            Self::Reruns => "A run that did not succeed stays whole for at least this long",
            Self::Results => "Missed ticks, and the results that waits read from removed runs",
            Self::Versions => "Project versions that no run uses, from their replacement",
            Self::Audit => "The audit trail and usage by day",
        }
    }

    pub fn by_default(self) -> Keep {
        match self {
            Self::Reruns => Keep::For(SignedDuration::from_hours(30 * 24)),
            _ => Keep::Forever,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Keep {
    For(SignedDuration),
    Forever,
}

impl FromStr for Keep {
    type Err = String;

    /// Elsewhere `0` often means no limit and `6m` six months, so neither may pass for a moment.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text == "forever" {
            return Ok(Self::Forever);
        }
        let is_minutes = text.strip_suffix('m').is_some_and(|it| it.trim().parse::<u64>().is_ok());
        match parse_duration(text) {
            Ok(period) if !period.is_zero() && !is_minutes => Ok(Self::For(period)),
            _ => Err(format!(
                "`{text:.40}` is not a period to keep things for; write days, as in `90d`, \
                 hours, as in `12h`, or `forever`"
            )),
        }
    }
}

impl fmt::Display for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forever => f.write_str("forever"),
            Self::For(period) if period.as_hours() == 0 && period.as_millis() % 60_000 == 0 => {
                write!(f, "{}s", period.as_secs())
            }
            Self::For(period) => f.write_str(&show_duration(*period)),
        }
    }
}

impl TryFrom<String> for Keep {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Keep> for String {
    fn from(keep: Keep) -> Self {
        keep.to_string()
    }
}

/// A period such as `90d`, or `forever`, for any of `runs`, `logs`, `artifacts`, `reruns`,
/// `results`, `versions` and `audit`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(value_type = BTreeMap<String, String>)]
pub struct Retention(pub BTreeMap<Retained, Keep>);

impl Retention {
    pub fn of(&self, what: Retained) -> Keep {
        self.0.get(&what).copied().unwrap_or(what.by_default())
    }

    /// These periods, except for those that `other` gives.
    pub fn with(&self, other: &Self) -> Self {
        Self(self.0.iter().chain(&other.0).map(|(what, keep)| (*what, *keep)).collect())
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = Vec::from_iter(self.0.iter().map(|(what, keep)| format!("{what} {keep}")));
        f.write_str(&if each.is_empty() { "the defaults".into() } else { each.join(", ") })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RetentionStatus {
    /// What was set here.
    pub own: Retention,
    /// Every period: the team's, else the installation's, else the default.
    pub in_force: Retention,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sweep {
    /// Say what would go, and remove nothing.
    pub dry_run: bool,
    /// For a dry run: as if these periods had been set.
    pub with: Retention,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Swept {
    /// Empty for what belongs to no team.
    pub team: String,
    /// By kind.
    pub removed: BTreeMap<String, Counted>,
    /// Runs that are past a period and stay, by reason.
    pub spared: BTreeMap<String, Counted>,
    /// A backup is being made, so the space is freed by a later sweep.
    pub waits_for_backup: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Counted {
    pub count: u64,
    /// The oldest and the newest of them.
    pub first: String,
    pub last: String,
}

impl Swept {
    /// A line for each kind and each reason.
    pub fn lines(&self, is_dry_run: bool) -> Vec<String> {
        let show = |Counted { count, first, last }: &Counted| match count {
            1 => format!("1 ({first})"),
            _ => format!("{count} (from {first} to {last})"),
        };
        let verb = if is_dry_run { "would remove" } else { "removed" };
        let removed = self.removed.iter().map(|(what, it)| format!("{verb} {what}: {}", show(it)));
        let spared = self.spared.iter().map(|(why, it)| format!("kept as {why}: {}", show(it)));
        let waits = "a backup is being made, so the space is freed later";
        removed.chain(spared).chain(self.waits_for_backup.then(|| waits.into())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_reads_back_as_it_is_shown_and_a_likely_slip_is_refused() {
        for text in ["forever", " 90d ", "36h", "120s", "90s", "1h30m", "1ms"] {
            let keep: Keep = text.parse().unwrap();
            assert_eq!(keep.to_string().parse(), Ok(keep), "{text}");
        }
        for text in ["", "0", "0d", "90", "6m", "6 m", "1y", "-1d", "never"] {
            assert!(text.parse::<Keep>().is_err(), "{text}");
        }
    }
}
