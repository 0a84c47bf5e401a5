//! `useExecutor`, which chose an executor in Azkaban and names a pool here.

use std::collections::BTreeMap;

use millrace_flow::names;

use super::properties_file;
use super::source::{NamedFlow, Setting, Settings};
use crate::files::{folders_from, split_path};
use crate::{Bundle, Report};

pub const KEY: &str = "useExecutor";
pub const FILE: &str = "useExecutor.properties";

pub struct Pools {
    by_folder: BTreeMap<String, Setting>,
    all_agree: bool,
}

impl Pools {
    pub fn read(bundle: &mut Bundle, report: &mut Report) -> Self {
        let files: Vec<String> =
            bundle.files().filter(|path| split_path(path).1 == FILE).map(str::to_owned).collect();
        let mut by_folder = BTreeMap::new();
        for file in files {
            match properties_file::read(bundle, &file, report).get(KEY).and_then(named) {
                Some(setting) => drop(by_folder.insert(split_path(&file).0.to_owned(), setting)),
                None => report.warning(
                    &file,
                    1,
                    format!("this file names no pool; add the line `{KEY}=POOL`"),
                ),
            }
        }
        let mut pools = by_folder.values().map(|setting| &setting.value);
        let all_agree = pools.next().is_none_or(|first| pools.all(|other| other == first));
        Self { by_folder, all_agree }
    }

    pub fn choose(&self, flow: &NamedFlow, report: &mut Report) -> Option<String> {
        let setting =
            flow.pool.as_ref().and_then(named).or_else(|| self.nearest(flow, report).cloned())?;
        names::check("pool", &setting.value)
            .map_err(|problem| setting.place.error(report, problem))
            .ok()?;
        Some(setting.value)
    }

    fn nearest(&self, flow: &NamedFlow, report: &mut Report) -> Option<&Setting> {
        let mut folders = folders_from(split_path(&flow.place.file).0);
        if let Some(setting) = folders.find_map(|folder| self.by_folder.get(folder)) {
            return Some(setting);
        }
        let elsewhere = self.by_folder.values().next()?;
        if self.all_agree {
            let message = "this pool also serves the flows outside this folder, which name none";
            elsewhere.place.warning(report, message);
            return Some(elsewhere);
        }
        let message = format!(
            "flow `{}` has no pool: other folders name several; add a {FILE} here",
            flow.name
        );
        flow.place.warning(report, message);
        None
    }
}

fn named(setting: &Setting) -> Option<Setting> {
    Some(setting.trimmed()).filter(|setting| !setting.value.is_empty())
}

/// For places where the key is only a property.
pub fn warn_if_set(settings: &Settings, report: &mut Report) {
    if let Some(setting) = settings.get(KEY) {
        setting.place.warning(report, format!("`{KEY}` chooses no pool here; put it in {FILE}"));
    }
}
