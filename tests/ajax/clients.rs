//! The PyPI clients `azkaban` and `azkaban-cli`, unmodified.

use std::path::Path;
use std::process::Command;

use super::{AT_GATE, IN_MAIN, PASSWORD, Pairs, Portal};
use crate::harness::{Finished, Server, Site, zip};
use crate::spark::real::service;

const FILES: Pairs<'_> = &[
    ("slow.job", "type=command\ncommand=sh wait.sh\ncommand.1=echo ${word}"),
    ("end.job", "type=noop\ndependencies=slow"),
    ("all.properties", "word=hello"),
    AT_GATE,
    IN_MAIN,
];

/// Runs a program of the client's virtual environment, with the site as its home.
#[track_caller]
fn run(site: &Site, (client, program): (&str, &str), args: &[&str]) -> Finished {
    let mut command = Command::new(Path::new(&service(client)).join(program));
    command.args(args).current_dir(site.path("")).env_clear();
    command.env("HOME", site.path("")).env("LANG", "C.UTF-8").env("TMPDIR", site.path("tmp"));
    site.spawn(&mut command, "").finish().exits(0)
}

#[test]
#[ignore = "needs .ci/services/azkaban-clients"]
fn the_azkaban_package_makes_all_its_calls() {
    let server = Server::on_sqlite();
    let ((team, _agent), site) = (server.team_with_agent(), &server.site);
    let portal = Portal::of(&server, &team, "ann", "developer");
    let url = server.url.replace("://", &format!("://sales.ann:{PASSWORD}@"));
    site.write("shop.zip", zip(FILES));
    site.write("calls.py", include_str!("session.py"));
    run(site, ("AZKABAN", "python"), &["calls.py", &url, "shop.zip", "gate"]);

    let azkaban = |command, args: &[&str]| {
        run(site, ("AZKABAN", "azkaban"), &[&[command, "-u", &url], args].concat()).stdout
    };
    assert_has!(azkaban("upload", &["-c", "-p", "fresh", "shop.zip"]), "(id: 2, size:");
    assert_has!(azkaban("run", &["-p", "fresh", "end"]), "execution id: 3");
    portal.sees("3", "SUCCEEDED");
    azkaban("schedule", &["-p", "fresh", "-x", "0 0 2 1 1 ? 2098", "end"]);
    assert_eq!(team.get("/schedules").items()[0]["project"], "fresh");
}

#[test]
#[ignore = "needs .ci/services/azkaban-clients"]
fn azkaban_cli_makes_all_its_calls() {
    let server = Server::on_sqlite();
    let ((team, _agent), site) = (server.team_with_agent(), &server.site);
    let portal = Portal::of(&server, &team, "ann", "developer");
    FILES.iter().for_each(|(name, content)| site.write(&format!("shop/{name}"), content));
    site.open_gate();
    // It logs what it has to say, and exits with 0 whatever that is.
    let azkaban = |args: &[&str]| {
        let said = run(site, ("AZKABAN_CLI", "azkaban"), args).stderr;
        assert!(!said.contains("ERROR"), "{args:?}: {said}");
        said
    };
    azkaban(&["login", "--host", &server.url, "--user", "sales.ann", "--password", PASSWORD]);
    azkaban(&["create", "shop", "Orders"]);
    assert_has!(azkaban(&["upload", "shop"]), "updated to version 1");
    assert_has!(azkaban(&["fetch_projects"]), "- shop");
    assert_has!(azkaban(&["execute", "shop", "end"]), "with exec id 1");
    portal.sees("1", "SUCCEEDED");
    assert_has!(azkaban(&["fetch_flow_execution", "1"]), "Status: SUCCEEDED");
    // Its command for this call fails on a name of its own, so the library makes it.
    let graph = format!(
        "from azkaban_cli.azkaban import Azkaban\nclient = Azkaban()\n\
         client.login('{}', 'ann', '{PASSWORD}')\nprint(client.fetch_jobs_from_flow('shop', 'end'))",
        server.url
    );
    assert_has!(run(site, ("AZKABAN_CLI", "python"), &["-c", &graph]).stdout, "'in': ['slow']");

    azkaban(&["add_permission", "--read", "shop", "analysts"]);
    azkaban(&["change_permission", "--execute", "shop", "analysts"]);
    assert_has!(portal.manage("getGroupPermissions", &[])["permissions"], "EXECUTE");
    azkaban(&["remove_permission", "shop", "analysts"]);

    let schedule = ["schedule", "shop", "end", "0 0 2 1 1 ? 2098"];
    assert_has!(azkaban(&schedule), "scheduleId: 1");
    assert_has!(azkaban(&["fetch_sla", "1"]), "\tslow");
    assert_has!(azkaban(&["unschedule", "shop", "end"]), "removed from Schedules");
    azkaban(&schedule);
    azkaban(&["delete", "shop"]);
    team.get("/projects/shop").refused(404);
}
