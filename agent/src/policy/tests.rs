//! The rules alone, with made-up users. `tests/host/` has them on real ones.

use millrace_protocol::agent::Assignment;
use serde_json::{Value, json};

use super::*;
use crate::config::Limits;

const SHARED: &str = "team.sales.users = ['ann']\nteam.web.users = ['bob', 'cy']";

/// For a pool of `sales`.
fn policy(text: &str) -> Result<Policy, String> {
    let place = |offset: usize| format!("agent.toml:{}", text[..offset].split('\n').count());
    let usual = Config::new("http://server", "data");
    let config = toml::from_str::<Limits>(text).unwrap().impose(usual, ".".as_ref(), place);
    let find = |name: &str| {
        let uid = match name {
            "root" | "toor" => 0,
            "agent" => rustix::process::getuid().as_raw(),
            _ => 4_000_000 + u32::from(name.as_bytes()[0]),
        };
        Ok(Account { name: name.into(), uid, ..Account::default() })
    };
    Policy::with_users(&config, "sales", find, true).map_err(|error| format!("{error:#}"))
}

fn assignment(team: &str, run_as: Value, bundled: bool) -> Assignment {
    let mut assignment: Assignment = serde_json::from_value(json!({
        "id": "1-0-0-1-0",
        "plugin": {"name": "type", "version": "1.0.0", "digest": "", "bundled": bundled},
        "dialect": "native",
        "with": {},
        "run_as": run_as,
        "context": {"vars": {"user": "cy", "blank": ""}},
    }))
    .unwrap();
    let run = Arc::make_mut(&mut assignment.context.run);
    (run.team, run.timezone) = (team.into(), "UTC".into());
    assignment
}

fn judge(config: &str, assignment: &Assignment, asked: Value) -> Result<String, String> {
    let policy = policy(config).unwrap();
    let permit = policy.permit(assignment);
    permit.check_team()?;
    permit.check_job_type(&serde_json::from_value(asked).unwrap())?;
    Ok(permit.account().map_or("the agent's", |account| &account.name).into())
}

/// The user that a command gets.
fn user(config: &str, team: &str, run_as: Value) -> Result<String, String> {
    judge(config, &assignment(team, run_as, true), json!({"programs": ["*"]}))
}

#[track_caller]
fn assert_names<T>(outcome: Result<T, String>, words: &str) {
    let reason = outcome.err().expect("it was allowed");
    assert!(reason.contains(words), "{reason:?} does not say {words:?}");
}

#[test]
fn a_job_gets_only_a_user_of_its_own_team() {
    assert_eq!(user(SHARED, "web", Value::Null).unwrap(), "bob");
    assert_eq!(user(SHARED, "web", json!({"user": "{{ vars.user }}"})).unwrap(), "cy");
    assert_eq!(user(SHARED, "web", json!({"user": "{{ vars.blank }}"})).unwrap(), "bob");
    for name in ["ann", "root", &account::own_name()] {
        let run_as = json!({"user": name, "only_where_mapped": true});
        assert_names(user(SHARED, "web", run_as), "`team.web.users`");
    }
}

#[test]
fn with_no_users_only_the_owner_starts_processes_and_only_on_a_host_of_its_own() {
    assert_eq!(user("", "sales", Value::Null).unwrap(), "the agent's");
    let imported = json!({"user": "etl", "only_where_mapped": true});
    assert_eq!(user("", "sales", imported).unwrap(), "the agent's");
    assert_names(user("", "sales", json!({"user": "etl"})), "`team.sales.users`");
    assert_names(user("", "web", Value::Null), "`team.web.users`");
    assert_names(user("team.web.users = ['bob']", "sales", Value::Null), "`team.sales.users`");
    assert_names(user("teams = ['web']", "sales", Value::Null), "`teams`");
}

#[test]
fn another_teams_job_types_get_only_what_is_granted() {
    let (bundled, own) =
        (assignment("web", Value::Null, true), assignment("web", Value::Null, false));
    let (network, files) = (|| json!({"hosts": ["*"]}), || json!({"files": true}));
    judge("", &own, json!({"secrets": ["key"]})).unwrap();
    assert_names(judge("", &bundled, network()), "`team.web.hosts`");
    judge("team.web.hosts = ['a.example']", &bundled, network()).unwrap();
    assert_names(judge("team.web.hosts = ['*']", &bundled, files()), "`team.web.users`");
    for asked in [network(), files()] {
        assert_names(judge(SHARED, &own, asked.clone()), "`team.web.own_job_types`");
        judge(&format!("{SHARED}\nteam.web.own_job_types = true"), &own, asked).unwrap();
    }
}

#[test]
fn a_config_that_would_not_keep_teams_apart_is_refused() {
    for name in ["root", "toor", "agent"] {
        let refusal = policy(&format!("\nteam.web.users = ['{name}']"));
        assert_names(refusal, &format!("agent.toml:2: `team.web.users`: `{name}` could read"));
    }
    assert_names(policy("team.a.users = ['bob']\nteam.b.users = ['bobby']"), "team `a` already");
    let stray = "[kerberos.etl]\nprincipal = 'etl'\nkeytab = 'k'";
    assert_names(policy(stray), "agent.toml:3: no job runs as `etl`");
    let cautions = policy("team.sales.users = ['root']\nprograms = ['bash']").unwrap().cautions();
    assert!(cautions[0].contains("every program") && cautions[1].contains("run as root"));
}
