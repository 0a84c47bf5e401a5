//! `millrace agent doctor`.

use console::Style;
use millrace_agent::Config;
use millrace_agent::doctor::{self, Check, Verdict};
use serde_json::json;

use crate::failure::Status;
use crate::output::{Entry, Output, Table};

pub async fn run(config: &Config, out: &Output) -> Status {
    let checks = doctor::examine(config).await;
    let ok = checks.iter().all(|check| check.status != Verdict::Failed);
    out.answer(&json!({ "ok": ok, "checks": checks }), || {
        Table::new(["CHECK", "STATUS", "FOUND"], checks.iter().flat_map(rows)).to_string()
    });
    if ok { Status::Success } else { Status::Failed }
}

fn rows(check: &Check) -> impl Iterator<Item = [Entry; 3]> {
    let status = match check.status {
        Verdict::Ok => Entry::styled("ok", Style::new().green()),
        Verdict::Skipped => Entry::styled("skipped", Style::new().dim()),
        Verdict::Warning => Entry::styled("warning", Style::new().yellow()),
        Verdict::Failed => Entry::styled("failed", Style::new().red()),
    };
    let advice =
        check.advice.as_ref().map(|advice| ["", "", &format!("Try: {advice}")].map(Entry::of));
    [[Entry::of(check.name), status, Entry::of(&check.detail)]].into_iter().chain(advice)
}
