//! What reading a script has shown about each value: how it is quoted, and what it must look like,
//! also by way of the variables that it is assigned to.

use std::collections::{HashMap, HashSet};

use super::rule::Rule;
use super::skeleton::{self, Skeleton};

/// Variables that the shell or a common tool evaluates.
const RUN_AS_CODE: [&str; 4] = ["PS4", "BASH_ENV", "PROMPT_COMMAND", "GIT_SSH_COMMAND"];
const INTEGERS: [&str; 5] = ["RANDOM", "SRANDOM", "OPTIND", "SECONDS", "HISTCMD"];
const UNREAD: Rule = Rule::Code("in a script that could not be parsed");

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Quoting {
    Bare,
    /// Also a here-document.
    Double,
    Single,
    /// `$'...'`
    AnsiC,
    Arithmetic,
    /// No variable is expanded here, so the value itself goes into the script.
    Verbatim,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub(super) quoting: Quoting,
    /// The `$`, `\` or both just before the value, which would act on what replaces it.
    pub(super) lead: &'static str,
}

impl From<Quoting> for Place {
    fn from(quoting: Quoting) -> Self {
        Self { quoting, lead: "" }
    }
}

/// What becomes of some text.
#[derive(Clone, Copy, Default)]
pub(super) struct Use<'a> {
    pub(super) rule: Rule,
    /// The variable that it is assigned to.
    pub(super) variable: Option<&'a str>,
}

impl From<Rule> for Use<'_> {
    fn from(rule: Rule) -> Self {
        Self { rule, variable: None }
    }
}

impl Use<'_> {
    pub(super) fn and(self, rule: Rule) -> Self {
        Self { rule: self.rule.max(rule), ..self }
    }

    /// For what goes into a program whose output has this use. Some of it may come out.
    pub(super) fn through_program(self) -> Self {
        match self.rule {
            Rule::NoLetters | Rule::Integer => {
                Rule::Plain("given to a program inside arithmetic").into()
            }
            rule => rule.into(),
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Value(usize),
    Variable(String),
}

#[derive(Default)]
pub(super) struct Findings {
    places: HashMap<usize, Place>,
    rules: HashMap<Source, Rule>,
    /// What each variable is made from.
    assigned: HashMap<String, Vec<Source>>,
}

impl Findings {
    /// For a script that the parser cannot follow: every value goes in as it is, if it is plain.
    pub(super) fn unread(script: &str) -> Self {
        let mut findings = Self::default();
        for (before, index) in skeleton::split(script) {
            let Some(index) = index else { continue };
            let operator = before.trim_end_matches([' ', '-', '\'', '"', '\\']);
            let rule = if ["$", "${", "${#", "${!"].iter().any(|it| before.ends_with(it)) {
                Rule::Never("where the name of a variable belongs")
            } else if operator.ends_with("<<") && !operator.ends_with("<<<") {
                Rule::Never("the delimiter of a here-document")
            } else {
                UNREAD
            };
            findings.place(index, Quoting::Verbatim.into(), rule.into());
        }
        findings
    }

    pub(super) fn place(&mut self, index: usize, place: Place, usage: Use<'_>) {
        self.places.insert(index, place);
        self.note(Source::Value(index), usage);
    }

    pub(super) fn place_all(&mut self, hollow: &str, quoting: Quoting, usage: Use<'_>) {
        skeleton::indexes(hollow).for_each(|index| self.place(index, quoting.into(), usage));
    }

    pub(super) fn note_variable(&mut self, name: &str, usage: Use<'_>) {
        self.note(Source::Variable(name.to_owned()), usage);
    }

    fn note(&mut self, source: Source, usage: Use<'_>) {
        if let Some(variable) = usage.variable {
            self.assigned.entry(variable.to_owned()).or_default().push(source.clone());
        }
        self.tighten(source, usage.rule);
    }

    /// Whether that changed anything.
    fn tighten(&mut self, source: Source, rule: Rule) -> bool {
        let known = self.rules.entry(source).or_default();
        let is_stricter = rule > *known;
        *known = rule.max(*known);
        is_stricter
    }

    /// The place of each value, or why one of them cannot stay literal.
    pub(super) fn conclude(
        mut self,
        script: &str,
        skeleton: &Skeleton<'_>,
    ) -> Result<Vec<Place>, String> {
        self.follow_variables();
        let delimiters = here_delimiters(script);
        for line in script.lines().filter(|line| skeleton::has_value(line)) {
            let ends_document = delimiters.contains(skeleton.fill(line).trim_start_matches('\t'));
            let mut in_comment = false;
            for (before, index) in skeleton::split(line) {
                in_comment |= before.contains('#');
                let Some(index) = index else { continue };
                // The parser drops comments, so their values have not been seen.
                match self.places.get(&index).map(|place| place.quoting) {
                    None if in_comment => self.place(index, Quoting::Double.into(), Use::default()),
                    None => self.place(index, Quoting::Verbatim.into(), UNREAD.into()),
                    Some(Quoting::Verbatim) if ends_document => {
                        let rule = Rule::Never("on a line that would end a here-document");
                        self.tighten(Source::Value(index), rule);
                    }
                    Some(_) => {}
                }
            }
        }
        let places = skeleton.values.iter().enumerate().map(|(index, value)| {
            self.rules[&Source::Value(index)].check(value).map(|()| self.places[&index])
        });
        places.collect()
    }

    /// Holds whatever is assigned to a variable, anywhere, to the strictest use of that variable.
    fn follow_variables(&mut self) {
        let code = Rule::Plain("in a variable that is run as code");
        RUN_AS_CODE.iter().for_each(|name| self.note_variable(name, code.into()));
        INTEGERS.iter().for_each(|name| self.note_variable(name, Rule::Integer.into()));
        let assigned = std::mem::take(&mut self.assigned);
        let mut pending: Vec<Source> = self.rules.keys().cloned().collect();
        while let Some(variable) = pending.pop() {
            let Source::Variable(name) = &variable else {
                continue;
            };
            let rule = self.rules[&variable].min(Rule::NoLetters);
            for source in assigned.get(name).into_iter().flatten() {
                if self.tighten(source.clone(), rule) {
                    pending.push(source.clone());
                }
            }
        }
    }
}

/// Every word that may end a here-document. It needs no parse, since a script may not have one.
fn here_delimiters(script: &str) -> HashSet<String> {
    let words = script.split("<<").skip(1).filter_map(|rest| {
        let rest = rest.strip_prefix('-').unwrap_or(rest).trim_start();
        match rest.strip_prefix(['\'', '"']) {
            Some(quoted) => quoted.split(['\'', '"']).next(),
            None => rest.split(|c: char| c.is_whitespace() || ";|&<>)".contains(c)).next(),
        }
    });
    words.map(brush_parser::unquote_str).collect()
}
