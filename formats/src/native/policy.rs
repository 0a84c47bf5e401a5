//! The keys that a job may set itself or take from `defaults`.

use indexmap::IndexMap;
use jiff::SignedDuration;
use millrace_flow::model::{ExitMeaning, FailureEffect, Occasion, OnLost, RunAs};
use millrace_flow::trigger::Trigger;
use millrace_flow::{Flow, Job};

use super::field::{Field, Fields, merged};
use super::references::{self, JobReference, Sight};
use super::{alerts, keys};
use crate::Report;

const MOST_LABELS: usize = 32;
const MAX_RETRIES: u32 = 1_000_000;
pub(super) const ON_LOST: &[(&str, OnLost)] =
    &[("wait", OnLost::Wait), ("retry", OnLost::Retry), ("fail", OnLost::Fail)];
pub(super) const EXIT_MEANINGS: &[(&str, ExitMeaning)] =
    &[("skip", ExitMeaning::Skip), ("fatal", ExitMeaning::Fatal)];

/// What every job of a flow starts from.
pub(super) struct Defaults<'a> {
    pub job: Job,
    pub env: IndexMap<&'a str, Variable<'a>>,
    /// The jobs that its `run_as` refers to.
    pub user_references: Vec<JobReference<'a>>,
    /// Roughly the bytes that each job's copy takes.
    pub weight: usize,
}

#[derive(Clone)]
pub(super) struct Variable<'a> {
    pub text: &'a str,
    pub references: Vec<JobReference<'a>>,
}

impl<'a> Defaults<'a> {
    pub fn read(layers: [&Fields<'a>; 2], flow: &Flow, report: &mut Report) -> Self {
        let mut job = Job::default();
        let (mut envs, mut user) = (Vec::new(), None);
        for layer in layers {
            envs.extend(layer.get("env").copied());
            if let Some(&field) = layer.get("labels") {
                job.labels = labels(field, report);
            }
            if let Some(defaults) = layer.get("defaults") {
                let fields = defaults.fields(&keys::DEFAULTS, report);
                apply(&mut job, &fields, report);
                envs.extend(fields.get("env").copied());
                user = fields.get("run_as").copied().or(user);
            }
        }
        let env = merged(envs, report);
        let names = (job.notify.values().flatten())
            .chain(job.run_as.iter().map(|it| &it.user))
            .chain(&job.limits)
            .chain(&job.labels);
        let weight = (env.values().map(|field| field.key.len() + field.node.weight()))
            .chain(names.map(|name| size_of::<String>() + name.len()))
            .sum();
        let sight = Sight::of_flow(flow);
        let user_references = user.map(|field| references::in_templates(field, sight, report));
        let user_references = user_references.unwrap_or_default();
        Self { job, env: read_env(&env, sight, report), user_references, weight }
    }
}

/// Sets all of the shared keys but `env`.
pub(super) fn apply(job: &mut Job, fields: &Fields<'_>, report: &mut Report) {
    for (&key, &field) in fields {
        let unless_none = field.set().filter(|field| field.node.text() != Some("none"));
        match key {
            "pool" => job.pool = field.pool(report),
            "labels" => job.labels = labels(field, report),
            "run_as" => job.run_as = field.set().and_then(|field| run_as(field, report)),
            "trigger" => job.trigger = field.word(Trigger::ALL, report).unwrap_or_default(),
            "allow_failure" if field.node.text() == Some("handled") => {
                job.failure = FailureEffect::Handled
            }
            "allow_failure" => {
                let allowed = field.boolean(report) == Some(true);
                job.failure =
                    if allowed { FailureEffect::Allowed } else { FailureEffect::FailsRun };
            }
            "retries" => job.retry.retries = field.integer(0..=MAX_RETRIES, report).unwrap_or(0),
            "retry_delay" => job.retry.delay = field.duration(report).unwrap_or_default(),
            "retry_backoff" => {
                let factor = field.node.text().and_then(|text| text.parse::<f64>().ok());
                job.retry.backoff = factor
                    .filter(|factor| factor.is_finite() && *factor >= 1.0)
                    .or_else(|| field.must_be("a number of at least 1", report));
            }
            "max_retry_delay" => job.retry.max_delay = unless_none.and_then(|f| f.duration(report)),
            "timeout" => job.timeout = unless_none.and_then(|field| timeout(field, report)),
            "queue_timeout" => job.queue_timeout = unless_none.and_then(|f| timeout(f, report)),
            "limits" => job.limits = field.names("limit", report),
            "priority" => {
                job.priority = field.set().and_then(|f| f.integer(i32::MIN..=i32::MAX, report))
            }
            "depends_on_past" => job.depends_on_past = field.boolean(report) == Some(true),
            "deadline" => job.deadline = unless_none.and_then(|f| alerts::deadline(f, report)),
            "notify" => {
                job.notify = alerts::notify(field, report);
                if job.notify.contains_key(&Occasion::Missed) {
                    field.error(
                        report,
                        "`missed` is about schedules; move it to the flow's `notify`",
                    );
                }
            }
            "exit_codes" => apply_exit_codes(job, field, report),
            "on_lost" => job.on_lost = field.choice(ON_LOST, report).unwrap_or_default(),
            _ => {}
        }
    }
}

fn labels(field: Field<'_>, report: &mut Report) -> Vec<String> {
    let labels = field.names("label", report);
    if labels.len() > MOST_LABELS {
        field.error(report, format!("a job may ask for at most {MOST_LABELS} labels"));
    }
    labels
}

fn run_as(field: Field<'_>, report: &mut Report) -> Option<RunAs> {
    let (mut field, mut only_where_mapped) = (field, false);
    if field.node.entries().is_some() {
        let fields = field.fields(&keys::RUN_AS, report);
        only_where_mapped =
            fields.get("only_where_mapped").and_then(|it| it.boolean(report)) == Some(true);
        field = fields
            .get("user")
            .copied()
            .or_else(|| field.must_be("a user, or a map with `user`", report))?;
    }
    let user = field.spelling(report)?;
    if !references::is_template(user) && user.contains(char::is_whitespace) {
        return field.must_be("the name of one Unix user", report);
    }
    Some(RunAs { user: user.to_owned(), only_where_mapped })
}

fn timeout(field: Field<'_>, report: &mut Report) -> Option<SignedDuration> {
    let timeout = field.duration(report)?;
    if timeout.is_zero() {
        field.must_be("longer than zero, or `none`", report)
    } else {
        Some(timeout)
    }
}

fn apply_exit_codes(job: &mut Job, codes: Field<'_>, report: &mut Report) {
    for (code, field) in codes.entries(report) {
        match (code.parse(), field.choice(EXIT_MEANINGS, report)) {
            (Ok(code @ 1..=255), meaning) => job.exit_codes.extend(meaning.map(|m| (code, m))),
            _ => field.error(report, format!("`{code}` is not an exit code from 1 to 255")),
        }
    }
}

pub(super) fn read_env<'a>(
    fields: &Fields<'a>,
    sight: Sight<'_>,
    report: &mut Report,
) -> IndexMap<&'a str, Variable<'a>> {
    let mut env = IndexMap::new();
    for (&name, &field) in fields {
        check_variable_name(field, report);
        if let Some(text) = field.spelling(report) {
            env.insert(
                name,
                Variable { text, references: references::in_templates(field, sight, report) },
            );
        }
    }
    env
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(crate) fn check_variable_name(field: Field<'_>, report: &mut Report) {
    let name = field.key;
    if !is_variable_name(name) {
        let message = format!(
            "{name:?} is not a valid environment variable name: use ASCII letters, digits \
                 and `_`, and do not start with a digit"
        );
        field.error(report, message);
    }
}
