//! Oozie's ids, such as `12-millrace-W`. Its CLI chooses a call by their last letter.

use std::fmt;
use std::str::FromStr;

use millrace_flow::names::excerpt;

use crate::refusal::{Refusal, refuse};

#[derive(Debug, Clone)]
pub enum Id {
    /// A run.
    Workflow(i64),
    /// A run and one of its jobs.
    Node(i64, String),
    /// A schedule.
    Coordinator(i64),
    /// A schedule, and the number of a tick, from 1.
    Action(i64, usize),
    /// A project.
    Bundle(i64),
}

impl Id {
    pub fn unknown(&self) -> Refusal {
        refuse("E0604", format!("Job does not exist [{}]", excerpt(&self.to_string())))
    }
}

impl FromStr for Id {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let read = || {
            let pairs = serde_urlencoded::from_str::<Vec<(String, String)>>(text).ok()?;
            let text = &pairs.first()?.0;
            let (job, part) = text.split_once('@').map_or((&**text, None), |it| (it.0, Some(it.1)));
            let (number, kind) = job.split_once("-millrace-")?;
            Some(match (number.parse().ok()?, kind, part) {
                (run, "W", None) => Self::Workflow(run),
                (run, "W", Some(node)) => Self::Node(run, node.into()),
                (schedule, "C", None) => Self::Coordinator(schedule),
                (schedule, "C", Some(number)) => Self::Action(schedule, number.parse().ok()?),
                (project, "B", None) => Self::Bundle(project),
                _ => return None,
            })
        };
        read().ok_or_else(|| refuse("E0604", format!("Job does not exist [{}]", excerpt(text))))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Workflow(run) => write!(f, "{run}-millrace-W"),
            Self::Node(run, node) => write!(f, "{run}-millrace-W@{node}"),
            Self::Coordinator(schedule) => write!(f, "{schedule}-millrace-C"),
            Self::Action(schedule, number) => write!(f, "{schedule}-millrace-C@{number}"),
            Self::Bundle(project) => write!(f, "{project}-millrace-B"),
        }
    }
}
