//! The token that goes with the agent's calls. It is renewed when the server refuses it, which
//! needs no agreement between clocks and also covers a key that was retired.

use std::sync::{Arc, Mutex};

use millrace_flow::context::Secret;
use millrace_protocol::agent::Renewed;
use reqwest::{Method, RequestBuilder, Response, StatusCode};

use super::{CallError, PATIENCE, Server};
use crate::locked;

#[derive(Clone)]
pub(super) struct Credential {
    token: Arc<Mutex<Secret>>,
    /// A join token has none.
    renewal: Option<Secret>,
}

impl From<Secret> for Credential {
    fn from(token: Secret) -> Self {
        Self { token: Arc::new(token.into()), renewal: None }
    }
}

fn is_unauthorized(answer: &Result<Response, CallError>) -> bool {
    matches!(answer, Err(CallError::Refused { status: StatusCode::UNAUTHORIZED, .. }))
}

impl Server {
    pub fn renewing_with(mut self, renewal: Secret) -> Self {
        self.credential.renewal = Some(renewal);
        self
    }

    /// With a renewal secret, a 401 from here means that the agent was removed.
    pub(super) fn send(
        &self,
        request: RequestBuilder,
    ) -> impl Future<Output = Result<Response, CallError>> {
        // Otherwise every attempt would carry, and copy, the room for several calls.
        Box::pin(self.send_or_renew(request))
    }

    async fn send_or_renew(&self, request: RequestBuilder) -> Result<Response, CallError> {
        let (again, token) = (request.try_clone(), locked(&self.credential.token).clone());
        let answer = self.send_once(request.bearer_auth(token.expose())).await;
        let renewal = self.credential.renewal.as_ref().filter(|_| is_unauthorized(&answer));
        let Some(renewal) = renewal else { return answer };

        let renew = self.request(Method::POST, "renew").bearer_auth(renewal.expose());
        let Renewed { credential } = self.send_once(renew.timeout(PATIENCE)).await?.json().await?;
        locked(&self.credential.token).clone_from(&credential);
        let expired = || CallError::Away("the credential expired during the call".into());
        let answer =
            self.send_once(again.ok_or_else(expired)?.bearer_auth(credential.expose())).await;
        if is_unauthorized(&answer) { Err(expired()) } else { answer }
    }
}
