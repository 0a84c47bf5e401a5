//! A team's quotas, and what it has used.

use std::collections::BTreeMap;

use askama::Template;
use axum::Router;
use jiff::ToSpan;
use jiff::civil::Date;
use millrace_protocol::api::{DayUsage, QuotaStatus, Quotas, Usage, UsagePeriod};

use super::form::{Done, Form};
use super::parts;
use crate::failure::{Failure, Result, render};
use crate::show::{self, Markup};
use crate::visit::{Frame, Visit};

const GIB: f64 = (1 << 30) as f64;
const MOST_BARS: usize = 400;

pub fn routes() -> Router {
    Router::new().route("/usage", with_forms!(report, set_quotas))
}

#[derive(Default)]
pub struct Total {
    pub slot_seconds: f64,
    pub runs: u64,
    pub jobs: u64,
}

impl Total {
    pub fn of<'a>(days: impl IntoIterator<Item = &'a DayUsage>) -> Self {
        days.into_iter().fold(Self::default(), |sum, day| Self {
            slot_seconds: sum.slot_seconds + day.slot_seconds,
            runs: sum.runs + day.runs,
            jobs: sum.jobs + day.jobs,
        })
    }
}

fn totals<K: Ord>(days: &[DayUsage], key: impl Fn(&DayUsage) -> K) -> BTreeMap<K, Total> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    days.iter().for_each(|day| groups.entry(key(day)).or_default().push(day));
    groups.into_iter().map(|(key, days)| (key, Total::of(days))).collect()
}

struct Bar {
    day: Date,
    total: Total,
    /// Out of 100.
    height: f64,
}

#[derive(Template)]
#[template(path = "admin/usage.html")]
struct Report {
    frame: Frame,
    form: Form,
    status: QuotaStatus,
    usage: Usage,
    pools: BTreeMap<String, Total>,
    bars: Vec<Bar>,
    busiest: f64,
}

impl Report {
    fn gauges(&self) -> [Markup; 3] {
        let QuotaStatus { quotas, running_jobs, queued_runs, storage_bytes } = self.status;
        let gauge = |label, used: u64, most: Option<u64>, words: fn(u64) -> String| match most {
            Some(most) => {
                parts::meter(label, used, most, format!("{} of {}", words(used), words(most)))
            }
            None => parts::meter(label, 0, 1, format!("{}, with no quota", words(used))),
        };
        let number = |count: u64| count.to_string();
        [
            gauge("Running jobs", running_jobs.into(), quotas.running_jobs.map(u64::from), number),
            gauge("Queued runs", queued_runs.into(), quotas.queued_runs.map(u64::from), number),
            gauge("Storage", storage_bytes, quotas.storage_bytes, show::bytes),
        ]
    }

    /// As its field shows it.
    fn quota(&self, name: &str) -> String {
        if self.form.error.is_some() {
            return self.form.get(name).to_owned();
        }
        let quotas = self.status.quotas;
        let text = match name {
            "storage" => quotas.storage_bytes.map(|bytes| (bytes as f64 / GIB).to_string()),
            _ => quotas
                .by_name()
                .iter()
                .find(|it| it.0 == name)
                .and_then(|it| Some(it.1?.to_string())),
        };
        text.unwrap_or_default()
    }
}

async fn report(Visit { team, frame, .. }: Visit, form: Form) -> Result {
    let date = |name| match frame.asked(name) {
        "" => Ok(None),
        text => text.parse().map(Some).map_err(|_| Failure::invalid("write a date as 2027-01-31")),
    };
    let period = UsagePeriod { start: date("start")?, end: date("end")? };
    let (status, usage) = (team.quotas().await?, team.usage(period).await?);
    let pools = totals(&usage.days, |day| day.pool.clone().unwrap_or_default());
    let mut days = totals(&usage.days, |day| day.day);
    let busiest = days.values().map(|total| total.slot_seconds).fold(0.0, f64::max);
    let bar = |day| {
        let total = days.remove(&day).unwrap_or_default();
        Bar { day, height: (100.0 * total.slot_seconds / busiest.max(1e-3)).ceil(), total }
    };
    let shown = usage.end.series((-1).day()).take_while(|day| *day >= usage.start);
    let mut bars = Vec::from_iter(shown.take(MOST_BARS).map(bar));
    bars.reverse();
    render(Report { frame, form, status, usage, pools, bars, busiest })
}

async fn set_quotas(visit: &Visit, form: &Form) -> Result<Done> {
    if form.action() != "set" {
        return form.unknown();
    }
    let storage = form.parse_given::<f64>("storage")?;
    if storage.is_some_and(|size| !size.is_finite() || size < 0.0) {
        return Err(Failure::invalid("storage is a number of GiB, such as 500"));
    }
    let quotas = Quotas {
        running_jobs: form.parse_given("running_jobs")?,
        queued_runs: form.parse_given("queued_runs")?,
        storage_bytes: storage.map(|size| (size * GIB).round() as u64),
        requests_per_minute: form.parse_given("requests_per_minute")?,
    };
    visit.team.set_quotas(&quotas).await?;
    Ok(Done::Said("Saved the quotas.".into()))
}
