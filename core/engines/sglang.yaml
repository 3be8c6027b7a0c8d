# SGLang. The flag table is that of the 0.5.23 argument parser, and `removed` says what 1.0 dropped.
# It has no `images`: the official ones start a shell, so the command names the program.
name: sglang

recognise:
  - [sglang, serve]
  - [-m, sglang.launch_server]

grammar:
  equals: true
  abbreviations: true
  underscores: false
  positional: --model-path

roles:
  host: --host
  port: --port
  # Data-parallel attention binds these.
  port_offsets: [13, 233, 234, 235, 236, 237, 238, 239]
  model: [--model-path]
  api_key: --api-key

config:
  flag: --config
  two_tokens: true
  takes_any_flag: true

# Beside --enable-dp-attention alone, --dp-size divides the tensor-parallel group instead of counting replicas.
gpus:
  - when: ["--device == cpu"]
    count: "0"
  - when: [--enable-dp-attention, "--attn-dp-size ?? 1 == 1"]
    count: "--tp-size ?? 1 * --pp-size ?? 1 / --nnodes ?? 1"
  - when: []
    count: "--tp-size ?? 1 * --pp-size ?? 1 * --dp-size ?? 1 / --nnodes ?? 1"

api:
  # The newer name, /server_info, is missing from older releases.
  version: {path: /get_server_info, field: version}
  tokenize: {path: /tokenize, field: prompt}
  failed_finish_reasons: [abort]
  # A split worker refuses a request without a room. This host is SGLang's sign for a pretended transfer: nothing is sent there.
  direct:
    - when: [--disaggregation-mode, "--disaggregation-mode != null"]
      fields: {bootstrap_host: 2.2.2.2, bootstrap_room: 0}

signals:
  path: /metrics
  series:
    kv_cache: ["sglang:token_usage"]
    waiting: ["sglang:num_queue_reqs"]
    running: ["sglang:num_running_reqs"]
    preemptions: ["sglang:num_retracted_requests_total"]
    prefix_hits: ["sglang:cached_tokens_total"]
    prefix_queries: ["sglang:prompt_tokens_total"]
    draft_acceptance: ["sglang:spec_accept_rate"]
    served: ["sglang:prompt_tokens_total", "sglang:generation_tokens_total"]
  repeated_by: [tp_rank, pp_rank, moe_ep_rank, priority]
  kv_cache_tokens: ['max_total_num_tokens=(\d+)']
  batch_limit: ['max_total_num_tokens=.* max_running_requests=(\d+)']

quantities:
  tensor_parallel: [{value: --tp-size}]
  pipeline_parallel: [{value: --pp-size}]
  attention_data_parallel: [{value: --attn-dp-size}, {when: [--enable-dp-attention], value: --dp-size}]
  copies: [{when: ["!--enable-dp-attention"], value: --dp-size}]
  expert_parallel: [{value: --ep-size}]
  batch_limit: [{value: --max-running-requests}, {when: [--speculative-algorithm], value: "48"}, {value: "4096"}]
  token_budget: [{value: "--chunked-prefill-size ?? default(--chunked-prefill-size)"}]
  limits_are_totals: [{value: "1"}]
  static_memory_share: [{value: "--mem-fraction-static ?? 0.85"}]
  kv_cache_tokens: [{value: --max-total-tokens}]
  kv_bits: [{value: bits(--kv-cache-dtype)}]
  offloaded_gib: [{value: --cpu-offload-gb}]
  weight_bits: [{value: bits(--quantization)}, {when: [--quantization == bitsandbytes], value: "4"}]
  prefill_only: [{when: [--disaggregation-mode == prefill], value: "1"}]

spanning: {nodes: --nnodes, rank: --node-rank, rendezvous: [--dist-init-addr]}

wiring:
  - when: ["nodes > 1"]
    add: [--nnodes, "{nodes}", --node-rank, "{rank}", --dist-init-addr, "{leader}"]
    env: {SGLANG_HOST_IP: "{host}"}
  - when: [--disaggregation-mode, "--disaggregation-mode != null"]
    env: {SGLANG_HOST_IP: "{host}"}
  # Every rank registers with the bootstrap server at rank 0.
  - when: [--disaggregation-mode == prefill]
    add: [--disaggregation-bootstrap-port, "{leader.port.bootstrap}"]

instruments:
  - add: [--enable-metrics]

layouts:
  size: --tp-size
  split:
    prefill:
      when: ["!--disaggregation-mode"]
      add: [--disaggregation-mode, prefill]
    decode:
      add: [--disaggregation-mode, decode]
    router: sglang-router
    command: [sglang-router, launch, --pd-disaggregation, --prefill, "{prefill.urls}", --decode, "{decode.urls}"]
    in_image: true

profiler:
  env: {SGLANG_TORCH_PROFILER_DIR: "{traces}"}
  request: {activities: [CPU, GPU], record_shapes: true, with_stack: false}
probe:
  help: [--help]
  confirms: false

env_prefixes: [SGLANG_, SGL_, FLASHINFER_, ROCM_QUICK_REDUCE_]

caches: [SGLANG_JIT_CACHE_DIR, SGLANG_DG_CACHE_DIR]
home_caches: [.cache/sglang]
job_env: {SGLANG_FLASHINFER_AUTOTUNE_CACHE: "0"}

defaults:
  --chunked-prefill-size:
    - {when: ["vendor == none"], value: "4096"}
    - {when: ["gpu_gib < 20"], value: "2048"}
    - {when: ["gpu_gib < 60"], value: "4096"}
    - {when: ["gpu_gib >= 160"], value: "16384"}
    - {value: "8192"}

removed:
  --disable-cuda-graph: {version: "1.0", fix: use --disable-decode-cuda-graph and --disable-prefill-cuda-graph}
  --enable-dp-attention: {version: "1.0", fix: use --attn-dp-size N in place of it and --dp-size N}
  --monokernel-backend: {version: "1.0", fix: use --enable-amd-monokernel or --enable-nvidia-megakernel}
  --enable-flashinfer-allreduce-fusion: {version: "1.0", fix: use --flashinfer-allreduce-fusion-backend auto}
  --disable-fast-image-processor: {version: "1.0", fix: use --image-processor-backend pil}
  --disable-outlines-disk-cache: {version: "1.0", fix: leave it out}
  --show-time-cost: {version: "1.0", fix: leave it out}
  --triton-attention-reduce-in-fp32: {version: "1.0", fix: leave it out}

failures:
  gpu_busy:
    - "RuntimeError: The memory capacity is unbalanced"
  kv_cache:
    - Not enough memory. Please try to increase
    - leave no GPU memory for the KV cache
    - Prefill out of memory
  port:
    - Port is already in use
  model:
    - has no SGlang implementation and
    - Cannot find any model weights with
  unsupported:
    - Backend requires SM
    - must be divisible by page_size
    - SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN=1
  device:
    - "ImportError: libcuda.so.1: cannot open"
    - No accelerator (CUDA

# Thresholds below 1 accept drafted tokens that the model would not have chosen.
fakes_speed:
  - --load-format == dummy
  - --allow-auto-truncate
  - --disaggregation-transfer-backend == fake
  - --speculative-accept-threshold-single < 1
  - --speculative-accept-threshold-acc < 1
  - $SGLANG_SIMULATE_ACC_LEN > 0
  - $SGLANG_SIMULATE_UNIFORM_EXPERTS
  - $SGLANG_SIMULATE_ROUND_ROBIN_EXPERTS

advice:
  - when: [--disaggregation-mode, "--disaggregation-mode != null", "!behind"]
    say: With --disaggregation-mode a worker serves only through a router. Give prefill, decode and the router as `parts`.
  - when: ["--context-length < isl + osl"]
    say: --context-length is shorter than the workload's requests, so the server will refuse them. Raise it.
  - when: ["--kv-cache-dtype == fp8"]
    say: SGLang has no KV cache type called fp8. Write fp8_e4m3 or fp8_e5m2.
  - when: ["--base-gpu-id > 0"]
    say: The agent's GPUs are numbered from 0, so --base-gpu-id points past them. Leave it out.
  - when: [--speculative-algorithm, "!--max-running-requests", "concurrency > 48"]
    say: With speculative decoding, SGLang runs at most 48 requests at once unless --max-running-requests is given.

playbook:
  # Slow choices in the command itself.
  cuda-graphs:
    relieves: [decode]
    helps: [idle]
    why: The command switches CUDA graphs off.
    when: [--disable-cuda-graph]
    remove: [--disable-cuda-graph]
  decode-graphs:
    relieves: [decode]
    helps: [idle]
    why: The command switches CUDA graphs off for decoding.
    when: [--disable-decode-cuda-graph]
    remove: [--disable-decode-cuda-graph]
  decode-graph-backend:
    helps: [idle]
    why: The command switches CUDA graphs off for decoding.
    when: ["--cuda-graph-backend-decode == disabled"]
    remove: [--cuda-graph-backend-decode]
  prefill-graphs:
    helps: [idle]
    why: The command switches CUDA graphs off for prompts.
    when: [--disable-prefill-cuda-graph]
    remove: [--disable-prefill-cuda-graph]
  overlap-scheduling:
    helps: [idle]
    why: The command makes the GPU wait while the next step is scheduled.
    when: [--disable-overlap-schedule]
    remove: [--disable-overlap-schedule]
  weights-on-gpu:
    why: Offloaded weights are copied from host memory at every step.
    when: ["--cpu-offload-gb > 0"]
    remove: [--cpu-offload-gb]
  fast-attention:
    helps: [attention]
    why: The command picks the plain PyTorch attention, which has no fused kernels.
    when: ["--attention-backend == torch_native"]
    remove: [--attention-backend]
  usual-attention:
    helps: [attention]
    why: The default attention kernels are usually faster than Triton's.
    when: ["--attention-backend == triton"]
    remove: [--attention-backend]
  more-requests:
    relieves: [batch_limit]
    why: Requests beyond the limit wait in a queue.
    when: ["--max-running-requests < concurrency"]
    add: [--max-running-requests, "<concurrency>"]
  more-speculative-requests:
    relieves: [batch_limit]
    why: Speculative decoding lowers the limit on running requests to 48.
    when: [--speculative-algorithm, "!--max-running-requests", "concurrency > 48"]
    add: [--max-running-requests, "<concurrency>"]
  graphs-for-every-batch:
    helps: [idle]
    why: Batches larger than the largest captured graph run without one.
    when: ["--cuda-graph-max-bs-decode < concurrency"]
    add: [--cuda-graph-max-bs-decode, "<concurrency>"]
  usual-prefill-chunks:
    relieves: [prefill]
    why: Small chunks spread each prompt over many steps.
    when: ["--chunked-prefill-size > 0", "--chunked-prefill-size < 4096"]
    add: [--chunked-prefill-size, "8192"]
  usual-kv-memory:
    relieves: [kv_cache]
    why: A small KV cache holds fewer requests at once and retracts them.
    when: ["--mem-fraction-static < 0.78"]
    remove: [--mem-fraction-static]
  whole-kv-pool:
    relieves: [kv_cache]
    why: The command caps the KV cache below what the workload needs.
    when: ["--max-total-tokens < isl + osl * concurrency"]
    remove: [--max-total-tokens]
  custom-all-reduce:
    helps: [collectives]
    why: The command switches off the all-reduce kernel for small messages.
    when: ["gpus > 1", --disable-custom-all-reduce]
    remove: [--disable-custom-all-reduce]
  peer-to-peer:
    helps: [collectives]
    why: The environment sends traffic between GPUs through host memory.
    when: ["gpus > 1", $NCCL_P2P_DISABLE]
    unset: [NCCL_P2P_DISABLE]
  asynchronous-launches:
    helps: [idle]
    why: The environment makes the host wait for every kernel.
    when: [$CUDA_LAUNCH_BLOCKING]
    unset: [CUDA_LAUNCH_BLOCKING]

  # For conversations, in which each turn repeats the ones before it.
  radix-cache:
    relieves: [prefill]
    why: The command switches the prefix cache off, so every turn is prefilled again from its start.
    when: [conversations, --disable-radix-cache]
    remove: [--disable-radix-cache]
  longest-prefix-first:
    why: Serving the requests with the longest cached prefix first keeps them from being evicted.
    when: [conversations, "!--disable-radix-cache", "!--schedule-policy"]
    add: [--schedule-policy, lpm]
  kv-offload:
    why: KV cache that does not fit on the GPUs is kept in host memory for later turns.
    when: [conversations, "!--disable-radix-cache", "!--enable-hierarchical-cache"]
    add: [--enable-hierarchical-cache]
  # Changes to the defaults.
  aiter:
    why: AMD's tuned MoE and GEMM kernels are off unless the image switches them on.
    when: ["vendor == amd", "arch != gfx90a"]
    env: {SGLANG_USE_AITER: "1"}
  # Both set the limit on requests, which speculation would otherwise lower to 48.
  mtp:
    relieves: [decode]
    why: Speculative decoding with the model's own MTP layers yields several tokens for each forward pass.
    when: [mtp, "!--speculative-algorithm", "--pp-size ?? 1 == 1", "concurrency <= 64"]
    add: [--speculative-algorithm, EAGLE, --speculative-num-steps, "3", --speculative-eagle-topk, "1",
          --speculative-num-draft-tokens, "4", --max-running-requests, "<--max-running-requests ?? 48 max concurrency>"]
  short-mtp:
    why: Speculating one token still helps when large batches leave little compute free.
    when: [mtp, "!--speculative-algorithm", "--pp-size ?? 1 == 1", "concurrency >= 32"]
    add: [--speculative-algorithm, EAGLE, --speculative-num-steps, "1", --speculative-eagle-topk, "1",
          --speculative-num-draft-tokens, "2", --max-running-requests, "<--max-running-requests ?? 48 max concurrency>"]
  fp8-weights:
    relieves: [decode, kv_cache]
    helps: [gemm]
    why: 8-bit weights halve what each step reads; this changes numerics.
    when: ["vendor == nvidia", "arch >= 89", "params_b >= 3", "!quantized", "!--quantization"]
    add: [--quantization, fp8]
  fp8-weights-amd:
    relieves: [decode, kv_cache]
    helps: [gemm]
    why: 8-bit weights halve what each step reads; this changes numerics.
    when: ["vendor == amd", "arch != gfx90a", "params_b >= 3", "!quantized", "!--quantization"]
    add: [--quantization, fp8]
  fp8-kv-cache:
    relieves: [kv_cache]
    helps: [attention]
    why: An 8-bit KV cache holds twice the tokens and halves what attention reads; this changes numerics.
    when: ["vendor == nvidia", "arch >= 89", "--kv-cache-dtype ?? auto == auto"]
    add: [--kv-cache-dtype, fp8_e4m3]
  fp8-kv-cache-amd:
    relieves: [kv_cache]
    helps: [attention]
    why: An 8-bit KV cache holds twice the tokens and halves what attention reads; this changes numerics.
    when: ["vendor == amd", "arch != gfx90a", "--kv-cache-dtype ?? auto == auto"]
    add: [--kv-cache-dtype, fp8_e4m3]
  data-parallel-attention:
    relieves: [kv_cache]
    helps: [collectives, attention]
    why: Tensor parallelism keeps a copy of the latent KV cache on every GPU; data parallelism does not.
    when: ["has(--attn-dp-size)", moe, mla, "gpus >= 4", "--tp-size == gpus", "concurrency >= 128", "!--enable-dp-attention", "!--attn-dp-size"]
    add: [--attn-dp-size, "<gpus>", --enable-dp-lm-head]
  dp-attention:
    relieves: [kv_cache]
    helps: [collectives, attention]
    why: Tensor parallelism keeps a copy of the latent KV cache on every GPU; data parallelism does not.
    when: ["!has(--attn-dp-size)", moe, mla, "gpus >= 4", "--tp-size == gpus", "concurrency >= 128", "!--enable-dp-attention"]
    add: [--enable-dp-attention, --dp-size, "<gpus>", --enable-dp-lm-head]
  # The excluded architectures are cards with too little memory for twice the weights.
  two-replicas:
    helps: [collectives]
    why: Two replicas on half the GPUs each spend less time in all-reduce.
    when: ["!moe", "gpus > 1", "gpus / 2 * 2 == gpus", "--tp-size == gpus", "params_b / gpus < 10", "concurrency >= 32",
           "arch != 75", "arch != 86", "arch != 89", "arch != 120", "!--enable-dp-attention", "!--attn-dp-size"]
    add: [--tp-size, "<gpus / 2>", --dp-size, "2"]
  expert-parallel:
    helps: [moe]
    why: Expert parallelism keeps whole experts on each GPU, which gives larger matrix products than sharding them.
    when: [moe, "--tp-size > 1", "--ep-size ?? 1 == 1", "!--moe-a2a-backend", "concurrency >= 16"]
    add: [--ep-size, "<--tp-size>"]
  graphs-for-large-batches:
    helps: [idle]
    why: By default, graphs may stop at a batch smaller than this workload's.
    when: ["concurrency > 256", "!--cuda-graph-max-bs-decode", "!--cuda-graph-max-bs", "!--cuda-graph-bs-decode",
           "!--cuda-graph-bs", "!--disable-cuda-graph", "!--disable-decode-cuda-graph"]
    add: [--cuda-graph-max-bs-decode, "<concurrency min 1024>"]
  larger-prefill-chunks:
    relieves: [prefill]
    why: More prompt tokens in a step keep the GPU fuller.
    when: ["isl * concurrency > 8192", "--chunked-prefill-size ?? 8192 > 0", "--chunked-prefill-size ?? default(--chunked-prefill-size) < 16384"]
    add: [--chunked-prefill-size, "16384"]
  largest-prefill-chunks:
    relieves: [prefill]
    why: Long prompts finish in fewer steps.
    when: ["isl >= 4096", "concurrency >= 8", "--chunked-prefill-size ?? 8192 > 0", "--chunked-prefill-size ?? default(--chunked-prefill-size) < 32768"]
    add: [--chunked-prefill-size, "32768", --max-prefill-tokens, "<--max-prefill-tokens ?? 16384 max 32768>"]
  mixed-steps:
    why: Decodes ride along with prompt chunks instead of waiting for them.
    when: ["concurrency >= 8", "!--speculative-algorithm", "--chunked-prefill-size ?? 8192 > 0"]
    add: [--enable-mixed-chunk]
  flashinfer-attention:
    helps: [attention]
    why: FlashInfer's decode kernels can beat FlashAttention 3, the default on Hopper.
    when: ["vendor == nvidia", "arch == 90", "params_b > 0", "!mla", "family != gpt_oss", "!--attention-backend"]
    add: [--attention-backend, flashinfer]
  fa3-attention:
    helps: [attention]
    why: FlashAttention 3 can beat FlashInfer, the default before Hopper.
    when: ["vendor == nvidia", "arch >= 80", "arch < 90", "params_b > 0", "!mla", "family != gpt_oss",
           "--kv-cache-dtype ?? auto == auto", "!--attention-backend"]
    add: [--attention-backend, fa3]
  flashinfer-mla:
    helps: [attention]
    why: FlashInfer's latent attention can beat FlashAttention 3, the default on Hopper.
    when: ["vendor == nvidia", "arch == 90", "family == deepseek_v3", "!--attention-backend"]
    add: [--attention-backend, flashinfer]
  triton-attention:
    helps: [attention]
    why: On some shapes, the Triton kernels decode faster than AITER's.
    when: ["vendor == amd", "params_b > 0", "!mla", "!--attention-backend"]
    add: [--attention-backend, triton]
  trtllm-moe:
    helps: [moe]
    why: TensorRT-LLM's expert kernels are tuned for Blackwell.
    when: ["vendor == nvidia", "arch >= 100", "arch < 110", moe, quantized, "family != gpt_oss", "!--moe-runner-backend", "!--moe-a2a-backend"]
    add: [--moe-runner-backend, flashinfer_trtllm]
  fused-all-reduce:
    helps: [collectives]
    why: One kernel does the all-reduce and the normalisation after it.
    when: ["vendor == nvidia", "arch >= 90", "arch < 110", "--tp-size > 1", "!--enable-dp-attention", "!--attn-dp-size",
           "!--flashinfer-allreduce-fusion-backend", "!--enable-flashinfer-allreduce-fusion"]
    add: [--flashinfer-allreduce-fusion-backend, auto]
  fused-all-reduce-amd:
    helps: [collectives]
    why: One kernel does the all-reduce and the normalisation after it.
    when: ["vendor == amd", "arch != gfx90a", "--tp-size > 1", "!--enable-dp-attention", "!--attn-dp-size"]
    add: [--enable-aiter-allreduce-fusion]
    env: {SGLANG_USE_AITER: "1"}
  quick-reduce:
    helps: [collectives]
    why: Large all-reduces travel as 4-bit values; this changes numerics.
    when: ["vendor == amd", "gpus > 1", "--tp-size > 1"]
    env: {ROCM_QUICK_REDUCE_QUANTIZATION: INT4}
  fused-qk-norm:
    why: One kernel normalises and rotates queries and keys.
    when: ["vendor == nvidia", "family == qwen3_moe"]
    add: [--enable-fused-qk-norm-rope]
  more-kv-memory:
    relieves: [kv_cache]
    why: A larger KV cache holds more of these requests at once.
    when: ["isl + osl * concurrency >= 262144", "--mem-fraction-static ?? 0.85 < 0.9"]
    add: [--mem-fraction-static, "0.9"]
  torch-compile:
    helps: [idle]
    why: Fused small kernels matter most for a small model at a small batch.
    when: ["params_b <= 15", "!moe", "concurrency <= 16", "!--disable-cuda-graph", "!--disable-decode-cuda-graph",
           "!--speculative-algorithm"]
    add: [--enable-torch-compile, --torch-compile-max-bs, "<concurrency>"]
  fewer-request-polls:
    helps: [idle]
    why: Polling for new requests at every step takes time from short decode steps.
    when: ["osl >= 128", "--scheduler-recv-interval ?? 1 == 1", "!--enable-dp-attention", "!--attn-dp-size"]
    add: [--scheduler-recv-interval, "10"]
  fewer-stream-chunks:
    helps: [idle]
    why: Sending tokens in groups relieves the API server, at the price of a coarser stream.
    when: ["concurrency >= 64", "--stream-interval ?? 1 < 10"]
    add: [--stream-interval, "10"]
  more-tokenizers:
    why: One Python process cannot tokenize and stream for this many requests.
    when: ["concurrency >= 256", "cores >= 16", "!--tokenizer-worker-num", "!--api-key"]
    add: [--tokenizer-worker-num, "4"]
  nccl-symmetric-memory:
    helps: [collectives]
    why: Registered buffers let NCCL reduce inside the NVLink switch.
    when: ["vendor == nvidia", "arch >= 90", "arch < 120", "gpus >= 4", "--tp-size >= 4"]
    add: [--enable-symm-mem]
  rccl-channels:
    helps: [collectives]
    why: More RCCL channels use more of the links between the GPUs.
    when: ["arch == gfx942", "gpus > 1"]
    env: {NCCL_MIN_NCHANNELS: "112"}

flags:
  # `sglang serve` takes this one before the parser sees it.
  - --model-type VALUE hidden
  # Common in commands for older releases; 0.5.23 rejects them as ambiguous prefixes.
  - --cuda-graph-max-bs N
  - --cuda-graph-bs VALUE...
  # The parser's own.
  - --help -h
  - --model-path --model VALUE
  - --tokenizer-path VALUE
  - --tokenizer-mode VALUE
  - --tokenizer-backend VALUE
  - --tokenizer-worker-num N
  - --detokenizer-worker-num N
  - --skip-tokenizer-init
  - --load-format VALUE
  - --model-loader-extra-config JSON
  - --trust-remote-code
  - --context-length SIZE
  - --is-embedding
  - --enable-multimodal
  - --revision VALUE
  - --model-impl VALUE
  - --model-config-parser VALUE
  - --json-model-override-args JSON
  - --dtype VALUE
  - --quantization VALUE
  - --quantization-param-path VALUE
  - --kv-cache-dtype VALUE
  - --enable-fp32-lm-head
  - --modelopt-quant VALUE
  - --modelopt-checkpoint-restore-path VALUE
  - --modelopt-checkpoint-save-path VALUE
  - --modelopt-export-path VALUE
  - --quantize-and-serve
  - --rl-quant-profile VALUE
  - --enable-tf32-matmul / --no-enable-tf32-matmul
  - --mem-fraction-static N
  - --max-running-requests N
  - --max-queued-requests N
  - --max-total-tokens SIZE
  - --chunked-prefill-size N
  - --prefill-decode-interval N
  - --enable-dynamic-chunking
  - --max-prefill-tokens SIZE
  - --prefill-max-requests N
  - --schedule-policy VALUE
  - --enable-priority-scheduling
  - --disable-priority-preemption
  - --default-priority-value N
  - --abort-on-priority-when-disabled
  - --schedule-low-priority-values-first
  - --priority-scheduling-preemption-threshold N
  - --retraction-policy VALUE
  - --schedule-conservativeness N
  - --page-size N
  - --c128-page-size N
  - --swa-full-tokens-ratio N
  - --disable-hybrid-swa-memory
  - --radix-eviction-policy VALUE
  - --radix-eviction-policy-config JSON
  - --prefill-only-disable-kv-cache
  - --disable-radix-cache
  - --enable-page-major-kv-layout
  - --enable-unified-memory
  - --disable-chunked-prefix-cache
  - --disable-overlap-schedule
  - --num-continuous-decode-steps N
  - --scheduler-recv-interval N
  - --enable-mixed-chunk
  - --nccl-port N
  - --dist-timeout N
  - --dist-init-addr --nccl-init-addr VALUE
  - --gated-launch-port N
  - --nnodes N
  - --node-rank N
  - --tp-size --tensor-parallel-size N
  - --dcp-size --decode-context-parallel-size N
  - --pp-size --pipeline-parallel-size N
  - --pp-max-micro-batch-size N
  - --pp-async-batch-depth N
  - --dp-size --data-parallel-size N
  - --attn-dp-size --attention-data-parallel-size N
  - --load-balance-method VALUE
  - --attn-cp-size --attention-context-parallel-size N
  - --moe-dp-size --moe-data-parallel-size N
  - --dwdp-size N
  - --dcp-comm-backend VALUE
  - --dcp-replicate-q-proj / --no-dcp-replicate-q-proj
  - --enable-prefill-cp
  - --cp-strategy VALUE
  - --enable-dsa-cache-layer-split
  - --enable-cp-decode-attn-tp
  - --enable-kv-cache-sharding
  - --enable-dp-attention-local-control-broadcast
  - --enable-dp-lm-head
  - --enable-tp-lm-head-all-to-all / --no-enable-tp-lm-head-all-to-all
  - --enable-attn-tp-input-scattered
  - --enable-shared-experts-attn-tp
  - --shared-experts-tp-size N
  - --enable-dense-mlp-attn-tp
  - --enable-layernorm-sp
  - --disable-attn-tp-gather
  - --enable-p2p-check
  - --device VALUE
  - --base-gpu-id N
  - --gpu-id-step N
  - --random-seed N
  - --mlx-enable-sampling
  - --watchdog-timeout N
  - --soft-watchdog-timeout N
  - --sleep-on-idle
  - --use-ray
  - --numa-node VALUE...
  - --gc-threshold VALUE...
  - --host VALUE
  - --port N
  - --fastapi-root-path VALUE
  - --smg-grpc-mode
  - --grpc-mode
  - --grpc-port N
  - --sidecar VALUE
  - --sidecar-args JSON
  - --skip-server-warmup
  - --warmups VALUE
  - --enable-http2
  - --http2-max-concurrent-streams N
  - --http2-initial-connection-window-size N
  - --ssl-keyfile VALUE
  - --ssl-certfile VALUE
  - --ssl-ca-certs VALUE
  - --ssl-keyfile-password VALUE
  - --enable-ssl-refresh
  - --api-key VALUE
  - --admin-api-key VALUE
  - --served-model-name VALUE
  - --weight-version VALUE
  - --chat-template VALUE
  - --trust-request-chat-template
  - --hf-chat-template-name VALUE
  - --completion-template VALUE
  - --file-storage-path VALUE
  - --enable-cache-report
  - --return-input-ids
  - --return-output-ids
  - --default-chat-template-kwargs JSON
  - --strip-thinking-cache
  - --enable-strict-thinking
  - --tool-server VALUE
  - --sampling-defaults VALUE
  - --asr-max-buffer-seconds N
  - --asr-max-concurrent-sessions N
  - --preferred-sampling-params JSON
  - --allow-auto-truncate
  - --stream-interval N
  - --batch-notify-size N
  - --stream-response-default-include-usage
  - --incremental-streaming-output
  - --enable-streaming-session
  - --enable-session-radix-cache
  - --log-level VALUE
  - --log-level-http VALUE
  - --log-requests
  - --log-requests-level N
  - --log-requests-format VALUE
  - --log-requests-target VALUE...
  - --uvicorn-access-log-exclude-prefixes VALUE...
  - --crash-dump-folder VALUE
  - --show-time-cost
  - --enable-metrics
  - --smg-http-sidecar-port --grpc-http-sidecar-port N
  - --enable-mfu-metrics
  - --enable-metrics-for-all-schedulers
  - --load-snapshot-publish-interval N
  - --tokenizer-metrics-custom-labels-header VALUE
  - --tokenizer-metrics-allowed-custom-labels VALUE...
  - --extra-metric-labels JSON
  - --bucket-time-to-first-token VALUE...
  - --bucket-inter-token-latency VALUE...
  - --bucket-e2e-request-latency VALUE...
  - --prompt-tokens-buckets VALUE...
  - --generation-tokens-buckets VALUE...
  - --gc-warning-threshold-secs N
  - --decode-log-interval N
  - --enable-request-time-stats-logging
  - --kv-events-config JSON
  - --load-publish-endpoint VALUE
  - --enable-forward-pass-metrics
  - --forward-pass-metrics-worker-id VALUE hidden
  - --forward-pass-metrics-ipc-name VALUE hidden
  - --enable-trace
  - --trace-modules VALUE
  - --otlp-traces-endpoint VALUE
  - --export-metrics-to-file
  - --export-metrics-to-file-dir VALUE
  - --constrained-json-whitespace-pattern VALUE
  - --constrained-json-disable-any-whitespace
  - --constrained-json-max-whitespace-cnt N
  - --attention-backend VALUE
  - --decode-attention-backend VALUE
  - --enable-lean-attention
  - --prefill-attention-backend VALUE
  - --grammar-backend VALUE
  - --radix-cache-backend VALUE
  - --mm-attention-backend VALUE
  - --fp8-gemm-backend VALUE
  - --fp4-gemm-backend VALUE
  - --bf16-gemm-backend VALUE
  - --dsa-prefill-backend VALUE
  - --dsv4-prefill-backend VALUE
  - --dsa-decode-backend VALUE
  - --dsa-paged-mqa-logits-backend VALUE
  - --dsa-topk-backend VALUE
  - --disable-flashinfer-autotune
  - --flashinfer-autotune-skip-ops VALUE...
  - --mamba-backend VALUE
  - --cuda-graph-config JSON
  - --cuda-graph-backend-decode VALUE
  - --cuda-graph-backend-prefill VALUE
  - --cuda-graph-max-bs-decode N
  - --cuda-graph-max-bs-prefill N
  - --cuda-graph-bs-decode VALUE...
  - --cuda-graph-bs-prefill VALUE...
  - --cuda-graph-prefill-max-context --context-bucket SIZE
  - --disable-prefill-cuda-graph
  - --disable-decode-cuda-graph
  - --disable-cuda-graph-padding
  - --enable-profile-cuda-graph
  - --enable-cudagraph-gc
  - --debug-cuda-graph
  - --enable-layerwise-nvtx-marker
  - --enable-nccl-nvls
  - --enable-symm-mem
  - --triton-attention-reduce-in-fp32
  - --triton-attention-num-kv-splits N
  - --triton-attention-split-tile-size N
  - --flashinfer-mla-disable-ragged
  - --enable-fused-qk-norm-rope / --no-enable-fused-qk-norm-rope
  - --enable-precise-embedding-interpolation
  - --enable-fused-moe-sum-all-reduce
  - --enable-deepseek-v4-fp4-indexer
  - --disable-custom-all-reduce
  - --enable-mscclpp
  - --enable-torch-symm-mem
  - --enable-scattered-sconv
  - --pre-warm-nccl
  - --boundary-reduction VALUE
  - --enable-quant-communications
  - --enforce-disable-flashinfer-allreduce-fusion
  - --flashinfer-allreduce-fusion-backend VALUE
  - --enable-aiter-allreduce-fusion
  - --enable-torch-compile
  - --enable-torch-compile-debug-mode
  - --torch-compile-max-bs N
  - --speculative-algorithm VALUE
  - --uno-lora-path VALUE
  - --speculative-draft-model-path --speculative-draft-model VALUE
  - --speculative-draft-model-revision VALUE
  - --speculative-draft-load-format VALUE
  - --speculative-num-steps N
  - --speculative-eagle-topk N
  - --speculative-num-draft-tokens N
  - --speculative-dflash-block-size N
  - --speculative-dspark-block-size N
  - --speculative-dspark-sps-table-path VALUE
  - --speculative-dspark-confidence-sts-path VALUE
  - --speculative-dspark-align-verify-tokens-to-graph-tier
  - --speculative-accept-threshold-single N
  - --speculative-accept-threshold-acc N
  - --speculative-use-rejection-sampling
  - --speculative-token-map VALUE
  - --speculative-attention-mode VALUE
  - --speculative-draft-attention-backend VALUE
  - --speculative-dsa-topk-backend VALUE
  - --speculative-draft-kv-cache-dtype VALUE
  - --speculative-draft-window-size N
  - --speculative-moe-runner-backend VALUE
  - --speculative-moe-a2a-backend VALUE
  - --speculative-enable-w4a4-mxfp4-megamoe / --no-speculative-enable-w4a4-mxfp4-megamoe
  - --speculative-draft-model-quantization VALUE
  - --enable-multi-layer-eagle
  - --speculative-adaptive
  - --speculative-adaptive-config VALUE
  - --decoupled-spec-bind-endpoint VALUE
  - --decoupled-spec-connect-endpoints JSON
  - --decoupled-spec-rank N
  - --decoupled-spec-role VALUE
  - --spec-trace-dir VALUE
  - --speculative-ngram-min-bfs-breadth N
  - --speculative-ngram-max-bfs-breadth N
  - --speculative-ngram-match-type VALUE
  - --speculative-ngram-max-trie-depth N
  - --speculative-ngram-capacity N
  - --speculative-ngram-external-corpus-path VALUE
  - --speculative-ngram-external-sam-budget N
  - --speculative-ngram-external-corpus-max-tokens N
  - --ep-size --expert-parallel-size --ep N
  - --moe-a2a-backend VALUE
  - --enable-w4a4-mxfp4-megamoe
  - --deepep-v2-mode VALUE
  - --moe-runner-backend VALUE
  - --flashinfer-mxfp4-moe-precision VALUE
  - --deepep-mode VALUE
  - --fuseep-mode N
  - --deepep-dispatcher-output-dtype VALUE
  - --ep-num-redundant-experts N
  - --ep-dispatch-algorithm VALUE
  - --init-expert-location VALUE
  - --enable-eplb
  - --eplb-algorithm VALUE
  - --eplb-rebalance-num-iterations N
  - --eplb-rebalance-layers-per-chunk N
  - --eplb-min-rebalancing-utilization-threshold N
  - --expert-distribution-recorder-mode VALUE
  - --expert-distribution-recorder-buffer-size N
  - --expert-balancedness-report-mode VALUE
  - --deepep-config VALUE
  - --moe-dense-tp-size N
  - --elastic-ep-backend VALUE
  - --enable-elastic-expert-backup
  - --mooncake-ib-device VALUE
  - --enable-waterfill
  - --elastic-ep-join-mode VALUE
  - --elastic-ep-join-rank-offset N
  - --elastic-ep-initial-size N
  - --max-ep-size N
  - --elastic-ep-scale-timeout N
  - --disable-flashinfer-cutlass-moe-fp4-allgather
  - --disable-shared-experts-fusion
  - --enforce-shared-experts-fusion
  - --max-mamba-cache-size N
  - --mamba-ssm-dtype VALUE
  - --mamba-max-states-per-path N
  - --enable-mamba-cache-stochastic-rounding
  - --mamba-cache-philox-rounds N
  - --mamba-full-memory-ratio N
  - --mamba-radix-cache-strategy VALUE
  - --mamba-track-interval N
  - --enable-int8-mamba-checkpoint
  - --int8-mamba-ckpt-size N
  - --linear-attn-backend VALUE
  - --linear-attn-decode-backend VALUE
  - --linear-attn-prefill-backend VALUE
  - --linear-attn-verify-backend VALUE
  - --enable-linear-replayssm
  - --linear-replayssm-cache-len N
  - --enable-linear-replayssm-spec
  - --enable-hierarchical-cache --enable-hicache
  - --hicache-host-memory-mode VALUE
  - --hicache-ratio N
  - --hicache-size N
  - --hicache-write-policy VALUE
  - --hicache-io-backend VALUE
  - --hicache-mem-layout VALUE
  - --hicache-storage-backend VALUE
  - --hicache-storage-prefetch-policy VALUE
  - --hicache-storage-backend-extra-config VALUE
  - --hicache-storage-prefetch-retry-poll-interval N
  - --hicache-storage-prefetch-retry-max-attempts N
  - --enable-unified-cache-external-linker
  - --unified-cache-external-linker-backend VALUE
  - --enable-hisparse
  - --hisparse-config --hierarchical-sparse-attention-extra-config VALUE
  - --enable-broadcast-mm-inputs-process
  - --enable-prefix-mm-cache
  - --mm-enable-dp-encoder / --no-mm-enable-dp-encoder
  - --mm-process-config JSON
  - --mm-processor-worker-num N
  - --mm-io-worker-num N
  - --allowed-media-domains VALUE...
  - --media-url-max-file-size-mb N
  - --mm-preprocess-cache-size-mb N
  - --trust-mm-content-hashes
  - --limit-mm-data-per-request JSON
  - --enable-mm-global-cache
  - --image-processor-backend VALUE
  - --mm-global-cache-backend VALUE
  - --disable-fast-image-processor
  - --mm-feature-transport VALUE
  - --enable-lora
  - --enable-lora-overlap-loading
  - --max-lora-rank N
  - --lora-target-modules VALUE...
  - --lora-paths VALUE...
  - --max-loaded-loras N
  - --max-loras-per-batch N
  - --lora-eviction-policy VALUE
  - --lora-backend VALUE
  - --max-lora-chunk-size N
  - --experts-shared-outer-loras / --no-experts-shared-outer-loras
  - --lora-use-virtual-experts
  - --lora-strict-loading / --no-lora-strict-loading
  - --lora-drain-wait-threshold N
  - --enable-two-batch-overlap
  - --enable-single-batch-overlap
  - --tbo-token-distribution-threshold N
  - --cpu-offload-gb N
  - --offload-group-size N
  - --offload-num-in-group N
  - --offload-prefetch-step N
  - --offload-mode VALUE
  - --enable-lmcache
  - --lmcache-config-file VALUE
  - --enable-flexkv
  - --flexkv-config-file VALUE
  - --kt-weight-path VALUE
  - --kt-method VALUE
  - --kt-cpuinfer N
  - --kt-threadpool-count N
  - --kt-num-gpu-experts N
  - --kt-max-deferred-experts-per-token N
  - --dllm-algorithm VALUE
  - --dllm-algorithm-config VALUE
  - --dllm-fdfo / --no-dllm-fdfo
  - --disaggregation-mode VALUE
  - --disaggregation-transfer-backend VALUE
  - --disaggregation-bootstrap-port N
  - --disaggregation-ib-device VALUE
  - --disaggregation-decode-enable-radix-cache
  - --disaggregation-decode-enable-offload-kvcache
  - --disaggregation-decode-retraction-backup VALUE
  - --num-reserved-decode-tokens N
  - --disaggregation-decode-extra-slots N
  - --disaggregation-decode-polling-interval N
  - --optimistic-prefill-attempts N
  - --encoder-only
  - --language-only
  - --language-model-only
  - --encoder-transfer-backend VALUE
  - --encoder-urls VALUE...
  - --encoder-bootstrap-port N
  - --encoder-register-urls VALUE...
  - --enable-adaptive-dispatch-to-encoder
  - --enable-pdmux
  - --pdmux-config-path VALUE
  - --sm-group-num N
  - --startup-weight-load-mode VALUE
  - --custom-weight-loader VALUE...
  - --weight-loader-disable-mmap
  - --weight-loader-prefetch-checkpoints
  - --weight-loader-prefetch-num-threads N
  - --weight-loader-drop-cache-after-load
  - --remote-instance-weight-loader-seed-instance-ip VALUE
  - --remote-instance-weight-loader-seed-instance-service-port N
  - --remote-instance-weight-loader-send-weights-group-ports JSON
  - --remote-instance-weight-loader-backend VALUE
  - --remote-instance-weight-loader-start-seed-via-transfer-engine
  - --engine-info-bootstrap-port N
  - --modelexpress-config VALUE
  - --download-dir VALUE
  - --model-checksum [VALUE]
  - --delete-ckpt-after-loading
  - --decrypted-config-file VALUE
  - --decrypted-draft-config-file VALUE
  - --checkpoint-engine-wait-weights-before-ready
  - --enable-prefill-delayer
  - --prefill-delayer-max-delay-passes N
  - --prefill-delayer-token-usage-low-watermark N
  - --prefill-delayer-forward-passes-buckets VALUE...
  - --prefill-delayer-wait-seconds-buckets VALUE...
  - --prefill-delayer-queue-min-ratio N
  - --prefill-delayer-max-delay-ms N
  - --min-free-slots-delay N
  - --enable-deterministic-inference
  - --rl-on-policy-target VALUE
  - --kv-canary VALUE
  - --kv-canary-sweep-interval N
  - --enable-dynamic-batch-tokenizer
  - --dynamic-batch-tokenizer-batch-size N
  - --dynamic-batch-tokenizer-batch-timeout N
  - --enable-tokenizer-batch-encode
  - --disable-tokenizer-batch-decode
  - --debug-tensor-dump-output-folder VALUE
  - --debug-tensor-dump-layers VALUE...
  - --debug-tensor-dump-input-file VALUE
  - --enable-memory-saver
  - --enable-weights-cpu-backup
  - --enable-draft-weights-cpu-backup
  - --enable-custom-logit-processor
  - --enable-return-hidden-states
  - --return-hidden-states-mode VALUE
  - --enable-return-routed-experts
  - --enable-return-indexer-topk
  - --sampling-mask-max-tokens N
  - --disable-outlines-disk-cache
  - --enable-mis
  - --weight-cache-mode VALUE
  - --weight-cache-socket VALUE
  - --weight-cache-timeout N
  - --forward-hooks JSON
  - --msprobe-dump-config VALUE
  - --ple-offload-embedding / --no-ple-offload-embedding
  - --ple-offload-backend VALUE
  - --ple-offload-dir VALUE
  - --disaggregation-enable-kv-checksum
  - --enable-pd-role-switch
  - --speculative-domino-candidate-pool-size N
  - --flashinfer-a2a-dispatch-type VALUE
  - --cuda-graph-max-seq-len-prefill N
  - --prefill-kv-cache-dequant-dtype VALUE
  - --dsv4-attn-backend VALUE
  - --otlp-service-name VALUE
  - --hicache-host-memory-fraction N
  - --enable-linker-mla-dedup
  - --swa-prefix-tails N
  - --enable-encoder-swa-bounded-replay
  - --enable-decoder-swa-bounded-replay / --no-enable-decoder-swa-bounded-replay
  - --enable-response-store
  - --disaggregation-decode-host-receive-threshold N
  - --qsa-indexer-dtype VALUE
  - --disaggregation-decode-allocation-policy VALUE
  - --speculative-use-block-verification
  - --speculative-draft-sink-size N
  - --disable-aiter-allreduce-fusion-in-prefill
  - --disable-aiter-allreduce-fusion-in-decode
  - --enable-amd-monokernel
  - --dsa-triton-union N
  - --enable-dsa-fused-indexer / --no-enable-dsa-fused-indexer
  - --enable-watermark
  - --watermark-config VALUE
  - --grpc-response-timeout-secs N
  - --enable-paged-experts
  - --paged-experts-num-resident N
  - --enable-nvidia-megakernel
  - --enable-megamoe-for-layernorm-sp
  - --enable-http-worker-reuseport
  - --prefill-decode-interval-min-bs N
  - --unified-cache-external-linker-config JSON
  - --enable-return-aux-hidden-states
  - --return-aux-hidden-state-layer-ids VALUE...
  - --sampling-backend VALUE
  - --reasoning-parser VALUE
  - --tool-call-parser VALUE
  - --kv-canary-real-data VALUE
  - --config VALUE
  - --disable-cuda-graph
  - --enable-dp-attention
  - --monokernel-backend VALUE
  - --enable-flashinfer-allreduce-fusion
  # Only `sglang serve` has these.
  - --metrics-host VALUE
  - --metrics-port N
  - --servicer-impl VALUE
