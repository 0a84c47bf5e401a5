//! From a name and a password to a member. An unknown name gets the same answer as a wrong
//! password, after the same work.

use std::sync::{Arc, Mutex, MutexGuard};

use jiff::SignedDuration;
use millrace_flow::context::Secret;
use millrace_protocol::api::{Role, Session};

use super::password;
use super::throttle::{Attempt, Throttle};
use crate::app::App;
use crate::audit::{INSTALLATION, Origin};
use crate::error::{Error, Result};
use crate::keys::Keys;
use crate::locked;
use crate::records::{TokenRecord, UserRecord};

const LOGIN_LASTS: SignedDuration = SignedDuration::from_hours(12);
/// A team's name, a dot and a user's name.
const LONGEST_ACCOUNT: usize = 128 + 1 + 128;

#[derive(Default)]
pub struct Logins {
    throttle: Mutex<Throttle>,
    /// Held from asking the throttle to telling it, so that guesses sent at once all count.
    turn: tokio::sync::Mutex<()>,
}

impl Logins {
    fn throttle(&self) -> MutexGuard<'_, Throttle> {
        locked(&self.throttle)
    }

    fn admit(&self, attempt: &Attempt) -> Result<()> {
        let refuse = |wait| Err(Error::too_many("there were too many failed logins", wait));
        self.throttle().wait(attempt).map_or(Ok(()), refuse)
    }

    async fn verify(&self, attempt: Attempt, given: Secret, hash: Option<String>) -> Result<()> {
        self.admit(&attempt)?;
        let _turn = self.turn.lock().await;
        self.admit(&attempt)?;
        if password::verify(given, hash).await? {
            self.throttle().succeeded(attempt);
            return Ok(());
        }
        self.throttle().failed(&attempt);
        Err(wrong())
    }
}

pub fn wrong() -> Error {
    Error::unauthorized("the team, name or password is wrong")
}

/// The team and the member that a name and password belong to. Without `team`, the name is
/// `team.user`, or one that only one team has.
pub async fn authenticate(
    app: &Arc<App>,
    origin: &Origin,
    (team, name): (Option<&str>, &str),
    password: Secret,
) -> Result<(String, UserRecord)> {
    let account = team.map_or_else(|| name.to_owned(), |team| format!("{team}.{name}"));
    if account.len() > LONGEST_ACCOUNT || account.contains(char::is_control) {
        return Err(wrong());
    }
    let (named_team, user) = team.map(|team| (team, name)).or(name.split_once('.')).unzip();
    let (named_team, user) = (named_team.unwrap_or_default(), user.unwrap_or_default());
    let is_team = app.store.team(named_team).await?.is_some();
    let mut member = app.store.user(named_team, user).await?.map(|it| (named_team.to_owned(), it));
    if team.is_none() {
        member = member.or(app.store.only_user_called(name).await?);
    }
    match &member {
        Some((team, record)) => origin.presume(team, &record.user.name),
        None if is_team => origin.presume(named_team, user),
        None => origin.presume(INSTALLATION, &account),
    }
    let attempt = Attempt { account, network: origin.network() };
    let (app, hash) = (app.clone(), member.as_ref().map(|(_, it)| it.password_hash.clone()));
    // A task of its own, so that hanging up does not keep a failure from being counted.
    tokio::spawn(async move { app.logins.verify(attempt, password, hash).await }).await??;
    member.ok_or_else(wrong)
}

/// The token of a login, to be stored, and the answer that carries it.
pub fn session(
    keys: &Keys,
    (team, name, role): (&str, &str, Role),
    login_of: String,
) -> (TokenRecord, Session) {
    let expires_at = Some(crate::writer::now() + LOGIN_LASTS);
    let mut record = TokenRecord::new(keys, Some(team), name, role, expires_at);
    record.login_of = Some(login_of);
    let session = Session { team: team.to_owned(), issued: record.issue(keys) };
    (record, session)
}
