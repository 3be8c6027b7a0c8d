//! The user's own files, whose faults are bad input.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;
use warmlap_core::base::document::{Document, MAX_BYTES};

use crate::exit::bad_input;

pub fn cannot<E: Display>(verb: &str, path: &Path) -> impl Fn(E) -> anyhow::Error {
    move |error| bad_input(format!("cannot {verb} {}: {error}", path.display()))
}

pub fn fault_in<E: Display>(path: &Path) -> impl Fn(E) -> anyhow::Error {
    move |error| bad_input(format!("{}: {error}", path.display()))
}

pub fn read_text(path: &Path) -> anyhow::Result<String> {
    warmlap_core::base::text::decode(&std::fs::read(path).map_err(cannot("read", path))?).map_err(fault_in(path))
}

pub fn read_secret(path: &Path) -> anyhow::Result<String> {
    match read_text(path)?.trim() {
        "" => Err(bad_input(format!("{} is empty; put the secret in it", path.display()))),
        secret => Ok(secret.to_owned()),
    }
}

/// `-` is standard input.
pub fn read_document(path: &Path) -> anyhow::Result<Document> {
    let mut bytes = Vec::new();
    let limit = MAX_BYTES as u64 + 1;
    let read = match path.to_str() {
        Some("-") => std::io::stdin().take(limit).read_to_end(&mut bytes),
        _ => std::fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    read.map_err(cannot("read", path))?;
    Document::from_bytes(&bytes).map_err(fault_in(path))
}
