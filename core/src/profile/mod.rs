//! Where the GPUs' time went, by kind of kernel and by kernel.

mod trace;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use trace::Tally;

/// Stands for the folder in which an engine is to write its traces.
pub const TRACES: &str = "{traces}";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    /// The job whose `traces/NUMBER` they are.
    pub job: u32,
    /// The engine's names for the traces, which are kept by their number in this list.
    pub traces: Vec<String>,
    /// The kernels' time and the gaps between them, summed over the GPUs.
    pub total_ms: f64,
    /// The largest first.
    pub kinds: Vec<Share>,
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub kind: KernelKind,
    pub share_pct: f64,
}

impl std::fmt::Display for Share {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:.0}% {}", self.share_pct, self.kind)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Kernel {
    pub name: String,
    pub kind: KernelKind,
    pub calls: u64,
    pub total_ms: f64,
    pub share_pct: f64,
    /// The input shapes that took it the most time. A kernel that is replayed from a graph has none.
    pub shapes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KernelKind {
    Attention,
    Gemm,
    Moe,
    Collectives,
    Other,
    Idle,
}

crate::text::display_as_serialized!(KernelKind);

impl KernelKind {
    /// Parts of names, the most specific kind first: a fused all-reduce or an expert's GEMM has words of two.
    const SIGNS: [(Self, &[&str]); 4] = [
        (
            Self::Collectives,
            &[
                "nccl",
                "rccl",
                "allreduce",
                "crossdevicereduce",
                "allgather",
                "reducescatter",
                "alltoall",
                "all2all",
                "deepep",
                "quickreduce",
                "multimem",
            ],
        ),
        (Self::Moe, &["moe", "expert", "topksoftmax", "topkgating", "groupedtopk", "groupedgemm", "groupproblemshape"]),
        (
            Self::Attention,
            &[
                "attention",
                "attn",
                "fmha",
                "flashfwd",
                "mla",
                "pagedkv",
                "batchprefill",
                "batchdecode",
                "padecode",
                "pafwd",
                "xqa",
            ],
        ),
        (
            Self::Gemm,
            &["gemm", "gemv", "cijk", "matmul", "nvjet", "cutlass", "xmma", "scaledmm", "marlin", "wvsplitk", "cublas"],
        ),
    ];

    pub fn of(name: &str) -> Self {
        // Template arguments name all sorts of things, so they count only if the function's own name tells nothing.
        let sign_in = |text: &str| {
            let text = text.to_lowercase().replace("layout", " ").replace("gemma", " ");
            let joined = text.replace(['_', '-'], "");
            // A short sign could arise across the end of one word and the start of the next, as in `gemm_launch`.
            let has = |sign: &&str| if sign.len() <= 4 { text.contains(sign) } else { joined.contains(sign) };
            Self::SIGNS.iter().find(|(_, signs)| signs.iter().any(has)).map(|(kind, _)| *kind)
        };
        let own = sign_in(name.split('<').next().unwrap_or(name)).filter(|&kind| kind != Self::Gemm);
        own.or_else(|| sign_in(name)).unwrap_or(Self::Other)
    }
}

#[cfg(test)]
mod tests {
    use super::KernelKind::{self, *};

    #[test]
    fn kernels_are_told_apart_by_their_names() {
        for (name, kind) in [
            ("ncclDevKernel_AllReduce_Sum_bf16_RING_LL", Collectives),
            ("void vllm::cross_device_reduce_1stage<__nv_bfloat16, 8>", Collectives),
            ("fused_moe_kernel", Moe),
            ("void cutlass::device_kernel<flash::enable_sm90_or_later<flash::FlashAttnFwdSm90<>>>", Attention),
            ("aiter::mla_a16w16_qh16", Attention),
            ("Cijk_Alik_Bljk_BBS_BH_MT256x256x64", Gemm),
            ("nvjet_tst_128x64_64x8_2x1_v_bz_TNT", Gemm),
            ("_gemm_a8w8_blockscale_kernel", Gemm),
            ("gemm_launch", Gemm),
            ("flash_fwd_mla_combine_kernel", Attention),
            ("gemma_rms_norm_kernel", Other),
        ] {
            assert_eq!(KernelKind::of(name), kind, "{name}");
        }
    }
}
