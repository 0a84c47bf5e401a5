//! Flow 1.0: a `.job` file a job, `.properties` files a folder, and a flow for each last job.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use millrace_flow::properties::is_built_in;

use super::condition::Condition;
use super::link::{Linker, Siblings};
use super::size::Budget;
use super::source::{
    EMBEDDED, Head, Layer, NamedFlow, Node, Plan, Settings, Source, parameter_defaults,
};
use super::{files_ending, pool, properties_file, stem};
use crate::files::{folders_from, split_path};
use crate::places::Place;
use crate::{Bundle, Report};

/// `None` if the project is too large.
pub fn read(bundle: &mut Bundle, report: &mut Report) -> Option<Source> {
    let mut source = Source::default();
    let mut budget = Budget::default();
    let mut defaults = Rc::default();
    let mut folders: BTreeMap<String, Settings> = BTreeMap::new();
    for file in files_ending(bundle, ".properties") {
        let mut settings = properties_file::read(bundle, &file, report);
        budget.spend_on(&settings, &Place::start_of(&file), report)?;
        if file == "param_override.properties" {
            defaults = parameter_defaults(&settings);
        }
        if split_path(&file).1 != pool::FILE {
            pool::warn_if_set(&settings, report);
        }
        // Built-in properties override these files, and nothing else.
        for (key, setting) in settings.extract_if(.., |key, _| is_built_in(key)) {
            setting.place.warning(report, format!("`{key}` has no effect here: each run sets it"));
        }
        folders.entry(split_path(&file).0.to_owned()).or_default().extend(settings);
    }
    let mut layers: HashMap<String, usize> = HashMap::new();
    for (folder, settings) in folders {
        let parent = nearest_layer(&layers, &folder);
        layers.insert(folder, source.layers.len());
        source.layers.push(Layer { parent, settings });
    }

    let mut siblings = Siblings::default();
    for file in files_ending(bundle, ".job") {
        let errors_before = report.error_count();
        let folder = split_path(&file).0;
        let mut node = Node {
            name: stem(&file, ".job").unwrap_or_default().to_owned(),
            place: Place::start_of(&file),
            own: properties_file::read(bundle, &file, report),
            layer: nearest_layer(&layers, folder),
            folder: folder.to_owned(),
            ..Node::default()
        };
        let declared =
            ["type", "dependencies", "condition"].map(|key| source.setting(&node, key).cloned());
        budget.spend_on(&node.own, &node.place, report)?;
        budget.spend(
            declared.iter().flatten().map(|set| set.value.len()).sum(),
            &node.place,
            report,
        )?;
        let [job_type, dependencies, condition] = declared;
        node.job_type = job_type.unwrap_or_default().trimmed();
        // A line that could not be read may have been the type.
        if node.job_type.value.is_empty() && report.error_count() == errors_before {
            let message =
                format!("job `{}` has no type; add a line such as `type=command`", node.name);
            node.place.error(report, message);
        }
        node.condition = condition.and_then(|setting| Condition::parse(&setting, report));
        let needs =
            dependencies.iter().flat_map(|set| set.value.split(',').map(|name| (name, &set.place)));
        siblings.add(&mut source, node, needs, report);
    }
    Linker::default().link(&mut source, &siblings, report);
    name_flows(&mut source, &defaults);
    embed_flows(&mut source, report);
    Some(source)
}

fn nearest_layer(layers: &HashMap<String, usize>, folder: &str) -> Option<usize> {
    folders_from(folder).find_map(|folder| layers.get(folder).copied())
}

fn name_flows(source: &mut Source, defaults: &Rc<Settings>) {
    let mut needed = vec![false; source.nodes.len()];
    for &need in source.nodes.iter().flat_map(|node| &node.needs) {
        needed[need] = true;
    }
    for (index, node) in source.nodes.iter().enumerate() {
        if !needed[index]
            || source.setting(node, "root.node").is_some_and(|setting| setting.is_true())
        {
            source.flows.push(NamedFlow {
                name: node.name.clone(),
                place: node.place.clone(),
                plan: source.plans.len(),
                head: Head::LastJob(index),
                pool: None,
                defaults: defaults.clone(),
                schedule: None,
            });
            source.plans.push(Plan { ends: vec![index] });
        }
    }
}

fn embed_flows(source: &mut Source, report: &mut Report) {
    let mut plans: HashMap<String, Option<usize>> =
        source.nodes.iter().map(|node| (node.name.clone(), None)).collect();
    plans.extend(source.flows.iter().map(|flow| (flow.name.clone(), Some(flow.plan))));
    for index in 0..source.nodes.len() {
        let node = &source.nodes[index];
        if node.job_type.value != EMBEDDED {
            continue;
        }
        let Some(setting) = source.setting(node, "flow.name") else {
            node.job_type
                .place
                .error(report, "`type=flow` needs `flow.name`, the last job of the flow to embed");
            continue;
        };
        let name = setting.value.trim();
        let hint = match plans.get(name) {
            Some(&Some(plan)) => {
                source.nodes[index].embeds = Some(plan);
                continue;
            }
            Some(None) => format!(
                "; other jobs depend on `{name}`, so it names a flow only with `root.node=true`"
            ),
            None => report.suggestion(name, source.flows.iter().map(|flow| flow.name.as_str())),
        };
        setting.place.error(report, format!("`{}` embeds unknown flow `{name}`{hint}", node.name));
    }
}
