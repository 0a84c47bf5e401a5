//! A job with `jobs` of its own: a group, which starts them and ends when they all have.

use std::collections::HashMap;

use millrace_flow::Job;

use super::field::Field;
use super::job::{self, Declared, Surroundings};
use super::{keys, policy};
use crate::Report;

/// What a group shows as its type.
pub const GROUP: &str = "group";

/// A job's map, and the group that it is in.
pub(super) struct Listed<'a> {
    pub field: Field<'a>,
    pub group: Option<String>,
}

impl Listed<'_> {
    pub fn full_name(&self, name: &str) -> String {
        self.group.as_ref().map_or_else(|| name.to_owned(), |group| format!("{group}:{name}"))
    }
}

/// Every job at any depth, each group directly before its members.
pub(super) fn list<'a>(
    jobs: Field<'a>,
    group: Option<&str>,
    all: &mut Vec<Listed<'a>>,
    report: &mut Report,
) {
    for field in jobs.entries(report).into_values() {
        let listed = Listed { field, group: group.map(str::to_owned) };
        let name = listed.full_name(field.key);
        all.push(listed);
        if let Some(members) = field.node.get("jobs").filter(|_| name.len() <= job::MAX_NAME_BYTES)
        {
            list(field.child(members), Some(&name), all, report);
        }
    }
}

pub(super) fn read<'a>(
    listed: &Listed<'a>,
    surroundings: &mut Surroundings<'_, 'a, '_>,
    report: &mut Report,
) -> Declared<'a> {
    let whole = listed.field;
    let mut declared = if whole.node.get("jobs").is_some() {
        let fields = whole.fields(&keys::GROUP, report);
        let mut group = Job { job_type: GROUP.into(), is_group: true, ..Job::default() };
        policy::apply(&mut group, &fields, report);
        job::read_ordering(group, Vec::new(), &fields, surroundings.flow, report)
    } else {
        job::read(whole, surroundings, report)
    };
    let job = &mut declared.job;
    (job.name, job.member_of) = (listed.full_name(whole.key), listed.group.clone());
    job::check_name(whole, &job.name, report);
    declared.needs.iter_mut().for_each(|(need, _)| *need = listed.full_name(need));
    job.needs = declared.needs.iter().map(|(need, _)| need.clone()).collect();
    if job.member_of.is_some() && (std::mem::take(&mut job.finally) || job.ends_run.is_some()) {
        whole.error(report, "a member of a group takes neither `finally` nor `ends_run`");
    }
    declared
}

/// Checks that jobs need only those beside them. Then adds the order that groups imply, for the
/// checks of what a job may refer to: members come after what their group needs, and before its end.
pub(super) fn link(file: &str, jobs: &mut [Declared<'_>], report: &mut Report) {
    if !jobs.iter().any(|it| it.job.is_group) {
        return;
    }
    let mut positions = HashMap::new();
    for (position, Declared { job, .. }) in jobs.iter().enumerate() {
        if positions.insert(job.name.clone(), position).is_some() {
            let message =
                format!("`{}` names both a job and a member of a group; rename one", job.name);
            report.error(file, 1, message);
        }
    }
    for Declared { job, needs, .. } in jobs.iter() {
        for (need, line) in needs {
            if positions.get(need).is_some_and(|&other| jobs[other].job.member_of != job.member_of)
            {
                report.error(file, *line, format!("`{need}` is inside a group; need the group"));
            }
        }
    }
    let group_of = |job: &Job| positions.get(job.member_of.as_ref()?).copied();
    for member in 0..jobs.len() {
        if let Some(group) = group_of(&jobs[member].job).filter(|_| jobs[member].needs.is_empty()) {
            let known = jobs[group].needs.iter().filter(|(need, _)| positions.contains_key(need));
            jobs[member].needs = known.cloned().collect();
        }
    }
    for member in 0..jobs.len() {
        let Some(group) = group_of(&jobs[member].job) else { continue };
        let name = jobs[member].job.name.clone();
        jobs[group].needs.push((name, 1));
    }
    for Declared { job, references, .. } in jobs.iter().filter(|it| it.job.is_group) {
        let prefix = format!("{}:", job.name);
        for inner in references.iter().filter(|it| it.name.starts_with(&prefix)) {
            inner.place.error(report, "a group's `when` is tested before its members run");
        }
    }
}
