//! Storage roots: who sets them, and what can be read through them.

use serde_json::json;

use super::api::{each, set_root};
use crate::harness::{Api, Reply, Server};

fn files(team: &Api, url: &str) -> Reply {
    team.send(reqwest::Method::GET, "/root-files", |request| request.query(&[("url", url)]))
}

#[test]
fn a_root_is_set_by_the_operator_and_never_holds_what_the_server_keeps() {
    let server = Server::on_sqlite();
    let (team, site) = (server.team("sales"), &server.site);
    let path = |name| site.path(name).display().to_string();
    std::os::unix::fs::symlink(site.path("server"), site.path("link")).unwrap();
    assert_has!(
        team.millrace(&["storage-root", "set", "a", &path("apps")]).exits(1).stderr,
        "operator"
    );
    for (url, why) in [
        (path(""), "overlaps"),
        (path("apps/../server/objects/teams"), "overlaps"),
        (path("link"), "is a link"),
        ("apps".into(), "not a whole path"),
        (server.url.clone(), "is none of"),
        ("s3://key:secret@bucket/apps".into(), "no user or password"),
        ("s3://bucket/apps".into(), "AWS_ACCESS_KEY_ID"),
    ] {
        assert_has!(set_root(&server, "sales", &url).refused(422)["detail"], why);
    }
    set_root(&server, "nobody", &path("apps")).refused(404);

    let apply = |url: &str| {
        site.write(
            "teams.yaml",
            format!("teams:\n  sales:\n    storage_roots:\n      apps: {url}/\n"),
        );
        let mut command = site.command(&["apply", "teams.yaml", "--json"]);
        command.env("MILLRACE_SERVER", &server.url).env("MILLRACE_TOKEN", server.operator().token);
        site.spawn(&mut command, "").finish()
    };
    assert_has!(apply(&path("server")).stdout, "overlaps");
    assert_has!(apply(&path("apps")).exits(0).json()["changes"], "set storage root apps");
    assert_eq!(apply(&path("apps")).exits(0).json()["changes"], json!([]));
    assert_has!(
        team.millrace(&["storage-root", "list"]).exits(0).stdout,
        format!("file://{}", path("apps"))
    );
}

#[test]
fn only_plain_files_below_the_teams_own_root_are_read() {
    let server = Server::on_sqlite();
    let ((team, finance), site) = ((server.team("sales"), server.team("finance")), &server.site);
    let path = |name| site.path(name).display().to_string();
    ["apps/a/一.txt", "apps/a/b/%41 #.txt", "apps2/private"]
        .iter()
        .for_each(|it| site.write(it, it));
    set_root(&server, "sales", &path("apps")).ok();
    let expected = ["apps/a/b/%41 #.txt", "apps/a/一.txt"].map(|it| format!("file://{}", path(it)));
    assert_eq!(each(&files(&team, &path("apps/a")).ok()["files"], "url"), expected);
    assert_eq!(
        team.millrace(&["storage-root", "cat", &expected[0]]).exits(0).stdout,
        "apps/a/b/%41 #.txt"
    );
    assert_eq!(files(&team, &path("apps/none")).ok()["files"], json!([]));

    files(&finance, &path("apps/a")).refused(422);
    files(&team, &path("apps2")).refused(422);
    files(&team, &path("apps/../apps2")).refused(422);
    std::os::unix::fs::symlink(site.path("apps2"), site.path("apps/a/link")).unwrap();
    assert_has!(files(&team, &path("apps/a")).refused(424)["detail"], "`link` is a link");
    team.millrace(&["storage-root", "cat", &path("apps/a/link/private")]).exits(1);
    server.operator().delete("/api/v1/teams/sales/storage-roots/apps").ok();
    files(&team, &expected[1]).refused(422);
}

#[test]
#[ignore = "needs .ci/services/minio"]
fn a_root_on_s3_is_read_beside_the_servers_storage() {
    let url: url::Url = crate::spark::real::service("S3").parse().unwrap();
    let (endpoint, bucket) = (url.origin().ascii_serialization(), url.path().trim_matches('/'));
    let (key, secret) = (url.username(), url.password().unwrap());
    let site = std::rc::Rc::new(crate::harness::Site::new());
    let variables = [
        ("AWS_ENDPOINT_URL", &*endpoint),
        ("AWS_ACCESS_KEY_ID", key),
        ("AWS_SECRET_ACCESS_KEY", secret),
    ];
    site.server_env.borrow_mut().extend(variables.map(|(name, value)| (name, value.to_owned())));
    let prefix = millrace_protocol::random_hex(8);
    let at = |rest: &str| format!("s3://{bucket}/{prefix}/{rest}");
    let server =
        Server::start_in(site, crate::harness::Database::sqlite(), &["--storage", &at("own")]);
    let team = server.team("sales");
    let mut put = std::process::Command::new("curl");
    put.args(["-fsS", "-X", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3", "-d", "text", "-u"]);
    put.args([&format!("{key}:{secret}"), "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
    let object = "apps/%E6%A8%A1%E5%9E%8B%201/workflow.xml";
    crate::spark::real::output(put.arg(format!("{endpoint}/{bucket}/{prefix}/{object}")));

    set_root(&server, "sales", &at("")).refused(422);
    set_root(&server, "sales", &at("apps")).ok();
    let file = at("apps/模型 1/workflow.xml");
    for wanted in [at("apps"), at("apps/模型 1/"), file.replace("s3:", "s3a:")] {
        assert_eq!(each(&files(&team, &wanted).ok()["files"], "url"), [&file]);
    }
    assert_eq!(team.millrace(&["storage-root", "cat", &file]).exits(0).stdout, "text");
    files(&team, &at("own")).refused(422);
}
