//! Where the parts of flows were written, for checks that come after the files are read.

use std::collections::HashMap;
use std::sync::Arc;

use crate::Report;

#[derive(Debug, Clone, Default)]
pub struct Place {
    pub file: Arc<str>,
    pub line: u32,
}

impl Place {
    pub fn start_of(file: &str) -> Self {
        Self { file: file.into(), line: 1 }
    }

    pub fn at(&self, line: u32) -> Self {
        Self { file: self.file.clone(), line }
    }

    pub fn error(&self, report: &mut Report, message: impl Into<String>) {
        report.error(&self.file, self.line, message);
    }

    pub fn warning(&self, report: &mut Report, message: impl Into<String>) {
        report.warning(&self.file, self.line, message);
    }
}

#[derive(Debug, Default)]
pub struct Places {
    /// Also those whose files could not be read.
    pub(crate) flows: HashMap<String, FlowPlaces>,
    /// The `until` of each calendar.
    pub(crate) calendar_ends: HashMap<String, Place>,
}

impl Places {
    /// For a deploy that catches up, and so needs no warning of the times that have passed.
    pub fn forget_the_past(&mut self) {
        self.flows.values_mut().for_each(|flow| flow.owes_the_past = false);
    }
}

#[derive(Debug, Default)]
pub(crate) struct FlowPlaces {
    pub file: String,
    /// Whether it was read with no mistake, so that what it lacks is really not there.
    pub is_sound: bool,
    /// Its source would run the times that passed before it was deployed.
    pub owes_the_past: bool,
    /// These two are in the order of the flow's own lists.
    pub schedules: Vec<Place>,
    pub start_on: Vec<Place>,
    pub jobs: HashMap<String, u32>,
}
