//! Which of `job.notification.EVENT.N.*` a job has. Their values are read when the call is due.

use millrace_flow::model::{Callback, Occasion};
use millrace_flow::properties::Lookup;

use super::source::Setting;
use crate::Report;

pub const PREFIX: &str = "job.notification.";
const MOST: u32 = 3;
const EVENTS: [&str; 4] = ["started", "success", "failure", "completed"];

/// `may_fail` is `job.succeed.on.failure`, with which a failure is only a completion.
pub fn of_job<'a>(setting: impl Fn(&str) -> Option<&'a Setting>, may_fail: bool) -> Vec<Callback> {
    let succeeded = (Occasion::Succeeded, "succeeded");
    let failed = (Occasion::Failed, if may_fail { "failed_succeeded" } else { "failed" });
    let killed = (Occasion::Cancelled, "killed");
    let occasions: [&[_]; 4] = [
        &[(Occasion::Started, "running")],
        &[succeeded],
        if may_fail { &[killed] } else { &[failed, killed] },
        &[succeeded, failed, killed],
    ];
    let mut callbacks = Vec::new();
    for (event, occasions) in EVENTS.iter().zip(occasions) {
        let names = (1..=MOST).map(|number| format!("{PREFIX}{event}.{number}"));
        for name in names.take_while(|name| setting(&format!("{name}.url")).is_some()) {
            callbacks.extend(occasions.iter().map(|&(on, status)| Callback {
                on,
                request: Lookup::Callback { name: name.clone(), status: status.into() }.into(),
            }));
        }
    }
    callbacks
}

/// Warns of a key that belongs to no call, or to one that cannot be made.
pub fn check<'a>(
    (key, given): (&str, &Setting),
    setting: impl Fn(&str) -> Option<&'a Setting>,
    report: &mut Report,
) {
    let Some(rest) = key.strip_prefix(PREFIX) else { return };
    let problem = match rest.split('.').collect::<Vec<_>>()[..] {
        [event, number @ ("1" | "2" | "3"), part @ ("url" | "method" | "body" | "headers")]
            if EVENTS.contains(&event) =>
        {
            let urls = ["1", "2", "3"].into_iter().filter(|other| *other <= number);
            let body = (part == "method" && given.value.trim().eq_ignore_ascii_case("POST"))
                .then(|| format!("{PREFIX}{event}.{number}.body"));
            let mut needed = urls.map(|other| format!("{PREFIX}{event}.{other}.url")).chain(body);
            let Some(missing) = needed.find(|key| setting(key).is_none()) else { return };
            format!("there is no `{missing}`")
        }
        _ => {
            format!("write {PREFIX}{{{}}}.{{1,2,3}}.{{url,method,body,headers}}", EVENTS.join(","))
        }
    };
    given.place.warning(report, format!("`{key}` makes no call: {problem}"));
}
