//! Who is next. Queues hold lanes rather than jobs, so that tying a run to an agent, or finding a
//! limit full, moves all the jobs concerned at once. Lanes stand in lines by team and by what they
//! need of an agent, so work that fits no agent is in nobody's way.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millrace_protocol::offer::Offer;

/// Names a lane, and orders the lanes of one team.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneKey {
    /// Backfills go after all other work of their team, whatever their flows' priority.
    pub background: bool,
    pub priority: Reverse<i32>,
    pub run: i64,
    pub lane: usize,
}

pub type Labels = Option<Arc<BTreeSet<String>>>;

/// Whose work it is, and what it needs of an agent.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Need {
    pub team: Arc<str>,
    pub labels: Labels,
    /// It uses the programs, files or network of a host in another team's pool.
    pub unix_user: bool,
}

impl Need {
    pub fn is_met_by(&self, offer: &Offer) -> bool {
        offer.serves(&self.team)
            && (!self.unix_user || offer.host_teams.contains(&*self.team))
            && self.labels.as_ref().is_none_or(|labels| labels.is_subset(&offer.labels))
    }
}

#[derive(Debug, Default)]
pub struct Queue(BTreeMap<Need, BTreeSet<LaneKey>>);

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_work_of(&self, team: &Arc<str>) -> bool {
        let least = Need { team: team.clone(), labels: None, unix_user: false };
        self.0.range(least..).next().is_some_and(|(need, _)| need.team == *team)
    }

    pub fn insert(&mut self, need: &Need, lane: LaneKey) {
        self.0.entry(need.clone()).or_default().insert(lane);
    }

    pub fn remove(&mut self, need: &Need, lane: LaneKey) {
        if self.0.get_mut(need).is_some_and(|lanes| lanes.remove(&lane) && lanes.is_empty()) {
            self.0.remove(need);
        }
    }

    /// The first lane of each line.
    pub fn heads(&self) -> impl Iterator<Item = (&Need, LaneKey)> + Clone {
        self.0.iter().filter_map(|(need, lanes)| Some((need, *lanes.first()?)))
    }
}

/// The best lane of the team with the lowest `standing`. Priority counts only within a team, or
/// one team could outbid the others.
pub fn next<'a, Standing: Ord>(
    heads: impl Iterator<Item = (&'a Need, LaneKey)> + Clone,
    standing: impl Fn(&str) -> Standing,
) -> Option<LaneKey> {
    let (first, _) = heads.clone().min_by_key(|(need, lane)| (standing(&need.team), lane.run))?;
    heads.filter(|(need, _)| need.team == first.team).map(|(_, lane)| lane).min()
}
