//! Where each team's files are.
//!
//! A team that has Unix users keeps them under `teams/NAME`, which the agent owns and only those
//! users can enter. So no mode that a job gives its own files opens them to another team.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use millrace_protocol::agent::{AssignmentId, Release, WorkspaceId};
use tokio_util::task::AbortOnDropHandle;

use crate::account::{Account, acting};
use crate::folder::Folder;
use crate::policy::Policy;
use crate::workspace::{Artifacts, Workspaces};
use crate::{Config, acl};

const TEAMS: &str = "teams";

pub struct Area {
    pub workspaces: Arc<Workspaces>,
    pub artifacts: Artifacts,
    _housekeeping: AbortOnDropHandle<()>,
}

pub struct Areas {
    /// For jobs that run as the agent's user.
    common: Area,
    by_team: BTreeMap<String, Area>,
    /// Of teams that have users no longer. They are kept open so that their files are deleted.
    former: Vec<Area>,
}

impl Areas {
    pub fn open(
        folder: &Folder,
        config: &Config,
        policy: &Policy,
        live: &[AssignmentId],
    ) -> anyhow::Result<Self> {
        let open = |[workspaces, artifacts]: [PathBuf; 2]| {
            let (workspaces, housekeeping) = Workspaces::open(workspaces, config)?;
            let artifacts = Artifacts::open(artifacts, config.artifact_cache_cap, live.iter())?;
            let _housekeeping = AbortOnDropHandle::new(tokio::spawn(housekeeping));
            io::Result::Ok(Area { workspaces, artifacts, _housekeeping })
        };
        let common = open([folder.part("workspaces")?, folder.part("artifacts")?])?;
        let (mut by_team, mut former) = (BTreeMap::new(), Vec::new());
        let earlier = fs::read_dir(config.data.join(TEAMS)).into_iter().flatten().flatten();
        let mut teams: BTreeSet<_> =
            earlier.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        teams.extend(policy.teams_with_users().map(|(team, _)| team.to_owned()));
        for team in teams {
            let part = |name: &str| folder.part(&format!("{TEAMS}/{team}/{name}"));
            let parts = [part("workspaces")?, part("artifacts")?];
            let gate = folder.part(&format!("{TEAMS}/{team}"))?;
            let Some((_, accounts)) = policy.teams_with_users().find(|(it, _)| *it == team) else {
                fs::set_permissions(&gate, Permissions::from_mode(0o700))?;
                former.push(open(parts)?);
                continue;
            };
            folder.passage(TEAMS)?;
            for place in parts.iter().chain([&gate]) {
                open_to(place, accounts)?;
            }
            by_team.insert(team, open(parts)?);
        }
        for (team, accounts) in policy.teams_with_users() {
            let gate = folder.part(&format!("{TEAMS}/{team}"))?;
            accounts.iter().try_for_each(|account| check_way_to(&gate, account))?;
        }
        Ok(Self { common, by_team, former })
    }

    pub fn of(&self, team: &str) -> &Area {
        self.by_team.get(team).unwrap_or(&self.common)
    }

    pub fn all(&self) -> impl Iterator<Item = &Area> {
        self.by_team.values().chain(&self.former).chain([&self.common])
    }

    pub fn unreleased(&self) -> Vec<WorkspaceId> {
        self.all().flat_map(|area| area.workspaces.unreleased()).collect()
    }

    pub fn release(&self, release: Release) {
        self.all().for_each(|area| area.workspaces.release(release));
    }
}

pub fn open_to(folder: &Path, accounts: &[Arc<Account>]) -> anyhow::Result<()> {
    let users: Vec<_> = accounts.iter().map(|account| account.uid).collect();
    acl::share(folder, &users, acl::Rights::Read).with_context(|| {
        format!(
            "cannot open {} to a team's users; put the data folder on a file system with POSIX \
             access lists, such as ext4 or XFS",
            folder.display()
        )
    })
}

/// Fails unless the user can pass through every folder above `place`.
pub fn check_way_to(place: &Path, account: &Account) -> anyhow::Result<()> {
    let name = &account.name;
    let closed = acting(Some(account), || {
        let is_closed = |folder: &&Path| folder.join(".").metadata().is_err();
        Ok(place.ancestors().skip(1).filter(is_closed).last())
    });
    let closed = closed.with_context(|| {
        format!("the agent cannot become `{name}`; it needs CAP_SETUID and CAP_SETGID")
    })?;
    match closed.map(Path::display) {
        None => Ok(()),
        Some(closed) => anyhow::bail!(
            "`{name}` cannot reach its workspaces through {closed}; run `chmod o+x {closed}`, or \
             move the data folder"
        ),
    }
}
