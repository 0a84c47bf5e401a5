//! An attempt's files on their way from and to storage, which may keep it waiting.

use std::fs::File;
use std::future::pending;
use std::path::{Path, PathBuf};
use std::time::Duration;

use millrace_flow::handover::{as_values, literal};
use millrace_flow::render;
use millrace_protocol::agent::{ArtifactRef, Assignment, Ending};
use millrace_protocol::parcel::Parcel;
use tokio::time::{Instant, sleep};

use super::driver::{Driver, Prepared};
use super::{failure, fatal, message};
use crate::account::acting;
use crate::files::blocking;
use crate::locked;
use crate::mask::Masker;
use crate::server::{CallError, persist};
use crate::wait::Backoff;
use crate::workspace::parcels::{self, Claims};

/// How often an attempt that waits looks for the reason, and for how long a reason holds.
const EXPLAIN_EVERY: Duration = Duration::from_secs(1);
const STILL_TRUE_FOR: Duration = Duration::from_secs(30);

impl Driver<'_> {
    /// The job's timeout stands still meanwhile, so that an outage spends none of its retries.
    pub async fn prepare_to_begin(&mut self) -> Result<Prepared, Ending> {
        let began = Instant::now();
        let prepared = tokio::select! {
            biased;
            prepared = self.prepare() => prepared,
            () = self.limits.cancelled() => Err(Ending::Cancelled),
            never = self.explain_waiting() => never,
        };
        self.limits.deadline = self.limits.deadline.and_then(|at| at.checked_add(began.elapsed()));
        prepared
    }

    pub fn download_failed(&self, cause: &str) {
        let note = format!("waiting to download its files: {cause}");
        *locked(&self.services.hindrance) = Some((Instant::now(), note.clone()));
        self.show(Some(note));
    }

    /// Attempts share downloads, and only the one that makes the call hears why it fails.
    async fn explain_waiting<Never>(&self) -> Never {
        loop {
            sleep(EXPLAIN_EVERY).await;
            let hindrance = locked(&self.services.hindrance).clone();
            if let Some((_, note)) = hindrance.filter(|(at, _)| at.elapsed() < STILL_TRUE_FOR) {
                self.show(Some(note));
                return pending().await;
            }
        }
    }

    /// Puts its ancestors' artifacts into the workspace, unless the attempt has begun to use it.
    pub async fn take_over(&self, workspace: &Path) -> Result<(), Ending> {
        let Self { services, assignment, .. } = self;
        if !self.journal.entries.is_empty() {
            return Ok(());
        }
        let (id, mut claims) = (assignment.id, Claims::default());
        for input in &assignment.handover.inputs {
            let failed = |why: String, retryable| {
                failure(
                    format!("it cannot have the artifacts of `{}`: {why}", input.from),
                    retryable,
                )
            };
            let Parcel { digest, bytes, .. } = input.parcel.clone();
            let what = &format!("parcels/{digest}");
            let download = |file: PathBuf| async move {
                let save = || services.server.save(id, what, &file);
                persist(save, |cause| self.download_failed(cause)).await
            };
            let as_artifact = ArtifactRef { name: digest.clone(), version: 0, digest, bytes };
            let copy = match self.area().artifacts.copy(&as_artifact, download).await {
                Ok(copy) => copy.ok_or_else(|| failed("they are corrupt in storage".into(), false)),
                Err(error) => Err(failed(error.to_string(), matches!(error, CallError::Disk(_)))),
            }?;
            let (parcel, workspace) = (input.parcel.clone(), workspace.to_owned());
            let account = self.permit.account().cloned();
            let unpack = move || {
                let source = File::open(&copy)?;
                acting(account.as_deref(), || parcels::unpack(source, &parcel, &workspace))
            };
            let files = blocking(unpack).await;
            claims.add(input, files.map_err(|error| failed(error.to_string(), true))?);
        }
        claims.conflict().map_or(Ok(()), |conflict| Err(fatal(conflict)))
    }

    /// Stores the `artifacts` of a job that has succeeded. It has not, until they are stored.
    pub async fn hand_on(&self) -> Result<Option<Parcel>, Ending> {
        if self.assignment.handover.collect.is_empty() {
            return Ok(None);
        }
        tokio::select! {
            biased;
            stored = self.store() => stored.map(Some).map_err(|why| {
                let secrets = self.assignment.context.secrets.values();
                let masker = Masker::new(secrets.map(|secret| secret.expose()));
                fatal(message(&masker, &format!("it ran, but its artifacts were not stored: {why}")))
            }),
            () = self.limits.cancelled() => Err(Ending::Cancelled),
        }
    }

    async fn store(&self) -> Result<Parcel, String> {
        let Self { services, assignment, .. } = self;
        let workspace = assignment.context.workspace.clone().ok_or("its type has no workspace")?;
        let patterns = patterns(assignment)?;
        self.show(Some("storing its artifacts".into()));
        let draft = self.area().artifacts.draft().map_err(|error| error.to_string())?;
        let to = File::create(&draft).map_err(|error| error.to_string())?;
        let account = self.permit.account().cloned();
        let pack = move || {
            acting(account.as_deref(), || Ok(parcels::pack(workspace.as_ref(), &patterns, to)))
        };
        let parcel = blocking(pack).await.map_err(|error| error.to_string())??;
        let mut backoff = Backoff::SLOW;
        let waiting =
            |cause: &str| self.show(Some(format!("waiting to store its artifacts: {cause}")));
        loop {
            // Asking first saves sending gigabytes only to have them refused.
            let asked = persist(|| services.server.check_storage(assignment.id), waiting).await;
            asked.map_err(|error| error.to_string())?;
            match services.server.put_parcel(assignment.id, &parcel, &draft).await {
                Ok(()) => return Ok(parcel),
                Err(CallError::Away(cause)) => waiting(&cause),
                Err(error) => return Err(error.to_string()),
            }
            backoff.wait().await;
        }
    }
}

/// Rendered, with each value standing only for itself.
fn patterns(assignment: &Assignment) -> Result<Vec<String>, String> {
    let Assignment { dialect, handover, checked_params, context, .. } = assignment;
    let values = as_values(&handover.collect);
    let rendered = render::render(*dialect, &values, &Default::default(), checked_params, context)
        .map_err(|error| error.0)?;
    if rendered.marks.iter().any(|mark| mark.secret) {
        return Err("a pattern may not use a secret, as the names of files are shown".into());
    }
    let pattern = |(key, value): (&String, &serde_json::Value)| {
        let Some(text) = value.as_str() else { return literal(&value.to_string()) };
        let own = rendered.marks.iter().filter(|mark| mark.pointer.get(1..) == Some(key));
        let (mut pattern, mut done) = (String::new(), 0);
        for mark in own {
            pattern += &text[done..mark.range.start];
            pattern += &literal(&text[mark.range.clone()]);
            done = mark.range.end;
        }
        pattern + &text[done..]
    };
    Ok(rendered.with.iter().map(pattern).collect())
}
