//! The access check. It is the only maker of a [`Scope`], which the store and the scheduler demand
//! before they touch a team's rows.

mod agents;
pub mod login;
pub mod oidc;
pub mod password;
mod reach;
mod throttle;
pub mod webhook;

use std::fmt::Display;
use std::ops::Deref;
use std::sync::Arc;

pub use agents::{AgentCaller, Joiner, Renewal};
use axum::extract::{FromRequestParts, MatchedPath, RawPathParams};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use jiff::Timestamp;
use millrace_flow::context::Secret;
use millrace_protocol::api::{self, Role};
use millrace_protocol::random_hex;
use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::audit::{Event, INSTALLATION, Origin, Whence};
use crate::error::{Error, Result};
use crate::keys::Keys;
use crate::records::{AgentId, PoolKey, TokenRecord};

/// What a JWT says. A token of one kind is useless where another is wanted.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Claims {
    /// All but `jti` is for the holder to read: the token's row is what counts.
    Access {
        jti: String,
        sub: String,
        team: Option<String>,
        role: Role,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        exp: Option<i64>,
    },
    Join {
        jti: String,
        pool: PoolKey,
        exp: i64,
    },
    Agent {
        sub: AgentId,
        exp: i64,
    },
}

pub fn bearer(parts: &Parts) -> Result<&str> {
    let value = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let bearer = value
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let missing = || Error::unauthorized("send a token as `Authorization: Bearer TOKEN`");
    bearer.map(|(_, token)| token.trim()).ok_or_else(missing)
}

impl Claims {
    /// Whose token it is goes on record first, so that its team hears if it is refused.
    pub fn of(parts: &Parts, keys: &Keys) -> Result<Self> {
        let (token, Whence(origin)) = (bearer(parts)?, Whence::of(parts));
        let foreign = "the token was not issued by this server, or its key has been retired";
        let claims: Self = keys.verify(token).ok_or_else(|| Error::unauthorized(foreign))?;
        let (expiry, advice) = match &claims {
            Self::Access { sub, team, exp, .. } => {
                origin.presume(team.as_deref().unwrap_or(INSTALLATION), sub);
                (*exp, "log in again or make a new one")
            }
            Self::Join { pool, exp, .. } => {
                origin.presume(&pool.team, &format!("the join token of {}", pool.name));
                (Some(*exp), "`millrace pool join-token` makes a new one")
            }
            Self::Agent { exp, .. } => (Some(*exp), "renew it"),
        };
        match expiry.is_some_and(|expiry| expiry < Timestamp::now().as_second()) {
            true => Err(Error::unauthorized(format!("the token has expired; {advice}"))),
            false => Ok(claims),
        }
    }
}

impl TokenRecord {
    pub fn new(
        keys: &Keys,
        team: Option<&str>,
        name: &str,
        role: Role,
        expires_at: Option<Timestamp>,
    ) -> Self {
        let token = api::Token {
            id: random_hex(12),
            name: name.to_owned(),
            role,
            created_at: crate::writer::now(),
            expires_at,
            projects: None,
            created_by: None,
        };
        Self {
            token,
            team: team.map(str::to_owned),
            key: keys.id(),
            login_of: None,
            is_unaudited: false,
        }
    }

    pub fn issue(&self, keys: &Keys) -> api::IssuedToken {
        api::IssuedToken { about: self.token.clone(), token: self.sign(keys) }
    }

    pub fn sign(&self, keys: &Keys) -> Secret {
        keys.sign(&Claims::Access {
            jti: self.token.id.clone(),
            sub: self.token.name.clone(),
            team: self.team.clone(),
            role: self.token.role,
            exp: self.token.expires_at.map(Timestamp::as_second),
        })
    }
}

/// The holder of an access token that has not been revoked.
pub struct Caller(pub TokenRecord);

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let Claims::Access { jti, .. } = Claims::of(parts, &app.keys)? else {
            return Err(Error::unauthorized(
                "this token is for agents; use a member's or a team's token",
            ));
        };
        let record = app.store.token(&jti).await?;
        let record = record.ok_or_else(|| Error::unauthorized("the token was revoked"))?;
        let (team, Whence(origin)) = (record.team.as_deref(), Whence::of(parts));
        origin.identify(team.unwrap_or(INSTALLATION), &record.token.name);
        if record.is_unaudited {
            let target = format!("{jti}, made on a server's host at {}", record.token.created_at);
            let event = Event::new(INSTALLATION, "operator", "admin_token.replace", target);
            let audited = TokenRecord { is_unaudited: false, ..record.clone() };
            app.record(event.caused_by(&origin), move |batch| batch.update_token(&audited)).await?;
        }
        Ok(Self(record))
    }
}

/// Proof that the caller may act in a team.
#[derive(Debug, Clone)]
pub struct Scope {
    team: Arc<str>,
    actor: Arc<str>,
    role: Role,
    projects: Option<Arc<[String]>>,
    origin: Option<Arc<Origin>>,
}

impl Scope {
    fn new(team: &str, actor: &str, role: Role, origin: Option<Arc<Origin>>) -> Self {
        Self { team: team.into(), actor: actor.into(), role, projects: None, origin }
    }

    /// For one who has shown the code of this invitation.
    pub fn of_invited(
        team: &str,
        name: &str,
        invitation: &api::Invitation,
        origin: Arc<Origin>,
    ) -> Self {
        Self::new(team, name, invitation.role, Some(origin))
    }

    /// For a scheduler that has no store, and no team but this.
    pub fn for_rehearsal(team: &str) -> Self {
        Self::new(team, "rehearsal", Role::Admin, None)
    }

    #[cfg(test)]
    pub fn for_test(team: &str) -> Self {
        Self::new(team, "tester", Role::Admin, None)
    }

    #[cfg(test)]
    pub fn for_test_of(team: &str, projects: &[&str]) -> Self {
        let projects = Some(projects.iter().map(|it| it.to_string()).collect());
        Self { projects, ..Self::for_test(team) }
    }

    pub fn team(&self) -> &str {
        &self.team
    }

    pub fn actor(&self) -> &str {
        &self.actor
    }

    pub fn has(&self, role: Role) -> bool {
        self.role >= role
    }

    pub fn require(&self, role: Role) -> Result<()> {
        let detail = || {
            format!("this needs the role {role} or above, and `{}` has {}", self.actor, self.role)
        };
        if self.has(role) { Ok(()) } else { Err(Error::new(StatusCode::FORBIDDEN, detail())) }
    }

    pub fn did(&self, action: &str, target: impl Display) -> Event {
        Event { origin: self.origin.clone(), ..Event::new(&self.team, &self.actor, action, target) }
    }

    /// Only for better words than a refused request is recorded with anyway.
    pub fn was_refused(&self, action: &str, target: impl Display, refusal: &Error) -> Event {
        self.did(action, target).refused_because(refusal)
    }
}

/// A member of the team in the path, with at least the role at this position of [`Role::ALL`].
pub struct Member<const ROLE: usize>(Scope);

pub type AsViewer = Member<{ Role::Viewer as usize }>;
pub type AsOperator = Member<{ Role::Operator as usize }>;
pub type AsDeveloper = Member<{ Role::Developer as usize }>;
pub type AsAdmin = Member<{ Role::Admin as usize }>;

impl<const ROLE: usize> Deref for Member<ROLE> {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.0
    }
}

impl<const ROLE: usize> FromRequestParts<Arc<App>> for Member<ROLE> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let Caller(token) = Caller::from_request_parts(parts, app).await?;
        let params = RawPathParams::from_request_parts(parts, app).await;
        let params = params.map_err(|rejection| Error::bad_request(rejection.body_text()))?;
        let param = |wanted| params.iter().find_map(|(name, it)| (name == wanted).then_some(it));
        let (team, Whence(origin)) = (param("team").unwrap_or_default(), Whence::of(parts));
        let is_visible = match &token.team {
            Some(own) => own == team,
            None => app.store.team(team).await?.is_some(),
        };
        if !is_visible {
            let shown: String = team.chars().take(128).collect();
            return Err(origin.deny(Error::not_found("team", shown)));
        }
        let api::Token { name, role, projects, .. } = token.token;
        if token.team.is_none() {
            origin.identify(team, &name);
        }
        let projects = projects.map(Arc::from);
        let scope = Scope { projects, ..Scope::new(team, &name, role, Some(origin.clone())) };
        let route = parts.extensions.get().map_or("", MatchedPath::as_str);
        let in_reach = scope.check_route((&parts.method, route), param("project"));
        in_reach.map_err(|refusal| origin.deny(refusal))?;
        scope.require(Role::ALL[ROLE])?;
        if token.team.is_some() {
            app.check_request_rate(&scope).await?;
        }
        Ok(Self(scope))
    }
}

/// Whoever runs the installation, as distinct from a team's `operator` role.
pub struct Operator(Scope);

impl Operator {
    pub fn in_team(&self, team: &str) -> Scope {
        Scope { team: team.into(), ..self.0.clone() }
    }
}

impl FromRequestParts<Arc<App>> for Operator {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let Caller(token) = Caller::from_request_parts(parts, app).await?;
        if token.team.is_some() {
            let detail =
                "this needs the operator's token, which is in the server's admin-token file";
            return Err(Error::new(StatusCode::FORBIDDEN, detail));
        }
        let origin = Some(Whence::of(parts).0);
        Ok(Self(Scope::new(INSTALLATION, &token.token.name, Role::Admin, origin)))
    }
}
