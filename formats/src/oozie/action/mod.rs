//! An action as a job of a bundled type, and what all actions share: retries, Hadoop settings,
//! `prepare`, and the files of the working folder.

mod fs;
mod programs;
mod scripts;
mod served;
mod spark;

use indexmap::IndexMap;
use jiff::SignedDuration;
use millrace_flow::model::{FailureEffect, RetryPolicy};
use millrace_flow::names::excerpt;
use millrace_flow::{Job, el, template};
use serde_json::{Value, json};

use super::AS_IN_OOZIE;
use super::expression::{Text, call};
use super::paths::{is_absolute, join, seen_from};
use super::reader::Reader;
use super::xml::Element;
use crate::import::text::{literal, quoted};

const SETTINGS: &str = "job-tracker resource-manager name-node job-xml configuration launcher";
/// In Oozie they find the application's jars, such as a JDBC driver, on the launcher's class path.
const HADOOP_CLIENTS: [&str; 4] = ["sqoop", "distcp", "hive", "pig"];

/// What every action of a workflow starts from.
pub struct Globals<'x> {
    element: Option<&'x Element>,
    name_node: Option<Text>,
    /// The Hadoop settings among the workflow's defaults.
    defaults: Vec<String>,
}

impl<'x> Globals<'x> {
    pub fn read(reader: &mut Reader, root: &'x Element, defaults: &str) -> Self {
        let element = root.child("global");
        element.inspect(|global| global.allow(SETTINGS, reader.report()));
        let name_node = element.and_then(|it| it.child("name-node")).map(|it| reader.text(it));
        let defaults = reader.app.defaults(&reader.folder, defaults).into_keys();
        Self { element, name_node, defaults: defaults.filter(|key| key.contains('.')).collect() }
    }

    pub fn name_node(&self) -> Option<Value> {
        self.name_node.as_ref().map(|uri| json!(["name_node", uri.template()]))
    }
}

struct Action<'r, 'a, 'b> {
    reader: &'r mut Reader<'a, 'b>,
    body: &'r Element,
    globals: &'r Globals<'r>,
    job: Job,
    steps: Vec<Value>,
    /// Each `<file>` that has a link's name written out.
    links: Vec<(String, Text)>,
}

pub fn read(reader: &mut Reader, element: &Element, globals: &Globals) -> Job {
    let is_body = |it: &&Element| !["ok", "error", "info"].contains(&it.name.as_str());
    let [body] = Vec::from_iter(element.children.iter().filter(is_body))[..] else {
        reader.error(element, "an <action> holds one thing to do, such as <shell> or <spark>");
        return Job { job_type: "action".into(), ..Job::default() };
    };
    let retry = retries(reader, element);
    let job = Job { failure: FailureEffect::Handled, retry, ..Job::default() };
    let mut action = Action { reader, body, globals, job, steps: Vec::new(), links: Vec::new() };
    let job_type = match body.name.as_str() {
        "shell" => action.shell(),
        "java" => action.java(),
        "spark" => action.spark(),
        "sqoop" => action.sqoop(),
        "distcp" => action.distcp(),
        "ssh" => action.ssh(),
        "hive" => action.hive(),
        "hive2" => action.hive2(),
        "pig" => action.pig(),
        "fs" => action.fs(),
        "email" => action.email(),
        "sub-workflow" => action.sub_workflow(),
        other => {
            let advice = "start the same work from a <shell> or <java> action";
            let message = format!("the action <{}> is not supported; {advice}", excerpt(other));
            action.reader.error(body, message);
            other
        }
    };
    let Action { mut job, steps, .. } = action;
    job.with.extend((!steps.is_empty()).then(|| ("prepare".into(), steps.into())));
    job.with.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
    for mistake in template::texts(&job.with, &job.env).into_iter().map(template::check) {
        mistake.err().into_iter().for_each(|mistake| reader.error(body, mistake.message));
    }
    let written_type = Some(body.name.clone()).filter(|written| written != job_type);
    Job { job_type: job_type.into(), written_type, ..job }
}

fn retries(reader: &mut Reader, action: &Element) -> RetryPolicy {
    let mut number = |name: &str| {
        action.attribute(name).filter(|it| !it.is_empty())?;
        let parse = |it: &str| it.parse::<u16>().map_err(|_| format!("`{it}` is not a count"));
        reader.attribute(action, name, parse)
    };
    let (retries, minutes) = (number("retry-max").unwrap_or(0), number("retry-interval"));
    if retries == 0 {
        return RetryPolicy::default();
    }
    let policy = action.attribute("retry-policy").and_then(|it| reader.fixed(action, it));
    let message = "`retry-max` retries every failure here, where Oozie retries only listed codes";
    reader.warning(action, message);
    RetryPolicy {
        retries: retries.into(),
        delay: SignedDuration::from_mins(minutes.unwrap_or(10).into()),
        backoff: policy.filter(|it| it.eq_ignore_ascii_case("exponential")).map(|_| 2.0),
        max_delay: None,
    }
}

fn templates(texts: &[Text]) -> Value {
    texts.iter().map(Text::template).collect()
}

/// What a `<file>` is called in the working folder.
fn link_of(file: Text) -> Text {
    match file.as_literal() {
        Some(written) => el::link_name(written).into(),
        None => Text::of_code(call("link name", [file.expression()]), file.uses),
    }
}

impl Action<'_, '_, '_> {
    fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.job.with.insert(key.into(), value.into());
    }

    fn optional(&mut self, name: &str) -> Option<Text> {
        self.body.child(name).filter(|it| !it.text.is_empty()).map(|it| self.reader.text(it))
    }

    fn required(&mut self, name: &str) -> Text {
        let element = self.body.required(name, self.reader.report());
        element.map(|it| self.reader.text(it)).unwrap_or_default()
    }

    fn each(&mut self, name: &str) -> Vec<Text> {
        self.body.all(name).map(|it| self.reader.text(it)).collect()
    }

    /// Splits `NAME=VALUE`.
    fn pair(&mut self, at: &Element, text: &Text) -> Option<(String, Text)> {
        let pair = (text.split_once('='))
            .and_then(|(name, value)| Some((name.as_literal()?.trim().to_owned(), value)));
        if pair.is_none() {
            let form =
                "write this as NAME=VALUE: `${…}` may give the value, but not the name or the `=`";
            self.reader.error(at, form);
        }
        pair
    }

    fn pairs(&mut self, name: &str) -> IndexMap<String, Text> {
        let body = self.body;
        let pairs = body.all(name).filter_map(|at| {
            let text = self.reader.text(at);
            self.pair(at, &text)
        });
        pairs.collect()
    }

    /// Lists a place where a value does not stay one literal argument.
    fn note_parsed_again(&mut self, name: &str, how: &str) {
        if let Some(at) = self.body.all(name).find(|it| it.text.contains("${")) {
            self.reader.warning(at, format!("{AS_IN_OOZIE}, the values in <{name}> are {how}"));
        }
    }

    fn use_name_node(&mut self) {
        let own = self.optional("name-node").map(|uri| json!(["name_node", uri.template()]));
        self.steps.extend(own.or_else(|| self.globals.name_node()));
    }

    /// Reads what all actions with a working folder have, and returns their Hadoop settings.
    fn launch(&mut self, own_elements: &str) -> IndexMap<String, Text> {
        let body = self.body;
        body.allow(
            &format!("{own_elements} prepare file archive {SETTINGS}"),
            self.reader.report(),
        );
        let has_paths = ["prepare", "file", "archive", "script"].map(|name| body.child(name));
        if has_paths.iter().flatten().any(|it| it.name == "prepare" || is_absolute(&it.text)) {
            self.use_name_node();
        }
        for prepare in body.all("prepare") {
            prepare.allow("delete mkdir", self.reader.report());
            self.file_operations(prepare);
        }
        let folder = Some(&self.reader.folder).filter(|it| !it.is_empty());
        self.steps.push(json!(["enter", literal(folder.map_or(".", String::as_str))]));
        self.link_program();
        for at in body.children.iter().filter(|it| it.name == "file" || it.name == "archive") {
            self.link(at);
        }
        if HADOOP_CLIENTS.contains(&body.name.as_str()) {
            let jars = Vec::from_iter(self.jars().iter().map(Text::template)).join(":");
            self.job.env.extend((!jars.is_empty()).then(|| ("HADOOP_CLASSPATH".into(), jars)));
        }
        self.settings()
    }

    /// Oozie makes each file of `lib` executable, as only the step `file` does here.
    fn link_program(&mut self) {
        let Some(program) = self.optional("exec") else { return };
        let program = self.reader.preview(&program).unwrap_or_default();
        let in_lib = join("lib", &program);
        if self.reader.app.find_file(&in_lib, &self.reader.folder, false).is_some() {
            self.steps.push(json!(["file", literal(&in_lib), ""]));
        }
    }

    /// What Oozie puts on the launcher's class path.
    fn jars(&mut self) -> Vec<Text> {
        let (body, mut jars) = (self.body, Vec::new());
        for at in body.children.iter().filter(|it| it.name == "file" || it.name == "archive") {
            let text = self.reader.text(at);
            let known = self.reader.preview(&text).unwrap_or_else(|_| at.text.clone());
            jars.extend((known.ends_with(".jar") || known.ends_with('}')).then(|| link_of(text)));
        }
        let lib = join(&self.reader.folder, "lib") + "/";
        let is_jar = |file: &str| file.starts_with(&lib) && file.ends_with(".jar");
        jars.extend(self.reader.app.bundle.files().any(is_jar).then(|| "lib/*".into()));
        jars
    }

    fn link(&mut self, at: &Element) {
        let text = self.reader.text(at);
        let (path, link) = text.split_once('#').unwrap_or((text, Text::default()));
        let name = link.as_literal().filter(|it| !it.is_empty()).map(str::to_owned);
        self.links.extend(name.map(|name| (name, path.clone())));
        let source = self.source(at, path);
        self.steps.push(json!([at.name, source.template(), link.template()]));
    }

    /// A path as the step `file` takes it.
    fn source(&mut self, at: &Element, path: Text) -> Text {
        let folder = self.reader.folder.clone();
        self.reader.local_copy(&path, |it| seen_from(&folder, it)).unwrap_or_else(|| {
            self.warn_if_absent(at, &path);
            path
        })
    }

    /// Of a relative path that will not be in the working folder.
    fn warn_if_absent(&mut self, at: &Element, path: &Text) {
        let Some(path) = self.reader.preview(path).ok().filter(|it| !is_absolute(it)) else {
            return;
        };
        let path = path.split('#').next().unwrap_or_default();
        let folder = &self.reader.folder;
        let places = [join(folder, path), join(folder, &format!("lib/{path}"))];
        let is_in_project = |file: &str| places.iter().any(|it| file.starts_with(it.as_str()));
        let is_fetched = !matches!(at.name.as_str(), "file" | "archive")
            && self.body.all("file").any(|it| it.text.ends_with(path) || it.text.ends_with('}'));
        if !is_fetched && !self.reader.app.bundle.files().any(is_in_project) {
            let absent = self.reader.app.lack(path, folder);
            self.reader.warning(at, format!("{path} {absent}"));
        }
    }

    /// Later ones win: `job-xml` files, the defaults, `<global>`, the action's own.
    fn settings(&mut self) -> IndexMap<String, Text> {
        let owners = Vec::from_iter(self.globals.element.into_iter().chain([self.body]));
        let mut settings = IndexMap::new();
        for at in owners.iter().flat_map(|owner| owner.all("job-xml")) {
            let Some(file) = self.reader.included(at) else { continue };
            for property in file.all("property") {
                let (Some(name), Some(value)) = (property.child("name"), property.child("value"))
                else {
                    continue;
                };
                // A site's file also has `${}` that are Hadoop's or Hive's to fill in.
                let scope = &mut self.reader.scope;
                let text = scope.translate(&value.text).ok();
                let text = text.filter(|it| it.uses.params.keys().all(|name| scope.is_set(name)));
                settings.insert(name.text.clone(), text.unwrap_or_else(|| (*value.text).into()));
            }
        }
        for name in &self.globals.defaults {
            let value = format!("${{wf:conf({})}}", quoted(name));
            settings.insert(name.clone(), self.reader.translate(self.body, &value));
        }
        for owner in owners {
            settings.extend(self.reader.configuration(owner));
            if let Some(launcher) = owner.child("launcher") {
                self.reader
                    .warning(launcher, "<launcher> is not read: the job starts on its agent");
            }
        }
        let weight = settings.iter().map(|(name, value)| name.len() + value.template().len()).sum();
        if let Err(message) = self.reader.app.spend(weight) {
            self.reader.error(self.body, message);
            settings.clear();
        }
        settings
    }
}

/// Without those that are for Oozie and its launcher.
fn for_hadoop(settings: IndexMap<String, Text>) -> impl Iterator<Item = (String, Text)> {
    settings.into_iter().filter(|(name, _)| !name.starts_with("oozie."))
}
