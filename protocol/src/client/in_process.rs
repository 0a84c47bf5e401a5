//! A client that reaches the API with no network, for the front ends inside the server.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use millrace_flow::context::Secret;
use reqwest::{Request, Response};

use super::Client;

#[derive(Clone)]
pub(super) struct Handler(pub Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>);

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("in process")
    }
}

impl Client {
    /// The same client, with `handler` in place of the network.
    pub fn in_process(
        &self,
        handler: impl Fn(Request) -> BoxFuture<'static, Response> + Send + Sync + 'static,
    ) -> Self {
        Self { handler: Some(Handler(Arc::new(handler))), ..self.clone() }
    }

    /// The same client, calling as the holder of `token`.
    pub fn with_token(&self, token: Secret) -> Self {
        Self { token: Some(token), ..self.clone() }
    }
}
