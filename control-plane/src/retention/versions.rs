//! Removing project versions that were replaced long ago and that no run uses.

use std::collections::BTreeMap;

use millrace_protocol::api::Retained;

use super::{Content, Litter, Sweeper};
use crate::error::Result;
use crate::records::VersionRecord;

/// What each would leave in storage, by project and version.
pub type Unused = BTreeMap<(String, i64), Vec<Litter>>;

fn content_of(version: &VersionRecord) -> Vec<Litter> {
    let plugins = version.plugins.iter().map(|plugin| (Content::Plugin, &plugin.digest));
    let all = plugins.chain([(Content::Bundle, &version.project.digest)]);
    all.map(|(kind, digest)| Litter::Content(kind, digest.clone())).collect()
}

impl Sweeper {
    /// Only the deployed version gains runs, so none of these can come into use again. A project's
    /// newest is never among them, and so its numbers keep rising.
    pub(super) async fn replaced_versions(&mut self) -> Result<Unused> {
        let (store, cutoff) = (&self.app.store, self.cutoff(Retained::Versions));
        let mut unused = Unused::new();
        if !self.expires(Retained::Versions) {
            return Ok(unused);
        }
        for project in store.project_names(&self.team).await? {
            let mut previous: Option<VersionRecord> = None;
            'versions: loop {
                let after = previous.as_ref().map_or(0, |it| it.project.version);
                let page = store.oldest_versions((&self.team, &project), after).await?;
                if page.is_empty() {
                    break;
                }
                for version in page {
                    if version.project.deployed_at >= cutoff {
                        break 'versions;
                    } else if let Some(old) = previous.replace(version) {
                        unused.insert((project.clone(), old.project.version), content_of(&old));
                    }
                }
            }
        }
        Ok(unused)
    }

    pub(super) async fn remove_versions(&mut self, unused: Unused) -> Result<()> {
        for ((project, version), litter) in unused {
            let (team, name) = (self.team.clone(), format!("{project} version {version}"));
            self.commit((), move |batch| {
                batch.remove_version(&team, &project, version);
                litter.chunks(1).for_each(|it| batch.add_litter(&team, it));
            })
            .await?;
            self.note_removed("versions", name);
        }
        Ok(())
    }
}
