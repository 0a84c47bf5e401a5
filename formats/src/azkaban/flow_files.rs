//! Flow 2.0: a `.project` file, and a YAML `.flow` file a flow.

use std::borrow::Cow;
use std::collections::HashMap;

use super::condition::Condition;
use super::fields::Fields;
use super::link::{Linker, Siblings};
use super::size::Budget;
use super::source::{EMBEDDED, Head, Layer, NamedFlow, Node, Plan, Source, parameter_defaults};
use super::{NOT_UTF8, files_ending, pool, stem, trigger};
use crate::files::split_path;
use crate::places::Place;
use crate::yaml::{self, Value};
use crate::{Bundle, Report};

/// Azkaban reads the top of a file and its nodes alike.
const KEYS: [&str; 7] = ["name", "type", "config", "dependsOn", "nodes", "condition", "trigger"];
const VERSION: &str = "azkaban-flow-version";

/// `None` if the project is too large.
pub fn read(bundle: &mut Bundle, report: &mut Report) -> Option<Source> {
    check_project_files(bundle, report);
    let mut reader = Reader::default();
    let mut first_files = HashMap::new();
    for file in &files_ending(bundle, ".flow") {
        let name = stem(file, ".flow").unwrap_or_default();
        let first = *first_files.entry(name).or_insert(file);
        if first != file {
            report.error(
                file,
                1,
                format!("flow `{name}` is already defined by {first}; rename one"),
            );
        } else if let Some(document) = read_yaml(bundle, file, report) {
            reader.flow(name, &Place::start_of(file), &document, report)?;
        }
    }
    Some(reader.source)
}

fn check_project_files(bundle: &mut Bundle, report: &mut Report) {
    let mut first_files = HashMap::new();
    for file in &files_ending(bundle, ".project") {
        let first = *first_files.entry(split_path(file).0).or_insert(file);
        if first != file {
            report.error(
                file,
                1,
                format!("a folder may have one `.project` file; remove this or {first}"),
            );
        }
        let Some(document) = read_yaml(bundle, file, report) else { continue };
        let is_two = |text: &str| text.contains('.') && text.parse() == Ok(2.0);
        match document.get(VERSION) {
            Some(entry) if entry.value.plain().is_some_and(is_two) => {}
            Some(entry) => {
                report.error(file, entry.line, format!("`{VERSION}` must be 2.0, without quotes"))
            }
            None => report.error(
                file,
                1,
                format!("the version is missing; add the line `{VERSION}: 2.0`"),
            ),
        }
    }
}

/// Bytes that are not UTF-8 are a mistake only if they outlast the comments.
fn read_yaml(bundle: &mut Bundle, file: &str, report: &mut Report) -> Option<yaml::Node> {
    let bytes = bundle.read(file).map_err(|diagnostic| report.push(diagnostic)).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let parsed = match (yaml::parse(file, text.as_bytes()), text) {
        (Ok(document), Cow::Owned(_)) => {
            let errors_before = report.error_count();
            report_replaced_bytes(file, &document, report);
            return (report.error_count() == errors_before).then_some(document);
        }
        // The encoding is the likelier cause, and this names it.
        (Err(_), Cow::Owned(_)) if bytes.contains(&0) => yaml::parse(file, &bytes),
        (parsed, _) => parsed,
    };
    parsed.map_err(|diagnostic| report.push(diagnostic)).ok()
}

fn report_replaced_bytes(file: &str, node: &yaml::Node, report: &mut Report) {
    let check = |text: &str, line: u32, report: &mut Report| {
        if text.contains(char::REPLACEMENT_CHARACTER) {
            report.error(file, line, NOT_UTF8);
        }
    };
    match &node.value {
        Value::Scalar(text, _) => check(text, node.line, report),
        Value::List(items) => {
            items.iter().for_each(|item| report_replaced_bytes(file, item, report))
        }
        Value::Map(entries) => entries.iter().for_each(|entry| {
            check(&entry.key, entry.line, report);
            report_replaced_bytes(file, &entry.value, report);
        }),
    }
}

#[derive(Default)]
struct Reader {
    source: Source,
    linker: Linker,
    budget: Budget,
}

impl Reader {
    fn flow(
        &mut self,
        name: &str,
        place: &Place,
        document: &yaml::Node,
        report: &mut Report,
    ) -> Option<()> {
        let Some(fields) = Fields::new("a flow", place, document, &KEYS, report) else {
            return Some(());
        };
        fields.warn_unused(&["dependsOn", "condition"], "at the top of a flow", report);
        let settings = fields.settings("config", report);
        self.budget.spend_on(&settings, place, report)?;
        let (pool, defaults) = (settings.get(pool::KEY).cloned(), parameter_defaults(&settings));
        let layer = self.source.layers.len();
        self.source.layers.push(Layer { parent: None, settings });
        let plan = self.plan(&fields, layer, report)?;
        let schedule = fields.get("trigger").and_then(|node| trigger::read(place, node, report));
        self.source.flows.push(NamedFlow {
            name: name.to_owned(),
            place: place.clone(),
            plan,
            head: Head::Config { layer },
            pool,
            defaults,
            schedule,
        });
        Some(())
    }

    /// The YAML reader bounds how deep this goes.
    fn plan(&mut self, flow: &Fields<'_>, layer: usize, report: &mut Report) -> Option<usize> {
        flow.require("nodes", report);
        let mut siblings = Siblings::default();
        for item in flow.list("nodes", report) {
            let Some(fields) = Fields::new("a node", &flow.place, item, &KEYS, report) else {
                continue;
            };
            let [name, job_type] = ["name", "type"].map(|key| fields.required_text(key, report));
            let mut node = Node {
                job_type: job_type.unwrap_or_default(),
                own: fields.settings("config", report),
                layer: Some(layer),
                condition: fields
                    .text("condition", report)
                    .and_then(|text| Condition::parse(&text, report)),
                ..Node::default()
            };
            self.budget.spend_on(&node.own, &fields.place, report)?;
            fields.warn_unused(&["trigger"], "on a node", report);
            if node.job_type.value == EMBEDDED {
                node.embeds = Some(self.plan(&fields, layer, report)?);
            } else {
                fields.warn_unused(&["nodes"], "unless the node's type is `flow`", report);
            }
            let needs = fields.texts("dependsOn", report);
            if let Some(name) = name {
                let needs = needs.iter().map(|need| (need.value.as_str(), &need.place));
                siblings.add(
                    &mut self.source,
                    Node { name: name.value, place: name.place, ..node },
                    needs,
                    report,
                );
            }
        }
        self.linker.link(&mut self.source, &siblings, report);
        self.source.plans.push(Plan { ends: siblings.nodes() });
        Some(self.source.plans.len() - 1)
    }
}
