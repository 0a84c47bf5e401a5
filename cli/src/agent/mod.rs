//! `millrace agent`.

mod doctor;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use millrace_agent::Config;
use millrace_flow::context::Secret;
use millrace_flow::names;

use crate::config::{ConfigArg, ConfigFile};
use crate::failure::{Failure, Outcome};
use crate::logging::LogArgs;
use crate::output::Output;
use crate::runtime::Interrupts;
use crate::serve::until_interrupted;
use crate::{args, input, trust};

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    /// Check the connection, credential, clock, disk, users, keytabs, Java, Spark and Hive
    Doctor,
}

#[derive(Args)]
#[command(after_help = "The first start needs the pool's join token in $MILLRACE_JOIN_TOKEN.")]
pub struct AgentArgs {
    /// What to do, instead of running jobs
    action: Option<Action>,
    #[command(flatten)]
    config: ConfigArg,
    /// The server's URL, or those of several with commas between them
    #[arg(long, value_name = "URL", required = true, value_parser = args::server_urls)]
    server: Vec<String>,
    /// Holds the agent's credential, workspaces and caches
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Holds the pool's join token; it may be deleted after the first start
    #[arg(long, value_name = "FILE")]
    join_token_file: Option<PathBuf>,
    /// Exit after this long with no job, and no workspace of a run that goes on
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    exit_when_idle: Option<Duration>,
    /// How many jobs run at once [default: twice the cores, from 4 to 64]
    #[arg(long, value_name = "N", value_parser = args::slots())]
    slots: Option<u32>,
    /// What users see it as [default: the host's name]
    #[arg(long)]
    name: Option<String>,
    /// Something that jobs can ask for with `labels`, such as gpu
    #[arg(long = "label", value_name = "NAME", value_delimiter = ',', value_parser = label)]
    labels: Vec<String>,
    /// Take no work while less memory than this is free [default: 5%, and at most 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = args::size)]
    memory_reserve: Option<u64>,
    /// Take no work while less than this is free in DIR [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = args::size)]
    disk_reserve: Option<u64>,
    /// Take no work while the CPU is busier than this [default: no limit]
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(1..=100))]
    max_cpu: Option<u8>,
    /// A variable for jobs to inherit beyond the usual ones; a final * matches any ending
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pass_env: Vec<String>,
    /// Let jobs inherit every variable but MILLRACE_*
    #[arg(long)]
    inherit_env: bool,
    /// The time between TERM and KILL when a job is stopped [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    kill_grace: Option<Duration>,
    /// The most that is kept of an attempt's log [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = args::size)]
    log_cap: Option<u64>,
    /// How long a workspace is kept for a rerun [default: 30d]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    workspace_retention: Option<Duration>,
    /// The most that such workspaces take together [default: 20GiB]
    #[arg(long, value_name = "SIZE", value_parser = args::size)]
    workspace_cap: Option<u64>,
    /// Never delete a workspace
    #[arg(long)]
    keep_workspaces: bool,
    /// The most that cached projects take [default: 10GiB]
    #[arg(long, value_name = "SIZE", value_parser = args::size)]
    bundle_cache_cap: Option<u64>,
    /// The most that cached artifacts take [default: 20GiB]
    #[arg(long, value_name = "SIZE", value_parser = args::size)]
    artifact_cache_cap: Option<u64>,
    /// Where compiled plugins are kept, instead of DIR; agents of one Unix user may share it
    #[arg(long, value_name = "DIR")]
    compile_cache: Option<PathBuf>,
    /// Let job types call this host's own addresses over HTTP
    #[arg(long)]
    allow_loopback: bool,
    /// Let job types call link-local addresses, where clouds serve a machine's credentials
    #[arg(long)]
    allow_link_local: bool,
    #[command(flatten)]
    pub log: LogArgs,
}

fn label(text: &str) -> Result<String, String> {
    names::check("label", text).map(|()| text.into())
}

pub async fn agent(args: AgentArgs, file: ConfigFile, out: &Output) -> Outcome {
    let action = args.action;
    let config = file.impose_limits(configure(args)?);
    if let Some(Action::Doctor) = action {
        return Ok(doctor::run(&config, out).await);
    }
    let mut stopped = None;
    until_interrupted(Interrupts::catch()?, |shutdown| {
        stopped = Some(shutdown.clone());
        millrace_agent::run(config, shutdown)
    })
    .await?;
    Ok(out.done(match stopped.is_some_and(|stopped| stopped.is_cancelled()) {
        true => "Stopped. Jobs that were running go on, and the next start picks them up.",
        false => "Stopped, as there was nothing to do.",
    }))
}

fn configure(args: AgentArgs) -> Outcome<Config> {
    let usual = Config::new(args.server.join(","), args.data);
    Ok(Config {
        join_token: join_token(args.join_token_file)?,
        trust: trust::given(),
        name: args.name.unwrap_or(usual.name),
        slots: args.slots.unwrap_or(usual.slots),
        labels: args.labels.into_iter().collect(),
        exit_when_idle: args.exit_when_idle,
        memory_reserve: args.memory_reserve,
        disk_reserve: args.disk_reserve.unwrap_or(usual.disk_reserve),
        max_cpu_percent: args.max_cpu,
        pass_env: args.pass_env,
        inherit_env: args.inherit_env,
        kill_grace: args.kill_grace.unwrap_or(usual.kill_grace),
        log_cap: args.log_cap.unwrap_or(usual.log_cap),
        workspace_retention: args.workspace_retention.unwrap_or(usual.workspace_retention),
        workspace_cap: args.workspace_cap.unwrap_or(usual.workspace_cap),
        keep_workspaces: args.keep_workspaces,
        bundle_cache_cap: args.bundle_cache_cap.unwrap_or(usual.bundle_cache_cap),
        artifact_cache_cap: args.artifact_cache_cap.unwrap_or(usual.artifact_cache_cap),
        compile_cache: args.compile_cache.unwrap_or(usual.compile_cache),
        allow_loopback: args.allow_loopback,
        allow_link_local: args.allow_link_local,
        ..usual
    })
}

fn join_token(file: Option<PathBuf>) -> Outcome<Option<Secret>> {
    let given = input::variable("MILLRACE_JOIN_TOKEN");
    let Some(file) = file.filter(|_| given.is_none()) else { return Ok(given.map(Into::into)) };
    match input::token_in(&file) {
        Ok(token) => Ok(Some(token)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Failure::invalid(format!("cannot read {}: {cause}", file.display()))),
    }
}
