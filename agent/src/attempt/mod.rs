//! Carries one assignment from its arrival to its report.

mod checkpoint;
mod command;
mod driver;
mod fate;
mod handover;
mod journal;
mod outputs;
mod owed;
mod recovery;
pub mod settings;
mod upload;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

pub use journal::{Journal, Journals};
use millrace_protocol::agent::{Assignment, Ending, MAX_LOG_TAIL, MAX_MESSAGE, Progress, Report};
pub use owed::{OwedLogs, keep_sending_owed};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
pub use upload::UPLOADS_AT_ONCE;

use self::driver::Driver;
use self::upload::{Logged, Upload};
use crate::Services;
use crate::mask::Masker;
use crate::supervisor::Record;

/// A shorter attempt costs the server nothing but its result. It also spaces out later progress.
const QUIET_TIME: Duration = Duration::from_millis(100);

/// The journal is to be removed once the server has the report.
pub fn run(
    services: Arc<Services>,
    mut assignment: Box<Assignment>,
    journal: Journal,
    cancel: CancellationToken,
    progress: mpsc::UnboundedSender<Progress>,
) -> impl Future<Output = (Report, Journal)> {
    // Taken before the future first runs, as a release may follow in the same reply.
    let lease = services.areas.of(&assignment.context.run.team).workspaces.lease(assignment.id);
    async move {
        let id = assignment.id;
        let (run, job, attempt) = (id.run, &assignment.context.job, id.attempt);
        tracing::info!(target: "activity", run, job, attempt, "attempt taken");
        let area = services.areas.of(&assignment.context.run.team);
        let workspace = assignment.workspace.as_ref().map(|it| area.workspaces.path(it.id));
        assignment.context.workspace = workspace.map(|path| path.display().to_string());
        for (reference, artifact) in &assignment.artifacts {
            let path = area.artifacts.path(id, artifact).display().to_string();
            assignment.context.artifacts.insert(reference.clone(), path);
        }
        let logged_before = assignment.resume.as_ref().map_or(0, |resume| resume.log_offset);
        let log = journal.log(logged_before);
        let mut upload = Upload::new(&services, id, log.path.clone(), logged_before);
        let (shown, watched) = watch::channel(None);
        let mut driver = Driver::new(&services, &assignment, journal, log, cancel, shown);
        let tickets = driver.tickets.clone();

        let keep_server_informed = async {
            tokio::time::sleep(QUIET_TIME).await;
            let renew = async {
                if let Some(tickets) = &tickets {
                    tickets.keep_fresh().await;
                }
            };
            tokio::join!(upload.follow(), forward(watched, progress), renew);
            pending().await
        };
        let work = async {
            match driver.drive().await {
                Ending::Succeeded => match driver.hand_on().await {
                    Ok(parcel) => (Ending::Succeeded, parcel),
                    Err(ending) => (ending, None),
                },
                ending => (ending, None),
            }
        };
        let (ending, parcel) = tokio::select! {
            biased;
            ended = work => ended,
            never = keep_server_informed => never,
        };

        let may_ride = !matches!(ending, Ending::Asleep { .. });
        if driver.journal.may_have_log || !may_ride || driver.unwritten.len() > MAX_LOG_TAIL {
            driver.write_log();
        }
        let logged = if driver.journal.may_have_log {
            if let Err(error) = driver.log.seal() {
                tracing::warn!("the end of the log of attempt {id} is lost: {error}");
            }
            upload.finish(may_ride).await
        } else {
            let bytes = logged_before + driver.unwritten.len() as u64;
            Logged { bytes, tail: driver.unwritten, is_owed: false }
        };
        if !assignment.artifacts.is_empty() {
            area.artifacts.release(id).await;
        }
        if tickets.is_some() {
            services.tickets.remove(id).await;
        }
        drop(lease);
        let report = Report {
            outputs: driver.memory.outputs,
            command: driver.memory.command,
            directory: assignment.context.workspace.clone(),
            log_bytes: logged.bytes,
            log_tail: logged.tail,
            owes_log: logged.is_owed,
            parcel,
            ..Report::new(id, ending)
        };
        (report, driver.journal)
    }
}

async fn forward(
    mut watched: watch::Receiver<Option<Progress>>,
    to: mpsc::UnboundedSender<Progress>,
) {
    while watched.changed().await.is_ok() {
        if let Some(progress) = watched.borrow_and_update().clone() {
            _ = to.send(progress);
        }
        tokio::time::sleep(QUIET_TIME).await;
    }
}

/// Lets an attempt that the server does not know run to its end, then deletes its files.
pub fn abandon(services: Arc<Services>, journal: Journal) -> impl Future<Output = ()> {
    let ended = see_out(services, journal, pending(), "leaving it to finish");
    async move { ended.await.remove() }
}

/// Ends the processes of a recovered attempt that the server gave up and could not send again.
/// Without its settings, its job type cannot be asked to stop anything elsewhere.
pub fn discard(
    services: Arc<Services>,
    journal: Journal,
) -> impl Future<Output = (Report, Journal)> {
    let report = Report::new(journal.id, Ending::Cancelled);
    let ended = see_out(services, journal, std::future::ready(()), "stopping it");
    async move { (report, ended.await) }
}

fn see_out(
    services: Arc<Services>,
    journal: Journal,
    stop: impl Future<Output = ()> + Clone,
    intent: &'static str,
) -> impl Future<Output = Journal> {
    let lease: Vec<_> = services.areas.all().map(|it| it.workspaces.lease(journal.id)).collect();
    async move {
        let tag = journal.id.tag();
        for entry in journal.entries.iter().filter(|entry| !entry.before_reboot) {
            if let Ok(Some(Record { claim, exit: None })) = Record::read(&entry.path)
                && let Some(supervisor) = claim.supervisor
            {
                tracing::warn!("the server has no use for attempt {tag}; {intent}");
                services
                    .supervisors
                    .adopt(&supervisor, &entry.path, &tag, stop.clone(), drop)
                    .await;
            }
        }
        for area in services.areas.all() {
            area.artifacts.release(journal.id).await;
        }
        services.tickets.remove(journal.id).await;
        drop(lease);
        journal
    }
}

/// A failure that another attempt would only repeat. `reason` holds no secret.
pub fn fatal(reason: impl Into<String>) -> Ending {
    failure(reason, false)
}

fn failure(reason: impl Into<String>, retryable: bool) -> Ending {
    Ending::Failed { reason: capped(reason.into()), retryable, exit_code: None }
}

/// Text for people. It is masked before it is cut, as half a secret would not be recognised.
pub fn message(masker: &Masker, text: &str) -> String {
    capped(masker.text(text))
}

fn capped(text: String) -> String {
    const MORE: &str = " ...";
    let mut text = if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text };
    if text.len() > MAX_MESSAGE {
        text.truncate(text.floor_char_boundary(MAX_MESSAGE - MORE.len()));
        text += MORE;
    }
    text
}
