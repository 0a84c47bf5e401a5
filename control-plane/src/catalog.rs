//! Which plugin a job type means to a team: its project's own, a bundled one, the team's, or one
//! that another team shares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millrace_flow::names::suggestion;
use millrace_protocol::agent::PluginRef;
use semver::Version;

use crate::records::{PinnedPlugin, PluginRecord, qualified};

#[derive(Debug, Clone, Default)]
pub struct Catalog {
    /// By owner and name. Bundled plugins have an empty owner.
    lines: BTreeMap<(String, String), Line>,
}

/// Every version of one plugin.
#[derive(Debug, Clone, Default)]
pub struct Line {
    pub versions: BTreeMap<Version, Arc<PluginRecord>>,
    pub shared_with: BTreeSet<String>,
}

impl Line {
    /// What a job that pins no version gets. A pre-release is chosen only if there is no other.
    pub fn current(&self) -> Option<&Arc<PluginRecord>> {
        let usable = self.versions.iter().filter(|(_, plugin)| !plugin.withdrawn);
        usable
            .max_by_key(|(version, _)| (version.pre.is_empty(), *version))
            .map(|(_, plugin)| plugin)
    }

    pub fn version(&self, version: &str) -> Option<&Arc<PluginRecord>> {
        self.versions.get(&version.parse().ok()?)
    }
}

/// Splits `name@version`.
pub fn name_and_version(job_type: &str) -> (&str, Option<&str>) {
    job_type.split_once('@').map_or((job_type, None), |(name, version)| (name, Some(version)))
}

impl Catalog {
    pub fn insert(&mut self, plugin: Arc<PluginRecord>) {
        let version =
            plugin.manifest.version.parse().expect("a plugin's version is checked when it is read");
        let owner = plugin.owner.as_deref().unwrap_or_default();
        self.line_mut(owner, &plugin.manifest.name).versions.insert(version, plugin);
    }

    pub fn line_mut(&mut self, owner: &str, name: &str) -> &mut Line {
        self.lines.entry((owner.to_owned(), name.to_owned())).or_default()
    }

    pub fn line(&self, owner: &str, name: &str) -> Option<&Line> {
        self.lines.get(&(owner.to_owned(), name.to_owned()))
    }

    pub fn is_bundled(&self, name: &str) -> bool {
        self.line("", name).is_some() || millrace_flow::job_type::control(name).is_some()
    }

    /// The plugins that `team` may use, by the names it uses for them.
    pub fn visible(&self, team: &str) -> impl Iterator<Item = (String, &Line)> {
        self.lines.iter().filter_map(move |((owner, name), line)| match owner.as_str() {
            "" => Some((name.clone(), line)),
            owner if owner == team || line.shared_with.contains(team) => {
                Some((qualified(owner, name, team), line))
            }
            _ => None,
        })
    }

    pub fn named(&self, team: &str, name: &str) -> Option<&Line> {
        match name.split_once('/') {
            Some((owner, name)) => self
                .line(owner, name)
                .filter(|line| owner == team || line.shared_with.contains(team)),
            // A team's plugin keeps its meaning if a later release bundles one of that name.
            None => self.line(team, name).or_else(|| self.line("", name)),
        }
    }

    pub fn find<'a>(
        &'a self,
        team: &str,
        in_project: &'a [Arc<PluginRecord>],
        job_type: &str,
    ) -> Result<&'a Arc<PluginRecord>, String> {
        let (name, version) = name_and_version(job_type);
        let own = in_project.iter().find(|plugin| {
            plugin.manifest.name == name
                && version.is_none_or(|pinned| pinned == plugin.manifest.version)
        });
        if let Some(plugin) = own {
            return Ok(plugin);
        }
        let line = self.named(team, name).ok_or_else(|| {
            let names: Vec<_> = self.visible(team).map(|(name, _)| name).collect();
            let hint = suggestion(name, names.iter().map(String::as_str));
            let hint = if hint.is_empty() {
                "; `millrace plugin list` shows a server's, and `millrace run` knows only the \
                 bundled ones and those whose files are in the project"
            } else {
                &hint
            };
            format!("there is no job type `{name}`{hint}")
        })?;
        let Some(version) = version else {
            let current =
                line.current().ok_or_else(|| format!("every version of `{name}` is withdrawn"))?;
            // Otherwise its owner could change what runs on this team's hosts, with its secrets.
            if current.owner.as_ref().is_some_and(|owner| owner != team) {
                let version = &current.manifest.version;
                return Err(format!(
                    "another team's job type needs a version: write `{name}@{version}`"
                ));
            }
            return Ok(current);
        };
        match line.version(version) {
            Some(plugin) if plugin.withdrawn => {
                Err(format!("`{job_type}` is withdrawn; choose another version"))
            }
            Some(plugin) => Ok(plugin),
            None => {
                let known: Vec<_> =
                    line.versions.keys().rev().take(5).map(Version::to_string).collect();
                Err(format!("`{name}` has no version {version}; it has {}", known.join(", ")))
            }
        }
    }
}

impl PluginRecord {
    pub fn pin(&self) -> PinnedPlugin {
        PinnedPlugin {
            plugin: PluginRef {
                name: self.manifest.name.clone(),
                version: self.manifest.version.clone(),
                digest: self.digest.clone(),
                bundled: self.owner.is_none(),
            },
            owner: self.owner.clone(),
            capabilities: self.manifest.capabilities.clone(),
        }
    }
}
