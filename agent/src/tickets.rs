//! A Kerberos ticket cache for each attempt, filled from a keytab that only the agent can read.

use std::fs::{self, DirBuilder};
use std::future::pending;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use millrace_protocol::agent::AssignmentId;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::account::{Account, acting};
use crate::config::Keytab;
use crate::files::blocking;

const LONGEST_KINIT: Duration = Duration::from_secs(60);
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(60);

/// Holds a folder for each attempt that has a cache.
pub struct Tickets {
    root: PathBuf,
}

impl Tickets {
    /// Deletes the caches of all but the `live` attempts.
    pub fn open(root: PathBuf, live: &[AssignmentId]) -> Self {
        for entry in fs::read_dir(&root).into_iter().flatten().flatten() {
            let attempt = entry.file_name().to_string_lossy().parse();
            if !attempt.is_ok_and(|attempt| live.contains(&attempt)) {
                _ = fs::remove_dir_all(entry.path());
            }
        }
        Self { root }
    }

    /// Touches no file. A job that runs as the agent's user with no keytab has no cache.
    pub fn cache<'a>(
        &self,
        attempt: AssignmentId,
        account: Option<&Arc<Account>>,
        keytab: Option<&'a Keytab>,
    ) -> Option<Cache<'a>> {
        let account = account.filter(|account| !account.is_the_agents()).cloned();
        (account.is_some() || keytab.is_some()).then(|| Cache {
            folder: self.root.join(attempt.to_string()),
            account,
            keytab,
            filled: Mutex::new(None),
        })
    }

    pub async fn remove(&self, attempt: AssignmentId) {
        let folder = self.root.join(attempt.to_string());
        _ = blocking(move || fs::remove_dir_all(folder)).await;
    }
}

/// Without a keytab it stays empty, for the job's own `kinit`.
pub struct Cache<'a> {
    folder: PathBuf,
    account: Option<Arc<Account>>,
    keytab: Option<&'a Keytab>,
    /// When this session last put a ticket in it.
    filled: Mutex<Option<Instant>>,
}

impl Cache<'_> {
    pub fn variable(&self) -> (String, String) {
        ("KRB5CCNAME".into(), format!("FILE:{}", self.file().display()))
    }

    fn file(&self) -> PathBuf {
        self.folder.join("krb5cc")
    }

    /// Makes the cache, and gets a ticket unless it has a recent one.
    pub async fn provide(&self) -> anyhow::Result<()> {
        let mut filled = self.filled.lock().await;
        self.make_folder().context("its ticket cache could not be made")?;
        let is_due = |keytab: &&Keytab| filled.is_none_or(|at| at.elapsed() >= keytab.renew_every);
        let Some(keytab) = self.keytab.filter(is_due) else { return Ok(()) };
        let ticket = log_in(keytab, self.folder.parent().unwrap_or(&self.folder)).await?;
        let (account, folder, file) = (self.account.clone(), self.folder.clone(), self.file());
        // By a rename, as the job may be reading the old one.
        let replace = move || {
            let draft = tempfile::NamedTempFile::new_in(folder)?;
            fs::write(&draft, ticket)?;
            Ok(draft.persist(file).map(drop)?)
        };
        let replaced = blocking(move || acting(account.as_deref(), replace)).await;
        replaced.context("its ticket cache could not be written")?;
        *filled = Some(Instant::now());
        Ok(())
    }

    fn make_folder(&self) -> std::io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let owner = self.account.as_deref();
        owner
            .map_or(Ok(()), |it| std::os::unix::fs::chown(&self.folder, Some(it.uid), Some(it.gid)))
    }

    /// Never ends. A cache that an earlier session left is of unknown age, so it is renewed first.
    pub async fn keep_fresh(&self) {
        let Some(keytab) = self.keytab else { return pending().await };
        loop {
            if self.folder.exists()
                && let Err(error) = self.provide().await
            {
                tracing::warn!("a running job keeps its old ticket: {error:#}");
            }
            sleep(keytab.renew_every.min(LOOK_AGAIN_AFTER)).await;
        }
    }
}

/// A new ticket cache's bytes. `kinit` writes them in a private folder under `scratch`.
pub async fn log_in(keytab: &Keytab, scratch: &Path) -> anyhow::Result<Vec<u8>> {
    let attempt = async {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().permissions(private).tempdir_in(scratch)?;
        let cache = folder.path().join("krb5cc");
        let mut kinit = tokio::process::Command::new("kinit");
        kinit.arg("-kt").arg(&keytab.path).arg(&keytab.principal);
        kinit.env("KRB5CCNAME", format!("FILE:{}", cache.display()));
        let ended = timeout(LONGEST_KINIT, kinit.stdin(Stdio::null()).kill_on_drop(true).output());
        let ended = ended.await.context("the KDC did not answer")?;
        let ended = ended.context("kinit cannot be run; install the Kerberos client programs")?;
        ensure!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr).trim());
        Ok(fs::read(cache)?)
    };
    attempt.await.with_context(|| {
        let Keytab { principal, setting, .. } = keytab;
        format!("the agent cannot log in to Kerberos as {principal}, which its `{setting}` names")
    })
}
