//! The options that say which servers may be shown a credential. They hold for the whole process.

use std::path::PathBuf;
use std::sync::OnceLock;

use clap::Args;
use clap::builder::{BoolishValueParser, OsStringValueParser, TypedValueParser};
use millrace_protocol::client::Trust;

static GIVEN: OnceLock<Trust> = OnceLock::new();

#[derive(Args)]
pub struct TrustArgs {
    /// A PEM file of authorities to trust for the server's certificate, besides the host's
    #[arg(long, global = true, value_name = "FILE", env = "MILLRACE_CA_CERT", display_order = 101)]
    #[arg(value_parser = OsStringValueParser::new().map(PathBuf::from))]
    ca_cert: Option<PathBuf>,
    /// Let credentials cross the network between hosts without TLS
    #[arg(long, global = true, env = "MILLRACE_ALLOW_PLAIN_HTTP", display_order = 101)]
    #[arg(value_parser = BoolishValueParser::new())]
    allow_plain_http: bool,
}

impl TrustArgs {
    pub fn adopt(self) {
        let ca_cert = self.ca_cert.filter(|file| !file.as_os_str().is_empty());
        GIVEN.get_or_init(|| Trust { ca_cert, allow_plain_http: self.allow_plain_http });
    }
}

/// What the command line and the environment say.
pub fn given() -> Trust {
    GIVEN.get().cloned().unwrap_or_default()
}

/// The same, with what a file remembers for the rest.
pub fn given_or(remembered: Trust) -> Trust {
    let given = given();
    Trust {
        ca_cert: given.ca_cert.or(remembered.ca_cert),
        allow_plain_http: given.allow_plain_http || remembered.allow_plain_http,
    }
}
