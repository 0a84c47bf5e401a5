//! The config file, and the limits in it that need no other Unix user.

use serde_json::json;

use super::{Host, assert_refused};
use crate::harness::{AT_GATE, Web};

#[test]
fn an_option_wins_over_the_file() {
    let host = Host::new("name = 'from-file'\nslots = 3\nlog_cap = '1KiB'");
    let _agent = host.start_with(&mut host.command(&["--slots", "2"]));
    let pool = host.owner.get("/pools/main").ok();
    assert_eq!((&pool["slots"], &pool["agents"][0]["name"]), (&json!(2), &json!("from-file")));
    let run = host.owner.deploy_and_start("pool: main\njobs: { loud: { run: seq 10000 } }");
    run.ends("succeeded");
    assert_has!(run.log("loud", ""), "the log is capped");
}

#[test]
fn a_user_that_would_not_keep_teams_apart_stops_the_agent_with_its_line() {
    let host = Host::new("[agent.team.web]\nusers = ['root']");
    let refused = host.spawn(&[]).finish().exits(1);
    assert_has!(refused.stderr, "agent.toml:9: `team.web.users`: `root` could read");
}

#[test]
fn only_listed_programs_start_and_no_other_can_be_put_in_their_place() {
    let host = Host::new("programs = ['echo']");
    let _agent = host.start();
    let run = host.owner.deploy_and_start(
        "pool: main
defaults: { retries: 2 }
jobs:
  listed: { run: [echo, hello] }
  other: { run: [touch, marker] }
  own: { run: [./echo] }
  text: { run: echo hello }
  moved: { run: [echo], env: { PATH: . } }
  user: { run: [echo], run_as: no-such-user }",
    );
    run.ends("failed");
    assert_eq!(run.log("listed", ""), "hello\n");
    for (job, what) in [
        ("other", "the program `touch`"),
        ("own", "the program `./echo`"),
        ("text", "a shell"),
        ("moved", "setting $PATH"),
    ] {
        assert_refused(
            &run,
            job,
            &format!("`programs` in the agent's config does not allow {what}"),
        );
    }
    assert_refused(&run, "user", "`no-such-user`, which `team.sales.users`");
}

#[test]
fn a_team_calls_only_its_listed_hosts_even_by_a_redirect() {
    let closed = Web::answering("200 OK", "closed");
    let away = format!("302 Found\r\nlocation: {}", closed.url);
    let open = Web::start(move |request| {
        Some((
            if request.contains("/away") { away.clone() } else { "200 OK".into() },
            "open".into(),
        ))
    });
    let listed = open.url.trim_start_matches("http://");
    let host = Host::new(&format!("allow_loopback = true\nteam.web.hosts = ['{listed}']"));
    let (_agent, guest) = (host.start(), host.guest("web"));
    let run = guest.deploy_and_start(&format!(
        "pool: sales/main
defaults: {{ retries: 2 }}
jobs:
  listed: {{ type: http, with: {{ url: '{0}' }} }}
  other: {{ type: http, with: {{ url: '{1}' }} }}
  redirected: {{ type: http, with: {{ url: '{0}/away' }} }}
  process: {{ run: echo }}",
        open.url, closed.url
    ));
    run.ends("failed");
    assert_eq!(run.job("listed")["outputs"]["body"], "open");
    assert_refused(&run, "other", "`team.web.hosts`");
    assert_refused(&run, "redirected", "`team.web.hosts`");
    assert_refused(&run, "process", "`team.web.users`");
    assert!(closed.requests().is_empty());
}

#[test]
fn an_idle_agent_exits_but_not_while_a_run_needs_its_workspace() {
    let host = Host::new("");
    let run = host.owner.deploy_and_start(&format!(
        "pool: main
jobs:
  first:
    run: echo kept > file; {AT_GATE}
  pause: {{ needs: [first], type: approval }}
  last: {{ needs: [pause], run: cat file }}"
    ));
    let mut agent = host.spawn(&["--exit-when-idle", "1s"]);
    run.job_becomes("first", "running");
    host.server.site.open_gate();
    run.job_becomes("pause", "waiting");
    // An agent that had begun to leave would offer no slot for the last job.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    host.owner.millrace(&["approve", &run.id.to_string(), "pause"]).exits(0);
    run.ends("succeeded");
    assert_eq!(run.log("last", ""), "kept\n");
    assert_has!(agent.finish().exits(0).stdout, "nothing to do");
}
