//! A file that travels with a launch.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::base::digest::Digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum File {
    /// An uploaded archive of one file or folder, and where the user keeps it.
    Bundle { digest: Digest, path: String },
    /// An engine's config file, as an edit left it.
    Config(Value),
    /// Any other file that a launch file writes or holds, such as a chat template.
    Text { name: String, text: String },
}

impl File {
    pub fn digest(&self) -> Digest {
        match self {
            Self::Bundle { digest, .. } => digest.clone(),
            Self::Config(content) => Digest::of(content),
            Self::Text { name, text } => Digest::of(&[name, text]),
        }
    }

    /// What to call it in a command that the user will run.
    pub fn shown_path(&self) -> String {
        match self {
            Self::Bundle { path, .. } => path.clone(),
            Self::Config(_) => format!("warmlap-{}.yaml", self.digest().short()),
            Self::Text { name, .. } => format!("warmlap-{}-{name}", self.digest().short()),
        }
    }

    /// What it holds, unless it is an upload.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Bundle { .. } => None,
            Self::Config(content) => Some(Self::yaml(content)),
            Self::Text { text, .. } => Some(text.clone()),
        }
    }

    /// A config file's keys. Engines read it with PyYAML, to which `yes` and `on` are booleans, as they are here.
    pub fn read_yaml(text: &str) -> Option<Value> {
        let entries: Option<serde_json::Map<String, Value>> = serde_saphyr::from_str(text).ok()?;
        Some(entries.unwrap_or_default().into())
    }

    /// The text of an edited config.
    pub fn yaml(content: &Value) -> String {
        // A block or a fold would not keep every text as it is.
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(&NumericKeys(content), options).unwrap_or_else(|_| format!("{content}\n"))
    }
}

/// JSON has made text of numeric keys, which engines want as numbers.
struct NumericKeys<'a>(&'a Value);

impl Serialize for NumericKeys<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let key = |key: &String| {
            let number = key.parse::<u64>().ok().filter(|number| number.to_string() == *key);
            number.map_or_else(|| key.as_str().into(), Value::from)
        };
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            Value::Object(entries) => serializer.collect_map(entries.iter().map(|(name, it)| (key(name), Self(it)))),
            scalar => scalar.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numeric_keys_of_a_config_stay_numbers() {
        let text = "schedule:\n  1: 4\nname: \"2\"\n";
        assert_eq!(super::File::yaml(&super::File::read_yaml(text).unwrap()), text);
    }
}
