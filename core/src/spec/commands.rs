//! Reads the keys that say what to start, which a spec and its variants share.

use std::collections::BTreeMap;

use super::size;
use super::text_or::{TextOr, Tokens};
use crate::base::document::{Problem, Within};
use crate::base::{inherited, shell};
use crate::launch::engine::Catalog;
use crate::launch::{File, Unwrapped, Unwrapper};
use crate::measure::workload::Uploaded;

pub(super) fn literal_values(env: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    env.iter().map(|(name, value)| (name.clone(), inherited::literal(value))).collect()
}

pub(super) fn read_command(
    tokens: &Tokens,
    env: &BTreeMap<String, String>,
    secret_names: &[String],
    catalog: &Catalog,
) -> Result<Unwrapped, String> {
    let secrets = secret_names.iter().map(|name| (name.clone(), shell::secret_placeholder(name)));
    let unwrapped = match tokens {
        TextOr::Text(line) => Unwrapper::pasted(line, &secrets.chain(literal_values(env)).collect(), catalog)?,
        TextOr::Structure(tokens) => Unwrapper::listed(tokens, &literal_values(env), catalog)?,
    };
    with_spec_env(unwrapped, env, secret_names)
}

/// The spec's `env` reaches the engine, inside a container too, unless the command sets the same variable.
pub(super) fn with_spec_env(
    mut unwrapped: Unwrapped,
    env: &BTreeMap<String, String>,
    secret_names: &[String],
) -> Result<Unwrapped, String> {
    size::of_launch(&unwrapped.launch)?;
    unwrapped.launch.env.retain(|name, value| *value != shell::secret_placeholder(name));
    let is_written =
        |name: &&String| unwrapped.launch.texts().any(|text| text.contains(&shell::secret_placeholder(name)));
    if let Some(name) = secret_names.iter().find(is_written) {
        bail!(
            "the secret {name} can reach the engine only as a variable of that name; use the engine's own variable, or write the value here"
        );
    }
    if let Some(container) = &unwrapped.launch.container {
        check_image(&container.image)?;
        for (name, value) in literal_values(env) {
            unwrapped.launch.env.entry(name).or_insert(value);
        }
    }
    Ok(unwrapped)
}

pub(super) fn check_image(image: &str) -> Result<(), String> {
    let is_image = !image.is_empty() && !image.starts_with('-') && !image.contains(char::is_control);
    ensure!(is_image, "`{image}` is not an image; write one like vllm/vllm-openai:latest");
    Ok(())
}

pub(super) fn read_files(files: &BTreeMap<String, TextOr<Uploaded>>) -> Result<BTreeMap<String, File>, Problem> {
    let read = |name: &String, file: &TextOr<Uploaded>| -> Result<File, String> {
        let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        ensure!(is_plain, "a file's name may have only letters, digits, `-` and `_`");
        file.uploaded().map(|Uploaded { digest, path }| File::Bundle { digest, path })
    };
    files.iter().map(|(name, file)| Ok((name.clone(), read(name, file).within(name)?))).collect()
}

pub(super) fn read_expectations(expected: Option<&Tokens>) -> Result<Vec<String>, String> {
    let texts = match expected {
        Some(TextOr::Text(text)) => vec![text.trim_end_matches('\n').to_owned()],
        Some(TextOr::Structure(texts)) => texts.clone(),
        None => Vec::new(),
    };
    let is_line = |text: &String| !text.trim().is_empty() && !text.contains('\n');
    ensure!(texts.iter().all(is_line), "give a part of one log line, or a list of them");
    Ok(texts)
}

pub(super) fn check_secrets(names: &[String]) -> Result<(), String> {
    for name in names {
        let is_name = shell::is_variable_name(name);
        ensure!(is_name, "list only the names of variables, like [HF_TOKEN]; the agent supplies the values");
        ensure!(
            !name.starts_with("WARMLAP_"),
            "{name} belongs to the agent and is never passed to an engine; remove it"
        );
    }
    Ok(())
}
