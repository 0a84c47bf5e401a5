//! The least that speaks the server's half of the agent protocol, so that a test can play it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use millrace_protocol::agent::{
    Assignment, AssignmentId, Joined, PREFIX, Progress, Report, SyncReply, SyncRequest,
};

use crate::until;

#[derive(Default)]
pub struct World {
    /// Offered until they have a result.
    pub open: BTreeMap<AssignmentId, Assignment>,
    pub cancelled: Vec<AssignmentId>,
    /// By digest.
    pub files: BTreeMap<String, Vec<u8>>,
    /// Every call is answered with this.
    pub refusal: Option<StatusCode>,
    pub refused: usize,
    pub reports: BTreeMap<AssignmentId, Report>,
    pub progress: BTreeMap<AssignmentId, Progress>,
    pub logs: BTreeMap<AssignmentId, Vec<u8>>,
    pub latest: SyncRequest,
}

#[derive(Clone, Default)]
pub struct Server(Arc<Mutex<World>>);

type Answer<T> = Result<T, StatusCode>;

impl Server {
    /// Returns its URL.
    pub async fn listen(&self) -> String {
        let routes = Router::new()
            .route("/join", post(join))
            .route("/renew", post(join))
            .route("/sync", post(sync))
            .route("/assignments/{id}/log", put(log))
            .route("/assignments/{id}/{file}", get(download));
        let app = Router::new().nest(PREFIX, routes).with_state(self.clone());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, app).into_future());
        url
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    fn admit(&self) -> Answer<MutexGuard<'_, World>> {
        let mut world = self.world();
        world.refused += usize::from(world.refusal.is_some());
        world.refusal.map_or(Ok(world), Err)
    }
}

async fn join(State(server): State<Server>) -> Answer<Json<Joined>> {
    let (agent, team, pool) = ("agent".into(), "team".into(), "pool".into());
    let [credential, renewal] = ["x", "y"].map(|secret| secret.to_owned().into());
    server.admit().map(|_| Json(Joined { agent, team, pool, credential, renewal }))
}

async fn sync(
    State(server): State<Server>,
    Json(request): Json<SyncRequest>,
) -> Answer<Json<SyncReply>> {
    let order = |request: &SyncRequest| (request.session.number, request.sequence);
    {
        let mut world = server.admit()?;
        if order(&request) < order(&world.latest) {
            return Err(StatusCode::CONFLICT);
        }
        world.latest = request.clone();
        world.progress.extend(request.progress.iter().map(|it| (it.id, it.clone())));
        for report in &request.results {
            if world.open.remove(&report.id).is_some() {
                let log = world.logs.entry(report.id).or_default();
                log.truncate(report.log_bytes as usize - report.log_tail.len());
                log.extend(&report.log_tail);
                world.reports.insert(report.id, report.clone());
            }
        }
    }
    let news = || {
        let world = match server.admit() {
            Ok(world) => world,
            Err(status) => return Some(Err(status)),
        };
        let is_open = |id: &&AssignmentId| world.open.contains_key(id);
        let start = world.open.values().filter(|it| !request.held.contains(&it.id));
        let cancel = world.cancelled.iter().filter(is_open);
        let reply = SyncReply {
            start: start.filter(|_| request.slots > 0).cloned().collect(),
            cancel: cancel.filter(|id| !request.stopping.contains(id)).copied().collect(),
            unknown: request.recovered.iter().filter(|id| !is_open(id)).copied().collect(),
            released: Vec::new(),
        };
        let said = reply.start.len() + reply.cancel.len() + reply.unknown.len();
        let is_due = said + request.results.len() > 0 || order(&request) < order(&world.latest);
        is_due.then_some(Ok(Json(reply)))
    };
    until(news).await
}

async fn log(
    State(server): State<Server>,
    Path(id): Path<AssignmentId>,
    Query(query): Query<BTreeMap<String, usize>>,
    chunk: Bytes,
) -> Answer<()> {
    let mut world = server.admit()?;
    let log = world.logs.entry(id).or_default();
    let known = log.len().checked_sub(query["offset"]).ok_or(StatusCode::BAD_REQUEST)?;
    log.extend(chunk.get(known..).unwrap_or_default());
    Ok(())
}

async fn download(
    State(server): State<Server>,
    Path((id, file)): Path<(AssignmentId, String)>,
) -> Answer<Vec<u8>> {
    let world = server.admit()?;
    let assignment = world.open.get(&id).ok_or(StatusCode::NOT_FOUND)?;
    let digest = match &assignment.workspace {
        Some(workspace) if file == "bundle" => &workspace.bundle,
        _ => &assignment.plugin.digest,
    };
    world.files.get(digest).cloned().ok_or(StatusCode::NOT_FOUND)
}
