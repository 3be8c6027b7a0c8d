//! The simulated engine's profiler, which writes a made-up trace in the form of PyTorch's.

use std::path::Path;

use serde_json::json;

const STEPS: u64 = 50;

/// One step's kernels, with their microseconds. The rest of its thousand is idle.
const KERNELS: [(&str, u64); 3] =
    [("simulated_all_reduce", 420), ("simulated_gemm", 300), ("simulated_attention", 180)];

pub fn write_trace(folder: &Path) -> std::io::Result<()> {
    let steps = (0..STEPS).flat_map(|step| {
        let kernels = KERNELS.iter().zip(0..).scan(step * 1000, move |clock, (&(name, time), index)| {
            let (start, operator) = (std::mem::replace(clock, *clock + time), step * 10 + index);
            Some(json!({"ph": "X", "cat": "kernel", "name": name, "ts": start, "dur": time, "args": {"External id": operator, "device": 0}}))
        });
        let operator = json!({"ph": "X", "cat": "cpu_op", "name": "aten::mm", "args": {"External id": step * 10 + 1, "Input Dims": [[8, 4096], [4096, 4096]]}});
        kernels.chain([operator])
    });
    std::fs::write(
        folder.join("simulated.pt.trace.json"),
        json!({"traceEvents": steps.collect::<Vec<_>>()}).to_string(),
    )
}
