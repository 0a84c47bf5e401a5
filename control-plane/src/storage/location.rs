//! What `--storage` names, and how to connect to it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use hdfs_native_object_store::HdfsObjectStoreBuilder;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};
use url::{Host, Url};

pub(super) enum Location {
    Folder(PathBuf),
    S3 { url: Url, settings: Box<AmazonS3Builder> },
    Hdfs(Url),
}

/// Judges the text alone, whatever this process's environment says of S3.
pub fn check_storage_url(text: &str) -> anyhow::Result<()> {
    Location::parse_with(text, || Ok(AmazonS3Builder::new())).map(drop)
}

impl Location {
    pub fn parse(text: &str, instance_credentials: bool) -> anyhow::Result<Self> {
        Self::parse_with(text, || s3_settings(instance_credentials))
    }

    fn parse_with(
        text: &str,
        s3_settings: impl FnOnce() -> anyhow::Result<AmazonS3Builder>,
    ) -> anyhow::Result<Self> {
        ensure!(!text.trim().is_empty(), "it is empty");
        let mut url = match Url::parse(text) {
            Ok(url) => url,
            Err(error) if text.contains("://") => bail!("it is not a URL: {error}"),
            Err(_) => return Ok(Self::Folder(std::path::absolute(text)?)),
        };
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "it may hold no credentials; S3 takes them from AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY, and HDFS its user from HADOOP_USER_NAME"
        );
        ensure!(
            url.query().is_none() && url.fragment().is_none(),
            "it may have no `?` or `#`; settings come from the environment"
        );
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&path);
        Path::from_url_path(&path)?;
        match url.scheme() {
            "file" => Ok(Self::Folder(url.to_file_path().ok().context("write file:///PATH")?)),
            "s3" | "s3a" => {
                let bucket = url.host_str().filter(|_| url.port().is_none());
                let bucket = bucket
                    .context("write s3://BUCKET/PREFIX, and put the address in AWS_ENDPOINT_URL")?;
                let settings = s3_settings()?.with_bucket_name(bucket);
                Ok(Self::S3 { settings: Box::new(settings), url })
            }
            "hdfs" => {
                ensure!(url.has_host() && !path.is_empty(), "write hdfs://NAMENODE:PORT/FOLDER");
                Ok(Self::Hdfs(url))
            }
            other => bail!("it must be a folder, s3:// or hdfs://, not {other}://"),
        }
    }

    /// Sends nothing yet. Callers wait and try again themselves, so the clients give up early.
    pub fn connect(&self) -> object_store::Result<Arc<dyn ObjectStore>> {
        let prefix = |url: &Url| Path::from_url_path(url.path());
        Ok(match self {
            Self::Folder(folder) => {
                Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true))
            }
            Self::S3 { url, settings } => {
                // This sets the process's default for TLS, which the client looks for.
                drop(millrace_protocol::client::http_builder());
                Arc::new(PrefixStore::new(settings.clone().build()?, prefix(url)?))
            }
            Self::Hdfs(url) => {
                let client = HdfsObjectStoreBuilder::new()
                    .with_url(format!("hdfs://{}", url.authority()))
                    .with_config([
                        ("dfs.client.failover.max.attempts", "4"),
                        ("dfs.client.failover.sleep.base.millis", "20"),
                    ]);
                Arc::new(PrefixStore::new(client.build()?, prefix(url)?))
            }
        })
    }

    /// How long a small request may take. A disk that is busy is slow, but seldom gone.
    pub fn patience(&self) -> Duration {
        Duration::from_secs(if matches!(self, Self::Folder(_)) { 60 } else { 10 })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Hdfs(url) => url.fmt(f),
            Self::S3 { url, settings } => match endpoint(settings) {
                Some(endpoint) => write!(f, "{url} at {endpoint}"),
                None => url.fmt(f),
            },
        }
    }
}

fn endpoint(settings: &AmazonS3Builder) -> Option<String> {
    settings.get_config_value(&Key::S3Endpoint).or(settings.get_config_value(&Key::Endpoint))
}

fn s3_settings(instance_credentials: bool) -> anyhow::Result<AmazonS3Builder> {
    let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
    // The client's own limit covers a whole download, however large. Ours is on silence.
    let mut settings = AmazonS3Builder::new()
        .with_config(Key::Client(ClientConfigKey::Timeout), "24h")
        .with_disable_bulk_delete(true)
        .with_retry(retry);
    for (name, value) in std::env::vars_os() {
        // Deployment tools leave variables blank, and a key from a file ends in a line break.
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str().map(str::trim))
            && name.starts_with("AWS_")
            && !value.is_empty()
            && let Ok(key) = name.to_ascii_lowercase().parse()
        {
            settings = settings.with_config(key, value);
        }
    }
    // With no keys, the client would ask the cloud's metadata address for the machine's own.
    let has = |key| settings.get_config_value(&key).is_some();
    ensure!(
        instance_credentials || (has(Key::AccessKeyId) && has(Key::SecretAccessKey)),
        "S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; to use this machine's or \
         container's own role instead, add --storage-instance-credentials"
    );
    let Some(endpoint) = endpoint(&settings) else { return Ok(settings) };
    let url = Url::parse(&endpoint).ok();
    let url = url
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())
        .context("AWS_ENDPOINT_URL must be like https://HOST:PORT")?;
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let allow_http = Key::Client(ClientConfigKey::AllowHttp);
    let is_allowed = settings.get_config_value(&allow_http).is_some_and(|value| {
        ["true", "1", "yes", "on"].contains(&value.to_ascii_lowercase().as_str())
    });
    ensure!(
        url.scheme() == "https" || is_loopback || is_allowed,
        "{endpoint} is plain HTTP beyond this host; use https://, or set AWS_ALLOW_HTTP=true"
    );
    Ok(settings.with_allow_http(url.scheme() == "http"))
}
