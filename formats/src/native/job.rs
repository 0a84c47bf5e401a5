//! One entry of a flow's `jobs`.

use std::rc::Rc;

use jiff::SignedDuration;
use millrace_flow::model::{End, MAX_ITEMS, RetryPolicy};
use millrace_flow::{Flow, Job, job_type, names};
use serde_json::Value;

use super::field::{Field, Fields};
use super::policy::{self, Defaults};
use super::references::{self, JobReference, Sight};
use super::{arguments, artifacts, control, keys};
use crate::Report;
use crate::catalog::{Catalog, JobType};

pub(super) const MAX_NAME_BYTES: usize = 256;
pub const WAIT_TIMEOUT: SignedDuration = SignedDuration::from_hours(24);
pub(super) const ON_FALSE: &[(&str, bool)] = &[("skip", false), ("cancel", true)];
pub(super) const ON_TIMEOUT: &[(&str, bool)] = &[("fail", false), ("skip", true)];

/// A job, with the places that checks across jobs report.
pub(super) struct Declared<'a> {
    pub job: Job,
    pub needs: Vec<(String, u32)>,
    pub references: Vec<JobReference<'a>>,
}

pub(super) struct Surroundings<'s, 'a, 't> {
    pub flow: &'s Flow,
    pub defaults: &'s Defaults<'a>,
    pub catalog: &'s mut Catalog<'t>,
}

pub(super) fn read<'a>(
    whole: Field<'a>,
    surroundings: &mut Surroundings<'_, 'a, '_>,
    report: &mut Report,
) -> Declared<'a> {
    let Surroundings { flow, defaults, catalog } = surroundings;
    let mut job = Job { name: whole.key.to_owned(), ..defaults.job.clone() };
    if whole.node.entries().is_none() {
        whole.must_be::<()>("a map such as `{ run: ./step.sh }`", report);
        return Declared { job, needs: Vec::new(), references: Vec::new() };
    }
    let errors_before = report.error_count();
    let fields = whole.fields(&keys::JOB, report);
    let keys_are_sound = report.error_count() == errors_before;
    if keys_are_sound && !fields.contains_key("run") && !fields.contains_key("type") {
        whole.error(report, format!("job `{}` needs `run` or `type`", job.name));
    }

    let job_type = read_type(&fields, &mut job, catalog, report);
    if job_type.as_ref().is_some_and(|job_type| job_type.manifest.waits) {
        (job.retry, job.timeout) = (RetryPolicy::default(), Some(WAIT_TIMEOUT));
    }
    policy::apply(&mut job, &fields, report);
    if let Some(field) = fields.get("on_timeout") {
        job.skip_on_timeout = field.choice(ON_TIMEOUT, report) == Some(true);
        if job.timeout.is_none() && job_type.is_some() {
            report.warning(field.file, field.line, "`on_timeout` does nothing with no `timeout`");
        }
    }

    let mut references = Vec::new();
    if let Some(&field) = fields.get("for_each") {
        job.for_each = Some(read_list(field, report));
        references.extend(references::in_templates(field, Sight::of_list(flow), report));
    }
    if let Some(field) = fields.get("max_parallel") {
        job.max_parallel = field.integer(1..=u32::MAX, report);
        if job.for_each.is_none() {
            field.error(
                report,
                "a job's `max_parallel` counts the items of its `for_each`, and it has none",
            );
        }
    }
    let sight = Sight::of_job(flow, &job);
    if let Some(&field) = fields.get("artifacts") {
        job.artifacts = artifacts::read(field, &job, job_type.as_deref(), report);
        references.extend(references::in_templates(field, sight, report));
    }
    let given = read_arguments(&fields, &mut job, job_type.as_deref(), report);
    for &field in given.values() {
        references.extend(references::in_templates(field, sight, report));
    }
    job.with = arguments::convert(whole, &given, &job, job_type.as_deref(), report);

    if let Some(control) = job.control {
        control::check(control, &mut job, whole, &fields, &given, report);
    } else {
        references.extend(match fields.get("run_as") {
            Some(&field) => references::in_templates(field, sight, report),
            None => defaults.user_references.clone(),
        });
        let own_env = fields.get("env").map(|field| field.entries(report)).unwrap_or_default();
        let mut env = defaults.env.clone();
        env.extend(policy::read_env(&own_env, sight, report));
        for (name, variable) in env {
            job.env.insert(name.to_owned(), variable.text.to_owned());
            references.extend(variable.references);
        }
    }
    read_ordering(job, references, &fields, flow, report)
}

/// The keys that say when a job or a group runs.
pub(super) fn read_ordering<'a>(
    mut job: Job,
    mut references: Vec<JobReference<'a>>,
    fields: &Fields<'a>,
    flow: &Flow,
    report: &mut Report,
) -> Declared<'a> {
    job.finally = fields.get("finally").and_then(|field| field.boolean(report)) == Some(true);
    job.ends_run = fields.get("ends_run").and_then(|field| field.word(End::ALL, report));
    job.cancel_when_false =
        fields.get("on_false").and_then(|it| it.choice(ON_FALSE, report)) == Some(true);
    if let Some(description) = fields.get("description") {
        description.spelling(report);
    }
    if let Some(&field) = fields.get("when")
        && let Some(condition) = field.text(report)
    {
        references.extend(references::in_condition(field, flow, report));
        job.when = Some(condition.to_owned());
    }

    let needs: Vec<_> = (fields.get("needs").into_iter().flat_map(|field| field.items()))
        .filter_map(|item| Some((item.spelling(report)?.to_owned(), item.line)))
        .collect();
    Declared { job, needs, references }
}

/// Only text that is one `{{ }}` keeps its type, so no other can give a list.
fn read_list(field: Field<'_>, report: &mut Report) -> Value {
    let is_lone = |text: &str| text.starts_with("{{") && text.ends_with("}}");
    match (field.node.items(), field.node.text().map(str::trim)) {
        (Some(items), _) if items.len() > MAX_ITEMS => {
            let count = items.len();
            field.error(report, format!("`for_each` may have {MAX_ITEMS} items, not {count}"));
            Value::Null
        }
        (Some(_), _) => arguments::json(field, report),
        (_, Some(text)) if is_lone(text) => text.into(),
        _ => field
            .must_be("a list, or one `{{ }}` in quotes that gives a list", report)
            .unwrap_or_default(),
    }
}

/// A job's name is a segment of URLs and a column of tables.
pub(super) fn check_name(job: Field<'_>, full_name: &str, report: &mut Report) {
    let name = job.key;
    let rule = if full_name.len() > MAX_NAME_BYTES {
        format!("use at most {MAX_NAME_BYTES} bytes")
    } else if name.contains(|c: char| c.is_control() || c == '/') {
        "leave out `/` and control characters".to_owned()
    } else if name.trim() != name {
        "leave out the blanks around it".to_owned()
    } else if matches!(name, "" | "." | "..") {
        "use a word".to_owned()
    } else {
        return;
    };
    job.error(report, format!("{name:?} is not a valid job name: {rule}"));
}

fn read_type(
    fields: &Fields<'_>,
    job: &mut Job,
    catalog: &mut Catalog<'_>,
    report: &mut Report,
) -> Option<Rc<JobType>> {
    let (field, name) = match (fields.get("type"), fields.get("run")) {
        (Some(field), _) => (field, field.text(report)?),
        (None, run) => (run?, "command"),
    };
    job.job_type = name.to_owned();
    if fields.contains_key("run") && name.split('@').next() != Some("command") {
        let message = format!(
            "`run` is short for `type: command`, so it cannot go with `type: {name}`; remove one \
             of them, and give a type its arguments under `with`"
        );
        field.error(report, message);
        return None;
    }
    job.control = job_type::control(name).map(|(control, _)| *control);
    catalog.resolve(name, field.file, field.line, report)
}

/// The fields that go to the job's type: `with` and `run`, less a connection.
fn read_arguments<'a>(
    fields: &Fields<'a>,
    job: &mut Job,
    job_type: Option<&JobType>,
    report: &mut Report,
) -> Fields<'a> {
    let mut given = fields.get("with").map(|field| field.entries(report)).unwrap_or_default();
    if let Some(&run) = fields.get("run")
        && given.insert("run", run).is_some()
    {
        run.error(report, "`run` is also given under `with`; keep one of them");
    }
    let type_takes_it =
        job_type.is_some_and(|t| t.manifest.schema["properties"].get("connection").is_some());
    if !type_takes_it && let Some(field) = given.shift_remove("connection") {
        let name = field.text(report).unwrap_or("unnamed");
        if references::is_template(name) {
            field.must_be::<()>("a connection's name and not a template", report);
        } else {
            field.accept(names::check("connection", name), report);
        }
        job.connection = Some(name.to_owned());
    }
    given
}
