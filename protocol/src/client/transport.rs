//! TLS and proxy settings for every HTTP client in Millrace.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::{ClientBuilder, NoProxy, Proxy};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::Verifier;
use url::{Host, Url};

use super::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Well within the time after which a server closes an idle connection.
const KEEP_IDLE: Duration = Duration::from_secs(30);
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1,0.0.0.0,::";

/// Among the extensions of a request to the server: whether its true client used HTTPS.
#[derive(Debug, Clone, Copy)]
pub struct Https(pub bool);

/// Which servers may be shown a credential.
#[derive(Debug, Clone, Default)]
pub struct Trust {
    /// A PEM file of authorities to trust besides the host's.
    pub ca_cert: Option<PathBuf>,
    /// Those on other hosts that speak plain HTTP.
    pub allow_plain_http: bool,
}

impl Trust {
    pub fn check_url(&self, text: &str) -> Result<Url> {
        let is_http = |url: &Url| matches!(url.scheme(), "http" | "https");
        let url = Url::parse(text).ok().filter(is_http).ok_or_else(|| {
            Error::Invalid(format!("{text:?} is not a server's URL, such as http://127.0.0.1:8080"))
        })?;
        if url.scheme() == "https" || self.allow_plain_http || is_this_host(&url) {
            return Ok(url);
        }
        Err(Error::Invalid(format!(
            "credentials would cross the network unencrypted to {}; use https://, or allow it with \
             --allow-plain-http or MILLRACE_ALLOW_PLAIN_HTTP=true",
            url.origin().ascii_serialization()
        )))
    }

    /// As [`http_builder`], for calls to a Millrace server.
    pub fn http_builder(&self) -> Result<ClientBuilder> {
        let builder = match &self.ca_cert {
            Some(file) => http_builder().tls_backend_preconfigured(tls_config(read_roots(file)?)),
            None => http_builder(),
        };
        // A redirect would turn a POST into a GET, or drop the token, without a word.
        Ok(builder.redirect(reqwest::redirect::Policy::none()).pool_idle_timeout(KEEP_IDLE))
    }
}

fn is_this_host(url: &Url) -> bool {
    let address: IpAddr = match url.host() {
        Some(Host::Ipv4(address)) => address.into(),
        Some(Host::Ipv6(address)) => address.into(),
        name => return name == Some(Host::Domain("localhost")),
    };
    address.is_loopback() || address.is_unspecified()
}

fn read_roots(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = std::fs::read(file).map_err(|cause| Error::File { path: file.into(), cause })?;
    let roots: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&tidy_pem(&pem)).collect();
    let roots = roots.ok().filter(|roots| !roots.is_empty());
    roots.ok_or_else(|| Error::Invalid(format!("{} holds no PEM certificate", file.display())))
}

/// Without the byte order marks and blanks that editors add, which would hide a block.
pub fn tidy_pem(pem: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(pem).replace('\u{feff}', "");
    text.lines().flat_map(|line| line.trim().bytes().chain(*b"\n")).collect()
}

/// A client that trusts the host's root certificates and honours the usual proxy variables,
/// except for loopback addresses.
pub fn http_builder() -> ClientBuilder {
    static TLS: OnceLock<ClientConfig> = OnceLock::new();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("millrace/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .tls_backend_preconfigured(TLS.get_or_init(|| tls_config(Vec::new())).clone())
        .no_proxy();
    proxies().fold(builder, ClientBuilder::proxy)
}

fn proxies() -> impl Iterator<Item = Proxy> {
    let variable = |name: &str| {
        let read = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        read(name).or_else(|| read(&name.to_lowercase()))
    };
    let exceptions = format!("{LOOPBACK},{}", variable("NO_PROXY").unwrap_or_default());
    let configured = [
        variable("HTTPS_PROXY").map(Proxy::https),
        variable("HTTP_PROXY").map(Proxy::http),
        variable("ALL_PROXY").map(Proxy::all),
    ];
    let usable = configured.into_iter().flatten().flatten();
    usable.map(move |proxy| proxy.no_proxy(NoProxy::from_string(&exceptions)))
}

pub fn crypto_provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
    let provider = crypto::ring::default_provider();
    // Libraries that build their own clients look for the process's default. Losing the race
    // to set it is harmless.
    let _ = provider.clone().install_default();
    Arc::new(provider)
}

fn tls_config(private: Vec<CertificateDer<'static>>) -> ClientConfig {
    let provider = crypto_provider();
    let roots = HostRoots { provider: provider.clone(), private, loaded: OnceLock::new() };
    ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default TLS versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(roots))
        .with_no_client_auth()
}

/// The platform's verifier, loaded at the first handshake. Plain HTTP so pays nothing for it, and
/// works on a host that has no root certificates.
#[derive(Debug)]
struct HostRoots {
    provider: Arc<CryptoProvider>,
    private: Vec<CertificateDer<'static>>,
    loaded: OnceLock<Result<Verifier, rustls::Error>>,
}

impl HostRoots {
    fn verifier(&self) -> Result<&Verifier, rustls::Error> {
        let load = || Verifier::new_with_extra_roots(self.private.clone(), self.provider.clone());
        self.loaded.get_or_init(load).as_ref().map_err(Clone::clone)
    }
}

impl ServerCertVerifier for HostRoots {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verifier = self.verifier()?;
        match verifier.verify_server_cert(end_entity, intermediates, name, ocsp_response, now) {
            // `openssl req -x509` marks its certificate as an authority, and people serve it as it
            // is. Its dates have been checked by the time that this is objected to.
            Err(error)
                if self.private.contains(end_entity)
                    && format!("{error:?}").contains("CaUsedAsEndEntity") =>
            {
                rustls::client::verify_server_name(
                    &ParsedCertificate::try_from(end_entity)?,
                    name,
                )?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.verifier()?.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.verifier()?.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
