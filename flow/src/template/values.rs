//! What a value costs, and how it reads as text, a number, a truth or JSON.

use std::borrow::Cow;

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};
use serde_json::Value as Json;

pub(super) const BYTES_PER_FUEL: usize = 64;
const MAX_DEPTH: usize = 64;

pub(super) fn invalid(message: impl Into<Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

pub(super) fn present(value: &Value) -> Result<&Value, Error> {
    if value.is_undefined() {
        let message =
            "a filter found nothing, as `first` does in an empty list; add `| default(...)`";
        return Err(Error::new(ErrorKind::UndefinedError, message));
    }
    Ok(value)
}

/// Pays for all that `value` holds. A lazy sequence is made a list, so that views cannot pile up.
pub(super) fn weigh(state: &State, value: &Value) -> Result<Value, Error> {
    charge(state, value, 0)?;
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => Ok(value.try_iter()?.collect()),
        _ => Ok(value.clone()),
    }
}

fn charge(state: &State, value: &Value, depth: usize) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        return Err(invalid(format!("lists and maps may be nested at most {MAX_DEPTH} deep")));
    }
    let bytes = value.as_str().map_or(0, str::len);
    state.consume_fuel((bytes / BYTES_PER_FUEL + depth.min(1)) as u64)?;
    if matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) {
        for item in value.try_iter()?.checked() {
            let item = item?;
            charge(state, &item, depth + 1)?;
            if value.kind() == ValueKind::Map {
                charge(state, &value.get_item(&item)?, depth + 1)?;
            }
        }
    }
    Ok(())
}

/// Text as it is, and anything else as JSON.
pub(super) fn text(state: &State, value: &Value) -> Result<String, Error> {
    charge(state, value, 0)?;
    match value.as_str() {
        Some(text) => Ok(text.to_owned()),
        None => Ok(to_json(value)?.to_string()),
    }
}

/// Outputs and variables are text, so `false` and `0` are false as text too.
pub(super) fn truth(value: &Value) -> Result<bool, Error> {
    Ok(match present(value)?.as_str().map(str::trim) {
        Some(text) => !["", "0", "false"].iter().any(|word| word.eq_ignore_ascii_case(text)),
        None => value.is_true(),
    })
}

pub(super) fn number_in(text: &str) -> Option<Value> {
    let text = text.trim();
    let fraction = || text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from);
    text.parse::<i128>().ok().map(Value::from).or_else(fraction)
}

/// `value` must have been weighed.
pub(super) fn to_json(value: &Value) -> Result<Json, Error> {
    match present(value)?.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(|item| to_json(&item)).collect()
        }
        ValueKind::Map => (value.try_iter()?)
            .map(|key| Ok((key.to_string(), to_json(&value.get_item(&key)?)?)))
            .collect(),
        _ => (serde_json::to_value(value).ok())
            .filter(|json| json.is_null() == value.is_none())
            .ok_or_else(|| invalid("this number is out of range")),
    }
}

pub(super) fn from_json(json: &Json) -> Value {
    Value::from(minijinja::value::Serde(json))
}
