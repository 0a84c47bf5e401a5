//! Bash, Spark and Hive.

use std::collections::BTreeMap;

use millrace_flow::Object;
use millrace_flow::model::ExitMeaning;
use serde_json::Value;

use super::{Builder, Gives, Outcome};
use crate::airflow::jinja;
use crate::import::text::literal;
use crate::native::is_variable_name;

/// Airflow's bash goes on after a failing line.
const LENIENT: &str = "set +e +o pipefail\n";
/// Airflow starts a command in an empty folder of its own.
const OWN_FOLDER: &str = "cd \"$(mktemp -d \"$PWD/.task.XXXXXX\")\" || exit\n";
/// A task's XCom is the last line that it printed.
const KEEPING_LAST_LINE: &str = r#"exec 3>&1
last=$(bash -c "$AIRFLOW_COMMAND" 2>&1 3>&- | tee >(cat >&3) | tail -n 1)
last=${last%"${last##*[![:space:]]}"}
"#;
/// An output has 64 KiB, and a character may take six bytes of JSON.
const AS_OUTPUT: &str = r#"if [ "${#last}" -le 10000 ]; then
  printf 'return_value=%s\n' "$last" >> "$MILLRACE_OUTPUT"
  exit
fi
"#;
const AS_FILE: &str = r#"mkdir -p "$MILLRACE_WORKSPACE/.millrace-xcom"
file=$(mktemp "$MILLRACE_WORKSPACE/.millrace-xcom/XXXXXXXX")
printf %s "$last" > "$file"
echo "return_file=${file##*/}" >> "$MILLRACE_OUTPUT"
"#;

const SPARK_TEXTS: [(&str, &str); 17] = [
    ("java_class", "class"),
    ("name", "name"),
    ("deploy_mode", "deploy_mode"),
    ("yarn_queue", "queue"),
    ("jars", "jars"),
    ("files", "files"),
    ("py_files", "py_files"),
    ("archives", "archives"),
    ("packages", "packages"),
    ("repositories", "repositories"),
    ("driver_memory", "driver_memory"),
    ("executor_memory", "executor_memory"),
    ("executor_cores", "executor_cores"),
    ("num_executors", "num_executors"),
    ("principal", "principal"),
    ("keytab", "keytab"),
    ("proxy_user", "proxy_user"),
];

impl Builder<'_> {
    pub(super) fn bash(&mut self) -> Outcome<&'static str> {
        let script = self.required("bash_command", true)?;
        let cwd = self.text("cwd", false)?;
        let mut env = self.context_variables();
        let own = self.environment("env")?;
        if !self.flag("append_env") && !own.is_empty() {
            let message = "its `env` is added to the few variables that an agent passes on";
            self.native.findings.push((crate::import::Level::Note, message.into()));
        }
        env.extend(own);
        let codes = self.take("skip_on_exit_code").unwrap_or(Value::Array(Vec::new()));
        let codes: Vec<u8> = serde_json::from_value(codes)
            .ok()
            .filter(|it: &Vec<u8>| !it.contains(&0))
            .ok_or("its `skip_on_exit_code` is not a list of failing statuses")?;
        let enter = if cwd.is_some() { "" } else { OWN_FOLDER };
        self.set("cwd", cwd);
        let job = &mut self.native.job;
        job.env = env;
        job.exit_codes = codes.into_iter().map(|code| (code.into(), ExitMeaning::Skip)).collect();

        let mut giving = job.clone();
        // A variable has no marks, so all of it is code.
        giving.env.insert("AIRFLOW_COMMAND".into(), script.replace(" | raw }}", " }}"));
        let (gives, as_output) =
            if self.jinja.reads_secrets { (Gives::File, "") } else { (Gives::Line, AS_OUTPUT) };
        let keeping = format!("{enter}{KEEPING_LAST_LINE}{as_output}{AS_FILE}");
        giving.with.insert("run".into(), literal(&keeping).into());
        job.with.insert("run".into(), format!("{LENIENT}{enter}{script}\n").into());
        (self.native.result, self.native.giving_result) = (Some(gives), Some(giving));
        Ok("command")
    }

    fn context_variables(&self) -> BTreeMap<String, String> {
        let scene = self.scene;
        let date = if scene.shared.export.is_2() { "EXECUTION_DATE" } else { "LOGICAL_DATE" };
        let expressions = [
            ("DAG_ID", "run.flow".to_owned()),
            ("TASK_ID", "job.name".to_owned()),
            (date, jinja::iso("ts")),
            ("TRY_NUMBER", "job.attempt".to_owned()),
            ("DAG_RUN_ID", jinja::run_id(scene)),
        ];
        expressions
            .map(|(name, it)| (format!("AIRFLOW_CTX_{name}"), format!("{{{{ {it} }}}}")))
            .into()
    }

    fn environment(&mut self, name: &str) -> Outcome<BTreeMap<String, String>> {
        let variable = |(key, value): (String, Value)| match value {
            Value::String(text) if is_variable_name(&key) && !key.starts_with("MILLRACE_") => {
                Ok((key, text))
            }
            _ => Err(format!("a job cannot have the variable `{key}`")),
        };
        self.map(name)?.into_iter().map(variable).collect()
    }

    pub(super) fn spark(&mut self) -> Outcome<&'static str> {
        self.connect("conn_id", "spark_default")?;
        self.ignore(&["status_poll_interval"]);
        if self.fixed("spark_binary")?.is_some_and(|program| program != "spark-submit") {
            return Err("it has its own `spark_binary`".into());
        }
        let app = self.required("application", false)?;
        self.set("app", app);
        let others = ["driver_class_path", "properties_file"].map(|name| (name, name));
        for (name, key) in SPARK_TEXTS.into_iter().chain(others) {
            let text = self.text(name, false)?.filter(|text| !text.is_empty());
            self.set(key, text);
        }
        let args = self.list("application_args")?;
        self.set("args", args);
        let mut conf = self.map("conf")?;
        if let Some(key) = conf.keys().find(|key| !key.starts_with("spark.") || key.contains('=')) {
            return Err(format!("`{key}` in its `conf` is not a property of Spark's"));
        }
        for (name, key) in
            [("total_executor_cores", "cores.max"), ("exclude_packages", "jars.excludes")]
        {
            conf.extend(self.text(name, false)?.map(|text| (format!("spark.{key}"), text.into())));
        }
        // Only the connection knows whether the driver runs here or on YARN.
        let env = self.environment("env_vars")?;
        conf.extend(
            env.iter()
                .map(|(name, it)| (format!("spark.yarn.appMasterEnv.{name}"), it.as_str().into())),
        );
        self.native.job.env = env;
        self.set("conf", conf);
        let flags = Vec::from_iter(self.flag("verbose").then_some("verbose"));
        self.set("flags", flags);
        Ok("spark")
    }

    pub(super) fn hive(&mut self) -> Outcome<&'static str> {
        self.connect("hive_cli_conn_id", "hive_cli_default")?;
        // Both have already changed `hql`.
        self.ignore(&["script_begin_tag"]);
        let is_translated = self.flag("hiveconf_jinja_translate");
        let sql = self.required("hql", true)?;
        if sql.contains("airflow.ctx.") {
            return Err("its `hql` reads `airflow.ctx`".into());
        }
        let mut conf = self.map("hiveconfs")?;
        conf.retain(|_, _| !is_translated);
        let mut vars: Object = conf.clone();
        vars.retain(|name, _| sql.contains(&format!("${{{name}}}")));
        for (name, key) in [
            ("mapred_job_name", "mapred.job.name"),
            ("mapred_queue_priority", "mapreduce.job.priority"),
        ] {
            conf.extend(self.text(name, false)?.map(|text| (key.to_owned(), text.into())));
        }
        let (database, queue) = (self.text("schema", false)?, self.text("mapred_queue", false)?);
        self.set("sql", sql);
        self.set("vars", vars);
        self.set("conf", conf);
        self.set("database", database);
        self.set("queue", queue);
        Ok("hive")
    }
}
