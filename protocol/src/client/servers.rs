//! The servers of one installation, and moving on from one that is dead or frozen.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::select_ok;
use reqwest::{Request, Response};
use tokio::time::sleep;
use url::Url;

use super::{Error, Result, Trust};

/// On a refusal, this header says that nothing was done, so that any request may go elsewhere.
pub const NOT_ATTEMPTED: &str = "millrace-not-attempted";

/// While an answer is awaited, this is how often the server is asked whether it is alive.
const PROBE_EVERY: Duration = Duration::from_secs(2);
const PROBE_LIMIT: Duration = Duration::from_secs(4);
/// The start that each server has over the next in the list.
const HEAD_START: Duration = Duration::from_millis(150);

#[derive(Debug, Clone)]
pub struct Servers {
    http: reqwest::Client,
    /// Each ends with a slash.
    urls: Arc<[Url]>,
    /// The one in use, until it fails.
    chosen: Arc<Mutex<Option<usize>>>,
}

impl Servers {
    /// `list` is one URL, or several with commas between them.
    pub fn new(list: &str, trust: &Trust) -> Result<Self> {
        let parse = |url| trust.check_url(url).map(with_final_slash);
        let urls: Arc<[Url]> = Self::split(list).map(parse).collect::<Result<_>>()?;
        let first =
            urls.first().ok_or_else(|| Error::Invalid("no server's URL was given".into()))?;
        let http =
            trust.http_builder()?.build().map_err(|error| Error::unreachable(first, &error))?;
        Ok(Self { http, urls, chosen: Arc::default() })
    }

    pub fn split(list: &str) -> impl Iterator<Item = &str> {
        list.split(',').map(|url| url.trim().trim_end_matches('/')).filter(|url| !url.is_empty())
    }

    /// Requests are addressed to this, and [`Servers::send`] redirects them.
    pub fn base(&self) -> &Url {
        &self.urls[0]
    }

    pub fn http(&self) -> &reqwest::Client {
        &self.http
    }

    /// Sends to a live server. The request goes to a second only if the first cannot have acted on it.
    pub async fn send(&self, mut request: Request) -> Result<Response> {
        if let [only] = &*self.urls {
            return self
                .http
                .execute(request)
                .await
                .map_err(|error| Error::unreachable(only, &error));
        }
        let mut spare = request.try_clone();
        loop {
            let server = &self.urls[self.choose().await];
            if let Some(rest) = request.url().as_str().strip_prefix(self.base().as_str())
                && let Ok(url) = format!("{server}{rest}").parse()
            {
                *request.url_mut() = url;
            }
            let answer = tokio::select! {
                biased;
                answer = self.http.execute(request) => answer,
                silence = self.falls_silent(server) => Err(silence).inspect_err(|_| spare = None),
            };
            if answer.as_ref().map_or(true, |answer| matches!(answer.status().as_u16(), 502..=504))
            {
                *self.chosen() = None;
            }
            let is_untouched = match &answer {
                Ok(answer) => answer.headers().contains_key(NOT_ATTEMPTED),
                Err(error) => error.is_connect(),
            };
            match spare.take().filter(|_| is_untouched) {
                Some(again) => request = again,
                None => return answer.map_err(|error| Error::unreachable(server, &error)),
            }
        }
    }

    /// The first to say that it is ready, or failing that, alive.
    async fn choose(&self) -> usize {
        if let Some(chosen) = *self.chosen() {
            return chosen;
        }
        let probes = self.urls.iter().enumerate().map(|(index, server)| {
            Box::pin(async move {
                sleep(HEAD_START * index as u32).await;
                let answer = self.probe(server, "readyz").await?;
                if !answer.status().is_success() {
                    sleep(HEAD_START * 2 * self.urls.len() as u32).await;
                }
                reqwest::Result::Ok(index)
            })
        });
        let found = select_ok(probes).await.ok().map(|(index, _)| index);
        *self.chosen() = found;
        found.unwrap_or(0)
    }

    /// A long poll and a frozen server look alike, but for this.
    async fn falls_silent(&self, server: &Url) -> reqwest::Error {
        loop {
            sleep(PROBE_EVERY).await;
            if let Err(error) = self.probe(server, "healthz").await {
                return error;
            }
        }
    }

    async fn probe(&self, server: &Url, path: &str) -> reqwest::Result<Response> {
        self.http.get(format!("{server}{path}")).timeout(PROBE_LIMIT).send().await
    }

    fn chosen(&self) -> std::sync::MutexGuard<'_, Option<usize>> {
        self.chosen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn with_final_slash(mut url: Url) -> Url {
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    url
}
