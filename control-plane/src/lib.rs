//! The control plane: the store, the scheduler with its one writer, and the HTTP API. It never runs
//! a tenant's plugin or process.

mod answering;
mod api;
mod app;
mod audit;
mod auth;
mod backfill;
pub mod backup;
mod catalog;
mod definitions;
mod deploy;
mod error;
mod folder;
mod front_ends;
mod health;
mod hindsight;
mod history;
mod http;
mod keys;
mod logs;
mod outbox;
mod quotas;
mod records;
pub mod rehearsal;
mod replicas;
mod retention;
mod scheduler;
mod server;
mod storage;
mod store;
mod telemetry;
#[cfg(test)]
mod tests;
mod writer;

pub use auth::oidc::OidcSettings;
pub use http::{Network, TlsFiles};
pub use keys::{add_key, first_keys, replace_operator_token};
pub use server::{Config, Server};
pub use storage::check_storage_url;
pub use store::check_database_url;
pub use telemetry::{MetricsAccess, Traces};

/// What our mutexes guard stays usable after one request has panicked.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
