//! OpenID Connect's code flow with PKCE. The server keeps nothing between the two halves: what the
//! second needs travels with the caller, encrypted, as a ticket.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use millrace_flow::context::Secret;
use millrace_protocol::api::{OidcBegin, OidcBegun, OidcFinish};
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata};
use openidconnect::{
    AsyncHttpClient, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, RequestTokenError, TokenResponse,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::keys::Keys;

const TICKET_LASTS: SignedDuration = SignedDuration::from_mins(10);
const TICKET_PLACE: &str = "oidc ticket";
/// How long the provider's description and public keys are reused.
const DISCOVERY_LASTS: Duration = Duration::from_secs(60);
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(15);

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

#[derive(Clone)]
pub struct OidcSettings {
    pub issuer: String,
    pub client_id: String,
    /// Absent for a public client.
    pub client_secret: Option<Secret>,
    /// Asked for besides `openid`.
    pub scopes: Vec<String>,
    /// The ID token's claims that hold a person's name and groups.
    pub name_claim: String,
    pub groups_claim: String,
}

pub struct Oidc {
    settings: OidcSettings,
    issuer: IssuerUrl,
    http: Http,
    discovered: tokio::sync::Mutex<Option<(Instant, Result<Client>)>>,
}

/// Whom the provider vouches for.
pub struct Person {
    pub name: String,
    pub groups: Vec<String>,
    /// The team that they asked for.
    pub team: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Ticket {
    state: String,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
    redirect: RedirectUrl,
    team: Option<String>,
    expires_at: Timestamp,
}

impl Ticket {
    fn seal(&self, keys: &Keys) -> serde_json::Result<Secret> {
        let sealed = keys.seal(&serde_json::to_string(self)?.into(), TICKET_PLACE);
        Ok(URL_SAFE_NO_PAD.encode(serde_json::to_vec(&sealed)?).into())
    }

    fn open(text: &Secret, keys: &Keys) -> Option<Self> {
        let sealed = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text.expose()).ok()?).ok()?;
        let ticket: Self = serde_json::from_str(keys.open(&sealed, TICKET_PLACE)?.expose()).ok()?;
        (ticket.expires_at > Timestamp::now()).then_some(ticket)
    }
}

struct Http(reqwest::Client);

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = reqwest::Error;
    type Future = BoxFuture<'c, reqwest::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let answer = self.0.execute(request.try_into()?).await?;
            let (status, headers) = (answer.status(), answer.headers().clone());
            let mut response = HttpResponse::new(answer.bytes().await?.into());
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            Ok(response)
        })
    }
}

fn away(cause: impl Into<anyhow::Error>) -> Error {
    tracing::warn!("the identity provider failed: {:#}", cause.into());
    Error::unavailable("the identity provider cannot be used; the server's log has the cause")
}

fn refused(cause: impl std::fmt::Display) -> Error {
    Error::unauthorized(format!("the sign-in failed: {cause}"))
}

impl Oidc {
    /// The provider is first called by the first sign-in, so the server starts without it.
    pub fn new(settings: OidcSettings) -> anyhow::Result<Self> {
        let issuer = IssuerUrl::new(settings.issuer.clone()).context("the issuer is not a URL")?;
        let is_local = matches!(issuer.url().host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        ensure!(
            issuer.url().scheme() == "https" || (issuer.url().scheme() == "http" && is_local),
            "the issuer's URL must start with https://, as its keys are fetched from there"
        );
        let http = millrace_protocol::client::http_builder().timeout(PROVIDER_TIMEOUT);
        let http = Http(http.redirect(reqwest::redirect::Policy::none()).build()?);
        Ok(Self { settings, issuer, http, discovered: Default::default() })
    }

    /// A failure is remembered as well, briefly, so that callers do not queue up behind timeouts.
    async fn client(&self) -> Result<Client> {
        let mut discovered = self.discovered.lock().await;
        if let Some((_, client)) = discovered.as_ref().filter(|(until, _)| *until > Instant::now())
        {
            return client.clone();
        }
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http).await;
        let client = metadata.map_err(away).map(|metadata| {
            let OidcSettings { client_id, client_secret, .. } = &self.settings;
            let secret = client_secret.as_ref().map(|it| ClientSecret::new(it.expose().into()));
            CoreClient::from_provider_metadata(metadata, ClientId::new(client_id.clone()), secret)
        });
        let lasts = if client.is_ok() { DISCOVERY_LASTS } else { Duration::from_secs(2) };
        *discovered = Some((Instant::now() + lasts, client.clone()));
        client
    }

    pub async fn begin(&self, keys: &Keys, request: OidcBegin) -> Result<OidcBegun> {
        let redirect = RedirectUrl::new(request.redirect_uri)
            .map_err(|error| Error::invalid(format!("redirect_uri is not a URL: {error}")))?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let client = self.client().await?.set_redirect_uri(redirect.clone());
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let (url, state, nonce) = client
            .authorize_url(flow, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(self.settings.scopes.iter().cloned().map(openidconnect::Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let (state, expires_at) = (state.into_secret(), Timestamp::now() + TICKET_LASTS);
        let ticket = Ticket { state, nonce, verifier, redirect, team: request.team, expires_at };
        Ok(OidcBegun { url: url.into(), ticket: ticket.seal(keys).map_err(Error::internal)? })
    }

    pub async fn finish(&self, keys: &Keys, answer: OidcFinish) -> Result<Person> {
        let ticket = Ticket::open(&answer.ticket, keys).filter(|it| it.state == answer.state);
        let ticket = ticket
            .ok_or_else(|| refused("it took too long or was begun elsewhere; begin again"))?;
        let client = self.client().await?.set_redirect_uri(ticket.redirect);
        let exchange = client.exchange_code(AuthorizationCode::new(answer.code.expose().into()));
        let exchange = exchange.map_err(away)?.set_pkce_verifier(ticket.verifier);
        let tokens = exchange.request_async(&self.http).await.map_err(|error| match error {
            RequestTokenError::ServerResponse(answer) => refused(answer),
            other => away(other),
        })?;
        let id_token = tokens.id_token().ok_or_else(|| refused("there was no ID token"))?;
        let verifier = client.id_token_verifier();
        let subject = id_token.claims(&verifier, &ticket.nonce).map_err(refused)?.subject();
        let claims = claims_of(&id_token.to_string()).unwrap_or_default();
        let groups = match &claims[&self.settings.groups_claim] {
            Value::Array(groups) => groups.iter().filter_map(Value::as_str).collect(),
            one => Vec::from_iter(one.as_str()),
        };
        // Anyone may have typed in an address that the provider has not verified.
        let is_unverified =
            claims["email_verified"] == false || claims["email_verified"] == "false";
        let is_doubtful = self.settings.name_claim == "email" && is_unverified;
        let name = claims[&self.settings.name_claim].as_str().filter(|_| !is_doubtful);
        Ok(Person {
            name: name.unwrap_or(subject).chars().filter(|c| !c.is_control()).take(128).collect(),
            groups: groups.into_iter().map(str::to_owned).collect(),
            team: ticket.team,
        })
    }
}

/// All the claims of a token that has been verified, since the operator chooses which ones count.
fn claims_of(token: &str) -> Option<Value> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}
