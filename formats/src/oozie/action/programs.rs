//! The actions that start a program with arguments.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Action, for_hadoop, templates};
use crate::oozie::expression::{Text, Uses, call, list};

pub(super) const SPLIT: &str = "split into arguments";
/// Made by the step `configuration`.
const SETTINGS_FILE: &str = ".action.xml";
const OUTPUT_FILE: &str = ".output.properties";

pub(super) fn uses_of<'t>(texts: impl IntoIterator<Item = &'t Text>) -> Uses {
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
        for (name, value) in self.pairs("env-var") {
            // The steps before the program need the host's.
            match name == "PATH" {
                true => self.steps.push(json!(["path", value.template()])),
                false => drop(self.job.env.insert(name, value.template())),
            }
        }
        "command"
    }

    pub(super) fn java(&mut self) -> &'static str {
        let settings = self.launch("main-class java-opts java-opt arg capture-output");
        self.write_settings(settings);
        self.capture(OUTPUT_FILE);
        let class = self.required("main-class");
        self.set("class", class.template());
        // Other jars come last, so that an old one beside the workflow hides no class of `lib`.
        let classpath = [vec![".".into()], self.jars(), vec!["./*".into()]].concat();
        self.set("classpath", templates(&classpath));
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
