//! What each sync says of the work that the agent can take.

use std::path::Path;

use millrace_protocol::agent::SyncRequest;
use millrace_protocol::offer::Load;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};
use tracing::{info, warn};

use crate::Config;
use crate::folder::Folder;
use crate::load::{self, Gauge, READ_EVERY};

pub struct Capacity {
    gauge: Gauge,
    readings: Interval,
    load: Load,
    pressure: Option<String>,
    offer: Offering,
}

#[derive(PartialEq)]
enum Offering {
    Due,
    /// In every call from this one on.
    SentSince(u64),
    Heard,
}

impl Capacity {
    pub fn new() -> Self {
        let mut gauge = Gauge::new(Path::new("/"));
        let mut readings = interval_at(Instant::now() + READ_EVERY, READ_EVERY);
        readings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let load = gauge.read(std::time::Instant::now());
        Self { gauge, readings, load, pressure: None, offer: Offering::Due }
    }

    /// Ends when the load has been read anew.
    pub async fn follow_load(&mut self) {
        self.readings.tick().await;
        self.load = self.gauge.read(std::time::Instant::now());
    }

    pub fn slots(&mut self, config: &Config, folder: &Folder) -> u32 {
        let pressure = match folder.free_bytes() < config.disk_reserve {
            true => {
                Some(format!("less than {} MiB is free on its disk", config.disk_reserve >> 20))
            }
            false => load::pressure(self.load, config),
        };
        if pressure != self.pressure {
            match &pressure {
                Some(reason) => warn!("taking no new work: {reason}"),
                None => info!("taking work again"),
            }
            self.pressure = pressure;
        }
        if self.pressure.is_some() { 0 } else { config.slots }
    }

    pub fn describe(&mut self, config: &Config, request: &mut SyncRequest) {
        if self.offer == Offering::Due {
            self.offer = Offering::SentSince(request.sequence);
        }
        request.offer = (self.offer != Offering::Heard).then(|| config.offer());
        (request.load, request.pressure) = (self.load, self.pressure.clone());
    }

    pub fn answered(&mut self, sequence: u64) {
        if matches!(self.offer, Offering::SentSince(first) if first <= sequence) {
            self.offer = Offering::Heard;
        }
    }

    /// The server may have come back from a backup.
    pub fn offer_again(&mut self) {
        self.offer = Offering::Due;
    }
}
