//! The UI's cookies. A session is an API token; a browser has one for each team that it is signed
//! in to, and perhaps the operator's.

use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{Extensions, HeaderMap, HeaderName, HeaderValue};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use millrace_flow::context::Secret;
use millrace_protocol::client::Https;
use sha2::{Digest, Sha256};

use crate::links::{decode, encode};

/// What the last action did, for the next page to say.
pub const FLASH: &str = "millrace_flash";
const SESSION: &str = "millrace_session.";

pub type SetCookie = (HeaderName, HeaderValue);

pub struct Session {
    /// Absent for the operator.
    pub team: Option<String>,
    pub token: Secret,
    /// It was made by signing in, and so is revoked by signing out. A pasted token is not.
    pub is_login: bool,
}

impl Session {
    fn cookie_name(&self) -> String {
        format!("{SESSION}{}", encode(self.team.as_deref().unwrap_or_default()))
    }

    pub fn csrf(&self) -> String {
        hex::encode(Sha256::digest(format!("csrf {}", self.token.expose())))
    }

    pub fn accepts(&self, csrf: &str) -> bool {
        // Digests are compared, so that the time taken says nothing of the value.
        Sha256::digest(csrf) == Sha256::digest(self.csrf())
    }
}

#[derive(Clone)]
pub struct Jar {
    cookies: Vec<(String, String)>,
    pub is_https: bool,
}

impl Jar {
    pub fn new(headers: &HeaderMap, extensions: &Extensions) -> Self {
        let is_https = extensions.get().is_some_and(|Https(is_https)| *is_https);
        let lines = headers.get_all(COOKIE).into_iter();
        let cookies = lines
            .flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())))
            .flatten()
            .filter_map(|cookie| {
                let name = cookie.name().strip_prefix(prefix(is_https))?;
                Some((name.to_owned(), decode(cookie.value())))
            });
        Self { cookies: cookies.collect(), is_https }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.cookies.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn sessions(&self) -> Vec<Session> {
        let sessions = self.cookies.iter().filter_map(|(name, value)| {
            let (team, (kind, token)) = (name.strip_prefix(SESSION)?, value.split_once('~')?);
            is_token(token).then(|| Session {
                team: Some(decode(team)).filter(|team| !team.is_empty()),
                token: token.to_owned().into(),
                is_login: kind == "login",
            })
        });
        sessions.collect()
    }

    /// `Lax`, so that a link in an alert opens its page. No GET changes anything.
    pub fn set(&self, name: &str, value: &str, seconds: i64) -> SetCookie {
        let cookie = Cookie::build((format!("{}{name}", prefix(self.is_https)), encode(value)))
            .path(if self.is_https { "/" } else { "/ui" })
            .secure(self.is_https)
            .http_only(true)
            .same_site(SameSite::Lax)
            .max_age(Duration::seconds(seconds));
        (SET_COOKIE, cookie.to_string().parse().expect("names and values are encoded"))
    }

    pub fn remove(&self, name: &str) -> SetCookie {
        self.set(name, "", 0)
    }

    pub fn keep(&self, session: &Session) -> SetCookie {
        let kind = if session.is_login { "login" } else { "token" };
        self.set(&session.cookie_name(), &format!("{kind}~{}", session.token.expose()), 12 * 3600)
    }

    pub fn forget(&self, session: &Session) -> SetCookie {
        self.remove(&session.cookie_name())
    }
}

pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Browsers let no other host, and no plain HTTP page, set a cookie with this prefix.
fn prefix(is_https: bool) -> &'static str {
    if is_https { "__Host-" } else { "" }
}
