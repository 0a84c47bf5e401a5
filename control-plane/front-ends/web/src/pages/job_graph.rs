//! Which of a flow's jobs are drawn: groups are open or closed, and of a large flow only the part
//! around one job is shown.

use std::collections::{BTreeSet, HashMap, VecDeque};

use millrace_flow::JobState;
use millrace_protocol::api::{Flow, FlowJob, Job};

use crate::failure::Result;
use crate::graph::{self, Node};
use crate::show::{self, Markup};
use crate::visit::Frame;

/// Up to this many jobs, every group starts open.
const SMALL: usize = 30;
const MOST_DRAWN: usize = 150;
/// Of a flow with more: how many are drawn, and how many on each side of any one of them.
const PART: usize = 40;
const BRANCHES: usize = 6;

pub struct JobGraph {
    pub svg: Markup,
    /// If only a part is drawn: how many jobs, and around which.
    pub part: Option<(usize, String)>,
}

/// How a flow's jobs, by position, hang together.
pub struct Outline<'a> {
    pub jobs: &'a [FlowJob],
    pub positions: HashMap<&'a str, usize>,
}

impl<'a> Outline<'a> {
    pub fn of(flow: &'a Flow) -> Self {
        let names = flow.jobs.iter().enumerate().map(|(index, job)| (job.name.as_str(), index));
        Self { jobs: &flow.jobs, positions: names.collect() }
    }

    pub fn group(&self, job: usize) -> Option<usize> {
        self.positions.get(self.jobs[job].member_of.as_deref()?).copied()
    }

    /// The job, and each group that it is in, from the inside out.
    fn with_groups(&self, job: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(job), |&job| self.group(job))
    }

    /// What must end before it starts: its own needs, or with none those of its group.
    pub fn needs(&self, job: usize) -> Vec<usize> {
        let needy = self.with_groups(job).find(|&job| !self.jobs[job].needs.is_empty());
        let names = needy.into_iter().flat_map(|job| &self.jobs[job].needs);
        names.filter_map(|name| self.positions.get(name.as_str()).copied()).collect()
    }

    /// An open group stands after its members, and a closed one in their place.
    fn edges(&self, is_drawn: &[bool], is_open: &[bool]) -> Vec<(usize, usize)> {
        let drawn = || (0..self.jobs.len()).filter(|&job| is_drawn[job]);
        let mut edges = BTreeSet::<(usize, usize)>::new();
        for job in drawn().filter(|&job| !is_open[job]) {
            let stand_in = |need| self.with_groups(need).find(|&it| is_drawn[it]);
            edges.extend(self.needs(job).into_iter().filter_map(stand_in).map(|need| (need, job)));
        }
        let inner = edges.iter().filter(|(from, to)| self.group(*from) == self.group(*to));
        let followed = BTreeSet::from_iter(inner.map(|(from, _)| *from));
        let last = drawn().filter(|job| !followed.contains(job));
        edges.extend(last.filter_map(|job| Some((job, self.group(job)?))));
        edges.into_iter().filter(|(from, to)| from != to).collect()
    }
}

fn around(focus: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let (mut found, mut open) = (BTreeSet::from([focus]), VecDeque::from([focus]));
    while let Some(job) = open.pop_front() {
        let before = edges.iter().filter(|edge| edge.1 == job).map(|edge| edge.0).take(BRANCHES);
        let after = edges.iter().filter(|edge| edge.0 == job).map(|edge| edge.1).take(BRANCHES);
        open.extend(before.chain(after).filter(|&next| found.len() < PART && found.insert(next)));
    }
    found.into_iter().collect()
}

/// Lower is more in need of a look.
pub fn urgency(state: JobState) -> u8 {
    match state {
        JobState::Failed => 0,
        JobState::Lost | JobState::Cancelling => 1,
        JobState::Running | JobState::Waiting => 2,
        JobState::Queued => 3,
        _ => 4,
    }
}

fn detail(spec: &FlowJob, job: Option<&Job>, parts: usize) -> String {
    let kind = match parts {
        0 => spec.job_type.clone(),
        parts => show::count(parts, if spec.is_group { "job" } else { "item" }),
    };
    match job.map(|job| (job.state, job.started_at.zip(job.ended_at))) {
        None => kind,
        Some((JobState::Succeeded, Some((start, end)))) => {
            format!("{kind} · {}", show::duration(end.duration_since(start)))
        }
        Some((JobState::UpstreamFailed, _)) => show::words(JobState::UpstreamFailed),
        Some((state, _)) => format!("{kind} · {state}"),
    }
}

/// With a run and its jobs, it shows their states. The query's `around` names the job to start
/// on, and `toggled` the positions of the groups that are not as they would be by default.
pub fn draw(frame: &Frame, flow: &Flow, run: Option<(i64, &[Job])>) -> Result<JobGraph> {
    let (outline, count) = (Outline::of(flow), flow.jobs.len());
    let (mut states, mut parts) = (vec![None::<&Job>; count], vec![0_usize; count]);
    for job in run.iter().flat_map(|(_, jobs)| jobs.iter()) {
        match outline.positions.get(job.origin()) {
            Some(&position) if job.item.is_some() => parts[position] += 1,
            Some(&position) => states[position] = Some(job),
            None => {}
        }
    }
    (0..count).filter_map(|job| outline.group(job)).for_each(|group| parts[group] += 1);
    let rank = |job: usize| states[job].map_or(4, |job| urgency(job.state));
    let urgent =
        (0..count).filter(|&it| !flow.jobs[it].is_group && rank(it) < 4).min_by_key(|&it| rank(it));
    let focus = outline.positions.get(frame.asked("around")).copied().or(urgent);

    let toggled =
        BTreeSet::from_iter(frame.asked("toggled").split('.').flat_map(str::parse::<usize>));
    let holding =
        Vec::from_iter(focus.into_iter().flat_map(|job| outline.with_groups(job).skip(1)));
    let is_open = Vec::from_iter((0..count).map(|job| {
        let by_default = count <= SMALL || holding.contains(&job);
        flow.jobs[job].is_group && parts[job] > 0 && by_default != toggled.contains(&job)
    }));
    let is_drawn = (0..count).map(|job| outline.with_groups(job).skip(1).all(|it| is_open[it]));
    let is_drawn = Vec::from_iter(is_drawn);
    let focus = focus.and_then(|job| outline.with_groups(job).find(|&it| is_drawn[it]));
    let edges = outline.edges(&is_drawn, &is_open);
    let (mut drawn, mut part) = (Vec::from_iter((0..count).filter(|&job| is_drawn[job])), None);
    if drawn.len() > MOST_DRAWN {
        let middle = focus.unwrap_or(drawn[0]);
        drawn = around(middle, &edges);
        part = Some((drawn.len(), flow.jobs[middle].name.clone()));
    }

    let node = |&position: &usize| {
        let spec = &flow.jobs[position];
        let toggle = (spec.is_group && parts[position] > 0).then(|| {
            let others = &toggled ^ &BTreeSet::from([position]);
            let others = Vec::from_iter(others.iter().map(usize::to_string)).join(".");
            (format!("{}#graph", frame.here_with("toggled", others)), is_open[position])
        });
        Node {
            label: spec.name.clone(),
            detail: detail(spec, states[position], parts[position]),
            href: match run {
                Some((run, _)) => Some(frame.to.job(run, &spec.name)),
                None => part.is_some().then(|| frame.here_with("around", &spec.name)),
            },
            state: states[position].map(|job| job.state.as_str()),
            toggle,
            is_focus: focus == Some(position),
        }
    };
    let place = |job: &usize| drawn.binary_search(job).ok();
    let edges = Vec::from_iter(edges.iter().filter_map(|(from, to)| place(from).zip(place(to))));
    let svg = graph::draw("Graph of jobs", &Vec::from_iter(drawn.iter().map(node)), &edges)?;
    Ok(JobGraph { svg, part })
}
