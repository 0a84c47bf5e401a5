//! The addresses of pages. Every name in one is percent-encoded.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub fn encode(text: impl Display) -> String {
    utf8_percent_encode(&text.to_string(), RESERVED).to_string()
}

pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// `path` with a query of those `pairs` that have a value.
pub fn with(path: &str, pairs: &[(&str, &str)]) -> String {
    let given = Vec::from_iter(pairs.iter().filter(|(_, value)| !value.is_empty()));
    match serde_urlencoded::to_string(given).unwrap_or_default() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

/// An address that users wrote, if it is safe to link to.
pub fn external(url: &str) -> Option<&str> {
    Some(url).filter(|url| url.starts_with("https://") || url.starts_with("http://"))
}

/// The pages of one team.
#[derive(Debug, Clone)]
pub struct Links(String);

impl Links {
    pub fn of(team: impl Display) -> Self {
        Self(format!("/ui/teams/{}", encode(team)))
    }

    pub fn home(&self) -> String {
        self.0.clone()
    }

    /// `path` is taken as it is, such as `pools`.
    pub fn at(&self, path: impl Display) -> String {
        format!("{}/{path}", self.0)
    }

    /// One thing in a list, such as `item("pools", name)`.
    pub fn item(&self, list: &str, name: impl Display) -> String {
        format!("{}/{list}/{}", self.0, encode(name))
    }

    /// For a page's `live` block: it is brought up to date once the team is past `revision`.
    pub fn events(&self, revision: impl Display) -> String {
        format!("{}/events?since={revision}", self.0)
    }

    pub fn flow(&self, project: impl Display, flow: impl Display) -> String {
        format!("{}/{}", self.item("flows", project), encode(flow))
    }

    pub fn run(&self, run: impl Display) -> String {
        self.item("runs", run)
    }

    pub fn job(&self, run: impl Display, job: impl Display) -> String {
        format!("{}/jobs/{}", self.run(run), encode(job))
    }
}
