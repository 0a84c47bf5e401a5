//! Checks templates and conditions, and that the parameters and jobs they name will be there.

use std::collections::HashMap;

use millrace_flow::dating::Shift;
use millrace_flow::render::References;
pub(super) use millrace_flow::template::is_template;
use millrace_flow::template::{self, Mistake};
use millrace_flow::{Flow, Job};

use super::field::Field;
use super::job::Declared;
use crate::Report;
use crate::graph::Edges;
use crate::yaml::Value;

/// A `jobs.NAME` in some text.
#[derive(Clone)]
pub(super) struct JobReference<'a> {
    pub name: String,
    pub place: Field<'a>,
}

/// Which names some text may use, by where it stands.
#[derive(Clone, Copy)]
pub(super) struct Sight<'f> {
    flow: &'f Flow,
    item: bool,
    event: bool,
    /// What the text is, if the server renders it, which it never does with secrets.
    on_server: Option<&'static str>,
}

impl<'f> Sight<'f> {
    pub fn of_flow(flow: &'f Flow) -> Self {
        Self { flow, item: false, event: false, on_server: None }
    }

    pub fn of_job(flow: &'f Flow, job: &Job) -> Self {
        let on_server = job.control.map(|_| "a job of this type");
        Self { item: job.for_each.is_some(), on_server, ..Self::of_flow(flow) }
    }

    pub fn of_list(flow: &'f Flow) -> Self {
        Self { on_server: Some("`for_each`"), ..Self::of_flow(flow) }
    }

    pub fn of_webhook(flow: &'f Flow) -> Self {
        Self { event: true, on_server: Some("a webhook's `params`"), ..Self::of_flow(flow) }
    }
}

pub(super) fn holds_template(value: &serde_json::Value) -> bool {
    match value {
        serde_json::Value::Array(items) => items.iter().any(holds_template),
        serde_json::Value::Object(map) => map.values().any(holds_template),
        scalar => scalar.as_str().is_some_and(is_template),
    }
}

/// Checks every template in a value, at any depth.
pub(super) fn in_templates<'a>(
    field: Field<'a>,
    sight: Sight<'_>,
    report: &mut Report,
) -> Vec<JobReference<'a>> {
    let mut within = |inner| in_templates(inner, sight, report);
    match &field.node.value {
        Value::Scalar(text, _) if is_template(text) => {
            accept(field, template::check(text), sight, report)
        }
        Value::Scalar(..) => Vec::new(),
        Value::List(_) => field.items().flat_map(within).collect(),
        Value::Map(entries) => {
            entries.iter().flat_map(|entry| within(field.child(entry))).collect()
        }
    }
}

pub(super) fn in_condition<'a>(
    field: Field<'a>,
    flow: &Flow,
    report: &mut Report,
) -> Vec<JobReference<'a>> {
    accept(
        field,
        template::check_condition(field.node.text().unwrap_or_default()),
        Sight { on_server: Some("`when`"), ..Sight::of_flow(flow) },
        report,
    )
}

fn accept<'a>(
    place: Field<'a>,
    checked: Result<References, Mistake>,
    sight: Sight<'_>,
    report: &mut Report,
) -> Vec<JobReference<'a>> {
    let used = checked.unwrap_or_else(|Mistake { line, message }| {
        report.error(
            place.file,
            place.node.line_within(line),
            format!("`{}`: {message}", place.key),
        );
        References::default()
    });
    let flow = sight.flow;
    let mut refuse = |name, message: String| report_use(place, "", name, message, report);
    if used.item && !sight.item {
        refuse("item", template::ITEM_ELSEWHERE.to_owned());
    }
    if used.event && !sight.event {
        refuse("event", template::EVENT_ELSEWHERE.to_owned());
    }
    if used.needs_calendar && flow.calendar.is_none() {
        refuse("bd", Shift::NEEDS_CALENDAR.to_owned());
    }
    if let Some(what) = sight.on_server.filter(|_| !used.secrets.is_empty()) {
        refuse("secrets", format!("{what} cannot read secrets, since the server renders it"));
    }
    if sight.on_server.is_some() && !used.artifacts.is_empty() {
        refuse("artifacts", template::ARTIFACTS_ELSEWHERE.to_owned());
    }
    if sight.event && !(used.params.is_empty() && used.jobs.is_empty()) {
        let message =
            "a webhook's `params` cannot read `params` or `jobs`, since there is no run yet";
        refuse("", message.to_owned());
        return Vec::new();
    }
    let is_unknown = |name: &&String| !flow.open_params && !flow.params.contains_key(*name);
    for name in used.params.iter().filter(is_unknown) {
        let mut hint = report.suggestion(name, flow.params.keys().map(String::as_str));
        if hint.is_empty() {
            hint = "; add it under `params`".to_owned();
        }
        let message = format!("`params.{name}` is not declared in flow `{}`{hint}", flow.name);
        report_use(place, "params", name, message, report);
    }
    used.jobs.into_iter().map(|name| JobReference { name, place }).collect()
}

/// Reports on the line of the text where `scope.name` is, or else `name` alone.
fn report_use(place: Field<'_>, scope: &str, name: &str, message: String, report: &mut Report) {
    if report.is_full() {
        return;
    }
    let text = place.node.text().unwrap_or_default();
    let is_whole = |&(at, found): &(usize, &str)| {
        !text[at + found.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
    };
    let dotted = text.match_indices(&format!("{scope}.{name}")).find(is_whole).map(|(at, _)| at);
    let before = &text[..dotted.or_else(|| text.find(name)).unwrap_or(0)];
    let line = place.node.line_within(before.matches('\n').count() as u32 + 1);
    report.error(place.file, line, message);
}

/// Whether job `asker` comes after job `target`.
struct Question<'r, 'a> {
    asker: usize,
    target: usize,
    reference: &'r JobReference<'a>,
}

/// A job may refer only to jobs that are sure to have come before it.
pub(super) fn check_jobs(jobs: &[Declared<'_>], edges: &Edges, report: &mut Report) {
    let indexes: HashMap<&str, usize> =
        jobs.iter().enumerate().map(|(index, declared)| (&*declared.job.name, index)).collect();
    // Below a dependency that was reported, ancestry is not known and would only echo the mistake.
    let mut in_doubt = vec![false; jobs.len()];
    for &job in &edges.order {
        let needs = &edges.needs[job];
        in_doubt[job] = needs.len() != jobs[job].needs.len() || needs.iter().any(|&n| in_doubt[n]);
    }
    let mut questions = Vec::new();
    for (asker, declared) in jobs.iter().enumerate() {
        for reference @ JobReference { name, place } in &declared.references {
            match indexes.get(name.as_str()) {
                None => {
                    let hint = report.suggestion(name, jobs.iter().map(|d| &*d.job.name));
                    let message = format!("`jobs.{name}` is not a job of this flow{hint}");
                    report_use(*place, "jobs", name, message, report);
                }
                Some(&target) if declared.job.finally && !jobs[target].job.finally => {}
                Some(_) if in_doubt[asker] => {}
                Some(&target) => questions.push(Question { asker, target, reference }),
            }
        }
    }
    for Question { asker, target, reference } in not_ancestors(questions, edges) {
        let (job, name) = (&jobs[asker].job.name, &reference.name);
        let message = if asker == target {
            format!("`{job}` refers to `jobs.{name}`, itself, which has no result while it runs")
        } else {
            format!(
                "`{job}` refers to `jobs.{name}` but does not come after it; add `{name}` to its `needs`"
            )
        };
        report_use(reference.place, "jobs", name, message, report);
    }
}

/// Takes 128 targets at a time, one bit each, and passes the bits down only the stretch of the
/// order between the first of them and their last asker. References to nearby jobs therefore cost
/// linear time in all, and the worst case is a pass over the edges for each 128 targets.
fn not_ancestors<'r, 'a>(
    mut questions: Vec<Question<'r, 'a>>,
    edges: &Edges,
) -> Vec<Question<'r, 'a>> {
    let mut places = vec![0; edges.order.len()];
    for (place, &job) in edges.order.iter().enumerate() {
        places[job] = place;
    }
    questions.sort_by_key(|question| places[question.target]);
    let mut questions = questions.into_iter().peekable();
    let mut own_bit = vec![0u128; places.len()];
    let mut ancestors = vec![0u128; places.len()];
    let mut refused = Vec::new();
    while let Some(first) = questions.peek().map(|question| places[question.target]) {
        let (mut batch, mut bits_used, mut last) = (Vec::new(), 0, first);
        while let Some(question) =
            questions.next_if(|next| bits_used < u128::BITS || own_bit[next.target] != 0)
        {
            if own_bit[question.target] == 0 {
                own_bit[question.target] = 1 << bits_used;
                bits_used += 1;
            }
            last = last.max(places[question.asker]);
            batch.push(question);
        }
        // Earlier batches left their bits only before `first`, or where this pass overwrites them.
        for &job in &edges.order[first..=last] {
            let within = edges.needs[job].iter().filter(|&&needed| places[needed] >= first);
            ancestors[job] = within.fold(0, |bits, &n| bits | ancestors[n] | own_bit[n]);
        }
        refused.extend(batch.into_iter().filter(|question| {
            places[question.asker] < first
                || ancestors[question.asker] & own_bit[question.target] == 0
        }));
    }
    refused
}
