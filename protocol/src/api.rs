//! The bodies of the REST API. Times are RFC 3339.

mod alerts;
mod artifacts;
mod audit;
mod backfills;
mod declaration;
mod health;
mod identity;
mod investigating;
mod links;
mod overview;
mod pools;
mod projects;
mod quotas;
mod retention;
mod roots;
mod runs;
mod schedules;
mod settings;
mod teams;

use millrace_flow::diagnostic::Diagnostic;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::alerts::*;
pub use self::artifacts::*;
pub use self::audit::*;
pub use self::backfills::*;
pub use self::declaration::*;
pub use self::health::*;
pub use self::identity::*;
pub use self::investigating::*;
pub use self::links::*;
pub use self::overview::*;
pub use self::pools::*;
pub use self::projects::*;
pub use self::quotas::*;
pub use self::retention::*;
pub use self::roots::*;
pub use self::runs::*;
pub use self::schedules::*;
pub use self::settings::*;
pub use self::teams::*;

/// An RFC 9457 problem document.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
    /// Every mistake in an uploaded project or plugin.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the following page.
    pub next: Option<String>,
}
