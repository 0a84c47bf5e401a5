//! The actions that start a program with arguments.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Action, for_hadoop, templates};
use crate::import::text::quoted;
use crate::oozie::expression::{Text, Uses, call, list, map};
use crate::oozie::paths::{join, seen_from};

const SPLIT: &str = "split into arguments";
/// Made by the step `configuration`.
const SETTINGS_FILE: &str = ".action.xml";
const OUTPUT_FILE: &str = ".output.properties";

fn uses_of<'t>(texts: impl IntoIterator<Item = &'t Text>) -> Uses {
    let mut uses = Uses::default();
    texts.into_iter().for_each(|text| uses.add(&text.uses, true));
    uses
}

fn expressions(texts: &[Text]) -> String {
    list(texts.iter().map(Text::expression))
}

fn definitions(settings: IndexMap<String, Text>) -> Vec<Text> {
    Vec::from_iter(for_hadoop(settings).map(|(name, value)| {
        let mut word = Text::from(format!("-D{name}=").as_str());
        word.push(&value);
        word
    }))
}

impl Action<'_, '_, '_> {
    fn write_settings(&mut self, settings: IndexMap<String, Text>) {
        let words = settings.iter().flat_map(|(name, value)| [name.as_str().into(), value.clone()]);
        self.steps
            .push(templates(&Vec::from_iter(["configuration".into()].into_iter().chain(words))));
    }

    fn capture(&mut self, from: &str) {
        self.steps.extend(self.body.child("capture-output").map(|_| json!(["capture", from])));
    }

    pub(super) fn shell(&mut self) -> &'static str {
        let settings = self.launch("exec argument env-var capture-output");
        self.write_settings(settings);
        self.capture("stdout");
        let words = [vec![self.required("exec")], self.each("argument")].concat();
        let mut run = templates(&words);
        let is_script_flag = |it: &str| ["-c", "-ec", "-lc", "-xc"].contains(&it);
        let flag = words.iter().position(|it| it.as_literal().is_some_and(is_script_flag));
        if let Some(at) = flag.map(|flag| flag + 1).filter(|at| *at < words.len()) {
            run[at] = words[at].raw_template().into();
            self.note_parsed_again("argument", "pasted into the script that follows `-c`");
        }
        self.set("run", run);
        let env = self.pairs("env-var").into_iter().map(|(name, value)| (name, value.template()));
        self.job.env = env.collect();
        "command"
    }

    pub(super) fn java(&mut self) -> &'static str {
        let settings = self.launch("main-class java-opts java-opt arg capture-output");
        self.write_settings(settings);
        self.capture(OUTPUT_FILE);
        let class = self.required("main-class");
        self.set("class", class.template());
        self.set("classpath", json!([".", "./*"]));
        self.set("hadoop_classpath", true);
        let mut options = self.each("java-opt");
        options.push(format!("-Doozie.action.conf.xml={SETTINGS_FILE}").as_str().into());
        options.push(format!("-Doozie.action.output.properties={OUTPUT_FILE}").as_str().into());
        self.note_parsed_again("java-opts", SPLIT);
        let options = match self.optional("java-opts") {
            Some(line) => {
                let all =
                    format!("{} + {}", call("words", [line.expression()]), expressions(&options));
                self.reader.value(self.body, &all, &uses_of(options.iter().chain([&line])))
            }
            None => templates(&options),
        };
        self.set("jvm_args", options);
        let arguments = self.each("arg");
        self.set("args", templates(&arguments));
        "java"
    }

    pub(super) fn spark(&mut self) -> &'static str {
        let settings = self.launch("master mode name class jar spark-opts arg");
        let (jar, folder) = (self.required("jar"), self.reader.folder.clone());
        // The working folder is two below the workspace, and has links to what is in the app's.
        let spell = |file: &str| match seen_from(&folder, file) {
            outside if outside.starts_with("../") => format!("../../{file}"),
            inside => inside,
        };
        self.body.child("jar").inspect(|at| self.warn_if_absent(at, &jar));
        let app = self.reader.local_copy(&jar, spell).unwrap_or_else(|| jar.clone());
        self.set("app", app.template());
        for key in ["name", "class"] {
            let value = self.optional(key).map(|it| it.template());
            self.set(key, value);
        }
        let arguments = self.each("arg");
        self.set("args", templates(&arguments));

        self.note_parsed_again("spark-opts", SPLIT);
        let options = self.optional("spark-opts").unwrap_or_default();
        let place = ["master", "mode"].map(|key| Some((key.to_owned(), self.optional(key)?)));
        let place = Vec::from_iter(place.into_iter().flatten());
        let conf = Vec::from_iter(for_hadoop(settings).map(|(name, value)| {
            (if name.starts_with("spark.") { name } else { format!("spark.hadoop.{name}") }, value)
        }));
        let lists = self.shipped_files(&jar);
        let at = self.body.child("spark-opts").unwrap_or(self.body);
        for (key, base) in [
            ("master", &place),
            ("deploy_mode", &place),
            ("properties_file", &Vec::new()),
            ("conf", &conf),
            ("options", &lists),
        ] {
            let uses = uses_of(base.iter().map(|it| &it.1).chain([&options]));
            let base = map(base.iter().map(|(name, value)| (name, value.expression())));
            let value = self.reader.value(
                at,
                &call("spark", [options.expression(), quoted(key), base]),
                &uses,
            );
            self.set(key, value);
        }
        "spark"
    }

    /// Oozie hands Spark the application's `lib` and each `<file>` and `<archive>`.
    fn shipped_files(&mut self, app: &Text) -> Vec<(String, Text)> {
        let app = self.reader.preview(app).unwrap_or_default();
        let lib = join(&self.reader.folder, "lib") + "/";
        let in_lib = self.reader.app.bundle.files().filter_map(|file| file.strip_prefix(&lib));
        let in_lib = in_lib.filter(|it| !it.contains('/') && app.rsplit('/').next() != Some(it));
        let mut lists = IndexMap::<String, Text>::new();
        let mut add = |option: &str, item: &Text| {
            let list =
                lists.entry(option.into()).and_modify(|it| it.push_literal(",")).or_default();
            list.push(item);
        };
        in_lib.for_each(|it| {
            add(if it.ends_with(".jar") { "--jars" } else { "--files" }, &it.into())
        });
        for at in self.body.children.iter().filter(|it| it.name == "file" || it.name == "archive") {
            let text = self.reader.text(at);
            let is_in_project = self.reader.preview(&text).is_ok_and(|it| !it.contains(":/"));
            let item = match text.split_once('#') {
                Some((_, link)) if at.name == "file" && is_in_project => link,
                _ => text,
            };
            add(&format!("--{}s", at.name), &item);
        }
        lists.into_iter().collect()
    }

    pub(super) fn sqoop(&mut self) -> &'static str {
        let settings = definitions(self.launch("command arg"));
        self.note_parsed_again("command", SPLIT);
        let (words, texts) = match self.optional("command") {
            Some(line) => (line.expression() + " | split", vec![line]),
            None => {
                let words = self.each("arg");
                (expressions(&words), words)
            }
        };
        if texts.is_empty() {
            self.reader.error(self.body, "<sqoop> needs a <command> or an <arg>");
        }
        let all = call("sqoop", [words, expressions(&settings)]);
        let run = self.reader.value(self.body, &all, &uses_of(texts.iter().chain(&settings)));
        self.set("run", run);
        "command"
    }

    pub(super) fn distcp(&mut self) -> &'static str {
        let settings = definitions(self.launch("java-opts arg"));
        let words = [vec!["hadoop".into(), "distcp".into()], settings, self.each("arg")].concat();
        self.set("run", templates(&words));
        self.note_parsed_again("java-opts", SPLIT);
        let options = self.optional("java-opts").map(|it| it.template());
        self.job.env.extend(options.map(|it| ("HADOOP_CLIENT_OPTS".into(), it)));
        "command"
    }

    pub(super) fn ssh(&mut self) -> &'static str {
        self.body.allow("host command args arg capture-output", self.reader.report());
        self.capture("stdout");
        let (host, mut line) = (self.required("host"), self.required("command"));
        let whole = self.each("arg").into_iter();
        let whole = whole.map(|it| Text::of_code(call("quote", [it.expression()]), it.uses));
        for word in self.each("args").into_iter().chain(whole) {
            line.push_literal(" ");
            line.push(&word);
        }
        for name in ["command", "args"] {
            self.note_parsed_again(name, "parsed by the remote shell");
        }
        let start = ["ssh", "-o", "BatchMode=yes", "--"].map(str::to_owned);
        let words = start.into_iter().chain([host.template(), line.raw_template()]);
        self.set("run", Value::from_iter(words));
        "command"
    }
}
