//! Variables, secrets, connections and limits.

use std::collections::BTreeMap;

use jiff::Timestamp;
use millrace_flow::Object;
use millrace_flow::context::Secret;
use millrace_flow::json::as_text;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The body that sets a secret or a variable.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewValue {
    #[schema(value_type = String)]
    pub value: Secret,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SecretName {
    pub name: String,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewConnection {
    /// Defaults for a job's `with:`. A `password`, a `token` or a URL that holds a password is
    /// taken as a credential.
    #[schema(value_type = Object)]
    pub with: Object,
    /// As `with`, but masked and never readable again.
    #[schema(value_type = BTreeMap<String, String>)]
    pub credentials: BTreeMap<String, Secret>,
}

impl From<NewConnection> for crate::agent::Connection {
    fn from(NewConnection { mut with, mut credentials }: NewConnection) -> Self {
        let is_webhook = with.contains_key("webhook");
        with.retain(|key, value| {
            let has_password = |text| !millrace_flow::urls::passwords(text).is_empty();
            let is_secret = matches!(&**key, "password" | "token")
                || (is_webhook && matches!(&**key, "url" | "secret"))
                || value.as_str().is_some_and(has_password);
            if is_secret {
                credentials.entry(key.clone()).or_insert(as_text(value).into());
            }
            !is_secret
        });
        Self { with, credentials }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Connection {
    pub name: String,
    #[schema(value_type = Object)]
    pub with: Object,
    /// The keys of its credentials.
    pub credentials: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLimit {
    /// How many jobs may count against it at once.
    pub size: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Limit {
    pub name: String,
    pub size: u32,
    pub used: u32,
}
