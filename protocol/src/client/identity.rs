//! Signing in and out, and changing who may.

use reqwest::Method;

use super::{Call, Client, Result, TeamClient};
use crate::api::{
    Acceptance, Group, GroupRole, Invitation, IssuedInvitation, Key, Login, NewInvitation,
    OidcBegin, OidcBegun, OidcFinish, OidcStatus, Page, PasswordChange, Retirement, Role, Session,
    User, UserChange,
};

impl Client {
    /// The name is `team.user`, or a user's name that only one team has.
    pub async fn login(&self, login: &Login) -> Result<Session> {
        self.call(Method::POST, &["login"]).body(login).json().await
    }

    /// Revokes this client's token.
    pub async fn logout(&self) -> Result<()> {
        self.call(Method::POST, &["logout"]).done().await
    }

    pub async fn oidc(&self) -> Result<OidcStatus> {
        self.call(Method::GET, &["oidc"]).json().await
    }

    pub async fn begin_oidc(&self, begin: &OidcBegin) -> Result<OidcBegun> {
        self.call(Method::POST, &["oidc", "begin"]).body(begin).repeatable().json().await
    }

    pub async fn finish_oidc(&self, finish: &OidcFinish) -> Result<Session> {
        self.call(Method::POST, &["oidc", "finish"]).body(finish).json().await
    }

    /// Those to join `team`, or without one, the operator's to found a team.
    pub fn invitations<'a>(&'a self, team: Option<&'a str>) -> Invitations<'a> {
        Invitations { client: self, team }
    }

    pub async fn sign_up(&self, acceptance: &Acceptance) -> Result<Session> {
        self.call(Method::POST, &["signup"]).body(acceptance).json().await
    }

    pub async fn keys(&self) -> Result<Vec<Key>> {
        self.call(Method::GET, &["keys"]).all().await
    }

    pub async fn use_key(&self, id: &str) -> Result<Vec<Key>> {
        let call = self.call(Method::POST, &["keys", id, "use"]).repeatable();
        Ok(call.json::<Page<Key>>().await?.items)
    }

    pub async fn retire_key(&self, id: &str, force: bool) -> Result<Vec<Key>> {
        let call = self.call(Method::POST, &["keys", id, "retire"]).body(&Retirement { force });
        Ok(call.json::<Page<Key>>().await?.items)
    }

    /// A route that each team has, and the installation as well.
    pub(super) fn call_within(
        &self,
        team: Option<&str>,
        method: Method,
        path: &[&str],
    ) -> Call<'_> {
        let team = team.map_or_else(Vec::new, |team| vec!["teams", team]);
        self.call(method, &[&team, path].concat())
    }
}

pub struct Invitations<'a> {
    client: &'a Client,
    team: Option<&'a str>,
}

impl Invitations<'_> {
    pub async fn list(&self) -> Result<Vec<Invitation>> {
        self.client.call_within(self.team, Method::GET, &["invitations"]).all().await
    }

    pub async fn create(&self, new: &NewInvitation) -> Result<IssuedInvitation> {
        self.client.call_within(self.team, Method::POST, &["invitations"]).body(new).json().await
    }

    pub async fn revoke(&self, id: &str) -> Result<()> {
        self.client.call_within(self.team, Method::DELETE, &["invitations", id]).done().await
    }
}

impl TeamClient {
    pub async fn groups(&self) -> Result<Vec<Group>> {
        self.get(&["groups"]).all().await
    }

    pub async fn set_group(&self, name: &str, role: Role) -> Result<()> {
        self.call(Method::PUT, &["groups", name]).body(&GroupRole { role }).done().await
    }

    pub async fn delete_group(&self, name: &str) -> Result<()> {
        self.call(Method::DELETE, &["groups", name]).done().await
    }

    pub async fn change_user(&self, name: &str, change: &UserChange) -> Result<User> {
        self.call(Method::PATCH, &["users", name]).body(change).json().await
    }

    pub async fn change_password(&self, change: &PasswordChange) -> Result<Session> {
        self.call(Method::POST, &["password"]).body(change).json().await
    }
}
