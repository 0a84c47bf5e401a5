//! What an attempt's plugin and processes are given: rendered text, the connection and facts.

use std::sync::LazyLock;

use millrace_flow::context::Secret;
use millrace_flow::job_type::Manifest;
use millrace_flow::json::below;
use millrace_flow::render::{self, Mark, Rendered};
use millrace_flow::{template, urls};
use millrace_protocol::agent::{Assignment, Connection};
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;

use crate::mask::Masker;

/// Returns the job's settings with the masker for all its secrets, or a masked reason.
pub fn render(assignment: &Assignment, manifest: &Manifest) -> Result<(Rendered, Masker), String> {
    let Assignment { dialect, with, env, checked_params, connection, context, .. } = assignment;
    let credentials = connection.iter().flat_map(|connection| connection.credentials.values());
    let given = context.secrets.values().chain(credentials).map(Secret::expose);
    let mut rendered = render::render(*dialect, with, env, checked_params, context)
        .map_err(|error| Masker::new(given.clone()).text(&error.0))?;
    if let Some(connection) = connection {
        merge(&mut rendered, connection, &manifest.schema);
    }
    let mut passwords = passwords_in_urls(&rendered);
    let variables = context.vars.values().map(String::as_str);
    passwords.extend(given.clone().chain(variables).flat_map(|value| parts_of(value, 0)));
    let found = made_from_secrets(&rendered).chain(passwords.iter().map(String::as_str));
    let masker = Masker::new(given.chain(found));
    Ok((rendered, masker))
}

/// Each as it is written, and as a program that has read the URL would print it.
fn passwords_in_urls(rendered: &Rendered) -> Vec<String> {
    let passwords =
        template::texts(&rendered.with, &rendered.env).into_iter().flat_map(urls::passwords);
    let decoded = |password| percent_decode_str(password).decode_utf8_lossy().into_owned();
    passwords.flat_map(|password| [password.to_owned(), decoded(password)]).collect()
}

/// A secret or a variable may be a whole connection, as JSON or a URL, whose password a program prints alone.
fn parts_of(secret: &str, depth: usize) -> Vec<String> {
    const DEEPEST: usize = 4;
    const SHORTEST: usize = 4;
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
        let keys = "(api|private|secret|secret_access)_?key";
        Regex::new(&format!("(?i-u)(pass(word|wd|phrase)|secret|token|authorization|{keys})$"))
            .expect("the pattern is valid")
    });
    let fields = match (serde_json::from_str(secret), secret.split_once('?')) {
        _ if depth == DEEPEST => return Vec::new(),
        (Ok(Value::Object(map)), _) => Vec::from_iter(map.into_iter().map(|(name, value)| {
            (
                name,
                value.as_str().map_or_else(|| value.to_string(), str::to_owned),
                value.is_string(),
            )
        })),
        (_, Some((start, query))) if start.contains("://") => {
            let pairs = url::form_urlencoded::parse(query.as_bytes()).into_owned();
            pairs.map(|(name, text)| (name, text, true)).collect()
        }
        _ => return Vec::new(),
    };
    let mut parts = Vec::new();
    for (name, text, is_text) in fields {
        parts.extend(parts_of(&text, depth + 1));
        if is_text && text.trim().len() >= SHORTEST && HIDDEN.is_match(&name) {
            parts.push(text);
        }
    }
    parts
}

/// Such as a secret that a filter has encoded.
fn made_from_secrets(rendered: &Rendered) -> impl Iterator<Item = &str> {
    rendered.marks.iter().filter(|mark| mark.secret).filter_map(|mark| {
        let path = mark.pointer.strip_prefix('/')?;
        let (key, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        let value = rendered.with.get(&key.replace("~1", "/").replace("~0", "~"))?;
        value.pointer(rest)?.as_str()?.get(mark.range.clone())
    })
}

fn merge(rendered: &mut Rendered, connection: &Connection, schema: &Value) {
    let credentials = connection.credentials.iter();
    let credentials = credentials.map(|(key, secret)| (key, Value::from(secret.expose()), true));
    let defaults = connection.with.iter().map(|(key, value)| (key, value.clone(), false));
    for (key, value, secret) in credentials.chain(defaults) {
        if schema["properties"].get(key).is_none() || rendered.with.contains_key(key) {
            continue;
        }
        if let Some(text) = value.as_str() {
            rendered.marks.push(Mark {
                pointer: below("", key),
                range: 0..text.len(),
                name: format!("the connection's {key}"),
                unchecked: false,
                secret,
            });
        }
        rendered.with.insert(key.clone(), value);
    }
}

/// The variables that tell a process which job it is.
pub fn facts(assignment: &Assignment) -> impl Iterator<Item = (String, String)> {
    let context = &assignment.context;
    let facts = [
        ("MILLRACE_TEAM", context.run.team.clone()),
        ("MILLRACE_PROJECT", context.run.project.clone()),
        ("MILLRACE_FLOW", context.run.flow.clone()),
        ("MILLRACE_RUN_ID", context.run.id.to_string()),
        ("MILLRACE_JOB", context.job.clone()),
        ("MILLRACE_ATTEMPT", context.attempt.to_string()),
        ("MILLRACE_WORKSPACE", context.workspace.clone().unwrap_or_default()),
    ];
    facts.into_iter().map(|(name, value)| (name.into(), value))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_passwords_inside_a_secret_are_secrets_too() {
        for (secret, expected) in [
            (r#"{"login": "loader", "password": "hunter2", "token": null}"#, &["hunter2"][..]),
            (r#"{"extra": {"api_key": "k-123", "token_uri": "https://a"}}"#, &["k-123"]),
            (r#"{"extra": "{\"client_secret\": \"s-123\"}"}"#, &["s-123"]),
            ("aws://?region_name=north&aws_secret_access_key=a%2Fb%2Bc", &["a/b+c"]),
            ("http://host?__extra__=%7B%22token%22%3A%22t-123%22%7D", &["t-123"]),
            ("what?token=is this", &[]),
        ] {
            assert_eq!(parts_of(secret, 0), expected, "{secret}");
        }
    }

    #[test]
    fn a_connection_fills_only_keys_that_the_schema_has_and_the_job_lacks() {
        let connection = serde_json::from_value(json!({
            "with": {"url": "jdbc:{{ x }}", "queue": "default", "master": "yarn"},
            "credentials": {"password": "hunter2", "token": "unused"},
        }));
        let schema = json!({"properties": {"url": {}, "queue": {}, "password": {}}});
        let mut rendered = Rendered::default();
        rendered.with.insert("queue".into(), "etl".into());
        merge(&mut rendered, &connection.unwrap(), &schema);
        assert_eq!(made_from_secrets(&rendered).collect::<Vec<_>>(), ["hunter2"]);
        assert_eq!(
            Value::from(rendered.with),
            json!({"queue": "etl", "password": "hunter2", "url": "jdbc:{{ x }}"})
        );
    }
}
