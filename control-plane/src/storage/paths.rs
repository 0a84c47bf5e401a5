//! Where each kind of object lies.

use millrace_flow::context::RunFacts;
use object_store::path::Path;

pub fn bundle_path(team: &str, digest: &str) -> Path {
    Path::from_iter(["teams", team, "bundles", digest])
}

pub fn artifact_path(team: &str, digest: &str) -> Path {
    Path::from_iter(["teams", team, "artifacts", digest])
}

/// Bundled plugins are stored too, so that a run keeps its own through an upgrade.
pub fn plugin_path(owner: Option<&str>, digest: &str) -> Path {
    match owner {
        Some(team) => Path::from_iter(["teams", team, "plugins", digest]),
        None => Path::from_iter(["plugins", digest]),
    }
}

/// Where a run's objects of one `kind` are.
pub fn run_folder(run: &RunFacts, kind: &str) -> Path {
    Path::from_iter(["teams", &run.team, kind, &format!("{}-{}", run.id, run.uuid)])
}
