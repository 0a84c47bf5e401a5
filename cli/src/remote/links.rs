//! `millrace links`.

use millrace_protocol::client::TeamClient;

use crate::failure::Outcome;
use crate::output::{Entry, Output};

pub async fn list(team: &TeamClient, out: &Output) -> Outcome {
    let headings = ["FLOW", "LINK", "OTHER", "NOTE"];
    Ok(out.list(&team.flow_links().await?, "links between flows", headings, |link| {
        let note = if link.missing { "not deployed, or not visible" } else { "" };
        [Entry::of(&link.flow), Entry::of(link.kind), Entry::of(&link.other), Entry::of(note)]
    }))
}
