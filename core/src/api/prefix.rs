//! Naming a session or a recipe by the start of its id.

/// Fewer characters could be a slip for anything.
const SHORTEST_PREFIX: usize = 4;
pub const MOST_CANDIDATES: usize = 10;

/// How the id that someone means by this text starts, if it can mean one.
pub fn id_prefix(text: &str) -> Option<String> {
    let is_prefix = text.len() >= SHORTEST_PREFIX && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    uuid::Uuid::try_parse(text).map(|id| id.to_string()).ok().or(is_prefix.then(|| text.to_lowercase()))
}

/// The one candidate for an id's prefix, or a refusal that lists them as `describe` does.
pub fn only_candidate<T>(mut candidates: Vec<T>, describe: impl Fn(&T) -> String) -> Result<Option<T>, String> {
    let listed = candidates.iter().take(MOST_CANDIDATES).map(describe).collect::<Vec<_>>().join(", ");
    let more = if candidates.len() > MOST_CANDIDATES { " and more" } else { "" };
    ensure!(
        candidates.len() <= 1,
        "several ids start like that, so give more characters of the one that you mean: {listed}{more}"
    );
    Ok(candidates.pop())
}
