//! `millrace run --dry-run`: the command that each job would start, from its real plugin.

use std::collections::BTreeMap;

use console::style;
use millrace_agent::Preview;
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::model::Dialect;
use millrace_flow::{Job, names, template};
use millrace_formats::Bundle;
use serde::Serialize;
use serde_json::json;

use super::folders;
use super::run::{RunArgs, choose_flow};
use super::settings::Settings;
use super::stand_ins::{assignment, context, facts, find_plugin};
use crate::failure::{Failure, Outcome, Status};
use crate::output::{Output, inert, inert_lines};
use crate::project::{self, BundledTypes};

#[derive(Serialize)]
struct Planned<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    job_type: &'a str,
    needs: &'a [String],
    when: Option<&'a str>,
    command: Option<String>,
    /// Of a job that starts no process.
    with: Option<String>,
    /// Why it would fail.
    error: Option<String>,
    notes: Vec<String>,
}

pub async fn dry_run(args: &RunArgs, out: &Output) -> Outcome {
    let types = BundledTypes::read()?;
    let mut bundle = Bundle::open(&args.path)?;
    let mut project = types.load(&mut bundle, &args.params);
    if project.has_errors() {
        return Err(Failure::mistakes(project.diagnostics).in_project(&args.path));
    }
    out.diagnostics(&project.diagnostics, Some(&args.path));
    let chosen = choose_flow(
        args.flow.as_deref().or(project.main_flow.as_deref()),
        project.flows.iter().map(|flow| &*flow.name).collect(),
    )?;
    let graph = Graph::new(project.flows.swap_remove(chosen)).map_err(Failure::invalid)?;
    let (facts, logical_date) = facts(args, graph.flow()).map_err(Failure::invalid)?;
    let jobs = chosen_jobs(&graph, &args.jobs)?;

    let plugins: BTreeMap<_, _> = graph
        .job_types()
        .iter()
        .map(|name| (name, find_plugin(name, &project.plugins, &types)))
        .collect();
    let mut plan = Vec::new();
    let (mut assignments, mut previewed) = (Vec::new(), Vec::new());
    for &index in &jobs {
        let mut planned = Planned::new(&graph, index, &args.settings);
        if !graph.job(index).needs_agent() {
            let context = context(&graph, index, facts.clone(), &args.settings);
            match template::fill(&graph.job(index).with, &context).0 {
                Ok(with) => planned.with = Some(json!(with).to_string()),
                Err(cause) => planned.cannot_render(cause.0, &graph, index),
            }
            plan.push(planned);
            continue;
        }
        let assigned =
            plugins[&graph.job(index).job_type].clone().and_then(|(plugin, component)| {
                Ok((assignment(&graph, index, plugin, facts.clone(), &args.settings)?, component))
            });
        match assigned {
            Ok(assignment) => {
                assignments.push(assignment);
                previewed.push(plan.len());
            }
            Err(cause) => planned.error = Some(cause),
        }
        plan.push(planned);
    }

    let scratch = project::scratch()?;
    let workspace = scratch.path().join("workspace");
    bundle.unpack(&workspace)?;
    let compile_cache = folders::compile_cache(scratch.path());
    let previews = millrace_agent::preview(assignments, &workspace, &compile_cache).await?;
    for (position, preview) in previewed.into_iter().zip(previews) {
        let planned = &mut plan[position];
        match preview {
            Preview::Command(command) => planned.command = Some(command),
            Preview::Sandboxed(with) => planned.with = Some(with),
            Preview::Fails(cause) => planned.cannot_render(cause, &graph, jobs[position]),
        }
    }

    let answer = json!({
        "project": facts.project, "flow": facts.flow, "logical_date": logical_date,
        "params": facts.params, "dry_run": true, "jobs": plan,
    });
    out.answer(&answer, || {
        let heading =
            inert(&format!("Dry run of {}/{} for {logical_date}", facts.project, facts.flow));
        format!(
            "{heading}\n{}\nNothing was run.",
            plan.iter().map(Planned::in_words).collect::<String>()
        )
    });
    Ok(if plan.iter().any(|job| job.error.is_some()) { Status::Failed } else { Status::Success })
}

/// The named jobs and the members of named groups, or else all, with dependencies first.
fn chosen_jobs(graph: &Graph, only: &[String]) -> Outcome<Vec<JobIndex>> {
    if let Some(unknown) = only.iter().find(|name| graph.find(name).is_none()) {
        let hint = names::suggestion(unknown, graph.flow().jobs.iter().map(|job| &*job.name));
        return Err(Failure::invalid(format!(
            "flow `{}` has no job `{unknown}`{hint}",
            graph.flow().name
        )));
    }
    let is_chosen = |job: &Job| {
        let group = |job: &&Job| Some(graph.job(graph.find(job.member_of.as_ref()?)?));
        only.is_empty()
            || std::iter::successors(Some(job), group).any(|job| only.contains(&job.name))
    };
    let order = graph.order().iter().copied();
    Ok(order.filter(|&job| !graph.job(job).is_group && is_chosen(graph.job(job))).collect())
}

/// Whether a real run could render the job, or skip it, although a dry run cannot.
fn depends_on_the_run(graph: &Graph, index: JobIndex) -> bool {
    let job = graph.job(index);
    let inherits_outputs = graph.flow().dialect == Dialect::Properties
        && (!job.needs.is_empty() || job.member_of.is_some());
    let is_decided_later = job.when.is_some() || job.for_each.is_some();
    inherits_outputs || is_decided_later || !graph.references(index).jobs.is_empty()
}

impl<'a> Planned<'a> {
    fn new(graph: &'a Graph, index: JobIndex, settings: &Settings) -> Self {
        let job = graph.job(index);
        let is_missing = |name: &&String| settings.secrets.iter().all(|(given, _)| given != *name);
        let missing = graph.references(index).secrets.iter().filter(is_missing);
        let missing = missing.map(|name| format!("a real run needs --secret {name}=VALUE"));
        let repeated = job.for_each.iter().map(|list| format!("runs once for each item of {list}"));
        Self {
            name: &job.name,
            job_type: &job.job_type,
            needs: &job.needs,
            when: job.when.as_deref(),
            command: None,
            with: None,
            error: None,
            notes: repeated.chain(missing).collect(),
        }
    }

    fn cannot_render(&mut self, cause: String, graph: &Graph, index: JobIndex) {
        match depends_on_the_run(graph, index) {
            true => self.notes.push(format!("known only during a run ({cause})")),
            false => self.error = Some(cause),
        }
    }

    fn in_words(&self) -> String {
        let mut about = self.job_type.to_owned();
        if !self.needs.is_empty() {
            about += &format!(", after {}", self.needs.join(", "));
        }
        if let Some(when) = self.when {
            about += &format!(", when {when}");
        }
        let mut text = format!(
            "\n{} {}\n",
            style(inert(self.name)).bold(),
            style(inert(&format!("({about})"))).dim()
        );
        let labelled =
            [("$ ", &self.command), ("with: ", &self.with), ("would fail: ", &self.error)];
        let given = labelled.into_iter().filter_map(|(label, line)| Some((label, line.as_ref()?)));
        for (label, lines) in given.chain(self.notes.iter().map(|note| ("note: ", note))) {
            text +=
                &format!("  {label}{}\n", inert_lines(lines.trim_end()).replace('\n', "\n    "));
        }
        text
    }
}
