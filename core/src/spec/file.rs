//! A spec as it is written, before defaults and before its commands are read.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::space::Values;
use super::{AccuracyFile, Budget, Constraint, Kind, Measuring, Objective, Validation, WorkloadFile};
use crate::advisor;
use crate::digest::Digest;
use crate::job::Timeouts;
use crate::node::Placement;
use crate::units::Count;
use crate::workload::Uploaded;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "warmlap spec", extend("required" = ["command"]))]
pub struct SpecFile {
    pub kind: Kind,
    pub name: Option<String>,
    /// A name, or a whole description.
    pub engine: Option<Value>,
    pub command: Option<Tokens>,
    pub env: BTreeMap<String, String>,
    pub secrets: Vec<String>,
    pub image: Option<String>,
    pub mounts: Vec<String>,
    pub files: BTreeMap<String, TextOr<Uploaded>>,
    pub expect_log: Option<Tokens>,
    pub gpus: Option<u32>,
    pub instances: Option<Count>,
    pub placement: Placement,
    /// From -100 to 100. A higher one gets the next free agent.
    pub priority: i32,
    /// Cancels the same token's unfinished sessions that have this key.
    pub supersede: Option<String>,
    pub workload: WorkloadFile,
    pub objective: Objective,
    pub budget: Budget,
    pub timeouts: Timeouts,
    pub variants: Vec<VariantFile>,
    pub space: IndexMap<String, Values>,
    pub constraints: Vec<Constraint>,
    pub playbook: Option<bool>,
    /// Whether earlier sessions' wins are replayed, and their trials guide the search.
    pub recipes: Option<bool>,
    /// `true`, or its budget.
    pub advisor: Option<TextOr<advisor::Settings>>,
    /// Wait for variants from outside until a budget ends.
    pub stay_open: bool,
    /// Profile the baseline before the search.
    pub profile: bool,
    pub probe: Option<bool>,
    pub accuracy: AccuracyFile,
    pub measurement: Measuring,
    pub validation: Validation,
    pub sweep: Option<TextOr<SweepFile>>,
    pub labels: BTreeMap<String, String>,
    pub seed: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VariantFile {
    pub name: Option<String>,
    /// For a variant that is added later: the digest or name of the launch that it changes, in place of the baseline.
    pub parent: Option<String>,
    pub command: Option<Tokens>,
    pub image: Option<String>,
    pub instances: Option<Count>,
    pub add: Option<Tokens>,
    pub remove: Option<Tokens>,
    pub env: BTreeMap<String, String>,
    pub unset: Option<Tokens>,
    pub config: IndexMap<String, Value>,
    pub files: BTreeMap<String, TextOr<Uploaded>>,
    pub mounts: Vec<String>,
    pub expect_log: Option<Tokens>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SweepFile {
    pub concurrency: Vec<Count>,
}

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

impl TextOr<Uploaded> {
    /// The upload, which a client of the REST API names by its digest alone.
    pub fn uploaded(&self) -> Result<Uploaded, String> {
        match self {
            Self::Structure(uploaded) => Ok(uploaded.clone()),
            Self::Text(text) => text.clone().try_into().map(|digest: Digest| Uploaded { path: digest.short().to_owned(), digest }).map_err(|_| {
                format!("the server does not read paths; use `warmlap submit`, or POST {text} to /api/v1/blobs (as a tar for `files`) and give its digest")
            }),
        }
    }
}

impl SpecFile {
    /// Each file that the spec names, with the path of its key.
    pub fn files_mut(&mut self) -> impl Iterator<Item = (String, &mut TextOr<Uploaded>)> {
        let own = self.files.iter_mut().map(|(name, file)| (format!("files.{name}"), file));
        let variants = self.variants.iter_mut().enumerate().flat_map(|(index, variant)| {
            variant.files.iter_mut().map(move |(name, file)| (format!("variants.{index}.files.{name}"), file))
        });
        own.chain(variants)
    }
}
