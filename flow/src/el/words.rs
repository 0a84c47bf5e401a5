//! How actions cut text into a program's arguments.

use serde_json::Value;

use super::{Answer, text_of, texts};
use crate::Object;
use crate::names::excerpt;

/// The `spark` type has a key for each, and must know what they say.
const SPARK_KEYS: [&str; 3] = ["--master", "--deploy-mode", "--properties-file"];

pub(super) fn apply(name: &str, arguments: &[Value]) -> Option<Answer> {
    let (first, rest) = arguments.split_first()?;
    Some(match (name, rest) {
        ("words", []) => Ok(cut(&text_of(first), |_| true).iter().map(|it| unquoted(it)).collect()),
        ("addresses", []) => {
            Ok(text_of(first).split(',').map(str::trim).filter(|it| !it.is_empty()).collect())
        }
        ("link name", []) => Ok(link_name(&text_of(first)).into()),
        ("quote", []) => Ok(format!("'{}'", text_of(first).replace('\'', r"'\''")).into()),
        ("sqoop", [settings]) => {
            let words = texts(first);
            let mut words = words.into_iter().skip_while(|word| word.eq_ignore_ascii_case("sqoop"));
            // Hadoop's options must come straight after the tool's name.
            let start = ["sqoop".to_owned()].into_iter().chain(words.next());
            Ok(start.chain(texts(settings)).chain(words).collect())
        }
        ("spark", [part, base]) => spark(&text_of(first), &text_of(part), base),
        _ => return None,
    })
}

/// What a `<file>`, which is `PATH` or `PATH#NAME`, is called in the working folder.
pub fn link_name(file: &str) -> &str {
    file.rsplit(['/', '#']).next().unwrap_or(file)
}

/// Cuts at blanks that are outside double quotes, and before text that `starts_part`.
fn cut(text: &str, starts_part: impl Fn(&str) -> bool) -> Vec<&str> {
    let (mut parts, mut start, mut is_quoted) = (Vec::new(), 0, false);
    for (at, c) in text.char_indices() {
        is_quoted ^= c == '"';
        if c.is_ascii_whitespace() && !is_quoted && starts_part(&text[at + 1..]) {
            parts.push(text[start..at].trim());
            start = at;
        }
    }
    parts.push(text[start..].trim());
    parts.retain(|part| !part.is_empty());
    parts
}

/// Without the double quotes around the whole, or around what follows the first `=`.
fn unquoted(text: &str) -> String {
    let inside = |text: &str| {
        let inner = text.strip_prefix('"')?.strip_suffix('"')?;
        (!inner.contains('"')).then(|| inner.to_owned())
    };
    let of_value =
        || text.split_once('=').and_then(|(key, it)| Some(format!("{key}={}", inside(it)?)));
    inside(text).or_else(of_value).unwrap_or_else(|| text.into())
}

fn spark_options(text: &str) -> Result<Vec<(&str, Option<String>)>, String> {
    let is_option = |text: &str| {
        text.strip_prefix("--").is_some_and(|it| it.starts_with(|c: char| c.is_ascii_alphabetic()))
    };
    let mut options = Vec::new();
    for part in cut(text, is_option) {
        if !is_option(part) {
            return Err(format!("`spark-opts` must start with an option, not `{}`", excerpt(part)));
        }
        options.push(match part.split_once(|c: char| c == '=' || c.is_whitespace()) {
            Some((name, value)) => (name, Some(unquoted(value.trim()))),
            None => (part, None),
        });
    }
    Ok(options)
}

/// One key of the `spark` type. `base` is what the action's other elements say of it.
fn spark(text: &str, part: &str, base: &Value) -> Answer {
    let options = spark_options(text)?;
    let values = |name: &'static str| {
        options.iter().filter(move |it| it.0 == name).filter_map(|it| it.1.clone())
    };
    let given = |name, base: &Value| values(name).next_back().or(base.as_str().map(Into::into));
    let master = given("--master", &base["master"]).filter(|it| !it.is_empty());
    let legacy_mode = master.as_deref().and_then(|master| master.strip_prefix("yarn-"));
    Ok(match part {
        "master" => legacy_mode.map(|_| "yarn".to_owned()).or(master).into(),
        "deploy_mode" => {
            let mode = given("--deploy-mode", &base["mode"]).filter(|it| !it.is_empty());
            mode.or(legacy_mode.map(Into::into)).into()
        }
        "properties_file" => values("--properties-file").next_back().into(),
        "conf" => {
            let mut conf: Object = base.as_object().cloned().unwrap_or_default();
            for pair in values("--conf") {
                let (key, value) = (pair.split_once('='))
                    .ok_or_else(|| format!("`--conf {}` has no `=`", excerpt(&pair)))?;
                conf.insert(key.into(), value.into());
            }
            conf.into()
        }
        _ => {
            // Of a repeated option Spark takes the last, so lists are joined.
            let mut lists: Object = base.as_object().cloned().unwrap_or_default();
            let mut words = Vec::new();
            for (name, value) in options {
                match (lists.get_mut(name), value) {
                    (Some(list), Some(more)) => *list = format!("{},{more}", text_of(list)).into(),
                    _ if name == "--conf" || SPARK_KEYS.contains(&name) => {}
                    (_, value) => words.extend([name.to_owned()].into_iter().chain(value)),
                }
            }
            let lists = lists.into_iter().flat_map(|(name, list)| [name, text_of(&list)]);
            lists.chain(words).collect()
        }
    })
}
