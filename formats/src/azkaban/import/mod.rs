//! `millrace import azkaban`: the compiled flows, with their properties resolved into templates.

mod arguments;
mod habits;
mod idioms;
mod job;
mod pieces;
mod seen;
mod speller;
mod substitute;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use millrace_flow::diagnostic::Diagnostic;
use millrace_flow::model::{AfterFailure, Dialect, Occasion};
use millrace_flow::{Flow, Job, template};

use self::habits::{Habits, Script};
use self::job::Making;
use self::seen::Seen;
use super::flow_settings::{THREADS, ZONE_KEY};
use super::job_type::SCHEDULING_KEYS;
use super::source::{NamedFlow, Node, Source};
use super::{Loaded, advice, callbacks, files_ending, pool, trigger};
use crate::catalog::Catalog;
use crate::import::{Finding, Level, Translated, Translation};
use crate::places::Place;
use crate::report::error;
use crate::{Bundle, JobTypes, Report};

fn finding(level: Level, place: &Place, message: impl Into<String>) -> Finding {
    Finding::new(level, &place.file, place.line, message)
}

/// Whether a key has become a key of the flow or the job, or been reported, and is no argument.
fn is_for_scheduler(key: &str) -> bool {
    SCHEDULING_KEYS.contains(&key)
        || ["flow.name", "failure.action", THREADS, ZONE_KEY, pool::KEY].contains(&key)
        || key.starts_with(callbacks::PREFIX)
        || key.starts_with("param.override.")
        || advice::without_effect(key).is_some()
}

pub fn translate(
    bundle: &mut Bundle,
    types: &dyn JobTypes,
) -> Result<Translation, Vec<Diagnostic>> {
    let mut report = Report::default();
    let types = &Catalog::new(bundle, types, &mut report);
    let loaded = super::recognises(bundle).then(|| super::read(bundle, types, &mut report));
    let (has_errors, mut diagnostics) = (report.error_count() > 0, report.finish());
    let Loaded { source, members, flows } = match loaded.flatten() {
        _ if has_errors => return Err(diagnostics),
        Some(loaded) if !loaded.flows.is_empty() => loaded,
        _ => {
            let message = "there is no Azkaban flow here: a project has NAME.job files, or \
                           NAME.flow files and a .project file";
            diagnostics.push(error(".", 1, message));
            return Err(diagnostics);
        }
    };
    let mut replaced = [".job", ".flow", ".project"].map(|it| files_ending(bundle, it)).concat();
    replaced.sort();
    let scripts = habits::scripts(bundle, &source, &replaced);
    let project = Project { source: &source, members: &members, scripts: &scripts, types };
    let mut flows =
        Vec::from_iter(source.flows.iter().zip(&flows).map(|(named, it)| project.flow(named, it)));

    let mut findings = Vec::new();
    for Diagnostic { file, line, message, .. } in diagnostics {
        match flows.iter_mut().find(|flow| flow.file == file) {
            Some(flow) if message.starts_with(trigger::WAITS_FOR_DATA) => {
                let message = "a trigger that waits for data is left out; give the flow a \
                               `schedule` and a first job that waits, or a webhook in `start_on`";
                flow.findings.push(Finding::new(Level::Unsupported, &file, line, message));
            }
            // Each flow that these concern has a finding of its own.
            _ if message.contains(advice::SPLIT_LATE) || message.starts_with(advice::JOB_FAILS) => {
            }
            _ => findings.push(Finding::new(Level::Note, &file, line, message)),
        }
    }
    Ok(Translation { flows, findings, replaced })
}

struct Project<'a> {
    source: &'a Source,
    members: &'a [Vec<usize>],
    scripts: &'a [Script],
    types: &'a dyn JobTypes,
}

impl<'a> Project<'a> {
    /// In the order of a compiled flow's jobs.
    fn list_nodes(&self, plan: usize, nodes: &mut Vec<&'a Node>) {
        for node in self.members[plan].iter().map(|&node| &self.source.nodes[node]) {
            nodes.push(node);
            node.embeds.into_iter().for_each(|inner| self.list_nodes(inner, nodes));
        }
    }

    fn flow(&self, named: &NamedFlow, flow: &Flow) -> Translated {
        let mut nodes = Vec::new();
        self.list_nodes(named.plan, &mut nodes);
        let by_name: HashMap<&str, (&Job, &Node)> =
            flow.jobs.iter().zip(nodes).map(|(job, node)| (&*job.name, (job, node))).collect();
        let levels_of = |job: &Job| {
            let group = |(job, _): &(&Job, &Node)| Some(by_name[&**job.member_of.as_ref()?]);
            Vec::from_iter(std::iter::successors(Some(by_name[&*job.name]), group))
        };

        let mut conditions: HashMap<String, Vec<Rc<str>>> = HashMap::new();
        for job in &flow.jobs {
            let when: Rc<str> = job.when.as_deref().unwrap_or_default().into();
            for read in jobs_in_condition(job) {
                conditions.entry(read).or_default().push(when.clone());
            }
        }
        let mut habits: HashMap<&str, Habits> = HashMap::new();
        for job in &flow.jobs {
            let levels = levels_of(job);
            let mut own = Habits::of(&Seen::new(self.source, named, flow, &levels), self.scripts);
            if !job.env.is_empty() {
                let reading = levels.iter().filter_map(|(level, _)| conditions.get(&level.name));
                reading.flatten().for_each(|when| own.add_reader(when));
            }
            for (group, _) in &levels[1..] {
                habits.entry(&group.name).or_default().add_member(&own);
            }
            habits.insert(&job.name, own);
        }

        let mut making = Making { flow: settings(flow), ..Making::default() };
        let mut inherited = BTreeMap::new();
        for job in &flow.jobs {
            let levels = levels_of(job);
            let mut seen = Seen::new(self.source, named, flow, &levels);
            for (level, _) in &levels {
                let parents = level.needs.iter().map(|need| (need.as_str(), &habits[&**need]));
                seen.parents.push(parents.filter(|(_, habits)| habits.writes).collect());
            }
            making.add_job(&seen, &habits[&*job.name], self.types);
            let shared = seen.settings.iter().filter(|(_, it)| it.level != Some(0));
            inherited.extend(shared.map(|(key, it)| (*key, &it.setting.place)));
        }
        inherited.retain(|key, _| !is_for_scheduler(key) && !making.used.contains(*key));
        report_properties(&mut making, inherited);
        order_conditions(&mut making, &by_name);
        share_job_name(&mut making.flow);
        if making.flow.params.values().any(|it| it.default.is_none())
            && !making.flow.schedules.is_empty()
        {
            making.flow.schedules.clear();
            let message =
                "the trigger is left out, since it gives no value to a required parameter";
            making.say(Level::Unsupported, &named.place, message);
        }
        let Making { flow, findings, .. } = making;
        Translated { flow, file: named.place.file.to_string(), line: named.place.line, findings }
    }
}

/// All of the flow but its jobs and parameters, less what could make no difference.
fn settings(flow: &Flow) -> Flow {
    let processes = flow.jobs.iter().filter(|job| !job.is_group).count();
    let is_dated = |zone: &String| zone != "UTC" || !flow.schedules.is_empty();
    Flow {
        name: flow.name.clone(),
        pool: flow.pool.clone(),
        timezone: flow.timezone.clone().filter(is_dated),
        schedules: flow.schedules.clone(),
        max_parallel: flow.max_parallel.filter(|&most| processes > most as usize),
        notify: flow.notify.clone(),
        notify_early: processes > 1 && flow.notify.contains_key(&Occasion::Failed),
        after_failure: if processes > 1 { flow.after_failure } else { AfterFailure::default() },
        dialect: Dialect::Native,
        ..Flow::default()
    }
}

/// It means nothing to a job with no process, and the flow's `env` can then say it once.
fn share_job_name(flow: &mut Flow) {
    let (name, value) = ("JOB_NAME", "{{ job.name }}");
    if flow.jobs.iter().filter(|job| job.env.get(name).is_some_and(|it| it == value)).count() > 1 {
        for job in flow.jobs.iter_mut().filter(|job| !job.is_group && job.env.is_empty()) {
            job.env.insert(name.into(), value.into());
        }
    }
}

fn jobs_in_condition(job: &Job) -> Vec<String> {
    let when = job.when.as_deref().filter(|when| when.contains(".outputs"));
    Vec::from_iter(when.and_then(|it| template::check_condition(it).ok()).unwrap_or_default().jobs)
}

/// Azkaban lets a condition read a job that may not have finished, and we do not.
fn order_conditions(making: &mut Making, by_name: &HashMap<&str, (&Job, &Node)>) {
    for position in 0..making.flow.jobs.len() {
        let (job, node) = by_name[&*making.flow.jobs[position].name];
        let (mut unordered, mut seen) = (jobs_in_condition(job), HashSet::new());
        let mut pending = Vec::from_iter(&job.needs);
        while let Some(need) = pending.pop().filter(|_| !unordered.is_empty()) {
            unordered.retain(|other| other != need);
            pending.extend(by_name[&**need].0.needs.iter().filter(|it| seen.insert(*it)));
        }
        for other in unordered {
            let message =
                format!("job `{}` now needs `{other}`, whose output its condition reads", job.name);
            making.say(
                Level::Changed,
                node.condition.as_ref().map_or(&node.place, |it| &it.place),
                message,
            );
            making.flow.jobs[position].needs.push(other);
        }
    }
}

fn report_properties(making: &mut Making, unused: BTreeMap<&str, &Place>) {
    for (key, place) in std::mem::take(&mut making.written_out) {
        if making.flow.params.contains_key(&key) || making.flow.open_params {
            let message =
                format!("some jobs have `{key}` written out, so a run's value does not reach them");
            making.say(Level::Changed, &place, message);
        } else {
            let message = format!("`{key}` is written out, so a run that sets it is refused");
            making.say(Level::Note, &place, message);
        }
    }
    let mut by_file: BTreeMap<&str, (&Place, Vec<&str>)> = BTreeMap::new();
    for (key, place) in unused {
        by_file.entry(&place.file).or_insert((place, Vec::new())).1.push(key);
    }
    for (place, keys) in by_file.into_values() {
        let message = format!(
            "no job of this flow is seen to use these, so they are left out: `{}`",
            keys.join("`, `")
        );
        making.say(Level::Note, place, message);
    }
}
