//! What a server tells those who watch it: metrics, lines of activity and traces.
//!
//! The instruments belong to the process, so that counting needs no handle. Work only adds to
//! counters; every gauge is read when it is asked for. No label, line or span holds a URL, a header
//! or anything else that could be a credential.

mod exposition;
mod happenings;
mod requests;
mod traces;

pub use exposition::{CONTENT_TYPE, scrape};
pub use happenings::{attempt_ended, committed, run_moved, tick_fired, ticks_missed};
pub use requests::{AboutRun, note_route, observe};
pub use traces::Traces;

/// The target of the lines that tell of ordinary work. They are many, so a log must ask for them.
const ACTIVITY: &str = "activity";

/// Who may read `/metrics` besides the operator.
#[derive(Clone, Default)]
pub struct MetricsAccess {
    /// The holder of this, which opens nothing else.
    pub token: Option<millrace_flow::context::Secret>,
    pub is_public: bool,
}
