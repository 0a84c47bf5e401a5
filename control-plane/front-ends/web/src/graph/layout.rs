//! Places a graph in columns from left to right. An edge that spans columns gets a lane of its own
//! in each, so that it never passes behind a box.

use std::collections::HashMap;

pub const BOX_HEIGHT: f64 = 48.0;
const BOX_ROOM: f64 = BOX_HEIGHT + 16.0;
const LANE_ROOM: f64 = 14.0;
const SWEEPS: usize = 8;

/// A box, or one column of a lane.
#[derive(Debug, Clone, Default)]
pub struct Spot {
    pub column: usize,
    /// Of its middle.
    pub y: f64,
    room: f64,
    before: Vec<usize>,
    after: Vec<usize>,
}

pub struct Layout {
    /// The boxes in the order given, then the lanes.
    pub spots: Vec<Spot>,
    /// For each edge, the spots that it passes, with both ends.
    pub routes: Vec<Vec<usize>>,
    pub columns: usize,
    pub height: f64,
}

/// Each box goes after all that lead to it. A cycle is cut at its first box.
fn columns_of(count: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let (mut waiting, mut after) = (vec![0_usize; count], vec![Vec::new(); count]);
    for &(from, to) in edges {
        waiting[to] += 1;
        after[from].push(to);
    }
    let sources = Vec::from_iter((0..count).filter(|&it| waiting[it] == 0));
    let (mut ready, mut columns, mut placed) =
        (sources.clone(), vec![0; count], vec![false; count]);
    while let Some(next) = ready.pop().or_else(|| placed.iter().position(|placed| !placed)) {
        placed[next] = true;
        for &to in after[next].iter().filter(|&&to| !placed[to]) {
            columns[to] = columns[to].max(columns[next] + 1);
            waiting[to] -= 1;
            ready.extend((waiting[to] == 0).then_some(to));
        }
    }
    for source in sources {
        columns[source] = after[source].iter().map(|&to| columns[to] - 1).min().unwrap_or(0);
    }
    columns
}

/// Moves a column's spots as little as keeps them apart and in order.
fn spread(spots: &mut [Spot], column: &[usize]) {
    // Spots that touch move as one block: the sum of where each would have the column start.
    let (mut blocks, mut offsets, mut top) = (Vec::<(f64, usize)>::new(), Vec::new(), 0.0);
    for &spot in column {
        let offset = top + spots[spot].room / 2.0;
        top += spots[spot].room;
        offsets.push(offset);
        let mut block = (spots[spot].y - offset, 1);
        while let Some(&(sum, count)) = blocks.last()
            && sum / count as f64 > block.0 / block.1 as f64
        {
            block = (block.0 + sum, block.1 + count);
            blocks.pop();
        }
        blocks.push(block);
    }
    let starts =
        blocks.iter().flat_map(|&(sum, count)| (0..count).map(move |_| sum / count as f64));
    for ((&spot, offset), start) in column.iter().zip(offsets).zip(starts) {
        spots[spot].y = start + offset;
    }
}

/// Draws each spot towards its neighbours, by turns on the right and on the left.
fn settle(spots: &mut [Spot], columns: &mut [Vec<usize>]) {
    columns.iter().for_each(|column| spread(spots, column));
    for sweep in 0..=SWEEPS {
        let forwards = sweep % 2 == 0;
        for column in columns.iter_mut() {
            for &spot in column.iter() {
                let near = if forwards { &spots[spot].before } else { &spots[spot].after };
                if !near.is_empty() {
                    let sum: f64 = near.iter().map(|&it| spots[it].y).sum();
                    spots[spot].y = sum / near.len() as f64;
                }
            }
            column.sort_by(|&a, &b| spots[a].y.total_cmp(&spots[b].y));
            spread(spots, column);
        }
        columns.reverse();
    }
}

pub fn layout(count: usize, edges: &[(usize, usize)]) -> Layout {
    let boxes = columns_of(count, edges).into_iter();
    let mut spots =
        Vec::from_iter(boxes.map(|column| Spot { column, room: BOX_ROOM, ..Spot::default() }));
    // Edges into one box share their lane.
    let mut lanes = HashMap::new();
    let mut routes = Vec::new();
    for &(from, to) in edges {
        let mut route = vec![from];
        for column in spots[from].column + 1..spots[to].column {
            route.push(*lanes.entry((to, column)).or_insert_with(|| {
                spots.push(Spot { column, room: LANE_ROOM, ..Spot::default() });
                spots.len() - 1
            }));
        }
        route.push(to);
        for step in route.windows(2) {
            if !spots[step[0]].after.contains(&step[1]) {
                spots[step[0]].after.push(step[1]);
                spots[step[1]].before.push(step[0]);
            }
        }
        routes.push(route);
    }
    let width = spots.iter().map(|spot| spot.column + 1).max().unwrap_or(0);
    let mut columns = vec![Vec::new(); width];
    spots.iter().enumerate().for_each(|(index, spot)| columns[spot.column].push(index));
    settle(&mut spots, &mut columns);
    let top = spots.iter().map(|spot| spot.y - spot.room / 2.0).fold(f64::MAX, f64::min);
    spots.iter_mut().for_each(|spot| spot.y = (spot.y - top).round());
    let height = spots.iter().map(|spot| spot.y + spot.room / 2.0).fold(0.0, f64::max);
    Layout { spots, routes, columns: width, height }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_go_rightwards_and_nothing_overlaps() {
        let pairs = (0..40).flat_map(|to| (0..to).map(move |from| (from, to)));
        let edges = Vec::from_iter(pairs.filter(|(from, to)| (from * 7 + to * 13) % 11 == 0));
        let Layout { spots, routes, .. } = layout(40, &edges);
        for step in routes.iter().flat_map(|route| route.windows(2)) {
            assert_eq!(spots[step[0]].column + 1, spots[step[1]].column);
        }
        for (index, a) in spots.iter().enumerate() {
            for b in spots[..index].iter().filter(|b| b.column == a.column) {
                assert!((a.y - b.y).abs() + 1.0 >= (a.room + b.room) / 2.0, "{a:?} {b:?}");
            }
        }
    }

    #[test]
    fn a_cycle_is_drawn_too() {
        let placed = layout(3, &[(0, 1), (1, 2), (2, 0), (1, 1)]);
        assert_eq!(Vec::from_iter(placed.spots.iter().map(|spot| spot.column)), [0, 1, 2]);
    }
}
