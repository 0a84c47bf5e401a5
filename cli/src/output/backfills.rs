//! How a backfill is shown: a grid of flows by dates, with a block for each month.

use std::collections::{BTreeMap, BTreeSet};

use console::{Alignment, measure_text_width, pad_str, style};
use jiff::SignedDuration;
use millrace_flow::time::show_duration;
use millrace_protocol::api::{Backfill, BackfillCell, BackfillState, CellState, Consent};

use super::runs::colour;
use super::{Entry, Table, inert};

const FAILURES_SHOWN: usize = 10;

/// Where a day has several cells, it shows the state that comes first here.
const SIGNS: [(CellState, char); 8] = [
    (CellState::Failed, 'X'),
    (CellState::Running, '>'),
    (CellState::UpstreamFailed, '!'),
    (CellState::Pending, 'o'),
    (CellState::Cancelled, 'c'),
    (CellState::Declined, 'd'),
    (CellState::Succeeded, '#'),
    (CellState::Skipped, '-'),
];

/// Such as "4 pending, 1 failed".
pub fn tally(counts: &BTreeMap<CellState, u32>) -> String {
    Vec::from_iter(counts.iter().map(|(state, cells)| format!("{cells} {state}"))).join(", ")
}

/// Such as "dw/nightly, 2026-10-01 to 2026-10-31".
pub fn title(backfill: &Backfill) -> String {
    let flow = match backfill.project.as_ref().zip(backfill.flow.as_ref()) {
        Some((project, flow)) => format!("{project}/{flow}"),
        None => format!("a flow of team {}", backfill.team),
    };
    inert(&format!("{flow}, {} to {}", backfill.start, backfill.end))
}

pub fn describe(backfill: &Backfill) -> String {
    let state = colour(backfill.state.as_str()).apply_to(backfill.state);
    let mut text = match backfill.id {
        Some(id) => format!("Backfill {id} of {}: {state}\n", title(backfill)),
        None => format!("Dry run for {}. Nothing was started.\n", title(backfill)),
    };
    text += &format!("{}\n\n{}\n", tally(&backfill.counts), grid(&backfill.cells));
    let flows = backfill.flows.iter().map(|flow| {
        let [each, all] = [flow.typical_seconds, flow.estimated_seconds]
            .map(|it| it.map_or("unknown".into(), length));
        [flow.flow.clone(), tally(&flow.counts), each, all].map(Entry::of)
    });
    let cost = backfill
        .flows
        .iter()
        .filter_map(|flow| flow.estimated_seconds)
        .reduce(|sum, more| sum + more);
    text += &match backfill.id.is_none() || cost.is_some() {
        true => Table::new(["FLOW", "CELLS", "TYPICAL RUN", "COST"], flows).to_string(),
        false => {
            let flows = flows.map(|[flow, cells, ..]| [flow, cells]);
            Table::new(["FLOW", "CELLS"], flows).to_string()
        }
    };
    if let Some(cost) = cost.filter(|_| backfill.id.is_none()) {
        text += &format!(
            "By history, about {} of runs, up to {} at once.\n",
            length(cost),
            backfill.max_active_runs
        );
    }
    for (team, consent) in &backfill.teams {
        text += &inert(&match (consent, backfill.id) {
            (Consent::Asked, None) => format!("Team {team} would be asked to accept its cells."),
            (Consent::Asked, Some(id)) => {
                format!("Team {team} has yet to answer: millrace backfill accept|decline {id}")
            }
            _ => format!("Team {team} has {consent}."),
        });
        text.push('\n');
    }
    for cell in
        backfill.cells.iter().filter(|cell| cell.state == CellState::Failed).take(FAILURES_SHOWN)
    {
        let why = cell.why.as_deref().unwrap_or("it failed");
        text += &(inert(&format!("{} for {}: {why}", cell.flow, cell.logical_date)) + "\n");
    }
    if let (Some(id), BackfillState::Failed) = (backfill.id, backfill.state) {
        text += &format!("Once the cause is mended: millrace backfill retry {id}\n");
    }
    text
}

fn length(seconds: f64) -> String {
    let millis = if seconds < 10.0 { seconds * 1000.0 } else { seconds.round() * 1000.0 };
    show_duration(SignedDuration::from_millis(millis as i64))
}

fn grid(cells: &[BackfillCell]) -> String {
    let mut flows = Vec::new();
    // By month, then by flow and day: a position in `SIGNS`.
    let mut months = BTreeMap::<&str, BTreeMap<(usize, &str), usize>>::new();
    for cell in cells {
        if flows.last() != Some(&&cell.flow) {
            flows.push(&cell.flow);
        }
        let rank = SIGNS.iter().position(|(state, _)| *state == cell.state).unwrap_or_default();
        let (month, day) = (
            cell.logical_date.get(..7).unwrap_or_default(),
            cell.logical_date.get(8..10).unwrap_or_default(),
        );
        let shown = months.entry(month).or_default().entry((flows.len() - 1, day)).or_insert(rank);
        *shown = rank.min(*shown);
    }
    let names: Vec<String> = flows.into_iter().map(|flow| inert(flow)).collect();
    let width = names.iter().map(|name| measure_text_width(name)).fold("0000-00".len(), usize::max);
    let mut text = String::new();
    for (month, marks) in &months {
        let days: BTreeSet<&str> = marks.keys().map(|(_, day)| *day).collect();
        let heading = format!("{month:width$}  {}", Vec::from_iter(days.iter().copied()).join(" "));
        text += &format!("{}\n", style(inert(&heading)).dim());
        for flow in BTreeSet::from_iter(marks.keys().map(|(flow, _)| *flow)) {
            let mut line = format!("{} ", pad_str(&names[flow], width, Alignment::Left, None));
            for day in &days {
                line += &match marks.get(&(flow, day)).map(|&rank| SIGNS[rank]) {
                    Some((state, sign)) => format!("  {}", colour(state.as_str()).apply_to(sign)),
                    None => "   ".into(),
                };
            }
            text += &format!("{}\n", line.trim_end());
        }
    }
    let used: BTreeSet<usize> = months.values().flat_map(|marks| marks.values().copied()).collect();
    let legend: Vec<_> =
        used.into_iter().map(|rank| format!("{} {}", SIGNS[rank].1, SIGNS[rank].0)).collect();
    text + &format!("{}\n", style(legend.join("   ")).dim())
}
