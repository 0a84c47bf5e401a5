//! Mistakes in `--storage`. Every address here is one that the test itself serves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use url::Url;

use super::service;
use crate::harness::{Process, Relay, Site, Web};

fn start(site: &Site, options: &[&str], env: &[(&str, &str)]) -> Process {
    let mut command = site.command(&["server", "--data", "data", "--listen", "127.0.0.1:0"]);
    site.spawn(command.arg("--storage").args(options).envs(env.iter().copied()), "")
}

fn refusal(options: &[&str], env: &[(&str, &str)]) -> String {
    let site = Site::new();
    site.write("file", "");
    start(&site, options, env).finish().exits(1).stderr
}

#[test]
fn storage_that_has_never_worked_is_refused_with_the_cause() {
    let dead = Relay::to(None);
    let url = dead.url();
    let env = [
        ("AWS_ENDPOINT_URL", url.as_str()),
        ("AWS_METADATA_ENDPOINT", &url),
        ("AWS_ACCESS_KEY_ID", "key"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2"),
    ];
    for (location, cause) in [
        ("gs://bucket", "must be a folder, s3:// or hdfs://"),
        ("s3://key:hunter2@bucket/a", "may hold no credentials"),
        ("s3://bucket:9000/a", "put the address in AWS_ENDPOINT_URL"),
        ("s3://bucket/a", "cannot use the storage s3://bucket/a at http://127.0.0.1"),
        (&format!("hdfs://{}", dead.address), "write hdfs://NAMENODE:PORT/FOLDER"),
        (&format!("hdfs://{}/a", dead.address), "cannot use the storage hdfs://"),
        ("file/below", "Not a directory"),
    ] {
        let said = refusal(&[location], &env);
        assert_has!(said, cause);
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[test]
fn the_machines_own_credentials_are_used_only_when_asked_for() {
    let asked = Arc::new(AtomicBool::new(false));
    let seen = asked.clone();
    let metadata = Web::start(move |_| {
        seen.store(true, Ordering::SeqCst);
        Some(("404 Not Found".into(), String::new()))
    });
    let s3 = Relay::to(None);
    let endpoint = s3.url();
    let env = [
        ("AWS_METADATA_ENDPOINT", metadata.url.as_str()),
        ("AWS_ENDPOINT_URL", &endpoint),
        ("AWS_ACCESS_KEY_ID", ""),
    ];
    assert_has!(refusal(&["s3://bucket"], &env), "add --storage-instance-credentials");
    assert!(!asked.load(Ordering::SeqCst));
    refusal(&["s3://bucket", "--storage-instance-credentials"], &env);
    assert!(asked.load(Ordering::SeqCst));
}

#[test]
#[ignore = "needs .ci/services/minio"]
fn a_wrong_key_is_refused_even_for_storage_that_has_worked() {
    let (url, site): (Url, _) = (service("S3").parse().unwrap(), Site::new());
    let endpoint = url.origin().ascii_serialization();
    let with_secret = |location: &str, secret| {
        let env = [
            ("AWS_ENDPOINT_URL", endpoint.as_str()),
            ("AWS_ACCESS_KEY_ID", url.username()),
            ("AWS_SECRET_ACCESS_KEY", secret),
        ];
        start(&site, &[location], &env)
    };
    let location = format!("s3:/{}/{}", url.path(), millrace_protocol::random_hex(8));
    let secret = url.password().unwrap();
    with_secret(&location, secret).line_after("Listening on ");
    assert_has!(with_secret(&location, "wrong").finish().exits(1).stderr, "SignatureDoesNotMatch");
    assert_has!(with_secret("s3://absent", secret).finish().exits(1).stderr, "NoSuchBucket");
}
