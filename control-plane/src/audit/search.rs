//! Filtering the trail. One filter at most has the help of an index, and the others read through it.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use millrace_flow::time::{parse_instant, parse_last_instant};
use millrace_protocol::api::{AuditEntry, AuditFilter};

use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::store::{Store, Window};

const READ_AT_ONCE: usize = 1000;
/// After this many reads a page ends, however short, and its cursor says where to go on.
const MOST_READS: usize = 50;

pub struct Search {
    filter: AuditFilter,
    /// In seconds since 1970.
    times: std::ops::RangeInclusive<i64>,
}

impl Search {
    pub fn new(filter: AuditFilter) -> Result<Self> {
        let bound = |name, text: &Option<String>, parse: fn(&str, &TimeZone) -> _| {
            let at: Result<Option<Timestamp>, String> =
                text.as_deref().map(|text| parse(text, &TimeZone::UTC)).transpose();
            at.map_err(|cause| Error::invalid(format!("{name}: {cause}")))
        };
        let since = bound("since", &filter.since, parse_instant)?.unwrap_or(Timestamp::MIN);
        let until = bound("until", &filter.until, parse_last_instant)?.unwrap_or(Timestamp::MAX);
        Ok(Self { filter, times: since.as_second()..=until.as_second() })
    }

    fn finds(&self, entry: &AuditEntry) -> bool {
        let AuditFilter { actor, action, target, refused, source, on_behalf_of, .. } = &self.filter;
        let is_action = |wanted: &String| {
            let rest = entry.action.strip_prefix(wanted);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.times.contains(&entry.at.as_second())
            && actor.as_ref().is_none_or(|actor| *actor == entry.actor)
            && action.as_ref().is_none_or(is_action)
            && target.as_ref().is_none_or(|part| entry.target.contains(part))
            && refused.is_none_or(|refused| refused == entry.refused.is_some())
            && (source.is_none() || *source == entry.source)
            && (on_behalf_of.is_none() || *on_behalf_of == entry.on_behalf_of)
    }

    /// Up to `limit` entries from before the id `after`, newest first, and where to go on.
    pub async fn page(
        &self,
        store: &Store,
        scope: &Scope,
        Window { mut after, limit }: Window<i64>,
    ) -> Result<(Vec<AuditEntry>, Option<i64>)> {
        let mut found = Vec::new();
        // Most searches are content with the newest entries.
        for size in [limit + 1].into_iter().chain([READ_AT_ONCE; MOST_READS]) {
            let read = store.audit(scope, &self.filter, Window { after, limit: size }).await?;
            let is_past = read.iter().all(|entry| entry.at.as_second() < *self.times.start());
            let is_last = read.len() < size || (is_past && size >= READ_AT_ONCE);
            for entry in read {
                let id = entry.id;
                if self.finds(&entry) {
                    if found.len() == limit {
                        return Ok((found, after));
                    }
                    found.push(entry);
                }
                after = Some(id);
            }
            if is_last {
                return Ok((found, None));
            }
        }
        Ok((found, after))
    }
}
