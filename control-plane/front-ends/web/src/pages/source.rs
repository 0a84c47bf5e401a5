//! The files of a flow's project, its versions, and what differs between two of them.

use std::collections::BTreeMap;
use std::time::Duration;

use askama::Template;
use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use millrace_protocol::api::{Flow, Project, SourceFile, Sources};
use similar::{ChangeTag, TextDiff};

use super::flow::FlowPath;
use crate::failure::{Result, render};
use crate::visit::{Frame, Visit};
use crate::{links, show};

const MOST_VERSIONS: usize = 20;
const MOST_LINES: usize = 5000;
/// After this, a difference is still true but may not be the smallest.
const PATIENCE: Duration = Duration::from_millis(20);

pub fn routes() -> Router {
    Router::new().route("/flows/{project}/{flow}/source", get(source))
}

struct Line {
    number: Option<usize>,
    /// Its class and its sign.
    change: (&'static str, &'static str),
    text: String,
}

struct Listing {
    path: String,
    note: String,
    lines: Vec<Line>,
}

#[derive(Template)]
#[template(path = "source.html")]
struct SourcePage {
    frame: Frame,
    flow: Flow,
    versions: Vec<Project>,
    version: i64,
    since: Option<i64>,
    sources: Sources,
    listings: Vec<Listing>,
}

impl SourcePage {
    fn changes_in(&self, version: &i64) -> String {
        format!("{}?version={version}&since={}", self.frame.path, version - 1)
    }

    fn file(&self, path: &str) -> String {
        links::with(&self.frame.path, &[("version", &self.version.to_string()), ("file", path)])
    }
}

/// The one that was asked for, or else the likeliest to define the flow.
fn listing(files: &[SourceFile], asked: &str, flow: &str) -> Option<Listing> {
    let file = files.iter().min_by_key(|file| {
        let name = file.path.rsplit('/').next().unwrap_or_default();
        let ending = name.strip_prefix(flow).filter(|ending| ending.starts_with('.'));
        let defines = matches!(ending, Some(".flow.yaml" | ".flow" | ".job"));
        (file.path != asked, !defines, ending.is_none(), file.text.is_none())
    })?;
    let lines = file.text.iter().flat_map(|text| text.lines()).zip(1..);
    let lines = lines.map(|(text, number)| Line {
        number: Some(number),
        change: ("", ""),
        text: text.into(),
    });
    Some(Listing { path: file.path.clone(), note: show::bytes(file.bytes), lines: lines.collect() })
}

fn changed_lines(before: &str, after: &str) -> Vec<Line> {
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(before, after);
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(3) {
        let gap = Line { number: None, change: ("gap", ""), text: "⋯".into() };
        lines.extend((!lines.is_empty()).then_some(gap));
        lines.extend(hunk.iter().flat_map(|op| diff.iter_changes(op)).map(|change| Line {
            number: change.new_index().map(|index| index + 1),
            change: match change.tag() {
                ChangeTag::Equal => ("", ""),
                ChangeTag::Delete => ("removed", "−"),
                ChangeTag::Insert => ("added", "+"),
            },
            text: change.value().trim_end_matches(['\r', '\n']).into(),
        }));
    }
    lines
}

fn differences(before: &Sources, after: &Sources) -> Vec<Listing> {
    let mut pairs = BTreeMap::<&str, [Option<&SourceFile>; 2]>::new();
    for (side, sources) in [before, after].into_iter().enumerate() {
        sources
            .files
            .iter()
            .for_each(|file| pairs.entry(&file.path).or_default()[side] = Some(file));
    }
    let changed = pairs.into_iter().filter(|(_, [before, after])| before != after);
    let listings = changed.map(|(path, pair)| {
        let note = match pair {
            [None, _] => "added",
            [_, None] => "removed",
            _ => "changed",
        };
        let lines = match pair.map(|file| file.map_or(Some(""), |file| file.text.as_deref())) {
            [Some(before), Some(after)] => changed_lines(before, after),
            _ => Vec::new(),
        };
        Listing { path: path.into(), note: note.into(), lines }
    });
    listings.collect()
}

async fn source(Visit { team, frame, .. }: Visit, Path((_, project, name)): FlowPath) -> Result {
    let (flow, versions) =
        (team.flow(&project, &name).await?, team.versions(&project, MOST_VERSIONS).await?);
    let version = frame.asked("version").parse().unwrap_or(flow.version);
    let (sources, since) =
        (team.sources(&project, version).await?, frame.asked("since").parse().ok());
    let mut listings = match since {
        Some(since) => differences(&team.sources(&project, since).await?, &sources),
        None => Vec::from_iter(listing(&sources.files, frame.asked("file"), &name)),
    };
    let mut room = MOST_LINES;
    for listing in &mut listings {
        if listing.lines.len() > room {
            listing.note +=
                &format!(", {} not shown", show::count(listing.lines.len() - room, "line"));
            listing.lines.truncate(room);
        }
        room -= listing.lines.len();
    }
    render(SourcePage { frame, flow, versions, version, since, sources, listings })
}
