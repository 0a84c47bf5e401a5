//! A flow with its names resolved to positions, built once and shared by all its runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::context::{Context, RunFacts, Upstream};
use crate::dating::Dating;
use crate::handover::{self, Lineage};
use crate::links::{FlowName, LinkKind};
use crate::model::Dialect;
use crate::properties::{self, Level};
use crate::render::References;
use crate::{Flow, Job, JobState, Object, template};

/// A job's position in its flow.
pub type JobIndex = usize;

#[derive(Debug)]
pub struct Graph {
    flow: Flow,
    nodes: Vec<Node>,
    by_name: HashMap<String, JobIndex>,
    order: Vec<JobIndex>,
    top_level: Vec<JobIndex>,
    checked_params: Vec<String>,
    job_types: BTreeSet<String>,
    job_pools: BTreeSet<Option<String>>,
    dating: Dating,
    lineage: Lineage,
    links: Vec<(FlowName, LinkKind)>,
}

#[derive(Debug, Default)]
pub(crate) struct Node {
    pub needs: Vec<JobIndex>,
    pub needed_by: Vec<JobIndex>,
    pub group: Option<JobIndex>,
    pub members: Vec<JobIndex>,
    references: References,
    /// Those of its `when` and its `for_each`, which the run evaluates before any attempt.
    pub early_references: Option<Box<References>>,
}

impl Graph {
    /// Loaders report a flow's mistakes with their places; this only refuses what cannot be run.
    pub fn new(flow: Flow) -> Result<Self, String> {
        let by_name: HashMap<_, _> =
            flow.jobs.iter().enumerate().map(|(index, job)| (job.name.clone(), index)).collect();
        if by_name.len() != flow.jobs.len() {
            return Err(format!("flow `{}` has two jobs of one name", flow.name));
        }
        let find = |name: &String| {
            let unknown = || format!("flow `{}` has no job `{name}`", flow.name);
            by_name.get(name).copied().ok_or_else(unknown)
        };
        let mut nodes: Vec<Node> = flow.jobs.iter().map(|_| Node::default()).collect();
        for (index, job) in flow.jobs.iter().enumerate() {
            for need in &job.needs {
                let need = find(need)?;
                nodes[index].needs.push(need);
                nodes[need].needed_by.push(index);
            }
            if let Some(group) = job.member_of.as_ref().map(find).transpose()? {
                nodes[index].group = Some(group);
                nodes[group].members.push(index);
            }
            if flow.dialect == Dialect::Native {
                nodes[index].references = template::references(&job.with, &job.env);
                let in_user = job.run_as.as_ref().and_then(|it| template::check(&it.user).ok());
                nodes[index].references.extend(in_user.unwrap_or_default());
                let patterns = handover::as_values(&job.artifacts);
                nodes[index].references.extend(template::references(&patterns, &BTreeMap::new()));
            }
            if job.when.is_some() || job.for_each.is_some() {
                let mut references = template::references(&for_each_values(job), &BTreeMap::new());
                if let Some(when) = &job.when {
                    let used = template::check_condition(when)
                        .map_err(|mistake| format!("job `{}`: {}", job.name, mistake.message))?;
                    references.extend(used);
                }
                nodes[index].early_references = Some(Box::new(references));
            }
        }
        let order = dependency_order(&flow, &nodes)
            .ok_or_else(|| format!("flow `{}` has a cycle", flow.name))?;
        let runnable = || flow.jobs.iter().filter(|job| job.needs_agent());
        let checked = flow.params.iter().filter(|(_, param)| param.is_checked());
        Ok(Self {
            top_level: (0..nodes.len()).filter(|&job| nodes[job].group.is_none()).collect(),
            checked_params: checked.map(|(name, _)| name.clone()).collect(),
            job_types: runnable().map(|job| job.job_type.clone()).collect(),
            job_pools: runnable().map(|job| job.pool.clone()).collect(),
            dating: Dating::new(&flow)?,
            lineage: Lineage::new(&flow, &nodes, &order),
            links: flow.links().collect(),
            flow,
            nodes,
            by_name,
            order,
        })
    }

    pub fn flow(&self) -> &Flow {
        &self.flow
    }

    pub fn dating(&self) -> &Dating {
        &self.dating
    }

    pub fn lineage(&self) -> &Lineage {
        &self.lineage
    }

    pub fn links(&self) -> &[(FlowName, LinkKind)] {
        &self.links
    }

    pub fn job(&self, job: JobIndex) -> &Job {
        &self.flow.jobs[job]
    }

    pub fn find(&self, name: &str) -> Option<JobIndex> {
        self.by_name.get(name).copied()
    }

    /// Every job, each after its group and the jobs that it needs, with `finally` jobs last.
    pub fn order(&self) -> &[JobIndex] {
        &self.order
    }

    /// `jobs`, and all that they need, directly or through others.
    pub fn with_ancestors(&self, jobs: &[JobIndex]) -> BTreeSet<JobIndex> {
        let (mut found, mut pending) = (BTreeSet::new(), jobs.to_vec());
        while let Some(job) = pending.pop() {
            if found.insert(job) {
                pending.extend(&self.nodes[job].needs);
            }
        }
        found
    }

    /// The names that a job's `with` and `env` use.
    pub fn references(&self, job: JobIndex) -> &References {
        &self.nodes[job].references
    }

    /// The parameters that have a `pattern` or an `enum`.
    pub fn checked_params(&self) -> &[String] {
        &self.checked_params
    }

    pub fn job_types(&self) -> &BTreeSet<String> {
        &self.job_types
    }

    /// The pools that jobs name, with `None` if some job names none.
    pub fn job_pools(&self) -> &BTreeSet<Option<String>> {
        &self.job_pools
    }

    /// The context of a first attempt, had all other jobs succeeded with no outputs.
    pub fn preview_context(&self, job: JobIndex, run: Arc<RunFacts>) -> Context {
        let start =
            Context { run_started_at: run.logical_date, run, attempt: 1, ..Context::default() };
        let succeeded = |_| Upstream { state: JobState::Succeeded, ..Upstream::default() };
        self.attempt_context(job, start, &BTreeMap::new(), succeeded)
    }

    /// Completes `context` with what the job's `with` and `env` use, secrets apart.
    pub(crate) fn attempt_context(
        &self,
        job: JobIndex,
        context: Context,
        vars: &BTreeMap<String, String>,
        upstream: impl Fn(JobIndex) -> Upstream,
    ) -> Context {
        let mut context = self.context(job, context, self.references(job), vars, &upstream);
        if self.flow.dialect == Dialect::Properties {
            let inputs: Vec<(JobIndex, Vec<Upstream>)> = self
                .with_groups(job)
                .map(|level| {
                    (level, self.nodes[level].needs.iter().copied().map(&upstream).collect())
                })
                .collect();
            let levels: Vec<_> = (inputs.iter().rev())
                .map(|(level, inputs)| Level {
                    job: self.job(*level),
                    inputs: inputs.iter().map(|input| &*input.outputs).collect(),
                })
                .collect();
            context.properties = properties::merge(&self.flow, &levels, &context);
            properties::add_defaults(&mut context.properties, vars);
        }
        context
    }

    pub(crate) fn context(
        &self,
        job: JobIndex,
        mut context: Context,
        references: &References,
        vars: &BTreeMap<String, String>,
        upstream: impl Fn(JobIndex) -> Upstream,
    ) -> Context {
        context.job = self.job(job).name.clone();
        context.calendar = self.flow.calendar.clone().filter(|_| references.calendar);
        context.jobs = (references.jobs.iter())
            .filter_map(|name| Some((name.clone(), upstream(self.find(name)?))))
            .collect();
        context.vars = (references.vars.iter())
            .filter_map(|name| Some((name.clone(), vars.get(name)?.clone())))
            .collect();
        context
    }

    pub(crate) fn node(&self, job: JobIndex) -> &Node {
        &self.nodes[job]
    }

    /// The jobs that are in no group.
    pub(crate) fn top_level(&self) -> &[JobIndex] {
        &self.top_level
    }

    /// The job, then the groups around it from the inside out.
    pub(crate) fn with_groups(&self, job: JobIndex) -> impl Iterator<Item = JobIndex> {
        std::iter::successors(Some(job), |&job| self.nodes[job].group)
    }
}

/// A job's `for_each`, in the form that templates are rendered in.
pub(crate) fn for_each_values(job: &Job) -> Object {
    job.for_each.iter().map(|list| ("for_each".to_owned(), list.clone())).collect()
}

/// Depth first, so that a group's members follow it directly.
fn dependency_order(flow: &Flow, nodes: &[Node]) -> Option<Vec<JobIndex>> {
    let mut blockers: Vec<usize> =
        nodes.iter().map(|node| node.needs.len() + usize::from(node.group.is_some())).collect();
    let mut free: Vec<JobIndex> =
        (0..nodes.len()).rev().filter(|&job| blockers[job] == 0).collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(job) = free.pop() {
        order.push(job);
        for &next in nodes[job].members.iter().chain(&nodes[job].needed_by).rev() {
            blockers[next] -= 1;
            if blockers[next] == 0 {
                free.push(next);
            }
        }
    }
    order.sort_by_key(|&job| flow.jobs[job].finally);
    (order.len() == nodes.len()).then_some(order)
}
