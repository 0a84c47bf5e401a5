//! Runs the scripts in `browser/`, which drive Chromium, against a real server and agent.

use std::process::Command;

use serde_json::{Value, json};

use super::{PASSWORD, add_member, sample};
use crate::harness::{AT_GATE, Server, zip};

/// `facts` reach the script as `given`.
pub fn drive(server: &Server, script: &str, mut facts: Value) {
    facts["server"] = server.url.as_str().into();
    facts["password"] = PASSWORD.into();
    facts["site"] = json!(server.site.path(""));
    let script = format!("{}/../tests/ui/browser/{script}", env!("CARGO_MANIFEST_DIR"));
    let ran = Command::new("node").arg(script).arg(facts.to_string()).output().unwrap();
    let said = [ran.stdout, ran.stderr].concat();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&said));
}

#[test]
#[ignore = "needs $MILLRACE_TEST_CHROMIUM and $MILLRACE_TEST_NODE_MODULES"]
fn a_failure_is_watched_read_and_repaired() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    add_member(&team, "<i>dana", "developer");
    add_member(&team, "victor", "viewer");
    let flow = format!(
        r#"
pool: main
params: {{ note: {{ type: string }} }}
jobs:
  extract:
    run: |
      echo {{{{ params.note }}}}
      {AT_GATE}
      printf '\033[31mERROR\033[0m <script>document.title = "owned"</script>\n'
      test -e "$SITE/fixed"
  load: {{ needs: [extract], type: echo }}
"#
    );
    server.site.write("shop.zip", zip(&[("nightly.flow.yaml", &flow)]));
    drive(&server, "journey.mjs", json!({}));
}

#[test]
#[ignore = "needs $MILLRACE_TEST_CHROMIUM and $MILLRACE_TEST_NODE_MODULES"]
fn every_page_is_accessible_and_fits_a_phone() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let _agent = team.agent_with_slots("etl-01", Some(&team.pool("main")), 16);
    add_member(&team, "ada", "admin");
    server.team("marketing");
    let runs = sample::fill(&team);
    drive(&server, "pages.mjs", json!({ "runs": runs, "operator": server.operator().token }));
}
