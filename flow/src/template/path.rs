//! Checks and rewrites names such as `jobs.extract.outputs.rows`, and records what they refer to.

use minijinja::machinery::Span;
use minijinja::machinery::ast::{self, Expr, Spanned};

use super::compile::Compiler;
use super::expression::{call, constant};
use super::{Mistake, operators};
use crate::names::{excerpt, listing, suggestion};

pub(super) const ROOTS: [&str; 9] =
    ["ds", "ts", "params", "vars", "secrets", "jobs", "run", "job", "artifacts"];
/// These exist only in some places, and a `for` or `with` block may take their names.
pub(super) const OCCASIONAL_ROOTS: [&str; 2] = ["item", "event"];

const RUN_FACTS: [&str; 10] = [
    "id",
    "flow",
    "kind",
    "project",
    "version",
    "user",
    "uuid",
    "given_params",
    "started",
    "workspace",
];

/// What a missing name gives.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Missing {
    Fails,
    /// For `default` and `is defined` to see.
    IsUndefined,
}

enum Key<'t, 's> {
    Literal(&'t str),
    Computed(&'t Expr<'s>),
}

impl Key<'_, '_> {
    fn literal(&self) -> Option<&str> {
        match self {
            Self::Literal(name) => Some(name),
            Self::Computed(_) => None,
        }
    }
}

impl<'s> Compiler<'s, '_> {
    /// Compiles any expression, taking the lookups at its end as one path.
    pub(super) fn path(&mut self, path: &Expr<'s>, missing: Missing) -> Result<Expr<'s>, Mistake> {
        let (base, keys) = split(path);
        let span = base.span();
        let (compiled, _) = self.traced(|this| {
            let (mut value, mut label) = match base {
                Expr::Var(name) => {
                    (this.variable(name.id, &keys, missing, span)?, excerpt(name.id))
                }
                other => (this.expression(other)?, "(...)".to_owned()),
            };
            for key in &keys {
                let compiled = match key {
                    Key::Literal(name) => constant(*name, span),
                    Key::Computed(key) => this.weighed(key)?,
                };
                // A literal key of `secrets` is its name; any other may be a secret's content.
                let discreet = this.origin.secret && label != "secrets";
                value = match missing {
                    Missing::IsUndefined => call(operators::FIND, value, [compiled], span),
                    Missing::Fails => {
                        let about = [constant(label.as_str(), span), constant(discreet, span)];
                        call(operators::GET, value, [compiled].into_iter().chain(about), span)
                    }
                };
                label +=
                    &key.literal().map_or("[...]".to_owned(), |name| format!(".{}", excerpt(name)));
            }
            Ok(value)
        })?;
        Ok(compiled)
    }

    fn variable(
        &mut self,
        id: &'s str,
        keys: &[Key<'_, 's>],
        missing: Missing,
        span: Span,
    ) -> Result<Expr<'s>, Mistake> {
        let variable = Expr::Var(Spanned::new(ast::Var { id }, span));
        let Some(origin) = self.local(id) else {
            self.refer(id, keys).map_err(|message| Mistake::at(span, message))?;
            return Ok(variable);
        };
        self.origin.add(origin);
        Ok(match missing {
            Missing::Fails => call(operators::DEFINED, variable, [constant(id, span)], span),
            Missing::IsUndefined => variable,
        })
    }

    fn refer(&mut self, name: &str, keys: &[Key<'_, 's>]) -> Result<(), String> {
        let root = ROOTS.into_iter().chain(OCCASIONAL_ROOTS).find(|root| *root == name);
        let root = root.ok_or_else(|| self.unknown(name))?;
        if !self.roots.contains(&root) {
            self.roots.push(root);
        }
        let key = |index: usize| keys.get(index).and_then(Key::literal);
        let spelt_out = || {
            key(0).map(str::to_owned).ok_or_else(|| {
                format!(
                    "write `{root}.NAME` or `{root}['NAME']` with the name spelt out: \
                     a job is sent only the {root} that it names"
                )
            })
        };
        match root {
            "run" => check_attribute(root, key(0), &RUN_FACTS)?,
            "job" => check_attribute(root, key(0), &["name", "attempt", "started"])?,
            "params" => {
                self.references.params.extend(key(0).map(str::to_owned));
                let checked = self.checked_params.iter().any(|name| Some(name.as_str()) == key(0));
                self.origin.unchecked |= !checked;
            }
            "item" => (self.references.item, self.origin.unchecked) = (true, true),
            "event" => (self.references.event, self.origin.unchecked) = (true, true),
            "vars" => drop(self.references.vars.insert(spelt_out()?)),
            "artifacts" => drop(self.references.artifacts.insert(spelt_out()?)),
            "secrets" => {
                self.references.secrets.insert(spelt_out()?);
                self.origin.secret = true;
            }
            "jobs" => {
                let job = spelt_out()?;
                check_attribute(
                    &format!("jobs.{}", excerpt(&job)),
                    key(1),
                    &["state", "outputs", "failure"],
                )?;
                self.references.jobs.insert(job);
                self.origin.unchecked |= key(1) != Some("state");
            }
            _ => {}
        }
        Ok(())
    }

    fn unknown(&self, name: &str) -> String {
        let locals = self.locals.iter().flat_map(|block| block.keys().copied());
        let known: Vec<&str> = ROOTS.into_iter().chain(locals).collect();
        format!("unknown name `{}`{}", excerpt(name), advice(name, &known))
    }
}

/// The expression that a chain of lookups starts from, and its keys in order.
fn split<'t, 's>(mut path: &'t Expr<'s>) -> (&'t Expr<'s>, Vec<Key<'t, 's>>) {
    let mut keys = Vec::new();
    loop {
        let (inner, key) = match path {
            Expr::GetAttr(lookup) => (&lookup.expr, Key::Literal(lookup.name)),
            Expr::GetItem(lookup) => {
                let key = &lookup.subscript_expr;
                (&lookup.expr, literal_text(key).map_or(Key::Computed(key), Key::Literal))
            }
            base => {
                keys.reverse();
                return (base, keys);
            }
        };
        keys.push(key);
        path = inner;
    }
}

pub(super) fn literal_text<'t>(expression: &'t Expr<'_>) -> Option<&'t str> {
    match expression {
        Expr::Const(constant) => constant.value.as_str(),
        _ => None,
    }
}

fn check_attribute(owner: &str, name: Option<&str>, known: &[&str]) -> Result<(), String> {
    match name.filter(|name| !known.contains(name)) {
        Some(name) => Err(format!("`{owner}` has no `{}`{}", excerpt(name), advice(name, known))),
        None => Ok(()),
    }
}

/// Ends a message about an unknown name with the likeliest known one, or else with several.
pub(super) fn advice(name: &str, known: &[&str]) -> String {
    match suggestion(name, known.iter().copied()) {
        _ if known.is_empty() => "; there are none".to_owned(),
        none if none.is_empty() => format!("; there are: {}", listing(known.iter().copied())),
        found => found,
    }
}
