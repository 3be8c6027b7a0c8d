# The playbook's ideas for this model and these GPUs, with two knobs of our own.
name: llama-70b-on-vllm
command: |
  vllm serve meta-llama/Llama-3.3-70B-Instruct \
    --tensor-parallel-size 4 --max-model-len 16384
secrets: [HF_TOKEN]
workload: {isl: 1k, osl: 1k, concurrency: 64}
objective: {metric: output_throughput, slo: {p99_tpot_ms: 80}}
accuracy: {task: gsm8k, min_score: 0.5}
budget: {time: 8h}
playbook: true
space:
  --max-num-batched-tokens: {min: 2k, max: 32k, log: true}
  NCCL_PROTO: [LL, Simple]
