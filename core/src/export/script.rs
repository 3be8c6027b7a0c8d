//! An export as a shell script.

use itertools::{Itertools, chain};

use super::holes::{FIND_HERE, HERE, HOLE, hole, lines, word};
use super::launch::{Export, Server};
use crate::base::shell;
use crate::launch::Launch;

fn bare_script(launch: &Launch) -> String {
    // An `export` of a variable that a hole reads, such as HOME, would change what fills the hole.
    let is_read = |name: &str| launch.texts().any(|text| text.split(HOLE).skip(1).step_by(2).any(|it| it == name));
    let (late, env): (Vec<_>, Vec<_>) = launch.env.iter().partition(|(name, it)| is_read(name) && **it != hole(name));
    let env = env.iter().map(|(name, value)| format!("export {}={}\n", shell::quote(name), word(value)));
    let wrapper = late.first().map(|_| "env".to_owned());
    let tokens = chain!(wrapper, late.iter().map(|(name, value)| format!("{name}={value}")), launch.argv.clone());
    let change = launch.folder.iter().map(|folder| format!("cd {}\n", word(folder)));
    format!("{}exec {}", change.chain(env).collect::<String>(), lines(&tokens.collect_vec()))
}

/// One script that runs these at once, and ends with all of them when any ends.
fn side_by_side(scripts: &[String]) -> String {
    if let [only] = scripts {
        return only.clone();
    }
    let started = scripts.iter().map(|script| format!("(\n{script}\n) &\nservers=\"$servers $!\"\n")).join("");
    let traps = "trap 'kill $servers 2>/dev/null || true' EXIT\ntrap 'exit 143' INT TERM";
    // A POSIX shell cannot wait for whichever ends first.
    let watch = "for server in $servers; do kill -0 \"$server\" 2>/dev/null || { wait \"$server\"; exit; }; done";
    format!("servers=\n{traps}\n{started}while sleep 1; do\n  {watch}\ndone")
}

fn script_of(index: usize, server: &Server) -> String {
    let wait =
        |url: &String| format!("until curl --fail --silent --output /dev/null {}; do sleep 1; done\n", word(url));
    let start = match server.launch.container {
        Some(_) => format!("exec {}", lines(&Export::docker_tokens(index, server))),
        None => bare_script(&server.launch),
    };
    server.awaits.iter().map(wait).join("") + &start
}

impl Export<'_> {
    /// A launch runs in a container if it was measured in one, or if an image is given.
    pub(super) fn for_a_script(&self, launch: &Launch) -> Result<Launch, String> {
        if self.image.or(launch.image()).is_some() {
            self.in_container(launch)
        } else {
            Ok(self.launch(launch, &hole(HERE)))
        }
    }

    pub(super) fn script(&self) -> Result<String, String> {
        let servers = self.servers(|launch| self.for_a_script(launch))?;
        let of_node = |node: u32| {
            let own = servers.iter().enumerate().filter(|(_, server)| server.node == node);
            side_by_side(&own.map(|(index, server)| script_of(index, server)).collect_vec())
        };
        let body = match self.nodes() {
            1 => of_node(0),
            nodes => {
                let cases = (0..nodes).map(|node| format!("{node})\n{}\n;;\n", of_node(node))).join("");
                let usage = format!("echo \"give this node's number, from 0 to {}\" >&2; exit 2", nodes - 1);
                format!("case ${{1:-}} in\n{cases}*) {usage} ;;\nesac")
            }
        };
        let builds: String = self.build_steps().iter().map(|steps| self.build_once(steps)).collect::<Result<_, _>>()?;
        let needs_here = !builds.is_empty() || servers.iter().any(|server| !server.launch.files.is_empty());
        Ok(format!("{}{builds}{body}", if needs_here { FIND_HERE } else { "" }))
    }

    fn build_once(&self, steps: &[Launch]) -> Result<String, String> {
        let line = |step: &Launch| {
            let (launch, gpus) = (self.for_a_script(step)?, self.gpus());
            let tokens = match launch.container {
                Some(_) => {
                    Self::docker_tokens(0, &Server { name: String::new(), node: 0, launch, gpus, awaits: Vec::new() })
                }
                None => {
                    let env = launch.env.iter().map(|(name, value)| format!("{name}={value}"));
                    chain!(launch.env.keys().take(1).map(|_| "env".to_owned()), env, launch.argv.clone()).collect()
                }
            };
            Ok::<_, String>(format!("  {}\n", tokens.iter().map(|token| word(token)).join(" ")))
        };
        let done = steps.last().and_then(|last| last.argv.last()).map(|path| word(path)).unwrap_or_default();
        Ok(format!("if [ ! -e {done} ]; then\n{}fi\n", steps.iter().map(line).collect::<Result<String, _>>()?))
    }
}
