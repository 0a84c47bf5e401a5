//! Requests that Schemathesis makes up from the OpenAPI document, on the database that refuses more.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Map, Value};

use super::cases;
use super::stage::{Stage, fill};
use crate::harness::{Database, Server};

#[test]
#[ignore = "needs root, $MILLRACE_TEST_POSTGRES and $MILLRACE_TEST_SCHEMATHESIS"]
fn no_generated_request_makes_the_server_fail() {
    let tools = std::env::var("MILLRACE_TEST_SCHEMATHESIS").expect("see .ci/services/schemathesis");
    let mut server = Server::start(Database::postgres());
    let stage = Stage::new(&server);
    let paths = Map::from_iter(cases::all().iter().map(|case| {
        let path = case.path.split('?').next().unwrap();
        (path.to_owned(), fill(path, &stage.names_for(path)).into())
    }));
    server.site.write("paths.json", Value::from(paths).to_string());
    server.stop(Signal::TERM);

    let mut command = Command::new(format!("{tools}/python"));
    command.current_dir(server.site.path(""));
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/routes/fuzz.py"));
    command.arg(env!("CARGO_BIN_EXE_millrace")).args(server.database.url()).env_clear();
    let is_passed_on = |name: &str| name == "PATH" || name.starts_with("MILLRACE_FUZZ_");
    command.envs(std::env::vars().filter(|(name, _)| is_passed_on(name)));
    let output = command.output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    println!("{out}");
    assert!(output.status.success(), "{err}");
}
