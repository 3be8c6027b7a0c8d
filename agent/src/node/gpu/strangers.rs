//! Tells from a GPU's processes whether anything but the engine uses it during a round.
//!
//! A driver may number processes as the host does while the agent is in a container, so an unknown id proves nothing.

use std::collections::BTreeSet;

use super::driver::Tenant;

/// NVIDIA's Multi-Process Service computes on behalf of its clients, the engine among them.
const MPS_SERVER: &str = "nvidia-cuda-mps";

/// The machine's processes, as the agent numbers them.
pub trait Processes: Send + Sync {
    /// `None` if some cannot be seen.
    fn of_engine(&self) -> Option<BTreeSet<u32>>;
    /// `None` unless it is alive and can be seen.
    fn name_of(&self, pid: u32) -> Option<String>;
}

/// One GPU over one round.
#[derive(Default)]
pub struct Watch {
    gpu: u32,
    /// They were there before the engine, and are borne while they hold no more than `idle_mib`.
    residents: BTreeSet<u32>,
    idle_mib: Option<u64>,
    /// At the first look: the GPU's processes, and how many the engine had anywhere.
    start: Option<(BTreeSet<u32>, usize)>,
    /// All that the engine has had in this round.
    ours: BTreeSet<u32>,
    /// What the last look found, if nothing in it was suspect. Reading `/proc` again would take from the load generator.
    cleared: Option<BTreeSet<u32>>,
    /// The last look's. A process that starts or ends can be misjudged once, so it takes two looks in a row.
    suspicion: Option<String>,
    pub stranger: Option<String>,
}

impl Watch {
    pub fn new(gpu: u32, residents: BTreeSet<u32>, idle_mib: Option<u64>) -> Self {
        Self { gpu, residents, idle_mib, ..Self::default() }
    }

    pub fn look(&mut self, tenants: &[Tenant], processes: &dyn Processes) {
        if self.stranger.is_none() {
            let suspicion = self.grown_resident(tenants).or_else(|| self.newcomer(tenants, processes));
            self.stranger = suspicion.clone().filter(|_| self.suspicion.is_some());
            self.suspicion = suspicion;
        }
    }

    fn grown_resident(&self, tenants: &[Tenant]) -> Option<String> {
        let (gpu, limit) = (self.gpu, self.idle_mib?);
        let Tenant { pid, .. } =
            tenants.iter().find(|it| self.residents.contains(&it.pid) && it.used_mib > Some(limit))?;
        Some(format!("process {pid}, which was on GPU {gpu} before the engine, grew to more than {limit} MiB"))
    }

    fn newcomer(&mut self, tenants: &[Tenant], processes: &dyn Processes) -> Option<String> {
        let listed: BTreeSet<u32> = tenants.iter().map(|it| it.pid).filter(|it| !self.residents.contains(it)).collect();
        if self.cleared.as_ref() == Some(&listed) {
            return None;
        }
        let suspicion = processes.of_engine().and_then(|engine| {
            self.ours.extend(engine);
            self.judge(&listed, processes)
        });
        self.cleared = suspicion.is_none().then_some(listed);
        suspicion
    }

    fn judge(&mut self, listed: &BTreeSet<u32>, processes: &dyn Processes) -> Option<String> {
        let (gpu, ours) = (self.gpu, &self.ours);
        let (first, ours_at_first) = self.start.get_or_insert_with(|| (listed.clone(), ours.len()));
        let mut others: Vec<_> = listed.difference(ours).map(|&pid| (pid, processes.name_of(pid))).collect();
        others.retain(|(_, name)| name.as_deref() != Some(MPS_SERVER));
        // That the driver lists one of ours shows that it numbers processes as the agent does.
        let named = others.iter().filter(|_| !listed.is_disjoint(ours)).find_map(|(pid, name)| {
            let name = name.as_ref()?.replace(char::is_control, " ");
            Some(format!("process {pid} ({name}), which is not the engine's, used GPU {gpu}"))
        });
        let late = others.iter().find(|(pid, _)| !first.contains(pid) && ours.len() == *ours_at_first);
        let late = late
            .map(|(pid, _)| format!("process {pid} came onto GPU {gpu} at a time when the engine started no process"));
        let crowd = (others.len() > ours.len())
            .then(|| format!("GPU {gpu} had {} processes on it, more than the engine has", listed.len()));
        named.or(late).or(crowd)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The agent sees ids under 100, and the engine has these.
    struct Machine(Option<&'static [u32]>);

    impl Processes for Machine {
        fn of_engine(&self) -> Option<BTreeSet<u32>> {
            Some(self.0?.iter().copied().collect())
        }

        fn name_of(&self, pid: u32) -> Option<String> {
            (pid < 100).then(|| if pid == 99 { MPS_SERVER } else { "train\n" }.to_owned())
        }
    }

    /// Each look is the GPU's processes and the engine's. Process 7 is a resident, and each holds its id in GiB.
    fn stranger(idle_gib: u64, looks: &[(&[u32], Option<&'static [u32]>)]) -> Option<String> {
        let mut watch = Watch::new(3, [7].into(), Some(idle_gib << 10));
        for &(listed, engine) in looks {
            let tenant = |&pid: &u32| Tenant { pid, used_mib: Some(u64::from(pid) << 10) };
            watch.look(&listed.iter().map(tenant).collect::<Vec<_>>(), &Machine(engine));
        }
        watch.stranger
    }

    const ENGINE: Option<&[u32]> = Some(&[10, 11]);

    #[test]
    fn a_stranger_is_found_whether_or_not_the_ids_are_the_agents() {
        let found = |first: &[u32], later: &[u32]| {
            stranger(8, &[(first, ENGINE), (later, ENGINE), (later, ENGINE), (&[], ENGINE)]).unwrap()
        };
        assert_eq!(found(&[11, 50], &[11, 50]), "process 50 (train ), which is not the engine's, used GPU 3");
        assert_eq!(
            found(&[511], &[511, 600]),
            "process 600 came onto GPU 3 at a time when the engine started no process"
        );
        assert_eq!(found(&[511, 600, 601], &[511, 600, 601]), "GPU 3 had 3 processes on it, more than the engine has");
        let grown = stranger(6, &[(&[7, 511], None), (&[7, 511], None)]).unwrap();
        assert_eq!(grown, "process 7, which was on GPU 3 before the engine, grew to more than 6144 MiB");
    }

    #[test]
    fn the_engine_is_never_a_stranger() {
        let grown = Some(&[10, 11, 12][..]);
        let cases: [(&str, &[u32], &[u32], _); 8] = [
            ("it is alone", &[10, 11], &[10, 11], ENGINE),
            ("beside an idle resident", &[7, 11], &[7, 11], ENGINE),
            ("its ids are the host's, and look like others'", &[50, 51], &[50, 51], ENGINE),
            ("it works through MPS", &[11], &[11, 99], ENGINE),
            ("another of its processes opens the GPU", &[11], &[10, 11], ENGINE),
            ("it starts a worker", &[11], &[11, 12], grown),
            ("it starts a worker, by the host's ids", &[511], &[511, 512], grown),
            ("it is under a daemon that cannot be seen", &[511], &[511, 512, 513], None),
        ];
        for (case, first, later, engine) in cases {
            assert_eq!(stranger(8, &[(first, engine.and(ENGINE)), (later, engine), (later, engine)]), None, "{case}");
        }
        let helper_ends_unseen = [(&[511][..], ENGINE), (&[511, 512], ENGINE), (&[511], ENGINE)];
        assert_eq!(stranger(8, &helper_ends_unseen), None);
    }
}
