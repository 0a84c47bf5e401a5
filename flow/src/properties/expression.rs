//! `$(expression)`: the part of JEXL that real projects use. It is evaluated as it is parsed.

use std::collections::VecDeque;
use std::convert::Infallible;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::operand::{LONGEST_TEXT, Operand, Problem};
use super::substitute::{LONGEST_VALUE, references, replace_references};
use crate::time::split_while;

const DEEPEST: usize = 32;

/// From the loosest to the tightest. A longer operator comes before its prefix.
const OPERATORS: [&[&str]; 6] =
    [&["||"], &["&&"], &["==", "!="], &["<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];

/// Says what is wrong with the expressions in `text`, as far as that can be known before a run.
pub fn check(text: &str) -> Result<(), String> {
    if !text.contains("$(") {
        return Ok(());
    }
    let Ok(sample) = replace_references(text, |_, _| Ok::<_, Infallible>("1".into()));
    match replace_all(&sample, &Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC)) {
        Err(Problem::BadValue(_)) if references(text).next().is_some() => Ok(()),
        result => result.map(drop).map_err(|problem| problem.to_string()),
    }
}

/// Works from the right, so that inner expressions come first. As in Azkaban, a bare name such as
/// `$(date)` stays, and so does everything to its left.
pub(super) fn replace_all(text: &str, now: &ZonedDateTime) -> Result<String, Problem> {
    if !text.contains("$(") {
        return Ok(text.to_owned());
    }
    let mut left = text;
    let mut right = VecDeque::new();
    let prepend = |right: &mut VecDeque<char>, text: &str| {
        text.chars().rev().for_each(|c| right.push_front(c))
    };
    while let Some((before, after)) = left.rsplit_once("$(") {
        prepend(&mut right, after);
        left = before;
        let source = take_until_closed(&mut right)?;
        if is_bare_name(source.trim()) {
            prepend(&mut right, &format!("$({source})"));
            break;
        }
        prepend(&mut right, &evaluate(&source, now).map_err(|problem| problem.within(&source))?);
        if right.len() > text.len() + LONGEST_VALUE {
            return Err(Problem::BadValue("the results of `$(...)` are too long".into()));
        }
    }
    Ok(left.chars().chain(right).collect())
}

fn take_until_closed(text: &mut VecDeque<char>) -> Result<String, Problem> {
    let mut source = String::new();
    let mut open = 0;
    while let Some(c) = text.pop_front().filter(|_| source.len() <= LONGEST_TEXT) {
        match c {
            ')' if open == 0 => return Ok(source),
            ')' => open -= 1,
            '(' => open += 1,
            _ => {}
        }
        source.push(c);
    }
    Err(Problem::Unsupported(format!("a `$(` has no `)` within {LONGEST_TEXT} bytes")))
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_$@".contains(c)
}

fn is_bare_name(source: &str) -> bool {
    !matches!(source, "true" | "false")
        && !source.starts_with(|c: char| c.is_ascii_digit())
        && source.split('.').all(|word| !word.is_empty() && word.chars().all(is_word_character))
}

fn evaluate(source: &str, now: &ZonedDateTime) -> Result<String, Problem> {
    let mut parser = Parser { rest: source, now, depth: 0, live: true };
    let value = parser.choice()?;
    if parser.rest.trim().is_empty() { value.into_text() } else { Err(parser.unexpected()) }
}

struct Parser<'a> {
    rest: &'a str,
    now: &'a ZonedDateTime,
    depth: usize,
    /// False in a branch that is not taken, where only the syntax counts.
    live: bool,
}

type Parsed = Result<Operand, Problem>;

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), Problem> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = split_while(self.rest, wanted);
        self.rest = rest;
        taken
    }

    fn unexpected(&self) -> Problem {
        Problem::Unsupported(match self.rest.split_whitespace().next() {
            Some(word) => format!("`{word}` is not expected here"),
            None => "it ends too soon".to_owned(),
        })
    }

    fn compute(&self, operation: impl FnOnce() -> Parsed) -> Parsed {
        if self.live { operation() } else { Ok(Operand::Flag(false)) }
    }

    fn nested(&mut self, taken: bool, parse: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.depth == DEEPEST {
            return Err(Problem::Unsupported(format!("it is nested more than {DEEPEST} deep")));
        }
        let was_live = self.live;
        (self.depth, self.live) = (self.depth + 1, was_live && taken);
        let value = parse(self);
        (self.depth, self.live) = (self.depth - 1, was_live);
        value
    }

    fn choice(&mut self) -> Parsed {
        let test = self.binary(0)?;
        if !self.eat("?") {
            return Ok(test);
        }
        let holds = test.is_true();
        let yes = self.nested(holds, Self::choice)?;
        self.expect(":")?;
        let no = self.nested(!holds, Self::choice)?;
        Ok(if holds { yes } else { no })
    }

    fn binary(&mut self, level: usize) -> Parsed {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            left = if matches!(operator, "&&" | "||") {
                let decided = left.is_true() == (operator == "||");
                let right = self.nested(!decided, |parser| parser.binary(level + 1))?;
                Operand::Flag(if decided { left.is_true() } else { right.is_true() })
            } else {
                let right = self.binary(level + 1)?;
                self.compute(|| left.combine(operator, right))?
            };
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        if self.eat("!") {
            return Ok(Operand::Flag(!self.nested(true, Self::unary)?.is_true()));
        }
        if self.eat("-") {
            let value = self.nested(true, Self::unary)?;
            return self.compute(|| Operand::Integer(0).combine("-", value));
        }
        let mut value = self.primary()?;
        while self.eat(".") {
            let method = self.take_while(is_word_character);
            let arguments = self.arguments()?;
            value = self.compute(|| value.call(method, &arguments))?;
        }
        Ok(value)
    }

    fn arguments(&mut self) -> Result<Vec<Operand>, Problem> {
        self.expect("(")?;
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() {
                self.expect(",")?;
            }
            arguments.push(self.nested(true, Self::choice)?);
        }
        Ok(arguments)
    }

    fn primary(&mut self) -> Parsed {
        if self.eat("(") {
            let value = self.nested(true, Self::choice)?;
            return self.expect(")").map(|()| value);
        }
        self.rest = self.rest.trim_start();
        match self.rest.chars().next() {
            Some(quote @ ('\'' | '"')) => self.quoted(quote),
            Some('0'..='9') => self.number(),
            _ => match self.take_while(is_word_character) {
                "" => Err(self.unexpected()),
                "true" => Ok(Operand::Flag(true)),
                "false" => Ok(Operand::Flag(false)),
                "new" => {
                    let arguments = self.arguments()?;
                    self.compute(|| Operand::construct(&arguments, self.now))
                }
                name => Err(Problem::Unsupported(format!("`{name}` means nothing here"))),
            },
        }
    }

    fn quoted(&mut self, quote: char) -> Parsed {
        let mut text = String::new();
        let mut characters = self.rest[1..].chars();
        while let Some(c) = characters.next() {
            if c == quote {
                self.rest = characters.as_str();
                return Ok(Operand::Text(text));
            }
            let escapes = c == '\\' && characters.as_str().starts_with([quote, '\\']);
            text.extend(if escapes { characters.next() } else { Some(c) });
        }
        Err(Problem::Unsupported(format!("a {quote} is not closed")))
    }

    fn number(&mut self) -> Parsed {
        let digits = self.take_while(|c| c.is_ascii_digit() || c == '.');
        let value = if digits.contains('.') {
            digits.parse().ok().map(Operand::Real)
        } else {
            self.rest = self.rest.strip_prefix(['l', 'L']).unwrap_or(self.rest);
            i128::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 })
                .ok()
                .map(Operand::Integer)
        };
        value.ok_or_else(|| {
            let advice = if digits.starts_with('0') {
                "; a leading zero means octal, so put it in quotes"
            } else {
                ""
            };
            Problem::BadValue(format!("`{digits}` is not a number{advice}"))
        })
    }
}
