//! Turns holes into expressions, and declares the parameters that those use.

use std::collections::BTreeSet;

use millrace_flow::params::Param;

use super::job::Making;
use super::pieces::{Piece, Pieces};
use super::seen::Seen;
use crate::import::Level;
use crate::import::text::{literal, member, quoted};
use crate::places::Place;

pub struct Speller<'a> {
    pub making: &'a mut Making,
    pub seen: &'a Seen<'a>,
    pub pieces: &'a Pieces,
    pub open: BTreeSet<String>,
}

impl Speller<'_> {
    pub fn template(&mut self, text: &str) -> String {
        let pieces = self.pieces;
        if pieces.within(text).any(|piece| matches!(piece, Piece::Date { .. })) {
            self.note_dates();
        }
        if pieces.within(text).next().is_none() {
            literal(text)
        } else {
            pieces.template(text, |it| self.spell(it))
        }
    }

    /// The first of the job's properties that holds `text`.
    fn place_with(&self, text: &str) -> Place {
        let mut settings = self.seen.settings.values().map(|it| it.setting);
        settings
            .find(|it| it.value.contains(text))
            .map_or(&self.seen.node.place, |it| &it.place)
            .clone()
    }

    fn note_dates(&mut self) {
        if !std::mem::replace(&mut self.making.uses_dates, true) {
            let uses =
                |text: &&str| self.seen.settings.values().any(|it| it.setting.value.contains(text));
            let place = self.place_with(
                ["${azkaban.flow.start.", "new("].into_iter().find(uses).unwrap_or("new"),
            );
            let message = "dates come from the run's logical date and not from when it starts, so a \
                           late run or a backfill has the date that it is for";
            self.making.say(Level::Changed, &place, message);
        }
    }

    fn declare(&mut self, name: &str, param: Param) -> String {
        self.open.insert(name.to_owned());
        self.making.flow.params.entry(name.to_owned()).or_insert(param);
        member("params", name)
    }

    fn spell(&mut self, piece: &Piece) -> String {
        match piece {
            Piece::Workspace => "run.workspace".into(),
            Piece::Number(expression) => expression.to_string(),
            Piece::Text(expression) => {
                if ["ts", "ds"].contains(&expression.split(' ').next().unwrap_or_default()) {
                    self.note_dates();
                }
                expression.clone()
            }
            Piece::Date { moment, format } => format!("{moment} | date({})", quoted(format)),
            Piece::Param { name, default } => {
                if default.is_none() && !self.making.flow.params.contains_key(name) {
                    let message = format!(
                        "`{name}` is set nowhere in the project, so it is a required parameter, and \
                         its value is never split into arguments"
                    );
                    self.making.say(
                        Level::Changed,
                        &self.place_with(&format!("${{{name}}}")),
                        message,
                    );
                }
                self.declare(
                    name,
                    Param { default: default.clone().map(Into::into), ..Param::default() },
                )
            }
            Piece::Computed { name, default } => {
                self.note_dates();
                let description = Some("Left empty, it follows the run's date".into());
                let given = self.declare(
                    name,
                    Param { default: Some("".into()), description, ..Param::default() },
                );
                format!("{given} if {given} != '' else {default}")
            }
            Piece::Output { name, parents, default } => {
                self.output(name, parents, default.as_deref())
            }
            Piece::Applied { to, suffix } => {
                let pieces = self.pieces;
                let inner = pieces.get(*to).map(|piece| self.spell(piece)).unwrap_or_default();
                if inner.contains(' ') { format!("({inner}){suffix}") } else { inner + suffix }
            }
            Piece::Broken { .. } => unreachable!("a job with such a piece is not spelt"),
        }
    }

    fn output(&mut self, name: &str, parents: &[String], default: Option<&str>) -> String {
        let (job, from) = (&self.seen.job.name, parents.join("`, `"));
        let message = format!(
            "job `{job}` takes `{name}` from the outputs of `{from}` where it is there, and its \
             value is never split into arguments"
        );
        self.making.say(Level::Changed, &self.place_with(&format!("${{{name}}}")), message);
        let last_resort = default.map(quoted).unwrap_or_else(|| {
            self.making.flow.open_params = true;
            member("params", name)
        });
        parents.iter().fold(last_resort, |otherwise, parent| {
            let output = member(&format!("{}.outputs", member("jobs", parent)), name);
            format!("{output} if {output} is defined else {otherwise}")
        })
    }
}
