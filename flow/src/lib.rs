//! What a flow is and how a run of it advances. Nothing here does I/O or reads a clock.

pub mod calendar;
pub mod context;
pub mod cron;
pub mod dating;
pub mod diagnostic;
pub mod el;
pub mod graph;
pub mod handover;
mod java;
pub mod job_type;
pub mod json;
pub mod links;
pub mod model;
pub mod names;
pub mod options;
pub mod params;
pub mod passwords;
pub mod properties;
pub mod render;
pub mod revise;
pub mod run;
pub mod state;
pub mod steps;
pub mod template;
pub mod ticks;
pub mod time;
pub mod trigger;
pub mod urls;

pub use model::{Flow, Job};
pub use state::{JobState, RunKind, RunState};

/// A JSON object that keeps the order of its keys.
pub type Object = serde_json::Map<String, serde_json::Value>;
