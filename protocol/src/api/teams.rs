//! Teams, their members and tokens.

use jiff::Timestamp;
use millrace_flow::context::Secret;
use millrace_flow::words;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

words! {
    /// Each role can do all that the ones before it can.
    Role {
        /// Reads flows, runs and logs.
        Viewer = "viewer",
        /// Starts, cancels and reruns runs, and manages schedules.
        Operator = "operator",
        /// Deploys projects, publishes plugins, and sets variables, secrets and connections.
        Developer = "developer",
        /// Manages members, tokens and pools, and reads the audit trail.
        Admin = "admin",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Caller {
    pub name: String,
    /// Absent for the installation's operator, who is an admin of every team.
    pub team: Option<String>,
    pub role: Role,
    /// The projects that the token is limited to, if it is.
    pub projects: Option<Vec<String>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTeam {
    pub name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CreatedTeam {
    pub name: String,
    /// The team's first admin token.
    #[schema(value_type = String)]
    pub token: Secret,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Team {
    pub name: String,
    pub default_pool: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TeamChange {
    /// The pool of jobs that name none; null to have such runs refused.
    pub default_pool: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    pub name: String,
    #[schema(value_type = String)]
    pub password: Secret,
    pub role: Role,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct User {
    pub name: String,
    pub role: Role,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub name: String,
    #[schema(value_type = String)]
    pub password: Secret,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub role: Role,
    /// A duration such as `90d`. Without it the token lasts until it is revoked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_in: Option<String>,
    /// Limits it to these projects, which need not exist yet. It then reaches nothing team-wide.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub projects: Option<Vec<String>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: String,
    pub name: String,
    pub role: Role,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// Absent if it reaches the whole team.
    pub projects: Option<Vec<String>>,
    /// Absent for a login, and for a team's first token.
    pub created_by: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    #[serde(flatten)]
    pub about: Token,
    /// Shown only here.
    #[schema(value_type = String)]
    pub token: Secret,
}

/// A login.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Session {
    pub team: String,
    #[serde(flatten)]
    pub issued: IssuedToken,
}

/// Either change ends the member's logins.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UserChange {
    pub role: Option<Role>,
    #[schema(value_type = Option<String>)]
    pub password: Option<Secret>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PasswordChange {
    pub name: String,
    #[schema(value_type = String)]
    pub password: Secret,
    #[schema(value_type = String)]
    pub new_password: Secret,
}
