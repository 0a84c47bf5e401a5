//! `millrace agent`.

mod doctor;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use millrace_agent::{Config, ConfigFile};

use crate::failure::{Failure, Outcome};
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
    /// A TOML file of settings, and of limits on teams, programs, hosts and Unix users; options and variables win over it
    #[arg(long, value_name = "FILE", env = "MILLRACE_AGENT_CONFIG")]
    config: Option<PathBuf>,
    /// The server's URL, or those of several with commas between them
    #[arg(long, value_name = "URL", env = "MILLRACE_SERVER")]
    server: Vec<String>,
    /// Holds the agent's credential, workspaces and caches
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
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
    #[arg(long = "label", value_name = "NAME", value_delimiter = ',')]
    labels: Vec<String>,
    /// Take no work while less memory than this is free [default: 5%, and at most 1024]
    #[arg(long, value_name = "MIB")]
    memory_reserve: Option<u32>,
    /// Take no work while the CPU is busier than this [default: no limit]
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(1..=100))]
    max_cpu: Option<u8>,
    /// A variable for jobs to inherit beyond the usual ones; a final * matches any ending
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pass_env: Vec<String>,
    /// The time between TERM and KILL when a job is stopped [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    kill_grace: Option<Duration>,
    /// Where compiled plugins are kept, instead of DIR; agents of one Unix user may share it
    #[arg(long, value_name = "DIR")]
    compile_cache: Option<PathBuf>,
    /// Let job types call this host's own addresses over HTTP
    #[arg(long)]
    allow_loopback: bool,
    /// Let job types call link-local addresses, where clouds serve a machine's credentials
    #[arg(long)]
    allow_link_local: bool,
}

pub async fn agent(args: AgentArgs, out: &Output) -> Outcome {
    let action = args.action;
    let config = configure(args)?;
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
    let file = args.config.map(read_file).transpose()?.unwrap_or_default();
    let server = Some(args.server.join(",")).filter(|url| !url.trim().is_empty());
    let mut config = file.into_config(server, args.data).map_err(Failure::invalid)?;
    config.trust = trust::given_or(config.trust);
    config.slots = args.slots.unwrap_or(config.slots);
    config.name = args.name.unwrap_or(config.name);
    if !args.labels.is_empty() {
        config.labels = args.labels.into_iter().collect();
    }
    if !args.pass_env.is_empty() {
        config.pass_env = args.pass_env;
    }
    config.memory_reserve =
        args.memory_reserve.map(|mib| u64::from(mib) << 20).or(config.memory_reserve);
    config.max_cpu_percent = args.max_cpu.or(config.max_cpu_percent);
    config.allow_loopback |= args.allow_loopback;
    config.allow_link_local |= args.allow_link_local;
    config.kill_grace = args.kill_grace.unwrap_or(config.kill_grace);
    config.exit_when_idle = args.exit_when_idle.or(config.exit_when_idle);
    config.compile_cache = args.compile_cache.unwrap_or(config.compile_cache);
    config.join_token =
        input::variable("MILLRACE_JOIN_TOKEN").map(Into::into).or(config.join_token);
    Ok(config)
}

fn read_file(path: PathBuf) -> Outcome<ConfigFile> {
    let bytes = std::fs::read(&path)
        .map_err(|error| Failure::invalid(format!("cannot read {}: {error}", path.display())))?;
    ConfigFile::parse(&path, &bytes).map_err(|mistake| Failure {
        diagnostics: vec![mistake],
        ..Failure::invalid("the agent's config has a mistake")
    })
}
