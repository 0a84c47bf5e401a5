//! Sensors, as waits that hold no slot.

use jiff::civil::Time;
use millrace_flow::time;

use super::{Builder, Outcome};
use crate::airflow::policy::duration;
use crate::airflow::timing::moved;
use crate::import::text::quoted;

/// Seconds. Airflow looks once, however short the timeout.
const FIRST_LOOK: f64 = 5.0;

impl Builder<'_> {
    pub(super) fn sensor(&mut self, class: &str) -> Outcome<&'static str> {
        let poll = self.seconds("poke_interval")?.map(|it| duration(it.max(1.0)));
        self.native.job.timeout = self.seconds("timeout")?.map(|it| duration(it.max(FIRST_LOOK)));
        self.native.job.skip_on_timeout = self.flag("soft_fail");
        self.ignore(&["exponential_backoff", "max_wait", "poll_interval"]);
        let kind = match class {
            "FileSensor" => self.file()?,
            "HttpSensor" => {
                self.request("request_params")?;
                self.changed("any failing status means \"not yet\", and not only 404");
                "wait_http"
            }
            "SqlSensor" => {
                self.connect("conn_id", "")?;
                let sql = self.required("sql", true)?;
                self.changed("it goes by the last row of its query, and not the first");
                self.set("sql", sql);
                "wait_sql"
            }
            "ExternalTaskSensor" => return self.external(),
            _ => return self.time(class),
        };
        self.set("poll", poll.map(|it| time::show_duration(it).replace(' ', "")));
        Ok(kind)
    }

    fn file(&mut self) -> Outcome<&'static str> {
        let is_default = self.fixed("fs_conn_id")?.is_none_or(|it| it == "fs_default");
        let path = self.required("filepath", true)?;
        let is_absolute = path.starts_with('/') || path.starts_with("{{ run.workspace }}");
        if !is_absolute {
            let whose = if is_default { "`fs_default`" } else { "its connection" };
            return Err(format!("its path may be relative to that of {whose}"));
        }
        let name = path.rsplit(['/', '}']).next().unwrap_or_default();
        if !name.contains('.') && !name.starts_with('_') {
            self.changed("if its path is a folder, that counts even while it is empty");
        }
        self.set("path", path);
        Ok("wait_file")
    }

    fn time(&mut self, class: &str) -> Outcome<&'static str> {
        let dag = self.scene.dag;
        let until = match class {
            "DateTimeSensor" => self.required("target_time", false)?,
            "TimeDeltaSensor" => {
                let [_, end] = dag.data_interval();
                let delta = self.seconds("delta")?.unwrap_or_default();
                format!("{{{{ {} }}}}", moved(&end, delta.ceil().clamp(-1e10, 1e10) as i64))
            }
            "TimeSensor" => {
                let target = self.fixed("target_time")?.and_then(|it| it.parse::<Time>().ok());
                let target = target.ok_or("its `target_time` is not a time of day")?;
                time::zone(&dag.timezone)?;
                // That time on the day when the job starts, whatever the run's date.
                let (zone, cron) = (quoted(&dag.timezone), target.strftime("%-S %-M %-H * * ?"));
                let midnight = format!("job.started | tick(0, '0 0 * * *', {zone})");
                format!("{{{{ {midnight} | add('-1s') | tick(1, '{cron}', {zone}) }}}}")
            }
            _ => return Err(format!("it is a `{class}`")),
        };
        self.set("until", until);
        Ok("wait_time")
    }
}
