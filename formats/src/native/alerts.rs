//! `deadline` and `notify`, which fit a flow or a job.

use indexmap::IndexSet;
use jiff::civil::Time;
use millrace_flow::dating::Deadline;
use millrace_flow::model::{Notify, Occasion};
use millrace_flow::{names, time};

use super::field::Field;
use crate::Report;

pub(super) fn deadline(field: Field<'_>, report: &mut Report) -> Option<Deadline> {
    let text = field.text(report)?.trim();
    let deadline = match text.split_once(':') {
        Some((hour, rest)) if rest.chars().all(|c| c.is_ascii_digit() || c == ':') => {
            format!("{hour:0>2}:{rest}").parse::<Time>().ok().map(Deadline::At)
        }
        _ => time::parse_duration(text).ok().filter(|it| !it.is_zero()).map(Deadline::After),
    };
    deadline.or_else(|| {
        field.must_be("a time of day such as \"07:00\", or a duration such as `6h`", report)
    })
}

pub(super) fn notify(map: Field<'_>, report: &mut Report) -> Notify {
    if map.set().is_some() && map.node.entries().is_none() {
        return map.must_be("a map such as `{ failed: [pager] }`", report).unwrap_or_default();
    }
    let occasions = Vec::from_iter(Occasion::ALL.iter().map(|&it| (it.as_str(), it)));
    let mut notify = Notify::new();
    for (word, field) in map.entries(report) {
        let occasion = Field { key: "notify", ..field }.one_of(word, &occasions, report);
        let target = |item: Field<'_>| {
            let text = item.text(report)?;
            item.accept(names::check_target(text), report).map(|()| text.to_owned())
        };
        let targets: IndexSet<_> = field.items().filter_map(target).collect();
        notify.extend(
            occasion.filter(|_| !targets.is_empty()).map(|it| (it, Vec::from_iter(targets))),
        );
    }
    notify
}
