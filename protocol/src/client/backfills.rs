//! A team's backfills, and those of others that it is asked to join.

use std::time::Duration;

use reqwest::Method;

use super::{Result, TeamClient};
use crate::api::{Backfill, BackfillAction, BackfillCell, CellFilter, NewBackfill, Page};

impl TeamClient {
    pub async fn start_backfill(&self, backfill: &NewBackfill) -> Result<Backfill> {
        self.call(Method::POST, &["backfills"]).body(backfill).repeatable().json().await
    }

    /// The newest first.
    pub async fn backfills(&self, limit: usize) -> Result<Vec<Backfill>> {
        self.get(&["backfills"]).first(limit).await
    }

    pub async fn page_of_backfills(&self, cursor: &str, limit: usize) -> Result<Page<Backfill>> {
        self.get(&["backfills"]).page_at(cursor, limit).await
    }

    /// With `wait`, the answer is held until the backfill ends or that time has passed.
    pub async fn backfill(&self, id: i64, wait: Option<Duration>) -> Result<Backfill> {
        self.get(&["backfills", &id.to_string()]).hold(wait).json().await
    }

    /// By flow, then by date.
    pub async fn backfill_cells(&self, id: i64) -> Result<Vec<BackfillCell>> {
        self.some_backfill_cells(id, CellFilter::default(), usize::MAX).await
    }

    pub async fn some_backfill_cells(
        &self,
        id: i64,
        filter: CellFilter,
        limit: usize,
    ) -> Result<Vec<BackfillCell>> {
        let call = self.get(&["backfills", &id.to_string(), "cells"]).query("state", filter.state);
        call.query("start", filter.start).query("days", filter.days).first(limit).await
    }

    pub async fn steer_backfill(&self, id: i64, action: BackfillAction) -> Result<Backfill> {
        self.call(Method::POST, &["backfills", &id.to_string(), action.as_str()]).json().await
    }
}
