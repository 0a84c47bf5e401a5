//! Operators as native jobs. Each takes the arguments that it can honour; with any left over, or
//! any that only Python can use, the task is not native.

mod flows;
mod programs;
mod sensors;
mod web;

use std::collections::{BTreeSet, HashMap};

use millrace_flow::{Job, Object, job_type, names};
use serde_json::Value;

use super::dag::Scene;
use super::jinja::{Translator, untemplated};
use super::{Notes, SPLICES};
use crate::import::Level;

/// They are part of a task's work, unlike those that only report a failure.
const CALLS: [&str; 3] = ["hooks", "on_execute_callback", "on_success_callback"];
/// How Airflow waits, which changes nothing of what is done.
const WAYS_TO_WAIT: [&str; 4] = ["deferrable", "start_from_trigger", "end_from_trigger", "mode"];

/// How a native job gives its XCom.
#[derive(Clone, Copy)]
pub enum Gives {
    /// The last line that it printed, which is in a file if it is long.
    Line,
    /// That line in a file, since an output would have its secrets masked.
    File,
    Body,
}

#[derive(Default)]
pub struct Native {
    job: Job,
    pub result: Option<Gives>,
    /// The job to have instead if that is read.
    giving_result: Option<Job>,
    /// The tasks whose XCom it reads.
    pub pulls: BTreeSet<String>,
    findings: Vec<(Level, String)>,
}

impl Native {
    pub fn job(&self, is_pulled: bool, notes: &mut Notes<'_>) -> Job {
        self.findings.iter().for_each(|(level, message)| notes.add(*level, message));
        self.giving_result.as_ref().filter(|_| is_pulled).unwrap_or(&self.job).clone()
    }
}

/// An error ends the sentence "it is not native, since ...".
type Outcome<T = ()> = Result<T, String>;

struct Builder<'a> {
    scene: Scene<'a>,
    /// Those not yet taken.
    args: Object,
    jinja: Translator<'a>,
    native: Native,
}

pub fn native(scene: Scene<'_>, earlier: &HashMap<&str, Outcome<Native>>) -> Outcome<Native> {
    let task = scene.task;
    let is_served =
        ["ExternalTaskSensor", "TriggerDagRunOperator", "SubDagOperator"].contains(&&*task.class);
    if !task.is_readable {
        let mapped = if task.mapped.is_some() { "mapped " } else { "" };
        return Err(format!("it is a {mapped}`{}`", task.class));
    } else if let Some(name) = task.opaque.first() {
        let what = "a Python object, a secret or text from outside the folder";
        return Err(format!("its `{name}` holds {what}"));
    } else if !is_served && CALLS.iter().any(|call| task.has(call)) {
        return Err("it has a callback or a hook".into());
    } else if let Some(effect) = &scene.dag.effect_of_load
        && !is_served
        && !task.args.is_empty()
        && task.class != "ExternalTaskMarker"
    {
        return Err(format!("its file {effect} as it loads"));
    }
    let jinja = Translator::new(scene, earlier);
    let mut builder = Builder { scene, args: task.args.clone(), jinja, native: Native::default() };
    builder.ignore(&WAYS_TO_WAIT);
    let kind = match task.class.trim_end_matches("Async") {
        "EmptyOperator" | "DummyOperator" => "noop",
        "ExternalTaskMarker" => builder.marker(),
        "BashOperator" => builder.bash()?,
        "SparkSubmitOperator" => builder.spark()?,
        "HiveOperator" => builder.hive()?,
        "HttpOperator" | "SimpleHttpOperator" => builder.http()?,
        "EmailOperator" => builder.email()?,
        "TriggerDagRunOperator" => builder.trigger()?,
        "SubDagOperator" => builder.subdag()?,
        sensor => builder.sensor(sensor)?,
    };
    builder.finish(kind)
}

impl Builder<'_> {
    fn finish(mut self, kind: &str) -> Outcome<Native> {
        let control = job_type::control(kind).map(|(control, _)| *control);
        let in_workspace =
            || Value::from(self.native.job.with.clone()).to_string().contains("run.workspace");
        if let Some(name) = self.args.keys().next() {
            return Err(format!("its `{name}` has no native counterpart"));
        } else if control.is_some() && (self.jinja.reads_secrets || in_workspace()) {
            return Err("it reads a secret or the DAG folder, which the server cannot".into());
        }
        if self.jinja.splices {
            self.native.findings.push((Level::Note, SPLICES.into()));
        }
        for job in std::iter::once(&mut self.native.job).chain(&mut self.native.giving_result) {
            (job.job_type, job.control) = (kind.into(), control);
        }
        if !self.scene.task.pushes {
            (self.native.result, self.native.giving_result) = (None, None);
        }
        Ok(Native { pulls: self.jinja.pulls, ..self.native })
    }

    fn changed(&mut self, message: impl Into<String>) {
        self.native.findings.push((Level::Changed, message.into()));
    }

    fn ignore(&mut self, names: &[&str]) {
        self.args.retain(|name, _| !names.contains(&name.as_str()));
    }

    /// As Airflow has it, with no template translated.
    fn take(&mut self, name: &str) -> Option<Value> {
        self.args.shift_remove(name).filter(|value| !value.is_null())
    }

    /// Anything but a boolean, such as a template, is left over.
    fn flag(&mut self, name: &str) -> bool {
        self.args.get(name).is_some_and(Value::is_boolean)
            && self.take(name).is_some_and(|value| value == true)
    }

    fn seconds(&mut self, name: &str) -> Outcome<Option<f64>> {
        let number =
            |value: Value| value.as_f64().ok_or_else(|| format!("its `{name}` is a template"));
        self.take(name).map(number).transpose()
    }

    /// One that must be known before any run.
    fn fixed(&mut self, name: &str) -> Outcome<Option<String>> {
        let value = self.value(name, false)?;
        let text = |value: Value| match value.as_str() {
            Some(text) if !millrace_flow::template::is_template(text) => Ok(text.to_owned()),
            _ => Err(format!("its `{name}` is not known before it runs")),
        };
        value.map(text).transpose()
    }

    /// With each text in it as a native template.
    fn value(&mut self, name: &str, is_code: bool) -> Outcome<Option<Value>> {
        let is_templated = self.scene.task.templated.iter().any(|it| it == name);
        let Some(mut value) = self.take(name) else { return Ok(None) };
        let mut pending = vec![&mut value];
        while let Some(part) = pending.pop() {
            match part {
                Value::String(text) if is_templated => {
                    *text = self.jinja.template(text, is_code)?
                }
                Value::String(text) => *text = untemplated(text),
                Value::Array(items) => pending.extend(items),
                Value::Object(map) => pending.extend(map.values_mut()),
                _ => {}
            }
        }
        Ok(Some(value))
    }

    fn text(&mut self, name: &str, is_code: bool) -> Outcome<Option<String>> {
        self.value(name, is_code)?.map(|value| scalar(name, &value)).transpose()
    }

    fn required(&mut self, name: &str, is_code: bool) -> Outcome<String> {
        self.text(name, is_code)?.ok_or_else(|| format!("it has no `{name}`"))
    }

    /// A map of texts.
    fn map(&mut self, name: &str) -> Outcome<Object> {
        match self.value(name, false)? {
            None => Ok(Object::new()),
            Some(Value::Object(map)) if map.values().any(Value::is_null) => {
                Err(format!("its `{name}` holds `None`"))
            }
            Some(Value::Object(map)) => map
                .into_iter()
                .map(|(key, value)| Ok((key, scalar(name, &value)?.into())))
                .collect(),
            Some(_) => Err(format!("its `{name}` is not a map")),
        }
    }

    /// A list of texts, or one alone.
    fn list(&mut self, name: &str) -> Outcome<Vec<String>> {
        match self.value(name, false)? {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => items.iter().map(|item| scalar(name, item)).collect(),
            Some(one) => Ok(vec![scalar(name, &one)?]),
        }
    }

    /// What is empty is left out.
    fn set(&mut self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        let is_empty = value.as_array().is_some_and(Vec::is_empty)
            || value.as_object().is_some_and(Object::is_empty);
        if !value.is_null() && !is_empty {
            self.native.job.with.insert(key.into(), value);
        }
    }

    /// The team's connection of the same name gives the address and the credentials.
    fn connect(&mut self, name: &str, default: &str) -> Outcome {
        let connection = self.fixed(name)?.unwrap_or(default.into());
        names::check("connection", &connection)?;
        let message = format!("it needs the team's connection `{connection}`");
        self.native.findings.push((Level::Note, message));
        self.native.job.connection = Some(connection);
        Ok(())
    }
}

fn scalar(name: &str, value: &Value) -> Outcome<String> {
    super::jinja::as_python_prints(value).map_err(|_| format!("its `{name}` is not text"))
}
