//! The process's own log, on stderr.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{Args, ValueEnum};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use crate::input;

/// HDFS's client would log each of its retries.
const OF_SERVICES: &str = "warn,millrace=info,hdfs_native=off";

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// For people: changes of state, and trouble
    Text,
    /// For a collector: also a line for each request, run and attempt
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Monitoring")]
pub struct LogArgs {
    /// How to write the log
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t = Format::Text)]
    log_format: Format,
    /// What to log instead, such as warn, or info,activity=debug for agents' calls too
    #[arg(long, value_name = "FILTER", value_parser = filter)]
    log: Option<String>,
}

fn filter(text: &str) -> Result<String, String> {
    // The library takes any other word for the name of a module, and so would log nothing at all.
    let mut levels = text.split(',').map(str::trim).filter(|it| !it.contains('='));
    if let Some(word) = levels.find(|word| word.parse::<LevelFilter>().is_err()) {
        return Err(format!("`{word}` is not a level; write off, error, warn, info or debug"));
    }
    EnvFilter::try_new(text).map(|_| text.into()).map_err(|error| error.to_string())
}

impl LogArgs {
    pub fn begin(&self) {
        let usual = match self.log_format {
            Format::Text => OF_SERVICES.into(),
            Format::Json => format!("{OF_SERVICES},activity=info"),
        };
        begin(self.log_format, self.log.clone().unwrap_or(usual));
    }
}

/// For a command whose own output matters more than its log.
pub fn begin_quietly() {
    let chosen = input::variable("MILLRACE_LOG").and_then(|text| filter(&text).ok());
    begin(Format::Text, chosen.unwrap_or("warn,hdfs_native=off".into()));
}

fn begin(format: Format, filter: String) {
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter))
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match format {
        Format::Text => {
            log.with_ansi(io::stderr().is_terminal() && console::colors_enabled_stderr()).init();
        }
        Format::Json => {
            log.json().flatten_event(true).with_span_list(false).init();
            IS_JSON.store(true, Ordering::Relaxed);
        }
    }
}

/// Whether stderr goes to a collector, which must also get the error that ends the process.
pub fn takes_errors() -> bool {
    IS_JSON.load(Ordering::Relaxed) && tracing::enabled!(tracing::Level::ERROR)
}
