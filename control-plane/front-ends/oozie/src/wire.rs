//! How Oozie writes dates and properties.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use millrace_flow::Object;
use millrace_flow::json::as_text;
use serde_json::Value;

/// Such as `Tue, 02 Jan 2024 03:04:05 GMT`, or null.
pub fn date(at: impl Into<Option<Timestamp>>) -> Value {
    at.into().and_then(|at| DateTimePrinter::new().timestamp_to_rfc9110_string(&at).ok()).into()
}

pub fn configuration(properties: &Object) -> String {
    let escaped = |text: &str| {
        let text = text.replace(|c: char| c < ' ' && !c.is_ascii_whitespace(), "\u{fffd}");
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
    };
    let lines = String::from_iter(properties.iter().map(|(name, value)| {
        let (name, value) = (escaped(name), escaped(&as_text(value)));
        format!("  <property><name>{name}</name><value>{value}</value></property>\n")
    }));
    format!("<configuration>\n{lines}</configuration>")
}

/// As a Java properties file.
pub fn properties(all: &Object) -> String {
    let escaped = |text: &str| text.replace('\\', "\\\\").replace('\n', "\\n").replace('\r', "\\r");
    String::from_iter(all.iter().map(|(key, value)| {
        let key = escaped(key).replace(' ', "\\ ").replace('=', "\\=").replace(':', "\\:");
        format!("{key}={}\n", escaped(&as_text(value)))
    }))
}

/// What users wrote, XML too, which a browser must not take for a page of this server.
pub fn text(body: impl Into<axum::body::Body>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, body.into()).into_response()
}
