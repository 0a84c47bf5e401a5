//! The `fs` action and `<prepare>`, as steps of a job's `prepare`.

use serde_json::{Value, json};

use super::{Action, SETTINGS};
use crate::oozie::xml::Element;

/// Each operation, with the attributes that its step takes.
const OPERATIONS: [(&str, &[&str]); 7] = [
    ("delete", &["path"]),
    ("mkdir", &["path"]),
    ("touchz", &["path"]),
    ("move", &["source", "target"]),
    ("chmod", &["path", "permissions"]),
    ("chgrp", &["path", "group"]),
    ("setrep", &["path", "replication-factor"]),
];

impl Action<'_, '_, '_> {
    pub(super) fn fs(&mut self) -> &'static str {
        let known = format!("{} {SETTINGS}", OPERATIONS.map(|it| it.0).join(" "));
        self.body.allow(&known, self.reader.report());
        if let Some(at) = self.body.child("job-xml").or(self.body.child("configuration")) {
            let message = "<fs> uses the Hadoop settings of its agent's host, and not these";
            self.reader.warning(at, message);
        }
        self.use_name_node();
        self.file_operations(self.body);
        self.set("run", json!(["true"]));
        "command"
    }

    pub(super) fn file_operations(&mut self, list: &Element) {
        for at in &list.children {
            let Some((verb, attributes)) = OPERATIONS.iter().find(|it| it.0 == at.name) else {
                continue;
            };
            let mut step = vec![Value::from(*verb)];
            for name in *attributes {
                let source = at.required_attribute(name, self.reader.report());
                step.push(self.reader.translate(at, source.unwrap_or_default()).template().into());
            }
            let mut is_off = |name| {
                let value = at.attribute(name).and_then(|it| self.reader.fixed(at, it));
                value.is_some_and(|it| !it.eq_ignore_ascii_case("true"))
            };
            let manner = match *verb {
                "delete" => is_off("skip-trash").then_some("trash"),
                "chmod" | "chgrp" if is_off("dir-files") => None,
                "chmod" | "chgrp" if at.child("recursive").is_some() => Some("recursive"),
                "chmod" | "chgrp" => Some("children"),
                _ => None,
            };
            step.extend(manner.map(Value::from));
            self.steps.push(step.into());
        }
    }
}
