//! A team's members, pools, settings, projects and schedules.

use std::path::Path;
use std::time::Duration;

use millrace_flow::context::Secret;
use reqwest::Method;

use super::{Call, Client, Result};
use crate::api::{
    Connection, Deployed, Flow, IssuedToken, JoinToken, Login, MissedTicks, NewConnection, NewPool,
    NewToken, NewUser, NewValue, Pool, ProjectDetail, Schedule, SecretName, Team, TeamChange,
    Token, User, Variable,
};

#[derive(Debug, Clone)]
pub struct TeamClient {
    pub(super) client: Client,
    pub(super) name: String,
}

impl TeamClient {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same client, but it waits this long for a server that has gone away.
    pub fn with_patience(&self, patience: Duration) -> Self {
        Client { patience, ..self.client.clone() }.team(&self.name)
    }

    pub(super) fn call(&self, method: Method, path: &[&str]) -> Call<'_> {
        self.client.call(method, &[&["teams", self.name.as_str()], path].concat())
    }

    pub(super) fn get(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::GET, path)
    }

    async fn delete(&self, path: &[&str]) -> Result<()> {
        self.call(Method::DELETE, path).done().await
    }

    pub async fn settings(&self) -> Result<Team> {
        self.get(&[]).json().await
    }

    pub async fn change(&self, change: &TeamChange) -> Result<Team> {
        self.call(Method::PATCH, &[]).body(change).json().await
    }

    pub async fn users(&self) -> Result<Vec<User>> {
        self.get(&["users"]).all().await
    }

    pub async fn create_user(&self, user: &NewUser) -> Result<User> {
        self.call(Method::POST, &["users"]).body(user).json().await
    }

    pub async fn delete_user(&self, name: &str) -> Result<()> {
        self.delete(&["users", name]).await
    }

    pub async fn login(&self, login: &Login) -> Result<IssuedToken> {
        self.call(Method::POST, &["login"]).body(login).json().await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.get(&["tokens"]).all().await
    }

    pub async fn create_token(&self, token: &NewToken) -> Result<IssuedToken> {
        self.call(Method::POST, &["tokens"]).body(token).json().await
    }

    pub async fn revoke_token(&self, id: &str) -> Result<()> {
        self.delete(&["tokens", id]).await
    }

    pub async fn pools(&self) -> Result<Vec<Pool>> {
        self.get(&["pools"]).all().await
    }

    pub async fn pool(&self, name: &str) -> Result<Pool> {
        self.get(&["pools", name]).json().await
    }

    pub async fn create_pool(&self, pool: &NewPool) -> Result<JoinToken> {
        self.call(Method::POST, &["pools"]).body(pool).json().await
    }

    pub async fn delete_pool(&self, name: &str) -> Result<()> {
        self.delete(&["pools", name]).await
    }

    pub async fn replace_join_token(
        &self,
        pool: &str,
        new: &crate::api::NewJoinToken,
    ) -> Result<JoinToken> {
        self.call(Method::POST, &["pools", pool, "join-token"]).body(new).json().await
    }

    pub async fn grant_pool(&self, pool: &str, team: &str) -> Result<()> {
        self.call(Method::PUT, &["pools", pool, "grants", team]).done().await
    }

    pub async fn revoke_pool(&self, pool: &str, team: &str) -> Result<()> {
        self.delete(&["pools", pool, "grants", team]).await
    }

    pub async fn remove_agent(&self, pool: &str, id: &str) -> Result<()> {
        self.delete(&["pools", pool, "agents", id]).await
    }

    pub async fn secrets(&self) -> Result<Vec<SecretName>> {
        self.get(&["secrets"]).all().await
    }

    pub async fn set_secret(&self, name: &str, value: Secret) -> Result<()> {
        self.call(Method::PUT, &["secrets", name]).body(&NewValue { value }).done().await
    }

    pub async fn delete_secret(&self, name: &str) -> Result<()> {
        self.delete(&["secrets", name]).await
    }

    pub async fn vars(&self) -> Result<Vec<Variable>> {
        self.get(&["vars"]).all().await
    }

    pub async fn set_var(&self, name: &str, value: &str) -> Result<()> {
        let body = NewValue { value: value.to_owned().into() };
        self.call(Method::PUT, &["vars", name]).body(&body).done().await
    }

    pub async fn delete_var(&self, name: &str) -> Result<()> {
        self.delete(&["vars", name]).await
    }

    pub async fn connections(&self) -> Result<Vec<Connection>> {
        self.get(&["connections"]).all().await
    }

    pub async fn set_connection(&self, name: &str, connection: &NewConnection) -> Result<()> {
        self.call(Method::PUT, &["connections", name]).body(connection).done().await
    }

    pub async fn delete_connection(&self, name: &str) -> Result<()> {
        self.delete(&["connections", name]).await
    }

    pub async fn projects(&self) -> Result<Vec<ProjectDetail>> {
        self.get(&["projects"]).all().await
    }

    pub async fn project_with_id(&self, id: i64) -> Result<Option<ProjectDetail>> {
        Ok(self.get(&["projects"]).query("id", Some(id)).all().await?.pop())
    }

    /// One that has this name in upper or lower case.
    pub async fn project_like(&self, name: &str) -> Result<Option<ProjectDetail>> {
        Ok(self.get(&["projects"]).query("name", Some(name)).all().await?.pop())
    }

    pub async fn project(&self, name: &str) -> Result<ProjectDetail> {
        self.get(&["projects", name]).json().await
    }

    /// Streams the zip from disk.
    pub async fn deploy(&self, project: &str, zip: &Path, paused: bool) -> Result<Deployed> {
        let call =
            self.call(Method::PUT, &["projects", project]).query("paused", paused.then_some(true));
        call.upload(zip, "application/zip").await
    }

    /// Its new schedules also run the ticks since their `start`.
    pub async fn deploy_catching_up(&self, project: &str, zip: &Path) -> Result<Deployed> {
        let call = self.call(Method::PUT, &["projects", project]).query("catch_up", Some(true));
        call.upload(zip, "application/zip").await
    }

    /// Makes a version even of unchanged content.
    pub async fn deploy_anew(&self, project: &str, zip: &Path) -> Result<Deployed> {
        let call = self.call(Method::PUT, &["projects", project]).query("new_version", Some(true));
        call.upload(zip, "application/zip").await
    }

    pub async fn delete_project(&self, name: &str) -> Result<()> {
        self.delete(&["projects", name]).await
    }

    pub async fn flow(&self, project: &str, flow: &str) -> Result<Flow> {
        self.get(&["projects", project, "flows", flow]).json().await
    }

    pub async fn schedules(
        &self,
        project: Option<&str>,
        flow: Option<&str>,
    ) -> Result<Vec<Schedule>> {
        self.get(&["schedules"]).query("project", project).query("flow", flow).all().await
    }

    pub async fn pause_schedule(&self, id: i64) -> Result<Schedule> {
        self.call(Method::POST, &["schedules", &id.to_string(), "pause"]).json().await
    }

    pub async fn resume_schedule(&self, id: i64) -> Result<Schedule> {
        self.call(Method::POST, &["schedules", &id.to_string(), "resume"]).json().await
    }

    pub async fn missed_ticks(&self, schedule: i64) -> Result<Vec<MissedTicks>> {
        self.get(&["schedules", &schedule.to_string(), "missed"]).all().await
    }
}
