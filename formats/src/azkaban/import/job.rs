//! One job in the native dialect, with the parameters and findings that it adds to its flow.

use std::collections::{BTreeMap, BTreeSet};

use millrace_flow::model::RunAs;
use millrace_flow::passwords::holds_password;
use millrace_flow::properties::{self, Type};
use millrace_flow::trigger::Trigger;
use millrace_flow::{Flow, Job, Object};
use serde_json::Value;

use super::arguments::{Arguments, FOR_TYPES, change_texts};
use super::habits::Habits;
use super::pieces::{Piece, Pieces};
use super::seen::Seen;
use super::speller::Speller;
use super::{finding, is_for_scheduler};
use crate::azkaban::advice::without_effect;
use crate::azkaban::callbacks;
use crate::azkaban::job_type::Kind;
use crate::import::text::{failing, password_advice};
use crate::import::{Finding, Level};
use crate::places::Place;
use crate::{JobTypes, native};

const USER: &str = "user.to.proxy";

/// The flow being made.
#[derive(Default)]
pub struct Making {
    pub flow: Flow,
    pub findings: Vec<Finding>,
    /// Inherited properties that a job has as plain text, with where they are set.
    pub written_out: BTreeMap<String, Place>,
    /// The inherited properties that have gone into some job.
    pub used: BTreeSet<String>,
    pub uses_dates: bool,
}

impl Making {
    pub fn say(&mut self, level: Level, place: &Place, message: impl Into<String>) {
        self.findings.push(finding(level, place, message));
    }

    pub fn add_job(&mut self, seen: &Seen<'_>, habits: &Habits, types: &dyn JobTypes) {
        let mut job = Job {
            // They differ only after a skip, and a job of Azkaban's is never skipped.
            trigger: Some(seen.job.trigger)
                .filter(|it| *it != Trigger::NoneFailed)
                .unwrap_or_default(),
            with: Object::new(),
            env: BTreeMap::new(),
            run_as: None,
            callbacks: Vec::new(),
            properties: BTreeMap::new(),
            inherits: None,
            ..seen.job.clone()
        };
        self.report_settings(seen);
        match Kind::of(seen.node) {
            Kind::Embedded => job.job_type = native::GROUP.into(),
            Kind::Noop => self.report_unused(seen, &BTreeSet::new()),
            kind => {
                if kind == Kind::Private {
                    self.report_private_type(seen, types);
                }
                if let Err((key, why)) = self.fill(&mut job, seen, habits) {
                    let subject = if key.is_empty() { "it".into() } else { format!("`{key}`") };
                    let reason = format!("{subject} could not be imported: {why}");
                    let message =
                        format!("job `{}` fails until it is rewritten, as {reason}", job.name);
                    self.say(Level::Unsupported, seen.place_of(&key), message);
                    (job.job_type, job.with) = ("assert".into(), failing(&reason));
                    job.env.clear();
                    self.used.extend(seen.with_those_used(seen.node.own.keys().cloned()));
                }
            }
        }
        self.flow.jobs.push(job);
    }

    fn report_settings(&mut self, seen: &Seen<'_>) {
        for (&key, visible) in &seen.settings {
            let place = &visible.setting.place;
            if let Some(instead) = without_effect(key) {
                self.say(Level::Unsupported, place, format!("`{key}` is left out: {instead}"));
            } else if key.starts_with(callbacks::PREFIX) && key.ends_with(".url") {
                let message = format!(
                    "the callback `{key}` is left out: use `notify` with a webhook, or an `http` job"
                );
                self.say(Level::Unsupported, place, message);
            }
            if holds_password(key, &visible.setting.value) {
                self.say(Level::Note, place, password_advice(key));
            }
        }
    }

    fn report_private_type(&mut self, seen: &Seen<'_>, types: &dyn JobTypes) {
        let name = &seen.job.job_type;
        if types.find(name).is_err() {
            let message = format!(
                "type `{name}` is the site's own: publish a plugin of that name before you deploy. \
                 It is given each job's own properties, and none that are inherited"
            );
            self.say(Level::Unsupported, &seen.node.job_type.place, message);
        }
    }

    fn report_unused(&mut self, seen: &Seen<'_>, used: &BTreeSet<String>) {
        for key in unused_own(seen, used) {
            let message =
                format!("`{key}` is left out, since job `{}` never uses it", seen.job.name);
            self.say(Level::Note, seen.place_of(key), message);
        }
    }

    /// The error names a property, if one is to blame, and says why.
    fn fill(
        &mut self,
        job: &mut Job,
        seen: &Seen<'_>,
        habits: &Habits,
    ) -> Result<(), (String, String)> {
        let kind = Kind::of(seen.node);
        if let Kind::Known(known) = kind
            && !seen.settings.contains_key(known.required_key())
        {
            return Err((known.required_key().into(), "the project does not set it".into()));
        }
        let mut pieces = Pieces::default();
        let injected = seen.injected.keys().cloned().chain(properties::built_in_names());
        let mentioned = Vec::from_iter(injected.filter(|name| habits.mentions(name)));
        let built_in =
            Vec::from_iter(FOR_TYPES.into_iter().chain(mentioned.iter().map(|it| &**it)));
        let mut arguments = Arguments::of(seen, &self.flow, &built_in, &mut pieces)
            .map_err(|why| (String::new(), why))?;
        arguments.tidy();
        if arguments.with.get("run").is_some_and(|argv| argv.as_array().is_some_and(Vec::is_empty))
        {
            return Err(("command".into(), "it names no program".into()));
        }
        match kind {
            Kind::Known(Type::Hive | Type::Pig) | Kind::Private => {
                self.report_unused(seen, &arguments.used)
            }
            _ => self.add_property_files(&mut arguments, seen, habits, &built_in),
        }
        let user = arguments.properties.get(USER).filter(|_| seen.settings.contains_key(USER));
        let user = user.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        arguments.used = seen
            .with_those_used(arguments.used.into_iter().chain(user.iter().map(|_| USER.into())));
        let texts = Vec::from_iter(arguments.texts().into_iter().chain(user.as_deref()));
        if let Some(Piece::Broken { key, why }) =
            texts.iter().find_map(|text| pieces.first_broken(text))
        {
            return Err((key.clone(), why.clone()));
        }

        let mut speller = Speller { making: self, seen, pieces: &pieces, open: BTreeSet::new() };
        let mut with = Value::Object(arguments.with);
        change_texts(&mut with, &mut |text| speller.template(text));
        job.with = with.as_object_mut().map(std::mem::take).unwrap_or_default();
        job.run_as = user.map(|it| RunAs { user: speller.template(&it), only_where_mapped: true });
        for (name, text) in arguments.env {
            if native::is_variable_name(&name) {
                job.env.insert(name, speller.template(&text));
            } else {
                let key = format!("env.{name}");
                let message =
                    format!("`{key}` is left out: a name has only letters, digits and `_`");
                speller.making.say(Level::Unsupported, seen.place_of(&key), message);
            }
        }
        let open = speller.open;
        for key in arguments.used {
            let Some(visible) = seen.settings.get(&*key).filter(|it| it.level != Some(0)) else {
                continue;
            };
            if visible.level.is_none() && !open.contains(&key) {
                self.written_out.insert(key.clone(), visible.setting.place.clone());
            }
            self.used.insert(key);
        }
        Ok(())
    }

    /// With `properties`, a process has both of Azkaban's files. A job's own property that nothing
    /// else uses can only be meant for the first.
    fn add_property_files(
        &mut self,
        arguments: &mut Arguments,
        seen: &Seen<'_>,
        habits: &Habits,
        built_in: &[&str],
    ) {
        let reads = habits.reads || unused_own(seen, &arguments.used).next().is_some();
        if !reads && !habits.writes {
            return;
        }
        let is_given = |key: &str| match seen.settings.get(key) {
            Some(_) if habits.reads => !is_for_scheduler(key) || habits.mentions(key),
            Some(_) => reads && !is_for_scheduler(key) && !arguments.used.contains(key),
            None => habits.reads && built_in.contains(&key),
        };
        let given = arguments.properties.iter().filter(|(key, _)| is_given(key));
        let given =
            Object::from_iter(given.map(|(key, value)| (key.clone(), value.as_str().into())));
        arguments.used.extend(given.keys().cloned());
        arguments.with.insert("properties".into(), given.into());
        if habits.reads {
            let message = format!(
                "job `{}` is given the properties under its `with.properties`; add there any \
                 parent's output, undeclared parameter or other `azkaban.*` property that it reads",
                seen.job.name
            );
            self.say(Level::Changed, &seen.node.place, message);
        }
    }
}

fn unused_own<'a>(seen: &'a Seen<'_>, used: &'a BTreeSet<String>) -> impl Iterator<Item = &'a str> {
    let own = seen.node.own.keys().map(String::as_str);
    own.filter(|key| !used.contains(*key) && !is_for_scheduler(key))
}
