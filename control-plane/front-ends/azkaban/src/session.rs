//! Logging in and out. A session id is an access token.

use axum::http::Method;
use axum::http::header::{COOKIE as COOKIE_HEADER, SET_COOKIE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use cookie::Cookie;
use millrace_protocol::api::{Caller, Login, ON_BEHALF_OF, Role};
use millrace_protocol::client::{self, Client, Https, TeamClient};
use serde_json::json;

use crate::params::Params;
use crate::refusal::{Result, refuse};
use crate::{pages, wire};

pub const COOKIE: &str = "azkaban.browser.session.id";
/// Ends the session id of one who logged in as `team.user`, and looks for that name in a page.
const WITH_TEAM: char = '~';

/// One request by a member of a team.
pub struct Visit {
    pub team: TeamClient,
    pub user: String,
    pub role: Role,
    logged_in_with_team: bool,
    /// Holds a token that was issued for this request alone.
    own_login: Option<Client>,
}

pub fn cookie(head: &Parts, name: &str) -> Option<String> {
    let lines = head.headers.get_all(COOKIE_HEADER).iter().filter_map(|line| line.to_str().ok());
    let found = lines.flat_map(Cookie::split_parse).flatten().find(|it| it.name() == name)?;
    Some(found.value_trimmed().to_owned()).filter(|value| !value.is_empty())
}

/// A `Set-Cookie` value. An empty one removes the cookie.
pub fn set_cookie(name: &str, value: &str) -> String {
    let removal = if value.is_empty() { "; Max-Age=0" } else { "" };
    format!("{name}={value}; Path=/; HttpOnly; SameSite=Strict{removal}")
}

/// Whether a browser may have sent this for another site, or for a link in a mail. Even a GET
/// changes things here, so such a request is not given the use of the cookie.
fn is_foreign(head: &Parts) -> bool {
    if let Some(site) = head.headers.get("sec-fetch-site") {
        return site != "same-origin";
    }
    let Some(source) = head.headers.get("origin").or(head.headers.get("referer")) else {
        return false;
    };
    let source = source.to_str().ok().and_then(|url| url.split('/').nth(2));
    source.is_none() || source != wire::header(head, "host")
}

/// The cookie, and then the parameter: a client that has logged in again may still hold the first.
fn session_ids(head: &Parts, params: &Params) -> Vec<String> {
    let cookie = cookie(head, COOKIE).filter(|_| !is_foreign(head));
    let ids = cookie.into_iter().chain(params.get("session.id").map(|id| id.trim().to_owned()));
    ids.filter(|id| id.bytes().all(|byte| byte.is_ascii_graphic())).collect()
}

fn as_holder(client: &Client, id: &str) -> Client {
    client.with_token(id.trim_end_matches(WITH_TEAM).to_owned().into())
}

async fn new_session_id(client: &Client, params: &Params) -> Result<String> {
    let [name, password] = ["username", "password"].map(|key| params.get(key).map(str::to_owned));
    let (name, password) = name.zip(password).ok_or_else(|| refuse("Incorrect Login."))?;
    match client.login(&Login { name: name.clone(), password: password.into() }).await {
        Ok(session) if session.issued.about.name == name => {
            Ok(session.issued.token.expose().into())
        }
        Ok(session) => Ok(format!("{}{WITH_TEAM}", session.issued.token.expose())),
        Err(error) if matches!(error.status(), Some(400..=422)) => {
            Err(refuse(format!("Incorrect Login. Username/Password not found: {error}.")))
        }
        Err(error) => Err(error.into()),
    }
}

pub async fn log_in(client: &Client, head: &Parts, params: &Params) -> Result<Response> {
    let id = new_session_id(client, params).await?;
    let secure = if is_https(head) { "; Secure" } else { "" };
    let cookie = (!is_foreign(head)).then(|| [(SET_COOKIE, set_cookie(COOKIE, &id) + secure)]);
    Ok((cookie, wire::json(&json!({ "status": "success", "session.id": id }))).into_response())
}

fn is_https(head: &Parts) -> bool {
    head.extensions.get::<Https>().is_some_and(|Https(is_https)| *is_https)
}

/// `None` where the token is no longer, or never was, valid.
fn unless_invalid<T>(answer: client::Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.status() == Some(401) => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

pub async fn log_out(client: &Client, head: &Parts, params: &Params) -> Result<Response> {
    for id in session_ids(head, params) {
        unless_invalid(as_holder(client, &id).logout().await)?;
    }
    let removal = (!is_foreign(head)).then(|| [(SET_COOKIE, set_cookie(COOKIE, ""))]);
    Ok((removal, pages::login(head)).into_response())
}

impl Visit {
    /// `None` if the request has no valid session, and no password in its place.
    pub async fn begin(client: &Client, head: &Parts, params: &Params) -> Result<Option<Self>> {
        let person =
            head.headers.get(ON_BEHALF_OF).map(|it| String::from_utf8_lossy(it.as_bytes()));
        let client = &person.map_or_else(|| client.clone(), |name| client.on_behalf_of(&name));
        for id in session_ids(head, params) {
            if let Some(visit) = Self::of(client, &id).await? {
                return Ok(Some(visit));
            }
        }
        if head.method != Method::POST || !params.has("password") {
            return Ok(None);
        }
        let id = new_session_id(client, params).await?;
        let own_login = Some(as_holder(client, &id));
        Ok(Self::of(client, &id).await?.map(|visit| Self { own_login, ..visit }))
    }

    async fn of(client: &Client, id: &str) -> Result<Option<Self>> {
        let client = as_holder(client, id);
        let Some(Caller { name, team, role, .. }) = unless_invalid(client.me().await)? else {
            return Ok(None);
        };
        let team =
            team.ok_or_else(|| refuse("The operator's token has no team; log in to one."))?;
        Ok(Some(Self {
            team: client.team(&team),
            user: name,
            role,
            logged_in_with_team: id.ends_with(WITH_TEAM),
            own_login: None,
        }))
    }

    pub async fn end(self) {
        if let Some(client) = self.own_login {
            // No one has seen the token, and it expires by itself.
            _ = client.logout().await;
        }
    }

    /// A member's name, with the team's if the caller gave theirs so.
    pub fn as_logged_in(&self, member: &str) -> String {
        match self.logged_in_with_team {
            true => format!("{}.{member}", self.team.name()),
            false => member.to_owned(),
        }
    }

    /// Whether `given` is this member's name, with the team's or without.
    pub fn means(&self, given: &str, member: &str) -> bool {
        given == member || given == format!("{}.{member}", self.team.name())
    }
}
