//! Logs, a piece at a time. Offsets count the bytes of the log, and not those of the escaped text.

use jiff::Timestamp;
use millrace_flow::JobState;
use millrace_protocol::api::Attempt;
use millrace_protocol::client::LogQuery;
use serde_json::{Value, json};

use crate::execution::{Execution, attempt_status, is_under_way, submit_user};
use crate::params::Params;
use crate::refusal::{Result, refuse};
use crate::session::Visit;
use crate::wire::escape_to_ascii;

/// Clients ask for 2 GiB to mean "all".
const LONGEST_PIECE: usize = 16 << 20;

fn wanted(params: &Params) -> Result<(usize, usize)> {
    Ok((params.number("offset")?, params.number::<usize>("length")?.min(LONGEST_PIECE)))
}

/// The whole characters of `bytes`, which lie at `offset`. With `is_last`, no more will follow.
fn piece(bytes: &[u8], offset: usize, is_last: bool) -> Value {
    let continues = |byte: &u8| byte & 0xc0 == 0x80;
    let start = bytes.iter().take(3).take_while(|it| offset > 0 && continues(it)).count();
    let last = bytes.iter().rposition(|byte| !continues(byte)).unwrap_or(bytes.len());
    let is_cut = std::str::from_utf8(&bytes[last..]).is_err_and(|it| it.error_len().is_none());
    let end = if is_cut && !is_last { last } else { bytes.len() };
    // Clients add only the length to their offset, so stray bytes that end a log must count.
    let start = if start == bytes.len() { 0 } else { start };
    let data = escape_to_ascii(&String::from_utf8_lossy(&bytes[start..end]));
    json!({ "data": data, "offset": offset + start, "length": end - start })
}

fn piece_of_text(text: &str, (offset, length): (usize, usize)) -> Value {
    let rest = text.as_bytes().get(offset..).unwrap_or_default();
    piece(&rest[..length.min(rest.len())], offset, false)
}

pub async fn of_job(visit: &Visit, id: i64, params: &Params) -> Result<Value> {
    let (name, (offset, length)) = (params.text("jobId")?, wanted(params)?);
    let attempt: Option<u32> = params.maybe_number("attempt")?;
    let job = match visit.team.job(id, name).await {
        Err(error) if error.status() == Some(404) => {
            visit.team.run(id, None).await?;
            return Err(refuse(format!("Job {name} doesn't exist in {id}")));
        }
        job => job?,
    };
    let attempt = attempt.map(|from_zero| from_zero.saturating_add(1));
    if attempt > Some(job.attempts.max(1)) {
        return Err(refuse(format!("Job {name} has had {} attempts in {id}", job.attempts)));
    }
    let attempt = attempt.filter(|_| job.attempts > 0);
    let query = LogQuery { attempt, offset: Some(offset as u64), ..LogQuery::default() };
    let mut log = visit.team.log(id, name, query).await?;
    // A portal shows nothing but the log, so a job that could not start says why there.
    if (log.length, log.attempt, job.state) == (0, job.attempts, JobState::Failed) {
        return Ok(piece_of_text(&(job.why.unwrap_or_default() + "\n"), (offset, length)));
    }
    let mut bytes = Vec::new();
    while bytes.len() < length
        && let Some(chunk) = log.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    bytes.truncate(length);
    Ok(piece(&bytes, offset, log.complete && (offset + bytes.len()) as u64 >= log.length))
}

fn because(why: &Option<String>) -> String {
    why.as_ref().map(|why| format!(": {}", why.replace('\n', " "))).unwrap_or_default()
}

/// A run has no log of its own, so this tells what has happened to it. A line, once there, stays as
/// it is and where it is until the run is rerun.
pub fn of_flow(execution: &Execution, params: &Params) -> Result<Value> {
    let run = &execution.run;
    let (id, flow, user) = (run.id, &run.flow, submit_user(run));
    // Within one instant, ends come before the starts that they allow.
    let mut events: Vec<(Option<Timestamp>, u8, String)> = vec![
        (Some(run.created_at), 0, format!("Execution {id} of flow '{flow}' submitted by {user}")),
        (run.started_at, 1, format!("Running flow '{flow}'")),
    ];
    for (spec, job) in execution.jobs().filter(|(spec, _)| !spec.is_group) {
        let name = &job.name;
        let started = |at, number| (at, 3, format!("Job '{name}' started attempt {}", number - 1));
        let ended = |at, state, why| {
            (
                at,
                2,
                format!(
                    "Job '{name}' finished with status {}{}",
                    attempt_status(state, why),
                    because(why)
                ),
            )
        };
        let attempts = execution.ended_attempts(job);
        for Attempt { number, state, why, started_at, ended_at, .. } in attempts.unwrap_or_default()
        {
            events.extend([started(*started_at, *number), ended(Some(*ended_at), *state, why)]);
        }
        if job.attempts > 0 && (attempts.is_none() || is_under_way(job)) {
            events.push(started(job.started_at, job.attempts));
            events.extend(job.state.is_final().then(|| ended(job.ended_at, job.state, &job.why)));
        } else if job.state.is_final() && job.attempts == 0 {
            let status = execution.job_status(spec, job);
            events.push((
                job.ended_at,
                2,
                format!("Job '{name}' is {status}{}", because(&job.why)),
            ));
        }
    }
    let end =
        format!("Flow '{flow}' finished with status {}{}", execution.status(), because(&run.why));
    events.push((run.ended_at, 4, end));
    events.sort_by_key(|(at, rank, _)| (*at, *rank));
    let lines = events.into_iter().filter_map(|(at, _, text)| {
        Some(format!("{} {flow} INFO - {text}\n", at?.strftime("%d-%m-%Y %H:%M:%S UTC")))
    });
    Ok(piece_of_text(&String::from_iter(lines), wanted(params)?))
}
