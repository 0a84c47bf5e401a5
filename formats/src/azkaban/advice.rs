//! Warnings about properties that will not do what their author expects.

use std::collections::HashSet;

use millrace_flow::properties::{self, WORKING_DIR, is_built_in};

use super::flow_settings::MAIL_LISTS;
use super::job_type::command_number;
use super::source::{Setting, Settings, Source};
use super::{callbacks, pool};
use crate::Report;

/// Parts of two warnings that an import replaces with its own findings.
pub const JOB_FAILS: &str = "a job that uses";
pub const SPLIT_LATE: &str = "is split after";

const NO_FLOW_RETRY: &str = "a failed run is not started again";

/// A name that ends in `*` stands for every key that starts so.
const WITHOUT_EFFECT: [(&str, &str); 6] = [
    (
        "hadoop-inject.*",
        "pass it as `conf.spark.hadoop.*` or `hiveconf.*`, or set it in the job's code",
    ),
    ("sla.*", "give the SLA to the run or its schedule"),
    ("flow.retry.*", NO_FLOW_RETRY),
    ("flow.max.retries", NO_FLOW_RETRY),
    ("flowPriority", "give it as a parameter of the run"),
    ("obtain.*", "no Hadoop token is fetched; use a keytab or the host's Kerberos ticket"),
];

/// Properties that Azkaban defines and we do not.
const NOT_DEFINED: [&str; 3] = ["azkaban.url", "azkaban.webserverhost", "azkaban.link.*"];

/// Besides commands, these are split into arguments.
const SPLIT: [&str; 3] = ["main.args", "jvm.args", "params"];

fn matches(pattern: &str, key: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == key, |prefix| key.starts_with(prefix))
}

/// What to do instead, if Azkaban acts on this key and we do not.
pub fn without_effect(key: &str) -> Option<&'static str> {
    WITHOUT_EFFECT.iter().find(|(pattern, _)| matches(pattern, key)).map(|(_, instead)| *instead)
}

pub fn warn(source: &Source, report: &mut Report) {
    let layers = source.layers.iter().map(|layer| &layer.settings);
    let own = source.nodes.iter().map(|node| &node.own);
    let mut said = HashSet::new();
    for (key, setting) in layers.clone().chain(own.clone()).flatten() {
        if let Err(problem) = properties::check(&setting.value) {
            setting.place.warning(report, format!("{JOB_FAILS} `{key}` fails: {problem}"));
        }
        for message in general_advice(key, &setting.value) {
            if said.insert(message.clone()) {
                setting.place.warning(report, message);
            }
        }
    }
    own.clone().for_each(|settings| pool::warn_if_set(settings, report));
    warn_of_unread_mail_lists(source, report);
    for layer in &source.layers {
        for (key, given) in &layer.settings {
            let setting =
                |key: &str| layer.settings.get(key).or_else(|| source.inherited(layer.parent, key));
            callbacks::check((key, given), setting, report);
        }
    }
    // Last, because a report keeps only so many warnings and these can be many.
    layers.for_each(|settings| warn_of_splitting(settings, &Settings::new(), report));
    own.for_each(|settings| warn_of_splitting(settings, settings, report));
}

/// Once for each list that no flow tells.
fn warn_of_unread_mail_lists(source: &Source, report: &mut Report) {
    for (key, _) in MAIL_LISTS {
        let read = source.flows.iter().filter_map(|flow| source.flow_setting(flow, key));
        let mut known: HashSet<&str> = read.map(|list| list.value.trim()).collect();
        for list in source.nodes.iter().filter_map(|node| node.own.get(key)) {
            if known.insert(list.value.trim()) {
                let message = format!(
                    "`{key}` has no effect here: as in Azkaban, it is read from a flow's last job \
                     or top-level `config`"
                );
                list.place.warning(report, message);
            }
        }
    }
}

/// What is said once a project, at the first place that it concerns.
fn general_advice(key: &str, value: &str) -> Vec<String> {
    let mut advice = Vec::new();
    if let Some((pattern, instead)) =
        WITHOUT_EFFECT.iter().find(|(pattern, _)| matches(pattern, key))
    {
        advice.push(format!("`{pattern}` has no effect: {instead}"));
    }
    for name in properties::references(value) {
        if NOT_DEFINED.iter().any(|pattern| matches(pattern, name)) {
            advice.push(format!(
                "`{name}` is not built in here, so a job that uses it fails unless it is set"
            ));
        }
    }
    if key == "user.to.proxy" {
        advice.push(format!(
            "`{key}` counts only on hosts that map Unix users; on others, jobs run as the agent's user"
        ));
    }
    advice
}

/// A parameter or an output can set any property that the job itself does not fix.
fn warn_of_splitting(settings: &Settings, fixed: &Settings, report: &mut Report) {
    let is_plain = |setting: &Setting| properties::references(&setting.value).next().is_none();
    let plain: HashSet<&str> =
        fixed.iter().filter(|(_, setting)| is_plain(setting)).map(|(key, _)| &**key).collect();
    let is_open = |name: &&str| {
        !plain.contains(name)
            && !is_built_in(name)
            && !name.starts_with("azkaban.job.")
            && ![WORKING_DIR, "azkaban.flow.nested.path"].contains(name)
    };
    let is_split = |key: &str| command_number(key).is_some() || SPLIT.contains(&key);
    for (key, setting) in settings.iter().filter(|(key, _)| is_split(key)) {
        if let Some(name) = properties::references(&setting.value).find(is_open) {
            let message = format!(
                "`{key}` {SPLIT_LATE} `${{{name}}}` is filled in, as in Azkaban, so blanks or \
                 quotes in a run's value change its arguments"
            );
            setting.place.warning(report, message);
        }
    }
}
