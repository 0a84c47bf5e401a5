//! From an uploaded zip to a deployed version. All the slow work is done before the writer is asked.

mod backlog;
mod checks;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use millrace_flow::diagnostic::Diagnostic;
use millrace_flow::graph::Graph;
use millrace_flow::job_type::Manifest;
use millrace_formats::plugin::Packaged;
use millrace_formats::{Bundle, JobTypes};
use millrace_protocol::api;
use tempfile::TempPath;

use self::checks::Checks;
use crate::app::App;
use crate::auth::Scope;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::records::{PluginRecord, VersionRecord};
use crate::retention::{Content, content_lock};
use crate::scheduler::{Deployment, Project, Scheduler};
use crate::storage::{bundle_path, plugin_path};

struct TeamTypes {
    catalog: Arc<Catalog>,
    team: String,
    interpreter: &'static [u8],
}

impl JobTypes for TeamTypes {
    fn find(&self, job_type: &str) -> Result<&Manifest, String> {
        self.catalog.find(&self.team, &[], job_type).map(|plugin| &plugin.manifest)
    }

    fn is_complete(&self) -> bool {
        true
    }

    fn is_bundled(&self, name: &str) -> bool {
        self.catalog.is_bundled(name)
    }

    fn interpreter(&self) -> &[u8] {
        self.interpreter
    }
}

#[derive(Clone, Copy)]
pub struct Manner {
    pub paused: bool,
    pub always_new: bool,
    pub catch_up: bool,
}

struct Compiled {
    digest: String,
    flows: BTreeMap<String, Arc<Graph>>,
    definitions: Vec<String>,
    plugins: Vec<Packaged>,
    /// What is left of the loaded project: its warnings, and where everything was written.
    source: millrace_formats::Project,
}

fn compile(zip: &Path, types: &TeamTypes, catch_up: bool) -> Result<Compiled> {
    let name_the_upload = |mut mistake: Diagnostic| {
        // The name of our scratch file means nothing to the user.
        if zip.ends_with(&mistake.file) {
            mistake.file = "upload.zip".into();
        }
        Error::mistakes("archive", vec![mistake])
    };
    let mut bundle = Bundle::from_zip(zip).map_err(name_the_upload)?;
    let digest = bundle.digest().map_err(name_the_upload)?;
    let mut project = millrace_formats::load(&mut bundle, types);
    if project.has_errors() {
        return Err(Error::mistakes("project", project.diagnostics));
    }
    if catch_up {
        backlog::check(&project.flows, crate::writer::now())?;
        project.places.forget_the_past();
    }
    project.diagnostics.extend(millrace_formats::outlook(&project, crate::writer::now()));
    let graphs =
        project.flows.drain(..).map(|flow| Ok((flow.name.clone(), Arc::new(Graph::new(flow)?))));
    let flows: BTreeMap<_, _> = graphs.collect::<Result<_, String>>().map_err(Error::invalid)?;
    let definitions =
        flows.values().map(|graph| serde_json::to_string(graph.flow()).map_err(Error::internal));
    let definitions = definitions.collect::<Result<_>>()?;
    Ok(Compiled {
        digest,
        flows,
        definitions,
        plugins: std::mem::take(&mut project.plugins),
        source: project,
    })
}

/// Refuses a cycle between flows or a forbidden pool, and returns every warning.
async fn check(
    app: &App,
    scope: &Scope,
    project: &str,
    flows: &BTreeMap<String, Arc<Graph>>,
    mut source: millrace_formats::Project,
) -> Result<Vec<Diagnostic>> {
    let pools = flows.values().flat_map(|it| it.job_pools().iter().chain([&it.flow().pool]));
    let pools: BTreeSet<String> = pools.flatten().cloned().collect();
    let (asker, name) = (scope.clone(), project.to_owned());
    let around =
        app.writer.call(move |scheduler| Ok(scheduler.surroundings(&asker, &name, &pools)));
    let mut found = std::mem::take(&mut source.diagnostics);
    let Some(around) = around.await? else { return Ok(found) };
    let (team, project, flows) = (scope.team().to_owned(), project.to_owned(), flows.clone());
    let check = move || {
        let (team, project) = (&team, &project);
        let checks = Checks { team, project, flows: &flows, source: &source, around: &around };
        let mistakes = [checks.cycles(), checks.forbidden_pools()].concat();
        if !mistakes.is_empty() {
            return Err(Error::mistakes("project", mistakes));
        }
        found.extend(checks.warnings());
        Ok(found)
    };
    app.parse(check).await
}

/// Puts a component into the team's storage.
pub async fn store_plugin(app: &App, scope: &Scope, plugin: Packaged) -> Result<Arc<PluginRecord>> {
    let Packaged { manifest, component, digest } = plugin;
    let path = plugin_path(Some(scope.team()), &digest);
    app.check_storage_quota(scope, &path, component.len() as u64).await?;
    app.storage.put_once(&path, component.into()).await?;
    Ok(Arc::new(PluginRecord {
        owner: Some(scope.team().to_owned()),
        digest,
        manifest,
        withdrawn: false,
    }))
}

/// Held by whatever changes the project.
pub fn lock_name(team: &str, project: &str) -> String {
    format!("project {team}/{project}")
}

/// A version holds its project's id, so a project that is new is made first.
async fn project_id(app: &App, scope: &Scope, name: &str) -> Result<i64> {
    if let Some(project) = app.store.project(scope, name).await? {
        return Ok(project.id);
    }
    let (maker, own) = (scope.clone(), name.to_owned());
    let add = move |scheduler: &mut Scheduler| {
        scheduler.add_project(&maker, &own);
        Ok(())
    };
    app.writer.call(add).await?;
    let made = app.store.project(scope, name).await?;
    made.map(|project| project.id).ok_or_else(|| Error::not_found("project", name))
}

pub async fn deploy(
    app: &Arc<App>,
    scope: &Scope,
    name: &str,
    zip: TempPath,
    Manner { paused, always_new, catch_up }: Manner,
) -> Result<api::Deployed> {
    let catalog = app.writer.call(|scheduler| Ok(scheduler.catalog())).await?;
    let types = TeamTypes { catalog, team: scope.team().to_owned(), interpreter: app.interpreter };
    let (compiled, zip) = app.parse(move || Ok((compile(&zip, &types, catch_up)?, zip))).await?;
    let Compiled { digest, flows, definitions, plugins: components, source } = compiled;
    flows.values().try_for_each(|graph| scope.check_links(name, graph.flow()))?;
    let content = components.iter().map(|it| (Content::Plugin, &it.digest));
    let content = content.chain([(Content::Bundle, &digest)]);
    let locks = content.map(|(kind, digest)| content_lock(scope.team(), kind, digest)).collect();
    let uploading = app.hold_locks(locks).await;
    let path = bundle_path(scope.team(), &digest);
    app.check_storage_quota(scope, &path, zip.metadata()?.len()).await?;
    app.storage.put_file_once(&path, &zip).await?;
    let mut plugins = Vec::new();
    for component in components {
        plugins.push(store_plugin(app, scope, component).await?);
    }
    let lock = lock_name(scope.team(), name);
    let (shared, scope, name) = (app.clone(), scope.clone(), name.to_owned());
    let has_links = flows.values().any(|graph| !graph.links().is_empty());
    let commit = async move {
        let _uploading = uploading;
        let warnings = check(&shared, &scope, &name, &flows, source).await?;
        let project_id = project_id(&shared, &scope, &name).await?;
        let project = api::Project {
            version: shared.store.last_version(&scope, &name).await? + 1,
            name,
            digest,
            flows: flows.keys().cloned().collect(),
            deployed_by: scope.actor().to_owned(),
            deployed_at: crate::writer::now(),
        };
        let record = VersionRecord { team: scope.team().to_owned(), project_id, project, plugins };
        let deployment = Deployment { project: Arc::new(Project { record, flows }), definitions };
        let command = move |scheduler: &mut Scheduler| {
            if catch_up {
                scheduler.check_can_fire(&deployment.project)?;
            }
            let known = scheduler.newest_schedule();
            let deployed = match always_new {
                true => (scheduler.deploy_anew(&scope, &deployment, paused), true),
                false => scheduler.deploy(&scope, &deployment, paused),
            };
            if catch_up {
                scheduler.owe_since_start(known);
            }
            Ok(deployed)
        };
        let (project, changed) = shared.writer.call(command).await?;
        for key in project.record.flow_keys() {
            let graph = &project.flows[&key.flow];
            shared.definitions.remember(key, graph);
        }
        Ok(api::Deployed {
            project: project.record.project.clone(),
            changed,
            diagnostics: warnings,
        })
    };
    if !has_links {
        return app.exclusively(lock, commit).await;
    }
    // Two deploys at once could each add half of a cycle.
    let shared = app.clone();
    app.exclusively(lock, async move { shared.exclusively("links".into(), commit).await }).await
}
