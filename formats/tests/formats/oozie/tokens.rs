//! Random workflows on the engine, against Oozie's way of passing tokens.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use millrace_flow::context::RunFacts;
use millrace_flow::graph::Graph;
use millrace_flow::run::{Moment, Outcome, Run};
use millrace_flow::{JobState, Object, RunState};
use proptest::prelude::*;

use super::{sound, workflow};
use crate::support::seeded;

const END: usize = 0;
const KILL: usize = 1;

enum Node {
    End,
    Kill,
    Action([usize; 2]),
    Decision([usize; 2]),
    Fork(Vec<usize>),
    Join { paths: usize, next: usize },
}

/// Nodes lead only to earlier ones.
struct Maker {
    nodes: Vec<Node>,
    dice: std::vec::IntoIter<usize>,
}

impl Maker {
    fn roll(&mut self, sides: usize) -> usize {
        self.dice.next().unwrap_or(0) % sides
    }

    fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// A stretch of nodes that leads to `exit`. Errors may also go to `handlers`, which all paths share.
    fn stretch(&mut self, exit: usize, handlers: &[usize], depth: usize) -> usize {
        let mut own = vec![exit];
        for _ in 0..=self.roll(3) {
            let (next, any) = (own[own.len() - 1], own[self.roll(own.len())]);
            let handler = handlers[self.roll(handlers.len())];
            let node = match self.roll(7) {
                0 | 1 => Node::Action([next, handler]),
                2 => Node::Decision([next, any]),
                3 => Node::Decision([next, KILL]),
                4 if depth < 2 => {
                    let paths = 2 + self.roll(2);
                    let join = self.add(Node::Join { paths, next });
                    Node::Fork(
                        (0..paths).map(|_| self.stretch(join, handlers, depth + 1)).collect(),
                    )
                }
                _ => Node::Action([next, any]),
            };
            own.push(self.add(node));
        }
        own[own.len() - 1]
    }
}

fn name(node: usize) -> String {
    ["end", "fail"].get(node).map_or(format!("n-{node}"), |name| (*name).into())
}

fn xml((at, node): (usize, &Node)) -> String {
    let own = name(at);
    match node {
        Node::End | Node::Kill => String::new(),
        Node::Action(to) => {
            let [ok, error] = to.map(name);
            format!("<action name='{own}'><fs/><ok to='{ok}'/><error to='{error}'/></action>")
        }
        Node::Decision(to) => {
            let [case, default] = to.map(name);
            format!(
                "<decision name='{own}'><switch><case to='{case}'>true</case><default to='{default}'/>\
                 </switch></decision>"
            )
        }
        Node::Fork(paths) => {
            let paths = paths.iter().map(|it| format!("<path start='{}'/>", name(*it)));
            format!("<fork name='{own}'>{}</fork>", String::from_iter(paths))
        }
        Node::Join { next, .. } => format!("<join name='{own}' to='{}'/>", name(*next)),
    }
}

/// A node that two tokens reach runs once.
#[derive(Default)]
struct Tokens {
    arrivals: BTreeMap<usize, usize>,
    running: BTreeSet<usize>,
    result: Option<RunState>,
}

impl Tokens {
    fn arrive(&mut self, nodes: &[Node], at: usize) {
        let count = self.arrivals.entry(at).or_default();
        *count += 1;
        match &nodes[at] {
            Node::Join { paths, next } if count == paths => self.arrive(nodes, *next),
            Node::Join { .. } => {}
            _ if *count > 1 => {}
            Node::Fork(paths) => paths.iter().for_each(|path| self.arrive(nodes, *path)),
            Node::End => (self.running, self.result) = (BTreeSet::new(), Some(RunState::Succeeded)),
            Node::Kill => (self.running, self.result) = ([KILL].into(), Some(RunState::Failed)),
            Node::Action(_) | Node::Decision(_) => drop(self.running.insert(at)),
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn after_every_event_the_same_nodes_are_running(dice in prop::collection::vec(0..420_usize, 400)) {
        let mut maker = Maker { nodes: vec![Node::End, Node::Kill], dice: dice.into_iter() };
        let handlers = [KILL, maker.add(Node::Action([KILL, KILL])), maker.add(Node::Action([END, KILL]))];
        let start = maker.stretch(END, &handlers, 0);
        let text = workflow(&name(start), &String::from_iter(maker.nodes.iter().enumerate().map(xml)));
        let graph = Graph::new(sound(&[("workflow.xml", &text)]).flows.remove(0)).unwrap();
        let mut run = Run::new(Arc::new(graph), Arc::new(RunFacts::default()), &[]);
        let vars = BTreeMap::new();
        let moment = Moment { now: Timestamp::UNIX_EPOCH, vars: &vars };
        let mut tokens = Tokens::default();
        run.start(moment);
        tokens.arrive(&maker.nodes, start);
        loop {
            let mut running = BTreeSet::new();
            for job in 0..run.size() {
                match run.job(job).state {
                    JobState::Queued => run.begin(job, moment.now),
                    JobState::Cancelling => run.finish(job, Outcome::Cancelled { reason: "".into() }, moment),
                    _ => {}
                }
                running.extend((run.job(job).state == JobState::Running).then(|| run.name(job).to_owned()));
            }
            prop_assert_eq!(running, tokens.running.iter().copied().map(name).collect(), "{}", text);
            let Some(&node) = tokens.running.iter().nth(maker.roll(tokens.running.len().max(1))) else {
                break;
            };
            let (job, way) = (run.find(&name(node)).unwrap(), usize::from(maker.roll(4) == 1));
            let mut outcome = Outcome::Succeeded;
            tokens.running.remove(&node);
            if let Node::Action(to) | Node::Decision(to) = maker.nodes[node] {
                if matches!(maker.nodes[node], Node::Decision(_)) {
                    run.set_outputs(job, Object::from_iter([("to".into(), name(to[way]).into())]));
                } else if way == 1 {
                    outcome = Outcome::Failed { reason: "".into(), retryable: true, exit_code: None };
                }
                tokens.arrive(&maker.nodes, to[way]);
            }
            run.finish(job, outcome, moment);
        }
        prop_assert_eq!(Some(run.progress().state), tokens.result, "{}", text);
    }
}
