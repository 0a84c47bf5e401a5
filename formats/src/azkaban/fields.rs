//! Reads a YAML map with fixed keys as Azkaban does: the last repeat wins, and null is absent.

use super::source::{Setting, Settings};
use crate::Report;
use crate::places::Place;
use crate::yaml::Node;

pub struct Fields<'a> {
    /// Such as "a node", for messages.
    what: &'static str,
    pub place: Place,
    map: &'a Node,
}

impl<'a> Fields<'a> {
    pub fn new(
        what: &'static str,
        file: &Place,
        map: &'a Node,
        keys: &[&str],
        report: &mut Report,
    ) -> Option<Self> {
        let place = file.at(map.line);
        let Some(entries) = map.entries() else {
            place.error(report, format!("{what} must be a map, but this is {}", map.kind()));
            return None;
        };
        for entry in entries.iter().filter(|entry| !keys.contains(&entry.key.as_str())) {
            let mut hint = report.suggestion(&entry.key, keys.iter().copied());
            if hint.is_empty() && keys.contains(&"config") {
                hint = "; a property goes under `config`".to_owned();
            } else if hint.is_empty() {
                hint = format!("; use {}", keys.join(", "));
            }
            file.at(entry.line)
                .error(report, format!("unknown key `{}` in {what}{hint}", entry.key));
        }
        Some(Self { what, place, map })
    }

    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.map.get(key).map(|entry| &entry.value).filter(|value| !value.is_null())
    }

    pub fn require(&self, key: &str, report: &mut Report) -> Option<&'a Node> {
        let value =
            self.get(key).filter(|value| value.text().is_none_or(|text| !text.trim().is_empty()));
        if value.is_none() {
            self.place.error(report, format!("{} needs `{key}`", self.what));
        }
        value
    }

    pub fn warn_unused(&self, keys: &[&str], when: &str, report: &mut Report) {
        for key in keys {
            if let Some(value) = self.get(key) {
                self.place.at(value.line).warning(report, format!("`{key}` has no effect {when}"));
            }
        }
    }

    pub fn text(&self, key: &str, report: &mut Report) -> Option<Setting> {
        self.scalar(key, self.get(key)?, report)
    }

    /// Without blanks around it.
    pub fn required_text(&self, key: &str, report: &mut Report) -> Option<Setting> {
        self.scalar(key, self.require(key, report)?, report).map(|setting| setting.trimmed())
    }

    pub fn list(&self, key: &str, report: &mut Report) -> &'a [Node] {
        let Some(value) = self.get(key) else { return &[] };
        value.items().unwrap_or_else(|| {
            let message = format!(
                "`{key}` must be a list, but this is {}; start each item with `- `",
                value.kind()
            );
            self.place.at(value.line).error(report, message);
            &[]
        })
    }

    pub fn texts(&self, key: &str, report: &mut Report) -> Vec<Setting> {
        self.list(key, report).iter().filter_map(|item| self.scalar(key, item, report)).collect()
    }

    /// A flat map, whose values keep their spelling.
    pub fn settings(&self, key: &str, report: &mut Report) -> Settings {
        let Some(value) = self.get(key) else { return Settings::new() };
        let entries = value.entries().unwrap_or_else(|| {
            let message =
                format!("`{key}` must be a map, but this is {}; write `name: value`", value.kind());
            self.place.at(value.line).error(report, message);
            &[]
        });
        (entries.iter())
            .filter_map(|entry| {
                Some((entry.key.clone(), self.scalar(&entry.key, &entry.value, report)?))
            })
            .collect()
    }

    fn scalar(&self, key: &str, value: &Node, report: &mut Report) -> Option<Setting> {
        let place = self.place.at(value.line);
        let Some(text) = value.text() else {
            place.error(
                report,
                format!("`{key}` takes text, but this is {}; put it in quotes", value.kind()),
            );
            return None;
        };
        Some(Setting {
            value: if value.is_null() { String::new() } else { text.to_owned() },
            place,
        })
    }
}
