//! The job types that a team may use.

use askama::Template;
use axum::Router;
use millrace_flow::job_type::{self, Manifest};
use millrace_protocol::api::{Plugin, PluginDetail};

use super::form::{Done, Form};
use super::parts;
use super::schema::{Field, Reader};
use crate::failure::{Result, render};
use crate::show::{self, Markup};
use crate::visit::{Frame, Visit};

pub fn routes() -> Router {
    Router::new()
        .route("/plugins", axum::routing::get(list))
        .route("/plugins/{name}", with_forms!(one, change))
}

#[derive(Template)]
#[template(path = "admin/plugins.html")]
struct List {
    frame: Frame,
    published: Vec<Plugin>,
    bundled: Vec<Plugin>,
}

#[derive(Template)]
#[template(path = "admin/plugin.html")]
struct One {
    frame: Frame,
    form: Form,
    plugin: PluginDetail,
    fields: Vec<Field>,
    is_own: bool,
}

impl One {
    /// One list of capabilities, in which `*` means `any`.
    fn allowed(&self, names: &[String], any: &str) -> Markup {
        match names {
            [] => show::text("None"),
            _ if names.iter().any(|name| name == "*") => show::text(any),
            _ => parts::tags(names),
        }
    }
}

/// A job type that the server carries out itself, as if it were a plugin.
fn built_in(manifest: &Manifest) -> PluginDetail {
    let Manifest { name, version, description, .. } = manifest.clone();
    let digest = String::new();
    let only = Plugin { name, version, digest, description, bundled: true, withdrawn: false };
    PluginDetail {
        name: manifest.name.clone(),
        versions: vec![only],
        manifest: manifest.clone(),
        shared_with: Vec::new(),
        used_by: Vec::new(),
    }
}

async fn list(visit: Visit) -> Result {
    let mut all = visit.team.plugins().await?;
    all.extend(job_type::controls().iter().flat_map(|(_, manifest)| built_in(manifest).versions));
    all.sort_by(|one, other| one.name.cmp(&other.name));
    all.dedup_by(|one, other| one.name == other.name);
    let (bundled, published) = all.into_iter().partition(|plugin| plugin.bundled);
    render(List { frame: visit.frame, published, bundled })
}

async fn one(visit: Visit, form: Form) -> Result {
    let plugin = match job_type::control(&form.subject) {
        Some((_, manifest)) => built_in(manifest),
        None => visit.team.plugin(&form.subject).await?,
    };
    let schema = &plugin.manifest.schema;
    let fields = Reader { document: schema, pages: None }.fields(schema);
    let is_own = !plugin.name.contains('/') && plugin.versions.iter().any(|it| !it.bundled);
    render(One { frame: visit.frame, form, plugin, fields, is_own })
}

async fn change(visit: &Visit, form: &Form) -> Result<Done> {
    let (team, plugin, name) = (&visit.team, &form.subject, form.get("name"));
    let did = match form.action() {
        "withdraw" => team.withdraw_plugin(plugin, name).await.map(|()| "Withdrew"),
        "share" => team.share_plugin(plugin, name).await.map(|()| "Shared with"),
        "unshare" => team.unshare_plugin(plugin, name).await.map(|()| "No longer shared with"),
        _ => return form.unknown(),
    };
    Ok(Done::Said(format!("{} `{name}`.", did?)))
}
