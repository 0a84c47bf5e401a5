//! Pools, their agents and their grants.

use clap::{Args, Subcommand};
use indicatif::HumanBytes;
use millrace_protocol::api::{Agent, Intake, JoinToken, NewJoinToken, NewPool, Pool};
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
    Grant(Guests),
    /// Take a grant back
    Revoke(Guests),
    /// Take no new runs, and finish those whose workspace is there
    Drain(Taker),
    /// Start no job at all: runs queue up, and their queue_timeout does not count
    Hold { pool: String },
    /// Undo drain or hold
    Resume(Taker),
    /// Limit a project to these pools
    Restrict {
        project: String,
        #[arg(required = true)]
        pools: Vec<String>,
    },
    /// Let a project use every pool again
    Unrestrict { project: String },
    /// List the projects that are limited to some pools
    Restrictions,
    /// End an agent's credential
    RemoveAgent { pool: String, agent_id: String },
}

#[derive(Args)]
pub struct Guests {
    pool: String,
    #[arg(required_unless_present = "everyone")]
    other_team: Option<String>,
    /// Every team, present and future; for the operator
    #[arg(long, conflicts_with = "other_team")]
    everyone: bool,
}

impl Guests {
    /// Returns who they are, to begin a sentence.
    async fn admit(&self, team: &TeamClient, admitted: bool) -> Outcome<String> {
        match &self.other_team {
            Some(other) if admitted => team.grant_pool(&self.pool, other).await?,
            Some(other) => team.revoke_pool(&self.pool, other).await?,
            None => team.share_pool_with_everyone(&self.pool, admitted).await?,
        }
        let everyone = if admitted { "Every team" } else { "Teams with no grant of their own" };
        Ok(self.other_team.as_ref().map_or(everyone.into(), |other| format!("Team {other}")))
    }
}

#[derive(Args)]
pub struct Taker {
    pool: String,
    /// Only this agent, by name or id
    #[arg(long)]
    agent: Option<String>,
}

impl Taker {
    async fn set(self, state: Intake, team: &TeamClient, out: &Output) -> Outcome {
        let pool = team.set_intake(&self.pool, self.agent.as_deref(), state).await?;
        Ok(out.answer(&pool, || with_agents(&pool)))
    }
}

const HEADINGS: [&str; 6] = ["POOL", "STATE", "BUSY", "SLOTS", "ALIASES", "GRANTED TO"];

fn row(pool: &Pool) -> [Entry; 6] {
    [
        Entry::of(&pool.name),
        Entry::of(pool.state),
        Entry::of(pool.busy),
        Entry::of(pool.slots),
        Entry::of(pool.aliases.join(", ")),
        Entry::of(if pool.everyone { "every team".into() } else { pool.grants.join(", ") }),
    ]
}

fn agent_state(agent: &Agent) -> String {
    match (agent.draining.as_deref(), &agent.pressure) {
        (Some([]), _) if agent.busy == 0 => "drained".into(),
        _ if !agent.connected => "away".into(),
        (_, Some(pressure)) => format!("takes no work: {pressure}"),
        (Some([]), None) => "draining".into(),
        (Some([run]), None) => format!("draining: has run {run}"),
        (Some([run, more @ ..]), None) => {
            format!("draining: has run {run} and {} more", more.len())
        }
        (None, None) => "connected".into(),
    }
}

fn with_agents(pool: &Pool) -> String {
    let agents = pool.agents.iter().map(|agent| {
        let load = Some(agent.load).filter(|load| agent.connected && load.memory > 0);
        [
            Entry::of(&agent.name),
            Entry::of(&agent.id),
            Entry::of(&agent.offer.version),
            Entry::of(agent.busy),
            Entry::of(agent.slots),
            Entry::maybe(load.map(|load| format!("{}%", load.cpu_percent))),
            Entry::maybe(load.map(|load| HumanBytes(load.free_memory))),
            Entry::of(Vec::from_iter(agent.offer.labels.iter().cloned()).join(", ")),
            Entry::of(agent_state(agent)),
        ]
    });
    let headings =
        ["AGENT", "ID", "VERSION", "BUSY", "SLOTS", "CPU", "FREE MEMORY", "LABELS", "STATE"];
    let agents = match pool.agents.is_empty() {
        true if pool.name.contains('/') => "Only its owner sees its agents.".into(),
        true => "No agents.".into(),
        false => Table::new(headings, agents).to_string(),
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
        Pools::Grant(guests) => {
            let who = guests.admit(team, true).await?;
            out.done(&format!("{who} may use it, as {}/{}.", team.name(), guests.pool))
        }
        Pools::Revoke(guests) => {
            let who = guests.admit(team, false).await?;
            out.done(&format!("{who} may no longer use {}.", guests.pool))
        }
        Pools::Drain(taker) => taker.set(Intake::Draining, team, out).await?,
        Pools::Hold { pool } => Taker { pool, agent: None }.set(Intake::Held, team, out).await?,
        Pools::Resume(taker) => taker.set(Intake::Open, team, out).await?,
        Pools::Restrict { project, pools } => {
            let done = format!("Project {project} may use only {}.", pools.join(", "));
            team.set_project_pools(&project, Some(pools)).await?;
            out.done(&done)
        }
        Pools::Unrestrict { project } => {
            team.set_project_pools(&project, None).await?;
            out.done(&format!("Project {project} may use every pool of the team."))
        }
        Pools::Restrictions => {
            let lists = team.project_pools().await?;
            out.list(&lists, "restricted projects", ["PROJECT", "POOLS"], |list| {
                [Entry::of(&list.project), Entry::of(list.pools.join(", "))]
            })
        }
        Pools::RemoveAgent { pool, agent_id } => {
            team.remove_agent(&pool, &agent_id).await?;
            out.done(&format!("Removed agent {agent_id}."))
        }
    })
}
