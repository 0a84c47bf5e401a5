//! An element's text once it is translated, and the spelling of native expressions.

use super::Uses;
use crate::import::text::{literal, literal_before_expression, quoted};

#[derive(Debug, Clone, Default)]
pub struct Text {
    parts: Vec<Part>,
    pub uses: Uses,
}

#[derive(Debug, Clone)]
enum Part {
    Literal(String),
    /// An expression that gives text.
    Code(String),
}

impl From<&str> for Text {
    fn from(plain: &str) -> Self {
        let mut text = Self::default();
        text.push_literal(plain);
        text
    }
}

impl Text {
    pub fn of_code(expression: String, uses: Uses) -> Self {
        Self { parts: vec![Part::Code(expression)], uses }
    }

    pub fn push_literal(&mut self, more: &str) {
        match self.parts.last_mut() {
            _ if more.is_empty() => {}
            Some(Part::Literal(text)) => text.push_str(more),
            _ => self.parts.push(Part::Literal(more.into())),
        }
    }

    pub fn push_code(&mut self, expression: String) {
        self.parts.push(Part::Code(expression));
    }

    pub fn push(&mut self, other: &Self) {
        self.uses.add(&other.uses, true);
        for part in &other.parts {
            match part {
                Part::Literal(text) => self.push_literal(text),
                Part::Code(code) => self.push_code(code.clone()),
            }
        }
    }

    pub fn as_literal(&self) -> Option<&str> {
        match &self.parts[..] {
            [] => Some(""),
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    /// At the first `separator` that is written out.
    pub fn split_once(&self, separator: char) -> Option<(Self, Self)> {
        let (at, (before, after)) =
            self.parts.iter().enumerate().find_map(|(at, part)| match part {
                Part::Literal(text) => Some((at, text.split_once(separator)?)),
                Part::Code(_) => None,
            })?;
        let of = |parts: &[Part]| Self { parts: parts.to_vec(), uses: self.uses.clone() };
        let (mut left, mut right) = (of(&self.parts[..at]), Self::from(after));
        left.push_literal(before);
        right.push(&of(&self.parts[at + 1..]));
        Some((left, right))
    }

    /// Each value reaches the program as it is.
    pub fn template(&self) -> String {
        self.spelt("")
    }

    /// Each value becomes part of a script, as it does in Oozie.
    pub fn raw_template(&self) -> String {
        self.spelt(" | raw")
    }

    fn spelt(&self, ending: &str) -> String {
        String::from_iter(self.parts.iter().enumerate().map(|(at, part)| match part {
            Part::Literal(text) if at + 1 == self.parts.len() => literal(text),
            Part::Literal(text) => literal_before_expression(text),
            Part::Code(code) => format!("{{{{ {code}{ending} }}}}"),
        }))
    }

    pub fn expression(&self) -> String {
        let mut parts = Vec::from_iter(self.parts.iter().map(|part| match part {
            Part::Literal(text) => quoted(text),
            Part::Code(code) => code.clone(),
        }));
        match parts.len() {
            0 => "''".into(),
            1 => parts.remove(0),
            2..=4 => format!("({})", parts.join(" ~ ")),
            _ => list(parts) + " | join",
        }
    }
}

/// Applies a function of [`millrace_flow::el`].
pub fn call(name: &str, arguments: impl IntoIterator<Item = String>) -> String {
    let mut arguments = arguments.into_iter();
    let first = arguments.next().unwrap_or_default();
    format!("{first} | el('{name}'{})", String::from_iter(arguments.map(|it| format!(", {it}"))))
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

pub fn map(entries: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> String {
    let entries = entries.into_iter().map(|(key, it)| format!("{}: {it}", quoted(key.as_ref())));
    format!("{{ {} }}", Vec::from_iter(entries).join(", "))
}
