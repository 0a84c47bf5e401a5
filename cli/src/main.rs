//! The `millrace` binary: it parses the command line, wires the crates together and prints.

mod agent;
mod args;
mod backup;
mod failure;
mod identity;
mod import;
mod input;
mod local;
mod output;
mod plugin;
mod project;
mod remote;
mod runtime;
mod serve;
mod trust;
mod watch;

use std::process::ExitCode;

use clap::Parser;

use crate::args::{Cli, Command};
use crate::failure::Outcome;
use crate::output::Output;

fn main() -> ExitCode {
    millrace_agent::enter_keeper_if_asked();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) => {
            let mut options = std::env::args_os().take_while(|argument| argument != "--");
            return Output::new(options.any(|option| option == "--json")).reject_usage(&error);
        }
    };
    let out = Output::new(cli.json);
    out.finish(dispatch(cli, &out))
}

fn dispatch(cli: Cli, out: &Output) -> Outcome {
    cli.trust.adopt();
    match cli.command {
        Command::Run(args) => local::run(args, out, watch::conclude),
        Command::Check(args) => local::check(args, out),
        Command::Rehearse(args) => local::rehearse(args, out),
        Command::Dev(args) => local::dev(args, out),
        Command::Server(args) => runtime::service(serve::server(args, out)),
        Command::Agent(args) => runtime::service(agent::agent(args, out)),
        Command::Backup(args) => runtime::service(backup::backup(args, out)),
        Command::Restore(args) => runtime::service(backup::restore(args, out)),
        Command::Import(command) => import::dispatch(command, cli.team, out),
        Command::Plugin(command) => plugin::dispatch(command, cli.team, out),
        Command::Remote(command) => runtime::client(remote::dispatch(command, cli.team, out)),
    }
}
