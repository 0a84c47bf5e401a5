//! The job types that a team may use, and publishing its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use millrace_formats::plugin;
use millrace_protocol::api::{Page, Plugin, PluginDetail, PluginUse};
use utoipa_axum::routes;

use super::extract::{Options, Paging, Segments, check_name, read_body};
use super::{Routes, Shared};
use crate::auth::{AsAdmin, AsDeveloper, AsViewer};
use crate::catalog::{Line, name_and_version};
use crate::deploy::store_plugin;
use crate::error::{Error, Result};
use crate::records::PluginRecord;
use crate::retention::{Content, content_lock};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_plugins))
        .routes(routes!(get_plugin, publish_plugin))
        .routes(routes!(withdraw_plugin))
        .routes(routes!(share_plugin, unshare_plugin))
}

fn view(name: &str, plugin: &PluginRecord) -> Plugin {
    Plugin {
        name: name.to_owned(),
        version: plugin.manifest.version.clone(),
        digest: plugin.digest.clone(),
        description: plugin.manifest.description.clone(),
        bundled: plugin.owner.is_none(),
        withdrawn: plugin.withdrawn,
    }
}

fn shown(line: &Line) -> Option<&Arc<PluginRecord>> {
    line.current().or(line.versions.values().next_back())
}

/// Bundled, own and shared job types, each in the version that an unpinned job gets.
#[utoipa::path(get, path = "/plugins", params(Paging), responses((status = 200, body = Page<Plugin>)))]
async fn list_plugins(
    State(app): Shared,
    scope: AsViewer,
    Options(paging): Options<Paging>,
) -> Result<Json<Page<Plugin>>> {
    let catalog = app.writer.call(|scheduler| Ok(scheduler.catalog())).await?;
    let mut plugins: Vec<_> = catalog
        .visible(scope.team())
        .filter_map(|(name, line)| Some(view(&name, shown(line)?)))
        .collect();
    plugins.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(paging.page_of_all(plugins, |plugin| &plugin.name))
}

#[utoipa::path(get, path = "/plugins/{name}", responses((status = 200, body = PluginDetail)))]
async fn get_plugin(
    State(app): Shared,
    scope: AsViewer,
    Segments((team, name)): Segments<(String, String)>,
) -> Result<Json<PluginDetail>> {
    let (catalog, projects) = app
        .writer
        .call(move |scheduler| Ok((scheduler.catalog(), scheduler.projects(&scope))))
        .await?;
    let found = catalog.named(&team, &name).and_then(|line| Some((line, shown(line)?)));
    let (line, plugin) = found.ok_or_else(|| Error::not_found("plugin", &name))?;
    let mut used_by = Vec::new();
    for project in projects
        .iter()
        .filter(|project| project.record.plugins.iter().all(|own| own.manifest.name != name))
    {
        for (flow, graph) in &project.flows {
            let uses = graph.job_types().iter().map(|job_type| name_and_version(job_type));
            used_by.extend(uses.filter(|(used, _)| *used == name).map(|(_, version)| PluginUse {
                project: project.record.project.name.clone(),
                flow: flow.clone(),
                version: version.map(str::to_owned),
            }));
        }
    }
    let shared_with =
        if plugin.owner.as_ref() == Some(&team) { &line.shared_with } else { &BTreeSet::new() };
    Ok(Json(PluginDetail {
        versions: line.versions.values().rev().map(|version| view(&name, version)).collect(),
        manifest: plugin.manifest.clone(),
        shared_with: shared_with.iter().cloned().collect(),
        name,
        used_by,
    }))
}

/// Publishes a version, which can never be changed. The body is a component or a `.type.yaml`.
#[utoipa::path(put, path = "/plugins/{name}", request_body(content(("application/wasm"), ("application/yaml"))), responses((status = 200, body = Plugin)))]
async fn publish_plugin(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name)): Segments<(String, String)>,
    request: Request,
) -> Result<Json<Plugin>> {
    check_name("plugin", &name)?;
    let content_type = request.headers().get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let says_yaml = content_type.is_some_and(|content_type| content_type.contains("yaml"));
    let body = read_body(request, plugin::MAX_SIZE as u64).await?;
    let (type_name, interpreter) = (name.clone(), app.interpreter);
    let package = move || {
        if body.starts_with(b"\0asm") && !says_yaml {
            return plugin::read(body).map_err(Error::invalid);
        }
        plugin::from_yaml(&type_name, &format!("{type_name}.type.yaml"), &body, interpreter)
            .map_err(|diagnostics| Error::mistakes("job type", diagnostics))
    };
    let packaged = app.parse(package).await?;
    if packaged.manifest.name != name {
        return Err(Error::invalid(format!(
            "the plugin calls itself `{}`; publish it under that name",
            packaged.manifest.name
        )));
    }
    let (lock, shared) =
        (content_lock(scope.team(), Content::Plugin, &packaged.digest), app.clone());
    let publish = async move {
        let plugin = store_plugin(&app, &scope, packaged).await?;
        let published = view(&name, &plugin);
        app.writer.call(move |scheduler| scheduler.publish_plugin(&scope, &plugin)).await?;
        Ok(Json(published))
    };
    shared.exclusively(lock, publish).await
}

/// Keeps new runs from using a version. Runs that have begun keep it.
#[utoipa::path(delete, path = "/plugins/{name}/versions/{version}", responses((status = 204)))]
async fn withdraw_plugin(
    State(app): Shared,
    scope: AsDeveloper,
    Segments((_, name, version)): Segments<(String, String, String)>,
) -> Result<StatusCode> {
    app.writer.call(move |scheduler| scheduler.withdraw_plugin(&scope, &name, &version)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Lets another team use the plugin, as `owner/name@version`.
#[utoipa::path(put, path = "/plugins/{name}/shares/{other}", responses((status = 204)))]
async fn share_plugin(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, name, other)): Segments<(String, String, String)>,
) -> Result<StatusCode> {
    app.writer.call(move |scheduler| scheduler.share_plugin(&scope, &name, &other, true)).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[utoipa::path(delete, path = "/plugins/{name}/shares/{other}", responses((status = 204)))]
async fn unshare_plugin(
    State(app): Shared,
    scope: AsAdmin,
    Segments((_, name, other)): Segments<(String, String, String)>,
) -> Result<StatusCode> {
    app.writer.call(move |scheduler| scheduler.share_plugin(&scope, &name, &other, false)).await?;
    Ok(StatusCode::NO_CONTENT)
}
