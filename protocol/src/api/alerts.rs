//! Alerts and mail, as the outbox holds them.

use jiff::Timestamp;
use millrace_flow::model::Occasion;
use millrace_flow::words;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

words! {
    AlertState {
        /// It has not been tried yet, or will be tried again.
        Pending = "pending",
        Sent = "sent",
        Failed = "failed",
        /// The mail of a job that was cancelled or ran out of time.
        Withdrawn = "withdrawn",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub id: i64,
    /// Absent for the mail of an `email` job.
    pub occasion: Option<Occasion>,
    /// The connection or addresses that it is for, or a callback's server. Absent if the flow names none.
    pub target: Option<String>,
    pub project: String,
    pub flow: String,
    pub run: Option<i64>,
    pub subject: String,
    pub body: String,
    pub state: AlertState,
    pub attempts: u32,
    pub last_error: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_attempt_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub sent_at: Option<Timestamp>,
}
