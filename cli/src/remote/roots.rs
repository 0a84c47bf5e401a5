//! The folders that the server reads for a team.

use anyhow::Context;
use clap::Subcommand;
use millrace_protocol::client::TeamClient;
use tokio::io::AsyncWriteExt;

use crate::failure::{Outcome, Status};
use crate::output::{Entry, Output, inert};

#[derive(Subcommand)]
pub enum Command {
    /// List the team's storage roots
    List,
    /// Let the team's developers read all below a folder, as the operator
    Set {
        name: String,
        /// hdfs://NAMENODE:PORT/FOLDER, s3://BUCKET/PREFIX, or a path on the server's host
        url: String,
    },
    /// Delete a storage root, as the operator; its files stay
    Delete { name: String },
    /// List the files below a URL, as the server sees them
    Files { url: String },
    /// Print a file, as the server reads it
    Cat { url: String },
}

pub async fn roots(command: Command, team: &TeamClient, out: &Output) -> Outcome {
    Ok(match command {
        Command::List => {
            out.list(&team.storage_roots().await?, "storage roots", ["ROOT", "URL"], |root| {
                [&root.name, &root.url].map(Entry::of)
            })
        }
        Command::Set { name, url } => {
            let root = team.set_storage_root(&name, &url).await?;
            out.answer(&root, || inert(&format!("Set storage root {name} to {}.", root.url)))
        }
        Command::Delete { name } => {
            team.delete_storage_root(&name).await?;
            out.done(&format!("Deleted storage root {name}."))
        }
        Command::Files { url } => {
            out.list(&team.root_files(&url).await?, "files", ["URL", "BYTES"], |file| {
                [Entry::of(&file.url), Entry::of(file.bytes)]
            })
        }
        Command::Cat { url } => {
            let (mut file, mut stdout) =
                (team.download_root_file(&url).await?, tokio::io::stdout());
            while let Some(piece) = file.chunk().await? {
                stdout.write_all(&piece).await.context("cannot print the file")?;
            }
            stdout.flush().await.context("cannot print the file")?;
            Status::Success
        }
    })
}
