//! A submission over REST, whose files are gathered by reading what is there and asking for more.

use jiff::Timestamp;
use millrace_flow::diagnostic::Diagnostic;
use millrace_flow::el;
use millrace_flow::model::Properties;

use super::paths::join;
use super::xml::{self, Element};
use super::{Kind, Submission, project_of, read};
use crate::report::error;
use crate::{Bundle, Project};

const BODY: &str = "configuration";

/// What the files so far make of a submission.
pub struct Survey {
    pub project: Project,
    /// The URLs of files and folders that it names and that are not among them.
    pub lacking: Vec<String>,
    pub bundle_name: Option<String>,
    pub kick_off: Option<Timestamp>,
    /// Whether it has a `<data-out>` that Oozie deletes before a rerun.
    pub has_outputs: bool,
}

impl Submission {
    /// What kind of job it is, and its path with other properties filled in.
    pub fn application(&self) -> Result<(Kind, String), String> {
        let lookup = |name: &str| self.properties.get(name).map(|value| value.trim());
        let named = Kind::ALL.into_iter().filter_map(|it| Some((it, lookup(&it.property())?)));
        match Vec::from_iter(named)[..] {
            [(kind, path)] => Ok((kind, el::expand(path, lookup, &mut 0)?)),
            _ => Err(format!("set exactly one of {}", Kind::ALL.map(Kind::property).join(", "))),
        }
    }

    /// Where the file at `url` stands in the project of a whole submission.
    pub fn place_of(url: &str) -> String {
        join("", &el::path_of(url))
    }

    pub fn survey(&self, bundle: &mut Bundle) -> Survey {
        let (mut app, main) = read(bundle, self);
        Survey {
            lacking: std::mem::take(&mut app.lacking).into_iter().collect(),
            bundle_name: app.bundle_name.take(),
            kick_off: app.kick_off,
            has_outputs: app.has_outputs,
            project: project_of(app, main),
        }
    }
}

/// The properties of Hadoop's `<configuration>`, which is the body of a request.
pub fn configuration(bytes: &[u8]) -> Result<Properties, Diagnostic> {
    let root = xml::parse(BODY, bytes)?;
    if root.name != BODY {
        return Err(error(BODY, root.line, "the root element must be <configuration>"));
    }
    let read = |property: &Element| {
        let text = |name| property.child(name).map(|it| it.text.clone()).unwrap_or_default();
        match text("name") {
            name if name.is_empty() => Err(error(BODY, property.line, "<property> needs a <name>")),
            name => Ok((name, text("value"))),
        }
    };
    root.all("property").map(read).collect()
}
