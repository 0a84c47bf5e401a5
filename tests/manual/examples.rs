//! A block of YAML is a whole flow, unless its first line names another file, as `# teams.yaml`.
//! Those of one page make one project, so its flows can use its job types and calendars.

use super::{assert_none, pages};
use crate::harness::Site;

#[test]
fn every_flow_in_the_manual_passes_check() {
    let (site, mut faults, mut checked) = (Site::new(), Vec::new(), 0);
    for page in pages() {
        let (project, mut flows) = (page.path.to_str().unwrap(), 0);
        for (place, block) in page.blocks.iter().filter(|it| it.language == "yaml").enumerate() {
            let unnamed = format!("example-{}.flow.yaml", place + 1);
            let file = block.file().unwrap_or(&unnamed).rsplit('/').next().unwrap();
            assert!(!site.path(project).join(file).exists(), "{project} has {file} twice");
            site.write(&format!("{project}/{file}"), &block.text);
            flows += usize::from(file.ends_with(".flow.yaml"));
        }
        if flows == 0 {
            continue;
        }
        let report = site.millrace(&["check", project, "--json"]).json();
        // `check` only warns of a job type that it does not know, as a server might.
        let is_fault = |it: &&serde_json::Value| {
            it["severity"] == "error" || it["message"].to_string().contains("bundled job type")
        };
        let found = report["diagnostics"].as_array().unwrap().iter().filter(is_fault);
        faults.extend(found.map(|it| format!("{project}: {it}")));
        checked += report["flows"].as_object().map_or(0, |flows| flows.len());
    }
    assert_none(&faults);
    assert!(checked > 20, "only {checked} flows were found");
}
