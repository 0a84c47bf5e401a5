//! The keeper and its supervisors, driven as the agent drives them.

use std::cell::Cell;
use std::fs;
use std::future::pending;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use millrace_agent::supervisor::{
    Capture, Exec, Exit, LogFile, Outcome, PrivateFile, Record, Status, Supervisors,
};
use rustix::process::Pid;
use tempfile::TempDir;

use crate::{AWAIT_GO, ended, is_alive, kill, parent, pid_in, tests, until};

tests![
    a_supervisor_is_reused_and_gives_each_command_a_clean_start,
    a_record_is_claimed_once,
    secrets_reach_the_command_and_no_file,
    a_program_that_cannot_start_says_why,
    a_flood_keeps_its_head_and_tail,
    stopping_ends_descendants_that_escape_and_ignore_term,
    children_left_at_exit_may_finish_writing_and_are_then_killed,
    a_command_that_has_ended_keeps_its_status_when_stopped,
    a_command_outlives_its_agent_and_is_adopted,
    the_time_limit_holds_with_no_agent,
    the_keeper_kills_the_orphans_of_a_dead_supervisor,
    orphans_are_found_when_the_keeper_died_too,
];

struct Host {
    _root: TempDir,
    /// Too deep for a socket's address.
    folder: PathBuf,
    records: Cell<u32>,
}

impl Host {
    fn new() -> (Self, Arc<Supervisors>) {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("deep".repeat(40));
        fs::create_dir_all(folder.join("supervisors")).unwrap();
        let host = Self { _root: root, folder, records: Cell::new(0) };
        let agent = host.agent();
        (host, agent)
    }

    fn agent(&self) -> Arc<Supervisors> {
        let path = ("PATH".into(), std::env::var_os("PATH").unwrap());
        Supervisors::new(self.folder.join("supervisors"), vec![path]).unwrap()
    }

    fn exec(&self, argv: &[&str]) -> Exec {
        let record = self.folder.join(self.records.replace(self.records.get() + 1).to_string());
        Exec {
            argv: argv.iter().map(|argument| argument.to_string()).collect(),
            tag: millrace_protocol::random_hex(8),
            cwd: self.folder.clone(),
            log: Some(LogFile::new(record.with_extension("log"), 4096, 0)),
            grace: Duration::from_millis(200),
            record,
            ..Exec::default()
        }
    }

    fn script(&self, script: &str) -> Exec {
        self.exec(&["sh", "-c", script])
    }

    async fn pid(&self, name: &str) -> Pid {
        pid_in(&self.folder.join(name)).await
    }

    /// Runs `exec` until it has written `pid`, and then the agent goes away.
    async fn leave_running(&self, agent: Arc<Supervisors>, exec: &Exec) -> Pid {
        tokio::select! {
            ended = agent.run(exec, pending(), drop) => panic!("{ended:?}"),
            pid = self.pid("pid") => pid,
        }
    }

    async fn adopt(&self, exec: &Exec, on_captured: impl FnMut(Vec<(String, String)>)) -> Outcome {
        let name = Record::read(&exec.record).unwrap().unwrap().claim.supervisor.unwrap();
        self.agent().adopt(&name, &exec.record, &exec.tag, pending(), on_captured).await
    }
}

fn exit(outcome: Outcome) -> Exit {
    match outcome {
        Outcome::Exited(exit) => *exit,
        other => panic!("{other:?}"),
    }
}

async fn run(agent: &Arc<Supervisors>, exec: &Exec) -> Exit {
    exit(agent.run(exec, pending(), drop).await.unwrap())
}

fn log(exec: &Exec) -> String {
    let log = exec.log.as_ref().unwrap();
    log.seal().unwrap();
    fs::read_to_string(&log.path).unwrap()
}

async fn a_supervisor_is_reused_and_gives_each_command_a_clean_start() {
    let (host, agent) = Host::new();
    let first = host.script("echo $PPID > pid; echo a=1 > $MILLRACE_OUTPUT; kill -USR1 0");
    let first_exit = run(&agent, &first).await;
    assert_eq!(first_exit.status, Status::Signal(libc::SIGUSR1));
    assert!(!first_exit.logged && !first.log.unwrap().path.exists());

    let second =
        host.script("echo $PPID > again; cat; cat $MILLRACE_OUTPUT; echo 1; echo 2 >&2; echo 3");
    assert_eq!(run(&agent, &second).await.status, Status::Code(0));
    assert_eq!(log(&second), "1\n2\n3\n");
    let supervisor = host.pid("again").await;

    let files = host.exec(&["ls", "/proc/self/fd"]);
    assert_eq!(run(&agent, &files).await.tail, b"0\n1\n2\n3\n");
    let environment = String::from_utf8(run(&agent, &host.exec(&["env"])).await.tail).unwrap();
    let names: Vec<_> = environment.lines().filter_map(|line| line.split('=').next()).collect();
    assert_eq!(names, ["MILLRACE_OUTPUT", "MILLRACE_TAG", "PATH", "PWD"]);
    let signals = host.exec(&["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]);
    for line in String::from_utf8(run(&agent, &signals).await.tail).unwrap().lines() {
        // The C library keeps the signals from 32 on for itself.
        assert!(line.ends_with("0000000"), "{line}");
    }

    assert_eq!(supervisor, host.pid("pid").await);
    let keeper = parent(supervisor);
    drop(agent);
    ended(keeper).await;
    assert!(!is_alive(supervisor));
    assert_eq!(fs::read_dir(host.folder.join("supervisors")).unwrap().count(), 0);
}

async fn a_record_is_claimed_once() {
    let (host, agent) = Host::new();
    let exec = host.script("echo ran; exit 4");
    // A claim that was withdrawn does not count.
    std::fs::write(&exec.record, "").unwrap();
    let (first, second) = (run(&agent, &exec).await, run(&host.agent(), &exec).await);
    assert_eq!((&first.status, &first), (&Status::Code(4), &second));
    assert_eq!(log(&exec), "ran\n");
}

async fn secrets_reach_the_command_and_no_file() {
    let (host, agent) = Host::new();
    let file = |placeholder: &str, read_back| PrivateFile {
        placeholder: placeholder.into(),
        contents: b"hunter2".into(),
        read_back,
    };
    let exec = Exec {
        env: vec![("TOKEN".into(), "hunter2".into())],
        stdin: Some(b"id hunter2!\n".into()),
        files: vec![file("@IN@", false), file("@BACK@", true)],
        captures: vec![Capture { name: "id".into(), pattern: "id (.*)".into(), last: false }],
        keep_stdout: true,
        secrets: vec!["hunter2".into()],
        ..host.script(
            "cat; printf hun; sleep 0.05; echo ter2; cat @IN@ >&2; echo ' more' >> @BACK@
             echo old=1 > $MILLRACE_OUTPUT; sh -c 'echo a=$TOKEN > $MILLRACE_OUTPUT'
             (echo b=2 >> $MILLRACE_OUTPUT)",
        )
    };
    let exit = run(&agent, &exec).await;
    assert_eq!(exit.stdout.unwrap().bytes, b"id ***!\n***\n");
    assert_eq!(exit.outputs.bytes, b"a=***\nb=2\n");
    assert_eq!(exit.file.unwrap().bytes, b"*** more\n");
    assert_eq!(exit.captures, [("id".into(), "***!".into())]);
    assert_eq!(log(&exec).matches("***").count(), 3);
    for file in fs::read_dir(&host.folder).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"));
    }
}

async fn a_program_that_cannot_start_says_why() {
    let (host, agent) = Host::new();
    // A shell writes them: a file that this process had open could be busy when it is run.
    let scripts = r"printf '#!/bin/sh\r\ntrue\r\n' > crlf; printf '\357\273\277#!/bin/sh\n' > bom
        echo '#!/no/python' > foreign; echo 'exit 7' > bare; chmod +x *; echo true > plain";
    run(&agent, &host.script(scripts)).await;
    assert_eq!(host.folder.join("plain").metadata().unwrap().permissions().mode() & 0o111, 0);
    for (program, words) in [
        ("./missing", "./missing was not found in /"),
        ("no-such-program", "not found on the job's PATH"),
        ("bare", "write ./bare"),
        ("./plain", "chmod +x"),
        ("./supervisors", "is a folder"),
        ("./crlf", "Windows line endings"),
        ("./bom", "byte order mark"),
        ("./foreign", "names /no/python"),
    ] {
        let status = run(&agent, &host.exec(&[program])).await.status;
        assert!(matches!(&status, Status::NotStarted(why) if why.contains(words)), "{status:?}");
    }
    assert_eq!(run(&agent, &host.exec(&["./bare"])).await.status, Status::Code(7));
}

async fn a_flood_keeps_its_head_and_tail() {
    let (host, agent) = Host::new();
    let exec = host.script("echo head; head -c 10000000 /dev/zero; echo tail");
    run(&agent, &exec).await;
    assert_eq!(
        log(&exec).replace('\0', ""),
        "head\n\n[millrace: 9995914 bytes are left out here because the log is capped]\ntail\n"
    );
}

/// Leaves a grandchild that ignores TERM, in a session of its own, with its id in `escaped`.
const ESCAPE: &str = r#"(setsid sh -c 'trap "" TERM; echo $$ > escaped
    while [ -e escaped ]; do sleep 0.1; done' &); until [ -s escaped ]; do sleep 0.01; done"#;

async fn stopping_ends_descendants_that_escape_and_ignore_term() {
    let (host, agent) = Host::new();
    let exec = host.script(&format!("{ESCAPE}; {AWAIT_GO}"));
    let stop = async { _ = host.pid("pid").await };
    assert_eq!(exit(agent.run(&exec, stop, drop).await.unwrap()).status, Status::Stopped);
    assert!(!is_alive(host.pid("escaped").await) && !is_alive(host.pid("pid").await));

    fs::remove_file(host.folder.join("pid")).unwrap();
    let polite = host.script(&format!("trap 'echo tidied; exit 0' TERM; {AWAIT_GO}"));
    let polite = Exec { grace: crate::PATIENCE, ..polite };
    let stop = async { _ = host.pid("pid").await };
    assert_eq!(exit(agent.run(&polite, stop, drop).await.unwrap()).status, Status::Stopped);
    assert!(log(&polite).ends_with("tidied\n"));
}

async fn children_left_at_exit_may_finish_writing_and_are_then_killed() {
    let (host, agent) = Host::new();
    let late = "(while kill -0 $$ 2> /dev/null; do :; done; echo late) &";
    let exec = host.script(&format!("{ESCAPE}; {late} exit 3"));
    assert_eq!(run(&agent, &exec).await.status, Status::Code(3));
    assert_eq!(log(&exec), "late\n");
    assert!(!is_alive(host.pid("escaped").await));
}

async fn a_command_that_has_ended_keeps_its_status_when_stopped() {
    let (host, agent) = Host::new();
    let exec = host.script(&format!("{ESCAPE}; echo $$ > pid"));
    let stop = async { ended(host.pid("pid").await).await };
    assert_eq!(exit(agent.run(&exec, stop, drop).await.unwrap()).status, Status::Code(0));
}

async fn a_command_outlives_its_agent_and_is_adopted() {
    let (host, agent) = Host::new();
    let exec = Exec {
        captures: vec![Capture { name: "id".into(), pattern: r"app-\d+".into(), last: false }],
        durable: true,
        ..host.script(&format!("echo app-17; {AWAIT_GO}; echo $$; exit 5"))
    };
    let pid = host.leave_running(agent, &exec).await;
    let keeper = parent(parent(pid));
    let go_once_captured = |captured: Vec<_>| {
        if captured == [("id".into(), "app-17".into())] {
            fs::write(host.folder.join("go"), "").unwrap();
        }
    };
    assert_eq!(exit(host.adopt(&exec, go_once_captured).await).status, Status::Code(5));
    assert_eq!(log(&exec), format!("app-17\n{}\n", pid.as_raw_pid()));
    ended(keeper).await;
}

async fn the_time_limit_holds_with_no_agent() {
    let (host, agent) = Host::new();
    let exec = Exec { time_limit: Some(Duration::from_secs(1)), ..host.script(AWAIT_GO) };
    tokio::select! {
        _ = agent.run(&exec, pending(), drop) => {}
        _ = host.pid("pid") => {}
    }
    drop(agent);
    let recorded = until(|| Record::read(&exec.record).unwrap()?.exit).await;
    assert_eq!(recorded.status, Status::TimedOut);
    assert_eq!(exit(host.adopt(&exec, drop).await), recorded);
}

async fn the_keeper_kills_the_orphans_of_a_dead_supervisor() {
    let (host, agent) = Host::new();
    let bystander = host.script("echo $$ > other; while [ -e other ]; do sleep 0.02; done");
    let exec = host.script(&format!("{ESCAPE}; {AWAIT_GO}"));
    let victim = async {
        host.pid("other").await;
        let sabotage = async { kill(parent(host.pid("pid").await)).await };
        let (outcome, ()) = tokio::join!(agent.run(&exec, pending(), drop), sabotage);
        assert_eq!(outcome.unwrap(), Outcome::Vanished);
        assert!(!is_alive(host.pid("escaped").await) && !is_alive(host.pid("pid").await));
        fs::remove_file(host.folder.join("other")).unwrap();
    };
    assert_eq!(tokio::join!(run(&agent, &bystander), victim).0.status, Status::Code(0));
}

async fn orphans_are_found_when_the_keeper_died_too() {
    let (host, agent) = Host::new();
    let exec = host.script(&format!("{ESCAPE}; {AWAIT_GO}"));
    let pid = host.leave_running(agent.clone(), &exec).await;
    kill(parent(parent(pid))).await;
    kill(parent(pid)).await;
    assert!(is_alive(pid));
    assert_eq!(host.adopt(&exec, drop).await, Outcome::Vanished);
    ended(host.pid("escaped").await).await;
    ended(pid).await;
    assert_eq!(run(&agent, &host.script("true")).await.status, Status::Code(0));
}
