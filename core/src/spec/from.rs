//! A spec's `from`: the launch file that stands in place of its command.

use serde_json::Value;

use super::commands::literal_values;
use super::file::SpecFile;
use super::text_or::TextOr;
use crate::base::document::Problem;
use crate::base::shell::secret_placeholder;
use crate::deployed::Provenance;

impl SpecFile {
    pub fn provenance(&self) -> Result<Option<Provenance>, Problem> {
        let services = match self.service.clone() {
            Some(TextOr::Text(name)) => vec![name],
            Some(TextOr::Structure(names)) => names,
            None => Vec::new(),
        };
        let file = match &self.from {
            Some(TextOr::Structure(file)) => file.clone(),
            Some(TextOr::Text(_)) => {
                bail_at!("from", "the warmlap server does not read paths; give {{name: compose.yaml, text: …}}")
            }
            None if !services.is_empty() => {
                bail_at!(
                    "service",
                    "this picks a service from a launch file, and there is none; give the file with --from"
                )
            }
            None if !self.arguments.is_empty() => bail_at!(
                "arguments",
                "these are arguments for a launch script, and there is none; give the script with --from"
            ),
            None => return Ok(None),
        };
        if self.command.is_some() || !self.parts.is_empty() {
            bail_at!("from", "`from` cannot be combined with `command` or `parts`; give only one of them");
        }
        let secrets = self.secrets.iter().map(|name| (name.clone(), secret_placeholder(name)));
        Ok(Some(Provenance {
            file,
            services,
            arguments: self.arguments.clone(),
            env: secrets.chain(literal_values(&self.env)).collect(),
            engine: self.engine.as_ref().and_then(Value::as_str).map(str::to_owned),
        }))
    }
}
