//! The audit trail, and saying for whom a call is made.

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use reqwest::Method;

use super::{Call, Client, Error, Result, TeamClient};
use crate::api::{AuditEntry, AuditFilter, ExportFormat, Page};

/// The entries of a team's trail, or of the installation's, that match a filter.
pub struct Trail<'a> {
    client: &'a Client,
    team: Option<&'a str>,
    filter: &'a AuditFilter,
}

impl Trail<'_> {
    fn call(&self, path: &[&str]) -> Call<'_> {
        let AuditFilter { actor, action, target, refused, source, on_behalf_of, since, until } =
            self.filter;
        (self.client.call_within(self.team, Method::GET, path))
            .query("actor", actor.as_ref())
            .query("action", action.as_ref())
            .query("target", target.as_ref())
            .query("refused", *refused)
            .query("source", source.as_ref())
            .query("on_behalf_of", on_behalf_of.as_ref())
            .query("since", since.as_ref())
            .query("until", until.as_ref())
    }

    pub async fn newest(&self, limit: usize) -> Result<Vec<AuditEntry>> {
        self.call(&["audit"]).first(limit).await
    }

    pub async fn page(&self, cursor: &str, limit: usize) -> Result<Page<AuditEntry>> {
        self.call(&["audit"]).page_at(cursor, limit).await
    }

    pub async fn export(
        &self,
        format: ExportFormat,
    ) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        let answer = self.call(&["audit", "export"]).query("format", Some(format)).stream().await?;
        let server = self.client.servers.base().clone();
        Ok(answer.bytes_stream().map_err(move |error| Error::unreachable(&server, &error)))
    }
}

impl Client {
    /// The same client, whose calls the audit trail records as made for `person`.
    pub fn on_behalf_of(&self, person: &str) -> Self {
        Self { on_behalf_of: Some(person.to_owned()), ..self.clone() }
    }

    /// What concerns no team. For the operator.
    pub fn audit<'a>(&'a self, filter: &'a AuditFilter) -> Trail<'a> {
        Trail { client: self, team: None, filter }
    }
}

impl TeamClient {
    pub fn on_behalf_of(&self, person: &str) -> Self {
        self.client.on_behalf_of(person).team(&self.name)
    }

    pub fn audit<'a>(&'a self, filter: &'a AuditFilter) -> Trail<'a> {
        Trail { client: &self.client, team: Some(&self.name), filter }
    }
}
