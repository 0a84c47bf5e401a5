//! Passwords, hashed with Argon2id.

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use millrace_flow::context::Secret;
use tokio::sync::Semaphore;

use crate::error::{Error, Result};

const SHORTEST: usize = 8;
const LONGEST: usize = 1024;

/// A hash takes 19 MiB and a core, so a flood of logins queues here instead of starving the rest.
static TURNS: Semaphore = Semaphore::const_new(1);

async fn take_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let turn = TURNS.acquire().await.map_err(Error::internal)?;
    let work = move || {
        let _turn = turn;
        work()
    };
    Ok(tokio::task::spawn_blocking(work).await?)
}

pub fn check(password: &Secret) -> Result<()> {
    if !(SHORTEST..=LONGEST).contains(&password.expose().chars().count()) {
        return Err(Error::invalid(format!("a password needs {SHORTEST} to {LONGEST} characters")));
    }
    Ok(())
}

pub async fn hash(password: Secret) -> Result<String> {
    check(&password)?;
    let hash = move || Argon2::default().hash_password(password.expose().as_bytes());
    Ok(take_turn(hash).await?.map_err(Error::internal)?.to_string())
}

/// With no hash it takes just as long, so that timing does not tell which users exist.
pub async fn verify(password: Secret, hash: Option<String>) -> Result<bool> {
    take_turn(move || {
        let password = password.expose().as_bytes();
        match hash.and_then(|hash| PasswordHash::new(&hash).ok()) {
            Some(hash) => Argon2::default().verify_password(password, &hash).is_ok(),
            None => {
                drop(std::hint::black_box(Argon2::default().hash_password(password)));
                false
            }
        }
    })
    .await
}
