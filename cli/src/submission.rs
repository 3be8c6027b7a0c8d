//! A spec that is checked and ready to send, with the files that it names.

use std::path::Path;

use serde_json::json;
use warmlap_core::api::Session;
use warmlap_core::base::document::{Document, Problem, Within};
use warmlap_core::launch::engine::Catalog;
use warmlap_core::measure::accuracy::{AccuracyTask, gsm8k};
use warmlap_core::spec::{Spec, SpecFile, TextOr};

use crate::bundle::Bundle;
use crate::client::Client;
use crate::data_uploads::{take_data, take_traffic};
use crate::engine_files::{add_description, is_path};
use crate::optimiser::Optimiser;
use crate::uploads::{self, in_folder};
use crate::{data_files, launch_file};

/// A spec that has been checked, and is ready to send.
pub struct Submission {
    pub spec: Spec,
    /// As written, with digests in place of paths and the user's own engine description inline.
    pub file: SpecFile,
    pub bundles: Vec<Bundle>,
    pub optimiser: Option<Optimiser>,
    /// Makes it safe to send again.
    pub key: uuid::Uuid,
}

impl Submission {
    /// Paths in the document are relative to `folder`.
    pub fn new(document: &Document, folder: &Path, mut catalog: Catalog) -> Result<Self, Problem> {
        let mut file: SpecFile = document.read()?;
        for (key, engine) in file.engines_mut() {
            if let Some(path) = engine.as_str().filter(|engine| is_path(engine)) {
                let added = add_description(&mut catalog, &in_folder(folder, path));
                *engine = added.map_err(|error| Problem::at(&key, error.to_string()))?.into();
            }
        }
        if let Some(TextOr::Text(path)) = file.from.clone() {
            launch_file::attach(&mut file, &in_folder(folder, &path), &catalog)?;
        }
        let optimiser = Optimiser::take(&mut file, folder).within("optimiser")?;
        let mut bundles = uploads::attach(&mut file, folder)?;
        let surveys = file.read_datasets(|given, reading| {
            // One that is named by its digest is on the server, which then reads it.
            if let TextOr::Structure(_) = given {
                return Ok(None);
            }
            let (dataset, bundle) = take_traffic(given, folder, reading)?;
            bundles.push(bundle);
            Ok(Some(dataset.survey))
        })?;
        take_data(&mut file, folder, &mut bundles)?;
        let spec = Spec::from(file.resolve(&catalog, &surveys)?);
        file.engines = spec.own_descriptions().into_iter().map(|engine| json!(engine)).collect();
        Ok(Self { spec, file, bundles, optimiser, key: uuid::Uuid::new_v4() })
    }

    pub async fn send(&self, client: &Client) -> anyhow::Result<Session> {
        client.upload(&self.bundles).await?;
        client.submit(&self.file, &self.key.to_string()).await
    }

    /// Adds GSM8K if the spec relies on it, which `check` has no need of.
    pub async fn with_downloads(mut self) -> anyhow::Result<Self> {
        if self
            .spec
            .accuracy
            .task
            .iter()
            .flat_map(AccuracyTask::uploads)
            .any(|digest| *digest == gsm8k::official().digest)
        {
            self.bundles.push(Bundle::of_bytes(&std::fs::read(data_files::official_questions().await?)?)?);
        }
        Ok(self)
    }
}
