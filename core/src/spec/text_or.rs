//! A key that takes either one value or a whole section.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::base::digest::Digest;
use crate::base::{inherited, shell};
use crate::launch::FILE_START;
use crate::measure::workload::Uploaded;

/// A line as pasted from a shell, or a list of exact tokens.
pub type Tokens = TextOr<Vec<String>>;

/// A single value as text, or a list or section. Unlike an untagged enum, it keeps the inner error.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum TextOr<T> {
    Text(String),
    Structure(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = TextOr<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a value")
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(TextOr::Text(text.to_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, access: A) -> Result<Self::Value, A::Error> {
                T::deserialize(SeqAccessDeserializer::new(access)).map(TextOr::Structure)
            }

            fn visit_map<A: MapAccess<'de>>(self, access: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(access)).map(TextOr::Structure)
            }
        }

        // A document gives any scalar as text here, and anything else as what it is.
        deserializer.deserialize_str(Either(PhantomData))
    }
}

impl Tokens {
    /// Those of a program that is no engine, with the variables before them.
    pub fn words(&self) -> Result<(Vec<String>, BTreeMap<String, String>), String> {
        match self {
            Self::Text(line) => shell::parse_command(line, &BTreeMap::new()).map(|command| command.texts()),
            Self::Structure(words) => {
                Ok((words.iter().map(|word| inherited::literal(word)).collect(), BTreeMap::new()))
            }
        }
    }
}

impl TextOr<Uploaded> {
    /// The path as the user wrote it, until the file is uploaded.
    pub fn written_path(&self) -> Option<&str> {
        if let Self::Text(path) = self { Some(path) } else { None }
    }

    /// The upload, which a client of the REST API names by its digest alone.
    pub fn uploaded(&self) -> Result<Uploaded, String> {
        match self {
            Self::Structure(Uploaded { path, .. }) if path.len() > 4096 || path.contains(FILE_START) => {
                Err("`path` must be a plain file path of at most 4,096 bytes".to_owned())
            }
            Self::Structure(uploaded) => Ok(uploaded.clone()),
            Self::Text(text) => text
                .clone()
                .try_into()
                .map(|digest: Digest| Uploaded { path: digest.short().to_owned(), digest })
                .map_err(|_| {
                    format!(
                        "the warmlap server does not read paths; use `warmlap submit`, or POST {text} to \
                         /api/v1/blobs (as a tar for `files`) and give its digest"
                    )
                }),
        }
    }
}
