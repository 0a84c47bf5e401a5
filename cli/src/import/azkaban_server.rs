//! The calls that read an Azkaban server. None of them changes anything there.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use millrace_flow::context::Secret;
use millrace_flow::names::excerpt;
use millrace_formats::bundle::MAX_ZIP_BYTES;
use millrace_protocol::client::root_cause;
use reqwest::{Client, RequestBuilder, Response, Url};
use serde_json::Value;
use tokio::io::AsyncWriteExt;

use crate::failure::{Failure, Outcome};
use crate::trust;

const LONGEST_SILENCE: Duration = Duration::from_secs(120);
const MOST_ANSWER_BYTES: usize = 256 << 20;

pub struct Azkaban {
    http: Client,
    base: String,
    /// It travels in a cookie, so that no URL in a log or a message holds it.
    session: Secret,
}

/// A message must not repeat the text, which may hold a password.
pub fn check_url(text: &str) -> Outcome<Url> {
    if text.contains(['@', '?']) {
        return Err(Failure::invalid("--from takes a plain URL; give the user with --user"));
    }
    Ok(trust::given().check_url(text)?)
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request
        .send()
        .await
        .map_err(|it| anyhow!("Azkaban cannot be reached: {}", root_cause(&it)))?;
    match response.status() {
        status if status.is_success() => Ok(response),
        status if status.is_redirection() => {
            bail!(
                "Azkaban answered with a redirect, as it does to a wrong URL or a user without the right"
            )
        }
        status => bail!("Azkaban answered {status}"),
    }
}

async fn answer(request: RequestBuilder) -> Result<Value> {
    let (mut response, mut body) = (send(request).await?, Vec::new());
    while let Some(piece) = response.chunk().await.context("Azkaban's answer was cut short")? {
        body.extend_from_slice(&piece);
        anyhow::ensure!(body.len() <= MOST_ANSWER_BYTES, "Azkaban's answer is too large");
    }
    let answer: Value = serde_json::from_slice(&body)
        .map_err(|_| anyhow!("the answer is not JSON, so this may not be Azkaban's web server"))?;
    match answer["error"].as_str() {
        Some(error) => bail!("Azkaban says: {}", excerpt(error)),
        None => Ok(answer),
    }
}

impl Azkaban {
    pub async fn log_in(url: &Url, user: &str, password: &Secret) -> Outcome<Self> {
        let http = trust::given().http_builder()?.read_timeout(LONGEST_SILENCE);
        let http =
            http.connect_timeout(LONGEST_SILENCE).build().context("cannot make an HTTP client")?;
        let base = url.as_str().trim_end_matches('/').to_owned();
        let form = [("action", "login"), ("username", user), ("password", password.expose())];
        let login = answer(http.post(format!("{base}/")).form(&form)).await;
        let login = login.with_context(|| format!("cannot log in to {base}"))?;
        let session = login["session.id"].as_str().context("Azkaban's login gave no session")?;
        Ok(Self { http, base, session: session.to_owned().into() })
    }

    fn get(&self, path: &str, query: &[(&str, &str)]) -> RequestBuilder {
        let cookie = format!("azkaban.browser.session.id={}", self.session.expose());
        self.http.get(format!("{}{path}", self.base)).query(query).header("cookie", cookie)
    }

    pub async fn ajax(&self, path: &str, call: &str, query: &[(&str, &str)]) -> Result<Value> {
        answer(self.get(path, query).query(&[("ajax", call)]))
            .await
            .with_context(|| call.to_owned())
    }

    pub async fn download(&self, project: &str, to: &Path) -> Result<()> {
        let mut zip =
            send(self.get("/manager", &[("project", project), ("download", "true")])).await?;
        let (mut file, mut size) = (tokio::fs::File::create(to).await?, 0);
        while let Some(piece) = zip.chunk().await.context("its zip was cut short")? {
            size += piece.len() as u64;
            anyhow::ensure!(size <= MAX_ZIP_BYTES, "its zip is over {} GiB", MAX_ZIP_BYTES >> 30);
            file.write_all(&piece).await?;
        }
        Ok(file.flush().await?)
    }

    /// The session expires by itself if this fails.
    pub async fn log_out(self) {
        let _ = self.get("/", &[("logout", "")]).send().await;
    }
}
