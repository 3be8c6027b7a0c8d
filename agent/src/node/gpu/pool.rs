//! Finds the GPUs, shares them with other people, and gets them back.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::zip;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use parking_lot::Mutex;
use warmlap_core::base::node::Gpu;

use super::amd::Amd;
use super::driver::{GpuDriver, Reading};
use super::lock::{Lock, Locks};
use super::masks::{self, Selection};
use super::nvidia::Nvidia;
use super::strangers::Watch;
use crate::node::env::Env;

const POLL: Duration = Duration::from_millis(250);

/// How long a block waits for GPUs that were free when it was sent. The run clock goes meanwhile, so a longer wait belongs
/// in the server's queue.
const CLAIM_PATIENCE: Duration = Duration::from_secs(15);

const LOCKED: &str = "is taken by another warmlap on this machine";

/// Drivers keep a few hundred MiB for themselves, and the amount wanders.
const RELEASE_SLACK_MIB: u64 = 512;

#[derive(Clone, Debug)]
pub struct GpuOptions {
    pub selection: Option<Selection>,
    /// A GPU with more memory in use belongs to someone else. If absent, a twentieth of its memory or any compute process.
    pub idle_mib: Option<u64>,
    /// How long memory that a job left may go without falling before the GPU is quarantined.
    pub release_timeout: Duration,
    /// Where `sys/` and `dev/` are.
    pub root: PathBuf,
}

pub struct GpuPool {
    driver: Option<Box<dyn GpuDriver>>,
    /// All that the driver shows, and the part that masks and `--gpus` leave.
    pub present: Vec<Gpu>,
    pub usable: Vec<Gpu>,
    /// Whether some GPU of the machine is in MIG mode.
    has_mig: bool,
    inherited: Env,
    options: GpuOptions,
    /// The level to which each quarantined GPU's memory must return.
    quarantine: Mutex<BTreeMap<u32, u64>>,
    /// By this agent's blocks. A GPU looks idle for minutes into a boot, and between a block's jobs.
    taken: Mutex<BTreeMap<u32, Taken>>,
    locks: Locks,
}

struct Taken {
    lock: Lock,
    /// The processes that were on it when it last passed for idle.
    residents: BTreeSet<u32>,
}

/// The GPUs of one block, with the level to which the memory of each must return.
pub struct Claim {
    pub gpus: Vec<Gpu>,
    limits: Vec<u64>,
}

impl GpuPool {
    pub fn discover(options: &GpuOptions, env: &Env) -> anyhow::Result<Self> {
        let nvidia = Nvidia::load().map(|driver| Box::new(driver) as Box<dyn GpuDriver>);
        Self::of(nvidia.or_else(|| Some(Box::new(Amd::find(&options.root)?))), options, env)
    }

    fn of(driver: Option<Box<dyn GpuDriver>>, options: &GpuOptions, env: &Env) -> anyhow::Result<Self> {
        let present = driver.as_ref().map_or_else(Vec::new, |driver| driver.gpus());
        let inherited = masks::only_masks(env);
        let mut usable = masks::visible(&present, &inherited)?;
        if let Some(Selection(wanted)) = &options.selection {
            let offered: Vec<u32> = usable.iter().map(|gpu| gpu.index).collect();
            if let Some(missing) = wanted.iter().find(|index| !offered.contains(index)) {
                bail!("--gpus names GPU {missing}, but the GPUs visible here are {offered:?}; choose among those");
            }
            usable.retain(|gpu| wanted.contains(&gpu.index));
        }
        let is_in_mig_mode = |gpu: &Gpu| driver.as_ref().is_some_and(|driver| driver.is_in_mig_mode(gpu));
        for Gpu { index, .. } in usable.extract_if(.., |gpu| is_in_mig_mode(gpu)) {
            let problem = format!("GPU {index} is in MIG mode, and warmlap uses only whole GPUs");
            ensure!(options.selection.is_none(), "{problem}; leave it out of --gpus");
            tracing::warn!("{problem}, so it is left out");
        }
        let has_mig = present.iter().any(is_in_mig_mode);
        if let [first, rest @ ..] = usable.as_slice()
            && let Some(Gpu { index, model, .. }) = rest.iter().find(|gpu| gpu.model != first.model)
        {
            let kinds = format!("GPU {} is a {} and GPU {index} a {model}", first.index, first.model);
            bail!("{kinds}, and their numbers cannot be compared; choose one kind with --gpus");
        }
        let (quarantine, taken) = Default::default();
        let locks = Locks::under(&options.root);
        Ok(Self { driver, present, usable, has_mig, inherited, options: options.clone(), quarantine, taken, locks })
    }

    pub fn driver_version(&self) -> Option<String> {
        self.driver.as_ref()?.version()
    }

    pub fn device_files(&self, gpus: &[Gpu]) -> Vec<PathBuf> {
        self.driver.as_ref().map_or_else(Vec::new, |driver| driver.device_files(gpus))
    }

    /// The variables that show a job these GPUs and no others.
    pub fn mask(&self, gpus: &[Gpu]) -> Env {
        if self.has_mig { masks::mask_by_uuid(gpus) } else { masks::mask(&self.present, &self.inherited, gpus) }
    }

    /// The GPUs that a mask in the user's own command names, if it has one and they are all this agent's.
    pub fn named_by(&self, env: &Env) -> Option<Vec<Gpu>> {
        let own = Some(masks::only_masks(env)).filter(|own| !own.is_empty())?;
        let mut combined = self.inherited.clone();
        combined.retain(|name, _| name == masks::ROCR);
        combined.extend(own);
        masks::visible(&self.present, &combined).ok().filter(|gpus| gpus.iter().all(|gpu| self.usable.contains(gpu)))
    }

    pub(super) fn read(&self, gpu: &Gpu) -> Option<Reading> {
        self.driver.as_ref()?.read(gpu)
    }

    /// For a GPU that a block has taken.
    pub(super) fn watch(&self, gpu: &Gpu) -> Watch {
        let residents = self.taken.lock().get(&gpu.index).map(|taken| taken.residents.clone());
        Watch::new(gpu.index, residents.unwrap_or_default(), self.options.idle_mib)
    }

    /// What a free GPU shows, or why it is not free.
    pub fn idle_level(&self, gpu: &Gpu) -> Result<Reading, String> {
        self.vacancy(gpu).map_err(|why| format!("GPU {} {why}", gpu.index))
    }

    /// The reason is a phrase that follows the GPU's name.
    fn vacancy(&self, gpu: &Gpu) -> Result<Reading, String> {
        if let Some(reason) = self.quarantine_of(gpu) {
            return Err(reason);
        }
        let reading = self.read(gpu).ok_or("does not answer")?;
        let used = reading.used_mib;
        let is_busy = match self.options.idle_mib {
            Some(limit) => used > limit,
            None => used > (gpu.memory_mib / 20).max(1024) || reading.tenants.iter().any(|all| !all.is_empty()),
        };
        if is_busy { Err(format!("is in use by another process ({})", amount(used))) } else { Ok(reading) }
    }

    /// The GPUs that no new block could have, each with a phrase that says why. Those of this agent's blocks are not
    /// among them, since the server counts those itself.
    pub fn unavailable(&self) -> BTreeMap<u32, String> {
        let why = |gpu: &Gpu| {
            // Held throughout, or a block that starts meanwhile would pass for a stranger.
            let taken = self.taken.lock();
            match () {
                () if taken.contains_key(&gpu.index) => None,
                () if self.locks.is_held(&self.shared_name(gpu)) => Some(LOCKED.to_owned()),
                () => self.vacancy(gpu).err(),
            }
        };
        self.usable.iter().filter_map(|gpu| Some((gpu.index, why(gpu)?))).collect()
    }

    /// Takes `count` of the `candidates` until [`Self::give_back`]. It waits a short while for them, and says why.
    ///
    /// That is never longer than the wait for a job's own memory.
    pub async fn claim(
        &self,
        candidates: &[Gpu],
        count: usize,
        are_own: bool,
        say: impl Fn(String),
    ) -> Result<Claim, String> {
        let deadline = Instant::now() + CLAIM_PATIENCE.min(self.options.release_timeout);
        loop {
            match self.try_claim(candidates, count, are_own) {
                Err(why) if Instant::now() < deadline => say(why),
                outcome => return outcome,
            }
            tokio::time::sleep(POLL * 4).await;
        }
    }

    fn try_claim(&self, candidates: &[Gpu], count: usize, are_own: bool) -> Result<Claim, String> {
        let mut taken = self.taken.lock();
        let look = |gpu: &Gpu| {
            let lock = match taken.contains_key(&gpu.index) {
                true if are_own => None,
                true => return Err(format!("GPU {} is busy with other warmlap work", gpu.index)),
                false => Some(self.lock(gpu)?),
            };
            Ok((gpu.clone(), self.idle_level(gpu)?, lock))
        };
        let mut reasons = Vec::new();
        let free = candidates.iter().filter_map(|gpu| look(gpu).map_err(|why| reasons.push(why)).ok());
        let free: Vec<_> = free.take(count).collect();
        if free.len() < count {
            return Err(format!("{} of {count} GPUs are free; {}", free.len(), reasons.join(", ")));
        }
        let mut claim = Claim { gpus: Vec::new(), limits: Vec::new() };
        for (gpu, Reading { used_mib, tenants, .. }, lock) in free {
            let residents = tenants.iter().flatten().map(|tenant| tenant.pid).collect();
            let lock = lock.or_else(|| Some(taken.remove(&gpu.index)?.lock));
            taken.extend(lock.map(|lock| (gpu.index, Taken { lock, residents })));
            claim.gpus.push(gpu);
            claim.limits.push(used_mib + RELEASE_SLACK_MIB);
        }
        Ok(claim)
    }

    fn shared_name(&self, gpu: &Gpu) -> String {
        self.driver.as_ref().map_or_else(String::new, |driver| driver.shared_name(gpu))
    }

    fn lock(&self, gpu: &Gpu) -> Result<Lock, String> {
        self.locks.take(&self.shared_name(gpu)).ok_or_else(|| format!("GPU {} {LOCKED}", gpu.index))
    }

    pub fn give_back(&self, gpus: &[Gpu]) {
        self.taken.lock().retain(|index, _| gpus.iter().all(|gpu| gpu.index != *index));
    }

    /// Waits for memory to return to its level before the job, for as long as it keeps falling: a large AMD GPU clears
    /// what it frees, which can take many minutes. Returns what became of GPUs where it did not return.
    pub async fn await_release(&self, claim: &Claim) -> Option<String> {
        let (mut lowest_mib, mut fell_at) = (u64::MAX, Instant::now());
        loop {
            let over = zip(&claim.gpus, &claim.limits).filter(|&(gpu, &limit)| self.excess(gpu, limit).is_some());
            let held: BTreeMap<u32, u64> = over.map(|(gpu, limit)| (gpu.index, *limit)).collect();
            if held.is_empty() {
                return None;
            }
            let used_mib: u64 = claim.gpus.iter().filter_map(|gpu| Some(self.read(gpu)?.used_mib)).sum();
            if used_mib + RELEASE_SLACK_MIB < lowest_mib {
                (lowest_mib, fell_at) = (used_mib, Instant::now());
            } else if fell_at.elapsed() >= self.options.release_timeout {
                let gpus = held.keys().map(u32::to_string).collect::<Vec<_>>().join(", ");
                self.quarantine.lock().extend(held);
                let warning = format!("memory was not freed on GPU {gpus} after the engine stopped");
                return Some(format!("{warning}, so the GPU is quarantined (not used) until its memory is free"));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn excess(&self, gpu: &Gpu, limit: u64) -> Option<String> {
        let Some(Reading { used_mib, .. }) = self.read(gpu) else { return Some("has stopped answering".to_owned()) };
        (used_mib > limit).then(|| format!("still holds {} after the engine stopped", amount(used_mib)))
    }

    /// Why it is quarantined, as a phrase that follows its name. One whose memory has returned is let back in.
    pub fn quarantine_of(&self, gpu: &Gpu) -> Option<String> {
        let mut quarantine = self.quarantine.lock();
        let reason = self.excess(gpu, *quarantine.get(&gpu.index)?);
        if reason.is_none() {
            quarantine.remove(&gpu.index);
        }
        reason
    }
}

fn amount(mib: u64) -> String {
    if mib < 1024 { format!("{mib} MiB") } else { format!("{} GiB", mib >> 10) }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use warmlap_core::base::node::Vendor;

    use super::*;

    /// One GPU, with this many GiB in use at each look. The last figure stays.
    #[derive(Clone)]
    struct Script(Arc<Mutex<Vec<u64>>>);

    impl GpuDriver for Script {
        fn gpus(&self) -> Vec<Gpu> {
            let [model, arch, uuid, pci] = Default::default();
            vec![Gpu { index: 0, vendor: Vendor::Amd, model, arch, uuid, pci, memory_mib: 288 << 10 }]
        }

        fn version(&self) -> Option<String> {
            None
        }

        fn read(&self, _: &Gpu) -> Option<Reading> {
            let mut coming = self.0.lock();
            let gib = if coming.len() > 1 { coming.remove(0) } else { coming[0] };
            Some(Reading { used_mib: gib << 10, ..Reading::default() })
        }

        fn shared_name(&self, _: &Gpu) -> String {
            "only".to_owned()
        }
    }

    impl Script {
        fn idle() -> Self {
            Self(Arc::new(Mutex::new(vec![0])))
        }

        fn show(&self, gib: &[u64]) {
            *self.0.lock() = gib.to_vec();
        }

        /// It has no patience for memory that stays as it is.
        fn pool(&self, root: &tempfile::TempDir) -> GpuPool {
            let root = root.path().to_owned();
            let options = GpuOptions { selection: None, idle_mib: None, release_timeout: Duration::ZERO, root };
            GpuPool::of(Some(Box::new(self.clone())), &options, &Env::new()).unwrap()
        }
    }

    async fn claim(pool: &GpuPool) -> Result<Claim, String> {
        pool.claim(&pool.usable, 1, false, drop).await
    }

    #[tokio::test]
    async fn memory_is_awaited_for_as_long_as_it_falls() {
        let (gpu, root) = (Script::idle(), tempfile::tempdir().unwrap());
        let pool = gpu.pool(&root);
        let claim = claim(&pool).await.unwrap();
        gpu.show(&[280, 250, 220, 190, 160, 130, 0]);
        assert_eq!(pool.await_release(&claim).await, None);

        gpu.show(&[280, 250, 140]);
        assert!(pool.await_release(&claim).await.unwrap().contains("quarantined"));
        pool.give_back(&claim.gpus);
        assert_eq!(pool.unavailable()[&0], "still holds 140 GiB after the engine stopped");
        gpu.show(&[0]);
        assert!(pool.unavailable().is_empty());
    }

    #[tokio::test]
    async fn a_gpu_that_others_hold_is_unavailable_and_a_claim_on_it_ends() {
        let (gpu, root) = (Script::idle(), tempfile::tempdir().unwrap());
        let (ours, theirs) = (gpu.pool(&root), gpu.pool(&root));
        let held = claim(&theirs).await.unwrap();
        gpu.show(&[100]);
        assert_eq!((ours.unavailable()[&0].as_str(), theirs.unavailable().len()), (LOCKED, 0));

        theirs.give_back(&held.gpus);
        assert_eq!(ours.unavailable()[&0], "is in use by another process (100 GiB)");
        let refusal = claim(&ours).await.err().unwrap();
        assert_eq!(refusal, "0 of 1 GPUs are free; GPU 0 is in use by another process (100 GiB)");
    }
}
