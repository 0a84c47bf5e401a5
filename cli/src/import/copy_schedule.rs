//! A flow's schedule on an Azkaban server, as a paused one here.

use jiff::Timestamp;
use jiff::civil::DateTime;
use millrace_azkaban_api::{SCHEDULE_NAME, copied};
use millrace_flow::time;
use millrace_formats::import::Level;
use millrace_protocol::api::{Flow, NewSchedule, Schedule, ScheduleChange, ScheduleSource};
use serde_json::Value;

use super::copy::Copier;
use crate::failure::Outcome;

impl Copier<'_> {
    pub async fn schedule(
        &self,
        project_id: &str,
        flow: &Flow,
        say: &mut impl FnMut(Level, String),
    ) -> Outcome<()> {
        let query = [("projectId", project_id), ("flowId", &flow.name)];
        let shown =
            self.source.ajax("/schedule", "fetchSchedule", &query).await?["schedule"].take();
        let here = self.team.schedules(Some(&flow.project), Some(&flow.name)).await?;
        let copy =
            here.iter().find(|it| it.name == SCHEDULE_NAME && it.source == ScheduleSource::Api);
        let in_file = here.iter().find(|it| it.source == ScheduleSource::File);
        if let Some(schedule) = in_file {
            say(Level::Note, format!("its file's trigger is {}", standing(schedule)));
        }
        if !shown.is_object() || in_file.is_some_and(|it| shown["cronExpression"] == it.cron) {
            if let Some(schedule) = copy {
                say(
                    Level::Changed,
                    format!("Azkaban no longer has the source of {}", standing(schedule)),
                );
            }
            return Ok(());
        }
        let id = shown["scheduleId"].to_string();
        let sla = self
            .source
            .ajax("/schedule", "slaInfo", &[("scheduleId", id.trim_matches('"'))])
            .await?;
        let zone = self.timezone.unwrap_or(&flow.timezone);
        let settings = match copied::schedule(&shown, &sla, flow) {
            Ok(settings) => ScheduleChange { timezone: Some(zone.to_owned()), ..settings },
            Err(cause) => {
                say(Level::Unsupported, format!("its schedule is not copied: {cause}"));
                return Ok(());
            }
        };
        if self.is_in_zone(&shown, flow, zone) == Some(false) {
            say(
                Level::Changed,
                format!(
                    "its schedule is in {zone}, and Azkaban's clock is in another zone; repeat with \
                 --timezone and --update"
                ),
            );
        }
        let pool = settings
            .params
            .as_ref()
            .and_then(|params| params.get(flow.pool_param.as_ref()?)?.as_str());
        match pool {
            Some(pool) => say(
                Level::Note,
                format!("its schedule needs a pool, or an alias of one, named `{pool}`"),
            ),
            None if flow.default_pool.is_none() => {
                say(
                    Level::Note,
                    "its schedule names no pool; set one with `millrace team default-pool`".into(),
                );
            }
            None => {}
        }
        let stored = match copy {
            None => {
                let settings = ScheduleChange {
                    name: Some(SCHEDULE_NAME.into()),
                    paused: Some(true),
                    ..settings
                };
                let (project, flow) = (flow.project.clone(), flow.name.clone());
                self.team.create_schedule(&NewSchedule { project, flow, settings }).await
            }
            Some(schedule) if is_same(schedule, &settings) => Ok(schedule.clone()),
            Some(schedule) if self.update => {
                self.team.change_schedule(schedule.id, &settings).await
            }
            Some(schedule) => {
                say(
                    Level::Changed,
                    "its schedule here differs from Azkaban's; pass --update to replace it".into(),
                );
                Ok(schedule.clone())
            }
        };
        match stored {
            Ok(schedule) => say(Level::Note, format!("its schedule is {}", standing(&schedule))),
            Err(error) if matches!(error.status(), Some(400 | 422)) => {
                say(Level::Unsupported, format!("its schedule is not copied: {error}"));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Azkaban gives a schedule's first time both as an instant and by its own clock.
    fn is_in_zone(&self, shown: &Value, flow: &Flow, zone: &str) -> Option<bool> {
        let is_ours =
            |it: &&Value| it["projectname"] == flow.project && it["flowname"] == flow.name;
        let instant =
            Timestamp::from_millisecond(self.schedules.iter().find(is_ours)?["time"].as_i64()?)
                .ok()?;
        let local: DateTime = shown["firstSchedTime"].as_str()?.parse().ok()?;
        let apart = time::zone(zone).ok()?.to_datetime(instant).duration_since(local);
        Some(apart.as_mins().abs() < 15)
    }
}

fn standing(Schedule { id, in_words, paused, .. }: &Schedule) -> String {
    format!("schedule {id}, which is {}: {in_words}", if *paused { "paused" } else { "live" })
}

fn is_same(schedule: &Schedule, wanted: &ScheduleChange) -> bool {
    let start = wanted.start.as_ref().or(wanted.at.as_ref());
    let start =
        start.and_then(|it| time::parse_instant(it, &time::zone(&schedule.timezone).ok()?).ok());
    schedule.cron == wanted.cron.as_deref().unwrap_or_default()
        && (&schedule.every, schedule.start) == (&wanted.every, start)
        && Some(&schedule.timezone) == wanted.timezone.as_ref()
        && Some(schedule.catchup) == wanted.catchup
        && Some(&schedule.params) == wanted.params.as_ref()
        && Some(&schedule.options) == wanted.options.as_ref()
}
