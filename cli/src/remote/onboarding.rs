//! Ways into a team besides being added: invitations, and groups of the identity provider.

use clap::{Args, Subcommand};
use millrace_protocol::api::{Acceptance, NewInvitation, Role};
use millrace_protocol::client::TeamClient;

use super::members::role;
use super::session::{Session, anonymous, remember_login};
use crate::failure::Outcome;
use crate::input;
use crate::output::{Entry, Output, instant};

#[derive(Args)]
pub struct InvitationArgs {
    #[command(subcommand)]
    command: Invitations,
    /// As the operator: invitations to found a team
    #[arg(long, global = true)]
    new_team: bool,
}

#[derive(Subcommand)]
enum Invitations {
    /// List those that have not been used
    List,
    /// Print a code that one person can give to `millrace signup`
    Create {
        /// [default: viewer]
        #[arg(long, value_parser = role())]
        role: Option<Role>,
        /// [default: 7d]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<String>,
    },
    /// Take an invitation back
    Revoke { id: String },
}

#[derive(Args)]
#[command(after_help = "With an invitation to found a team, --team is its name.")]
pub struct SignupArgs {
    /// The server's URL
    #[arg(long, value_name = "URL", env = "MILLRACE_SERVER")]
    server: String,
    /// The name to sign in with from now on
    #[arg(long, value_name = "NAME")]
    user: String,
}

#[derive(Subcommand)]
pub enum Groups {
    /// List the groups that have a role
    List,
    /// Give a group's members a role
    Set {
        name: String,
        #[arg(long, value_parser = role())]
        role: Role,
    },
    /// Take a group's role away, which ends its logins
    Delete { name: String },
}

pub async fn invitations(args: InvitationArgs, session: Session, out: &Output) -> Outcome {
    let team = if args.new_team { None } else { Some(session.team().await?) };
    let invitations = session.client.invitations(team.as_ref().map(TeamClient::name));
    Ok(match args.command {
        Invitations::List => {
            let headings = ["ID", "ROLE", "BY", "EXPIRES"];
            out.list(&invitations.list().await?, "invitations", headings, |it| {
                [&it.id, it.role.as_str(), &it.created_by, &instant(it.expires_at)].map(Entry::of)
            })
        }
        Invitations::Create { role, expires_in } => {
            let issued = invitations.create(&NewInvitation { role, expires_in }).await?;
            let until = instant(issued.about.expires_at);
            let usage = format!("A code for `millrace signup`, good once until {until}:");
            out.token(&issued, issued.code.expose(), &usage)
        }
        Invitations::Revoke { id } => {
            invitations.revoke(&id).await?;
            out.done(&format!("Revoked invitation {id}."))
        }
    })
}

pub async fn signup(args: SignupArgs, team: Option<String>, out: &Output) -> Outcome {
    let (server, client) = anonymous(&[args.server])?;
    let (code, password) =
        (input::secret_line("invitation's code")?, input::secret_line("new password")?);
    let session = client.sign_up(&Acceptance { code, name: args.user, password, team }).await?;
    remember_login((server, crate::trust::given()), session.issued, out).await
}

pub async fn groups(command: Groups, team: &TeamClient, out: &Output) -> Outcome {
    Ok(match command {
        Groups::List => out.list(&team.groups().await?, "groups", ["GROUP", "ROLE"], |group| {
            [Entry::of(&group.name), Entry::of(group.role)]
        }),
        Groups::Set { name, role } => {
            team.set_group(&name, role).await?;
            out.done(&format!("Members of {name} sign in to team {} as {role}.", team.name()))
        }
        Groups::Delete { name } => {
            team.delete_group(&name).await?;
            out.done(&format!("The group {name} has no role any more."))
        }
    })
}
