# What nightly.yml measures. `warmlap bisect` takes the same spec.
image: engine:{build}
command: vllm serve Qwen/Qwen3-8B
workload: {isl: 1k, osl: 256, concurrency: 64}
budget: {time: 8h, queue: 3h}
