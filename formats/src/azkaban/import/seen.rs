//! The properties that one job sees, each with its place and with who could replace it.

use std::collections::{BTreeMap, BTreeSet};

use millrace_flow::context::Context;
use millrace_flow::model::Properties;
use millrace_flow::properties::{self, Level};
use millrace_flow::{Flow, Job};

use super::habits::Habits;
use crate::azkaban::source::{NamedFlow, Node, Setting, Source};
use crate::places::Place;

pub struct Visible<'a> {
    pub setting: &'a Setting,
    /// 0 for the job's own, 1 for its group's and so on. `None` if a run's parameter overrides it.
    pub level: Option<usize>,
}

pub struct Seen<'a> {
    pub job: &'a Job,
    pub node: &'a Node,
    pub folder: &'a str,
    pub zone: &'a str,
    pub settings: BTreeMap<&'a str, Visible<'a>>,
    /// `azkaban.job.*` and the like.
    pub injected: Properties,
    /// For the job and then each group around it, the parents that have outputs.
    pub parents: Vec<Vec<(&'a str, &'a Habits)>>,
}

impl<'a> Seen<'a> {
    /// `levels` are the job and then the groups around it.
    pub fn new(
        source: &'a Source,
        named: &'a NamedFlow,
        flow: &'a Flow,
        levels: &[(&'a Job, &'a Node)],
    ) -> Self {
        let (job, node) = levels[0];
        let own = levels.iter().enumerate().map(|(level, (_, node))| (&node.own, Some(level)));
        let layers = source.layers_from(node.layer).map(|layer| &source.layers[layer].settings);
        let inherited = std::iter::once(&*named.defaults).chain(layers).map(|it| (it, None));
        let mut settings = BTreeMap::new();
        for (layer, level) in own.chain(inherited) {
            for (key, setting) in layer {
                settings.entry(key.as_str()).or_insert(Visible { setting, level });
            }
        }
        let alone = [Level { job, inputs: Vec::new() }];
        let mut injected = properties::merge(&Flow::default(), &alone, &Context::default());
        injected
            .retain(|key, _| key.starts_with("azkaban.job.") || key == "azkaban.flow.nested.path");
        settings.retain(|key, _| !injected.contains_key(*key));
        let zone = flow.timezone.as_deref().unwrap_or("UTC");
        Self { job, node, folder: &node.folder, zone, settings, injected, parents: Vec::new() }
    }

    pub fn place_of(&self, key: &str) -> &'a Place {
        self.settings.get(key).map_or(&self.node.place, |it| &it.setting.place)
    }

    /// The jobs whose output may become the property `name`, the strongest last. Where the property
    /// has a value already, only those count that are seen to write this name.
    pub fn writers(&self, name: &str, must_name_it: bool) -> Vec<String> {
        let levels = self.settings.get(name).and_then(|it| it.level).unwrap_or(usize::MAX);
        let parents = self.parents.iter().take(levels).rev().flatten();
        let writers = parents.filter(|(_, habits)| !must_name_it || habits.may_output(name));
        writers.map(|(job, _)| job.to_string()).collect()
    }

    /// `keys`, and the properties that they use, directly or through others.
    pub fn with_those_used(&self, keys: impl IntoIterator<Item = String>) -> BTreeSet<String> {
        let (mut used, mut pending) = (BTreeSet::new(), Vec::from_iter(keys));
        while let Some(key) = pending.pop() {
            if let Some(visible) = self.settings.get(&*key).filter(|_| !used.contains(&key)) {
                pending.extend(properties::references(&visible.setting.value).map(str::to_owned));
            }
            used.insert(key);
        }
        used
    }
}
