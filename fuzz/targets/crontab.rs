//! The input is a crontab.

use millrace_flow::context::Context;
use millrace_flow::render::render;
use millrace_flow::ticks::Ticks;

use crate::project;

pub fn check(input: &str) {
    let flows = project::load(&[("crontab", input)]);
    if let Some(saved) = project::from_windows(input) {
        assert_eq!(project::load(&[("crontab", &saved)]), flows);
    }
    for flow in flows.unwrap_or_default() {
        let ticks = Ticks::new(&flow.schedules[0], None).unwrap();
        let first = ticks.next_after(Default::default()).expect("an entry that is accepted fires");
        assert_eq!(ticks.last_until(first), Some(first));

        // Nothing in a crontab is a template, whatever braces it has.
        let job = &flow.jobs[0];
        let rendered = render(flow.dialect, &job.with, &job.env, &[], &Context::default()).unwrap();
        assert!(rendered.marks.is_empty());
        assert!(rendered.env.values().all(|value| input.contains(value)), "{:?}", rendered.env);
    }
    project::import(millrace_formats::crontab::translate, &[("crontab", input)]);
}
