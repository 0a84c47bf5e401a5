//! What is refused, and where it is said to be.

use super::{one_action, workflow};
use crate::support::{check, project};

fn action(name: &str, ok: &str) -> String {
    format!("<action name='{name}'><fs/><ok to='{ok}'/><error to='fail'/></action>")
}

#[test]
fn what_cannot_be_honoured_is_an_error_on_its_line() {
    let shell = |text: &str| one_action(&format!("<shell><exec>{text}</exec></shell>"));
    let fork = "<fork name='f'><path start='a'/><path start='b'/></fork><join name='j' to='end'/>";
    let shared = [fork.into(), action("a", "c"), action("b", "c"), action("c", "j")].concat();
    for (text, cause) in [
        (one_action("<map-reduce/>"), "<map-reduce> is not supported"),
        (one_action("<shell><exec>a</exec><argumnt/></shell>"), "did you mean `argument`"),
        (
            one_action("<email><to>a@b</to><subject/><body/><attachment>x</attachment></email>"),
            "<attachment>",
        ),
        (
            one_action(
                "<email><to>a@b</to><subject/><body/><content_type>a/b</content_type></email>",
            ),
            "text/plain or text/html",
        ),
        (
            one_action("<hive><query>q</query><argument>-e</argument></hive>"),
            "`-e` is not supported",
        ),
        (shell("${hadoop:counters('a')}"), "`hadoop:counters`"),
        (shell("${coord:nominalTime()}"), "not supported here"),
        (shell("${wf:actionData('b')['k']}"), "no action `b` comes before"),
        (shell("${coord:formatTime(timestamp(), 'ww')}"), "date pattern"),
        (shell("${coord:dateOffset(timestamp(), 1, 'DAYS')}"), "DAYS"),
        (shell("${replaceAll(timestamp(), '(?=a)', '')}"), "(?=a)"),
        (shell("${1 +}"), "expected a value"),
        (workflow("a", &action("a", "ned")), "no node `ned`; did you mean `end`"),
        (workflow("a", &(action("a", "b") + &action("b", "a"))), "cycle"),
        (workflow("a", &(action("a", "end") + &action("a", "end"))), "two nodes are named"),
        (workflow("j", "<join name='j' to='end'/>"), "has no fork"),
        (workflow("f", &shared), "`c` is reached both"),
        (workflow("end", "<a></b>"), "not well-formed"),
        (workflow("end", &"<a b='/>'>".repeat(100_000)), "nested 32 deep"),
        (format!("\n<!DOCTYPE a [<!ENTITY e SYSTEM 'x.txt'>]>{}", shell("&e;")), "DOCTYPE"),
    ] {
        check(&[("workflow.xml", &text)], &[("workflow.xml:2: error", cause)]);
    }
    check(&[("workflow.xml", b"<a>\n\xd6\xd0</a>")], &[("workflow.xml:2: error", "not UTF-8")]);
}

#[test]
fn properties_that_never_resolve_or_grow_without_bound_are_refused() {
    let doubling =
        String::from_iter((1..19).map(|n| format!("p{n}=${{p{0}}}${{p{0}}}${{p{0}}}\n", n + 1)));
    for (properties, cause) in [("a=${b}\nb=${a}", "refers to itself"), (&doubling, "grows past")] {
        let files = [("workflow.xml", &*workflow("end", "")), ("job.properties", properties)];
        check(&files, &[("job.properties:1: error", cause)]);
    }
}

#[test]
fn beside_a_native_flow_a_workflow_is_only_data() {
    let files = [("workflow.xml", "<broken"), ("f.flow.yaml", "jobs: { a: { run: ls } }")];
    assert_eq!(check(&files, &[]).flows.len(), 1);
}

#[test]
fn a_broken_definition_that_was_not_submitted_stops_nothing() {
    let project = project(&[
        ("workflow.xml", &*workflow("end", "")),
        ("coordinator.xml", "<coordinator-app name='c' start='${start}'/>"),
        ("job.properties", "oozie.wf.application.path=/apps/x"),
    ]);
    assert_eq!((project.has_errors(), project.flows.len()), (false, 1));
    assert!(project.diagnostics[0].message.contains("is left out"));
}

#[test]
fn an_address_in_place_of_the_mail_connection_is_refused() {
    let text = one_action("<email><to>a@b</to><subject/><body/></email>");
    let properties = "millrace.mail.connection=ops@example.com";
    let files = [("workflow.xml", &*text), ("job.properties", properties)];
    check(&files, &[("workflow.xml:2: error", "`millrace.mail.connection`")]);
}
