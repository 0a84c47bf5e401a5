//! Keys, invitations, and signing in through an identity provider.

use jiff::Timestamp;
use millrace_flow::context::Secret;
use millrace_flow::words;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Role;

words! {
    KeyState {
        /// It signs and encrypts.
        Current = "current",
        /// The tokens that it signed still work.
        Previous = "previous",
        Retired = "retired",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Key {
    pub id: String,
    pub state: KeyState,
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retirement {
    /// Ends the tokens that the key signed.
    pub force: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewInvitation {
    /// `viewer` by default; whoever founds a team is its `admin`.
    pub role: Option<Role>,
    /// A duration; `7d` by default.
    pub expires_in: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Invitation {
    pub id: String,
    pub role: Role,
    pub created_by: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct IssuedInvitation {
    #[serde(flatten)]
    pub about: Invitation,
    /// Shown only here.
    #[schema(value_type = String)]
    pub code: Secret,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    #[schema(value_type = String)]
    pub code: Secret,
    pub name: String,
    #[schema(value_type = String)]
    pub password: Secret,
    /// The team's name, if the invitation is to found one.
    pub team: Option<String>,
}

/// A group of the identity provider, and the role that its members have in a team.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Group {
    pub name: String,
    pub role: Role,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GroupRole {
    pub role: Role,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OidcStatus {
    pub enabled: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OidcBegin {
    /// Where the provider sends the person back to. It must be registered there.
    pub redirect_uri: String,
    /// Needed by those who have a role in several teams.
    pub team: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OidcBegun {
    pub url: String,
    /// Good for ten minutes.
    #[schema(value_type = String)]
    pub ticket: Secret,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OidcFinish {
    #[schema(value_type = String)]
    pub ticket: Secret,
    /// From the query that `redirect_uri` was called with, as is `state`.
    #[schema(value_type = String)]
    pub code: Secret,
    pub state: String,
}
