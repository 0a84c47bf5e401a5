//! What several pages about runs show.

use millrace_flow::{JobState, Object};
use millrace_protocol::api::Run;
use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::links::Links;
use crate::show::{self, Markup};

pub fn job_count(run: &Run) -> u32 {
    run.counts.values().sum()
}

/// A bar of the run's jobs by state, and how many have ended.
pub fn progress(run: &Run) -> Markup {
    let total = job_count(run);
    let ended: u32 = run.counts.iter().filter(|(state, _)| state.is_final()).map(|it| it.1).sum();
    let mut counts = Vec::from_iter(run.counts.iter().filter(|it| *it.0 != JobState::Pending));
    counts.sort_by_key(|(state, _)| !state.is_final());
    let (mut bars, mut x) = (String::new(), 0_u32);
    for (state, count) in counts {
        bars += &format!(r#"<rect class="s-{state}" x="{x}" width="{count}" height="1"/>"#);
        x += count;
    }
    let words = run.counts.iter().map(|(state, count)| format!("{count} {}", show::words(state)));
    let words = Vec::from_iter(words).join(", ");
    Markup(format!(
        r#"<span class="progress" title="{words}"><svg role="img" aria-label="{words}" viewBox="0 0 {total} 1" preserveAspectRatio="none">{bars}</svg>{ended}/{total}</span>"#
    ))
}

pub fn about(run: &Run) -> String {
    let took = run.started_at.zip(run.ended_at).map(|(start, end)| end.duration_since(start));
    let took = took.map(|took| format!(" in {}", show::duration(took))).unwrap_or_default();
    format!("Run {} for {}: {}{took}", run.id, show::logical_date(&run.logical_date), run.state)
}

/// A link to each of `runs` in the shape of its state, the newest last.
pub fn history(to: &Links, runs: &[Run]) -> Markup {
    let links = runs.iter().rev().map(|run| {
        let (href, about, icon) = (to.run(run.id), show::text(about(run)), show::icon(run.state));
        format!(
            r#"<a class="mark s-{}" href="{href}" title="{about}" aria-label="{about}">{icon}</a>"#,
            run.state
        )
    });
    Markup(format!(r#"<span class="history">{}</span>"#, String::from_iter(links)))
}

/// Lines of `key=value`, or a JSON object. A refusal quotes nothing, as a line may hold a password.
pub fn read_pairs(text: &str) -> Result<Object> {
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text).map_err(|error| {
            Failure::invalid(format!("line {} is not valid in a JSON object", error.line()))
        });
    }
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let pair = |(line, number): (&str, u32)| match line.split_once('=') {
        Some((key, value)) => Ok((key.trim().to_owned(), Value::from(value.trim()))),
        None => Err(Failure::invalid(format!("line {number} has no `=`; write `key=value`"))),
    };
    lines.map(pair).collect()
}

/// A field's text, unless it was left empty.
pub fn given(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
