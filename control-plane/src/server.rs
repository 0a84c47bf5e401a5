//! Opening a data folder and serving it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use millrace_flow::context::Secret;
use millrace_protocol::address::Guard;
use millrace_protocol::agent::LONGEST_HOLD;
use millrace_protocol::client::Trust;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::app::App;
use crate::auth::oidc::{Oidc, OidcSettings};
use crate::catalog::Catalog;
use crate::definitions::Definitions;
use crate::folder::Seat;
use crate::hindsight::{self, Inquiry};
use crate::history::{self, Question};
use crate::http::{self, Admission, Network, Tls, TlsFiles};
use crate::logs::Logs;
use crate::records::{PluginRecord, TokenRecord};
use crate::replicas::{self, Forwarder, Leadership, Standing};
use crate::scheduler::Options;
use crate::storage::{Storage, plugin_path};
use crate::store::{Candidate, Store, database_url, refuse_newer};
use crate::telemetry::{self, MetricsAccess};
use crate::writer::WriterLoop;

const UPLOADS_PARSED_AT_ONCE: usize = 4;
/// How long a stopping server lets downloads finish.
const PARTING_GRACE: Duration = Duration::from_secs(2);
/// How long a leader that has stopped goes on telling standbys so, until they have noticed.
const HANDOVER: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Config {
    pub data: PathBuf,
    /// A URL. By default, an SQLite file in `data`.
    pub database: Option<String>,
    /// By default, a folder in `data`.
    pub storage: Option<String>,
    /// With no keys, S3 may be reached with this machine's own role.
    pub instance_credentials: bool,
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
    /// How long an agent's credential lasts before the agent must renew it.
    pub credential_lifetime: Duration,
    pub oidc: Option<OidcSettings>,
    pub metrics_access: MetricsAccess,
    /// Routes to serve beside the API's, which they call in process.
    pub front_ends: axum::Router,
    /// Where the other servers on the same database reach this one.
    pub advertise: String,
    pub tls: Option<TlsFiles>,
    /// For calls to the leader. Whether plain HTTP is allowed also holds for calls to this server.
    pub trust: Trust,
    /// Whose `X-Forwarded-For` and `X-Forwarded-Proto` count.
    pub trusted_proxies: Vec<Network>,
}

impl Config {
    pub fn new(data: PathBuf, bundled: &'static [&'static [u8]]) -> Self {
        let lost_after = Duration::from_secs(60);
        Self {
            data,
            database: None,
            storage: None,
            instance_credentials: false,
            bundled,
            interpreter: &[],
            only_pool: None,
            single_run: false,
            allow_loopback: false,
            lost_after,
            credential_lifetime: Duration::from_secs(3600),
            oidc: None,
            metrics_access: MetricsAccess::default(),
            front_ends: axum::Router::new(),
            advertise: String::new(),
            tls: None,
            trust: Trust::default(),
            trusted_proxies: Vec::new(),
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
    tls: Option<Tls>,
    admission: Admission,
    lease: AbortOnDropHandle<()>,
    give_lease_back: CancellationToken,
    _seat: Seat,
}

impl Server {
    /// The first time, this also writes the operator's token to `admin-token` in the data folder.
    pub async fn open(config: Config) -> anyhow::Result<Self> {
        let lost_after = Duration::from_secs(1)..=Duration::from_secs(7 * 24 * 3600);
        ensure!(
            lost_after.contains(&config.lost_after),
            "an agent's allowed silence must be from 1s to 7d"
        );
        ensure!(config.credential_lifetime.as_secs() > 0, "a credential must last at least 1s");
        let oidc = config.oidc.map(Oidc::new).transpose()?;
        let data = std::path::absolute(&config.data)?;
        let tls = match config.tls {
            Some(files) => Some(Tls::load(files).await?),
            None => None,
        };
        let may_share = config.database.as_ref().is_some_and(|url| url.starts_with("postgres"));
        let url = database_url(config.database.as_deref(), &data);
        crate::backup::refuse_half_restored(&data)?;
        refuse_newer(&url).await?;
        let seat = Seat::take(&data, may_share)
            .with_context(|| format!("cannot use {}", data.display()))?;
        let storage =
            Storage::open(config.storage.as_deref(), config.instance_credentials, &data).await?;
        replicas::refuse_second_founding(&url, &data, &storage).await?;
        let (store, catalog) =
            tokio::try_join!(Store::connect(&url), store_bundled(&storage, config.bundled))?;
        let store = Arc::new(store);
        let me = Candidate { holder: seat.holder.clone(), url: config.advertise };
        let mut leadership = Leadership::new(store.clone(), me);
        let (standing, trust) = (leadership.standing(), config.trust.clone());
        let forwarder = Arc::new(Forwarder::new(store.clone(), storage.clone(), standing, trust)?);
        replicas::await_founding(&store, &storage, &mut leadership).await?;
        let (keys, operator) = crate::keys::open(&data, &store).await?;
        replicas::check_mark(&store, &storage).await?;
        if !leadership.is_leading() {
            leadership.step().await?;
        }
        replicas::check_storage(&storage, &forwarder).await?;
        let give_lease_back = CancellationToken::new();
        let lease = spawn(leadership.keep(give_lease_back.clone()));
        let (keys, definitions) = (Arc::new(keys), Arc::<Definitions>::default());
        let bundled_types = catalog.visible("").filter_map(|(_, line)| line.current());
        let bundled_types = bundled_types.map(|plugin| plugin.manifest.clone()).collect();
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
            forwarder,
            definitions,
            roots: crate::storage::Roots::new(&data, &storage, config.instance_credentials),
            logs: Logs::new(storage.clone()),
            storage,
            keys,
            interpreter: config.interpreter,
            bundled_types,
            metrics_access: config.metrics_access,
            scratch: seat.scratch.clone(),
            hold: LONGEST_HOLD.min(config.lost_after / 3),
            parsers: Arc::new(Semaphore::new(UPLOADS_PARSED_AT_ONCE)),
            locks: Default::default(),
            credential_lifetime: config.credential_lifetime,
            oidc,
            logins: Default::default(),
            refusals: Default::default(),
            rates: Default::default(),
            log_sizes: Default::default(),
            loaded_in: Default::default(),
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
            tls,
            admission: Admission {
                allow_plain_http: config.trust.allow_plain_http,
                trusted_proxies: config.trusted_proxies,
            },
            lease,
            give_lease_back,
            _seat: seat,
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
        let (app, forwarder) = (self.app.clone(), self.app.forwarder.clone());
        let api = crate::api::router(app.clone());
        let routes = crate::front_ends::serve_beside(api, self.front_ends)?
            .layer(axum::middleware::from_fn_with_state(forwarder.clone(), replicas::route))
            .layer(axum::middleware::from_fn(telemetry::observe));
        let (stop_writing, closing) = (CancellationToken::new(), CancellationToken::new());
        let http = spawn(http::serve(listener, routes, self.tls, self.admission, closing.clone()));
        let tasks = [
            spawn(history::keep_answering(app.clone(), self.questions)),
            spawn(hindsight::keep_answering(app.clone(), self.inquiries)),
            spawn(lead_when_due(app.clone(), self.guard, self.only_mail)),
        ];
        let mut writer = spawn(self.writer.run(stop_writing.clone()));
        if let Some(ended) = shutdown.run_until_cancelled(&mut writer).await {
            return ended.context("the writer stopped");
        }

        let was_leading = matches!(*forwarder.standing().borrow(), Standing::Leading(_));
        forwarder.drain().await;
        stop_writing.cancel();
        // The database may be away, and nothing below is needed for safety.
        drop(tokio::time::timeout(PARTING_GRACE, writer).await);
        drop(tasks);
        self.give_lease_back.cancel();
        drop(tokio::time::timeout(PARTING_GRACE, self.lease).await);
        if was_leading && forwarder.has_standbys() {
            tokio::time::sleep(HANDOVER).await;
        }
        closing.cancel();
        drop(tokio::time::timeout(PARTING_GRACE, http).await);
        drop(tokio::time::timeout(PARTING_GRACE, app.store.close()).await);
        Ok(())
    }
}

fn spawn(task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(task))
}

/// What only the leader does. These end with its term.
fn duties(app: &Arc<App>, guard: Guard, only_mail: bool) -> Vec<AbortOnDropHandle<()>> {
    vec![
        spawn(crate::outbox::keep_delivering(app.clone(), guard, only_mail)),
        spawn(crate::retention::keep_sweeping(app.clone())),
    ]
}

async fn lead_when_due(app: Arc<App>, guard: Guard, only_mail: bool) {
    let mut standing = app.forwarder.standing();
    let mut under_way = None;
    loop {
        match standing.borrow_and_update().clone() {
            Standing::Leading(term) if under_way.as_ref().is_none_or(|(of, _)| *of != term) => {
                under_way = Some((term, duties(&app, guard, only_mail)));
            }
            // The term may outlast the database's absence, and a sender may have a result to save.
            Standing::Leading(_) | Standing::Unable(_) => {}
            Standing::Following(_) | Standing::Waiting => under_way = None,
        }
        if standing.changed().await.is_err() {
            return;
        }
    }
}

async fn store_bundled(
    storage: &Storage,
    bundled: &'static [&'static [u8]],
) -> anyhow::Result<Catalog> {
    let (mut catalog, mut storing) = (Catalog::default(), Vec::new());
    for &component in bundled {
        let manifest =
            millrace_formats::plugin::manifest_of(component).map_err(|error| anyhow!(error))?;
        let digest = millrace_formats::plugin::digest(component);
        storing.push(storage.provide(plugin_path(None, &digest), component));
        catalog.insert(Arc::new(PluginRecord { owner: None, digest, manifest, withdrawn: false }));
    }
    futures_util::future::join_all(storing).await;
    Ok(catalog)
}
