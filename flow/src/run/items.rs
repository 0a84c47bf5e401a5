//! `for_each`: a job becomes one job for each item of a list, and ends when they all have.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{JobRecord, Run};
use crate::context::Context;
use crate::graph::{JobIndex, for_each_values};
use crate::json::as_text;
use crate::model::{MAX_ITEMS, MAX_JOBS};
use crate::passwords::{Passwords, holds_password};
use crate::{JobState, template};

/// The most jobs that a run may come to hold, items included.
const MOST_IN_A_RUN: usize = 2 * MAX_JOBS;
/// The cap on the lists that a job's outputs become, as JSON.
const MOST_OUTPUT: usize = 4 << 20;
const LONGEST_LABEL: usize = 100;
const FUEL_AN_ITEM: u64 = 100;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// The job with `for_each`.
    pub job: JobIndex,
    /// Such as `extract[orders]`.
    pub name: String,
    /// Its place in the list. It has none from when a rerun drops the list until a new one has it.
    pub place: Option<usize>,
    pub value: Value,
}

/// The items' own text if that tells them apart, fits in a URL and may be shown, else their places.
fn labels(values: &[Value], known: &Passwords) -> Vec<String> {
    let label = |value: &Value| {
        let text = as_text(value);
        let is_plain = !value.is_array() && !value.is_object() && text.len() <= LONGEST_LABEL;
        let fits = is_plain && !text.contains(|c: char| c.is_control() || c == '/');
        (fits && !known.are_in(&text)).then_some(text)
    };
    let own: Option<Vec<String>> = values.iter().map(label).collect();
    own.filter(|own| own.iter().collect::<HashSet<_>>().len() == own.len())
        .filter(|own| !holds_password("", &own.join(" ")))
        .unwrap_or_else(|| (0..values.len()).map(|place| place.to_string()).collect())
}

impl Run {
    /// A job or an item, by name.
    pub fn find(&self, name: &str) -> Option<JobIndex> {
        let is_it = |&job: &JobIndex| self.name(job) == name;
        self.graph.find(name).or_else(|| self.items.values().flatten().copied().find(is_it))
    }

    /// Those of the job's current list, in its order.
    pub fn current_items(&self, job: JobIndex) -> Vec<JobIndex> {
        let placed = self
            .members(job)
            .iter()
            .filter_map(|&item| Some((self.jobs[item].item.as_ref()?.place?, item)));
        placed.collect::<BTreeMap<_, _>>().into_values().collect()
    }

    /// Gives the job its pending items, unless a rerun has kept them. An item with the name of an
    /// earlier one takes its place, so that its attempts and logs go on from there.
    pub(super) fn make_items(&mut self, job: JobIndex, context: &Context) -> Result<(), String> {
        if !self.current_items(job).is_empty() {
            return Ok(());
        }
        let (filled, fuel) = template::fill(&for_each_values(self.spec(job)), context);
        self.fuel_spent += fuel;
        let Some(Value::Array(values)) = filled.map_err(|error| error.0)?.into_values().next()
        else {
            return Err("`for_each` must give a list; turn text into one with `from_json`, `split` or `lines`".into());
        };
        if values.len() > MAX_ITEMS {
            return Err(format!(
                "`for_each` gave {} items, and the most is {MAX_ITEMS}",
                values.len()
            ));
        }
        if self.jobs.len() + values.len() > MOST_IN_A_RUN {
            return Err(format!("its items would give the run more than {MOST_IN_A_RUN} jobs"));
        }
        let names: Vec<_> = labels(&values, self.passwords())
            .iter()
            .map(|label| format!("{}[{label}]", self.name(job)))
            .collect();
        let is_another_job = |name: &&String| {
            self.graph.find(name).is_some_and(|other| self.container(other) != Some(job))
        };
        if let Some(name) = names.iter().find(is_another_job) {
            return Err(format!("one of its items would have the name of the job `{name}`"));
        }
        self.fuel_spent += FUEL_AN_ITEM * values.len() as u64;
        let earlier: HashMap<_, _> =
            self.members(job).iter().map(|&item| (self.name(item).to_owned(), item)).collect();
        for (place, (name, value)) in names.into_iter().zip(values).enumerate() {
            let reused = earlier.get(&name).copied();
            let item = Some(Arc::new(Item { job, name, place: Some(place), value }));
            match reused {
                Some(position) => {
                    let record = self.set_state(position, JobState::Pending);
                    *record = JobRecord { item, attempts: record.attempts, ..JobRecord::default() };
                    self.count_as_open(position);
                }
                None => {
                    let position = self.jobs.len();
                    self.jobs.push(JobRecord { item, ..JobRecord::default() });
                    self.items.entry(job).or_default().push(position);
                    self.count_in(position);
                    self.changed.push(position);
                }
            }
        }
        Ok(())
    }

    /// Gathers the items' outputs into lists, with null where an item lacks one, and gives the
    /// job's result.
    pub(super) fn end_items(&mut self, job: JobIndex) -> (JobState, Option<String>) {
        let items = self.current_items(job);
        let keys: indexmap::IndexSet<&String> =
            items.iter().flat_map(|&item| self.jobs[item].outputs.keys()).collect();
        let own_size = |&item: &JobIndex| {
            serde_json::to_vec(&self.jobs[item].outputs).map_or(0, |json| json.len())
        };
        let nulls = keys.len() * items.len() * "null,".len();
        let fits = nulls + items.iter().map(own_size).sum::<usize>() <= MOST_OUTPUT;
        if fits {
            let list =
                |key| items.iter().map(|&item| self.jobs[item].outputs.get(key).cloned()).collect();
            self.jobs[job].outputs =
                Arc::new(keys.into_iter().map(|key| (key.clone(), list(key))).collect());
        }
        let some = |state, fate| {
            let mut found = items.iter().filter(|&&item| self.jobs[item].state == state);
            let (first, others) = (self.name(*found.next()?), found.count());
            let others = if others > 0 { format!(" and {others} more") } else { String::new() };
            Some((state, Some(format!("`{first}`{others} {fate}"))))
        };
        let all_skipped = items.iter().all(|&item| self.jobs[item].state == JobState::Skipped);
        some(JobState::Failed, "failed")
            .or_else(|| some(JobState::Cancelled, "cancelled"))
            .unwrap_or_else(|| match () {
                () if items.is_empty() => {
                    (JobState::Skipped, Some("`for_each` gave no items".into()))
                }
                () if all_skipped => (JobState::Skipped, Some("every item was skipped".into())),
                () if !fits => (
                    JobState::Failed,
                    Some(format!("its items' outputs come to more than {} MiB", MOST_OUTPUT >> 20)),
                ),
                () => (JobState::Succeeded, None),
            })
    }
}
