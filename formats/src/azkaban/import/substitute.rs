//! Substitutes a job's properties as far as can be done before a run, leaving holes for the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use millrace_flow::context::Context;
use millrace_flow::model::Properties;
use millrace_flow::properties::{self, JOB_ID, WORKING_DIR};
use millrace_flow::{Object, names};

use super::idioms;
use super::pieces::{Piece, Pieces, WORKSPACE, is_hole};
use super::seen::Seen;

const DEEPEST: usize = 100;
const MOST_BYTES: usize = 32 << 20;
const MOST_HOLES: usize = 20_000;

pub struct Substitution<'a> {
    seen: &'a Seen<'a>,
    pieces: &'a mut Pieces,
    /// The inherited properties that are to be parameters.
    open: &'a BTreeSet<&'a str>,
    /// With `${}` replaced and `$()` still in place, as an enclosing expression must see it.
    expanded: BTreeMap<String, String>,
    in_progress: Vec<String>,
    bytes: usize,
}

impl<'a> Substitution<'a> {
    pub fn new(seen: &'a Seen<'a>, pieces: &'a mut Pieces, open: &'a BTreeSet<&'a str>) -> Self {
        let (expanded, in_progress, bytes) = Default::default();
        Self { seen, pieces, open, expanded, in_progress, bytes }
    }

    /// Those that the job sees, and `built_in`.
    pub fn all<'n>(mut self, built_in: impl Iterator<Item = &'n str>) -> Properties {
        let mut names = Vec::from_iter(self.seen.settings.keys().map(|name| name.to_string()));
        names.extend(built_in.map(str::to_owned));
        let value = |name: String| {
            let expanded = self.look_up(&name);
            let value = self.evaluate(&name, &expanded);
            (name, value)
        };
        names.into_iter().map(value).collect()
    }

    fn broken(&mut self, key: &str, why: &str) -> String {
        self.pieces.hole(Piece::Broken { key: key.to_owned(), why: why.to_owned() })
    }

    fn look_up(&mut self, name: &str) -> String {
        if let Some(known) = self.expanded.get(name) {
            return known.clone();
        } else if self.in_progress.iter().any(|other| other == name) {
            return self.broken(name, "it refers to itself");
        } else if self.in_progress.len() == DEEPEST {
            return self.broken(name, "it lies under too many other properties");
        }
        self.in_progress.push(name.to_owned());
        let value = self.value(name);
        self.in_progress.pop();
        self.expanded.insert(name.to_owned(), value.clone());
        value
    }

    fn value(&mut self, name: &str) -> String {
        let (seen, owned) = (self.seen, name.to_owned());
        let Some(visible) = seen.settings.get(name) else {
            return self.built_in(name).unwrap_or_else(|| match seen.writers(name, false) {
                parents if parents.is_empty() && names::check("parameter", name).is_ok() => {
                    self.pieces.hole(Piece::Param { name: owned, default: None })
                }
                parents => self.pieces.hole(Piece::Output { name: owned, parents, default: None }),
            });
        };
        let written = &visible.setting.value;
        let value = self.expand(name, written);
        if name == WORKING_DIR {
            return self.working_dir(value);
        }
        let is_fixed = !value.contains(is_hole) && !value.contains("$(");
        let parents = seen.writers(name, true);
        let piece = if !parents.is_empty() && is_fixed {
            Piece::Output { name: owned, parents, default: Some(value) }
        } else if !parents.is_empty() {
            return self.broken(name, "a parent's output may replace it, and it is no plain value");
        } else if !self.open.contains(name) {
            return value;
        } else if is_fixed {
            Piece::Param { name: owned, default: Some(value) }
        } else {
            let evaluated = self.evaluate(name, &value);
            let Some(default) = self.pieces.as_one_date(&evaluated) else { return value };
            Piece::Computed { name: owned, default }
        };
        self.pieces.hole(piece)
    }

    fn folder(&self) -> String {
        let path = Path::new(WORKSPACE).join(self.seen.folder);
        path.to_string_lossy().trim_end_matches('/').to_owned()
    }

    fn working_dir(&mut self, given: String) -> String {
        let first = given.chars().next().and_then(|c| self.pieces.get(c));
        match first {
            Some(Piece::Param { .. } | Piece::Output { .. }) => {
                self.broken(WORKING_DIR, "only a run knows whether it is absolute")
            }
            _ => Path::new(&self.folder()).join(given).to_string_lossy().into_owned(),
        }
    }

    /// Looks for each name in the text made so far, which is what makes `${${name}}` work.
    fn expand(&mut self, key: &str, written: &str) -> String {
        if written.contains(is_hole) {
            return self.broken(key, "it has a private-use character");
        }
        let mut text = String::new();
        for piece in written.split_inclusive('}') {
            text += piece;
            self.bytes += piece.len();
            let Some(start) = text.rfind("${").filter(|_| text.ends_with('}')) else { continue };
            let tail = text[start..].to_owned();
            let name = properties::references(&tail).next().filter(|it| it.len() + 3 == tail.len());
            let value = match name {
                Some(name) => self.look_up(name),
                None if tail.contains(is_hole) && !tail.contains([':', '-', ' ']) => {
                    self.broken(key, "only a run knows the name of a property that it uses")
                }
                None => continue,
            };
            self.bytes += value.len();
            if self.bytes > MOST_BYTES || self.expanded.len() > MOST_HOLES {
                return self.broken(key, "the job's properties grow too large");
            }
            text.replace_range(start.., &value);
        }
        text
    }

    /// Blames the property that has the expression, which may be one that `key` uses.
    fn without_counterpart(&mut self, key: &str) -> String {
        let seen = self.seen;
        let has_one = |key: &String| {
            seen.settings.get(&**key).is_some_and(|it| it.setting.value.contains("$("))
        };
        let key = key.to_owned();
        let mut suspects = [key.clone()].into_iter().chain(seen.with_those_used([key.clone()]));
        let key = suspects.find(has_one).unwrap_or(key);
        self.broken(&key, "its `$(...)` is none of the forms that templates can express")
    }

    /// From the right, up to a bare name such as `$(date)`.
    fn evaluate(&mut self, key: &str, expanded: &str) -> String {
        let (mut text, mut left) = (expanded.to_owned(), expanded.len());
        while let Some(start) = text[..left].rfind("$(") {
            let mut depth = 0;
            let end = text[start..].find(|c| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                c == ')' && depth == 0
            });
            let Some(end) = end.map(|end| start + end) else {
                return self.without_counterpart(key);
            };
            let whole = text[start..=end].to_owned();
            let is_constant = !whole.contains(is_hole) && !whole.contains("new");
            let value = match idioms::translate(&text[start + 2..end], self.pieces) {
                Some(value) => value,
                None => match is_constant.then(|| constant(&whole)).flatten() {
                    Some(value) if value == whole => break,
                    Some(value) => value,
                    None => return self.without_counterpart(key),
                },
            };
            text.replace_range(start..=end, &value);
            left = start;
        }
        text
    }

    fn built_in(&mut self, name: &str) -> Option<String> {
        let seen = self.seen;
        let text = |expression: &str| Piece::Text(expression.to_owned());
        let date = |format: &str| Piece::Date { moment: "ts".into(), format: format.into() };
        let mut job_file = |ending: &str| {
            let run = self.pieces.hole(Piece::Number("run.id"));
            Some(format!("{WORKSPACE}/_job.{run}.{}.{ending}", seen.job.name))
        };
        let piece = match name.strip_prefix("azkaban.").unwrap_or(name) {
            WORKING_DIR if name == WORKING_DIR => return Some(self.folder()),
            "user.to.proxy" if name == "user.to.proxy" => text("run.user"),
            _ if !name.starts_with("azkaban.") => return None,
            "flow.flowid" => text("run.flow"),
            "flow.execid" => Piece::Number("run.id"),
            "flow.projectname" => text("run.project"),
            "flow.projectversion" => Piece::Number("run.version"),
            "flow.projectid" | "flow.projectlastchangedby" | "flow.projectlastchangeddate" => {
                return Some(self.broken(name, "templates have no such value"));
            }
            "flow.submituser" => text("run.user"),
            "flow.uuid" => text("run.uuid"),
            "flow.executionsource" => {
                text("run.kind if run.kind in ['schedule', 'event'] else 'adhoc'")
            }
            "flow.start.timezone" => return Some(seen.zone.to_owned()),
            "flow.start.timestamp" => {
                text("ts | date('%Y-%m-%dT%H:%M:%S.%3f%:z') | replace('+00:00', 'Z')")
            }
            "flow.start.year" => date("%Y"),
            "flow.start.month" => date("%m"),
            "flow.start.day" => date("%d"),
            "flow.start.hour" => date("%H"),
            "flow.start.minute" => date("%M"),
            "flow.start.second" => date("%S"),
            "flow.start.milliseconds" => date("%3f"),
            "job.attempt" => Piece::Number("(job.attempt - 1)"),
            "job.log.file" => return Some("/dev/stdout".into()),
            "job.metadata.file" => return job_file("meta"),
            "job.attachment.file" => return job_file("attach"),
            _ if name == JOB_ID && seen.job.member_of.is_none() => text("job.name"),
            _ => return seen.injected.get(name).cloned(),
        };
        Some(self.pieces.hole(piece))
    }
}

/// What a run makes of `$(...)` that depends on nothing.
fn constant(expression: &str) -> Option<String> {
    let with = Object::from_iter([("value".into(), expression.into())]);
    let (rendered, _) =
        properties::render_and_trace(&with, &BTreeMap::new(), &Context::default()).ok()?;
    rendered.with["value"].as_str().map(str::to_owned)
}
