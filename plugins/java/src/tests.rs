use millrace_jvm::testing::{printed, table};
use millrace_plugin_sdk::testing::{Harness, exit};
use millrace_plugin_sdk::{Event, Status};

use super::*;

fn started() -> Harness<Java> {
    let mut job = Harness::new(r#"{"jar": "a.jar"}"#);
    job.start();
    job
}

fn listed(state: &str) -> Event {
    Event::Exited(printed(0, &table(&[(7, state, "UNDEFINED")])))
}

#[test]
fn settings_become_arguments() {
    for (with, words) in [
        (r#"{"jar": "a.jar", "jvm_args": ["-Xmx1g"], "args": [1]}"#, "java -Xmx1g -jar a.jar 1"),
        (r#"{"class": "A", "classpath": []}"#, "java A"),
        (r#"{"class": "A", "classpath": "x:{{y}}"}"#, "java -cp x:{{y}} A"),
        (r#"{"jar": "a.jar", "class": "A", "classpath": ["l/*", "c"]}"#, "java -cp a.jar:l/*:c A"),
    ] {
        let command = Harness::<Java>::new(with).start().unwrap_command();
        assert_eq!(command.words()[2..].join(" "), words);
    }
}

#[test]
fn settings_that_java_would_misread_are_refused() {
    for (with, reason) in [
        (r#"{"class": "{{-version}}"}"#, "`with.class` may not start with `-`"),
        (r#"{"jar": "a", "classpath": "b"}"#, "ignores `classpath`"),
        (r#"{"class": "A", "classpath": ["a:b"]}"#, "`with.classpath[0]` has a `:`"),
        ("{}", "needs `jar` or `class`"),
    ] {
        let failure = Harness::<Java>::new(with).start().unwrap_failure();
        assert!(failure.reason.contains(reason) && !failure.retryable, "{failure:?}");
    }
}

#[test]
fn a_program_that_ends_by_itself_gives_the_verdict() {
    assert_eq!(started().exit(0), Next::done());
    assert_eq!(started().exit(3).unwrap_failure().exit_code, Some(3));
}

#[test]
fn a_killed_program_fails_only_once_its_applications_are_gone() {
    let mut job = started();
    job.step(Event::Exited(exit(Status::Signal(9)))).unwrap_command();
    assert!(matches!(job.exit(255), Next::Sleep(sleep) if sleep.live));
    job.step(Event::Woke).unwrap_command();
    assert_eq!(job.step(listed("RUNNING")).unwrap_command().words()[2..], ["application_17_0007"]);
    let failure = job.step(listed("KILLED")).unwrap_failure();
    assert_eq!(failure, Failure::retryable("killed by signal 9 (SIGKILL)"));
}

#[test]
fn a_cancel_is_confirmed_by_yarn_or_by_there_being_none() {
    let mut job = started();
    job.step(Event::Cancel(vec![])).unwrap_command();
    assert!(matches!(job.exit(255), Next::Stopped(stop) if !stop.confirmed));
    job.step(Event::Cancel(vec![])).unwrap_command();
    assert_eq!(job.step(Event::Exited(printed(0, "unusable=no yarn\n"))), Next::stopped());
}
