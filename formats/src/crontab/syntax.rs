//! The lines of a crontab, as Vixie cron and cronie read them.

use crate::files;
use crate::native::is_variable_name;

const BLANKS: [char; 2] = [' ', '\t'];

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    Blank,
    /// Without its `#`.
    Comment(&'a str),
    Variable {
        name: &'a str,
        value: &'a str,
    },
    /// `rest` is the command, after its user in the system format.
    Entry {
        times: Vec<&'a str>,
        rest: &'a str,
    },
    Unreadable(&'static str),
}

pub fn lines(bytes: &[u8]) -> impl Iterator<Item = (Line<'_>, u32)> {
    files::lines(bytes).map(|(line, number)| (read(line.trim_ascii()), number))
}

fn read(line: &[u8]) -> Line<'_> {
    match (line.first(), str::from_utf8(line).ok().filter(|text| !text.contains('\0'))) {
        (None, _) => Line::Blank,
        (Some(b'#'), text) => {
            Line::Comment(text.unwrap_or_default().trim_start_matches('#').trim())
        }
        (_, None) => Line::Unreadable(
            "this line is not UTF-8 (it may be GBK, Latin-1 or UTF-16); save the file as UTF-8",
        ),
        (_, Some(text)) => variable(text).unwrap_or_else(|| entry(text)),
    }
}

/// The first word, and what follows the blanks after it.
pub fn split_word(text: &str) -> (&str, &str) {
    text.split_once(BLANKS)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start_matches(BLANKS)))
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

/// Nothing in a value is expanded, and it has no comment.
fn variable(line: &str) -> Option<Line<'_>> {
    let (name, value) = line.split_once('=')?;
    let (name, value) = (name.trim_end_matches(BLANKS), value.trim_start_matches(BLANKS));
    let name = unquoted(name).or((!name.contains(BLANKS)).then_some(name))?;
    Some(match unquoted(value) {
        _ if !is_variable_name(name) => Line::Unreadable(
            "a variable's name has only ASCII letters, digits and `_`, and starts with no digit",
        ),
        None if value.starts_with(['"', '\'']) => {
            Line::Unreadable("a value that starts with a quote must end with it, with no comment")
        }
        inner => Line::Variable { name, value: inner.unwrap_or(value) },
    })
}

fn entry(line: &str) -> Line<'_> {
    // To cronie, a leading `-` only means that the run is not logged.
    let mut rest = line.strip_prefix('-').unwrap_or(line).trim_start_matches(BLANKS);
    if !rest.starts_with(|c: char| c.is_ascii_digit() || "*@~".contains(c)) {
        return Line::Unreadable(
            "a line is `NAME=value` with no `export`, or five time fields and a command, as in \
             `30 2 * * * ./backup.sh`",
        );
    }
    let mut times = Vec::new();
    for _ in 0..if rest.starts_with('@') { 1 } else { 5 } {
        let (field, after) = split_word(rest);
        times.push(field);
        rest = after;
    }
    match rest {
        "" => Line::Unreadable(
            "this line needs five time fields, or one such as `@daily`, and then a command",
        ),
        _ if matches!(split_word(rest).0, "*" | "?") => Line::Unreadable(
            "this line has a sixth time field, which cron takes for the command; leave out the seconds",
        ),
        _ => Line::Entry { times, rest },
    }
}

/// The command, and its standard input if it has a `%`. Each later `%` ends a line; `\%` is a `%`.
pub fn split_input(text: &str) -> (String, Option<String>) {
    let mut parts = vec![String::new()];
    let mut characters = text.chars();
    while let Some(c) = characters.next() {
        let part = parts.last_mut().expect("there is always one");
        match (c, if c == '\\' { characters.next() } else { None }) {
            ('%', _) => parts.push(String::new()),
            (_, Some('%')) => part.push('%'),
            (_, escaped) => part.extend([c].into_iter().chain(escaped)),
        }
    }
    let command = parts.remove(0);
    let input = (!parts.is_empty()).then(|| parts.join("\n"));
    (command, input.map(|it| if it.is_empty() || it.ends_with('\n') { it } else { it + "\n" }))
}
