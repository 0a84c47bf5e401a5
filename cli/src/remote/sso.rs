//! `millrace login --sso`: signing in through the server's identity provider, in a browser.

use std::collections::HashMap;

use anyhow::Context;
use axum::extract::Query;
use axum::http::Uri;
use clap::Args;
use millrace_protocol::api::{IssuedToken, OidcBegin, OidcFinish};
use millrace_protocol::client::Client;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::failure::{Failure, Outcome};
use crate::input;
use crate::output::Output;

type Answer = HashMap<String, String>;

#[derive(Args)]
pub struct SsoArgs {
    /// Sign in through the server's identity provider, in a browser
    #[arg(long, conflicts_with = "user")]
    pub sso: bool,
    /// The browser comes back to http://127.0.0.1:PORT/callback; 0 takes any free port
    #[arg(long, requires = "sso", default_value_t = 18419)]
    port: u16,
    /// For a browser on another machine: paste the address that it ends up at
    #[arg(long, requires = "sso")]
    paste: bool,
}

pub async fn sign_in(
    args: SsoArgs,
    client: &Client,
    team: Option<String>,
    out: &Output,
) -> Outcome<IssuedToken> {
    let (sender, mut answers) = mpsc::channel(1);
    let (port, _listening) = match args.paste {
        true => (args.port, None),
        false => listen(args.port, sender.clone()).await.map(|(port, task)| (port, Some(task)))?,
    };
    drop(sender);
    let redirect_uri = format!("http://127.0.0.1:{port}/callback");
    let begun = client.begin_oidc(&OidcBegin { redirect_uri, team }).await?;
    out.note(&format!("Open this address in a browser:\n{}", begun.url));
    let mut answer = match answers.recv().await {
        Some(answer) => answer,
        None => pasted()?,
    };
    let (Some(code), Some(state)) = (answer.remove("code"), answer.remove("state")) else {
        let cause = answer.get("error_description").or(answer.get("error"));
        let cause = cause.map_or("the address has no code", String::as_str);
        return Err(Failure::failed(format!("the provider did not sign you in: {cause}")));
    };
    let finish = OidcFinish { ticket: begun.ticket, code: code.into(), state };
    Ok(client.finish_oidc(&finish).await?.issued)
}

async fn listen(
    port: u16,
    answers: mpsc::Sender<Answer>,
) -> anyhow::Result<(u16, AbortOnDropHandle<std::io::Result<()>>)> {
    let listener = TcpListener::bind(("127.0.0.1", port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}; see --port"))?;
    let port = listener.local_addr()?.port();
    let callback = axum::routing::get(move |Query(answer): Query<Answer>| async move {
        drop(answers.try_send(answer));
        "You can close this page and return to the terminal.\n"
    });
    let serving = axum::serve(listener, axum::Router::new().route("/callback", callback));
    Ok((port, AbortOnDropHandle::new(tokio::spawn(serving.into_future()))))
}

fn pasted() -> Outcome<Answer> {
    let address = input::secret_line("address that the browser ended up at")?;
    let address = address.expose().trim().parse::<Uri>().ok();
    let answer = address.and_then(|address| Query::try_from_uri(&address).ok());
    answer.map(|Query(answer)| answer).ok_or_else(|| Failure::invalid("that is not an address"))
}
