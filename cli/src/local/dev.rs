//! `millrace dev`: a private installation that stays up until it is interrupted.

use std::path::PathBuf;

use clap::Args;
use millrace_protocol::api::Project;
use millrace_protocol::client::TeamClient;
use serde_json::json;

use super::installation::{self, Installation, LOCAL, Options};
use super::settings::Settings;
use crate::failure::{Outcome, Status};
use crate::output::{Output, count, inert};
use crate::runtime::Interrupts;
use crate::{args, project};

#[derive(Args)]
pub struct DevArgs {
    /// A project to deploy, with its schedules live: a folder or a zip
    path: Option<PathBuf>,
    /// The loopback port to serve on; 0 takes any free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// How many jobs run at once [default: twice the cores, from 4 to 64]
    #[arg(long, value_name = "N", value_parser = args::slots())]
    slots: Option<u32>,
    #[command(flatten)]
    settings: Settings,
}

pub fn dev(args: DevArgs, out: &Output) -> Outcome {
    installation::host(async {
        let mut interrupts = Interrupts::catch_with_hangup()?;
        let options = Options { port: args.port, slots: args.slots, single_run: false };
        let mut local = Installation::start(options).await?;
        let team = local.team.clone();
        let outcome = async {
            let project = local.unless_interrupted(&mut interrupts, deploy(&args, &team, out)).await?;
            let answer = json!({ "url": local.url, "team": LOCAL, "token": local.token, "sign_in": sign_in_link(&local), "project": project });
            out.answer(&answer, || welcome(&local, project.as_ref()));
            tokio::select! {
                failure = local.broken() => return Err(failure),
                () = interrupts.next() => {}
            }
            local.cancelling_on_interrupt(&mut interrupts, true, out, installation::end_all_runs(&team)).await
        }
        .await;
        local.stop(&[]).await;
        outcome.map(|()| Status::Success)
    })
}

async fn deploy(args: &DevArgs, team: &TeamClient, out: &Output) -> Outcome<Option<Project>> {
    args.settings.apply(team).await?;
    let Some(path) = &args.path else { return Ok(None) };
    let deployed = project::deploy(
        team,
        &project::local_name(path),
        path,
        project::Firing::FromNow,
        &Default::default(),
    )
    .await?;
    out.diagnostics(&deployed.diagnostics, Some(path));
    Ok(Some(deployed.project))
}

fn sign_in_link(local: &Installation) -> String {
    format!("{}/ui/login?token={}", local.url, local.token.expose())
}

fn welcome(local: &Installation, project: Option<&Project>) -> String {
    let mut text = format!("Listening on {}\n", local.url);
    if let Some(project) = project {
        text +=
            &format!("Deployed {} with {}.\n", project.name, count(project.flows.len(), "flow"));
    }
    let first_step = match project.and_then(|project| Some((&project.name, project.flows.first()?)))
    {
        Some((project, flow)) => inert(&format!("millrace start {project}/{flow} --wait")),
        None => "millrace deploy PATH".into(),
    };
    format!(
        "{text}\nTo sign in, open this in a browser:\n\n  {}\n\n\
         Or in another terminal:\n\n  export MILLRACE_SERVER={}\n  export MILLRACE_TOKEN={}\n  \
         {first_step}\n\nCtrl-C cancels its runs, stops it and removes its data.",
        sign_in_link(local),
        local.url,
        local.token.expose(),
    )
}
