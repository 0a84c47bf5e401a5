//! The map of dependencies between flows.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use axum::Router;
use axum::routing::get;
use millrace_protocol::api::{FlowLink, FlowLinkKind, Run, RunFilter};

use super::parts;
use crate::failure::{Result, render};
use crate::graph::{self, Node};
use crate::show::{self, Markup};
use crate::visit::{Frame, Visit};

const MOST_DRAWN: usize = 300;
/// Each flow's latest run takes a call, so a larger map shows no states.
const MOST_WITH_STATES: usize = 60;

pub fn routes() -> Router {
    Router::new().route("/map", get(map))
}

#[derive(Template)]
#[template(path = "admin/map.html")]
struct Map {
    frame: Frame,
    /// All that have a link, whichever are shown.
    flows: BTreeSet<String>,
    links: Vec<FlowLink>,
    drawing: Option<Markup>,
}

/// In the order in which they run.
fn ends(link: &FlowLink) -> (&str, &str) {
    match link.kind {
        FlowLinkKind::Calls => (&link.flow, &link.other),
        FlowLinkKind::StartsOn | FlowLinkKind::WaitsFor => (&link.other, &link.flow),
    }
}

/// `start` and all that `steps` lead to from it.
fn reach<'a>(start: &'a str, steps: impl Iterator<Item = (&'a str, &'a str)>) -> BTreeSet<&'a str> {
    let mut next = BTreeMap::<_, Vec<_>>::new();
    steps.for_each(|(from, to)| next.entry(from).or_default().push(to));
    let (mut found, mut open) = (BTreeSet::new(), vec![start]);
    while let Some(flow) = open.pop() {
        found.insert(flow);
        open.extend(next.remove(flow).unwrap_or_default());
    }
    found
}

/// The links that lead to `flow`, or on from it.
fn around(flow: &str, links: &[FlowLink]) -> Vec<FlowLink> {
    let after = reach(flow, links.iter().map(ends));
    let before = reach(flow, links.iter().map(ends).map(|(from, to)| (to, from)));
    let is_near = |link: &&FlowLink| after.contains(ends(link).0) || before.contains(ends(link).1);
    links.iter().filter(is_near).cloned().collect()
}

async fn latest_run(visit: &Visit, project: &str, flow: &str) -> Result<Option<Run>> {
    let (project, flow) = (Some(project.to_owned()), Some(flow.to_owned()));
    Ok(visit.team.runs(RunFilter { project, flow, ..RunFilter::default() }, 1).await?.pop())
}

async fn draw(visit: &Visit, links: &[FlowLink]) -> Result<Option<Markup>> {
    let names =
        BTreeSet::from_iter(links.iter().flat_map(|it| [it.flow.as_str(), it.other.as_str()]));
    let names = Vec::from_iter(names);
    if names.is_empty() || names.len() > MOST_DRAWN {
        return Ok(None);
    }
    let mut nodes = Vec::new();
    for &name in &names {
        let (place, flow) = name.rsplit_once('/').unwrap_or(("", name));
        let mut node = Node { label: flow.into(), detail: place.into(), ..Node::default() };
        node.is_focus = name == visit.frame.asked("flow");
        if links.iter().any(|link| link.missing && link.other == name) {
            (node.state, node.detail) = (Some("lost"), format!("{place} · missing"));
        } else if let Some(page) = parts::flow_page(&visit.frame, name) {
            node.href = Some(page);
            if names.len() <= MOST_WITH_STATES
                && let Some(run) = latest_run(visit, place, flow).await?
            {
                node.state = Some(run.state.as_str());
                node.detail = format!("{place} · {}", show::logical_date(&run.logical_date));
            }
        }
        nodes.push(node);
    }
    let at = |name: &str| names.partition_point(|other| *other < name);
    let edges = links.iter().map(ends).map(|(from, to)| (at(from), at(to)));
    let edges = BTreeSet::from_iter(edges.filter(|(from, to)| from != to));
    graph::draw("Dependencies between flows", &nodes, &Vec::from_iter(edges)).map(Some)
}

async fn map(visit: Visit) -> Result {
    let all = visit.team.flow_links().await?;
    let flows = all.iter().flat_map(|link| [link.flow.clone(), link.other.clone()]).collect();
    let links = match visit.frame.asked("flow") {
        "" => all,
        flow => around(flow, &all),
    };
    let drawing = draw(&visit, &links).await?;
    render(Map { frame: visit.frame, flows, links, drawing })
}
