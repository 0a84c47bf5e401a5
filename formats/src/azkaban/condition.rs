//! Translates a `condition`, a little JavaScript with at most one macro, into a native `when`.

mod parser;

use millrace_flow::JobState::{self, Cancelled, Failed, Skipped, Succeeded, UpstreamFailed};
use serde_json::{Value, json};

use self::parser::Parser;
use super::source::Setting;
use crate::Report;
use crate::places::Place;

/// Successes first. `Failed` is one too for a job that may fail.
const ENDINGS: [JobState; 5] = [Succeeded, Skipped, Failed, UpstreamFailed, Cancelled];

/// What must be true of a job's parents once they have all finished.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Macro {
    #[default]
    AllSuccess,
    AllFailed,
    AllDone,
    OneSuccess,
    OneFailed,
}

#[derive(Debug)]
pub struct Condition {
    pub place: Place,
    pub text: String,
    pub on_parents: Macro,
    /// The native expression, in which the macro has become `true`. Empty for a macro alone.
    parts: Vec<Part>,
}

#[derive(Debug)]
enum Part {
    Code(String),
    Output { job: String, key: String },
}

/// A job's parent, by its name in the flow.
pub struct Parent {
    pub name: String,
    pub may_fail: bool,
}

impl Condition {
    /// `None` for a blank condition, and for one with a mistake.
    pub fn parse(setting: &Setting, report: &mut Report) -> Option<Self> {
        let (text, place) = (setting.value.trim(), setting.place.clone());
        if text.is_empty() {
            return None;
        }
        let mut parser = Parser { rest: text, ..Parser::default() };
        let is_boolean = match parser.whole() {
            Ok(is_boolean) => is_boolean,
            Err(problem) => {
                place.error(report, format!("the condition is not valid: {problem}"));
                return None;
            }
        };
        let Parser { mut parts, on_parents, operands, joins_values, .. } = parser;
        if !is_boolean || joins_values {
            let message = "the condition has a value that it does not compare; \
                           write a test such as `${job:key} == 'true'`";
            place.warning(report, message);
        }
        // Azkaban takes any result but `true` as false.
        if !is_boolean {
            parts = vec![Part::Code("false".into())];
        }
        if on_parents.is_some() && operands == 1 {
            parts.clear();
        }
        Some(Self {
            place,
            text: text.to_owned(),
            on_parents: on_parents.unwrap_or_default(),
            parts,
        })
    }

    /// The jobs whose outputs it reads.
    pub fn jobs(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Output { job, .. } => Some(job.as_str()),
            Part::Code(_) => None,
        })
    }

    /// About how long its `when` is, when each job's name is `prefix` bytes longer.
    pub fn size(&self, prefix: usize) -> usize {
        let size = |part: &Part| match part {
            Part::Code(code) => code.len(),
            Part::Output { job, key } => prefix + job.len() + key.len(),
        };
        self.parts.iter().map(size).sum()
    }

    /// `None` if the trigger rule says it all. `in_flow` gives a sibling's name in the flow.
    pub fn when(
        &self,
        parents: &[Parent],
        in_flow: impl Fn(&str) -> Option<String>,
    ) -> Option<String> {
        let translate = |part: &Part| match part {
            Part::Code(code) => code.clone(),
            Part::Output { job, key } => match in_flow(job) {
                Some(job) => format!("jobs[{}].outputs | property({})", quoted(&job), quoted(key)),
                None => quoted("null"),
            },
        };
        let expression =
            (!self.parts.is_empty()).then(|| self.parts.iter().map(translate).collect::<String>());
        match (self.on_parents.test(parents), expression) {
            (Some(test), Some(expression)) => Some(format!("({test}) and ({expression})")),
            (test, expression) => test.or(expression),
        }
    }
}

impl Macro {
    /// Flat lists, however many parents there are. `None` if the trigger rule is the test.
    fn test(self, parents: &[Parent]) -> Option<String> {
        let any = |succeeded: bool| {
            let among = |may_fail: bool| {
                let states: Vec<String> = (parents.iter())
                    .filter(|parent| parent.may_fail == may_fail)
                    .map(|parent| format!("jobs[{}].state", quoted(&parent.name)))
                    .collect();
                let (successes, failures) = ENDINGS.split_at(if may_fail { 3 } else { 2 });
                let wanted = json!(if succeeded { successes } else { failures });
                (!states.is_empty()).then(|| format!("[{}] | any_in({wanted})", states.join(",")))
            };
            let tests: Vec<String> = [false, true].into_iter().filter_map(among).collect();
            if tests.is_empty() { "false".to_owned() } else { tests.join(" or ") }
        };
        match self {
            Self::AllSuccess | Self::AllDone => None,
            Self::AllFailed => Some(format!("not ({})", any(true))),
            Self::OneSuccess => Some(any(true)),
            Self::OneFailed => Some(any(false)),
        }
    }
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}
