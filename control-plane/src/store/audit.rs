//! The audit trail's rows, and which index serves a search.

use millrace_protocol::api::{AuditEntry, AuditFilter};
use sha2::{Digest, Sha256};

use super::statement::{Arg, Statement, json, row};
use super::{Store, Window};
use crate::auth::Scope;

pub(super) fn row_of(team: &str, entry: &AuditEntry) -> [Arg; 6] {
    let AuditEntry { id, action, actor, refused, .. } = entry;
    row![team, *id, kind_of(action), hash_of(actor), refused.is_some(), json(entry)]
}

/// Such as `pool` for `pool.create`.
fn kind_of(action: &str) -> &str {
    action.split_once('.').map_or(action, |(kind, _)| kind)
}

fn hash_of(actor: &str) -> i64 {
    i64::from_be_bytes(*Sha256::digest(actor).first_chunk().expect("a digest has 32 bytes"))
}

/// An index, its condition and that condition's argument. Those that hold few entries come first.
fn index_for(filter: &AuditFilter) -> Option<(&'static str, &'static str, Option<Arg>)> {
    let kind = filter.action.as_deref().map(kind_of).filter(|kind| *kind != "run");
    if let Some(kind) = kind {
        Some(("audit_of_kind", "AND kind = $4 AND kind <> 'run'", Some(kind.into())))
    } else if filter.refused == Some(true) {
        Some(("audit_of_refusals", "AND refused = 1", None))
    } else {
        let actor = filter.actor.as_deref()?;
        Some(("audit_of_actor", "AND actor = $4", Some(hash_of(actor).into())))
    }
}

impl Store {
    /// Newest first. It skips only what an index rules out, so the caller applies the filter too.
    pub async fn audit(
        &self,
        scope: &Scope,
        filter: &AuditFilter,
        Window { after, limit }: Window<i64>,
    ) -> sqlx::Result<Vec<AuditEntry>> {
        let (table, condition, arg) = match index_for(filter) {
            Some((index, condition, arg)) => (self.dialect.through("audit", index), condition, arg),
            None => ("audit".into(), "", None),
        };
        let text = format!(
            "SELECT record FROM {table} WHERE team = $1 AND id < $2 {condition} \
             ORDER BY id DESC LIMIT $3"
        );
        let args = row![scope.team(), after.unwrap_or(i64::MAX), limit].into_iter().chain(arg);
        self.all(Statement::new(sqlx::AssertSqlSafe(text), Vec::from_iter(args))).await
    }
}
