//! Reads what kind of model a launch serves from its files on this node.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use warmlap_core::launch::Launch;
use warmlap_core::node::ModelFacts;

use super::{Run, container};

impl Run<'_> {
    /// `None` if the model's files are not here, or not yet.
    pub(super) fn model_facts(&self, launch: &Launch) -> Option<ModelFacts> {
        self.block.agent.as_job(|| self.read_model_facts(launch))
    }

    fn read_model_facts(&self, launch: &Launch) -> Option<ModelFacts> {
        let name = self.dialect.meaning(launch).model()?;
        if name.ends_with(".gguf") {
            let file = std::fs::File::open(self.on_host(launch, Path::new(&name))?).ok()?;
            return gguf_facts(io::BufReader::new(file), ModelFacts::from_name(&name)).ok();
        }
        let read = |folder: PathBuf| serde_json::from_slice(&std::fs::read(folder.join("config.json")).ok()?).ok();
        let config = self
            .on_host(launch, Path::new(&name))
            .and_then(read)
            .or_else(|| read(self.hub_snapshot(launch, &name)?))?;
        Some(ModelFacts::from_config(&config))
    }

    /// Where the Hugging Face cache has a repository's main revision.
    fn hub_snapshot(&self, launch: &Launch, name: &str) -> Option<PathBuf> {
        let inherited = self.inherited(launch.container.is_none());
        let variable = |name: &str| launch.env.get(name).or(inherited.get(name)).map(PathBuf::from);
        let cache =
            variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap_or("/root".into()).join(".cache"));
        let hub = variable("HF_HUB_CACHE")
            .unwrap_or_else(|| variable("HF_HOME").unwrap_or(cache.join("huggingface")).join("hub"));
        let repository = self.on_host(launch, &hub.join(format!("models--{}", name.replace('/', "--"))))?;
        let revision = std::fs::read_to_string(repository.join("refs/main")).ok()?;
        Some(repository.join("snapshots").join(revision.trim()))
    }

    /// The host's path for one that the engine sees; `None` if it exists only inside the image.
    pub(super) fn on_host(&self, launch: &Launch, path: &Path) -> Option<PathBuf> {
        let agent = self.block.agent;
        let Some(container) = launch.container.as_ref().filter(|_| !path.starts_with(&agent.dir)) else {
            return Some(path.to_owned());
        };
        let mounts = container::mounts(agent, container);
        let through = mounts.iter().filter_map(|mount| {
            let mut parts = mount.split(':');
            Some((parts.next()?, path.strip_prefix(parts.next()?).ok()?))
        });
        let (source, rest) = through.min_by_key(|(_, rest)| rest.components().count())?;
        Some(Path::new(source).components().chain(rest.components()).collect())
    }
}

/// Reads a GGUF header up to its tokenizer, which is long and comes last.
fn gguf_facts(mut file: impl Read, mut facts: ModelFacts) -> io::Result<ModelFacts> {
    const STRING: u64 = 8;
    const ARRAY: u64 = 9;
    const SCALAR_BYTES: [u64; 13] = [1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8];

    fn number(file: &mut impl Read, bytes: u64) -> io::Result<u64> {
        let mut buffer = [0; 8];
        file.read_exact(&mut buffer[..bytes as usize]).map(|()| u64::from_le_bytes(buffer))
    }
    fn string(file: &mut impl Read) -> io::Result<String> {
        let (length, mut text) = (number(file, 8)?.min(1 << 20), String::new());
        file.take(length).read_to_string(&mut text).map(|_| text)
    }
    fn scalar(file: &mut impl Read, kind: u64) -> io::Result<u64> {
        match SCALAR_BYTES.get(kind as usize) {
            _ if kind == STRING => string(file).map(|_| 0),
            Some(&bytes @ 1..) => number(file, bytes),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    if number(&mut file, 4)? != u64::from(u32::from_le_bytes(*b"GGUF")) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let (_version, _tensors, entries) = (number(&mut file, 4)?, number(&mut file, 8)?, number(&mut file, 8)?);
    (facts.moe, facts.mla) = (false, false);
    for _ in 0..entries {
        let (key, kind) = (string(&mut file)?, number(&mut file, 4)?);
        match (key.split_once('.').unwrap_or_default(), kind) {
            (("tokenizer", _), _) => break,
            (("general", "architecture"), STRING) => facts.family = Some(string(&mut file)?),
            (_, ARRAY) => {
                let (kind, length) = (number(&mut file, 4)?, number(&mut file, 8)?);
                (0..length).try_for_each(|_| scalar(&mut file, kind).map(drop))?;
            }
            ((_, "expert_count"), _) => facts.moe = scalar(&mut file, kind)? > 1,
            ((_, "attention.kv_lora_rank"), _) => facts.mla = scalar(&mut file, kind)? > 0,
            ((_, "nextn_predict_layers"), _) => facts.mtp = scalar(&mut file, kind)? > 0,
            _ => drop(scalar(&mut file, kind)?),
        }
    }
    Ok(facts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_gguf_header() {
        let string = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
        let word = |number: u32| number.to_le_bytes().to_vec();
        let header = [
            [b"GGUF".to_vec(), word(3), word(0), word(0), word(4), word(0)].concat(),
            [string("general.architecture"), word(8), string("qwen3moe")].concat(),
            [string("general.tags"), word(9), word(8), word(2), word(0), string("a"), string("b")].concat(),
            [string("qwen3moe.expert_count"), word(4), word(128)].concat(),
            [string("tokenizer.ggml.tokens"), word(9)].concat(),
        ];
        let facts = gguf_facts(header.concat().as_slice(), ModelFacts::default()).unwrap();
        assert_eq!((facts.family.as_deref(), facts.moe, facts.mla), (Some("qwen3moe"), true, false));
        assert!(gguf_facts(&b"not a model"[..], ModelFacts::default()).is_err());
    }
}
