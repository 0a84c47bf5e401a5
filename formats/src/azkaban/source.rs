//! A project as its files declare it, each job once and everything with its place.

use std::collections::BTreeMap;
use std::rc::Rc;

use millrace_flow::model::{Properties, Schedule};

use super::condition::Condition;
use crate::places::Place;

#[derive(Debug, Clone, Default)]
pub struct Setting {
    pub value: String,
    pub place: Place,
}

impl Setting {
    pub fn trimmed(&self) -> Self {
        Self { value: self.value.trim().to_owned(), place: self.place.clone() }
    }

    pub fn is_true(&self) -> bool {
        self.value.trim().eq_ignore_ascii_case("true")
    }
}

pub type Settings = BTreeMap<String, Setting>;

pub fn values(settings: &Settings) -> Properties {
    settings.iter().map(|(key, setting)| (key.clone(), setting.value.clone())).collect()
}

/// What jobs inherit: a folder's `.properties` files, or a flow's top-level `config`.
#[derive(Debug)]
pub struct Layer {
    pub parent: Option<usize>,
    pub settings: Settings,
}

/// A job or an embedded flow.
#[derive(Debug, Default)]
pub struct Node {
    pub name: String,
    pub place: Place,
    pub job_type: Setting,
    pub own: Settings,
    pub layer: Option<usize>,
    /// Where its commands start, relative to the project's root.
    pub folder: String,
    pub condition: Option<Condition>,
    /// The plan that it runs, if it is an embedded flow.
    pub embeds: Option<usize>,
    /// Set by linking, as is `rank`.
    pub needs: Vec<usize>,
    /// Among siblings, a node ranks after all that it needs.
    pub rank: usize,
}

/// The type of a node that is an embedded flow.
pub const EMBEDDED: &str = "flow";

/// A graph of siblings: these nodes and everything that they need.
#[derive(Debug)]
pub struct Plan {
    pub ends: Vec<usize>,
}

/// Where the properties that concern a whole flow are.
#[derive(Debug, Clone, Copy)]
pub enum Head {
    LastJob(usize),
    Config { layer: usize },
}

/// A plan that can be run by name.
#[derive(Debug)]
pub struct NamedFlow {
    pub name: String,
    pub place: Place,
    pub plan: usize,
    pub head: Head,
    pub pool: Option<Setting>,
    /// Parameters that a run has unless its request sets them.
    pub defaults: Rc<Settings>,
    pub schedule: Option<Schedule>,
}

#[derive(Debug, Default)]
pub struct Source {
    pub layers: Vec<Layer>,
    pub nodes: Vec<Node>,
    pub plans: Vec<Plan>,
    pub flows: Vec<NamedFlow>,
}

impl Source {
    /// The positions of `layer` and of those under it.
    pub fn layers_from(&self, layer: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(layer, |&layer| self.layers[layer].parent)
    }

    pub fn inherited(&self, layer: Option<usize>, key: &str) -> Option<&Setting> {
        self.layers_from(layer).find_map(|layer| self.layers[layer].settings.get(key))
    }

    pub fn flow_setting(&self, flow: &NamedFlow, key: &str) -> Option<&Setting> {
        match flow.head {
            Head::LastJob(node) => self.setting(&self.nodes[node], key),
            Head::Config { layer } => self.inherited(Some(layer), key),
        }
    }

    /// What the node sets or inherits, leaving aside any flow that embeds it.
    pub fn setting<'a>(&'a self, node: &'a Node, key: &str) -> Option<&'a Setting> {
        node.own.get(key).or_else(|| self.inherited(node.layer, key))
    }
}

/// Each `param.override.NAME`, as NAME.
pub fn parameter_defaults(settings: &Settings) -> Rc<Settings> {
    let defaults = settings.iter().filter_map(|(key, setting)| {
        Some((key.strip_prefix("param.override.")?.to_owned(), setting.clone()))
    });
    Rc::new(defaults.collect())
}
