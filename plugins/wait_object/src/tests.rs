use millrace_plugin_sdk::Event;
use millrace_plugin_sdk::testing::Harness;

use super::*;

fn answer(status: u16, body: &str) -> Result<Response, HttpError> {
    Ok(Response { status, headers: vec![], body: body.into(), truncated: false })
}

#[test]
fn dates_are_right_around_leap_days() {
    assert_eq!(s3::timestamp(1_709_251_199_999), "20240229T235959Z");
    assert_eq!(s3::timestamp(1_798_761_600_000), "20270101T000000Z");
}

#[test]
fn trouble_means_not_yet_but_a_wrong_key_fails() {
    let mut job =
        Harness::<WaitObject>::new(r#"{"url": "s3://b/k", "endpoint": "http://s3.test"}"#);
    for (response, news) in [
        (Err(HttpError::NotConnected("refused".into())), "refused"),
        (answer(403, "<Code>AccessDenied</Code>"), "S3 answered 403 AccessDenied"),
        (answer(200, "<html>console</html>"), "s3.test answered 200, and not as S3 does"),
    ] {
        job.world.responses.push_back(response);
        let reason = format!("waiting for s3://b/k ({news})");
        let minute = std::time::Duration::from_secs(60);
        assert_eq!(job.step(Event::Woke), Next::wait(minute, &reason, "0"));
    }
    job.world.responses.push_back(answer(403, "<Code>SignatureDoesNotMatch</Code>"));
    assert!(job.step(Event::Woke).unwrap_failure().reason.contains("secret_access_key"));
}

#[test]
fn the_client_gets_every_url_at_once_with_no_wildcard() {
    let mut job = Harness::<WaitObject>::new(r#"{"url": ["hdfs://nn/a*", "hdfs:///b"]}"#);
    let words = ["hdfs", "dfs", "-stat", "%n", "hdfs://nn/a\\*", "hdfs:///b"];
    assert_eq!(job.start().unwrap_command().words(), words);
}

#[test]
fn a_url_that_could_mean_something_else_is_refused() {
    for url in ["/data/a", "s3://bucket", "s3://key:secret@bucket/a", "s3://bucket/a/../b"] {
        let mut job = Harness::<WaitObject>::new(&format!(r#"{{"url": "{url}"}}"#));
        assert!(job.start().unwrap_failure().reason.starts_with("`with.url` must"), "{url}");
    }
}
