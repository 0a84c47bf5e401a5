//! Airflow's templates as native ones, where they print exactly the same.
//!
//! An error says what has no counterpart. The task is then left to the runner and real Jinja.

mod dates;
mod names;

use std::collections::{BTreeSet, HashMap};

use millrace_flow::names::excerpt;
use millrace_flow::template;
use minijinja::machinery::ast::{BinOpKind, CallArg, Expr, Stmt, UnaryOpKind};
use serde_json::Value;

pub use self::dates::iso;
pub use self::names::run_id;
use super::dag::Scene;
use super::export::FOLDER;
use super::operators::Native;
use crate::import::text::{literal, literal_before_expression, quoted};

/// What an expression is known to be. Text in it is a native expression that a filter may follow.
#[derive(Debug, Clone)]
enum Known {
    Constant(Value),
    /// Such as `var.value`: a name that is not yet a value.
    Path(Vec<String>),
    Moment(String),
    /// Text such as `2027-01-31`.
    Day(String),
    Seconds(i64),
    /// Text that nobody chooses when a run is started.
    Plain(String),
    Text(String),
    Secret(String),
}

#[derive(Default)]
struct Arguments<'a> {
    listed: Vec<Known>,
    named: Vec<(&'a str, Known)>,
}

pub struct Translator<'a> {
    scene: Scene<'a>,
    earlier: &'a HashMap<&'a str, Result<Native, String>>,
    /// The tasks whose XCom its templates read.
    pub pulls: BTreeSet<String>,
    pub reads_secrets: bool,
    /// Whether a value that others choose has become part of some code.
    pub splices: bool,
}

type Translated = Result<Known, String>;

impl<'a> Translator<'a> {
    pub fn new(scene: Scene<'a>, earlier: &'a HashMap<&'a str, Result<Native, String>>) -> Self {
        Self { scene, earlier, pulls: BTreeSet::new(), reads_secrets: false, splices: false }
    }

    /// In `code`, values are part of the text, as they are in Airflow.
    pub fn template(&mut self, text: &str, is_code: bool) -> Result<String, String> {
        let Scene { dag, task, .. } = self.scene;
        if dag.has_own_jinja || task.has("native_templates") {
            return Err("its DAG has its own Jinja settings".into());
        } else if text.contains("{#") {
            return Err("a template has a comment".into());
        }
        // Jinja reads any line end as a newline, and drops the last.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let text = text.strip_suffix('\n').unwrap_or(&text);
        if !template::is_template(text) {
            return Ok(untemplated(text));
        }
        let Ok(Stmt::Template(whole)) = template::parse(text) else {
            return Err("a template has syntax that only Jinja reads".into());
        };
        let (mut native, mut pending) = (String::new(), String::new());
        for statement in &whole.children {
            let value = match statement {
                Stmt::EmitRaw(raw) => Known::Constant(raw.raw.into()),
                Stmt::EmitExpr(print) => self.expression(&print.expr).map_err(|cause| {
                    let (start, end) = (print.span().start_offset, print.span().end_offset);
                    let source = text.get(start as usize..end as usize).unwrap_or_default();
                    format!("{cause}, in `{}`", excerpt(source.trim_matches(['{', '}', ' '])))
                })?,
                _ => return Err("a template has a `{% %}` block".into()),
            };
            if let Known::Constant(constant) = &value {
                pending += &as_python_prints(constant)?;
                continue;
            }
            self.splices |= is_code && matches!(value, Known::Text(_));
            // A day reads the same either way, and a secret must not become part of a script.
            let is_raw = is_code && !matches!(value, Known::Day(_) | Known::Secret(_));
            let raw = if is_raw { " | raw" } else { "" };
            native += &with_folder(&std::mem::take(&mut pending), literal_before_expression);
            native += &format!("{{{{ {}{raw} }}}}", self.printed(value)?);
        }
        let native = native + &untemplated(&pending);
        template::check(&native).map_err(|mistake| mistake.message)?;
        Ok(native)
    }

    fn printed(&self, value: Known) -> Result<String, String> {
        match value {
            Known::Constant(constant) => Ok(quoted(&as_python_prints(&constant)?)),
            Known::Moment(moment) => Ok(dates::shown(&moment, self.scene.shared.export.separator)),
            Known::Day(text) | Known::Plain(text) | Known::Text(text) | Known::Secret(text) => {
                Ok(text)
            }
            Known::Path(path) => Err(format!("`{}` has no native counterpart", path.join("."))),
            Known::Seconds(_) => Err(no_counterpart()),
        }
    }

    fn expression(&mut self, expression: &Expr<'_>) -> Translated {
        match expression {
            Expr::Const(constant) => serde_json::to_value(&constant.value)
                .map(Known::Constant)
                .map_err(|_| no_counterpart()),
            Expr::Var(name) => self.name(vec![name.id.to_owned()]),
            Expr::GetAttr(lookup) => {
                let owner = self.expression(&lookup.expr)?;
                self.member(owner, lookup.name)
            }
            Expr::GetItem(lookup) => {
                match (self.expression(&lookup.expr)?, self.expression(&lookup.subscript_expr)?) {
                    (owner, Known::Constant(Value::String(key))) => self.member(owner, &key),
                    _ => Err(no_counterpart()),
                }
            }
            Expr::UnaryOp(unary) => match (&unary.op, self.expression(&unary.expr)?.whole()) {
                (UnaryOpKind::Neg, Some(number)) => Ok(Known::Constant((-number).into())),
                _ => Err(no_counterpart()),
            },
            Expr::BinOp(it) => {
                match (self.expression(&it.left)?, &it.op, self.expression(&it.right)?) {
                    (Known::Moment(moment), BinOpKind::Add, Known::Seconds(by)) => {
                        Ok(dates::plus(&moment, by))
                    }
                    (Known::Moment(moment), BinOpKind::Sub, Known::Seconds(by)) => {
                        Ok(dates::plus(&moment, -by))
                    }
                    _ => Err(no_counterpart()),
                }
            }
            Expr::Slice(slice) if slice.step.is_none() => {
                let mut bound = |it: &Option<Expr<'_>>| match it {
                    Some(it) => self
                        .expression(it)?
                        .whole()
                        .map(|it| it.to_string())
                        .ok_or_else(no_counterpart),
                    None => Ok(String::new()),
                };
                let (start, stop) = (bound(&slice.start)?, bound(&slice.stop)?);
                match self.expression(&slice.expr)? {
                    Known::Day(text) | Known::Plain(text) => {
                        Ok(Known::Plain(format!("({text})[{start}:{stop}]")))
                    }
                    _ => Err(no_counterpart()),
                }
            }
            Expr::Filter(filter) if !self.scene.dag.macros.contains(filter.name) => {
                let value = self.expression(filter.expr.as_ref().ok_or_else(no_counterpart)?)?;
                match (value, self.arguments(&filter.args)?) {
                    (Known::Moment(moment), given) if given.is_empty() => {
                        dates::spelt(&moment, filter.name).ok_or_else(no_counterpart)
                    }
                    (value, given) => text_method(value, filter.name, &given),
                }
            }
            Expr::Call(call) => {
                let Expr::GetAttr(method) = &call.expr else { return Err(no_counterpart()) };
                let given = self.arguments(&call.args)?;
                match self.expression(&method.expr)? {
                    Known::Path(owner) => self.call(&owner, method.name, &given),
                    Known::Moment(moment) => dates::method(&moment, method.name, &given),
                    value => text_method(value, method.name, &given),
                }
            }
            _ => Err(no_counterpart()),
        }
    }

    fn member(&mut self, owner: Known, key: &str) -> Translated {
        match owner {
            Known::Path(path) => self.name([path, vec![key.to_owned()]].concat()),
            Known::Moment(moment) => dates::part(&moment, key),
            _ => Err(no_counterpart()),
        }
    }

    fn arguments<'s>(&mut self, given: &[CallArg<'s>]) -> Result<Arguments<'s>, String> {
        let mut arguments = Arguments::default();
        for argument in given {
            match argument {
                CallArg::Pos(value) => arguments.listed.push(self.expression(value)?),
                CallArg::Kwarg(name, value) => {
                    arguments.named.push((name, self.expression(value)?))
                }
                _ => return Err(no_counterpart()),
            }
        }
        Ok(arguments)
    }
}

impl Known {
    /// Small enough for any arithmetic here.
    fn whole(&self) -> Option<i64> {
        let Self::Constant(value) = self else { return None };
        value.as_i64().filter(|number| i32::try_from(*number).is_ok())
    }

    fn text(&self) -> Option<&str> {
        let Self::Constant(value) = self else { return None };
        value.as_str().filter(|text| !text.contains(FOLDER))
    }
}

impl Arguments<'_> {
    fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.named.is_empty()
    }

    /// In the order of a function's parameters. It fails if there is any other.
    fn by<const N: usize>(&self, parameters: [&str; N]) -> Result<[Option<&Known>; N], String> {
        if self.listed.len() > N || self.named.iter().any(|(name, _)| !parameters.contains(name)) {
            return Err(no_counterpart());
        }
        let named = |at: usize| self.named.iter().find(|(name, _)| *name == parameters[at]);
        Ok(std::array::from_fn(|at| self.listed.get(at).or(named(at).map(|(_, value)| value))))
    }
}

fn no_counterpart() -> String {
    "an expression has no native counterpart".into()
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "_.:+,-".contains(c))
}

fn text_method(value: Known, name: &str, given: &Arguments<'_>) -> Translated {
    let [old, new] = given.by(["old", "new"])?.map(|it| it.and_then(Known::text));
    match (value, name, old, new) {
        (Known::Day(text) | Known::Plain(text), "replace", Some(old), Some(new))
            if !old.is_empty() =>
        {
            let replaced = format!("{text} | replace({}, {})", quoted(old), quoted(new));
            Ok(if is_plain(new) { Known::Plain(replaced) } else { Known::Text(replaced) })
        }
        _ => Err(no_counterpart()),
    }
}

pub fn as_python_prints(value: &Value) -> Result<String, String> {
    match value {
        Value::Null => Ok("None".into()),
        Value::Bool(holds) => Ok(if *holds { "True" } else { "False" }.into()),
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) if !number.to_string().contains('e') => Ok(number.to_string()),
        _ => Err("a list or a map is printed as Python does".into()),
    }
}

/// A template for text that Airflow takes as it is.
pub fn untemplated(text: &str) -> String {
    with_folder(text, literal)
}

fn with_folder(text: &str, last: fn(&str) -> String) -> String {
    let mut parts = Vec::from_iter(text.split(FOLDER));
    let end = last(parts.pop().unwrap_or_default());
    let earlier = parts.into_iter().map(|it| literal_before_expression(it) + "{{ run.workspace }}");
    earlier.chain([end]).collect()
}
