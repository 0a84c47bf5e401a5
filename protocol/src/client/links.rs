//! How flows depend on one another.

use super::{Result, TeamClient};
use crate::api::FlowLink;

impl TeamClient {
    pub async fn flow_links(&self) -> Result<Vec<FlowLink>> {
        self.get(&["flow-links"]).all().await
    }
}
