//! Azkaban's job types as the `with` of the bundled ones.
//!
//! This happens for each attempt, because any key may come from a parameter or a parent's output.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::substitute::Resolver;
use super::{JOB_ID, WORKING_DIR};
use crate::render::{RenderError, Rendered};

/// The key of `with` that names a [`Type`]. Other keys override what the type gives.
pub const TYPE_KEY: &str = "$type";

/// Options of spark-submit that `spark` takes under the same name, with `_` for `-`.
const SPARK_OPTIONS: &str = "master deploy-mode class name packages repositories py-files files \
    properties-file driver-memory driver-library-path driver-class-path driver-java-options \
    executor-memory proxy-user executor-cores driver-cores queue num-executors archives principal keytab";
const JVM_ARGS: [&str; 4] =
    ["global.jvm.args", "jobtype.global.jvm.args", "jobtype.jvm.args", "jvm.args"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Command,
    HadoopShell,
    JavaProcess,
    /// `java` and `hadoopJava`.
    JavaMethod,
    Spark,
    Hive,
    Pig,
}

impl Type {
    pub fn named(name: &str) -> Option<Self> {
        // A plugin is named after its folder, such as `pig-0.12.0`.
        let versioned =
            name.split_once('-').filter(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()));
        Some(match versioned.map_or(name, |(family, _)| family) {
            "command" => Self::Command,
            "hadoopShell" => Self::HadoopShell,
            "javaprocess" => Self::JavaProcess,
            "java" | "hadoopJava" => Self::JavaMethod,
            "spark" => Self::Spark,
            "hive" => Self::Hive,
            "pig" => Self::Pig,
            _ => return None,
        })
    }

    /// The bundled type that runs it.
    pub fn bundled(self) -> &'static str {
        match self {
            Self::Command | Self::HadoopShell => "command",
            Self::JavaProcess | Self::JavaMethod => "java",
            Self::Spark => "spark",
            Self::Hive => "hive",
            Self::Pig => "pig",
        }
    }

    /// The property that says what to run.
    pub fn required_key(self) -> &'static str {
        match self {
            Self::Command | Self::HadoopShell => "command",
            Self::JavaProcess => "java.class",
            Self::JavaMethod => "job.class",
            Self::Spark => "execution-jar",
            Self::Hive => "hive.script",
            Self::Pig => "pig.script",
        }
    }

    pub(super) fn fill(self, resolver: &mut Resolver<'_>, rendered: &mut Rendered) -> Filled {
        let mut job = Settings { resolver, rendered };
        let subject = job.resolver.property(self.required_key())?;
        let subject = subject.trim();
        match self {
            Self::Command => job.command()?,
            Self::HadoopShell => job.hadoop_shell()?,
            Self::JavaProcess => job.java_process(subject)?,
            Self::JavaMethod => job.java_method(subject)?,
            Self::Spark => job.spark(subject)?,
            Self::Hive => job.hive(subject)?,
            Self::Pig => job.pig(subject)?,
        }
        job.copy(WORKING_DIR, "cwd")?;
        if !matches!(self, Self::Hive | Self::Pig) {
            let all = job.resolver.all()?;
            job.set("properties", Value::from_iter(all));
        }
        Ok(())
    }
}

type Filled<T = ()> = Result<T, RenderError>;

struct Settings<'s, 'r> {
    resolver: &'s mut Resolver<'r>,
    rendered: &'s mut Rendered,
}

impl Settings<'_, '_> {
    fn command(&mut self) -> Filled {
        let lines = self.resolver.series("command")?;
        self.set("lines", lines);
        Ok(())
    }

    fn hadoop_shell(&mut self) -> Filled {
        if let Some(added) = self.text("hadoop.global.opts")? {
            let options = self.rendered.env.entry("HADOOP_OPTS".into()).or_default();
            *options = format!("{options} {added}").trim().to_owned();
        }
        self.command()
    }

    fn java_process(&mut self, class: &str) -> Filled {
        let args = self.words(&["main.args"])?;
        self.set("args", args);
        self.java(class)
    }

    fn java_method(&mut self, class: &str) -> Filled {
        self.set("method", "run");
        self.copy("method.run", "method")?;
        self.copy("method.cancel", "cancel_method")?;
        self.set("hadoop_classpath", true);
        self.java(class)
    }

    fn java(&mut self, class: &str) -> Filled {
        self.set("class", class);
        let mut options = Vec::new();
        for (name, key) in [
            ("flowid", "azkaban.flow.flowid"),
            ("execid", "azkaban.flow.execid"),
            ("jobid", JOB_ID),
        ] {
            options.push(format!("-Dazkaban.{name}={}", self.resolver.property(key)?));
        }
        options.extend(self.words(&JVM_ARGS)?);
        for (key, usual) in [("Xms", "64M"), ("Xmx", "256M")] {
            options.push(format!("-{key}{}", self.text(key)?.as_deref().unwrap_or(usual)));
        }
        self.set("jvm_args", options);
        self.class_path()
    }

    /// For a program whose own script starts the JVM, and knows a better heap size than 256M.
    fn client_jvm(&mut self) -> Filled {
        let mut options = self.words(&JVM_ARGS)?;
        for key in ["Xms", "Xmx"] {
            options.extend(self.text(key)?.map(|size| format!("-{key}{size}")));
        }
        self.set("jvm_args", options);
        self.class_path()
    }

    fn class_path(&mut self) -> Filled {
        let own = Some(self.list(&["classpath"])?).filter(|own| !own.is_empty());
        let lists = [
            self.list(&["global.classpaths"])?,
            own.unwrap_or_else(|| vec!["./*".into()]),
            self.list(&["jobtype.classpath", "jobtype.global.classpath"])?,
        ];
        let paths = lists.iter().flatten().flat_map(|item| item.split(':'));
        self.set("classpath", Value::from_iter(paths));
        Ok(())
    }

    fn spark(&mut self, app: &str) -> Filled {
        for option in SPARK_OPTIONS.split_whitespace() {
            self.copy(option, &option.replace('-', "_"))?;
        }
        // Spark 3 no longer knows `yarn-cluster` and `yarn-client`.
        if let Some(mode) = self.text("master")?.as_deref().and_then(|it| it.strip_prefix("yarn-"))
        {
            self.set("master", "yarn");
            self.set("deploy_mode", mode);
        }
        let jars = self.list(&["jars"])?.into_iter();
        let jars = jars.map(|jar| if jar.ends_with("/*") { jar + ".jar" } else { jar });
        self.set("jars", Value::from_iter(jars));
        let conf = self.under("conf.")?;
        self.set("conf", Value::from_iter(conf));
        let flags = self.under("flag.")?.into_iter().filter(|(_, value)| is_true(value));
        self.set("flags", Value::from_iter(flags.map(|(name, _)| name)));
        if let Some(version) = self.text("spark-version")? {
            self.copy(&format!("spark.{version}.home"), "spark_home")?;
        }
        let options = self.words(&JVM_ARGS)?;
        self.set("jvm_args", options);
        self.set("app", as_prefix(app));
        let args = self.words(&["params"])?;
        self.set("args", args);
        Ok(())
    }

    fn hive(&mut self, script: &str) -> Filled {
        let mut conf = self.under("hiveconf.")?;
        if self.is_true("debug")? {
            conf.push(("hive.root.logger".into(), "INFO,console".into()));
        }
        let vars = self.under("hivevar.")?;
        self.set("conf", Value::from_iter(conf));
        self.set("vars", Value::from_iter(vars));
        self.set("script", script);
        self.set("verbatim", true);
        self.client_jvm()
    }

    fn pig(&mut self, script: &str) -> Filled {
        let mut conf = Vec::new();
        for keys in
            [&["udf.import.list"][..], &["pig.additional.jars", "default.pig.additional.jars"]]
        {
            let items = self.list(keys)?;
            conf.extend((!items.is_empty()).then(|| (keys[0], items.join(":"))));
        }
        conf.extend(self.text("hadoop.job.ugi")?.map(|user| ("hadoop.job.ugi", user)));
        let params = self.entries("param.", |name| !name.starts_with("override."))?;
        let (files, debug) = (self.list(&["paramfile"])?, self.is_true("debug")?);
        self.set("conf", Value::from_iter(conf));
        self.set("params", Value::from_iter(params));
        self.set("param_files", files);
        self.set("debug", debug);
        self.set("script", script);
        self.client_jvm()
    }

    /// An empty list or map, or `false`, is left out.
    fn set(&mut self, key: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Array(items) if items.is_empty() => {}
            Value::Object(entries) if entries.is_empty() => {}
            Value::Bool(false) => {}
            value => drop(self.rendered.with.insert(key.to_owned(), value)),
        }
    }

    fn copy(&mut self, property: &str, key: &str) -> Filled {
        if let Some(text) = self.text(property)? {
            self.set(key, text);
        }
        Ok(())
    }

    /// Without the blanks around it. A blank one counts as unset.
    fn text(&mut self, property: &str) -> Filled<Option<String>> {
        let value = self.resolver.optional(property)?;
        Ok(value.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    fn is_true(&mut self, property: &str) -> Filled<bool> {
        Ok(self.text(property)?.is_some_and(|text| is_true(&text)))
    }

    fn list(&mut self, properties: &[&str]) -> Filled<Vec<String>> {
        self.pieces(properties, |text| text.split(',').map(|it| it.trim().to_owned()).collect())
    }

    fn words(&mut self, properties: &[&str]) -> Filled<Vec<String>> {
        self.pieces(properties, words)
    }

    fn pieces(
        &mut self,
        properties: &[&str],
        split: fn(&str) -> Vec<String>,
    ) -> Filled<Vec<String>> {
        let mut pieces = Vec::new();
        for property in properties {
            pieces.extend(split(&self.text(property)?.unwrap_or_default()));
        }
        pieces.retain(|piece| !piece.is_empty());
        Ok(pieces)
    }

    fn under(&mut self, prefix: &str) -> Filled<Vec<(String, String)>> {
        self.entries(prefix, |_| true)
    }

    /// The properties whose names have this prefix, without it.
    fn entries(&mut self, prefix: &str, keep: fn(&str) -> bool) -> Filled<Vec<(String, String)>> {
        let names =
            self.resolver.names().filter_map(|name| Some((name, name.strip_prefix(prefix)?)));
        let kept = names.filter(|(_, short)| keep(short));
        kept.map(|(name, short)| Ok((short.to_owned(), self.text(name)?.unwrap_or_default())))
            .collect()
    }
}

fn is_true(text: &str) -> bool {
    text.eq_ignore_ascii_case("true")
}

/// Only a space separates. Quotes group and are removed, and a backslash means nothing.
pub fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    for character in line.chars() {
        match (character, quote) {
            (' ', None) => words.push(std::mem::take(&mut word)),
            ('\'' | '"', None) => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            _ => word.push(character),
        }
    }
    words.push(word);
    words
}

/// `etl.jar` also finds `etl-1.2.jar`. A URL is taken as it is.
fn as_prefix(app: &str) -> String {
    match Path::new(app).extension().and_then(|it| it.to_str()) {
        _ if app.contains([':', '*']) => app.to_owned(),
        Some(kind @ ("jar" | "py")) => format!("{}*.{kind}", &app[..app.len() - kind.len() - 1]),
        _ => format!("{app}*"),
    }
}
