//! Submitting a job.
//!
//! The workflows of one path are versions and runs of one project. Each coordinator or bundle is a
//! project of its own. A job exists from a single commit, its run's or its deploy's, so a crash
//! leaves all of it or nothing that fires.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use millrace_formats::oozie::{CALLBACKS, Kind, Submission, USER, flow_name};
use millrace_protocol::api::{NewProject, NewRun, ProjectChange, ProjectDetail};
use millrace_protocol::client::TeamClient;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::bundle::Bundle;
use crate::id::Id;
use crate::refusal::{Result, refuse, unsupported};
use crate::snapshot::{self, Snapshot};
use crate::visit::Visit;

/// Starts the name of each project that is made here.
pub const PREFIX: &str = "oozie-";
/// Labels of those projects. Only a bundle's has the first.
pub const BUNDLE_NAME: &str = "oozie.bundle";
pub const PATH: &str = "oozie.path";
pub const SUBMITTER: &str = "oozie.user";
pub const HAS_OUTPUTS: &str = "oozie.outputs";
const CONTENT: &str = "oozie.content";
const KEY: &str = "oozie.key";
const REQUEST: &str = "oozie.request";
const LONGEST_NOTES: usize = 8000;
/// Each asks for something that would otherwise be dropped in silence.
const NOT_HONOURED: [&str; 2] = ["oozie.jobs.api.generated.xml", "oozie.proxysubmission"];

/// Only the leader serves, so a lock in this process is a lock on the installation.
#[derive(Default)]
pub struct Desk(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Desk {
    fn lock(&self, name: String) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(&name).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(name, Arc::downgrade(&lock));
        lock
    }
}

struct Order<'a> {
    team: &'a TeamClient,
    key: Option<&'a str>,
    kind: Kind,
    path: String,
    submission: Submission,
}

fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

fn project_name(like: &str, ending: &str) -> String {
    let stem = flow_name(like);
    format!("{PREFIX}{}-{ending}", &stem[..stem.floor_char_boundary(80)])
}

pub async fn submit(desk: Arc<Desk>, visit: Visit) -> Result<Response> {
    let action = visit.get("action");
    if let Some(other) = action.filter(|it| !["start", "dryrun"].contains(it)) {
        return Err(unsupported("action", other));
    }
    let order = Order::of(&visit)?;
    let file = order.kind.file_at(&order.path);
    let lock = desk.lock(format!("{} {}", visit.team.name(), Submission::place_of(&file)));
    let _turn = lock.lock().await;
    let id = match (action, order.kind) {
        (Some("dryrun"), _) => order.snapshot().await.map(|_| "OK".to_owned())?,
        (_, Kind::Workflow) => order.run_workflow(&file, action.is_none()).await?.to_string(),
        _ => order.schedule().await?.to_string(),
    };
    Ok((StatusCode::CREATED, Json(json!({ "id": id }))).into_response())
}

impl<'a> Order<'a> {
    fn of(visit: &'a Visit) -> Result<Self> {
        let mut properties = visit.properties.clone();
        if let Some(name) = NOT_HONOURED.iter().find(|it| properties.contains_key(**it)) {
            let advice = "put a workflow.xml in a storage root, and submit its path";
            return Err(refuse("E0302", format!("`{name}` is not supported; {advice}")));
        }
        // A warning would not reach a caller who then waits for ever.
        let is_set = |name: &&str| properties.get(*name).is_some_and(|url| !url.is_empty());
        if let Some(name) = CALLBACKS.into_iter().find(is_set) {
            let text = format!("`{name}` is not supported; leave it out, and ask for the status");
            return Err(refuse("E0302", text));
        }
        properties.insert(USER.into(), visit.user.clone());
        let mut submission = Submission { properties, user: None, is_whole: true };
        let (kind, path) = submission.application().map_err(|why| refuse("E0401", why))?;
        if !path.starts_with('/') && !path.contains(":/") || path.contains("${") {
            let text = format!("`{}` is `{path}`, which is not a whole path", kind.property());
            return Err(refuse("E0504", text));
        }
        submission.properties.insert(kind.property(), path.clone());
        Ok(Self {
            team: &visit.team,
            key: visit.idempotency_key.as_deref(),
            kind,
            path,
            submission,
        })
    }

    async fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = snapshot::take(self.team, &self.submission).await?;
        if let Some(at) = snapshot.survey.kick_off.filter(|at| *at > jiff::Timestamp::now()) {
            let advice = "submit the bundle then, or let its coordinators start then";
            return Err(refuse(
                "E0701",
                format!("a later <kick-off-time>, {at}, is not supported; {advice}"),
            ));
        } else if snapshot.survey.project.flows.is_empty() {
            return Err(refuse("E0701", "the bundle has no coordinator that is enabled"));
        }
        Ok(snapshot)
    }

    /// Makes the project if need be. Its description has the warnings, which clients cannot be sent.
    async fn prepare(
        &self,
        name: &str,
        snapshot: &Snapshot,
        mut labels: BTreeMap<String, String>,
    ) -> Result<ProjectDetail> {
        let warnings = snapshot.survey.project.diagnostics.iter().map(|it| format!("\n{it}"));
        let mut description = format!("Submitted as an Oozie {}.", self.kind.word());
        description.extend(warnings);
        description.truncate(description.floor_char_boundary(LONGEST_NOTES));
        let project = match self.team.project(name).await {
            Err(error) if error.status() == Some(404) => {
                let new = NewProject { name: name.into(), description: description.clone() };
                self.team.create_project(&new).await?
            }
            found => found?,
        };
        labels.insert(PATH.into(), self.path.clone());
        labels.retain(|key, value| project.labels.get(key) != Some(value));
        if labels.is_empty() && project.description == description {
            return Ok(project);
        }
        let labels = labels.into_iter().map(|(key, value)| (key, Some(value))).collect();
        let change = ProjectChange { description: Some(description), labels };
        Ok(self.team.change_project(name, &change).await?)
    }

    async fn run_workflow(&self, file: &str, paused: bool) -> Result<Id> {
        let (snapshot, place) = (self.snapshot().await?, Submission::place_of(file));
        let name =
            project_name(place.rsplit('/').nth(1).unwrap_or_default(), &digest(&place)[..12]);
        self.prepare(&name, &snapshot, BTreeMap::new()).await?;
        self.team.deploy(&name, &snapshot.zip, false).await?;
        // They are the flow's defaults already, but a key is bound to what the request says.
        let given = self.submission.properties.iter();
        let params = given.map(|(name, value)| (name.clone(), json!(value))).collect();
        let run = NewRun { params, paused, ..NewRun::default() };
        let flow = snapshot.survey.project.main_flow.as_deref().unwrap_or_default();
        Ok(Id::Workflow(self.team.start_once(&name, flow, &run, self.key).await?.id))
    }

    /// A repeat gives the earlier job: one with the same key, or without a key a live one with the
    /// same files and properties.
    async fn schedule(&self) -> Result<Id> {
        let mut earlier = self.team.projects().await?;
        earlier.retain(|project| project.version > 0);
        let has = |project: &ProjectDetail, label, value| project.labels.get(label) == Some(value);
        let (key, request) = (self.key.map(digest), digest(&json!(self.submission).to_string()));
        if let Some(project) =
            key.iter().find_map(|key| earlier.iter().find(|it| has(it, KEY, key)))
        {
            if !has(project, REQUEST, &request) {
                return Err(refuse(
                    "E0302",
                    "this Idempotency-Key was used for a different request",
                ));
            }
            return self.id_of(project).await;
        }
        let snapshot = self.snapshot().await?;
        for project in
            earlier.iter().filter(|it| key.is_none() && has(it, CONTENT, &snapshot.digest))
        {
            if Bundle::of(self.team, project.clone()).await?.status.is_live() {
                return self.id_of(project).await;
            }
        }

        let bundle = snapshot.survey.bundle_name.clone();
        let like = bundle.as_ref().or(snapshot.survey.project.main_flow.as_ref());
        let name = project_name(like.map_or("", String::as_str), &millrace_protocol::random_hex(6));
        let labels = [
            (BUNDLE_NAME, bundle),
            (SUBMITTER, self.submission.properties.get(USER).cloned()),
            (HAS_OUTPUTS, snapshot.survey.has_outputs.then(|| "true".into())),
            (CONTENT, Some(snapshot.digest.clone())),
            (REQUEST, Some(request.clone())),
            (KEY, key.clone()),
        ];
        let labels = labels.into_iter().filter_map(|(label, value)| Some((label.into(), value?)));
        let project = self.prepare(&name, &snapshot, labels.collect()).await?;
        match self.team.deploy_catching_up(&name, &snapshot.zip).await {
            Ok(_) => self.id_of(&project).await,
            // After any other failure it may have been deployed, and a repeat will find it.
            Err(error) if matches!(error.status(), Some(400..500)) => {
                _ = self.team.delete_project(&name).await;
                Err(error.into())
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn id_of(&self, project: &ProjectDetail) -> Result<Id> {
        if self.kind == Kind::Bundle {
            return Ok(Id::Bundle(project.id));
        }
        let schedules = self.team.schedules(Some(&project.name), None).await?;
        let first = schedules.first().map(|schedule| Id::Coordinator(schedule.id));
        first.ok_or_else(|| refuse("E0604", format!("project {} has no schedule", project.name)))
    }
}
