//! `millrace server`.

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use millrace_control_plane::{Network, Server, TlsFiles};
use millrace_protocol::client::Trust;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::failure::{Outcome, Status};
use crate::output::Output;
use crate::runtime::Interrupts;
use crate::{args, trust};

#[derive(Args)]
pub struct ServerArgs {
    #[command(flatten)]
    config: crate::config::ConfigArg,
    /// Holds the keys and `admin-token`, and by default the database and stored files
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The address to serve on; port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: String,
    /// A PostgreSQL URL, instead of SQLite in DIR
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// Where projects, plugins, artifacts and logs go instead of DIR: a folder, s3:// or hdfs://
    #[arg(long, value_name = "URL", value_hint = clap::ValueHint::DirPath)]
    storage: Option<String>,
    /// With no AWS_ACCESS_KEY_ID, reach S3 with this machine's or container's own role
    #[arg(long, requires = "storage")]
    storage_instance_credentials: bool,
    /// How long an agent may be silent before its jobs are lost, such as 90s
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    lost_after: Option<Duration>,
    /// Serve HTTPS with this PEM chain, which is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// An address or range whose X-Forwarded-For and X-Forwarded-Proto count
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    trusted_proxy: Vec<Network>,
    /// Where the other servers on this database reach this one [default: from --listen]
    #[arg(long, value_name = "URL", value_parser = args::server_urls)]
    advertise: Option<String>,
    /// Let alerts and mail go to this host's own addresses
    #[arg(long)]
    allow_loopback: bool,
    #[command(flatten)]
    identity: crate::identity::IdentityArgs,
    #[command(flatten)]
    pub monitoring: crate::monitoring::MonitoringArgs,
}

fn address(text: &str) -> Result<String, &'static str> {
    let is_whole = |(host, port): (&str, &str)| {
        !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
    };
    let is_whole = text.rsplit_once(':').is_some_and(is_whole);
    is_whole.then(|| text.into()).ok_or("write HOST:PORT, such as 127.0.0.1:8080 or 0.0.0.0:8443")
}

pub async fn server(args: ServerArgs, out: &Output) -> Outcome {
    let interrupts = Interrupts::catch()?;
    // Every agent and every waiting client holds a socket, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    // The data folder may be one that every user can enter, and the server starts no job.
    rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);

    let (listener, _) = listen(&args.listen).await?;
    let mut config = server_config(args.data);
    config.database = args.database.filter(|url| !url.is_empty());
    config.storage = args.storage;
    config.instance_credentials = args.storage_instance_credentials;
    config.allow_loopback = args.allow_loopback;
    config.lost_after = args.lost_after.unwrap_or(config.lost_after);
    config.metrics_access = args.monitoring.metrics_access()?;
    args.identity.apply(&mut config);
    config.trusted_proxies = args.trusted_proxy;
    config.tls = args.tls_cert.clone().zip(args.tls_key).map(|(cert, key)| TlsFiles { cert, key });
    // Servers that share a self-signed certificate trust each other with no more said.
    config.trust = trust::given_or(Trust { ca_cert: args.tls_cert, allow_plain_http: false });
    let (scheme, address) = (
        if config.tls.is_some() { "https" } else { "http" },
        listener.local_addr().context("the listener has no address")?,
    );
    let is_open = config.tls.is_some() || config.trust.allow_plain_http;
    config.advertise = match args.advertise {
        Some(url) => config.trust.check_url(&url)?.as_str().trim_end_matches('/').into(),
        None if address.ip().is_unspecified() && is_open => {
            let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
            format!("{scheme}://{host}:{}", address.port())
        }
        None => format!("{scheme}://{address}"),
    };
    if !is_open && !address.ip().is_loopback() && config.trusted_proxies.is_empty() {
        tracing::warn!(
            "other hosts will be refused; give --tls-cert and --tls-key, --trusted-proxy or --allow-plain-http"
        );
    }
    let url = format!("{scheme}://{address}");
    let server = Server::open(config).await?;
    out.answer(&json!({ "url": url }), || format!("Listening on {url}"));
    until_interrupted(interrupts, |shutdown| server.serve(listener, shutdown)).await
}

pub fn server_config(data: PathBuf) -> millrace_control_plane::Config {
    let mut config = millrace_control_plane::Config::new(data, millrace_plugins::BUNDLED);
    config.interpreter = millrace_plugins::INTERPRETER;
    config.front_ends = millrace_web::routes()
        .merge(millrace_azkaban_api::routes())
        .merge(millrace_oozie_api::routes());
    config
}

/// A bound listener, and its URL.
pub async fn listen(address: &str) -> anyhow::Result<(TcpListener, String)> {
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((listener, url))
}

pub async fn until_interrupted<F: Future<Output = anyhow::Result<()>>>(
    mut interrupts: Interrupts,
    service: impl FnOnce(CancellationToken) -> F,
) -> Outcome {
    let shutdown = CancellationToken::new();
    let mut service = pin!(service(shutdown.clone()));
    loop {
        tokio::select! {
            ended = &mut service => return Ok(ended.map(|()| Status::Success)?),
            () = interrupts.next() => shutdown.cancel(),
        }
    }
}
