//! The GPUs that this agent may use: finding them, sharing them with other people, and getting them back.

mod amd;
mod masks;
mod nvidia;
mod telemetry;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::bail;
use warmlap_core::node::{Gpu, Vendor};

pub use masks::{MASK_VARIABLES, Selection};
pub use telemetry::Sampler;

const POLL: Duration = Duration::from_millis(250);

/// Drivers keep a few hundred MiB for themselves, and the amount wanders.
const RELEASE_SLACK_MIB: u64 = 512;

#[derive(Clone, Debug)]
pub struct GpuOptions {
    pub selection: Option<Selection>,
    /// A GPU with more memory in use belongs to someone else. If absent, a twentieth of its memory or any compute process.
    pub idle_mib: Option<u64>,
    /// How long memory may take to return after a job before the GPU is quarantined.
    pub release_timeout: Duration,
    /// Where `sys/` and `dev/` are.
    pub root: PathBuf,
}

/// One look at one GPU. What the driver does not tell is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    pub used_mib: u64,
    pub processes: Option<usize>,
    pub power_w: Option<f64>,
    pub is_throttled: Option<bool>,
}

trait Driver: Send + Sync {
    /// In the order that the runtime numbers them when no mask is set.
    fn gpus(&self) -> Vec<Gpu>;
    fn version(&self) -> Option<String>;
    fn read(&self, gpu: &Gpu) -> Option<Reading>;
    /// The device files that a container needs for these GPUs.
    fn device_files(&self, _gpus: &[Gpu]) -> Vec<PathBuf> {
        Vec::new()
    }
}

pub struct Pool {
    driver: Option<Box<dyn Driver>>,
    /// All that the driver shows, and the part that masks and `--gpus` leave.
    present: Vec<Gpu>,
    usable: Vec<Gpu>,
    inherited: BTreeMap<String, String>,
    options: GpuOptions,
    /// The level to which each quarantined GPU's memory must return.
    quarantine: Mutex<BTreeMap<u32, u64>>,
    /// By this agent's blocks. A GPU looks idle for minutes into a boot, and between a block's jobs.
    taken: Mutex<BTreeSet<u32>>,
}

/// The GPUs of one block, with the memory that each had in use beforehand.
#[derive(Default)]
pub struct Claim {
    pub gpus: Vec<Gpu>,
    used_before: Vec<u64>,
}

impl Pool {
    pub fn discover(options: &GpuOptions, env: &BTreeMap<String, String>) -> anyhow::Result<Self> {
        let nvidia = nvidia::Nvidia::load().map(|driver| Box::new(driver) as Box<dyn Driver>);
        let driver = nvidia.or_else(|| Some(Box::new(amd::Amd::find(&options.root)?)));
        Self::with_driver(driver, options, env)
    }

    fn with_driver(
        driver: Option<Box<dyn Driver>>,
        options: &GpuOptions,
        env: &BTreeMap<String, String>,
    ) -> anyhow::Result<Self> {
        let present = driver.as_ref().map_or_else(Vec::new, |driver| driver.gpus());
        let inherited = masks::only_masks(env);
        let mut usable = masks::visible(&present, &inherited).map_err(anyhow::Error::msg)?;
        if let Some(Selection(wanted)) = &options.selection {
            let offered: Vec<u32> = usable.iter().map(|gpu| gpu.index).collect();
            if let Some(missing) = wanted.iter().find(|index| !offered.contains(index)) {
                bail!("--gpus names GPU {missing}, but the GPUs visible here are {offered:?}; choose among those");
            }
            usable.retain(|gpu| wanted.contains(&gpu.index));
        }
        if let Some(other) = usable.iter().find(|gpu| gpu.model != usable[0].model) {
            bail!(
                "GPU {} is a {} and GPU {} a {}, and their numbers cannot be compared; choose one kind with --gpus",
                usable[0].index,
                usable[0].model,
                other.index,
                other.model
            );
        }
        Ok(Self {
            driver,
            present,
            usable,
            inherited,
            options: options.clone(),
            quarantine: Mutex::default(),
            taken: Mutex::default(),
        })
    }

    pub fn all(&self) -> Vec<Gpu> {
        self.usable.clone()
    }

    pub fn driver(&self) -> Option<String> {
        self.driver.as_ref()?.version()
    }

    pub fn device_files(&self, gpus: &[Gpu]) -> Vec<PathBuf> {
        self.driver.as_ref().map_or_else(Vec::new, |driver| driver.device_files(gpus))
    }

    /// The variables that show a job these GPUs and no others.
    pub fn mask(&self, gpus: &[Gpu]) -> BTreeMap<String, String> {
        masks::mask(&self.present, &self.inherited, gpus)
    }

    pub fn vendor(&self) -> Option<Vendor> {
        self.present.first().map(|gpu| gpu.vendor)
    }

    /// The GPUs that a mask in the user's own command names, if it has one and they are all this agent's.
    pub fn named_by(&self, env: &BTreeMap<String, String>) -> Option<Vec<Gpu>> {
        let own = Some(masks::only_masks(env)).filter(|own| !own.is_empty())?;
        let mut combined = self.inherited.clone();
        combined.retain(|name, _| name == masks::ROCR);
        combined.extend(own);
        masks::visible(&self.present, &combined).ok().filter(|gpus| gpus.iter().all(|gpu| self.usable.contains(gpu)))
    }

    fn read(&self, gpu: &Gpu) -> Option<Reading> {
        self.driver.as_ref()?.read(gpu)
    }

    /// The memory in use on a free GPU, or why it is not free.
    pub fn idle_level(&self, gpu: &Gpu) -> Result<u64, String> {
        let index = gpu.index;
        if let Some(reason) = self.quarantined().remove(&index) {
            return Err(format!("GPU {index} is quarantined: {reason}"));
        }
        let reading = self.read(gpu).ok_or_else(|| format!("GPU {index} does not answer"))?;
        let is_busy = match self.options.idle_mib {
            Some(limit) => reading.used_mib > limit,
            None => {
                reading.used_mib > (gpu.memory_mib / 20).max(1024) || reading.processes.is_some_and(|count| count > 0)
            }
        };
        if is_busy {
            Err(format!("GPU {index} is in use by others ({} MiB)", reading.used_mib))
        } else {
            Ok(reading.used_mib)
        }
    }

    /// Waits until `count` of the `candidates` are free, saying why it waits. They are taken until [`Self::give_back`].
    pub async fn claim(&self, candidates: &[Gpu], count: usize, are_own: bool, say: impl Fn(String)) -> Claim {
        loop {
            match self.try_claim(candidates, count, are_own) {
                Ok(claim) => return claim,
                Err(why) => say(why),
            }
            tokio::time::sleep(POLL * 4).await;
        }
    }

    fn try_claim(&self, candidates: &[Gpu], count: usize, are_own: bool) -> Result<Claim, String> {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        let look = |gpu: &Gpu| match taken.contains(&gpu.index) && !are_own {
            true => Err(format!("GPU {} runs another block", gpu.index)),
            false => self.idle_level(gpu).map(|used| (gpu.clone(), used)),
        };
        let looks: Vec<_> = candidates.iter().map(look).collect();
        let (gpus, used_before): (Vec<_>, Vec<_>) = looks.iter().flatten().take(count).cloned().unzip();
        if gpus.len() < count {
            let reasons: Vec<String> = looks.into_iter().filter_map(Result::err).collect();
            return Err(format!("{} of {count} GPUs are free; {}", gpus.len(), reasons.join(", ")));
        }
        taken.extend(gpus.iter().map(|gpu| gpu.index));
        Ok(Claim { gpus, used_before })
    }

    pub fn give_back(&self, gpus: &[Gpu]) {
        self.taken
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(|index| gpus.iter().all(|gpu| gpu.index != *index));
    }

    /// Waits for memory to return to its level before the job. Returns what became of GPUs where it did not.
    pub async fn await_release(&self, claim: &Claim) -> Option<String> {
        let deadline = Instant::now() + self.options.release_timeout;
        loop {
            let limits = claim.gpus.iter().zip(claim.used_before.iter().map(|used| used + RELEASE_SLACK_MIB));
            let held: BTreeMap<u32, u64> = limits
                .filter(|(gpu, limit)| self.excess(gpu, *limit).is_some())
                .map(|(gpu, limit)| (gpu.index, limit))
                .collect();
            if held.is_empty() {
                return None;
            }
            if Instant::now() >= deadline {
                let indexes: Vec<String> = held.keys().map(u32::to_string).collect();
                self.quarantine().extend(held);
                return Some(format!(
                    "memory did not return on GPU {} after a job, so it is quarantined until it does",
                    indexes.join(", ")
                ));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn excess(&self, gpu: &Gpu, limit: u64) -> Option<String> {
        match self.read(gpu) {
            Some(reading) => {
                (reading.used_mib > limit).then(|| format!("{} MiB are still in use after a job", reading.used_mib))
            }
            None => Some("it stopped answering".to_owned()),
        }
    }

    /// The GPUs that are out of use and why. One whose memory has returned is let back in.
    pub fn quarantined(&self) -> BTreeMap<u32, String> {
        let mut quarantine = self.quarantine();
        let still = |gpu: &Gpu| Some((gpu.index, self.excess(gpu, *quarantine.get(&gpu.index)?)?));
        let reasons: BTreeMap<u32, String> = self.usable.iter().filter_map(still).collect();
        quarantine.retain(|index, _| reasons.contains_key(index));
        reasons
    }

    fn quarantine(&self) -> MutexGuard<'_, BTreeMap<u32, u64>> {
        self.quarantine.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
