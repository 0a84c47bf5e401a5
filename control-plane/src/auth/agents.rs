//! How agents prove who they are. A join token buys a renewal secret, which lasts until the agent
//! is removed and is sent only to buy credentials; those go with every call, and expire. So neither
//! an outage across an expiry nor a retired key strands an agent.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use jiff::Timestamp;
use millrace_flow::context::Secret;
use sha2::{Digest, Sha256};

use super::{Claims, bearer};
use crate::app::App;
use crate::error::{Error, Result};
use crate::records::{AgentId, PoolKey};

/// An agent, by its credential. The scheduler checks on every call that it has not been removed.
pub struct AgentCaller(pub AgentId);

impl FromRequestParts<Arc<App>> for AgentCaller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        match Claims::of(parts, &app.keys)? {
            Claims::Agent { sub, .. } => Ok(Self(sub)),
            _ => Err(Error::unauthorized("this is not an agent's credential")),
        }
    }
}

/// The holder of a join token. The scheduler checks that it is still the pool's.
pub struct Joiner {
    pub pool: PoolKey,
    pub token: String,
}

impl FromRequestParts<Arc<App>> for Joiner {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        match Claims::of(parts, &app.keys)? {
            Claims::Join { jti, pool, .. } => Ok(Self { pool, token: jti }),
            _ => Err(Error::unauthorized(
                "this is not a join token; `millrace pool create` prints one",
            )),
        }
    }
}

/// A renewal secret. An agent's id is a digest of it, so the database holds nothing to steal.
pub struct Renewal(pub Secret);

impl Renewal {
    /// The same for a repeat of the same join.
    pub fn new(joiner: &Joiner, nonce: &str) -> Self {
        Self(hex::encode(Sha256::digest(format!("{}/{nonce}", joiner.token))).into())
    }

    pub fn agent(&self) -> AgentId {
        hex::encode(&Sha256::digest(self.0.expose())[..14]).into()
    }

    /// To be handed out only if the scheduler knows the agent.
    pub fn credential(&self, app: &App) -> Secret {
        let exp = (Timestamp::now() + app.credential_lifetime).as_second();
        app.keys.sign(&Claims::Agent { sub: self.agent(), exp })
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Renewal {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self(bearer(parts)?.to_owned().into()))
    }
}
