//! The instances of a dataset. One is given as `{every, from, zone}`.

use serde_json::Value;

use super::{Answer, Time, text_of, texts, whole};
use crate::dating::shift::OUT_OF_RANGE;
use crate::names::excerpt;
use crate::steps::Steps;
use crate::time::{just_before, zone};

pub const MOST_INSTANCES: usize = 10_000;
const LONGEST_URI: usize = 2048;

struct Dataset {
    first: Time,
    steps: Steps,
}

impl Dataset {
    fn of(value: &Value) -> Result<Self, String> {
        let first = Time::of(&value["from"])?;
        let (step, zone) = (text_of(&value["every"]).parse()?, zone(&text_of(&value["zone"]))?);
        Ok(Self { first, steps: Steps::new(first.instant, Some(step), zone) })
    }

    fn nth(&self, number: i64) -> Result<Value, String> {
        let instant = self.steps.nth(number).ok_or(OUT_OF_RANGE)?;
        Ok(Time { instant, ..self.first }.to_string().into())
    }

    /// The number of the last instance at or before `time`. It is -1 before the first.
    fn last_until(&self, time: &Value) -> Result<i64, String> {
        Ok(self.steps.count_until(Time::of(time)?.instant) - 1)
    }

    fn current(&self, nominal: &Value, ahead: &Value) -> Answer {
        match self.last_until(nominal)? {
            -1 => self.nth(-1),
            last => self.nth(last.saturating_add(whole(ahead)?).max(-1)),
        }
    }

    fn each(&self, times: &[Value]) -> Answer {
        let numbers: Result<Vec<_>, _> = times.iter().map(|time| self.last_until(time)).collect();
        numbers?.into_iter().filter(|number| *number >= 0).map(|it| self.nth(it)).collect()
    }

    /// Newest first.
    fn between(&self, start: &Value, end: &Value) -> Answer {
        let first = self.steps.count_until(just_before(Time::of(start)?.instant));
        let last = self.last_until(end)?;
        if Time::of(start)?.instant > Time::of(end)?.instant {
            return Err("`start-instance` is after `end-instance`".into());
        } else if last - first >= MOST_INSTANCES as i64 {
            return Err(format!("an event may have {MOST_INSTANCES} instances"));
        }
        (first..=last).rev().map(|number| self.nth(number)).collect()
    }
}

pub(super) fn apply(name: &str, arguments: &[Value], work: &mut usize) -> Option<Answer> {
    let answer = match (name, arguments) {
        ("current", [nominal, ahead, set]) => {
            Dataset::of(set).and_then(|set| set.current(nominal, ahead))
        }
        ("instances", [Value::Array(times), set]) => Dataset::of(set).and_then(|it| it.each(times)),
        ("instances", [start, end, set]) => Dataset::of(set).and_then(|it| it.between(start, end)),
        ("uris", [Value::Array(times), template]) if times.len() <= MOST_INSTANCES => {
            let template = text_of(template);
            times.iter().map(|time| fill_uri(&template, Time::of(time)?)).collect()
        }
        ("flags", [uris, flag]) if text_of(flag).len() <= LONGEST_URI => {
            let flagged = |uri: &String| {
                let scheme = if uri.starts_with('/') { "hdfs://" } else { "" };
                let path = format!("{scheme}{}/{}", uri.trim_end_matches('/'), text_of(flag));
                let path = path.trim_end_matches('/');
                let local = path.strip_prefix("file:");
                local.map_or(path.into(), |it| format!("/{}", it.trim_start_matches('/')))
            };
            Ok(texts(uris).iter().map(flagged).collect())
        }
        ("hcat", [uri, part]) => hcat_part(&text_of(uri), &text_of(part), None),
        ("hcat", [uri, part, key]) => hcat_part(&text_of(uri), &text_of(part), Some(&text_of(key))),
        _ => return None,
    };
    // Finding a time costs far more than writing it.
    *work += 512 * answer.as_ref().ok().and_then(Value::as_array).map_or(1, Vec::len);
    Some(answer)
}

/// Fills in `${YEAR}` to `${MINUTE}`. With `+ 0` a field loses its leading zero.
pub fn fill_uri(template: &str, time: Time) -> Result<String, String> {
    if template.len() > LONGEST_URI {
        return Err(format!("a `uri-template` may have {LONGEST_URI} bytes"));
    }
    let (local, mut parts) = (time.local(), template.split("${"));
    let mut uri = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (written, rest) = part.split_once('}').unwrap_or(("", part));
        let written = written.replace(' ', "");
        let name = written.strip_suffix("+0").unwrap_or(&written);
        let number = match name {
            "YEAR" => local.year(),
            "MONTH" => local.month().into(),
            "DAY" => local.day().into(),
            "HOUR" => local.hour().into(),
            "MINUTE" => local.minute().into(),
            _ => Err(format!("`${{{}}}` is not a property or a part of a time", excerpt(name)))?,
        };
        uri += &format!("{number:0width$}{rest}", width = if name == written { 2 } else { 0 });
    }
    Ok(uri)
}

/// Of `hcat://SERVER/DATABASE/TABLE/KEY=VALUE;KEY=VALUE`.
fn hcat_part(uri: &str, part: &str, key: Option<&str>) -> Answer {
    let names = Vec::from_iter(uri.strip_prefix("hcat://").unwrap_or_default().split('/'));
    let [_, database, table, partition] = names[..] else {
        return Err(format!("`{}` is not hcat://SERVER/DATABASE/TABLE/PARTITION", excerpt(uri)));
    };
    let value = |key| partition.split(';').find_map(|it| it.strip_prefix(key)?.strip_prefix('='));
    Ok(match (part, key) {
        (_, Some(key)) => value(key).into(),
        ("database", _) => database.into(),
        ("table", _) => table.into(),
        _ => format!("'{}'", partition.replace(';', ",")).into(),
    })
}
