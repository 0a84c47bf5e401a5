//! A project as a bundle job.

use millrace_protocol::api::ProjectDetail;
use millrace_protocol::client::TeamClient;
use serde_json::{Value, json};

use crate::coordinator::{Coordinator, is_coordinator};
use crate::id::Id;
use crate::refusal::Result;
use crate::submit::{BUNDLE_NAME, PATH, SUBMITTER};
use crate::wire::date;
use crate::workflow::Status;

pub struct Bundle<'a> {
    pub project: ProjectDetail,
    pub coordinators: Vec<(Coordinator<'a>, Status)>,
    pub status: Status,
}

pub fn is_bundle(project: &ProjectDetail) -> bool {
    project.version > 0 && project.labels.contains_key(BUNDLE_NAME)
}

impl<'a> Bundle<'a> {
    pub async fn get(team: &'a TeamClient, id: i64) -> Result<Self> {
        let project = team.project_with_id(id).await?.filter(is_bundle);
        Self::of(team, project.ok_or_else(|| Id::Bundle(id).unknown())?).await
    }

    pub async fn of(team: &'a TeamClient, project: ProjectDetail) -> Result<Self> {
        let (mut coordinators, mut statuses) = (Vec::new(), Vec::new());
        for schedule in team.schedules(Some(&project.name), None).await? {
            if is_coordinator(&schedule) {
                let coordinator = Coordinator::of(team, schedule).await?;
                let status = coordinator.status().await?;
                coordinators.push((coordinator, status));
                statuses.push(status);
            }
        }
        let is_stopped = |it: &(Coordinator<'_>, _)| it.0.schedule.stopped;
        let status = if statuses.iter().any(|it| matches!(it, Status::Prep | Status::Running)) {
            Status::Running
        } else if statuses.contains(&Status::Suspended) {
            Status::Suspended
        } else if coordinators.iter().any(is_stopped) {
            Status::Killed
        } else {
            Status::of_ended(&statuses)
        };
        Ok(Self { project, coordinators, status })
    }

    pub fn info(&self) -> Value {
        let (project, status) = (&self.project, self.status);
        let id = Id::Bundle(project.id).to_string();
        let rows = self.coordinators.iter().map(|(it, status)| it.row(*status, project));
        json!({
            "bundleJobId": id, "bundleJobName": project.labels.get(BUNDLE_NAME), "status": status,
            "bundleJobPath": project.labels.get(PATH), "user": project.labels.get(SUBMITTER),
            "createdTime": date(project.created_at), "startTime": date(project.deployed_at),
            "timeUnit": "MINUTE", "bundleCoordJobs": Value::from_iter(rows),
            "bundleExternalId": null, "timeOut": null, "kickoffTime": null, "endTime": null,
            "pauseTime": null, "group": null, "acl": null, "conf": null, "consoleUrl": null,
            "toString": format!("Bundle id[{id}] status[{status}]"),
        })
    }
}
