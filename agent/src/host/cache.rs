//! The plugins in memory. Each digest is fetched and compiled once, however many jobs ask at once.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::anyhow;
use millrace_formats::plugin;
use tokio::task::spawn_blocking;

use super::compiled::Disk;
use super::{LoadError, Plugin, memory};
use crate::locked;

const MAX_PLUGINS: usize = 64;
const MAX_CODE: usize = 256 << 20;

/// Locked by whoever is loading the plugin. One that cannot be compiled is remembered too.
type Slot = Arc<tokio::sync::Mutex<Option<Result<Arc<Plugin>, String>>>>;

pub struct Cache {
    disk: Arc<Disk>,
    slots: Mutex<HashMap<String, (Slot, Instant)>>,
}

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        Self { disk: Arc::new(Disk::new(folder)), slots: Mutex::default() }
    }

    pub async fn load(
        &self,
        digest: &str,
        fetch: impl Future<Output = anyhow::Result<Vec<u8>>>,
    ) -> Result<Arc<Plugin>, LoadError> {
        let mut slot = self.slot(digest).lock_owned().await;
        if let Some(loaded) = &*slot {
            return loaded.clone().map_err(LoadError::Unusable);
        }
        // It becomes part of a file's name.
        if digest.len() != 64 || !digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(LoadError::Unusable(format!("{digest:?} is not a plugin's digest")));
        }
        let crashed = |error| LoadError::Unusable(format!("the plugin failed to load: {error}"));

        let (disk, name) = (self.disk.clone(), digest.to_owned());
        if let Some(plugin) = spawn_blocking(move || disk.load(&name)).await.map_err(crashed)? {
            let plugin = Arc::new(plugin);
            *slot = Some(Ok(plugin.clone()));
            return Ok(plugin);
        }

        let component = fetch.await.map_err(LoadError::Fetch)?;
        let (disk, digest) = (self.disk.clone(), digest.to_owned());
        // The lock goes with the work, so that it is not repeated if this caller gives up.
        let compile = move || {
            if plugin::digest(&component) != digest {
                return Err(LoadError::Fetch(anyhow!("its bytes do not match its digest")));
            }
            let compiled = disk.compile(&digest, &component).map(Arc::new);
            slot.insert(compiled).clone().map_err(LoadError::Unusable)
        };
        spawn_blocking(|| memory::given_back_after(compile)).await.map_err(crashed)?
    }

    fn slot(&self, digest: &str) -> Slot {
        let mut slots = locked(&self.slots);
        if let Some((slot, used)) = slots.get_mut(digest) {
            *used = Instant::now();
            return slot.clone();
        }
        make_room(&mut slots);
        slots.entry(digest.into()).or_insert((Slot::default(), Instant::now())).0.clone()
    }
}

/// Forgets the least recently used. A job that holds its plugin keeps it.
fn make_room(slots: &mut HashMap<String, (Slot, Instant)>) {
    let mut idle: Vec<_> = slots
        .iter()
        .filter_map(|(digest, (slot, used))| {
            let size = slot.try_lock().ok()?.iter().flatten().map(code_size).sum::<usize>();
            Some((*used, digest.clone(), size))
        })
        .collect();
    idle.sort();
    let mut total = 0;
    for (rank, (_, digest, size)) in idle.into_iter().rev().enumerate() {
        total += size;
        if rank + 1 >= MAX_PLUGINS || total > MAX_CODE {
            slots.remove(&digest);
        }
    }
}

fn code_size(plugin: &Arc<Plugin>) -> usize {
    let image = plugin.linked.instance_pre().component().image_range();
    image.end.addr() - image.start.addr()
}
