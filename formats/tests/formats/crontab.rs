//! Crontabs as projects.

use millrace_flow::Flow;
use millrace_flow::context::Context;
use millrace_flow::model::{Catchup, Occasion};
use millrace_flow::template;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{Types, check, check_marked_as, folder, load_path, project, seeded};

#[track_caller]
fn flows(text: &str) -> Vec<Flow> {
    check(&[("crontab", text)], &[]).flows
}

/// The shell, the command, and any input.
fn argv(flow: &Flow) -> Value {
    let with = template::fill(&flow.jobs[0].with, &Context::default()).0.unwrap();
    with["run"].as_array().unwrap()[3..].into()
}

#[test]
fn variables_hold_for_the_lines_below_them() {
    let text = "@daily first\nSHELL = /bin/bash\nPATH='/opt/bin:$PATH '\nCRON_TZ=Asia/Tokyo\n\
                MAILTO=\"a@example.test, b@example.test\"\nMILLRACE_POOL=main\n# Nightly\n\
                30 2 * * mon-fri A=b second # x\nMAILTO=\"\"\n0 0 1 * * third";
    let read = check(&[("crontab", text)], &[("crontab:5: warning", "when a run fails")]).flows;
    let [first, second, third] = &read[..] else { panic!("{read:#?}") };
    assert_eq!(argv(first), json!(["/bin/sh", "first"]));
    assert_eq!(argv(second), json!(["/bin/bash", "A=b second # x"]));
    assert!(first.jobs[0].env.is_empty() && first.pool.is_none() && third.notify.is_empty());
    assert_eq!(
        json!(second.jobs[0].env),
        json!({ "PATH": "/opt/bin:$PATH ", "SHELL": "/bin/bash" })
    );
    assert_eq!(second.notify[&Occasion::Failed], ["a@example.test", "b@example.test"]);
    let schedule = &second.schedules[0];
    assert_eq!((&*schedule.cron, &*schedule.timezone), ("30 2 * * mon-fri", "Asia/Tokyo"));
    assert_eq!((schedule.catchup, second.max_active_runs), (Catchup::None, Some(Flow::UNLIMITED)));
    assert_eq!(
        [&second.pool, &second.description].map(Option::as_deref),
        [Some("main"), Some("Nightly")]
    );
}

#[test]
fn a_name_outlasts_a_new_time_and_new_neighbours() {
    let names = |text: &str| Vec::from_iter(flows(text).into_iter().map(|flow| flow.name));
    let command = "cd /srv && flock -n /tmp/a.lock python3 bin/back_up.py >log 2>&1";
    let [name] = &names(&format!("0 1 * * * {command}"))[..] else { panic!() };
    assert!(name.starts_with("back_up-"), "{name}");
    let more = names(&format!(
        "# millrace: mine\n@daily x\n5 4 * * * {command}\n@daily {command}\n@daily {command}"
    ));
    assert_eq!(more[..2], ["mine", name]);
    assert_eq!(std::collections::HashSet::<_>::from_iter(&more).len(), 4);
}

#[test]
fn a_system_crontab_has_a_column_of_users() {
    let user = |project: millrace_formats::Project| {
        project.flows[0].jobs[0].run_as.clone().map(|it| it.user)
    };
    let line = "@daily www-data tidy";
    for (file, text) in [
        ("cron.d/site", line.to_owned()),
        ("etc/crontab", line.to_owned()),
        ("a.cron", format!("{line}\n@daily root x")),
        ("a.cron", format!("# m h dom mon dow user\tcommand\n{line}")),
        ("a.crontab", format!("MILLRACE_CRONTAB=system\n{line}")),
    ] {
        let folder = folder(&[(file, &text)]);
        for path in [folder.path().to_owned(), folder.path().join(file)] {
            assert_eq!(
                user(load_path(&path, &Types::default())).as_deref(),
                Some("www-data"),
                "{text}"
            );
        }
    }
    assert_eq!(user(project(&[("crontab", line)])), None);
}

#[test]
fn what_cannot_be_honoured_is_named() {
    check_marked_as(
        "crontab",
        "@reboot start #! `@reboot` is not supported
61 * * * * x #! the minute field
* * * * #! five time fields
0 0 */2 * 1 x #! both to match
0~30 * * * * x #! random
0 0 2 * * ? x #! a sixth time field
export A=b #! no `export`
A='b #! must end with it
CRON_TZ=Mars #! unknown time zone
# millrace: a/b
@daily x #! not a valid flow name
MILLRACE_CRONTAB=system
@daily /bin/x y #! a user comes before",
    );
    check(&[("crontab", "# nothing")], &[("crontab:1: error", "no entry")]);
    check(&[("crontab", b"#\xd6\xd0\n@daily \xd6\xd0")], &[("crontab:2: error", "not UTF-8")]);
    let doubtful =
        [("crontab:1: warning", "means `0`"), ("crontab:2: warning", "ends the command")];
    check(&[("crontab", "*/90 * * * * x\n@daily date +%F")], &doubtful);
    check(&[("crontab", "0 22-2 * * * x")], &[("crontab:1: warning", "runs backwards")]);
}

#[test]
fn a_crontab_beside_other_flows_starts_nothing() {
    let files = [("a.flow.yaml", "jobs: { a: { run: x } }"), ("old/crontab", "@daily x")];
    assert_eq!(check(&files, &[("old/crontab:1: warning", "is not read")]).flows.len(), 1);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_command_and_its_input_arrive_as_they_were_meant(
        command in r#"x(\\\\|\\a|[ a%{}#'"$=中]){0,10}y"#,
        input in proptest::collection::vec("[ a%{}]{0,4}z", 0..3),
        (start, gap, end) in ("\u{feff}?[ \t]?", "[ \t]{1,2}", "[ \t]?(\n|\r\n)?"),
    ) {
        let parts = [&command].into_iter().chain(&input).map(|part| part.replace('%', "\\%"));
        let line = ["5", "4", "*", "*", "*", &Vec::from_iter(parts).join("%")].join(&gap);
        let argv = argv(&flows(&format!("{start}{line}{end}"))[0]);
        let input = (!input.is_empty()).then(|| input.join("\n") + "\n");
        prop_assert_eq!(argv, Value::from_iter(["/bin/sh".to_owned(), command].into_iter().chain(input)));
    }
}
