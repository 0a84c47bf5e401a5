//! The keys that sign tokens and encrypt secrets. They live in a file, never in the database, and
//! all that they produce names the key's id.

mod file;
mod host;
pub mod rotation;

use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305, XNonce};
use file::{KeyFile, Material};
pub use host::{
    KEY_FILE, TOKEN_FILE, add_key, check_keys, first_keys, open, replace_operator_token,
    restore_keys,
};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use millrace_flow::context::Secret;
use millrace_protocol::api::{self, KeyState};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const NONCE_BYTES: usize = 24;

struct Key {
    id: String,
    encoding: EncodingKey,
    decoding: DecodingKey,
    cipher: XChaCha20Poly1305,
    /// Whether what it signed counts.
    is_trusted: bool,
}

impl Key {
    fn new(material: Material) -> anyhow::Result<Self> {
        let signing = hex::decode(material.signing)?;
        ensure!(signing.len() >= 32, "a signing key needs 32 bytes");
        Ok(Self {
            id: material.id,
            encoding: EncodingKey::from_secret(&signing)?,
            decoding: DecodingKey::from_secret(&signing)?,
            cipher: XChaCha20Poly1305::new_from_slice(&hex::decode(material.encryption)?)?,
            is_trusted: false,
        })
    }
}

pub struct Keys {
    path: PathBuf,
    /// Never empty. The first is the current one.
    ring: RwLock<Vec<Key>>,
    validation: Validation,
}

/// An encrypted secret. It opens only for the place that it was sealed for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sealed {
    key: String,
    nonce_and_text: String,
}

impl Keys {
    pub fn load_or_create(path: &Path) -> anyhow::Result<Self> {
        if !path.try_exists()? {
            KeyFile { keys: vec![Material::random()] }.write(path)?;
        }
        Self::new(path, Self::read(path)?)
    }

    pub fn unsaved() -> anyhow::Result<Self> {
        Self::new(Path::new(""), vec![Key::new(Material::random())?])
    }

    fn read(path: &Path) -> anyhow::Result<Vec<Key>> {
        let keys = KeyFile::read(path)?.keys.into_iter().map(Key::new);
        keys.collect::<Result<_, _>>().with_context(|| format!("{} is damaged", path.display()))
    }

    fn new(path: &Path, mut ring: Vec<Key>) -> anyhow::Result<Self> {
        let first = ring.first_mut().with_context(|| format!("{} has no key", path.display()))?;
        first.is_trusted = true;
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_required_spec_claims::<&str>(&[]);
        validation.validate_exp = false;
        Ok(Self { path: path.to_owned(), ring: ring.into(), validation })
    }

    fn ring(&self) -> RwLockReadGuard<'_, Vec<Key>> {
        self.ring.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the file again if the key is new to this server.
    fn find(&self, id: &str) -> anyhow::Result<()> {
        if !self.ring().iter().any(|key| key.id == id) {
            let key = Self::read(&self.path)?.into_iter().find(|key| key.id == id);
            let key = key.with_context(|| format!("it is not in {}", self.path.display()))?;
            self.ring.write().unwrap_or_else(PoisonError::into_inner).push(key);
        }
        Ok(())
    }

    /// Uses the keys as the database lists them, or changes nothing if one is missing.
    pub fn follow(&self, listed: &[api::Key]) -> anyhow::Result<()> {
        let in_use = || listed.iter().filter(|key| key.state != KeyState::Retired);
        for key in in_use() {
            self.find(&key.id).map_err(|cause| missing(&key.id, &cause))?;
        }
        if let Some(current) = listed.iter().find(|key| key.state == KeyState::Current) {
            let mut ring = self.ring.write().unwrap_or_else(PoisonError::into_inner);
            ring.iter_mut().for_each(|key| key.is_trusted = in_use().any(|it| it.id == key.id));
            ring.sort_by_key(|key| key.id != current.id);
        }
        Ok(())
    }

    /// Of the current key.
    pub fn id(&self) -> String {
        self.ring()[0].id.clone()
    }

    pub fn sign(&self, claims: &impl Serialize) -> Secret {
        let key = &self.ring()[0];
        let mut header = Header::new(Algorithm::HS256);
        header.kid = Some(key.id.clone());
        let token = jsonwebtoken::encode(&header, claims, &key.encoding);
        token.expect("claims are plain JSON and the key fits the algorithm").into()
    }

    /// The claims of a token that a key in use signed. Its expiry is for the caller to check.
    pub fn verify<T: DeserializeOwned>(&self, token: &str) -> Option<T> {
        let decode = |key: &Key| jsonwebtoken::decode(token, &key.decoding, &self.validation).ok();
        self.ring().iter().filter(|key| key.is_trusted).find_map(decode).map(|data| data.claims)
    }

    pub fn seal(&self, secret: &Secret, place: &str) -> Sealed {
        let (key, mut nonce) = (&self.ring()[0], [0; NONCE_BYTES]);
        getrandom::fill(&mut nonce).expect("the operating system has no source of randomness");
        let payload = Payload { msg: secret.expose().as_bytes(), aad: place.as_bytes() };
        let text = key.cipher.encrypt(&XNonce::from(nonce), payload).expect("secrets are short");
        Sealed {
            key: key.id.clone(),
            nonce_and_text: STANDARD.encode([&nonce[..], &text].concat()),
        }
    }

    pub fn open(&self, sealed: &Sealed, place: &str) -> Option<Secret> {
        let bytes = STANDARD.decode(&sealed.nonce_and_text).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let (ring, payload) = (self.ring(), Payload { msg, aad: place.as_bytes() });
        let key = ring.iter().find(|key| key.id == sealed.key)?;
        let text = key.cipher.decrypt(&XNonce::from(*nonce), payload).ok()?;
        String::from_utf8(text).ok().map(Secret::from)
    }
}

fn missing(id: &str, cause: &anyhow::Error) -> anyhow::Error {
    anyhow::anyhow!(
        "the database's tokens and secrets need key {id}, and {cause:#}; \
         copy keys.json from the data folder of a server that has it"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_secret_opens_only_in_its_place_and_with_its_key() {
        let folder = tempfile::tempdir().unwrap();
        let keys = |name| Keys::load_or_create(&folder.path().join(name)).unwrap();
        let secret = Secret::from("hunter2".to_owned());
        let sealed = keys("ours").seal(&secret, "dw/password");
        assert_eq!(keys("ours").open(&sealed, "dw/password"), Some(secret));
        assert_eq!(keys("ours").open(&sealed, "web/password"), None);
        assert_eq!(keys("theirs").open(&sealed, "dw/password"), None);
    }
}
