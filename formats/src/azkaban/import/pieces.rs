//! Text with holes for what only a run knows.
//!
//! A hole is one private-use character. Such text can go through the code that builds a job's
//! arguments at run time, and the holes in the result then become `{{ }}`.

use indexmap::IndexSet;

use crate::import::text::{literal, literal_before_expression, quoted};

const FIRST_HOLE: u32 = 0xF_0000;
/// With its slash, a path that starts so counts as absolute.
pub const WORKSPACE: &str = "/\u{F0000}";
/// What may stand between the parts of one date and stay harmless in any script.
const DATE_SEPARATORS: &str = "-_/:.T";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Piece {
    Workspace,
    Text(String),
    Number(&'static str),
    Date {
        moment: String,
        format: String,
    },
    /// A property that a run may set. With no default it must.
    Param {
        name: String,
        default: Option<String>,
    },
    /// The same, where the default is an expression.
    Computed {
        name: String,
        default: String,
    },
    /// A property that one of these jobs may have among its outputs; a later one wins.
    Output {
        name: String,
        parents: Vec<String>,
        default: Option<String>,
    },
    /// A method of another piece, as what follows its expression.
    Applied {
        to: char,
        suffix: String,
    },
    /// Why the property `key` has no counterpart.
    Broken {
        key: String,
        why: String,
    },
}

pub struct Pieces(IndexSet<Piece>);

impl Default for Pieces {
    fn default() -> Self {
        Self(IndexSet::from([Piece::Workspace]))
    }
}

pub fn is_hole(c: char) -> bool {
    u32::from(c) >= FIRST_HOLE
}

impl Pieces {
    pub fn hole(&mut self, piece: Piece) -> String {
        let position = self.0.insert_full(piece).0 as u32;
        char::from_u32(FIRST_HOLE + position).unwrap_or(char::MAX).to_string()
    }

    pub fn get(&self, hole: char) -> Option<&Piece> {
        self.0.get_index(u32::from(hole).checked_sub(FIRST_HOLE)? as usize)
    }

    pub fn within<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a Piece> {
        text.chars().filter_map(|c| self.get(c))
    }

    pub fn first_broken(&self, text: &str) -> Option<&Piece> {
        text.chars().find_map(|c| match self.get(c)? {
            Piece::Applied { to, .. } => self.first_broken(&to.to_string()),
            piece => matches!(piece, Piece::Broken { .. }).then_some(piece),
        })
    }

    /// `text` as a run that sets no parameter has it.
    pub fn with_defaults(&self, text: &str) -> String {
        let filled = text.chars().map(|c| match self.get(c) {
            Some(Piece::Param { default: Some(default), .. }) => default.clone(),
            _ => c.to_string(),
        });
        filled.collect()
    }

    /// The expression for text that is one date and nothing else.
    pub fn as_one_date(&self, text: &str) -> Option<String> {
        let (expression, rest) = self.leading_date(text)?;
        rest.is_empty().then_some(expression)
    }

    /// Joins the parts of the date that `text` starts with, and gives the rest.
    fn leading_date<'t>(&self, text: &'t str) -> Option<(String, &'t str)> {
        let part = |text: &'t str| {
            let mut characters = text.chars();
            match self.get(characters.next()?)? {
                Piece::Date { moment, format } => Some((moment, format, characters.as_str())),
                _ => None,
            }
        };
        let (moment, format, mut rest) = part(text)?;
        let mut format = format.clone();
        loop {
            let next = rest.trim_start_matches(|c| DATE_SEPARATORS.contains(c));
            let Some((_, more, after)) = part(next).filter(|(other, ..)| *other == moment) else {
                break;
            };
            format += &rest[..rest.len() - next.len()];
            format += more;
            rest = after;
        }
        let is_in_days = !moment.contains("h')");
        let expression = match moment.strip_prefix("ts").filter(|_| is_in_days) {
            Some(moves) if format == "%Y-%m-%d" => format!("ds{moves}"),
            _ => format!("{moment} | date({})", quoted(&format)),
        };
        Some((expression, rest))
    }

    /// `spell` gives the expression of each piece that is not a date.
    pub fn template(&self, text: &str, mut spell: impl FnMut(&Piece) -> String) -> String {
        let (mut template, mut rest) = (String::new(), text);
        while let Some((at, piece)) =
            rest.char_indices().find_map(|(at, c)| Some((at, self.get(c)?)))
        {
            let (before, from_hole) = rest.split_at(at);
            let before =
                before.strip_suffix('/').filter(|_| *piece == Piece::Workspace).unwrap_or(before);
            let after_hole = &from_hole[from_hole.ceil_char_boundary(1)..];
            let (mut expression, after) =
                self.leading_date(from_hole).unwrap_or_else(|| (spell(piece), after_hole));
            // Alone, a template would keep its type.
            if matches!(piece, Piece::Number(_)) && text.chars().count() == 1 {
                expression += " | string";
            }
            template += &format!("{}{{{{ {expression} }}}}", literal_before_expression(before));
            rest = after;
        }
        template + &literal(rest)
    }
}
