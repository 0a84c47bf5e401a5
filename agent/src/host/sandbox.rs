//! One call into one instance: its limits, and the imports that it may use.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use millrace_flow::Object;
use millrace_flow::context::{Context, RunFacts, Secret};
use wasmtime::component::ResourceTable;
use wasmtime::{ResourceLimiter, Result, Store, Trap};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::engine::wit;
use super::engine::wit::http::{HttpError, Request, Response};
use super::engine::wit::workspace::{FileError, FileInfo};
use super::http::Hosts;
use super::log::{Log, MAX_LOG};
use super::workspace::Workspace;
use super::{Event, Fault, Host, Next, Plugin, Step, command, convert};
use crate::files::blocking;

pub const MAX_MEMORY: usize = 256 << 20;
pub const MAX_TABLE_ELEMENTS: usize = 100_000;
/// How long one call may last, waits included.
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

pub struct Sandbox {
    host: Host,
    plugin: Arc<Plugin>,
    run: Arc<RunFacts>,
    workspace: Option<String>,
    /// Only those that the manifest declares.
    secrets: BTreeMap<String, Secret>,
    log: Log,
    published: Object,
    memory: usize,
    /// Made on first use, which for a Rust plugin is never.
    wasi: Option<(WasiCtx, ResourceTable)>,
}

impl Sandbox {
    pub fn new(host: Host, plugin: Arc<Plugin>, context: &Context) -> Self {
        let declared = plugin.manifest.capabilities.secrets.iter();
        let secret = |name: &String| Some((name.clone(), context.secrets.get(name)?.clone()));
        Self {
            secrets: declared.filter_map(secret).collect(),
            host,
            plugin,
            run: context.run.clone(),
            workspace: context.workspace.clone(),
            log: Log::default(),
            published: Object::new(),
            memory: 0,
            wasi: None,
        }
    }

    pub async fn call(self, job: wit::types::Job, state: Option<String>, event: Event) -> Step {
        let (plugin, limit) = (self.plugin.clone(), self.host.compute_limit);
        let runtime = plugin.runtime;
        // Declared before the store, so that it is released after the store's slot.
        let _turn = runtime.calls.acquire().await;
        let mut store = Store::new(&runtime.engine, self);
        store.limiter(|sandbox| sandbox);
        store.set_epoch_deadline(1);
        store.epoch_deadline_async_yield_and_update(1);

        let call = async {
            let instance = plugin.linked.instantiate_async(&mut store).await?;
            let job_type = instance.millrace_plugin_job_type();
            job_type.call_step(&mut store, &job, state.as_deref(), &convert::event(event)).await
        };
        let outcome = tokio::time::timeout(TIME_LIMIT, runtime.ticker.limit(limit, call)).await;
        let sandbox = store.into_data();
        let next: std::result::Result<Next, Fault> = match outcome {
            _ if sandbox.log.is_flooded() => Err(flooded()),
            Ok(Some(Ok(next))) => check(next, plugin.clone(), limit).await.map_err(Fault::Plugin),
            Ok(Some(Err(error))) => Err(sandbox.explain(&error)),
            Ok(None) => Err(fault(format!("computed for more than {limit:?} in one step"))),
            Err(_) => Err(fault(format!("took more than {TIME_LIMIT:?} over one step"))),
        };
        Step { next, log: sandbox.log.take(), published: sandbox.published }
    }

    fn explain(&self, error: &wasmtime::Error) -> Fault {
        if let Some(fault) = error.downcast_ref::<Fault>() {
            return fault.clone();
        }
        let last_words = self.log.last_words();
        fault(match error.downcast_ref::<Trap>() {
            Some(Trap::StackOverflow) => "overflowed its stack".into(),
            // Compilers put the stack at the bottom of memory, so that an overflow falls out of it.
            Some(Trap::MemoryOutOfBounds) => "overflowed its stack, or used a bad address".into(),
            Some(_) if last_words.starts_with("panicked at ") => last_words,
            _ if last_words.is_empty() => format!("crashed: {error:#}"),
            _ => format!("crashed: {error:#}; it last logged: {last_words}"),
        })
    }

    fn workspace(&self) -> Result<Workspace> {
        if !self.plugin.manifest.capabilities.files {
            return Err(not_granted("the workspace's files", "files").into());
        }
        let root = self.workspace.as_ref().ok_or_else(|| fault("has no workspace in this job"))?;
        Ok(Workspace::new(root, self.host.account.clone()))
    }

    fn refuse_in_preview(&self) -> Result<()> {
        if self.host.preview { Err(Fault::NotInPreview.into()) } else { Ok(()) }
    }
}

/// No bound is known on the time that parsing a script takes, and the agent has only one thread.
async fn check(
    next: wit::types::Next,
    plugin: Arc<Plugin>,
    limit: Duration,
) -> std::result::Result<Next, String> {
    if !matches!(&next, wit::types::Next::Exec(exec) if command::may_be_slow(&exec.command)) {
        return convert::next(next, &plugin.manifest);
    }
    let checking = blocking(move || convert::next(next, &plugin.manifest));
    tokio::time::timeout(limit, checking).await.unwrap_or_else(|_elapsed| {
        Err(format!(
            "its command took more than {limit:?} to parse; move the script to a file, and pass \
             the values in `env`"
        ))
    })
}

fn fault(what_it_did: impl AsRef<str>) -> Fault {
    Fault::Plugin(format!("the plugin {}", what_it_did.as_ref()))
}

fn flooded() -> Fault {
    fault(format!("logged more than {} KiB in one step", MAX_LOG >> 10))
}

pub fn not_granted(what: &str, capability: &str) -> Fault {
    fault(format!(
        "asked for {what}, which `capabilities.{capability}` in its manifest does not allow"
    ))
}

impl ResourceLimiter for Sandbox {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.memory = self.memory.saturating_add(desired - current);
        if self.memory > MAX_MEMORY {
            return Err(fault(format!("used more than {} MiB of memory", MAX_MEMORY >> 20)).into());
        }
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        Ok(desired <= MAX_TABLE_ELEMENTS)
    }
}

/// Clocks, random numbers and output to the log. No files, network, arguments or environment.
impl WasiView for Sandbox {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (ctx, table) = self.wasi.get_or_insert_with(|| {
            let mut ctx = WasiCtx::builder();
            ctx.stdout(self.log.clone()).stderr(self.log.clone()).max_random_size(1 << 20);
            ctx.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
            let mut table = ResourceTable::new();
            table.set_max_capacity(1024);
            (ctx.build(), table)
        });
        WasiCtxView { ctx, table }
    }
}

impl wit::types::Host for Sandbox {}

impl wit::report::Host for Sandbox {
    async fn log(&mut self, line: String) -> Result<()> {
        self.log.write((line + "\n").as_bytes());
        if self.log.is_flooded() { Err(flooded().into()) } else { Ok(()) }
    }

    async fn publish(&mut self, outputs: String) -> Result<()> {
        self.published.extend(convert::outputs(&outputs).map_err(Fault::Plugin)?);
        Ok(convert::check_outputs(&self.published).map_err(Fault::Plugin)?)
    }
}

impl wit::zone::Host for Sandbox {
    async fn utc_offset(&mut self, at: i64) -> Result<i32> {
        let zone = TimeZone::get(&self.run.timezone)?;
        Ok(zone.to_offset(Timestamp::from_millisecond(at)?).seconds())
    }
}

impl wit::secrets::Host for Sandbox {
    async fn get(&mut self, name: String) -> Result<Option<String>> {
        if !self.plugin.manifest.capabilities.secrets.contains(&name) {
            return Err(not_granted(&format!("the secret `{name}`"), "secrets").into());
        }
        Ok(self.secrets.get(&name).map(|secret| secret.expose().to_owned()))
    }
}

type FileResult<T> = Result<std::result::Result<T, FileError>>;

impl wit::workspace::Host for Sandbox {
    async fn read(&mut self, path: String) -> FileResult<Vec<u8>> {
        Ok(self.workspace()?.read(path).await)
    }

    async fn write(&mut self, path: String, contents: Vec<u8>) -> FileResult<()> {
        let workspace = self.workspace()?;
        self.refuse_in_preview()?;
        Ok(workspace.write(path, contents).await)
    }

    async fn info(&mut self, path: String) -> FileResult<FileInfo> {
        Ok(self.workspace()?.info(path).await)
    }

    async fn entries(&mut self, path: String) -> FileResult<Vec<String>> {
        Ok(self.workspace()?.entries(path).await)
    }
}

impl wit::http::Host for Sandbox {
    async fn send(&mut self, request: Request) -> Result<std::result::Result<Response, HttpError>> {
        self.refuse_in_preview()?;
        let asked = &self.plugin.manifest.capabilities.hosts;
        let hosts = Hosts { asked, limit: self.host.hosts.as_deref() };
        Ok(self.host.http.send(request, hosts).await?)
    }
}
