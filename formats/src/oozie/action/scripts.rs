//! The actions that run a script in Hive or Pig.

use indexmap::IndexMap;
use millrace_flow::names::excerpt;
use serde_json::{Value, json};

use super::{Action, for_hadoop, templates};
use crate::import::text::literal;
use crate::oozie::USER;
use crate::oozie::expression::Text;
use crate::oozie::paths::{is_absolute, join};

const PASTED: &str = "pasted into the script";
const QUEUE_KEYS: [&str; 3] =
    ["mapred.job.queue.name", "mapreduce.job.queuename", "tez.queue.name"];
const FETCHED_SCRIPT: &str = ".script";

/// What `<param>` and `<argument>` say.
#[derive(Default)]
struct Options {
    vars: IndexMap<String, Text>,
    conf: IndexMap<String, Text>,
    var_files: Vec<Text>,
}

fn pasted(pairs: &IndexMap<String, Text>) -> Value {
    Value::Object(pairs.iter().map(|(name, it)| (name.clone(), it.raw_template().into())).collect())
}

impl Action<'_, '_, '_> {
    fn options(&mut self, conf: impl Iterator<Item = (String, Text)>) -> Options {
        let mut options =
            Options { vars: self.pairs("param"), conf: conf.collect(), ..Options::default() };
        ["param", "argument", "query"].iter().for_each(|name| self.note_parsed_again(name, PASTED));
        let (body, is_pig) = (self.body, self.body.name == "pig");
        let mut arguments = body.all("argument");
        while let Some(at) = arguments.next() {
            let written = at.text.trim_start_matches('-');
            let (flag, attached) = match written.split_once(char::is_whitespace) {
                _ if is_pig && written.starts_with('D') && written.len() > 1 => {
                    ("D", &written[1..])
                }
                Some((flag, value)) => (flag, value.trim()),
                None => (written, ""),
            };
            let pairs = match (flag, is_pig) {
                ("hivevar" | "define" | "d", false) | ("param" | "p", true) => {
                    Some(&mut options.vars)
                }
                ("hiveconf", false) | ("D", true) => Some(&mut options.conf),
                ("param_file" | "m", true) => None,
                // These change only what is logged.
                ("verbose" | "verbose=true" | "v" | "silent" | "silent=true" | "S", _) => continue,
                _ => {
                    let (name, argument) = (&body.name, excerpt(&at.text));
                    self.reader.error(at, format!("`{argument}` is not supported in <{name}>"));
                    continue;
                }
            };
            let value = match attached {
                "" => arguments.next().map(|next| self.reader.text(next)).unwrap_or_default(),
                _ => self.reader.translate(at, attached),
            };
            match pairs {
                Some(pairs) => pairs.extend(self.pair(at, &value)),
                None => options.var_files.push(value),
            }
        }
        options
    }

    /// A script that the program reads from its working folder.
    fn script(&mut self) {
        let Some(at) = self.body.required("script", self.reader.report()) else { return };
        let path = self.reader.text(at);
        if self.reader.preview(&path).is_ok_and(|it| !is_absolute(&it) && !it.starts_with("..")) {
            self.warn_if_absent(at, &path);
            return self.set("script", path.template());
        }
        let source = self.source(at, path);
        self.steps.push(json!(["file", source.template(), FETCHED_SCRIPT]));
        self.set("script", FETCHED_SCRIPT);
    }

    /// Whether there is a `<query>`.
    fn query(&mut self) -> bool {
        let query = self.optional("query").map(|it| it.raw_template());
        self.set("sql", query.clone());
        query.is_some()
    }

    pub(super) fn hive(&mut self) -> &'static str {
        let settings = self.launch("script query param argument");
        let options = self.options(for_hadoop(settings));
        if !self.query() {
            self.script();
            self.set("verbatim", true);
        }
        self.set("vars", pasted(&options.vars));
        self.set("conf", pasted(&options.conf));
        "hive"
    }

    pub(super) fn hive2(&mut self) -> &'static str {
        let settings = self.launch("jdbc-url password script query param argument");
        // HiveServer2 has its own settings, and refuses most of a client's.
        let options = self.options(settings.into_iter().filter(|it| QUEUE_KEYS.contains(&&*it.0)));
        let (url, password) = (self.required("jdbc-url"), self.optional("password"));
        self.set("url", url.raw_template());
        self.set("password", password.map(|it| it.template()));
        if self.reader.scope.is_set(USER) {
            let user = self.reader.translate(self.body, "${wf:user()}");
            self.set("user", user.template());
        }
        if !self.query() {
            self.script_of_project();
        }
        self.set("vars", pasted(&options.vars));
        self.set("conf", pasted(&options.conf));
        "hive"
    }

    /// A script that the job type reads itself, before any file is fetched.
    fn script_of_project(&mut self) {
        let Some(at) = self.body.required("script", self.reader.report()) else { return };
        let mut path = self.reader.text(at);
        if let Some((_, linked)) = self.links.iter().find(|it| path.as_literal() == Some(&it.0)) {
            path = linked.clone();
        }
        let script = match (
            self.reader.local_copy(&path, str::to_owned),
            self.reader.preview(&path),
        ) {
            (Some(copy), _) => copy.template(),
            (None, Ok(relative)) if !is_absolute(&relative) => {
                let absent = self.reader.app.lack(&relative, &self.reader.folder);
                self.reader.warning(at, format!("{relative} {absent}"));
                literal(&join(&self.reader.folder, &relative))
            }
            (None, Ok(uri)) if self.reader.app.is_whole => {
                let absent = self.reader.app.lack(&uri, &self.reader.folder);
                return self.reader.error(at, format!("{uri} {absent}"));
            }
            (None, _) => {
                let message = "the script of <hive2> must be a file of the project; copy it in, \
                               and name it by a relative path";
                return self.reader.error(at, message);
            }
        };
        self.set("script", script);
    }

    pub(super) fn pig(&mut self) -> &'static str {
        let settings = self.launch("script param argument");
        let options = self.options(for_hadoop(settings));
        self.script();
        self.set("params", pasted(&options.vars));
        self.set("param_files", templates(&options.var_files));
        self.set("conf", pasted(&options.conf));
        "pig"
    }
}
