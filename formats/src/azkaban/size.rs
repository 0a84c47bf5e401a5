//! Measures a project before it is compiled. A job is copied into every flow that needs or embeds
//! it, so a few small files can describe an enormous project.

use std::collections::HashSet;

use millrace_flow::model::MAX_JOBS;

use super::source::{NamedFlow, Node, Settings, Source};
use crate::places::Place;
use crate::{MAX_PROJECT_JOBS, Report};

const DEEPEST_EMBEDDING: usize = 32;
const MOST_BYTES: usize = 256 << 20;
/// What a name or a property costs beyond its text.
const OVERHEAD: usize = 32;

#[derive(Default)]
pub struct Budget {
    spent: usize,
}

impl Budget {
    /// Reports an error and gives `None` once the project is too large.
    pub fn spend(&mut self, bytes: usize, place: &Place, report: &mut Report) -> Option<()> {
        self.spent += bytes;
        if self.spent > MOST_BYTES {
            let limit = MOST_BYTES >> 20;
            let message = format!(
                "the project's definitions pass {limit} MiB here, counting a job once for each \
                 flow that holds it; split the project"
            );
            place.error(report, message);
            return None;
        }
        Some(())
    }

    pub fn spend_on(
        &mut self,
        settings: &Settings,
        place: &Place,
        report: &mut Report,
    ) -> Option<()> {
        let bytes =
            settings.iter().map(|(key, setting)| key.len() + setting.value.len() + OVERHEAD);
        self.spend(OVERHEAD + bytes.sum::<usize>(), place, report)
    }
}

/// The nodes of each plan, dependencies first. `None` if the project is too large or a flow
/// embeds itself; otherwise the plans can be expanded by plain recursion.
pub fn members_of_plans(source: &Source, report: &mut Report) -> Option<Vec<Vec<usize>>> {
    let mut survey = Survey {
        source,
        members: vec![Vec::new(); source.plans.len()],
        budget: Budget::default(),
        project_jobs: 0,
        flow_jobs: 0,
        flow_layers: HashSet::new(),
        embedding: Vec::new(),
        is_recursive: false,
    };
    for flow in &source.flows {
        (survey.flow_jobs, survey.flow_layers) = Default::default();
        survey.budget.spend_on(&flow.defaults, &flow.place, report)?;
        survey.plan(flow, flow.plan, 0, report)?;
    }
    (!survey.is_recursive).then_some(survey.members)
}

struct Survey<'a> {
    source: &'a Source,
    members: Vec<Vec<usize>>,
    budget: Budget,
    project_jobs: usize,
    flow_jobs: usize,
    flow_layers: HashSet<usize>,
    /// The nodes around the plan being visited, outermost first.
    embedding: Vec<&'a Node>,
    is_recursive: bool,
}

impl Survey<'_> {
    /// `prefix` is the length of what the groups around the plan add to a name.
    fn plan(
        &mut self,
        flow: &NamedFlow,
        plan: usize,
        prefix: usize,
        report: &mut Report,
    ) -> Option<()> {
        let source = self.source;
        if self.members[plan].is_empty() {
            self.members[plan] = with_ancestors(source, &source.plans[plan].ends);
        }
        for position in 0..self.members[plan].len() {
            let node = &source.nodes[self.members[plan][position]];
            self.count(flow, node, prefix, report)?;
            let Some(inner) = node.embeds else { continue };
            if let Some(first) = self.embedding.iter().position(|outer| std::ptr::eq(*outer, node))
            {
                self.report_recursion(first, report);
                continue;
            }
            if self.embedding.len() == DEEPEST_EMBEDDING {
                node.place.error(
                    report,
                    format!("flows are embedded more than {DEEPEST_EMBEDDING} deep here"),
                );
                return None;
            }
            self.embedding.push(node);
            self.plan(flow, inner, prefix + node.name.len() + 1, report)?;
            self.embedding.pop();
        }
        Some(())
    }

    fn count(
        &mut self,
        flow: &NamedFlow,
        node: &Node,
        prefix: usize,
        report: &mut Report,
    ) -> Option<()> {
        self.flow_jobs += 1;
        self.project_jobs += 1;
        let excess = if self.flow_jobs > MAX_JOBS {
            Some(format!(
                "flow `{}` has more than {MAX_JOBS} jobs, embedded ones included; split it",
                flow.name
            ))
        } else {
            (self.project_jobs > MAX_PROJECT_JOBS).then(|| {
                format!(
                    "the project's flows have more than {MAX_PROJECT_JOBS} jobs together, counting \
                     a job once for each flow that holds it; split the project"
                )
            })
        };
        if let Some(message) = excess {
            flow.place.error(report, message);
            return None;
        }
        let source = self.source;
        for layer in
            source.layers_from(node.layer).take_while(|&layer| self.flow_layers.insert(layer))
        {
            self.budget.spend_on(&source.layers[layer].settings, &flow.place, report)?;
        }
        self.budget.spend_on(&node.own, &flow.place, report)?;
        let name = prefix + node.name.len() + OVERHEAD;
        let needs: usize =
            node.needs.iter().map(|&need| name + source.nodes[need].name.len()).sum();
        let condition = node.condition.as_ref().map_or(0, |condition| condition.size(prefix));
        let rest = node.folder.len() + node.job_type.value.len();
        self.budget.spend(name + needs + condition + rest, &flow.place, report)
    }

    /// Told from the node that sorts first, so that each cycle makes one message.
    fn report_recursion(&mut self, first: usize, report: &mut Report) {
        self.is_recursive = true;
        let mut cycle = self.embedding[first..].to_vec();
        let start = (0..cycle.len()).min_by_key(|&position| &cycle[position].name).unwrap_or(0);
        cycle.rotate_left(start);
        let path: Vec<&str> =
            cycle.iter().chain(&cycle[..1]).map(|node| node.name.as_str()).collect();
        let message = format!(
            "a flow embeds itself: {}, where each embeds a flow that holds the next; change one `flow.name`",
            path.join(" -> ")
        );
        self.source
            .setting(cycle[0], "flow.name")
            .map_or(&cycle[0].place, |set| &set.place)
            .error(report, message);
    }
}

fn with_ancestors(source: &Source, ends: &[usize]) -> Vec<usize> {
    let mut members = ends.to_vec();
    let mut seen: HashSet<usize> = ends.iter().copied().collect();
    let mut next = 0;
    while let Some(&node) = members.get(next) {
        members.extend(source.nodes[node].needs.iter().filter(|&&need| seen.insert(need)));
        next += 1;
    }
    members.sort_unstable_by_key(|&node| source.nodes[node].rank);
    members
}
