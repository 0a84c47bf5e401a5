//! A company portal's whole day, on real Spark with its jar on real HDFS.

use std::process::Command;

use serde_json::json;

use super::{IN_MAIN, Portal, each};
use crate::harness::{Server, until};
use crate::spark::real::{build_jar, drivers, output, service};

#[test]
#[ignore = "needs a JDK, .ci/services/spark and .ci/services/hdfs"]
fn a_portal_uploads_runs_cancels_and_schedules_spark_jobs() {
    let server = Server::on_sqlite();
    let ((team, _agent), site) = (server.team_with_agent(), &server.site);
    let class = build_jar(site, "Totals");
    let jar = format!("{}/{class}.jar", service("HDFS"));
    let mut dfs = Command::new(service("HDFS_DFS"));
    output(dfs.arg("-moveFromLocal").arg(site.path("shop/job.jar")).arg(&jar));
    let job = |name: &str, needs: &str| {
        format!(
            "type=spark\r\nclass={class}\r\nexecution-jar={jar}\r\nmaster={}\r\ndeploy-mode=cluster\r\n\
             env.SPARK_HOME={}\r\nenv.SPARK_CONF_DIR={}\r\nconf.spark.test.own=${{day}}\r\n\
             params={} {}\r\ndependencies={needs}\r\n",
            service("SPARK_MASTER"),
            service("SPARK_HOME"),
            service("SPARK_CONF_DIR"),
            site.path(name).display(),
            site.path("gate").display(),
        )
    };
    let portal = Portal::of(&server, &team, "portal", "developer");
    portal.create("shop", "Orders");
    assert_eq!(portal.create("shop", "Orders")["message"], "Project already exists.");
    portal
        .upload(&[("clean.job", &job("clean", "")), ("sum.job", &job("sum", "clean")), IN_MAIN])
        .json(200);
    assert_eq!(
        portal.manage("fetchflowgraph", &[("flow", "sum")])["nodes"],
        json!([{ "id": "clean", "type": "spark" }, { "id": "sum", "type": "spark", "in": ["clean"] }])
    );

    let day = [("flowOverride[day]", "0305")];
    let cancelled = portal.execute("sum", &day);
    let states = || Vec::from_iter(drivers(&class).into_iter().map(|(_, state)| state));
    until("the driver to run", || states() == ["RUNNING"]);
    assert_eq!(portal.execution(&cancelled, "cancelFlow", &[]), json!({}));
    portal.sees(&cancelled, "KILLED");
    assert_eq!(states(), ["KILLED"]);

    site.open_gate();
    let id = portal.execute("sum", &day);
    portal.sees(&id, "SUCCEEDED");
    assert_eq!([site.read("clean"), site.read("sum")], ["5050 from-the-site 0305\n"; 2]);
    let piece = [("jobId", "sum"), ("offset", "0"), ("length", "1000000")];
    assert_has!(portal.execution(&id, "fetchExecJobLogs", &piece)["data"], "driver-");
    let page =
        portal.manage("fetchFlowExecutions", &[("flow", "sum"), ("start", "0"), ("length", "9")]);
    assert_eq!(each(&page["executions"], "status"), json!(["SUCCEEDED", "KILLED"]));

    assert_eq!(portal.try_schedule("sum", "0 30 2 1 1 ? 2098", &day)["status"], "success");
    portal.get("/manager", &[("project", "shop"), ("delete", "true")]);
    assert_eq!(portal.ajax("/schedule", "fetchSchedules", &[]), json!({}));
}
