//! Taking the lease, keeping it, and giving it back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::health::Trouble;
use crate::store::{self, Candidate, LEASE, Lead, Store, Term};

const RENEW_EVERY: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);
/// A leader that has not renewed for this long may be frozen, so requests wait instead of going to it.
const DOUBTFUL_AFTER: Duration = Duration::from_millis(2500);
/// How long a server that could not do a leader's work leaves the lease to the others.
const ABSTAIN_FOR: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Standing {
    Leading(Term),
    Following(Leader),
    /// Nobody is known to lead, which should not last.
    Waiting,
    /// Why it can neither lead nor follow, in words that anyone may read.
    Unable(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leader {
    pub term: Term,
    pub url: String,
    pub is_doubtful: bool,
}

pub struct Leadership {
    store: Arc<Store>,
    me: Candidate,
    standing: watch::Sender<Standing>,
    /// Kept while the database is away, as the lease may still be ours when it returns.
    lead: Option<Lead>,
    other_leader: Option<(i64, Instant)>,
    is_starting: bool,
    unfit: Option<(String, Instant)>,
}

impl Leadership {
    pub fn new(store: Arc<Store>, me: Candidate) -> Self {
        Self {
            store,
            me,
            standing: watch::Sender::new(Standing::Waiting),
            lead: None,
            other_leader: None,
            is_starting: true,
            unfit: None,
        }
    }

    pub fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }

    pub fn is_leading(&self) -> bool {
        self.lead.is_some()
    }

    /// Renews the lease, takes it if it is free, or learns who holds it.
    pub async fn step(&mut self) -> sqlx::Result<()> {
        let standing = self.decide().await?;
        self.store.set_lead(self.lead.clone());
        self.announce(standing);
        Ok(())
    }

    fn announce(&self, standing: Standing) {
        self.standing.send_if_modified(|current| std::mem::replace(current, standing) != *current);
    }

    async fn decide(&mut self) -> sqlx::Result<Standing> {
        if !self.store.is_shared() {
            self.store.seize_lead().await?;
            self.lead = self.store.watch_lead().borrow().clone();
            let leading = |lead: &Lead| Standing::Leading(lead.term.clone());
            return Ok(self.lead.as_ref().map_or(Standing::Waiting, leading));
        }
        if let Some(Lead { term, .. }) = self.lead.clone() {
            if let Some(why) = self.store.resignation(&term) {
                self.unfit = Some((why, Instant::now()));
                self.store.release_lease(&term).await?;
            } else if self.store.renew_lease(&term).await? {
                return Ok(Standing::Leading(term));
            }
            self.lead = None;
            self.store.set_lead(None);
            info!("this server no longer leads");
        }
        let lease = self.store.lease().await?;
        // We hold the data folder's lock, which shows that its last user has exited.
        let is_predecessors = self.is_starting && lease.holder == self.me.holder;
        self.is_starting = false;
        if lease.age < LEASE && !is_predecessors {
            let (term, url) = (lease.term, lease.url);
            let before = self.other_leader.replace((term.epoch, Instant::now()));
            if before.is_none_or(|(epoch, _)| epoch != term.epoch) {
                info!("standing by for the leader at {url} (epoch {})", term.epoch);
            }
            let is_doubtful = lease.age > DOUBTFUL_AFTER;
            return Ok(Standing::Following(Leader { term, url, is_doubtful }));
        }
        if let Some((why, _)) = self.unfit.as_ref().filter(|(_, at)| at.elapsed() < ABSTAIN_FOR) {
            return Ok(Standing::Unable(format!("this server cannot lead: {why}")));
        }
        let Some(term) = self.store.take_lease(&lease, &self.me).await? else {
            return Ok(Standing::Waiting);
        };
        info!("this server leads (epoch {})", term.epoch);
        let relieved_at = self.other_leader.map(|(_, seen_at)| seen_at);
        self.lead = Some(Lead { term: term.clone(), relieved_at });
        Ok(Standing::Leading(term))
    }

    /// Goes on until `stop`, and then gives the lease back so that a standby leads at once.
    pub async fn keep(mut self, stop: CancellationToken) {
        if !self.store.is_shared() {
            return stop.cancelled().await;
        }
        stop.run_until_cancelled(self.step_for_ever()).await;
        if let Some(lead) = &self.lead
            && let Err(error) = self.store.release_lease(&lead.term).await
        {
            tracing::warn!("the lease is left to run out: {error}");
        }
    }

    async fn step_for_ever(&mut self) {
        let (mut trouble, mut failures) = (Trouble::default(), 0u32);
        loop {
            let pause = match failures {
                0 if self.is_leading() => RENEW_EVERY,
                0 => LOOK_EVERY,
                _ => Duration::from_millis(25 << failures.min(8)).min(LONGEST_BACKOFF),
            };
            tokio::time::sleep(pause).await;
            let Err(error) = self.step().await else {
                failures = 0;
                trouble.end("the database answers again");
                continue;
            };
            failures += 1;
            // One failure may be no more than a connection that was closed while idle.
            if failures > 1 {
                trouble.report(format_args!("cannot use the database: {error}"));
                self.store.set_lead(None);
                self.announce(Standing::Unable(store::complaint(&error).into()));
            }
        }
    }
}
