//! The quotas that are kept away from the writer: request rate and storage.

mod rate;
mod storage;

pub use rate::Rates;
pub use storage::LogSizes;
