//! Sends what the scheduler has put in the outbox, away from the writer.
//!
//! Each target has one sender at a time, so a slow one delays only its own alerts. The result is
//! recorded after the sending: a crash in between repeats a message, and never loses one.

mod call;
mod smtp;
mod target;
mod webhook;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use millrace_flow::graph::JobIndex;
use millrace_protocol::address::Guard;
use millrace_protocol::api::{Alert, AlertState};
use serde::{Deserialize, Serialize};
use tokio::task::{Id, JoinSet};

pub use self::call::Call;
pub use self::smtp::{Relay, recipients};
pub use self::target::Target;
use crate::app::App;
use crate::error::Result;
use crate::writer::now;

/// With the delays below, these span about a day.
const MOST_ATTEMPTS: u32 = 58;
const LONGEST_DELAY: SignedDuration = SignedDuration::from_mins(30);
const ATTEMPT_LIMIT: Duration = Duration::from_secs(30);
/// Bounds the sockets that one team can have the server hold.
const SENDERS_A_TEAM: usize = 64;
const DATABASE_AWAY: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AlertRecord {
    pub team: String,
    pub alert: Alert,
    pub mail: Option<Mail>,
    /// The request of a job's callback, which needs no connection.
    pub call: Option<Call>,
}

/// What the mail of an `email` job has besides.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mail {
    pub job: JobIndex,
    /// In place of the connection's, unless empty.
    pub to: Vec<String>,
    #[serde(default)]
    pub cc: Vec<String>,
    #[serde(default)]
    pub bcc: Vec<String>,
    #[serde(default)]
    pub is_html: bool,
}

/// What is to be sent to one target.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lane {
    pub team: String,
    pub target: String,
    pub only_mail: bool,
}

/// Why an attempt failed. The text is shown to users, so it holds no credential.
#[derive(Debug)]
pub enum Undelivered {
    ForNow(String),
    ForGood(String),
}

impl AlertRecord {
    pub fn note_attempt(&mut self, result: Result<(), Undelivered>, now: Timestamp) {
        let alert = &mut self.alert;
        alert.attempts += 1;
        alert.next_attempt_at = None;
        match result {
            Ok(()) => (alert.state, alert.sent_at) = (AlertState::Sent, Some(now)),
            Err(Undelivered::ForNow(why)) if alert.attempts < MOST_ATTEMPTS => {
                let delay = SignedDuration::from_secs(1 << alert.attempts).min(LONGEST_DELAY);
                (alert.next_attempt_at, alert.last_error) = (Some(now + delay), Some(why));
            }
            Err(Undelivered::ForNow(why) | Undelivered::ForGood(why)) => {
                (alert.state, alert.last_error) = (AlertState::Failed, Some(why));
            }
        }
    }
}

/// Runs until it is aborted.
pub async fn keep_delivering(app: Arc<App>, guard: Guard, only_mail: bool) {
    let (mut senders, mut busy) = (JoinSet::new(), HashMap::<Id, Lane>::new());
    loop {
        let Ok(lanes) = app.store.pending_lanes(only_mail).await else {
            tokio::time::sleep(DATABASE_AWAY).await;
            continue;
        };
        let mut sleep = Duration::MAX;
        for (lane, due) in lanes {
            let of_team = || busy.values().filter(|other| other.team == lane.team);
            if of_team().count() >= SENDERS_A_TEAM || of_team().any(|other| *other == lane) {
                continue;
            }
            match Duration::try_from(due.duration_since(now())) {
                Ok(wait) if !wait.is_zero() => sleep = sleep.min(wait),
                _ => {
                    let sender = senders.spawn(drain(app.clone(), guard, lane.clone()));
                    busy.insert(sender.id(), lane);
                }
            }
        }
        tokio::select! {
            () = app.store.alerts_added() => {}
            () = tokio::time::sleep(sleep) => {}
            Some(ended) = senders.join_next_with_id() => {
                if !matches!(ended, Ok((_, Ok(())))) {
                    tokio::time::sleep(DATABASE_AWAY).await;
                }
                busy.remove(&ended.map_or_else(|panic| panic.id(), |(id, _)| id));
            }
        }
    }
}

async fn drain(app: Arc<App>, guard: Guard, lane: Lane) -> Result<()> {
    while let Some(mut record) = app.store.next_due(&lane, now()).await? {
        let (team, name) = (lane.team.clone(), record.alert.target.clone());
        let target = app.writer.call(move |scheduler| {
            scheduler.batch().confirm_lead();
            Ok(scheduler.target(&team, name.as_deref()))
        });
        let target = target.await?;
        let result = if let Some(call) = &record.call {
            in_time(call.send(guard)).await
        } else {
            match target {
                Ok(Target::Smtp(relay)) => in_time(relay.send(&record, guard)).await,
                Ok(Target::Webhook(hook)) => in_time(hook.send(&record, guard)).await,
                Err(why) => Err(Undelivered::ForGood(why)),
            }
        };
        record.note_attempt(result, now());
        // Giving up here would have it sent again.
        while save(&app, record.clone()).await.is_err() {
            tokio::time::sleep(DATABASE_AWAY).await;
        }
    }
    Ok(())
}

async fn in_time(send: impl Future<Output = Result<(), Undelivered>>) -> Result<(), Undelivered> {
    let too_slow = |_| Err(Undelivered::ForNow(format!("no answer within {ATTEMPT_LIMIT:?}")));
    tokio::time::timeout(ATTEMPT_LIMIT, send).await.unwrap_or_else(too_slow)
}

async fn save(app: &App, record: AlertRecord) -> Result<()> {
    let command = move |scheduler: &mut crate::scheduler::Scheduler| {
        scheduler.record_delivery(&record);
        Ok(())
    };
    app.writer.call(command).await
}

/// At most `bytes` of `text`, with a mark if some is left out.
pub fn shortened(text: &str, bytes: usize) -> String {
    match text.len() <= bytes {
        true => text.to_owned(),
        false => format!("{}…", &text[..text.floor_char_boundary(bytes - '…'.len_utf8())]),
    }
}

/// `text` on one line, for a header or an error.
pub fn one_line(text: &str) -> String {
    shortened(text, 500).replace(char::is_control, " ")
}
