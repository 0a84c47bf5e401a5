//! Functions of text, of properties and of a run's failures.

use regex::RegexBuilder;
use serde_json::Value;

use super::{Answer, text_of, texts};
use crate::Object;
use crate::java::url_encoded;
use crate::names::excerpt;
use crate::params::pattern_mistake;

/// As in Hadoop's `Configuration`.
const MOST_SUBSTITUTIONS: usize = 20;
const LONGEST: usize = 256 << 10;
const LARGEST_PATTERN: usize = 256 << 10;

pub(super) fn apply(name: &str, arguments: &[Value], work: &mut usize) -> Option<Answer> {
    let text = |at: usize| text_of(&arguments[at]);
    Some(Ok(match (name, arguments) {
        ("firstNotNull", [Value::Null, value] | [value, _]) => value.clone(),
        ("concat", [_, _]) => (text(0) + &text(1)).into(),
        ("trim", [_]) => text(0).trim().into(),
        ("replaceAll", [value, Value::Null, _]) => value.clone(),
        ("replaceAll", [_, _, _]) => return Some(replace_all(&text(0), &text(1), &text(2), work)),
        ("appendAll", [_, _, _]) => return Some(append_all(&text(0), &text(1), &text(2))),
        ("urlEncode", [_]) => url_encoded(&text(0)).replace("%20", "+").into(),
        ("toJsonStr", [map]) => map.to_string().into(),
        ("toPropertiesStr", [Value::Object(map)]) => String::from_iter(
            map.iter().map(|(key, it)| format!("{}={}\n", stored(key), stored(&text_of(it)))),
        )
        .into(),
        ("expand", [Value::Null, _]) => Value::Null,
        ("expand", [_, Value::Object(all)]) => {
            let lookup = |name: &str| all.get(name)?.as_str();
            return Some(expand(&text(0), lookup, work).map(Value::from));
        }
        ("merge", [Value::Object(under), Value::Object(over)]) => {
            Object::from_iter(under.clone().into_iter().chain(over.clone())).into()
        }
        ("switch", [cases, targets, default]) => {
            let chosen = texts(cases).iter().position(|case| case.trim() == "true");
            chosen.and_then(|at| targets.get(at)).unwrap_or(default).clone()
        }
        ("if path", [value, _, _]) if path_of(&text(1)) == path_of(&text(2)) => value.clone(),
        ("if path", [_, _, _]) => {
            return Some(Err(format!(
                "the path is now {}, but was {} when the project was read; deploy it with these \
                 properties",
                text(1),
                text(2)
            )));
        }
        ("lastErrorNode", [Value::Object(failures)]) => {
            let at = |failure: &Value| failure["at"].as_str()?.parse::<jiff::Timestamp>().ok();
            let failed = failures.iter().filter(|(_, failure)| !failure.is_null());
            failed.max_by_key(|(_, failure)| at(failure)).map(|(name, _)| &**name).into()
        }
        ("errorMessage", [failures, _]) => failures[text(1)]["reason"].clone(),
        ("errorCode", [failures, _]) => match &failures[text(1)] {
            Value::Null => Value::Null,
            failure if failure["exit_code"].is_null() => "ERROR".into(),
            failure => text_of(&failure["exit_code"]).into(),
        },
        ("externalId", [outputs]) => {
            let ids = ["application_id", "run"].into_iter().find_map(|key| outputs.get(key));
            ids.map(text_of).unwrap_or_default().into()
        }
        _ => return None,
    }))
}

/// A URI without its scheme, its authority, doubled slashes and a last slash.
pub fn path_of(uri: &str) -> String {
    let path = match uri.split_once("://") {
        Some((_, rest)) => rest.find('/').map_or("", |slash| &rest[slash..]),
        None => uri,
    };
    let names = Vec::from_iter(path.split('/').filter(|name| !matches!(*name, "" | ".")));
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, names.join("/"))
}

/// Fills in each `${name}` of a property's value. A name that is not set stays as it is.
pub fn expand<'a>(
    value: &str,
    lookup: impl Fn(&str) -> Option<&'a str>,
    work: &mut usize,
) -> Result<String, String> {
    let mut value = value.to_owned();
    for _ in 0..=MOST_SUBSTITUTIONS {
        let mut parts = value.split("${");
        let mut filled = parts.next().unwrap_or_default().to_owned();
        let mut has_changed = false;
        for part in parts {
            match part.split_once('}').and_then(|(name, rest)| Some((lookup(name)?, rest))) {
                Some((found, rest)) => {
                    filled.extend([found, rest]);
                    has_changed = true;
                }
                None => filled.extend(["${", part]),
            }
            within_limit(&filled)?;
        }
        *work += 8 * value.len();
        if !has_changed {
            return Ok(value);
        }
        value = filled;
    }
    Err(format!("it refers to itself, or through more than {MOST_SUBSTITUTIONS} properties"))
}

fn within_limit(text: &str) -> Result<(), String> {
    if text.len() > LONGEST { Err(format!("it grows past {} KiB", LONGEST >> 10)) } else { Ok(()) }
}

fn append_all(list: &str, ending: &str, delimiter: &str) -> Answer {
    if delimiter.is_empty() {
        return Ok(list.into());
    }
    let mut all = String::new();
    for (index, item) in list.split(delimiter).enumerate() {
        all.extend([if index > 0 { delimiter } else { "" }, item, ending]);
        within_limit(&all)?;
    }
    Ok(all.into())
}

fn replace_all(text: &str, pattern: &str, replacement: &str, work: &mut usize) -> Answer {
    // Each search may read the rest of the text with every part of the pattern.
    let search = text.len() * pattern.len();
    if search > 16 * LONGEST || pattern.len() > 4096 {
        return Err("replaceAll: the text and the pattern are too long".into());
    }
    *work += LARGEST_PATTERN;
    // Java's classes are ASCII, and Unicode's would not fit the size limit.
    let mut ascii = String::new();
    let mut characters = pattern.chars();
    while let Some(c) = characters.next() {
        match (c, (c == '\\').then(|| characters.next()).flatten()) {
            (_, Some('w')) => ascii += "[[:word:]]",
            (_, Some('W')) => ascii += "[[:^word:]]",
            (_, Some('d')) => ascii += "[0-9]",
            (_, Some('D')) => ascii += "[^0-9]",
            (_, Some(plain @ ('<' | '>'))) => ascii.push(plain),
            (c, next) => ascii.extend([c].into_iter().chain(next)),
        }
    }
    let regex = RegexBuilder::new(&ascii).size_limit(LARGEST_PATTERN).build().map_err(|error| {
        let cause = pattern_mistake(&error);
        format!("replaceAll cannot use the pattern `{}`: {cause}", excerpt(pattern))
    })?;
    let (mut replaced, mut done) = (String::new(), 0);
    for found in regex.captures_iter(text) {
        *work += search / 16 + replacement.len();
        if *work > 64 * LONGEST {
            return Err("replaceAll: there are too many matches".into());
        }
        let whole = found.get(0).map_or(0..0, |it| it.range());
        replaced += &text[done..whole.start];
        done = whole.end;
        let mut characters = replacement.chars();
        while let Some(c) = characters.next() {
            match c {
                '\\' => replaced.extend(characters.next()),
                '$' => {
                    let group = characters.next().and_then(|digit| digit.to_digit(10));
                    let group = (group.map(|it| it as usize).filter(|it| *it < found.len()))
                        .ok_or("replaceAll: a `$` names no group of the pattern")?;
                    replaced += found.get(group).map_or("", |it| it.as_str());
                }
                _ => replaced.push(c),
            }
            within_limit(&replaced)?;
        }
    }
    Ok((replaced + &text[done..]).into())
}

fn stored(text: &str) -> String {
    String::from_iter(text.chars().map(|c| match c {
        '\\' | '=' | ':' | '#' | '!' | ' ' => format!("\\{c}"),
        '\n' | '\r' | '\t' => c.escape_default().to_string(),
        _ => c.into(),
    }))
}
