//! Alerts and mail, as they arrive at servers that the tests start.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Api, Database, Server, Site, Team, Web, eventually, until};

on_each_database!(
    each_service_gets_plain_text_and_failures_show,
    a_slow_target_holds_up_no_other_and_a_restart_loses_nothing,
);

fn allowing_loopback(server: &mut Server) {
    server.stop(Signal::KILL);
    server.start_again(&["--allow-loopback"]);
}

fn connect(team: &Team, name: &str, with: Value) {
    team.put(&format!("/connections/{name}"), json!({ "with": with })).ok();
}

fn webhook(team: &Team, name: &str, service: &str, web: &Web) {
    connect(
        team,
        name,
        json!({ "webhook": service, "url": format!("{}/hook/t0ps3cret", web.url) }),
    );
}

#[track_caller]
fn alert_becomes(team: &Team, target: &str, state: &str) -> Value {
    eventually(&format!("the alert for {target} to be {state}"), || {
        let alerts = team.get("/alerts").items();
        alerts.into_iter().find(|alert| alert["target"] == target && alert["state"] == state)
    })
}

fn only_body(web: &Web) -> Value {
    let [request] = &web.requests()[..] else { panic!("{:#?}", web.requests()) };
    request.split_once("\r\n\r\n").unwrap().1.parse().unwrap()
}

fn asking(targets: &str) -> String {
    let job = "{ type: approval, with: { message: '<!channel> @all' } }";
    format!("notify: {{ approval: [{targets}] }}\njobs: {{ a: {job} }}")
}

fn each_service_gets_plain_text_and_failures_show(mut server: Server) {
    allowing_loopback(&mut server);
    let team = server.team("sales");
    let webs = [
        ("slack", "ok", "/text", "&lt;!channel&gt; @all"),
        ("dingtalk", r#"{"errcode":0}"#, "/text/content", "＜!channel> ＠all"),
        ("wecom", r#"{"errcode":0}"#, "/text/content", "＜!channel> ＠all"),
        ("feishu", r#"{"code":0}"#, "/content/text", "＜!channel> ＠all"),
        ("json", "", "/body", "<!channel> @all"),
    ]
    .map(|(service, answer, at, text)| (service, Web::answering("200 OK", answer), at, text));
    webs.iter().for_each(|(service, web, ..)| webhook(&team, service, service, web));
    let refusing = Web::answering("200 OK", r#"{"errcode":93000,"errmsg":"bad t0ps3cret"}"#);
    webhook(&team, "refusing", "wecom", &refusing);
    team.deploy_and_start(&asking("slack, dingtalk, wecom, feishu, json, refusing, absent"));
    for (service, web, at, text) in &webs {
        alert_becomes(&team, service, "sent");
        assert_has!(only_body(web).pointer(at).unwrap(), text);
    }
    alert_becomes(&team, "refusing", "failed");
    alert_becomes(&team, "absent", "failed");
    let listed = team.millrace(&["alerts"]).exits(0).stdout;
    assert_has!(listed, "code 93000: bad ***");
    assert_has!(listed, "no connection `absent`");
    let shown = team.get("/alerts").text() + &team.get("/connections").text();
    assert!(!shown.contains("t0ps3cret"), "{shown}");
    assert!(server.team("other").get("/alerts").items().is_empty());
}

fn a_slow_target_holds_up_no_other_and_a_restart_loses_nothing(mut server: Server) {
    allowing_loopback(&mut server);
    let team = server.team("sales");
    let (release, released) = mpsc::channel::<()>();
    let slow = Web::start(move |_| released.recv().err().map(|_| ("200 OK".into(), String::new())));
    let has_failed = AtomicBool::new(false);
    let flaky = Web::start(move |_| {
        let head = if has_failed.swap(true, Ordering::Relaxed) { "200 OK" } else { "503 Busy" };
        Some((head.into(), String::new()))
    });
    webhook(&team, "a_slow", "json", &slow);
    webhook(&team, "flaky", "json", &flaky);
    team.deploy_and_start(&asking("a_slow, flaky"));
    assert_has!(alert_becomes(&team, "flaky", "sent")["last_error"], "503");
    alert_becomes(&team, "a_slow", "pending");
    allowing_loopback(&mut server);
    drop(release);
    alert_becomes(&team, "a_slow", "sent");
    assert_eq!((team.get("/alerts").items().len(), flaky.requests().len()), (2, 2));
}

#[test]
fn a_server_calls_loopback_only_with_consent() {
    let (server, web) = (Server::start(Database::sqlite()), Web::answering("200 OK", ""));
    let team = server.team("sales");
    webhook(&team, "address", "json", &web);
    let named = web.url.replace("127.0.0.1", "localhost");
    connect(&team, "name", json!({ "webhook": "json", "url": named }));
    let url = web.url.replace("http", "smtp");
    connect(&team, "mail", json!({ "url": url, "from": "a@example.test", "to": "b@example.test" }));
    team.deploy_and_start(&asking("address, name, mail"));
    for target in ["address", "name", "mail"] {
        assert_has!(alert_becomes(&team, target, "failed")["last_error"], "is a loopback address");
    }
    assert!(web.requests().is_empty());
    team.put("/connections/typo", json!({ "with": { "webhook": web.url } })).refused(422);
}

#[test]
fn a_childs_failure_is_not_told_again_by_its_parent() {
    let server = Server::start(Database::sqlite());
    let (team, _agent) = server.team_with_agent();
    let child = "pool: main\nnotify: { failed: [pager] }\njobs: { a: { run: exit 1 } }";
    let parent = "notify: { failed: [pager, chat] }\n\
                  jobs: { a: { type: flow, with: { flow: child }, retries: 1, retry_delay: 0s } }";
    team.upload(&[("child.flow.yaml", child), ("nightly.flow.yaml", parent)]).ok();
    team.start(json!({})).ends("failed");
    let told = team.get("/alerts").items();
    let told: Vec<_> = told.iter().map(|alert| json!([alert["target"], alert["flow"]])).collect();
    assert_eq!(told, [json!(["chat", "nightly"]), json!(["pager", "child"])]);
}

/// The connection to the real mail server, and its own API.
fn mail_server() -> (Value, Api) {
    let read = |name| std::env::var(name).unwrap_or_else(|_| panic!("set ${name}"));
    let connection = json!({
        "url": read("MILLRACE_TEST_SMTP"), "user": "mailer", "password": "mailpass",
        "from": "Millrace <millrace@example.test>", "to": "oncall@example.test",
    });
    (connection, Api { base: read("MILLRACE_TEST_SMTP_API"), token: String::new() })
}

fn mail_about(inbox: &Api, word: &str) -> Vec<Value> {
    let all = inbox.get("/api/v1/messages").ok()["messages"].as_array().unwrap().clone();
    all.into_iter().filter(|mail| mail["Subject"].as_str().unwrap().contains(word)).collect()
}

/// One test, because a forced failure holds for the whole mail server.
#[test]
#[ignore = "needs $MILLRACE_TEST_SMTP"]
fn mail_arrives_at_a_real_server() {
    let (connection, inbox) = mail_server();
    let refuse = |percent: u32| {
        inbox
            .put("/api/v1/chaos", json!({ "Sender": { "ErrorCode": 451, "Probability": percent } }))
            .ok()
    };
    inbox.delete("/api/v1/messages");
    let flow = |subject: &str| {
        let with = json!({ "connection": "mail", "to": ["bo@example.test"], "cc": "di@example.test", "bcc": "cy@example.test", "subject": subject, "body": "好\n.\nend" });
        format!("notify: {{ succeeded: [mail] }}\njobs: {{ a: {{ type: email, with: {with} }} }}")
    };

    let site = Site::new();
    site.write("shop/nightly.flow.yaml", flow("本地\r\nBcc: eve@example.test"));
    site.millrace(&["run", "shop", "--connection", &format!("mail={connection}")]).exits(0);
    let [mail] = &mail_about(&inbox, "")[..] else { panic!("expected the job's mail alone") };
    assert_has!(mail["Subject"], "本地");
    assert_eq!(mail["To"][0]["Address"], "bo@example.test");
    assert_eq!(mail["Cc"][0]["Address"], "di@example.test");
    assert_eq!(mail["Bcc"][0]["Address"], "cy@example.test");
    assert!(!mail["Bcc"].to_string().contains("eve"), "{mail}");
    assert_has!(
        inbox.get("/api/v1/message/latest").ok()["Text"].as_str().unwrap(),
        "好\r\n.\r\nend"
    );
    let page = "jobs: { a: { type: email, with: { connection: mail, subject: page, body: <b>好</b>, html: true } } }";
    site.write("shop/nightly.flow.yaml", page);
    site.millrace(&["run", "shop", "--connection", &format!("mail={connection}")]).exits(0);
    assert_has!(inbox.get("/api/v1/message/latest").ok()["HTML"].as_str().unwrap(), "<b>好</b>");

    let mut server = Server::start(Database::sqlite());
    allowing_loopback(&mut server);
    let team = server.team("sales");
    connect(&team, "mail", connection.clone());
    refuse(100);
    let [dropped, kept] = ["dropped", "kept"].map(|subject| team.deploy_and_start(&flow(subject)));
    for run in [&dropped, &kept] {
        until("a refusal", || run.job("a")["why"].to_string().contains("451"));
    }
    team.millrace(&["cancel", &dropped.id.to_string()]);
    alert_becomes(&team, "mail", "withdrawn");
    allowing_loopback(&mut server);
    refuse(0);
    kept.ends("succeeded");
    let alert = eventually("the alert", || mail_about(&inbox, "succeeded").pop());
    assert_eq!(alert["To"][0]["Address"], "oncall@example.test");
    assert_eq!(["kept", "dropped"].map(|word| mail_about(&inbox, word).len()), [1, 0]);

    let addressed = "notify: { cancelled: ['cy@example.test, di@example.test'] }\n\
                     jobs: { a: { type: approval } }";
    team.millrace(&["cancel", &team.deploy_and_start(addressed).id.to_string()]);
    let alert = eventually("the alert", || mail_about(&inbox, "was cancelled").pop());
    assert_eq!(
        [0, 1].map(|n| alert["To"][n]["Address"].clone()),
        ["cy@example.test", "di@example.test"]
    );
    team.deploy_and_start(&flow("again")).ends("succeeded");

    let mut wrong = connection;
    wrong["password"] = json!("not the password");
    connect(&team, "mail", wrong);
    let run = team.start(json!({}));
    run.ends("failed");
    assert_has!(run.job("a")["why"], "535");
}
