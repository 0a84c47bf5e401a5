//! The small parts that templates are made of. Each escapes what it is given.

use std::fmt::{self, Display};

use askama::filters::{Html, HtmlSafe, escape};
use jiff::{SignedDuration, Timestamp};
pub use millrace_flow::json::as_text as value;

use crate::visit::Frame;

/// HTML, which a template writes as it is.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Markup(pub(crate) String);

impl Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl HtmlSafe for Markup {}

impl Markup {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub fn text(text: impl Display) -> Markup {
    let Ok(escaped) = escape(text, Html);
    Markup(escaped.0.to_string())
}

/// One of the API's messages, with what it has in backticks as code.
pub fn prose(message: impl Display) -> Markup {
    let mut html = String::new();
    let escaped = text(message).0;
    let mut rest = escaped.as_str();
    while let Some((before, after)) = rest.split_once('`')
        && let Some((code, after)) = after.split_once('`')
    {
        html += &format!("{before}<code>{code}</code>");
        rest = after;
    }
    Markup(html + rest)
}

/// A message as a sentence of its own.
pub fn sentence(message: impl Display) -> Markup {
    let mut message = message.to_string();
    if let Some(first) = message.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    prose(message)
}

/// One of the symbols in `icons.html`.
pub fn icon(name: impl Display) -> Markup {
    Markup(format!(
        r##"<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>"##,
        text(name)
    ))
}

pub fn words(state: impl Display) -> String {
    state.to_string().replace('_', " ")
}

/// A run's or job's state, or `late` or `approval`, by shape, colour and name.
pub fn badge(state: impl Display) -> Markup {
    badge_as(&state, words(&state))
}

/// Any `label` in the shape and colour of `state`.
pub fn badge_as(state: impl Display, label: impl Display) -> Markup {
    let (shape, state, label) = (icon(&state), text(&state), text(label));
    Markup(format!(r#"<span class="badge s-{state}">{shape}{label}</span>"#))
}

/// Only a state's shape and colour, with its name for those who cannot see them.
pub fn mark(state: impl Display) -> Markup {
    let (shape, name, state) = (icon(&state), text(words(&state)), text(&state));
    Markup(format!(r#"<span class="mark s-{state}" role="img" aria-label="{name}">{shape}</span>"#))
}

/// An instant that may be absent, behind however many references a template adds.
pub trait When {
    fn instant(&self) -> Option<Timestamp>;
}

impl When for Timestamp {
    fn instant(&self) -> Option<Timestamp> {
        Some(*self)
    }
}

impl When for Option<Timestamp> {
    fn instant(&self) -> Option<Timestamp> {
        *self
    }
}

impl<T: When> When for &T {
    fn instant(&self) -> Option<Timestamp> {
        T::instant(self)
    }
}

fn nothing() -> Markup {
    Markup(r#"<span class="muted">–</span>"#.into())
}

/// In UTC; the script shows it in the browser's zone.
pub fn time(when: impl When) -> Markup {
    when.instant().map_or_else(nothing, |at| {
        Markup(format!(r#"<time datetime="{at:.0}">{}</time>"#, at.strftime("%F %R UTC")))
    })
}

/// In at most two units.
pub fn duration(length: impl std::borrow::Borrow<SignedDuration>) -> String {
    let length = length.borrow();
    let seconds = length.as_secs();
    match seconds {
        ..1 => format!("{}ms", length.as_millis().max(0)),
        1..10 => format!("{:.1}s", length.as_secs_f64()),
        10..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        3600..86400 => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d {}h", seconds / 86400, seconds / 3600 % 24),
    }
}

/// How long something took. Until it ends, the script keeps counting.
pub fn took(start: impl When, end: impl When) -> Markup {
    match (start.instant(), end.instant()) {
        (None, _) => nothing(),
        (Some(start), Some(end)) => text(duration(end.duration_since(start))),
        (Some(start), None) => {
            let length = Timestamp::now().duration_since(start);
            let (millis, shown) = (length.as_millis(), duration(length));
            Markup(format!(r#"<span data-elapsed="{millis}">{shown}</span>"#))
        }
    }
}

/// A logical date as its flow has it, with the time unless that is midnight.
pub fn logical_date(date: &str) -> String {
    match (date.get(..10), date.get(11..16)) {
        (Some(day), Some("00:00")) => day.to_owned(),
        (Some(day), Some(time)) => format!("{day} {time}"),
        _ => date.to_owned(),
    }
}

pub fn bytes(size: impl std::borrow::Borrow<u64>) -> String {
    let size = *size.borrow();
    match size.max(1).ilog(1024).min(4) {
        0 => format!("{size} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", size as f64 / 1024_f64.powi(power as i32))
        }
    }
}

/// Such as `1 job` and `2 jobs`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// A command or a token, with a button that copies it.
pub fn command(line: impl Display) -> Markup {
    let (line, icon) = (text(line), icon("copy"));
    Markup(format!(
        r#"<div class="command"><code>{line}</code><button type="button" class="quiet scripted" data-copy aria-label="Copy">{icon}</button></div>"#
    ))
}

/// What a list shows when it has nothing: the next step, and unless `line` is empty, its command.
pub fn empty(title: impl Display, advice: impl Display, line: impl Display) -> Markup {
    let (title, advice, line) = (text(title), prose(advice), line.to_string());
    let line = if line.is_empty() { Markup::default() } else { command(line) };
    Markup(format!(r#"<div class="empty"><strong>{title}</strong><p>{advice}</p>{line}</div>"#))
}

/// Why a form was refused, if it was.
pub fn error(detail: &Option<String>) -> Markup {
    let Some(detail) = detail else { return Markup::default() };
    let (icon, detail) = (icon("failed"), sentence(detail));
    Markup(format!(r#"<div class="notice s-failed" role="alert">{icon}<p>{detail}</p></div>"#))
}

/// Links to the first page and to the `next` one, of a list that takes `cursor`.
pub fn paging(frame: &Frame, next: &Option<String>) -> Markup {
    let link = |label, cursor: &str| {
        format!(
            r#"<a class="button" href="{}">{label}</a>"#,
            text(frame.here_with("cursor", cursor))
        )
    };
    let first = (!frame.asked("cursor").is_empty()).then(|| link("First page", ""));
    match String::from_iter(first.into_iter().chain(next.iter().map(|it| link("Next page", it)))) {
        links if links.is_empty() => Markup::default(),
        links => Markup(format!(r#"<div class="paging">{links}</div>"#)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_stays_text_in_and_out_of_backticks() {
        let html = sentence("no <b> `<i>` or `").0;
        assert_eq!(html, "No &#60;b&#62; <code>&#60;i&#62;</code> or `");
    }
}
