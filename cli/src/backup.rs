//! `millrace backup` and `millrace restore`, which work on a server's host.

use std::path::PathBuf;

use clap::Args;
use indicatif::HumanBytes;
use millrace_control_plane::backup::{self, Installation, Manifest};

use crate::failure::{Failure, Outcome};
use crate::output::{Output, count, inert_lines, instant};

/// As `millrace server` takes them.
#[derive(Args)]
struct Places {
    #[command(flatten)]
    config: crate::config::ConfigArg,
    /// The server's data folder
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The server's PostgreSQL URL, if it has one
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// The server's storage, if that is not in DIR: a folder, s3:// or hdfs://
    #[arg(long, value_name = "URL")]
    storage: Option<String>,
    /// With no AWS_ACCESS_KEY_ID, reach S3 with this machine's or container's own role
    #[arg(long)]
    storage_instance_credentials: bool,
}

impl Places {
    fn installation(self) -> Outcome<Installation> {
        // What is written holds keys and every team's logs.
        rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
        Ok(Installation {
            data: self.data.ok_or_else(|| Failure::invalid("give the server's --data DIR"))?,
            database: self.database.filter(|url| !url.is_empty()),
            storage: self.storage,
            instance_credentials: self.storage_instance_credentials,
        })
    }
}

#[derive(Args)]
pub struct BackupArgs {
    /// A new or empty folder
    folder: PathBuf,
    #[command(flatten)]
    places: Places,
}

#[derive(Args)]
pub struct RestoreArgs {
    /// The folder that `millrace backup` made
    folder: PathBuf,
    #[command(flatten)]
    places: Places,
    /// The old server was stopped before the backup and stays so: hold nothing back
    #[arg(long)]
    moved: bool,
    /// Only check that the backup is whole
    #[arg(long, conflicts_with = "moved")]
    check: bool,
}

fn describe(backup: &Manifest) -> String {
    let rows = backup.tables.values().map(|table| table.rows as usize).sum();
    let (rows, files) = (count(rows, "row"), count(backup.files as usize, "file"));
    format!("of {} ({rows}, {files}, {})", instant(backup.made_at), HumanBytes(backup.bytes))
}

pub async fn backup(BackupArgs { folder, places }: BackupArgs, out: &Output) -> Outcome {
    let backup = backup::back_up(places.installation()?, &folder).await?;
    Ok(out.answer(&backup, || {
        let (about, folder) = (describe(&backup), folder.display());
        inert_lines(&format!(
            "The backup {about} is in {folder}.\n\
             It holds the keys to every secret and token, so keep it private."
        ))
    }))
}

pub async fn restore(args: RestoreArgs, out: &Output) -> Outcome {
    if args.check {
        let backup = backup::check_backup(&args.folder)?;
        return Ok(out.answer(&backup, || format!("The backup {} is whole.", describe(&backup))));
    }
    let restored = backup::restore(&args.folder, args.places.installation()?, args.moved).await?;
    Ok(out.answer(&restored, || {
        let done = format!("Restored the backup {}.", describe(&restored.backup));
        let live = count(restored.live_runs as usize, "live run");
        match args.moved {
            true => format!("{done}\nStart the server on it, and never the old one again."),
            false => format!(
                "{done}\nMake sure that the old server is stopped, and start the server on this.\n\
                 Jobs may have run since the backup, so its {live} and its backfills will be \
                 paused,\nand ticks since then recorded as missed. Check, then resume or backfill \
                 them.\nTokens, members and secrets are as they were then: revoke again what was \
                 revoked since."
            ),
        }
    }))
}
