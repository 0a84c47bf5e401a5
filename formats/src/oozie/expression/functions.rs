//! Oozie's functions and constants, and where each may be used.

use std::collections::BTreeMap;

use millrace_flow::el::Time;
use millrace_flow::names::{excerpt, suggestion};
use serde_json::Value;

use super::{Code, Expr, Text, Translator, call, map};
use crate::import::text::{member, quoted};
use crate::oozie::USER;

/// Those that need nothing but their arguments, with how many they take.
const PURE: [(&str, usize); 12] = [
    ("firstNotNull", 2),
    ("concat", 2),
    ("trim", 1),
    ("replaceAll", 3),
    ("appendAll", 3),
    ("urlEncode", 1),
    ("toJsonStr", 1),
    ("toPropertiesStr", 1),
    ("coord:formatTime", 2),
    ("coord:epochTime", 2),
    ("coord:dateOffset", 3),
    ("coord:dateTzOffset", 2),
];
/// Each with the output of the step `look` that answers it.
const LOOKS: [(&str, &str); 4] = [
    ("fs:exists", "exists"),
    ("fs:isDir", "is_dir"),
    ("fs:fileSize", "file_size"),
    ("fs:dirSize", "dir_size"),
];
const SIZES: [&str; 5] = ["KB", "MB", "GB", "TB", "PB"];
const TIME_FIELDS: [&str; 5] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE"];
const IN_UTC: &str = "'1970-01-01T00:00Z'";

#[derive(Clone, Default)]
pub struct Workflow {
    pub name: Text,
    pub app_path: String,
    /// The actions that come before the node that is being read.
    pub earlier: Vec<String>,
    /// The job that looks at files for that node, and the paths that it is to look at.
    pub looker: String,
    pub looks: Vec<Text>,
}

#[derive(Clone)]
pub struct Coordinator {
    pub name: String,
    pub start: Time,
    pub zone: String,
    /// The dataset whose instances are being chosen.
    pub instances: Option<Instances>,
    pub is_in_uri_template: bool,
    /// An expression for the list of each event's URIs.
    pub inputs: BTreeMap<String, Text>,
    pub outputs: BTreeMap<String, Text>,
}

#[derive(Clone)]
pub struct Instances {
    /// As [`millrace_flow::el`] takes it.
    pub dataset: String,
    pub zone: String,
}

fn literal(tree: &Expr) -> Option<&str> {
    if let Expr::Literal(Value::String(text)) = tree { Some(text) } else { None }
}

impl Translator<'_> {
    pub(super) fn constant(&self, name: &str) -> Option<Code> {
        let in_template = self.scope.coordinator.as_ref().is_some_and(|it| it.is_in_uri_template);
        if in_template && TIME_FIELDS.contains(&name) {
            return Some(Code::text(quoted(&format!("${{{name}}}"))));
        }
        let power = SIZES.iter().position(|size| *size == name)?;
        Some(Code::value((1024_i64 << (10 * power)).to_string()))
    }

    pub(super) fn function(&mut self, name: &str, arguments: &[Expr]) -> Result<Code, String> {
        if let Some((_, count)) = PURE.iter().find(|it| it.0 == name) {
            if arguments.len() != *count {
                return Err(format!("`{name}` takes {count} argument(s)"));
            }
            let expression = call(name.trim_start_matches("coord:"), self.each(arguments)?);
            self.try_out(name, arguments)?;
            let may_be_null = matches!(name, "firstNotNull" | "replaceAll");
            return Ok(Code { expression, is_text: !may_be_null });
        }
        let found = match (name, arguments) {
            ("wf:user" | "coord:user", []) => Some(self.variable(USER)),
            ("wf:conf" | "coord:conf" | "bundle:conf", [key]) => Some(self.setting(key)?),
            ("timestamp", []) => {
                Some(self.varying(call("time", ["job.started".into(), IN_UTC.into()])))
            }
            _ if self.scope.coordinator.is_some() => self.of_coordinator(name, arguments)?,
            _ => self.of_workflow(name, arguments)?,
        };
        found.ok_or_else(|| {
            let hint =
                suggestion(name, PURE.map(|it| it.0).into_iter().chain(LOOKS.map(|it| it.0)));
            let (name, count) = (excerpt(name), arguments.len());
            format!("the function `{name}` of {count} argument(s) is not supported here{hint}")
        })
    }

    /// A pattern or a unit that is written out is refused now, and not by every run.
    fn try_out(&self, name: &str, arguments: &[Expr]) -> Result<(), String> {
        let samples = match (name, arguments) {
            ("coord:formatTime", [_, pattern]) => literal(pattern).map(|it| vec![quoted(it)]),
            ("coord:dateOffset", [_, _, unit]) => {
                literal(unit).map(|it| vec!["0".into(), quoted(it)])
            }
            ("replaceAll", [_, pattern, _]) => {
                literal(pattern).map(|it| vec![quoted(it), quoted("")])
            }
            _ => None,
        };
        let Some(samples) = samples else { return Ok(()) };
        let trial =
            call(name.trim_start_matches("coord:"), [IN_UTC.into()].into_iter().chain(samples));
        self.scope.evaluate(&format!("{{{{ {trial} }}}}"), &Default::default()).map(drop)
    }

    fn varying(&mut self, expression: String) -> Code {
        self.uses.varies = true;
        Code::text(expression)
    }

    /// Null if it is not set.
    fn setting(&mut self, key: &Expr) -> Result<Code, String> {
        Ok(Code::value(match literal(key) {
            Some(name) => self.property(name, member("params", name) + " | default(none)"),
            None => {
                let found = call("[]", [self.all_properties(), self.code(key)?.expression]);
                call("expand", [found, self.all_properties()])
            }
        }))
    }

    fn of_workflow(&mut self, name: &str, arguments: &[Expr]) -> Result<Option<Code>, String> {
        let Some(workflow) = &self.scope.workflow else { return Ok(None) };
        if let (Some((_, output)), [path]) = (LOOKS.iter().find(|it| it.0 == name), arguments) {
            return self.look(output, path).map(Some);
        }
        Ok(Some(match (name, arguments) {
            ("wf:id", []) => self.varying("(run.id ~ '-millrace-W')".into()),
            ("wf:appPath", []) => Code::text(quoted(&workflow.app_path)),
            ("wf:name", []) => {
                self.uses.add(&workflow.name.uses, self.is_sure);
                Code::text(workflow.name.expression())
            }
            ("wf:lastErrorNode", []) => {
                let failures = self.of_earlier("failure", None);
                self.uses.varies = true;
                Code::value(call("lastErrorNode", [failures]))
            }
            ("wf:errorMessage" | "wf:errorCode", [node]) => {
                let failures = self.of_earlier("failure", literal(node));
                let node = self.code(node)?.expression;
                self.uses.varies = true;
                Code::value(call(&name["wf:".len()..], [failures, node]))
            }
            ("wf:actionData", [node]) => Code::value(self.outputs_of(node)?),
            ("wf:actionExternalId", [node]) => {
                Code::text(call("externalId", [self.outputs_of(node)?]))
            }
            _ => return Ok(None),
        }))
    }

    /// A map from the earlier actions, or `only` one, to one of their attributes.
    fn of_earlier(&self, attribute: &str, only: Option<&str>) -> String {
        let earlier = self.scope.workflow.iter().flat_map(|it| &it.earlier);
        let chosen = earlier.filter(|name| only.is_none_or(|only| only == *name));
        map(chosen.map(|name| (name, format!("{}.{attribute}", member("jobs", name)))))
    }

    fn outputs_of(&mut self, node: &Expr) -> Result<String, String> {
        self.uses.varies = true;
        let Some(name) = literal(node) else {
            return Ok(call("[]", [self.of_earlier("outputs", None), self.code(node)?.expression]));
        };
        let earlier = || self.scope.workflow.iter().flat_map(|it| &it.earlier).map(String::as_str);
        if !earlier().any(|it| it == name) {
            let (name, hint) = (excerpt(name), suggestion(name, earlier()));
            return Err(format!("no action `{name}` comes before this node{hint}"));
        }
        Ok(member("jobs", name) + ".outputs")
    }

    /// Files are out of the server's reach, so a job of its own looks first.
    fn look(&mut self, output: &str, path: &Expr) -> Result<Code, String> {
        let path = Text::of_code(self.code(path)?.into_text(), self.uses.clone());
        self.uses.varies = true;
        let workflow = self.scope.workflow.get_or_insert_default();
        workflow.looks.push(path);
        let (job, number) = (member("jobs", &workflow.looker), workflow.looks.len());
        Ok(Code::value(format!("{job}.outputs.{output}_{number} | from_json")))
    }

    fn of_coordinator(&mut self, name: &str, arguments: &[Expr]) -> Result<Option<Code>, String> {
        let (Some(own), Some(name)) = (&self.scope.coordinator, name.strip_prefix("coord:")) else {
            return Ok(None);
        };
        let time = |of: &str| call("time", [of.into(), quoted(&own.start.to_string())]);
        let (nominal, actual, own_zone) = (time("ts"), time("run.started"), quoted(&own.zone));
        let zone = own.instances.as_ref().map_or(own_zone.clone(), |it| quoted(&it.zone));
        let dataset = own.instances.as_ref().map(|it| it.dataset.clone());
        let mut event = |events: &BTreeMap<String, Text>, name: &Expr| {
            let name = literal(name).ok_or("an event's name must be written out")?;
            let uris = events.get(name).ok_or_else(|| {
                let hint = suggestion(name, events.keys().map(String::as_str));
                format!("there is no such event as `{}`{hint}", excerpt(name))
            })?;
            self.uses.add(&uris.uses, self.is_sure);
            Ok::<_, String>(uris.expression())
        };
        let part = |uris: String, part: &str| vec![uris + " | join(',')", quoted(part)];
        let (function, before, given, after) = match (name, arguments, dataset) {
            ("name", [], _) => return Ok(Some(Code::text(quoted(&own.name)))),
            ("nominalTime", [], _) => return Ok(Some(self.varying(nominal))),
            ("actualTime", [], _) => return Ok(Some(self.varying(actual))),
            ("actionId", [], _) => {
                return Ok(Some(self.varying("(run.id ~ '-millrace-W')".into())));
            }
            ("dataIn" | "dataOut", [which], _) => {
                let uris = event(if name == "dataIn" { &own.inputs } else { &own.outputs }, which)?;
                return Ok(Some(self.varying(uris + " | join(',')")));
            }
            ("databaseOut" | "tableOut" | "dataOutPartitions", [which], _) => {
                let uris = event(&own.outputs, which)?;
                ("hcat", part(uris, name.trim_end_matches("Out")), &[][..], vec![])
            }
            ("dataOutPartitionValue", [which, _], _) => {
                ("hcat", part(event(&own.outputs, which)?, "value"), &arguments[1..], vec![])
            }
            ("current", [_], Some(dataset)) => ("current", vec![nominal], arguments, vec![dataset]),
            ("offset", [_, _], Some(_)) => ("dateOffset", vec![nominal], arguments, vec![zone]),
            ("absolute", [_], Some(_)) => ("text", vec![], arguments, vec![]),
            ("tzOffset", [], _) => (name, vec![nominal, zone, own_zone], arguments, vec![]),
            ("hoursInDay" | "daysInMonth", [_], _) => (name, vec![nominal], arguments, vec![zone]),
            _ => return Ok(None),
        };
        self.uses.varies = true;
        Ok(Some(Code::value(call(function, [before, self.each(given)?, after].concat()))))
    }
}
