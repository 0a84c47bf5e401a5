//! Ways into a team besides being added: invitations, and groups of the identity provider.

use millrace_protocol::api;
use sqlx::Row;

use super::statement::{json, sql};
use super::{Batch, Store, Window, record};
use crate::auth::Scope;

impl Batch {
    /// The operator's, which are to found a team, have an empty one.
    pub fn add_invitation(&mut self, team: &str, invitation: &api::Invitation) {
        let text = "INSERT INTO invitations VALUES ($1, $2, $3)";
        self.push(sql!(text, &invitation.id, team, json(invitation)));
    }

    pub fn remove_invitation(&mut self, id: &str) {
        self.push(sql!("DELETE FROM invitations WHERE id = $1", id));
    }

    pub fn put_group(&mut self, team: &str, group: &api::Group) {
        self.push(sql!(
            "INSERT INTO group_roles VALUES ($1, $2, $3) \
             ON CONFLICT (team, name) DO UPDATE SET record = excluded.record",
            team,
            &group.name,
            json(group),
        ));
    }

    pub fn remove_group(&mut self, team: &str, name: &str) {
        self.push(sql!("DELETE FROM group_roles WHERE team = $1 AND name = $2", team, name));
    }
}

impl Store {
    /// With its team. For the access check, which has no scope yet; so is `all_groups`.
    pub async fn invitation(&self, id: &str) -> sqlx::Result<Option<(String, api::Invitation)>> {
        let rows =
            self.rows(sql!("SELECT team, record FROM invitations WHERE id = $1", id)).await?;
        rows.first().map(|row| Ok((row.try_get(0)?, record(row, 1)?))).transpose()
    }

    pub async fn invitations(
        &self,
        scope: &Scope,
        window: Window<String>,
    ) -> sqlx::Result<Vec<api::Invitation>> {
        let text =
            "SELECT record FROM invitations WHERE team = $1 AND id > $2 ORDER BY id LIMIT $3";
        self.all(sql!(text, scope.team(), &window.after.unwrap_or_default(), window.limit)).await
    }

    pub async fn all_groups(&self) -> sqlx::Result<Vec<(String, api::Group)>> {
        let rows = self.rows(sql!("SELECT team, record FROM group_roles")).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, record(row, 1)?))).collect()
    }

    pub async fn groups(&self, scope: &Scope) -> sqlx::Result<Vec<api::Group>> {
        self.all(sql!("SELECT record FROM group_roles WHERE team = $1", scope.team())).await
    }
}
