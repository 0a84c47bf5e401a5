//! The values inside `$(...)`, with JEXL's conversions and the Java methods that they answer to.

use std::cmp::Ordering;

use jiff::ZonedDateTime;

use super::dates::{self, Library};
use crate::java;

/// For an expression and for any text made inside it.
pub(super) const LONGEST_TEXT: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    /// Wrong whatever values are put into it.
    #[error(
        "{0}. `$(...)` holds arithmetic, quoted text and Joda or SimpleDateFormat dates; \
         put a shell's `$(...)` in a script"
    )]
    Unsupported(String),
    #[error("{0}")]
    BadValue(String),
}

impl Problem {
    pub fn within(self, source: &str) -> Self {
        let place = |cause| format!("`$({source})` cannot be evaluated: {cause}");
        match self {
            Self::Unsupported(cause) => Self::Unsupported(place(cause)),
            Self::BadValue(cause) => Self::BadValue(place(cause)),
        }
    }
}

#[derive(Debug, Clone)]
pub(super) enum Operand {
    Integer(i128),
    Real(f64),
    Text(String),
    Flag(bool),
    /// `org.joda.time.DateTime`
    DateTime(ZonedDateTime),
    /// `java.util.Date`
    Date(ZonedDateTime),
    /// `java.text.SimpleDateFormat`
    DateFormat(String),
}

use Operand::{Date, DateFormat, DateTime, Flag, Integer, Real, Text};

impl Operand {
    /// `new(class, ...)`
    pub fn construct(arguments: &[Self], now: &ZonedDateTime) -> Result<Self, Problem> {
        let [Text(class), arguments @ ..] = arguments else {
            return Err(Problem::Unsupported("`new` needs a class name in quotes".into()));
        };
        match (class.as_str(), arguments) {
            ("org.joda.time.DateTime", []) => Ok(DateTime(now.clone())),
            ("org.joda.time.DateTime", [Integer(millis)]) => {
                dates::at_millis(*millis, now).map(DateTime)
            }
            ("org.joda.time.DateTime", [Text(text)]) => dates::parse(text, now).map(DateTime),
            ("org.joda.time.DateTime", [DateTime(time) | Date(time)]) => Ok(DateTime(time.clone())),
            ("java.util.Date", []) => Ok(Date(now.clone())),
            ("java.util.Date", [Integer(millis)]) => dates::at_millis(*millis, now).map(Date),
            ("java.text.SimpleDateFormat", [Text(pattern)]) => Ok(DateFormat(pattern.clone())),
            _ => {
                return Err(Problem::Unsupported(format!(
                    "`{class}` cannot be made with these arguments"
                )));
            }
        }
        .map_err(Problem::BadValue)
    }

    pub fn call(self, method: &str, arguments: &[Self]) -> Result<Self, Problem> {
        let unknown = || {
            Problem::Unsupported(format!("`{method}` is not a known method with these arguments"))
        };
        let value = match (&self, method, arguments) {
            (DateTime(time), "toString", [Text(pattern)]) => {
                dates::format(time, pattern, Library::Joda).map(Text)
            }
            (DateTime(time), "toDate", []) => Ok(Date(time.clone())),
            (DateTime(time), "getMillis", []) | (Date(time), "getTime", []) => {
                Ok(Integer(time.timestamp().as_millisecond().into()))
            }
            (DateTime(time), "withTimeAtStartOfDay", []) => {
                time.start_of_day().map(DateTime).map_err(|error| error.to_string())
            }
            (_, "toString", []) => return self.into_text().map(Text),
            (DateTime(time), _, []) => {
                Ok(Integer(dates::field(time, method).ok_or_else(unknown)?.into()))
            }
            (DateTime(time), _, [Integer(n)]) => {
                dates::change(time, method, *n).ok_or_else(unknown)?.map(DateTime)
            }
            (DateFormat(pattern), "format", [Date(time)]) => {
                dates::format(time, pattern, Library::Java).map(Text)
            }
            (Text(text), "length", []) => Ok(Integer(text.chars().count() as i128)),
            (Text(text), "trim", []) => Ok(Text(text.trim().into())),
            (Text(text), "toUpperCase", []) => Ok(Text(text.to_uppercase())),
            (Text(text), "toLowerCase", []) => Ok(Text(text.to_lowercase())),
            (Text(text), "replace", [Text(from), Text(to)]) => Ok(Text(text.replace(from, to))),
            (Text(text), "substring", [Integer(start)]) => {
                substring(text, *start, text.chars().count() as i128)
            }
            (Text(text), "substring", [Integer(start), Integer(end)]) => {
                substring(text, *start, *end)
            }
            _ => return Err(unknown()),
        };
        value.map_err(Problem::BadValue)?.bounded()
    }

    fn bounded(self) -> Result<Self, Problem> {
        match &self {
            Text(text) if text.len() > LONGEST_TEXT => {
                Err(Problem::BadValue(format!("it makes text of more than {LONGEST_TEXT} bytes")))
            }
            Real(real) if !real.is_finite() => Err(no_result()),
            _ => Ok(self),
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Flag(flag) => *flag,
            Integer(integer) => *integer != 0,
            Real(real) => *real != 0.0,
            Text(text) => !text.is_empty() && text != "false",
            _ => false,
        }
    }

    pub fn into_text(self) -> Result<String, Problem> {
        match self {
            Integer(integer) => Ok(integer.to_string()),
            Real(real) => Ok(java::double(real)),
            Text(text) => Ok(text),
            Flag(flag) => Ok(flag.to_string()),
            DateTime(time) => {
                dates::format(&time, dates::ISO, Library::Java).map_err(Problem::BadValue)
            }
            Date(time) => dates::format(&time, "EEE MMM dd HH:mm:ss zzz yyyy", Library::Java)
                .map_err(Problem::BadValue),
            DateFormat(_) => {
                Err(Problem::Unsupported("a SimpleDateFormat needs `.format(date)`".into()))
            }
        }
    }

    fn integer(&self) -> Option<i128> {
        match self {
            Integer(integer) => Some(*integer),
            Text(text) if text.trim().is_empty() => Some(0),
            Text(text) => text.parse().ok(),
            _ => None,
        }
    }

    fn real(&self) -> Option<f64> {
        match self {
            Real(real) => Some(*real),
            Text(text) if text.contains(['.', 'e', 'E']) => text.trim().parse().ok(),
            _ => self.integer().map(|integer| integer as f64),
        }
    }

    /// Text that reads as a number is one, so `'1' + 1` is 2 while `'a' + 1` is `a1`.
    pub fn combine(self, operator: &str, other: Self) -> Result<Self, Problem> {
        if !matches!(operator, "+" | "-" | "*" | "/" | "%") {
            return Ok(Flag(satisfies(Some(self.compare(&other)?), operator)));
        }
        let value = if let (Some(a), Some(b)) = (self.integer(), other.integer()) {
            let result = match operator {
                "+" => a.checked_add(b),
                "-" => a.checked_sub(b),
                "*" => a.checked_mul(b),
                "/" => a.checked_div(b),
                // BigInteger.mod: never negative, and only by a positive number.
                _ => a.checked_rem_euclid(b.max(0)),
            };
            Integer(result.ok_or_else(no_result)?)
        } else if let (Some(a), Some(b)) = (self.real(), other.real()) {
            Real(match operator {
                "+" => a + b,
                "-" => a - b,
                "*" => a * b,
                "/" => a / b,
                _ => a % b,
            })
        } else if operator == "+" {
            Text(self.into_text()? + &other.into_text()?)
        } else {
            return Err(Problem::BadValue(format!("`{operator}` needs two numbers")));
        };
        value.bounded()
    }

    fn compare(&self, other: &Self) -> Result<Ordering, Problem> {
        let order = match (self, other) {
            (Text(a), Text(b)) => Some(a.cmp(b)),
            (Flag(_), _) | (_, Flag(_)) => Some(self.is_true().cmp(&other.is_true())),
            (DateTime(a), DateTime(b)) | (Date(a), Date(b)) => Some(a.cmp(b)),
            _ => match (self.integer(), other.integer()) {
                (Some(a), Some(b)) => Some(a.cmp(&b)),
                _ => self.real().zip(other.real()).and_then(|(a, b)| a.partial_cmp(&b)),
            },
        };
        order.ok_or_else(|| Problem::BadValue("it compares values of different kinds".into()))
    }
}

/// Whether two values in this order pass a comparison. Those with no order are only unequal.
pub(super) fn satisfies(order: Option<Ordering>, operator: &str) -> bool {
    match order {
        Some(Ordering::Less) => matches!(operator, "<" | "<=" | "!="),
        Some(Ordering::Equal) => matches!(operator, "<=" | "==" | ">="),
        Some(Ordering::Greater) => matches!(operator, ">" | ">=" | "!="),
        None => operator == "!=",
    }
}

fn no_result() -> Problem {
    Problem::BadValue("it divides by zero or its result is too large".into())
}

fn substring(text: &str, start: i128, end: i128) -> Result<Operand, String> {
    if 0 <= start && start <= end && end <= text.chars().count() as i128 {
        Ok(Text(text.chars().take(end as usize).skip(start as usize).collect()))
    } else {
        Err(format!("`{text}` has no characters from {start} to {end}"))
    }
}
