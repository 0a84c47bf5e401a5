//! Draws boxes and the arrows between them, as SVG that can be panned and zoomed.

mod layout;

use askama::Template;

use crate::failure::Result;
use crate::show::{self, Markup};
use layout::{BOX_HEIGHT, Layout};

const GAP: f64 = 48.0;
const MARGIN: f64 = 20.0;
/// Of a box, in Latin letters of its label.
const WIDTHS: std::ops::RangeInclusive<usize> = 11..=26;
const LETTER: f64 = 7.4;
const INSETS: f64 = 50.0;

#[derive(Debug, Clone, Default)]
pub struct Node {
    pub label: String,
    /// A second, smaller line.
    pub detail: String,
    pub href: Option<String>,
    /// Gives it a shape and a colour, as [`show::badge`] does.
    pub state: Option<&'static str>,
    /// For a group: the page on which it is the other way, and whether it is open on this one.
    pub toggle: Option<(String, bool)>,
    /// The view starts on the first of these.
    pub is_focus: bool,
}

struct Placed<'a> {
    node: &'a Node,
    x: f64,
    y: f64,
    label: String,
    detail: String,
}

#[derive(Template)]
#[template(path = "graph.html")]
struct Drawing<'a> {
    title: &'a str,
    width: f64,
    height: f64,
    box_width: f64,
    boxes: Vec<Placed<'a>>,
    paths: Vec<String>,
}

/// Chinese, Japanese and Korean letters are about twice as wide.
fn breadth(letter: char) -> usize {
    if letter >= '\u{2e80}' { 2 } else { 1 }
}

/// Cut in the middle, as names that are alike mostly differ at one end.
fn fit(text: &str, room: usize) -> String {
    if text.chars().map(breadth).sum::<usize>() <= room {
        return text.to_owned();
    }
    let take = |letters: &mut dyn Iterator<Item = char>| {
        let mut used = 0;
        Vec::from_iter(letters.take_while(|&letter| {
            used += breadth(letter);
            used <= (room - 1) / 2
        }))
    };
    let (start, end) = (take(&mut text.chars()), take(&mut text.chars().rev()));
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}

/// `edges` go from one position in `nodes` to another. It suits up to a few hundred nodes.
pub fn draw(title: &str, nodes: &[Node], edges: &[(usize, usize)]) -> Result<Markup> {
    let Layout { spots, routes, columns, height } = layout::layout(nodes.len(), edges);
    let longest = nodes
        .iter()
        .map(|node| node.label.chars().map(breadth).sum::<usize>().max(node.detail.len() * 5 / 6));
    let room = longest.max().unwrap_or(0).clamp(*WIDTHS.start(), *WIDTHS.end());
    let box_width = (room as f64 * LETTER + INSETS).round();
    let at = |spot: usize| {
        (MARGIN + spots[spot].column as f64 * (box_width + GAP), MARGIN + spots[spot].y)
    };
    let path = |route: &Vec<usize>| {
        let (x, mut y) = at(route[0]);
        let (mut path, mut x) = (format!("M{} {y}", x + box_width), x + box_width);
        for (step, &spot) in route.iter().enumerate().skip(1) {
            let ((left, level), bend) = (at(spot), GAP / 2.0);
            path += &format!("C{} {y} {} {level} {} {level}", x + bend, left - bend, left - 6.0);
            (x, y) = (if step + 1 < route.len() { left + box_width } else { left - 1.0 }, level);
            path += &format!("H{x}");
        }
        path
    };
    let boxes = nodes.iter().enumerate().map(|(index, node)| {
        let (x, y) = at(index);
        let (label, detail) = (fit(&node.label, room), fit(&node.detail, room * 6 / 5 + 1));
        Placed { node, x, y: y - BOX_HEIGHT / 2.0, label, detail }
    });
    let drawing = Drawing {
        title,
        width: (columns as f64 * (box_width + GAP) - GAP).max(0.0) + 2.0 * MARGIN,
        height: height + 2.0 * MARGIN,
        box_width,
        boxes: boxes.collect(),
        paths: routes.iter().map(path).collect(),
    };
    Ok(Markup(drawing.render()?))
}
