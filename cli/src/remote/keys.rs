//! The operator's commands for keys and for their own token. Some work on the server's host.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use super::Session;
use crate::config::ConfigArg;
use crate::failure::Outcome;
use crate::output::{Entry, Output, inert, instant};

#[derive(Subcommand)]
pub enum Keys {
    /// List the keys that have been used
    List,
    /// Print a keys.json for a new installation, whose servers all start with it
    New,
    /// On a server's host: add a key to keys.json, and print its id
    Add {
        #[command(flatten)]
        config: ConfigArg,
        /// The server's data folder
        #[arg(long, value_name = "DIR")]
        data: PathBuf,
    },
    /// Sign and encrypt with this key from now on; every server's keys.json must have it
    Use { id: String },
    /// Stop trusting a previous key
    Retire {
        id: String,
        /// Even if tokens that it signed are still valid, which ends them
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args)]
pub struct AdminTokenArgs {
    #[command(flatten)]
    config: ConfigArg,
    /// The server's data folder
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The server's PostgreSQL URL, if it has one
    #[arg(long, value_name = "URL")]
    database: Option<String>,
}

pub async fn keys(command: Keys, out: &Output) -> Outcome {
    let client = || Session::find(None).map(|session| session.client);
    let keys = match command {
        Keys::New => {
            let keys = millrace_control_plane::first_keys();
            return Ok(out.answer(&keys, || format!("{keys:#}")));
        }
        Keys::Add { data, config: _ } => {
            let id = millrace_control_plane::add_key(&data)?;
            let next = "Back keys.json up and copy it to every server; then `millrace key use`:";
            return Ok(out.token(&json!({ "id": id }), &id, next));
        }
        Keys::List => client()?.keys().await?,
        Keys::Use { id } => {
            let keys = client()?.use_key(&id).await?;
            out.note("The leading server's admin-token is signed anew. Use it from now on.");
            keys
        }
        Keys::Retire { id, force } => client()?.retire_key(&id, force).await?,
    };
    Ok(out.list(&keys, "keys", ["KEY", "STATE", "SINCE"], |key| {
        [&key.id, key.state.as_str(), &instant(key.since)].map(Entry::of)
    }))
}

pub async fn replace_admin_token(args: AdminTokenArgs, out: &Output) -> Outcome {
    let database = args.database.filter(|url| !url.is_empty());
    let file = millrace_control_plane::replace_operator_token(&args.data, database).await?;
    let file = file.display().to_string();
    Ok(out.answer(&json!({ "file": file }), || {
        inert(&format!("The operator's old token has ended. The new one is in {file}."))
    }))
}
