//! The secrets, variables, connections, limits and artifacts that a private server starts with.

use std::collections::BTreeMap;

use clap::Args;
use millrace_flow::Object;
use millrace_protocol::api::NewConnection;
use millrace_protocol::client::TeamClient;

use crate::args::{self, Pair};
use crate::failure::Outcome;

#[derive(Args, Default)]
pub struct Settings {
    /// A value for `secrets.NAME`, masked wherever it shows
    #[arg(long = "secret", value_name = "NAME=VALUE", value_parser = args::pair)]
    pub secrets: Vec<Pair>,
    /// A value for `vars.NAME`
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = args::pair)]
    pub vars: Vec<Pair>,
    /// One value of a connection, or all of them as NAME={JSON}; `password` and `token` are masked
    #[arg(long = "connection", value_name = "NAME.KEY=VALUE", value_parser = connection_values)]
    connections: Vec<(String, Object)>,
    /// A file for `artifacts['NAME']`
    #[arg(long = "artifact", value_name = "NAME=PATH", value_parser = args::pair)]
    artifacts: Vec<Pair>,
    /// The size of a limit that jobs name under `limits`
    #[arg(long = "limit", value_name = "NAME=N", value_parser = args::limit)]
    limits: Vec<(String, u32)>,
}

fn connection_values(text: &str) -> Result<(String, Object), String> {
    let usage = || "write it as NAME.KEY=VALUE or NAME={JSON}".to_owned();
    let (target, value) = args::pair(text).map_err(|_| usage())?;
    match target.rsplit_once('.') {
        Some((name, key)) => Ok((name.into(), Object::from_iter([(key.into(), value.into())]))),
        None if value.starts_with('{') => Ok((target, args::json_object(&value)?)),
        None => Err(usage()),
    }
}

impl Settings {
    pub fn connections(&self) -> BTreeMap<&str, NewConnection> {
        let mut connections = BTreeMap::<_, NewConnection>::new();
        for (name, values) in &self.connections {
            connections.entry(name.as_str()).or_default().with.extend(values.clone());
        }
        connections
    }

    pub async fn apply(&self, team: &TeamClient) -> Outcome<()> {
        for (name, value) in &self.secrets {
            team.set_secret(name, value.clone().into()).await?;
        }
        for (name, value) in &self.vars {
            team.set_var(name, value).await?;
        }
        for (name, size) in &self.limits {
            team.set_limit(name, *size).await?;
        }
        for (name, connection) in self.connections() {
            team.set_connection(name, &connection).await?;
        }
        for (name, path) in &self.artifacts {
            crate::remote::artifacts::upload(team, name, path.as_ref()).await?;
        }
        Ok(())
    }
}
