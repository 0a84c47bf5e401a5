//! Saying what is wrong: in full at `/readyz`, and sparingly in the log.

use std::fmt::Display;
use std::time::{Duration, Instant};

use millrace_protocol::api::{Readiness, ServerRole};

use crate::app::App;
use crate::error::{Error, Result};
use crate::replicas::Standing;

const ANSWER_LIMIT: Duration = Duration::from_secs(3);
const LEAST_FREE_BYTES: u64 = 1 << 20;
const REMIND_EVERY: Duration = Duration::from_secs(300);

/// Whether the path asks about this very server, which answers in any state.
pub fn is_probe(path: &str) -> bool {
    matches!(path, "/healthz" | "/readyz")
}

/// Whether a standby answers it too, instead of passing it on.
pub fn is_about_this_server(path: &str) -> bool {
    is_probe(path) || path == "/metrics"
}

/// Anyone may read the answer, so it names no host, path or cause: those are in the log.
pub async fn readiness(app: &App) -> Readiness {
    let standing = app.forwarder.standing().borrow().clone();
    let database = async {
        match &standing {
            Standing::Unable(why) => Err(Error::unavailable(why)),
            Standing::Leading(_) => {
                app.store.ping().await?;
                app.writer.call(|_| Ok(())).await
            }
            _ => Ok(app.store.ping().await?),
        }
    };
    let leader = async {
        match &standing {
            Standing::Leading(_) => Ok(()),
            Standing::Following(leader) => {
                let answer = app.forwarder.ask_for_mark(leader, "any").await;
                answer.map(drop).map_err(|_| Error::unavailable("this server cannot reach it"))
            }
            _ => Err(Error::unavailable("none is known")),
        }
    };
    let storage = async { app.storage.check() };
    let disk = async {
        let folder = app.scratch.clone();
        let disk = tokio::task::spawn_blocking(move || rustix::fs::statvfs(&folder)).await?;
        let disk = disk.map_err(|_| Error::unavailable("the data folder cannot be read"))?;
        match disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES {
            true => Err(Error::unavailable("the data folder's disk is full")),
            false => Ok(()),
        }
    };
    let (database, leader, storage, disk) =
        tokio::join!(verdict(database), verdict(leader), verdict(storage), verdict(disk));
    let role = match standing {
        Standing::Leading(_) => ServerRole::Leader,
        _ => ServerRole::Standby,
    };
    Readiness { role, database, leader, storage, disk, version: env!("CARGO_PKG_VERSION").into() }
}

async fn verdict(check: impl Future<Output = Result<()>>) -> String {
    match tokio::time::timeout(ANSWER_LIMIT, check).await {
        Ok(Ok(())) => Readiness::OK.into(),
        Ok(Err(error)) => error.detail.trim_end_matches("; try again shortly").into(),
        Err(_) => "it does not answer".into(),
    }
}

/// Logs trouble when it begins and then seldom, also if it comes and goes.
#[derive(Default)]
pub struct Trouble {
    reported_at: Option<Instant>,
    is_open: bool,
}

impl Trouble {
    pub fn report(&mut self, what: impl Display) {
        if self.reported_at.is_none_or(|at| at.elapsed() > REMIND_EVERY) {
            tracing::warn!("{what}; still trying");
            *self = Self { reported_at: Some(Instant::now()), is_open: true };
        }
    }

    pub fn end(&mut self, good_news: &str) {
        if std::mem::take(&mut self.is_open) {
            tracing::info!("{good_news}");
        }
    }
}
