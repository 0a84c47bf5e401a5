//! The options of `millrace server` that say who may call it.

use std::time::Duration;

use clap::Args;
use millrace_control_plane::{Config, OidcSettings};

use crate::{args, input};

#[derive(Args)]
#[command(next_help_heading = "Identity")]
pub struct IdentityArgs {
    /// How long an agent's credential lasts before the agent renews it [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    credential_lifetime: Option<Duration>,
    /// An OpenID Connect provider to sign in through; a secret goes in $MILLRACE_OIDC_CLIENT_SECRET
    #[arg(long, value_name = "URL", requires = "oidc_client_id")]
    oidc_issuer: Option<String>,
    /// What the provider knows this installation as
    #[arg(long, value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// What to ask for besides openid
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "email,profile")]
    oidc_scopes: Vec<String>,
    /// The ID token's claim that names a person
    #[arg(long, value_name = "CLAIM", default_value = "email")]
    oidc_name_claim: String,
    /// The ID token's claim that lists a person's groups
    #[arg(long, value_name = "CLAIM", default_value = "groups")]
    oidc_groups_claim: String,
}

impl IdentityArgs {
    pub fn apply(self, config: &mut Config) {
        config.credential_lifetime = self.credential_lifetime.unwrap_or(config.credential_lifetime);
        let provider = self.oidc_issuer.zip(self.oidc_client_id);
        config.oidc = provider.map(|(issuer, client_id)| OidcSettings {
            issuer,
            client_id,
            client_secret: input::variable("MILLRACE_OIDC_CLIENT_SECRET").map(Into::into),
            scopes: self.oidc_scopes,
            name_claim: self.oidc_name_claim,
            groups_claim: self.oidc_groups_claim,
        });
    }
}
