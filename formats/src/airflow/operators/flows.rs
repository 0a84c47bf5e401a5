//! The operators that start or wait for other DAGs.

use millrace_flow::Object;
use millrace_flow::template::is_template;
use serde_json::{Value, json};

use super::{Builder, Outcome};
use crate::airflow::dag;
use crate::airflow::export::{Dag, Kind};
use crate::airflow::jinja::as_python_prints;
use crate::airflow::timing::{PARENT_KIND, moved};
use crate::import::text::literal;

/// The parameter from which the runner takes the values of `conf` that are not text.
const TYPED_CONF: &str = "airflow_conf";

impl<'a> Builder<'a> {
    fn other_dag(&mut self, name: &str) -> Outcome<&'a Dag> {
        let id = self.fixed(name)?.unwrap_or_default();
        let other = self.scene.shared.dags.get(&*id).copied();
        let other =
            other.ok_or_else(|| format!("the DAG `{id}` is not in this folder, or is left out"))?;
        self.set("flow", id);
        Ok(other)
    }

    /// Takes a list of states that says no more than Airflow's default.
    fn only_states(&mut self, name: &str, usual: Value) -> Outcome {
        match self.take(name) {
            Some(states) if states != usual => Err(format!("its `{name}` is {states}")),
            _ => Ok(()),
        }
    }

    pub(super) fn marker(&mut self) -> &'static str {
        self.args.clear();
        self.changed("a rerun of it reruns nothing in the other DAG; use `backfill --downstream`");
        "noop"
    }

    pub(super) fn trigger(&mut self) -> Outcome<&'static str> {
        let child = self.other_dag("trigger_dag_id")?;
        self.ignore(&["poke_interval", "note", "openlineage_inject_parent_info"]);
        let waits = self.flag("wait_for_completion");
        if !waits {
            self.ignore(&["allowed_states", "failed_states"]);
        }
        self.only_states("allowed_states", json!(["success"]))?;
        self.only_states("failed_states", json!(["failed"]))?;
        let date = self.text("logical_date", false)?.or(self.text("execution_date", false)?);
        let has_own_id = self.take("trigger_run_id").is_some();
        self.ignore(&["reset_dag_run"]);
        if date.is_some() || has_own_id {
            self.changed(
                "each attempt starts a new run, even if there is one with that date or id",
            );
        }
        let params = self.conf(child)?;
        self.set("date", date.unwrap_or("{{ job.started }}".into()));
        self.set("params", params);
        self.set("wait", (!waits).then_some(false));
        Ok("flow")
    }

    pub(super) fn subdag(&mut self) -> Outcome<&'static str> {
        let child = self.other_dag("subdag")?;
        self.ignore(&["poke_interval"]);
        self.native.job.timeout = self.seconds("timeout")?.map(crate::airflow::policy::duration);
        if self.scene.task.retries > 0 {
            self.changed("a retry runs all of its SubDag again, and not only what failed");
        }
        let mut params = self.conf(child)?;
        params
            .insert(PARENT_KIND.into(), format!("{{{{ {} }}}}", self.scene.dag.run_kind()).into());
        self.set("date", "{{ ts }}");
        self.set("params", params);
        Ok("flow")
    }

    /// A parameter that the child does not declare can only be text.
    fn conf(&mut self, child: &Dag) -> Outcome<Object> {
        let conf = match self.value("conf", false)? {
            Some(Value::Object(conf)) => conf,
            None => Object::new(),
            Some(_) => return Err("its `conf` is not a map".into()),
        };
        let (mut params, mut typed) = (Object::new(), Object::new());
        for (name, value) in conf {
            let is_declared =
                child.params.get(&name).is_some_and(|it| dag::param(&name, it).is_some());
            if value.is_string() || is_declared {
                params.insert(name, value);
            } else if is_template(&value.to_string()) {
                return Err(format!(
                    "`{name}` in its `conf` has a template inside a list or a map"
                ));
            } else {
                let shown = as_python_prints(&value).ok();
                params.extend(shown.map(|text| (name.clone(), text.into())));
                typed.insert(name, value);
            }
        }
        if !typed.is_empty() {
            params.insert(TYPED_CONF.into(), literal(&Value::from(typed).to_string()).into());
        }
        Ok(params)
    }

    pub(super) fn external(&mut self) -> Outcome<&'static str> {
        let other = self.other_dag("external_dag_id")?;
        self.ignore(&["check_existence"]);
        self.only_states("allowed_states", json!(["success"]))?;
        if self.take("failed_states").is_some_and(|states| states != json!([])) {
            self.changed(
                "it has `failed_states`, but waits for a failure to be rerun, until its timeout",
            );
        }
        let mut ids = self.list("external_task_ids")?;
        ids.extend(self.fixed("external_task_id")?.filter(|id| !ids.contains(id)));
        if let Some(group) = self.fixed("external_task_group_id")? {
            let members = other.tasks.iter().filter(|task| task.groups.contains(&group));
            ids.extend(members.map(|task| task.id.clone()));
            if ids.is_empty() {
                return Err(format!("`{}` has no task group `{group}`", other.id));
            }
        }
        self.scene.shared.spend(other.tasks.len() * ids.len());
        if let Some(id) = ids.iter().find(|id| other.tasks.iter().all(|task| task.id != **id)) {
            return Err(format!("`{}` has no task `{id}`", other.id));
        }
        if ids.len() > 1 {
            self.native.job.for_each = Some(ids.into());
            self.set("job", "{{ item }}");
        } else {
            self.set("job", ids.pop());
        }
        let delta = self.seconds("execution_delta")?.unwrap_or_default();
        self.dates_of(other, &moved("ts", -delta.clamp(-1e10, 1e10) as i64));
        Ok("wait_flow")
    }

    /// A window with no date due in it would be met at once, so it reaches back to the last one.
    fn dates_of(&mut self, other: &Dag, moment: &str) {
        let times = &other.timetable;
        let is_regular = matches!(times.kind, Kind::Interval | Kind::Trigger) && !other.is_subdag;
        let from = match (is_regular, &times.crons[..]) {
            (true, [_]) => {
                let interval = i64::from(times.interval);
                other.periods_from(&moved(moment, interval), 0).map(|it| moved(&it, -interval))
            }
            (true, []) => other.periods_from(moment, -1).map(|it| moved(&it, 1)),
            _ => None,
        };
        let day = format!("{moment} | date");
        if from.is_none() {
            self.changed(format!(
                "`{}` has no regular schedule, so it waits for the runs that are due on that day",
                other.id
            ));
        }
        let to = if from.is_some() { moment } else { &day };
        self.set("from", format!("{{{{ {} }}}}", from.as_ref().unwrap_or(&day)));
        self.set("to", format!("{{{{ {to} }}}}"));
    }
}
