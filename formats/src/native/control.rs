//! What is particular to the jobs that the control plane carries out itself.

use millrace_flow::Job;
use millrace_flow::links::FlowName;
use millrace_flow::model::Control;

use super::field::{Field, Fields};
use crate::Report;

pub const FOR_AGENTS: [&str; 8] =
    ["env", "pool", "labels", "limits", "queue_timeout", "exit_codes", "on_lost", "run_as"];

/// Refuses the keys that only an agent could honour, and drops those that came from `defaults`.
pub(super) fn check(
    control: Control,
    job: &mut Job,
    whole: Field<'_>,
    fields: &Fields<'_>,
    given: &Fields<'_>,
    report: &mut Report,
) {
    for field in FOR_AGENTS.iter().filter_map(|key| fields.get(key)) {
        let key = field.key;
        field.error(report, format!("the server carries out a job of type `{control}`, with no agent, so it takes no `{key}`"));
    }
    (job.pool, job.queue_timeout, job.on_lost, job.run_as) = Default::default();
    (job.limits, job.labels, job.exit_codes) = Default::default();

    match (control, &job.connection) {
        (Control::Email, None) => whole.error(
            report,
            "an `email` job needs `with.connection`, the name of an SMTP connection",
        ),
        (Control::Email, Some(_)) | (_, None) => {}
        (_, Some(_)) => {
            whole.error(report, format!("a job of type `{control}` takes no `with.connection`"))
        }
    }
    if let (Control::Flow | Control::WaitFlow, Some(field)) = (control, given.get("flow"))
        && let Some(name) = field.node.text()
    {
        field.accept(name.parse::<FlowName>(), report);
    }
}
