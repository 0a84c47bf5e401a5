//! A project on this machine, as a folder or a zip.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use millrace_flow::job_type::Manifest;
use millrace_flow::names;
use millrace_formats::oozie::{self, Submission};
use millrace_formats::{Bundle, JobTypes, Project, crontab, plugin};
use millrace_protocol::api::Deployed;
use millrace_protocol::client::TeamClient;

use crate::args::Params;
use crate::failure::{Failure, Outcome};

/// The folder's name, or the zip's without its ending.
pub fn name(path: &Path) -> Option<String> {
    let named = if path.file_name().is_some() { path.into() } else { path.canonicalize().ok()? };
    let name = if path.is_dir() { named.file_name() } else { named.file_stem() };
    Some(name?.to_str()?.to_owned()).filter(|name| names::check("project", name).is_ok())
}

/// Where nobody else will see the name, any will do.
pub fn local_name(path: &Path) -> String {
    name(path).unwrap_or_else(|| "project".into())
}

/// What a deploy does with the project's schedules.
pub enum Firing {
    FromNow,
    FromStart,
    Paused,
}

/// `params` are an Oozie application's job properties, and nothing to any other project.
pub async fn deploy(
    team: &TeamClient,
    name: &str,
    path: &Path,
    firing: Firing,
    params: &Params,
) -> Outcome<Deployed> {
    let submission = submission(params);
    let scratch = scratch()?;
    let (source, target) = (path.to_owned(), scratch.path().join("project.zip"));
    let zipping = tokio::task::spawn_blocking(move || zip(source, target, &submission));
    let zip = zipping.await.context("cannot pack the project")??;
    let deployed = match firing {
        Firing::FromStart => team.deploy_catching_up(name, &zip).await,
        _ => team.deploy(name, &zip, matches!(firing, Firing::Paused)).await,
    };
    deployed.map_err(|error| Failure::from(error).in_project(path))
}

fn zip(source: PathBuf, target: PathBuf, submission: &Submission) -> Outcome<PathBuf> {
    let mut bundle = Bundle::open(&source)?;
    if oozie::recognises(&mut bundle) {
        submission.write_zip(&mut bundle, &target)?;
        return Ok(target);
    } else if crontab::recognises(&bundle) {
        crontab::write_zip(&mut bundle, &target)?;
        return Ok(target);
    } else if bundle.is_zip() {
        return Ok(source);
    }
    bundle.write_zip(&target)?;
    Ok(target)
}

/// As Oozie's client does, it names the Unix user.
pub fn submission(params: &Params) -> Submission {
    let user = ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    let user = user.or_else(|| Some(millrace_agent::own_name()));
    Submission { properties: params.pairs().iter().cloned().collect(), user, is_whole: false }
}

/// The flow to run when none is chosen, if the project's format has such a thing.
pub fn main_flow(path: &Path, params: &Params) -> Option<String> {
    let mut bundle = Bundle::open(path).ok()?;
    oozie::recognises(&mut bundle).then(|| oozie::load(&mut bundle, &submission(params)))?.main_flow
}

/// A folder that only this user can enter, removed when it is dropped.
pub fn scratch() -> anyhow::Result<tempfile::TempDir> {
    let private = std::fs::Permissions::from_mode(0o700);
    let made = tempfile::Builder::new().prefix("millrace-").permissions(private).tempdir();
    made.context("cannot make a temporary folder")
}

/// The job types that come with the binary.
pub struct BundledTypes(Vec<(Manifest, &'static [u8])>);

impl BundledTypes {
    pub fn read() -> Outcome<Self> {
        let read = |&component: &&'static [u8]| Ok((plugin::manifest_of(component)?, component));
        let types: Result<_, String> = millrace_plugins::BUNDLED.iter().map(read).collect();
        types
            .map(Self)
            .map_err(|cause| Failure::failed(format!("a bundled job type is damaged: {cause}")))
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.0.iter().map(|(manifest, _)| manifest)
    }

    /// The manifest and component of `name` or `name@version`.
    pub fn get(&self, job_type: &str) -> Result<(&Manifest, &'static [u8]), String> {
        let found = self.0.iter().find(|(manifest, _)| is_named(manifest, job_type));
        found.map(|(manifest, component)| (manifest, *component)).ok_or_else(|| {
            let known = self.0.iter().map(|(manifest, _)| manifest.name.as_str());
            format!("`{job_type}` is not a bundled job type{}", names::suggestion(job_type, known))
        })
    }

    pub fn load(&self, bundle: &mut Bundle, params: &Params) -> Project {
        if oozie::recognises(bundle) {
            return oozie::load(bundle, &submission(params));
        }
        millrace_formats::load(bundle, self)
    }
}

/// Whether `job_type`, as `name` or `name@version`, means this plugin.
pub fn is_named(manifest: &Manifest, job_type: &str) -> bool {
    let (name, version) = job_type.split_once('@').unwrap_or((job_type, &manifest.version));
    manifest.name == name && manifest.version == version
}

impl JobTypes for BundledTypes {
    fn find(&self, job_type: &str) -> Result<&Manifest, String> {
        self.get(job_type).map(|(manifest, _)| manifest)
    }

    fn is_complete(&self) -> bool {
        false
    }

    fn interpreter(&self) -> &[u8] {
        millrace_plugins::INTERPRETER
    }
}
