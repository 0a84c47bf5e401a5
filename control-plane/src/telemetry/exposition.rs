//! The text of `/metrics`. A standby has no scheduler, so it leaves the leader's gauges out, and
//! sums over servers are right.

use std::time::Duration;

use millrace_protocol::api::{Readiness, ServerRole};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::happenings::COUNTS;
use super::requests::DURATIONS;
use crate::app::App;
use crate::scheduler::{Census, PoolCount};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Well within Prometheus's usual 10 seconds, so that a stuck server is still scraped.
const ANSWER_LIMIT: Duration = Duration::from_secs(3);

type Labels = Vec<(&'static str, String)>;

struct Page(Registry);

pub async fn scrape(app: &App) -> String {
    let mut page = Page(Registry::with_prefix("millrace"));
    let readiness = crate::health::readiness(app).await;
    page.add_server(&readiness);
    page.add_counts();
    if readiness.role == ServerRole::Leader {
        let census = app.writer.call(|scheduler| Ok(scheduler.census()));
        let (census, outbox) = tokio::join!(in_time(census), in_time(app.store.pending_alerts()));
        census.inspect(|census| page.add_census(census));
        if let Some(outbox) = outbox {
            let by_team = outbox.iter().map(|(team, count)| ([("team", &**team)], *count));
            page.gauge("outbox_pending", "Alerts and mail that are still to be sent", by_team);
        }
    }
    let mut text = String::new();
    encode(&mut text, &page.0).expect("a string takes any text");
    text
}

async fn in_time<T, E>(answer: impl Future<Output = Result<T, E>>) -> Option<T> {
    tokio::time::timeout(ANSWER_LIMIT, answer).await.ok()?.ok()
}

impl Page {
    fn gauge<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        values: impl IntoIterator<Item = ([(&'static str, &'a str); N], impl Into<i64>)>,
    ) {
        let family = Family::<Labels, Gauge>::default();
        for (labels, value) in values {
            let labels = labels.map(|(name, value)| (name, value.to_owned())).to_vec();
            family.get_or_create(&labels).set(value.into());
        }
        self.0.register(name, help, family);
    }

    fn by_state<'a>(
        &mut self,
        name: &str,
        help: &str,
        counters: impl Iterator<Item = (&'static str, &'a Counter)>,
    ) {
        let family = Family::<[(&str, &str); 1], Counter>::default();
        for (state, counter) in counters {
            family.get_or_create(&[("state", state)]).inc_by(counter.get());
        }
        self.0.register(name, help, family);
    }

    fn add_server(&mut self, Readiness { role, database, leader, storage, disk, .. }: &Readiness) {
        let version = [([("version", env!("CARGO_PKG_VERSION"))], 1)];
        self.gauge("build_info", "The server's version", version);
        let leads = Gauge::<i64>::default();
        leads.set((*role == ServerRole::Leader).into());
        self.0.register("leader", "Whether this server leads", leads);
        let checks =
            [("database", database), ("leader", leader), ("storage", storage), ("disk", disk)];
        let checks = checks.map(|(check, state)| ([("check", check)], state == Readiness::OK));
        self.gauge("ready", "Whether each check of /readyz passes", checks);
    }

    fn add_counts(&mut self) {
        let runs = COUNTS.runs_ended.iter().map(|(state, count)| (state.as_str(), count));
        self.by_state("runs_ended", "Runs that have ended", runs);
        let attempts = COUNTS.attempts_ended.iter().map(|(state, count)| (state.as_str(), count));
        self.by_state("attempts_ended", "Attempts of jobs that have ended", attempts);
        let help = "Fire times that made no run, other than those of paused schedules";
        self.0.register("ticks_missed", help, COUNTS.ticks_missed.clone());
        let help = "From a fire time to the making of its run";
        self.0.register("tick_delay_seconds", help, COUNTS.tick_delay.clone());
        let help = "The time that the writer's transactions take";
        self.0.register("commit_duration_seconds", help, COUNTS.commits.clone());
        let help = "From a request to the start of its answer, with any wait that it asked for";
        self.0.register("http_request_duration_seconds", help, DURATIONS.clone());
    }

    fn add_census(&mut self, Census { teams, pools }: &Census) {
        let runs = teams.iter().flat_map(|(team, counts)| {
            let labels = |state| [("team", team.as_str()), ("state", state)];
            counts.runs.iter().map(move |(state, count)| (labels(state.as_str()), *count))
        });
        self.gauge("runs", "Runs that have not ended", runs);
        let jobs = teams.iter().flat_map(|(team, counts)| {
            let labels = |state| [("team", team.as_str()), ("state", state)];
            counts.jobs.iter().map(move |(state, count)| (labels(state.as_str()), *count))
        });
        self.gauge("jobs", "Jobs that have not ended", jobs);
        let late = teams.iter().map(|(team, counts)| ([("team", team.as_str())], counts.late));
        self.gauge("runs_late", "Live runs that are past a deadline", late);

        let mut of_pools = |name, help, value: fn(&PoolCount) -> u32| {
            let values = (pools.iter())
                .map(|(key, counts)| ([("team", &*key.team), ("pool", &*key.name)], value(counts)));
            self.gauge(name, help, values);
        };
        of_pools("pool_queue_depth", "Jobs that wait for nothing but a slot", |pool| pool.queued);
        of_pools("pool_slots", "The slots of connected agents", |pool| pool.slots);
        of_pools("pool_slots_busy", "Jobs that agents hold", |pool| pool.busy);
        of_pools("pool_agents_online", "Connected agents", |pool| pool.online);
    }
}
