//! Removing the old rows of tables that only grow.

use std::collections::HashSet;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use millrace_flow::time::show_instant;
use millrace_protocol::api::Retained;

use super::Sweeper;
use crate::audit::INSTALLATION;
use crate::error::Result;
use crate::store::{Key, Pile};

/// However soon its run goes, a repeat of a request starts no second one within this time.
const REPEATS: SignedDuration = SignedDuration::from_hours(7 * 24);
/// For this long, a login or an invitation that has expired is still told from an unknown one.
const EXPIRED: SignedDuration = SignedDuration::from_hours(30 * 24);

/// What is said of a pile's rows, and the flows whose rows stay.
#[derive(Default)]
struct Terms {
    name: Option<&'static str>,
    awaited: HashSet<(String, String)>,
}

fn called(name: &'static str) -> Terms {
    Terms { name: Some(name), ..Terms::default() }
}

impl Sweeper {
    pub(super) async fn sweep_piles(&mut self) -> Result<()> {
        let (app, name, now) = (self.app.clone(), self.team.clone(), self.now);
        let team = &Key::Text(name.clone());
        if self.expires(Retained::Runs) {
            self.thin((Pile::Alerts, team), self.cutoff(Retained::Runs), called("alerts")).await?;
            self.thin((Pile::IdempotencyKeys, team), now - REPEATS, Terms::default()).await?;
        }
        if self.expires(Retained::Results) {
            let cutoff = self.cutoff(Retained::Results);
            for schedule in app.store.schedule_ids(&name).await? {
                let ticks = (Pile::MissedTicks, &Key::Number(schedule));
                self.thin(ticks, cutoff, called("missed ticks")).await?;
            }
            let awaited = app.writer.call(move |it| Ok(it.awaited_flows(&name))).await?;
            self.thin((Pile::Results, team), cutoff, Terms { awaited, ..called("results") })
                .await?;
        }
        if self.expires(Retained::Audit) {
            let cutoff = self.cutoff(Retained::Audit);
            self.thin((Pile::Audit, team), cutoff, called("audit entries")).await?;
            self.thin((Pile::Usage, team), cutoff, called("usage records")).await?;
        }
        self.thin((Pile::Logins, team), now - EXPIRED, Terms::default()).await?;
        self.thin((Pile::Invitations, team), now - EXPIRED, Terms::default()).await?;
        if self.team == INSTALLATION {
            self.thin((Pile::OwedLogs, team), now, Terms::default()).await?;
        }
        Ok(())
    }

    async fn thin(&mut self, of: (Pile, &Key), cutoff: Timestamp, terms: Terms) -> Result<()> {
        let (pile, mut after) = (of.0, Some(of.0.before_first()));
        while let Some(start) = after {
            let mut entries = self.app.store.pile(of, start, self.now).await?;
            let last = entries.last().filter(|it| it.since < cutoff || !pile.is_in_order_of_age());
            after = last.map(|last| last.key.clone());
            entries.retain(|it| {
                let is_awaited = it.flow.as_ref().is_some_and(|flow| terms.awaited.contains(flow));
                it.is_free && it.since < cutoff && !is_awaited
            });
            let (owner, keys) =
                (of.1.clone(), Vec::from_iter(entries.iter().map(|it| it.key.clone())));
            if !keys.is_empty() {
                self.commit((), move |batch| batch.remove_from((pile, &owner), &keys)).await?;
            }
            for (entry, name) in entries.iter().filter_map(|entry| Some((entry, terms.name?))) {
                self.note_removed(name, show_instant(entry.since, &TimeZone::UTC));
            }
            self.rest().await;
        }
        Ok(())
    }
}
