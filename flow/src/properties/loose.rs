//! Filters for a `when` that was compiled from an Azkaban condition, which is JavaScript.

use std::cmp::Ordering;

use minijinja::{Environment, Error, State, Value};

use super::operand::satisfies;
use crate::json::as_text;

pub(crate) fn add_filters(environment: &mut Environment<'_>) {
    environment.add_filter("property", property);
    environment.add_filter("loosely", loosely);
    environment.add_filter("any_in", any_in);
}

/// `items | any_in(wanted)`, which names a wide join's jobs once however many states count.
fn any_in(state: &State, items: Vec<Value>, wanted: Vec<Value>) -> Result<bool, Error> {
    state.consume_fuel((items.len() * wanted.len() / 8) as u64)?;
    Ok(items.iter().any(|item| wanted.contains(item)))
}

/// `outputs | property('key')`: the output as text, and `null` if there is none.
fn property(outputs: &Value, key: &str) -> String {
    let value = outputs.get_attr(key).ok().and_then(|value| serde_json::to_value(value).ok());
    as_text(&value.unwrap_or_default())
}

/// `left | loosely('==', right)`: two texts compare as text, and anything else as numbers.
fn loosely(left: &Value, operator: &str, right: &Value) -> bool {
    let order: Option<Ordering> = match (left.as_str(), right.as_str()) {
        (Some(left), Some(right)) => Some(left.encode_utf16().cmp(right.encode_utf16())),
        _ => number(left).zip(number(right)).and_then(|(left, right)| left.partial_cmp(&right)),
    };
    satisfies(order, operator)
}

fn number(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str().map(str::trim) else {
        return f64::try_from(value.clone()).ok().or(Some(u8::from(value.is_true()).into()));
    };
    if let Some(digits) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        return u64::from_str_radix(digits, 16).ok().map(|number| number as f64);
    }
    match text.trim_start_matches(['+', '-']) {
        _ if text.is_empty() => Some(0.0),
        // Rust also reads `inf` and `nan`.
        word if word != "Infinity" && word.starts_with(char::is_alphabetic) => None,
        _ => text.parse().ok(),
    }
}
