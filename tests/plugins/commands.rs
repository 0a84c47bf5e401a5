//! `millrace plugin`, with the kind of plugin that needs no compiler.

use serde_json::json;

use super::{MISBEHAVING, flow, outputs, server};
use crate::harness::Site;

/// Of `abc`.
const SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

#[test]
fn a_new_yaml_type_is_built_published_and_run() {
    let server = server();
    let (team, _agent) = server.team_with_agent();
    team.millrace(&["plugin", "new", "校验"]).exits(0);
    let built = team.millrace(&["plugin", "build", "校验", "--json"]).exits(0).json();
    assert_eq!(built["file"], "校验/校验.type.yaml");

    let published = team.millrace(&["plugin", "publish", "校验"]).exits(0).stdout;
    assert_has!(published, "Published 校验@1.0.0");
    assert_has!(published, "It may:\n  run sha256sum\n");
    let listed = team.millrace(&["plugin", "list", "--json"]).exits(0).json();
    let listed = listed.as_array().unwrap().iter().find(|plugin| plugin["name"] == "校验").unwrap();
    assert_eq!(listed["digest"], built["digest"]);

    let flow = flow("{ type: 校验, with: { path: a.txt } }");
    team.upload(&[("nightly.flow.yaml", &flow), ("a.txt", "abc")]).ok();
    assert_eq!(outputs(team.start(json!({}))), json!({ "sha256": SHA256 }));
}

#[test]
fn test_shows_the_log_the_outputs_and_the_verdict() {
    let site = Site::new();
    site.millrace(&["plugin", "new", "sum"]).exits(0);
    site.write("data/1.10", "abc");
    let test = |more: &[&str]| site.millrace(&[&["plugin", "test", "sum"], more].concat());

    let shown = test(&["--file", "data/1.10", "--with", "path=data/1.10"]).exits(0).stdout;
    assert_has!(shown, format!("{SHA256}  data/1.10"));
    assert_has!(shown, format!("Outputs:\n  sha256: \"{SHA256}\"\nThe job succeeded."));

    let job = test(&["--with", "path={{ secrets.a }}", "--secret", "a=hunter22", "--json"]);
    let job = job.exits(1).json();
    assert_eq!((&job["state"], &job["exit_code"]), (&json!("failed"), &json!(1)));
    assert_has!(job["log"], "***: No such file");

    let job = test(&["--file", "data/1.10", "--connection", "c.path=data/1.10", "--json"]);
    assert_eq!(job.exits(0).json()["outputs"]["sha256"], SHA256);

    let refused = test(&["--with", "paht=a"]).exits(2).stderr;
    assert_has!(refused, "did you mean `path`?");
    assert!(!refused.contains(".flow.yaml"), "{refused}");
}

#[test]
fn test_takes_a_component_and_holds_it_to_its_manifest() {
    let site = Site::new();
    site.write("m.wasm", MISBEHAVING);
    let test = |action, subject| {
        site.millrace(&["plugin", "test", "m.wasm", "--json", "--with", action, "--with", subject])
    };
    assert_eq!(test("do=publish", "on=1.10").exits(0).json()["outputs"]["id"], "1.10");
    assert_has!(test("do=exec", "on=true").exits(1).json()["why"], "`capabilities.programs`");
}

#[test]
fn what_cannot_be_made_or_built_says_why() {
    let site = Site::new();
    site.write("two/a.type.yaml", "version: 1.0.0\nrun: [a]\nrnu: [b]\n");
    site.write("two/echo.type.yaml", "version: 1.0.0\nrun: [a]\n");
    site.write("notes.txt", "");
    for (args, cause) in [
        (["new", "two"], "two already exists"),
        (["new", "../up"], "not a valid plugin name"),
        (["new", "echo"], "`echo` is a bundled job type"),
        (["new", "email"], "`email` is a bundled job type"),
        (["build", "two/echo.type.yaml"], "`echo` is a bundled job type"),
        (["build", "two"], "name one of the folder's job types"),
        (["build", "two/a.type.yaml"], "a.type.yaml:3: error:"),
        (["build", "tmp"], "`millrace plugin new NAME` starts a plugin"),
        (["build", "notes.txt"], "is not a plugin"),
        (["build", "absent"], "cannot read absent"),
        (["withdraw", "sum"], "NAME@VERSION"),
    ] {
        let refused = site.millrace(&["plugin", args[0], args[1], "--json"]).exits(2);
        assert_has!(refused.stderr, cause);
        assert!(refused.json()["error"].is_string());
    }
}

#[test]
fn a_missing_tool_is_named_with_the_way_to_install_it() {
    let site = Site::new();
    let build = |kind| {
        let mut command = site.command(&["plugin", "build", kind]);
        site.spawn(command.env("PATH", site.path("bin")), "").finish().exits(1).stderr
    };
    for kind in ["rust", "python"] {
        site.millrace(&["plugin", "new", kind, "--kind", kind]).exits(0);
    }
    assert_has!(build("python"), "componentize-py is not on the PATH; run `pip install comp");
    assert_has!(build("rust"), "cargo is not on the PATH; install Rust");

    // As a real one does without the target, this rustc names no folder that exists.
    std::fs::create_dir(site.path("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/echo", site.path("bin/rustc")).unwrap();
    assert_has!(build("rust"), "no WebAssembly target; run `rustup target add wasm32-unknown-unk");
}
