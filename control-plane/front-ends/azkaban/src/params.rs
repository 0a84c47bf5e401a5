//! A request's parameters, from its query and then its form. They hold the session id and perhaps
//! a password, so they cannot be printed.

use std::collections::BTreeMap;
use std::str::FromStr;

use axum::body::Body;
use axum::http::request::Parts;
use millrace_flow::names::excerpt;

use crate::refusal::{Result, refuse};

pub const MOST_FORM_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Params(BTreeMap<String, String>);

impl Params {
    pub fn of_query(head: &Parts) -> Result<Self> {
        let mut params = Self::default();
        params.add_form(head.uri.query().unwrap_or_default().as_bytes())?;
        Ok(params)
    }

    pub async fn read(head: &Parts, body: Body) -> Result<Self> {
        let form = axum::body::to_bytes(body, MOST_FORM_BYTES).await.map_err(|_| {
            refuse(format!("The form was cut short, or is over {} MiB.", MOST_FORM_BYTES >> 20))
        })?;
        let mut params = Self::of_query(head)?;
        params.add_form(&form)?;
        Ok(params)
    }

    fn add_form(&mut self, form: &[u8]) -> Result<()> {
        let pairs: Vec<(String, String)> = serde_urlencoded::from_bytes(form)
            .map_err(|_| refuse("The parameters are not URL-encoded."))?;
        pairs.into_iter().try_for_each(|(name, value)| self.add(name, value))
    }

    /// The first of a name counts.
    pub fn add(&mut self, name: String, value: String) -> Result<()> {
        if value.contains(char::REPLACEMENT_CHARACTER) {
            return Err(refuse(format!("Parameter {} is not UTF-8.", excerpt(&name))));
        }
        self.0.entry(name).or_insert(value);
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// An empty one is the same as none.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| refuse(format!("Missing required parameter '{name}'.")))
    }

    pub fn flag(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<T> {
        let text = self.text(name)?;
        let unfit = |_| refuse(format!("Parameter '{name}' cannot be '{}'.", excerpt(text)));
        text.trim().parse().map_err(unfit)
    }

    pub fn maybe_number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.get(name).map(|_| self.number(name)).transpose()
    }

    /// The keys and values of those written `name[key]`.
    pub fn group<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(whole, value)| {
            Some((whole.strip_prefix(name)?.strip_prefix('[')?.strip_suffix(']')?, &**value))
        })
    }
}
