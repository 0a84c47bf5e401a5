//! The audit trail.

use jiff::Timestamp;
use millrace_flow::words;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// The header in which a portal names the person it acts for, in UTF-8 that may be percent-encoded.
/// It is recorded, and grants nothing.
pub const ON_BEHALF_OF: &str = "Millrace-On-Behalf-Of";

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: i64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub actor: String,
    /// Such as `run.start` or `secret.set`.
    pub action: String,
    pub target: String,
    /// Why it was refused, if it was.
    pub refused: Option<String>,
    /// The caller's IP address. Absent for what the server did by itself.
    pub source: Option<String>,
    /// What the request's `Millrace-On-Behalf-Of` header said.
    pub on_behalf_of: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    pub actor: Option<String>,
    /// An action such as `run.start`, or all of one kind, such as `run`.
    pub action: Option<String>,
    /// Any part of the target.
    pub target: Option<String>,
    pub refused: Option<bool>,
    pub source: Option<String>,
    pub on_behalf_of: Option<String>,
    /// A date in UTC, or an instant.
    pub since: Option<String>,
    /// Likewise, and included.
    pub until: Option<String>,
}

words! {
    ExportFormat {
        Csv = "csv",
        JsonLines = "jsonl",
    }
}
