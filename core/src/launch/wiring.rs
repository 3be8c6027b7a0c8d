//! Makes the command of one process from its part's launch: first the engine's own flags for ranks, ports and KV
//! hand-over, and then the values of all placeholders.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use serde_json::Value;

use super::args::{self, Arg};
use super::command::{Launch, PORT};
use super::container::Container;
use super::deployment::{Deployment, Part};
use super::dialect::Dialect;
use super::edit::Edit;
use super::engine::{Operands, PlaybookIdea, RankLauncher, Repetition};
use super::file::File;
use super::placeholders::{Listing, Placeholder, RENDEZVOUS};
use super::process::{Post, authority};
use super::scope::{Facts, Scope};

/// What a process's placeholders stand for.
pub struct Surroundings<'a> {
    pub own: &'a Post,
    /// Text, since a pod learns it only when it starts.
    pub rank: String,
    /// Rank 0 of its replica.
    pub leader: &'a Post,
    /// By part: rank 0 of each replica.
    pub heads: &'a BTreeMap<String, Vec<Post>>,
}

impl Dialect<'_> {
    /// The launch of one rank, with placeholders for every address that the engine takes.
    pub fn wire(&self, part: &Part, rank: u32) -> Launch {
        let facts = Facts { nodes: Some(part.nodes), rank: Some(rank), ..Facts::default() };
        let (roles, mut wired) = (&self.engine.roles, self.follow(&self.engine.wiring, &part.launch, facts));
        let internal = roles.internal_ports.iter().map(|flag| (flag, format!("{{port.{}}}", flag.trim_matches('-'))));
        let own = [(&roles.host, Placeholder::LISTEN), (&roles.port, PORT)];
        let own = own.into_iter().filter_map(|(flag, value)| Some((flag.as_ref()?, value.to_owned())));
        let mut args = self.args(&wired);
        for (flag, value) in chain(own, internal) {
            args::parse(self.engine, &[flag.clone(), value]).into_iter().for_each(|arg| args::replace(&mut args, arg));
        }
        wired.argv = args::render(self.engine.head(&wired.argv), args);
        let applies = |it: &&RankLauncher| Scope { launch: &self.meaning(&part.launch), facts }.holds(&it.when);
        if let Some(launcher) = self.engine.launchers.iter().find(applies) {
            wired.argv.splice(..0, launcher.command.clone());
            wired.container = wired.container.map(Container::for_another_command);
        }
        wired
    }

    /// With its metrics turned on, which only a job needs.
    pub fn instrument(&self, launch: &Launch) -> Launch {
        let rules = if self.engine.signals.path.is_empty() { &[][..] } else { &self.engine.instruments };
        self.follow(rules, launch, Facts::default())
    }

    fn follow(&self, rules: &[PlaybookIdea], launch: &Launch, facts: Facts<'_>) -> Launch {
        if rules.is_empty() {
            return launch.clone();
        }
        let scope = Scope { launch: &self.meaning(launch), facts };
        // To set a key of a file that cannot be read would drop the file's other keys.
        let is_safe = |edit: &Edit| edit.config.is_empty() || self.unread_config(launch).is_none();
        let edits = rules.iter().filter_map(|rule| rule.edit(&scope)).filter(is_safe);
        edits.fold(launch.clone(), |launch, edit| self.apply(&edit, &launch).map_or(launch, |edited| edited.launch))
    }

    /// A wired launch of `part` as it runs.
    pub fn fill(&self, deployment: &Deployment, part: &Part, wired: &Launch, around: &Surroundings<'_>) -> Launch {
        // In a command that stands alone, `{rank}` is more likely a part of a file's name that the engine fills in.
        let has_ranks = !deployment.is_plain()
            || wired.has(|it| matches!(it, Placeholder::Leader | Placeholder::LeaderHost | Placeholder::LeaderPort(_)));
        let filler = Filler { around, nodes: part.nodes, has_ranks };
        let mut launch = wired.clone();
        let head = self.engine.head(&wired.argv);
        let arguments = self.args(wired).into_iter().flat_map(|arg| self.for_each_worker(arg, &filler));
        launch.argv = chain(head.iter().flat_map(|token| filler.each(token)), arguments).collect();
        for file in launch.files.values_mut() {
            if let File::Config(content) = file {
                filler.fill_config(content);
            }
        }
        // What is left takes one text, so a list has commas.
        launch.map_every_text(|text| filler.one(text, None))
    }

    /// A flag that takes one worker at a time is given once for each.
    fn for_each_worker(&self, mut arg: Arg<'_>, filler: &Filler<'_>) -> Vec<String> {
        let part = arg.values.iter().find_map(|value| listed_part(value)).map(str::to_owned);
        let Some(part) = part.filter(|_| arg.repetition() == Some(Repetition::Accumulates)) else {
            return arg.tokens.iter().flat_map(|token| filler.each(token)).collect();
        };
        let heads = filler.around.heads.get(&part).map_or(&[][..], Vec::as_slice);
        let port = self.engine.roles.worker_ports.get(&arg.name).filter(|_| arg.values.len() == 1 && !arg.is_joined);
        let port = port.filter(|&name| heads.iter().all(|head| head.ports.named.contains_key(name)));
        arg.tokens.extend(port.map(|name| format!("{{{part}.port.{name}}}")));
        (0..heads.len()).cartesian_product(&arg.tokens).map(|(at, token)| filler.one(token, Some(at))).collect()
    }
}

fn listed_part(text: &str) -> Option<&str> {
    Placeholder::all_in(text).find_map(|(_, placeholder)| placeholder.listed_part())
}

struct Filler<'a> {
    around: &'a Surroundings<'a>,
    nodes: u32,
    has_ranks: bool,
}

impl Filler<'_> {
    /// One token for each replica of the part that it lists.
    fn each(&self, token: &str) -> Vec<String> {
        match listed_part(token).and_then(|part| self.around.heads.get(part)) {
            Some(heads) => (0..heads.len()).map(|replica| self.one(token, Some(replica))).collect(),
            None => vec![self.one(token, None)],
        }
    }

    fn one(&self, text: &str, replica: Option<usize>) -> String {
        let (mut filled, mut done) = (String::new(), 0);
        for (place, placeholder) in Placeholder::all_in(text) {
            if let Some(value) = self.value(placeholder, replica) {
                filled.extend([&text[done..place.start], &value]);
                done = place.end;
            }
        }
        filled + &text[done..]
    }

    fn value(&self, placeholder: Placeholder<'_>, replica: Option<usize>) -> Option<String> {
        let Surroundings { own, rank, leader, heads } = self.around;
        Some(match placeholder {
            Placeholder::Port => own.ports.main.to_string(),
            Placeholder::NamedPort(name) => own.ports.named.get(name)?.to_string(),
            Placeholder::Host => own.host.clone(),
            Placeholder::Listen => own.listens_on.clone(),
            _ if !self.has_ranks => return None,
            Placeholder::Rank => rank.clone(),
            Placeholder::Nodes => self.nodes.to_string(),
            Placeholder::Leader => authority(&leader.host, *leader.ports.named.get(RENDEZVOUS)?),
            Placeholder::LeaderHost => leader.host.clone(),
            Placeholder::LeaderPort(name) => leader.ports.named.get(name)?.to_string(),
            Placeholder::Of(part, listing) => {
                let all = heads.get(part)?;
                let chosen = replica.and_then(|at| all.get(at..=at)).unwrap_or(all).iter();
                match listing {
                    Listing::Replicas => all.len().to_string(),
                    Listing::Urls => chosen.map(Post::url).join(","),
                    Listing::Addresses => chosen.map(Post::address).join(","),
                    Listing::Ports(name) => chosen.filter_map(|head| head.ports.named.get(name)).join(","),
                }
            }
        })
    }

    /// An item of a list is repeated as a token is, and a placeholder that stands for a number becomes one.
    fn fill_config(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                let filled = self.one(text, None);
                *value = filled.parse::<u64>().ok().filter(|_| filled != *text).map_or(filled.into(), Value::from);
            }
            Value::Array(items) => {
                let each = |item: &Value| match item.as_str().filter(|text| listed_part(text).is_some()) {
                    Some(text) => self.each(text).into_iter().map(Value::from).collect(),
                    None => vec![item.clone()],
                };
                *items = items.iter().flat_map(each).collect();
                items.iter_mut().for_each(|item| self.fill_config(item));
            }
            Value::Object(entries) => entries.values_mut().for_each(|item| self.fill_config(item)),
            _ => {}
        }
    }
}
