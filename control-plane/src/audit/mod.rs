//! The audit trail. A change is recorded in its own commit. A refusal is recorded on the way out of
//! its request, within an allowance, because anyone can cause any number of them.

mod allowance;
mod origin;
mod refusals;
pub mod search;

use std::fmt::Display;
use std::sync::Arc;

pub use allowance::{Allowance, quota};
use jiff::Timestamp;
use millrace_protocol::api::AuditEntry;
pub use origin::{Origin, Whence};
pub use refusals::{Actions, record_refusals, sum_up};

/// The team of events that concern no team, which only the operator reads.
pub const INSTALLATION: &str = "";

/// Something that was done or refused.
#[derive(Debug, Clone)]
pub struct Event {
    pub team: String,
    pub actor: String,
    pub action: String,
    pub target: String,
    pub refused: Option<String>,
    /// The request that caused it, if one did.
    pub origin: Option<Arc<Origin>>,
}

impl Event {
    pub fn new(team: &str, actor: impl Display, action: &str, target: impl Display) -> Self {
        Self {
            team: team.to_owned(),
            actor: actor.to_string(),
            action: action.to_owned(),
            target: target.to_string(),
            refused: None,
            origin: None,
        }
    }

    pub fn caused_by(self, origin: &Arc<Origin>) -> Self {
        Self { origin: Some(origin.clone()), ..self }
    }

    pub fn refused_because(self, reason: impl Display) -> Self {
        Self { refused: Some(reason.to_string()), ..self }
    }

    /// Hands a refusal to its request, which records it. Any other event is returned.
    pub fn unless_left_to_request(mut self) -> Option<Self> {
        match self.origin.take_if(|_| self.refused.is_some()) {
            Some(origin) => origin.note_refusal(self),
            None => return Some(self),
        }
        None
    }

    pub fn into_entry(self, id: i64, at: Timestamp) -> AuditEntry {
        let Self { actor, action, target, refused, origin, .. } = self;
        let source = origin.as_ref().and_then(|origin| origin.address).map(|ip| ip.to_string());
        let on_behalf_of = origin.and_then(|origin| origin.on_behalf_of.clone());
        AuditEntry { id, at, actor, action, target, refused, source, on_behalf_of }
    }
}
