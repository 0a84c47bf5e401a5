//! Which names are allowed, and what a misspelt one may have meant.

const LONGEST: usize = 128;

/// Checks the name of a team, pool, project, secret or the like. Such names appear in URLs and
/// storage paths. `what` says which, for the message.
pub fn check(what: &str, name: &str) -> Result<(), String> {
    let mut characters = name.chars();
    let well_formed =
        characters.next().is_some_and(|first| first.is_alphanumeric() || first == '_')
            && characters.all(|c| c.is_alphanumeric() || "_-.".contains(c));
    if name.len() > LONGEST {
        Err(format!("a {what} name may have at most {LONGEST} bytes"))
    } else if well_formed {
        Ok(())
    } else {
        Err(format!(
            "{name:?} is not a valid {what} name: start with a letter or digit, \
             and use only letters, digits, `_`, `-` and `.`"
        ))
    }
}

/// Checks how a flow names a pool, which is `owner/pool` for another team's.
pub fn check_pool(pool: &str) -> Result<(), String> {
    pool.splitn(2, '/').try_for_each(|name| check("pool", name))
}

/// The most bytes of a target, which is part of a database key.
pub const LONGEST_TARGET: usize = 1000;

/// Whether a target of `notify` is mail addresses, and not a connection.
pub fn is_mail(target: &str) -> bool {
    target.contains('@')
}

/// Checks a target of `notify`: a connection, or addresses with commas between them.
pub fn check_target(target: &str) -> Result<(), String> {
    let is_address = |text: &str| {
        let is_part = |part: &str, others: &str| {
            part.split('.').all(|word| !word.is_empty())
                && part.chars().all(|c| c.is_alphanumeric() || others.contains(c))
        };
        (text.trim_matches(' ').split_once('@'))
            .is_some_and(|(user, host)| is_part(user, ".-_+'=%&#/") && is_part(host, ".-"))
    };
    match target.split(',').find(|address| !is_address(address)) {
        _ if !is_mail(target) => check("connection", target),
        Some(bad) => Err(format!("{:?} is not a mail address", excerpt(bad))),
        None if target.len() > LONGEST_TARGET => {
            Err(format!("one target's addresses may have {LONGEST_TARGET} bytes; make a list"))
        }
        None => Ok(()),
    }
}

/// The candidate that `name` is most likely a misspelling of.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > LONGEST {
        return None;
    }
    let name = name.to_lowercase();
    let allowed = (name.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= allowed * 3)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// "; did you mean `x`?" to end a message with, or nothing.
pub fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    closest(name, candidates).map(|found| format!("; did you mean `{found}`?")).unwrap_or_default()
}

/// The start of `text`, short enough and clean enough to quote in a message.
pub fn excerpt(text: &str) -> String {
    let mut characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = characters.by_ref().take(80).collect();
    if characters.next().is_some() { start + "..." } else { start }
}

/// The first few of `names`, for a message.
pub(crate) fn listing<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let mut shown: Vec<String> = names.by_ref().take(20).map(excerpt).collect();
    shown.extend(names.next().map(|_| "...".to_owned()));
    shown.join(", ")
}
