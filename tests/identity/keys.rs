use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{AT_GATE, Finished, Server};

on_each_database!(
    keys_rotate_under_a_running_job_and_the_old_one_can_be_thrown_away,
    a_lost_operator_token_is_replaced_with_the_server_up_or_down
);

fn key_file(server: &Server) -> Value {
    serde_json::from_str(&std::fs::read_to_string(server.site.path("server/keys.json")).unwrap())
        .unwrap()
}

fn as_operator(server: &Server, args: &[&str]) -> Finished {
    let mut command = server.site.command(args);
    command.env("MILLRACE_SERVER", &server.url).env("MILLRACE_TOKEN", server.operator().token);
    server.site.spawn(&mut command, "").finish()
}

fn keys_rotate_under_a_running_job_and_the_old_one_can_be_thrown_away(mut server: Server) {
    let (team, _agent) = server.team_with_agent();
    team.put("/secrets/word", json!({ "value": "open sesame" })).ok();
    let flow = format!(
        "pool: main\njobs:\n  a: {{ run: '{AT_GATE}' }}\n  b:\n    needs: [a]\n    \
         env: {{ WORD: '{{{{ secrets.word }}}}' }}\n    run: test \"$WORD\" = 'open sesame'"
    );
    let before = team.deploy_and_start(&flow);
    before.job_becomes("a", "running");
    let (old_file, old_operator) = (key_file(&server), server.operator());
    let old = old_file["keys"][0]["id"].as_str().unwrap();

    assert_has!(as_operator(&server, &["key", "use", "0badc0de"]).exits(1).stderr, "key add");
    assert_has!(as_operator(&server, &["key", "retire", old]).exits(1).stderr, "current");
    let new = server.site.millrace(&["key", "add", "--data", "server"]).exits(0).stdout;
    as_operator(&server, &["key", "use", new.trim()]).exits(0);
    old_operator.get("/api/v1/keys").ok();
    let issued = team.post("/tokens", json!({ "name": "new", "role": "admin" })).ok();
    let renewed = team.with_token(&issued["token"]);

    let refusal = as_operator(&server, &["key", "retire", old]).exits(1).stderr;
    assert_has!(refusal, "`admin` of team sales, the join token of sales/main");
    as_operator(&server, &["key", "retire", old, "--force"]).exits(0);
    team.get("/runs").refused(401);
    old_operator.get("/api/v1/keys").refused(401);
    assert_has!(as_operator(&server, &["key", "use", old]).exits(1).stderr, "retired");
    server.site.open_gate();
    renewed.run(&json!({ "id": before.id })).ends("succeeded");

    server.stop(Signal::TERM);
    let only_new = json!({ "keys": [key_file(&server)["keys"][1]] });
    server.site.write("server/keys.json", old_file.to_string());
    let mut start = server.site.command(&["server", "--data", "server", "--listen", "127.0.0.1:0"]);
    start.envs(server.database.url().map(|url| ("MILLRACE_DATABASE", url)));
    let refused = server.site.spawn(&mut start, "").finish().exits(1);
    assert_has!(refused.stderr, format!("need key {}", new.trim()));
    server.site.write("server/keys.json", format!("\u{feff}{only_new}\r\n"));
    server.start_again(&[]);
    renewed.start(json!({})).ends("succeeded");
    assert_eq!(server.operator().get("/api/v1/audit?action=key&refused=false").items().len(), 2);
}

fn a_lost_operator_token_is_replaced_with_the_server_up_or_down(mut server: Server) {
    let replace = |server: &Server| {
        std::fs::remove_file(server.site.path("server/admin-token")).unwrap();
        let mut command = server.site.command(&["admin-token", "--data", "server"]);
        command.envs(server.database.url().map(|url| ("MILLRACE_DATABASE", url)));
        server.site.spawn(&mut command, "").finish().exits(0);
    };
    let first = server.operator();
    replace(&server);
    first.get("/api/v1/teams").refused(401);
    let second = server.operator();
    second.get("/api/v1/teams").ok();

    server.stop(Signal::KILL);
    replace(&server);
    server.start_again(&[]);
    second.get("/api/v1/teams").refused(401);
    assert_eq!(server.operator().get("/api/v1/audit?action=admin_token").items().len(), 2);
    let elsewhere = server.site.millrace(&["admin-token", "--data", "nowhere"]).exits(1);
    assert_has!(elsewhere.stderr, "give the server's --data");
}

#[test]
fn forged_expired_unsigned_and_wrongly_signed_tokens_are_refused() {
    let server = Server::on_sqlite();
    let team = server.team("sales");
    let join_token = team.pool("main");
    let [header, body, signature] = team.token.split('.').collect::<Vec<_>>()[..] else { panic!() };
    let claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(body).unwrap()).unwrap();
    let with = |name: &str, value: Value| {
        let mut claims = claims.clone();
        claims[name] = value;
        claims
    };
    let key = hex::decode(key_file(&server)["keys"][0]["signing"].as_str().unwrap()).unwrap();
    let sign = |algorithm, claims: &Value, key: &[u8]| {
        let key = EncodingKey::from_secret(key).unwrap();
        jsonwebtoken::encode(&Header::new(algorithm), claims, &key).unwrap()
    };
    let part = |value: Value| BASE64_URL_SAFE_NO_PAD.encode(value.to_string());

    team.with_token(&sign(Algorithm::HS256, &claims, &key).into()).get("/runs").ok();
    let bad = [
        sign(Algorithm::HS256, &claims, &[7; 32]),
        sign(Algorithm::HS512, &claims, &[&key[..], &[0; 32]].concat()),
        sign(Algorithm::HS256, &with("exp", json!(1)), &key),
        sign(Algorithm::HS256, &with("jti", json!("never-issued")), &key),
        format!("{header}.{}.{signature}", part(with("team", Value::Null))),
        format!("{}.{body}.", part(json!({ "alg": "none", "typ": "JWT" }))),
        format!("{}.{body}.{signature}", part(json!({ "alg": "RS256", "typ": "JWT" }))),
        format!("{header}.{body}."),
        join_token,
    ];
    for token in bad {
        team.with_token(&token.into()).get("/runs").refused(401);
    }
}
