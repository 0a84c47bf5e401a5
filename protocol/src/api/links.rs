//! How flows depend on one another.

use millrace_flow::words;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

words! {
    FlowLinkKind {
        /// `start_on`.
        StartsOn = "starts_on",
        /// A `wait_flow` job.
        WaitsFor = "waits_for",
        /// A `flow` job, which runs the other as a child.
        Calls = "calls",
    }
}

/// One flow's mention of another. Both are `project/flow`, after their team if that is another.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct FlowLink {
    pub flow: String,
    pub kind: FlowLinkKind,
    pub other: String,
    /// `other` is not deployed, or is not visible to this team.
    pub missing: bool,
}
