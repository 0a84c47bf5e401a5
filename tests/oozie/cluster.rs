//! On real Spark, HDFS and Java.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::{COORDINATOR, action, write_workflow};
use crate::harness::Site;
use crate::spark::real::{build_jar, drivers, output, service};

#[test]
#[ignore = "needs a JDK, .ci/services/spark and .ci/services/hdfs"]
fn a_coordinator_runs_spark_on_its_dataset() {
    let site = Site::new();
    let dfs = |args: &[&str]| output(Command::new(service("HDFS_DFS")).args(args));
    site.write("bin/hdfs", format!("#!/bin/sh\nshift\nexec '{}' \"$@\"\n", service("HDFS_DFS")));
    std::fs::set_permissions(site.path("bin/hdfs"), PermissionsExt::from_mode(0o755)).unwrap();
    let data = format!("{}/{}", service("HDFS"), millrace_protocol::random_hex(8));
    let class = build_jar(&site, "Totals");
    for file in ["tree/in/20270130/_SUCCESS", "tree/out/stale"] {
        site.write(file, "");
    }
    std::fs::rename(site.path("shop/job.jar"), site.path("tree/job.jar")).unwrap();
    dfs(&["-put", site.path("tree").to_str().unwrap(), &data]);

    let (result, gate) = (site.path("result"), site.path("gate"));
    let spark = format!(
        "<spark><prepare><delete path='${{data}}/out'/></prepare><master>${{master}}</master>\
         <mode>cluster</mode><name>totals</name><class>{class}</class><jar>${{data}}/job.jar</jar>\
         <spark-opts>${{sparkJobOpts}} --conf spark.test.own=\"${{input}} x\"</spark-opts>\
         <arg>{}</arg><arg>{}</arg></spark>",
        result.display(),
        gate.display()
    );
    write_workflow(&site, "app", &[
        action("a", &spark, "gone", "fail"),
        "<decision name='gone'><switch><case to='fail'>${fs:exists(concat(data, '/out'))}</case>\
         <default to='end'/></switch></decision>"
            .into(),
    ]);
    site.write("app/coordinator.xml", COORDINATOR);
    let master = service("SPARK_MASTER");
    let properties = format!(
        "data={data}\nmaster={master}\nstart=2020-01-01T00:00+0800\nsparkJobOpts=--executor-cores 1"
    );
    site.write("app/job.properties", properties);
    site.open_gate();

    let mut command = site.command(&["run", "app", "--date", "2027-01-31", "--json"]);
    command
        .env("PATH", format!("{}:{}", site.path("bin").display(), std::env::var("PATH").unwrap()));
    command.envs(["SPARK_HOME", "SPARK_CONF_DIR"].map(|name| (name, service(name))));
    site.spawn(&mut command, "").finish().exits(0);
    assert_eq!(site.read("result"), format!("5050 from-the-site {data}/in/20270130 x\n"));
    assert_eq!(drivers(&class).len(), 1);
}

#[test]
#[ignore = "needs a JDK"]
fn a_java_action_reads_its_configuration_and_stores_its_output() {
    let site = Site::new();
    let source = r#"public class Main { public static void main(String[] args) throws Exception {
        java.util.Properties all = new java.util.Properties();
        all.setProperty("a key", args[0] + "\u4e2d");
        all.setProperty("bytes", "" + new java.io.File(System.getProperty("oozie.action.conf.xml")).length());
        all.store(new java.io.FileOutputStream(System.getProperty("oozie.action.output.properties")), "");
    } }"#;
    site.write("Main.java", source);
    let main = "<java><main-class>Main</main-class><arg>x=y</arg><capture-output/></java>";
    write_workflow(&site, "app", &[action("a", main, "end", "fail")]);
    site.write("app/lib/README", "");
    output(Command::new("javac").arg("Main.java").current_dir(site.path("")));
    output(
        Command::new("jar").args(["cf", "app/lib/m.jar", "Main.class"]).current_dir(site.path("")),
    );
    let outputs = &site.millrace(&["run", "app", "--json"]).exits(0).job("a")["outputs"];
    assert_eq!((outputs["a key"].as_str(), outputs["bytes"].as_str()), (Some("x=y中"), Some("33")));
}
