//! How much of the past a deploy may make up.

use jiff::Timestamp;
use millrace_flow::Flow;
use millrace_flow::model::Catchup;
use millrace_flow::ticks::Ticks;

use crate::error::{Error, Result};

/// With no limit on active runs, all of them would be in memory at once.
const MOST_TICKS: usize = 100_000;

pub fn check(flows: &[Flow], now: Timestamp) -> Result<()> {
    let mut left = MOST_TICKS;
    for (flow, schedule) in flows.iter().flat_map(|it| it.schedules.iter().map(move |s| (it, s))) {
        let owes = schedule.start.is_some() && schedule.catchup == Catchup::All;
        let Some(ticks) = Ticks::new(schedule, flow.calendar.as_ref()).ok().filter(|_| owes) else {
            continue;
        };
        let all =
            std::iter::successors(ticks.next_after(Timestamp::MIN), |it| ticks.next_after(*it));
        let owed = all.take_while(|tick| *tick <= now).take(left + 1).count();
        left = left.checked_sub(owed).ok_or_else(|| {
            Error::invalid(format!(
                "catching up would make more than {MOST_TICKS} runs; give `{}` a later start",
                flow.name
            ))
        })?;
    }
    Ok(())
}
