//! Moves what the jobs of a flow have in common to its `defaults` and `env`.

use indexmap::IndexMap;
use millrace_flow::Object;
use serde_json::Value;

use super::job::Draft;
use crate::native::{FOR_AGENTS, keys};

const NOT_FOR_WAITS: [&str; 5] =
    ["retries", "retry_delay", "retry_backoff", "max_retry_delay", "timeout"];
/// A job's own are laid over the default key by key, and so cannot undo it.
const MERGED: [&str; 2] = ["env", "exit_codes"];

fn inherits(draft: &Draft<'_>, key: &str) -> bool {
    let is_on_server = draft.job.control.is_some() && FOR_AGENTS.contains(&key);
    let has_own_default = draft.waits && NOT_FOR_WAITS.contains(&key);
    !(draft.job.is_group || is_on_server || has_own_default)
}

pub fn take_policy(drafts: &mut [Draft<'_>]) -> Object {
    let shared = keys::DEFAULTS.known().filter(|key| !MERGED.contains(key)).filter_map(|key| {
        let heirs = drafts.iter_mut().filter(|draft| inherits(draft, key));
        let value = take_commonest(&mut Vec::from_iter(heirs.map(|it| &mut it.keys)), key)?;
        Some((key.to_owned(), value))
    });
    shared.collect()
}

pub fn take_env(drafts: &mut [Draft<'_>]) -> Object {
    let heirs = drafts.iter_mut().filter(|draft| inherits(draft, "env"));
    let envs: Option<Vec<_>> = heirs.map(|it| it.keys.get_mut("env")?.as_object_mut()).collect();
    let mut envs = envs.unwrap_or_default();
    let names = Vec::from_iter(envs.first().into_iter().flat_map(|env| env.keys().cloned()));
    let shared = names.into_iter().filter_map(|name| {
        let value = take_commonest(&mut envs, &name)?;
        Some((name, value))
    });
    let shared = shared.collect();
    for draft in drafts {
        draft
            .keys
            .retain(|key, env| key != "env" || env.as_object().is_none_or(|it| !it.is_empty()));
    }
    shared
}

/// If every map has the key and several agree on its value, that value is removed from those.
fn take_commonest(maps: &mut [&mut Object], key: &str) -> Option<Value> {
    let mut counts: IndexMap<String, (usize, &Value)> = IndexMap::new();
    for map in maps.iter() {
        let value = map.get(key)?;
        counts.entry(value.to_string()).or_insert((0, value)).0 += 1;
    }
    // Only a job's own text sees `item`.
    counts.retain(|text, (count, _)| *count > 1 && !text.contains("item"));
    let commonest = counts.values().max_by_key(|(count, _)| *count)?.1.clone();
    for map in maps.iter_mut().filter(|map| map[key] == commonest) {
        map.shift_remove(key);
    }
    Some(commonest)
}
