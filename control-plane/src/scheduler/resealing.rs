//! Re-encrypting settings with a new key.

use super::Scheduler;
use crate::records::{Setting, SettingRecord};

impl Scheduler {
    /// Leaves alone a setting that has been changed or deleted since `record` was read.
    pub fn reseal_setting(&mut self, mut record: SettingRecord) {
        let (team, name) = (&self.teams[&record.team], &record.name);
        let is_as_read = match &record.value {
            Setting::Secret(sealed) => team.secrets.get(name) == Some(sealed),
            Setting::Connection(read) => {
                team.connections.get(name).is_some_and(|it| it.credentials == read.credentials)
            }
            _ => false,
        };
        if is_as_read && self.options.keys.reseal(&mut record) {
            self.batch().put_setting(&record);
            self.keep_setting(record);
        }
    }
}
