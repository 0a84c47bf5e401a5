//! A workflow's nodes and transitions, checked as Oozie checks them at submission.

use std::collections::HashMap;

use millrace_flow::names::excerpt;

use super::xml::Element;
use crate::Report;
use crate::graph::{self, Vertex};

const MOST_NODES: usize = 5000;
const NODES: [&str; 6] = ["action", "decision", "fork", "join", "kill", "end"];

/// When a transition is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum On {
    /// Out of a fork or a join.
    Passing,
    Ok,
    Error,
    /// An action's two transitions lead to one node.
    Either,
    /// A decision chose it.
    Choice,
}

pub struct Node<'x> {
    pub name: &'x str,
    pub element: &'x Element,
    pub is_reachable: bool,
    /// From the reachable nodes.
    pub incoming: Vec<(usize, On)>,
    /// How many forks may be open when it is left.
    pub open_forks: usize,
    /// For a join, the paths of its fork.
    pub paths: usize,
    outgoing: Vec<(usize, On)>,
}

impl Node<'_> {
    pub fn is(&self, kind: &str) -> bool {
        self.element.name == kind
    }
}

pub struct Nodes<'x> {
    pub all: Vec<Node<'x>>,
    pub start: Option<usize>,
}

impl<'x> Nodes<'x> {
    pub fn read(root: &'x Element, report: &mut Report) -> Self {
        let (mut all, mut by_name) = (Vec::new(), HashMap::new());
        for element in root.children.iter().filter(|it| NODES.contains(&it.name.as_str())) {
            let Some(name) = element.required_attribute("name", report) else { continue };
            if all.len() == MOST_NODES {
                element.error(report, format!("a workflow may have {MOST_NODES} nodes; split it"));
                break;
            } else if by_name.contains_key(name) {
                element.error(report, format!("two nodes are named `{}`", excerpt(name)));
                continue;
            } else if !is_name(name) {
                let rule = "start with a letter, and use up to 128 letters, digits, `_` and `-`";
                element.error(report, format!("`{}` cannot name a node: {rule}", excerpt(name)));
            }
            by_name.insert(name, all.len());
            let (incoming, outgoing) = Default::default();
            let (is_reachable, open_forks, paths) = (false, 0, 0);
            all.push(Node { name, element, is_reachable, incoming, open_forks, paths, outgoing });
        }
        root.required("end", report);
        let find = |at: &Element, report: &mut Report| {
            let name =
                at.required_attribute(if at.name == "path" { "start" } else { "to" }, report)?;
            let found = by_name.get(name).copied();
            if found.is_none() {
                let hint = report.suggestion(name, by_name.keys().copied());
                at.error(report, format!("there is no node `{}`{hint}", excerpt(name)));
            }
            found
        };
        for node in &mut all {
            for (at, on) in transitions(node.element, report) {
                let Some(target) = find(at, report) else { continue };
                match node.outgoing.iter_mut().find(|it| it.0 == target) {
                    Some(_) if on == On::Passing => {
                        at.error(report, "the fork has this path twice")
                    }
                    Some(earlier) if on == On::Error => earlier.1 = On::Either,
                    Some(_) => {}
                    None => node.outgoing.push((target, on)),
                }
            }
        }
        let start = root.required("start", report).and_then(|start| find(start, report));
        let mut nodes = Self { all, start };
        nodes.follow(report);
        nodes.order(report);
        nodes
    }

    /// Visits what can be reached, errors last, and pairs each join with its fork.
    fn follow(&mut self, report: &mut Report) {
        // A strand is one path of a fork: that fork, and the strand that the fork is on.
        let mut strands: Vec<(usize, Option<usize>)> = Vec::new();
        let mut reached_on = vec![None; self.all.len()];
        let mut pending = Vec::from_iter(self.start.map(|start| (start, None)));
        let (mut after_errors, mut is_usual) = (Vec::new(), true);
        while !pending.is_empty() || !after_errors.is_empty() {
            is_usual &= !pending.is_empty();
            let Some((index, mut strand)) = pending.pop().or_else(|| after_errors.pop()) else {
                break;
            };
            let Node { name, element, .. } = self.all[index];
            let fork_of = |strand: Option<usize>| strand.map(|it| strands[it].0);
            if let Some(earlier) = reached_on[index] {
                let clashes = match element.name.as_str() {
                    "kill" | "end" => false,
                    "join" => fork_of(earlier) != fork_of(strand),
                    _ => earlier != strand,
                };
                if clashes && is_usual {
                    let message = format!(
                        "`{name}` is reached both inside a fork's path and from outside it"
                    );
                    element.error(report, message + "; end each path at its fork's own <join>");
                }
                continue;
            }
            (reached_on[index], self.all[index].is_reachable) = (Some(strand), true);
            match (self.all[index].is("join"), strand.map(|it| strands[it])) {
                (true, Some((fork, outer))) => {
                    (self.all[index].paths, strand) = (self.all[fork].outgoing.len(), outer);
                }
                (true, None) => element.error(report, format!("the join `{name}` has no fork")),
                (false, _) => {}
            }
            for (target, on) in self.all[index].outgoing.clone() {
                self.all[target].incoming.push((index, on));
                let mut onward = strand;
                if self.all[index].is("fork") {
                    onward = Some(strands.len());
                    strands.push((index, strand));
                }
                (if on == On::Error { &mut after_errors } else { &mut pending })
                    .push((target, onward));
            }
        }
    }

    /// Reports and drops the transitions that close a cycle, and counts open forks.
    fn order(&mut self, report: &mut Report) {
        let vertices = Vec::from_iter(self.all.iter().map(|node| {
            let needs = node.incoming.iter().map(|it| &self.all[it.0]);
            let needs = needs.map(|source| (source.name, source.element.line)).collect();
            Vertex { name: node.name, file: &node.element.file, needs }
        }));
        let edges = graph::check(&vertices, report);
        for &index in &edges.order {
            let before = edges.needs[index].iter().map(|&it| self.all[it].open_forks).max();
            let node = &mut self.all[index];
            node.incoming.retain(|it| edges.needs[index].contains(&it.0));
            node.incoming.sort_by_key(|it| it.0);
            node.open_forks = (before.unwrap_or(0) + usize::from(node.is("fork")))
                .saturating_sub(node.is("join").into());
        }
    }

    /// The actions that may have run before a node.
    pub fn actions_before(&self, index: usize) -> Vec<String> {
        let (mut seen, mut pending) = (vec![false; self.all.len()], vec![index]);
        while let Some(next) = pending.pop() {
            let sources = self.all[next].incoming.iter().map(|it| it.0);
            pending.extend(sources.filter(|&it| !std::mem::replace(&mut seen[it], true)));
        }
        // What never runs may name any action.
        let is_before = |at: usize| seen[at] || !self.all[index].is_reachable;
        let before = self.all.iter().enumerate().filter(|it| it.1.is("action") && is_before(it.0));
        before.map(|(_, node)| node.name.into()).collect()
    }
}

fn is_name(name: &str) -> bool {
    name.len() <= 128
        && name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

fn transitions<'x>(node: &'x Element, report: &mut Report) -> Vec<(&'x Element, On)> {
    match node.name.as_str() {
        "action" => [("ok", On::Ok), ("error", On::Error)]
            .into_iter()
            .filter_map(|(name, on)| Some((node.required(name, report)?, on)))
            .collect(),
        "decision" => {
            let Some(switch) = node.required("switch", report) else { return Vec::new() };
            switch.allow("case default", report);
            let all = switch.all("case").chain(switch.required("default", report));
            all.map(|case| (case, On::Choice)).collect()
        }
        "fork" => {
            node.allow("path", report);
            node.all("path").map(|path| (path, On::Passing)).collect()
        }
        "join" => vec![(node, On::Passing)],
        _ => Vec::new(),
    }
}
