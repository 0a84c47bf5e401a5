//! A caller who has no token, and signs the body with one of the team's secrets instead.

use std::sync::Arc;

use axum::http::HeaderMap;
use hmac::{Hmac, KeyInit, Mac};
use millrace_protocol::api::Role;
use sha2::Sha256;

use super::Scope;
use crate::audit::Origin;
use crate::error::{Error, Result};
use crate::scheduler::Listener;

fn is_signed(secret: &str, body: &[u8], signature: &[u8]) -> bool {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes());
    let matches = mac.is_ok_and(|mac| mac.chain_update(body).verify_slice(signature).is_ok());
    matches && !secret.is_empty()
}

/// Keeps the listeners whose secret signed `body`. The refusal is the same whatever was wrong.
pub fn verify(
    (team, hook): (&str, &str),
    origin: Arc<Origin>,
    headers: &HeaderMap,
    body: &[u8],
    mut listeners: Vec<Listener>,
) -> Result<(Scope, Vec<Listener>)> {
    let header = headers.get("x-hub-signature-256").and_then(|value| value.to_str().ok());
    let signature = header.and_then(|value| hex::decode(value.strip_prefix("sha256=")?).ok());
    let signature = signature.unwrap_or_default();
    if listeners.is_empty() {
        // The same work as for a hook that exists.
        std::hint::black_box(is_signed("", body, &signature));
    }
    listeners.retain(|listener| is_signed(listener.secret.expose(), body, &signature));
    if listeners.is_empty() {
        return Err(Error::unauthorized(
            "no webhook of this name accepts this signature; send `X-Hub-Signature-256: \
             sha256=HEX`, the HMAC-SHA256 of the body with the webhook's secret",
        ));
    }
    let actor = format!("webhook {hook}");
    origin.identify(team, &actor);
    Ok((Scope::new(team, &actor, Role::Operator, Some(origin)), listeners))
}
