//! What differs between two runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use jiff::SignedDuration;
use millrace_flow::RunState;
use millrace_flow::graph::Graph;
use millrace_flow::time::show_duration;
use millrace_protocol::api::{Diff, Difference, Job, Role, RunFilter};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Options, Segments};
use super::jobs::with_jobs;
use super::runs::find_run;
use super::selection::{select, view_one};
use super::{Routes, Shared, passwords};
use crate::app::App;
use crate::auth::{AsViewer, Scope};
use crate::error::{Error, Result};
use crate::store::{StoredRun, Window};

const MOST_DIFFERENCES: usize = 1000;
/// Durations differ if they are this far apart, and one is half as long again as the other.
const NOTICEABLE: SignedDuration = SignedDuration::from_secs(1);

type Side = (StoredRun, Arc<Graph>, Vec<Job>);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(diff_run))
}

struct Comparison {
    scope: Scope,
    differences: Vec<Difference>,
    more: usize,
}

impl Comparison {
    /// Objects are compared key by key.
    fn compare(&mut self, job: Option<&str>, what: &str, before: &Value, after: &Value) {
        let has_keys = |value: &Value| value.is_object() || value.is_null();
        if before == after {
        } else if has_keys(before) && has_keys(after) {
            let objects = [before, after].into_iter().filter_map(Value::as_object);
            for key in objects.flat_map(|object| object.keys()).collect::<BTreeSet<_>>() {
                let path = if what.is_empty() { key.clone() } else { format!("{what}.{key}") };
                self.compare(job, &path, &before[key], &after[key]);
            }
        } else if self.differences.len() < MOST_DIFFERENCES {
            let [before, after] = [before, after].map(|value| self.shown(what, value.clone()));
            let (job, what) = (job.map(str::to_owned), what.to_owned());
            self.differences.push(Difference { job, what, before, after });
        } else {
            self.more += 1;
        }
    }

    fn shown(&self, what: &str, mut value: Value) -> Value {
        match what.split_once('.') {
            Some(("definition", _)) if !self.scope.has(Role::Developer) => value = Value::Null,
            Some(("params", name)) => passwords::hide(&self.scope, name, &mut value),
            _ => {}
        }
        value
    }

    fn compare_runs(&mut self, before: &Side, after: &Side) {
        self.compare(None, "", &about_run(before), &about_run(after));
        let mut earlier: HashMap<_, _> = before.2.iter().map(|job| (&job.name, job)).collect();
        for job in &after.2 {
            let name = Some(job.name.as_str());
            let Some(other) = earlier.remove(&job.name) else {
                self.compare(name, "state", &Value::Null, &json!(job.state));
                continue;
            };
            self.compare(name, "", &about_job(&before.1, other), &about_job(&after.1, job));
            let took = |job: &Job| Some(job.ended_at?.duration_since(job.started_at?));
            if let (Some(was), Some(is)) = (took(other), took(job))
                && (is - was).abs() >= NOTICEABLE.max(was.min(is) / 2)
            {
                self.compare(
                    name,
                    "duration",
                    &show_duration(was).into(),
                    &show_duration(is).into(),
                );
            }
        }
        for gone in before.2.iter().filter(|job| earlier.contains_key(&job.name)) {
            self.compare(Some(&gone.name), "state", &json!(gone.state), &Value::Null);
        }
    }
}

fn about_run((run, graph, _): &Side) -> Value {
    let (facts, pins) = (&run.record.facts, &run.record.pins);
    let pinned =
        pins.plugins.iter().filter_map(|(name, it)| Some((name, &it.as_ref().ok()?.plugin)));
    let plugins: BTreeMap<_, _> =
        pinned.map(|(name, it)| (name, format!("{} ({:.12})", it.version, it.digest))).collect();
    let mut definition = json!(graph.flow());
    definition["jobs"].take();
    json!({
        "version": facts.version,
        "params": facts.params,
        "pool": pins.pool.as_ref().map(|pool| pool.as_named_by(&facts.team)),
        "plugins": plugins,
        "definition": definition,
    })
}

fn about_job(graph: &Graph, job: &Job) -> Value {
    let Job { state, exit_code, pool, agent, command, outputs, .. } = job;
    json!({
        "state": state,
        "exit_code": exit_code,
        "pool": pool,
        "agent": agent,
        "command": command,
        "outputs": outputs,
        "definition": graph.find(&job.name).map(|position| graph.job(position)),
    })
}

/// The flow's last success before the run, or if it had none, its latest other one.
async fn last_success(app: &App, scope: &Scope, run: &StoredRun) -> Result<StoredRun> {
    let facts = &run.record.facts;
    let filter = RunFilter {
        project: Some(facts.project.clone()),
        flow: Some(facts.flow.clone()),
        state: Some(RunState::Succeeded),
        ..RunFilter::default()
    };
    for after in [Some(run.id()), None] {
        let found = select(app, scope, &filter, Window { after, limit: 1 }).await?.pop();
        if let Some(found) = found.filter(|found| found.id() != run.id()) {
            return Ok(found);
        }
    }
    Err(Error::conflict(format!(
        "no other run of {}/{} has succeeded; name a run to compare with",
        facts.project, facts.flow
    )))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Baseline {
    /// A run's id, or `last-success`, the default.
    since: Option<String>,
}

/// What differs from an earlier run. The values in definitions are shown only to a `developer`.
#[utoipa::path(get, path = "/runs/{run}/diff", params(Baseline), responses((status = 200, body = Diff)))]
async fn diff_run(
    State(app): Shared,
    scope: AsViewer,
    Segments((_, id)): Segments<(String, i64)>,
    Options(Baseline { since }): Options<Baseline>,
) -> Result<Json<Diff>> {
    let run = find_run(&app, &scope, id).await?;
    let since = match since.filter(|since| since != "last-success").map(|since| since.parse()) {
        None => last_success(&app, &scope, &run).await?,
        Some(Ok(other)) => find_run(&app, &scope, other).await?,
        Some(Err(_)) => return Err(Error::bad_request("since: give a run's id or `last-success`")),
    };
    let (before, after) =
        (with_jobs(&app, &scope, since).await?, with_jobs(&app, &scope, run).await?);
    let (since, run) = (
        view_one(&app, &scope, before.0.clone()).await?,
        view_one(&app, &scope, after.0.clone()).await?,
    );
    let compare = move || {
        let mut comparison =
            Comparison { scope: Scope::clone(&scope), differences: Vec::new(), more: 0 };
        comparison.compare_runs(&before, &after);
        Ok(Diff { run, since, differences: comparison.differences, more: comparison.more })
    };
    app.parse(compare).await.map(Json)
}
