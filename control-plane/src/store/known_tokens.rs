//! The tokens that have been read since the last commit that could have changed one, so that most
//! requests need no query to be let in.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::locked;
use crate::records::TokenRecord;

const MOST: usize = 10_000;

#[derive(Default)]
pub struct KnownTokens(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_id: HashMap<String, TokenRecord>,
    times_forgotten: u64,
}

impl KnownTokens {
    /// `read` gets it from the database.
    pub async fn get(
        &self,
        id: &str,
        read: impl Future<Output = sqlx::Result<Option<TokenRecord>>>,
    ) -> sqlx::Result<Option<TokenRecord>> {
        let before = match &*locked(&self.0) {
            Known { by_id, .. } if by_id.contains_key(id) => return Ok(by_id.get(id).cloned()),
            Known { times_forgotten, .. } => *times_forgotten,
        };
        let (record, mut known) = (read.await?, locked(&self.0));
        // A revocation may have overtaken the read. The operator's is replaced without the writer.
        if let Some(record) = record.as_ref().filter(|record| record.team.is_some())
            && known.times_forgotten == before
            && known.by_id.len() < MOST
        {
            known.by_id.insert(id.to_owned(), record.clone());
        }
        Ok(record)
    }

    pub fn forget(&self) {
        let mut known = locked(&self.0);
        known.by_id.clear();
        known.times_forgotten += 1;
    }
}

#[cfg(test)]
mod tests {
    use millrace_protocol::api::Role;

    use super::*;
    use crate::keys::Keys;

    #[tokio::test]
    async fn a_token_that_is_revoked_while_it_is_read_is_not_remembered() {
        let token =
            TokenRecord::new(&Keys::unsaved().unwrap(), Some("dw"), "ci", Role::Admin, None);
        let known = KnownTokens::default();
        let is_known = async || known.get("id", async { Ok(None) }).await.unwrap().is_some();
        let overtaken = async {
            known.forget();
            Ok(Some(token.clone()))
        };
        known.get("id", overtaken).await.unwrap();
        assert!(!is_known().await);
        known.get("id", async { Ok(Some(token.clone())) }).await.unwrap();
        assert!(is_known().await);
    }
}
