//! The placeholders by which a deployment's processes find each other, and the start order that follows from them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::command::Launch;
use super::deployment::{Deployment, Part};
use crate::base::text::suggest;

static BRACED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{([A-Za-z][\w.-]*)\}").expect("the pattern is valid"));

/// The name of the port at which a replica's ranks meet.
pub(super) const RENDEZVOUS: &str = "leader";

/// What a placeholder starts with, so that no part can be called so.
pub const RESERVED_NAMES: [&str; 6] = ["files", "secrets", "leader", "port", "config", "warmlap"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Placeholder<'a> {
    Port,
    NamedPort(&'a str),
    Host,
    /// What an engine's own host flag gets.
    Listen,
    Rank,
    Nodes,
    Leader,
    LeaderHost,
    /// That of this name at rank 0.
    LeaderPort(&'a str),
    /// Something about the part of this name.
    Of(&'a str, Listing<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Listing<'a> {
    Urls,
    Addresses,
    Ports(&'a str),
    Replicas,
}

impl<'a> Placeholder<'a> {
    pub const LISTEN: &'static str = "{warmlap.listen}";

    fn read(inner: &'a str) -> Option<Self> {
        Some(match inner.split('.').collect::<Vec<_>>()[..] {
            ["port"] => Self::Port,
            ["port", name] => Self::NamedPort(name),
            ["host"] => Self::Host,
            ["warmlap", "listen"] => Self::Listen,
            ["rank"] => Self::Rank,
            ["nodes"] => Self::Nodes,
            ["leader"] => Self::Leader,
            ["leader", "host"] => Self::LeaderHost,
            ["leader", "port"] => Self::LeaderPort(RENDEZVOUS),
            ["leader", "port", name] => Self::LeaderPort(name),
            [reserved, ..] if RESERVED_NAMES.contains(&reserved) => return None,
            [part, "urls"] => Self::Of(part, Listing::Urls),
            [part, "addresses"] => Self::Of(part, Listing::Addresses),
            [part, "replicas"] => Self::Of(part, Listing::Replicas),
            [part, "port", name] => Self::Of(part, Listing::Ports(name)),
            _ => return None,
        })
    }

    pub fn all_in(text: &'a str) -> impl Iterator<Item = (Range<usize>, Self)> {
        let braced = BRACED.find_iter(text);
        braced.filter_map(|found| Some((found.range(), Self::read(&text[found.start() + 1..found.end() - 1])?)))
    }

    /// The part for each of whose replicas it has a value.
    pub fn listed_part(self) -> Option<&'a str> {
        match self {
            Self::Of(part, listing) if listing != Listing::Replicas => Some(part),
            _ => None,
        }
    }
}

impl Launch {
    pub(super) fn placeholders<T>(&self, mut keep: impl FnMut(Placeholder<'_>) -> Option<T>) -> Vec<T> {
        let mut kept = Vec::new();
        self.map_every_text(|text| {
            kept.extend(Placeholder::all_in(text).filter_map(|(_, placeholder)| keep(placeholder)));
            String::new()
        });
        kept
    }

    pub(super) fn has(&self, is_wanted: impl Fn(Placeholder<'_>) -> bool) -> bool {
        !self.placeholders(|it| is_wanted(it).then_some(())).is_empty()
    }

    /// The ports that it needs beside `{port}`.
    pub fn port_names(&self) -> BTreeSet<String> {
        BTreeSet::from_iter(self.placeholders(|placeholder| match placeholder {
            Placeholder::NamedPort(name) | Placeholder::LeaderPort(name) => Some(name.to_owned()),
            Placeholder::Leader => Some(RENDEZVOUS.to_owned()),
            _ => None,
        }))
    }

    /// Whether what looks like a placeholder for one of these parts, or for a part of another name, is one.
    pub fn check_part_names(&self, parts: &[&str]) -> Result<(), String> {
        let mut slips = Vec::new();
        self.map_every_text(|text| {
            slips.extend(BRACED.captures_iter(text).filter_map(|found| {
                let name = found[1].split_once('.')?.0;
                match (Placeholder::read(&found[1]), parts.contains(&name)) {
                    (Some(Placeholder::Of(..)), false) => {
                        Some(format!("there is no part `{name}`; {}", suggest(name, parts.iter().copied())))
                    }
                    (None, true) => Some(format!(
                        "{} is not a placeholder; write {{{name}.urls}}, {{{name}.addresses}} or {{{name}.replicas}}",
                        &found[0]
                    )),
                    _ => None,
                }
            }));
            String::new()
        });
        slips.into_iter().next().map_or(Ok(()), Err)
    }

    /// The parts whose addresses it is given.
    pub fn named_parts(&self) -> BTreeSet<String> {
        BTreeSet::from_iter(self.placeholders(|placeholder| placeholder.listed_part().map(str::to_owned)))
    }
}

impl Deployment {
    /// The parts that must be ready before this one starts. The front is ready last, so nothing waits for it.
    pub fn awaited_by(&self, part: &Part) -> Vec<&Part> {
        let named = part.launch.named_parts();
        self.behind.iter().filter(|other| named.contains(&other.name) && other.name != part.name).collect()
    }

    /// The parts in the order in which they start. Those of one wave start together, once all before them are ready.
    pub fn waves(&self) -> Result<Vec<Vec<&Part>>, String> {
        let mut waiting: Vec<_> = self.parts().map(|part| (part, self.awaited_by(part))).collect();
        let (mut waves, mut ready) = (Vec::new(), BTreeSet::new());
        while let Some((stuck, _)) = waiting.first() {
            let name = stuck.name.clone();
            let is_free = |(_, awaited): &mut (_, Vec<&Part>)| awaited.iter().all(|it| ready.contains(&it.name));
            let wave = Vec::from_iter(waiting.extract_if(.., is_free).map(|(part, _)| part));
            ensure!(
                !wave.is_empty(),
                "{name} waits for parts that wait for each other, since a part starts once those that it names are ready; \
                 remove one of their placeholders"
            );
            ready.extend(wave.iter().map(|part| &part.name));
            waves.push(wave);
        }
        Ok(waves)
    }
}
