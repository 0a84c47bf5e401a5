use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use serde_json::{Value, json};
use url::Url;

use super::root;
use crate::harness::{Api, Process, Reply, Server, block_on, eventually};

const CALLBACK: &str = "http://127.0.0.1:1/callback";

pub fn with_provider() -> Server {
    let issuer = std::env::var("MILLRACE_TEST_OIDC").expect("set $MILLRACE_TEST_OIDC to a URL");
    let mut server = Server::on_sqlite();
    server.stop(rustix::process::Signal::TERM);
    let mut start = server.site.command(&["server", "--data", "server", "--listen", "127.0.0.1:0"]);
    start.args(["--oidc-issuer", &issuer, "--oidc-client-id", "millrace"]);
    server.process =
        server.site.spawn(start.env("MILLRACE_OIDC_CLIENT_SECRET", "clientsecret"), "");
    server.url = server.process.line_after("Listening on ");
    server
}

/// Goes through the provider's pages as a browser would, and returns where it is sent afterwards.
pub fn browse(url: &str, login: &str) -> Url {
    let client = millrace_protocol::client::http_builder();
    let client = client.redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let (mut url, mut cookies) = (Url::parse(url).unwrap(), BTreeMap::new());
    let (provider, mut prompts) = (url.origin(), ["login", "consent"].into_iter());
    block_on(async {
        while url.origin() == provider {
            let request = match url.path().starts_with("/interaction") {
                true => client.post(url.clone()).form(&[
                    ("prompt", prompts.next().unwrap()),
                    ("login", login),
                    ("password", "any"),
                ]),
                false => client.get(url.clone()),
            };
            let jar = Vec::from_iter(cookies.iter().map(|(name, value)| format!("{name}={value}")));
            let page = request.header("cookie", jar.join("; ")).send().await.unwrap();
            for cookie in page.headers().get_all("set-cookie") {
                let cookie = cookie.to_str().unwrap().split(';').next().unwrap();
                let (name, value) = cookie.split_once('=').unwrap();
                cookies.insert(name.to_owned(), value.to_owned());
            }
            match page.headers().get("location") {
                Some(next) => url = url.join(next.to_str().unwrap()).unwrap(),
                None => panic!("{url}: {}", page.text().await.unwrap()),
            }
        }
    });
    url
}

/// The body that finishes a sign-in.
fn visit(stranger: &Api, login: &str, team: Option<&str>) -> Value {
    let begun =
        stranger.post("/oidc/begin", json!({ "redirect_uri": CALLBACK, "team": team })).ok();
    let back = browse(begun["url"].as_str().unwrap(), login);
    let query: HashMap<_, _> = back.query_pairs().collect();
    json!({ "ticket": begun["ticket"], "code": query["code"], "state": query["state"] })
}

#[test]
#[ignore = "needs $MILLRACE_TEST_OIDC"]
fn groups_of_a_real_provider_decide_team_and_role() {
    let server = with_provider();
    let (sales, finance) = (server.team("sales"), server.team("finance"));
    for (team, group, role) in [
        (&sales, "etl", "developer"),
        (&sales, "/staff/中", "viewer"),
        (&finance, "books", "admin"),
    ] {
        team.millrace(&["group", "set", group, "--role", role]).exits(0);
    }
    let stranger = root(&server, &json!(""));
    assert_eq!(stranger.get("/oidc").ok()["enabled"], true);
    let finish = |body: Value| -> Reply { stranger.post("/oidc/finish", body) };

    let answer = visit(&stranger, "ann+/staff/中+etl", None);
    let ann = finish(answer.clone()).ok();
    assert_eq!(
        [&ann["name"], &ann["team"], &ann["role"]],
        ["ann@example.test", "sales", "developer"]
    );
    finish(answer).refused(401);
    finish(visit(&stranger, "bob+other", None)).refused(403);
    finish(visit(&stranger, "bob+etl", Some("finance"))).refused(403);
    assert_has!(finish(visit(&stranger, "cy+etl+books", None)).refused(409), "finance, sales");
    assert_eq!(finish(visit(&stranger, "cy+etl+books", Some("finance"))).ok()["role"], "admin");

    for field in ["state", "code", "ticket"] {
        let [mut mine, theirs] = [(); 2].map(|()| visit(&stranger, "ann+etl", None));
        mine[field] = theirs[field].clone();
        finish(mine).refused(401);
    }

    let ann = sales.with_token(&ann["token"]);
    ann.get("/runs").ok();
    sales.put("/groups/etl", json!({ "role": "viewer" })).ok();
    ann.get("/runs").refused(401);
    sales.delete("/groups/etl").ok();
    finish(visit(&stranger, "ann+etl", None)).refused(403);
}

fn address_to_open(login: &Process) -> String {
    eventually("the address to open", || {
        let said = login.stream("err");
        said.ends_with('\n').then(|| said.lines().nth(1).map(str::to_owned))?
    })
}

#[test]
#[ignore = "needs $MILLRACE_TEST_OIDC"]
fn the_address_that_a_browser_elsewhere_ends_up_at_can_be_pasted() {
    let server = with_provider();
    server.team("sales").put("/groups/etl", json!({ "role": "operator" })).ok();
    let mut command = server.site.command(&["login", "--server", &server.url, "--sso", "--paste"]);
    let (mut login, mut keyboard) = server.site.spawn_with_pipe(&mut command);
    writeln!(keyboard, " {} \r", browse(&address_to_open(&login), "ann+etl")).unwrap();
    assert_has!(login.finish().exits(0).stdout, "ann@example.test, operator in team sales");
    server.site.millrace(&["runs"]).exits(0);
}

#[test]
#[ignore = "needs $MILLRACE_TEST_OIDC"]
fn the_command_line_signs_in_through_a_real_provider() {
    let server = with_provider();
    server.team("sales").put("/groups/etl", json!({ "role": "operator" })).ok();
    let mut login = server.site.start(&["login", "--server", &server.url, "--sso", "--port", "0"]);
    let url = address_to_open(&login);
    let back = Api { base: browse(&url, "ann+etl").into(), token: String::new() };
    assert_has!(back.get("").text(), "return to the terminal");
    assert_has!(login.finish().exits(0).stdout, "ann@example.test, operator in team sales");
    server.site.millrace(&["runs"]).exits(0);
}

#[test]
fn without_a_provider_the_server_says_so() {
    let server = Server::on_sqlite();
    assert_eq!(root(&server, &json!("")).get("/oidc").ok()["enabled"], false);
    let login = ["login", "--server", &server.url, "--sso", "--paste"];
    assert_has!(server.site.millrace(&login).exits(1).stderr, "no identity provider");
}
