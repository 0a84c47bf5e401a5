//! Who is looking: the extractors that pages take, and what the layout needs to know.

use std::fmt::Display;

use axum::extract::{FromRequestParts, OriginalUri, RawPathParams};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect};
use millrace_protocol::api::{Caller, Role};
use millrace_protocol::client::{Client, TeamClient};

use crate::failure::{Failure, Result};
use crate::guard::KnownFrame;
use crate::links::{self, Links};
use crate::nav;
use crate::session::{FLASH, Jar};
use crate::show::{self, Markup};

/// Every template that extends `layout.html` has one, as `frame`.
#[derive(Clone)]
pub struct Frame {
    /// Empty on the operator's pages that concern no one team.
    pub team: String,
    pub to: Links,
    pub caller: Caller,
    /// Those that the switcher offers.
    pub teams: Vec<String>,
    /// This server, as the browser reached it.
    pub server: String,
    pub path: String,
    pub query: Vec<(String, String)>,
    csrf_token: String,
    pub flash: Option<String>,
}

impl Frame {
    /// The field that every form which posts must hold.
    pub fn csrf(&self) -> Markup {
        Markup(format!(r#"<input type="hidden" name="csrf" value="{}">"#, self.csrf_token))
    }

    /// The attributes of a form that sends a file. Its proof is in the query, so that the guard
    /// need not read its body.
    pub fn uploads(&self) -> Markup {
        let action = show::text(format_args!("{}?csrf={}", self.path, self.csrf_token));
        Markup(format!(r#"method="post" action="{action}" enctype="multipart/form-data""#))
    }

    /// These only choose what is offered. The API decides what is allowed.
    pub fn can_operate(&self) -> bool {
        self.caller.role >= Role::Operator
    }

    pub fn can_develop(&self) -> bool {
        self.caller.role >= Role::Developer
    }

    pub fn can_administer(&self) -> bool {
        self.caller.role >= Role::Admin
    }

    /// Whoever runs the installation, as distinct from a team's `operator` role.
    pub fn is_operator(&self) -> bool {
        self.caller.team.is_none()
    }

    /// A value of the query, or nothing.
    pub fn asked(&self, name: &str) -> &str {
        self.query.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value.trim())
    }

    /// This page with another value in its query. An empty one removes it, and paging starts again.
    pub fn here_with(&self, name: &str, value: impl Display) -> String {
        let value = value.to_string();
        let others = self.query.iter().filter(|(own, _)| own != name && own != "cursor");
        let others = others.map(|(name, value)| (name.as_str(), value.as_str()));
        links::with(&self.path, &Vec::from_iter(others.chain([(name, value.as_str())])))
    }

    pub(crate) fn nav(&self) -> Vec<(&'static str, Vec<nav::Link>)> {
        nav::groups(self)
    }
}

/// Someone who is signed in, on a page that need not be a team's.
pub struct Person {
    pub api: Client,
    pub frame: Frame,
    jar: Jar,
}

/// Someone who is signed in to the `{team}` of the path. Anyone else is sent to sign in.
pub struct Visit {
    pub api: Client,
    pub team: TeamClient,
    pub frame: Frame,
    jar: Jar,
}

pub(crate) fn server_url(parts: &Parts, jar: &Jar) -> String {
    let host = parts.headers.get("host").and_then(|host| host.to_str().ok());
    format!("{}://{}", if jar.is_https { "https" } else { "http" }, host.unwrap_or("localhost"))
}

pub(crate) fn anonymous(parts: &Parts) -> &Client {
    parts.extensions.get().expect("the server lends every request a client")
}

async fn identify(parts: &Parts, team: Option<&str>) -> Result<Person> {
    let jar = Jar::new(&parts.headers, &parts.extensions);
    let mut sessions = jar.sessions();
    let mut teams = Vec::from_iter(sessions.iter().filter_map(|session| session.team.clone()));
    teams.sort();
    sessions.retain(|it| team.is_none() || it.team.is_none() || it.team.as_deref() == team);
    sessions.sort_by_key(|session| session.team.as_deref() != team);
    for session in sessions {
        let api = anonymous(parts).with_token(session.token.clone());
        let caller = match api.me().await {
            Err(error) if error.status() == Some(401) => continue,
            caller => caller?,
        };
        if caller.team.is_none() {
            teams = api.teams().await?.into_iter().map(|team| team.name).collect();
        }
        let team = team.or(caller.team.as_deref()).unwrap_or_default().to_owned();
        // A nested router sees only the rest of the path.
        let uri = parts.extensions.get::<OriginalUri>().map_or(&parts.uri, |uri| &uri.0);
        let query = uri.query().unwrap_or_default();
        let frame = Frame {
            to: Links::of(&team),
            team,
            caller,
            teams,
            server: server_url(parts, &jar),
            path: uri.path().to_owned(),
            query: serde_urlencoded::from_str(query).unwrap_or_default(),
            csrf_token: session.csrf(),
            flash: jar.get(FLASH).map(str::to_owned),
        };
        if let Some(KnownFrame(known)) = parts.extensions.get() {
            known.get_or_init(|| Frame { flash: None, ..frame.clone() });
        }
        return Ok(Person { api, frame, jar });
    }
    Err(Failure::new(StatusCode::UNAUTHORIZED, "sign in first"))
}

impl<S: Send + Sync> FromRequestParts<S> for Person {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        identify(parts, None).await
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Visit {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let params = RawPathParams::from_request_parts(parts, state).await;
        let params = params.map_err(|rejection| Failure::not_found(rejection.body_text()))?;
        let team = params.iter().find_map(|(name, value)| (name == "team").then_some(value));
        let Person { api, frame, jar } = identify(parts, team).await?;
        Ok(Self { team: api.team(&frame.team), api, frame, jar })
    }
}

impl Visit {
    /// Ends an action: goes to a page, which says `message` once.
    pub fn done(&self, to: &str, message: impl Display) -> Result {
        let message: String = message.to_string().chars().take(300).collect();
        Ok(([self.jar.set(FLASH, &message, 30)], Redirect::to(to)).into_response())
    }
}
