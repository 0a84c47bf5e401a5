//! Azkaban grants rights by project, and Millrace gives roles by team. So no call here changes
//! anyone's access, and one that asks for what is not already so is refused.

use millrace_protocol::api::{ProjectChange, ProjectDetail, Role};
use serde_json::{Value, json};

use crate::params::Params;
use crate::refusal::{Result, refuse, unknown_call};
use crate::session::Visit;

const RIGHTS: [(&str, Role); 5] = [
    ("READ", Role::Viewer),
    ("EXECUTE", Role::Operator),
    ("SCHEDULE", Role::Operator),
    ("WRITE", Role::Developer),
    ("ADMIN", Role::Admin),
];
/// Starts the name of a project's label that notes a group's entry.
const GROUP_LABEL: &str = "azkaban.group.";
const PROXY_LABEL: &str = "azkaban.proxy.";

fn rights_of(role: Role) -> Vec<&'static str> {
    RIGHTS.iter().filter(|(_, least)| role >= *least).map(|(right, _)| *right).collect()
}

/// Only an admin may list the others.
async fn members(visit: &Visit) -> Result<Vec<(String, Role)>> {
    let users = if visit.role == Role::Admin { visit.team.users().await? } else { Vec::new() };
    let others = users.into_iter().filter(|it| it.name != visit.user).map(|it| (it.name, it.role));
    Ok([(visit.user.clone(), visit.role)].into_iter().chain(others).collect())
}

pub async fn of_users(visit: &Visit) -> Result<Value> {
    let entry = |(name, role)| json!({ "username": name, "permission": rights_of(role) });
    Ok(members(visit).await?.into_iter().map(entry).collect())
}

pub fn of_groups(project: &ProjectDetail) -> Value {
    let entry = |(label, rights): (&String, &String)| {
        let rights = Vec::from_iter(rights.split(','));
        Some(json!({ "username": label.strip_prefix(GROUP_LABEL)?, "permission": rights }))
    };
    project.labels.iter().filter_map(entry).collect()
}

pub async fn ajax(
    visit: &Visit,
    project: &ProjectDetail,
    call: &str,
    params: &Params,
) -> Result<Value> {
    match call {
        "getPermissions" => Ok(json!({ "permissions": of_users(visit).await? })),
        "getGroupPermissions" => Ok(json!({ "permissions": of_groups(project) })),
        "addPermission" | "changePermission" => {
            let is_asked =
                |right: &&str| params.flag(&format!("permissions[{}]", right.to_lowercase()));
            let asked = Vec::from_iter(RIGHTS.iter().map(|(right, _)| *right).filter(is_asked));
            let name = params.text("name")?;
            match params.flag("group") {
                true => note_group(visit, project, name, &asked).await,
                false => check_user(visit, name, &asked, call == "changePermission").await,
            }
        }
        "getProxyUsers" => {
            let noted = project.labels.keys().filter_map(|label| label.strip_prefix(PROXY_LABEL));
            Ok(json!({ "proxyUsers": Vec::from_iter(noted) }))
        }
        "addProxyUser" | "removeProxyUser" => {
            note_proxy_user(visit, project, params.text("name")?, call == "addProxyUser").await
        }
        _ => Err(unknown_call(call)),
    }
}

/// Portals add one to each project that they make, and give up on an error.
async fn note_proxy_user(
    visit: &Visit,
    project: &ProjectDetail,
    user: &str,
    is_added: bool,
) -> Result<Value> {
    let who_decides = "The Unix users that a team's jobs may run as are set by each host's owner, \
                       in its agent's configuration.";
    let label = format!("{PROXY_LABEL}{user}");
    if !is_added && !project.labels.contains_key(&label) {
        return Err(refuse(format!("Nothing was changed. {who_decides}")));
    }
    let labels = [(label, is_added.then(|| "listed".to_owned()))].into();
    visit.team.change_project(&project.name, &ProjectChange { description: None, labels }).await?;
    Ok(json!({ "warn": format!("Noted, but that allows and forbids nothing. {who_decides}") }))
}

/// No one has access by way of a group, before or after, so the entry is only a note.
async fn note_group(
    visit: &Visit,
    project: &ProjectDetail,
    group: &str,
    asked: &[&str],
) -> Result<Value> {
    if group == visit.team.name() {
        return Err(refuse(format!(
            "Nothing was changed. Each member of {group} has the rights of their role in all of its projects."
        )));
    }
    let rights = Some(asked.join(",")).filter(|rights| !rights.is_empty());
    let labels = [(format!("{GROUP_LABEL}{group}"), rights)].into();
    visit.team.change_project(&project.name, &ProjectChange { description: None, labels }).await?;
    let warning =
        "Noted, but no one's access has changed: it comes only from their role in the team.";
    Ok(json!({ "warn": warning }))
}

/// Succeeds if the user has the rights that are asked for, and with `only` no others.
async fn check_user(visit: &Visit, name: &str, asked: &[&str], only: bool) -> Result<Value> {
    let member = members(visit).await?.into_iter().find(|(member, _)| visit.means(name, member));
    if member.is_none() && visit.role < Role::Admin {
        return Err(refuse("Permission denied. Need ADMIN access."));
    }
    let held = member.as_ref().map(|(_, role)| rights_of(*role)).unwrap_or_default();
    let is_within = asked.contains(&"ADMIN") || held.iter().all(|right| asked.contains(right));
    if asked.iter().all(|right| held.contains(right)) && (is_within || !only) {
        return Ok(json!({}));
    }
    let standing = member.map_or_else(
        || "is not a member".to_owned(),
        |(_, role)| format!("has the role {role} ({})", held.join(", ")),
    );
    Err(refuse(format!(
        "Nothing was changed. Rights come from a role in the team, for all of its projects, \
         and {name} {standing}. An admin can change that with `millrace user`."
    )))
}
