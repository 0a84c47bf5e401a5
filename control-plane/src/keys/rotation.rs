//! Moving to another key while the server runs. Each step may be repeated after any failure.

use std::sync::Arc;

use millrace_protocol::api::{self, KeyState};

use super::{Keys, Sealed};
use crate::app::App;
use crate::auth::Scope;
use crate::error::{Error, Result};
use crate::records::{Setting, SettingRecord, TokenRecord};
use crate::store::Batch;
use crate::writer::now;

/// Settings re-encrypted in one turn of the writer.
const RESEALED_AT_ONCE: usize = 50;
const MOST_NAMED: usize = 10;

fn sealed_in(setting: &mut Setting) -> Vec<&mut Sealed> {
    match setting {
        Setting::Secret(sealed) => vec![sealed],
        Setting::Connection(connection) => connection.credentials.values_mut().collect(),
        _ => Vec::new(),
    }
}

impl Keys {
    /// Encrypts with the current key what another did. Returns whether there was any such thing.
    pub fn reseal(&self, record: &mut SettingRecord) -> bool {
        let (place, current) = (record.value.kind().place(&record.team, &record.name), self.id());
        let mut has_changed = false;
        for sealed in sealed_in(&mut record.value).into_iter().filter(|it| it.key != current) {
            if let Some(secret) = self.open(sealed, &place) {
                (*sealed, has_changed) = (self.seal(&secret, &place), true);
            }
        }
        has_changed
    }
}

/// Makes `id` the key that signs and encrypts. What earlier keys signed stays valid.
pub async fn make_current(app: Arc<App>, scope: Scope, id: String) -> Result<Vec<api::Key>> {
    let mut listed = app.store.keys().await?;
    match listed.iter().find(|key| key.id == id).map(|key| key.state) {
        Some(KeyState::Current) => {}
        Some(KeyState::Retired) => {
            return Err(Error::conflict(format!("key {id} is retired for good; add a new one")));
        }
        Some(KeyState::Previous) | None => {
            app.keys.find(&id).map_err(|cause| {
                Error::not_found("key", &id).with(format!(
                    ": {cause:#}; run `millrace key add`, and copy keys.json to every server"
                ))
            })?;
            listed.retain(|key| key.id != id);
            for key in listed.iter_mut().filter(|key| key.state == KeyState::Current) {
                (key.state, key.since) = (KeyState::Previous, now());
            }
            listed.push(api::Key { id: id.clone(), state: KeyState::Current, since: now() });
            let write = move |batch: &mut Batch| listed.iter().for_each(|key| batch.put_key(key));
            app.record(scope.did("key.use", &id), write).await?;
        }
    }
    catch_up(&app).await
}

/// Brings all that the server can renew by itself under the current key.
async fn catch_up(app: &App) -> Result<Vec<api::Key>> {
    let listed = app.store.keys().await?;
    app.keys.follow(&listed).map_err(Error::internal)?;
    // A setting that was sealed a moment ago is committed before the read below.
    app.writer.call(|_| Ok(())).await?;
    for settings in app.store.sealed_settings().await?.chunks(RESEALED_AT_ONCE) {
        let settings = settings.to_vec();
        let reseal = move |scheduler: &mut crate::scheduler::Scheduler| {
            settings.iter().for_each(|setting| scheduler.reseal_setting(setting.clone()));
            Ok(())
        };
        app.writer.call(reseal).await?;
    }
    if let Some(operator) = app.store.operator_token().await?.filter(|it| it.key != app.keys.id()) {
        let operator = TokenRecord { key: app.keys.id(), ..operator };
        app.keys.write_operator_token(&operator).map_err(Error::internal)?;
        let store = move |scheduler: &mut crate::scheduler::Scheduler| {
            scheduler.batch().update_token(&operator);
            Ok(())
        };
        app.writer.call(store).await?;
    }
    Ok(listed)
}

/// Ends all that `id` signed. Without `force`, there must be no such token left.
pub async fn retire(app: Arc<App>, scope: Scope, id: String, force: bool) -> Result<Vec<api::Key>> {
    let listed = catch_up(&app).await?;
    match listed.iter().find(|key| key.id == id).map(|key| key.state) {
        None => return Err(Error::not_found("key", id)),
        Some(KeyState::Retired) => return Ok(listed),
        Some(KeyState::Current) => {
            return Err(Error::conflict(format!("key {id} is the current one; use another first")));
        }
        Some(KeyState::Previous) => {}
    }
    let mut tokens = app.store.all_tokens().await?;
    tokens.retain(|record| record.key == id);
    let live = tokens.iter().filter(|it| it.token.expires_at.is_none_or(|at| at > now()));
    let name = |it: &TokenRecord| {
        format!("`{}` of team {}", it.token.name, it.team.as_deref().unwrap_or_default())
    };
    let mut names = Vec::from_iter(live.map(name));
    let pools = app.store.all_pools().await?;
    let pools = pools.iter().filter(|pool| pool.join_token.starts_with(&format!("{id}.")));
    names.extend(pools.map(|it| format!("the join token of {}/{}", it.key.team, it.key.name)));
    if !names.is_empty() && !force {
        return Err(Error::conflict(format!(
            "key {id} signed {} tokens that would stop working, such as {}; \
             replace or revoke them, or retire it with force",
            names.len(),
            names[..names.len().min(MOST_NAMED)].join(", ")
        )));
    }
    let event = scope.did("key.retire", format!("{id}, which ends {} tokens", names.len()));
    let retired = api::Key { id, state: KeyState::Retired, since: now() };
    let write = move |batch: &mut Batch| {
        batch.put_key(&retired);
        for record in &tokens {
            batch.remove_token(record.team.as_deref().unwrap_or_default(), &record.token.id);
        }
    };
    app.record(event, write).await?;
    let listed = app.store.keys().await?;
    app.keys.follow(&listed).map_err(Error::internal)?;
    Ok(listed)
}

#[cfg(test)]
mod tests {
    use millrace_flow::context::Secret;

    use super::*;
    use crate::keys::add_key;
    use crate::records::SealedConnection;

    #[test]
    fn a_connection_moves_to_a_new_key_which_a_server_must_have_to_follow() {
        let (leader, standby) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let [file, copy] = [&leader, &standby].map(|folder| folder.path().join("keys.json"));
        let keys = Keys::load_or_create(&file).unwrap();
        std::fs::copy(&file, &copy).unwrap();
        let waiting = Keys::load_or_create(&copy).unwrap();
        let (password, place) = (Secret::from("hunter2".to_owned()), "dw/connection/db");
        let credentials = [("password".to_owned(), keys.seal(&password, place))].into();
        let value = Setting::Connection(SealedConnection { with: Default::default(), credentials });
        let mut record =
            SettingRecord { team: "dw".into(), name: "db".into(), updated_at: now(), value };

        let id = add_key(leader.path()).unwrap();
        let listed = [api::Key { id: id.clone(), state: KeyState::Current, since: now() }];
        keys.follow(&listed).unwrap();
        assert!(keys.reseal(&mut record));
        let sealed = sealed_in(&mut record.value)[0].clone();
        assert_eq!(sealed.key, id);

        let refusal = waiting.follow(&listed).unwrap_err().to_string();
        assert!(refusal.contains(&format!("need key {id}")), "{refusal}");
        std::fs::copy(&file, &copy).unwrap();
        waiting.follow(&listed).unwrap();
        assert_eq!(waiting.open(&sealed, place), Some(password));
    }
}
