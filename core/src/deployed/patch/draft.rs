//! A launch file while it is being changed, one checked step at a time.

use itertools::{Itertools, chain};

use super::sharing::Sharing;
use super::splices::{Splice, Splicer};
use crate::base::shell::SECRET_START;
use crate::base::traced::SourceFiles;
use crate::deployed::file::Provenance;
use crate::deployed::read::Deployed;
use crate::launch::engine::{Catalog, Engine};
use crate::launch::{FILE_START, Launch, Unwrapped};

pub struct Draft<'a> {
    pub from: Provenance,
    pub catalog: &'a Catalog,
    /// The session's.
    pub engine: &'a Engine,
    pub deployed: Deployed,
}

impl Deployed {
    /// Each server, and after it its follower.
    pub(super) fn servers(&self) -> Vec<&Unwrapped> {
        self.services.iter().flat_map(|it| chain([&it.read], it.follower.as_deref())).collect()
    }

    fn launches(&self) -> Vec<Launch> {
        self.servers().into_iter().map(|server| server.launch.clone()).collect()
    }
}

impl Draft<'_> {
    fn sharing_of(&self, splice: &Splice) -> Sharing {
        let sharing = splice
            .names
            .iter()
            .map(|name| Sharing::of(name, &self.deployed.files, 1))
            .max()
            .unwrap_or(Sharing::Nothing);
        // A message that shows the flags should go on showing all of them.
        if sharing == Sharing::Messages && splice.changes_a_list { Sharing::Nothing } else { sharing }
    }

    /// Keeps the splice if the file then starts these launches. The variables that carry a value may follow it.
    fn attempt(&mut self, splice: &Splice, expected: &[Launch], free: Option<&str>) -> bool {
        let file = &self.deployed.files[usize::from(splice.spot.file)];
        if file.name.starts_with(['/', '{'])
            || file.name.starts_with("../")
            || [SECRET_START, FILE_START].iter().any(|it| splice.text.contains(it))
        {
            return false;
        }
        let (mut from, mut text) = (self.from.clone(), file.text.clone());
        let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        text.replace_range(splice.spot.bytes(), &splice.text.replace('\n', line_end));
        *from.file.beside.get_mut(&file.name).filter(|_| splice.spot.file > 0).unwrap_or(&mut from.file.text) = text;
        let Ok(deployed) = from.read(self.catalog) else { return false };
        let is_read_by_the_engine = |name: &str| {
            self.engine.is_setting(name)
                || name.ends_with("_DEVICES")
                || self.engine.flags.iter().any(|it| it.variable.as_deref() == Some(name))
        };
        let carriers = splice
            .names
            .iter()
            .map(String::as_str)
            .filter(|name| !is_read_by_the_engine(name))
            .chain(free)
            .collect_vec();
        let without_carriers = |mut launch: Launch| {
            launch.env.retain(|name, _| !carriers.contains(&name.as_str()));
            launch.files.retain(|name, _| launch.argv.iter().any(|token| token.contains(name)));
            launch
        };
        let is_right =
            deployed.launches().into_iter().map(without_carriers).eq(expected.iter().cloned().map(without_carriers));
        let is_kept = is_right && deployed.bystanders == self.deployed.bystanders;
        if is_kept {
            (self.from, self.deployed) = (from, deployed);
        }
        is_kept
    }

    /// `ways` gives the splices that change one thing, and then those that write other tokens out too.
    pub fn step(
        &mut self,
        server: usize,
        free: Option<&str>,
        change: impl Fn(&mut Launch),
        ways: impl Fn(&Splicer<'_>, &Unwrapped) -> [Vec<Splice>; 2],
    ) -> bool {
        let mut expected = self.deployed.launches();
        change(&mut expected[server]);
        let try_all = |draft: &mut Self| {
            let files = SourceFiles::of(draft.deployed.files.clone());
            let [narrow, wide] = ways(&Splicer(&files), draft.deployed.servers()[server]);
            let shared = |it: Splice, is_wide: bool| (draft.sharing_of(&it), is_wide, it);
            let all =
                chain(narrow.into_iter().map(|it| shared(it, false)), wide.into_iter().map(|it| shared(it, true)));
            let all = all
                .filter(|(sharing, ..)| *sharing < Sharing::Commands)
                .sorted_by_key(|(sharing, is_wide, _)| (*is_wide, *sharing));
            all.into_iter().any(|(.., splice)| draft.attempt(&splice, &expected, free))
        };
        if try_all(self) {
            return true;
        }
        for index in 0..self.deployed.servers()[server].trace.copies.len() {
            let (before, unchanged) = ((self.from.clone(), self.deployed.clone()), self.deployed.launches());
            let Some(copy) = self.deployed.servers()[server].trace.copies.get(index).cloned() else { break };
            if self.attempt(&Splice::plain(copy.spot, copy.before), &unchanged, None) && try_all(self) {
                return true;
            }
            (self.from, self.deployed) = before;
        }
        false
    }
}
