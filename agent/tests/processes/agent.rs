//! A whole agent with the real `command` and `echo` plugins, against a server that tests play.

use std::fs;
use std::path::PathBuf;

use axum::http::StatusCode;
use millrace_agent::Config;
use millrace_formats::Bundle;
use millrace_protocol::agent::{Assignment, AssignmentId, Ending, Report};
use rustix::process::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::server::Server;
use crate::{AWAIT_GO, ended, is_alive, kill, parent, pid_in, tests, until};

tests![
    jobs_report_masked_outputs_and_logs_and_leave_no_files,
    a_job_that_cannot_run_fails_with_one_clear_reason,
    a_restarted_agent_carries_on_with_the_same_process,
    cancel_and_timeout_end_a_job_and_spare_its_later_commands,
    after_a_reboot_only_an_intact_result_counts,
    an_attempt_that_the_server_does_not_know_is_left_to_finish,
    an_absent_server_is_waited_for_and_a_refusal_ends_the_agent,
    no_work_is_taken_below_the_disk_reserve,
];

const COMMAND: &[u8] = include_bytes!("../../../plugins/bundled/components/command.wasm");
const ECHO: &[u8] = include_bytes!("../../../plugins/bundled/components/echo.wasm");

struct Site {
    folder: TempDir,
    server: Server,
    config: Config,
    bundle: String,
}

struct Agent(CancellationToken, JoinHandle<anyhow::Result<()>>);

impl Agent {
    async fn stop(self) {
        self.0.cancel();
        self.1.await.unwrap().unwrap();
    }
}

impl Site {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let server = Server::default();
        let mut config = Config::new(server.listen().await, folder.path().join("data"));
        config.join_token = Some("token".to_owned().into());
        config.compile_cache = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("compiled");
        config.disk_reserve = 0;

        let (project, zip) = (folder.path().join("project"), folder.path().join("zip"));
        fs::create_dir(&project).unwrap();
        fs::write(project.join("crlf.sh"), "#!/bin/sh\r\ntrue\r\n").unwrap();
        let mut files = Bundle::from_dir(&project).unwrap();
        files.write_zip(&zip).unwrap();
        let bundle = files.digest().unwrap();
        server.world().files.insert(bundle.clone(), fs::read(zip).unwrap());
        Self { folder, server, config, bundle }
    }

    async fn start(&self) -> Agent {
        // A process that another test is starting holds the folder's lock until it has started.
        let lock = self.config.data.join("agent.lock");
        until(|| {
            let Ok(lock) = fs::File::open(&lock) else { return Some(()) };
            lock.try_lock().ok().map(|()| lock.unlock().unwrap())
        })
        .await;
        let shutdown = CancellationToken::new();
        Agent(shutdown.clone(), tokio::spawn(millrace_agent::run(self.config.clone(), shutdown)))
    }

    /// Each job has a run, and so a workspace, of its own.
    fn assignment(&self, component: &[u8], with: Value) -> Assignment {
        let digest = millrace_formats::plugin::digest(component);
        let mut world = self.server.world();
        world.files.insert(digest.clone(), component.into());
        let run = (world.open.len() + world.reports.len() + 1) as i64;
        let salt = u32::from_str_radix(&millrace_protocol::random_hex(4), 16).unwrap();
        let id = json!({"run": run, "salt": salt, "generation": 0});
        let workspace = json!({"id": id, "bundle": self.bundle, "must_exist": false});
        let mut assignment: Assignment = serde_json::from_value(json!({
            "id": AssignmentId { run, salt, job: 0, attempt: 1, leg: 0 },
            "plugin": {"name": "type", "version": "1.0.0", "digest": digest, "bundled": true},
            "dialect": "native",
            "with": with,
            "context": {"job": "job", "attempt": 1, "secrets": {"token": "hunter2"}},
            "workspace": (component == COMMAND).then_some(workspace),
        }))
        .unwrap();
        let facts = std::sync::Arc::make_mut(&mut assignment.context.run);
        (facts.team, facts.timezone) = ("team".into(), "UTC".into());
        assignment
    }

    fn offer(&self, assignment: Assignment) -> AssignmentId {
        let id = assignment.id;
        self.server.world().open.insert(id, assignment);
        id
    }

    fn script(&self, script: &str) -> AssignmentId {
        self.offer(self.assignment(COMMAND, json!({"run": script})))
    }

    fn file(&self, id: AssignmentId, name: &str) -> PathBuf {
        self.config.data.join(format!("workspaces/{}-{:08x}-0/{name}", id.run, id.salt))
    }

    async fn pid(&self, id: AssignmentId) -> Pid {
        pid_in(&self.file(id, "pid")).await
    }

    fn go(&self, id: AssignmentId) {
        fs::write(self.file(id, "go"), "").unwrap();
    }

    async fn report(&self, id: AssignmentId) -> Report {
        let report = until(|| self.server.world().reports.get(&id).cloned()).await;
        assert_eq!(report.log_bytes, self.log(id).len() as u64);
        report
    }

    async fn failure(&self, id: AssignmentId) -> (String, bool) {
        match self.report(id).await.ending {
            Ending::Failed { reason, retryable, .. } => (reason, retryable),
            other => panic!("{other:?}"),
        }
    }

    fn log(&self, id: AssignmentId) -> String {
        String::from_utf8(self.server.world().logs.get(&id).cloned().unwrap_or_default()).unwrap()
    }

    fn job_files(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.config.data.join("jobs")).unwrap();
        files.map(|file| file.unwrap().path()).collect()
    }

    async fn tidied(&self) {
        until(|| self.job_files().is_empty().then_some(())).await;
    }
}

async fn jobs_report_masked_outputs_and_logs_and_leave_no_files() {
    let site = Site::new().await;
    let echo = site.offer(site.assignment(ECHO, json!({"said": "it is {{ secrets.token }}"})));
    let small =
        site.script("echo {{ secrets.token }} $MILLRACE_JOB; echo rows=3 >> $MILLRACE_OUTPUT");
    let large = site.script("seq 400000");
    let agent = site.start().await;

    assert_eq!(site.report(echo).await.outputs["said"], "it is ***");
    let report = site.report(small).await;
    assert_eq!((report.ending, &report.outputs["rows"]), (Ending::Succeeded, &json!("3")));
    assert!(!report.command.unwrap().contains("hunter2"));
    assert_eq!(site.log(small), "*** job\n");
    site.report(large).await;
    assert!(site.log(large).lines().eq((1..=400_000).map(|line| line.to_string())));
    site.tidied().await;
    agent.stop().await;
}

async fn a_job_that_cannot_run_fails_with_one_clear_reason() {
    let site = Site::new().await;
    let altered = |alter: fn(&mut Assignment)| {
        let mut assignment = site.assignment(COMMAND, json!({"run": "true"}));
        alter(&mut assignment);
        site.offer(assignment)
    };
    let cases = [
        (altered(|it| it.plugin.digest = "0".repeat(64)), "could not fetch the plugin"),
        (altered(|it| it.workspace.as_mut().unwrap().bundle.clear()), "could not be downloaded"),
        (altered(|it| it.workspace.as_mut().unwrap().must_exist = true), "--from-start"),
        (site.offer(site.assignment(b"not wasm", json!({}))), "cannot be used"),
        (site.script("echo {{ params.missing }}"), "missing"),
        (site.script("echo oops > $MILLRACE_OUTPUT"), "line 1 of $MILLRACE_OUTPUT"),
        (site.script("seq -f 'k%g=1' 20000 > $MILLRACE_OUTPUT"), "64 KiB"),
    ];
    let crlf = site.script("chmod +x crlf.sh; ./crlf.sh");
    let agent = site.start().await;
    for (id, words) in cases {
        let (reason, retryable) = site.failure(id).await;
        assert!(reason.contains(words) && !retryable, "{reason}");
    }
    assert!(site.failure(crlf).await.0.contains("./crlf.sh has Windows line endings"));
    agent.stop().await;
}

async fn a_restarted_agent_carries_on_with_the_same_process() {
    let site = Site::new().await;
    let script = format!("echo before; {AWAIT_GO}; echo after $$; exit 9");
    let (running, finished) = (site.script(&script), site.script(&script));
    let agent = site.start().await;
    let pids = [site.pid(running).await, site.pid(finished).await];
    until(|| (site.log(running) == "before\n").then_some(())).await;
    until(|| site.server.world().progress.get(&running)?.command.clone()).await;
    agent.stop().await;
    site.go(finished);
    ended(pids[1]).await;

    let agent = site.start().await;
    site.report(finished).await;
    site.go(running);
    for (id, pid) in [running, finished].into_iter().zip(pids) {
        assert!(matches!(site.report(id).await.ending, Ending::Failed { exit_code: Some(9), .. }));
        assert_eq!(site.log(id), format!("before\nafter {}\n", pid.as_raw_pid()));
    }
    site.tidied().await;
    agent.stop().await;
}

async fn cancel_and_timeout_end_a_job_and_spare_its_later_commands() {
    let site = Site::new().await;
    let lines = json!({"lines": [format!("sh -c '{AWAIT_GO}'"), "touch second"]});
    let offer = || site.offer(site.assignment(COMMAND, lines.clone()));
    let (early, live, between) = (offer(), offer(), offer());
    site.server.world().cancelled.push(early);
    let agent = site.start().await;
    let pid = site.pid(live).await;
    site.server.world().cancelled.push(live);
    assert_eq!(site.report(live).await.ending, Ending::Cancelled);
    assert!(!is_alive(pid));

    let late =
        site.offer(Assignment { timeout_ms: Some(300), ..site.assignment(COMMAND, lines.clone()) });
    assert_eq!(site.report(late).await.ending, Ending::TimedOut);

    let done = site.script(AWAIT_GO);
    let pids = [site.pid(done).await, site.pid(between).await];
    agent.stop().await;
    for (id, pid) in [done, between].into_iter().zip(pids) {
        site.go(id);
        ended(pid).await;
        site.server.world().cancelled.push(id);
    }
    let agent = site.start().await;
    assert_eq!(site.report(done).await.ending, Ending::Succeeded);
    assert_eq!(site.report(between).await.ending, Ending::Cancelled);
    assert_eq!(site.report(early).await.ending, Ending::Cancelled);
    assert!(!site.file(early, "pid").exists());
    assert!([live, late, between].iter().all(|id| !site.file(*id, "second").exists()));
    agent.stop().await;
}

async fn after_a_reboot_only_an_intact_result_counts() {
    let site = Site::new().await;
    let (intact, cut, torn) = (site.script(AWAIT_GO), site.script(AWAIT_GO), site.script(AWAIT_GO));
    let lines = json!({"lines": [format!("sh -c '{AWAIT_GO}'"), "touch second"]});
    let halfway = site.offer(site.assignment(COMMAND, lines));
    let agent = site.start().await;
    let mut supervisors = Vec::new();
    for id in [intact, halfway, cut, torn] {
        supervisors.push(parent(site.pid(id).await));
    }
    let keeper = parent(supervisors[0]);
    agent.stop().await;
    site.go(intact);
    site.go(halfway);
    kill(supervisors[2]).await;
    kill(supervisors[3]).await;
    ended(keeper).await;
    for record in site.job_files() {
        if record.to_string_lossy().contains(&torn.to_string()) {
            fs::write(&record, "").unwrap();
        }
        fs::rename(&record, record.with_extension("earlier-boot")).unwrap();
    }

    let agent = site.start().await;
    assert_eq!(site.report(intact).await.ending, Ending::Succeeded);
    for id in [cut, torn, halfway] {
        let (reason, retryable) = site.failure(id).await;
        assert!(reason.contains("host restarted") && retryable, "{reason}");
    }
    assert!(!site.file(halfway, "second").exists());
    site.tidied().await;
    agent.stop().await;
}

async fn an_attempt_that_the_server_does_not_know_is_left_to_finish() {
    let site = Site::new().await;
    let id = site.script(&format!("{AWAIT_GO}; touch finished"));
    let agent = site.start().await;
    site.pid(id).await;
    agent.stop().await;
    site.server.world().open.clear();
    let first = site.server.world().latest.session.number;

    let agent = site.start().await;
    until(|| {
        let latest = &site.server.world().latest;
        (latest.session.number > first && latest.recovered.is_empty()).then_some(())
    })
    .await;
    site.go(id);
    site.tidied().await;
    assert!(site.file(id, "finished").exists());
    agent.stop().await;
}

async fn an_absent_server_is_waited_for_and_a_refusal_ends_the_agent() {
    let site = Site::new().await;
    let refuse_for_a_while = async |status| {
        site.server.world().refusal = Some(status);
        let before = site.server.world().refused;
        until(|| (site.server.world().refused > before + 3).then_some(())).await;
        site.server.world().refusal = None;
    };
    let id = site.script(&format!("{AWAIT_GO}; seq 5000"));
    let agent = site.start().await;
    refuse_for_a_while(StatusCode::SERVICE_UNAVAILABLE).await;
    site.pid(id).await;
    refuse_for_a_while(StatusCode::CONFLICT).await;
    site.go(id);
    refuse_for_a_while(StatusCode::BAD_GATEWAY).await;
    assert_eq!(site.report(id).await.ending, Ending::Succeeded);
    assert_eq!(site.log(id).lines().count(), 5000);

    site.server.world().refusal = Some(StatusCode::UNAUTHORIZED);
    let error = agent.1.await.unwrap().unwrap_err().to_string();
    assert!(error.contains(site.folder.path().file_name().unwrap().to_str().unwrap()), "{error}");
    assert!(error.contains("no longer knows this agent"), "{error}");
}

async fn no_work_is_taken_below_the_disk_reserve() {
    let mut site = Site::new().await;
    site.config.disk_reserve = u64::MAX;
    let agent = site.start().await;
    until(|| (site.server.world().latest.sequence > 0).then_some(())).await;
    assert_eq!(site.server.world().latest.slots, 0);
    agent.stop().await;
}
