//! Turns a job's `with` into JSON and checks it against the schema of the job's type.
//!
//! A scalar without quotes is a number only if it would be written the same way again, so `010`
//! and `1.10` stay text. Where the schema wants the other reading, it gets it.

use std::collections::HashMap;

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, ValidationError};
use millrace_flow::json::below;
use millrace_flow::{Job, Object};
use serde_json::{Number, Value};

use super::field::{Field, Fields};
use super::keys;
use super::references::is_template;
use crate::Report;
use crate::catalog::JobType;
use crate::yaml;

const MAX_BYTES: usize = 16 << 20;

pub(super) fn convert(
    whole: Field<'_>,
    given: &Fields<'_>,
    job: &Job,
    job_type: Option<&JobType>,
    report: &mut Report,
) -> Object {
    if given.values().map(|f| spelt_out(f.node, f.key.len())).sum::<usize>() > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        whole.error(report, format!("a job's arguments may take {limit} MiB; put data in a file"));
        return Object::new();
    }
    let errors_before = report.error_count();
    let is_command = job.job_type.split('@').next() == Some("command");
    let mut with = Value::Object(Object::new());
    for (&key, &field) in given {
        with[key] =
            if is_command && key == "run" { command(field, report) } else { json(field, report) };
    }
    if let Some(job_type) = job_type
        && report.error_count() == errors_before
        && !job_type.validator.is_valid(&with)
    {
        let check = Check { whole, places: Places::of(given), job, job_type };
        check.reread_scalars(&mut with);
        for mistake in job_type.validator.iter_errors(&with) {
            if !check.is_excused(&mistake) && !report.is_full() {
                check.explain(&mistake, report);
            }
        }
    }
    match with {
        Value::Object(with) => with,
        _ => Object::new(),
    }
}

/// The bytes of all values, each with the keys above it, as the schema's mistakes hold them.
fn spelt_out(node: &yaml::Node, above: usize) -> usize {
    let within = match &node.value {
        yaml::Value::Scalar(text, _) => text.len(),
        yaml::Value::List(items) => items.iter().map(|item| spelt_out(item, above + 1)).sum(),
        yaml::Value::Map(entries) => {
            entries.iter().map(|entry| spelt_out(&entry.value, above + 1 + entry.key.len())).sum()
        }
    };
    above + within
}

fn command(run: Field<'_>, report: &mut Report) -> Value {
    let command = match run.node.items() {
        Some([]) => run.must_be("a command, or a list that names a program", report),
        Some(_) => run.text_or_list(report),
        None => run.text(report).map(Value::from),
    };
    command.unwrap_or_default()
}

pub(super) fn json(field: Field<'_>, report: &mut Report) -> Value {
    match &field.node.value {
        yaml::Value::List(_) => field.items().map(|item| json(item, report)).collect(),
        yaml::Value::Map(_) => field
            .entries(report)
            .into_iter()
            .map(|(key, field)| (key, json(field, report)))
            .collect(),
        _ if field.node.is_null() => Value::Null,
        yaml::Value::Scalar(text, _) => {
            let typed = field.node.plain().and_then(typed);
            typed.filter(|value| value.to_string().eq(text)).unwrap_or_else(|| text.as_str().into())
        }
    }
}

fn typed(plain: &str) -> Option<Value> {
    match plain {
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        _ => (plain.parse::<i64>().ok().map(Value::from))
            .or_else(|| Number::from_f64(plain.parse().ok()?).map(Value::Number)),
    }
}

/// Each value's field, by its JSON pointer.
struct Places<'a>(HashMap<String, Field<'a>>);

impl<'a> Places<'a> {
    fn of(given: &Fields<'a>) -> Self {
        let mut places = Self(Default::default());
        given.values().for_each(|&field| places.add(below("", field.key), field));
        places
    }

    fn add(&mut self, pointer: String, field: Field<'a>) {
        for entry in field.node.entries().unwrap_or_default() {
            self.add(below(&pointer, &entry.key), field.child(entry));
        }
        if field.node.items().is_some() {
            for (index, item) in field.items().enumerate() {
                self.add(format!("{pointer}/{index}"), item);
            }
        }
        self.0.insert(pointer, field);
    }
}

/// The mistakes under each alternative of an `anyOf` or `oneOf` that none satisfied.
fn alternatives<'e>(mistake: &'e ValidationError<'_>) -> &'e [Vec<ValidationError<'static>>] {
    match mistake.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => context,
        _ => &[],
    }
}

struct Check<'a> {
    whole: Field<'a>,
    places: Places<'a>,
    job: &'a Job,
    job_type: &'a JobType,
}

impl Check<'_> {
    fn reread_scalars(&self, with: &mut Value) {
        let mut readings = Vec::new();
        for mistake in self.job_type.validator.iter_errors(with) {
            self.other_readings(&mistake, &mut readings);
        }
        for (pointer, reading) in readings {
            if let Some(value) = with.pointer_mut(&pointer) {
                *value = reading;
            }
        }
    }

    fn other_readings(&self, mistake: &ValidationError<'_>, readings: &mut Vec<(String, Value)>) {
        for inner in alternatives(mistake).iter().flatten() {
            self.other_readings(inner, readings);
        }
        let pointer = mistake.instance_path().as_str();
        let plain = self.places.0.get(pointer).and_then(|field| field.node.plain());
        let Some(plain) = plain.filter(|plain| !plain.is_empty()) else { return };
        let other = if mistake.instance().is_string() { typed(plain) } else { Some(plain.into()) };
        let fits = |other: &Value| match mistake.kind() {
            Kind::Type { kind } => {
                let wants = |one| match kind {
                    TypeKind::Single(wanted) => *wanted == one,
                    TypeKind::Multiple(wanted) => wanted.contains(one),
                };
                match other {
                    Value::String(_) => wants(JsonType::String),
                    Value::Bool(_) => wants(JsonType::Boolean),
                    _ => wants(JsonType::Number) || (other.is_i64() && wants(JsonType::Integer)),
                }
            }
            Kind::Enum { options } => options.as_array().is_some_and(|all| all.contains(other)),
            Kind::Constant { expected_value } => **expected_value == *other,
            _ => false,
        };
        readings.extend(other.filter(fits).map(|other| (pointer.to_owned(), other)));
    }

    /// What a template or a connection will give is not known until the job starts.
    fn is_excused(&self, mistake: &ValidationError<'_>) -> bool {
        match mistake.kind() {
            Kind::FalseSchema => false,
            Kind::Required { .. } => {
                self.job.connection.is_some() && mistake.instance_path().is_empty()
            }
            _ if mistake.instance().as_str().is_some_and(is_template) => true,
            _ => alternatives(mistake).iter().any(|all| all.iter().all(|m| self.is_excused(m))),
        }
    }

    fn explain(&self, mistake: &ValidationError<'_>, report: &mut Report) {
        let pointer = mistake.instance_path().as_str();
        let place = |pointer: &str| self.places.0.get(pointer).copied().unwrap_or(self.whole);
        let subject =
            format!("`with{}` of type `{}`", pointer.replace('/', "."), self.job.job_type);
        let object = mistake.schema_path().as_str().rsplit_once('/').map_or("", |(above, _)| above);
        let beside = |key| self.job_type.manifest.schema.pointer(&format!("{object}/{key}"));
        let (Kind::AdditionalProperties { unexpected }
        | Kind::UnevaluatedProperties { unexpected }) = mistake.kind()
        else {
            let meant = beside("description").and_then(Value::as_str);
            let meant = meant.map(|text| format!(". {text}")).unwrap_or_default();
            return place(pointer)
                .error(report, format!("{subject}: {}{meant}", describe(mistake)));
        };
        let known: Vec<&str> = (beside("properties").and_then(Value::as_object).into_iter())
            .flat_map(|properties| properties.keys().map(String::as_str))
            .collect();
        for key in unexpected {
            let mut hint = report.suggestion(key, known.iter().copied());
            if hint.is_empty() && pointer.is_empty() && keys::JOB.known().any(|own| own == key) {
                hint = "; it is a key of the job itself, so move it out of `with`".to_owned();
            } else if hint.is_empty() && !known.is_empty() {
                hint = format!(", which takes {}", known.join(", "));
            }
            place(&below(pointer, key))
                .error(report, format!("unknown key `{key}` in {subject}{hint}"));
        }
    }
}

fn describe(mistake: &ValidationError<'_>) -> String {
    let reasons: Vec<String> =
        alternatives(mistake).iter().filter_map(|all| all.first().map(describe)).collect();
    if !reasons.is_empty() {
        format!("it fits none of the allowed forms ({})", reasons.join("; "))
    } else if mistake.instance().is_object() || mistake.instance().is_array() {
        mistake.masked_with("the value").to_string()
    } else {
        mistake.to_string()
    }
}
