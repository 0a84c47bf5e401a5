//! SLAs, which are the deadlines among a run's options.

use jiff::SignedDuration;
use millrace_flow::options::TimeLimit;
use millrace_protocol::api::Flow;
use serde_json::{Value, json};

use crate::options::{addresses, targets};
use crate::params::Params;
use crate::refusal::{Result, refuse};

fn read_one(setting: &str, mail: &[String]) -> Option<TimeLimit> {
    let [job, rule, time, emails, kills] = Vec::from_iter(setting.split(',').map(str::trim))[..]
    else {
        return None;
    };
    let (hours, minutes) = time.split_once(':')?;
    let [hours, minutes] = [hours, minutes].map(|part| part.parse::<u16>().ok().map(i64::from));
    let [emails, cancel] = [emails, kills].map(|flag| flag.eq_ignore_ascii_case("true"));
    Some(TimeLimit {
        job: Some(job.to_owned()).filter(|job| !job.is_empty()),
        within: SignedDuration::from_mins(hours? * 60 + minutes?),
        // `slaInfo` of Azkaban 4 shows the second.
        must_succeed: ["SUCCESS", "SUCCEED"].contains(&rule),
        notify: if emails { mail.to_vec() } else { Vec::new() },
        cancel,
    })
}

/// Those given as `name[0]`, `name[1]` and so on.
pub fn read(params: &Params, name: &str) -> Result<Vec<TimeLimit>> {
    let mut settings = Vec::from_iter(params.group(name));
    settings.sort_by_key(|(position, _)| (position.len(), *position));
    let mail = if settings.is_empty() { Vec::new() } else { targets(params, "slaEmails")? };
    let read = |(_, setting): (_, &str)| match read_one(setting, &mail) {
        Some(limit) if limit.cancel || !limit.notify.is_empty() => Ok(limit),
        Some(_) => {
            Err(refuse(format!("SLA '{setting}' needs an action: mail to slaEmails, or kill.")))
        }
        None => Err(refuse(format!("SLA '{setting}' must be job,rule,H:MM,email,kill."))),
    };
    settings.into_iter().map(read).collect()
}

fn actions(limit: &TimeLimit, mail: &'static str) -> Vec<&'static str> {
    let mails = (!limit.notify.is_empty()).then_some(mail);
    mails.into_iter().chain(limit.cancel.then_some("KILL")).collect()
}

pub fn info(flow: &Flow, limits: &[TimeLimit]) -> Value {
    let mut info = json!({ "allJobNames": Vec::from_iter(flow.jobs.iter().map(|job| &job.name)) });
    let setting = |limit: &TimeLimit| {
        json!({
            "id": limit.job.as_deref().unwrap_or_default(),
            "rule": if limit.must_succeed { "SUCCESS" } else { "FINISH" },
            "duration": format!("{}m", limit.within.as_mins()), "actions": actions(limit, "EMAIL"),
        })
    };
    if !limits.is_empty() {
        let mail = limits.iter().map(|limit| &limit.notify).find(|list| !list.is_empty());
        info["slaEmails"] = json!(addresses(mail));
        info["settings"] = limits.iter().map(setting).collect();
    }
    info
}

/// As a schedule's `slaOptions`.
pub fn as_options(flow: &str, limits: &[TimeLimit]) -> Value {
    let option = |limit: &TimeLimit| {
        let of = if limit.job.is_some() { "JOB" } else { "FLOW" };
        json!({
            "type": format!("{of}_{}", if limit.must_succeed { "SUCCEED" } else { "FINISH" }),
            "flowName": flow, "jobName": limit.job.as_deref().unwrap_or_default(),
            "duration": limit.within.as_secs(), "actions": actions(limit, "ALERT"),
            "emails": addresses(Some(&limit.notify)),
        })
    };
    limits.iter().map(option).collect()
}
