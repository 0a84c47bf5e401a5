//! Projects, their flows, and plugins.

use std::collections::BTreeMap;

use jiff::Timestamp;
use millrace_flow::diagnostic::Diagnostic;
use millrace_flow::job_type::Manifest;
use millrace_flow::model::{AfterFailure, FailureEffect, Notify, Properties};
use millrace_flow::trigger::Trigger;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Plugin {
    /// As this team's flows name it: `owner/name` for one that another team shares.
    pub name: String,
    pub version: String,
    pub digest: String,
    pub description: String,
    pub bundled: bool,
    /// No new run may use it.
    pub withdrawn: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PluginDetail {
    pub name: String,
    /// Newest first.
    pub versions: Vec<Plugin>,
    /// Of the version that an unpinned job gets, or else of the newest.
    pub manifest: Manifest,
    pub shared_with: Vec<String>,
    /// This team's deployed flows that use it.
    pub used_by: Vec<PluginUse>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PluginUse {
    pub project: String,
    pub flow: String,
    /// The version that the flow pins, if any.
    pub version: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProject {
    pub name: String,
    #[serde(default)]
    pub description: String,
}

/// What is left out stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectChange {
    pub description: Option<String>,
    /// Null removes a label.
    pub labels: BTreeMap<String, Option<String>>,
}

/// A project, and the version of it that is deployed.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ProjectDetail {
    /// It belongs to the name, as runs and version numbers do, and so outlives a deletion.
    pub id: i64,
    pub name: String,
    pub description: String,
    /// Notes for people and their tools. They have no effect.
    pub labels: BTreeMap<String, String>,
    pub created_by: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    pub changed_by: String,
    #[schema(value_type = String, format = DateTime)]
    pub changed_at: Timestamp,
    /// 0 until something is deployed.
    pub version: i64,
    pub digest: Option<String>,
    pub flows: Vec<String>,
    pub deployed_by: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub deployed_at: Option<Timestamp>,
}

/// One version of a project.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub name: String,
    pub version: i64,
    pub digest: String,
    pub flows: Vec<String>,
    pub deployed_by: String,
    #[schema(value_type = String, format = DateTime)]
    pub deployed_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Deployed {
    #[serde(flatten)]
    pub project: Project,
    /// False when the content was already deployed.
    pub changed: bool,
    /// Warnings.
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Flow {
    pub name: String,
    pub project: String,
    pub version: i64,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub runbook: Option<String>,
    pub pool: Option<String>,
    /// The pool of a run that names none: the flow's, else the team's default.
    pub default_pool: Option<String>,
    /// A parameter that names the pool, as a request's `pool` would.
    pub pool_param: Option<String>,
    pub timezone: String,
    pub max_active_runs: Option<u32>,
    pub after_failure: AfterFailure,
    pub notify_early: bool,
    /// Who is told on each occasion.
    #[schema(value_type = BTreeMap<String, Vec<String>>)]
    pub notify: Notify,
    /// Each parameter's type, default and constraints.
    #[schema(value_type = Object)]
    pub params: serde_json::Value,
    pub jobs: Vec<FlowJob>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FlowJob {
    pub name: String,
    #[serde(rename = "type")]
    pub job_type: String,
    pub needs: Vec<String>,
    /// It runs nothing itself, and ends when its members have.
    pub is_group: bool,
    /// The group that it is in. Its name starts with that of the group and a colon.
    pub member_of: Option<String>,
    /// The flow that a group was made from.
    pub embeds: Option<String>,
    #[schema(value_type = String)]
    pub trigger: Trigger,
    /// As its file has it.
    pub condition: Option<String>,
    /// What its failure means: `fails_run`, `handled` or `allowed`.
    #[schema(value_type = String)]
    pub failure: FailureEffect,
    pub pool: Option<String>,
    /// Shown only to a `developer`.
    pub settings: Option<JobSettings>,
}

/// What a job is given, before any substitution.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobSettings {
    #[schema(value_type = Object)]
    pub with: millrace_flow::Object,
    #[schema(value_type = BTreeMap<String, String>)]
    pub properties: Properties,
    /// What its file gave as `properties`, if those have been replaced since.
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub replaced_properties: Option<Properties>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobProperties {
    #[schema(value_type = BTreeMap<String, String>)]
    pub properties: Properties,
}
