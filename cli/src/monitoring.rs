//! The options of `millrace server` for its log, metrics and traces.

use std::path::PathBuf;

use clap::Args;
use millrace_control_plane::{MetricsAccess, Traces};

use crate::failure::{Failure, Outcome};
use crate::input;
use crate::logging::LogArgs;

const SHORTEST_TOKEN: usize = 16;

#[derive(Args)]
#[command(next_help_heading = "Monitoring")]
pub struct MonitoringArgs {
    /// Holds a token of your own making that may read /metrics, as the operator's may
    #[arg(long, value_name = "FILE")]
    metrics_token_file: Option<PathBuf>,
    /// Let anyone read /metrics, which names every team and pool
    #[arg(long)]
    public_metrics: bool,
    /// Send traces to this OpenTelemetry collector over HTTP, such as http://collector:4318
    #[arg(long, value_name = "URL", value_parser = collector)]
    otlp_endpoint: Option<String>,
    #[command(flatten)]
    log: LogArgs,
}

fn collector(text: &str) -> Result<String, &'static str> {
    let is_http = reqwest::Url::parse(text).is_ok_and(|url| url.scheme().starts_with("http"));
    is_http.then(|| text.into()).ok_or("write a URL such as http://collector:4318")
}

impl MonitoringArgs {
    pub fn begin(&self) -> Outcome<Option<Traces>> {
        self.log.begin();
        Ok(self.otlp_endpoint.as_deref().map(Traces::begin).transpose()?)
    }

    pub fn metrics_access(&self) -> Outcome<MetricsAccess> {
        let read = |file: &PathBuf| {
            let token = input::token_in(file)
                .map_err(|cause| format!("cannot read {}: {cause}", file.display()))?;
            let text = token.expose();
            if text.len() < SHORTEST_TOKEN || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(format!(
                    "{} must hold one word of at least {SHORTEST_TOKEN} ASCII characters; \
                     `openssl rand -hex 24` makes one",
                    file.display()
                ));
            }
            Ok(token)
        };
        let token = self.metrics_token_file.as_ref().map(read).transpose();
        Ok(MetricsAccess {
            token: token.map_err(Failure::invalid)?,
            is_public: self.public_metrics,
        })
    }
}
