//! Translates `${...}` to native templates, and evaluates those that are known before any run.

mod functions;
mod syntax;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millrace_flow::context::{Context, RunFacts};
use millrace_flow::model::Properties;
use millrace_flow::{Object, el, template};
use serde_json::Value;

pub use self::functions::{Coordinator, Instances, Workflow};
pub use self::syntax::{Expr, parse};
pub use self::text::{Text, call, list, map};
use crate::import::text::{member, quoted};

const LONGEST_EXPRESSION: usize = 1 << 20;
/// Stands for the `${` of a property that is not set, while the others are filled in.
const UNSET: &str = "$\u{1}{";

/// What an expression can see.
#[derive(Clone, Default)]
pub struct Scope {
    /// The run's parameters as far as they are known now, not substituted.
    pub known: Properties,
    /// Those that each run will be given.
    pub later: BTreeSet<String>,
    /// A coordinator's configuration, which comes before parameters.
    pub bound: BTreeMap<String, Text>,
    pub workflow: Option<Workflow>,
    pub coordinator: Option<Coordinator>,
}

/// What some text reads.
#[derive(Debug, Clone, Default)]
pub struct Uses {
    /// The parameters that must be set, with whether that is so whatever the other values are.
    pub params: BTreeMap<String, bool>,
    pub reads_params: bool,
    /// Its value differs from run to run.
    pub varies: bool,
}

impl Uses {
    pub fn add(&mut self, other: &Self, is_sure: bool) {
        for (name, was_sure) in &other.params {
            *self.params.entry(name.clone()).or_default() |= is_sure && *was_sure;
        }
        self.reads_params |= other.reads_params;
        self.varies |= other.varies;
    }
}

/// A native expression that a filter may follow.
struct Code {
    expression: String,
    is_text: bool,
}

impl Code {
    fn text(expression: String) -> Self {
        Self { expression, is_text: true }
    }

    fn value(expression: String) -> Self {
        Self { expression, is_text: false }
    }

    fn into_text(self) -> String {
        if self.is_text { self.expression } else { call("text", [self.expression]) }
    }
}

struct Translator<'a> {
    scope: &'a mut Scope,
    uses: Uses,
    /// Outside the operands that are evaluated only sometimes.
    is_sure: bool,
    length: usize,
}

impl Scope {
    pub fn translate(&mut self, source: &str) -> Result<Text, String> {
        let mut translator =
            Translator { scope: self, uses: Uses::default(), is_sure: true, length: 0 };
        let mut text = Text::default();
        for part in parse(source)? {
            match part {
                Expr::Literal(Value::String(plain)) => text.push_literal(&plain),
                other => text.push_code(translator.code(&other)?.into_text()),
            }
        }
        text.uses = translator.uses;
        Ok(text)
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.known.contains_key(name) || self.later.contains(name) || self.bound.contains_key(name)
    }

    /// An expression for every property.
    pub fn all_properties(&self) -> String {
        if self.bound.is_empty() {
            return "params".into();
        }
        call("merge", ["params".into(), map(self.bound.iter().map(|(k, v)| (k, v.expression())))])
    }

    /// A known property, with others filled in.
    pub fn property(&self, name: &str) -> Option<String> {
        let lookup = |name: &str| self.known.get(name).map(String::as_str);
        el::expand(lookup(name)?, lookup, &mut 0).ok()
    }

    /// The text as it is with the known properties. Each other one is left as `${name}`.
    pub fn preview(&self, text: &Text) -> Result<String, String> {
        if let Some(literal) = text.as_literal() {
            return Ok(literal.to_owned());
        } else if text.uses.varies {
            return Err("it must be the same for every run".into());
        }
        let value = self.evaluate(&text.template(), &text.uses)?;
        Ok(value.as_str().unwrap_or_default().replace(UNSET, "${"))
    }

    pub fn evaluate(&self, template: &str, uses: &Uses) -> Result<Value, String> {
        let unset = uses.params.keys().map(|name| (name.clone(), format!("{UNSET}{name}}}")));
        let known = self.known.iter().filter(|_| uses.reads_params);
        let params = unset.chain(known.map(|(name, value)| (name.clone(), value.clone())));
        let params = params.map(|(name, value)| (name, Value::from(value))).collect();
        let run = Arc::new(RunFacts { params, ..RunFacts::default() });
        let values = Object::from_iter([("it".to_owned(), template.into())]);
        match template::fill(&values, &Context { run, ..Context::default() }).0 {
            Ok(mut values) => Ok(values["it"].take()),
            Err(error) => Err(error.0.trim_start_matches("in `it`: ").replace(UNSET, "${")),
        }
    }
}

impl Translator<'_> {
    fn code(&mut self, tree: &Expr) -> Result<Code, String> {
        let code = match tree {
            Expr::Literal(Value::String(text)) => Code::text(quoted(text)),
            Expr::Literal(Value::Null) => Code::value("none".into()),
            Expr::Literal(other) => Code::value(other.to_string()),
            Expr::Variable(name) => self.variable(name),
            Expr::Operator(name, operands) => self.operator(name, operands)?,
            Expr::Call(name, arguments) => self.function(name, arguments)?,
        };
        self.length += code.expression.len();
        if self.length > 8 * LONGEST_EXPRESSION {
            return Err("this expression is too long".into());
        }
        Ok(code)
    }

    fn each(&mut self, trees: &[Expr]) -> Result<Vec<String>, String> {
        trees.iter().map(|tree| Ok(self.code(tree)?.expression)).collect()
    }

    fn truth(&mut self, tree: &Expr) -> Result<String, String> {
        const TESTS: [&str; 10] = ["and", "or", "not", "empty", "==", "!=", "<", "<=", ">", ">="];
        let code = self.code(tree)?.expression;
        let is_boolean = matches!(tree, Expr::Operator(name, _) if TESTS.contains(name));
        Ok(if is_boolean { code } else { call("truth", [code]) })
    }

    fn sometimes<T>(&mut self, translate: impl FnOnce(&mut Self) -> T) -> T {
        let was_sure = std::mem::replace(&mut self.is_sure, false);
        let translated = translate(self);
        self.is_sure = was_sure;
        translated
    }

    fn operator(&mut self, name: &str, operands: &[Expr]) -> Result<Code, String> {
        Ok(Code::value(match (name, operands) {
            ("-", [Expr::Literal(Value::Number(number))]) => format!("(-{number})"),
            ("not", [operand]) => format!("(not {})", self.truth(operand)?),
            ("and" | "or", [left, right]) => {
                format!("({} {name} {})", self.truth(left)?, self.sometimes(|it| it.truth(right))?)
            }
            ("?:", [test, choices @ ..]) => {
                let (test, choices) = (self.truth(test)?, self.sometimes(|it| it.each(choices))?);
                format!("({} if {test} else {})", choices[0], choices[1])
            }
            _ => call(name, self.each(operands)?),
        }))
    }

    fn variable(&mut self, name: &str) -> Code {
        if let Some(constant) = self.constant(name) {
            return constant;
        } else if !self.scope.bound.contains_key(name) {
            *self.uses.params.entry(name.into()).or_default() |= self.is_sure;
        }
        Code::text(self.property(name, member("params", name)))
    }

    /// `lookup` finds it among the run's parameters.
    fn property(&mut self, name: &str, lookup: String) -> String {
        if let Some(text) = self.scope.bound.get(name) {
            self.uses.add(&text.uses, self.is_sure);
            return text.expression();
        }
        self.uses.reads_params = true;
        if !self.scope.known.get(name).is_some_and(|value| value.contains("${")) {
            return lookup;
        }
        let rest = self.scope.property(name).unwrap_or_default();
        let needs_bound = self.scope.bound.keys().any(|it| rest.contains(&format!("${{{it}}}")));
        call("expand", [lookup, if needs_bound { self.all_properties() } else { "params".into() }])
    }

    fn all_properties(&mut self) -> String {
        self.uses.reads_params = true;
        self.scope.bound.values().for_each(|text| self.uses.add(&text.uses, self.is_sure));
        self.scope.all_properties()
    }
}
