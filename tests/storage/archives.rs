//! Zips that are hostile or oddly encoded, over REST and through the client.

use std::io::{Cursor, Write};

use reqwest::Method;
use serde_json::json;
use zip::write::SimpleFileOptions;

use crate::harness::{Server, zip};

const FLOW: (&str, &str) = ("nightly.flow.yaml", "pool: main\njobs: { a: { run: ls } }");

fn replaced(mut bytes: Vec<u8>, from: &[u8], to: &[u8]) -> Vec<u8> {
    while let Some(at) = bytes.windows(from.len()).position(|window| window == from) {
        bytes[at..at + to.len()].copy_from_slice(to);
    }
    bytes
}

fn with_outward_link() -> Vec<u8> {
    let (mut archive, plain) =
        (zip::ZipWriter::new(Cursor::new(Vec::new())), SimpleFileOptions::default());
    archive.start_file(FLOW.0, plain).unwrap();
    archive.write_all(FLOW.1.as_bytes()).unwrap();
    archive.add_symlink("way-out", "../../../escaped", plain).unwrap();
    archive.finish().unwrap().into_inner()
}

/// Each entry is a real copy of one that is a thousand times smaller than its content.
fn bomb() -> Vec<u8> {
    let zeros = zip(&[("zeros", &"\0".repeat(8 << 20))]);
    let mut zeros = zip::ZipArchive::new(Cursor::new(zeros)).unwrap();
    let mut archive = zip::ZipWriter::new_append(Cursor::new(zip(&[FLOW]))).unwrap();
    for copy in 0..200 {
        archive.raw_copy_file_rename(zeros.by_index(0).unwrap(), format!("zeros-{copy}")).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_bad_archive_is_refused_by_its_entry_and_nothing_is_written() {
    let server = Server::on_sqlite();
    let (team, site) = (server.team("sales"), &server.site);
    let in_gbk = replaced(zip(&[FLOW, ("NAME.job", "type=noop")]), b"NAME", b"\xb6\xa9\xb5\xa5");
    for (archive, words) in [
        (zip(&[FLOW, ("../../escaped", "out")]), ["../../escaped", ".."]),
        (with_outward_link(), ["way-out", "link"]),
        (bomb(), ["zeros-", "expands the zip"]),
        (in_gbk, [".job", "it may be GBK"]),
    ] {
        site.write("shop.zip", &archive);
        let problem = team.send(Method::PUT, "/projects/shop", |it| it.body(archive)).refused(422);
        let said = team.millrace(&["deploy", "shop.zip"]).exits(2).stderr;
        for word in words {
            assert_has!(problem, word);
            assert_has!(said, word);
        }
    }
    assert!(team.get("/projects").items().is_empty());
    for file in walkdir::WalkDir::new(site.path("")).into_iter().flatten() {
        let name = file.file_name().to_string_lossy();
        assert!(!["escaped", "way-out", "zeros-0"].contains(&&*name), "{}", file.path().display());
    }
}

#[test]
fn chinese_names_in_utf8_work_from_upload_to_log() {
    let server = Server::on_sqlite();
    let (team, _agent) = server.team_with_agent();
    let archive = zip(&[
        ("抽取.job", "type=command\ncommand=sh 脚本/抽取.sh"),
        ("汇总.job", "type=command\ncommand=cat 结果\ndependencies=抽取"),
        ("脚本/抽取.sh", "echo 订单 > 结果"),
    ]);
    server.site.write("shop.zip", &archive);
    team.millrace(&["deploy", "shop.zip"]).exits(0);
    let again = team.send(Method::PUT, "/projects/shop", |request| request.body(archive)).ok();
    assert_eq!([&again["version"], &again["flows"]], [&json!(1), &json!(["汇总"])]);
    let run = team.start_flow("汇总", json!({ "pool": "main" }));
    run.ends("succeeded");
    assert_eq!(run.log("汇总", ""), "订单\n");
}
