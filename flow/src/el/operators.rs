//! Operators, with the conversions of JSP 2.0.

use std::cmp::Ordering;

use serde_json::Value;

use super::{Answer, float, text_of, truth, whole};

pub(super) fn apply(name: &str, arguments: &[Value]) -> Option<Answer> {
    Some(match (name, arguments) {
        ("text", [value]) => Ok(text_of(value).into()),
        ("truth", [value]) => truth(value).map(Value::from),
        ("empty", [value]) => Ok(is_empty(value).into()),
        // Not a subtraction, which would lose the sign of `-0.0`.
        ("-", [value]) => arithmetic("*", &(-1).into(), value),
        ("+" | "-" | "*" | "/" | "%", [left, right]) => arithmetic(name, left, right),
        ("==", [left, right]) => equal(left, right).map(Value::from),
        ("!=", [left, right]) => equal(left, right).map(|same| (!same).into()),
        ("<" | "<=" | ">" | ">=", [left, right]) => order(left, right).map(|order| {
            Value::from(order.is_some_and(|order| match order {
                Ordering::Less => name.starts_with('<'),
                Ordering::Equal => name.ends_with('='),
                Ordering::Greater => name.starts_with('>'),
            }))
        }),
        ("[]", [Value::Null, _]) => Ok(Value::Null),
        ("[]", [Value::Object(map), key]) => Ok(map.get(&text_of(key)).cloned().into()),
        ("[]", [_, key]) => Err(format!("only a map has a member such as `{}`", text_of(key))),
        _ => return None,
    })
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_object().is_some_and(|map| map.is_empty())
}

fn arithmetic(operator: &str, left: &Value, right: &Value) -> Answer {
    let is_float =
        |it: &Value| it.is_f64() || it.as_str().is_some_and(|text| text.contains(['.', 'e', 'E']));
    let result = if operator == "/" || is_float(left) || is_float(right) {
        let (left, right) = (float(left)?, float(right)?);
        let result = match operator {
            "+" => left + right,
            "-" => left - right,
            "*" => left * right,
            "/" => left / right,
            _ => left % right,
        };
        result.is_finite().then(|| result.into())
    } else {
        let (left, right) = (whole(left)?, whole(right)?);
        let result = match operator {
            "+" => left.checked_add(right),
            "-" => left.checked_sub(right),
            "*" => left.checked_mul(right),
            _ => left.checked_rem(right),
        };
        result.map(Value::from)
    };
    result.ok_or_else(|| format!("`{operator}` divides by zero, or its result is too large"))
}

fn equal(left: &Value, right: &Value) -> Result<bool, String> {
    let is_numeric = left.is_number() || right.is_number();
    if !is_numeric
        && !left.is_null()
        && !right.is_null()
        && (left.is_boolean() || right.is_boolean())
    {
        return Ok(truth(left)? == truth(right)?);
    }
    Ok(order(left, right)? == Some(Ordering::Equal))
}

/// Null is equal to itself, and has no place among other values.
fn order(left: &Value, right: &Value) -> Result<Option<Ordering>, String> {
    Ok(if left.is_null() || right.is_null() {
        (left == right).then_some(Ordering::Equal)
    } else if left.is_f64() || right.is_f64() {
        float(left)?.partial_cmp(&float(right)?)
    } else if left.is_number() || right.is_number() {
        Some(whole(left)?.cmp(&whole(right)?))
    } else {
        Some(text_of(left).encode_utf16().cmp(text_of(right).encode_utf16()))
    })
}
