//! Pendulum's dates and Airflow's date macros. Each instant is in UTC, as is the flow.

use super::{Arguments, Known, Translated, is_plain, no_counterpart};
use crate::airflow::timing::moved;
use crate::import::text::quoted;

/// The directives that mean the same to Python and to the `date` filter.
const NUMERIC: &str = "YymdHIMSjuwVGFT";
const WORDS: &str = "aAbBp%";
const UNITS: [(&str, i64); 5] =
    [("weeks", 604_800), ("days", 86_400), ("hours", 3_600), ("minutes", 60), ("seconds", 1)];

fn formatted(moment: &str, format: &str) -> String {
    format!("{moment} | date({})", quoted(format))
}

pub fn shown(moment: &str, separator: char) -> String {
    formatted(moment, &format!("%F{separator}%T+00:00"))
}

pub fn iso(moment: &str) -> String {
    shown(moment, 'T')
}

pub fn plus(moment: &str, seconds: i64) -> Known {
    Known::Moment(moved(moment, seconds))
}

/// The forms that are both names and filters.
pub fn spelt(moment: &str, form: &str) -> Option<Known> {
    Some(match form {
        "ds" if moment == "ts" => Known::Day("ds".into()),
        "ds" => Known::Day(format!("{moment} | date")),
        "ds_nodash" => Known::Plain(formatted(moment, "%Y%m%d")),
        "ts" => Known::Plain(iso(moment)),
        "ts_nodash" => Known::Plain(formatted(moment, "%Y%m%dT%H%M%S")),
        "ts_nodash_with_tz" => Known::Plain(formatted(moment, "%Y%m%dT%H%M%S+0000")),
        _ => return None,
    })
}

pub fn part(moment: &str, name: &str) -> Translated {
    let format = match name {
        "year" => "%Y",
        "month" => "%-m",
        "day" => "%-d",
        "hour" => "%-H",
        "minute" => "%-M",
        _ => return Err(no_counterpart()),
    };
    Ok(Known::Plain(formatted(moment, format)))
}

fn strftime(moment: &str, format: Option<&Known>) -> Translated {
    let format = format.and_then(Known::text).ok_or_else(no_counterpart)?;
    let (mut characters, mut rest) = (format.chars(), String::new());
    while let Some(character) = characters.next() {
        match (character == '%').then(|| characters.next()) {
            None => rest.push(character),
            Some(Some(directive)) if NUMERIC.contains(directive) => {}
            Some(Some(directive)) if WORDS.contains(directive) => rest.push(directive),
            Some(_) => return Err("a date format has no native counterpart".into()),
        }
    }
    let text = formatted(moment, format);
    Ok(if is_plain(&rest.replace('/', "")) { Known::Plain(text) } else { Known::Text(text) })
}

/// The months and the seconds that named arguments come to.
fn span(given: &Arguments<'_>) -> Result<(i64, i64), String> {
    let (mut months, mut seconds) = (0, 0);
    for (name, count) in &given.named {
        let count = count.whole().ok_or_else(no_counterpart)?;
        match UNITS.iter().find(|(unit, _)| unit == name) {
            Some((_, length)) => seconds += count * length,
            None if *name == "months" => months += count,
            None if *name == "years" => months += count * 12,
            None => return Err(no_counterpart()),
        }
    }
    Ok((months, seconds))
}

pub fn method(moment: &str, name: &str, given: &Arguments<'_>) -> Translated {
    match name {
        "strftime" => strftime(moment, given.by(["format"])?[0]),
        "isoformat" if given.is_empty() => Ok(Known::Plain(iso(moment))),
        "to_date_string" if given.is_empty() => spelt(moment, "ds").ok_or_else(no_counterpart),
        "add" | "subtract" if given.listed.is_empty() => {
            let (sign, (months, seconds)) = (if name == "add" { 1 } else { -1 }, span(given)?);
            let by_months = format!("{moment} | add('{}mo')", sign * months);
            Ok(plus(if months == 0 { moment } else { &by_months }, sign * seconds))
        }
        "start_of" => match given.by(["unit"])?[0].and_then(Known::text) {
            Some(unit @ ("hour" | "day" | "week" | "month" | "year")) => {
                Ok(Known::Moment(format!("{moment} | start_of('{unit}')")))
            }
            _ => Err(no_counterpart()),
        },
        _ => Err(format!("`{name}` has no native counterpart")),
    }
}

/// A function under `macros`.
pub fn call(name: &str, given: &Arguments<'_>) -> Translated {
    match name {
        "ds_add" => match given.by(["ds", "days"])? {
            [Some(Known::Day(day)), Some(days)] => {
                Ok(Known::Day(moved(day, days.whole().ok_or_else(no_counterpart)? * 86_400)))
            }
            _ => Err(no_counterpart()),
        },
        "ds_format" => match given.by(["ds", "input_format", "output_format"])? {
            [Some(Known::Day(day)), Some(from), to] if from.text() == Some("%Y-%m-%d") => {
                strftime(day, to)
            }
            _ => Err(no_counterpart()),
        },
        "timedelta" => match (&given.listed[..], span(given)?) {
            ([], (0, seconds)) => Ok(Known::Seconds(seconds)),
            ([days], (0, seconds)) => {
                Ok(Known::Seconds(days.whole().ok_or_else(no_counterpart)? * 86_400 + seconds))
            }
            _ => Err(no_counterpart()),
        },
        _ => Err(format!("`macros.{name}` has no native counterpart")),
    }
}
