//! A team `dw` with a pool `main`, and the means to play the writer and its agents.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use millrace_flow::graph::Graph;
use millrace_flow::job_type::{Capabilities, Manifest};
use millrace_flow::{Flow, Object};
use millrace_protocol::agent::{AssignmentId, Ending, Report, Session, SyncReply, SyncRequest};
use millrace_protocol::api::{self, Role};
use millrace_protocol::random_hex;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, Executor};
use tempfile::TempDir;

use crate::auth::Scope;
use crate::catalog::Catalog;
use crate::definitions::Definitions;
use crate::error::Result;
use crate::hindsight::Hindsight;
use crate::keys::Keys;
use crate::records::{AgentId, PluginRecord, PoolKey, TokenRecord, VersionRecord};
use crate::scheduler::{Deployment, JobStatus, Options, Project, RunRequest, Scheduler};
use crate::store::{RunFilter, Store, StoredRun, Window, sqlite_url};
use crate::writer::load_scheduler;

pub const LOST_AFTER: i64 = 60;

pub struct Rig {
    pub url: String,
    pub store: Arc<Store>,
    pub options: Options,
    pub scope: Scope,
    pub now: Timestamp,
    scheduler: Scheduler,
    _folder: TempDir,
}

pub struct FakeAgent {
    pub id: AgentId,
    pub request: SyncRequest,
}

pub fn report(id: AssignmentId, ending: Ending) -> Report {
    Report::new(id, ending)
}

pub fn everything<Key>() -> Window<Key> {
    Window { after: None, limit: 100_000 }
}

impl Rig {
    pub async fn on_sqlite() -> Self {
        Self::in_folder(tempfile::Builder::new().prefix("数据 a?b").tempdir().unwrap()).await
    }

    pub async fn in_folder(folder: TempDir) -> Self {
        Self::new(sqlite_url(&folder.path().join("test.db")), folder).await
    }

    pub async fn on_postgres() -> Self {
        let server =
            std::env::var("MILLRACE_TEST_POSTGRES").expect("$MILLRACE_TEST_POSTGRES is not set");
        let name = format!("store_{}", random_hex(6));
        let mut admin = sqlx::PgConnection::connect(&server).await.unwrap();
        admin.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
        let mut url = url::Url::parse(&server).unwrap();
        url.set_path(&name);
        Self::new(url.into(), tempfile::tempdir().unwrap()).await
    }

    async fn new(url: String, folder: TempDir) -> Self {
        let mut catalog = Catalog::default();
        for (name, programs) in [("echo", vec![]), ("command", vec!["*".to_owned()])] {
            let capabilities = Capabilities { programs, ..Capabilities::default() };
            let manifest = Manifest {
                name: name.into(),
                version: "1.0.0".into(),
                capabilities,
                ..Manifest::default()
            };
            catalog.insert(Arc::new(PluginRecord {
                owner: None,
                digest: name.into(),
                manifest,
                withdrawn: false,
            }));
        }
        let keys = Arc::new(Keys::load_or_create(&folder.path().join("keys.json")).unwrap());
        let options = Options {
            keys,
            catalog,
            only_pool: None,
            single_run: false,
            lost_after: SignedDuration::from_secs(LOST_AFTER),
        };
        let (store, now) =
            (Arc::new(Store::open(&url).await.unwrap()), "2027-01-01T00:00:30Z".parse().unwrap());
        let scheduler =
            load_scheduler(&store, &Definitions::default(), &options, || now).await.unwrap();
        let scope = Scope::for_test("dw");
        let mut rig =
            Self { url, store, options, scope: scope.clone(), now, scheduler, _folder: folder };
        rig.create_team(&scope).await;
        let pool = api::NewPool { name: "main".into(), aliases: Vec::new() };
        rig.turn(|scheduler| scheduler.create_pool(&scope, &pool, "join")).await.unwrap();
        rig
    }

    async fn create_team(&mut self, scope: &Scope) {
        let team = Some(scope.team());
        let token = TokenRecord::new(&self.options.keys, team, "admin", Role::Admin, None);
        self.turn(|scheduler| scheduler.create_team(scope, &token)).await.unwrap();
    }

    /// Makes a team that is granted `dw/main`, and acts as that team from now on.
    pub async fn become_guest(&mut self, name: &str) {
        self.scope = Scope::for_test(name);
        self.create_team(&Scope::for_test(name)).await;
        let owner = Scope::for_test("dw");
        self.turn(|scheduler| scheduler.grant_pool(&owner, "main", name, true)).await.unwrap();
    }

    pub async fn turn<T>(&mut self, command: impl FnOnce(&mut Scheduler) -> T) -> T {
        self.scheduler.advance(self.now);
        let result = command(&mut self.scheduler);
        let outcome = self.scheduler.finish_turn();
        self.store.commit(outcome.batch).await.unwrap();
        outcome.messages.into_iter().for_each(|send| send());
        let hindsight = Hindsight { store: &self.store, definitions: &Definitions::default() };
        for inquiry in outcome.inquiries {
            let finding = hindsight.find(&inquiry).await.unwrap();
            finding.iter().for_each(|finding| self.scheduler.take_finding(finding));
            self.store.commit(std::mem::take(self.scheduler.batch())).await.unwrap();
        }
        result
    }

    /// Time passes with the server running.
    pub async fn wait(&mut self, seconds: i64) {
        let until = self.now + SignedDuration::from_secs(seconds);
        while let Some(next) = self.scheduler.next_timer().filter(|next| *next <= until) {
            self.now = self.now.max(next);
            self.turn(|_| ()).await;
        }
        self.now = until;
    }

    /// Time passes with the server stopped.
    pub async fn restart_after(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
        self.scheduler =
            load_scheduler(&self.store, &Definitions::default(), &self.options, || self.now)
                .await
                .unwrap();
        self.wait(0).await;
    }

    /// Deploys the flow `f` of project `p`, given as the model's JSON.
    pub async fn deploy(&mut self, flow: Value, paused: bool) {
        let flow = Flow { name: "f".into(), ..serde_json::from_value(flow).unwrap() };
        let definitions = vec![serde_json::to_string(&flow).unwrap()];
        let project = api::Project {
            name: "p".into(),
            version: self.store.last_version(&self.scope, "p").await.unwrap() + 1,
            digest: millrace_formats::plugin::digest(definitions[0].as_bytes()),
            flows: vec!["f".into()],
            deployed_by: "tester".into(),
            deployed_at: self.now,
        };
        let record = VersionRecord {
            team: self.scope.team().into(),
            project_id: 1,
            project,
            plugins: Vec::new(),
        };
        let flows = BTreeMap::from([("f".into(), Arc::new(Graph::new(flow).unwrap()))]);
        let (scope, deployment) = (
            self.scope.clone(),
            Deployment { project: Arc::new(Project { record, flows }), definitions },
        );
        self.turn(|scheduler| scheduler.deploy(&scope, &deployment, paused)).await;
    }

    pub async fn start(&mut self) -> i64 {
        self.start_with(serde_json::json!({})).await.unwrap()
    }

    pub async fn start_with(&mut self, options: Value) -> Result<i64> {
        let scope = self.scope.clone();
        let project = self.scheduler.project(&scope, "p").unwrap().clone();
        let request = RunRequest::new(project, "f", &Object::new()).unwrap();
        let request = request.with_options(serde_json::from_value(options).unwrap())?;
        self.turn(|scheduler| scheduler.start_run(&scope, &request, None)).await.map(|run| run.id())
    }

    pub async fn cancel(&mut self, run: i64, force: bool) {
        let scope = self.scope.clone();
        self.turn(|scheduler| scheduler.cancel_run(&scope, run, &api::Cancel { force, job: None }))
            .await
            .unwrap()
            .unwrap();
    }

    /// Oldest first.
    pub async fn runs(&self) -> Vec<StoredRun> {
        let newest_first =
            self.store.runs(&self.scope, RunFilter::default(), everything()).await.unwrap();
        newest_first.into_iter().rev().collect()
    }

    pub async fn run_states(&self) -> Vec<&'static str> {
        self.runs().await.iter().map(|run| run.status.progress.state.as_str()).collect()
    }

    /// A job of a live run.
    pub fn job(&self, run: i64, job: usize) -> JobStatus {
        self.scheduler.jobs(&self.scope, run, job..job + 1, 0).unwrap().1.remove(0)
    }

    pub async fn agent(&mut self, name: &str, slots: u32) -> FakeAgent {
        self.agent_of("main", name, slots).await
    }

    pub async fn agent_of(&mut self, pool: &str, name: &str, slots: u32) -> FakeAgent {
        let id: AgentId = name.into();
        self.turn(|scheduler| scheduler.join(&PoolKey::new("dw", pool), "join", &id, name))
            .await
            .unwrap();
        let session = Session { number: 1, boot: "first boot".into(), folder: name.into() };
        FakeAgent { id, request: SyncRequest { session, slots, ..SyncRequest::default() } }
    }

    /// One sync. A call that the server would hold has an empty reply.
    pub async fn try_sync(&mut self, agent: &mut FakeAgent) -> Result<SyncReply> {
        agent.request.sequence += 1;
        let mut reply = self.turn(|scheduler| scheduler.sync(&agent.id, &agent.request)).await?;
        Ok(reply.try_recv().unwrap_or_default())
    }

    /// Reports `succeeded`, and returns what the agent is told to start, which it then holds.
    pub async fn sync(
        &mut self,
        agent: &mut FakeAgent,
        succeeded: &[AssignmentId],
    ) -> Vec<AssignmentId> {
        agent.request.held.retain(|id| !succeeded.contains(id));
        agent.request.results = succeeded.iter().map(|&id| report(id, Ending::Succeeded)).collect();
        let started: Vec<_> = self
            .try_sync(agent)
            .await
            .unwrap()
            .start
            .iter()
            .map(|assignment| assignment.id)
            .collect();
        agent.request.results.clear();
        agent.request.held.extend(&started);
        started
    }
}
