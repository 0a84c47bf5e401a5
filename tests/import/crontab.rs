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
