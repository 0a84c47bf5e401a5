//! Onboarding with one repeatable call. What can be checked without the scheduler is checked here,
//! and members, whom the scheduler does not know, are made here.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use millrace_flow::context::Secret;
use millrace_protocol::api::{
    Applied, AppliedChange, ApplyOptions, CredentialKind, Declaration, MemberDeclaration,
    NewConnection, NewCredential, Role, TeamDeclaration, User,
};
use millrace_protocol::random_hex;
use utoipa_axum::routes;

use super::extract::{Options, Payload, Segments, check_label, check_name};
use super::members::user_lock;
use super::pools::{check_pool_names, new_join_token};
use super::settings::check_connection;
use super::teams::check_team_name;
use super::{Routes, Shared};
use crate::app::App;
use crate::auth::{Operator, Scope, password};
use crate::error::{Error, Result};
use crate::outbox::Target;
use crate::records::{TokenRecord, UserRecord};
use crate::scheduler::{DeclaredTeam, Mistakes};
use crate::writer::now;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(apply_declaration)).routes(routes!(apply_team))
}

/// Makes or changes several teams, which may refer to each other. For the installation's operator.
#[utoipa::path(put, path = "/api/v1/declaration", params(ApplyOptions), request_body = Declaration, responses((status = 200, body = Applied)))]
async fn apply_declaration(
    State(app): Shared,
    operator: Operator,
    Options(ApplyOptions { dry_run }): Options<ApplyOptions>,
    Payload(wanted): Payload<Declaration>,
) -> Result<Json<Applied>> {
    app.exclusively("declaration".into(), apply(app.clone(), operator, wanted, dry_run)).await
}

/// Makes or changes one team. For the installation's operator.
#[utoipa::path(put, path = "/api/v1/teams/{team}/declaration", params(ApplyOptions), request_body = TeamDeclaration, responses((status = 200, body = Applied)))]
async fn apply_team(
    app: Shared,
    operator: Operator,
    Segments(team): Segments<String>,
    options: Options<ApplyOptions>,
    Payload(wanted): Payload<TeamDeclaration>,
) -> Result<Json<Applied>> {
    let teams = BTreeMap::from([(team, wanted)]);
    apply_declaration(app, operator, options, Payload(Declaration { teams, ..Default::default() }))
        .await
}

async fn apply(
    app: Arc<App>,
    operator: Operator,
    Declaration { mut teams, retention }: Declaration,
    dry_run: bool,
) -> Result<Json<Applied>> {
    let (mut mistakes, mut declared, mut members) = (Mistakes::default(), Vec::new(), Vec::new());
    teams.iter().for_each(|(name, wanted)| check(name, wanted, &mut mistakes));
    for (team, wanted) in &mut teams {
        for (name, url) in &mut wanted.storage_roots {
            let checked = super::roots::check_root(&app, name, url).await;
            *url = mistakes.check(team, &["storage_roots", name], checked).unwrap_or_default();
        }
    }
    mistakes.into_result()?;
    let rates = teams.iter().filter_map(|(name, it)| Some((name.clone(), it.quotas?)));
    let rates: Vec<_> = rates.filter(|_| !dry_run).collect();
    let mut periods = vec![(operator.in_team(crate::audit::INSTALLATION), retention)];
    for (name, wanted) in teams {
        let scope = operator.in_team(&name);
        periods.push((scope.clone(), wanted.retention.clone()));
        members.extend(plan_members(&app, &scope, &wanted).await?);
        declared.push(with_credentials(&app, scope, wanted));
    }
    let mut applied = app.writer.call(move |scheduler| scheduler.apply(&declared, dry_run)).await?;
    rates.iter().for_each(|(team, quotas)| app.rates.set(team, quotas.requests_per_minute));
    for member in members {
        let team = member.scope.team().to_owned();
        applied.changes.push(AppliedChange { team: team.clone(), change: member.change.clone() });
        if !dry_run {
            let lock = user_lock(&team, &member.name);
            applied.credentials.extend(app.exclusively(lock, member.settle(app.clone())).await?);
        }
    }
    for (scope, wanted) in periods {
        applied.changes.extend(super::retention::declare(&app, &scope, wanted, dry_run).await?);
    }
    applied.changes.sort_by(|a, b| a.team.cmp(&b.team));
    applied.credentials.sort_by(|a, b| a.team.cmp(&b.team));
    Ok(Json(applied))
}

fn check(team: &str, wanted: &TeamDeclaration, mistakes: &mut Mistakes) {
    let mut note = |path: &[&str], result| mistakes.check(team, path, result).unwrap_or_default();
    note(&[], check_team_name(team));
    for (name, member) in &wanted.members {
        note(&["members", name], check_label("user", name));
        note(&["members", name, "password"], member.password.iter().try_for_each(password::check));
    }
    for (name, pool) in &wanted.pools {
        note(&["pools", name], check_pool_names(name, &Vec::from_iter(pool.aliases.clone())));
    }
    for name in wanted.project_pools.keys() {
        note(&["project_pools", name], check_name("project", name));
    }
    for name in wanted.limits.keys() {
        note(&["limits", name], check_name("limit", name));
    }
    for (name, route) in &wanted.alerts {
        note(&["alerts", name], check_name("connection", name).and_then(|()| check_route(route)));
    }
}

fn check_route(route: &NewConnection) -> Result<()> {
    match Target::of(&check_connection(route.clone())?) {
        Ok(Some(_)) => Ok(()),
        _ => Err(Error::invalid("an alert route needs `webhook`, or a `url` such as smtp://HOST")),
    }
}

fn credential(scope: &Scope, kind: CredentialKind, name: &str, value: Secret) -> NewCredential {
    NewCredential { team: scope.team().to_owned(), kind, name: name.to_owned(), value }
}

fn with_credentials(app: &App, scope: Scope, wanted: TeamDeclaration) -> DeclaredTeam {
    let record = TokenRecord::new(&app.keys, Some(scope.team()), "admin", Role::Admin, None);
    let token = credential(&scope, CredentialKind::AdminToken, "admin", record.sign(&app.keys));
    let join_tokens = wanted.pools.keys().map(|pool| {
        let (token, id) = new_join_token(app, &scope, pool);
        (pool.clone(), (id, credential(&scope, CredentialKind::JoinToken, pool, token.join_token)))
    });
    let join_tokens = join_tokens.collect();
    DeclaredTeam { scope, wanted, first_token: (record, token), join_tokens }
}

/// A member who is missing, or has another role.
struct MemberStep {
    scope: Scope,
    change: String,
    name: String,
    wanted: MemberDeclaration,
}

async fn plan_members(app: &App, scope: &Scope, team: &TeamDeclaration) -> Result<Vec<MemberStep>> {
    let mut steps = Vec::new();
    for (name, wanted) in team.members.clone() {
        let change = match app.store.user(scope.team(), &name).await?.map(|it| it.user.role) {
            Some(role) if role == wanted.role => continue,
            Some(role) => format!("change member {name} from {role} to {}", wanted.role),
            None => format!("add member {name} as {}", wanted.role),
        };
        steps.push(MemberStep { scope: scope.clone(), change, name, wanted });
    }
    Ok(steps)
}

impl MemberStep {
    /// Under the member's lock. Returns the password if it was made up.
    async fn settle(self, app: Arc<App>) -> Result<Option<NewCredential>> {
        let Self { scope, name, wanted: MemberDeclaration { role, password }, .. } = self;
        let (mut made_up, mut action) = (None, "user.change");
        let mut record = match app.store.user(scope.team(), &name).await? {
            Some(record) => record,
            None => {
                action = "user.create";
                let password = password
                    .unwrap_or_else(|| made_up.insert(Secret::from(random_hex(12))).clone());
                let user = User { name: name.clone(), role, created_at: now() };
                UserRecord { user, password_hash: password::hash(password).await? }
            }
        };
        record.user.role = role;
        let made_up = made_up.map(|it| credential(&scope, CredentialKind::Password, &name, it));
        let event = scope.did(action, format!("{name} as {role}"));
        app.record(event, move |batch| batch.replace_user(scope.team(), &record)).await?;
        Ok(made_up)
    }
}
