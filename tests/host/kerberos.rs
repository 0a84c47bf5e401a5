//! Ticket caches, from a real KDC.

use std::path::Path;
use std::process::Command;

use rustix::process::Signal;

use super::doctor::check;
use super::{Host, with_names};
use crate::harness::{AT_GATE, until};

/// `ANN` logs in as `principal`, and `BOB` has no keytab. Also gives the command of its agent.
fn host(principal: &str, args: &[&str]) -> (Host, Command) {
    let realm = std::env::var("MILLRACE_TEST_KERBEROS").expect("start .ci/services/kerberos");
    let host = Host::with_users("");
    host.configure(&format!(
        "{}\nprincipal = '{principal}'\nkeytab = '{realm}/etl.keytab'\nrenew_every = '200ms'",
        with_names("team.sales.users = ['ANN', 'BOB']\n[agent.kerberos.ANN]")
    ));
    let mut agent = host.command(args);
    agent.env("KRB5_CONFIG", format!("{realm}/krb5.conf"));
    (host, agent)
}

#[test]
#[ignore = "needs root, $MILLRACE_TEST_USERS and $MILLRACE_TEST_KERBEROS"]
fn a_job_gets_its_own_cache_and_none_of_the_agents_credentials() {
    let (host, mut agent) = host("etl", &[]);
    let site = &host.server.site;
    site.write("agents-cache", "the agent's own\n");
    let _agent = host.start_with(agent.env("KRB5CCNAME", site.path("agents-cache")));
    let run = host.owner.deploy_and_start(&with_names(
        r#"pool: main
jobs:
  a: &with_keytab
    run: klist -s; klist; echo cache=${KRB5CCNAME#FILE:} >> $MILLRACE_OUTPUT
  b: *with_keytab
  without:
    run_as: BOB
    run: klist -s && exit 1; touch ${KRB5CCNAME#FILE:}; echo cache=${KRB5CCNAME#FILE:} >> $MILLRACE_OUTPUT"#,
    ));
    run.ends("succeeded");
    assert_has!(run.log("a", ""), "Default principal: etl@MILLRACE.TEST");
    let caches = ["a", "b", "without"].map(|job| run.job(job)["outputs"]["cache"].clone());
    assert!(caches[0] != caches[1] && caches[1] != caches[2]);
    for cache in caches.iter().map(|cache| Path::new(cache.as_str().unwrap())) {
        assert!(cache.starts_with(site.path("agent")) && !cache.parent().unwrap().exists());
    }
    assert_eq!(site.read("agents-cache"), "the agent's own\n");
}

#[test]
#[ignore = "needs root, $MILLRACE_TEST_USERS and $MILLRACE_TEST_KERBEROS"]
fn a_long_job_gets_new_tickets_also_from_a_restarted_agent() {
    let (host, mut command) = host("etl", &[]);
    let (mut agent, site) = (host.start_with(&mut command), &host.server.site);
    let run = host.owner.deploy_and_start(&format!(
        "pool: main\njobs:\n  long:\n    run: echo $KRB5CCNAME > $SITE/cache; {AT_GATE}; klist -s"
    ));
    let cache = site.read("cache");
    let ticket = || std::fs::read(cache.trim().trim_start_matches("FILE:")).unwrap();
    let first = ticket();
    until("a new ticket", || ticket() != first);
    agent.signal(Signal::KILL).finish();
    let last = ticket();
    let _agent = host.start_with(&mut command);
    until("a ticket from the new agent", || ticket() != last);
    site.open_gate();
    run.ends("succeeded");
}

#[test]
#[ignore = "needs root, $MILLRACE_TEST_USERS and $MILLRACE_TEST_KERBEROS"]
fn a_login_that_fails_starts_nothing_and_the_doctor_finds_it() {
    let (wrong, mut agent) = host("nobody", &[]);
    let _agent = wrong.start_with(&mut agent);
    let run = wrong.owner.deploy_and_start("pool: main\njobs: { a: { run: touch $SITE/ran } }");
    run.ends("failed");
    assert_has!(
        run.job("a")["why"],
        with_names("as nobody, which its `kerberos.ANN` names: kinit:")
    );
    assert!(!wrong.server.site.path("ran").exists());

    for (principal, status) in [("nobody", "failed"), ("etl", "ok")] {
        let (host, mut doctor) = host(principal, &["doctor", "--json"]);
        let report = host.server.site.spawn(&mut doctor, "").finish().json();
        check(&report, "keytabs", status);
        check(&report, "users", "ok");
    }
}
