//! A manifest in words.

use millrace_flow::job_type::Capabilities;
use millrace_flow::json::as_text;
use serde_json::Value;

use crate::output::{Entry, Table, inert};

pub fn capabilities(asked: &Capabilities) -> String {
    let listed = |action: &str, names: &[String], any: &str| match names {
        [] => None,
        _ if names.iter().any(|name| name == "*") => Some(format!("{action} {any}")),
        _ => Some(format!("{action} {}", names.join(", "))),
    };
    let lines = [
        listed("run", &asked.programs, "any program, and shell scripts"),
        asked.files.then(|| "read and write the run's workspace".into()),
        listed("send HTTP requests to", &asked.hosts, "any host"),
        (!asked.secrets.is_empty())
            .then(|| format!("read the secrets {}", asked.secrets.join(", "))),
    ];
    let lines: String = lines.iter().flatten().map(|line| format!("\n  {}", inert(line))).collect();
    match lines.is_empty() {
        true => "It asks for no programs, files, hosts or secrets.".into(),
        false => format!("It may:{lines}"),
    }
}

/// The keys of `with`, as far as the schema lists them.
pub fn parameters(schema: &Value) -> String {
    let Some(properties) = schema["properties"].as_object().filter(|all| !all.is_empty()) else {
        return "It names no parameters.".into();
    };
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let rows = properties.iter().map(|(name, property)| {
        let default = match &property["default"] {
            _ if required.iter().any(|key| key == name) => "required".into(),
            Value::Null => String::new(),
            default => default.to_string(),
        };
        [
            Entry::of(name),
            Entry::of(kind(property)),
            Entry::of(default),
            Entry::maybe(property["description"].as_str()),
        ]
    });
    let table = Table::new(["PARAMETER", "TYPE", "DEFAULT", "DESCRIPTION"], rows);
    table.to_string().trim_end().into()
}

fn kind(property: &Value) -> String {
    match property.get("enum").or(property.get("type")) {
        Some(Value::Array(choices)) => choices.iter().map(as_text).collect::<Vec<_>>().join("|"),
        other => other.map(as_text).unwrap_or_default(),
    }
}
