//! Flow definitions by version. Whoever holds one shares it; a few recent ones are kept for reads.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};

use millrace_flow::graph::Graph;

use crate::error::{Error, Result};
use crate::locked;
use crate::records::FlowKey;
use crate::store::Store;

const RECENT: usize = 8;

#[derive(Default)]
pub struct Definitions(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    in_use: HashMap<FlowKey, Weak<Graph>>,
    recent: VecDeque<Arc<Graph>>,
}

impl Definitions {
    pub async fn get(&self, store: &Store, key: &FlowKey) -> Result<Arc<Graph>> {
        if let Some(graph) = self.cache().in_use.get(key).and_then(Weak::upgrade) {
            return Ok(graph);
        }
        let json = store.definition(key).await?;
        let parse =
            move || Graph::new(serde_json::from_str(&json).map_err(|error| error.to_string())?);
        let graph = Arc::new(tokio::task::spawn_blocking(parse).await?.map_err(Error::internal)?);
        self.remember(key.clone(), &graph);
        let mut cache = self.cache();
        cache.recent.push_front(graph.clone());
        cache.recent.truncate(RECENT);
        Ok(graph)
    }

    /// Only for a definition that is committed: a failed deploy's version number is used again.
    pub fn remember(&self, key: FlowKey, graph: &Arc<Graph>) {
        let in_use = &mut self.cache().in_use;
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, graph| graph.strong_count() > 0);
            in_use.reserve(in_use.len());
        }
        in_use.insert(key, Arc::downgrade(graph));
    }

    fn cache(&self) -> std::sync::MutexGuard<'_, Cache> {
        locked(&self.0)
    }
}
