//! The values behind the top-level names. Only those that a text reads are built.

use std::cell::OnceCell;
use std::sync::Arc;

use jiff::tz::TimeZone;
use minijinja::value::{Enumerator, Object};
use minijinja::{State, Value};

use super::values::from_json;
use crate::calendar::Calendar;
use crate::context::Context;
use crate::render::References;
use crate::time;

/// Where date filters find the flow's zone. No template can spell this name.
const ZONE: &str = "$zone";
const CALENDAR: &str = "$calendar";

pub(super) struct Scope<'a> {
    context: &'a Context,
    params: OnceCell<Value>,
}

/// A job's outputs, converted when read: a condition may name many jobs for their states alone.
#[derive(Debug)]
pub(super) struct Outputs(Arc<crate::Object>);

impl Object for Outputs {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.get(key.as_str()?).map(from_json)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.keys().map(Value::from).collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.0.len())
    }
}

impl Object for Calendar {}

impl<'a> Scope<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        Self { context, params: OnceCell::new() }
    }

    pub(super) fn root(&self, names: &[&str], references: &References) -> Result<Value, String> {
        let zone = Ok((ZONE, Value::from(self.context.run.zone_name())));
        let calendar =
            self.context.calendar.clone().map(|it| Ok((CALENDAR, Value::from_dyn_object(it))));
        let values = names.iter().map(|name| Ok((*name, self.value(name, references)?)));
        Ok(Value::from_pairs(
            values.chain([zone]).chain(calendar).collect::<Result<Vec<_>, String>>()?,
        ))
    }

    fn value(&self, name: &str, references: &References) -> Result<Value, String> {
        let Context { run, job, attempt, jobs, vars, secrets, item, event, .. } = self.context;
        let zone = || time::zone(self.context.run.zone_name());
        Ok(match name {
            "ds" => zone()?.to_datetime(run.logical_date).date().to_string().into(),
            "ts" => time::show_instant(run.logical_date, &zone()?).into(),
            "params" => {
                let params = run.params.iter().map(|(name, value)| (name, from_json(value)));
                self.params.get_or_init(|| Value::from_pairs(params)).clone()
            }
            "item" => from_json(item.as_ref().ok_or(super::ITEM_ELSEWHERE)?),
            "event" => from_json(event.as_ref().ok_or(super::EVENT_ELSEWHERE)?),
            "vars" => {
                Value::from_pairs(references.vars.iter().filter_map(|it| vars.get_key_value(it)))
            }
            "artifacts" if self.context.artifacts.is_empty() => Err(super::ARTIFACTS_ELSEWHERE)?,
            "artifacts" => Value::from_pairs(&self.context.artifacts),
            "secrets" => Value::from_pairs(
                references
                    .secrets
                    .iter()
                    .filter_map(|name| Some((name, secrets.get(name)?.expose()))),
            ),
            "jobs" => Value::from_pairs(references.jobs.iter().filter_map(|name| {
                let job = jobs.get(name)?;
                let outputs = Value::from_object(Outputs(job.outputs.clone()));
                Some((
                    name,
                    Value::from_pairs([
                        ("state", job.state.as_str().into()),
                        ("outputs", outputs),
                        ("failure", Value::from(minijinja::value::Serde(&job.failure))),
                    ]),
                ))
            })),
            "run" => {
                let facts = [
                    ("id", Value::from(run.id)),
                    ("flow", Value::from(&run.flow)),
                    ("kind", Value::from(run.kind.as_str())),
                    ("project", Value::from(&run.project)),
                    ("version", Value::from(run.version)),
                    ("user", Value::from(run.user())),
                    ("uuid", Value::from(&run.uuid)),
                    ("given_params", Value::from_iter(run.given_params.iter().cloned())),
                    ("started", time::show_instant(self.context.run_started_at, &zone()?).into()),
                ];
                let workspace = self.context.workspace.iter().map(|it| ("workspace", it.into()));
                Value::from_pairs(facts.into_iter().chain(workspace))
            }
            "job" => {
                let started = self.context.started_at.unwrap_or(self.context.run_started_at);
                Value::from_pairs([
                    ("name", Value::from(job)),
                    ("attempt", Value::from(*attempt)),
                    ("started", time::show_instant(started, &zone()?).into()),
                ])
            }
            _ => Value::UNDEFINED,
        })
    }
}

pub(super) fn zone(state: &State) -> Result<TimeZone, String> {
    time::zone(state.lookup(ZONE).unwrap_or_default().as_str().unwrap_or_default())
}

pub(super) fn calendar(state: &State) -> Option<Arc<Calendar>> {
    state.lookup(CALENDAR)?.downcast_object()
}
