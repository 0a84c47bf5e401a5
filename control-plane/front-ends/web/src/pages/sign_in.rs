//! Signing in with a password, a token or an identity provider, and signing out.

use askama::Template;
use axum::extract::{FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::{Form, Router};
use millrace_flow::context::Secret;
use millrace_protocol::api::{self, Login, OidcBegin, OidcFinish};
use millrace_protocol::client::Client;
use serde::Deserialize;

use super::parts::given;
use crate::failure::{Failure, Result, render, render_refused};
use crate::links::Links;
use crate::session::{Jar, Session, is_token};
use crate::show;
use crate::visit::{Person, anonymous, server_url};

/// The provider's ticket, and the page to go on to.
const PENDING: &str = "millrace_oidc";
const CALLBACK: &str = "/ui/login/oidc/callback";

pub fn routes() -> Router {
    Router::new()
        .route("/ui", get(home))
        .route("/ui/", get(home))
        .route("/ui/login", get(form).post(submit))
        .route("/ui/login/oidc", post(begin_oidc))
        .route(CALLBACK, get(finish_oidc))
        .route("/ui/logout", post(sign_out))
}

/// Someone who may not be signed in.
pub struct Stranger {
    pub api: Client,
    jar: Jar,
    server: String,
}

impl<S: Send + Sync> FromRequestParts<S> for Stranger {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let jar = Jar::new(&parts.headers, &parts.extensions);
        Ok(Self { api: anonymous(parts).clone(), server: server_url(parts, &jar), jar })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    name: String,
    password: Secret,
    token: Option<Secret>,
    team: String,
    next: String,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn {
    fields: Fields,
    has_oidc: bool,
    error: Option<String>,
}

#[derive(Template)]
#[template(path = "leaving.html")]
struct Leaving {
    url: String,
}

fn home_of(team: Option<&str>) -> String {
    team.map_or_else(|| "/ui/teams".into(), |team| Links::of(team).home())
}

impl From<api::Session> for Session {
    fn from(login: api::Session) -> Self {
        Self { team: Some(login.team), token: login.issued.token, is_login: true }
    }
}

impl Stranger {
    /// Signs in, and goes on to `next` if that is a page of ours which the session reaches.
    pub fn enter(&self, session: impl Into<Session>, next: &str) -> Result {
        let session = session.into();
        let home = home_of(session.team.as_deref());
        let rest = next.strip_prefix(&home).filter(|_| is_token(next));
        let is_within = rest.is_some_and(|rest| rest.starts_with(['/', '?']));
        let to = Redirect::to(if is_within { next } else { &home });
        Ok((AppendHeaders([self.jar.keep(&session), self.jar.remove(PENDING)]), to).into_response())
    }

    async fn refuse(&self, fields: Fields, failure: Failure) -> Result {
        let has_oidc = self.api.oidc().await?.enabled;
        render_refused(failure.status, SignIn { fields, has_oidc, error: Some(failure.detail) })
    }

    async fn session(&self, fields: &Fields) -> Result<Session> {
        let Some(token) = fields.token.as_ref().map(|token| token.expose().trim()) else {
            let login =
                Login { name: fields.name.trim().into(), password: fields.password.clone() };
            return Ok(self.api.login(&login).await?.into());
        };
        if !is_token(token) {
            return Err(Failure::invalid("that is not a token; paste all of it, and nothing else"));
        }
        let token = Secret::from(token.to_owned());
        let team = self.api.with_token(token.clone()).me().await?.team;
        Ok(Session { team, token, is_login: false })
    }
}

async fn home(person: Person) -> Redirect {
    Redirect::to(&home_of(person.frame.caller.team.as_deref()))
}

/// A token in the address is for `millrace dev`. Elsewhere, logs of proxies would keep it.
async fn form(stranger: Stranger, Query(mut fields): Query<Fields>) -> Result {
    let host = stranger.server.trim_start_matches("http://").split(':').next();
    if fields.token.is_some() && matches!(host, Some("127.0.0.1" | "localhost")) {
        return submit(stranger, Form(fields)).await;
    }
    fields.token = None;
    render(SignIn { fields, has_oidc: stranger.api.oidc().await?.enabled, error: None })
}

async fn submit(stranger: Stranger, Form(fields): Form<Fields>) -> Result {
    match stranger.session(&fields).await {
        Ok(session) => stranger.enter(session, &fields.next),
        Err(failure) => stranger.refuse(fields, failure).await,
    }
}

/// Answers with a page, because the content policy lets no form lead to another site.
async fn begin_oidc(stranger: Stranger, Form(fields): Form<Fields>) -> Result {
    let team = given(&fields.team);
    let begin = OidcBegin { redirect_uri: format!("{}{CALLBACK}", stranger.server), team };
    match stranger.api.begin_oidc(&begin).await {
        Ok(begun) => {
            let pending = format!("{} {:.500}", begun.ticket.expose(), fields.next);
            let cookie = stranger.jar.set(PENDING, &pending, 600);
            Ok(([cookie], render(Leaving { url: begun.url })?).into_response())
        }
        Err(error) => stranger.refuse(fields, error.into()).await,
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Callback {
    code: Secret,
    state: String,
    error: Option<String>,
}

async fn finish_oidc(stranger: Stranger, Query(answer): Query<Callback>) -> Result {
    let pending = stranger.jar.get(PENDING).and_then(|pending| pending.split_once(' '));
    let next = pending.map_or("", |(_, next)| next);
    let failure = match (pending, answer.error) {
        (None, _) => Failure::invalid("this sign-in took too long, or began in another browser"),
        (_, Some(error)) => {
            Failure::new(StatusCode::FORBIDDEN, format!("the provider refused: `{error:.100}`"))
        }
        (Some((ticket, _)), None) => {
            let ticket = ticket.to_owned().into();
            let finish = OidcFinish { ticket, code: answer.code, state: answer.state };
            match stranger.api.finish_oidc(&finish).await {
                Ok(session) => return stranger.enter(session, next),
                Err(error) => error.into(),
            }
        }
    };
    stranger.refuse(Fields { next: next.into(), ..Fields::default() }, failure).await
}

/// Of every team.
async fn sign_out(Stranger { api, jar, .. }: Stranger) -> Result {
    let sessions = jar.sessions();
    for session in sessions.iter().filter(|session| session.is_login) {
        match api.with_token(session.token.clone()).logout().await {
            Err(error) if error.status() != Some(401) => return Err(error.into()),
            _ => {}
        }
    }
    let forgotten = Vec::from_iter(sessions.iter().map(|session| jar.forget(session)));
    Ok((AppendHeaders(forgotten), Redirect::to("/ui/login")).into_response())
}
