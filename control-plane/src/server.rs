//! Opening a data folder and serving it.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use axum::serve::ListenerExt;
use millrace_flow::context::Secret;
use millrace_protocol::address::Guard;
use millrace_protocol::agent::LONGEST_HOLD;
use millrace_protocol::api::Role;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::catalog::Catalog;
use crate::definitions::Definitions;
use crate::hindsight::{self, Inquiry};
use crate::history::{self, Question};
use crate::keys::{Keys, write_private};
use crate::logs::Logs;
use crate::records::{PluginRecord, TokenRecord};
use crate::scheduler::Options;
use crate::storage::{Storage, plugin_path};
use crate::store::{Batch, Store, sqlite_url};
use crate::writer::WriterLoop;

const UPLOADS_PARSED_AT_ONCE: usize = 4;
/// How long a stopping server lets downloads finish.
const PARTING_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Config {
    pub data: PathBuf,
    /// A URL. By default, an SQLite file in `data`.
    pub database: Option<String>,
    /// By default, a folder in `data`.
    pub storage: Option<String>,
    /// The components of the bundled job types.
    pub bundled: &'static [&'static [u8]],
    /// The component that runs `.type.yaml` files.
    pub interpreter: &'static [u8],
    /// For a single user's machine: every pool name, and none, means this pool of the team.
    pub only_pool: Option<String>,
    /// For one run on a user's machine: a limit that is not set holds nothing back, and the end of a
    /// run starts no other. Mail is sent, but no alert.
    pub single_run: bool,
    /// Alerts and mail may go to this host's own addresses.
    pub allow_loopback: bool,
    /// How long an agent may be silent before its jobs are lost.
    pub lost_after: Duration,
    /// Routes to serve beside the API's, which they call in process.
    pub front_ends: axum::Router,
}

impl Config {
    pub fn new(data: PathBuf, bundled: &'static [&'static [u8]]) -> Self {
        let lost_after = Duration::from_secs(60);
        Self {
            data,
            database: None,
            storage: None,
            bundled,
            interpreter: &[],
            only_pool: None,
            single_run: false,
            allow_loopback: false,
            lost_after,
            front_ends: axum::Router::new(),
        }
    }
}

pub struct Server {
    app: Arc<App>,
    writer: WriterLoop,
    questions: mpsc::UnboundedReceiver<Question>,
    inquiries: mpsc::UnboundedReceiver<Inquiry>,
    guard: Guard,
    only_mail: bool,
    front_ends: axum::Router,
    operator: TokenRecord,
    _folder_lock: File,
}

impl Server {
    /// The first time, this also writes the operator's token to `admin-token` in the data folder.
    pub async fn open(config: Config) -> anyhow::Result<Self> {
        let lost_after = Duration::from_secs(1)..=Duration::from_secs(7 * 24 * 3600);
        ensure!(
            lost_after.contains(&config.lost_after),
            "an agent's allowed silence must be from 1s to 7d"
        );
        let data = std::path::absolute(&config.data)?;
        let folder_lock =
            lock_folder(&data).with_context(|| format!("cannot use {}", data.display()))?;
        let scratch = data.join("scratch");
        if scratch.exists() {
            std::fs::remove_dir_all(&scratch)?;
        }
        std::fs::create_dir(&scratch)?;
        let storage = match &config.storage {
            Some(location) => Storage::open(location)?,
            None => Storage::in_folder(&data.join("objects"))?,
        };
        let url = config.database.unwrap_or_else(|| sqlite_url(&data.join("millrace.db")));
        let (store, catalog) =
            tokio::try_join!(Store::open(&url), store_bundled(&storage, config.bundled))?;
        let (keys, operator) = keys_and_operator(&data, &store).await?;
        let (store, keys, definitions) =
            (Arc::new(store), Arc::new(keys), Arc::<Definitions>::default());
        let options = Options {
            keys: keys.clone(),
            catalog,
            only_pool: config.only_pool,
            single_run: config.single_run,
            lost_after: config.lost_after.try_into()?,
        };
        let (ask, questions) = mpsc::unbounded_channel();
        let (inquire, inquiries) = mpsc::unbounded_channel();
        let (writer, handle) =
            WriterLoop::load(store.clone(), definitions.clone(), options, ask, inquire).await?;
        let app = App {
            store,
            writer: handle,
            definitions,
            logs: Logs::new(storage.clone()),
            storage,
            keys,
            interpreter: config.interpreter,
            scratch,
            hold: LONGEST_HOLD.min(config.lost_after / 3),
            parsers: Arc::new(Semaphore::new(UPLOADS_PARSED_AT_ONCE)),
            locks: Default::default(),
        };
        Ok(Self {
            app: Arc::new(app),
            writer,
            questions,
            inquiries,
            guard: Guard { allow_loopback: config.allow_loopback, allow_link_local: false },
            only_mail: config.single_run,
            front_ends: config.front_ends,
            operator,
            _folder_lock: folder_lock,
        })
    }

    pub fn operator_token(&self) -> anyhow::Result<Secret> {
        Ok(self.operator.sign(&self.app.keys))
    }

    /// Serves until `shutdown`. Jobs go on running; calls that are being held end with a 503.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: CancellationToken,
    ) -> anyhow::Result<()> {
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let api = crate::api::router(self.app.clone());
        let routes = crate::front_ends::serve_beside(api, self.front_ends)?;
        let http = axum::serve(
            listener,
            routes.into_make_service_with_connect_info::<std::net::SocketAddr>(),
        )
        .with_graceful_shutdown(shutdown.clone().cancelled_owned());
        let mut http = tokio::spawn(http.into_future());
        let answering = tokio::spawn(history::keep_answering(self.app.clone(), self.questions));
        let recalling = tokio::spawn(hindsight::keep_answering(self.app.clone(), self.inquiries));
        let delivering =
            crate::outbox::keep_delivering(self.app.clone(), self.guard, self.only_mail);
        let delivering = tokio::spawn(delivering);
        tokio::spawn(self.writer.run(shutdown)).await.context("the writer stopped")?;
        answering.abort();
        recalling.abort();
        delivering.abort();
        if tokio::time::timeout(PARTING_GRACE, &mut http).await.is_err() {
            http.abort();
        }
        self.app.store.close().await;
        Ok(())
    }
}

fn lock_folder(data: &Path) -> anyhow::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(data)?;
    let lock = File::create(data.join("server.lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => bail!("another Millrace server is using it"),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

async fn store_bundled(
    storage: &Storage,
    bundled: &'static [&'static [u8]],
) -> anyhow::Result<Catalog> {
    let mut catalog = Catalog::default();
    for &component in bundled {
        let manifest =
            millrace_formats::plugin::manifest_of(component).map_err(|error| anyhow!(error))?;
        let digest = millrace_formats::plugin::digest(component);
        storage.put_once(&plugin_path(None, &digest), component.into()).await?;
        catalog.insert(Arc::new(PluginRecord { owner: None, digest, manifest, withdrawn: false }));
    }
    Ok(catalog)
}

async fn keys_and_operator(data: &Path, store: &Store) -> anyhow::Result<(Keys, TokenRecord)> {
    let key_file = data.join("keys.json");
    let Some(operator) = store.operator_token().await? else {
        let keys = Keys::load_or_create(&key_file)?;
        let operator = TokenRecord::new(&keys, None, "operator", Role::Admin, None);
        // The file first: after a crash in between, the next start makes both anew.
        write_private(
            &data.join("admin-token"),
            format!("{}\n", operator.sign(&keys).expose()).as_bytes(),
        )?;
        let mut batch = Batch::default();
        batch.add_token(&operator, None);
        store.commit(batch).await?;
        return Ok((keys, operator));
    };
    let keys = key_file.exists().then(|| Keys::load_or_create(&key_file)).transpose()?;
    let keys = keys.filter(|keys| keys.id() == operator.key).with_context(|| {
        format!(
            "the database's tokens and secrets need key {}, which is not in {}; \
             copy keys.json from the data folder that the database was first used with",
            operator.key,
            key_file.display()
        )
    })?;
    Ok((keys, operator))
}
