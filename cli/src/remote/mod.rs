//! The commands that talk to a server.

pub mod alerts;
mod apply;
pub mod artifacts;
mod audit;
mod backfills;
mod investigating;
mod keys;
mod limits;
mod links;
mod logs;
mod members;
mod onboarding;
mod overview;
mod pools;
mod projects;
mod quotas;
mod repair;
mod retention;
mod roots;
mod run_options;
mod runs;
mod schedules;
mod scope;
mod session;
mod settings;
mod sources;
mod sso;

use clap::Subcommand;

pub use self::session::Session;
use crate::failure::Outcome;
use crate::output::Output;

#[derive(Subcommand)]
pub enum Command {
    /// Sign in to a server, and remember it
    Login(session::LoginArgs),
    /// Forget the saved sign-in
    Logout,
    /// Say who you are signed in as
    Whoami,
    /// Change your own password, and sign in with it
    Password,
    /// Become a member with an invitation's code, and sign in
    Signup(onboarding::SignupArgs),
    #[command(flatten)]
    InTeam(TeamCommand),
    /// Create teams, and change a team's default pool
    #[command(subcommand)]
    Team(members::Teams),
    /// List or export who did what, and what was refused
    Audit(audit::AuditArgs),
    /// Invite people to join a team, or to found one
    Invitation(onboarding::InvitationArgs),
    /// Rotate the keys that sign tokens and encrypt secrets
    #[command(subcommand)]
    Key(keys::Keys),
    /// On a server's host: replace the operator's token
    AdminToken(keys::AdminTokenArgs),
    /// Make teams, members, pools, quotas, limits and alert routes as a file says, as the operator
    Apply(apply::ApplyArgs),
    /// Report slot time, runs, jobs and storage: the team's, or as the operator every team's
    Usage(quotas::UsageArgs),
    /// Say how long history is kept: the team's, or as the operator every team's by default
    #[command(subcommand)]
    Retention(retention::Command),
}

#[derive(Subcommand)]
pub enum TeamCommand {
    /// Upload a project
    Deploy(projects::DeployArgs),
    /// Start a run of a deployed flow
    Start(runs::StartArgs),
    /// Show what needs attention, what is running and what fires next
    Overview(overview::OverviewArgs),
    /// List flows, with their latest runs and when they fire next
    Flows(overview::FlowsArgs),
    /// Show how each job of a flow did in its latest runs
    Grid(overview::GridArgs),
    /// List runs, the newest first
    Runs(runs::ListArgs),
    /// Show a run and its jobs
    Show { run: i64 },
    /// Print what a run's jobs printed
    Logs(logs::LogsArgs),
    /// Say why a run's jobs are not running, or did not succeed
    Why { run: i64 },
    /// Say what differs between a run and its flow's last success
    Diff(investigating::DiffArgs),
    /// Cancel, rerun, pause or resume many runs
    Bulk(investigating::BulkArgs),
    #[command(flatten)]
    Repair(repair::Command),
    /// Run flows for past dates
    #[command(subcommand)]
    Backfill(backfills::Backfills),
    /// Manage projects and their versions
    #[command(subcommand)]
    Project(projects::Projects),
    /// Manage schedules
    #[command(subcommand)]
    Schedule(schedules::Schedules),
    /// Manage a team's members
    #[command(subcommand)]
    User(members::Users),
    /// Give groups of the identity provider a role in the team
    #[command(subcommand)]
    Group(onboarding::Groups),
    /// Manage tokens for scripts and CI
    #[command(subcommand)]
    Token(members::Tokens),
    /// Manage pools, their agents and who may use them
    #[command(subcommand)]
    Pool(pools::Pools),
    /// Manage secrets, which can never be read back
    #[command(subcommand)]
    Secret(settings::Secrets),
    /// Large files, such as jars, that jobs use, and the files that jobs leave
    #[command(subcommand)]
    Artifact(artifacts::Artifacts),
    /// Manage variables
    #[command(subcommand)]
    Var(settings::Vars),
    /// Manage connections: named defaults and credentials for jobs
    #[command(subcommand)]
    Connection(settings::Connections),
    /// Manage limits on how many jobs use something at once, across flows
    #[command(subcommand)]
    Limit(limits::Limits),
    /// Show the team's quotas, or set them as the operator
    #[command(subcommand)]
    Quota(quotas::Command),
    /// List and read the folders that the server reads for the team, or set them as the operator
    #[command(subcommand)]
    StorageRoot(roots::Command),
    /// List alerts and mail, and how their delivery has gone
    Alerts(alerts::AlertsArgs),
    /// List which flows start on, wait for or call which
    Links,
}

pub async fn dispatch(command: Command, team: Option<String>, out: &Output) -> Outcome {
    let team = team.filter(|team| !team.is_empty());
    let command = match command {
        Command::Login(args) => return session::login(args, team, out).await,
        Command::Logout => return session::logout(out).await,
        Command::Whoami => return Session::find(team)?.whoami(out).await,
        Command::Team(command) => return members::teams(command, Session::find(team)?, out).await,
        Command::Password => return Session::find(team)?.change_password(out).await,
        Command::Audit(args) => return audit::audit(args, Session::find(team)?, out).await,
        Command::Signup(args) => return onboarding::signup(args, team, out).await,
        Command::Invitation(args) => {
            return onboarding::invitations(args, Session::find(team)?, out).await;
        }
        Command::Key(command) => return keys::keys(command, out).await,
        Command::AdminToken(args) => return keys::replace_admin_token(args, out).await,
        Command::Apply(args) => return apply::apply(args, out).await,
        Command::Usage(args) => return quotas::usage(args, Session::find(team)?, out).await,
        Command::Retention(command) => {
            return retention::retention(command, Session::find(team)?, out).await;
        }
        Command::InTeam(command) => command,
    };
    let team = &Session::find(team)?.team().await?;
    match command {
        TeamCommand::Deploy(args) => projects::deploy(args, team, out).await,
        TeamCommand::Start(args) => runs::start(args, team, out).await,
        TeamCommand::Overview(args) => overview::overview(args, team, out).await,
        TeamCommand::Flows(args) => overview::flows(args, team, out).await,
        TeamCommand::Grid(args) => overview::grid(args, team, out).await,
        TeamCommand::Runs(args) => runs::list(args, team, out).await,
        TeamCommand::Show { run } => runs::show(run, team, out).await,
        TeamCommand::Logs(args) => logs::logs(args, team, out).await,
        TeamCommand::Why { run } => investigating::why(run, team, out).await,
        TeamCommand::Diff(args) => investigating::diff(args, team, out).await,
        TeamCommand::Bulk(args) => investigating::bulk(args, team, out).await,
        TeamCommand::Repair(command) => repair::repair(command, team, out).await,
        TeamCommand::Backfill(command) => backfills::backfills(command, team, out).await,
        TeamCommand::Project(command) => projects::projects(command, team, out).await,
        TeamCommand::Schedule(command) => schedules::schedules(command, team, out).await,
        TeamCommand::User(command) => members::users(command, team, out).await,
        TeamCommand::Group(command) => onboarding::groups(command, team, out).await,
        TeamCommand::Token(command) => members::tokens(command, team, out).await,
        TeamCommand::Pool(command) => pools::pools(command, team, out).await,
        TeamCommand::Secret(command) => settings::secrets(command, team, out).await,
        TeamCommand::Artifact(command) => artifacts::artifacts(command, team, out).await,
        TeamCommand::Var(command) => settings::vars(command, team, out).await,
        TeamCommand::Connection(command) => settings::connections(command, team, out).await,
        TeamCommand::Limit(command) => limits::limits(command, team, out).await,
        TeamCommand::Quota(command) => quotas::quotas(command, team, out).await,
        TeamCommand::StorageRoot(command) => roots::roots(command, team, out).await,
        TeamCommand::Links => links::list(team, out).await,
        TeamCommand::Alerts(args) => alerts::list(args, team, out).await,
    }
}
