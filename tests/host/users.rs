//! Jobs as real Unix users, under an agent that runs as root.

use std::path::Path;

use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Host, assert_refused, with_names};
use crate::harness::{AT_GATE, is_alive, until};

const TWO_TEAMS: &str =
    "team.sales.users = ['ANN']\nteam.web = { users = ['BOB'], pass_env = ['SITE'] }";

#[test]
#[ignore = "needs root and $MILLRACE_TEST_USERS"]
fn jobs_of_two_users_have_their_own_identity_and_share_a_workspace() {
    let host = Host::with_users("team.sales.users = ['ANN', 'BOB']");
    let _agent = host.start();
    host.owner.send(Method::PUT, "/artifacts/model", |request| request.body("jar\n")).ok();
    let flow = r#"pool: main
defaults: { retries: 1 }
jobs:
  first:
    run: |
      echo $(id -un) $(id -Gn) $USER $LOGNAME > /dev/stderr
      test "$HOME" = "$(getent passwd $USER | cut -d: -f6)"
      cat {{ artifacts.model }}
      mkdir out; echo one > out/rows; chmod 600 nightly.flow.yaml; mktemp > /dev/null
      sh -c 'echo next=BOB >> $MILLRACE_OUTPUT'
  second:
    needs: [first]
    run_as: "{{ jobs.first.outputs.next }}"
    run: id -un; echo two >> out/rows; cat out/rows
  stranger: { run_as: CY, run: id }
  root: { run_as: root, run: id }
  sandboxed: { run_as: CY, type: echo }"#;
    let run = host.owner.deploy_and_start(&with_names(flow));
    run.ends("failed");
    assert_eq!(run.log("first", ""), with_names("ANN STAFF ETL ANN ANN\njar\n"));
    assert_eq!(run.log("second", ""), with_names("BOB\none\ntwo\n"));
    assert_refused(&run, "stranger", "`team.sales.users`");
    assert_refused(&run, "root", "`team.sales.users`");
    assert_eq!(run.job("sandboxed")["state"], "succeeded");
}

#[test]
#[ignore = "needs root and $MILLRACE_TEST_USERS"]
fn one_teams_process_reads_nothing_of_anothers_nor_of_the_agents() {
    let host = Host::with_users(TWO_TEAMS);
    let _agent =
        host.start_with(host.command(&[]).env("OWNERS_KEY", "k").env("HADOOP_USER_NAME", "hdfs"));
    let (guest, site) = (host.guest("web"), &host.server.site);
    host.owner.send(Method::PUT, "/artifacts/model", |request| request.body("jar")).ok();
    let owners = host.owner.deploy_and_start(&format!(
        r#"pool: main
jobs:
  careless:
    run: |
      echo $OWNERS_KEY; mkdir open; echo rows > open/rows; chmod -R a+rwX .
      printf '%s\n' $MILLRACE_OUTPUT /proc/$$/environ /proc/$PPID/environ {{{{ artifacts.model }}}} > $SITE/paths
      echo $PWD/open > $SITE/folder; {AT_GATE}"#
    ));
    let folder = site.read("folder");
    owners.log_becomes("careless", "k\n");
    let files = walkdir::WalkDir::new(site.path("agent")).min_depth(1).into_iter().flatten();
    let mut paths: Vec<_> = files.map(|file| file.path().display().to_string()).collect();
    paths.retain(|path| !path.contains("/teams/web"));
    paths.extend(site.read("paths").lines().map(String::from));
    for kind in ["/credential", ".sock", ".log", "/open/rows", "/model", "/agent.lock"] {
        assert!(paths.iter().any(|path| path.ends_with(kind)), "no {kind} in {paths:#?}");
    }
    site.write("all", paths.join("\n") + "\n");

    let flow = r#"pool: sales/main
jobs:
  look:
    run: |
      id -un; echo "[$OWNERS_KEY$HADOOP_USER_NAME]"
      for path in $PWD/nightly.flow.yaml $(cat $SITE/all); do
        if [ -r $path ] || [ -w $path ]; then basename $path; fi
      done"#;
    let run = guest.deploy_and_start(flow);
    run.ends("succeeded");
    assert_eq!(run.log("look", ""), with_names("BOB\n[]\nnightly.flow.yaml\n"));

    let run = guest.deploy_and_start(&format!(
        "pool: sales/main\njobs: {{ enter: {{ type: command, with: {{ run: [cat, rows], cwd: {} }} }} }}",
        folder.trim()
    ));
    run.ends("failed");
    assert_has!(run.job("enter")["why"], "may not enter");
    site.open_gate();
    owners.ends("succeeded");
}

#[test]
#[ignore = "needs root and $MILLRACE_TEST_USERS"]
fn on_a_shared_host_the_owner_needs_a_user_and_a_guests_own_type_a_grant() {
    let host = Host::with_users("team.web.users = ['BOB']");
    let (mut agent, guest) = (host.start(), host.guest("web"));
    let run = host.owner.deploy_and_start("pool: main\njobs: { who: { run: id -un } }");
    run.ends("failed");
    assert_refused(&run, "who", "`team.sales.users`");

    let flow = "pool: sales/main\njobs: { who: { type: who } }";
    let own_type = "version: 1.0.0\nrun: [id, -un]";
    guest.upload(&[("nightly.flow.yaml", flow), ("who.type.yaml", own_type)]).ok();
    let run = guest.start(json!({}));
    run.ends("failed");
    assert_refused(&run, "who", "`team.web.own_job_types`");

    agent.signal(Signal::TERM).finish();
    host.configure(&with_names("team.web = { users = ['BOB'], own_job_types = true }"));
    let _agent = host.start();
    let run = guest.start(json!({}));
    run.ends("succeeded");
    assert_eq!(run.log("who", ""), with_names("BOB\n"));
}

#[test]
#[ignore = "needs root and $MILLRACE_TEST_USERS"]
fn links_in_a_workspace_lead_the_agent_nowhere() {
    let host = Host::with_users(TWO_TEAMS);
    let (_agent, site) = (host.start(), &host.server.site);
    site.write("roots/query.sql", "select 'private';\n");
    let flow = "pool: main
jobs:
  plant: { run: 'rm -r conf note; ln -s $SITE/roots conf; ln -s $SITE/roots/query.sql note; ln -s $SITE/roots left' }
  read: { needs: [plant], type: sql, with: { url: 'sqlite:db', script: left/query.sql } }
  use: { needs: [plant], run: 'grep -x new conf/query.sql note; stat -c %U note' }";
    let deploy = |flow, text| {
        let files = [("nightly.flow.yaml", flow), ("conf/query.sql", text), ("note", text)];
        host.owner.upload(&files).ok()
    };
    deploy(flow, "old\n");
    let run = host.owner.start(json!({}));
    run.ends("failed");
    assert_has!(run.job("read")["why"], "workspace");
    let without_read: Vec<_> = flow.lines().filter(|line| !line.contains("read:")).collect();
    let without_read = without_read.join("\n");
    deploy(&without_read, "new\n");
    run.api.post("/rerun", json!({ "version": "latest" })).ok();
    run.ends("succeeded");
    assert_eq!(run.log("use", ""), with_names("conf/query.sql:new\nnote:new\nANN\n"));
    until("the workspace to be deleted", || {
        let mut files = walkdir::WalkDir::new(site.path("agent/teams")).into_iter().flatten();
        !files.any(|file| file.file_name() == "left")
    });
    assert_eq!(site.read("roots/query.sql"), "select 'private';\n");
}

#[test]
#[ignore = "needs root and $MILLRACE_TEST_USERS"]
fn another_users_tree_outlives_the_agent_and_is_still_ended_with_its_files() {
    let host = Host::with_users(TWO_TEAMS);
    let (mut agent, site) = (host.start(), &host.server.site);
    let stubborn = r#"
    run: |
      trap '' TERM; setsid sleep 1000 &
      echo $! $PPID $MILLRACE_OUTPUT > $SITE/$MILLRACE_JOB; wait"#;
    let run = host.owner.deploy_and_start(&format!(
        "pool: main\njobs:\n  cancelled:{stubborn}\n  orphaned:{stubborn}"
    ));
    let jobs = ["cancelled", "orphaned"].map(|job| {
        let line = site.read(job);
        let words: Vec<_> = line.split_whitespace().collect();
        (words[0].parse().unwrap(), words[1].parse().unwrap(), words[2].to_owned())
    });
    agent.signal(Signal::KILL).finish();
    let _agent = host.start();
    assert!(jobs.iter().all(|(pid, _, outputs)| is_alive(*pid) && Path::new(outputs).exists()));

    kill_process(Pid::from_raw(jobs[1].1).unwrap(), Signal::KILL).unwrap();
    run.job_becomes("orphaned", "failed");
    run.api.post("/cancel", json!({})).ok();
    run.ends("cancelled");
    assert!(jobs.iter().all(|(pid, _, outputs)| !is_alive(*pid) && !Path::new(outputs).exists()));
}

#[test]
#[ignore = "needs root and $MILLRACE_TEST_USERS"]
fn artifacts_are_read_as_one_user_and_delivered_as_the_next() {
    let host = Host::with_users("team.sales.users = ['ANN', 'BOB']");
    let _agent = host.start();
    let flow = r#"pool: main
workspace: isolated
jobs:
  make: { run: "mkdir out; echo one > out/rows; chmod 600 out/rows", artifacts: out }
  use: { needs: [make], run_as: BOB, run: "stat -c '%U %a' out/rows; cat out/rows; touch out/more" }"#;
    let run = host.owner.deploy_and_start(&with_names(flow));
    run.ends("succeeded");
    assert_eq!(run.log("use", ""), with_names("BOB 600\none\n"));
}

#[test]
#[ignore = "needs root and $MILLRACE_TEST_USERS"]
fn azkabans_proxy_user_is_one_of_the_teams_users() {
    let host = Host::with_users("team.sales.users = ['ANN', 'BOB']");
    let _agent = host.start();
    host.owner.upload(&[("nightly.job", "type=command\ncommand=id -un\n")]).ok();
    let start = |params| host.owner.start(json!({ "pool": "main", "params": params }));
    let as_proxy = |user| start(json!({ "user.to.proxy": with_names(user) }));
    for (run, user) in [(start(json!({})), "ANN\n"), (as_proxy("BOB"), "BOB\n")] {
        run.ends("succeeded");
        assert_eq!(run.log("nightly", ""), with_names(user));
    }
    let run = as_proxy("CY");
    run.ends("failed");
    assert_refused(&run, "nightly", "`team.sales.users`");
}
