//! Pools, their agents and their grants.

use clap::Subcommand;
use millrace_protocol::api::{JoinToken, NewJoinToken, NewPool, Pool};
use millrace_protocol::client::TeamClient;

use crate::failure::Outcome;
use crate::output::{Entry, Output, Table};

#[derive(Subcommand)]
pub enum Pools {
    /// List the team's own pools and those granted to it
    List,
    /// Create a pool and print the token that its agents join with
    Create {
        name: String,
        /// Another name for it, such as the id of the Azkaban executor that it replaces
        #[arg(long = "alias", value_name = "NAME")]
        aliases: Vec<String>,
    },
    /// Show a pool and its agents
    Show { name: String },
    /// Delete a pool
    Delete { name: String },
    /// Replace a pool's join token and print the new one
    JoinToken {
        name: String,
        /// How long agents can join with it [default: 30d]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<String>,
    },
    /// Let another team use a pool
    Grant { pool: String, other_team: String },
    /// Take a grant back
    Revoke { pool: String, other_team: String },
    /// End an agent's credential
    RemoveAgent { pool: String, agent_id: String },
}

const HEADINGS: [&str; 5] = ["POOL", "BUSY", "SLOTS", "ALIASES", "GRANTED TO"];

fn row(pool: &Pool) -> [Entry; 5] {
    let (aliases, grants) = (pool.aliases.join(", "), pool.grants.join(", "));
    [
        Entry::of(&pool.name),
        Entry::of(pool.busy),
        Entry::of(pool.slots),
        Entry::of(aliases),
        Entry::of(grants),
    ]
}

fn with_agents(pool: &Pool) -> String {
    let agents = pool.agents.iter().map(|agent| {
        let state = Entry::of(if agent.connected { "connected" } else { "away" });
        [
            Entry::of(&agent.name),
            Entry::of(&agent.id),
            state,
            Entry::of(agent.busy),
            Entry::of(agent.slots),
        ]
    });
    let agents = match pool.agents.is_empty() {
        true => "No agents.".into(),
        false => Table::new(["AGENT", "ID", "STATE", "BUSY", "SLOTS"], agents).to_string(),
    };
    format!("{}\n{agents}", Table::new(HEADINGS, [row(pool)]))
}

pub async fn pools(command: Pools, team: &TeamClient, out: &Output) -> Outcome {
    let join_token = |pool: JoinToken| {
        let usage = format!(
            "Agents join pool {} with this in $MILLRACE_JOIN_TOKEN until {}; it is shown only now:",
            pool.name,
            crate::output::instant(pool.expires_at)
        );
        out.token(&pool, pool.join_token.expose(), &usage)
    };
    Ok(match command {
        Pools::List => out.list(&team.pools().await?, "pools", HEADINGS, row),
        Pools::Create { name, aliases } => {
            join_token(team.create_pool(&NewPool { name, aliases }).await?)
        }
        Pools::JoinToken { name, expires_in } => {
            join_token(team.replace_join_token(&name, &NewJoinToken { expires_in }).await?)
        }
        Pools::Show { name } => {
            let pool = team.pool(&name).await?;
            out.answer(&pool, || with_agents(&pool))
        }
        Pools::Delete { name } => {
            team.delete_pool(&name).await?;
            out.done(&format!("Deleted pool {name}."))
        }
        Pools::Grant { pool, other_team } => {
            team.grant_pool(&pool, &other_team).await?;
            out.done(&format!("Team {other_team} may use it, as {}/{pool}.", team.name()))
        }
        Pools::Revoke { pool, other_team } => {
            team.revoke_pool(&pool, &other_team).await?;
            out.done(&format!("Team {other_team} may no longer use {pool}."))
        }
        Pools::RemoveAgent { pool, agent_id } => {
            team.remove_agent(&pool, &agent_id).await?;
            out.done(&format!("Removed agent {agent_id}."))
        }
    })
}
