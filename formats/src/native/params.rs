//! The declaration of one parameter.

use millrace_flow::params::{Param, ParamType, resolve};
use millrace_flow::{Flow, Object, names};
use serde_json::Value;

use super::field::Field;
use super::{keys, references};
use crate::Report;

pub(super) const TYPES: &[(&str, ParamType)] = &[
    ("string", ParamType::String),
    ("integer", ParamType::Integer),
    ("boolean", ParamType::Boolean),
    ("date", ParamType::Date),
    ("list", ParamType::List),
];

pub(crate) fn read(declaration: Field<'_>, report: &mut Report) -> Param {
    let name = declaration.key;
    if let Err(message) = names::check("parameter", name) {
        declaration.error(report, message);
    }
    let mut param = Param::default();
    if declaration.set().is_some() && declaration.node.entries().is_none() {
        return declaration
            .must_be("a map such as `{ type: string, default: eu }`", report)
            .unwrap_or(param);
    }
    let fields = declaration.fields(&keys::PARAM, report);
    // Named after the parameter, for messages.
    let value_of = |field: &'_ Field<'_>, param: &Param, report: &mut Report| {
        let field = Field { key: name, ..*field };
        let given = field.text_or_list(report)?;
        field.accept(param.accept(&given), report)
    };

    if let Some(field) = fields.get("type") {
        let Some(kind) = field.choice(TYPES, report) else { return param };
        param.kind = kind;
    }
    if let Some(field) = fields.get("description") {
        param.description = field.spelling(report).map(str::to_owned);
    }
    if let Some(field) = fields.get("pattern")
        && let Some(pattern) = field.text(report)
        && field.accept(check_pattern(pattern), report).is_some()
    {
        param.pattern = Some(pattern.to_owned());
    }
    if let Some(field) = fields.get("enum") {
        if field.node.items().is_none_or(<[_]>::is_empty) {
            field.must_be::<()>("a list of the allowed values", report);
        } else {
            // The choices of a list are those of its items.
            let kind = if param.kind == ParamType::List { ParamType::String } else { param.kind };
            let one = Param { kind, ..Param::default() };
            let choices: Vec<_> = field.items().map(|item| value_of(&item, &one, report)).collect();
            param.choices = choices.into_iter().collect();
        }
    }
    if let Some(field) = fields.get("default") {
        param.default = match field.set() {
            Some(_) => value_of(field, &param, report),
            None => field.must_be("a value (\"\" for empty text), or be left out", report),
        };
        if !fields.contains_key("type") && matches!(field.node.plain(), Some("true" | "false")) {
            let message = format!(
                "`{name}` has no `type`, so it is text, and \"false\" counts as true in a \
                 condition; add `type: boolean`"
            );
            report.warning(field.file, field.line, message);
        }
    }
    param
}

/// The mistakes in values for a flow's parameters. Of a template only the name can be checked.
pub(crate) fn check_given(flow: &Flow, given: &Object) -> Vec<String> {
    let mut lenient =
        Flow { params: flow.params.clone(), open_params: flow.open_params, ..Flow::default() };
    let mut given = given.clone();
    for (name, value) in given.iter_mut().filter(|(_, value)| references::holds_template(value)) {
        *value = "".into();
        lenient.params.entry(name.clone()).and_modify(|param| *param = Param::default());
    }
    resolve(&lenient, &given).err().unwrap_or_default()
}

/// An empty list has no item to mismatch, so only the pattern itself can be refused.
fn check_pattern(pattern: &str) -> Result<Value, String> {
    let pattern = Some(pattern.to_owned());
    Param { kind: ParamType::List, pattern, ..Param::default() }.accept(&Value::Array(Vec::new()))
}
