//! The filters and tests that templates and conditions may use.

use std::sync::LazyLock;

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, State, UndefinedBehavior, Value};

use super::values::{self, invalid};
use super::{CONDITION_FUEL, JOB_FUEL, dates, operators, output};
use crate::names::{excerpt, suggestion};

/// Each takes time in proportion to its input.
const CHEAP_FILTERS: &[&str] = &[
    "abs",
    "add",
    "bool",
    "count",
    "d",
    "date",
    "default",
    "el",
    "end_of",
    "first",
    "float",
    "from_json",
    "int",
    "join",
    "last",
    "length",
    "lines",
    "lower",
    "max",
    "min",
    "round",
    "split",
    "start_of",
    "string",
    "sum",
    "tick",
    "to_json",
    "tojson",
    "trim",
    "upper",
];
const TEMPLATE_FILTERS: &[&str] = &[
    "batch",
    "capitalize",
    "dictsort",
    "e",
    "escape",
    "format",
    "indent",
    "items",
    "list",
    "map",
    "reject",
    "rejectattr",
    "replace",
    "reverse",
    "select",
    "selectattr",
    "sort",
    "title",
    "unique",
    "urlencode",
    "zip",
];
/// For conditions compiled from other formats.
const IMPORT_FILTERS: &[&str] = &["any_in", "loosely", "property"];

pub(super) const TESTS: [&str; 26] = [
    "defined",
    "undefined",
    "none",
    "true",
    "false",
    "boolean",
    "number",
    "integer",
    "float",
    "string",
    "sequence",
    "mapping",
    "odd",
    "even",
    "divisibleby",
    "startingwith",
    "endingwith",
    "lower",
    "upper",
    "in",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
];

pub(super) static TEMPLATES: LazyLock<Language> =
    LazyLock::new(|| Language::new(JOB_FUEL, TEMPLATE_FILTERS));

pub(super) static CONDITIONS: LazyLock<Language> = LazyLock::new(|| {
    let mut language = Language::new(CONDITION_FUEL, IMPORT_FILTERS);
    crate::properties::add_filters(&mut language.environment);
    language
});

pub(super) struct Language {
    pub(super) environment: Environment<'static>,
    filters: Vec<&'static str>,
}

impl Language {
    fn new(fuel: u64, extra_filters: &[&'static str]) -> Self {
        let mut environment = Environment::new();
        environment.set_debug(false);
        environment.set_fuel(Some(fuel));
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        operators::register(&mut environment);
        environment.add_filter(output::PRINT, output::print);
        environment.add_filter("add", dates::add);
        environment.add_filter("start_of", dates::start_of);
        environment.add_filter("end_of", dates::end_of);
        environment.add_filter("date", dates::format);
        environment.add_filter("tick", dates::tick);
        environment.add_filter("bool", values::truth);
        environment.add_filter("string", values::text);
        environment.add_filter("int", int);
        environment.add_filter("float", float);
        environment.add_filter("from_json", from_json);
        environment.add_filter("to_json", to_json);
        environment.add_filter("tojson", to_json);
        environment.add_filter("join", join);
        environment.add_filter("split", split);
        environment.add_filter("lines", lines);
        environment.add_filter("trim", trim);
        environment.add_filter("format", format);
        environment.add_filter("el", el);
        Self { environment, filters: [CHEAP_FILTERS, extra_filters].concat() }
    }

    pub(super) fn check_filter(&self, name: &str) -> Result<(), String> {
        match name {
            _ if self.filters.contains(&name) => Ok(()),
            "raw" => Err("`raw` must be the last filter of a `{{ }}`, with no arguments, \
                          outside `when` and outside `set` and `filter` blocks"
                .to_owned()),
            "quote" | "shell_quote" | "safe" => Err(format!(
                "there is no `{name}` filter: values stay literal unless they end in `| raw`"
            )),
            _ if TEMPLATE_FILTERS.contains(&name) => {
                Err(format!("`when` cannot use `{name}`; let an earlier job compute an output"))
            }
            _ => Err(format!(
                "unknown filter `{}`{}",
                excerpt(name),
                suggestion(name, self.filters.iter().copied())
            )),
        }
    }
}

fn as_number(value: &Value) -> Option<Value> {
    value.as_str().map_or_else(|| value.is_number().then(|| value.clone()), values::number_in)
}

fn not_a_number(value: &Value) -> Error {
    invalid(format!("`{}` is not a number", excerpt(&value.to_string())))
}

/// Unlike Jinja's, it does not turn text that is no number into 0.
fn int(value: &Value, fallback: Option<Value>) -> Result<Value, Error> {
    let whole = match as_number(values::present(value)?) {
        Some(number) if number.is_integer() => Some(number),
        Some(number) => {
            (f64::try_from(number).ok().filter(|number| number.abs() < i64::MAX as f64))
                .map(|number| Value::from(number as i64))
        }
        None => (value.kind() == ValueKind::Bool).then(|| u8::from(value.is_true()).into()),
    };
    whole.or(fallback).ok_or_else(|| not_a_number(value))
}

fn float(value: &Value, fallback: Option<f64>) -> Result<f64, Error> {
    let number = as_number(values::present(value)?).and_then(|number| f64::try_from(number).ok());
    number.or(fallback).ok_or_else(|| not_a_number(value))
}

fn from_json(state: &State, value: &Value) -> Result<Value, Error> {
    // A list parameter, or the output of a plugin, is already structured.
    let Some(text) = values::present(value)?.as_str() else { return Ok(value.clone()) };
    state.consume_fuel(text.len() as u64 / 2)?;
    match serde_json::from_str(text) {
        Ok(json) => Ok(values::from_json(&json)),
        Err(error) => Err(invalid(format!("`{}` is not JSON: {error}", excerpt(text)))),
    }
}

fn el(state: &State, value: &Value, name: &str, others: Rest<Value>) -> Result<Value, Error> {
    let arguments = [value].into_iter().chain(others.iter()).map(values::to_json);
    let mut work = 0;
    let answer = crate::el::apply(name, &arguments.collect::<Result<Vec<_>, _>>()?, &mut work);
    state.consume_fuel((work / values::BYTES_PER_FUEL) as u64)?;
    answer.map(|json| values::from_json(&json)).map_err(invalid)
}

fn to_json(value: &Value) -> Result<String, Error> {
    Ok(values::to_json(value)?.to_string())
}

fn join(state: &State, items: &Value, separator: Option<&str>) -> Result<String, Error> {
    if items.as_str().is_some() {
        return Err(invalid(
            "`join` needs a list, and this is text; use `| from_json` or `| split(',')`",
        ));
    }
    let separator = Value::from(separator.unwrap_or_default());
    let mut joined = String::new();
    for (index, item) in values::present(items)?.try_iter()?.enumerate() {
        if index > 0 {
            joined += &values::text(state, &separator)?;
        }
        joined += &values::text(state, &item)?;
    }
    Ok(joined)
}

fn split(
    state: &State,
    text: &str,
    separator: Option<&str>,
    most: Option<usize>,
) -> Result<Value, Error> {
    match (separator, most) {
        (Some(separator), Some(most)) => {
            pieces(state, text.splitn(most.saturating_add(1), separator))
        }
        (Some(separator), None) => pieces(state, text.split(separator)),
        (None, None) => pieces(state, text.split_whitespace()),
        (None, Some(_)) => Err(invalid("`split` takes a count only after a separator")),
    }
}

fn lines(state: &State, text: &str) -> Result<Value, Error> {
    pieces(state, text.lines())
}

/// Pays for each piece as it is made.
fn pieces<'a>(state: &State, pieces: impl Iterator<Item = &'a str>) -> Result<Value, Error> {
    pieces.map(|piece| state.consume_fuel(1).map(|()| piece)).collect()
}

fn trim(text: &str, characters: Option<&str>) -> Result<String, Error> {
    match characters {
        None => Ok(text.trim().to_owned()),
        Some(set) if set.len() <= 64 => Ok(text.trim_matches(|c| set.contains(c)).to_owned()),
        Some(_) => Err(invalid("`trim` takes at most 64 bytes of characters")),
    }
}

fn format(
    state: &mut State,
    layout: &Value,
    arguments: Rest<ValueOrKwargs>,
) -> Result<Value, Error> {
    // A named field can repeat one large value, and minijinja charges only for the result.
    if layout.as_str().is_some_and(|layout| layout.contains("%(")) {
        return Err(invalid("`format` takes its values in order, with no `%(name)s`"));
    }
    minijinja::filters::format(state, layout, arguments)
}
