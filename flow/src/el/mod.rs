//! The values, operators and functions of Oozie's expression language.
//!
//! An application's `${...}` is compiled to a native template in which `a | el('NAME', b)` applies
//! one of them, so the scheduler and the agents need no second dialect.

mod datasets;
mod operators;
mod text;
mod times;
mod words;

use serde_json::Value;

pub use self::datasets::{MOST_INSTANCES, fill_uri};
pub use self::text::{expand, path_of};
pub use self::times::Time;
pub use self::words::link_name;
use crate::java;
use crate::names::excerpt;

type Answer = Result<Value, String>;

/// Applies a function. It adds to `work` the bytes that it handled besides its arguments and result.
pub(crate) fn apply(name: &str, arguments: &[Value], work: &mut usize) -> Answer {
    operators::apply(name, arguments)
        .or_else(|| text::apply(name, arguments, work))
        .or_else(|| times::apply(name, arguments))
        .or_else(|| datasets::apply(name, arguments, work))
        .or_else(|| words::apply(name, arguments))
        .unwrap_or_else(|| {
            Err(format!("`el` has no `{}` of {} values", excerpt(name), arguments.len()))
        })
}

/// As Java prints it.
fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => {
            java::double(number.as_f64().unwrap_or_default())
        }
        Value::Object(map) => {
            let pairs = map.iter().map(|(key, value)| format!("{key}={}", text_of(value)));
            format!("{{{}}}", Vec::from_iter(pairs).join(", "))
        }
        other => other.to_string(),
    }
}

fn float(value: &Value) -> Result<f64, String> {
    match value {
        Value::Null => Some(0.0),
        Value::String(text) if text.is_empty() => Some(0.0),
        Value::String(text) => text.trim().parse().ok().filter(|it: &f64| it.is_finite()),
        other => other.as_f64(),
    }
    .ok_or_else(|| format!("`{}` is not a number", excerpt(&text_of(value))))
}

fn whole(value: &Value) -> Result<i64, String> {
    match value {
        Value::String(text) if !text.is_empty() => {
            text.parse().map_err(|_| format!("`{}` is not a whole number", excerpt(text)))
        }
        other => other.as_i64().map_or_else(|| float(other).map(|number| number as i64), Ok),
    }
}

fn truth(value: &Value) -> Result<bool, String> {
    match value {
        Value::Null => Ok(false),
        Value::Bool(truth) => Ok(*truth),
        Value::String(text) => Ok(text.eq_ignore_ascii_case("true")),
        other => Err(format!("`{}` is neither true nor false", excerpt(&text_of(other)))),
    }
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().map(text_of).collect()
}
