//! Where a request came from, and what has been learnt about it while it was handled.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{ConnectInfo, FromRequestParts, Request};
use axum::http::request::Parts;
use millrace_protocol::api::ON_BEHALF_OF;
use percent_encoding::percent_decode;

use super::Event;
use crate::error::{Error, Result};
use crate::locked;

const LONGEST_NAME: usize = 256;

#[derive(Debug, Default)]
pub struct Origin {
    pub address: Option<IpAddr>,
    /// The caller's word, which grants nothing.
    pub on_behalf_of: Option<String>,
    notes: Mutex<Notes>,
}

#[derive(Debug, Default)]
pub(super) struct Notes {
    pub caller: Option<Identified>,
    /// The access check turned it away, which is recorded even for a read.
    pub was_denied: bool,
    pub refusals: Vec<Event>,
}

#[derive(Debug)]
pub(super) struct Identified {
    pub team: String,
    pub actor: String,
    /// It holds a token that works, and is not merely claiming a name.
    pub is_proven: bool,
}

impl Origin {
    pub(super) fn of(request: &Request) -> Result<Self> {
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>();
        let named = request.headers().get(ON_BEHALF_OF).filter(|value| !value.is_empty());
        Ok(Self {
            address: peer.map(|peer| peer.ip().to_canonical()),
            on_behalf_of: named.map(|value| person(value.as_bytes())).transpose()?,
            notes: Mutex::default(),
        })
    }

    /// What limits count by. One IPv6 host commonly has a whole /64 to choose addresses from.
    pub fn network(&self) -> Option<IpAddr> {
        self.address.map(|address| match address {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }

    pub(super) fn notes(&self) -> MutexGuard<'_, Notes> {
        locked(&self.notes)
    }

    /// Says whose trail a refusal belongs in, for a caller who has been let in.
    pub fn identify(&self, team: &str, actor: &str) {
        let (team, actor) = (team.to_owned(), actor.to_owned());
        self.notes().caller = Some(Identified { team, actor, is_proven: true });
    }

    /// Likewise, for one who has not. The team must exist.
    pub fn presume(&self, team: &str, actor: &str) {
        let (team, actor) = (team.to_owned(), actor.to_owned());
        self.notes().caller = Some(Identified { team, actor, is_proven: false });
    }

    pub fn deny(&self, refusal: Error) -> Error {
        self.notes().was_denied = true;
        refusal
    }

    pub(super) fn note_refusal(&self, event: Event) {
        self.notes().refusals.push(event);
    }
}

fn person(header: &[u8]) -> Result<String> {
    let name = percent_decode(header).decode_utf8().ok();
    let name = name.filter(|name| name.len() <= LONGEST_NAME && !name.contains(char::is_control));
    name.map(String::from).ok_or_else(|| {
        Error::bad_request(format!(
            "{ON_BEHALF_OF} takes up to {LONGEST_NAME} bytes of UTF-8, which may be \
             percent-encoded, with no control character"
        ))
    })
}

impl<S: Send + Sync> FromRequestParts<S> for Whence {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        Ok(Self::of(parts))
    }
}

/// The request's [`Origin`], as an extractor.
pub struct Whence(pub Arc<Origin>);

impl Whence {
    pub fn of(parts: &Parts) -> Self {
        Self(parts.extensions.get().cloned().unwrap_or_default())
    }
}
