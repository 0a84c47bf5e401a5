//! What a dry run makes up in place of all that a server would give a job.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use millrace_flow::context::{Context, Deployed, RunFacts};
use millrace_flow::dating::Dating;
use millrace_flow::graph::{Graph, JobIndex};
use millrace_flow::{Flow, Job, Object, params, template, time};
use millrace_formats::plugin::{self, Packaged};
use millrace_protocol::agent::{Assignment, AssignmentId, Connection, PluginRef};
use millrace_protocol::random_hex;
use regex::Regex;
use serde_json::json;

use super::installation::LOCAL;
use super::run::RunArgs;
use super::settings::Settings;
use crate::project::{self, BundledTypes};

/// The facts of the run that would be made, and its logical date as users see it.
pub fn facts(args: &RunArgs, flow: &Flow) -> Result<(Arc<RunFacts>, String), String> {
    let timezone = flow.timezone.clone().unwrap_or_else(|| "UTC".into());
    let dating = Dating::new(flow)?;
    let now =
        Timestamp::from_second(Timestamp::now().as_second()).map_err(|error| error.to_string())?;
    let logical_date = match &args.date {
        Some(date) => dating.rounded(time::parse_instant(date, dating.zone())?),
        None => dating.checked_logical_date(now)?,
    };
    let facts = RunFacts {
        id: 1,
        uuid: random_hex(16),
        team: LOCAL.into(),
        project: project::local_name(&args.path),
        version: 1,
        flow: flow.name.clone(),
        requested_by: LOCAL.into(),
        deployed: Deployed { project_id: 1, by: LOCAL.into(), at: now },
        logical_date,
        due_at: now,
        timezone,
        given_params: args.params.to_object().keys().cloned().collect(),
        params: params::resolve(flow, &args.params.to_object())
            .map_err(|mistakes| mistakes.join("\n"))?,
        ..RunFacts::default()
    };
    Ok((Arc::new(facts), time::show_instant(logical_date, dating.zone())))
}

pub fn find_plugin<'a>(
    job_type: &str,
    own: &'a [Packaged],
    bundled: &BundledTypes,
) -> Result<(PluginRef, &'a [u8]), String> {
    let own = own.iter().find(|plugin| project::is_named(&plugin.manifest, job_type));
    let (manifest, component) = match own {
        Some(plugin) => (&plugin.manifest, &plugin.component[..]),
        None => bundled.get(job_type)?,
    };
    let (name, version) = (manifest.name.clone(), manifest.version.clone());
    Ok((
        PluginRef { name, version, digest: plugin::digest(component), bundled: own.is_none() },
        component,
    ))
}

pub fn assignment(
    graph: &Graph,
    index: JobIndex,
    plugin: PluginRef,
    facts: Arc<RunFacts>,
    settings: &Settings,
) -> Result<Assignment, String> {
    let job = graph.job(index);
    let connection = job.connection.as_ref().map(|name| {
        let given = settings.connections().remove(name.as_str());
        given.map(Connection::from).ok_or_else(|| format!("it needs --connection {name}.KEY=VALUE"))
    });
    Ok(Assignment {
        id: AssignmentId { run: facts.id, salt: 0, job: index as u32, attempt: 1, leg: 0 },
        plugin,
        dialect: graph.flow().dialect,
        with: job.with.clone(),
        env: job.env.clone(),
        run_as: job.run_as.clone(),
        checked_params: graph.checked_params().into(),
        connection: connection.transpose()?,
        context: context(graph, index, facts, settings),
        workspace: None,
        artifacts: BTreeMap::new(),
        handover: Default::default(),
        timeout_ms: None,
        resume: None,
    })
}

pub fn context(
    graph: &Graph,
    index: JobIndex,
    facts: Arc<RunFacts>,
    settings: &Settings,
) -> Context {
    let mut context = graph.preview_context(index, facts);
    context.vars.extend(settings.vars.iter().cloned());
    millrace_flow::properties::add_defaults(&mut context.properties, &context.vars);
    let artifacts = graph.references(index).artifacts.iter();
    context.artifacts.extend(artifacts.map(|name| (name.clone(), format!("ARTIFACT:{name}"))));
    let stand_ins =
        graph.references(index).secrets.iter().map(|name| (name.clone(), random_hex(16)));
    let secrets = stand_ins.chain(settings.secrets.iter().cloned());
    context.secrets.extend(secrets.map(|(name, value)| (name, value.into())));
    if !context.jobs.is_empty() {
        let keys = output_keys(graph.job(index));
        for (name, upstream) in &mut context.jobs {
            // These characters may stand anywhere in a shell script, as a real output might.
            let placeholder = |key: &String| (key.clone(), format!("OUTPUT:{name}.{key}").into());
            upstream.outputs = Arc::new(keys.iter().map(placeholder).collect::<Object>());
        }
    }
    if let Some(list) = &graph.job(index).for_each {
        context.calendar = graph.flow().calendar.clone();
        let (list, _) =
            template::fill(&Object::from_iter([("list".into(), list.clone())]), &context);
        let first = list.ok().and_then(|list| list["list"].get(0).cloned());
        context.item = Some(first.unwrap_or_else(|| "ITEM".into()));
    }
    context
}

/// The outputs that a job's templates name. A key that is computed is not found.
fn output_keys(job: &Job) -> BTreeSet<String> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\boutputs(?:\.(\w+)|\[\s*\\?["']([^"'\\]+))"#).expect("the pattern is sound")
    });
    let text = json!([job.with, job.env]).to_string();
    KEY.captures_iter(&text).map(|found| found.extract::<1>().1[0].to_owned()).collect()
}
