//! The way to the server, the agent's credential, and the two clocks.

use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use millrace_flow::time::show_duration;
use millrace_protocol::agent::Joined;
use millrace_protocol::client::Servers;
use reqwest::{Response, StatusCode, header};

use super::{Check, Verdict};
use crate::Config;
use crate::server::{CallError, Server};

const PATIENCE: Duration = Duration::from_secs(20);
/// The `Date` header has whole seconds.
const CLOSE_ENOUGH: SignedDuration = SignedDuration::from_secs(5);
/// Kerberos refuses a client that is further off.
const TOO_FAR: SignedDuration = SignedDuration::from_mins(5);

pub async fn check(config: &Config, joined: &anyhow::Result<Option<Joined>>) -> Vec<Check> {
    let asked_at = Timestamp::now();
    let answer = ask(config).await;
    let answered_at = Timestamp::now();
    let connection = match &answer {
        Ok(_) => Check::new("connection", Verdict::Ok, format!("{} answers", config.server)),
        Err(error) => Check::new("connection", Verdict::Failed, format!("{error:#}"))
            .advise("check the server's URL, that it runs, its certificate and $HTTPS_PROXY"),
    };
    let (servers, answer) = answer.ok().unzip();
    let date = answer.as_ref().and_then(|answer| answer.headers().get(header::DATE));
    let date = date.and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok());
    vec![connection, credential(config, joined, servers).await, clock(date, asked_at, answered_at)]
}

async fn ask(config: &Config) -> anyhow::Result<(Servers, Response)> {
    let servers = config.servers()?;
    let url = format!("{}/healthz", servers.base().as_str().trim_end_matches('/'));
    let answer = servers.send(servers.http().get(url).timeout(PATIENCE).build()?).await?;
    let (server, status) = (&config.server, answer.status());
    anyhow::ensure!(
        status.is_success(),
        "{server} answers {status}, not as a Millrace server does"
    );
    Ok((servers, answer))
}

async fn credential(
    config: &Config,
    joined: &anyhow::Result<Option<Joined>>,
    servers: Option<Servers>,
) -> Check {
    let check = |status, detail: String| Check::new("credential", status, detail);
    let (joined, servers) = match (joined, servers) {
        (Ok(Some(joined)), Some(servers)) => (joined.clone(), servers),
        (Ok(Some(_)), None) => {
            return check(Verdict::Skipped, "only the server can judge it".into());
        }
        (Ok(None), _) if config.join_token.is_some() => {
            return check(Verdict::Skipped, "it has not joined yet, and has a join token".into());
        }
        (Ok(None), _) => {
            return check(Verdict::Failed, "the agent has not joined a pool".into())
                .advise("start it once with the pool's join token in $MILLRACE_JOIN_TOKEN");
        }
        (Err(error), _) => {
            let (message, otherwise) = (format!("{error:#}"), "run this as the agent's user");
            return Check::from_message("credential", Verdict::Failed, &message, otherwise);
        }
    };
    let server = Server::new(servers, joined.credential).renewing_with(joined.renewal);
    match server.probe().await {
        Ok(()) => check(Verdict::Ok, format!("accepted for {}/{}", joined.team, joined.pool)),
        Err(CallError::Refused { status: StatusCode::UNAUTHORIZED, .. }) => {
            let file = config.data.join("credential");
            check(Verdict::Failed, "the server does not know this agent".into()).advise(format!(
                "delete {} and start the agent with $MILLRACE_JOIN_TOKEN set",
                file.display()
            ))
        }
        Err(error) => check(Verdict::Failed, format!("the server cannot judge it: {error}"))
            .advise("look at the server's /readyz and its log"),
    }
}

/// The server read its clock at some moment between `asked` and `answered`.
fn clock(server: Option<Timestamp>, asked: Timestamp, answered: Timestamp) -> Check {
    let Some(server) = server else {
        return Check::new("clock", Verdict::Skipped, "the server's time is not known");
    };
    let lead = asked.max(server.min(answered)).duration_since(server);
    if lead.abs() <= CLOSE_ENOUGH {
        let detail = format!("within {} of the server's", show_duration(CLOSE_ENOUGH));
        return Check::new("clock", Verdict::Ok, detail);
    }
    let status = if lead.abs() < TOO_FAR { Verdict::Warning } else { Verdict::Failed };
    let side = if lead.is_positive() { "ahead of" } else { "behind" };
    let distance = show_duration(SignedDuration::from_secs(lead.as_secs().abs()));
    Check::new("clock", status, format!("{distance} {side} the server's"))
        .advise("keep both hosts in time with NTP; `timedatectl` shows whether they are")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_answer_is_not_taken_for_a_wrong_clock() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let judged = |server| clock(Some(at(server)), at(1000), at(1020));
        assert_eq!(judged(1019).status, Verdict::Ok);
        assert_eq!(judged(1080).detail, "1m behind the server's");
        assert_eq!([judged(990).status, judged(600).status], [Verdict::Warning, Verdict::Failed]);
    }
}
