//! A portal that schedules a model's Spark job, through pyoozie and on real Spark and HDFS.

use std::process::Command;

use serde_json::json;

use super::api::set_root;
use super::{action, write_workflow};
use crate::harness::{Server, until};
use crate::spark::real::{build_jar, drivers, output, service};

const COORDINATOR: &str = r#"<coordinator-app xmlns="uri:oozie:coordinator:0.4" name="model-${id}"
    frequency="${frequency}" start="${start}" end="${end}" timezone="Asia/Shanghai">
  <action><workflow><app-path>${appPath}</app-path><configuration><property>
    <name>day</name><value>${coord:formatTime(coord:nominalTime(), 'yyyyMMdd')}</value>
  </property></configuration></workflow></action>
</coordinator-app>"#;

#[test]
#[ignore = "needs a JDK, .ci/services/spark, .ci/services/hdfs and .ci/services/oozie-client"]
fn a_portal_runs_a_model_once_or_on_a_schedule_and_kills_it() {
    let server = Server::on_sqlite();
    let (team, site) = (server.team("sales"), &server.site);
    let mut agent =
        site.command(&["agent", "--server", &server.url, "--data", "agent", "--slots", "2"]);
    agent.args([
        "--compile-cache",
        ".cache/millrace/compiled",
        "--pass-env",
        "SPARK_HOME,SPARK_CONF_DIR",
    ]);
    agent.envs(["SPARK_HOME", "SPARK_CONF_DIR"].map(|name| (name, service(name))));
    let _agent = site.spawn(agent.env("MILLRACE_JOIN_TOKEN", team.pool("main")), "");
    team.patch("", json!({ "default_pool": "main" })).ok();
    team.post("/pools", json!({ "name": "idle" })).ok();

    let class = build_jar(site, "Totals");
    let spark = format!(
        "<spark xmlns='uri:oozie:spark-action:0.1'><job-tracker>unused:8032</job-tracker>\
         <name-node>${{nameNode}}</name-node><master>${{master}}</master><mode>${{mode}}</mode>\
         <name>model</name><class>{class}</class><jar>${{appPath}}/lib/job.jar</jar>\
         <spark-opts>${{sparkJobOpts}} --conf spark.test.own=${{day}}</spark-opts>\
         <arg>${{site}}/result</arg><arg>${{site}}/${{gate}}</arg>\
         <file>../common/model.conf</file></spark>"
    );
    write_workflow(site, "models/7", &[action("a", &spark, "end", "fail")]);
    site.write("models/7/coordinator.xml", COORDINATOR);
    site.write("models/common/model.conf", "depth=3");
    site.write("models/7/lib/job.jar", std::fs::read(site.path("shop/job.jar")).unwrap());
    let folder = format!("/{}", millrace_protocol::random_hex(8));
    let root = service("HDFS") + &folder;
    output(Command::new(service("HDFS_DFS")).arg("-put").arg(site.path("models")).arg(&root));
    set_root(&server, "sales", &root).ok();
    site.open_gate();

    site.write("portal.py", include_str!("portal.py"));
    let portal = |step: &str| {
        let mut command = Command::new(service("PYOOZIE"));
        command.args(["portal.py", step, &format!("{}/oozie/t/{}", server.url, team.token)]);
        command.args([service("HDFS"), format!("{folder}/7"), service("SPARK_MASTER")]);
        site.spawn(command.current_dir(site.path("")).env_clear(), "").finish().exits(0);
    };
    portal("calendars");
    portal("once");
    assert_eq!(site.read("result"), "5050 from-the-site today\n");
    portal("schedule");
    until("a driver", || drivers(&class).iter().any(|it| it.1 == "RUNNING"));
    portal("kill");
    assert_eq!(Vec::from_iter(drivers(&class).into_iter().map(|it| it.1)), ["KILLED"]);
}
