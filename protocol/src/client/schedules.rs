//! Schedules that come from no file.

use reqwest::Method;

use super::{Result, TeamClient};
use crate::api::{NewSchedule, Schedule, ScheduleChange};

impl TeamClient {
    pub async fn schedule(&self, id: i64) -> Result<Schedule> {
        self.get(&["schedules", &id.to_string()]).json().await
    }

    pub async fn create_schedule(&self, schedule: &NewSchedule) -> Result<Schedule> {
        self.call(Method::POST, &["schedules"]).body(schedule).json().await
    }

    pub async fn change_schedule(&self, id: i64, change: &ScheduleChange) -> Result<Schedule> {
        let call = self.call(Method::PATCH, &["schedules", &id.to_string()]);
        call.body(change).repeatable().json().await
    }

    /// Also runs the ticks that passed while it was paused.
    pub async fn resume_catching_up(&self, id: i64) -> Result<Schedule> {
        let call = self.call(Method::POST, &["schedules", &id.to_string(), "resume"]);
        call.query("catch_up", Some(true)).repeatable().json().await
    }

    /// Also cancels its live runs.
    pub async fn stop_schedule(&self, id: i64) -> Result<Schedule> {
        self.call(Method::POST, &["schedules", &id.to_string(), "stop"]).repeatable().json().await
    }

    pub async fn delete_schedule(&self, id: i64) -> Result<()> {
        self.call(Method::DELETE, &["schedules", &id.to_string()]).done().await
    }
}
