//! The disk, the Unix users and their keytabs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Check, Verdict};
use crate::policy::Policy;
use crate::supervisor::SHARED_MEMORY;
use crate::{Config, account, areas, tickets};

/// The data folder, or the folder that it would be made in.
fn nearest(config: &Config) -> PathBuf {
    let data = std::path::absolute(&config.data).unwrap_or_else(|_| config.data.clone());
    data.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or(data)
}

pub fn disk(config: &Config) -> Check {
    let folder = nearest(config);
    let free = match tempfile::tempfile_in(&folder) {
        Ok(file) => crate::folder::free_bytes(&file),
        Err(error) => {
            let detail = format!("cannot write in {}: {error}", folder.display());
            return Check::new("disk", Verdict::Failed, detail)
                .advise("run this as the agent's user, and give that user the data folder");
        }
    };
    let detail = format!("{} MiB free in {}", free >> 20, folder.display());
    if free >= config.disk_reserve {
        return Check::new("disk", Verdict::Ok, detail);
    }
    let reserve = config.disk_reserve >> 20;
    Check::new("disk", Verdict::Failed, format!("{detail}, and it takes no work below {reserve}"))
        .advise("free some space, or lower `workspace_cap`, the cache caps or `disk_reserve`")
}

pub fn users(config: &Config, owner: Option<&str>) -> Vec<Check> {
    // Until it joins, the owner is taken to be the team with a user that only the owner may have.
    let own = account::own_name();
    let mut teams = config.team_rules.iter();
    let likely = || Some(&**teams.find(|(_, rules)| rules.users.contains(&own))?.0);
    let policy = Policy::new(config, owner.or_else(likely).unwrap_or("OWNER"));
    let policy = match policy.and_then(|policy| try_users(config, &policy).map(|()| policy)) {
        Ok(policy) => policy,
        Err(error) => {
            let (message, otherwise) = (format!("{error:#}"), "run the agent, and this, as root");
            return vec![Check::from_message("users", Verdict::Failed, &message, otherwise)];
        }
    };
    let found = |detail| Check::new("users", Verdict::Ok, detail);
    let mapped = policy.teams_with_users().map(|(team, accounts)| {
        let names: Vec<_> = accounts.iter().map(|account| &*account.name).collect();
        found(format!("jobs of team {team} run as {}", names.join(" or ")))
    });
    let mut checks: Vec<_> = mapped.collect();
    if checks.len() > 1 && shows_all_command_lines() {
        let detail = "teams can see the command lines of each other's processes";
        let advice = "mount /proc with hidepid=2, or pass secrets only in `env`";
        checks.push(Check::new("users", Verdict::Warning, detail).advise(advice));
    }
    if checks.is_empty() {
        checks.push(found(format!("no team has users, so jobs run as {own}")));
    }
    let otherwise = "list the programs themselves, if the limit is meant to hold";
    let cautions =
        policy.cautions().into_iter().filter(|it| owner.is_some() || !it.contains("OWNER"));
    checks
        .extend(cautions.map(|it| Check::from_message("users", Verdict::Warning, &it, otherwise)));
    checks
}

fn try_users(config: &Config, policy: &Policy) -> anyhow::Result<()> {
    let folder = nearest(config);
    // The agent opens a way through the data folder itself.
    let place = if config.data.exists() { folder.clone() } else { folder.join("data") };
    for (_, accounts) in policy.teams_with_users() {
        accounts.iter().try_for_each(|account| areas::check_way_to(&place, account))?;
        areas::open_to(tempfile::tempdir_in(&folder)?.path(), accounts)?;
        tempfile::tempfile_in(SHARED_MEMORY).with_context(|| {
            format!("jobs' private files cannot be made; mount a tmpfs on {SHARED_MEMORY}")
        })?;
    }
    Ok(())
}

fn shows_all_command_lines() -> bool {
    let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    !mounts.lines().any(|mount| mount.contains(" /proc proc ") && mount.contains("hidepid="))
}

pub async fn keytabs(config: &Config) -> Vec<Check> {
    let check = |status, detail: String| Check::new("keytabs", status, detail);
    if config.keytabs.is_empty() {
        return vec![check(Verdict::Skipped, "the config has no `kerberos` table".into())];
    }
    let mut checks = Vec::new();
    for (user, keytab) in &config.keytabs {
        let path = keytab.path.display();
        checks.push(match tickets::log_in(keytab, &std::env::temp_dir()).await {
            Err(error) => {
                let advice = format!("compare `klist -k {path}` with it, and check krb5.conf");
                Check::from_message("keytabs", Verdict::Failed, &format!("{error:#}"), &advice)
            }
            Ok(_) if others_can_read(&keytab.path) => {
                check(Verdict::Warning, format!("other users can read {path}"))
                    .advise(format!("run `chmod 600 {path}`: only the agent needs it"))
            }
            Ok(_) => check(Verdict::Ok, format!("{user} gets a ticket as {}", keytab.principal)),
        });
    }
    checks
}

fn others_can_read(file: &Path) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.mode() & 0o044 != 0)
}
