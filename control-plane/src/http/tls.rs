//! The server's certificate, which is read again when its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::health::Trouble;

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// PEM files: the chain, the server's own certificate first, and its private key.
#[derive(Debug, Clone)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

type Content = [Vec<u8>; 2];

pub struct Tls {
    files: TlsFiles,
    current: watch::Sender<(Content, TlsAcceptor)>,
}

impl Tls {
    pub async fn load(files: TlsFiles) -> anyhow::Result<Self> {
        let content = files.read().await?;
        let acceptor = files.acceptor(&content)?;
        Ok(Self { files, current: watch::Sender::new((content, acceptor)) })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.current.borrow().1.clone()
    }

    /// Files that are half replaced, or wrong, leave the last good certificate in use.
    pub async fn keep_reloading(&self) {
        let mut trouble = Trouble::default();
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if let Err(error) = self.reload().await {
                trouble.report(format_args!("keeping the TLS certificate in use: {error:#}"));
            }
        }
    }

    async fn reload(&self) -> anyhow::Result<()> {
        let content = self.files.read().await?;
        if content != self.current.borrow().0 {
            let acceptor = self.files.acceptor(&content)?;
            self.current.send_replace((content, acceptor));
            tracing::info!("using the new TLS certificate in {}", self.files.cert.display());
        }
        Ok(())
    }
}

impl TlsFiles {
    async fn read(&self) -> anyhow::Result<Content> {
        Ok([read(&self.cert).await?, read(&self.key).await?])
    }

    fn acceptor(&self, [chain, key]: &Content) -> anyhow::Result<TlsAcceptor> {
        let (cert_file, key_file) = (self.cert.display(), self.key.display());
        let chain: Vec<_> = CertificateDer::pem_slice_iter(chain)
            .collect::<Result<_, _>>()
            .with_context(|| format!("{cert_file} is not valid PEM"))?;
        ensure!(!chain.is_empty(), "{cert_file} holds no PEM certificate");
        let key = PrivateKeyDer::from_pem_slice(key)
            .with_context(|| format!("{key_file} holds no PEM private key without a passphrase"))?;
        let config =
            ServerConfig::builder_with_provider(millrace_protocol::client::crypto_provider())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(chain, key)
                .with_context(|| format!("{key_file} is not a usable key for {cert_file}"))?;
        Ok(Arc::new(config).into())
    }
}

async fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let pem =
        tokio::fs::read(path).await.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(millrace_protocol::client::tidy_pem(&pem))
}
