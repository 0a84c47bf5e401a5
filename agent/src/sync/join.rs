//! Trades a pool's join token for the agent's own credential, once.

use anyhow::{Context, bail, ensure};
use millrace_protocol::agent::{Join, Joined};
use reqwest::StatusCode;

use super::Complaint;
use crate::Config;
use crate::folder::{Folder, Membership};
use crate::server::{CallError, Server, persist};

pub async fn join(config: &Config, folder: &Folder) -> anyhow::Result<Joined> {
    let nonce = match folder.membership()? {
        Some(Membership::Joined(joined)) => return Ok(joined),
        Some(Membership::Joining { nonce }) => nonce,
        None => millrace_protocol::random_hex(16),
    };
    let token = config.join_token.as_ref().map(|token| token.expose().trim());
    let token = token.filter(|token| !token.is_empty()).context(
        "this agent has not joined a pool yet; set MILLRACE_JOIN_TOKEN to the pool's join token",
    )?;
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "MILLRACE_JOIN_TOKEN holds a space or a character that no join token has"
    );
    let server = Server::new(config.servers()?, token.to_owned().into());
    folder.save(&Membership::Joining { nonce: nonce.clone() })?;

    let request = Join { name: config.name.clone(), nonce };
    let mut complaint = Complaint::default();
    let on_away = |cause: &str| complaint.make("cannot reach the server yet", cause);
    let joined = match persist(|| server.join(&request), on_away).await {
        Err(CallError::Refused { status: StatusCode::UNAUTHORIZED, detail }) => {
            bail!("the server refused the join token: {detail}")
        }
        joined => joined.context("cannot join; check that --server names a Millrace server")?,
    };
    folder.save(&Membership::Joined(joined.clone()))?;
    Ok(joined)
}
