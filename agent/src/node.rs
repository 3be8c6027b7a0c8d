//! Describes this machine to the server.

use std::collections::{BTreeMap, BTreeSet};

use warmlap_core::node::Node;

use crate::gpu::Pool;

pub fn describe(name: Option<String>, labels: BTreeMap<String, String>, gpus: &Pool) -> Node {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    let system = rustix::system::uname();
    Node {
        name: name.unwrap_or_else(|| system.nodename().to_string_lossy().into_owned()),
        cpu: field(&cpuinfo, "model name")
            .map_or_else(|| system.machine().to_string_lossy().into_owned(), str::to_owned),
        cores: physical_cores(&cpuinfo).map_or(allowed, |cores| cores.min(allowed)) as u32,
        gpus: gpus.all(),
        driver: gpus.driver(),
        labels,
        capabilities: BTreeSet::new(),
        agent_version: env!("CARGO_PKG_VERSION").to_owned(),
    }
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}

fn physical_cores(cpuinfo: &str) -> Option<usize> {
    let cores = cpuinfo.split("\n\n").filter_map(|cpu| Some((field(cpu, "physical id")?, field(cpu, "core id")?)));
    Some(cores.collect::<BTreeSet<_>>().len()).filter(|&count| count > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hyperthreads_count_once() {
        let cpu = |socket, core| format!("processor\t: 0\nphysical id\t: {socket}\ncore id\t\t: {core}\n\n");
        assert_eq!(physical_cores(&[cpu(0, 0), cpu(0, 0), cpu(1, 0), cpu(1, 0)].concat()), Some(2));
        assert_eq!(physical_cores("processor : 0\n"), None);
    }
}
