//! Replaces `${name}` by a property's value, recursively, in bounded time, memory and stack.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use jiff::ZonedDateTime;

use super::{RUN_AS, USER_TO_PROXY, WORKING_DIR, expression};
use crate::model::Properties;
use crate::names;
use crate::render::RenderError;

const DEEPEST: usize = 100;
pub(super) const LONGEST_VALUE: usize = 1 << 20;
/// For all of an attempt's properties together.
const MOST_BYTES: usize = 32 << 20;

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '.'
}

/// Where the `${name` at the end of `text` starts, and the name.
fn open_reference(text: &str) -> Option<(usize, &str)> {
    let before = text.trim_end_matches(is_name_character);
    let name = &text[before.len()..];
    before.strip_suffix("${").filter(|_| !name.is_empty()).map(|rest| (rest.len(), name))
}

/// The names that `text` spells out as `${name}`.
pub fn references(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive('}').filter_map(|piece| Some(open_reference(piece.strip_suffix('}')?)?.1))
}

/// Looks for each name in the text made so far, which is what makes `${${name}}` work.
pub(super) fn replace_references<E>(
    text: &str,
    mut value_of: impl FnMut(&str, usize) -> Result<Rc<str>, E>,
) -> Result<String, E> {
    let mut result = String::with_capacity(text.len());
    for piece in text.split_inclusive('}') {
        result.push_str(piece);
        if let Some((start, name)) = result.strip_suffix('}').and_then(open_reference) {
            let value = value_of(name, start)?;
            result.truncate(start);
            result.push_str(&value);
        }
    }
    Ok(result)
}

/// Put into words only if it fails the job, since a suggestion reads every name.
#[derive(Clone)]
enum Failure {
    Undefined { name: Rc<str>, user: Option<Rc<str>> },
    Other(Rc<str>),
    TooDeep,
    TooMuch,
}

pub(super) struct Resolver<'a> {
    properties: &'a Properties,
    /// These are values, not templates.
    built_in: &'a Properties,
    job_folder: &'a Path,
    now: ZonedDateTime,
    /// With `${}` replaced and `$()` still in place, as an enclosing expression must see it.
    expanded: HashMap<&'a str, Result<Rc<str>, Failure>>,
    in_progress: Vec<&'a str>,
    bytes_left: usize,
    /// If it is wanted, each property that has been asked for by name.
    pub trace: Option<BTreeSet<String>>,
}

impl<'a> Resolver<'a> {
    pub fn new(
        properties: &'a Properties,
        built_in: &'a Properties,
        job_folder: &'a Path,
        now: ZonedDateTime,
    ) -> Self {
        let (expanded, in_progress) = Default::default();
        Self {
            properties,
            built_in,
            job_folder,
            now,
            expanded,
            in_progress,
            bytes_left: MOST_BYTES,
            trace: None,
        }
    }

    pub fn text(&mut self, text: &str) -> Result<String, RenderError> {
        let result = self.expand(text).and_then(|expanded| self.evaluate(&expanded, text));
        result.map_err(|failure| self.explain(text, &failure))
    }

    pub fn property(&mut self, name: &str) -> Result<String, RenderError> {
        if let Some(trace) = &mut self.trace {
            trace.insert(name.to_owned());
        }
        self.resolve(name).map_err(|failure| self.explain(name, &failure))
    }

    pub fn optional(&mut self, name: &str) -> Result<Option<String>, RenderError> {
        let is_set = self.properties.contains_key(name) || self.built_in.contains_key(name);
        is_set.then(|| self.property(name)).transpose()
    }

    /// Those that are not built in.
    pub fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.properties.keys().map(String::as_str)
    }

    /// `name`, `name.1`, `name.2` and so on, up to the first gap.
    pub fn series(&mut self, name: &str) -> Result<Vec<String>, RenderError> {
        let properties = self.properties;
        let numbered =
            (1..).map(|n| format!("{name}.{n}")).take_while(|name| properties.contains_key(name));
        std::iter::once(name.to_owned()).chain(numbered).map(|name| self.property(&name)).collect()
    }

    pub fn all(&mut self) -> Result<Properties, RenderError> {
        let mut all = self.built_in.clone();
        for (name, written) in self.properties {
            let value = match self.resolve(name) {
                Ok(value) => value,
                Err(Failure::TooMuch) => return Err(self.explain(name, &Failure::TooMuch)),
                Err(_) => written.clone(),
            };
            all.insert(name.clone(), value);
        }
        Ok(all)
    }

    fn resolve(&mut self, name: &str) -> Result<String, Failure> {
        let expanded = self.look_up(name)?;
        if self.properties.contains_key(name) {
            self.evaluate(&expanded, name)
        } else {
            Ok(expanded.to_string())
        }
    }

    fn evaluate(&mut self, expanded: &str, subject: &str) -> Result<String, Failure> {
        let value = expression::replace_all(expanded, &self.now)
            .map_err(|problem| Failure::Other(format!("in `{subject}`, {problem}").into()))?;
        self.spend(value.len().saturating_sub(expanded.len()))?;
        Ok(value)
    }

    fn look_up(&mut self, name: &str) -> Result<Rc<str>, Failure> {
        if name == RUN_AS {
            let is_set = self.properties.contains_key(USER_TO_PROXY);
            return if is_set { self.look_up(USER_TO_PROXY) } else { Ok("".into()) };
        }
        let Some((name, written)) = self.properties.get_key_value(name) else {
            return self.built_in.get(name).map(|value| value.as_str().into()).ok_or_else(|| {
                Failure::Undefined {
                    name: name.into(),
                    user: self.in_progress.last().map(|&user| user.into()),
                }
            });
        };
        if let Some(known) = self.expanded.get(name.as_str()) {
            return known.clone();
        }
        if let Some(first) = self.in_progress.iter().position(|other| other == name) {
            let circle = self.in_progress[first..].join(" -> ");
            return Err(Failure::Other(
                format!("the property `{name}` refers to itself: {circle} -> {name}").into(),
            ));
        }
        if self.in_progress.len() == DEEPEST {
            return Err(Failure::TooDeep);
        }
        self.in_progress.push(name);
        let result = self.expand(written).map(|value| match name.as_str() {
            WORKING_DIR => self.job_folder.join(value).display().to_string().into(),
            _ => Rc::from(value),
        });
        self.in_progress.pop();
        // Depth depends on where the search began.
        if !matches!(result, Err(Failure::TooDeep)) {
            self.expanded.insert(name, result.clone());
        }
        result
    }

    fn expand(&mut self, text: &str) -> Result<String, Failure> {
        self.spend(text.len())?;
        replace_references(text, |name, length_so_far| {
            let value = self.look_up(name)?;
            if length_so_far + value.len() > LONGEST_VALUE {
                let subject = self.in_progress.last().copied().unwrap_or(text);
                return Err(Failure::Other(
                    format!(
                        "`{subject}` grows past {} MiB when it is substituted",
                        LONGEST_VALUE >> 20
                    )
                    .into(),
                ));
            }
            self.spend(value.len())?;
            Ok(value)
        })
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Failure> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(Failure::TooMuch)?;
        Ok(())
    }

    fn explain(&self, subject: &str, failure: &Failure) -> RenderError {
        RenderError(match failure {
            Failure::Undefined { name, user } => {
                let known = self.properties.keys().chain(self.built_in.keys()).map(String::as_str);
                let advice = match names::closest(name, known) {
                    Some(similar) => format!("did you mean `{similar}`?"),
                    None => "set it in the project or pass it as a parameter".to_owned(),
                };
                match user {
                    Some(user) => {
                        format!("`{user}` uses `${{{name}}}`, which is not defined; {advice}")
                    }
                    None => format!("the property `{name}` is not defined; {advice}"),
                }
            }
            Failure::Other(message) => message.to_string(),
            Failure::TooDeep => format!(
                "`{subject}` goes through more than {DEEPEST} properties, one inside another"
            ),
            Failure::TooMuch => {
                format!(
                    "at `{subject}`, the job's properties grow past {} MiB in all",
                    MOST_BYTES >> 20
                )
            }
        })
    }
}
