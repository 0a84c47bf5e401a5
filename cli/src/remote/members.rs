//! Teams, their members and tokens.

use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use millrace_protocol::api::{NewToken, NewUser, Role, Team, TeamChange, UserChange};
use millrace_protocol::client::TeamClient;

use super::Session;
use crate::failure::Outcome;
use crate::input;
use crate::output::{Entry, Output, inert, instant};

#[derive(Subcommand)]
pub enum Teams {
    /// List the teams
    List,
    /// Create a team, as the operator, and print its first admin token
    Create { name: String },
    /// Show the team's settings
    Show,
    /// Set the pool of jobs that name none
    DefaultPool {
        #[arg(required_unless_present = "none")]
        pool: Option<String>,
        /// Have such runs refused
        #[arg(long, conflicts_with = "pool")]
        none: bool,
    },
}

#[derive(Subcommand)]
pub enum Users {
    /// List the members
    List,
    /// Add a member, with a password from a prompt or stdin
    Create {
        name: String,
        #[arg(long, value_parser = role())]
        role: Role,
    },
    /// Change a member's role or password, which ends their logins
    Change {
        name: String,
        #[arg(long, value_parser = role(), required_unless_present = "password")]
        role: Option<Role>,
        /// Set a password, from a prompt or stdin
        #[arg(long)]
        password: bool,
    },
    /// Remove a member
    Delete { name: String },
}

#[derive(Subcommand)]
pub enum Tokens {
    /// List the tokens
    List,
    /// Issue a token and print it
    Create {
        name: String,
        #[arg(long, value_parser = role())]
        role: Role,
        /// Such as 90d [default: it lasts until it is revoked]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<String>,
        /// Limit it to this project; may be repeated
        #[arg(long = "project", value_name = "NAME")]
        projects: Option<Vec<String>>,
    },
    /// End a token at once
    Revoke { id: String },
}

pub fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(Role::ALL.iter().map(|role| role.as_str()))
        .try_map(|word| word.parse::<Role>())
}

pub async fn teams(command: Teams, session: Session, out: &Output) -> Outcome {
    let settings = |team: Team| {
        let default = team.default_pool.as_ref().map(|pool| format!("the default pool {pool}"));
        let default = default.unwrap_or_else(|| "no default pool".into());
        out.answer(&team, || inert(&format!("Team {} has {default}.", team.name)))
    };
    Ok(match command {
        Teams::List => out.list(
            &session.client.teams().await?,
            "teams",
            ["TEAM", "DEFAULT POOL", "CREATED"],
            |team| {
                [
                    Entry::of(&team.name),
                    Entry::maybe(team.default_pool.as_ref()),
                    Entry::of(instant(team.created_at)),
                ]
            },
        ),
        Teams::Create { name } => {
            let team = session.client.create_team(&name).await?;
            out.token(
                &team,
                team.token.expose(),
                &format!("Created team {name}. Its admin token, shown only now:"),
            )
        }
        Teams::Show => settings(session.team().await?.settings().await?),
        Teams::DefaultPool { pool, .. } => {
            settings(session.team().await?.change(&TeamChange { default_pool: pool }).await?)
        }
    })
}

pub async fn users(command: Users, team: &TeamClient, out: &Output) -> Outcome {
    Ok(match command {
        Users::List => {
            out.list(&team.users().await?, "members", ["NAME", "ROLE", "CREATED"], |user| {
                [Entry::of(&user.name), Entry::of(user.role), Entry::of(instant(user.created_at))]
            })
        }
        Users::Create { name, role } => {
            let user = team
                .create_user(&NewUser { name, password: input::secret("password")?, role })
                .await?;
            out.answer(&user, || {
                inert(&format!("Added {} to team {} as {role}.", user.name, team.name()))
            })
        }
        Users::Change { name, role, password } => {
            let password = password.then(|| input::secret("new password")).transpose()?;
            let user = team.change_user(&name, &UserChange { role, password }).await?;
            out.answer(&user, || inert(&format!("Changed {name}, whose role is {}.", user.role)))
        }
        Users::Delete { name } => {
            team.delete_user(&name).await?;
            out.done(&format!("Removed {name}."))
        }
    })
}

pub async fn tokens(command: Tokens, team: &TeamClient, out: &Output) -> Outcome {
    Ok(match command {
        Tokens::List => out.list(
            &team.tokens().await?,
            "tokens",
            ["ID", "NAME", "ROLE", "PROJECTS", "CREATED", "BY", "EXPIRES"],
            |token| {
                [
                    Entry::of(&token.id),
                    Entry::of(&token.name),
                    Entry::of(token.role),
                    Entry::of(token.projects.as_ref().map_or("all".into(), |it| it.join(", "))),
                    Entry::of(instant(token.created_at)),
                    Entry::maybe(token.created_by.as_ref()),
                    Entry::of(token.expires_at.map_or("never".into(), instant)),
                ]
            },
        ),
        Tokens::Create { name, role, expires_in, projects } => {
            let issued = team.create_token(&NewToken { name, role, expires_in, projects }).await?;
            out.token(
                &issued,
                issued.token.expose(),
                &format!("Issued token {}, shown only now:", issued.about.id),
            )
        }
        Tokens::Revoke { id } => {
            team.revoke_token(&id).await?;
            out.done(&format!("Revoked token {id}."))
        }
    })
}
