//! What one attempt may do. Each refusal names the setting that would allow it.

use std::sync::Arc;

use millrace_flow::job_type::Capabilities;
use millrace_flow::{Object, render};
use millrace_protocol::agent::Assignment;
use serde_json::Value;

use super::{Limit, Policy, Terms};
use crate::account::{self, Account};
use crate::config::Keytab;

pub struct Permit<'a> {
    policy: &'a Policy,
    assignment: &'a Assignment,
    terms: &'a Terms,
    /// None is the agent's own user. A refusal counts only if the job has files or processes.
    account: Result<Option<&'a Arc<Account>>, String>,
}

impl Policy {
    pub fn permit<'a>(&'a self, assignment: &'a Assignment) -> Permit<'a> {
        let terms = self.terms(&assignment.context.run.team);
        Permit { policy: self, assignment, terms, account: self.choose_user(assignment, terms) }
    }

    fn choose_user<'a>(
        &self,
        assignment: &Assignment,
        terms: &'a Terms,
    ) -> Result<Option<&'a Arc<Account>>, String> {
        let (team, accounts) = (&assignment.context.run.team, &terms.accounts);
        let setting = || format!("`team.{team}.users` in the agent's config");
        if accounts.is_empty() && (*team != self.owner || self.is_shared) {
            return Err(format!(
                "on a host that teams share, a job with files or processes needs a Unix user of \
                 its team's own, and {} names none",
                setting()
            ));
        }
        let wanted = assignment.run_as.as_ref();
        let wanted = wanted.filter(|wanted| !(wanted.only_where_mapped && accounts.is_empty()));
        let name = wanted.map(|wanted| render_name(&wanted.user, assignment)).transpose()?;
        let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(accounts.first()) };
        match accounts.iter().find(|account| account.name == name) {
            None if accounts.is_empty() && name == account::own_name() => Ok(None),
            None => Err(format!("it is to run as `{name}`, which {} does not list", setting())),
            found => Ok(found),
        }
    }
}

fn render_name(text: &str, assignment: &Assignment) -> Result<String, String> {
    const KEY: &str = "run_as";
    let with = Object::from_iter([(KEY.to_owned(), text.into())]);
    let Assignment { dialect, context, .. } = assignment;
    let rendered = render::render(*dialect, &with, &Default::default(), &[], context);
    Ok(match &rendered.map_err(|error| error.0)?.with[KEY] {
        Value::String(name) => name.trim().to_owned(),
        Value::Null => String::new(),
        other => other.to_string(),
    })
}

impl<'a> Permit<'a> {
    pub fn account(&self) -> Option<&'a Arc<Account>> {
        *self.account.as_ref().ok()?
    }

    pub fn keytab(&self) -> Option<&'a Keytab> {
        let account = self.account.as_ref().ok()?;
        self.policy.keytabs.get(account.map_or(&self.policy.own_user, |account| &account.name))
    }

    pub fn hosts(&self) -> Option<&'a Arc<Limit>> {
        self.terms.hosts.as_ref()
    }

    pub fn check_team(&self) -> Result<(), String> {
        let team = &self.assignment.context.run.team;
        if self.policy.admitted.as_ref().is_some_and(|teams| !teams.contains(team)) {
            return Err(format!("`teams` in the agent's config does not list `{team}`"));
        }
        Ok(())
    }

    /// The reason is not yet masked.
    pub fn check_job_type(&self, asked: &Capabilities) -> Result<(), String> {
        let Assignment { plugin, context, workspace, .. } = self.assignment;
        let (team, name) = (&context.run.team, &plugin.name);
        let (uses_host, calls_out) = (asked.needs_workspace(), !asked.hosts.is_empty());
        if uses_host || workspace.is_some() {
            self.account.clone()?;
        }
        if *team == self.policy.owner {
            Ok(())
        } else if calls_out && !self.terms.may_call_out {
            Err(format!(
                "`{name}` calls other hosts, which in another team's pool needs \
                 `team.{team}.hosts` in the agent's config"
            ))
        } else if (uses_host || calls_out) && !plugin.bundled && !self.terms.own_job_types {
            Err(format!(
                "the team's own job type `{name}` asks for programs, files or the network, which \
                 in another team's pool needs `team.{team}.own_job_types` in the agent's config"
            ))
        } else {
            Ok(())
        }
    }

    /// `variables` are those that the job and its type set. The reason is not yet masked.
    pub fn check_program<'v>(
        &self,
        program: &mut String,
        variables: impl Iterator<Item = &'v str>,
    ) -> Result<(), String> {
        let limit = self.terms.programs.as_ref();
        limit.map_or(Ok(()), |limit| limit.check_program(program, variables))
    }
}
