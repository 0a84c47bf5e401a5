//! The settings that every operator has.

use jiff::SignedDuration;
use millrace_flow::dating::Deadline;
use millrace_flow::model::{Occasion, RetryPolicy, RunAs};
use millrace_flow::{Job, names};

use super::dag::Scene;
use super::{AS_IN_AIRFLOW, Notes, SPLICES, needs_runner};
use crate::import::Level;
use crate::import::text::{literal, slug};

const LONGEST_SECONDS: f64 = 100.0 * 365.0 * 86_400.0;
/// The runner enforces `execution_timeout` itself, and needs time to start and to call back.
const RUNNER_SECONDS: f64 = 300.0;

/// To the millisecond, which is as fine as a flow file goes.
pub fn duration(seconds: f64) -> SignedDuration {
    SignedDuration::from_millis((seconds.clamp(0.001, LONGEST_SECONDS) * 1000.0).round() as i64)
}

pub fn apply(scene: Scene<'_>, job: &mut Job, notes: &mut Notes<'_>) {
    let task = scene.task;
    features(scene, job, notes);
    let spare = if needs_runner(job) { RUNNER_SECONDS } else { 0.0 };
    let limit = task.timeout.map(|seconds| duration(seconds + spare));
    let limit = limit.filter(|limit| job.timeout.is_none_or(|own| *limit < own));
    if limit.is_some() {
        (job.timeout, job.skip_on_timeout) = (limit, false);
    }
    // Airflow retries a sensor after its `execution_timeout`, and not after its own `timeout`.
    if task.retries > 0 && (limit.is_some() || !job.job_type.starts_with("wait_")) {
        if job.job_type == "hive" {
            notes.changed_once("an error of syntax, or an unknown table, is not retried");
        }
        job.retry = RetryPolicy {
            retries: task.retries,
            delay: task.retry_delay.filter(|it| *it > 0.0).map(duration).unwrap_or_default(),
            backoff: task.retry_backoff.filter(|factor| *factor > 1.0),
            max_delay: task.retry_backoff.and(task.max_retry_delay).map(duration),
        };
    }
    job.depends_on_past = task.depends_on_past;
    job.priority = Some(task.priority.clamp(i32::MIN.into(), i32::MAX.into()) as i32);
    job.deadline = task.sla.map(|sla| Deadline::After(duration(sla)));

    let to = task.mail.join(",");
    if names::is_mail(&to) && names::check_target(&to).is_ok() {
        let occasions = [Some(Occasion::Failed), task.sla.map(|_| Occasion::Late)];
        job.notify.extend(occasions.into_iter().flatten().map(|it| (it, vec![to.clone()])));
    } else if !to.is_empty() {
        notes.changed("its `email` is not a list of addresses, so nobody is told of its failure");
    }
    if job.needs_agent() {
        job.run_as = (task.run_as_user.as_deref())
            .map(|user| RunAs { user: literal(user), only_where_mapped: false });
        limits(scene, job, notes);
    } else if task.pool.is_some() || task.max_active.is_some() {
        notes.changed("the server carries it out, so it counts against no pool or limit");
    }
}

fn limits(Scene { task, dag, .. }: Scene<'_>, job: &mut Job, notes: &mut Notes<'_>) {
    let valid = |name: &str| match names::check("limit", name) {
        Ok(()) => name.to_owned(),
        Err(_) => slug(name, "pool"),
    };
    let pool = task.pool.as_deref().map(|pool| (valid(pool), "SLOTS".to_owned()));
    let own = |most: u32| (valid(&format!("{}.{}", dag.id, task.id)), most.to_string());
    for (name, size) in pool.into_iter().chain(task.max_active.map(own)) {
        let message = format!(
            "{AS_IN_AIRFLOW}, it takes a slot of `{name}`; it waits until that is made with \
             `millrace limit set {name} {size}`"
        );
        notes.add(Level::Note, message);
        job.limits.push(name);
    }
    job.max_parallel = task.max_active_in_run.filter(|most| *most > 0 && task.mapped.is_some());
}

fn features(Scene { task, .. }: Scene<'_>, job: &Job, notes: &mut Notes<'_>) {
    let in_python = needs_runner(job);
    for feature in &task.features {
        match feature.as_str() {
            "on_failure_callback"
            | "on_retry_callback"
            | "on_skipped_callback"
            | "on_success_callback"
            | "on_execute_callback"
            | "hooks" => {
                if !in_python && job.unsupported.is_none() {
                    let name =
                        if feature == "hooks" { "pre_execute` or `post_execute" } else { feature };
                    let message = format!("a native job calls no `{name}`; use the team's alerts");
                    notes.changed_once(message);
                }
            }
            "frees_slot" if in_python => notes.changed("it holds its slot while it waits"),
            "splices" if in_python => notes.add(Level::Note, SPLICES),
            "frees_slot" | "native_templates" | "splices" => {}
            "alias" => notes.changed("what it adds to an asset's alias starts no run"),
            "pool_slots" => {
                notes.changed("it takes one slot of its pool, whatever `pool_slots` says")
            }
            "queue" => notes
                .changed_once("its `queue` chooses no agent; after an import, give it `labels`"),
            "executor_config" => notes.changed_once("its `executor_config` is not used"),
            "weight_rule" => notes.changed("its own `weight_rule` is not used, only its weight"),
            "mapped_group" => notes.refuse("a mapped task group cannot be honoured; map each task"),
            "loop" => notes.refuse("a task group's `loop` cannot be honoured"),
            _ => notes.refuse(format!("`{feature}` cannot be honoured")),
        }
    }
}
