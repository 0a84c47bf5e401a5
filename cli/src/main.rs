//! The `millrace` binary: it parses the command line, wires the crates together and prints.

mod agent;
mod args;
mod backup;
mod config;
mod export;
mod failure;
mod help;
mod identity;
mod import;
mod input;
mod local;
mod logging;
mod memory;
mod monitoring;
mod output;
mod plugin;
mod project;
mod remote;
mod runtime;
mod serve;
mod trust;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use crate::args::{Cli, Command};
use crate::config::ConfigFile;
use crate::failure::Outcome;
use crate::output::Output;

fn main() -> ExitCode {
    millrace_agent::enter_keeper_if_asked();
    let mut words = Vec::from_iter(std::env::args_os());
    let wants_json = words.iter().take_while(|word| *word != "--").any(|word| word == "--json");
    let (out, program) = (Output::new(wants_json), Cli::command());
    let file = match config::complete(&program, &mut words) {
        Ok(file) => file,
        Err(failure) => return out.finish(Err(failure)),
    };
    let matches = help::with_examples(program, "millrace").try_get_matches_from(words);
    match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => {
            let out = Output::new(cli.json);
            out.finish(dispatch(cli, file, &out))
        }
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) => out.reject_usage(&error),
    }
}

fn dispatch(cli: Cli, file: ConfigFile, out: &Output) -> Outcome {
    cli.trust.adopt();
    match cli.command {
        Command::Init(args) => local::init(args, out),
        Command::Run(args) => local::run(args, out, watch::conclude),
        Command::Check(args) => local::check(args, out),
        Command::Rehearse(args) => local::rehearse(args, out),
        Command::Dev(args) => local::dev(args, out),
        Command::Backup(args) => runtime::embedded(backup::backup(args, out)),
        Command::Restore(args) => runtime::embedded(backup::restore(args, out)),
        Command::Server(args) => {
            let _traces = args.monitoring.begin()?;
            runtime::service(serve::server(args, out))
        }
        Command::Agent(args) => {
            args.log.begin();
            runtime::agent(agent::agent(args, file, out))
        }
        Command::CheckConfig(args) => config::check(args, out),
        Command::Schema(args) => local::schema(args, out),
        Command::Completions(args) => help::completions(args, out),
        Command::Import(command) => import::dispatch(command, cli.team, out),
        Command::Export(command) => export::dispatch(command, out),
        Command::Plugin(command) => plugin::dispatch(command, cli.team, out),
        Command::Remote(command) => runtime::client(remote::dispatch(command, cli.team, out)),
    }
}
