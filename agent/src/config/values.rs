//! The kinds of value that a config file holds. Each checks itself, so a mistake has a line.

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

checked!(Bytes(u64) from "Value": Value, bytes);
checked!(Time(Duration) from "Value": Value, duration);
checked!(Slots(u32) from "i64": i64, |count| between_one_and(millrace_protocol::agent::MAX_SLOTS, count));
checked!(Percent(u8) from "i64": i64, |count| between_one_and(100, count));
checked!(Team(String) from "String": String, |name| named("team", name));
checked!(Label(String) from "String": String, label);
checked!(Host(String) from "String": String, |host: String| host.parse::<HostPattern>().map(|_| host));
checked!(Program(String) from "String": String, program);
checked!(Word(String) from "String": String, word);

fn bytes(value: Value) -> Result<u64, String> {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let parse = |text: &str| {
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let power = UNITS.iter().position(|known| known.eq_ignore_ascii_case(unit.trim()))?;
        digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
    };
    let size = value.as_str().and_then(parse).or((value.as_integer() == Some(0)).then_some(0));
    size.ok_or_else(|| "write a whole number of B, KiB, MiB, GiB or TiB, as in \"256MiB\"".into())
}

fn duration(value: Value) -> Result<Duration, String> {
    let text = value.as_str().ok_or("write a duration in quotes with its unit, as in \"30s\"")?;
    let duration = time::parse_duration(text)?.unsigned_abs();
    if duration.is_zero() { Err("it must be longer than zero".into()) } else { Ok(duration) }
}

fn between_one_and<T: TryFrom<i64> + Into<i64>>(most: T, count: i64) -> Result<T, String> {
    let most = most.into();
    let fitting = T::try_from(count).ok().filter(|_| (1..=most).contains(&count));
    fitting.ok_or_else(|| format!("it must be from 1 to {most}"))
}

fn named(what: &str, name: String) -> Result<String, String> {
    names::check(what, &name).map(|()| name)
}

fn label(label: String) -> Result<String, String> {
    named("label", label)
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
