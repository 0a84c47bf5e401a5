//! Quotas and usage.

use reqwest::Method;

use super::{Client, Result, TeamClient};
use crate::api::{QuotaStatus, Quotas, Usage, UsagePeriod};

impl TeamClient {
    pub async fn quotas(&self) -> Result<QuotaStatus> {
        self.get(&["quotas"]).json().await
    }

    /// Replaces them all. For the operator.
    pub async fn set_quotas(&self, quotas: &Quotas) -> Result<()> {
        self.call(Method::PUT, &["quotas"]).body(quotas).repeatable().done().await
    }

    pub async fn usage(&self, UsagePeriod { start, end }: UsagePeriod) -> Result<Usage> {
        self.get(&["usage"]).query("start", start).query("end", end).json().await
    }
}

impl Client {
    /// Of every team. For the operator.
    pub async fn usage(&self, UsagePeriod { start, end }: UsagePeriod) -> Result<Vec<Usage>> {
        self.call(Method::GET, &["usage"]).query("start", start).query("end", end).all().await
    }
}
