//! The `spark` action, and the files that go with its application.

use std::collections::HashSet;

use indexmap::IndexMap;
use millrace_flow::el::link_name;

use super::programs::{SPLIT, uses_of};
use super::{Action, for_hadoop, link_of, templates};
use crate::import::text::quoted;
use crate::oozie::expression::{Text, call, map};
use crate::oozie::paths::{join, seen_from};
use crate::oozie::xml::Element;

/// A file of the project as it is seen from the working folder, which is two below the workspace.
fn in_workspace(file: &str) -> String {
    format!("../../{file}")
}

fn option_for(name: &str) -> &'static str {
    if name.ends_with(".jar") { "--jars" } else { "--files" }
}

impl Action<'_, '_, '_> {
    pub(super) fn spark(&mut self) -> &'static str {
        let settings = self.launch("master mode name class jar spark-opts arg");
        let jar = self.required("jar");
        let app = self.application(&jar);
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

    fn application(&mut self, jar: &Text) -> Text {
        self.body.child("jar").inspect(|at| self.warn_if_absent(at, jar));
        // The working folder has links to what is in the application's.
        let folder = self.reader.folder.clone();
        let spell = |file: &str| match seen_from(&folder, file) {
            outside if outside.starts_with("../") => in_workspace(file),
            inside => inside,
        };
        let master = self.optional("master").unwrap_or_default();
        let is_on_yarn = self.reader.preview(&master).is_ok_and(|it| it.starts_with("yarn"));
        match self.reader.local_copy(jar, spell) {
            Some(copy) => copy,
            None if is_on_yarn => self.on_name_node(jar.clone()),
            None => jar.clone(),
        }
    }

    /// To Oozie a whole path with no scheme is on HDFS, and to Spark it is on the agent's host.
    fn on_name_node(&mut self, path: Text) -> Text {
        if !self.reader.preview(&path).is_ok_and(|it| it.starts_with('/')) {
            return path;
        }
        let name_node = self.optional("name-node").or_else(|| self.globals.name_node.clone());
        let mut url = name_node.unwrap_or_else(|| "hdfs://".into());
        url.push(&path);
        url
    }

    /// Oozie hands Spark the application's `lib` and each `<file>` and `<archive>`, with the jars
    /// among them on the class path.
    fn shipped_files(&mut self, app: &Text) -> Vec<(String, Text)> {
        let app = self.reader.preview(app).unwrap_or_default();
        let mut names = HashSet::from([link_name(&app).to_owned()]);
        let (body, mut items) = (self.body, Vec::new());
        for at in body.all("file") {
            let (name, item) = self.shipped_file(at);
            if names.insert(name.clone()) {
                items.push((option_for(&name), item));
            }
        }
        let lib = join(&self.reader.folder, "lib") + "/";
        let in_lib = self.reader.app.bundle.files().filter_map(|file| file.strip_prefix(&lib));
        let in_lib = in_lib.filter(|it| !it.contains('/') && !names.contains(*it));
        items.extend(in_lib.map(|it| (option_for(it), Text::from(it))));
        items.extend(body.all("archive").map(|at| ("--archives", self.shipped_archive(at))));

        let mut lists = IndexMap::<String, Text>::new();
        for (option, item) in items {
            let list = lists.entry(option.into()).and_modify(|it| it.push_literal(","));
            list.or_default().push(&item);
        }
        lists.into_iter().collect()
    }

    /// Its name as far as that is known, and its URL or else its link in the working folder.
    fn shipped_file(&mut self, at: &Element) -> (String, Text) {
        let text = self.reader.text(at);
        let known = self.reader.preview(&text).unwrap_or_else(|_| at.text.clone());
        let (name, path) = (link_name(&known), known.split('#').next().unwrap_or_default());
        let is_in_project = self.reader.app.find_file(path, &self.reader.folder, false).is_some();
        (name.into(), if path.contains(":/") && !is_in_project { text } else { link_of(text) })
    }

    /// Its link is a folder, and Spark takes only the archive itself.
    fn shipped_archive(&mut self, at: &Element) -> Text {
        let text = self.reader.text(at);
        let (path, link) = text.split_once('#').unwrap_or((text, Text::default()));
        let copy = self.reader.local_copy(&path, in_workspace);
        let mut item = copy.unwrap_or_else(|| self.on_name_node(path));
        if link.as_literal() != Some("") {
            item.push_literal("#");
            item.push(&link);
        }
        item
    }
}
