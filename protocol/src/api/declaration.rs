//! Teams as they should be. What a declaration names is made as it says, and what it does not name
//! is left alone, so it deletes nothing and is safe to repeat.

use std::collections::{BTreeMap, BTreeSet};

use millrace_flow::context::Secret;
use millrace_flow::words;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{NewConnection, Quotas, Retention, Role};

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Declaration {
    pub teams: BTreeMap<String, TeamDeclaration>,
    /// The periods of teams that set none.
    pub retention: Retention,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TeamDeclaration {
    pub members: BTreeMap<String, MemberDeclaration>,
    pub pools: BTreeMap<String, PoolDeclaration>,
    pub default_pool: Option<String>,
    /// By project, the only pools that it may use.
    pub project_pools: BTreeMap<String, Vec<String>>,
    pub quotas: Option<Quotas>,
    pub retention: Retention,
    pub limits: BTreeMap<String, u32>,
    /// By name, the URL of a folder that the server may read for the team.
    pub storage_roots: BTreeMap<String, String>,
    /// The connections that flows name under `notify`.
    pub alerts: BTreeMap<String, NewConnection>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberDeclaration {
    pub role: Role,
    /// Used only when the member is made. Without it, one is made up and shown once.
    #[schema(value_type = Option<String>)]
    pub password: Option<Secret>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PoolDeclaration {
    pub aliases: BTreeSet<String>,
    pub grants: BTreeSet<String>,
    /// It is granted to every team, present and future.
    pub everyone: bool,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct ApplyOptions {
    /// Say what would change, and change nothing.
    #[param(required = false)]
    pub dry_run: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub changes: Vec<AppliedChange>,
    /// Those of what was made by this call. They are shown only here.
    pub credentials: Vec<NewCredential>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AppliedChange {
    pub team: String,
    pub change: String,
}

words! {
    CredentialKind {
        AdminToken = "admin_token",
        JoinToken = "join_token",
        Password = "password",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NewCredential {
    pub team: String,
    pub kind: CredentialKind,
    /// Of the token, pool or member.
    pub name: String,
    #[schema(value_type = String)]
    pub value: Secret,
}
