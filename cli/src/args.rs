//! The commands, and the kinds of argument that several of them share.

use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use millrace_flow::{Object, time};
use millrace_protocol::client::{Servers, Trust};

use crate::{agent, config, help, import, local, plugin, remote, serve};

/// A workflow scheduler for many teams, in one binary.
#[derive(Parser)]
#[command(
    name = "millrace",
    version,
    after_help = "Exit status: 0 success, 1 the run or request failed, 2 invalid project or usage."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print exactly one JSON value on stdout, also on failure
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    /// The team to act in, if the token does not say
    #[arg(long, global = true, env = "MILLRACE_TEAM", display_order = 100)]
    pub team: Option<String>,
    #[command(flatten)]
    pub trust: crate::trust::TrustArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a project to start from
    Init(local::InitArgs),
    /// Run a flow on this machine, in a copy of its project
    Run(local::RunArgs),
    /// Find every mistake in a project, and say when its flows run
    Check(local::CheckArgs),
    /// Play a range of dates on a virtual clock, running nothing
    Rehearse(local::RehearseArgs),
    /// Start a private server and agent to try things on
    Dev(local::DevArgs),
    /// Run the control plane
    Server(serve::ServerArgs),
    /// Run jobs for a pool; `agent doctor` checks the host
    Agent(agent::AgentArgs),
    /// On a server's host: copy its database, keys and objects, even while it runs
    Backup(crate::backup::BackupArgs),
    /// Make a new installation from a backup, on any database and storage
    Restore(crate::backup::RestoreArgs),
    /// Find the mistakes in a server's or an agent's config file
    CheckConfig(config::CheckArgs),
    /// Print the JSON Schema of flow files, for editors
    Schema(local::SchemaArgs),
    /// Print a shell's script for completing commands
    Completions(help::CompletionArgs),
    /// Convert or copy what another scheduler runs
    #[command(subcommand)]
    Import(import::Command),
    /// Read what another scheduler runs, where only it can
    #[command(subcommand)]
    Export(crate::export::Command),
    /// Make, test and publish job types
    #[command(subcommand)]
    Plugin(plugin::Command),
    #[command(flatten)]
    Remote(remote::Command),
}

#[derive(Args, Default)]
pub struct Params {
    /// A value for one of the flow's parameters, or an Oozie job property
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = pair)]
    params: Vec<Pair>,
}

impl Params {
    pub fn pairs(&self) -> &[Pair] {
        &self.params
    }

    pub fn to_object(&self) -> Object {
        object(&self.params)
    }
}

pub type Pair = (String, String);

pub fn pair(text: &str) -> Result<Pair, String> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("write it as NAME=VALUE".into()),
    }
}

pub fn limit(text: &str) -> Result<(String, u32), String> {
    let sized = pair(text).ok().and_then(|(name, size)| Some((name, size.parse().ok()?)));
    sized
        .filter(|(_, size)| *size > 0)
        .ok_or_else(|| "write it as NAME=N, with N at least 1".into())
}

pub fn object(pairs: &[Pair]) -> Object {
    pairs.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect()
}

pub fn json_object(text: &str) -> Result<Object, String> {
    serde_json::from_str(text).map_err(|error| format!("this is not a JSON object: {error}"))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = time::parse_duration(text)?.unsigned_abs();
    if duration.is_zero() { Err("it must be longer than zero".into()) } else { Ok(duration) }
}

/// One, or several with commas between them. Whether plain HTTP will do is decided on use.
pub fn server_urls(text: &str) -> Result<String, String> {
    let trust = Trust { ca_cert: None, allow_plain_http: true };
    let mut urls = Servers::split(text);
    let checked = urls.try_for_each(|url| trust.check_url(url).map(drop));
    checked.map(|()| text.into()).map_err(|error| error.to_string())
}

/// A bare number is more likely a mistake than so many bytes.
pub fn size(text: &str) -> Result<u64, String> {
    match text.trim().parse::<u64>() {
        Ok(1..) => Err("write it with its unit, as in \"256MiB\"".into()),
        _ => millrace_formats::parse_bytes(text),
    }
}

pub fn slots() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=i64::from(millrace_protocol::agent::MAX_SLOTS))
}
