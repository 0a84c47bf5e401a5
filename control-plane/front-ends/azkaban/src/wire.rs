//! How Azkaban writes JSON, times and HTML. Clients depend on the spelling.

use std::fmt::Write;

use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde_json::Value;

pub fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

pub fn json(value: &Value) -> Response {
    let mut text = String::new();
    write_json(&mut text, value, 0);
    let headers = [
        ("content-type", "application/json; charset=utf-8"),
        ("x-content-type-options", "nosniff"),
        ("cache-control", "no-store"),
    ];
    (headers, text).into_response()
}

/// As Jackson's pretty printer does: a blank before each colon, and a list on one line.
fn write_json(text: &mut String, value: &Value, depth: usize) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (position, (key, field)) in fields.iter().enumerate() {
                let (before, key) = (if position == 0 { '{' } else { ',' }, Value::from(&**key));
                _ = write!(text, "{before}\n{:indent$}{key} : ", "", indent = depth * 2 + 2);
                write_json(text, field, depth + 1);
            }
            _ = write!(text, "\n{:indent$}}}", "", indent = depth * 2);
        }
        Value::Array(items) => {
            text.push('[');
            for (position, item) in items.iter().enumerate() {
                text.push_str(if position == 0 { " " } else { ", " });
                write_json(text, item, depth);
            }
            text.push_str(" ]");
        }
        other => _ = write!(text, "{other}"),
    }
}

/// The fields of both objects.
pub fn merged(mut first: Value, second: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (first.as_object_mut(), second) {
        fields.extend(more);
    }
    first
}

pub fn millis(instant: Option<Timestamp>) -> i64 {
    instant.map_or(-1, Timestamp::as_millisecond)
}

/// For text between tags or in double quotes. Clients look for messages with a plain `'` in them.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// As [`escape`], leaving nothing but ASCII.
pub fn escape_to_ascii(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in escape(text).chars() {
        match character.is_ascii() {
            true => escaped.push(character),
            false => _ = write!(escaped, "&#{};", u32::from(character)),
        }
    }
    escaped
}
