//! Date arithmetic and patterns as Joda-Time and `SimpleDateFormat` have them, in English.

use jiff::{Span, Timestamp, ZonedDateTime};

/// In Java's letters, which write UTC as `Z`, as Joda's `toString()` does.
pub(super) const ISO: &str = "yyyy-MM-dd'T'HH:mm:ss.SSSXXX";

/// The two give some pattern letters different meanings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Library {
    Joda,
    Java,
}

pub(super) fn at_millis(millis: i128, now: &ZonedDateTime) -> Result<ZonedDateTime, String> {
    let instant =
        i64::try_from(millis).ok().and_then(|millis| Timestamp::from_millisecond(millis).ok());
    instant
        .map(|instant| instant.to_zoned_datetime(now.time_zone().clone()))
        .ok_or_else(out_of_range)
}

pub(super) fn parse(text: &str, now: &ZonedDateTime) -> Result<ZonedDateTime, String> {
    // Joda reads `20270102` as a year, so guessing here would change a project's meaning.
    if !text.contains('-') {
        return Err(format!("`{text}` is not a date such as 2027-01-31"));
    }
    Ok(crate::time::parse_instant(text, now.time_zone())?
        .to_zoned_datetime(now.time_zone().clone()))
}

fn out_of_range() -> String {
    "the date is out of range".to_owned()
}

/// Joda's getters. `None` if `method` is not one.
pub(super) fn field(time: &ZonedDateTime, method: &str) -> Option<i16> {
    Some(match method {
        "getYear" => time.year(),
        "getMonthOfYear" => time.month().into(),
        "getDayOfMonth" => time.day().into(),
        "getDayOfYear" => time.day_of_year(),
        "getDayOfWeek" => time.weekday().to_monday_one_offset().into(),
        "getHourOfDay" => time.hour().into(),
        "getMinuteOfHour" => time.minute().into(),
        "getSecondOfMinute" => time.second().into(),
        _ => return None,
    })
}

/// Joda's `plusDays`, `minusMonths`, `withDayOfMonth` and the like. `None` if `method` is not one.
pub(super) fn change(
    time: &ZonedDateTime,
    method: &str,
    amount: i128,
) -> Option<Result<ZonedDateTime, String>> {
    let Ok(amount) = i32::try_from(amount).map(i64::from) else { return Some(Err(out_of_range())) };
    let (unit, steps) = if let Some(name) = method.strip_prefix("with") {
        let (unit, allowed) = match name {
            "Year" => ("Years", 1..=9999),
            "MonthOfYear" => ("Months", 1..=12),
            "DayOfMonth" => ("Days", 1..=time.days_in_month().into()),
            "DayOfYear" => ("Days", 1..=time.days_in_year().into()),
            "DayOfWeek" => ("Days", 1..=7),
            "HourOfDay" => return Some(set_clock(amount, |hour| time.with().hour(hour))),
            "MinuteOfHour" => return Some(set_clock(amount, |minute| time.with().minute(minute))),
            "SecondOfMinute" => {
                return Some(set_clock(amount, |second| time.with().second(second)));
            }
            _ => return None,
        };
        if !allowed.contains(&amount) {
            return Some(Err(out_of_range()));
        }
        (unit, amount - i64::from(field(time, &format!("get{name}"))?))
    } else if let Some(unit) = method.strip_prefix("plus") {
        (unit, amount)
    } else {
        (method.strip_prefix("minus")?, -amount)
    };
    let span = match unit {
        "Years" => Span::new().try_years(steps),
        "Months" => Span::new().try_months(steps),
        "Weeks" => Span::new().try_weeks(steps),
        "Days" => Span::new().try_days(steps),
        "Hours" => Span::new().try_hours(steps),
        "Minutes" => Span::new().try_minutes(steps),
        "Seconds" => Span::new().try_seconds(steps),
        "Millis" => Span::new().try_milliseconds(steps),
        _ => return None,
    };
    Some(span.and_then(|span| time.checked_add(span)).map_err(|_| out_of_range()))
}

fn set_clock(
    amount: i64,
    set: impl FnOnce(i8) -> jiff::ZonedDateTimeWith,
) -> Result<ZonedDateTime, String> {
    i8::try_from(amount).ok().and_then(|amount| set(amount).build().ok()).ok_or_else(out_of_range)
}

pub(crate) fn format(
    time: &ZonedDateTime,
    pattern: &str,
    library: Library,
) -> Result<String, String> {
    let mut text = String::new();
    let mut quoted = false;
    let mut characters = pattern.chars().peekable();
    while let Some(c) = characters.next() {
        if c == '\'' && characters.next_if_eq(&'\'').is_none() {
            quoted = !quoted;
        } else if quoted || !c.is_ascii_alphabetic() {
            text.push(c);
        } else {
            let width = 1 + std::iter::from_fn(|| characters.next_if_eq(&c)).count();
            text += &format_field(time, c, width, library).ok_or_else(|| {
                format!("the letter `{c}` in the date pattern `{pattern}` is not supported")
            })?;
        }
    }
    Ok(text)
}

fn format_field(
    time: &ZonedDateTime,
    letter: char,
    width: usize,
    library: Library,
) -> Option<String> {
    use Library::{Java, Joda};
    let named = |directive: &str| Some(time.strftime(directive).to_string());
    let year = |year: i16| if width == 2 { year % 100 } else { year };
    let number: i16 = match (letter, library) {
        ('y', _) | ('Y', Joda) => year(time.year()),
        ('x', Joda) => year(time.date().iso_week_date().year()),
        // Java's week year: weeks start on Sunday, and the one with 1 January is the first.
        ('Y', Java) => {
            let saturday =
                time.day_of_year() + 6 - i16::from(time.weekday().to_sunday_zero_offset());
            year(time.year() + i16::from(saturday > time.days_in_year()))
        }
        ('w', Joda) => time.date().iso_week_date().week().into(),
        ('M', _) if width >= 3 => return named(if width == 3 { "%b" } else { "%B" }),
        ('M', _) => time.month().into(),
        ('d', _) => time.day().into(),
        ('D', _) => time.day_of_year(),
        ('E', _) => return named(if width <= 3 { "%a" } else { "%A" }),
        ('e', Joda) | ('u', Java) => time.weekday().to_monday_one_offset().into(),
        ('a', _) => return named("%p"),
        ('H', _) => time.hour().into(),
        ('k', _) => ((time.hour() + 23) % 24 + 1).into(),
        ('K', _) => (time.hour() % 12).into(),
        ('h', _) => ((time.hour() + 11) % 12 + 1).into(),
        ('m', _) => time.minute().into(),
        ('s', _) => time.second().into(),
        ('S', Java) => time.millisecond(),
        ('S', Joda) => {
            return Some(format!("{:0<width$.width$}", format!("{:03}", time.millisecond())));
        }
        ('z', _) if width <= 3 => return named("%Z"),
        ('Z', Joda) if width >= 3 => return time.time_zone().iana_name().map(str::to_owned),
        ('X', Java) if time.offset().is_zero() => return Some("Z".into()),
        ('Z', Joda) if width == 2 => return named("%:z"),
        ('X', Java) if width == 3 => return named("%:z"),
        ('X', Java) if width == 2 => return named("%z"),
        ('Z', _) => return named("%z"),
        _ => return None,
    };
    Some(format!("{number:0width$}"))
}
