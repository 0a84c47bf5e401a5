//! One file for server and agent, under variables and options.

use serde_json::json;

use crate::harness::{Api, Site, eventually};

#[test]
fn one_file_serves_both_and_a_variable_and_then_an_option_wins_over_it() {
    let site = Site::new();
    site.write(
        "etc/millrace.toml",
        "\u{feff}[server] \r\ndata = '数据'\r\nlisten = '127.0.0.1:0'\r\nstorage = 'files'\r\n\
         public_metrics = true\r\n\r\n[agent]\r\ndata = 'agent'\r\njoin_token_file = 'token'\r\n\
         name = 'from-file'\r\nslots = 3\r\nlabels = ['gpu', 'ssd']\r\n",
    );
    let mut server = site.command(&["server", "--config", "etc/millrace.toml"]);
    server.env("MILLRACE_PUBLIC_METRICS", "false").env("MILLRACE_LISTEN", "");
    let mut server = site.spawn(&mut server, "");
    let url = server.line_after("Listening on ");
    assert!(site.path("etc/files").is_dir());
    Api { base: url.clone(), token: String::new() }.get("/metrics").refused(401);

    site.millrace(&["admin-token", "--config", "etc/millrace.toml"]).exits(0);
    let operator =
        Api { base: url.clone(), token: site.read("etc/数据/admin-token").trim().into() };
    operator.post("/api/v1/teams", json!({ "name": "sales" })).ok();
    let pool = operator.post("/api/v1/teams/sales/pools", json!({ "name": "main" })).ok();
    site.write("etc/token", pool["join_token"].as_str().unwrap());
    let mut agent = site.command(&["agent", "--slots", "2"]);
    agent.env("MILLRACE_CONFIG", "etc/millrace.toml").env("MILLRACE_SERVER", url);
    let _agent = site.spawn(agent.env("MILLRACE_SLOTS", "5").env("MILLRACE_NAME", "from-env"), "");
    let agent = eventually("the agent", || {
        let pool = operator.get("/api/v1/teams/sales/pools/main").ok();
        (pool["slots"] != 0).then(|| pool["agents"][0].clone())
    });
    assert_eq!((&agent["name"], &agent["slots"]), (&json!("from-env"), &json!(2)));
    assert_has!(agent, r#"["gpu","ssd"]"#);
}

#[test]
fn a_mistake_has_its_file_its_line_and_what_to_try() {
    let site = Site::new();
    for (text, advice) in [
        (&b"[agent]\nslotz = 4"[..], "did you mean `slots`?"),
        (b"[server]\nslots = 4", "it belongs in [agent]"),
        (b"\nserver = 'http://a'", "below a line [server] or [agent]"),
        (b"\n[team.web]", "[agent.team.NAME]"),
        (b"[agent.team.web]\nslots = 4", "directly below [agent]"),
        (b"[agent]\nslots =\xc2\xa04", "no-break"),
        (b"[agent]\nslots = 0", "1..=1024"),
        (b"[agent]\nslots = [1]", "cannot be this array"),
        (b"[agent]\nlog_cap = 256", "as in \"256MiB\""),
        (b"[agent]\nlog_cap = '99999999999TiB'", "is not a size"),
        (b"[server]\nlost_after = 10", "`lost_after`: "),
        (b"[server]\nlog_format = 'xml'", "one of text, json"),
        (b"[server]\npublic_metrics = 'maybe'", "true or false"),
        (b"[server]\ntrusted_proxy = ['10.0.0.0/8', 'lb']", "10.0.0.0/24"),
        (b"[server]\ndata = ''", "it is empty"),
        (b"[server]\ndata = '~/millrace'", "write the path in full"),
        (b"[server]\nlisten = 8080", "HOST:PORT"),
        (b"[server]\nlisten = 'http://localhost:8080'", "HOST:PORT"),
        (b"[server]\ndatabase = 'jdbc:postgresql://db/m'", "must start with postgres://"),
        (b"[server]\ndatabase = 'postgres://db:port/m'", "not valid: invalid port"),
        (b"[server]\nstorage = 'gs://bucket'", "a folder, s3:// or hdfs://"),
        (b"[server]\nlog = 'warning'", "`warning` is not a level"),
        (b"[agent]\nserver = 'millrace.example.com'", "not a server's URL"),
        (b"[agent]\nprograms = ['ls', './run.sh']", "absolute path"),
        (b"[agent]\nhosts = ['https://a.example']", "`host:port`"),
        (b"\n[agent.team.'../up']", "not a valid team name"),
        (b"\n[agent.kerberos.etl]\nkeytab = 'k'", "this table needs `principal`"),
        (b"agent.name = 'a'\nagent.name = 'b'", "duplicate key"),
        (b"[agent]\nname = '\xb6\xa9'", "save the file as UTF-8"),
    ] {
        site.write("m.toml", text);
        let refused = site.millrace(&["check-config", "m.toml"]).exits(2);
        assert_has!(refused.stderr, "m.toml:2: ");
        assert_has!(refused.stderr, advice);
    }
    let refused = site.millrace(&["server", "--config", "m.toml", "--json"]).exits(2);
    assert_eq!(refused.json()["diagnostics"][0]["line"], 2);
}

#[test]
fn settings_are_checked_together_wherever_each_comes_from() {
    let site = Site::new();
    site.write("m.toml", "[server]\ndata = 'data'\nlisten = '127.0.0.1:0'\ntls_cert = 'cert.pem'");
    let server = || site.command(&["server", "--config", "m.toml"]);
    assert_has!(site.spawn(&mut server(), "").finish().exits(2).stderr, "--tls-key");
    let refused = site.spawn(server().env("MILLRACE_LOST_AFTER", "soon"), "").finish().exits(2);
    assert_has!(refused.stderr, "$MILLRACE_LOST_AFTER: ");
    assert_has!(site.millrace(&["agent", "--data", "agent"]).exits(2).stderr, "--server");
}

#[test]
fn a_first_start_uses_the_keys_that_it_is_given() {
    let site = std::rc::Rc::new(Site::new());
    let keys = site.millrace(&["key", "new"]).exits(0);
    site.write("secret/keys.json", &keys.stdout);
    std::fs::create_dir(site.path("server")).unwrap();
    std::os::unix::fs::symlink("../secret/keys.json", site.path("server/keys.json")).unwrap();
    let server = crate::harness::Server::start_in(site, crate::harness::Database::sqlite(), &[]);
    assert_eq!(
        server.operator().get("/api/v1/keys").items()[0]["id"],
        keys.json()["keys"][0]["id"]
    );
}
