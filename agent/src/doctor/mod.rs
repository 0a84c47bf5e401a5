//! Checks that a host is fit to run an agent. It takes no lock and starts no session, so it can
//! run beside one.

mod connection;
mod machine;
mod tools;

use serde::Serialize;

use crate::Config;
use crate::folder::{self, Membership};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    /// Not set up here, or not to be judged until something else is put right.
    Skipped,
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Verdict,
    pub detail: String,
    /// What to try.
    pub advice: Option<String>,
}

impl Check {
    fn new(name: &'static str, status: Verdict, detail: impl Into<String>) -> Self {
        Self { name, status, detail: detail.into(), advice: None }
    }

    /// For the agent's own messages, which give the cause and then, after a `;`, what to try.
    fn from_message(name: &'static str, status: Verdict, message: &str, otherwise: &str) -> Self {
        let (cause, advice) = message.rsplit_once("; ").unwrap_or((message, otherwise));
        Self::new(name, status, cause).advise(advice)
    }

    fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }
}

pub async fn examine(config: &Config) -> Vec<Check> {
    let joined = folder::membership_in(&config.data).map(|membership| match membership {
        Some(Membership::Joined(joined)) => Some(joined),
        Some(Membership::Joining { .. }) | None => None,
    });
    let owner = joined.as_ref().ok().and_then(|joined| Some(&*joined.as_ref()?.team));
    let (mut checks, keytabs, tools) = tokio::join!(
        connection::check(config, &joined),
        machine::keytabs(config),
        tools::check(config)
    );
    checks.push(machine::disk(config));
    checks.extend(machine::users(config, owner).into_iter().chain(keytabs).chain(tools));
    checks
}
