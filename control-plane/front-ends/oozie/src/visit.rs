//! One request: who makes it, and what it says.

use std::collections::HashMap;

use axum::extract::Request;
use axum::http::header::AUTHORIZATION;
use millrace_flow::model::Properties;
use millrace_formats::oozie::{self, USER};
use millrace_protocol::api::Caller;
use millrace_protocol::client::{Client, TeamClient};

use crate::refusal::{Result, refuse, unsupported};

const LARGEST_BODY: usize = 1 << 20;
pub const LONGEST_PAGE: usize = 1000;

pub struct Visit {
    pub team: TeamClient,
    /// Whom the caller names, else the token's name. It grants nothing.
    pub user: String,
    /// The body.
    pub properties: Properties,
    pub idempotency_key: Option<String>,
    query: HashMap<String, String>,
}

/// A part of a list.
#[derive(Clone, Copy)]
pub struct Window {
    pub skip: usize,
    pub len: usize,
}

impl Window {
    pub fn of<T>(self, all: impl IntoIterator<Item = T>) -> Vec<T> {
        all.into_iter().skip(self.skip).take(self.len).collect()
    }
}

impl Visit {
    pub async fn begin(client: &Client, request: Request) -> Result<Self> {
        let (head, body) = request.into_parts();
        let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = header(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let (_, token) =
            bearer.filter(|it| it.0.eq_ignore_ascii_case("bearer")).ok_or_else(|| {
                let ways = "send `Authorization: Bearer TOKEN`, or use the URL /oozie/t/TOKEN";
                refuse("E0500", ways).status(401)
            })?;
        let client = client.with_token(token.trim().to_owned().into());
        let Caller { name, team, .. } = client.me().await?;
        let team = team.ok_or_else(|| {
            refuse("E0500", "the operator's token has no team; use one of a team").status(403)
        })?;

        let body = axum::body::to_bytes(body, LARGEST_BODY).await;
        let body = body.map_err(|_| refuse("E0302", "the body is over 1 MiB, or was cut short"))?;
        let properties = if body.trim_ascii().is_empty() {
            Properties::new()
        } else {
            oozie::configuration(&body)?
        };
        let query: HashMap<String, String> =
            serde_urlencoded::from_str(head.uri.query().unwrap_or_default())
                .map_err(|cause| refuse("E0302", format!("the query cannot be read: {cause}")))?;
        let named = [query.get("doAs"), properties.get(USER), query.get(USER), query.get("user")];
        let named = named.into_iter().flatten().find(|name| !name.is_empty()).cloned();
        let client = named.as_ref().map_or(client.clone(), |name| client.on_behalf_of(name));
        Ok(Self {
            team: client.team(&team),
            user: named.unwrap_or(name),
            idempotency_key: header("idempotency-key").map(Into::into),
            properties,
            query,
        })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| refuse("E0305", format!("the parameter `{name}` is missing")))
    }

    /// `offset` counts from 1. Clients send 0 or -1 for either to mean the usual.
    pub fn window(&self, usual: usize) -> Result<Window> {
        let number = |name| {
            let Some(text) = self.get(name) else { return Ok(None) };
            let number = text.parse::<i32>().map_err(|_| unsupported(name, text));
            number.map(|it| usize::try_from(it).ok().filter(|it| *it > 0))
        };
        let len = number("len")?.unwrap_or(usual).min(usual.max(LONGEST_PAGE));
        Ok(Window { skip: number("offset")?.unwrap_or(1) - 1, len })
    }

    /// `filter`, which may have these keys.
    pub fn filter(&self, keys: &[&str]) -> Result<Filter> {
        let terms = self.get("filter").unwrap_or_default().split(';').filter(|it| !it.is_empty());
        let read = |term: &str| match term.split_once('=') {
            Some((key, value)) if keys.iter().any(|it| it.eq_ignore_ascii_case(key)) => {
                Ok((key.to_lowercase(), value.to_owned()))
            }
            _ => Err(unsupported("filter", term).coded("E0420")),
        };
        terms.map(read).collect::<Result<_>>().map(Filter)
    }
}

/// Values of one key are alternatives, and all keys must hold.
pub struct Filter(Vec<(String, String)>);

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn allows_if(&self, key: &str, fits: impl Fn(&str) -> bool) -> bool {
        let mut values = self.0.iter().filter(|it| it.0 == key).peekable();
        values.peek().is_none() || values.any(|it| fits(&it.1))
    }

    pub fn allows(&self, key: &str, value: &str) -> bool {
        self.allows_if(key, |wanted| wanted == value)
    }
}
