//! Makes a job of each node of a workflow.

use std::collections::HashMap;

use millrace_flow::model::{AfterFailure, End, Properties, RunResult};
use millrace_flow::params::Param;
use millrace_flow::{Flow, Job, Object};
use serde_json::json;

use super::AS_IN_OOZIE;
use super::action::{self, Globals};
use super::application::{Kind, Loaded};
use super::expression::{Text, Workflow, call, list};
use super::nodes::{Node, Nodes, On};
use super::reader::{Reader, advice};
use super::transitions::{CHOICE, Entry, marker};
use super::xml::Element;
use crate::import::text::{member, quoted};
use crate::places::FlowPlaces;

const ELEMENTS: &str =
    "parameters global credentials start action decision fork join kill end info";

/// A flow with no jobs or parameters yet.
pub fn empty_flow(name: String, root: &Element) -> Loaded {
    let flow = Flow {
        name,
        open_params: true,
        after_failure: AfterFailure::CancelAll,
        result: RunResult::EndJobs,
        ..Flow::default()
    };
    let places = FlowPlaces { file: root.file.to_string(), ..FlowPlaces::default() };
    Loaded { flow, places, workflow_file: String::new() }
}

/// Adds a workflow's jobs after those that the flow has. `given` become its parameters' defaults.
pub fn add(reader: &mut Reader, root: &Element, given: &Properties, loaded: &mut Loaded) {
    loaded.workflow_file = root.file.to_string();
    root.allow(ELEMENTS, reader.report());
    let (defaults, required) = reader.take_defaults(root, Kind::Workflow.defaults_file());
    let params = defaults.iter().chain(given).map(|(name, value)| {
        (name.clone(), Param { default: Some(value.as_str().into()), ..Param::default() })
    });
    loaded.flow.params = params.collect();
    for name in required.into_iter().filter(|name| !given.contains_key(&name.text)) {
        if !reader.scope.is_set(&name.text) {
            let is_scheduled = !loaded.flow.schedules.is_empty();
            let tell = if is_scheduled { Element::error } else { Element::warning };
            tell(name, reader.report(), advice(&name.text));
            reader.scope.later.insert(name.text.clone());
        }
        if !reader.scope.bound.contains_key(&name.text) {
            loaded.flow.params.insert(name.text.clone(), Param::default());
        }
    }
    loaded.flow.pool = reader.app.pool(&reader.scope, root);

    let app_path = reader.app.remote_path(&root.file);
    reader.scope.workflow = Some(Workflow { app_path, ..Workflow::default() });
    let written = root.attribute("name").unwrap_or_default();
    let name = reader.scope.translate(written).ok();
    // Oozie keeps a name that it cannot evaluate.
    let name = name.filter(|it| it.uses.params.keys().all(|name| reader.scope.is_set(name)));
    reader.scope.workflow.get_or_insert_default().name = name.unwrap_or_else(|| written.into());
    warn_of_what_is_left_out(reader, root);

    let nodes = Nodes::read(root, reader.report());
    let globals = Globals::read(reader, root, Kind::Workflow.defaults_file());
    let first = Entry::after_all(&loaded.flow.jobs);
    let (jobs, lines) = (&mut loaded.flow.jobs, &mut loaded.places.jobs);
    for (index, node) in nodes.all.iter().enumerate() {
        let done = jobs.len();
        let entry =
            if nodes.start == Some(index) { first.clone() } else { Entry::of(&nodes, index, jobs) };
        let workflow = reader.scope.workflow.get_or_insert_default();
        workflow.earlier = nodes.actions_before(index);
        workflow.looker = format!("{}.look", node.name);
        let weight = 1024 + 32 * workflow.earlier.len();
        if let Err(message) = reader.app.spend(weight) {
            return reader.error(node.element, message);
        }
        add_node(reader, node, &globals, entry, jobs);
        note_lines(&jobs[done..], node.element, &loaded.places.file, lines);
    }
}

fn note_lines(jobs: &[Job], at: &Element, file: &str, lines: &mut HashMap<String, u32>) {
    if *at.file == *file {
        lines.extend(jobs.iter().map(|job| (job.name.clone(), at.line)));
    }
}

fn add_node(
    reader: &mut Reader,
    node: &Node,
    globals: &Globals,
    entry: Entry,
    jobs: &mut Vec<Job>,
) {
    let (name, element, mut entry) = (node.name, node.element, entry);
    reader.uses = Default::default();
    let errors = reader.report().error_count();
    let echo = |key: &str, value: String| Job {
        job_type: "echo".into(),
        written_type: Some(element.name.clone()),
        with: Object::from_iter([(key.into(), value.into())]),
        ..Job::default()
    };
    let mut job = match element.name.as_str() {
        "action" => action::read(reader, element, globals),
        "decision" => echo(CHOICE, choice(reader, element)),
        "kill" => {
            let message = element.child("message").map(|it| reader.text(it));
            let message = message.unwrap_or_else(|| "killed".into());
            Job { ends_run: Some(End::Failed), ..echo("message", message.template()) }
        }
        "end" => Job { ends_run: Some(End::Succeeded), ..marker(name, "end") },
        other => marker(name, other),
    };
    if reader.report().error_count() > errors {
        let reason = format!("{}:{} has errors", element.file, element.line);
        (job.unsupported, job.failure) = (Some(reason), Default::default());
    }
    if !node.is_reachable {
        // It may name jobs that it does not follow, which no flow allows.
        job = Job { written_type: Some(job.shown_type().into()), ..marker(name, "unreachable") };
        reader.scope.workflow.get_or_insert_default().looks.clear();
        reader.uses = Default::default();
    }
    if !node.is_reachable && node.is("action") {
        reader.warning(element, format!("{AS_IN_OOZIE}, `{name}` never runs: nothing leads to it"));
    }

    let workflow = reader.scope.workflow.get_or_insert_default();
    let (looker, looks) = (workflow.looker.clone(), std::mem::take(&mut workflow.looks));
    if !looks.is_empty() {
        let steps = looks.iter().map(|path| json!(["look", path.template()]));
        let with = Object::from_iter([
            ("prepare".into(), globals.name_node().into_iter().chain(steps).collect()),
            ("run".into(), json!(["true"])),
        ]);
        let job = Job { name: looker.clone(), job_type: "command".into(), with, ..Job::default() };
        jobs.push(entry.admit(job));
        entry = Entry::through(&looker, On::Ok, name);
    }
    if node.is("action") {
        jobs.extend(guard(reader, name, &entry));
    }
    jobs.push(entry.admit(Job { name: name.into(), ..job }));
}

/// A missing property fails the run, and must not lead to the action's error transition. So beside
/// an action that may lack one stands a job whose condition fails with it, and is otherwise false.
fn guard(reader: &Reader, action: &str, entry: &Entry) -> Option<Job> {
    let unset = reader.uses.params.iter().filter(|it| *it.1 && !reader.scope.is_set(it.0));
    let unset = Vec::from_iter(unset.map(|it| member("params", it.0)));
    if unset.is_empty() {
        return None;
    }
    let mut entry = entry.clone();
    let reached = entry.when.take().map(|when| format!("({when}) and ")).unwrap_or_default();
    entry.when = Some(format!("{reached}not {}", list(unset)));
    Some(entry.admit(marker(&format!("{action}.properties"), "check")))
}

fn choice(reader: &mut Reader, decision: &Element) -> String {
    let target = |case: &Element| quoted(case.attribute("to").unwrap_or_default());
    let named = |name| decision.under("switch").filter(move |it| it.name == name);
    let tests = list(named("case").map(|case| reader.text(case).expression()));
    let default = named("default").map(target).next().unwrap_or_else(|| quoted(""));
    let chosen = call("switch", [tests, list(named("case").map(target)), default]);
    Text::of_code(chosen, Default::default()).template()
}

fn warn_of_what_is_left_out(reader: &mut Reader, root: &Element) {
    let per_action = root.all("action").flat_map(|action| action.all("info"));
    for sla in root.all("info").chain(per_action) {
        reader.warning(sla, super::NO_SLA);
    }
    if let Some(credentials) = root.child("credentials").filter(|it| !it.children.is_empty()) {
        let message = "<credentials> fetches no tokens: jobs use their agent's Kerberos ticket";
        reader.warning(credentials, message);
    }
    for name in super::CALLBACKS {
        if reader.scope.property(name).is_some_and(|url| !url.is_empty()) {
            reader.warning(root, format!("`{name}` is never called; a native flow has `notify`"));
        }
    }
    if reader.scope.is_set("oozie.libpath") {
        let message = "`oozie.libpath` is not read; put its jars in lib/, or on the agents' hosts";
        reader.warning(root, message);
    }
}
