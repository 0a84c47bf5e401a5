//! A job's `artifacts`: the patterns that name its files, and which jobs are handed them.

use serde::{Deserialize, Serialize};

use crate::graph::{JobIndex, Node};
use crate::{Flow, Object};

/// The most jobs of one flow that may have `artifacts`.
pub const MAX_PRODUCERS: usize = 1000;

/// What a pattern has between two slashes.
#[derive(Debug)]
pub enum Part {
    /// `**`
    AnyFolders,
    Name(glob::Pattern),
}

impl Part {
    /// As in a shell, only a pattern that starts with a dot matches a hidden name.
    pub fn matches(&self, name: &str) -> bool {
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        match self {
            Self::AnyFolders => !name.starts_with('.'),
            Self::Name(pattern) => pattern.matches_with(name, options),
        }
    }
}

pub fn parse_pattern(text: &str) -> Result<Vec<Part>, String> {
    let refuse = |why: &str| format!("the pattern `{text}` of `artifacts` {why}");
    if text.trim().is_empty() {
        return Err("a pattern of `artifacts` is empty".into());
    }
    if text.starts_with('/') || text.starts_with("~/") {
        return Err(refuse("must be relative to the workspace"));
    }
    let part = |name| match name {
        ".." => Err(refuse("may not use `..`; copy the files into the workspace")),
        "**" => Ok(Part::AnyFolders),
        _ => glob::Pattern::new(name)
            .map(Part::Name)
            .map_err(|error| refuse(&format!("is not valid: {}", error.msg))),
    };
    text.split('/').filter(|name| !matches!(*name, "" | ".")).map(part).collect()
}

/// A pattern that matches only this text.
pub fn literal(text: &str) -> String {
    glob::Pattern::escape(text)
}

/// Patterns in the form that templates are rendered in, each under its position.
pub fn as_values(patterns: &[String]) -> Object {
    let entry =
        |(at, pattern): (usize, &String)| (format!("artifacts[{at}]"), pattern.as_str().into());
    patterns.iter().enumerate().map(entry).collect()
}

/// A set of jobs with `artifacts`, each by its rank among them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Producers(Vec<u32>);

impl Producers {
    pub fn contains(&self, rank: usize) -> bool {
        self.0.get(rank / 32).is_some_and(|word| word >> (rank % 32) & 1 == 1)
    }

    fn insert(&mut self, rank: usize) {
        self.0.resize(self.0.len().max(rank / 32 + 1), 0);
        self.0[rank / 32] |= 1 << (rank % 32);
    }

    fn extend(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }
}

/// For each job, its ancestors that have `artifacts`. Empty for a flow with none.
#[derive(Debug, Default)]
pub struct Lineage {
    /// By rank, which puts each after its ancestors.
    producers: Vec<JobIndex>,
    above: Vec<Producers>,
}

impl Lineage {
    pub(crate) fn new(flow: &Flow, nodes: &[Node], order: &[JobIndex]) -> Self {
        let produces = |&job: &JobIndex| !flow.jobs[job].artifacts.is_empty();
        let producers: Vec<_> = order.iter().copied().filter(produces).collect();
        if producers.is_empty() {
            return Self::default();
        }
        let mut ranks = vec![None; nodes.len()];
        let mut before_finally = Producers::default();
        for (rank, &job) in producers.iter().enumerate() {
            ranks[job] = Some(rank);
            if !flow.jobs[job].finally {
                before_finally.insert(rank);
            }
        }
        let mut above = vec![Producers::default(); nodes.len()];
        for &job in order {
            let mut own = Producers::default();
            if flow.jobs[job].finally {
                own.extend(&before_finally);
            }
            for &need in &nodes[job].needs {
                own.extend(&above[need]);
                ranks[need].into_iter().for_each(|rank| own.insert(rank));
            }
            above[job] = own;
        }
        Self { producers, above }
    }

    /// Only for a flow that has `artifacts`.
    pub fn of(&self, job: JobIndex) -> &Producers {
        &self.above[job]
    }

    /// Those whose files `job` is handed, with their ranks, the earliest first.
    pub fn before(&self, job: JobIndex) -> impl Iterator<Item = (usize, JobIndex)> {
        let ranked = self.producers.iter().copied().enumerate();
        ranked.filter(move |(rank, _)| self.of(job).contains(*rank))
    }
}
