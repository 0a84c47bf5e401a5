//! When the leader goes, a standby takes over and nothing is lost or done twice.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::json;

use super::{Replica, agent, becomes, readiness};
use crate::harness::{AT_GATE, Api, Database, Link, Process, Relay, Run, Server, Site, until, zip};

/// A leader that reaches the database through a relay, a standby, and an agent that knows both.
struct Pair {
    _agent: Process,
    first: Replica,
    second: Replica,
    relay: Relay,
    /// An admin, calling the second.
    team: Api,
    server: Server,
}

impl Pair {
    fn start() -> Self {
        let mut server = Server::start(Database::postgres());
        let team = server.team("sales");
        let join_token = team.pool("main");
        server.stop(Signal::TERM).exits(0);

        let (site, direct) = (&*server.site, server.database.url().unwrap());
        let mut relayed: url::Url = direct.parse().unwrap();
        let relay = Relay::to(Some(relayed.socket_addrs(|| Some(5432)).unwrap()[0].to_string()));
        relayed.set_ip_host(relay.address.ip()).unwrap();
        relayed.set_port(Some(relay.address.port())).unwrap();
        let (first, second) =
            (Replica::beside(site, relayed.as_str()), Replica::beside(site, &direct));
        becomes(&first.url, "leader");
        becomes(&second.url, "standby");
        let servers = ["--server", &first.url, "--server", &second.url];
        let _agent = site.spawn(agent(site, &join_token).args(servers), "");
        Self { _agent, team: second.serving(&team), first, second, relay, server }
    }

    fn site(&self) -> &Site {
        &self.server.site
    }

    /// Starts A -> B, and returns while A is running.
    fn start_chain(&self) -> Run {
        let run = self.team.deploy_and_start(&format!(
            r#"
pool: main
jobs:
  a:
    run: |
      echo a >> "$SITE/starts"
      echo before
      {AT_GATE}
      echo after
  b: {{ needs: [a], run: 'echo b >> "$SITE/starts"' }}
"#
        ));
        run.log_becomes("a", "before\n");
        run
    }

    #[track_caller]
    fn finish_chain(&self, run: &Run) {
        self.site().open_gate();
        run.ends("succeeded");
        assert_eq!(self.site().read("starts"), "a\nb\n");
        assert_eq!(run.log("a", ""), "before\nafter\n");
    }
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn a_leader_that_is_cut_off_from_the_database_is_replaced_and_the_next_job_starts_once() {
    let pair = Pair::start();
    let run = pair.start_chain();
    pair.relay.set(Link::Stalled);
    let through_first = pair.first.serving(&pair.team);
    through_first.put("/secrets/late", json!({ "value": "never" })).refused(503);
    becomes(&pair.second.url, "leader");
    assert_ne!(readiness(&pair.first.url)["database"], "ok");
    pair.finish_chain(&run);

    pair.relay.set(Link::Sound);
    becomes(&pair.first.url, "standby");
    assert_eq!(through_first.get("/secrets").items().len(), 0);
    assert_eq!(pair.site().read("starts"), "a\nb\n");
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn agents_commands_and_requests_move_on_from_a_frozen_leader() {
    let mut pair = Pair::start();
    let run = pair.start_chain();
    pair.first.process.signal(Signal::STOP);
    let mut command = pair.site().command(&["pool", "create", "spare"]);
    command.env("MILLRACE_SERVER", format!("{},{}", pair.first.url, pair.second.url));
    assert_eq!(run.api.get("").ok()["state"], "running");
    pair.site().spawn(command.env("MILLRACE_TOKEN", &pair.team.token), "").finish().exits(0);
    pair.finish_chain(&run);

    pair.first.process.signal(Signal::CONT);
    becomes(&pair.first.url, "standby");
    assert_eq!(pair.first.serving(&pair.team).get("/pools").items().len(), 2);
    assert_eq!(pair.site().read("starts"), "a\nb\n");
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn a_standby_keeps_a_long_poll_through_a_clean_stop_of_the_leader() {
    let mut pair = Pair::start();
    let run = pair.start_chain();
    let api = run.api.clone();
    let waiting = std::thread::spawn(move || api.get("?wait=100s").ok());
    pair.first.process.signal(Signal::TERM).finish().exits(0);
    pair.team.put("/secrets/key", json!({ "value": "some value" })).ok();
    pair.finish_chain(&run);
    assert_eq!(waiting.join().unwrap()["state"], "succeeded");
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn two_hundred_schedules_due_together_fire_once_each_time_across_a_crash() {
    const EVERY: i64 = 4;
    let mut pair = Pair::start();
    let flow = format!(
        "pool: main\nschedule: {{ cron: '*/{EVERY} * * * * ?', catchup: none }}\n\
         jobs: {{ a: {{ type: echo, when: 'false' }} }}"
    );
    let names: Vec<_> = (0..200).map(|number| format!("f{number}.flow.yaml")).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), flow.as_str())).collect();
    pair.team.upload(&files).ok();
    let runs_by_tick = || {
        let (mut ticks, mut cursor) = (BTreeMap::<i64, Vec<String>>::new(), String::new());
        loop {
            let page = pair.team.get(&format!("/runs?limit=1000{cursor}")).ok();
            for run in page["items"].as_array().unwrap() {
                let tick: Timestamp = run["logical_date"].as_str().unwrap().parse().unwrap();
                ticks.entry(tick.as_second()).or_default().push(run["flow"].to_string());
            }
            let Some(next) = page["next"].as_str() else { return ticks };
            cursor = format!("&cursor={next}");
        }
    };
    until("the first tick", || !runs_by_tick().is_empty());
    pair.first.process.signal(Signal::KILL).finish();
    becomes(&pair.second.url, "leader");
    let taken_over = Timestamp::now().as_second();
    until("a later tick", || runs_by_tick().keys().any(|tick| *tick > taken_over));

    let mut ticks = runs_by_tick();
    ticks.retain(|tick, _| *tick <= taken_over);
    let first = *ticks.keys().next().unwrap();
    assert!(
        ticks.keys().copied().eq((first..=taken_over).step_by(EVERY as usize)),
        "{:?}",
        ticks.keys()
    );
    for mut flows in ticks.into_values() {
        assert_eq!(flows.len(), 200);
        flows.sort();
        flows.dedup();
        assert_eq!(flows.len(), 200);
    }
}

#[test]
#[ignore = "needs $MILLRACE_TEST_POSTGRES"]
fn a_standby_streams_a_large_upload_and_takes_nobodys_word_for_being_a_server() {
    let pair = Pair::start();
    let filler = millrace_protocol::random_hex(1 << 20);
    let project = zip(&[("nightly.flow.yaml", "jobs: { a: { type: echo } }"), ("filler", &filler)]);
    let fill = |request: reqwest::RequestBuilder| request.body(project);
    assert_eq!(pair.team.send(reqwest::Method::PUT, "/projects/big", fill).ok()["version"], 1);

    let claim = r#"guess {"address":"192.0.2.7:1","https":true}"#;
    for api in [pair.team.clone(), pair.first.serving(&pair.team)] {
        let fill = |request: reqwest::RequestBuilder| request.header("millrace-forwarded", claim);
        api.send(reqwest::Method::GET, "/runs", fill).refused(503);
    }
}
