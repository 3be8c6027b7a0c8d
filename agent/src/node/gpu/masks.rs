//! Visibility masks. On ROCm there are two layers, and setting both to the same numbers leaves no GPU.

use std::collections::BTreeSet;

use warmlap_core::base::node::{Gpu, Vendor};

use crate::node::env::Env;

pub const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
const CUDA: &str = "CUDA_VISIBLE_DEVICES";

pub const MASK_VARIABLES: [&str; 3] = [ROCR, HIP, CUDA];

/// GPU indexes such as `4-7` or `0,2`, or `none`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection(pub BTreeSet<u32>);

impl std::str::FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.trim().parse::<u8>().ok()?..=last.trim().parse().ok()?).filter(|range| !range.is_empty())
        };
        let ranges: Option<Vec<_>> = text.split(',').filter(|_| text != "none").map(range).collect();
        let ranges = ranges.ok_or("write GPU indexes like 4-7 or 0,2, or none")?;
        Ok(Self(ranges.into_iter().flatten().map(u32::from).collect()))
    }
}

pub fn only_masks(env: &Env) -> Env {
    MASK_VARIABLES.iter().filter_map(|&name| Some((name.to_owned(), env.get(name)?.clone()))).collect()
}

/// The GPUs that a process with this environment sees, in its order.
pub fn visible(present: &[Gpu], env: &Env) -> anyhow::Result<Vec<Gpu>> {
    let apply = |gpus: Vec<Gpu>, mask: Option<&String>| mask.map_or(Ok(gpus.clone()), |mask| filter(&gpus, mask));
    match present.first().map(|gpu| gpu.vendor) {
        // For HIP, an empty mask is no mask, and CUDA's variable is an alias of its own.
        Some(Vendor::Amd) => {
            let upper = [HIP, CUDA].iter().find_map(|name| env.get(*name).filter(|mask| !mask.is_empty()));
            apply(apply(present.to_vec(), env.get(ROCR))?, upper)
        }
        Some(Vendor::Nvidia) => apply(present.to_vec(), env.get(CUDA)),
        None => Ok(Vec::new()),
    }
}

/// Like the runtimes, it stops at the first entry that names no GPU.
fn filter(gpus: &[Gpu], mask: &str) -> anyhow::Result<Vec<Gpu>> {
    let problem = "a *_VISIBLE_DEVICES variable names MIG devices, which warmlap cannot monitor";
    anyhow::ensure!(!mask.contains("MIG-"), "{problem}; give it whole GPUs");
    // NVML may have left a broken GPU out, while ROCm renumbers what each layer lets through.
    let named = |entry: &str| match entry.parse::<u32>() {
        Ok(index) if gpus.first()?.vendor == Vendor::Nvidia => gpus.iter().find(|gpu| gpu.index == index),
        Ok(position) => gpus.get(position as usize),
        Err(_) => gpus.iter().find(|gpu| entry.starts_with("GPU-") && gpu.uuid.starts_with(entry)),
    };
    let mut seen = BTreeSet::new();
    Ok(mask.split(',').map_while(|entry| named(entry.trim())).filter(|gpu| seen.insert(gpu.index)).cloned().collect())
}

/// The variables that show a job exactly the `chosen` GPUs.
///
/// A scheduler's ROCR mask is kept, since it may be what grants access, and the HIP layer counts within it.
pub fn mask(present: &[Gpu], inherited: &Env, chosen: &[Gpu]) -> Env {
    let mut env = Env::new();
    match present.first().map(|gpu| gpu.vendor) {
        Some(Vendor::Nvidia) => {
            env.insert(CUDA.to_owned(), list(chosen.iter().map(|gpu| gpu.index.to_string()).collect()));
            env.insert("CUDA_DEVICE_ORDER".to_owned(), "PCI_BUS_ID".to_owned());
        }
        Some(Vendor::Amd) => {
            env.extend(inherited.get(ROCR).map(|mask| (ROCR.to_owned(), mask.clone())));
            let lower = visible(present, &env).unwrap_or_default();
            let positions = chosen.iter().filter_map(|gpu| lower.iter().position(|other| other == gpu));
            env.insert(HIP.to_owned(), list(positions.map(|position| position.to_string()).collect()));
        }
        None => {}
    }
    env
}

/// Beside a GPU in MIG mode, CUDA does not number the others as NVML does.
pub fn mask_by_uuid(chosen: &[Gpu]) -> Env {
    [(CUDA.to_owned(), list(chosen.iter().map(|gpu| gpu.uuid.clone()).collect()))].into()
}

fn list(entries: Vec<String>) -> String {
    if entries.is_empty() { "-1".to_owned() } else { entries.join(",") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(vendor: Vendor) -> Vec<Gpu> {
        let gpu = |index| Gpu {
            index,
            vendor,
            model: String::new(),
            arch: String::new(),
            uuid: format!("GPU-{index}abc"),
            pci: String::new(),
            memory_mib: 0,
        };
        (0..8).map(gpu).collect()
    }

    fn env(pairs: &[(&str, &str)]) -> Env {
        pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    fn indexes(vendor: Vendor, pairs: &[(&str, &str)]) -> Vec<u32> {
        visible(&node(vendor), &env(pairs)).unwrap().iter().map(|gpu| gpu.index).collect()
    }

    #[test]
    fn inherited_masks_follow_each_runtimes_rules() {
        assert_eq!(indexes(Vendor::Nvidia, &[(CUDA, "5,GPU-2a,9,1"), (HIP, "0")]), [5, 2]);
        assert!(indexes(Vendor::Nvidia, &[(CUDA, "")]).is_empty());
        assert_eq!(indexes(Vendor::Amd, &[(ROCR, "0,3,4,7"), (HIP, "0,1")]), [0, 3]);
        assert_eq!(indexes(Vendor::Amd, &[(ROCR, "6,7"), (HIP, "")]), [6, 7]);
        assert!(indexes(Vendor::Amd, &[(ROCR, "1"), (CUDA, "1")]).is_empty());
    }

    #[test]
    fn a_jobs_mask_shows_exactly_the_chosen_gpus() {
        for (vendor, inherited) in [
            (Vendor::Nvidia, env(&[(CUDA, "7,4,5")])),
            (Vendor::Amd, env(&[])),
            (Vendor::Amd, env(&[(ROCR, "4,5,6,7"), (CUDA, "1,2,3")])),
        ] {
            let present = node(vendor);
            for chosen in [vec![present[7].clone(), present[5].clone()], Vec::new()] {
                let mask = mask(&present, &inherited, &chosen);
                assert_eq!(visible(&present, &mask).unwrap(), chosen);
                assert!(!(mask.contains_key(HIP) && mask.contains_key(CUDA)));
            }
        }
    }

    #[test]
    fn selections_take_ranges_and_lists() {
        assert_eq!("4-6, 0".parse(), Ok(Selection([0, 4, 5, 6].into())));
        assert_eq!("none".parse(), Ok(Selection([].into())));
        assert!(["7-4", "", "a"].iter().all(|text| text.parse::<Selection>().is_err()));
    }
}
