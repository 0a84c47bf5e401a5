//! A crontab, checked, run, deployed and imported.

use serde_json::json;

use crate::harness::{Server, Site};

const CRONTAB: &str = "CRON_TZ=Asia/Tokyo\nGREETING='{{ hi }}'\n\
    # millrace: lenient\n30 2 * * * false; echo \"$GREETING {{x}} 5\\%\" >> said\n\
    # millrace: fed\n@weekly cat >> said%one%two\n";

#[test]
fn a_crontab_and_its_import_both_run_as_cron_would() {
    let site = Site::new();
    site.write("jobs.cron", CRONTAB);
    site.write("spool/ann", format!("{CRONTAB}@reboot start\n"));
    let imported = site.millrace(&["import", "crontab", "spool/ann"]).exits(0);
    assert_has!(imported.stdout, "ann:7: unsupported: `@reboot`");
    assert_has!(imported.stdout, "2 exact, 0 changed, 1 unsupported");
    for project in ["jobs.cron", "ann-native"] {
        let checked =
            site.millrace(&["check", project, "--after", "2027-01-01", "--json"]).exits(0).json();
        assert_eq!(checked["flows"]["lenient"]["next"][0], "2027-01-01T02:30:00+09:00");
        for flow in ["lenient", "fed"] {
            site.millrace(&["run", project, "--flow", flow]).exits(0);
        }
    }
    assert_eq!(site.read("said"), "{{ hi }} {{x}} 5%\none\ntwo\n".repeat(2));
}

#[test]
fn a_command_has_the_variables_that_cron_sets() {
    let site = Site::new();
    site.write("crontab", "@daily echo $SHELL $LOGNAME >said");
    let mut run = site.command(&["run", "crontab"]);
    site.spawn(run.env("SHELL", "/bin/bash").env_remove("LOGNAME"), "").finish().exits(0);
    assert_eq!(site.read("said"), format!("/bin/sh {}\n", millrace_agent::own_name()));
}

#[test]
fn a_run_waits_for_what_its_command_left_in_the_background() {
    let site = Site::new();
    // It outlasts the time that a job's leftovers are given.
    site.write("start.sh", "(sleep 3; echo late >said) >/dev/null 2>&1 &\necho early; exit 3");
    site.write("crontab", "@daily sh start.sh");
    let run = site.millrace(&["run", "crontab"]).exits(1);
    let said = format!("{}{}", run.stdout, run.stderr);
    assert_has!(said, "| early");
    assert_has!(said, "exited with status 3");
    assert!(site.path("said").exists());
}

#[test]
fn a_crontab_keeps_the_zone_of_the_host_that_deploys_it() {
    let server = Server::on_sqlite();
    let (team, site) = (server.team("sales"), &server.site);
    team.pool("main");
    site.write("host.cron", "MILLRACE_POOL=main\n30 2 * * * ./backup.sh");
    let mut command = site.command(&["deploy", "host.cron"]);
    command.env("MILLRACE_SERVER", &server.url).env("MILLRACE_TOKEN", &team.token);
    site.spawn(command.env("TZ", "Pacific/Auckland"), "").finish().exits(0);
    assert_eq!(team.get("/schedules").items()[0]["timezone"], "Pacific/Auckland");
}

#[test]
fn a_deployed_crontab_has_a_schedule_for_each_line() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    server.site.write("host/crontab", format!("MILLRACE_POOL=main\n{CRONTAB}"));
    server.site.write("host/unrelated.job", "");
    let deployed = team.millrace(&["deploy", "host/crontab", "--json"]).exits(0).json();
    assert_eq!([&deployed["name"], &deployed["diagnostics"]], [&json!("crontab"), &json!([])]);
    let mut crons =
        Vec::from_iter(team.get("/schedules").items().iter().map(|it| it["cron"].to_string()));
    crons.sort();
    assert_eq!(crons, ["\"30 2 * * *\"", "\"@weekly\""]);
}
