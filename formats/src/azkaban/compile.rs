//! Builds the flow model from a measured source. Embedded flows become groups.

use std::collections::{HashMap, HashSet};

use jiff::SignedDuration;
use millrace_flow::model::{Dialect, FailureEffect, RetryPolicy, Scope};
use millrace_flow::params::Param;
use millrace_flow::properties::{JOB_FOLDER, OUT_NODES, Type};
use millrace_flow::trigger::Trigger;
use millrace_flow::{Flow, Job, template};

use super::condition::{Macro, Parent};
use super::job_type::{self, COMMAND, Kind};
use super::pool::{self, Pools};
use super::source::{NamedFlow, Node, Setting, Source, values};
use super::{callbacks, flow_settings};
use crate::{JobTypes, Report};

pub fn flows(
    source: &Source,
    members: &[Vec<usize>],
    pools: &Pools,
    types: &dyn JobTypes,
    report: &mut Report,
) -> Vec<Flow> {
    let compile = |named: &NamedFlow| {
        let default = |setting: &Setting| Param {
            default: Some(setting.value.clone().into()),
            ..Param::default()
        };
        let mut flow = Flow {
            name: named.name.clone(),
            pool: pools.choose(named, report),
            pool_param: Some(pool::KEY.into()),
            params: named
                .defaults
                .iter()
                .map(|(name, setting)| (name.clone(), default(setting)))
                .collect(),
            open_params: true,
            schedules: named.schedule.iter().cloned().collect(),
            dialect: Dialect::Properties,
            ..Flow::default()
        };
        flow_settings::apply(source, named, &mut flow, report);
        let (scopes, names, groups) = Default::default();
        let mut compiler = Compiler { source, members, types, report, flow, scopes, names, groups };
        compiler.add_plan(named.plan, None);
        compiler.flow
    };
    source.flows.iter().map(compile).collect()
}

struct Compiler<'a> {
    source: &'a Source,
    members: &'a [Vec<usize>],
    types: &'a dyn JobTypes,
    report: &'a mut Report,
    flow: Flow,
    /// For each layer in use, its place in the flow's scopes.
    scopes: HashMap<usize, usize>,
    names: HashSet<String>,
    /// The nodes around the plan being compiled, outermost first.
    groups: Vec<&'a Node>,
}

fn macro_of(node: &Node) -> Macro {
    node.condition.as_ref().map(|condition| condition.on_parents).unwrap_or_default()
}

/// As a job sees it inside `groups`, leaving aside parameters and outputs.
fn setting_within<'a>(
    source: &'a Source,
    groups: &[&'a Node],
    node: &'a Node,
    key: &str,
) -> Option<&'a Setting> {
    let mut levels = std::iter::once(node).chain(groups.iter().rev().copied());
    levels.find_map(|level| level.own.get(key)).or_else(|| source.inherited(node.layer, key))
}

impl<'a> Compiler<'a> {
    fn add_plan(&mut self, plan: usize, group: Option<&str>) {
        let source = self.source;
        let nodes = self.members[plan].iter().map(|&node| &source.nodes[node]);
        let mut children: HashMap<&str, Vec<&Node>> =
            nodes.clone().map(|node| (&*node.name, Vec::new())).collect();
        for node in nodes.clone() {
            for &need in &node.needs {
                children.entry(&source.nodes[need].name).or_default().push(node);
            }
        }
        let full_name =
            |name: &str| group.map_or_else(|| name.to_owned(), |group| format!("{group}:{name}"));
        for node in nodes {
            let name = full_name(&node.name);
            if !self.names.insert(name.clone()) {
                let message =
                    format!("`{name}` names both a job and a job of an embedded flow; rename one");
                node.place.error(self.report, message);
            }
            let mut job = Job {
                name: name.clone(),
                member_of: group.map(str::to_owned),
                embeds: node.embeds.map(|plan| self.embedded_name(plan, &name)),
                written_condition: node.condition.as_ref().map(|it| it.text.clone()),
                needs: node.needs.iter().map(|&need| full_name(&source.nodes[need].name)).collect(),
                ..self.job(node, &children[&*node.name])
            };
            self.add_condition(node, &mut job, |name| {
                children.contains_key(name).then(|| full_name(name))
            });
            self.flow.jobs.push(job);
            if let Some(inner) = node.embeds {
                self.groups.push(node);
                self.add_plan(inner, Some(&name));
                self.groups.pop();
            }
        }
    }

    /// Flow 1.0 embeds a flow that has a name of its own; Flow 2.0 nests one under its node's.
    fn embedded_name(&self, plan: usize, node: &str) -> String {
        let named = self.source.flows.iter().find(|flow| flow.plan == plan);
        named.map_or_else(|| format!("{}:{node}", self.flow.name), |flow| flow.name.clone())
    }

    fn job(&mut self, node: &'a Node, children: &[&Node]) -> Job {
        let mut job = Job { properties: values(&node.own), ..Job::default() };
        job_type::apply(node, self.types, &mut job);
        job.trigger = if macro_of(node) == Macro::AllSuccess {
            Trigger::NoneFailed
        } else {
            Trigger::AllDone
        };
        if self.may_fail(node) {
            job.failure = FailureEffect::Allowed;
        } else if !children.is_empty()
            && children.iter().all(|child| macro_of(child) != Macro::AllSuccess)
        {
            job.failure = FailureEffect::Handled;
        }
        if job.is_group {
            return job;
        }
        job.inherits = self.scope(node.layer);
        if job.failure != FailureEffect::Allowed {
            job.retry = self.retry_policy(node);
        }
        if !node.folder.is_empty() {
            job.properties.insert(JOB_FOLDER.into(), node.folder.clone());
        }
        if !children.is_empty() {
            let names: Vec<&str> = children.iter().map(|child| child.name.as_str()).collect();
            job.properties.insert(OUT_NODES.into(), names.join(","));
        }
        let (source, groups) = (self.source, &self.groups);
        let setting = |key: &str| setting_within(source, groups, node, key);
        job.callbacks = callbacks::of_job(setting, job.failure == FailureEffect::Allowed);
        for (key, given) in &node.own {
            callbacks::check((key, given), setting, self.report);
        }
        if let Kind::Known(known) = Kind::of(node) {
            self.check_settings(node, known);
        }
        job
    }

    fn add_condition(
        &mut self,
        node: &Node,
        job: &mut Job,
        in_flow: impl Fn(&str) -> Option<String>,
    ) {
        let Some(condition) = &node.condition else { return };
        let parents: Vec<Parent> = (node.needs.iter().zip(&job.needs))
            .map(|(&need, name)| Parent {
                name: name.clone(),
                may_fail: self.may_fail(&self.source.nodes[need]),
            })
            .collect();
        job.when = condition.when(&parents, in_flow);
        job.cancel_when_false = job.when.is_some();
        if let Some(Err(mistake)) = job.when.as_deref().map(template::check_condition) {
            condition.place.error(
                self.report,
                format!(
                    "the condition names too many jobs; put some in an embedded flow ({})",
                    mistake.message
                ),
            );
        }
    }

    fn setting(&self, node: &'a Node, key: &str) -> Option<&'a Setting> {
        setting_within(self.source, &self.groups, node, key)
    }

    /// An embedded flow passes the setting on to its jobs, and does not use it itself.
    fn may_fail(&self, node: &'a Node) -> bool {
        node.embeds.is_none()
            && self.setting(node, "job.succeed.on.failure").is_some_and(Setting::is_true)
    }

    fn retry_policy(&mut self, node: &'a Node) -> RetryPolicy {
        let delay = SignedDuration::from_millis(self.number(node, "retry.backoff").into());
        RetryPolicy { retries: self.number(node, "retries"), delay, ..RetryPolicy::default() }
    }

    fn number(&mut self, node: &'a Node, key: &str) -> u32 {
        let Some(setting) = self.setting(node, key) else { return 0 };
        setting.value.trim().parse().unwrap_or_else(|_| {
            let message =
                format!("`{key}` counts as 0: it must be a whole number, with no `${{}}` or unit");
            setting.place.warning(self.report, message);
            0
        })
    }

    fn check_settings(&mut self, node: &'a Node, known: Type) {
        let required = known.required_key();
        if self.setting(node, required).is_none() {
            let message = format!(
                "job `{}` has no `{required}`, so it fails unless a run supplies one",
                node.name
            );
            node.job_type.place.warning(self.report, message);
        }
        if required == COMMAND {
            self.check_commands(node);
        } else if known == Type::Spark {
            self.check_spark(node);
        }
    }

    fn check_spark(&mut self, node: &'a Node) {
        for (key, instead) in [("Xmx", "driver-memory"), ("classpath", "driver-class-path")] {
            if let Some(setting) = node.own.get(key) {
                let message = format!("`{key}` has no effect on a Spark job; set `{instead}`");
                setting.place.warning(self.report, message);
            }
        }
        let Some(version) = self.setting(node, "spark-version") else { return };
        let home = format!("spark.{}.home", version.value.trim());
        if self.setting(node, &home).is_none() {
            let message = format!("the host's usual Spark is used unless `{home}` names another");
            version.place.warning(self.report, message);
        }
    }

    fn check_commands(&mut self, node: &'a Node) {
        for (key, setting) in &node.own {
            let Some(number @ 2..) = job_type::command_number(key) else { continue };
            let previous = format!("{COMMAND}.{}", number - 1);
            if self.setting(node, &previous).is_none() {
                setting.place.warning(
                    self.report,
                    format!("`{key}` does not run, because there is no `{previous}`"),
                );
            }
        }
    }

    /// Copies a layer and those under it into the flow, once.
    fn scope(&mut self, layer: Option<usize>) -> Option<usize> {
        let missing: Vec<usize> = self
            .source
            .layers_from(layer)
            .take_while(|layer| !self.scopes.contains_key(layer))
            .collect();
        for index in missing.into_iter().rev() {
            let layer = &self.source.layers[index];
            let parent = layer.parent.map(|parent| self.scopes[&parent]);
            self.scopes.insert(index, self.flow.scopes.len());
            self.flow.scopes.push(Scope { parent, values: values(&layer.settings) });
        }
        layer.map(|layer| self.scopes[&layer])
    }
}
