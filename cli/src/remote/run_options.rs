//! The options that `start` gives a run, and a schedule each of its runs.

use clap::Args;
use millrace_flow::model::AfterFailure;
use millrace_flow::options::{Concurrency, RunOptions};

#[derive(Args)]
#[command(next_help_heading = "Run options")]
pub struct OptionArgs {
    /// Skip this job; those that need it see a success
    #[arg(long, value_name = "JOB")]
    skip: Vec<String>,
    /// What happens to the other jobs once one has failed
    #[arg(long, value_name = "continue|finish_running|cancel_all")]
    after_failure: Option<AfterFailure>,
    /// What to do about unfinished runs of the flow
    #[arg(long, value_name = "skip|parallel|behind_job|behind_next_jobs|behind_run")]
    overlap: Option<Concurrency>,
    /// Higher goes first, instead of the flow's
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Any of the options, with `notify`, `deadlines` and `properties`, as over REST
    #[arg(long, value_name = "JSON", value_parser = options)]
    options: Option<Box<RunOptions>>,
}

fn options(text: &str) -> serde_json::Result<Box<RunOptions>> {
    serde_json::from_str(text)
}

impl OptionArgs {
    /// `None` if no flag was given.
    pub fn given(self) -> Option<RunOptions> {
        let is_given = self.options.is_some();
        let mut all = *self.options.unwrap_or_default();
        all.skip.extend(self.skip);
        all.after_failure = self.after_failure.or(all.after_failure);
        all.overlap = self.overlap.or(all.overlap);
        all.priority = self.priority.or(all.priority);
        (is_given || all != RunOptions::default()).then_some(all)
    }
}

/// Empty if there are none.
pub fn show(options: &RunOptions) -> String {
    match *options == RunOptions::default() {
        true => String::new(),
        false => serde_json::json!(options).to_string(),
    }
}
