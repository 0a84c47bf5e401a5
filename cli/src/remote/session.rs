//! Which server to call and as whom: from the environment, or else from `millrace login`.

use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use millrace_flow::context::Secret;
use millrace_protocol::api::{self, Login, PasswordChange};
use millrace_protocol::client::{Client, Servers, TeamClient, Trust};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::output::{Output, inert};
use crate::{input, trust};

#[derive(Args)]
pub struct LoginArgs {
    /// The server's URL, or those of several with commas between them
    #[arg(long, value_name = "URL", env = "MILLRACE_SERVER", required = true)]
    server: Vec<String>,
    /// Sign in with a password, as TEAM.NAME or a member of --team. Without it, a token is asked for
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    #[command(flatten)]
    browser: super::sso::SsoArgs,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    server: String,
    token: Secret,
    team: Option<String>,
    /// Set if the token was issued for this sign-in, so that signing out should revoke it.
    token_id: Option<String>,
    ca_cert: Option<PathBuf>,
    #[serde(default)]
    allow_plain_http: bool,
}

impl Saved {
    fn trust(&self) -> Trust {
        let (ca_cert, allow_plain_http) = (self.ca_cert.clone(), self.allow_plain_http);
        trust::given_or(Trust { ca_cert, allow_plain_http })
    }

    /// Whether `list` names only servers that were signed in to.
    fn covers(&self, list: &str) -> bool {
        Servers::split(list).all(|url| Servers::split(&self.server).any(|known| known == url))
    }

    fn path() -> Option<PathBuf> {
        Some(input::user_folder("XDG_CONFIG_HOME", ".config")?.join("login.json"))
    }

    fn read() -> anyhow::Result<Option<Self>> {
        let Some(path) = Self::path() else { return Ok(None) };
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        serde_json::from_slice(&text)
            .with_context(|| format!("{} is damaged; log in again", path.display()))
    }

    fn write(&self) -> anyhow::Result<()> {
        let path = Self::path().context("there is no home folder to save the sign-in in")?;
        let write = || {
            let folder = path.parent().expect("the path has a folder");
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            // A temporary file has mode 0600 from its creation on.
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.persist(&path)?;
            anyhow::Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

pub struct Session {
    pub client: Client,
    trust: Trust,
    server: String,
    team: Option<String>,
}

impl Session {
    pub fn find(team: Option<String>) -> Outcome<Self> {
        let server = input::variable("MILLRACE_SERVER");
        let token = input::variable("MILLRACE_TOKEN").map(Secret::from);
        let saved = if server.is_some() && token.is_some() { None } else { Saved::read()? };
        // A saved token is never sent to another server.
        let saved = saved.filter(|saved| server.as_ref().is_none_or(|list| saved.covers(list)));
        let trust = saved.as_ref().map_or_else(trust::given, Saved::trust);
        match (saved, server, token) {
            (_, Some(server), Some(token)) => Self::new(server, &trust, token, team),
            (Some(saved), _, Some(token)) => Self::new(saved.server, &trust, token, team),
            (Some(saved), server, None) => {
                Self::new(server.unwrap_or(saved.server), &trust, saved.token, team.or(saved.team))
            }
            (None, ..) => Err(Failure::invalid(
                "you are not signed in; run `millrace login`, or set both $MILLRACE_SERVER and $MILLRACE_TOKEN",
            )),
        }
    }

    fn new(server: String, trust: &Trust, token: Secret, team: Option<String>) -> Outcome<Self> {
        Ok(Self {
            client: Client::among(Servers::new(&server, trust)?, Some(token))?,
            trust: trust.clone(),
            server,
            team,
        })
    }

    /// `None` for the operator, unless a team was chosen.
    pub async fn chosen_team(&self) -> Outcome<Option<TeamClient>> {
        let team = match &self.team {
            Some(team) => Some(team.clone()),
            None => self.client.me().await?.team,
        };
        Ok(team.map(|team| self.client.team(&team)))
    }

    pub async fn team(&self) -> Outcome<TeamClient> {
        self.chosen_team().await?.ok_or_else(|| {
            Failure::invalid(
                "the operator's token is for every team; choose one with --team or $MILLRACE_TEAM",
            )
        })
    }

    pub async fn change_password(&self, out: &Output) -> Outcome {
        let change = PasswordChange {
            name: self.client.me().await?.name,
            password: input::secret_line("current password")?,
            new_password: input::secret_line("new password")?,
        };
        let session = self.team().await?.change_password(&change).await?;
        remember_login((self.server.clone(), self.trust.clone()), session.issued, out).await
    }

    pub async fn whoami(&self, out: &Output) -> Outcome {
        let me = self.client.me().await?;
        let answer =
            json!({ "server": self.server, "name": me.name, "team": me.team, "role": me.role });
        let standing = match &me.team {
            Some(team) => format!("{}, {} in team {team}", me.name, me.role),
            None => "the installation's operator".into(),
        };
        Ok(out.answer(&answer, || inert(&format!("Signed in to {} as {standing}.", self.server))))
    }
}

/// The servers as one list, and a client for them that has no token.
pub fn anonymous(servers: &[String]) -> Outcome<(String, Client)> {
    let list = Vec::from_iter(servers.iter().flat_map(|list| Servers::split(list))).join(",");
    let client = Client::among(Servers::new(&list, &trust::given())?, None)?;
    Ok((list, client))
}

pub async fn login(args: LoginArgs, team: Option<String>, out: &Output) -> Outcome {
    let (server, anonymous) = anonymous(&args.server)?;
    if args.browser.sso {
        let issued = super::sso::sign_in(args.browser, &anonymous, team, out).await?;
        return remember_login((server, trust::given()), issued, out).await;
    }
    let Some(name) = args.user else {
        return remember((server, trust::given()), input::secret("token")?, None, team, out).await;
    };
    let login = Login { name, password: input::secret("password")? };
    let issued = match &team {
        Some(team) => anonymous.team(team).login(&login).await?,
        None => anonymous.login(&login).await?.issued,
    };
    remember_login((server, trust::given()), issued, out).await
}

pub async fn remember_login(
    server: (String, Trust),
    issued: api::IssuedToken,
    out: &Output,
) -> Outcome {
    remember(server, issued.token, Some(issued.about.id), None, out).await
}

async fn remember(
    (server, trust): (String, Trust),
    token: Secret,
    token_id: Option<String>,
    team: Option<String>,
    out: &Output,
) -> Outcome {
    let session = Session::new(server.clone(), &trust, token.clone(), None)?;
    let team = session.client.me().await?.team.or(team);
    let ca_cert = trust.ca_cert.map(|file| std::path::absolute(&file).unwrap_or(file));
    let allow_plain_http = trust.allow_plain_http;
    Saved { server, token, team, token_id, ca_cert, allow_plain_http }.write()?;
    if input::variable("MILLRACE_TOKEN").is_some() {
        out.note("$MILLRACE_TOKEN is set, and is used instead of this sign-in until you unset it.");
    }
    session.whoami(out).await
}

pub async fn logout(out: &Output) -> Outcome {
    let Some(path) = Saved::path().filter(|path| path.exists()) else {
        return Ok(out.done("No sign-in was saved."));
    };
    if let Ok(Some(saved)) = Saved::read()
        && let Saved { server, token, token_id: Some(id), .. } = &saved
        && let Ok(session) = Session::new(server.clone(), &saved.trust(), token.clone(), None)
        && let Err(error) = session.client.logout().await
        && error.status() != Some(401)
    {
        out.note(&format!(
            "The token {id} could not be revoked, and works until it expires: {error}"
        ));
    }
    fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    Ok(out.done("Signed out."))
}
