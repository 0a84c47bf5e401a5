//! A flow's parameters, and the values that one run gives them.

use indexmap::IndexSet;
use jiff::civil::Date;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::names::{excerpt, listing, suggestion};
use crate::{Flow, Object};

/// The most that a run's parameters may take as JSON.
const MAX_BYTES: usize = 256 * 1024;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Param {
    #[serde(rename = "type")]
    pub kind: ParamType,
    /// Without one the parameter is required.
    pub default: Option<Value>,
    pub description: Option<String>,
    /// A regular expression that the whole value must match.
    pub pattern: Option<String>,
    #[serde(rename = "enum")]
    pub choices: Option<Vec<Value>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParamType {
    #[default]
    String,
    Integer,
    Boolean,
    Date,
    List,
}

impl ParamType {
    fn convert(self, given: &Value) -> Result<Value, String> {
        let refuse = |wanted: &str| format!("`{}` is not {wanted}", shown(given));
        let text = scalar_text(given);
        let word = text.as_deref().unwrap_or_default().trim();
        match self {
            Self::String => text.map(Value::from).ok_or_else(|| refuse("text")),
            Self::Integer => {
                word.parse::<i64>().map(Value::from).map_err(|_| refuse("a 64-bit whole number"))
            }
            Self::Boolean => (word.to_lowercase().parse::<bool>().map(Value::from))
                .map_err(|_| refuse("a boolean: write `true` or `false`")),
            Self::Date => match word.parse::<Date>() {
                Ok(date) if date.year() > 0 && date.to_string() == word => Ok(word.into()),
                _ => Err(refuse("a date such as `2027-01-31`")),
            },
            Self::List if given.is_array() => Ok(given.clone()),
            Self::List if text.is_none() => Err(refuse("a list")),
            Self::List if word.is_empty() => Ok(Value::Array(Vec::new())),
            Self::List if word.starts_with('[') => serde_json::from_str(word).map_err(|error| {
                refuse(&format!("a list ({error}): write `[\"a\", \"b\"]` or `a,b`"))
            }),
            Self::List => Ok(word.split(',').map(str::trim).collect()),
        }
    }
}

impl Param {
    /// Converts a given value, which may be text from a command line, and checks it.
    pub fn accept(&self, given: &Value) -> Result<Value, String> {
        let value = self.kind.convert(given)?;
        if holds_nul(&value) {
            return Err("a value may not hold a NUL character".to_owned());
        }
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        if let Some(pattern) = &self.pattern {
            let whole = whole_match(pattern)?;
            let fits = |item: &&Value| scalar_text(item).is_some_and(|text| whole.is_match(&text));
            if let Some(item) = items.iter().find(|item| !fits(item)) {
                return Err(format!("`{}` does not match `{}`", shown(item), excerpt(pattern)));
            }
        }
        if let Some(choices) = &self.choices {
            // As text, since the items of `1,2` are text and those of `enum: [1, 2]` are not.
            let choices: IndexSet<String> = choices.iter().filter_map(scalar_text).collect();
            let fits =
                |item: &&Value| scalar_text(item).is_some_and(|text| choices.contains(&text));
            if let Some(item) = items.iter().find(|item| !fits(item)) {
                let choices = listing(choices.iter().map(String::as_str));
                return Err(format!("`{}` is not one of: {choices}", shown(item)));
            }
        }
        Ok(value)
    }

    pub fn is_checked(&self) -> bool {
        self.pattern.is_some() || self.choices.is_some()
    }
}

/// The run's parameters: `given` converted and checked, plus defaults. Reports every mistake.
pub fn resolve(flow: &Flow, given: &Object) -> Result<Object, Vec<String>> {
    check_size(given)?;
    let declared = flow.params.iter().map(|(name, param)| {
        let value = given.get(name).or(param.default.as_ref());
        let missing = || "it has no default, so give it a value".to_owned();
        (name, value.ok_or_else(missing).and_then(|value| param.accept(value)))
    });
    let undeclared = (given.iter().filter(|(name, _)| !flow.params.contains_key(*name)))
        .map(|(name, value)| (name, accept_undeclared(flow, name, value)));
    let (mut resolved, mut mistakes) = (Object::new(), Vec::new());
    for (name, outcome) in declared.chain(undeclared) {
        match outcome {
            Ok(value) => drop(resolved.insert(name.clone(), value)),
            Err(cause) => mistakes.push(format!("parameter `{}`: {cause}", excerpt(name))),
        }
    }
    if let Some(name) = &flow.max_parallel_param
        && resolved.get(name).is_some_and(|value| count(value).is_none())
    {
        mistakes.push(format!("parameter `{name}`: it must be a whole number above 0"));
    }
    check_size(&resolved)?;
    if mistakes.is_empty() { Ok(resolved) } else { Err(mistakes) }
}

/// How many jobs of a run with these parameters may have a slot at once.
pub fn max_parallel(flow: &Flow, params: &Object) -> Option<u32> {
    let given = flow.max_parallel_param.as_ref().and_then(|name| count(params.get(name)?));
    given.or(flow.max_parallel)
}

fn count(value: &Value) -> Option<u32> {
    value.as_str()?.trim().parse().ok().filter(|&count| count > 0)
}

fn accept_undeclared(flow: &Flow, name: &str, value: &Value) -> Result<Value, String> {
    if !flow.open_params {
        let known = || flow.params.keys().map(String::as_str);
        let advice = match suggestion(name, known()) {
            _ if flow.params.is_empty() => "; it takes none".to_owned(),
            none if none.is_empty() => format!("; it takes: {}", listing(known())),
            found => found,
        };
        Err(format!("the flow has no such parameter{advice}"))
    } else if name.is_empty() || name.contains('\0') {
        Err("a name may not be empty or hold a NUL character".to_owned())
    } else {
        Param::default().accept(value)
    }
}

fn check_size(params: &Object) -> Result<(), Vec<String>> {
    let bytes = serde_json::to_vec(params).map_or(usize::MAX, |json| json.len());
    if bytes <= MAX_BYTES {
        return Ok(());
    }
    Err(vec![format!(
        "the parameters take {bytes} bytes and the limit is {} KiB; pass the path of a file instead",
        MAX_BYTES / 1024
    )])
}

fn whole_match(pattern: &str) -> Result<Regex, String> {
    // Alone first, so that a stray `)` cannot close the group that anchors it.
    Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z"))).map_err(|error| {
        let cause = pattern_mistake(&error);
        format!("`{}` is not a valid pattern: {cause}", excerpt(pattern))
    })
}

/// What is wrong with a pattern, without the drawing of it that comes first.
pub fn pattern_mistake(error: &regex::Error) -> String {
    let error = error.to_string();
    error.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

fn shown(value: &Value) -> String {
    excerpt(&scalar_text(value).unwrap_or_else(|| value.to_string()))
}

fn holds_nul(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\0'),
        Value::Array(items) => items.iter().any(holds_nul),
        Value::Object(map) => map.iter().any(|(key, item)| key.contains('\0') || holds_nul(item)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}
