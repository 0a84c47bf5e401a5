//! The services of `.ci/services`, and programs to run on them.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::fixture;
use crate::harness::{Api, Site};

/// The value of `$MILLRACE_TEST_{name}`.
pub fn service(name: &str) -> String {
    let missing = |_| panic!("$MILLRACE_TEST_{name} is not set: see .ci/services");
    std::env::var(format!("MILLRACE_TEST_{name}")).unwrap_or_else(missing)
}

#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn spark_jars() -> String {
    format!("{}/jars/*", service("SPARK_HOME"))
}

/// Builds `shop/job.jar` from a fixture. Its main class, which is returned, gets a name of its own,
/// by which the master's page tells one test's drivers from another's.
pub fn build_jar(site: &Site, name: &str) -> String {
    let class = format!("{name}{}", millrace_protocol::random_hex(4));
    let source = fs::read_to_string(fixture(&format!("{name}.java"))).unwrap();
    site.write(&format!("{class}.java"), source.replace(name, &class));
    fs::create_dir_all(site.path("shop")).unwrap();
    let run = |program, args: &[&str]| {
        output(Command::new(program).args(args).current_dir(site.path("")));
    };
    let (quick, file) = ("-J-XX:TieredStopAtLevel=1", format!("{class}.java"));
    run("javac", &[quick, "-proc:none", "--release", "8", "-cp", &spark_jars(), &file]);
    run("jar", &["cfe", "shop/job.jar", &class, &format!("{class}.class")]);
    class
}

/// A job with the site's Spark.
pub fn spark(with: Value) -> Value {
    let env = json!({
        "SPARK_HOME": service("SPARK_HOME"), "SPARK_CONF_DIR": service("SPARK_CONF_DIR"),
    });
    json!({ "type": "spark", "with": with, "env": env })
}

/// The ids and states of the master's drivers with this main class, from its own web page.
pub fn drivers(class: &str) -> Vec<(String, String)> {
    let page = Api { base: service("SPARK_WEB"), token: String::new() }.get("/json/").ok();
    let all = ["activedrivers", "completeddrivers"].map(|key| page[key].as_array().unwrap());
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let named = all.into_iter().flatten().filter(|driver| driver["mainclass"] == class);
    named.map(|driver| (text(&driver["id"]), text(&driver["state"]))).collect()
}
