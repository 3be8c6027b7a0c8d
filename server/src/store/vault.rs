//! Seals the documents that hold a pasted secret, with a key that is kept outside the database.

use std::io;
use std::path::Path;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{from_slice, from_str};

const SEALED: &str = "sealed:";

pub(super) fn undecodable(error: impl Into<sqlx::error::BoxDynError>) -> sqlx::Error {
    sqlx::Error::Decode(error.into())
}

pub struct Vault(LessSafeKey);

impl Vault {
    pub fn open(path: &Path) -> io::Result<Self> {
        if !path.exists() {
            warmlap_disk::write_once(path, rand::random::<[u8; 32]>())?;
        }
        // One that a secret store mounts may not be ours to change.
        drop(warmlap_disk::make_private(path));
        let key = UnboundKey::new(&CHACHA20_POLY1305, &std::fs::read(path)?);
        Ok(Self(LessSafeKey::new(key.map_err(|_| io::Error::other("it is damaged; restore it from a backup"))?)))
    }

    pub fn write(&self, document: &impl Serialize, is_secret: bool) -> sqlx::Result<String> {
        let json = serde_json::to_string(document).map_err(|error| sqlx::Error::Encode(error.into()))?;
        if !is_secret {
            return Ok(json);
        }
        let (nonce, mut bytes) = (rand::random::<[u8; NONCE_LEN]>(), json.into_bytes());
        let sealed = self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes);
        sealed.map_err(|_| sqlx::Error::Encode("the document is too large to encrypt".into()))?;
        Ok(format!("{SEALED}{}{}", hex::encode(nonce), hex::encode(bytes)))
    }

    pub fn is_sealed(stored: &str) -> bool {
        stored.starts_with(SEALED)
    }

    pub fn read<T: DeserializeOwned>(&self, stored: &str) -> sqlx::Result<T> {
        let Some(sealed) = stored.strip_prefix(SEALED) else { return from_str(stored).map_err(undecodable) };
        let mut bytes = hex::decode(sealed).map_err(undecodable)?;
        let json = bytes.split_first_chunk_mut().and_then(|(nonce, rest)| {
            self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), rest).ok()
        });
        from_slice(json.ok_or_else(|| undecodable("it was encrypted with another secret.key"))?).map_err(undecodable)
    }
}
