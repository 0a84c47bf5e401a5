//! The properties that concern a whole flow: those of its last job in Flow 1.0, inherited ones
//! included, and its top-level `config` in Flow 2.0.

use jiff::tz::TimeZone;
use millrace_flow::model::{AfterFailure, Notify, Occasion};
use millrace_flow::{Flow, names, time};

use super::source::{NamedFlow, Setting, Source};
use crate::Report;

pub const ZONE_KEY: &str = "millrace.timezone";
pub const THREADS: &str = "flow.num.job.threads";
const USUAL_THREADS: u32 = 10;

/// To Azkaban, any end but success is a failure.
pub const MAIL_LISTS: [(&str, &[Occasion]); 3] = [
    ("failure.emails", &[Occasion::Failed, Occasion::Cancelled]),
    ("success.emails", &[Occasion::Succeeded]),
    ("notify.emails", &[Occasion::Failed, Occasion::Cancelled, Occasion::Succeeded]),
];

/// The IANA zone of this host, which `$TZ` overrides. It is that of a flow that names none.
pub fn host_zone() -> String {
    let zone = TimeZone::system();
    let known = zone.iana_name().filter(|name| time::zone(name).is_ok());
    known.filter(|name| !name.ends_with("UTC")).unwrap_or("UTC").to_owned()
}

pub fn apply(source: &Source, named: &NamedFlow, flow: &mut Flow, report: &mut Report) {
    let setting = |key: &str| {
        let found = source.flow_setting(named, key).map(Setting::trimmed);
        found.filter(|setting| !setting.value.is_empty())
    };
    let zone = setting(ZONE_KEY).and_then(|Setting { value, place }| {
        time::zone(&value).map_err(|problem| place.error(report, problem)).ok().map(|_| value)
    });
    let zone = zone.unwrap_or_else(host_zone);
    flow.schedules.iter_mut().for_each(|schedule| schedule.timezone.clone_from(&zone));
    flow.timezone = Some(zone);

    flow.after_failure = setting("failure.action")
        .and_then(|action| failure_action(&action, report))
        .unwrap_or(AfterFailure::FinishRunning);

    let threads = setting(THREADS).and_then(|Setting { value, place }| {
        let most = value.parse().ok().filter(|&most| most > 0);
        if most.is_none() {
            let message =
                format!("`{THREADS}` counts as {USUAL_THREADS}: it must be a whole number above 0");
            place.warning(report, message);
        }
        most
    });
    flow.max_parallel = threads.or(Some(USUAL_THREADS));
    flow.max_parallel_param = Some(THREADS.into());

    flow.notify_early = true;
    for (key, occasions) in MAIL_LISTS {
        let to = setting(key).map(|list| addresses(key, &list, report)).unwrap_or_default();
        add_addresses(&mut flow.notify, occasions, &to);
    }
}

fn failure_action(action: &Setting, report: &mut Report) -> Option<AfterFailure> {
    match action.value.to_ascii_lowercase().as_str() {
        "finish_currently_running" => Some(AfterFailure::FinishRunning),
        "finish_all_possible" => Some(AfterFailure::Continue),
        "cancel_all" => Some(AfterFailure::CancelAll),
        _ => {
            let message = "this `failure.action` has no effect; use finish_currently_running, \
                           finish_all_possible or cancel_all";
            action.place.warning(report, message);
            None
        }
    }
}

fn addresses(key: &str, list: &Setting, report: &mut Report) -> Vec<String> {
    let mut all = Vec::new();
    for item in list.value.split([',', ';']).flat_map(str::split_whitespace) {
        if names::is_mail(item) && names::check_target(item).is_ok() {
            all.push(item.to_lowercase());
        } else {
            let item = names::excerpt(item);
            let message =
                format!("no mail goes to `{item}`: `{key}` takes addresses, with no `${{}}`");
            list.place.warning(report, message);
        }
    }
    all
}

/// Those told of one occasion share a message, as far as they fit in a target.
fn add_addresses(notify: &mut Notify, occasions: &[Occasion], addresses: &[String]) {
    for address in addresses {
        for occasion in occasions {
            let targets = notify.entry(*occasion).or_default();
            if targets.iter().flat_map(|target| target.split(',')).any(|other| other == address) {
                continue;
            }
            match targets.last_mut() {
                Some(last) if last.len() + address.len() < names::LONGEST_TARGET => {
                    *last = format!("{last},{address}");
                }
                _ => targets.push(address.clone()),
            }
        }
    }
}
