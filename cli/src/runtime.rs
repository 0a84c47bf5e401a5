//! The process around a command: its async runtime and its signals.

use std::io;

use anyhow::Context;
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::Outcome;
use crate::logging;

/// For a command that only makes calls: it starts no worker thread.
pub fn client(work: impl Future<Output = Outcome>) -> Outcome {
    logging::begin_quietly();
    block_on(Builder::new_current_thread(), work)
}

/// For a server, which has begun its log.
pub fn service(work: impl Future<Output = Outcome>) -> Outcome {
    block_on(Builder::new_multi_thread(), work)
}

/// Likewise for an agent. Its slow work is on other threads, and the rest costs less than a hand-over.
pub fn agent(work: impl Future<Output = Outcome>) -> Outcome {
    block_on(Builder::new_current_thread(), work)
}

/// For both at once, behind a command whose own output matters more than their logs.
pub fn embedded(work: impl Future<Output = Outcome>) -> Outcome {
    logging::begin_quietly();
    service(work)
}

fn block_on(mut builder: Builder, work: impl Future<Output = Outcome>) -> Outcome {
    let runtime = builder.enable_all().build().context("cannot start the async runtime")?;
    runtime.spawn(crate::memory::give_back_when_quiet());
    let outcome = runtime.block_on(work);
    // Whatever still blocks, such as a compile or an interrupted zip, is no longer wanted.
    runtime.shutdown_background();
    outcome
}

/// Requests to stop. From its creation on, they no longer end the process by themselves.
pub struct Interrupts(Vec<Signal>);

impl Interrupts {
    /// SIGINT and SIGTERM.
    pub fn catch() -> Outcome<Self> {
        Self::of(&[SignalKind::interrupt(), SignalKind::terminate()])
    }

    /// Also SIGHUP, for a command whose jobs would otherwise outlive its terminal. Under `nohup`
    /// the signal stays ignored.
    pub fn catch_with_hangup() -> Outcome<Self> {
        if is_hangup_ignored() {
            Self::catch()
        } else {
            Self::of(&[SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()])
        }
    }

    fn of(kinds: &[SignalKind]) -> Outcome<Self> {
        let signals: io::Result<_> = kinds.iter().copied().map(signal).collect();
        Ok(Self(signals.context("cannot handle signals")?))
    }

    pub async fn next(&mut self) {
        futures_util::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv())))
            .await;
    }
}

fn is_hangup_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    // SIGHUP is signal 1, and so the lowest bit.
    mask.is_some_and(|mask| u128::from_str_radix(mask.trim(), 16).is_ok_and(|bits| bits & 1 == 1))
}
