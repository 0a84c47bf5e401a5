//! Pools and their agents.

use askama::Template;
use axum::Router;
use millrace_protocol::api::{Agent, Intake, JoinToken, NewJoinToken, NewPool, Pool, TeamChange};

use super::form::{Done, Form, Once};
use super::parts;
use crate::failure::{Result, render};
use crate::show::{self, Markup};
use crate::visit::{Frame, Visit};

pub fn routes() -> Router {
    Router::new()
        .route("/pools", with_forms!(list, create))
        .route("/pools/{pool}", with_forms!(one, change))
}

#[derive(Template)]
#[template(path = "admin/pools.html")]
struct List {
    frame: Frame,
    form: Form,
    pools: Vec<Pool>,
    default: String,
}

#[derive(Template)]
#[template(path = "admin/pool.html")]
struct One {
    frame: Frame,
    form: Form,
    pool: Pool,
    default: String,
}

/// One that another team granted is called `owner/pool`.
fn is_own(pool: &Pool) -> bool {
    !pool.name.contains('/')
}

fn state(pool: &Pool) -> Markup {
    match pool.state {
        Intake::Held => show::badge_as("paused", "held"),
        Intake::Draining => show::badge_as("waiting", "draining"),
        Intake::Open if pool.slots == 0 => show::badge_as("lost", "no agent"),
        Intake::Open => show::badge_as("succeeded", "open"),
    }
}

impl One {
    fn state_of(&self, agent: &Agent) -> Markup {
        match &agent.draining {
            _ if !agent.connected => show::badge_as("lost", "away"),
            Some(runs) if runs.is_empty() && agent.busy == 0 => show::badge_as("paused", "drained"),
            Some(_) => show::badge_as("waiting", "draining"),
            None if agent.pressure.is_some() => show::badge_as("waiting", "under pressure"),
            None => show::badge_as("succeeded", "connected"),
        }
    }

    fn load_of(&self, agent: &Agent) -> [Markup; 3] {
        let (cpu, memory) = (agent.load.cpu_percent, agent.load.memory);
        let used = memory.saturating_sub(agent.load.free_memory);
        let in_words = format!("{} of {}", show::bytes(used), show::bytes(memory));
        [
            parts::share("Slots", &agent.busy, &agent.slots),
            parts::meter("CPU", cpu, 100, format!("{cpu}%")),
            parts::meter("Memory", used, memory, in_words),
        ]
    }
}

async fn list(Visit { team, frame, .. }: Visit, form: Form) -> Result {
    let default = team.settings().await?.default_pool.unwrap_or_default();
    render(List { frame, form, pools: team.pools().await?, default })
}

async fn one(Visit { team, frame, .. }: Visit, form: Form) -> Result {
    let default = team.settings().await?.default_pool.unwrap_or_default();
    render(One { pool: team.pool(&form.subject).await?, frame, form, default })
}

fn reveal(frame: &Frame, token: JoinToken) -> Done {
    let (secret, server) = (token.join_token.expose(), &frame.server);
    Done::Revealed(Once {
        title: format!("Join token of {}", token.name),
        advice: "Run this on each host that is to work in the pool:".into(),
        command: format!(
            "MILLRACE_JOIN_TOKEN={secret} millrace agent --server {server} --data ~/millrace/agent"
        ),
        expires_at: Some(token.expires_at),
        secret: token.join_token,
    })
}

async fn create(visit: &Visit, form: &Form) -> Result<Done> {
    if form.action() != "create" {
        return form.unknown();
    }
    let pool = NewPool { name: form.get("name").into(), aliases: form.list("aliases") };
    Ok(reveal(&visit.frame, visit.team.create_pool(&pool).await?))
}

async fn change(visit: &Visit, form: &Form) -> Result<Done> {
    let (team, pool, name) = (&visit.team, form.subject.as_str(), form.get("name"));
    let message = match form.action() {
        action @ ("open" | "draining" | "held") => {
            team.set_intake(pool, None, form.parse("do")?).await?;
            format!("`{pool}` is {action}.")
        }
        "drain-agent" => {
            team.set_intake(pool, Some(name), Intake::Draining).await?;
            "The agent is draining.".into()
        }
        "resume-agent" => {
            team.set_intake(pool, Some(name), Intake::Open).await?;
            "The agent is open to work.".into()
        }
        "remove-agent" => {
            team.remove_agent(pool, name).await.map(|()| "Removed the agent.".into())?
        }
        "grant" => team.grant_pool(pool, name).await.map(|()| format!("Granted to `{name}`."))?,
        "revoke" => team.revoke_pool(pool, name).await.map(|()| format!("Taken from `{name}`."))?,
        action @ ("share" | "unshare") => {
            team.share_pool_with_everyone(pool, action == "share").await?;
            "Changed who may use the pool.".into()
        }
        "default" => {
            team.change(&TeamChange { default_pool: Some(pool.into()) }).await?;
            format!("Jobs that name no pool now run in `{pool}`.")
        }
        "join-token" => {
            let new = NewJoinToken { expires_in: form.optional("expires_in") };
            return Ok(reveal(&visit.frame, team.replace_join_token(pool, &new).await?));
        }
        "delete" => {
            team.delete_pool(pool).await?;
            return Ok(Done::Left(visit.frame.to.at("pools"), format!("Deleted `{pool}`.")));
        }
        _ => return form.unknown(),
    };
    Ok(Done::Said(message))
}
