//! Reads of teams, their members and tokens, and what they did.

use millrace_protocol::api;
use sqlx::Row;

use super::statement::sql;
use super::{Store, Window, record};
use crate::auth::{Operator, Scope};
use crate::records::{TokenRecord, UserRecord};

impl Store {
    pub async fn teams(
        &self,
        _: &Operator,
        window: Window<String>,
    ) -> sqlx::Result<Vec<api::Team>> {
        let text = "SELECT record FROM teams WHERE name > $1 ORDER BY name LIMIT $2";
        self.all(sql!(text, &window.after.unwrap_or_default(), window.limit)).await
    }

    /// For the access check, which has no scope yet; so are `token` and `user`.
    pub async fn team(&self, name: &str) -> sqlx::Result<Option<api::Team>> {
        self.first(sql!("SELECT record FROM teams WHERE name = $1", name)).await
    }

    pub async fn token(&self, id: &str) -> sqlx::Result<Option<TokenRecord>> {
        let read = self.first(sql!("SELECT record FROM tokens WHERE id = $1", id));
        // Only a leader hears of every revocation.
        let leads = self.lead.borrow().is_some() && self.is_lease_fresh();
        if leads { self.tokens.get(id, read).await } else { read.await }
    }

    pub async fn operator_token(&self) -> sqlx::Result<Option<TokenRecord>> {
        self.first(sql!("SELECT record FROM tokens WHERE team = ''")).await
    }

    pub async fn user(&self, team: &str, name: &str) -> sqlx::Result<Option<UserRecord>> {
        self.first(sql!("SELECT record FROM users WHERE team = $1 AND name = $2", team, name)).await
    }

    /// The user of this name and their team, unless several teams have one.
    pub async fn only_user_called(&self, name: &str) -> sqlx::Result<Option<(String, UserRecord)>> {
        let text = "SELECT team, record FROM users WHERE name = $1 LIMIT 2";
        match &self.rows(sql!(text, name)).await?[..] {
            [row] => Ok(Some((row.try_get(0)?, record(row, 1)?))),
            _ => Ok(None),
        }
    }

    pub async fn users(
        &self,
        scope: &Scope,
        window: Window<String>,
    ) -> sqlx::Result<Vec<UserRecord>> {
        let text = "SELECT record FROM users WHERE team = $1 AND name > $2 ORDER BY name LIMIT $3";
        self.all(sql!(text, scope.team(), &window.after.unwrap_or_default(), window.limit)).await
    }

    /// Those that were made as tokens, not by logging in.
    pub async fn tokens(
        &self,
        scope: &Scope,
        window: Window<String>,
    ) -> sqlx::Result<Vec<TokenRecord>> {
        let text = "SELECT record FROM tokens WHERE team = $1 AND login_of IS NULL AND id > $2 \
                    ORDER BY id LIMIT $3";
        self.all(sql!(text, scope.team(), &window.after.unwrap_or_default(), window.limit)).await
    }
}
