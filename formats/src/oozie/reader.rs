//! Translates the texts of one definition, and reports their mistakes where they stand.

use std::collections::BTreeSet;

use millrace_flow::model::Properties;
use millrace_flow::template;
use serde_json::Value;

use super::application::Application;
use super::expression::{Scope, Text, Uses};
use super::xml::Element;
use crate::Report;
use crate::files::folder_of;

pub struct Reader<'a, 'b> {
    pub app: &'a mut Application<'b>,
    pub scope: Scope,
    /// Of the definition, in the project.
    pub folder: String,
    /// What has been read since this was last taken.
    pub uses: Uses,
    /// The properties whose absence has been reported.
    missed: BTreeSet<String>,
}

pub fn advice(name: &str) -> String {
    let why = if name == super::USER { " (Oozie's client sends the login name)" } else { "" };
    format!(
        "the property `{name}` is not set{why}; add it to job.properties, or give `--param {name}=`"
    )
}

impl<'a, 'b> Reader<'a, 'b> {
    pub fn new(app: &'a mut Application<'b>, scope: Scope, file: &str) -> Self {
        let folder = folder_of(file).into();
        Self { app, scope, folder, uses: Uses::default(), missed: BTreeSet::new() }
    }

    pub fn report(&mut self) -> &mut Report {
        &mut self.app.report
    }

    pub fn error(&mut self, at: &Element, message: impl Into<String>) {
        at.error(self.report(), message);
    }

    pub fn warning(&mut self, at: &Element, message: impl Into<String>) {
        at.warning(self.report(), message);
    }

    pub fn text(&mut self, at: &Element) -> Text {
        self.translate(at, &at.text)
    }

    /// Text that a run evaluates. A workflow may be given its missing properties when it starts.
    pub fn translate(&mut self, at: &Element, source: &str) -> Text {
        let text = self.translate_quietly(at, source).unwrap_or_default();
        self.uses.add(&text.uses, true);
        for name in self.unset(&text) {
            if self.scope.workflow.is_none() {
                self.error(at, advice(&name));
            } else if self.missed.insert(name.clone()) {
                self.warning(at, advice(&name));
            }
        }
        text
    }

    /// Says nothing of missing properties.
    pub fn translate_quietly(&mut self, at: &Element, source: &str) -> Option<Text> {
        let translated = self.scope.translate(source).and_then(|text| {
            let template = text.template();
            self.app.spend(template.len())?;
            template::check(&template).map(|_| text).map_err(|mistake| mistake.message)
        });
        translated.map_err(|message| self.error(at, message)).ok()
    }

    fn unset(&self, text: &Text) -> Vec<String> {
        text.uses.params.keys().filter(|name| !self.scope.is_set(name)).cloned().collect()
    }

    pub fn preview(&mut self, text: &Text) -> Result<String, String> {
        self.app.spend(if text.uses.reads_params { 64 * self.scope.known.len() } else { 0 })?;
        self.scope.preview(text)
    }

    /// Text that must be known when the project is read.
    pub fn fixed(&mut self, at: &Element, source: &str) -> Option<String> {
        let text = self.translate_quietly(at, source)?;
        let unknown = text.uses.params.iter().filter(|it| !self.scope.known.contains_key(it.0));
        let unknown = Vec::from_iter(unknown.filter(|it| *it.1).map(|it| advice(it.0)));
        match self.preview(&text) {
            Ok(value) if unknown.is_empty() => return Some(value.trim().into()),
            Err(cause) if unknown.is_empty() => self.error(at, format!("`{source}`: {cause}")),
            _ => unknown.into_iter().for_each(|message| self.error(at, message)),
        }
        None
    }

    /// As [`Self::fixed`], read by `parse`.
    pub fn parsed<T>(
        &mut self,
        at: &Element,
        source: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let value = self.fixed(at, source)?;
        parse(&value).map_err(|cause| self.error(at, cause)).ok()
    }

    pub fn attribute<T>(
        &mut self,
        at: &Element,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let source = at.required_attribute(name, self.report())?;
        self.parsed(at, source, |value| parse(value).map_err(|cause| format!("`{name}`: {cause}")))
    }

    /// A template for an expression, or its value if that is the same for every run.
    pub fn value(&mut self, at: &Element, expression: &str, uses: &Uses) -> Value {
        let template = format!("{{{{ {expression} }}}}");
        if uses.varies || uses.reads_params {
            return template.into();
        }
        match self.scope.evaluate(&template, uses) {
            Ok(value) if !template::is_template(&value.to_string()) => value,
            Ok(_) => template.into(),
            Err(cause) => {
                self.error(at, cause);
                Value::Null
            }
        }
    }

    /// The `<property>` elements of an element's `<configuration>`.
    pub fn configuration(&mut self, owner: &Element) -> Vec<(String, Text)> {
        Vec::from_iter(owner.all("configuration").flat_map(|it| self.properties(it)))
    }

    pub fn properties(&mut self, list: &Element) -> Vec<(String, Text)> {
        list.allow("property", self.report());
        let read = list.all("property").filter_map(|property| {
            let name = property.required("name", self.report())?;
            let value = property.child("value").map(|it| self.text(it)).unwrap_or_default();
            Some((self.fixed(name, &name.text)?, value))
        });
        read.collect()
    }

    /// Adds a definition's defaults under the properties that it was given: those of the file
    /// `defaults` beside it, and its `<parameters>`. Returns them, and the parameters with none.
    pub fn take_defaults<'x>(
        &mut self,
        root: &'x Element,
        defaults: &str,
    ) -> (Properties, Vec<&'x Element>) {
        let mut all = self.app.defaults(&self.folder, defaults);
        let mut required = Vec::new();
        for property in root.under("parameters") {
            let Some(name) = property.required("name", self.report()) else { continue };
            match property.child("value") {
                Some(value) => drop(all.entry(name.text.clone()).or_insert(value.text.clone())),
                None if all.contains_key(&name.text) => {}
                None => required.push(name),
            }
        }
        for (name, value) in &all {
            if !self.scope.later.contains(name) {
                self.scope.known.entry(name.clone()).or_insert(value.clone());
            }
        }
        (all, required)
    }

    /// For a coordinator or a bundle, which has nobody to ask for a missing parameter.
    pub fn require_parameters(&mut self, root: &Element, defaults: &str) {
        for name in self.take_defaults(root, defaults).1 {
            if !self.scope.is_set(&name.text) {
                self.error(name, advice(&name.text));
            }
        }
    }

    /// The definition's `name`, as far as it can be known.
    pub fn name_of(&mut self, root: &Element) -> String {
        let written = root.required_attribute("name", self.report()).unwrap_or_default();
        let text = self.scope.translate(written);
        text.and_then(|text| self.preview(&text)).unwrap_or_else(|_| written.into())
    }
}
