//! The typed client of the REST API.
//!
//! Every POST carries an `Idempotency-Key`. Calls that are safe to repeat are repeated, with the
//! same key, for as long as the client's patience lasts.

mod alerts;
mod artifacts;
mod audit;
mod backfills;
mod call;
mod declaration;
mod error;
mod identity;
mod in_process;
mod investigating;
mod links;
mod overview;
mod plugins;
mod pools;
mod projects;
mod quotas;
mod repair;
mod retention;
mod roots;
mod runs;
mod schedules;
mod servers;
mod team;
#[cfg(test)]
mod tests;
mod transport;

use std::time::Duration;

use millrace_flow::context::Secret;
use reqwest::Method;

pub use self::artifacts::Download;
pub use self::audit::Trail;
use self::call::Call;
pub use self::error::{Error, Result, root_cause};
pub use self::identity::Invitations;
pub use self::runs::{Log, LogQuery};
pub use self::servers::{NOT_ATTEMPTED, Servers};
pub use self::team::TeamClient;
pub use self::transport::{Https, Trust, crypto_provider, http_builder, tidy_pem};
pub use crate::api::RunFilter;
use crate::api::{Caller, CreatedTeam, NewTeam, Team};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, Clone)]
pub struct Client {
    servers: Servers,
    token: Option<Secret>,
    on_behalf_of: Option<String>,
    patience: Duration,
    handler: Option<in_process::Handler>,
}

impl Client {
    pub fn new(server: &str, token: Option<Secret>) -> Result<Self> {
        Self::among(Servers::new(server, &Trust::default())?, token)
    }

    pub fn among(servers: Servers, token: Option<Secret>) -> Result<Self> {
        if token.as_ref().is_some_and(|token| !token.expose().bytes().all(|b| b.is_ascii_graphic()))
        {
            return Err(Error::Invalid(
                "the token holds a space or a character that no token has".into(),
            ));
        }
        Ok(Self { servers, token, on_behalf_of: None, patience: DEFAULT_PATIENCE, handler: None })
    }

    /// Acts within one team.
    pub fn team(&self, name: &str) -> TeamClient {
        TeamClient { client: self.clone(), name: name.into() }
    }

    fn call(&self, method: Method, path: &[&str]) -> Call<'_> {
        Call::new(self, method, ["api", "v1"].iter().chain(path).copied())
    }

    pub async fn me(&self) -> Result<Caller> {
        self.call(Method::GET, &["me"]).json().await
    }

    /// The OpenAPI document.
    pub async fn description(&self) -> Result<serde_json::Value> {
        self.call(Method::GET, &["openapi.json"]).json().await
    }

    pub async fn teams(&self) -> Result<Vec<Team>> {
        self.call(Method::GET, &["teams"]).all().await
    }

    pub async fn create_team(&self, name: &str) -> Result<CreatedTeam> {
        self.call(Method::POST, &["teams"]).body(&NewTeam { name: name.into() }).json().await
    }
}
