//! The control plane: the store, the scheduler with its one writer, and the HTTP API. It never runs
//! a tenant's plugin or process.

mod api;
mod app;
mod auth;
mod backfill;
mod catalog;
mod definitions;
mod deploy;
mod error;
mod front_ends;
mod hindsight;
mod history;
mod keys;
mod logs;
mod outbox;
mod records;
pub mod rehearsal;
mod scheduler;
mod server;
mod storage;
mod store;
#[cfg(test)]
mod tests;
mod writer;

pub use server::{Config, Server};
