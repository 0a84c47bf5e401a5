//! Resolves the names that siblings use for each other, in dependencies and in conditions.

use std::collections::{HashMap, HashSet};

use super::source::{Node, Source};
use crate::Report;
use crate::graph::{self, Vertex};
use crate::places::Place;

/// Dependencies that a whole project may follow to see whether conditions read later jobs. Such a
/// condition only reads `null`, so past this it is let through rather than take quadratic time.
const MOST_SEARCH_STEPS: usize = 5_000_000;

/// The nodes of one graph, with the dependencies that they declare.
#[derive(Default)]
pub struct Siblings {
    by_name: HashMap<String, usize>,
    declared: Vec<Declared>,
}

struct Declared {
    node: usize,
    needs: Vec<(String, Place)>,
}

impl Siblings {
    /// Blanks around a dependency's name, empty names and repeats are harmless.
    pub fn add<'a>(
        &mut self,
        source: &mut Source,
        node: Node,
        needs: impl Iterator<Item = (&'a str, &'a Place)>,
        report: &mut Report,
    ) {
        let name = &node.name;
        if name == "ROOT" {
            node.place.error(report, "the name `ROOT` is reserved; rename this job");
        }
        if let Some(&first) = self.by_name.get(name) {
            let Place { file, line } = &source.nodes[first].place;
            node.place.error(
                report,
                format!("job `{name}` is already defined at {file}:{line}; rename one"),
            );
            return;
        }
        let mut seen = HashSet::new();
        let needs = needs
            .map(|(name, place)| (name.trim(), place))
            .filter(|(name, _)| !name.is_empty() && seen.insert(*name))
            .map(|(name, place)| (name.to_owned(), place.clone()))
            .collect();
        self.by_name.insert(name.clone(), source.nodes.len());
        self.declared.push(Declared { node: source.nodes.len(), needs });
        source.nodes.push(node);
    }

    pub fn nodes(&self) -> Vec<usize> {
        self.declared.iter().map(|declared| declared.node).collect()
    }
}

#[derive(Default)]
pub struct Linker {
    search_steps: usize,
}

impl Linker {
    pub fn link(&mut self, source: &mut Source, siblings: &Siblings, report: &mut Report) {
        let vertices: Vec<Vertex<'_>> = (siblings.declared.iter())
            .map(|Declared { node, needs }| Vertex {
                name: &source.nodes[*node].name,
                file: needs.first().map_or("", |(_, place)| &place.file),
                needs: needs.iter().map(|(name, place)| (name.as_str(), place.line)).collect(),
            })
            .collect();
        let edges = graph::check(&vertices, report);
        let nodes = siblings.nodes();
        for (rank, &vertex) in edges.order.iter().enumerate() {
            let node = &mut source.nodes[nodes[vertex]];
            node.rank = rank;
            node.needs = edges.needs[vertex].iter().map(|&need| nodes[need]).collect();
        }
        for node in nodes {
            self.check_condition(source, siblings, node, report);
        }
    }

    fn check_condition(
        &mut self,
        source: &Source,
        siblings: &Siblings,
        node: usize,
        report: &mut Report,
    ) {
        let Some(condition) = &source.nodes[node].condition else { return };
        for name in condition.jobs() {
            let problem = match siblings.by_name.get(name) {
                Some(&other) if !self.waits_for(source, other, node) => continue,
                Some(_) => {
                    "which cannot have finished before this job; read one that it depends on"
                        .to_owned()
                }
                None => {
                    let names = siblings
                        .declared
                        .iter()
                        .map(|other| source.nodes[other.node].name.as_str());
                    format!("which is not a job beside this one{}", report.suggestion(name, names))
                }
            };
            condition.place.error(report, format!("the condition reads `{name}`, {problem}"));
        }
    }

    /// Whether `later` is `earlier` or depends on it.
    fn waits_for(&mut self, source: &Source, later: usize, earlier: usize) -> bool {
        let mut pending = vec![later];
        let mut seen = HashSet::new();
        while let Some(node) = pending.pop() {
            if node == earlier {
                return true;
            }
            let Node { rank, needs, .. } = &source.nodes[node];
            if *rank > source.nodes[earlier].rank
                && self.search_steps < MOST_SEARCH_STEPS
                && seen.insert(node)
            {
                self.search_steps += needs.len();
                pending.extend(needs);
            }
        }
        false
    }
}
