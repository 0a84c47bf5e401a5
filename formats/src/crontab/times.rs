//! An entry's time fields as a cron expression of ours that fires at the same times.

use millrace_flow::cron::Cron;

/// The first value of each field, and how many it has.
const FIELDS: [(usize, usize); 5] = [(0, 60), (0, 24), (1, 31), (1, 12), (0, 7)];

fn runs_backwards(field: &str) -> bool {
    let ranges = field.split([',', '/']).filter_map(|part| part.split_once('-'));
    ranges.filter_map(|(a, b)| a.parse::<u8>().ok().zip(b.parse::<u8>().ok())).any(|(a, b)| a > b)
}

/// With a warning if it does not do what its author is likely to think.
pub fn expression(times: &[&str]) -> Result<(String, Option<String>), String> {
    match times {
        [only] if only.eq_ignore_ascii_case("@reboot") => {
            return Err("`@reboot` is not supported, since a flow belongs to no one host; let \
                        systemd start this command"
                .into());
        }
        // Where ours would take either day, cron needs both.
        [_, _, day, _, weekday]
            if [day, weekday].iter().all(|it| !matches!(**it, "*" | "*/1"))
                && [day, weekday].iter().any(|it| it.starts_with('*')) =>
        {
            return Err(format!(
                "days `{day}` with weekdays `{weekday}` are not supported: cron needs both to \
                 match when one starts with `*`; test one of them in the command"
            ));
        }
        _ if times.iter().any(|field| field.contains('~')) => {
            return Err("a random time with `~` is not supported; choose one".into());
        }
        _ => {}
    }
    let mut warning = times.iter().find(|field| runs_backwards(field)).map(|field| {
        format!("`{field}` runs backwards: here it wraps around, where cron may match none of it")
    });
    let fields = times.iter().zip(FIELDS).map(|(&field, (first, length))| {
        match field.strip_prefix("*/").and_then(|step| step.parse::<usize>().ok()) {
            Some(1) => "*".to_owned(),
            Some(step) if step > length => {
                warning = Some(format!(
                    "as in cron, `{field}` means `{first}`: a step starts again with each turn of \
                     its field"
                ));
                first.to_string()
            }
            _ => field.to_owned(),
        }
    });
    let expression = Vec::from_iter(fields).join(" ");
    Cron::parse(&expression, "UTC")?;
    Ok((expression, warning))
}
