//! A value with its key and place. Each way of reading one reports what does not fit and gives
//! `None`, so that reading goes on and finds the other mistakes.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use indexmap::{IndexMap, IndexSet};
use jiff::SignedDuration;
use millrace_flow::{names, time};
use serde_json::Value;

use super::keys::Keys;
use crate::Report;
use crate::places::Place;
use crate::yaml::{Entry, Node};

#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub file: &'a str,
    /// An item of a list has the list's key.
    pub key: &'a str,
    pub line: u32,
    pub node: &'a Node,
}

pub(crate) type Fields<'a> = IndexMap<&'a str, Field<'a>>;

/// The entries of several maps, later ones replacing earlier ones key by key.
pub(super) fn merged<'a>(
    maps: impl IntoIterator<Item = Field<'a>>,
    report: &mut Report,
) -> Fields<'a> {
    maps.into_iter().flat_map(|map| map.entries(report)).collect()
}

impl<'a> Field<'a> {
    pub fn root(file: &'a str, node: &'a Node) -> Self {
        Self { file, key: file, line: node.line, node }
    }

    pub fn child(self, entry: &'a Entry) -> Self {
        Self { key: &entry.key, line: entry.line, node: &entry.value, ..self }
    }

    pub fn place(self) -> Place {
        Place { file: self.file.into(), line: self.line }
    }

    pub fn error(self, report: &mut Report, message: impl Into<String>) {
        report.error(self.file, self.line, message);
    }

    /// Reports a failure of the flow model's own parsers.
    pub fn accept<T>(self, result: Result<T, String>, report: &mut Report) -> Option<T> {
        result.map_err(|message| self.error(report, format!("`{}`: {message}", self.key))).ok()
    }

    pub fn must_be<T>(self, wanted: &str, report: &mut Report) -> Option<T> {
        let found = match self.node.text() {
            Some(text) if !text.is_empty() => {
                format!("{:?}", text.chars().take(60).collect::<String>())
            }
            Some(_) => "empty".to_owned(),
            None => self.node.kind().to_owned(),
        };
        self.error(report, format!("`{}` must be {wanted}, but it is {found}", self.key));
        None
    }

    /// `None` for null, which unsets an inherited value.
    pub fn set(self) -> Option<Self> {
        (!self.node.is_null()).then_some(self)
    }

    /// A map whose keys are the user's. Null is an empty map.
    pub fn entries(self, report: &mut Report) -> Fields<'a> {
        let Some(entries) = self.set().and_then(|_| {
            self.node.entries().or_else(|| self.must_be("a map of `key: value` lines", report))
        }) else {
            return Fields::new();
        };
        let mut fields = Fields::with_capacity(entries.len());
        for entry in entries {
            let field = self.child(entry);
            let first = fields.entry(field.key).or_insert(field);
            if !std::ptr::eq(first.node, field.node) {
                let (key, line) = (field.key, first.line);
                field.error(report, format!("`{key}` is repeated; it is first on line {line}"));
            }
        }
        fields
    }

    /// A map whose keys are ours, without those that start with `x-`.
    pub fn fields(self, keys: &Keys, report: &mut Report) -> Fields<'a> {
        let mut fields = self.entries(report);
        fields.retain(|&key, field| {
            let is_known = keys.known().any(|known| known == key);
            if !is_known && !key.starts_with("x-") {
                let message = explain_unknown(key, keys, report);
                field.error(report, message);
            }
            is_known
        });
        fields
    }

    /// The items of a list. Anything else is a list of itself, or of nothing if it is null.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let lone = if self.node.is_null() { &[] } else { std::slice::from_ref(self.node) };
        let items = self.node.items().unwrap_or(lone);
        items.iter().map(move |node| Self { line: node.line, node, ..self })
    }

    /// Any scalar as it was written, an empty one included.
    pub fn spelling(self, report: &mut Report) -> Option<&'a str> {
        match self.node.text() {
            Some(text) if text.contains('\0') => self.must_be("text without NUL", report),
            Some(text) => Some(text),
            None if self.node.entries().is_some() => {
                self.must_be("text (put it in quotes if it contains `: `)", report)
            }
            None => self.must_be("text", report),
        }
    }

    /// A scalar that is not blank.
    pub fn text(self, report: &mut Report) -> Option<&'a str> {
        let text = self.spelling(report)?;
        let is_blank = self.node.is_null() || text.trim().is_empty();
        if is_blank { self.must_be("some text", report) } else { Some(text) }
    }

    /// Text or a list of text, with its spelling.
    pub fn text_or_list(self, report: &mut Report) -> Option<Value> {
        if self.node.items().is_none() {
            return self.spelling(report).map(Value::from);
        }
        let items: Vec<_> = self.items().map(|item| item.spelling(report)).collect();
        items.into_iter().collect()
    }

    pub fn boolean(self, report: &mut Report) -> Option<bool> {
        match self.node.text().map(str::to_lowercase).as_deref() {
            Some("true" | "yes") => Some(true),
            Some("false" | "no") => Some(false),
            _ => self.must_be("true or false", report),
        }
    }

    pub fn integer<T: FromStr + PartialOrd + Display>(
        self,
        range: RangeInclusive<T>,
        report: &mut Report,
    ) -> Option<T> {
        let number = self.node.text().and_then(|text| text.parse().ok());
        number.filter(|number| range.contains(number)).or_else(|| {
            let wanted = format!("a whole number from {} to {}", range.start(), range.end());
            self.must_be(&wanted, report)
        })
    }

    pub fn duration(self, report: &mut Report) -> Option<SignedDuration> {
        self.accept(time::parse_duration(self.text(report)?), report)
    }

    /// The name of a team, a connection or the like. `what` says which.
    pub fn name(self, what: &str, report: &mut Report) -> Option<String> {
        let name = self.text(report)?;
        self.accept(names::check(what, name), report).map(|()| name.to_owned())
    }

    /// One such name or a list of them, without repeats.
    pub fn names(self, what: &str, report: &mut Report) -> Vec<String> {
        let names: IndexSet<_> = self.items().filter_map(|item| item.name(what, report)).collect();
        names.into_iter().collect()
    }

    /// The name of a time zone.
    pub fn zone(self, report: &mut Report) -> Option<&'a str> {
        let name = self.text(report)?;
        self.accept(time::zone(name), report).map(|_| name)
    }

    /// A pool's name, which is `owner/pool` for another team's.
    pub fn pool(self, report: &mut Report) -> Option<String> {
        let pool = self.set()?.text(report)?;

        self.accept(names::check_pool(pool), report).map(|()| pool.to_owned())
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)], report: &mut Report) -> Option<T> {
        self.one_of(self.text(report)?, choices, report)
    }

    /// One of the words of an enum.
    pub fn word<T: Copy + Display>(self, all: &[T], report: &mut Report) -> Option<T> {
        let words = Vec::from_iter(all.iter().map(T::to_string));
        self.choice(
            &Vec::from_iter(words.iter().map(String::as_str).zip(all.iter().copied())),
            report,
        )
    }

    pub fn one_of<T: Copy>(
        self,
        text: &str,
        choices: &[(&str, T)],
        report: &mut Report,
    ) -> Option<T> {
        let found = choices.iter().find(|(word, _)| *word == text).map(|(_, value)| *value);
        if found.is_none() {
            let words = || choices.iter().map(|(word, _)| *word);
            let (all, hint) =
                (Vec::from_iter(words()).join(", "), report.suggestion(text, words()));
            self.error(
                report,
                format!("`{}` is `{text}`, which is not one of {all}{hint}", self.key),
            );
        }
        found
    }
}

fn explain_unknown(key: &str, keys: &Keys, report: &mut Report) -> String {
    let owner = keys.owner;
    if key == "poll" && keys.known().any(|known| known == "with") {
        return "`poll` is a setting of the job's type; move it under `with`".to_owned();
    }
    let mut hint = report.suggestion(keys.synonym(key).unwrap_or(key), keys.known());
    if hint.is_empty() {
        hint = format!(", which takes {}", Vec::from_iter(keys.known()).join(", "));
    }
    format!("unknown key `{key}` in {owner}{hint}")
}
