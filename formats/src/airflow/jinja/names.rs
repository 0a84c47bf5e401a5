//! The names in Airflow's template context.

use millrace_flow::names;
use millrace_flow::params::ParamType;
use serde_json::Value;

use super::{Arguments, Known, Translated, Translator, dates, no_counterpart};
use crate::airflow::dag::Scene;
use crate::airflow::export::FOLDER;
use crate::airflow::operators::Gives;
use crate::airflow::rules::outputs_of;
use crate::airflow::runner::{WITHHELD, listing};
use crate::airflow::timing::moved;
use crate::import::text::{member, quoted};

const RETURN: &str = "return_value";

/// Airflow 3 names a scheduled run by when it begins, and Airflow 2 by its date.
pub fn run_id(Scene { dag, shared, .. }: Scene<'_>) -> String {
    let kind = dag.run_kind();
    let [_, end] = dag.data_interval();
    let moment = match shared.export.is_2() || end == "ts" {
        true => "ts".into(),
        false => format!("({end} if {kind} in ['schedule', 'backfill'] else ts)"),
    };
    let kinds = "{'schedule': 'scheduled', 'backfill': 'backfill' }";
    format!("({kinds}[{kind}] | default('manual') ~ '__' ~ {})", dates::iso(&moment))
}

impl Translator<'_> {
    pub(super) fn name(&mut self, path: Vec<String>) -> Translated {
        let Scene { dag, task, .. } = self.scene;
        let words = Vec::from_iter(path.iter().map(String::as_str));
        let constant = |text: &str| Known::Constant(text.into());
        Ok(match words[..] {
            [name] if dag.macros.contains(name) => {
                return Err(format!("`{name}` is its DAG's own macro"));
            }
            ["dag" | "dag_run" | "ti" | "task_instance" | "task", "dag_id"] => constant(&dag.id),
            ["ti" | "task_instance" | "task", "task_id"] => constant(&task.id),
            ["ti" | "task_instance", "try_number"] => Known::Plain("job.attempt | string".into()),
            ["run_id"] | ["dag_run" | "ti" | "task_instance", "run_id"] => {
                Known::Plain(run_id(self.scene))
            }
            ["task_instance_key_str"] => {
                let start = format!("{}__{}__", dag.id, task.id);
                let text = format!("({} ~ ts | date('%Y%m%d'))", quoted(&start));
                if super::is_plain(&start) { Known::Plain(text) } else { Known::Text(text) }
            }
            ["params", name] => return self.param(name),
            ["dag_run", "conf", name] => return self.given(name, None),
            ["var", "value", name] => return self.variable(name, None),
            [name] => self.date(name).unwrap_or_else(|| Known::Path(path.clone())),
            ["dag_run", name @ ("logical_date" | "data_interval_start" | "data_interval_end")] => {
                // These are plain datetimes, which print with a space.
                let date = self.date(name).filter(|_| self.scene.shared.export.separator == ' ');
                date.ok_or_else(no_counterpart)?
            }
            _ => Known::Path(path.clone()),
        })
    }

    fn date(&self, name: &str) -> Option<Known> {
        let Scene { dag, shared, .. } = self.scene;
        let [start, end] = dag.data_interval();
        let (side, form) = name.split_once('_').unwrap_or_default();
        let other = match side {
            _ if !shared.export.is_2() => None,
            "next" => dag.neighbour(1),
            "prev" => dag.neighbour(-1),
            "yesterday" => Some(moved("ts", -86_400)),
            "tomorrow" => Some(moved("ts", 86_400)),
            _ => None,
        };
        match (name, other) {
            ("logical_date", _) => Some(Known::Moment("ts".into())),
            ("execution_date", _) if shared.export.is_2() => Some(Known::Moment("ts".into())),
            ("data_interval_start", _) => Some(Known::Moment(start)),
            ("data_interval_end", _) => Some(Known::Moment(end)),
            ("next_execution_date" | "prev_execution_date", other) => other.map(Known::Moment),
            (_, Some(other)) if form.starts_with("ds") => dates::spelt(&other, form),
            _ => dates::spelt("ts", name),
        }
    }

    pub(super) fn call(
        &mut self,
        owner: &[String],
        name: &str,
        given: &Arguments<'_>,
    ) -> Translated {
        let owner = Vec::from_iter(owner.iter().map(String::as_str));
        match (&owner[..], name) {
            (["macros"], _) => dates::call(name, given),
            (["ti" | "task_instance"], "xcom_pull") => self.xcom(given),
            (["dag_run", "conf"] | ["var", "value"], "get") => {
                let [key, default] = given.by(["key", "default"])?;
                let key = key.and_then(Known::text).ok_or_else(no_counterpart)?;
                match (owner[0], default.cloned()) {
                    ("var", None) => Err(no_counterpart()),
                    ("var", default) => self.variable(key, default),
                    (_, default) => self.given(key, default.or(Some(Known::Constant(Value::Null)))),
                }
            }
            _ => Err(format!("`{}.{name}` has no native counterpart", owner.join("."))),
        }
    }

    fn or_else(&self, value: String, default: Option<Known>) -> Result<String, String> {
        match default {
            Some(Known::Constant(Value::String(text))) if text.contains(FOLDER) => {
                Err(no_counterpart())
            }
            Some(Known::Secret(_)) => Err(no_counterpart()),
            Some(default) => Ok(format!("{value} | default({})", self.printed(default)?)),
            None => Ok(value),
        }
    }

    fn param(&self, name: &str) -> Translated {
        let Scene { dag, task, flow, .. } = self.scene;
        let value = member("params", name);
        let only_in_python = || Err(format!("only Airflow can check or print `params.{name}`"));
        match (task.params.get(name), dag.params.get(name), flow.params.get(name)) {
            (Some(own), None, _) if !own.opaque && !own.has_rules && own.choices.is_none() => {
                self.or_else(value, own.default.clone().map(Known::Constant)).map(Known::Text)
            }
            (None, None, _) if !["get", "items", "keys", "values"].contains(&name) => {
                Ok(Known::Text(value))
            }
            (None, Some(source), Some(param)) if !source.has_rules => Ok(match param.kind {
                ParamType::Boolean => Known::Plain(format!("('True' if {value} else 'False')")),
                ParamType::Integer => Known::Text(format!("{value} | string")),
                _ => Known::Text(value),
            }),
            _ => only_in_python(),
        }
    }

    /// A value of `conf`. The runner tells whether a declared parameter was given.
    fn given(&self, name: &str, default: Option<Known>) -> Translated {
        if self.scene.dag.params.contains_key(name) {
            return Err(format!("`{name}` is both a parameter and read from `conf`"));
        }
        self.or_else(member("params", name), default).map(Known::Text)
    }

    fn variable(&mut self, name: &str, default: Option<Known>) -> Translated {
        names::check("variable", name)?;
        if self.scene.dag.secret_variables.contains(name) {
            self.reads_secrets = true;
            return self.or_else(member("secrets", name), default).map(Known::Secret);
        }
        self.or_else(member("vars", name), default).map(Known::Text)
    }

    fn xcom(&mut self, given: &Arguments<'_>) -> Translated {
        let Scene { dag, task, family, shared, .. } = self.scene;
        let [id, dag_id, key] = given.by(["task_ids", "dag_id", "key"])?;
        let key = key.map_or(Some(RETURN), Known::text).ok_or_else(no_counterpart)?;
        let id = id.and_then(Known::text).ok_or_else(no_counterpart)?;
        let sender = family.ancestors(task, shared).into_iter().find(|it| it.id == id);
        let is_here = dag_id.is_none_or(|it| it.text() == Some(&dag.id));
        if sender.is_none_or(|it| it.mapped.is_some()) || !is_here {
            return Err(format!("`{id}` is mapped, or does not come before it"));
        }
        let (state, outputs) = (member("jobs", id), outputs_of(id));
        let once_done = |value| format!("({value} if {state}.state == 'succeeded' else 'None')");
        let is_output = key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        // A value that is no whole output fails the job, and is not taken for `None`.
        let value = match self.earlier.get(id).map(|it| it.as_ref().map(|native| native.result)) {
            Some(Ok(Some(Gives::Line))) if key == RETURN => once_done(member(&outputs, RETURN)),
            Some(Ok(Some(Gives::Body))) if key == RETURN => once_done(format!(
                "({outputs}.whole_body if {outputs}.truncated else {outputs}.body)"
            )),
            // Python is there anyway, and gives a command any value.
            Some(Err(_)) if task.class == "BashOperator" => {
                return Err(format!("Python runs `{id}`"));
            }
            Some(Err(_)) if is_output => {
                let (value, (key, withheld)) = (member(&outputs, key), listing(id, WITHHELD, key));
                format!("({value} if {key} in {withheld} else {value} | default('None'))")
            }
            _ => return Err(no_counterpart()),
        };
        self.pulls.insert(id.to_owned());
        Ok(Known::Text(value))
    }
}
