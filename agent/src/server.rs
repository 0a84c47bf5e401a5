//! The agent's calls to its server.

mod credential;

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use millrace_flow::context::Secret;
use millrace_protocol::agent::{
    AssignmentId, Join, Joined, LONGEST_HOLD, PREFIX, SyncReply, SyncRequest,
};
use millrace_protocol::api::Problem;
use millrace_protocol::client::Servers;
use millrace_protocol::parcel::Parcel;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio_util::io::ReaderStream;

use crate::wait::Backoff;

/// A server that says nothing for this long is taken to be away.
const PATIENCE: Duration = LONGEST_HOLD.saturating_mul(2);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// Trying again may help.
    #[error("{0}")]
    Away(String),
    /// The server is there, but its storage takes no log for now.
    #[error("{0}")]
    NoStorage(String),
    #[error("{detail}")]
    Refused { status: StatusCode, detail: String },
    #[error("{0}")]
    Disk(#[from] std::io::Error),
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        Self::Away(anyhow::Error::from(error).root_cause().to_string())
    }
}

#[derive(Clone)]
pub struct Server {
    servers: Servers,
    base: String,
    /// Parsed once, as it is called for every job.
    sync_url: Url,
    credential: credential::Credential,
}

impl Server {
    /// `token` is a join token or a credential.
    pub fn new(servers: Servers, token: Secret) -> Self {
        let base = format!("{}{PREFIX}", servers.base().as_str().trim_end_matches('/'));
        let mut sync_url = servers.base().clone();
        sync_url.set_path(&format!("{}{PREFIX}/sync", sync_url.path().trim_end_matches('/')));
        Self { servers, base, sync_url, credential: token.into() }
    }

    pub async fn join(&self, join: &Join) -> Result<Joined, CallError> {
        let request = self.request(Method::POST, "join").json(join).timeout(PATIENCE);
        Ok(self.send(request).await?.json().await?)
    }

    pub async fn sync(&self, sync: &SyncRequest) -> Result<SyncReply, CallError> {
        let request = self.servers.http().post(self.sync_url.clone()).json(sync).timeout(PATIENCE);
        Ok(self.send(request).await?.json().await?)
    }

    /// Succeeds if the server accepts the credential. It asks for an assignment that nobody has.
    pub async fn probe(&self) -> Result<(), CallError> {
        let id = AssignmentId { run: 0, salt: 0, job: 0, attempt: 0, leg: 0 };
        match self.download(id, "plugin").await {
            Err(CallError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(()),
            answer => answer.map(drop),
        }
    }

    pub async fn put_log(
        &self,
        id: AssignmentId,
        offset: u64,
        chunk: Bytes,
    ) -> Result<(), CallError> {
        let request = self.request(Method::PUT, &format!("assignments/{id}/log?offset={offset}"));
        self.send(request.body(chunk).timeout(3 * PATIENCE)).await.map(drop)
    }

    pub async fn check_storage(&self, id: AssignmentId) -> Result<(), CallError> {
        self.download(id, "storage").await.map(drop)
    }

    pub async fn put_parcel(
        &self,
        id: AssignmentId,
        parcel: &Parcel,
        file: &Path,
    ) -> Result<(), CallError> {
        /// Bytes a second. A slower upload is taken to have stalled.
        const SLOWEST: u64 = 256 * 1024;
        let pieces = ReaderStream::with_capacity(tokio::fs::File::open(file).await?, 256 * 1024);
        let request =
            self.request(Method::PUT, &format!("assignments/{id}/parcels/{}", parcel.digest));
        let patience = 6 * PATIENCE + Duration::from_secs(parcel.bytes / SLOWEST);
        self.send(request.body(reqwest::Body::wrap_stream(pieces)).timeout(patience))
            .await
            .map(drop)
    }

    pub async fn plugin(&self, id: AssignmentId) -> Result<Vec<u8>, CallError> {
        let mut response = self.download(id, "plugin").await?;
        let mut component = Vec::new();
        while let Some(chunk) = unless_silent(response.chunk()).await?? {
            component.extend_from_slice(&chunk);
        }
        Ok(component)
    }

    /// `what` is the rest of the path of one of the assignment's downloads.
    pub async fn save(&self, id: AssignmentId, what: &str, to: &Path) -> Result<(), CallError> {
        let mut response = self.download(id, what).await?;
        let mut file = BufWriter::with_capacity(256 * 1024, tokio::fs::File::create(to).await?);
        while let Some(chunk) = unless_silent(response.chunk()).await?? {
            file.write_all(&chunk).await?;
        }
        Ok(file.flush().await?)
    }

    async fn download(&self, id: AssignmentId, what: &str) -> Result<Response, CallError> {
        unless_silent(self.send(self.request(Method::GET, &format!("assignments/{id}/{what}"))))
            .await?
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.servers.http().request(method, format!("{}/{path}", self.base))
    }

    async fn send_once(&self, request: RequestBuilder) -> Result<Response, CallError> {
        let response = self.servers.send(request.build()?).await;
        accepted(response.map_err(|error| CallError::Away(error.to_string()))?).await
    }
}

/// Repeats `call` for as long as the server is away, telling `on_away` why each time.
pub async fn persist<T, F: Future<Output = Result<T, CallError>>>(
    mut call: impl FnMut() -> F,
    mut on_away: impl FnMut(&str),
) -> Result<T, CallError> {
    let mut backoff = Backoff::SERVER;
    loop {
        match call().await {
            Err(CallError::Away(cause)) => on_away(&cause),
            settled => return settled,
        }
        backoff.wait().await;
    }
}

async fn accepted(response: Response) -> Result<Response, CallError> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let problem = response.json::<Problem>().await;
    let detail = problem.map_or_else(|_| format!("the server answered {status}"), |it| it.detail);
    if status == StatusCode::INSUFFICIENT_STORAGE {
        return Err(CallError::NoStorage(detail));
    }
    let is_busy = matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
    if status.is_server_error() || is_busy {
        return Err(CallError::Away(detail));
    }
    Err(CallError::Refused { status, detail })
}

async fn unless_silent<T>(answer: impl Future<Output = T>) -> Result<T, CallError> {
    let answer = tokio::time::timeout(PATIENCE, answer).await;
    answer.map_err(|_| CallError::Away("the server has gone silent".into()))
}
