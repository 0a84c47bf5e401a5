//! The native dialect: `{{ }}` templates and `when` expressions.
//!
//! minijinja parses and runs them. In between, `compile` checks every name and rewrites the syntax
//! tree so that lookups, comparisons and printing go through the functions in `operators` and
//! `output`. That is what marks each printed value, and makes every cost count against the fuel.

mod compile;
mod dates;
mod expression;
mod filters;
mod operators;
mod output;
mod path;
mod program;
mod scope;
mod syntax;
mod values;

use std::collections::BTreeMap;

use serde_json::Value;

use self::program::Program;
use self::scope::Scope;
use crate::Object;
use crate::context::Context;
use crate::json::below;
use crate::names::excerpt;
use crate::render::{Mark, References, RenderError, Rendered};

/// For all the templates of one job. A unit pays for one step or about 64 bytes.
const JOB_FUEL: u64 = 500_000;
const CONDITION_FUEL: u64 = 100_000;
/// The most that the templates of one job may give, marks included.
const MAX_OUTPUT: usize = 4 << 20;
const MAX_TEMPLATE: usize = 1 << 20;
const MAX_CONDITION: usize = 128 << 10;

pub const ARTIFACTS_ELSEWHERE: &str =
    "`artifacts` exists only in the `run`, `with` and `env` of a job that an agent runs";
pub const ITEM_ELSEWHERE: &str =
    "`item` exists only in the `run`, `with` and `env` of a job with `for_each`";
pub const EVENT_ELSEWHERE: &str =
    "`event` exists only in the `params` of a webhook under `start_on`";

/// Checks one template without rendering it, and returns the names that it uses.
pub fn check(text: &str) -> Result<References, Mistake> {
    if is_template(text) {
        Ok(Program::template(text, &[])?.references)
    } else {
        Ok(References::default())
    }
}

/// The syntax tree of a template, with no name checked, for those who evaluate it themselves.
pub fn parse(text: &str) -> Result<minijinja::machinery::ast::Stmt<'_>, Mistake> {
    syntax::parse(text, MAX_TEMPLATE)
}

/// As [`check`], for a `when` expression.
pub fn check_condition(expression: &str) -> Result<References, Mistake> {
    Ok(Program::condition(&in_braces(expression))?.references)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mistake {
    /// From 1, within the text.
    pub line: u32,
    pub message: String,
}

/// Every text in a job's `with` and `env`, at any depth.
pub fn texts<'a>(with: &'a Object, env: &'a BTreeMap<String, String>) -> Vec<&'a str> {
    let mut texts: Vec<&str> = env.values().map(String::as_str).collect();
    let mut pending: Vec<&Value> = with.values().collect();
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => texts.push(text),
            Value::Array(items) => pending.extend(items),
            Value::Object(map) => pending.extend(map.values()),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
    texts
}

/// The names used anywhere in a job's `with` and `env`. Text with a mistake adds none.
pub fn references(with: &Object, env: &BTreeMap<String, String>) -> References {
    let mut all = References::default();
    for found in texts(with, env).into_iter().filter_map(|text| check(text).ok()) {
        all.extend(found);
    }
    all
}

/// Tests a `when` expression, in bounded time and memory: the scheduler calls this.
pub fn test(expression: &str, context: &Context) -> Result<bool, RenderError> {
    test_at_cost(expression, context).0
}

/// As [`test`], with the fuel that it took.
pub(crate) fn test_at_cost(
    expression: &str,
    context: &Context,
) -> (Result<bool, RenderError>, u64) {
    let outcome = Program::condition(&in_braces(expression))
        .and_then(|program| program.run(&Scope::new(context)));
    let cost =
        expression.len() as u64 + outcome.as_ref().map_or(CONDITION_FUEL, |outcome| outcome.fuel);
    (
        outcome
            .map(|outcome| outcome.value == Value::Bool(true))
            .map_err(|mistake| RenderError(mistake.message)),
        cost,
    )
}

/// Renders values that the control plane itself uses, with the fuel that it took.
pub fn fill(values: &Object, context: &Context) -> (Result<Object, RenderError>, u64) {
    let mut renderer = Renderer {
        scope: Scope::new(context),
        checked_params: &[],
        marks: Vec::new(),
        fuel: 0,
        bytes: 0,
    };
    let mut values = values.clone();
    match values.iter_mut().try_for_each(|(key, value)| renderer.fill(value, &below("", key))) {
        Ok(()) => (Ok(values), renderer.fuel + renderer.bytes as u64),
        Err(error) => (Err(error), JOB_FUEL),
    }
}

pub(crate) fn render(
    with: &Object,
    env: &BTreeMap<String, String>,
    checked_params: &[String],
    context: &Context,
) -> Result<Rendered, RenderError> {
    let scope = Scope::new(context);
    let mut renderer = Renderer { scope, checked_params, marks: Vec::new(), fuel: 0, bytes: 0 };
    let mut with = with.clone();
    for (key, value) in &mut with {
        renderer.fill(value, &below("", key))?;
    }
    let marks = std::mem::take(&mut renderer.marks);
    let mut env = env.clone();
    for (name, text) in env.iter_mut().filter(|(_, text)| is_template(text)) {
        *text = match renderer.render(text, &below("/env", name))? {
            Value::String(text) => text,
            typed => typed.to_string(),
        };
    }
    Ok(Rendered { with, env, marks })
}

pub fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

fn in_braces(condition: &str) -> String {
    let condition = condition.trim();
    if condition.starts_with("{{") {
        condition.to_owned()
    } else {
        ["{{ ", condition, " }}"].concat()
    }
}

/// Renders the templates of one job against one budget.
struct Renderer<'a> {
    scope: Scope<'a>,
    checked_params: &'a [String],
    marks: Vec<Mark>,
    fuel: u64,
    bytes: usize,
}

impl Renderer<'_> {
    fn fill(&mut self, value: &mut Value, pointer: &str) -> Result<(), RenderError> {
        match value {
            Value::String(text) if is_template(text) => *value = self.render(text, pointer)?,
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.fill(item, &format!("{pointer}/{index}"))?;
                }
            }
            Value::Object(map) => {
                for (key, item) in map {
                    self.fill(item, &below(pointer, key))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn render(&mut self, text: &str, pointer: &str) -> Result<Value, RenderError> {
        self.evaluate(text, pointer).map_err(|Mistake { line, message }| {
            let line = if text.trim_end().contains('\n') {
                format!(", line {line}")
            } else {
                String::new()
            };
            RenderError(format!("in `{}`{line}: {message}", excerpt(&pointer[1..])))
        })
    }

    fn evaluate(&mut self, text: &str, pointer: &str) -> Result<Value, Mistake> {
        let program = Program::template(text, self.checked_params)?;
        let outcome = program.run(&self.scope)?;
        self.fuel += outcome.fuel;
        self.spend(outcome.value.as_str().map_or(0, str::len))?;
        if let Some(site) = program.lone_site() {
            self.mark_strings(&outcome.value, site, pointer)?;
        }
        for (site, range) in outcome.printed {
            self.keep(program.sites[site].mark(pointer, range))?;
        }
        Ok(outcome.value)
    }

    fn mark_strings(
        &mut self,
        value: &Value,
        site: &output::Site,
        pointer: &str,
    ) -> Result<(), Mistake> {
        match value {
            Value::String(text) => self.keep(site.mark(pointer, 0..text.len())),
            Value::Array(items) => items.iter().enumerate().try_for_each(|(index, item)| {
                self.mark_strings(item, site, &format!("{pointer}/{index}"))
            }),
            Value::Object(map) => (map.iter())
                .try_for_each(|(key, item)| self.mark_strings(item, site, &below(pointer, key))),
            Value::Null | Value::Bool(_) | Value::Number(_) => Ok(()),
        }
    }

    fn keep(&mut self, mark: Mark) -> Result<(), Mistake> {
        self.spend(mark.pointer.len() + mark.name.len())?;
        self.marks.push(mark);
        Ok(())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Mistake> {
        self.bytes += bytes;
        if self.bytes > MAX_OUTPUT || self.fuel > JOB_FUEL {
            return Err(Mistake { line: 1, message: program::TOO_COSTLY.to_owned() });
        }
        Ok(())
    }
}
