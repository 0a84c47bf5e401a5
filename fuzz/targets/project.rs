//! A project of a few files, read as `millrace check` and `millrace import` read it.

use std::collections::BTreeMap;

use millrace_flow::graph::Graph;
use millrace_flow::job_type::Manifest;
use millrace_flow::{Flow, template};
use millrace_formats::import::{Source, write};
use millrace_formats::{Bundle, JobTypes, yaml};

struct NoTypes;

impl JobTypes for NoTypes {
    fn find(&self, _: &str) -> Result<&Manifest, String> {
        Err("no job type is known".into())
    }

    fn is_complete(&self) -> bool {
        false
    }

    fn interpreter(&self) -> &[u8] {
        &[]
    }
}

fn with_bundle<T>(files: &[(&str, &str)], read: impl FnOnce(&mut Bundle) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    read(&mut Bundle::from_dir(folder.path()).unwrap())
}

/// `None` if it has errors. The scheduler must be able to take each flow of one that has none.
pub fn load(files: &[(&str, &str)]) -> Option<Vec<Flow>> {
    let project = with_bundle(files, |bundle| millrace_formats::load(bundle, &NoTypes));
    let flows = (!project.has_errors()).then_some(project.flows)?;
    flows.iter().for_each(|flow| drop(Graph::new(flow.clone()).unwrap()));
    Some(flows)
}

/// Whatever an import writes is YAML, and its templates are sound.
pub fn import(source: Source, files: &[(&str, &str)]) {
    let Ok(translation) = with_bundle(files, |bundle| source(bundle, &NoTypes)) else { return };
    for flow in translation.flows.iter().map(|it| &it.flow) {
        let text = write(flow, &NoTypes).text;
        if let Err(mistake) = yaml::parse("written", text.as_bytes()) {
            panic!("{mistake} in:\n{text}");
        }
        let none = BTreeMap::new();
        for text in flow.jobs.iter().flat_map(|job| template::texts(&job.with, &none)) {
            let mistake = template::check(text).err().map(|it| it.message);
            assert!(
                mistake.as_ref().is_none_or(|it| it.contains("too deeply")),
                "{text}: {mistake:?}"
            );
        }
    }
}

/// The file as an editor on Windows saves it, unless it has been through one already.
pub fn from_windows(text: &str) -> Option<String> {
    (!text.contains(['\r', '\u{feff}'])).then(|| format!("\u{feff}{}", text.replace('\n', "\r\n")))
}
