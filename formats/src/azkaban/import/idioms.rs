//! The forms of `$(...)` that have a native counterpart: dates, and a few methods of text.

use std::sync::LazyLock;

use regex::Regex;

use super::pieces::{Piece, Pieces};
use crate::import::text::quoted;

const HOUR: i64 = 3_600_000;
const TEXT: &str = r#"('[^'\\]*'|"[^"\\]*")"#;

fn pattern(source: &str) -> Regex {
    let source = source.replace("TEXT", TEXT).replace("Q", r#"['"]"#).replace(' ', r"\s*");
    Regex::new(&format!(r"^\s*{source}\s*$")).expect("the pattern is sound")
}

fn unquoted(text: &str) -> &str {
    &text[1..text.len() - 1]
}

/// The text, with holes, of what `$(source)` gives.
pub fn translate(source: &str, pieces: &mut Pieces) -> Option<String> {
    static JODA: LazyLock<Regex> = LazyLock::new(|| pattern(r"(new.*)\.toString\( TEXT \)"));
    static JAVA: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"new \( Qjava\.text\.SimpleDateFormatQ , TEXT \) \.format\( (.*?) \)")
    });
    if let Some((_, [format, date])) = JAVA.captures(source).map(|it| it.extract()) {
        formatted(&java_date(date, pieces)?, unquoted(format), false, pieces)
    } else if let Some((_, [date, format])) = JODA.captures(source).map(|it| it.extract()) {
        formatted(&joda_date(date, pieces)?, unquoted(format), true, pieces)
    } else {
        text_methods(source, pieces)
    }
}

/// Each of `.name(arguments)`, if `calls` is nothing else.
fn methods(mut calls: &str) -> Option<Vec<(&str, &str)>> {
    let mut found = Vec::new();
    while !calls.trim().is_empty() {
        let (call, rest) = calls.trim_start().strip_prefix('.')?.split_once(')')?;
        found.push(call.split_once('(').map(|(name, arguments)| (name, arguments.trim()))?);
        calls = rest;
    }
    Some(found)
}

/// A leading zero would be octal.
fn whole_number(text: &str) -> Option<i64> {
    let text = text.trim().trim_end_matches(['l', 'L']);
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

fn joda_date(source: &str, pieces: &Pieces) -> Option<String> {
    static START: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"new \( Qorg\.joda\.time\.DateTimeQ (?:, TEXT )?\)(.*)"));
    let found = START.captures(source)?;
    let mut moment = match found.get(1).map(|given| unquoted(given.as_str())) {
        None => "ts".to_owned(),
        Some(day) if day.parse::<jiff::civil::Date>().is_ok() && day.contains('-') => quoted(day),
        Some(day) => format!("({})", pieces.as_one_date(day).filter(|it| it.starts_with("ds"))?),
    };
    for (method, argument) in methods(&found[2])? {
        let moved = |sign: i64, unit: &str| {
            let units =
                [("Hours", "h"), ("Days", "d"), ("Weeks", "w"), ("Months", "mo"), ("Years", "y")];
            let (_, unit) = units.into_iter().find(|(name, _)| *name == unit)?;
            Some(format!(" | add('{}{unit}')", whole_number(argument)?.checked_mul(sign)?))
        };
        moment += &match (method, argument) {
            ("withTimeAtStartOfDay", "") => " | start_of('day')".to_owned(),
            ("withDayOfMonth", "1") => " | start_of('month')".to_owned(),
            ("withDayOfWeek", "1") => " | start_of('week')".to_owned(),
            ("withDayOfYear", "1") => " | start_of('year')".to_owned(),
            _ => match method.strip_prefix("plus") {
                Some(unit) => moved(1, unit)?,
                None => moved(-1, method.strip_prefix("minus")?)?,
            },
        };
    }
    Some(moment)
}

fn java_date(source: &str, pieces: &Pieces) -> Option<String> {
    static NOW: LazyLock<Regex> = LazyLock::new(|| pattern(r"new \( Qjava\.util\.DateQ \)"));
    static MOVED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"new \( Qjava\.util\.DateQ , new \( Qjava\.util\.DateQ \)\.getTime\(\) ([+-])([^()]*)\)",
        )
    });
    if NOW.is_match(source) {
        return Some("ts".into());
    }
    let Some((_, [sign, product])) = MOVED.captures(source).map(|it| it.extract()) else {
        return joda_date(source.strip_suffix(".toDate()")?, pieces);
    };
    let millis = product.split('*').try_fold(1, |all, it| whole_number(it)?.checked_mul(all))?;
    (millis > 0 && millis % HOUR == 0)
        .then(|| format!("ts | add('{}{}h')", sign.trim_start_matches('+'), millis / HOUR))
}

/// A hole for each field, so that a blank between two still splits a command line.
fn formatted(moment: &str, pattern: &str, is_joda: bool, pieces: &mut Pieces) -> Option<String> {
    if pieces.within(pattern).next().is_some() {
        return None;
    }
    // Joda's `with…` keep the time of day, and `start_of` does not.
    let lost_time = ["'month')", "'week')", "'year')"].iter().any(|period| moment.contains(period));
    let (mut text, mut is_quoted) = (String::new(), false);
    let mut characters = pattern.chars().peekable();
    while let Some(c) = characters.next() {
        if c == '\'' && characters.next_if_eq(&'\'').is_none() {
            is_quoted = !is_quoted;
        } else if is_quoted || !c.is_ascii_alphabetic() {
            text.push(c);
        } else if lost_time && "HhmsSa".contains(c) {
            return None;
        } else {
            let width = 1 + std::iter::from_fn(|| characters.next_if_eq(&c)).count();
            let format = directive(c, width, is_joda)?;
            text += &pieces.hole(Piece::Date { moment: moment.to_owned(), format });
        }
    }
    Some(text)
}

fn directive(letter: char, width: usize, is_joda: bool) -> Option<String> {
    let number = |name: char| Some(format!("%{}{name}", if width == 1 { "-" } else { "" }));
    let letter = if is_joda && letter == 'Y' { 'y' } else { letter };
    let directive = match (letter, width) {
        ('y', 2) => "%y",
        ('y', ..=4) => "%Y",
        ('x', 4) if is_joda => "%G",
        ('w', ..=2) if is_joda => return number('V'),
        ('M', ..=2) => return number('m'),
        ('M', 3) => "%b",
        ('M', _) => "%B",
        ('d', ..=2) => return number('d'),
        ('D', 1 | 3) => return number('j'),
        ('E', ..=3) => "%a",
        ('E', _) => "%A",
        ('e', 1) if is_joda => "%u",
        ('u', 1) if !is_joda => "%u",
        ('a', _) => "%p",
        ('H', ..=2) => return number('H'),
        ('h', ..=2) => return number('I'),
        ('m', ..=2) => return number('M'),
        ('s', ..=2) => return number('S'),
        ('S', 3) => "%3f",
        ('Z', 1) => "%z",
        ('Z', 2) if is_joda => "%:z",
        _ => return None,
    };
    Some(directive.to_owned())
}

/// Such as `'${day}'.replace('-', '').substring(0, 6)`.
fn text_methods(source: &str, pieces: &mut Pieces) -> Option<String> {
    static CALLS: LazyLock<Regex> = LazyLock::new(|| pattern(r"TEXT(\..*)"));
    static PAIR: LazyLock<Regex> = LazyLock::new(|| pattern("TEXT , TEXT"));
    let (_, [text, calls]) = CALLS.captures(source)?.extract();
    let text = match pieces.as_one_date(unquoted(text)) {
        Some(date) => pieces.hole(Piece::Text(date)),
        None => unquoted(text).to_owned(),
    };
    let mut subject = text.parse::<char>().ok().filter(|&hole| pieces.get(hole).is_some())?;
    for (method, arguments) in methods(calls)? {
        let suffix = match (method, arguments) {
            _ if pieces.within(arguments).next().is_some() => return None,
            ("trim", "") => " | trim".to_owned(),
            ("toUpperCase", "") => " | upper".to_owned(),
            ("toLowerCase", "") => " | lower".to_owned(),
            ("replace", _) => {
                let (_, pair) = PAIR.captures(arguments)?.extract();
                let [from, to] = pair.map(|text| quoted(unquoted(text)));
                format!(" | replace({from}, {to})")
            }
            ("substring", _) => match arguments.split_once(',') {
                Some((from, to)) => format!("[{}:{}]", whole_number(from)?, whole_number(to)?),
                None => format!("[{}:]", whole_number(arguments)?),
            },
            _ => return None,
        };
        subject = pieces.hole(Piece::Applied { to: subject, suffix }).parse().ok()?;
    }
    Some(subject.to_string())
}
