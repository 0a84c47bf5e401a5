//! A job's `with` and `env`, with holes, from the code that makes them for a run.

use std::collections::{BTreeMap, BTreeSet};

use millrace_flow::context::Context;
use millrace_flow::model::Properties;
use millrace_flow::passwords::holds_password;
use millrace_flow::properties::{self, JOB_ID, Type, WORKING_DIR};
use millrace_flow::{Flow, Object, names, template};
use serde_json::{Value, json};

use super::pieces::{Piece, Pieces, WORKSPACE};
use super::seen::Seen;
use super::substitute::Substitution;
use crate::azkaban::job_type::Kind;

/// The built-in properties that a job's type reads.
pub const FOR_TYPES: [&str; 4] =
    ["azkaban.flow.flowid", "azkaban.flow.execid", JOB_ID, WORKING_DIR];
/// Words by which a command may hand an argument to a shell or an interpreter.
const PARSE_AGAIN: [&str; 12] =
    ["-c", "-e", "-lc", "-ec", "-xc", "-S", "ssh", "su", "sudo", "awk", "eval", "watch"];

pub struct Arguments {
    pub with: Object,
    pub env: BTreeMap<String, String>,
    /// Every property, substituted.
    pub properties: Properties,
    /// Those that went into `with` and `env`, directly or through others.
    pub used: BTreeSet<String>,
}

impl Arguments {
    /// With as many inherited properties left as parameters as give the same arguments.
    pub fn of(
        seen: &Seen<'_>,
        flow: &Flow,
        built_in: &[&str],
        pieces: &mut Pieces,
    ) -> Result<Self, String> {
        let fixed = Self::with_open(seen, built_in, &BTreeSet::new(), pieces)?;
        let is_careful = fixed.parses_again(seen);
        let is_plain = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_.:/+,-".contains(c))
        };
        let may_be_open = |name: &&str| {
            let (visible, value) = (&seen.settings[name], &fixed.properties[*name]);
            let is_date = pieces.as_one_date(value).is_some();
            let default = if is_date { "" } else { value.as_str() };
            visible.level.is_none()
                && names::check("parameter", name).is_ok()
                // Everyone in the team can read a run's parameters.
                && !holds_password(name, value)
                && (is_date || !is_careful || is_plain(value))
                && flow.params.get(*name).is_none_or(|it| it.default == Some(json!(default)))
        };
        let mut open = BTreeSet::from_iter(seen.settings.keys().copied().filter(may_be_open));
        let mut try_with = |open: &BTreeSet<&str>| {
            let opened = Self::with_open(seen, built_in, open, pieces).ok()?;
            (opened.by_default(pieces) == fixed.by_default(pieces)).then_some(opened)
        };
        if let Some(opened) = try_with(&open) {
            return Ok(opened);
        }
        let values = seen.settings.values().map(|it| it.setting.value.as_str());
        let referred_to = BTreeSet::from_iter(values.flat_map(properties::references));
        open.retain(|name| {
            let is_in_play = fixed.used.contains(*name) || referred_to.contains(name);
            !is_in_play || try_with(&BTreeSet::from([*name])).is_some()
        });
        let opened = try_with(&open);
        Ok(opened.unwrap_or(fixed))
    }

    fn with_open(
        seen: &Seen<'_>,
        built_in: &[&str],
        open: &BTreeSet<&str>,
        pieces: &mut Pieces,
    ) -> Result<Self, String> {
        let properties = Substitution::new(seen, pieces, open).all(built_in.iter().copied());
        let context =
            Context { properties, workspace: Some(WORKSPACE.into()), ..Context::default() };
        let (rendered, read) =
            properties::render_and_trace(&seen.job.with, &seen.job.env, &context)
                .map_err(|error| error.0)?;
        let mut with = rendered.with;
        if matches!(Kind::of(seen.node), Kind::Known(_)) {
            with.shift_remove("properties");
        }
        let used = seen.with_those_used(read);
        Ok(Self { with, env: rendered.env, properties: context.properties, used })
    }

    /// There, a template's value must be plain.
    fn parses_again(&self, seen: &Seen<'_>) -> bool {
        let lines = self.with.get("lines").and_then(Value::as_array).into_iter().flatten();
        let mut words = lines.filter_map(Value::as_str).flat_map(properties::words);
        Kind::of(seen.node) == Kind::Known(Type::Hive)
            || words.any(|word| PARSE_AGAIN.contains(&word.rsplit('/').next().unwrap_or(&word)))
    }

    /// What a run that sets no parameter gives to the job's type, and which properties are broken.
    fn by_default(&self, pieces: &Pieces) -> Value {
        let mut with = self.with.clone();
        if let Some(Value::Array(lines)) = with.get_mut("lines") {
            lines.iter_mut().for_each(split);
        }
        let broken = self.properties.iter().filter(|(_, text)| pieces.first_broken(text).is_some());
        let mut all = json!([with, self.env, Vec::from_iter(broken.map(|(key, _)| key))]);
        change_texts(&mut all, &mut |text| {
            pieces.template(&pieces.with_defaults(text), |piece| match piece {
                Piece::Computed { default, .. } => default.clone(),
                other => format!("{other:?}"),
            })
        });
        all
    }

    /// In the forms that a person would choose.
    pub fn tidy(&mut self) {
        if let Some(Value::Array(lines)) = self.with.get_mut("lines")
            && let [only] = &mut lines[..]
        {
            split(only);
            let argv = only.take();
            self.with.shift_remove("lines");
            self.with.insert("run".into(), argv);
        }
        if let Some(Value::String(cwd)) = self.with.get_mut("cwd")
            && let Some(inside) = cwd.strip_prefix(WORKSPACE)
        {
            *cwd = inside.trim_matches('/').to_owned();
            self.with.retain(|key, value| key != "cwd" || value != "");
        }
    }

    pub fn texts(&self) -> Vec<&str> {
        template::texts(&self.with, &self.env)
    }
}

fn split(line: &mut Value) {
    let words = properties::words(line.as_str().unwrap_or_default());
    *line = words.into_iter().filter(|word| !word.is_empty()).collect();
}

pub fn change_texts(value: &mut Value, change: &mut impl FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| change_texts(item, change)),
        Value::Object(map) => map.values_mut().for_each(|item| change_texts(item, change)),
        _ => {}
    }
}
