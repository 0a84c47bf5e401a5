//! Lays out YAML as people do: what is short on one line, and quotes only where they are needed.

use millrace_flow::Object;
use serde_json::Value;

const WIDTH: usize = 100;
const INDENT: usize = 2;

pub fn document(map: &Object) -> String {
    let mut text = String::new();
    block_map(&mut text, map, 0, Holds::Keys);
    text
}

/// A job always has lines of its own, so that it is easy to find and to add to.
#[derive(Clone, Copy, PartialEq)]
enum Holds {
    /// Those of a flow or of a job.
    Keys,
    Jobs,
    Data,
}

fn block_map(text: &mut String, map: &Object, depth: usize, holds: Holds) {
    for (key, value) in map {
        let start = format!("{:depth$}{}:", "", scalar(key, false));
        let inner = match holds {
            Holds::Keys if key == "jobs" => Holds::Jobs,
            Holds::Jobs => Holds::Keys,
            _ => Holds::Data,
        };
        entry(text, &start, value, depth, inner);
    }
}

/// `start` is the indent, and a key or a dash.
fn entry(text: &mut String, start: &str, value: &Value, depth: usize, holds: Holds) {
    let inner = depth + INDENT;
    let line = format!("{start} {}\n", inline(value, false));
    let fits = holds == Holds::Data && line.chars().count() <= WIDTH && !has_lines(value);
    match value {
        Value::Object(map) if !fits && !map.is_empty() && start.ends_with('-') => {
            let mut lines = String::new();
            block_map(&mut lines, map, inner, holds);
            *text += &format!("{start} {}", &lines[inner..]);
        }
        Value::Object(map)
            if !map.is_empty() && !(fits && (is_flat(map) || start.ends_with('-'))) =>
        {
            *text += &format!("{start}\n");
            block_map(text, map, inner, holds);
        }
        Value::Array(items) if !fits && !items.is_empty() => {
            *text += &format!("{start}\n");
            let dash = format!("{:inner$}-", "");
            items.iter().for_each(|item| entry(text, &dash, item, inner, Holds::Data));
        }
        Value::String(lines) if suits_block(lines) => {
            *text += &format!("{start} |{}\n", if lines.ends_with('\n') { "" } else { "-" });
            for line in lines.lines() {
                let indent = if line.is_empty() { 0 } else { inner };
                *text += &format!("{:indent$}{line}\n", "");
            }
        }
        _ => *text += &line,
    }
}

fn is_flat(map: &Object) -> bool {
    !map.values().any(Value::is_object)
}

fn has_lines(value: &Value) -> bool {
    match value {
        Value::String(text) => suits_block(text),
        Value::Array(items) => items.iter().any(has_lines),
        Value::Object(map) => map.values().any(has_lines),
        _ => false,
    }
}

/// Blanks that an editor would trim, or that would be taken for the indent, need quotes.
fn suits_block(text: &str) -> bool {
    text.trim_end().contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| {
            !line.ends_with([' ', '\t']) && !line.contains(|c| c != '\t' && needs_escape(c))
        })
}

fn inline(value: &Value, in_brackets: bool) -> String {
    match value {
        Value::String(text) => scalar(text, in_brackets),
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|it| inline(it, true))).join(", "))
        }
        Value::Object(map) if !map.is_empty() => {
            let pair =
                |(key, it): (&String, _)| format!("{}: {}", scalar(key, true), inline(it, true));
            format!("{{ {} }}", Vec::from_iter(map.iter().map(pair)).join(", "))
        }
        other => other.to_string(),
    }
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn scalar(text: &str, in_brackets: bool) -> String {
    if is_plain(text, in_brackets) {
        return text.to_owned();
    }
    if text.contains(['"', '\\']) && !text.contains(|c| c == '\'' || needs_escape(c)) {
        return format!("'{text}'");
    }
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        '\t' => "\\t".to_owned(),
        _ if needs_escape(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

/// Whether any YAML reader takes it, without quotes, for this text.
fn is_plain(text: &str, in_brackets: bool) -> bool {
    const WORDS: [&str; 11] =
        ["true", "false", "yes", "no", "on", "off", "y", "n", "null", ".inf", ".nan"];
    let start = text.strip_prefix("--").or(text.strip_prefix('-')).unwrap_or(text);
    let has_other_type = text.parse::<f64>().is_ok()
        || text.chars().all(|c| c.is_ascii_digit() || "_:.+-TZ ".contains(c))
        || ["0x", "0o", "0b"].iter().any(|radix| start.starts_with(radix))
        || WORDS.iter().any(|word| word.eq_ignore_ascii_case(start));
    start.starts_with(|c: char| c.is_alphanumeric() || "./_$".contains(c))
        && !has_other_type
        && !text.starts_with("...")
        && !text.ends_with(|c: char| c.is_whitespace() || c == ':')
        && !text.ends_with(" -")
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(" *")
        && !text.contains(|c| needs_escape(c) || in_brackets && ",[]{}?".contains(c))
}
