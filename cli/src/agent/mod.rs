//! `millrace agent`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::args;
use crate::failure::Outcome;
use crate::output::Output;
use crate::runtime::Interrupts;
use crate::serve::until_interrupted;

#[derive(Args)]
#[command(after_help = "The first start needs the pool's join token in $MILLRACE_JOIN_TOKEN.")]
pub struct AgentArgs {
    /// The server's URL, or those of several with commas between them
    #[arg(long, value_name = "URL", env = "MILLRACE_SERVER", required = true)]
    server: Vec<String>,
    /// Holds the agent's credential, workspaces and caches
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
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
    let mut config = millrace_agent::Config::new(args.server.join(","), args.data);
    config.trust = crate::trust::given();
    config.slots = args.slots.unwrap_or(config.slots);
    config.name = args.name.unwrap_or(config.name);
    config.labels.extend(args.labels);
    config.memory_reserve =
        args.memory_reserve.map(|mib| u64::from(mib) << 20).or(config.memory_reserve);
    config.max_cpu_percent = args.max_cpu.or(config.max_cpu_percent);
    config.pass_env = args.pass_env;
    config.allow_loopback = args.allow_loopback;
    config.allow_link_local = args.allow_link_local;
    config.kill_grace = args.kill_grace.unwrap_or(config.kill_grace);
    config.compile_cache = args.compile_cache.unwrap_or(config.compile_cache);
    config.join_token = crate::input::variable("MILLRACE_JOIN_TOKEN").map(Into::into);
    until_interrupted(Interrupts::catch()?, |shutdown| millrace_agent::run(config, shutdown))
        .await?;
    Ok(out.done("Stopped. Jobs that were running go on, and the next start picks them up."))
}
