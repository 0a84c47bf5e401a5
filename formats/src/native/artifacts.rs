//! A flow's `workspace` and a job's `artifacts`.

use millrace_flow::handover::{MAX_PRODUCERS, parse_pattern};
use millrace_flow::{Flow, Job};

use super::field::Field;
use super::references::is_template;
use crate::Report;
use crate::catalog::JobType;

/// With whether it is isolated.
pub(super) const WORKSPACES: &[(&str, bool)] = &[("shared", false), ("isolated", true)];

pub(super) fn read(
    field: Field<'_>,
    job: &Job,
    job_type: Option<&JobType>,
    report: &mut Report,
) -> Vec<String> {
    if job_type.is_some_and(|it| !it.manifest.capabilities.needs_workspace()) {
        let name = &job.job_type;
        field.error(report, format!("`{name}` makes no files, so it cannot have `artifacts`"));
    }
    let pattern = |item: Field<'_>| {
        let text = item.spelling(report)?;
        // What a template gives is checked by the agent.
        if !is_template(text) {
            item.accept(parse_pattern(text), report)?;
        }
        Some(text.to_owned())
    };
    field.items().filter_map(pattern).collect()
}

pub(super) fn check_count(flow: &Flow, root: Field<'_>, report: &mut Report) {
    let count = flow.jobs.iter().filter(|job| !job.artifacts.is_empty()).count();
    if count > MAX_PRODUCERS {
        let advice = "write jobs that are alike as one with `for_each`";
        root.error(
            report,
            format!("{MAX_PRODUCERS} jobs may have `artifacts`, not {count}; {advice}"),
        );
    }
}
