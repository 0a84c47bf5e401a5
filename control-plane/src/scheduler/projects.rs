//! The deployed version of each project.

use std::collections::BTreeMap;
use std::sync::Arc;

use millrace_flow::graph::Graph;
use millrace_flow::links::{FlowId, LinkKind};
use millrace_flow::names::suggestion;

use super::Scheduler;
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{ProjectRecord, VersionRecord};

#[derive(Debug)]
pub struct Project {
    pub record: VersionRecord,
    pub flows: BTreeMap<String, Arc<Graph>>,
}

impl Project {
    /// Each flow that one of its own starts on or waits for, with that one.
    fn dependencies(&self) -> impl Iterator<Item = (FlowId, FlowId)> {
        self.flows.iter().flat_map(|(name, graph)| {
            let own = FlowId::new(&self.record.team, &self.record.project.name, name);
            let upstream = graph.links().iter().filter(|(_, kind)| *kind != LinkKind::Calls);
            upstream.map(move |(other, _)| (other.seen_from(&own), own.clone()))
        })
    }

    pub fn flow(&self, name: &str) -> Result<&Arc<Graph>> {
        self.flows.get(name).ok_or_else(|| {
            Error::not_found("flow", name)
                .with(suggestion(name, self.flows.keys().map(String::as_str)))
        })
    }
}

/// A new version, parsed and serialised away from the writer.
#[derive(Debug)]
pub struct Deployment {
    pub project: Arc<Project>,
    /// Its flows as JSON, in the order of their names.
    pub definitions: Vec<String>,
}

impl Scheduler {
    pub(super) fn keep_project(&mut self, project: Arc<Project>) {
        let VersionRecord { team, project: about, .. } = &project.record;
        self.forget_project(team, &about.name);
        for (upstream, dependant) in project.dependencies() {
            self.dependants.entry(upstream).or_default().insert(dependant);
        }
        self.team_mut(team).projects.insert(about.name.clone(), project.clone());
        project
            .flows
            .keys()
            .for_each(|flow| self.expect_runs(&FlowId::new(team, &about.name, flow)));
        project
            .flows
            .keys()
            .for_each(|flow| self.ask_again_about(&FlowId::new(team, &about.name, flow)));
    }

    fn forget_project(&mut self, team: &str, name: &str) {
        self.stir_news(team);
        let Some(project) = self.team_mut(team).projects.remove(name) else { return };
        for (upstream, dependant) in project.dependencies() {
            self.dependants.get_mut(&upstream).map(|dependants| dependants.remove(&dependant));
        }
        project.flows.keys().for_each(|flow| self.ask_again_about(&FlowId::new(team, name, flow)));
    }

    pub(super) fn deployed_flow(&self, id: &FlowId) -> Option<(&Arc<Project>, &Arc<Graph>)> {
        let project = self.teams.get(&id.team)?.projects.get(&id.project)?;
        Some((project, project.flows.get(&id.flow)?))
    }

    /// A deployed flow that `team` may depend on.
    pub(super) fn visible_flow(
        &self,
        id: &FlowId,
        team: &str,
    ) -> Option<(&Arc<Project>, &Arc<Graph>)> {
        self.deployed_flow(id).filter(|(_, graph)| graph.flow().is_visible(&id.team, team))
    }

    pub fn project(&self, scope: &Scope, name: &str) -> Result<&Arc<Project>> {
        let projects = &self.teams[scope.team()].projects;
        projects.get(name).filter(|_| scope.reaches(name)).ok_or_else(|| {
            Error::not_found("project", name).with(suggestion(
                name,
                projects.keys().map(String::as_str).filter(|it| scope.reaches(it)),
            ))
        })
    }

    /// Those within its reach, by name.
    pub fn projects(&self, scope: &Scope) -> Vec<Arc<Project>> {
        let projects = self.teams[scope.team()].projects.iter();
        projects.filter(|(name, _)| scope.reaches(name)).map(|(_, it)| it.clone()).collect()
    }

    /// Returns the deployed version, and whether it is new: unchanged content keeps its version.
    pub fn deploy(
        &mut self,
        scope: &Scope,
        deployment: &Deployment,
        paused: bool,
    ) -> (Arc<Project>, bool) {
        let new = &deployment.project.record;
        let current = self.teams[scope.team()].projects.get(&new.project.name);
        let unchanged = current.filter(|current| {
            current.record.project.digest == new.project.digest
                && current.flows.values().all(|graph| !graph.flow().is_edited)
        });
        match unchanged.cloned() {
            Some(project) => (self.put_in_force(scope, project, paused), false),
            None => (self.deploy_anew(scope, deployment, paused), true),
        }
    }

    /// Makes a version, whatever its content.
    pub fn deploy_anew(&mut self, scope: &Scope, new: &Deployment, paused: bool) -> Arc<Project> {
        self.add_version(new);
        self.put_in_force(scope, new.project.clone(), paused)
    }

    fn put_in_force(&mut self, scope: &Scope, project: Arc<Project>, paused: bool) -> Arc<Project> {
        let about = &project.record.project;
        self.replace_schedules(scope.team(), &about.name, &project.flows, paused);
        for flow in project.flows.keys() {
            self.admit_queued(FlowId::new(scope.team(), &about.name, flow));
        }
        self.audit(
            scope.did("project.deploy", format!("{} version {}", about.name, about.version)),
        );
        project
    }

    /// An empty one, for a deploy that follows.
    pub fn add_project(&mut self, scope: &Scope, name: &str) {
        let record = ProjectRecord::new(self.now, scope.actor());
        self.batch().add_project(scope.team(), name, &record);
    }

    /// Enough by itself for one that differs from the deployed version only in what its jobs are given.
    pub fn add_version(&mut self, Deployment { project, definitions }: &Deployment) {
        self.batch().add_version(&project.record, definitions);
        self.keep_project(project.clone());
    }

    /// Live runs carry on with the version that they began with.
    pub fn remove_project(&mut self, scope: &Scope, name: &str) -> Result<()> {
        self.forget_project(scope.team(), name);
        self.replace_schedules(scope.team(), name, &BTreeMap::new(), false);
        self.batch().remove_project(scope.team(), name);
        self.audit(scope.did("project.delete", name));
        Ok(())
    }
}
