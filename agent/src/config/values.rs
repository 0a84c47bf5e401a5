//! The kinds of value that the limits hold. Each checks itself, so a mistake has a line.

use std::time::Duration;

use millrace_flow::{names, time};
use millrace_formats::plugin::HostPattern;
use serde::Deserialize;
use toml::Value;

macro_rules! checked {
    ($name:ident($inner:ty) from $written:tt: $given:ty, $check:expr) => {
        #[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
        #[serde(try_from = $written)]
        pub struct $name(pub $inner);

        impl TryFrom<$given> for $name {
            type Error = String;

            fn try_from(given: $given) -> Result<Self, String> {
                $check(given).map(Self)
            }
        }

        impl From<$name> for $inner {
            fn from(checked: $name) -> Self {
                checked.0
            }
        }
    };
}

checked!(Time(Duration) from "Value": Value, duration);
checked!(Team(String) from "String": String, |name: String| names::check("team", &name).map(|()| name));
checked!(Host(String) from "String": String, |host: String| host.parse::<HostPattern>().map(|_| host));
checked!(Program(String) from "String": String, program);
checked!(Word(String) from "String": String, word);

fn duration(value: Value) -> Result<Duration, String> {
    let text = value.as_str().ok_or("write a duration in quotes with its unit, as in \"30s\"")?;
    let duration = time::parse_duration(text)?.unsigned_abs();
    if duration.is_zero() { Err("it must be longer than zero".into()) } else { Ok(duration) }
}

fn program(name: String) -> Result<String, String> {
    if name.is_empty() || (name.contains('/') && !name.starts_with('/')) {
        return Err(format!(
            "{name:?} would be whatever a project has there; give an absolute path, or a name on \
             the agent's PATH"
        ));
    }
    Ok(name)
}

/// A user, a principal or a variable.
fn word(text: String) -> Result<String, String> {
    let is_odd = |c: char| c.is_whitespace() || c.is_control();
    if text.is_empty() || text.starts_with('-') || text.contains(is_odd) {
        return Err(format!("{text:?} must be one word, and not start with `-`"));
    }
    Ok(text)
}
