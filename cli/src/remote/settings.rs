//! What a team stores for its jobs: secrets, variables and connections.

use clap::Subcommand;
use millrace_flow::Object;
use millrace_protocol::api::NewConnection;
use millrace_protocol::client::TeamClient;

use crate::args::{self, Pair};
use crate::failure::{Failure, Outcome};
use crate::input;
use crate::output::{Entry, Output, instant};

#[derive(Subcommand)]
pub enum Secrets {
    /// List the secrets' names
    List,
    /// Set a secret, from a prompt or stdin
    Set { name: String },
    /// Delete a secret
    Delete { name: String },
}

#[derive(Subcommand)]
pub enum Vars {
    /// List the variables
    List,
    /// Set a variable
    Set {
        /// Its name, or NAME=VALUE as for `millrace run --var`
        name: String,
        #[arg(allow_negative_numbers = true)]
        value: Option<String>,
    },
    /// Delete a variable
    Delete { name: String },
}

#[derive(Subcommand)]
pub enum Connections {
    /// List the connections
    List,
    /// Create or replace a connection
    Set {
        name: String,
        /// A default for a key of `with:`
        #[arg(long, value_name = "KEY=VALUE", value_parser = args::pair)]
        with: Vec<Pair>,
        /// Defaults that are not all text
        #[arg(long, value_name = "OBJECT", value_parser = args::json_object)]
        with_json: Option<Object>,
        /// A key whose value is secret, and comes from a prompt or a line of stdin
        #[arg(long = "credential", value_name = "KEY")]
        credentials: Vec<String>,
    },
    /// Delete a connection
    Delete { name: String },
}

pub async fn secrets(command: Secrets, team: &TeamClient, out: &Output) -> Outcome {
    Ok(match command {
        Secrets::List => out.list(&team.secrets().await?, "secrets", ["SECRET", "SET"], |secret| {
            [Entry::of(&secret.name), Entry::of(instant(secret.updated_at))]
        }),
        Secrets::Set { name } => {
            team.set_secret(&name, input::secret("secret's value")?).await?;
            out.done(&format!("Set secret {name}."))
        }
        Secrets::Delete { name } => {
            team.delete_secret(&name).await?;
            out.done(&format!("Deleted secret {name}."))
        }
    })
}

pub async fn vars(command: Vars, team: &TeamClient, out: &Output) -> Outcome {
    Ok(match command {
        Vars::List => out.list(&team.vars().await?, "variables", ["VARIABLE", "VALUE"], |var| {
            [&var.name, &var.value].map(Entry::of)
        }),
        Vars::Set { name, value } => {
            let (name, value) = match value {
                Some(value) => (name, value),
                None => args::pair(&name)
                    .map_err(|_| Failure::invalid("give the variable's value after its name"))?,
            };
            team.set_var(&name, &value).await?;
            out.done(&format!("Set variable {name}."))
        }
        Vars::Delete { name } => {
            team.delete_var(&name).await?;
            out.done(&format!("Deleted variable {name}."))
        }
    })
}

pub async fn connections(command: Connections, team: &TeamClient, out: &Output) -> Outcome {
    Ok(match command {
        Connections::List => {
            let headings = ["CONNECTION", "CREDENTIALS", "WITH"];
            out.list(&team.connections().await?, "connections", headings, |connection| {
                let with = serde_json::Value::from(connection.with.clone());
                [
                    Entry::of(&connection.name),
                    Entry::of(connection.credentials.join(", ")),
                    Entry::of(with),
                ]
            })
        }
        Connections::Set { name, with, with_json, credentials } => {
            let mut connection =
                NewConnection { with: with_json.unwrap_or_default(), ..Default::default() };
            connection.with.extend(args::object(&with));
            for key in credentials {
                let value = input::secret_line(&key)?;
                connection.credentials.insert(key, value);
            }
            team.set_connection(&name, &connection).await?;
            out.done(&format!("Set connection {name}."))
        }
        Connections::Delete { name } => {
            team.delete_connection(&name).await?;
            out.done(&format!("Deleted connection {name}."))
        }
    })
}
